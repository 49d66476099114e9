"""Parquet files as one table that is read a stretch at a time, and the sequences in it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from statewise.data.files.assemble import as_time
from statewise.data.files.sources import expand
from statewise.data.files.table import Table
from statewise.data.frames import concatenate
from statewise.data.names import listed, quoted
from statewise.data.pace import Pace
from statewise.data.stack import running_offsets
from statewise.errors import InputError
from statewise.scale.timing import Steps, long_gaps

_PLACE = re.compile(r"sequence (\d+), row (\d+)")  # as `Sequences.locate` words it


@contextmanager
def _opened(path: str) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path!r} cannot be read as Parquet: {str(error).splitlines()[0]}") from error


def find_paths(paths: Any) -> list[str]:
    """The files that a path, a folder, a pattern or a list of them stand for, in order."""
    given = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError(f"scan takes a file, a folder, a pattern or a list of them, not {paths!r:.100}")
    return list(dict.fromkeys(os.path.abspath(file) for path in given for file in expand(os.fspath(path))))


@dataclass(frozen=True)
class Files:
    """Files one below the other. Rows are numbered through all of them, and file f has those from `offsets[f]` on."""

    paths: list[str]
    offsets: np.ndarray
    schema: dict[str, Any]

    @classmethod
    def at(cls, paths: Any) -> "Files":
        """Read the files' footers."""
        schema: dict[str, Any] = {}
        counts, found = {}, find_paths(paths)
        for path in found:
            with _opened(path) as table:
                own, count = dict(table.collect_schema()), table.select(pl.len()).collect().item()
            if count:
                schema, counts[path] = schema or own, count
                if own.keys() != schema.keys():
                    first = next(iter(counts))
                    raise InputError(
                        f"{path!r} has the columns {listed([*own])}, but {first!r} has {listed([*schema])}"
                    )
        if not counts:
            raise InputError(f"{found[0]!r} has no rows")
        return cls(list(counts), running_offsets(list(counts.values())), schema)

    @property
    def rows(self) -> int:
        """The rows in all the files."""
        return int(self.offsets[-1])

    def file_of(self, rows: Any) -> Any:
        """The index of the file that holds each of these rows."""
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def holding(self, begin: int, end: int) -> "Files":
        """Only the files that hold these rows, which keep their numbers."""
        first, last = self.file_of([begin, end - 1])
        return replace(self, paths=self.paths[first : last + 1], offsets=self.offsets[first : last + 2])

    def read(self, begin: int, end: int, columns: Sequence[str]) -> pl.DataFrame:
        """These rows and columns."""
        files, parts = self.holding(begin, end), []
        for path, low, high in zip(files.paths, files.offsets[:-1].tolist(), files.offsets[1:].tolist(), strict=True):
            count = min(end, high) - max(begin, low)
            with _opened(path) as table:
                parts.append(table.slice(max(begin - low, 0), count).select(pl.selectors.by_name(columns)).collect())
            if parts[-1].height != count:
                raise InputError(f"{path!r} has changed since it was scanned")
        stacked = concatenate(parts, [repr(path) for path in files.paths])
        return stacked.with_columns(pl.col(pl.Categorical).cast(pl.String))

    def place(self, row: int) -> str:
        """A row in words, counted from 0 in its file."""
        file = self.file_of(row)
        return f"row {row - self.offsets[file]} of {self.paths[file]!r}"

    @contextmanager
    def locating(self, offsets: np.ndarray, rows: Sequence[int] | np.ndarray) -> Iterator[None]:
        """Makes a refusal name a place in the files, where it named one among these `rows`, stacked with `offsets`."""
        try:
            yield
        except InputError as error:
            message = _PLACE.sub(lambda at: self.place(int(rows[offsets[int(at[1])] + int(at[2])])), str(error), 1)
            raise type(error)(message) from None


class Stretch(NamedTuple):
    """Some consecutive rows, and the files that hold them."""

    files: Files
    begin: int
    end: int

    @classmethod
    def of(cls, files: Files, begin: int, end: int) -> "Stretch":
        """These rows of `files`."""
        return cls(files.holding(begin, end), begin, end)

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of its rows."""
        return self.files.read(self.begin, self.end, columns)


class Starts(NamedTuple):
    """The rows of a stretch at which a sequence begins."""

    rows: np.ndarray
    keys: pl.DataFrame | None
    steps: Steps | None
    after_gaps: np.ndarray  # further such rows, each of which carries on with the key before it


def sequence_starts(order: tuple[list[str], list[str], bool, int, Pace | None], stretch: Stretch) -> Starts:
    """Unless it opens the table, the first row is only looked at.

    `order` has the key columns, the time column if there is one, whether a sequence may go on into the next file, the
    rows in all the files, and the pace to find gaps by once that is known.
    """
    (keys, clock, joined, total, pace), (files, begin, end) = order, stretch
    table, begins = stretch.read(list(dict.fromkeys(keys + clock))), np.zeros(end - begin, bool)
    for column in table:
        absent = ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()
        if column.dtype.is_nested():
            raise InputError(f"column {quoted(column.name)} holds {column.dtype} values, which have no order")
        if absent.any():
            place = files.place(begin + (absent.arg_max() or 0))
            raise InputError(f"{place} has no value in column {quoted(column.name)}")
    for key in keys:
        begins[1:] |= (table[key][1:] != table[key][:-1]).to_numpy()
    if not joined:
        begins[files.offsets[1:-1] - begin] = True
    steps, after_gaps = None, np.empty(0, np.int64)
    for name in clock:
        time = as_time(table[name], Table(table, file_starts=np.array([-begin])), None)
        if (falls := (time[1:] < time[:-1]).to_numpy() & ~begins[1:]).any():
            raise InputError(
                f"the time in {quoted(name)} goes back at {files.place(begin + 1 + int(falls.argmax()))}, and a scan "
                "cannot sort: write the rows of each sequence together and in order, and name the sequences' keys"
            )
        steps = Steps.of(time, begins, total)
        if pace is not None:
            with files.locating(np.zeros(1, np.int64), range(begin, end)):
                after_gaps = begin + 1 + np.flatnonzero(long_gaps(pace, time, begins))
    begins[0] = begin == 0
    rows = np.flatnonzero(begins)
    return Starts(begin + rows, table[keys][rows] if keys else None, steps, after_gaps)


def sequence_names(files: Files, starts: np.ndarray, keys: pl.DataFrame | None, joined: bool) -> pl.Series:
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
