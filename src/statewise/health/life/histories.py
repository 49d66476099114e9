"""What the data says about each unit beside its readings: whether it failed, its age at the start, and its clock."""

import datetime
import warnings
from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.clock import ticks_of
from statewise.errors import InputError
from statewise.health.given import OLDEST
from statewise.names import quoted

_SHARED_ORIGIN = 0.8  # the share of units whose time must begin at 0 or 1 step for time to count as age
_OTHER_PACE = 1.5  # the ratio of time steps beyond which rows no longer mean what they did in fitting
_IN_ROWS = ("remaining", "low", "high", "service_in")
_LONGEST_SPAN = 2.0**62  # microseconds, within what a duration holds


def require_unbroken(data: Sequences) -> None:
    """Refuse a unit that reading has cut at an outage, since each piece would count as a life."""
    if data.names is None or data.time is None:
        return
    ticks, starts = ticks_of(data.time), data.offsets[1:-1]
    for unit in np.flatnonzero(ticks[starts] > ticks[starts - 1]).tolist():
        if data.names[unit] == data.names[unit + 1]:
            raise InputError(
                f"a long gap in time cuts {quoted(data.names[unit])} in two at {data.time[int(starts[unit])]}: "
                "raise max_gap (--max-gap) if it ran meanwhile, or number its rows if it stood still"
            )


def failed_units(data: Sequences, censored: Any) -> np.ndarray:
    """Whether each unit failed at its last row."""
    if censored is None:
        return np.ones(len(data), bool)
    marks = data.align(censored)[data.offsets[1:] - 1]
    for unit, mark in enumerate(marks.tolist()):
        if mark not in (0, 1):
            place = data.locate(data.offsets[unit + 1] - 1)
            raise InputError(f"censored must be true (1) or false (0) for each unit, and is {quoted(mark)} at {place}")
    return ~marks.astype(bool)


def age_origin(data: Sequences) -> float | None:
    """The time of a new unit's first row, if time is a number that counts from there."""
    if data.time is None or not data.time.dtype.is_numeric() or (step := data.time_step) is None:
        return None
    firsts = ticks_of(data.time)[data.offsets[:-1]]
    is_new = (firsts >= 0) & (firsts <= step)
    return float(np.median(firsts[is_new])) if is_new.mean() >= _SHARED_ORIGIN else None


def rows_missed(data: Sequences, origin: float | None, step: Any, name: str | None) -> np.ndarray:
    """The rows that each unit had run before its first, as far as its time, or else the column `name`, shows."""
    time = data.time
    if time is None and data.extra is not None and name is not None:
        time = data.extra.get_column(name, default=None)
    if origin is None or time is None:
        return np.zeros(len(data))
    firsts = time.gather(data.offsets[:-1])
    if firsts.dtype.is_temporal():
        return np.zeros(len(data))
    elapsed = np.nan_to_num(firsts.cast(pl.Float64, strict=False).to_numpy() - origin)
    return np.asarray(np.rint(elapsed / step).clip(0, OLDEST))


def step_for(data: Sequences, fitted: Any) -> Any:
    """The time that a row stands for: as in fitting if that was on the same kind of clock."""
    if data.time is None:
        return None
    own = data.time_step
    if fitted is None or isinstance(fitted, datetime.timedelta) != data.time.dtype.is_temporal():
        return own
    if own is not None and not 1 / _OTHER_PACE < own / fitted < _OTHER_PACE:
        warnings.warn(f"rows are {own} apart, and were {fitted} apart in fitting; ages count rows", stacklevel=3)
    return fitted


def in_own_time(table: pl.DataFrame, step: Any) -> pl.DataFrame:
    """`table` with its numbers of rows also as lengths of time, unless that would only repeat them."""
    if step is None or step == 1:
        return table
    rows = pl.col([name for name in _IN_ROWS if name in table.columns]).cast(pl.Float64)
    if not isinstance(step, datetime.timedelta):
        return table.with_columns((rows * step).name.suffix("_time"))
    ticks = (rows * (step / datetime.timedelta(microseconds=1))).clip(0, _LONGEST_SPAN).round().cast(pl.Int64)
    return table.with_columns(ticks.cast(pl.Duration("us")).name.suffix("_time"))
