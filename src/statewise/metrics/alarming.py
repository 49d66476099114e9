"""False alarms and detection delay."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.metrics.paths import UNKNOWN, Paths


@dataclass(frozen=True)
class Alarms:
    """Alarms (runs of predicted rows that are not normal) against events (runs of true rows that are not)."""

    false_alarms: int
    false_alarm_rate: float
    """The share of rows labelled normal that are in alarm; NaN if there are none."""
    detected: int
    missed: int
    delay: float
    """Mean seconds from the start of a detected event to its first row in alarm; NaN if none is detected."""


def compare_alarms(paths: Paths, normal: Any) -> Alarms:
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
