"""The data's own time: the age that it shows, and rows as lengths of it."""

import datetime
import warnings

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.clock import ticks_of
from statewise.errors import InputError
from statewise.health.following import Answers
from statewise.health.given import OLDEST
from statewise.io.spans import rows_in
from statewise.validation import numbers

Step = float | datetime.timedelta | None

_SHARED_ORIGIN = 0.8  # the share of units whose time must begin at 0 or 1 step for time to count as age
_OTHER_PACE = 1.5  # the ratio of time steps beyond which rows no longer mean what they did in fitting
_LONGEST_SPAN = 2.0**62  # microseconds, within what a duration holds


def checked_step(step: Step) -> Step:
    """Refuse a time step from a file that is not positive."""
    length = step.total_seconds() if isinstance(step, datetime.timedelta) else step
    if length is not None and not float(numbers("the time step", length)) > 0:
        raise InputError("its time step is not positive")
    return step


def in_rows(name: str, length: object, step: Step) -> object:
    """A length of time, or each in a list, as whole rows. Anything else is taken to be rows already."""
    if isinstance(length, list | tuple):
        return [in_rows(name, each, step) for each in length]
    is_time = isinstance(length, datetime.timedelta) or (
        isinstance(length, str) and length[:1].isdigit() and length[-1].isalpha()
    )
    return round(rows_in(name, length, step)) if is_time else length  # type: ignore[arg-type]


def age_origin(data: Sequences) -> float | None:
    """The time of a new unit's first row, if time is a number that counts from there."""
    if data.time is None or not data.time.dtype.is_numeric() or (step := data.time_step) is None:
        return None
    firsts = ticks_of(data.time)[data.offsets[:-1]]
    is_new = (firsts >= 0) & (firsts <= step)
    return float(np.median(firsts[is_new])) if is_new.mean() >= _SHARED_ORIGIN else None


def rows_missed(data: Sequences, origin: float | None, step: Step, name: str | None) -> np.ndarray:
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


def step_for(data: Sequences, fitted: Step) -> Step:
    """The time that a row stands for: as in fitting if that was on the same kind of clock."""
    if data.time is None:
        return fitted
    own = data.time_step
    if fitted is None or isinstance(fitted, datetime.timedelta) != data.time.dtype.is_temporal():
        return own
    if own is not None and not 1 / _OTHER_PACE < own / fitted < _OTHER_PACE:  # type: ignore[operator]
        warnings.warn(f"rows are {own} apart, and were {fitted} apart in fitting; ages count rows", stacklevel=3)
    return fitted


def in_own_time(columns: Answers, step: Step) -> Answers:
    """These numbers of rows as lengths of time, under names that end in _time; nothing if that would only repeat them."""
    if step is None or step == 1:
        return {}
    if not isinstance(step, datetime.timedelta):
        return {f"{name}_time": rows * float(step) for name, rows in columns.items()}
    tick = step / datetime.timedelta(microseconds=1)
    return {
        f"{name}_time": np.rint(rows * tick).clip(0, _LONGEST_SPAN).astype("m8[us]") for name, rows in columns.items()
    }
