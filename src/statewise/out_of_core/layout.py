"""The sequences in a scan: one for each file, key and unbroken row_range of time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.parquet import Files
from statewise.io.sampling import SamplingInterval, StepCounts
from statewise.io.sources import short_names
from statewise.io.table import first_absent
from statewise.io.times import TimeStep, as_time_step, ticks_in_a_day, ticks_of, weekend_share
from statewise.names import listed, quoted
from statewise.out_of_core.pieces import GapIndex, RowRange
from statewise.out_of_core.workers import Workers

_CELLS_IN_PIECE = 8_000_000  # 64 MB of numbers: reading is efficient, and a piece takes well under a second
_MOST_ROWS_IN_PIECE = 1_000_000
_ROWS_BETWEEN_MARKS = 4096  # in the index of gaps; so many extra rows may be read on either side of a piece
_FEWEST_ROWS = 64  # in a part; fewer say too little about weekends


class Layout:
    """The rows of a scan and the sequences in them, found by reading the keys and the time a piece at a time."""

    def __init__(
        self,
        rows: RowRange,
        keys: Sequence[str],
        joined: bool,
        max_gap: int | None,
        workers: Workers,
        piece_rows: int | None,
        width: int,
    ) -> None:
        self.rows, self.workers, self._piece_rows, self._width, files = rows, workers, piece_rows, width, rows.files
        starts, found, counts = files.offsets[: 1 if joined else -1], [], None
        for each, own in workers.map(_survey, keys, self._parts(starts), large=True) if keys or rows.clock else ():
            found.append(each)
            counts = own if counts is None else counts.merged(own)
        starts = np.concatenate([each.starts for each in found]) if found else starts
        self.names = _names(files, starts, pl.concat(each.keys for each in found) if keys else None, joined)
        self.offsets = self.stored_offsets = np.append(starts, files.rows)  # with and without the rows that fill gaps
        if rows.clock is None or counts is None or max_gap is None:
            return
        weekends = sum(each.weekend_rows for each in found) / files.rows
        interval = counts.interval(max_gap, ticks_in_a_day(rows.clock.dtype), weekends)
        if interval and np.any(interval.gaps(np.array(max(each.longest_step for each in found)))):
            self._apply_gaps(interval, starts, is_named=bool(keys) or (len(files.paths) > 1 and not joined))

    def piece_rows(self, states: int = 0) -> int:
        """The most rows to hold at once, with a probability for each of so many states."""
        return self._piece_rows or min(_CELLS_IN_PIECE // max(self._width, states), _MOST_ROWS_IN_PIECE)

    def _apply_gaps(self, interval: SamplingInterval, starts: np.ndarray, is_named: bool) -> None:
        marked = self.workers.map(_mark, interval, self._parts(starts))
        stored, distances, begins = map(np.concatenate, zip(*marked, strict=True))
        marks = GapIndex(interval, np.append(0, stored), np.append(0, np.cumsum(distances)), np.append(True, begins))
        every, filled_rows = marks.stored[marks.begins], int(marks.filled[-1]) + 1
        origins = np.searchsorted(starts, every, side="right") - 1
        self.names = self.names.gather(origins) if is_named else pl.Series("sequence", np.arange(len(every)))
        self.offsets = np.append(marks.filled[marks.begins], filled_rows)
        self.stored_offsets = np.append(every, self.rows.end)
        if filled_rows > self.rows.end:
            self.rows = replace(self.rows, end=filled_rows, marks=marks)

    @cached_property
    def time_step(self) -> TimeStep | None:
        """The typical time from a row to the next, as `Sequences.time_step` gives it."""
        if self.rows.clock is None:
            return None
        counts = self.workers.map(_count_steps, None, self._parts(self.offsets[:-1]), large=True)
        return as_time_step(reduce(StepCounts.merged, counts).time_step, self.rows.clock.dtype)

    def _parts(self, starts: np.ndarray) -> list[tuple[RowRange, np.ndarray]]:
        """Ranges that each begin with the last row of the one before, and the later `starts` counted from that row."""
        count = -(-self.rows.end // max(self.piece_rows(), _FEWEST_ROWS))
        edges = [(self.rows.end - 1) * part // count for part in range(count + 1)]
        own = np.split(starts, np.searchsorted(starts, edges[:-1], side="right"))[1:]
        return [
            (self.rows.part(low, high + 1), each - low) for (low, high), each in zip(pairwise(edges), own, strict=True)
        ]


def _count_steps(_: None, row_range: RowRange, starts: np.ndarray) -> StepCounts:
    return StepCounts.of(np.delete(np.diff(row_range.ticks()), starts - 1))


class _Found(NamedTuple):
    starts: np.ndarray
    keys: pl.DataFrame  # of the sequences that start there
    longest_step: float = 0
    weekend_rows: float = 0


def _survey(keys: Sequence[str], row_range: RowRange, file_starts: np.ndarray) -> tuple[_Found, StepCounts]:
    """Where sequences start in a part of the files, and the time steps within them."""
    begins = np.zeros(row_range.end - row_range.begin, bool)
    begins[file_starts], begins[0] = True, row_range.begin == 0
    table = row_range.read(keys) if keys else pl.DataFrame()
    for key in table:
        _require_values(key, row_range)
        begins[1:] |= (key[1:] != key[:-1]).to_numpy()
    found = _Found(row_range.begin + np.flatnonzero(begins), table.filter(begins) if keys else table)
    if row_range.clock is None:
        return found, StepCounts.of(np.zeros(0))
    time = row_range.stored_times()[0]
    _require_values(time, row_range)
    steps = np.diff(ticks_of(time))
    if (falls := (steps < 0) & ~begins[1:]).any():
        raise InputError(
            f"the time in {quoted(time.name)} goes back at {row_range.place(row_range.begin + 1 + int(falls.argmax()))}, "
            "and a scan cannot sort: write the rows of each sequence together and in order, and name the sequences' keys"
        )
    own, steps = time[int(row_range.begin > 0) :], steps[~begins[1:]]
    found = found._replace(longest_step=steps.max(initial=0), weekend_rows=weekend_share(own) * len(own))
    return found, StepCounts.of(steps)


def _require_values(column: pl.Series, row_range: RowRange) -> None:
    if (row := first_absent(column)) is not None:
        raise InputError(f"{row_range.place(row_range.begin + row)} has no value in column {quoted(column.name)}")


def _mark(
    interval: SamplingInterval, row_range: RowRange, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows to index, each one's distance in filled rows from the last, and whether each begins a sequence."""
    steps = np.diff(row_range.ticks())
    steps[starts - 1] = 0
    absent, begins = interval.gaps(steps)
    begins[starts - 1] = True
    marked = begins.copy()
    marked[::-_ROWS_BETWEEN_MARKS] = True
    distances = np.diff(np.cumsum(absent + 1)[marked], prepend=0)
    return row_range.begin + 1 + np.flatnonzero(marked), distances, begins[marked]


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
