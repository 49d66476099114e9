"""Limits that a healthy value passes at a given rate, widened for how little a short record shows."""

import numpy as np
from scipy import fft

_TAIL_SAMPLES = 10  # independent exceedances from which a tail's scale is estimated
_FEWEST_TAIL_SAMPLES = 4  # with fewer, the predictive limit grows until nothing can alarm
_NOISE_CORRELATION = 0.05  # autocorrelations are summed until they first fall to this
_SHORTEST_RUN = 10  # rows of repeats or gaps that are never a fault
NEVER = 1e300  # a limit that nothing reaches


def independent_samples(values: np.ndarray) -> np.ndarray:
    """Rows over integrated autocorrelation time, for each column."""
    rows = len(values)
    size = fft.next_fast_len(2 * rows, real=True)
    covariance = fft.irfft(np.abs(fft.rfft(values - values.mean(axis=0), size, axis=0)) ** 2, size, axis=0)[:rows]
    correlation = covariance / np.maximum(covariance[0], np.finfo(float).tiny)
    leading = np.logical_and.accumulate(correlation > _NOISE_CORRELATION, axis=0)
    return np.asarray(rows / np.maximum(2 * (correlation * leading).sum(axis=0) - 1, 1))


def tail_limit(values: np.ndarray, samples: float, rate: float) -> tuple[float, float]:
    """The value that a new draw exceeds with chance `rate`, and the same if the tail were known.

    The tail is taken as exponential. Averaging over the uncertainty of a scale estimated from m exceedances turns
    log(odds) into m (odds^(1/m) - 1), which is what widens a short record's limit.
    """
    tail = min(0.5, max(_TAIL_SAMPLES / samples, 3 * rate))
    top = np.sort(values)[-max(1, int(tail * len(values))) - 1 :]
    scale, count, odds = top[1:].mean() - top[0], max(tail * samples, _FEWEST_TAIL_SAMPLES), tail / rate
    return top[0] + scale * count * (odds ** (1 / count) - 1), top[0] + scale * np.log(odds)


def run_limit(ends: np.ndarray, rate: float) -> float:
    """The longest healthy run, given which rows end one."""
    runs = np.diff(np.flatnonzero(np.r_[True, ends, True]))
    if len(runs) <= _FEWEST_TAIL_SAMPLES:
        return NEVER  # a sensor that hardly ever changes or reports cannot be called stuck or silent
    return float(max(_SHORTEST_RUN, 2.0 * runs.max(), tail_limit(runs, len(runs), rate)[0]))
