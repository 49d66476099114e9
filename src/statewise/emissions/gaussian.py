"""Gaussian and autoregressive states."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, cast

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Argument, Array, Encoded, Inputs
from statewise.emissions.conjugate import Conjugate
from statewise.emissions.linear.adjusted import Runs, run_codes
from statewise.emissions.linear.conjugate import LinearConjugate
from statewise.emissions.linear.constrained import STABLE_ROOT
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.likelihood import centred, linear_likelihood
from statewise.emissions.linear.m_step import Constraints
from statewise.emissions.linear.model import Linear, checked_covariances, compact_covariances, expand_covariances
from statewise.emissions.linear.predictive import GaussianPredictive, LaggedPredictive
from statewise.emissions.linear.residuals import linear_residuals
from statewise.emissions.linear.stability import resting_level, shrink_roots, spectral_radius
from statewise.emissions.optional import Residuals
from statewise.emissions.predictive import Predictive, StateForecast
from statewise.engine import EmissionLikelihood, Statistics, tally
from statewise.errors import InputError
from statewise.limits import check_limit, check_memory
from statewise.priors import Parameter, Rules
from statewise.validation import Shapes, whole_number

_SEEDING_CYCLES = 3  # of ECM on one guess at the states, whose means and slopes pull on each other


class _OneGaussianEach(LinearEmission):
    """The optional methods that hold when each state is a single Gaussian given the lags."""

    @property
    def has_closed_form(self) -> bool:  # type: ignore[override]
        return not getattr(self, "stable", False)

    @property
    def non_conjugate_settings(self) -> list[str]:
        """The settings in use that have no conjugate prior."""
        return ["min_variance"] * (self.min_variance is not None)

    def linear_gaussian(self) -> Linear:
        """The parameters as slopes, intercepts and covariances."""
        return self.linear()

    def conjugate(self, rules: Rules) -> Conjugate:
        """The matrix-normal inverse-Wishart prior."""
        return LinearConjugate(self, rules)

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities."""
        return linear_residuals(self.linear(), data, predicted, n_jobs)

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The distribution of the rows after each sequence, with exact means and variances."""
        if self.history:
            return LaggedPredictive(self.linear(), data, future)
        return GaussianPredictive(self, future.probabilities, future.probabilities)


@dataclass(eq=False, repr=False)
class Gaussian(_OneGaussianEach, tag="Gaussian"):
    """Each state has a mean and a covariance.

    Parameters
    ----------
    covariance : {"full", "diag", "tied", "spherical"}
        The form of the covariances. "tied" is one full matrix for all states.
    means : array-like of shape (states, columns), optional
    covariances : array-like, optional
        Full: (states, columns, columns). Diag: (states, columns). Tied: (columns, columns). Spherical: (states,).
    min_variance : float or array-like of shape (columns,), optional
        A floor for fitted variances, above the usual 1e-8 of each column's variance.

    Examples
    --------
    >>> emission = sw.Gaussian("diag", means=[[0.0], [3.0]], covariances=[[1.0], [1.0]])
    >>> emission.log_density([[0.0]]).round(2)
    array([[-0.92, -5.42]])
    """

    covariance: str = "full"
    _: KW_ONLY
    means: Array = UNSET
    covariances: Array = UNSET
    min_variance: Array = UNSET

    parameters = ("means", "covariances")

    def checked(self) -> Self:
        shapes = Shapes()
        means = shapes.check("means", self.means, "states", "columns")
        return self.replace(
            means=means, covariances=checked_covariances(shapes, self.covariances, self.covariance, "states")
        )

    def linear(self) -> Linear:
        covariances = expand_covariances(self.covariances, self.covariance, *self.means.shape)
        return Linear(np.empty((*self.means.shape, 0)), self.means, covariances, self.covariance)

    def from_linear(self, model: Linear) -> Self:
        return self.replace(means=model.intercepts, covariances=compact_covariances(model, len(model.intercepts)))

    def profile(self) -> dict[str, np.ndarray]:
        return {"mean": self.means, "deviation": np.sqrt(self.linear().variances)}


@dataclass(eq=False, repr=False)
class Autoregressive(_OneGaussianEach, tag="Autoregressive"):
    """In each state, a row is a linear function of the rows before it, plus Gaussian noise.

    The first `lags` rows of a sequence are conditioned on, and are not scored.

    Parameters
    ----------
    lags : int or list of int, optional
        How many earlier rows, or a number for each state (the largest then counts as `lags`). By default those of
        `coefficients`, else chosen from the data.
    covariance : {"full", "diag", "tied", "spherical"}
        As for `Gaussian`.
    intercepts : array-like of shape (states, columns), optional
    coefficients : array-like of shape (states, lags, columns, columns), optional
        Lag 1 first, with rows as outputs; zero past a state's own lags.
    covariances, min_variance : array-like, optional
        Of the noise, as for `Gaussian`.
    stable : bool
        Whether a fit keeps every root of every state inside the unit circle.
    mean_adjusted : bool
        Hamilton's form: each row less the mean of its own state follows the autoregression, so a change of state moves
        the level at once. The work grows as states ** (lags + 1), and `lags` must be one given number.
    means : array-like of shape (states, columns), optional
        With `mean_adjusted`, in place of `intercepts`.

    Examples
    --------
    >>> emission = sw.Autoregressive(intercepts=[[0.0]], coefficients=[[[[0.5]]]], covariances=[[[1.0]]])
    >>> emission.log_density([[4.0], [2.0]]).round(2)
    array([[ 0.  ],
           [-0.92]])
    """

    lags: Argument[int | Sequence[int] | None, Any] = UNSET
    covariance: str = "full"
    _: KW_ONLY
    intercepts: Array = UNSET
    coefficients: Array = UNSET
    covariances: Array = UNSET
    min_variance: Array = UNSET
    stable: bool = False
    mean_adjusted: bool = False
    means: Array = UNSET

    parameters = ("intercepts", "coefficients", "covariances")

    def checked(self) -> Self:
        if self.mean_adjusted != isinstance(self, MeanAdjusted):
            if type(self) not in (Autoregressive, MeanAdjusted):
                raise InputError("to be mean_adjusted, a subclass must derive from statewise.emissions.MeanAdjusted")
            kind = MeanAdjusted if self.mean_adjusted else Autoregressive
            return cast(Self, kind(**self.get_params()).checked())
        level, other = ("means", "intercepts") if self.mean_adjusted else ("intercepts", "means")
        if getattr(self, other) is not None:
            raise InputError(
                f"Autoregressive takes means with mean_adjusted=True, and otherwise intercepts: not {other}"
            )
        orders = None
        if isinstance(self.lags, list | tuple | range) or np.ndim(self.lags):
            if not (orders := [whole_number("each of lags", order, 0) for order in self.lags]):
                raise InputError("lags is empty: give one number, or one for each state")
            shapes = Shapes(lags=max(orders), states=len(orders))
        else:
            shapes = Shapes(lags=None if self.lags is None else whole_number("lags", self.lags, 0))
        levels = shapes.check(level, getattr(self, level), "states", "columns")
        coefficients = shapes.check("coefficients", self.coefficients, "states", "lags", "columns", "columns")
        covariances = checked_covariances(shapes, self.covariances, self.covariance, "states")
        check_limit("lags", shapes.sizes.get("lags", 0))
        lags = orders or shapes.sizes.get("lags")
        checked = self.replace(lags=lags, coefficients=coefficients, covariances=covariances, **{level: levels})
        if coefficients is not None and coefficients.size:
            checked._check_coefficients()
        return checked

    def _check_coefficients(self) -> None:
        if (
            self.has_state_settings
            and (unused := self._slopes().any(axis=1) & ~self._used(self.coefficients.shape[2])).any()
        ):
            state = int(unused.any(axis=1).argmax())
            raise InputError(f"coefficients[{state}] must be zero past that state's {self.lags[state]} lags")
        if self.stable and (radii := spectral_radius(self._slopes())).max() >= 1:
            raise InputError(f"stable is set, but coefficients[{radii.argmax()}] has a root of size {radii.max():.6g}")

    @property
    def has_state_settings(self) -> bool:  # type: ignore[override]
        return isinstance(self.lags, list)

    def _used(self, columns: int) -> np.ndarray:
        """(states, predictors): true for the lags that each state has."""
        return np.asarray(np.repeat(np.arange(self.history, 0, -1), columns) <= np.array(self.lags)[:, None])

    def _slopes(self) -> np.ndarray:
        states, lags, columns, _ = self.coefficients.shape
        return np.asarray(self.coefficients[:, ::-1].transpose(0, 2, 1, 3).reshape(states, columns, lags * columns))

    @property
    def n_states(self) -> int | None:
        return len(self.lags) if self.has_state_settings else super().n_states

    @property
    def open_choices(self) -> tuple[str, ...]:
        return ("lags",) if self.lags is None else ()

    @property
    def history(self) -> int:
        return int(max(self.lags) if self.has_state_settings else self.lags)

    def linear(self) -> Linear:
        covariances = expand_covariances(self.covariances, self.covariance, *self.intercepts.shape)
        return Linear(self._slopes(), self.intercepts, covariances, self.covariance, self.history)

    def _constraints(self, model: Linear, rules: Rules) -> Constraints:
        constraints = super()._constraints(model, rules)
        if self.has_state_settings:
            constraints = replace(constraints, slopes=self._used(model.slopes.shape[1]) & constraints.slopes)
        return replace(constraints, stable=True) if self.stable else constraints

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        pooled = super().initial(data, states, rules)
        if not self.history or not (self.has_state_settings or self.stable):
            return pooled
        model, scale = pooled.linear(), self._scale_and_floor(rules)[0]
        slopes = model.slopes * (self._used(model.slopes.shape[1])[:, None] if self.has_state_settings else 1.0)
        if self.stable:
            factors = STABLE_ROOT / np.maximum(spectral_radius(slopes), STABLE_ROOT)
            slopes = np.array([shrink_roots(*state) for state in zip(slopes, factors, strict=True)])
        intercepts = model.intercepts + (model.slopes - slopes) @ (scale.centre + scale.mean)[: slopes.shape[2]]
        return self.from_linear(replace(model, slopes=slopes, intercepts=intercepts))

    def take_states(self, order: np.ndarray) -> Self:
        taken = super().take_states(order)
        if not self.has_state_settings:
            return taken
        lags = [self.lags[state] for state in order]
        return taken.replace(
            lags=lags, coefficients=None if self.coefficients is None else taken.coefficients[:, : max(lags)]
        )

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        found = super().declare(rules)
        if self.has_state_settings:
            used = np.arange(self.history) < np.array(self.lags)[:, None]
            found["coefficients"] = replace(found["coefficients"], free=used[:, :, None, None])
        return found

    def parameter_counts(self) -> dict[str, int]:
        counts = super().parameter_counts()
        return (
            counts | {"coefficients": sum(self.lags) * self.intercepts.shape[1] ** 2}
            if self.has_state_settings
            else counts
        )

    def from_linear(self, model: Linear) -> Self:
        states, columns = model.intercepts.shape
        coefficients = model.slopes.reshape(states, columns, model.lags, columns).transpose(0, 2, 1, 3)[:, ::-1]
        return self.replace(
            intercepts=model.intercepts,
            coefficients=coefficients.copy(),
            covariances=compact_covariances(model, states),
        )

    def profile(self) -> dict[str, np.ndarray]:
        model = self.linear()
        levels = list(map(resting_level, model.slopes, model.intercepts, model.variances))
        return {"noise": np.sqrt(model.variances), "resting level": np.array(levels)}


class MeanAdjusted(Autoregressive, tag="MeanAdjusted"):
    """What `Autoregressive(mean_adjusted=True)` is once checked. `linear` describes a long stay in each state."""

    parameters = ("means", "coefficients", "covariances")
    crawls, has_closed_form = True, False
    conjugate = linear_gaussian = match_states = recalibrated = None  # type: ignore[assignment]

    def checked(self) -> Self:
        checked = super().checked()
        if checked.mean_adjusted and (checked.has_state_settings or not checked.lags):
            raise InputError("mean_adjusted needs lags: one number of at least 1, for all states")
        return checked

    @property
    def state_history(self) -> int:
        return self.history

    def _about_means(self) -> Linear:
        covariances = expand_covariances(self.covariances, self.covariance, *self.means.shape)
        return Linear(self._slopes(), self.means, covariances, self.covariance, self.history)

    def _runs(self) -> Runs:
        count, size = len(self.means) ** (self.history + 1), self.means.shape[1] * (self.history + 1)
        check_limit("engine states", count)
        check_memory(8 * 8 * count * size**2, f"a mean-adjusted autoregression with {count:,} runs of states")
        return Runs(self._about_means())

    def linear(self) -> Linear:
        intercepts = self.means - np.einsum("klde,ke->kd", self.coefficients, self.means)
        return replace(self._about_means(), intercepts=intercepts)

    def from_linear(self, model: Linear) -> Self:
        """From a model that has the means in place of its intercepts."""
        return super().from_linear(model).replace(intercepts=None, means=model.intercepts)

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        likelihood = linear_likelihood(self._runs().expanded, encoded, rules)
        likelihood.state_history = self.history
        return likelihood

    def _survey(self, encoded: Sequences, rules: Rules, n_jobs: int | None) -> Statistics:
        if rules.bounds is not None and rules.bounds.means is not None:
            raise InputError("a mean-adjusted autoregression cannot honour bounds on means")
        return super()._survey(encoded, rules, n_jobs)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        scale = self._scale_and_floor(rules)[0]
        means = np.tile((scale.centre + scale.mean)[-data.n_columns :], (states, 1))
        return super().initial(data, states, rules).replace(means=means)

    def seeded(
        self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        likelihood, fitted = self.bind(encoded, rules), self
        runs, codes = np.unique(run_codes(path, len(self.means), self.history), return_inverse=True)
        statistics = tally(likelihood, offsets, codes, 1.0 * (runs[:, None] == np.arange(likelihood.states)))
        for _ in range(_SEEDING_CYCLES):
            fitted = fitted.updated(statistics, rules)
        return fitted

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        constraints = self._constraints(self.linear(), rules)
        return self.from_linear(self._runs().maximise(centred(statistics, constraints.scale.centre), constraints))

    def _linear_gradient(self, statistics: Statistics, centre: np.ndarray) -> Linear:
        return self._runs().gradient(statistics, centre)

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        deviations = replace(self._about_means(), intercepts=np.zeros(self.means.shape))
        noise = rng.standard_normal((len(states), self.means.shape[1]))
        return np.asarray(self.means[states] + self._simulate(deviations, states, noise))

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's `predicted` probability of each run of states."""
        return linear_residuals(self._runs().expanded, data, predicted, n_jobs)

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        return LaggedPredictive(self._runs().expanded, data, future)

    def profile(self) -> dict[str, np.ndarray]:
        return {"mean": self.means, "noise": np.sqrt(self._about_means().variances)}
