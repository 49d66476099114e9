"""States in which some columns are a linear function of the others."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self, cast

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Argument, Array, Count, Inputs, refuse_priors
from statewise.emissions.columns import Keys, place_names
from statewise.emissions.conditional import Conditional, input_values
from statewise.emissions.glm.emission import GeneralisedLinear
from statewise.emissions.glm.likelihood import FAMILIES
from statewise.emissions.linear import m_step, scale
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.likelihood import linear_likelihood
from statewise.emissions.linear.model import Linear, checked_covariances, compact_covariances, expand_covariances
from statewise.emissions.linear.predictive import LaggedPredictive
from statewise.emissions.linear.residuals import linear_residuals
from statewise.emissions.linear.stability import resting_level
from statewise.emissions.optional import Residuals
from statewise.emissions.predictive import Predictive, StateForecast
from statewise.emissions.residuals import spread_residuals
from statewise.engine import EmissionLikelihood, Statistics
from statewise.engine.kernels import simulate
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.priors import Parameter, Rules
from statewise.validation import Shapes, require_choice, whole_number


@dataclass(eq=False, repr=False)
class Regression(Conditional, LinearEmission, tag="Regression"):
    """In each state, the targets are a linear function of the input columns, plus Gaussian noise, or a GLM of them.

    The targets are all the other columns. A row with a missing input or lag is not scored.

    Parameters
    ----------
    inputs : str, int, or a list of them
        The names or positions of the input columns.
    lags : int, optional
        How many earlier rows, of inputs and of targets, are predictors too.
    covariance : {"full", "diag", "tied", "spherical"}
        As for `Gaussian`.
    family : {"gaussian", "bernoulli", "poisson", "categorical"}
        The last three are logistic, log-linear and multinomial logistic regression, for flags, counts and one column of
        symbols. They have no lags and no covariances.
    intercepts : array-like of shape (states, targets), optional
    coefficients : array-like of shape (states, targets, inputs), optional
        For "categorical", both have the symbols in place of the targets, and are log-odds against the first.
    lag_coefficients : array-like of shape (states, lags, targets, inputs + targets), optional
        Lag 1 first.
    covariances, min_variance : array-like, optional
        Of the noise, as for `Gaussian`.
    symbols : int or sequence, optional
        For "categorical": the alphabet, as for `Categorical`.
    columns : sequence of str, optional
        The names of all the columns, for data that comes without them. A fit fills it in.

    Examples
    --------
    >>> emission = sw.Regression(0, intercepts=[[1.0]], coefficients=[[[2.0]]], covariances=[[[1.0]]])
    >>> emission.log_density([[3.0, 7.0]]).round(2)
    array([[-0.92]])
    """

    inputs: Argument[str | int | Sequence[str | int], Keys] = UNSET
    lags: Count = UNSET
    covariance: str = "full"
    _: KW_ONLY
    family: str = "gaussian"
    intercepts: Array = UNSET
    coefficients: Array = UNSET
    lag_coefficients: Array = UNSET
    covariances: Array = UNSET
    min_variance: Array = UNSET
    symbols: int | Sequence[Hashable] | np.ndarray | None = None
    columns: Sequence[str] | None = None

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        """`lag_coefficients` is one only if there are lags."""
        return ("intercepts", "coefficients", "covariances") + ("lag_coefficients",) * bool(self.lags)

    def checked(self) -> Self:
        require_choice("family", self.family, ("gaussian", *FAMILIES))
        if self.family != "gaussian":
            return cast(Self, self._generalised())
        if self.symbols is not None:
            raise InputError("symbols belong to family='categorical', not 'gaussian'")
        inputs = self.input_columns
        shapes = Shapes(inputs=len(inputs), lags=None if self.lags is None else whole_number("lags", self.lags, 0))
        intercepts = shapes.check("intercepts", self.intercepts, "states", "columns")
        coefficients = shapes.check("coefficients", self.coefficients, "states", "columns", "inputs")
        covariances = checked_covariances(shapes, self.covariances, self.covariance, "states")
        lagged = shapes.check(
            "lag_coefficients", self.lag_coefficients, "states", "lags", "columns", "inputs + targets"
        )
        if lagged is not None and lagged.shape[3] != len(inputs) + lagged.shape[2]:
            raise InputError(
                f"lag_coefficients has the shape {lagged.shape}, but its last axis must be inputs + targets"
            )
        check_limit("lags", lags := shapes.sizes.get("lags", 0))
        values = {"intercepts": intercepts, "coefficients": coefficients, "lag_coefficients": lagged}
        return self.replace(inputs=inputs, lags=lags, covariances=covariances, **values)

    def _generalised(self) -> GeneralisedLinear:
        unused = [
            name for name in ("lag_coefficients", "covariances", "min_variance") if getattr(self, name) is not None
        ]
        if unused := unused + ["lags"] * bool(self.lags) + ["covariance"] * (self.covariance != "full"):
            raise InputError(f"{unused[0]} belongs to family='gaussian', not {self.family!r}")
        if type(self) is not Regression:
            raise InputError(
                f"for family={self.family!r}, a subclass must derive from statewise.emissions.GeneralisedLinear"
            )
        kept = {name: getattr(self, name) for name in ("intercepts", "coefficients", "symbols", "columns")}
        return GeneralisedLinear(self.inputs, self.family, **kept).checked()

    def symbol_columns(self, names: Sequence[str]) -> list[list[int]]:
        """The target, if it is categorical."""
        return [] if self.family == "gaussian" else self._generalised().symbol_columns(names)

    @property
    def history(self) -> int:
        return int(self.lags or 0)

    def _count_columns(self) -> int | None:
        known = [value.shape[1] for value in (self.intercepts, self.coefficients) if value is not None]
        known += [] if self.lag_coefficients is None else [self.lag_coefficients.shape[2]]
        known += [] if self.covariances is None or self.covariance == "spherical" else [self.covariances.shape[-1]]
        return len(self.inputs) + int(known[0]) if known else None

    def _count_predictors(self, columns: int) -> int:
        return self.history * columns + len(self.inputs)

    def _encode(self, data: Sequences) -> Sequences:
        """The inputs first."""
        return self._inputs_first(super()._encode(data))

    def anchor(self, head: Sequences) -> Statistics:
        return super().anchor(self._encode(head))

    def _scale_and_floor(self, rules: Rules) -> tuple[scale.Scale, np.ndarray]:
        def inputs_first() -> Rules:
            order = self._order(names := rules.columns or self.columns, len(rules.anchor["centre"]))
            return replace(rules, columns=place_names(order, names))

        return super()._scale_and_floor(rules.once("inputs first", inputs_first))

    def _survey(self, encoded: Sequences, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules, "covariances", "ridge", "lasso", "towards", *["coefficients"] * (not self.lags))
        return super()._survey(encoded, rules, n_jobs)

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        return linear_likelihood(self.linear(), encoded, rules, required=self._count_predictors(encoded.n_columns))

    def linear(self) -> Linear:
        states, targets = self.intercepts.shape
        slopes = self.coefficients
        if self.lags:
            lagged = self.lag_coefficients[:, ::-1].transpose(0, 2, 1, 3).reshape(states, targets, -1)
            slopes = np.concatenate([lagged, slopes], axis=2)
        covariances = expand_covariances(self.covariances, self.covariance, states, targets)
        return Linear(slopes, self.intercepts, covariances, self.covariance, self.history)

    def from_linear(self, model: Linear) -> Self:
        (states, targets), inputs = model.intercepts.shape, len(self.inputs)
        lagged = model.slopes[:, :, :-inputs].reshape(states, targets, model.lags, inputs + targets)
        return self.replace(
            intercepts=model.intercepts,
            coefficients=model.slopes[:, :, -inputs:].copy(),
            lag_coefficients=lagged.transpose(0, 2, 1, 3)[:, ::-1].copy() if model.lags else None,
            covariances=compact_covariances(model, states),
        )

    def _constraints(self, model: Linear, rules: Rules) -> m_step.Constraints:
        free = np.full(model.slopes.shape[::2], "lag_coefficients" not in rules.frozen)
        free[:, -len(self.inputs) :] = "coefficients" not in rules.frozen
        return replace(super()._constraints(model, rules), slopes=free)

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        labels = self._labels(rules, self._count_columns() or 0) | {"lag": range(1, self.history + 1)}
        found = super().declare(rules)
        found["coefficients"] = Parameter(self.coefficients, "real", ("state", "column", "input"))
        if self.lags:
            found["lag_coefficients"] = Parameter(
                self.lag_coefficients, "real", ("state", "lag", "column", "predictor")
            )
        return {name: replace(each, labels=labels) for name, each in found.items()}

    def _imputes_lags(self, rules: Rules) -> bool:
        return False

    def _sample(self, states: np.ndarray, rng: np.random.Generator, given: np.ndarray) -> np.ndarray:
        model = self.linear()
        count, targets = given.shape[1], model.slopes.shape[1]
        width, lagged = count + targets, model.slopes.shape[2] - count
        weights = np.zeros((len(model.slopes), width, lagged + width + 1))  # the inputs pass through as if noise
        weights[:, :count, lagged : lagged + count] = np.eye(count)
        weights[:, count:] = np.dstack([model.slopes, np.linalg.cholesky(model.matrices), model.intercepts])
        values = np.empty((model.lags + len(states), width))
        if model.lags:
            first = weights[states[0]]
            values[: model.lags] = resting_level(
                first[:, :lagged], first[:, lagged : lagged + count] @ given[0] + first[:, -1]
            )
        noise = np.hstack([given, rng.standard_normal((len(states), targets))])
        simulate.run_linear(weights, states.astype(np.int64), noise, values.reshape(-1))
        return values[model.lags :]

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities. Inputs have none."""
        targets = self.target_places(data.columns, data.n_columns)
        return spread_residuals(
            linear_residuals(self.linear(), self._encode(data), predicted, n_jobs), targets, data.n_columns
        )

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The distribution of the targets after each sequence, given the (steps, inputs) future `inputs`."""
        return LaggedPredictive(
            self.linear(), self._encode(data), future, input_values(inputs, self.inputs, future.steps)
        )

    def profile(self) -> dict[str, np.ndarray]:
        slopes = {f"slope on {key}": self.coefficients[:, :, index] for index, key in enumerate(self.inputs)}
        return {"intercept": self.intercepts, **slopes, "noise": np.sqrt(self.linear().variances)}
