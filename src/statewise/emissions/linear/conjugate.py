"""The matrix-normal inverse-Wishart posterior of linear-Gaussian states.

Statistics may have leading axes before that of the states, so that all particles of a filter are served at once.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statewise.data import Sequences
from statewise.emissions.conjugate import Conjugate, Learner, MeanField, own_states
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.likelihood import cell_scatter
from statewise.emissions.linear.m_step import Constraints
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.scale import RELATIVE_FLOOR, Scale
from statewise.emissions.linear.variational import ExpectedLikelihood, NoisePosterior, regression_divergence
from statewise.engine import Statistics
from statewise.engine.compiler import kernel
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.priors import Prior, Rules

# For each column that a variance involves. Under a vaguer prior, heavy tails and chance clusters get states of their own.
NOISE_ROWS = 5
_ROUNDING = 1e-13  # relative; added to sums of squares, so that collinear columns still factor
_BAND_ROUNDING = 1e-13  # relative; an explosive state in a long gap makes the precision singular to rounding


class LinearPosterior(NamedTuple):
    """A regression's posterior. Given the noise, it is Gaussian about `location`."""

    location: np.ndarray  # residual weights as in `Linear`; for independent cells, means less the centre
    root: (
        np.ndarray
    )  # its deviation from that is noise factor @ normals @ root; for independent cells, deviation × normal × root
    scatter: np.ndarray  # of the residuals, in the shape of the covariances
    rows: np.ndarray  # (..., states, targets or 1) behind the scatter


class LinearPrior:
    """The prior whose pseudo-data are the pseudo-observations of a fit. Frozen values are those of `model`."""

    def __init__(self, model: Linear, constraints: Constraints) -> None:
        self.model, self.constraints, self.centre = model, constraints, constraints.scale.centre
        self.name = "cells" if model.is_independent else "moments"
        self.sums, unit = np.array(constraints.pseudo_data.sums), constraints.scale.unit
        if constraints.intercepts and not (self.sums[..., 0] if model.is_independent else self.sums[:, -1, -1]).all():
            raise InputError("a prior that is worth no rows has no draws: make its mean_rows more than 0")
        if model.is_independent:  # the floor keeps the prior proper for constant and collinear columns
            self.sums[..., 2] += RELATIVE_FLOOR * unit
            return
        self.sums += np.diag(np.append(RELATIVE_FLOOR * unit, 0.0))
        states, _, split = model.slopes.shape
        self._basis = np.zeros((split + 1, len(unit) + 1))  # the regressors, from (design − centre, 1)
        self._basis[:split, :split], self._basis[split, -1] = np.eye(split), 1.0
        if not constraints.intercepts:  # a fixed intercept holds at zero, not at the centre
            self._basis[:split, -1] = self.centre[:split]
        self._free = np.empty((states, split + 1, 1), bool)
        self._free[:, :split, 0], self._free[:, split] = constraints.slopes, constraints.intercepts
        self._weights = model.residual_weights(self.centre)

    def posterior(self, statistics: Statistics) -> LinearPosterior:
        """The posterior after these statistics."""
        seen, noise_rows = statistics[self.name], self.constraints.pseudo_data.noise_rows.reshape(len(self.sums), -1)
        sums = seen + self.sums
        if self.model.is_independent:
            free = self.constraints.intercepts
            means = np.where(free, sums[..., 1] / sums[..., 0], self.model.intercepts - self.centre)
            scatter = cell_scatter(sums, means) + _ROUNDING * sums[..., 2]
            return LinearPosterior(means, free * sums[..., 0] ** -0.5, scatter, seen[..., 0] + noise_rows)
        sums *= 1 + _ROUNDING * np.eye(sums.shape[-1])
        basis = self._basis * self._free
        gram = basis @ sums @ basis.mT + np.eye(basis.shape[1]) * ~self._free
        root = _inverse_factor(gram) @ basis
        weights = self._weights - (self._weights @ sums @ root.mT) @ root
        scatter = weights @ sums @ weights.mT
        np.einsum("...dd->...d", scatter)[:] += _ROUNDING * np.einsum("...dz,...zz->...d", weights**2, sums)
        scatter = np.einsum("...dd->...d", scatter) if self.model.is_diagonal else scatter
        return LinearPosterior(weights, root, scatter, seen[..., -1, -1:] + noise_rows)

    def draw_noise(self, posterior: LinearPosterior, rng: np.random.Generator) -> np.ndarray:
        """Factors F of drawn covariances F Fᵀ, or deviations if the noise is diagonal. Their mean is scatter / rows."""
        model, scatter, rows = self.model, posterior.scatter, posterior.rows
        if not self.constraints.covariances:
            factors = np.sqrt(model.covariances) if model.is_diagonal else np.linalg.cholesky(model.covariances)
            return np.broadcast_to(factors, scatter.shape)
        if model.is_diagonal:
            rows = np.broadcast_to(rows, scatter.shape)
            if model.kind == "spherical":
                scatter, rows = scatter.sum(axis=-1, keepdims=True), rows.sum(axis=-1, keepdims=True)
            return np.broadcast_to(np.sqrt(scatter / rng.chisquare(rows + 2)), posterior.scatter.shape)
        if model.kind == "tied":
            scatter, rows = scatter.sum(axis=-3, keepdims=True), rows.sum(axis=-2, keepdims=True)
        targets = scatter.shape[-1]
        bartlett = np.tril(rng.standard_normal(scatter.shape), -1)
        np.einsum("...dd->...d", bartlett)[:] = np.sqrt(rng.chisquare(rows + targets + 1 - np.arange(targets)))
        return np.broadcast_to(np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).mT, posterior.scatter.shape)

    def draw(self, statistics: Statistics, rng: np.random.Generator) -> Linear:
        """The states' parameters, given the statistics of a path."""
        posterior = self.posterior(statistics)
        factors = self.draw_noise(posterior, rng)
        if self.model.is_independent:
            shift = factors * posterior.root * rng.standard_normal(factors.shape)
        else:
            normals = rng.standard_normal((*factors.shape[:2], posterior.root.shape[1]))
            shift = (factors[:, :, None] * normals if self.model.is_diagonal else factors @ normals) @ posterior.root
        return self.linear(posterior.location + shift, factors**2 if self.model.is_diagonal else factors @ factors.mT)

    def linear(self, location: np.ndarray, covariances: np.ndarray) -> Linear:
        """The states at a posterior's `location`, with this noise."""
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


