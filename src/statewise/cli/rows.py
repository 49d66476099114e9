"""Answers with an entry per row, as columns that can be set beside the file that was read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from statewise.analysis.segments import sequence_names
from statewise.data import Sequences
from statewise.data.ordering import owners
from statewise.hmm import HMM

if TYPE_CHECKING:
    from statewise.segment import Segmenter


def real_lengths(data: Sequences) -> np.ndarray:
    """The rows in each sequence, less those that only fill a gap in time."""
    return np.diff(data.rows_before[data.offsets])


def row_places(data: Sequences) -> pl.DataFrame:
    """Each row's sequence, its number from 0 in that sequence, and its time, in the file's own order."""
    sequence, before = owners(data.offsets), data.rows_before[:-1]
    row = pl.Series("row", before - before[data.offsets[sequence]])
    table = pl.DataFrame([sequence_names(data).gather(sequence), row])
    if data.time is not None:
        table = table.with_columns(time=data.time)
    return table if (order := data.caller_order) is None else table[order]


def stacked(answers: Any, data: Sequences) -> np.ndarray:
    """A per-row answer as one array, even if the rows were windows."""
    return np.asarray(answers if data.form == "stacked" else np.concatenate(answers))


def cell_column(name: str, cells: np.ndarray) -> pl.Series:
    """Numbers, symbols or state names. A mixture of words and numbers becomes text."""
    return pl.Series(name, cells.tolist() if cells.dtype == object else cells, strict=False)


def probability_columns(states: list[Any], probabilities: np.ndarray) -> list[pl.Series]:
    """A column for each state."""
    return [pl.Series(f"p_{state}", column) for state, column in zip(states, probabilities.T, strict=True)]


def side_by_side(columns: list[pl.Series]) -> pl.DataFrame:
    """A table of columns, some of which the user named. A name that is taken gains an underscore."""
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in named:
            name += "_"
        named[name] = column
    return pl.DataFrame(named)


def modelled_columns(model: HMM | Segmenter, count: int) -> list[str]:
    """The names of the `count` columns that a model emits. Unnamed ones count from 1, as in a file without a header."""
    names = model.steps_[-1].columns_out_ if model.steps_ else model.columns_
    return list(names) if names and len(names) == count else [str(number + 1) for number in range(count)]
