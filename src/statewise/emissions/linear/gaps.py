"""A causal belief about each missing cell, for when it serves as a later row's lag.

Every state predicts the cell from the lags and the rest of its row, and is weighed by how well it explains that rest, so
the belief depends on the model, the row and its lags alone. Each state then integrates the cell out under that belief,
which lets the later row count as evidence.
"""

from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.model import Linear
from statewise.engine.compiler import inline, kernel

# The next three are in units of the noise variance.
_WIDEST_SPREAD = 1e4  # of states that have no stationary variance, or a wider one
_UNKNOWN_LEVEL = 1e8  # the doubt about such a series before it has shown any value
_LARGEST_DOUBT = 1e10  # more would cost the densities their digits
_DOUBLINGS = 12  # a state's variance after 2^12 rows stands for its stationary one
_LARGEST_ROOT = 0.9999  # the estimates must settle down in a long gap
_ROUNDING = 1e-14  # the least share of a variance that conditioning can leave


def spectral_radius(slopes: np.ndarray) -> np.ndarray:
    """The largest root of each autoregression in `slopes` (..., columns, lags × columns), oldest lag first."""
    if not slopes.shape[-1]:
        return np.zeros(slopes.shape[:-2])
    return np.asarray(np.abs(np.linalg.eigvals(_companion(slopes))).max(axis=-1))


def _companion(slopes: np.ndarray) -> np.ndarray:
    width, size = slopes.shape[-2:]
    companion = np.broadcast_to(np.eye(size, k=width), (*slopes.shape[:-2], size, size)).copy()
    companion[..., size - width :, :] = slopes
    return companion


