"""A scan divided into pieces that each fit in memory: several whole sequences, or a part of a long one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.frames import encode_table
from statewise.data.stack import Stack
from statewise.engine import Labels
from statewise.errors import InputError
from statewise.io.parquet import Clock, Files
from statewise.io.sampling import SamplingInterval, filled_ticks
from statewise.io.times import ticks_of
from statewise.learn.labels import RowLabels
from statewise.prepare import Step, apply_steps
from statewise.prepare.continuation import memory_of

_PLACE = re.compile(r"sequence (\d+), row (\d+)")  # as `Sequences.locate` words it


@dataclass(frozen=True)
class GapIndex:
    """A sparse index of stored rows, with each sequence's first. The gaps between them are found again on reading."""

    interval: SamplingInterval
    stored: np.ndarray  # their numbers in the files
    filled: np.ndarray  # and once the gaps are filled
    begins: np.ndarray  # whether each begins a sequence

    def around(self, begin: int, end: int) -> "GapIndex":
        """Only those that enclose these filled rows."""
        kept = slice(np.searchsorted(self.filled, begin, side="right") - 1, np.searchsorted(self.filled, end - 1) + 1)
        return GapIndex(self.interval, self.stored[kept], self.filled[kept], self.begins[kept])

    @property
    def span(self) -> tuple[int, int]:
        """The first stored row, and the one after the last."""
        return int(self.stored[0]), int(self.stored[-1]) + 1


