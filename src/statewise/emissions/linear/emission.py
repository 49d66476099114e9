"""What every linear-Gaussian emission shares. A subclass only maps its public parameters to `Linear` and back."""

from dataclasses import replace
from typing import Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Array, Encoded, require_columns
from statewise.emissions.compiled import CompiledEmission
from statewise.emissions.linear import m_step, prior, scale
from statewise.emissions.linear.gradient import linear_gradient, summed_over_ties
from statewise.emissions.linear.likelihood import centred, linear_likelihood
from statewise.emissions.linear.model import COVARIANCE_AXES, Linear, count_covariance_values
from statewise.emissions.linear.stability import check_sample, resting_level
from statewise.engine import EmissionLikelihood, Statistics
from statewise.engine.kernels import simulate
from statewise.errors import InputError
from statewise.limits import check_limit, check_memory
from statewise.priors import Parameter, Rules
from statewise.validation import numbers, require_positive

_OFFSET_STIFFNESS = 4.0  # while only one level is seen, its drift is put down mostly to the sensor's gain


class LinearEmission(CompiledEmission):
    """Gaussian noise around a linear function of a row's predictors."""

    covariance: str
    covariances: Array
    min_variance: Array

    def linear(self) -> Linear:
        """The parameters in their shared form."""
        raise NotImplementedError

    def from_linear(self, model: Linear) -> Self:
        """A copy with these parameters."""
        raise NotImplementedError

    def _count_columns(self) -> int | None:
        """The width of the data, if a parameter shows it."""
        for name, value in self.given().items():
            if name != "weights" and (name != "covariances" or self.covariance != "spherical"):
                return int(value.shape[-1])
        return None

    def _count_predictors(self, columns: int) -> int:
        """How many cells of a row's design are predictors."""
        return self.history * columns

    def _linear_states(self, states: int) -> int:
        """The number of Gaussians that so many states have."""
        return states

    @property
    def shared(self) -> tuple[str, ...]:
        return ("covariances",) if self.covariance == "tied" else ()

    @property
    def _tie(self) -> int:
        """How many consecutive Gaussians share one covariance."""
        return self._linear_states(self.n_states or 0 if self.shared else 1) if self.covariance == "tied" else 1

    def _encode(self, data: Sequences) -> Sequences:
        """The likelihood finds infinities as it reads, which spares a pass over the data."""
        data.require_numbers()
        require_columns(data, self._count_columns())
        check_limit("lagged columns", data.n_columns * (self.history + 1))
        return data

    def _require_allowed(self, data: Sequences, rows: np.ndarray | slice = slice(None)) -> None:
        if np.isinf(data.values[rows]).any():
            data.require_finite()

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        return linear_likelihood(self.linear(), encoded, rules)

    def anchor(self, head: Sequences) -> Statistics:
        return scale.anchor(head)

    def _survey(self, encoded: Sequences, rules: Rules, n_jobs: int | None) -> Statistics:
        width = encoded.n_columns
        predictors = self._count_predictors(width)
        joint = predictors > 0 or COVARIANCE_AXES[self.covariance] == 2
        if joint:
            states, size = self._linear_states(len(rules.states)), width * (self.history + 1)
            check_memory(8 * 24 * states * size**2, f"fitting {states:,} covariances of {size:,} columns and lags")
        return scale.survey(encoded, predictors, self.history, joint, rules, n_jobs)

    def _scale_and_floor(self, rules: Rules) -> tuple[scale.Scale, np.ndarray]:
        """The data's scale, and each target's least variance."""
        found = rules.once("scale", lambda: scale.scale_of(rules, self.history))
        floor = scale.RELATIVE_FLOOR * found.unit[self._count_predictors(len(rules.anchor["centre"])) :]
        if self.min_variance is None and rules.prior.weak:
            # A state on one reading then gives it a probability of 1 and no more, so it gains nothing by collapsing.
            floor = np.maximum(floor, rules.anchor["grain"][-len(floor) :] ** 2 / (2 * np.pi))
        if self.min_variance is not None:
            given = numbers("min_variance", self.min_variance)
            if given.shape not in ((), floor.shape):
                raise InputError(f"min_variance must be one number, or one for each of {len(floor)} columns")
            require_positive("min_variance", given)
            floor = np.maximum(floor, given)
        return found, floor

    def _constraints(self, model: Linear, rules: Rules) -> m_step.Constraints:
        """What an M-step may change."""

        def derive() -> m_step.Constraints:
            found, floor = self._scale_and_floor(rules)
            states, targets, predictors = model.slopes.shape
            pseudo_data, lasso = (
                prior.pseudo_observations(model, found, rules, prior.prior_terms(self, model, found, rules)),
                None,
            )
            if np.any(rules.prior.lasso):
                noise = m_step.neutral(found, floor, 1, "diag", model.lags).variances.reshape(targets, 1)
                costs = prior.each_gaussian(self, rules.prior, "lasso", states)
                lasso = costs[:, None, None] * np.sqrt(found.unit[:predictors] / noise)
            if (limits := prior.limits(self, states // self._linear_states(1), floor, rules)) is not None:
                prior.require_start_within(model, limits, self._linear_states(1), rules)
            return m_step.Constraints(
                found,
                pseudo_data,
                floor,
                slopes="coefficients" not in rules.frozen,
                intercepts=not rules.frozen & {"means", "intercepts"},
                covariances="covariances" not in rules.frozen,
                tie=self._linear_states(1) if not self.shared else 0,
                limits=limits,
                lasso=lasso,
            )

        return rules.once(("constraints", model.slopes.shape), derive)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        found, floor = self._scale_and_floor(rules)
        model = m_step.neutral(found.for_starting(), floor, self._linear_states(states), self.covariance, self.history)
        if (limits := prior.limits(self, states, floor, rules)) is not None:
            ratios = np.sqrt(limits.variances.clip(model.variances) / model.variances)
            scales = ratios**2 if model.is_diagonal else ratios[:, :, None] * ratios[:, None]
            model = replace(
                model, intercepts=limits.means.clip(model.intercepts), covariances=model.covariances * scales
            )
        return self.from_linear(model)

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        model = self.linear()
        constraints = self._constraints(model, rules)
        return self.from_linear(m_step.maximise(model, centred(statistics, constraints.scale.centre), constraints))

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The means, or the intercepts and the coefficients of the lags, and the covariances."""
        given = self.given()
        floor = self._scale_and_floor(rules)[1] if rules.survey else np.zeros(self.linear().variances.shape[1])
        leading = ("state", "component")[: given["means"].ndim - 1] if "means" in given else ("state",)
        found: dict[str, Parameter] = {
            name: Parameter(given[name], "real", (*leading, "column"))
            for name in ("means", "intercepts")
            if name in given
        }
        if "coefficients" in given:
            axes, labels = ("state", "lag", "column", "column"), {"lag": range(1, self.history + 1)}
            found["coefficients"] = Parameter(given["coefficients"], "real", axes, labels)
        count = COVARIANCE_AXES[self.covariance]
        found["covariances"] = Parameter(
            self.covariances,
            "covariance" if count == 2 else "positive",
            leading[: self.covariances.ndim - count] + ("column",) * count,
            least=floor if count else float(floor.mean()),
        )
        if (limits := prior.limits(self, self.n_states or 0, floor, rules)) is not None:
            if "means" in found:
                least, most = (end.reshape(given["means"].shape) for end in limits.means)
                found["means"] = replace(found["means"], least=least, most=most)
            shape = self.covariances.shape[: self.covariances.ndim - (count == 2)]  # that of the variances
            least, most = (end[:: self._tie, : None if count else 1].reshape(shape) for end in limits.variances)
            found["covariances"] = replace(
                found["covariances"], least=np.maximum(least, found["covariances"].least), most=most
            )
        return found

    def _imputes_lags(self, rules: Rules) -> bool:
        """Whether some lags are missing. Their estimates move with the parameters, which no statistic shows."""
        return bool(self.history) and bool((rules.survey["cells"][..., 0] < rules.rows).any())

    def _linear_gradient(self, statistics: Statistics, centre: np.ndarray) -> Linear:
        return linear_gradient(self.linear(), statistics, centre)

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each parameter; none if lags are imputed."""
        if self._imputes_lags(rules):
            return {}
        centre = np.tile(rules.anchor["centre"], self.history + 1)
        found = self._linear_gradient(centred(statistics, centre), centre)
        return self.from_linear(summed_over_ties(found, self._tie)).given()

    def collapsed(self, rules: Rules) -> np.ndarray:
        """(states,) true where a state has shrunk to the variance floor in a column that one state could not predict."""
        variances, states = self.linear().variances, self.n_states or 0
        if self.min_variance is not None or "covariances" in rules.frozen:
            return np.zeros(states, bool)
        found, targets = self._scale_and_floor(rules)[0], variances.shape[1]
        least, pooled = 2 * scale.RELATIVE_FLOOR * found.unit[-targets:], prior.pooled_fit(found, targets)[2]
        floored = variances <= least
        is_exact = floored.all(axis=0) & ((pooled if pooled.ndim == 1 else pooled.diagonal()) <= least)
        return np.asarray((floored & ~is_exact).reshape(states, -1).any(axis=1))

    def match_states(
        self, encoded: Encoded, offsets: np.ndarray, groups: np.ndarray, rules: Rules
    ) -> np.ndarray | None:
        """The state whose prior and bounds suit each group of rows best; None if all states have the same."""
        if rules.bounds is None and not rules.prior.emission_settings and rules.prior.towards is None:
            return None
        model = self.linear()
        likelihood = linear_likelihood(model, self._compiled_form(encoded), rules)
        return m_step.match_states(
            model, self._constraints(model, rules), self.n_states or 0, likelihood, offsets, groups
        )

    def recalibrated(self, statistics: Statistics, rules: Rules, inertia: float) -> Self:
        """A copy with all means moved by the change in each column's gain and offset that a block shows.

        This carries along a state that is away while the sensor drifts, so that it is recognised when it returns.
        """
        if "means" not in self.parameters or "means" in rules.frozen:
            return self
        means = self.linear().intercepts  # (Gaussians, columns)
        if "cells" in statistics:
            rows, sums = statistics["cells"][..., 0], statistics["cells"][..., 1]
        else:
            rows, sums = statistics["moments"][:, -1, -1:], statistics["moments"][:, -1, :-1]
        level = np.sqrt((means**2).mean(axis=0))
        terms = np.stack([means / np.where(level > 0, level, 1.0), np.ones(means.shape)], axis=2)
        gram = np.einsum("kd,kdp,kdq->dpq", np.broadcast_to(rows, means.shape), terms, terms)
        pull = np.einsum("kd,kdp->dp", sums - rows * (means - rules.anchor["centre"]), terms)
        change = np.linalg.solve(gram + inertia * np.diag([1.0, _OFFSET_STIFFNESS]), pull[..., None])[..., 0]
        return self.replace(means=(means + (terms * change).sum(axis=2)).reshape(self.given()["means"].shape))

    def log_prior(self, rules: Rules) -> float:
        model = self.linear()
        constraints = self._constraints(model, rules)
        penalty = 0.0 if constraints.lasso is None else float(np.vdot(constraints.lasso, np.abs(model.slopes)))
        return prior.log_prior(model, constraints.scale, constraints.pseudo_data) - penalty

    def parameter_counts(self) -> dict[str, int]:
        return {**super().parameter_counts(), "covariances": count_covariance_values(self.covariances, self.covariance)}

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        model = self.linear()
        return self._simulate(model, states, rng.standard_normal((len(states), model.slopes.shape[1])))

    @staticmethod
    def _simulate(model: Linear, states: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The rows that unit `noise` gives along a path. Lags before the first row rest at the first state's level."""
        weights = np.concatenate(
            [model.slopes, np.linalg.cholesky(model.matrices), model.intercepts[:, :, None]], axis=2
        )
        values = np.empty((model.lags + len(states), noise.shape[1]))
        if model.lags:
            first = states[0]
            values[: model.lags] = resting_level(model.slopes[first], model.intercepts[first], model.variances[first])
        simulate.run_linear(weights, states.astype(np.int64), noise, values.reshape(-1))
        if model.lags:
            check_sample(model, states, values)
        return values[model.lags :]
