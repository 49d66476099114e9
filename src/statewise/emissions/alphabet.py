"""The symbols that a model knows, and where the rows of some data lie among them."""

from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import require_columns, require_support
from statewise.emissions.spelling import Spelling
from statewise.engine.kernels import transpose
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.limits import check_limit

MISSING, UNKNOWN = -1, -2  # places outside the alphabet
_FEW_ROWS = 256  # up to here, sorting is quicker than counting
_WRONG_SYMBOLS = (
    "symbols must be a number of symbols, or a list of integers, of strings, or of equally long tuples of them"
)


class UnknownSymbolError(InputError):
    """The data holds a symbol that is not in the model's alphabet."""


class Coded(NamedTuple):
    """Rows by their kind, so that the work on probabilities is done once for each kind that occurs."""

    codes: np.ndarray  # (rows,) integers: each row's kind
    places: np.ndarray  # (kinds,) each kind's place in the alphabet, or MISSING or UNKNOWN
    found: Any = None  # each kind's symbol, where the places alone do not say
    partial: Any = None  # (kinds, places): the symbols that each kind with missing cells could be
    spelled: Any = None  # what `Spelling.describe` says of each kind


class Alphabet:
    """Checked symbols. They are read-only, so that what is derived from them can be kept."""

    def __init__(self, symbols: Any) -> None:
        if not isinstance(symbols, Integral) and not hasattr(symbols, "__len__"):
            raise InputError(_WRONG_SYMBOLS)
        check_limit("symbols", int(symbols) if isinstance(symbols, Integral) else len(symbols))
        self.symbols = np.arange(int(symbols)) if isinstance(symbols, Integral) else _as_array(symbols)
        self.symbols.flags.writeable = False
        self.size, self.width = len(self.symbols), 1 if self.symbols.ndim == 1 else self.symbols.shape[1]
        if not self.size:
            raise InputError(_WRONG_SYMBOLS)
        self.is_plain = self.symbols.dtype.kind in "iu" and np.array_equal(self.symbols, np.arange(self.size))
        self._plain_places = np.append(np.arange(self.size), MISSING)
        if not self.is_plain and len(self._places) < self.size:
            raise InputError("symbols lists a symbol twice")

    @classmethod
    def of(cls, data: Sequences) -> "Alphabet":
        """The symbols in the data, sorted."""
        found = _distinct_rows(data)[0]
        _require_symbols(data, found)
        whole = [symbol for symbol in found if None not in _cells(symbol)]
        if not whole:
            raise InputError("X has no symbols: every row has a missing cell")
        return cls(whole)

    @cached_property
    def _places(self) -> dict[Any, int]:
        symbols: Any = self.symbols.tolist()
        return dict(zip(symbols if self.width == 1 else map(tuple, symbols), range(self.size), strict=True))

    @cached_property
    def spelling(self) -> Spelling:
        """The shapes and endings of the symbols, as words."""
        if self.symbols.dtype.kind != "U":
            raise InputError("unseen='spelling' needs one column of words")
        return Spelling(self._places)

    def find(self, data: Sequences, allow_unknown: bool) -> Coded:
        """The rows' kinds and places."""
        require_columns(data, self.width)
        if self.is_plain and not data.levels and data.n_rows >= self.size:
            codes: np.ndarray = data.cells[:, 0]
            if codes.dtype.kind == "i" and codes.view(f"u{codes.itemsize}").max() < self.size:
                return Coded(codes, self._plain_places)
            codes = np.empty(data.n_rows, np.int32)
            if transpose.to_codes(flat(data.values), self.size, codes):
                return Coded(codes, self._plain_places)
        found, codes = _distinct_rows(data)
        place_of = self._places.get
        places, partial = np.array([place_of(symbol, UNKNOWN) for symbol in found]), {}
        for kind in np.flatnonzero(places < 0).tolist():
            cells = _cells(found[kind])
            if all(cell is None for cell in cells):
                places[kind] = MISSING
            elif self.width == 1:  # a column of words may reach us as numbers if this part of it has only numerals
                places[kind] = UNKNOWN if isinstance(cells[0], str) else place_of(str(cells[0]), UNKNOWN)
            elif None in cells:  # one that matches no symbol says nothing; training data can hold such a row too
                places[kind] = MISSING
                if len(matches := self._matches(cells)):
                    partial[kind] = matches
        if (unknown := places == UNKNOWN).any():
            if not allow_unknown:
                row = int(unknown[codes].argmax())
                raise UnknownSymbolError(
                    f"{data.locate(row)} holds the symbol {found[codes[row]]!r}, which is not among the model's "
                    f"{self.size:,}; Categorical(unseen='share') allows for new ones"
                )
            _require_symbols(data, found)
        if not partial:
            return Coded(codes, places, found)
        kinds = np.repeat(list(partial), [len(matches) for matches in partial.values()])
        return Coded(codes, places, found, (kinds, np.concatenate(list(partial.values()))))

    def _matches(self, cells: tuple[Any, ...]) -> np.ndarray:
        agree = [self.symbols[:, column] == cell for column, cell in enumerate(cells) if cell is not None]
        return np.flatnonzero(np.all(agree, axis=0))


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, NaN last, and each value's int32 place among them. Whole numbers need no sort."""
    if len(values) > _FEW_ROWS:
        low, high = np.floor(np.fmin.reduce(values)), np.fmax.reduce(values)
        codes: np.ndarray = np.empty(len(values), np.int32)
        if low + min(16 * len(values), 2**30) > high and transpose.to_codes(
            flat(values - low), span := int(high - low) + 1, codes
        ):
            present = np.zeros(span + 1, bool)
            present[codes] = True
            found = np.flatnonzero(present)
            return np.where(found < span, found + low, np.nan), (np.cumsum(present, dtype=np.int32) - 1).take(codes)
    if len(values) == 1:
        return values, np.zeros(1, np.int32)
    found, codes = np.unique(values, return_inverse=True)
    return found, codes.astype(np.int32)


