"""A causal belief about each missing cell, for when it serves as a later row's lag.

The belief comes from one autoregression that averages the states, so it depends on the model and the past alone.
Each state then integrates the cell out under that belief, which lets the later row count as evidence.
"""

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.model import Linear
from statewise.engine.kernels import holes

_LARGEST_DOUBT = 1e4  # times the noise variance: wide enough to mean "unknown", and it stops growth in a long gap
_LARGEST_ROOT = 0.9999  # the guide must settle down in a long gap


def spectral_radius(slopes: np.ndarray) -> np.ndarray:
    """The largest root of each autoregression in `slopes` (..., columns, lags × columns), oldest lag first."""
    width, size = slopes.shape[-2:]
    if not size:
        return np.zeros(slopes.shape[:-2])
    companion = np.broadcast_to(np.eye(size, k=width), (*slopes.shape[:-2], size, size)).copy()
    companion[..., size - width :, :] = slopes
    return np.asarray(np.abs(np.linalg.eigvals(companion)).max(axis=-1))


def shrink_roots(slopes: np.ndarray, factor: float) -> np.ndarray:
    """The autoregression whose roots are `factor` times those of `slopes` (columns, lags × columns)."""
    width, size = slopes.shape
    return np.asarray(slopes * np.repeat(factor ** np.arange(size // width, 0, -1), width))


def resting_level(slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """The value that an autoregression would keep without noise; least squares if it has a unit root."""
    width = len(intercepts)
    return np.asarray(np.linalg.lstsq(np.eye(width) - slopes.reshape(width, -1, width).sum(axis=1), intercepts)[0])


def guide(model: Linear) -> tuple[np.ndarray, ...]:
    """The averaged autoregression, as `holes.fill_lags` takes it."""
    slopes, intercepts = model.slopes.mean(axis=0), model.intercepts.mean(axis=0)
    level = resting_level(slopes, intercepts)
    history = np.tile(level, model.lags)
    if (radius := float(spectral_radius(slopes))) > _LARGEST_ROOT:
        slopes = shrink_roots(slopes, _LARGEST_ROOT / radius)
        intercepts = level - slopes @ history
    disagreement = model.intercepts + model.slopes @ history - level
    covariance = model.matrices.mean(axis=0) + disagreement.T @ disagreement / len(disagreement)
    deviations = np.sqrt(np.diag(covariance))
    scales = np.outer(deviations, deviations)
    precision = np.linalg.inv(covariance / scales) / scales
    return slopes, intercepts, precision, level, _LARGEST_DOUBT * deviations**2


def fill_in(filled: np.ndarray, doubt: np.ndarray, offsets: np.ndarray, averaged: tuple[np.ndarray, ...]) -> None:
    """Put an estimate in each NaN of `filled` and its variance in `doubt`. Other cells keep their value and doubt."""
    width = filled.shape[1]
    scratch = np.empty(width, np.int64), np.empty(width), np.empty(width), np.empty((width, width))
    holes.fill_lags(filled, doubt, offsets, averaged, scratch)


def fill_predictors(model: Linear, data: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """The data with estimates in its gaps, and each cell's variance: zero where it was observed."""
    data.require_finite()
    filled, doubt = np.array(data.values), np.zeros(data.values.shape)
    fill_in(filled, doubt, data.offsets, guide(model))
    return filled, doubt
