"""A scan divided into pieces that each fit in memory: several whole sequences, or a part of a long one."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.frames import encode_table
from statewise.data.stack import Stack
from statewise.engine import Labels
from statewise.errors import InputError
from statewise.learn.labels import RowLabels
from statewise.out_of_core.ranges import RowRange
from statewise.prepare import Step, apply_steps


@dataclass(frozen=True)
class Piece:
    """The rows to read. A part of a long sequence also reads `lead` rows before its own and `trail` rows after them."""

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
        """Makes a refusal name a place in the files, where it named one in this piece."""
        return self.row_range.locating(self.offsets, range(self.row_range.begin, self.row_range.end))


def divide(rows: RowRange, offsets: np.ndarray, most: int, margin: int) -> list[Piece]:
    """Pieces of at most `most` own rows. The parts of a long sequence read up to `margin` rows on either side."""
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
    """How rows of the files become what a model sees."""

    columns: list[str]
    labels: str | None = None
    steps: list[Step] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    names: tuple[str, ...] | None = None  # the model's own for `columns`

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
        labels = None if recipe.labels is None else RowLabels(data, recipe.labels).evidence(recipe.states)
    return Loaded(piece, data, labels, memory_of(recipe.steps))


def memory_of(steps: list[Step]) -> int:
    """How many earlier rows a prepared row depends on. Refuses steps that need more than earlier rows."""
    for step in steps:
        if not step.keeps_rows:
            raise InputError(f"{type(step).__name__} works on whole windows, so it cannot run on a scan")
        if not step.causal:
            raise InputError(f"{type(step).__name__} with causal=False looks ahead, so it cannot run on a scan")
    return sum(step.memory for step in steps)
