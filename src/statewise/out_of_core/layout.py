"""The sequences in a scan: one for each file, key and unbroken stretch of time."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from statewise.data.clock import ticks_of, weekend_share
from statewise.data.pace import SamplingInterval
from statewise.errors import InputError
from statewise.names import listed, quoted
from statewise.out_of_core.clock import Clock
from statewise.out_of_core.files import Files
from statewise.out_of_core.stretches import Marks, Stretch
from statewise.out_of_core.timing import Steps, Tally, overlapping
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
    found = list(workers.map(_look, (keys, files.rows), overlapping(rows, size, starts))) if keys or time else []
    starts = np.concatenate([each.starts for each in found]) if found else starts
    names = _names(files, starts, pl.concat(each.keys for each in found) if keys else None, joined)
    offsets = np.append(starts, files.rows)
    if rows.clock is None or max_gap is None:
        return Layout(rows, offsets, offsets, names)
    steps = Steps(workers, overlapping(rows, size, starts), [each.tally for each in found if each.tally])
    weekends = sum(each.weekend_rows for each in found) / files.rows
    if (pace := steps.pace_with_gaps(max_gap, rows.clock.dtype, weekends)) is None:
        return Layout(rows, offsets, offsets, names)

    marks = _marks(pace, steps)
    every, filled_rows = marks.stored[marks.begins], int(marks.filled[-1]) + 1
    if keys or (len(files.paths) > 1 and not joined):
        names = names.gather(np.searchsorted(starts, every, side="right") - 1)
    else:
        names = pl.Series("sequence", np.arange(len(every)))
    rows = replace(rows, end=filled_rows, marks=marks) if filled_rows > files.rows else rows
    return Layout(rows, np.append(marks.filled[marks.begins], filled_rows), np.append(every, files.rows), names)


class _Found(NamedTuple):
    starts: np.ndarray
    keys: pl.DataFrame  # of the sequences that start there
    tally: Tally | None
    weekend_rows: float


def _look(asked: tuple[Sequence[str], int], stretch: Stretch, file_starts: np.ndarray) -> _Found:
    """`asked` has the key columns, and the rows of the whole scan."""
    (keys, total), begins = asked, np.zeros(stretch.end - stretch.begin, bool)
    begins[file_starts], begins[0] = True, stretch.begin == 0
    table = stretch.read(keys) if keys else pl.DataFrame()
    for key in table:
        _require_values(key, stretch)
        begins[1:] |= (key[1:] != key[:-1]).to_numpy()
    found = _Found(stretch.begin + np.flatnonzero(begins), table.filter(begins) if keys else table, None, 0)
    if stretch.clock is None:
        return found
    time = stretch.stored_times()[0]
    _require_values(time, stretch)
    steps = np.diff(ticks_of(time))
    if (falls := (steps < 0) & ~begins[1:]).any():
        raise InputError(
            f"the time in {quoted(time.name)} goes back at {stretch.place(stretch.begin + 1 + int(falls.argmax()))}, "
            "and a scan cannot sort: write the rows of each sequence together and in order, and name the sequences' keys"
        )
    own = time[int(stretch.begin > 0) :]
    return found._replace(tally=Tally.of(steps[~begins[1:]], total), weekend_rows=weekend_share(own) * len(own))


def _require_values(column: pl.Series, stretch: Stretch) -> None:
    if column.dtype.is_nested():
        raise InputError(f"column {quoted(column.name)} holds {column.dtype} values, which have no order")
    absent = ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()
    if absent.any():
        place = stretch.place(stretch.begin + (absent.arg_max() or 0))
        raise InputError(f"{place} has no value in column {quoted(column.name)}")


def _marks(pace: SamplingInterval, steps: Steps) -> Marks:
    stored, distances, begins = map(np.concatenate, zip(*steps.workers.map(_mark, pace, steps.parts), strict=True))
    return Marks(pace, np.append(0, stored), np.append(0, np.cumsum(distances)), np.append(True, begins))


def _mark(pace: SamplingInterval, stretch: Stretch, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows after the first to mark, the filled rows to each from the one before, and whether each begins a sequence."""
    steps = np.diff(stretch.ticks())
    steps[starts - 1] = 0
    absent, begins = pace.gaps(steps)
    begins[starts - 1] = True
    marked = begins.copy()
    marked[::-_ROWS_BETWEEN_MARKS] = True
    distances = np.diff(np.cumsum(absent + 1)[marked], prepend=0)
    return stretch.begin + 1 + np.flatnonzero(marked), distances, begins[marked]


def _names(files: Files, starts: np.ndarray, keys: pl.DataFrame | None, joined: bool) -> pl.Series:
    """Each sequence's file and key, or its number. Refuses a key whose rows do not lie together."""
    parts = [] if keys is None else keys.get_columns()
    if len(files.paths) > 1 and not joined:
        folder = os.path.commonpath([os.path.dirname(path) for path in files.paths])
        parts.insert(
            0, pl.Series([os.path.relpath(path, folder) for path in files.paths]).gather(files.file_of(starts))
        )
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
