"""Predictive distributions of linear-Gaussian states."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from statewise.data import Sequences
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.likelihood import JointLikelihood
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.stability import check_forecast
from statewise.emissions.predictive import DRAWS, MixturePredictive, Predictive, StateForecast
from statewise.errors import InputError
from statewise.limits import check_memory

_HALVINGS = 64  # leaves a bracket narrower than rounding


class GaussianPredictive(MixturePredictive):
    """For states without predictors. `weights` (sequences, steps, Gaussians) mix them, so quantiles are exact."""

    def __init__(self, emission: LinearEmission, probabilities: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(emission, probabilities)
        self.model, self.weights = emission.linear(), weights

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """By bisection."""
        weights, means, deviations = self.weights[sequence], self.model.intercepts, np.sqrt(self.model.variances)
        own = means + ndtri(levels)[:, None, None] * deviations  # the mixture's lies among these
        low, high = (np.repeat(end[:, None], len(weights), axis=1) for end in (own.min(axis=1), own.max(axis=1)))
        for _ in range(_HALVINGS):
            middle = 0.5 * (low + high)
            below = (
                np.einsum("tk,qtkd->qtd", weights, ndtr((middle[:, :, None] - means) / deviations))
                < levels[:, None, None]
            )
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.asarray(high)


class LaggedPredictive(Predictive):
    """For states that depend on earlier rows or on inputs.

    `encoded` has any input columns first, and `given` (steps, inputs) their future. With `degrees` the noise is Student-t.
    """

    mean: np.ndarray
    variance: np.ndarray

    def __init__(
        self,
        full: Linear,
        encoded: Sequences,
        future: StateForecast,
        given: np.ndarray | None = None,
        degrees: np.ndarray | None = None,
    ) -> None:
        self.future, self.degrees = future, degrees
        (_, targets, predictors), width, lags = full.slopes.shape, encoded.values.shape[1], full.lags
        count = width - targets
        past, past_variance = _last_rows(full, encoded, count)
        self.past, self.past_variance = (each[:, :, count:].reshape(len(past), -1) for each in (past, past_variance))

        # Inputs are known, so they only shift each step's intercepts; what is left is a plain autoregression.
        is_input = np.arange(predictors) % width < count
        self.model = replace(full, slopes=full.slopes[:, :, ~is_input])
        inputs = np.broadcast_to(0.0 if given is None else given, (len(past), future.steps, count))
        self._inputs, self._input_slopes = np.concatenate([past[:, :, :count], inputs], 1), full.slopes[:, :, is_input]
        self._centre = (
            past[:, -1, count:] if lags else np.zeros((len(past), targets)) + self._intercepts(0).mean(axis=0)
        )

        with np.errstate(over="ignore", invalid="ignore"):
            self.mean, self.variance = self._moments()
        met, runs = future.probabilities.max(axis=(0, 1)) > 0, len(full.slopes) // future.probabilities.shape[2]
        check_forecast(replace(self.model, slopes=self.model.slopes[::runs]), met, self.variance.max(axis=0))
        if degrees is not None:  # from the first step that can meet tails too heavy to have a variance
            unbounded = future.probabilities @ (degrees <= 2) > 0
            self.variance[np.logical_or.accumulate(unbounded, axis=1)] = np.inf

    def _intercepts(self, step: int) -> np.ndarray:
        """(states, sequences, targets)."""
        window = self._inputs[:, step : step + self.model.lags + 1].reshape(len(self._inputs), -1)
        return np.asarray(self.model.intercepts[:, None] + window @ self._input_slopes.swapaxes(1, 2))

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Exact, since E[z z' and the engine state], for z = (1, the lags less the last row), obeys a linear recursion."""
        model, shown, centre = self.model, self.future.shown, self._centre
        targets, size = model.slopes.shape[1:]
        check_memory(
            40 * self.future.first.size * (1 + size + targets) ** 2, f"a forecast with {size:,} lagged columns"
        )
        noise = model.matrices
        if self.degrees is not None:
            noise = noise * (self.degrees / np.where(self.degrees > 2, self.degrees - 2, 1.0))[:, None, None]
        resting = np.tile(centre, model.lags)
        z = np.column_stack([np.ones(len(centre)), self.past - resting])
        moments = z[:, :, None] * z[:, None]
        np.einsum("spp->sp", moments)[:, 1:] += self.past_variance
        moments = self.future.first.T[:, :, None, None] * moments
        drift, kept = resting @ model.slopes.swapaxes(1, 2) - centre, np.r_[0, 1 + targets : 1 + size + targets]
        weights = np.empty((*moments.shape[:2], targets, 1 + size))
        weights[..., 1:] = model.slopes[shown, None]
        mean, variance = np.empty((2, len(centre), self.future.steps, targets))
        for step in range(self.future.steps):
            weights[..., 0] = (self._intercepts(step) + drift)[shown]
            cross = weights @ moments
            squares = cross @ weights.swapaxes(2, 3) + moments[:, :, :1, :1] * noise[shown, None]
            shift = cross[..., 0].sum(axis=0)
            mean[:, step], variance[:, step] = centre + shift, np.einsum("esdd->sd", squares) - shift**2
            joint = np.block([[moments, cross.swapaxes(2, 3)], [cross, squares]])
            moments = self.future.advance(step, joint[:, :, kept[:, None], kept])
        return mean, np.maximum(variance, 0.0)

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """(levels, steps, targets): exact for one Gaussian state, else from seeded simulation of whole paths."""
        if len(self.model.slopes) == 1 and self.degrees is None:
            return np.asarray(self.mean[sequence] + ndtri(levels)[:, None, None] * np.sqrt(self.variance[sequence]))
        return np.stack([np.quantile(rows, levels, axis=0) for rows in self._simulate(sequence)], axis=1)

    def _simulate(self, sequence: int) -> Iterator[np.ndarray]:
        model, rng, (targets, size) = self.model, np.random.default_rng(0), self.model.slopes.shape[1:]
        check_memory(32 * DRAWS * (size + targets), f"intervals with {size:,} lagged columns")
        factors = np.linalg.cholesky(model.matrices)
        lags = self.past[sequence] + np.sqrt(self.past_variance[sequence]) * rng.standard_normal((DRAWS, size))
        for step, states in enumerate(self.future.draw(sequence, DRAWS, rng)):
            rows, intercepts = rng.standard_normal((DRAWS, targets)), self._intercepts(step)[:, sequence]
            if self.degrees is not None:
                degrees = self.degrees[states, None]
                rows *= np.sqrt(degrees / rng.chisquare(degrees))
            for state in np.unique(states):
                own = states == state
                rows[own] = intercepts[state] + lags[own] @ model.slopes[state].T + rows[own] @ factors[state].T
            lags = np.hstack([lags, rows])[:, targets:]
            yield rows


def _last_rows(model: Linear, data: Sequences, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's last (lags, columns), with estimates in the gaps, and the variance of each cell."""
    if data.lengths.min() < model.lags:
        short = int(data.lengths.argmin())
        raise InputError(f"sequence {short} has {data.lengths[short]} rows, but a forecast needs {model.lags} lags")
    rows = data.offsets[1:, None] + np.arange(-model.lags, 0)
    if not (missing := np.isnan(data.values[rows]).any(axis=2)).any():
        return data.values[rows], np.zeros((*rows.shape, data.values.shape[1]))
    if inputs:
        raise InputError(f"{data.locate(int(rows[missing][0]))} has a missing cell, which the forecast needs as a lag")
    data.require_finite()
    filled = JointLikelihood(model, data, np.zeros(data.n_columns)).imputed()[rows]
    return filled[:, :, 0], filled[:, :, 1]