@dataclass(frozen=True)
class RowRange:
    """Consecutive rows, and just what a worker needs to read them. Without `marks`, no gap is filled."""

    files: Files
    begin: int
    end: int
    clock: Clock | None = None
    marks: GapIndex | None = None

    def part(self, begin: int, end: int) -> "RowRange":
        """Some of its rows, which keep their numbers."""
        marks = self.marks and self.marks.around(begin, end)
        files = self.files.holding(*(marks.span if marks else (begin, end)))
        return replace(self, files=files, begin=begin, end=end, marks=marks)

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns, which are null in a gap."""
        if self.marks is None:
            return self.files.read(self.begin, self.end, columns)
        sources, since = self._sources(self._timeline()[1])
        index = pl.Series(sources).scatter(np.flatnonzero(since), None)
        return self.files.read(*self.marks.span, columns).select(pl.all().gather(index))

    def stored_times(self) -> tuple[pl.Series, np.ndarray]:
        """The times of the rows that are stored, and where those are among its rows."""
        assert self.clock is not None
        if self.marks is None:
            return self.clock.read(self.files, self.begin, self.end), np.arange(self.end - self.begin)
        time, numbers = self._timeline()
        first, last = np.searchsorted(numbers, [self.begin, self.end]).tolist()
        return time[first:last], numbers[first:last] - self.begin

    def ticks(self) -> np.ndarray:
        """Each row's time as a number. The rows in a gap divide it evenly."""
        if self.marks is None:
            return ticks_of(self.stored_times()[0])
        time, numbers = self._timeline()
        return filled_ticks(ticks_of(time), numbers, *self._sources(numbers))

    def place(self, row: int) -> str:
        """A row in words, as it is found in its file."""
        if (one := self.part(row, row + 1)).marks is None:
            return self.files.place(row)
        (source,), (since,) = one._sources(one._timeline()[1])
        return ("the gap after " if since else "") + self.files.place(one.marks.span[0] + source)

    @contextmanager
    def locating(self, offsets: np.ndarray, rows: Sequence[int] | np.ndarray) -> Iterator[None]:
        """Rewrite an error's sequence and row, which count within `rows` and `offsets`, as a place in the files."""
        try:
            yield
        except InputError as error:
            message = _PLACE.sub(lambda at: self.place(int(rows[offsets[int(at[1])] + int(at[2])])), str(error), 1)
            raise type(error)(message) from None

    def _timeline(self) -> tuple[pl.Series, np.ndarray]:
        """The times of the stored rows from the first mark to the last, and their numbers once the gaps are filled."""
        assert self.clock is not None and self.marks is not None
        marks, time = self.marks, self.clock.read(self.files, *self.marks.span)
        steps, marked = np.diff(ticks := ticks_of(time), prepend=ticks[0]), marks.stored - marks.stored[0]
        steps[marked[marks.begins]] = 0
        numbers = marks.filled[0] - 1 + np.cumsum(marks.interval.gaps(steps)[0] + 1)
        if (numbers[marked] != marks.filled).any():
            raise InputError(f"{self.files.paths[0]!r} has changed since it was scanned")
        return time, numbers

    def _sources(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of its rows, the index in `numbers` of the last stored row so far, and the rows since that one."""
        counts = np.diff(np.clip(numbers, self.begin, self.end), append=self.end)
        sources = np.repeat(np.arange(len(numbers)), counts)
        return sources, np.arange(self.begin, self.end) - numbers[sources]


@dataclass(frozen=True)
class Piece:
    """The rows to read. A piece of a long sequence also reads `lead` rows before its own and `trail` rows after them."""

    row_range: RowRange
    offsets: np.ndarray  # of its sequences, among the rows that are read
    sequence: int  # the first one's number in the scan
    lead: int = 0
    trail: int = 0

    @property
    def is_whole(self) -> bool:
        """Whether it needs nothing from other pieces."""
        return not (self.lead or self.trail)

    @property
    def own(self) -> slice:
        """The rows that it gives results for, among those that are read."""
        return slice(self.lead, int(self.offsets[-1]) - self.trail)

    def located(self) -> AbstractContextManager[None]:
        """Rewrite an error's place in this piece as a place in the files."""
        return self.row_range.locating(self.offsets, range(self.row_range.begin, self.row_range.end))


def divide(rows: RowRange, offsets: np.ndarray, most: int, margin: int) -> list[Piece]:
    """Pieces of at most `most` own rows. The pieces of a long sequence read up to `margin` rows on either side."""
    pieces, sequence = [], 0
    while sequence < len(offsets) - 1:
        begin = int(offsets[sequence])
        stop = int(np.searchsorted(offsets, begin + most, side="right")) - 1
        if stop > sequence:
            own = offsets[sequence : stop + 1] - begin
            pieces.append(Piece(rows.part(begin, int(offsets[stop])), own, sequence))
        else:
            stop, end = sequence + 1, int(offsets[sequence + 1])
            parts = -(-(end - begin) // most)
            for low, high in pairwise(begin + (end - begin) * part // parts for part in range(parts + 1)):
                first, last = max(low - margin, begin), min(high + margin, end)
                row_range, own = rows.part(first, last), np.array([0, last - first])
                pieces.append(Piece(row_range, own, sequence, low - first, last - high))
        sequence = stop
    return pieces


@dataclass(frozen=True)
class Recipe:
    """The columns to read from the files, and the steps that prepare them for a model."""

    columns: list[str]
    labels: str | None = None
    steps: list[Step] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    names: tuple[str, ...] | None = None  # what the model calls `columns`

    @property
    def wanted(self) -> list[str]:
        """The columns to read."""
        return list(dict.fromkeys(name for name in [*self.columns, self.labels] if name is not None))

    def stacked(self, table: pl.DataFrame, offsets: np.ndarray) -> Sequences:
        """Rows as they were read, not yet prepared."""
        values, levels = encode_table([table[name] for name in self.columns])
        extra = None if self.labels is None else table[[self.labels]]
        return Sequences.of(Stack(values, offsets, levels, columns=self.names or tuple(self.columns), extra=extra))


@dataclass(frozen=True)
class Loaded:
    """A piece in memory."""

    piece: Piece
    data: Sequences
    labels: Labels | None
    warm: int  # the first row whose prepared values depend on no row before the piece

    def __sizeof__(self) -> int:  # Dask asks, to keep tasks near their data and to know when to spill it
        return self.data.values.nbytes


def load(recipe: Recipe, piece: Piece) -> Loaded:
    """Read and prepare a piece."""
    table = piece.row_range.read(recipe.wanted)
    with piece.located():
        data = apply_steps(recipe.steps, recipe.stacked(table, piece.offsets))
        labels = None if recipe.labels is None else RowLabels(data, recipe.labels).for_states(recipe.states)
    return Loaded(piece, data, labels, memory_of(recipe.steps))
