"""The matrix-normal inverse-Wishart posterior of linear-Gaussian states.

Statistics may have leading axes before that of the states, so that all particles of a filter are served at once.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statewise.emissions.linear.fit import Constraints
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.prior import cell_scatter
from statewise.emissions.linear.scale import RELATIVE_FLOOR
from statewise.engine import Statistics
from statewise.errors import InputError

_ROUNDING = 1e-13  # relative; added to sums of squares, so that collinear columns still factor


class Belief(NamedTuple):
    """A regression's posterior. Given the noise, it is Gaussian about `location`."""

    location: np.ndarray  # residual weights as in `Linear`; for independent cells, means less the centre
    root: np.ndarray  # its doubt is noise factor @ normals @ root; for independent cells, deviation × normal × root
    scatter: np.ndarray  # of the residuals, in the shape of the covariances
    rows: np.ndarray  # (..., states, targets or 1) behind the scatter


class LinearPrior:
    """The prior whose pseudo-data are the imagined rows of a fit. Frozen values are those of `model`."""

    def __init__(self, model: Linear, freedom: Constraints) -> None:
        self.model, self.freedom, self.centre = model, freedom, freedom.scale.centre
        self.name = "cells" if model.is_independent else "moments"
        self.sums, unit = np.array(freedom.imagined.sums), freedom.scale.unit
        if freedom.intercepts and not (self.sums[..., 0] if model.is_independent else self.sums[:, -1, -1]).all():
            raise InputError("a prior that is worth no rows has no draws: make its mean_rows more than 0")
        if model.is_independent:  # the floor keeps the prior proper for constant and collinear columns
            self.sums[..., 2] += RELATIVE_FLOOR * unit
            return
        self.sums += np.diag(np.append(RELATIVE_FLOOR * unit, 0.0))
        states, _, split = model.slopes.shape
        self._basis = np.zeros((split + 1, len(unit) + 1))  # the regressors, from (design − centre, 1)
        self._basis[:split, :split], self._basis[split, -1] = np.eye(split), 1.0
        if not freedom.intercepts:  # a fixed intercept holds at zero, not at the centre
            self._basis[:split, -1] = self.centre[:split]
        self._free = np.empty((states, split + 1, 1), bool)
        self._free[:, :split, 0], self._free[:, split] = freedom.slopes, freedom.intercepts
        self._weights = model.residual_weights(self.centre)

    def belief(self, statistics: Statistics) -> Belief:
        """The posterior after these statistics."""
        seen, noise_rows = statistics[self.name], self.freedom.imagined.noise_rows.reshape(len(self.sums), -1)
        sums = seen + self.sums
        if self.model.is_independent:
            free = self.freedom.intercepts
            means = np.where(free, sums[..., 1] / sums[..., 0], self.model.intercepts - self.centre)
            scatter = cell_scatter(sums, means) + _ROUNDING * sums[..., 2]
            return Belief(means, free * sums[..., 0] ** -0.5, scatter, seen[..., 0] + noise_rows)
        sums *= 1 + _ROUNDING * np.eye(sums.shape[-1])
        basis = self._basis * self._free
        gram = basis @ sums @ basis.mT + np.eye(basis.shape[1]) * ~self._free
        root = _inverse_factor(gram) @ basis
        weights = self._weights - (self._weights @ sums @ root.mT) @ root
        scatter = weights @ sums @ weights.mT
        np.einsum("...dd->...d", scatter)[:] += _ROUNDING * np.einsum("...dz,...zz->...d", weights**2, sums)
        scatter = np.einsum("...dd->...d", scatter) if self.model.is_diagonal else scatter
        return Belief(weights, root, scatter, seen[..., -1, -1:] + noise_rows)

    def draw_noise(self, belief: Belief, rng: np.random.Generator) -> np.ndarray:
        """Factors F of drawn covariances F Fᵀ, or deviations if the noise is diagonal. Their mean is scatter / rows."""
        model, scatter, rows = self.model, belief.scatter, belief.rows
        if not self.freedom.covariances:
            factors = np.sqrt(model.covariances) if model.is_diagonal else np.linalg.cholesky(model.covariances)
            return np.broadcast_to(factors, scatter.shape)
        if model.is_diagonal:
            rows = np.broadcast_to(rows, scatter.shape)
            if model.kind == "spherical":
                scatter, rows = scatter.sum(axis=-1, keepdims=True), rows.sum(axis=-1, keepdims=True)
            return np.broadcast_to(np.sqrt(scatter / rng.chisquare(rows + 2)), belief.scatter.shape)
        if model.kind == "tied":
            scatter, rows = scatter.sum(axis=-3, keepdims=True), rows.sum(axis=-2, keepdims=True)
        targets = scatter.shape[-1]
        bartlett = np.tril(rng.standard_normal(scatter.shape), -1)
        np.einsum("...dd->...d", bartlett)[:] = np.sqrt(rng.chisquare(rows + targets + 1 - np.arange(targets)))
        return np.broadcast_to(np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).mT, belief.scatter.shape)

    def draw(self, statistics: Statistics, rng: np.random.Generator) -> Linear:
        """The states' parameters, given the statistics of a path."""
        belief = self.belief(statistics)
        factors = self.draw_noise(belief, rng)
        if self.model.is_independent:
            shift = factors * belief.root * rng.standard_normal(factors.shape)
        else:
            normals = rng.standard_normal((*factors.shape[:2], belief.root.shape[1]))
            shift = (factors[:, :, None] * normals if self.model.is_diagonal else factors @ normals) @ belief.root
        return self._linear(belief.location + shift, factors**2 if self.model.is_diagonal else factors @ factors.mT)

    def _linear(self, location: np.ndarray, covariances: np.ndarray) -> Linear:
        if self.model.is_independent:
            return replace(self.model, intercepts=location + self.centre, covariances=covariances)
        split = self.model.slopes.shape[2]
        slopes = -location[:, :, :split]
        intercepts = self.centre[split:] - location[:, :, -1] - slopes @ self.centre[:split]
        return replace(self.model, slopes=slopes, intercepts=intercepts, covariances=covariances)


def _inverse_factor(gram: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor, by way of correlations so that units cannot matter."""
    scales = np.einsum("...dd->...d", gram)[..., None, :] ** -0.5
    return np.asarray(np.linalg.inv(np.linalg.cholesky(gram * scales * scales.mT)) * scales)
