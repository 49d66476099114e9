"""How far a sensor's level may step, and how far it may drift, given how little a healthy record can say of it."""

import numpy as np
from scipy import fft, special

from statewise.health.monitor.tracks import Tracks

SPAN = 20  # rows in one look at a level: noise falls 4.5 times, and a few hundred rows still calibrate it
LEVEL_SPAN = 10  # rows in the average on a level's chart
LEVEL_TOLERANCE = 0.8  # deviations of the readings: real sensors creep this far unharmed
_WIDEST_STEP, _WIDEST_LEVEL = 7.0, 14.0  # the same: however slow the sensor, a step of 10 and a creep of 20 alarm
MARGIN = 1.5  # times the furthest that healthy or accepted rows take a chart
_STEP = 9.0  # deviations of a level's chart: its widest limit, which is what keeps a noisy sensor's narrow
_NORMAL_REACH = 3.0  # the same; a healthy chart that goes further comes in bursts, and the next may be larger
_DRIFT_SHARE = 0.1  # of the false-alarm rate, at which the prediction limits for drift are set
_DEGREES_PER_SAMPLE = 0.3  # a short record hides slow swings, so it overstates its independent samples
_SLOW_VARIANCE = 1.5  # times what noise alone would give a level's chart; with less, the level is taken to be still
_NOISE_CORRELATION = 0.05  # autocorrelations are summed until they first fall to this
_BATCHES = 5  # long stretches whose means show a slow trend
_LEAST_VARIANCE = 1e-6  # of a standardised column
_TREND_PARTS, _TREND_CHANCE = 10, 0.01  # a t-test on the rises of so many parts finds a steady trend
_TREND_RECORDS = 10  # lengths of the healthy record for which that trend may go on


def level_limits(
    levels: Tracks, averages: np.ndarray, deviations: np.ndarray, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each chart's limit, and (2, charts) its room to drift: what Student prediction limits and a trend leave beyond it."""
    held = np.nan_to_num(levels.held)
    noise = (levels.steps**2).sum(axis=0) / np.maximum((levels.gap == 0).sum(axis=0), 1) / 2 / LEVEL_SPAN
    moves = averages.var(axis=0) > _SLOW_VARIANCE * noise
    samples = np.full((2, len(moves)), float(len(held)))  # for steps, and for drift
    samples[:, moves] = independent_samples(averages[:, moves]), level_samples(held[:, moves])
    student = -special.stdtrit(_DEGREES_PER_SAMPLE * samples, [[rate], [rate * _DRIFT_SHARE]])
    student = np.minimum(student * np.sqrt(1 + 1 / samples), [[_STEP], [np.inf]])
    step, widest = np.minimum(np.hypot(deviations * student, LEVEL_TOLERANCE), [[_WIDEST_STEP], [_WIDEST_LEVEL]])
    furthest = np.abs(averages).max(axis=0)
    bursts = np.minimum(furthest * (furthest / deviations / _NORMAL_REACH) ** 2, np.abs(held).max(axis=0))
    limits = np.maximum(step, MARGIN * np.maximum(furthest, bursts))
    onward = np.sort(np.outer([0, _TREND_RECORDS], _trends(levels.steps)), axis=0)
    return limits, np.outer([-1, 1], np.maximum(widest - limits, 0)) + onward


def _trends(steps: np.ndarray) -> np.ndarray:
    """Each column's rise over the healthy record if it was steady, as when a machine warms up, and otherwise 0."""
    rises = np.array([part.sum(axis=0) for part in np.array_split(steps, _TREND_PARTS)])
    doubt = -special.stdtrit(_TREND_PARTS - 1, _TREND_CHANCE / 2) * rises.std(axis=0, ddof=1) / np.sqrt(_TREND_PARTS)
    return np.asarray(rises.sum(axis=0) * (np.abs(rises.mean(axis=0)) > doubt))


def level_samples(values: np.ndarray) -> np.ndarray:
    """Independent looks at each column's level. Long batches reveal a trend that noise or a faster cycle hides."""
    totals = np.cumsum(values, axis=0)
    levels = (totals[SPAN:] - totals[:-SPAN]) / SPAN
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(levels, _BATCHES)])
    slow = batches.var(axis=0, ddof=1) / np.maximum(levels.var(axis=0), _LEAST_VARIANCE)
    return np.asarray(np.minimum(independent_samples(levels), _BATCHES / np.maximum(slow, _LEAST_VARIANCE)))


def independent_samples(values: np.ndarray) -> np.ndarray:
    """Each column's effective sample size: rows over integrated autocorrelation time."""
    correlation = autocorrelation(values)
    leading = np.logical_and.accumulate(correlation > _NOISE_CORRELATION, axis=0)
    return np.asarray(len(values) / np.maximum(2 * correlation.sum(axis=0, where=leading) - 1, 1))


def autocorrelation(values: np.ndarray) -> np.ndarray:
    """(lags, columns), from lag 0; all 0 for a constant column."""
    size, out = fft.next_fast_len(2 * len(values), real=True), np.empty(values.shape[::-1])
    for column, own in zip(values.T, out, strict=True):  # one at a time, since a transform holds many copies
        covariance = fft.irfft(np.abs(fft.rfft(column - column.mean(), size)) ** 2, size)
        own[:] = covariance[: len(values)] / max(covariance[0], np.finfo(float).tiny)
    return out.T
