"""The fields of `Sequences`, and arrays and lists turned into them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from statewise.data.cells import NUMERIC_KINDS, Levels, encode_columns, encode_matrix, object_column, unmasked
from statewise.errors import InputError
from statewise.limits import check_limit, check_memory
from statewise.validation import Lengths

if TYPE_CHECKING:
    import polars as pl

_LISTED = "X is a list of Sequences, such as prepared frames: read or prepare the list of frames as one instead"
_NESTED = (
    "X is a list of plain lists, which could be the rows of one sequence or one sequence each: "
    "pass np.array(X) for rows, or [np.array(x) for x in X] for sequences"
)


@dataclass(eq=False, repr=False)
class Stack:
    """Rows stacked in time order, and where they came from."""

    values: np.ndarray
    offsets: np.ndarray
    levels: Levels = field(default_factory=dict)
    form: Literal["stacked", "list", "3-D"] = "stacked"
    columns: tuple[str, ...] | None = None
    names: list[Any] | None = None
    time: pl.Series | None = None
    extra: pl.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    positions: np.ndarray | None = None  # each row's place among all the caller's rows; -1 if it fills a gap
    part_starts: np.ndarray | None = None  # the place at which each of several frames or files begins
    key_columns: tuple[str, ...] = ()  # the file's columns that tell its sequences apart
    time_columns: tuple[str, ...] = ()  # the file's columns that hold the time
    unnamed_width: int | None = None  # the number of all the columns in a file without a header
    follows_gap: np.ndarray | None = None  # for each sequence, whether only a long gap parts it from the one before
    date_order: str | None = None  # which field of the file's dates came first, where they do not show it
    tag_column: str | None = None  # the column of sensor names in a long table
    is_resampled: bool = False  # whether the rows are even steps of time, and not the file's own


def offsets_from(lengths: Lengths, n_rows: int) -> np.ndarray:
    """Check `lengths` against the number of rows, and return where each sequence begins and the last one ends."""
    if lengths is None:
        return np.array([0, n_rows], dtype=np.int64)
    try:
        counts = np.asarray(lengths)
    except ValueError as error:
        raise InputError("lengths must be a flat list of whole numbers") from error
    kind = counts.dtype.kind
    if counts.ndim != 1 or kind not in "iuf" or (kind == "f" and (counts != np.floor(counts)).any()):
        raise InputError("lengths must be a flat list of whole numbers")
    if counts.size and counts.min() < 1:
        index = counts.argmin()
        raise InputError(f"lengths: sequence {index} is empty (length {counts[index]}); each needs at least one row")
    if (total := counts.sum(dtype=np.float64)) != n_rows:
        raise InputError(f"lengths sum to {total:.0f}, but X has {n_rows} rows")
    return running_offsets(counts)


def running_offsets(lengths: ArrayLike) -> np.ndarray:
    """Zero, then the running total of `lengths`, which are not checked."""
    counts = np.asarray(lengths, dtype=np.int64)
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    np.add.accumulate(counts, out=offsets[1:])
    return offsets


def is_tabular(data: object) -> bool:
    """Whether `data` is a frame or a series, without importing any library that makes them."""
    library = type(data).__module__.partition(".")[0]
    if library in ("builtins", "numpy"):
        return False
    from narwhals.dependencies import is_into_dataframe, is_into_series, is_polars_lazyframe

    return is_into_dataframe(data) or is_into_series(data) or is_polars_lazyframe(data)


def is_sequence_like(item: object) -> bool:
    """Whether an item of a list is a whole sequence rather than one cell."""
    return isinstance(item, list | tuple | range) or len(getattr(item, "shape", ())) > 0


def stack_array(data: Any, lengths: Lengths, convert: bool = True) -> Stack:
    """An array of one to three axes. Without `convert`, its values keep their type."""
    if type(data) is not np.ndarray:
        data = _plain_array(data)
    if not 1 <= data.ndim <= 3:
        raise InputError(
            f"X has shape {data.shape}; it needs the axes (rows), (rows, columns) or (sequences, rows, columns)"
        )
    if data.size == 0:
        absent = "rows" if 0 in data.shape[:-1] or data.ndim == 1 else "columns"
        raise InputError(f"X is empty: it has no {absent} (shape {data.shape})")
    width = data.shape[-1] if data.ndim > 1 else 1
    check_limit("columns", width)
    values, levels = converted(data, width) if convert else (data.reshape(-1, width), {})
    if data.ndim < 3:
        return Stack(values, offsets_from(lengths, len(values)), levels)
    offsets = np.arange(0, len(values) + 1, data.shape[1], dtype=np.int64)
    require_same_lengths(lengths, offsets)
    return Stack(values, offsets, levels, "3-D")


def converted(data: np.ndarray, width: int) -> tuple[np.ndarray, Levels]:
    """An array as C-contiguous float64 rows of this width, and the symbols of its text columns."""
    if data.dtype != np.float64 or not data.flags.c_contiguous:
        check_memory(8 * data.size, "converting X")
    return encode_matrix(data.reshape(-1, width))


def _plain_array(data: Any) -> np.ndarray:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(data):
        raise InputError("X is sparse, which is not supported: pass X.toarray()")
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise InputError("X is a text or a path: pass statewise.read(path) for a file, or list(text) for its letters")
    if not hasattr(data, "__array__") and not hasattr(data, "buffer_info"):
        raise InputError(f"X must be an array, a frame, a series or a list of them, not {type(data).__name__}")
    return unmasked(data)


def require_same_lengths(lengths: Lengths, offsets: np.ndarray) -> None:
    """Refuse `lengths` that contradict the sequences which the data already has."""
    if lengths is not None and not np.array_equal(offsets_from(lengths, offsets[-1]), offsets):
        raise InputError("lengths does not match the sequences that X is already divided into: leave lengths out")


def stack_list(items: Sequence[Any], lengths: Lengths, symbols: bool) -> Stack:
    """A flat list as one sequence, or a list of arrays or of lists as a sequence each."""
    if not items:
        raise InputError("X is empty: it has no rows")
    if isinstance(items[0], Stack):
        raise InputError(_LISTED)
    if not is_sequence_like(items[0]):
        values, levels = encode_columns([object_column(list(items), "X")])
        return Stack(values, offsets_from(lengths, len(values)), levels)
    types = set(map(type, items))
    if types <= {list, tuple, range}:
        first = next(chain.from_iterable(items), None)
        if not is_sequence_like(first):
            return _stack_nested(items, lengths, symbols)
    arrays = items if types == {np.ndarray} else [_item_array(item, index) for index, item in enumerate(items)]
    stack = _stack_arrays(arrays)
    require_same_lengths(lengths, stack.offsets)
    return stack


def _stack_nested(items: Sequence[Any], lengths: Lengths, symbols: bool) -> Stack:
    counts = list(map(len, items))
    if lengths is not None and not (symbols and np.array_equal(lengths, counts)):
        return stack_array(_item_array(items, 0), lengths)  # lengths says that the inner lists are rows
    if not symbols:
        raise InputError(_NESTED)
    if lengths is None and len(counts) > 1 and set(counts) == {1} and all(isinstance(cell, Real) for (cell,) in items):
        raise InputError(_NESTED)  # hmmlearn's column of symbols, which holds only numbers
    require_rows(counts)
    values, levels = encode_columns([object_column(list(chain.from_iterable(items)), "X (its lists end to end)")])
    return Stack(values, running_offsets(counts), levels, "list")


def _item_array(item: Any, index: int) -> np.ndarray:
    if isinstance(item, Stack):
        raise InputError(_LISTED)
    if not is_sequence_like(item):
        raise InputError(f"X mixes sequences and single values: sequence {index} is a {type(item).__name__}")
    if not isinstance(item, list | tuple | range):
        return _plain_array(item)
    try:
        array = np.array(item)
    except ValueError as error:
        raise InputError(f"the rows of sequence {index} differ in length") from error
    return array if array.dtype.kind in NUMERIC_KINDS else np.array(item, dtype=object)


def require_rows(counts: list[int]) -> None:
    """Refuse an empty sequence."""
    if 0 in counts:
        raise InputError(f"sequence {counts.index(0)} is empty: each needs at least one row")


def _stack_arrays(arrays: Sequence[np.ndarray]) -> Stack:
    layouts = {(array.ndim, array.shape[1:], array.dtype.kind) for array in arrays}
    if len({layout[:2] for layout in layouts}) > 1 or arrays[0].ndim not in (1, 2):
        arrays = _matrices(arrays)
    counts = list(map(len, arrays))
    require_rows(counts)
    kinds = {layout[2] for layout in layouts}
    if strange := kinds - set(NUMERIC_KINDS + "OUST"):
        index = next(index for index, array in enumerate(arrays) if array.dtype.kind in strange)
        raise InputError(f"sequence {index} holds {arrays[index].dtype} values, where real numbers or symbols belong")
    check_memory(8 * sum(counts) * arrays[0][:1].size, "stacking X")
    stack = stack_array(np.concatenate(arrays, dtype=np.float64 if kinds <= set(NUMERIC_KINDS) else object), None)
    stack.offsets, stack.form = running_offsets(counts), "list"
    return stack


def _matrices(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    require_rows([len(array) if array.ndim else 1 for array in arrays])
    matrices = [array[:, None] if array.ndim == 1 else array for array in arrays]
    for index, matrix in enumerate(matrices):
        if matrix.ndim != 2:
            raise InputError(f"sequence {index} has shape {matrix.shape}; it needs the axes (rows) or (rows, columns)")
        if matrix.shape[1] != matrices[0].shape[1]:
            raise InputError(
                f"sequence {index} has {matrix.shape[1]} columns, but sequence 0 has {matrices[0].shape[1]}"
            )
    return matrices
