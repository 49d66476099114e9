"""Rows at an even step of time, for sensors at different rates and logs that record only changes."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from statewise.data.ordering import owners
from statewise.data.stack import Stack, running_offsets
from statewise.errors import InputError
from statewise.io.options import option
from statewise.io.sampling import StepCounts, is_unbroken
from statewise.io.spans import spell_span
from statewise.io.steps import ON_THE_STEP, round_step, step_length
from statewise.io.times import ticks_of
from statewise.limits import check_memory

Step = str | float | timedelta
_BRIEF = 0.1  # without a `step`, only this share of an uneven log's readings are too brief for a row of their own
_MOST_ROWS = 1_000_000  # that a step of our own choice may make of a shorter log


def resample(stack: Stack, step: Step | None, hold: bool, max_gap: int | None) -> Stack:
    """A row for each step, with the mean of its numbers and the last of its symbols. `stack` is in time order.

    With `hold`, a step without a reading has the last one. Otherwise it is missing, and a long gap ends a sequence.
    """
    assert stack.time is not None
    time, sequence = stack.time, owners(stack.offsets)
    if is_dated := time.dtype.is_temporal():
        time = time.cast(pl.Datetime("us")) if time.dtype == pl.Date else time.dt.cast_time_unit("us")
    ticks, unit = ticks_of(time), 1_000_000 if is_dated else 1
    steps = np.diff(ticks)[np.diff(sequence) == 0]
    counts = StepCounts.of(steps)
    if step is None and (is_unbroken(steps, None) or not counts.quantile(0.5)):
        return replace(stack, values=_held(stack.values, stack.offsets))
    length = (
        _own_step(counts, steps, unit) if step is None else step_length(step, time.name, None if is_dated else ticks[0])
    )
    size = round(length * unit) if is_dated or (length % 1 == 0 and ticks.dtype.kind == "i") else length
    if not size or np.abs(ticks).max() / size > 2**62:
        raise InputError(f"{option('step')} is too short for the times in the file")
    bins = ticks // size if isinstance(size, int) else np.floor(ticks / size + ON_THE_STEP).astype(np.int64)

    begins = np.diff(sequence, prepend=-1) > 0
    if not hold and max_gap is not None:
        begins[1:] |= np.diff(ticks) > (max_gap + 1.5) * max(size, counts.quantile(0.5) or 0)
    firsts = np.flatnonzero(begins)
    offsets = running_offsets(np.maximum.reduceat(bins, firsts) - bins[firsts] + 1)
    check_memory(
        24 * int(offsets[-1]) * (stack.values.shape[1] + 3), f"making {offsets[-1]:,} rows at that {option('step')}"
    )
    shifts = offsets[:-1] - bins[firsts]
    rows, every = bins + shifts[np.cumsum(begins) - 1], np.arange(offsets[-1])
    latest = np.searchsorted(rows, every, side="right") - 1  # the last of the file's rows up to each step
    values, standing = np.empty((len(every), stack.values.shape[1])), _held(stack.values, stack.offsets)
    for index, column in enumerate(stack.values.T):
        present = ~np.isnan(column)
        readings = np.bincount(rows[present], minlength=len(every))
        means = np.bincount(rows[present], column[present], len(every)) / np.maximum(readings, 1)
        last = standing[latest, index]
        values[:, index] = np.where(readings > 0, last if index in stack.levels else means, last if hold else np.nan)

    positions = np.arange(len(ticks)) if stack.positions is None else stack.positions
    files = np.searchsorted([0] if stack.part_starts is None else stack.part_starts, positions[firsts], side="right")
    spelled = spell_span(timedelta(seconds=length)) if is_dated else f"{length:g}"
    held = ", and each reading stands until the next" * hold
    stack.notes.append(
        f"{len(ticks):,} row(s) became {len(every):,}, {spelled} apart{held}; {option('step')} sets that."
    )
    times = pl.Series(time.name, (every - np.repeat(shifts, np.diff(offsets))) * size)
    return replace(
        stack,
        values=values,
        offsets=offsets,
        names=None if stack.names is None else [stack.names[index] for index in sequence[firsts].tolist()],
        time=times.cast(time.dtype) if is_dated else times,
        extra=None if stack.extra is None else stack.extra[latest],
        positions=None,
        part_starts=offsets[np.flatnonzero(np.diff(files, prepend=-1))],
        is_resampled=True,
    )


def _own_step(counts: StepCounts, steps: np.ndarray, unit: int) -> float:
    """The step of a clock that is even but for its gaps, or else a round one that is short enough for most readings."""
    shortest = steps.sum() / max(_MOST_ROWS, len(steps))
    brief = counts.quantile(_BRIEF) or 0
    if brief >= shortest and not (steps % brief).any():
        return brief / unit
    return round_step(max(brief, shortest) / unit)


def _held(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each missing cell with the last reading of its sequence."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    rows[offsets[:-1]] = offsets[:-1, None]
    return np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)
