"""States that each emit from a mixture of Gaussians."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Array, Count, Encoded, Inputs, ratio
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.model import Linear, checked_covariances, compact_covariances, expand_covariances
from statewise.emissions.linear.predictive import GaussianPredictive
from statewise.emissions.linear.residuals import linear_residuals
from statewise.emissions.optional import Residuals
from statewise.emissions.predictive import Predictive, StateForecast
from statewise.engine import EmissionLikelihood, Statistics, Workspace, tally
from statewise.engine.kernels import gaussian
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.simulation import pick
from statewise.limits import check_limit
from statewise.priors import Parameter, Rules
from statewise.priors.rules import dirichlet_log_density, normalised
from statewise.validation import Shapes, require_distributions, whole_number

_SPLIT_ROWS = 2_000  # enough of a state's rows to place its components


class _MixtureLikelihood(EmissionLikelihood):
    """Wraps the likelihood of all components, and adds each one's expected "rows in components"."""

    def __init__(self, components: EmissionLikelihood, weights: np.ndarray) -> None:
        self.components, self.states = components, len(weights)
        self.width, self.cost = components.width + weights.size, components.cost + 24 * weights.size
        with np.errstate(divide="ignore"):
            self._log_weights = np.log(weights)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        shares = space.marks["shares"] = space.array("shares", len(rows), self.components.states, WIDTH)
        self.components.log_densities(rows, shares, space, fitting)
        gaussian.mix_components(shares, self._log_weights, fitting, out)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        gaussian.share_weights(weights, space.marks["shares"])
        self.components.accumulate(rows, space.marks["shares"], space, statistics)

    def finish(self, statistics: Statistics) -> Statistics:
        rows = statistics["products"][:, -1]  # the last product is of two ones
        return {**self.components.finish(statistics), "rows in components": rows.reshape(self.states, -1)}


@dataclass(eq=False, repr=False)
class GaussianMixture(LinearEmission, tag="GaussianMixture"):
    """Each state emits from one of several Gaussians.

    Parameters
    ----------
    components : int, optional
        Gaussians per state; by default those of the given parameters, else chosen from the data.
    covariance : {"diag", "full", "spherical", "tied"}
        "tied" is one matrix for each state's components.
    weights : array-like of shape (states, components), optional
    means : array-like of shape (states, components, columns), optional
    covariances : array-like, optional
        As for `Gaussian`, with an axis of components after the states. Tied is (states, columns, columns).
    min_variance : float or array-like of shape (columns,), optional
        As for `Gaussian`.

    Examples
    --------
    >>> emission = sw.GaussianMixture(weights=[[0.5, 0.5]], means=[[[0.0], [9.0]]], covariances=[[[1.0], [1.0]]])
    >>> emission.log_density([[0.0]]).round(2)
    array([[-1.61]])
    """

    components: Count = UNSET
    covariance: str = "diag"
    _: KW_ONLY
    weights: Array = UNSET
    means: Array = UNSET
    covariances: Array = UNSET
    min_variance: Array = UNSET

    parameters = ("weights", "means", "covariances")

    def checked(self) -> Self:
        shapes = Shapes(components=None if self.components is None else whole_number("components", self.components, 1))
        weights = shapes.check("weights", self.weights, "states", "components")
        if weights is not None:
            require_distributions("weights", weights)
        means = shapes.check("means", self.means, "states", "components", "columns")
        covariances = checked_covariances(shapes, self.covariances, self.covariance, "states", "components")
        check_limit("mixture components", shapes.sizes.get("components", 0))
        return self.replace(
            components=shapes.sizes.get("components"), weights=weights, means=means, covariances=covariances
        )

    @property
    def shared(self) -> tuple[str, ...]:
        return ()

    @property
    def open_choices(self) -> tuple[str, ...]:
        return ("components",) if self.components is None else ()

    def _linear_states(self, states: int) -> int:
        return states * int(self.components)

    def linear(self) -> Linear:
        means = self.means.reshape(-1, self.means.shape[2])
        covariances = expand_covariances(self.covariances, self.covariance, *means.shape)
        return Linear(np.empty((*means.shape, 0)), means, covariances, self.covariance)

    def from_linear(self, model: Linear) -> Self:
        means = model.intercepts.reshape(-1, self.components, model.intercepts.shape[1])
        return self.replace(means=means, covariances=compact_covariances(model, *means.shape[:2]))

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        return _MixtureLikelihood(super()._likelihood(encoded, rules), self.weights)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        weights = np.full((states, self.components), 1 / self.components)
        return super().initial(data, states, rules).replace(weights=weights)

    def seeded(
        self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        """Each state's rows are shared among its components by their nearest k-means centre."""
        from sklearn.cluster import kmeans_plusplus

        scale, count = self._scale_and_floor(rules)[0], self.components
        assigned = np.full(len(path), -1)
        for state in range(len(self.weights)):
            rows: np.ndarray = np.flatnonzero(path == state)
            rows = rng.choice(rows, min(len(rows), _SPLIT_ROWS), replace=False)
            points = np.nan_to_num((encoded.values[rows] - scale.centre - scale.mean) / np.sqrt(scale.unit))
            nearest = np.arange(len(rows))
            if len(rows) >= count:
                centres = kmeans_plusplus(points, count, random_state=int(rng.integers(2**31)))[0]
                nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
            assigned[rows] = state * count + nearest
        statistics = tally(super()._likelihood(encoded, rules), offsets, assigned, np.eye(self.weights.size))
        rows = np.bincount(assigned[assigned >= 0], minlength=self.weights.size).reshape(self.weights.shape)
        fitted = GaussianMixture.maximise(self, {**statistics, "rows in components": rows + 1.0}, rules)
        return fitted.replace(**{name: value for name, value in self.given().items() if name in rules.frozen})

    def _weight_counts(self, rules: Rules) -> np.ndarray:
        return rules.prior.counts("weights", np.full(self.weights.shape, 1 / self.components))

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        weights = normalised(statistics["rows in components"] + self._weight_counts(rules), self.weights)
        return super().maximise(statistics, rules).replace(weights=weights)

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        return {"weights": Parameter(self.weights, "simplex", ("state", "component")), **super().declare(rules)}

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        return super().gradient(statistics, rules) | {"weights": ratio(statistics["rows in components"], self.weights)}

    def log_prior(self, rules: Rules) -> float:
        return super().log_prior(rules) + dirichlet_log_density(self._weight_counts(rules), self.weights)

    def parameter_counts(self) -> dict[str, int]:
        return {**super().parameter_counts(), "weights": self.weights.size - len(self.weights)}

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().sample(states * self.components + pick(self.weights, states, rng), rng)

    def _by_component(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities[..., None] * self.weights).reshape(*probabilities.shape[:-1], -1)

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities."""
        return linear_residuals(self.linear(), data, self._by_component(predicted), n_jobs)

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The exact distribution of the rows after each sequence."""
        return GaussianPredictive(self, future.probabilities, self._by_component(future.probabilities))

    def profile(self) -> dict[str, np.ndarray]:
        mean = np.einsum("km,kmd->kd", self.weights, self.means)
        spread = self.linear().variances.reshape(self.means.shape) + (self.means - mean[:, None]) ** 2
        return {"mean": mean, "deviation": np.sqrt(np.einsum("km,kmd->kd", self.weights, spread))}
