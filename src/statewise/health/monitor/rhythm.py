"""Find a cycle of fixed length in healthy data, such as a day, and the phase of every row."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, signal

from statewise.health.monitor.levels import autocorrelation

_MOST_PHASES = 400  # a longer cycle is cut into so many; the filter's time grows with them
_CANDIDATES = 3  # peaks of the autocorrelation that are tried as the period
_LEAST_PROMINENCE = 0.2  # of such a peak, in at least one sensor
_PERIOD_ERROR = 0.02  # by which a broad peak may miss the period
_FRACTION_PENALTY = 1.2  # times the misfit: most cycles are a whole number of rows
_UNEXPLAINED_PER_CYCLE, _MOST_UNEXPLAINED = 0.1, 0.5  # of a sensor's variance: a few cycles can agree by chance
_SMOOTHING = 3  # each width of smoothing that is tried is so many times the last


class Rhythm(NamedTuple):
    """A cycle, and the place of each healthy row in it."""

    period: float  # rows
    phases: np.ndarray  # (rows,)
    widths: np.ndarray  # (sensors,) the neighbouring phases that are averaged


def count_phases(period: float) -> int:
    """Into how many phases a cycle is cut."""
    return min(round(period), _MOST_PHASES)


def phases_at(rows: np.ndarray, period: float) -> np.ndarray:
    """The phase after so many rows."""
    count = count_phases(period)
    return np.asarray(np.rint(rows % period * (count / period)).astype(np.int64) % count)


def phase_sums(values: np.ndarray, phases: np.ndarray, count: int) -> np.ndarray:
    """(2, count, sensors): the sum of the readings in each phase, and their number."""
    parts = np.nan_to_num(values), ~np.isnan(values)
    return np.array([[np.bincount(phases, column, count) for column in part.T] for part in parts]).swapaxes(1, 2)


def smoothed(sums: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Sums (..., phases, sensors) over each sensor's `widths` neighbouring phases, round the cycle."""
    out = sums.copy()
    for width in np.unique(widths[widths > 1]):
        chosen = widths == width
        out[..., chosen] = ndimage.convolve1d(sums[..., chosen], np.ones(width), axis=-2, mode="wrap")
    return out


def find_rhythm(sequences: list[np.ndarray]) -> Rhythm | None:
    """The cycle that best predicts held-out cycles of the longest standardised sequence, if any does well."""
    longest = max(sequences, key=len)
    correlation = autocorrelation(np.nan_to_num(longest))[: 3 * len(longest) // 4]
    peaks, found = signal.find_peaks(correlation.sum(axis=1), prominence=0)
    best, most = None, 0.0
    for peak in peaks[np.argsort(-found["prominences"] * (2 * peaks <= len(longest)))[:_CANDIDATES]]:
        rises = correlation[peak] - correlation[:peak].min(axis=0)
        if rises.max() < _LEAST_PROMINENCE or 2 * peak > len(longest):
            continue
        period = _refined(longest[:, [rises.argmax()]], int(peak))
        unexplained, widths = _held_out_errors(longest, period)
        allowed = min(_UNEXPLAINED_PER_CYCLE * len(longest) / period, _MOST_UNEXPLAINED)
        if (explained := (1 - unexplained[unexplained < allowed]).sum()) > most:
            best, most = (period, widths), explained
    if best is None:
        return None
    period, widths = best
    sums, counts = smoothed(
        phase_sums(longest, phases_at(np.arange(len(longest)), period), count_phases(period)), widths
    )
    profile = sums / np.maximum(counts, 1)
    return Rhythm(period, np.concatenate([_aligned(rows, profile, period) for rows in sequences]), widths)


def _refined(values: np.ndarray, peak: int) -> float:
    """The period at which one sensor folds best: searched ever more finely, over ever more cycles."""

    def misfit(period: float, rows: int) -> float:
        part, count = values[:rows], count_phases(period)
        sums, counts = phase_sums(part, phases_at(np.arange(len(part)), period), count)
        return float(abs(np.nansum(part**2) - (sums**2 / np.maximum(counts, 1)).sum()) / max(counts.sum() - count, 1))

    period, reach, rows = float(peak), _PERIOD_ERROR * peak + 0.5, 8 * peak
    while rows < 16 * max(len(values), 8 * peak):  # the last two rounds see every row
        grid = np.maximum(period + reach * np.linspace(-1, 1, 21), 2)
        trials = np.append(np.unique(grid.round()), grid)
        misfits = np.array([misfit(trial, rows) for trial in trials])
        period = float(trials[np.argmin(misfits * np.where(trials % 1, _FRACTION_PENALTY, 1))])
        reach, rows = reach / 4, rows * 4
    return period


def _held_out_errors(values: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """The share of each sensor's variance that is left when odd and even cycles predict each other, at its best width."""
    rows, count = np.arange(len(values)), count_phases(period)
    phases, halves = phases_at(rows, period), (rows // period % 2).astype(np.int64)
    folded = np.array([phase_sums(values[halves == half], phases[halves == half], count) for half in (1, 0)])
    widths = np.append(_SMOOTHING ** np.arange(np.ceil(np.log(count) / np.log(_SMOOTHING))), count).astype(np.int64)
    errors = []
    for width in widths:
        sums, counts = smoothed(folded, np.full(values.shape[1], width)).swapaxes(0, 1)
        errors.append(np.nansum((values - (sums / np.maximum(counts, 1))[halves, phases]) ** 2, axis=0))
    total = np.nansum((values - np.nan_to_num(values).mean(axis=0)) ** 2, axis=0)
    shares = np.divide(np.min(errors, axis=0), total, out=np.ones(len(total)), where=total > 0)
    return shares, widths[np.argmin(errors, axis=0)]


def _aligned(values: np.ndarray, profile: np.ndarray, period: float) -> np.ndarray:
    """The phases of a sequence that may begin anywhere in the cycle."""
    phases, count = phases_at(np.arange(len(values)), period), len(profile)
    sums, counts = np.conj(fft.rfft(phase_sums(values, phases, count), axis=1))
    misfits = fft.irfft(
        (counts * fft.rfft(profile**2, axis=0) - 2 * sums * fft.rfft(profile, axis=0)).sum(axis=1), count
    )
    return np.asarray((phases + misfits.argmin()) % count)
