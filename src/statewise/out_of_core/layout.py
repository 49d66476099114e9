"""The sequences in a scan: one for each file, key and unbroken stretch of time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.parquet import Clock, Files
from statewise.io.sampling import SamplingInterval, StepCounts
from statewise.io.sources import short_names
from statewise.io.table import first_absent
from statewise.io.times import TimeStep, as_time_step, ticks_in_a_day, ticks_of, weekend_share
from statewise.names import listed, quoted
from statewise.out_of_core.stretches import Marks, Stretch
from statewise.out_of_core.workers import Workers

_ROWS_BETWEEN_MARKS = 4096  # so many more may be read on either side of a piece
_FEWEST_ROWS = 64  # to look at together; fewer say too little about weekends


class Layout(NamedTuple):
    """All the rows, and the sequences in them."""

    rows: Stretch
    offsets: np.ndarray
    stored_offsets: np.ndarray  # which leave out the rows that only fill a gap
    names: pl.Series


def lay_out(
    files: Files, keys: Sequence[str], time: str | None, joined: bool, max_gap: int | None, workers: Workers, size: int
) -> Layout:
    """Reads the keys and the time, `size` rows at once."""
    rows, size = Stretch(files, 0, files.rows, Clock.of(files, time) if time else None), max(size, _FEWEST_ROWS)
    starts = files.offsets[: 1 if joined else -1]
    found, counts = [], None
    for each, own in workers.map(_look, keys, _overlapping(rows, size, starts), large=True) if keys or time else ():
        found.append(each)
        counts = own if counts is None else counts.merged(own)
    starts = np.concatenate([each.starts for each in found]) if found else starts
    names = _names(files, starts, pl.concat(each.keys for each in found) if keys else None, joined)
    offsets = np.append(starts, files.rows)
    interval = None
    if rows.clock is not None and counts is not None and max_gap is not None:
        weekends = sum(each.weekend_rows for each in found) / files.rows
        interval = counts.interval(max_gap, ticks_in_a_day(rows.clock.dtype), weekends)
    if interval is None or not np.any(interval.gaps(np.array(max(each.longest_step for each in found)))):
        return Layout(rows, offsets, offsets, names)

    marked = workers.map(_mark, interval, _overlapping(rows, size, starts))
    stored, distances, begins = map(np.concatenate, zip(*marked, strict=True))
    marks = Marks(interval, np.append(0, stored), np.append(0, np.cumsum(distances)), np.append(True, begins))
    every, filled_rows = marks.stored[marks.begins], int(marks.filled[-1]) + 1
    if keys or (len(files.paths) > 1 and not joined):
        names = names.gather(np.searchsorted(starts, every, side="right") - 1)
    else:
        names = pl.Series("sequence", np.arange(len(every)))
    rows = replace(rows, end=filled_rows, marks=marks) if filled_rows > files.rows else rows
    return Layout(rows, np.append(marks.filled[marks.begins], filled_rows), np.append(every, files.rows), names)


def time_step(rows: Stretch, offsets: np.ndarray, workers: Workers, size: int) -> TimeStep | None:
    """The typical time from a row to the next, as `Sequences.time_step` gives it."""
    if rows.clock is None:
        return None
    counts = workers.map(_count_steps, None, _overlapping(rows, size, offsets[:-1]), large=True)
    return as_time_step(reduce(StepCounts.merged, counts).time_step, rows.clock.dtype)


def _count_steps(_: None, stretch: Stretch, starts: np.ndarray) -> StepCounts:
    return StepCounts.of(np.delete(np.diff(stretch.ticks()), starts - 1))


def _overlapping(rows: Stretch, size: int, starts: np.ndarray) -> list[tuple[Stretch, np.ndarray]]:
    """Parts that each begin with the last row of the one before, and the `starts` after that row, counted from it."""
    count = -(-rows.end // size)
    edges = [(rows.end - 1) * part // count for part in range(count + 1)]
    own = np.split(starts, np.searchsorted(starts, edges[:-1], side="right"))[1:]
    return [(rows.part(low, high + 1), each - low) for low, high, each in zip(edges, edges[1:], own, strict=False)]


class _Found(NamedTuple):
    starts: np.ndarray
    keys: pl.DataFrame  # of the sequences that start there
    longest_step: float = 0
    weekend_rows: float = 0


def _look(keys: Sequence[str], stretch: Stretch, file_starts: np.ndarray) -> tuple[_Found, StepCounts]:
    """Where sequences start in a part of the files, and the time steps within them."""
    begins = np.zeros(stretch.end - stretch.begin, bool)
    begins[file_starts], begins[0] = True, stretch.begin == 0
    table = stretch.read(keys) if keys else pl.DataFrame()
    for key in table:
        _require_values(key, stretch)
        begins[1:] |= (key[1:] != key[:-1]).to_numpy()
    found = _Found(stretch.begin + np.flatnonzero(begins), table.filter(begins) if keys else table)
    if stretch.clock is None:
        return found, StepCounts.of(np.zeros(0))
    time = stretch.stored_times()[0]
    _require_values(time, stretch)
    steps = np.diff(ticks_of(time))
    if (falls := (steps < 0) & ~begins[1:]).any():
        raise InputError(
            f"the time in {quoted(time.name)} goes back at {stretch.place(stretch.begin + 1 + int(falls.argmax()))}, "
            "and a scan cannot sort: write the rows of each sequence together and in order, and name the sequences' keys"
        )
    own, steps = time[int(stretch.begin > 0) :], steps[~begins[1:]]
    found = found._replace(longest_step=steps.max(initial=0), weekend_rows=weekend_share(own) * len(own))
    return found, StepCounts.of(steps)


def _require_values(column: pl.Series, stretch: Stretch) -> None:
    if (row := first_absent(column)) is not None:
        raise InputError(f"{stretch.place(stretch.begin + row)} has no value in column {quoted(column.name)}")


def _mark(
    interval: SamplingInterval, stretch: Stretch, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows after the first to mark, the filled rows to each from the one before, and whether each begins a sequence."""
    steps = np.diff(stretch.ticks())
    steps[starts - 1] = 0
    absent, begins = interval.gaps(steps)
    begins[starts - 1] = True
    marked = begins.copy()
    marked[::-_ROWS_BETWEEN_MARKS] = True
    distances = np.diff(np.cumsum(absent + 1)[marked], prepend=0)
    return stretch.begin + 1 + np.flatnonzero(marked), distances, begins[marked]


def _names(files: Files, starts: np.ndarray, keys: pl.DataFrame | None, joined: bool) -> pl.Series:
    """Each sequence's file and key, or its number. Refuses a key whose rows do not lie together."""
    parts = [] if keys is None else keys.get_columns()
    if len(files.paths) > 1 and not joined:
        parts.insert(0, pl.Series(short_names(files.paths)).gather(files.file_of(starts)))
    if not parts:
        return pl.Series("sequence", np.arange(len(starts)))
    table = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
    again = table.select(~pl.struct(pl.all()).is_first_distinct()).to_series()
    if keys is not None and again.any():
        index = again.arg_max() or 0
        raise InputError(
            f"the rows of {listed(keys.row(index))} in {listed(keys.columns)} do not lie together: they begin again at "
            f"{files.place(int(starts[index]))}, and a scan cannot sort. Write the file sorted by that key"
        )
    whole = pl.first() if len(parts) == 1 else pl.concat_str(pl.all().cast(pl.String), separator="/")
    return table.select(whole.alias("sequence")).to_series()
