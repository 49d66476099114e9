"""Measures of events in time: switches between states, false alarms and detection delay."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from statewise.errors import InputError
from statewise.metrics.paths import UNKNOWN, Paths, find_switches


@dataclass(frozen=True)
class Switches:
    """True switches paired with predicted ones, as `switches` returns them.

    Attributes
    ----------
    error : float
        The mean distance within a pair, in seconds; NaN if there is no pair.
    matched, missed, spurious : int
        The numbers of pairs, of true switches without a partner, and of predicted ones without a partner.
    timing : float
        From 0 to 1: the mean over true switches of 1 / (1 + error in seconds), with 0 for a missed one.
    oscillations : int
        How often the prediction leaves a state and soon returns, unless a label confirms it.
    continuity : float
        From 0 to 1: the share of predicted switches that are neither spurious nor an unpaired part of an oscillation.

    Examples
    --------
    >>> sw.metrics.switches([0, 0, 1], [0, 0, 0]).missed
    1
    """

    error: float
    matched: int
    missed: int
    spurious: int
    timing: float
    oscillations: int
    continuity: float


def compare_switches(paths: Paths, tolerance: float | None, brief: int) -> Switches:
    """Pair the switches and count what is left over."""
    if tolerance is not None and not tolerance >= 0:
        raise InputError(f"tolerance must be 0 seconds or more, not {tolerance}")
    earliest, latest = find_switches(paths.truth, paths.sequence)
    before, rows = find_switches(paths.predicted, paths.sequence)
    paired, errors = _pair(paths, earliest, latest, rows, math.inf if tolerance is None else tolerance)
    unpaired = np.ones(len(rows), dtype=bool)
    unpaired[paired] = False
    spurious = unpaired & paths.labelled[rows] & paths.labelled[rows - 1]

    out = find_oscillations(paths, before, rows, brief)
    right_so_far = np.concatenate([[0], np.cumsum(paths.labelled & (paths.truth == paths.predicted))])
    out = out[right_so_far[rows[out + 1]] == right_so_far[rows[out]]]  # a stay that a label confirms is no fault
    faulty = spurious.copy()
    faulty[out] = faulty[out + 1] = True
    return Switches(
        error=float(errors.mean()) if len(errors) else math.nan,
        matched=len(paired),
        missed=len(latest) - len(paired),
        spurious=int(spurious.sum()),
        timing=float(np.sum(1 / (1 + errors)) / len(latest)) if len(latest) else 1.0,
        oscillations=len(out),
        continuity=1 - float(np.mean(faulty & unpaired)) if len(rows) else 1.0,
    )


def find_oscillations(paths: Paths, before: np.ndarray, rows: np.ndarray, brief: int) -> np.ndarray:
    """Which predicted switches are undone by the next one within `brief` rows."""
    if not brief >= 1:
        raise InputError(f"brief must be 1 row or more, not {brief}")
    returns = paths.predicted[before[:-1] - 1] == paths.predicted[rows[1:]]
    return np.flatnonzero(returns & (np.diff(rows) <= brief) & (np.diff(paths.sequence[rows]) == 0))


def _pair(
    paths: Paths, earliest: np.ndarray, latest: np.ndarray, rows: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The predicted switches (places in `rows`) that find a true one, and their distances from it."""
    if not len(latest):
        return np.empty(0, dtype=np.intp), np.empty(0)
    # The candidates are the true switches just before and just after. They enter different states, so one fits at most.
    neighbours = np.clip(np.searchsorted(latest, rows, side="right") + np.array([[-1], [0]]), 0, len(latest) - 1)
    entered = latest[neighbours]
    fits = (paths.truth[entered] == paths.predicted[rows]) & (paths.sequence[entered] == paths.sequence[rows])
    target = np.where(fits[0], neighbours[0], neighbours[1])
    when = paths.seconds[rows]
    errors = np.abs(when - np.clip(when, paths.seconds[earliest[target]], paths.seconds[latest[target]]))
    near = (errors <= tolerance) | np.isclose(errors, tolerance, rtol=1e-9, atol=0)  # 3 × 0.1 is not above 0.3
    claims = np.flatnonzero(fits.any(axis=0) & near)
    claims = claims[np.argsort(errors[claims], kind="stable")]
    nearest = claims[np.unique(target[claims], return_index=True)[1]]
    return nearest, errors[nearest]


@dataclass(frozen=True)
class Alarms:
    """Alarms (runs of predicted rows that are not normal) against events (runs of true rows that are not).

    Attributes
    ----------
    false_alarms : int
        Alarms whose labelled rows are all normal.
    false_alarm_rate : float
        The share of rows labelled normal that are in alarm; NaN if there are none.
    detected, missed : int
        Events with and without a row in alarm.
    delay : float
        Mean seconds from the start of a detected event to its first row in alarm; NaN if none is detected.

    Examples
    --------
    >>> sw.metrics.alarms([0, 0, 1], [0, 1, 1]).false_alarm_rate
    0.5
    """

    false_alarms: int
    false_alarm_rate: float
    detected: int
    missed: int
    delay: float


def compare_alarms(paths: Paths, normal: Hashable) -> Alarms:
    """Count alarms and events, where `normal` names the one state that is neither."""
    if normal not in paths.names and not all(name in (0, 1, None) for name in [normal, *paths.names]):
        raise InputError(f"normal={normal!r} is neither a label nor a state; those begin {paths.names[:5]}")
    abnormal = np.array([name != normal for name in paths.names])
    alarm = (paths.predicted != UNKNOWN) & abnormal[paths.predicted]
    faulty = paths.labelled & abnormal[paths.truth]
    healthy = paths.labelled & ~faulty

    alarm_number = np.cumsum(_starts(alarm, paths.sequence))
    false_alarms = np.setdiff1d(alarm_number[alarm & healthy], alarm_number[alarm & faulty])

    last_label = np.maximum.accumulate(np.where(paths.labelled, np.arange(len(alarm)), 0))
    in_event = faulty[last_label] & (paths.sequence[last_label] == paths.sequence)
    starts = _starts(in_event, paths.sequence)
    hits = np.flatnonzero(in_event & alarm)
    detected, first_hit = np.unique(np.cumsum(starts)[hits] - 1, return_index=True)
    delays = paths.seconds[hits[first_hit]] - paths.seconds[starts][detected]
    return Alarms(
        false_alarms=len(false_alarms),
        false_alarm_rate=float(alarm[healthy].mean()) if healthy.any() else math.nan,
        detected=len(detected),
        missed=int(starts.sum()) - len(detected),
        delay=float(delays.mean()) if len(delays) else math.nan,
    )


def _starts(flags: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    continued = np.concatenate([[False], flags[:-1] & (np.diff(sequence) == 0)])
    return flags & ~continued
