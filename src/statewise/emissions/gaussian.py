"""Gaussian and autoregressive states."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.gaps import resting_level
from statewise.emissions.linear.model import Linear, checked_covariances, compact_covariances, expand_covariances
from statewise.knowledge.given import Shapes, whole_number
from statewise.limits import check_limit


@dataclass(eq=False, repr=False)
class Gaussian(LinearEmission):
    """Each state has a mean and a covariance.

    Args:
        covariance: "full", "diag", "tied" (one matrix for all states) or "spherical".
        means: (states, columns).
        covariances: full (states, columns, columns), diag (states, columns), tied (columns, columns), spherical (states,).
        min_variance: a floor for fitted variances, above the usual 1e-8 of each column's variance.
    """

    covariance: str = "full"
    _: KW_ONLY
    means: Any = None
    covariances: Any = None
    min_variance: Any = None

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
class Autoregressive(LinearEmission):
    """In each state, a row is a linear function of the rows before it, plus Gaussian noise.

    The first `lags` rows of a sequence are conditioned on, and carry no evidence.

    Args:
        lags: how many earlier rows; by default those of `coefficients`, else chosen from the data.
        covariance, covariances, min_variance: the noise, as for `Gaussian`.
        intercepts: (states, columns).
        coefficients: (states, lags, columns, columns), lag 1 first, rows as outputs.
    """

    lags: Any = None
    covariance: str = "full"
    _: KW_ONLY
    intercepts: Any = None
    coefficients: Any = None
    covariances: Any = None
    min_variance: Any = None

    parameters = ("intercepts", "coefficients", "covariances")

    def checked(self) -> Self:
        shapes = Shapes(lags=None if self.lags is None else whole_number("lags", self.lags, 0))
        intercepts = shapes.check("intercepts", self.intercepts, "states", "columns")
        coefficients = shapes.check("coefficients", self.coefficients, "states", "lags", "columns", "columns")
        covariances = checked_covariances(shapes, self.covariances, self.covariance, "states")
        check_limit("lags", shapes.sizes.get("lags", 0))
        lags = shapes.sizes.get("lags")
        return self.replace(lags=lags, intercepts=intercepts, coefficients=coefficients, covariances=covariances)

    @property
    def open_choices(self) -> tuple[str, ...]:
        return ("lags",) if self.lags is None else ()

    @property
    def history(self) -> int:
        return int(self.lags)

    def linear(self) -> Linear:
        states, columns = self.intercepts.shape
        slopes = self.coefficients[:, ::-1].transpose(0, 2, 1, 3).reshape(states, columns, self.history * columns)
        covariances = expand_covariances(self.covariances, self.covariance, states, columns)
        return Linear(slopes, self.intercepts, covariances, self.covariance, self.history)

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
        levels = [resting_level(*state) for state in zip(model.slopes, model.intercepts, strict=True)]
        return {"noise": np.sqrt(model.variances), "resting level": np.array(levels)}
