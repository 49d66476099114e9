"""Labels in the caller's shape, brought into stacked order."""

import operator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.data.cells import NUMERIC_KINDS, is_missing
from statewise.data.stack import is_sequence_like, is_tabular
from statewise.errors import InputError
from statewise.names import find_columns

if TYPE_CHECKING:
    from statewise.data.sequences import Sequences

_NUMBERS = (int, float, np.number, np.bool_)


def align_labels(data: "Sequences", y: Any) -> np.ndarray:
    """One label for each stacked row of `data`."""
    if isinstance(y, str):
        if data.extra is None:
            raise InputError(f"y names a column, {y!r}, but the data has no columns beside those that are modelled")
        return _flat(data.extra[find_columns(y, data.extra.columns, "y")[0]])
    is_listed = isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype == object)
    if is_listed and _holds_sequences(y):
        y = y.tolist() if isinstance(y, np.ndarray) else y
        labels = _joined(y, data.part_lengths if len(y) == len(data.part_lengths) else data.lengths, data)
        if len(y) != len(data.part_lengths):
            return labels
    else:
        if isinstance(y, np.ndarray) and y.ndim > 1:
            y = _one_axis(y, data)
        labels = _flat(y)
    order = data.caller_order
    n_given = data.n_rows if order is None else len(order)
    if len(labels) == n_given:
        return labels if order is None else _scattered(labels, order, data.n_rows)
    if len(labels) == data.n_rows:
        return labels
    if len(labels) == len(data):
        return np.repeat(labels, data.lengths)
    raise InputError(f"y has {len(labels)} labels, but X has {n_given} rows in {len(data)} sequence(s)")


def _holds_sequences(y: Any) -> bool:
    return is_sequence_like(next((item for item in y if item is not None), None))


def _one_axis(y: np.ndarray, data: "Sequences") -> np.ndarray:
    by_sequence = y.shape[0] == len(data) and y.size == data.n_rows and (data.lengths == y.shape[1]).all()
    if not by_sequence and y.size != len(y):
        raise InputError(f"y has shape {y.shape}; it needs one label for each row of X")
    return y.reshape(-1)


def _joined(y: Any, lengths: np.ndarray, data: "Sequences") -> np.ndarray:
    if len(y) != len(lengths):
        raise InputError(f"y has labels for {len(y)} sequences, but X has {len(data)}")
    parts: list[Any] = [
        part if is_sequence_like(part) else [part] * n for part, n in zip(y, lengths.tolist(), strict=True)
    ]
    if (wrong := np.flatnonzero(np.array(list(map(len, parts))) != lengths)).size:
        index = wrong[0]
        raise InputError(f"y has {len(parts[index])} labels for sequence {index}, which has {lengths[index]} rows")
    if set(map(type, parts)) <= {list, tuple}:
        return _from_objects(list(chain.from_iterable(parts)))
    if set(map(type, parts)) != {np.ndarray} or {part.ndim for part in parts} != {1}:
        parts = [_flat(part) for part in parts]
    if all(part.dtype.kind in NUMERIC_KINDS for part in parts):
        return np.concatenate(parts)
    return _from_objects(np.concatenate(parts, dtype=object))


def _flat(y: Any) -> np.ndarray:
    if isinstance(y, list | tuple | range):
        return _from_objects(y)
    if len(shape := getattr(y, "shape", ())) == 0 or any(size != 1 for size in shape[1:]):
        raise InputError(f"y must hold one label for each row of X, not a {type(y).__name__} of shape {shape}")
    if is_tabular(y):
        return _from_table(y)
    if np.asarray(y).dtype.kind in NUMERIC_KINDS and not np.ma.is_masked(y):
        return np.asarray(y).reshape(-1)
    if type(y) is np.ndarray and y.dtype == object:
        return _from_objects(y.reshape(-1))
    return _from_objects(np.ma.asarray(y).reshape(-1).tolist())


def _from_table(y: Any) -> np.ndarray:
    import polars as pl

    from statewise.data.frames import to_polars

    column = to_polars(y)[0].to_series()
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
        return column.to_numpy()
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return _from_objects(column.to_list())
    runs = column.rle().struct.unnest()  # one string object for each run, which keeps `object_runs` short
    return np.array(runs["value"].to_list(), object).repeat(runs["len"].to_numpy().astype(np.intp))


def object_runs(cells: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Run-length encode an object array by identity: each run's object, and its length. Labels come in long runs."""
    addresses = np.frombuffer(cells.tobytes(), np.uintp)  # an array of objects holds pointers to them
    starts = np.flatnonzero(np.concatenate([addresses[:1] > 0, addresses[1:] != addresses[:-1]]))
    return cells[starts].tolist(), np.diff(starts, append=len(cells))


def _from_objects(cells: Any) -> np.ndarray:
    cells = cells if isinstance(cells, np.ndarray) else np.fromiter(cells, dtype=object, count=len(cells))
    heads, lengths = object_runs(cells)
    types = set(map(type, heads))
    if all(issubclass(kind, _NUMBERS) for kind in types):
        return np.array(heads).repeat(lengths)
    if types <= {str, int, float, type(None)} and (float not in types or all(map(operator.eq, heads, heads))):
        return np.asarray(cells)
    return np.fromiter((None if is_missing(head) else head for head in heads), object, len(heads)).repeat(lengths)


def _scattered(labels: np.ndarray, order: np.ndarray, n_rows: int) -> np.ndarray:
    if len(order) == n_rows:
        stacked = np.empty(n_rows, labels.dtype)
    else:
        stacked = np.full(n_rows, np.nan if labels.dtype.kind == "f" else None)
    stacked[order] = labels
    return stacked
