"""A path as a table of stays."""

from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.ordering import run_starts


def segment_table(data: Sequences, path: np.ndarray, smoothed: np.ndarray, states: list[Any]) -> pl.DataFrame:
    """One row per stay. Rows that only fill a gap in time are not counted."""
    rows = np.arange(data.n_rows) if data.positions is None else np.flatnonzero(data.positions >= 0)
    offsets, path = np.searchsorted(rows, data.offsets), path[rows]
    starts = run_starts(path, offsets)
    ends = np.append(starts[1:], len(rows))
    sequence = np.searchsorted(offsets, starts, side="right") - 1
    table = pl.DataFrame(
        {
            "sequence": sequence_names(data).gather(sequence),
            "state": name_series(states).gather(path[starts]),
            "start": starts - offsets[sequence],
            "end": ends - offsets[sequence],
            "duration": ends - starts,
            "confidence": np.add.reduceat(smoothed[rows, path], starts) / (ends - starts),
        }
    )
    if data.time is None:
        return table
    stacked_ends = np.minimum(np.append(rows, data.n_rows)[ends], data.offsets[sequence + 1])
    return table.hstack(data.time_spans(rows[starts], stacked_ends).rename({"duration": "elapsed"}))


def sequence_names(data: Sequences) -> pl.Series:
    """Each sequence's key, file or number."""
    return (pl.Series(np.arange(len(data))) if data.names is None else name_series(data.names)).alias("sequence")


def name_series(names: list[Any]) -> pl.Series:
    """Names as a column: as they are if they have one plain type, else as text."""
    if len({type(name) for name in names}) == 1 and not isinstance(names[0], tuple):
        return pl.Series(names)
    return pl.Series(["/".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in names])
