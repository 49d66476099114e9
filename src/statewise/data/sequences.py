"""`Sequences`: the one form in which every model sees its data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from statewise.data.cells import Levels
from statewise.data.labels import align_labels
from statewise.data.layout import Layout
from statewise.data.stack import (
    Stack,
    converted,
    is_sequence_like,
    is_tabular,
    require_same_lengths,
    running_offsets,
    stack_array,
    stack_list,
)
from statewise.errors import InputError
from statewise.names import Names, find_columns, name_list, quoted, require_distinct

_FIELDS = tuple(field.name for field in fields(Stack))
_READABLE = frozenset(map(np.dtype, ["float32", "int64", "int32"]))  # what kernels take beside float64


class Sequences(Layout):
    """Sequences of rows, stacked in time order.

    `data` is an array, a frame, a series, or a list of them. For a frame, `by` names the column or columns that tell
    sequences apart, `time` the one that orders their rows, and `columns` those to model (by default all the others,
    less `ignore`). Groups keep their order if the rows of each lie together, and are otherwise sorted by key.
    For an array, `columns` gives its columns names. `lengths` divides stacked rows into sequences.

    Attributes:
        values: (rows, columns) float64, NaN where missing. It may share memory with `data`: never write to it.
        offsets: (sequences + 1,) the row at which each sequence begins, then the number of rows.
        levels: for each text column's index, the sorted symbols that its values are codes for.
        columns, names, time: the column names, the key or file of each sequence and each row's time, or None.
        extra: a Polars frame of the source's other columns in stacked order, or None.
        notes: what was decided while reading a file.
    """

    def __init__(
        self,
        data: Any,
        by: Names = None,
        time: str | int | None = None,
        columns: Names = None,
        *,
        lengths: Any = None,
        ignore: Names = (),
    ) -> None:
        if _holds_frames(data):
            from statewise.data.frames import stack_frames

            vars(self).update(vars(stack_frames(data, by, time, columns, lengths, ignore)))
            return
        if by is not None or time is not None or name_list(ignore):
            raise InputError(f"by, time and ignore name columns of a frame, but the data is a {type(data).__name__}")
        source = as_sequences(data, lengths)
        if columns is not None:
            source = source.select(columns) if source.columns else source._named(name_list(columns))
        vars(self).update(vars(source._changed()))

    @classmethod
    def of(cls, stack: Stack) -> Sequences:
        """Wrap fields that are already checked."""
        sequences = cls.__new__(cls)
        vars(sequences).update(vars(stack))
        return sequences

    @classmethod
    def stacked(
        cls, values: np.ndarray, lengths: Any = None, columns: Names = None, levels: Levels | None = None
    ) -> Sequences:
        """Wrap stacked numbers without checking them."""
        offsets = running_offsets([len(values)] if lengths is None else lengths)
        return cls.of(Stack(_matrix(values), offsets, dict(levels or {}), columns=tuple(name_list(columns)) or None))

    def _changed(self, **changes: Any) -> Sequences:
        kept = {name: getattr(self, name) for name in _FIELDS if name not in changes}
        return Sequences.of(Stack(**{**kept, "notes": list(self.notes), **changes}))

    def _named(self, names: list[str]) -> Sequences:
        if len(names) != self.n_columns:
            raise InputError(f"columns has {len(names)} names, but the data has {self.n_columns} columns")
        require_distinct(names, "columns")
        return self._changed(columns=tuple(names))

    def __getitem__(self, index: int) -> np.ndarray:
        if isinstance(index, slice | list | np.ndarray):
            raise TypeError("an index gives one sequence; take(indices) gives several")
        index = range(len(self))[index]
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:end] for start, end in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<Sequences: {len(self):,} with {self.n_rows:,} rows, columns {self.columns or self.n_columns}>"

    def align(self, y: Any) -> np.ndarray:
        """Labels as one stacked array: numeric if they all are, else objects with None for missing.

        `y` has a label per row in the caller's shape, or one per sequence, or is the name of a column in `extra`.
        """
        return align_labels(self, y)

    def take(self, indices: Any) -> Sequences:
        """Some of the sequences, chosen by positions, a slice or a boolean mask."""
        if not isinstance(indices, slice) and not np.size(indices):
            raise InputError("no sequences were chosen")
        chosen = np.atleast_1d(np.arange(len(self))[indices])
        lengths = self.lengths[chosen]
        offsets = running_offsets(lengths)
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[chosen] - offsets[:-1], lengths)
        keeps_order = self.form == "stacked" and self.positions is not None
        return self._changed(
            values=_matrix(self.cells[rows]),
            offsets=offsets,
            names=None if self.names is None else [self.names[index] for index in chosen.tolist()],
            time=None if self.time is None else self.time.gather(rows),
            extra=None if self.extra is None else self.extra[rows],
            positions=self.positions[rows] if keeps_order and self.positions is not None else None,
            part_starts=self.part_starts if keeps_order else None,
        )

    def select(self, columns: Names) -> Sequences:
        """These columns in this order, found by name among the values and in `extra`."""
        if self.columns is None:
            raise InputError("the data has no column names to choose from")
        if tuple(wanted := name_list(columns)) == self.columns:
            return self
        found = held_columns(self, wanted)
        chosen = self.columns_at([self.columns.index(name) if name in self.columns else 0 for name in found], wanted)
        for index, name in enumerate(found):  # column 0 only holds the place of those from `extra`
            if name not in self.columns:
                from statewise.data.frames import encode_table

                assert self.extra is not None
                chosen.values[:, index : index + 1], levels = encode_table([self.extra[name]])
                chosen.levels.pop(index, None)
                if levels:
                    chosen.levels[index] = levels[0]
        return chosen

    def columns_at(self, places: list[int], names: Sequence[str] | None = None) -> Sequences:
        """A copy of the columns at these positions, under their own names unless `names` gives others."""
        if names is None and self.columns is not None:
            names = [self.columns[place] for place in places]
        return self._changed(
            values=_matrix(self.cells.take(places, axis=1)),
            levels={index: self.levels[place] for index, place in enumerate(places) if place in self.levels},
            columns=None if names is None else tuple(names),
        )

    def with_values(self, values: np.ndarray, columns: Names = None) -> Sequences:
        """The same rows and layout with other numbers, whose columns are unnamed unless `columns` names them."""
        if len(values) != self.n_rows:
            raise InputError(f"values has {len(values)} rows, but the sequences have {self.n_rows}")
        changed = self._changed(values=_matrix(values), levels={}, columns=None)
        return changed if columns is None else changed._named(name_list(columns))

    def require_numbers(self) -> None:
        """Refuse text, naming a cell that is not a number."""
        for column, symbols in self.levels.items():
            codes = self.values[:, column]
            words = [code for code, symbol in enumerate(symbols) if not _reads_as_number(symbol)]
            row = int(np.argmax(np.isin(codes, words) if words else ~np.isnan(codes)))
            if not np.isnan(codes[row]):
                text = quoted(symbols[int(codes[row])])
                raise InputError(f"{self.locate(row, column)} holds the text {text}, where a number belongs")

    def require_finite(self) -> None:
        """Refuse an infinity, naming the first."""
        infinite = np.isinf(self.values)
        if infinite.any():
            row, column = divmod(int(infinite.argmax()), self.n_columns)
            raise InputError(
                f"{self.locate(row, column)} is infinite ({self.values[row, column]}); use NaN for a missing value"
            )


class _Unconverted(Sequences):
    """An array of another type than float64, which is converted only if its `values` are asked for."""

    _cells: np.ndarray

    @property
    def cells(self) -> np.ndarray:
        return self._cells

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return converted(self.cells, self.n_columns)[0]


def _from_array(data: np.ndarray, lengths: Any) -> Sequences:
    if (
        type(data) is not np.ndarray
        or data.dtype not in _READABLE
        or not (data.flags.c_contiguous and data.flags.aligned)
    ):
        return Sequences.of(stack_array(data, lengths))
    sequences = _Unconverted.of(stack_array(data, lengths, convert=False))
    vars(sequences)["_cells"] = vars(sequences).pop("values")
    return sequences


def as_sequences(X: Any, lengths: Any = None, *, symbols: bool = False, columns: Names = None) -> Sequences:
    """Any accepted input as `Sequences`, without copying or reading a C-contiguous array of the usual types.

    `symbols` makes nested plain lists sequences of symbols. `columns` are the names that a model was fitted on: data
    with named columns is narrowed to them, whatever else it holds, and unnamed data is left alone.
    """
    if isinstance(X, np.ndarray) and not (X.ndim == 1 and X.dtype == object and X.size and is_sequence_like(X[0])):
        return _from_array(X, lengths)
    if isinstance(X, Sequences):
        if lengths is not None:
            require_same_lengths(lengths, X.offsets)
        return X if columns is None or X.columns is None else X.select(columns)
    if isinstance(X, np.ndarray):
        X = X.tolist()
    if _holds_frames(X):
        from statewise.data.frames import stack_frames

        stack = stack_frames(X, None, None, None, lengths, (), if_named=columns)
        return as_sequences(Sequences.of(stack), columns=columns)
    if isinstance(X, list | tuple | range):
        return Sequences.of(stack_list(X, lengths, symbols))
    return Sequences.of(stack_array(X, lengths))


def held_columns(data: Sequences, wanted: Names) -> list[str]:
    """The names that `wanted` means, as the data spells them, among its columns and in `extra`."""
    spare = () if data.extra is None else data.extra.columns
    return find_columns(wanted, list(dict.fromkeys([*(data.columns or ()), *spare])))


def _holds_frames(data: Any) -> bool:
    return is_tabular(data[0] if isinstance(data, list | tuple) and data else data)


def _matrix(values: np.ndarray) -> np.ndarray:
    values = np.require(values, np.float64, ("C", "A", "E"))
    return values[:, None] if values.ndim == 1 else values


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