class LinearMissingCells:
    """The missing cells that the likelihood depends on. Jointly they are Gaussian, with a banded precision.

    An empty row that no observed row looks back to tells nothing, and is left `idle`. A cell of the rows that are
    conditioned on has its column's mean and variance as its prior.
    """

    def __init__(self, data: Sequences, lags: int, scale: Scale) -> None:
        self.data, self.scale = data, scale
        missing, rows, width = np.isnan(data.values), np.arange(data.n_rows), data.values.shape[1]
        self.idle = missing.all(axis=1)
        steps = rows - np.repeat(data.offsets[:-1], data.lengths)
        if lags:
            needed = ~self.idle | (steps < lags)
            last = np.maximum.reduceat(np.where(needed, rows, 0), data.offsets[:-1])
            self.idle = rows > np.repeat(last, data.lengths)
        self.cells = np.flatnonzero(missing & ~self.idle[:, None])
        self._leading = np.flatnonzero(steps[self.cells // width] < lags)
        self._centred = np.nan_to_num(data.values - scale.centre[:width]).reshape(-1)

        low, high = (np.searchsorted(self.cells, width * edge) for edge in (rows - lags, rows + 1))
        self._rows = np.flatnonzero((high > low) & (steps >= lags) & ~self.idle)
        self._designs = np.column_stack([rows, width * (rows - lags), low, high])[self._rows]
        self._reach = int((high - low)[self._rows].max(initial=1))
        check_memory(16 * self._reach * len(self.cells), f"drawing {len(self.cells):,} missing cells")

    def filled(self, emission: LinearEmission, path: np.ndarray, rng: np.random.Generator) -> Sequences:
        """The data with a draw in each of `cells`."""
        from scipy.linalg import cholesky_banded, lapack

        if not len(self.cells):
            return self.data
        columns, designs = self.cells % self.data.values.shape[1], self._designs.copy()
        band, pull = np.zeros((self._reach, len(self.cells))), np.zeros(len(self.cells))
        band[0, self._leading] = 1 / self.scale.unit[columns[self._leading]]
        pull[self._leading] = (self.scale.mean / self.scale.unit)[columns[self._leading]]
        weights, designs[:, 0] = emission.linear().whitened(self.scale.centre)[0], path[self._rows]
        _add_gap_equations(self._centred, self.cells, designs, weights.mT @ weights, band, pull)
        band[0] *= 1 + _BAND_ROUNDING
        factor = cholesky_banded(band, lower=True, check_finite=False)
        white = lapack.dtbtrs(factor, pull[:, None], uplo="L")[0] + rng.standard_normal((len(pull), 1))
        values = np.array(self.data.values, order="C")
        drawn = lapack.dtbtrs(factor, white, uplo="L", trans="T")[0][:, 0]
        values.reshape(-1)[self.cells] = drawn + self.scale.centre[columns]
        return self.data.with_values(values, self.data.columns)


class LinearConjugate(Conjugate):
    """The matrix-normal inverse-Wishart prior of Gaussian and autoregressive states."""

    emission: LinearEmission

    def __init__(self, emission: LinearEmission, rules: Rules) -> None:
        super().__init__(emission, rules)
        model = emission.linear()
        self.prior = LinearPrior(model, emission._constraints(model, rules))
        self.sums = np.column_stack(
            [self.prior.sums.reshape(self.states, -1), self.prior.constraints.pseudo_data.noise_rows]
        )

    def draw_parameters(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return self.emission.from_linear(self.prior.draw(statistics, rng)).given()

    def mean_field(self, statistics: Statistics) -> MeanField:
        prior, kind = self.prior, self.emission.covariance
        after, before = prior.posterior(statistics), prior.posterior({prior.name: np.zeros(prior.sums.shape)})
        noise, prior_noise = (NoisePosterior(each.scatter, each.rows, kind) for each in (after, before))
        model, gap = prior.linear(after.location, noise.over(noise.degrees)), noise.log_determinant_gap()

        def bind(data: Sequences) -> ExpectedLikelihood:
            plain = self.emission.from_linear(model).bind(data, self.rules)
            return ExpectedLikelihood(plain, data, model, after.root, gap, prior.centre)

        divergence = regression_divergence(after.location - before.location, after.root, prior.sums, model)
        mean = self.emission.from_linear(replace(model, covariances=noise.over(noise.rows)))
        return MeanField(mean, bind, divergence + noise.divergence(prior_noise))

    def missing_cells(self, data: Sequences) -> LinearMissingCells | None:
        data.require_finite()
        if self.prior.model.is_independent or not np.isnan(data.values).any():
            return None
        return LinearMissingCells(data, self.emission.history, self.prior.constraints.scale)

    def noise_prior(self) -> Prior:
        """Every state's noise leans towards what the weak prior expects of this single state."""
        prior, kind = self.prior, self.emission.covariance
        if kind == "tied":
            return Prior()
        noise = prior.posterior({prior.name: np.zeros(prior.sums.shape)}).scatter[0]
        rows = NOISE_ROWS * len(noise) if kind == "full" else NOISE_ROWS
        return Prior(covariances=noise.mean() if kind == "spherical" else noise, covariance_rows=rows)

    def futures(
        self, draws: Sequence[Any], paths: np.ndarray, lags: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        models, each = [emission.linear() for emission in draws], np.arange(len(paths))
        slopes, intercepts, noise = (
            np.array([getattr(model, name) for model in models]) for name in ("slopes", "intercepts", "covariances")
        )
        factors = np.sqrt(noise) if models[0].is_diagonal else np.linalg.cholesky(noise)
        scaling = "nd,nd->nd" if models[0].is_diagonal else "nde,ne->nd"
        samples = rng.standard_normal((*paths.shape, intercepts.shape[2]))
        for step, states in enumerate(paths.T):
            row = intercepts[each, states] + np.einsum("ndp,np->nd", slopes[each, states], lags)
            samples[:, step] = row + np.einsum(scaling, factors[each, states], samples[:, step])
            lags = np.hstack([lags, samples[:, step]])[:, samples.shape[2] :]
        return samples

    def learner(self) -> Learner:
        return LinearLearner(self)


class LinearLearner(Learner):
    """Each particle draws the noise afresh, and integrates the regression out. It draws its own missing cells.

    "lags" are its latest rows less the centre, NaN until a sequence has had so many whole rows to condition on.
    """

    def __init__(self, conjugate: LinearConjugate) -> None:
        super().__init__(conjugate)
        self.prior, self.model = conjugate.prior, conjugate.prior.model
        _, self.columns, self.split = self.model.slopes.shape
        self.centre = np.zeros(self.split + self.columns) if self.is_fixed else self.prior.centre

    def state_axis(self, name: str) -> int | None:
        return None if name == "lags" else 1

    def empty(self, particles: int, columns: int) -> Statistics:
        lags = {"lags": np.full((particles, self.split), np.nan)}
        if self.is_fixed:
            return lags
        return lags | {self.prior.name: np.zeros((particles, *self.prior.sums.shape))}

    def predict(self, swarm: Statistics, row: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if np.isnan(swarm["lags"][0]).any():
            return np.zeros(self.states)
        means, factors = self._predictive(swarm, rng)
        seen = np.flatnonzero(~np.isnan(row))
        order = np.concatenate([seen, np.flatnonzero(np.isnan(row))])
        residuals = (row - self.centre[self.split :] - means)[..., seen]
        if self.model.is_diagonal:
            deviations = factors[..., seen]
            white = residuals / deviations
        else:
            factors = np.linalg.cholesky(factors[..., order, :] @ factors[..., order, :].mT)
            deviations = np.einsum("...dd->...d", factors)[..., : len(seen)]
            white = np.linalg.solve(factors[..., : len(seen), : len(seen)], residuals[..., None])[..., 0]
        self._means, self._factors, self._white = means, factors, white
        with np.errstate(over="ignore"):
            return np.asarray(-(0.5 * white**2 + np.log(deviations)).sum(axis=-1))

    def _predictive(self, swarm: Statistics, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each particle's means less the centre, and deviations or covariance factors, for each state."""
        model, particles = self.model, len(swarm["lags"])
        design = np.hstack([swarm["lags"], np.zeros((particles, self.columns)), np.ones((particles, 1))])
        design = design[:, None, :, None]
        if self.is_fixed:
            factors = np.sqrt(model.covariances) if model.is_diagonal else np.linalg.cholesky(model.covariances)
            means = -(model.residual_weights(self.centre) @ design)[..., 0]
            return means, np.broadcast_to(factors, (particles, *factors.shape))
        posterior = self.prior.posterior(swarm)
        factors = self.prior.draw_noise(posterior, rng)
        if model.is_independent:
            return posterior.location, factors * np.sqrt(1 + posterior.root**2)
        widening = np.sqrt(1 + ((posterior.root @ design) ** 2).sum(axis=-2))
        return -(posterior.location @ design)[..., 0], factors * (
            widening if model.is_diagonal else widening[..., None]
        )

    def learn(self, swarm: Statistics, row: np.ndarray, parents: np.ndarray, rng: np.random.Generator) -> None:
        own, missing = own_states(swarm), np.isnan(row)
        rows = np.tile(row - self.centre[self.split :], (len(own[0]), 1))
        if self.model.is_independent:
            if not self.is_fixed:
                swarm["cells"][own] += np.where(missing[:, None], 0.0, rows[0, :, None] ** np.arange(3))
            return
        if not np.isnan(swarm["lags"][0]).any():
            if missing.any():
                chosen = parents, own[1]
                normals = np.hstack([self._white[chosen], rng.standard_normal((len(rows), missing.sum()))])
                factors, fresh = self._factors[chosen], slice((~missing).sum(), None)
                if self.model.is_diagonal:
                    noise = factors[:, missing] * normals[:, fresh]
                else:
                    noise = (factors @ normals[:, :, None])[:, fresh, 0]
                rows[:, missing] = self._means[chosen][:, missing] + noise
            if not self.is_fixed and (self.split or not missing.all()):
                design = np.hstack([swarm["lags"], rows, np.ones((len(rows), 1))])
                swarm["moments"][own] += design[:, :, None] * design[:, None]
        swarm["lags"] = np.hstack([swarm["lags"], rows])[:, self.columns :]


@kernel
def _add_gap_equations(
    centred: np.ndarray, cells: np.ndarray, designs: np.ndarray, forms: np.ndarray, band: np.ndarray, pull: np.ndarray
) -> None:
    """Add the precision of the missing `cells`, in lower band form, and the pull of the observed ones on them.

    `centred` is the flat data with zeros in its gaps. A row of `designs` has a design's state, its first cell, and the
    range of `cells` inside it. `forms` are each state's quadratic form in (design, 1).
    """
    size = forms.shape[1] - 1
    for design in range(len(designs)):
        state, first, low, high = designs[design, 0], designs[design, 1], designs[design, 2], designs[design, 3]
        for gap in range(low, high):
            place = cells[gap] - first
            total = forms[state, place, size]
            for other in range(size):
                total += forms[state, place, other] * centred[first + other]
            pull[gap] -= total
            for later in range(gap, high):
                band[later - gap, gap] += forms[state, place, cells[later] - first]
