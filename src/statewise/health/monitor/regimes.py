"""Find operating regimes in healthy data: distinct levels between which the machine switches abruptly."""

import warnings

import numpy as np

from statewise.emissions import Gaussian
from statewise.health.monitor.rhythm import phase_sums
from statewise.hmm import HMM

_MOST_REGIMES = 6
_MOST_CELLS = 20_000  # rows are thinned to about so many readings for the search
_FEWEST_ROWS = 1000  # but to no fewer rows than this
_EM_STEPS = 10  # distinct regimes are found in a few
_SHORTEST_DWELL = 10  # rows, on average in each regime; anything briefer is noise
_SEPARATION = 4.0  # deviations between any two regimes, in some sensor; the slices of a steady drift are 3.5 apart
_LEAST_VARIANCE = 1e-6  # of a standardised sensor


def find_regimes(values: np.ndarray) -> np.ndarray:
    """The regime of each standardised row, from the Gaussian HMM whose states describe the rows most briefly."""
    best = np.zeros(len(values), np.int64)
    if not (varies := np.nan_to_num(values).any(axis=0)).any():
        return best
    values = values[:, varies]
    least, sample = _description_length(values, best, 1), values[:: max(len(values) // _rows_to_search(values), 1)]
    for count in range(2, _MOST_REGIMES + 1):
        with warnings.catch_warnings(action="ignore"):  # most of these models have too many states, and say so
            model = HMM(count, Gaussian(covariance="diag"), n_init=1, max_iter=_EM_STEPS).fit(sample)
        states = np.asarray(model.predict(values), np.int64)
        if (length := _description_length(values, states, count)) < least:
            best, least = states, length
    return best


def _rows_to_search(values: np.ndarray) -> int:
    return max(_MOST_CELLS // values.shape[1], _FEWEST_ROWS)


def _description_length(values: np.ndarray, states: np.ndarray, count: int) -> float:
    """Nats for the means, the switches, and each sensor's AR(1) errors; infinite if the states are no regimes.

    The autoregression already explains a slow drift, so slicing one into states gains nothing.
    """
    rows, starts = len(values), np.flatnonzero(np.diff(states, prepend=-1))
    visits = np.bincount(states[starts], minlength=count)
    if not visits.all() or (np.bincount(states) < _SHORTEST_DWELL * visits).any():
        return np.inf
    sums, counts = phase_sums(values, states, count)
    means = sums / np.maximum(counts, 1)
    residuals = np.nan_to_num(values - means[states])
    variances = phase_sums(residuals**2, states, count)[0] / np.maximum(counts, 1) + _LEAST_VARIANCE
    first, second = np.triu_indices(count, 1)
    gaps = np.abs(means[first] - means[second]) / np.sqrt((variances[first] + variances[second]) / 2)
    if (gaps.max(axis=1) < _SEPARATION).any():
        return np.inf
    now, before = residuals[1:], residuals[:-1]
    slopes = (now * before).sum(axis=0) / ((before**2).sum(axis=0) + _LEAST_VARIANCE)
    errors = rows / 2 * np.log(((now - slopes * before) ** 2).mean(axis=0) + _LEAST_VARIANCE).sum()
    return float(errors + len(starts) * (1 + np.log(rows * count / len(starts))) + means.size / 2 * np.log(rows))
