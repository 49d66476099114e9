"""Cells of any type to float64: numbers as they are, text as codes, and whatever is missing as NaN."""

from __future__ import annotations

import datetime
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.names import quoted

if TYPE_CHECKING:
    import polars as pl

Levels = dict[int, np.ndarray]
NUMERIC_KINDS = "biuf"
_NUMBERS = (Real, Decimal, np.bool_)
_NULL_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})  # by name, so as not to import pandas
_FEW_CELLS = 200  # up to so many, as in a live stream, plain Python is faster than Polars


def is_missing(cell: object) -> bool:
    """Whether a cell is None, NaN, masked, or one of pandas' nulls."""
    return type(cell).__name__ in _NULL_TYPES or (isinstance(cell, float | np.floating) and cell != cell)


def object_column(cells: list[Any], where: str) -> np.ndarray | pl.Series:
    """Python objects as float64 if all are numbers or missing, else as a Polars series of text."""
    types = set(map(type, cells))
    nulls = {kind for kind in types if kind.__name__ in _NULL_TYPES}
    others = {kind for kind in types - nulls if not issubclass(kind, _NUMBERS)}
    try:
        if not others:
            if nulls - {type(None)}:
                cells = [None if type(cell) in nulls else cell for cell in cells]
            return np.array(cells, dtype=np.float64)
        import polars as pl

        if not types <= {str, type(None)}:
            cells = [_as_text(cell, where, row) for row, cell in enumerate(cells)]
        return pl.Series(cells, dtype=pl.String)
    except (OverflowError, UnicodeError) as error:
        raise InputError(f"{where} holds a value that cannot be used: {error}") from error


def _as_text(cell: object, where: str, row: int) -> str | None:
    if is_missing(cell):
        return None
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, (str, *_NUMBERS)):
        return str(cell)
    kind = "a date or time" if isinstance(cell, datetime.date | datetime.time) else f"a {type(cell).__name__}"
    raise InputError(f"{where}, row {row} holds {kind}, {quoted(cell)}, where a real number or a symbol belongs")


def encode_text(text: pl.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """Text as float codes, and the sorted distinct symbols that they index (None if every cell is missing)."""
    import polars as pl

    if len(text) <= _FEW_CELLS:
        cells = text.to_list()
        codes = {symbol: code for code, symbol in enumerate(sorted(set(cells) - {None}))}
        coded = np.array([codes.get(cell, np.nan) for cell in cells], float)
        return coded, np.array(list(codes), object) if codes else None
    symbols = text.drop_nulls().unique().sort()
    check_limit("symbols", len(symbols))
    if symbols.is_empty():
        return np.full(len(text), np.nan), None
    return text.cast(pl.Enum(symbols)).to_physical().cast(pl.Float64).to_numpy(), symbols.to_numpy()


def encode_columns(columns: list[np.ndarray | pl.Series]) -> tuple[np.ndarray, Levels]:
    """Numeric arrays and text series side by side as one matrix, with the symbols of each text column."""
    values = np.empty((len(columns[0]), len(columns)))
    levels = {}
    for index, column in enumerate(columns):
        values[:, index], symbols = (column, None) if isinstance(column, np.ndarray) else encode_text(column)
        if symbols is not None:
            levels[index] = symbols
    return values, levels


def encode_matrix(matrix: np.ndarray) -> tuple[np.ndarray, Levels]:
    """A 2-D array of any type as C-contiguous float64, copied only if it is not that already."""
    kind = matrix.dtype.kind
    if kind in NUMERIC_KINDS:
        return np.require(matrix, np.float64, ("C", "A", "E")), {}
    if kind not in "OUST":
        what = {"c": "complex numbers", "M": "dates", "m": "durations"}.get(kind, f"values of type {matrix.dtype}")
        raise InputError(f"X holds {what}, where real numbers or symbols belong")
    return encode_columns([object_column(cells.tolist(), f"X, column {j}") for j, cells in enumerate(matrix.T)])


def unmasked(array: object) -> np.ndarray:
    """A plain array, with masked cells missing."""
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        numeric = array.dtype.kind in NUMERIC_KINDS
        return np.where(array.mask, np.array(np.nan if numeric else None), array.data)
    return np.asarray(array)
