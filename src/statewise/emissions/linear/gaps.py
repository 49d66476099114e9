"""A causal belief about each missing cell, for when it serves as a later row's lag.

Every state predicts the cell from the lags and the rest of its row, and is weighed by how well it explains that rest, so
the belief depends on the model, the row and its lags alone. Each state then integrates the cell out under that belief,
which lets the later row count as evidence.
"""

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.model import Linear
from statewise.engine.kernels import filling
from statewise.engine.kernels.lanes import WIDTH

# The next three are in units of the noise variance.
_WIDEST_SPREAD = 1e4  # of states that have no stationary variance, or a wider one
_UNKNOWN_LEVEL = 1e8  # the doubt about such a series before it has shown any value
_LARGEST_DOUBT = 1e10  # more would cost the densities their digits
_DOUBLINGS = 12  # a state's variance after 2^12 rows stands for its stationary one
_LARGEST_ROOT = 0.9999  # the estimates must settle down in a long gap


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
    waves = np.zeros(len(filled), np.int64)
    filling.number_waves(filled, doubt, offsets, averaged, waves)
    rows = np.flatnonzero(waves)
    waves = waves[rows]
    rows = rows[np.argsort(waves.astype(np.uint16) if waves.max(initial=0) < 2**16 else waves, kind="stable")]
    shapes = (size + width,), (size,), (states, width), (states, width), (states,), (width, width), (2, width)
    scratch = [tuple(np.zeros((*shape, *lanes)) for shape in shapes) for lanes in [(WIDTH,), ()]]
    filling.fill_waves(filled, doubt, rows, np.cumsum(np.bincount(waves, minlength=1)), averaged, *scratch)


def fill_predictors(model: Linear, data: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """The data with estimates in its gaps, and each cell's variance: zero where it was observed."""
    data.require_finite()
    filled, doubt = np.array(data.values), np.zeros(data.values.shape)
    fill_in(filled, doubt, data.offsets, guide(model))
    return filled, doubt
