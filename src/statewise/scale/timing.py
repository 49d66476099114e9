"""Gaps in the time of a scan. Long ones start a sequence, as in `read`; a short one cannot be filled, and is refused."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from statewise.data.clock import ticks_in_a_day, ticks_of, weekend_share
from statewise.data.names import quoted
from statewise.data.pace import Pace
from statewise.errors import InputError

_STEPS_KEPT = 20_000  # from all over the files, to tell the clock's pace by


class Steps(NamedTuple):
    """What is kept of the steps in time within a stretch's sequences."""

    sample: np.ndarray
    longest: float
    day: float | None
    weekend_rows: float

    @classmethod
    def of(cls, time: pl.Series, begins: np.ndarray, rows: int) -> "Steps":
        """`begins` marks the first rows of sequences, and `rows` counts those of all the files."""
        steps = np.diff(ticks_of(time))[~begins[1:]]
        kept = min(len(steps), -(-len(steps) * _STEPS_KEPT // rows))
        sample = np.random.default_rng(0).choice(steps, kept, replace=False)  # a stride could beat with the gaps
        return cls(sample, steps.max(initial=0), ticks_in_a_day(time), weekend_share(time) * len(time))


def pace_with_gaps(parts: Sequence[Steps], rows: int, max_gap: int) -> Pace | None:
    """The clock's pace, if any of its steps is a gap."""
    weekends = sum(part.weekend_rows for part in parts) / rows
    pace = Pace.of(np.concatenate([part.sample for part in parts]), max_gap, parts[0].day, weekends)
    return pace if pace is not None and np.any(pace.gaps(np.array([part.longest for part in parts]))) else None


def long_gaps(pace: Pace, time: pl.Series, begins: np.ndarray) -> np.ndarray:
    """Which rows but the first follow a long gap."""
    absent, breaks = pace.gaps(np.diff(ticks_of(time)) * ~begins[1:])
    if absent.any():
        row = int((absent > 0).argmax()) + 1
        raise InputError(
            f"{absent[row - 1]:,} row(s) are absent before sequence 0, row {row}, by the time in {quoted(time.name)}, "
            "and a scan cannot fill a gap: write them with empty cells, start a sequence at each gap with "
            "max_gap=0 (--max-gap 0), or count the rows as evenly spaced with gaps=False (--no-gaps)"
        )
    return breaks
