"""Sequences in time: sorting rows, filling short gaps, splitting at long ones, and measuring spans."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from statewise.data.ordering import owners
from statewise.data.stack import Stack, running_offsets
from statewise.io.options import option
from statewise.io.sampling import SamplingInterval, StepCounts, filled_ticks, is_unbroken
from statewise.io.times import TimeStep, as_time_step, ticks_in_a_day, ticks_of, weekend_share
from statewise.limits import check_memory

_SHUFFLED = 0.25  # rows in random order step back half of the time, and restarts far less often


def _inner_steps(offsets: np.ndarray) -> np.ndarray:
    """For each pair of neighbouring rows, whether both are in one sequence."""
    inner = np.ones(offsets[-1] - 1, dtype=bool)
    inner[offsets[1:-1] - 1] = False
    return inner


def time_step(time: pl.Series, offsets: np.ndarray) -> TimeStep | None:
    """The typical time from a row to the next, or None if time never advances."""
    return as_time_step(StepCounts.of(np.diff(ticks_of(time))[_inner_steps(offsets)]).time_step, time.dtype)


def time_spans(time: pl.Series, offsets: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pl.DataFrame:
    """The start, end and duration of each stretch of stacked rows."""
    if time.dtype == pl.Time:
        time = time.cast(pl.Duration("ns"))
    elif time.dtype.is_numeric():
        time = pl.Series(ticks_of(time))
    step = time_step(time, offsets)
    last = pl.col("last") if step is None else pl.col("last") + step
    table = pl.DataFrame(
        {
            "start_time": time.gather(starts),
            "last": time.gather(ends - 1),
            "next": time.gather(np.minimum(ends, len(time) - 1)),
            "closes": np.isin(ends, offsets),
        }
    )
    table = table.select("start_time", end_time=pl.when("closes").then(last).otherwise("next"))
    return table.with_columns(duration=pl.col("end_time") - pl.col("start_time"))


def follow_time(stack: Stack, time: pl.Series, max_gap: int | None) -> Stack:
    """The rows in time order. With `max_gap`, outages become missing rows up to that many, and breaks beyond."""
    ticks = ticks_of(time)
    if is_unbroken(np.diff(ticks)[_inner_steps(stack.offsets)], day := ticks_in_a_day(time.dtype)):
        return replace(stack, time=time)
    order, offsets = _time_order(ticks, stack.offsets, stack.notes)
    if order is not None:
        ticks = ticks[order]
    inner = _inner_steps(offsets)
    steps = np.diff(ticks)
    if repeats := np.count_nonzero(steps[inner] == 0):
        stack.notes.append(
            f"{repeats:,} row(s) repeat the time of the row before, and were kept; "
            f"if the file mixes several sources, name their column with {option('by')}."
        )
    absent, breaks = np.zeros(len(steps), np.int64), np.zeros(len(steps), bool)
    if max_gap is not None and (interval := StepCounts.of(steps[inner]).interval(max_gap, day, weekend_share(time))):
        absent, breaks = interval.gaps(np.where(inner, steps, 0))
        stack.notes.extend(_gap_notes(interval, as_time_step(interval.tick, time.dtype), absent, breaks))
    offsets = np.union1d(offsets, np.flatnonzero(breaks) + 1)
    if breaks.any():
        stack = replace(stack, follows_gap=np.append(False, breaks)[offsets[:-1]])
    if stack.names is not None:
        origins = np.searchsorted(stack.offsets, offsets[:-1], side="right") - 1
        stack = replace(stack, names=[stack.names[origin] for origin in origins.tolist()])
    if order is None and not absent.any():
        return replace(stack, offsets=offsets, time=time)
    order = np.arange(len(ticks)) if order is None else order
    return _with_gaps_filled(stack, time.gather(order), order, offsets, absent)


def _time_order(ticks: np.ndarray, offsets: np.ndarray, notes: list[str]) -> tuple[np.ndarray | None, np.ndarray]:
    """The order of the rows in time (None if they are in it), and the offsets with each restart of the clock added."""
    inner = _inner_steps(offsets)
    direction = np.append(np.sign(np.diff(ticks)) * inner, 0)
    if (direction >= 0).all():
        return None, offsets
    lengths = np.diff(offsets)
    order = np.arange(len(ticks))
    newest_first = np.repeat(np.add.reduceat(direction, offsets[:-1]) < 0, lengths)
    order = np.where(newest_first, np.repeat(offsets[:-1] + offsets[1:] - 1, lengths) - order, order)
    ticks = ticks[order]
    back = np.flatnonzero((np.diff(ticks) < 0) & inner) + 1
    shuffled = len(back) >= _SHUFFLED * inner.sum()
    if newest_first.any() and not shuffled:
        notes.append("The newest row came first, so the rows were reversed.")
    restarts = back[:0] if shuffled else _restarts(ticks, offsets, back)
    if restarts.size:
        notes.append(f"The clock goes back over earlier times {len(restarts):,} time(s); each starts a new sequence.")
        offsets = np.union1d(offsets, restarts)
    if len(back) > len(restarts):
        notes.append("Some rows were out of time order, and were sorted.")
        order = order[np.lexsort((ticks, owners(offsets)))]
    return order, offsets


def _restarts(ticks: np.ndarray, offsets: np.ndarray, back: np.ndarray) -> np.ndarray:
    """The backward steps at which the clock restarts: the runs on either side overlap, so sorting would mix them."""
    bounds = np.union1d(offsets, back)
    run = np.searchsorted(bounds, back)
    begins, ends = bounds[run - 1], bounds[run + 1]
    long_enough = (back - begins > 1) & (ends - back > 1)
    back, begins, ends = back[long_enough], begins[long_enough], ends[long_enough]
    overlap = (ticks[back + 1] <= ticks[back - 2]) & (ticks[ends - 1] > ticks[begins])
    return back[overlap]


def _gap_notes(interval: SamplingInterval, step: object, absent: np.ndarray, breaks: np.ndarray) -> Iterator[str]:
    if interval.kind == "working days":
        yield "The rows are working days, so weekends and holidays are not gaps."
    if interval.kind == "uneven":
        yield f"The time steps are uneven (typically {step}); each row counts as one step."
    if absent.any():
        yield f"{np.count_nonzero(absent):,} short gap(s) became {absent.sum():,} missing row(s), {step} apart."
    if breaks.any():
        yield f"{breaks.sum():,} long gap(s) each start a new sequence; {option('max_gap')} sets how long."


def _with_gaps_filled(
    stack: Stack, time: pl.Series, order: np.ndarray, offsets: np.ndarray, absent: np.ndarray
) -> Stack:
    """The rows in `order`, each followed by its `absent` missing rows."""
    places = running_offsets(np.append(absent, 0) + 1)
    check_memory(8 * int(places[-1]) * (stack.values.shape[1] + 6), "filling the gaps in time")
    rows = np.full(places[-1], -1)
    rows[places[:-1]] = order
    values = stack.values.take(rows, axis=0)
    values[rows < 0] = np.nan
    if absent.any():
        sources = owners(places)
        ticks = filled_ticks(ticks_of(time), places[:-1], sources, np.arange(len(rows)) - places[sources])
        time = pl.Series(time.name, ticks).cast(time.dtype)
    extra = stack.extra
    if extra is not None:
        index = pl.Series(rows).replace(-1, None)
        extra = pl.DataFrame([column.gather(index) for column in extra])
    positions = rows if stack.positions is None else np.where(rows < 0, -1, stack.positions[rows])
    return replace(stack, values=values, offsets=places[offsets], time=time, extra=extra, positions=positions)
