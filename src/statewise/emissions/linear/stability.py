"""The roots and resting level of an autoregression, and warnings when its sample or forecast diverges."""

import warnings

import numpy as np

from statewise.emissions.linear.model import Linear
from statewise.errors import InputError

_NO_PULL = 1e-11  # a weaker pull towards a level is the rounding of a unit root
_RUNAWAY = 10.0  # times that one stay multiplies a shock
_FAR = 1e4  # times the furthest that levels, drift and noise could carry a series that does not feed on itself
_STEEP = 1e3  # times that a variance grows over each half of a forecast
_UNIT_ROOT = 1 + 1e-7  # a repeated root of exactly 1 is only found to about this


def spectral_radius(slopes: np.ndarray) -> np.ndarray:
    """The largest root of each autoregression in `slopes` (..., columns, lags × columns), oldest lag first."""
    if not slopes.shape[-1]:
        return np.zeros(slopes.shape[:-2])
    return np.asarray(np.abs(np.linalg.eigvals(companion_matrix(slopes))).max(axis=-1))


def companion_matrix(slopes: np.ndarray) -> np.ndarray:
    """The matrix that moves the stacked lags one row on."""
    width, size = slopes.shape[-2:]
    companion = np.broadcast_to(np.eye(size, k=width), (*slopes.shape[:-2], size, size)).copy()
    companion[..., size - width :, :] = slopes
    return companion


def shrink_roots(slopes: np.ndarray, factor: float) -> np.ndarray:
    """The autoregression whose roots are `factor` times those of `slopes` (columns, lags × columns)."""
    width, size = slopes.shape
    return np.asarray(slopes * np.repeat(factor ** np.arange(size // width, 0, -1), width))


def resting_level(slopes: np.ndarray, intercepts: np.ndarray, variances: np.ndarray | float = 1.0) -> np.ndarray:
    """The value that an autoregression would keep without noise; least squares if it has a unit root.

    The `variances` of its noise make the answer the same whatever units the columns have.
    """
    width = len(intercepts)
    units = np.sqrt(variances) * np.ones(width)
    pull = (np.eye(width) - slopes.reshape(width, -1, width).sum(axis=1)) * units / units[:, None]
    left, strengths, right = np.linalg.svd(pull)
    kept = strengths > _NO_PULL + np.finfo(float).eps * width * strengths[0]
    return np.asarray((intercepts / units) @ left[:, kept] / strengths[kept] @ right[kept] * units)


def check_sample(model: Linear, states: np.ndarray, values: np.ndarray) -> None:
    """Warn of `values` that diverge along the path `states`, and refuse them if they overflow."""
    radii = spectral_radius(model.slopes)
    if not np.isfinite(peak := max(values.max(), -values.min())):
        row = np.isfinite(values).all(axis=1).argmin() - model.lags
        raise InputError(f"the sample diverges, and overflows at row {row}: {_why(radii)}")
    growth = 0.0
    if radii.max() > 1:
        firsts = np.flatnonzero(np.diff(states, prepend=-1))
        growth = (np.diff(firsts, append=len(states)) * np.log(np.maximum(radii, 1))[states[firsts]]).max()
    levels = np.array(list(map(resting_level, model.slopes, model.intercepts, model.variances)))
    far = _FAR * (np.abs(levels) + np.abs(model.intercepts) + np.sqrt(len(states) * model.variances)).max(axis=0)
    if growth > np.log(_RUNAWAY) or (peak > far.min() and (np.abs(values) > far).any()):
        warnings.warn(f"the sample diverges: {_why(radii)}", RuntimeWarning, stacklevel=2)


def check_forecast(model: Linear, visited: np.ndarray, variance: np.ndarray) -> None:
    """The same for a forecast's (steps, columns) `variance`; `visited` marks the states that it can reach."""
    radii = spectral_radius(model.slopes) * visited
    if not (finite := np.isfinite(variance).all(axis=1)).all():
        raise InputError(f"the forecast diverges, and overflows at step {finite.argmin() + 1}: {_why(radii)}")
    first, middle, last = variance[[0, len(variance) // 2, -1]]
    past_a_random_walk = radii.max() > _UNIT_ROOT and (last > 2 * len(variance) * first).any()
    if past_a_random_walk or ((last / _STEEP > middle) & (middle / _STEEP > first)).any():
        warnings.warn(f"the forecast diverges: {_why(radii)}", RuntimeWarning, stacklevel=2)


def _why(radii: np.ndarray) -> str:
    if radii.max() < 1:
        return "each state is stable alone, but switching between them is not; try fewer lags or a ridge prior"
    return f"state number {radii.argmax()} has a root of size {radii.max():.6g}; fit with Autoregressive(stable=True)"
