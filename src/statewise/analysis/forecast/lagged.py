"""Forecast rows of linear states that depend on earlier rows, or on inputs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from statewise.analysis.forecast.ahead import Ahead
from statewise.analysis.forecast.memoryless import DRAWS
from statewise.data import Sequences
from statewise.emissions.linear.divergence import check_forecast
from statewise.emissions.linear.gaps import filled_in
from statewise.emissions.linear.likelihood import JointLikelihood
from statewise.emissions.student import StudentT
from statewise.errors import InputError
from statewise.limits import check_memory


class Lagged:
    """`mean` and `variance` are (sequences, steps, targets). `encoded` has any input columns first."""

    def __init__(self, emission: Any, encoded: Sequences, ahead: Ahead, visited: np.ndarray, inputs: Any) -> None:
        self.emission, self.ahead, full = emission, ahead, emission.linear()
        (_, targets, predictors), width, lags = full.slopes.shape, encoded.values.shape[1], full.lags
        count = width - targets
        past, doubt = _last_rows(full, encoded, count)
        self.past, self.doubt = (each[:, :, count:].reshape(len(past), -1) for each in (past, doubt))

        # Inputs are known, so they only shift each step's intercepts; what is left is a plain autoregression.
        is_input = np.arange(predictors) % width < count
        self.model = replace(full, slopes=full.slopes[:, :, ~is_input])
        given = emission.input_values(inputs, ahead.steps) if count else np.empty((ahead.steps, 0))
        future = np.broadcast_to(given, (len(past), ahead.steps, count))
        self._inputs, self._input_slopes = np.concatenate([past[:, :, :count], future], 1), full.slopes[:, :, is_input]
        self._centre = (
            past[:, -1, count:] if lags else np.zeros((len(past), targets)) + self._intercepts(0).mean(axis=0)
        )

        with np.errstate(over="ignore", invalid="ignore"):
            self.mean, self.variance = self._moments()
        check_forecast(self.model, visited, self.variance.max(axis=0))
        if isinstance(emission, StudentT):  # from the first step that can meet tails too heavy to have a variance
            unbounded = ahead.probabilities() @ (self._degrees() <= 2) > 0
            self.variance[np.logical_or.accumulate(unbounded, axis=1)] = np.inf

    def _degrees(self) -> np.ndarray:
        return np.full(len(self.model.slopes), self.emission.degrees, dtype=float)

    def _intercepts(self, step: int) -> np.ndarray:
        """(states, sequences, targets)."""
        window = self._inputs[:, step : step + self.model.lags + 1].reshape(len(self._inputs), -1)
        return np.asarray(self.model.intercepts[:, None] + window @ self._input_slopes.swapaxes(1, 2))

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Exact, since E[z z' and the engine state], for z = (1, the lags less the last row), obeys a linear recursion."""
        model, shown, centre = self.model, self.ahead.shown, self._centre
        targets, size = model.slopes.shape[1:]
        check_memory(40 * self.ahead.first.size * (1 + size + targets) ** 2, f"a forecast with {size:,} lagged columns")
        noise = model.matrices
        if isinstance(self.emission, StudentT):
            noise = noise * (self._degrees() / np.where(self._degrees() > 2, self._degrees() - 2, 1.0))[:, None, None]
        resting = np.tile(centre, model.lags)
        z = np.column_stack([np.ones(len(centre)), self.past - resting])
        moments = z[:, :, None] * z[:, None]
        np.einsum("spp->sp", moments)[:, 1:] += self.doubt
        moments = self.ahead.first.T[:, :, None, None] * moments
        drift, kept = resting @ model.slopes.swapaxes(1, 2) - centre, np.r_[0, 1 + targets : 1 + size + targets]
        weights = np.empty((*moments.shape[:2], targets, 1 + size))
        weights[..., 1:] = model.slopes[shown, None]
        mean, variance = np.empty((2, len(centre), self.ahead.steps, targets))
        for step in range(self.ahead.steps):
            weights[..., 0] = (self._intercepts(step) + drift)[shown]
            cross = weights @ moments
            squares = cross @ weights.swapaxes(2, 3) + moments[:, :, :1, :1] * noise[shown, None]
            shift = cross[..., 0].sum(axis=0)
            mean[:, step], variance[:, step] = centre + shift, np.einsum("esdd->sd", squares) - shift**2
            joint = np.block([[moments, cross.swapaxes(2, 3)], [cross, squares]])
            moments = self.ahead.advance(step, joint[:, :, kept[:, None], kept])
        return mean, np.maximum(variance, 0.0)

    def quantiles(self, sequence: int, shares: np.ndarray) -> np.ndarray:
        """(shares, steps, targets): exact for one Gaussian state, else from seeded simulation of whole paths."""
        if len(self.model.slopes) == 1 and not isinstance(self.emission, StudentT):
            return np.asarray(self.mean[sequence] + ndtri(shares)[:, None, None] * np.sqrt(self.variance[sequence]))
        return np.stack([np.quantile(rows, shares, axis=0) for rows in self._simulate(sequence)], axis=1)

    def _simulate(self, sequence: int) -> Iterator[np.ndarray]:
        model, rng, (targets, size) = self.model, np.random.default_rng(0), self.model.slopes.shape[1:]
        check_memory(32 * DRAWS * (size + targets), f"intervals with {size:,} lagged columns")
        factors = np.linalg.cholesky(model.matrices)
        lags = self.past[sequence] + np.sqrt(self.doubt[sequence]) * rng.standard_normal((DRAWS, size))
        for step, states in enumerate(self.ahead.draw(sequence, DRAWS, rng)):
            rows, intercepts = rng.standard_normal((DRAWS, targets)), self._intercepts(step)[:, sequence]
            if isinstance(self.emission, StudentT):
                degrees = self._degrees()[states, None]
                rows *= np.sqrt(degrees / rng.chisquare(degrees))
            for state in np.unique(states):
                own = states == state
                rows[own] = intercepts[state] + lags[own] @ model.slopes[state].T + rows[own] @ factors[state].T
            lags = np.hstack([lags, rows])[:, targets:]
            yield rows


def _last_rows(model: Any, data: Sequences, inputs: int) -> tuple[np.ndarray, np.ndarray]:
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
    filled = filled_in(data.values, JointLikelihood(model, data, np.zeros(data.values.shape[1])).beliefs())[rows]
    return filled[:, :, 0], filled[:, :, 1]