def _distinct_rows(data: Sequences) -> tuple[list[Any], np.ndarray]:
    """The distinct symbols in order, with None for a missing cell, and each row's place among them."""
    values, codes = distinct(data.values[:, 0])
    if data.values.shape[1] == 1:
        return _read(values, data.levels.get(0)), codes
    for column in data.values.T[1:]:
        values, more = distinct(column)
        values, codes = distinct(codes * float(len(values)) + more)
    examples = np.empty(len(values), np.int64)
    examples[codes] = np.arange(len(codes))
    columns = (_read(column, data.levels.get(index)) for index, column in enumerate(data.values[examples].T))
    return list(zip(*columns, strict=True)), codes


def _read(values: np.ndarray, words: np.ndarray | None) -> list[Any]:
    if words is None:
        return [None if x != x else int(x) if x.is_integer() and abs(x) <= 2**53 else x for x in values.tolist()]
    missing = np.isnan(values)
    read = words[np.where(missing, 0, values).astype(np.intp)].astype(object)
    read[missing] = None
    return list(read.tolist())


def _cells(symbol: Any) -> tuple[Any, ...]:
    return symbol if isinstance(symbol, tuple) else (symbol,)


def _require_symbols(data: Sequences, found: list[Any]) -> None:
    if len(data.levels) < data.values.shape[1] and any(type(x) is float for each in found for x in _cells(each)):
        whole = (data.values == np.floor(data.values)) & (np.abs(data.values) <= 2**53)
        require_support(data, whole | np.isnan(data.values), "a symbol is a string, or an integer of up to 15 digits")


def _as_array(symbols: Any) -> np.ndarray:
    """Integers or strings as a plain array, and tuples as the rows of an array of objects."""
    cells = np.array(symbols.tolist() if isinstance(symbols, np.ndarray) else list(symbols), dtype=object)
    if cells.ndim not in (1, 2) or not all(
        issubclass(kind, str | Integral | np.bool_) for kind in set(map(type, cells.flat))
    ):
        raise InputError(_WRONG_SYMBOLS)
    return cells if cells.ndim == 2 and cells.shape[1] > 1 else np.array(cells.ravel().tolist())
