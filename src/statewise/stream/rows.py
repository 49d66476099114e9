"""Live rows, in whatever form they arrive, as `Sequences`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain.times import as_times
from statewise.data import Data, Sequences, as_sequences
from statewise.data.cells import encode_columns, object_column
from statewise.data.stack import is_sequence_like, is_tabular
from statewise.errors import InputError
from statewise.names import find_columns, name_list, quoted
from statewise.storage import Stored

Columns: TypeAlias = tuple[str, ...] | None
Row: TypeAlias = ArrayLike | Mapping[str, object] | Sequence[object] | Data | None
Rows: TypeAlias = Data | Mapping[str, object] | Sequence[Row]

_PLAIN_ROWS = frozenset({float, int, str, type(None), list, tuple, dict, np.ndarray, np.float64})


def read_row(row: Any, columns: Columns) -> Sequences:
    """One row: a value, a list or array of them, a dictionary, named tuple or pandas row by name, or a frame of one row."""
    if isinstance(row, np.ndarray) and row.ndim < 2:
        row = row.reshape(1, -1)
    is_table = isinstance(row, np.ndarray) or (is_tabular(row) and not _is_series(row))
    data = read_rows(row if is_table else [row], columns)
    if data.n_rows != 1:
        raise InputError(f"update takes one row, not {data.n_rows:,}; update_many takes several")
    return data


def read_rows(rows: Any, columns: Columns) -> Sequences:
    """Rows in the order given: an array, a frame, a list of rows, or a dictionary of columns."""
    if isinstance(rows, list | tuple) and not _PLAIN_ROWS.issuperset(map(type, rows)):
        rows = [_plain(row, columns) for row in rows]
    if isinstance(rows, Mapping):
        data = _from_columns({name: rows[key] for name, key in _keys(rows, columns).items()})
    elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        data = _from_records(rows, columns)
    elif isinstance(rows, list | tuple) and rows and is_sequence_like(rows[0]):
        if not all(map(is_sequence_like, rows)) or len(set(map(len, rows))) > 1:
            raise InputError("the rows differ in length")
        data = as_sequences(np.array(rows, dtype=None if isinstance(rows[0], np.ndarray) else object))
    else:
        data = as_sequences(rows, columns=columns)
    if len(data) > 1 or data.form == "3-D":
        raise InputError("a stream takes plain rows, not several sequences; a fleet takes a key for each row")
    if data.positions is not None:
        raise InputError("these Sequences were sorted or filled in; give a stream its rows as they arrive")
    return data


def count_rows(rows: object) -> int | None:
    """The number of rows, if it shows without reading them."""
    return None if isinstance(rows, Mapping | Sequences) or not hasattr(rows, "__len__") else len(rows)


def _is_series(row: Any) -> bool:
    return is_tabular(row) and len(getattr(row, "shape", ())) == 1


def _plain(row: Any, columns: Columns) -> Any:
    """A row as a dictionary or list, where an array made of it would lose its names or its mask."""
    if _is_series(row):
        return row.to_dict() if columns is not None and hasattr(row, "to_dict") else row.to_list()
    if columns is not None and set(columns) <= set(getattr(row, "_fields", ())):
        return row._asdict()
    return row.tolist() if np.ma.isMaskedArray(row) else row


def _keys(record: Mapping[Any, Any], columns: Columns) -> dict[str, Any]:
    """The record's own key for each column."""
    keys = dict(zip(name_list(record), record, strict=True))
    if not keys:
        raise InputError("a row has no columns; use None for a missing value")
    if columns is None:
        return keys
    return {name: keys[found] for name, found in zip(columns, find_columns(columns, list(keys)), strict=True)}


def _from_records(records: Any, columns: Columns) -> Sequences:
    keys = _keys(records[0], columns)
    try:
        return _from_columns({name: [record[key] for record in records] for name, key in keys.items()})
    except (KeyError, TypeError, IndexError):
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("the rows mix dictionaries with other forms") from None
    respelled = [{name: record[key] for name, key in _keys(record, tuple(keys)).items()} for record in records]
    return _from_records(respelled, tuple(keys))


def _from_columns(cells: dict[str, Any]) -> Sequences:
    if not all(map(is_sequence_like, cells.values())) or len(set(map(len, cells.values()))) > 1:
        raise InputError("a dictionary of columns must hold lists of one length")
    values, levels = encode_columns(
        [object_column(list(each), f"column {quoted(name)}") for name, each in cells.items()]
    )
    if not len(values):
        raise InputError("the columns hold no rows")
    return Sequences.stacked(values, columns=tuple(cells), levels=levels)


def joined(*parts: Sequences) -> Sequences:
    """One sequence of the rows of all parts, with one set of codes for their text."""
    if len(widths := {part.values.shape[1] for part in parts}) > 1:
        raise InputError(f"some rows have {min(widths)} columns and others {max(widths)}")
    values, levels = np.concatenate([part.values for part in parts]), {}
    edges = np.cumsum([part.n_rows for part in parts[:-1]], dtype=int)
    for column in set().union(*(part.levels for part in parts)):
        levels[column] = np.unique(np.concatenate([part.levels[column] for part in parts if column in part.levels]))
        for part, codes in zip(parts, np.split(values[:, column], edges), strict=True):
            present = ~np.isnan(codes)
            if column in part.levels:
                codes[present] = np.searchsorted(levels[column], part.levels[column])[codes[present].astype(int)]
            elif present.any():
                raise InputError(f"column {column} holds text in some rows and numbers in others")
    data = Sequences.stacked(
        values, columns=next((part.columns for part in parts if part.columns), None), levels=levels
    )
    times = [as_times(part.time, part.time.name) for part in parts if part.time is not None]
    if len(times) == len(parts):
        data.time = as_times(np.concatenate(times), times[0].name)
    return data


def cut(data: Sequences, begin: int, end: int | None = None) -> Sequences:
    """A stretch of rows as one sequence."""
    part = Sequences.stacked(data.values[begin:end], columns=data.columns, levels=data.levels)
    part.time = None if data.time is None else data.time[begin:end]
    return part


def one_by_one(data: Sequences) -> Sequences:
    """Each row as a sequence, as the rows of several machines may be."""
    rows = cut(data, 0)
    rows.offsets = np.arange(data.n_rows + 1)
    return rows


@dataclass(frozen=True, eq=False)
class SavedRows(Stored, tag="SavedRows"):
    """Rows in a form that a model file can hold."""

    values: np.ndarray
    columns: Columns
    levels: dict[int, np.ndarray]  # the words of each column of text
    times: np.ndarray | None = None
    time_column: str = "time"

    @classmethod
    def of(cls, data: Sequences) -> Self:
        """A copy of these rows."""
        timed = () if data.time is None else (as_times(data.time).to_numpy().copy(), data.time.name)
        return cls(data.values.copy(), data.columns, data.levels, *timed)

    def sequences(self, lengths: list[int] | None = None) -> Sequences:
        """The rows again, by default as one sequence."""
        data = Sequences.stacked(self.values, lengths, self.columns, self.levels)
        data.time = None if self.times is None else as_times(self.times, self.time_column)
        return data