def shrink_roots(slopes: np.ndarray, factor: float) -> np.ndarray:
    """The autoregression whose roots are `factor` times those of `slopes` (columns, lags × columns)."""
    width, size = slopes.shape
    return np.asarray(slopes * np.repeat(factor ** np.arange(size // width, 0, -1), width))


def resting_level(slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """The value that an autoregression would keep without noise; least squares if it has a unit root."""
    width = len(intercepts)
    return np.asarray(np.linalg.lstsq(np.eye(width) - slopes.reshape(width, -1, width).sum(axis=1), intercepts)[0])


def guide(model: Linear) -> tuple[np.ndarray, ...]:
    """What `fill_in` needs: the states, and for long gaps a stable average of them and the spread about its level."""
    slopes, intercepts = model.slopes.mean(axis=0), model.intercepts.mean(axis=0)
    level = resting_level(slopes, intercepts)
    history = np.tile(level, model.lags)
    if (radius := float(spectral_radius(slopes))) > _LARGEST_ROOT:
        slopes = shrink_roots(slopes, _LARGEST_ROOT / radius)
    offsets = model.intercepts + model.slopes @ history - level  # all about the level, to keep digits
    noise = model.variances.mean(axis=0)
    spread = _spreads(model, offsets).max(axis=0)
    bounded = spread < _WIDEST_SPREAD * noise
    doubts = [np.where(bounded, spread, widest * noise) for widest in (_WIDEST_SPREAD, _UNKNOWN_LEVEL)]
    parts = model.slopes, offsets, model.matrices, slopes, level, np.array([*doubts, _LARGEST_DOUBT * noise])
    return tuple(np.array(part, order="C") for part in parts)


def _spreads(model: Linear, offsets: np.ndarray) -> np.ndarray:
    """(states, columns) mean squares about the level after a long stay that began there; not finite if it explodes."""
    power, width = _companion(model.slopes), len(offsets.T)
    covariance, mean = np.zeros(power.shape), np.zeros((*power.shape[:2], 1))
    covariance[:, -width:, -width:], mean[:, -width:, 0] = model.matrices, offsets
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(_DOUBLINGS):
            covariance, mean = covariance + power @ covariance @ power.swapaxes(1, 2), mean + power @ mean
            power = power @ power
        return np.asarray(np.abs(np.einsum("kpp->kp", covariance) + mean[:, :, 0] ** 2)[:, -width:])


def fill_in(filled: np.ndarray, doubt: np.ndarray, offsets: np.ndarray, averaged: tuple[np.ndarray, ...]) -> None:
    """Put an estimate in each NaN of `filled` and its variance in `doubt`. Other cells keep their value and doubt."""
    states, width, size = averaged[0].shape
    scratch = (
        np.empty(size),
        np.empty((states, width)),
        np.empty((states, width)),
        np.empty(states),
        np.empty((width, width)),
    )
    _fill(filled, doubt, offsets, averaged, scratch)


@inline
def _condition(row: np.ndarray, level: np.ndarray, mean: np.ndarray, covariance: np.ndarray, least: np.ndarray) -> Any:
    """Condition a Gaussian about `level` on the row's observed cells, in place, and return their log-density."""
    score = 0.0
    for seen in range(len(row)):
        if np.isnan(row[seen]):
            continue
        error, variance = row[seen] - level[seen] - mean[seen], max(covariance[seen, seen], least[seen])
        score -= 0.5 * (np.log(variance) + error * error / variance)
        for d in range(len(row)):
            if d > seen or np.isnan(row[d]):
                gain = covariance[d, seen] / variance
                mean[d] += gain * error
                for other in range(len(row)):
                    covariance[d, other] -= gain * covariance[seen, other]
    return score


@inline
def _predict(row: np.ndarray, lag_doubts: np.ndarray, averaged: Any, scratch: Any) -> None:
    """Fill in each state's mean and variance for the row, given its lags and observed cells, and the state's weight."""
    (slopes, offsets, noises, _, level, _), (lags, means, variances, weights, covariance) = averaged, scratch
    width, best, total = len(row), -np.inf, 0.0
    for state in range(len(slopes)):
        own = slopes[state]
        for d in range(width):
            value = offsets[state, d]
            for p in range(len(lags)):
                value += own[d, p] * lags[p]
            means[state, d] = value
            for other in range(width):
                covariance[d, other] = noises[state, d, other]
        for p in range(len(lags)):
            variance = lag_doubts[p // width, p % width]
            if variance > 0:
                for d in range(width):
                    for other in range(width):
                        covariance[d, other] += variance * own[d, p] * own[other, p]
        for d in range(width):
            variances[state, d] = _ROUNDING * covariance[d, d]
        weights[state] = _condition(row, level, means[state], covariance, variances[state])
        for d in range(width):
            variances[state, d] = max(variances[state, d], covariance[d, d])
        best = max(best, weights[state])
    for state in range(len(slopes)):
        share = np.exp(weights[state] - best) if best > -np.inf else 1.0
        weights[state] = share
        total += weights[state]
    for state in range(len(slopes)):
        weights[state] /= total


@kernel
def _fill(filled: np.ndarray, doubt: np.ndarray, offsets: np.ndarray, averaged: Any, scratch: Any) -> None:
    (_, _, _, stable, level, limits), (lags, means, variances, weights, _) = averaged, scratch
    spread, unknown, largest, width = limits[0], limits[1], limits[2], filled.shape[1]
    count = len(lags) // width
    for sequence in range(len(offsets) - 1):
        for row in range(offsets[sequence], offsets[sequence + 1]):
            missing = False
            for d in range(width):
                missing |= np.isnan(filled[row, d])
            if not missing:
                continue
            place = row - offsets[sequence]
            if place >= count:
                for lag in range(count):
                    for d in range(width):
                        lags[lag * width + d] = filled[row - count + lag, d] - level[d]
                _predict(filled[row], doubt[row - count : row], averaged, scratch)
            for d in range(width):
                if not np.isnan(filled[row, d]):
                    continue
                if place == 0:
                    filled[row, d], doubt[row, d] = level[d], unknown[d]
                    continue
                ceiling = min(max(spread[d] + (filled[row - 1, d] - level[d]) ** 2, doubt[row - 1, d]), largest[d])
                if place < count:
                    filled[row, d], doubt[row, d] = filled[row - 1, d], ceiling
                    continue
                mean = variance = 0.0
                for state in range(len(weights)):
                    mean += weights[state] * means[state, d]
                for state in range(len(weights)):
                    variance += weights[state] * (variances[state, d] + (means[state, d] - mean) ** 2)
                if (
                    not variance <= ceiling
                ):  # next to nothing is known. No jump here, or a fit could go round in circles
                    settled = 0.0
                    for p in range(len(lags)):
                        settled += stable[d, p] * lags[p]
                    mean = settled + (mean - settled) * (2 - variance / ceiling) if variance < 2 * ceiling else settled
                    variance = ceiling
                filled[row, d], doubt[row, d] = level[d] + mean, variance


def fill_predictors(model: Linear, data: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """The data with estimates in its gaps, and each cell's variance: zero where it was observed."""
    data.require_finite()
    filled, doubt = np.array(data.values), np.zeros(data.values.shape)
    fill_in(filled, doubt, data.offsets, guide(model))
    return filled, doubt
