"""`Sequences`: the one form in which every model sees its data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from statewise.data.cells import Levels
from statewise.data.labels import align_labels
from statewise.data.per_sequence import PerSequence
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
from statewise.validation import Lengths

if TYPE_CHECKING:
    import polars as pl

    from statewise.io.times import TimeStep

_FIELDS = tuple(field.name for field in fields(Stack))
_READABLE = frozenset(map(np.dtype, ["float32", "int64", "int32"]))  # what kernels take beside float64


class Frame(Protocol):
    """A data frame of any library that Narwhals supports, such as Polars, pandas or PyArrow."""

    @property
    def columns(self) -> object:
        """Its columns, in whatever form the library gives them."""


Data: TypeAlias = ArrayLike | Frame | Sequence[object]  # any X; `Sequences` counts as a `Frame`
Labels: TypeAlias = ArrayLike | Frame | Sequence[object]  # any y: labels per row or per sequence, or a column's name


class Sequences(Stack):
    """Sequences of rows, stacked in time order: the form in which every model sees its data.

    Groups keep their order if the rows of each lie together, and are otherwise sorted by key. No gap is filled.

    Parameters
    ----------
    data : array, frame or series, or a list of them
        An array has the shape (n_rows,), (n_rows, n_columns) or (n_sequences, n_rows, n_columns).
    by : str or list of str, optional
        The columns of a frame that tell sequences apart.
    time : str, optional
        The column of a frame that orders the rows.
    columns : str or list of str, optional
        The columns of a frame to model; by default all those without another role. For an array, names to give.
    lengths : array-like of shape (n_sequences,), optional
        Divides stacked rows into sequences.
    ignore : str or list of str, optional
        Columns of a frame to leave out. They stay in `extra`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        float64, with NaN where missing. It may share memory with `data`: never write to it.
    offsets : ndarray of shape (n_sequences + 1,)
        The row at which each sequence begins, then the number of rows.
    levels : dict of int to ndarray
        For each text column's index, the sorted symbols that its values are codes for.
    columns : tuple of str or None
        The column names.
    names : list or None
        The key or file of each sequence.
    time : polars.Series or None
        Each row's time.
    extra : polars.DataFrame or None
        The source's other columns, in stacked order.
    notes : list of str
        What was decided while reading a file.

    Examples
    --------
    >>> frame = pl.DataFrame({"unit": [2, 1, 1], "cycle": [1, 2, 1], "heat": [5.0, 2.0, 1.0]})
    >>> units = sw.Sequences(frame, by="unit", time="cycle")
    >>> units.names, units.lengths.tolist(), units[1].tolist()
    ([2, 1], [1, 2], [[1.0], [2.0]])
    """

    def __init__(
        self,
        data: Data,
        by: Names = None,
        time: str | int | None = None,
        columns: Names = None,
        *,
        lengths: Lengths = None,
        ignore: Names = (),
    ) -> None:
        if _holds_frames(data):
            from statewise.data.frames import stack_frames

            self._copy_fields(stack_frames(data, by, time, columns, lengths, ignore))
            return
        if by is not None or time is not None or name_list(ignore):
            raise InputError(f"by, time and ignore name columns of a frame, but the data is a {type(data).__name__}")
        source = as_sequences(data, lengths)
        if columns is not None:
            source = source.select(columns) if source.columns else source._named(name_list(columns))
        self._copy_fields(source._changed())

    @classmethod
    def of(cls, stack: Stack) -> Sequences:
        """Wrap fields that are already checked.

        Parameters
        ----------
        stack : Stack
            The fields, which are shared and not copied.

        Returns
        -------
        Sequences
            The same rows.
        """
        sequences = cls.__new__(cls)
        sequences._copy_fields(stack)
        return sequences

    @classmethod
    def stacked(
        cls, values: np.ndarray, lengths: Lengths = None, columns: Names = None, levels: Levels | None = None
    ) -> Sequences:
        """Wrap stacked numbers without checking them.

        Parameters
        ----------
        values : ndarray of shape (n_rows,) or (n_rows, n_columns)
            The rows of all sequences.
        lengths : array-like of shape (n_sequences,), optional
            The rows in each sequence; by default there is one sequence.
        columns : list of str, optional
            The column names.
        levels : dict of int to ndarray, optional
            The symbols of each text column.

        Returns
        -------
        Sequences
            The same rows.
        """
        offsets = running_offsets([len(values)] if lengths is None else lengths)
        return cls.of(Stack(_matrix(values), offsets, dict(levels or {}), columns=tuple(name_list(columns)) or None))

    def _copy_fields(self, stack: Stack) -> None:
        vars(self).update(vars(stack))

    def _changed(self, **changes: Any) -> Sequences:
        kept = {name: getattr(self, name) for name in _FIELDS if name not in changes}
        return Sequences.of(Stack(**{**kept, "notes": list(self.notes), **changes}))

    def _named(self, names: list[str]) -> Sequences:
        if len(names) != self.n_columns:
            raise InputError(f"columns has {len(names)} names, but the data has {self.n_columns} columns")
        require_distinct(names, "columns")
        return self._changed(columns=tuple(names))

    @property
    def lengths(self) -> np.ndarray:
        """The number of rows in each sequence."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def n_rows(self) -> int:
        """The number of rows in all sequences together."""
        return len(self.cells)

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return int(self.cells.shape[1])

    @property
    def cells(self) -> np.ndarray:
        """`values`, or the same numbers as the integers or float32 that they came as, which spares a copy."""
        return self.values

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def caller_order(self) -> np.ndarray | None:
        """The stacked row for each of the caller's rows, or None if the two orders are the same."""
        if self.positions is None:
            return None
        keys = np.sort(self.positions.astype(np.int64) * self.n_rows + np.arange(self.n_rows))  # a quick stable argsort
        return np.asarray(keys[keys.searchsorted(0) :] % self.n_rows)

    @property
    def part_lengths(self) -> np.ndarray:
        """The number of rows in each frame or array that the caller gave."""
        given = self.n_rows if self.positions is None else np.count_nonzero(self.positions >= 0)
        if self.form == "stacked":
            return np.array([given])
        return self.lengths if self.part_starts is None else np.diff(self.part_starts, append=given)

    @property
    def rows_before(self) -> np.ndarray:
        """For each stacked row, and for the end, how many come before it that do not just fill a gap."""
        return np.arange(self.n_rows + 1) if self.positions is None else np.append(0, np.cumsum(self.positions >= 0))

    @property
    def source_rows(self) -> np.ndarray:
        """Each stacked row's number, from 0, in the frame, array or file that it came from; -1 if it fills a gap."""
        rows = np.arange(self.n_rows) if self.positions is None else self.positions
        if self.part_starts is None and self.form == "stacked":
            return rows
        starts = self.offsets[:-1] if self.part_starts is None else self.part_starts
        return np.where(rows < 0, -1, rows - starts[np.searchsorted(starts, rows, side="right") - 1])

    @property
    def time_step(self) -> TimeStep | None:
        """The typical time from a row to the next, as a number or a timedelta; None if there is no time."""
        if self.time is None:
            return None
        from statewise.data.clock import time_step

        return time_step(self.time, self.offsets)

    def time_spans(self, starts: ArrayLike, ends: ArrayLike) -> pl.DataFrame:
        """Express ranges of stacked rows in the data's own time.

        A range ends when the next row begins, or one `time_step` after the last row of its sequence.

        Parameters
        ----------
        starts, ends : array-like of shape (n_ranges,)
            The first row of each range, and the row after its last.

        Returns
        -------
        polars.DataFrame
            `start_time`, `end_time` and `duration` for each range.
        """
        if self.time is None:
            raise InputError("the data has no time column")
        from statewise.data.clock import time_spans

        return time_spans(self.time, self.offsets, np.asarray(starts, np.int64), np.asarray(ends, np.int64))

    def restore(self, per_row: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """Put a result per stacked row back in the shape and row order of the input.

        Parameters
        ----------
        per_row : ndarray of shape (n_rows, ...)
            One entry for each stacked row.

        Returns
        -------
        ndarray or list of ndarray
            A list if the input was one. Rows that only fill a gap are left out.
        """
        if self.positions is not None:
            per_row = per_row[self.caller_order]
        if self.form == "list":
            return PerSequence(
                per_row[start:end] for start, end in pairwise(running_offsets(self.part_lengths).tolist())
            )
        if self.form == "3-D":
            return per_row.reshape(len(self), self.n_rows // len(self), *per_row.shape[1:])
        return per_row

    def locate(self, row: int, column: int | None = None) -> str:
        """Describe a row or a cell for an error message.

        Parameters
        ----------
        row : int
            The stacked row, from 0.
        column : int, optional
            The column, from 0.

        Returns
        -------
        str
            Such as "sequence 1, row 4".
        """
        index = int(np.searchsorted(self.offsets, row, side="right")) - 1
        place = f"sequence {index}, row {row - self.offsets[index]}"
        if column is not None:
            place += f", column {column if self.columns is None else quoted(self.columns[column])}"
        details = [] if self.names is None else [f"in {quoted(self.names[index])}"]
        if self.time is not None:
            details.append(f"at time {self.time[int(row)]}")
        return f"{place} ({' '.join(details)})" if details else place

    def __getitem__(self, index: int) -> np.ndarray:
        if isinstance(index, slice | list | np.ndarray):
            raise TypeError("an index gives one sequence; take(indices) gives several")
        index = range(len(self))[index]
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:end] for start, end in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<Sequences: {len(self):,} with {self.n_rows:,} rows, columns {self.columns or self.n_columns}>"

    def align(self, y: Labels) -> np.ndarray:
        """Bring labels into stacked order.

        Parameters
        ----------
        y : array-like, list of them, or str
            A label per row in the shape of the input, a label per sequence, or the name of a column in `extra`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Numeric if all labels are, else objects with None for missing.
        """
        return align_labels(self, y)

    def take(self, indices: ArrayLike | slice) -> Sequences:
        """Choose some of the sequences.

        Parameters
        ----------
        indices : array-like or slice
            Positions, or a boolean mask of shape (n_sequences,).

        Returns
        -------
        Sequences
            A copy of those sequences.
        """
        if not isinstance(indices, slice) and not np.size(indices):
            raise InputError("no sequences were chosen")
        chosen = np.atleast_1d(np.arange(len(self))[indices if isinstance(indices, slice) else np.asarray(indices)])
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
            follows_gap=None
            if self.follows_gap is None
            else self.follows_gap[chosen] & np.append(False, np.diff(chosen) == 1),
        )

    def as_recorded(self) -> Sequences:
        """Undo what reading did about gaps in time, for a model that takes the times into account itself.

        Returns
        -------
        Sequences
            The rows without those that only fill a gap, and with no break at a long gap.
        """
        if self.follows_gap is None and (self.positions is None or self.positions.min() >= 0):
            return self
        kept = np.flatnonzero(np.diff(before := self.rows_before))
        firsts = np.arange(len(self)) if self.follows_gap is None else np.flatnonzero(~self.follows_gap)
        return self._changed(
            values=self.values[kept],
            offsets=before[self.offsets[np.append(firsts, len(self))]],
            names=None if self.names is None else [self.names[index] for index in firsts.tolist()],
            time=None if self.time is None else self.time.gather(kept),
            extra=None if self.extra is None else self.extra[kept],
            positions=None if self.positions is None else self.positions[kept],
            follows_gap=None,
        )

    def select(self, columns: Names) -> Sequences:
        """Choose columns by name, among those modelled and those in `extra`.

        Parameters
        ----------
        columns : str or list of str
            The names, in the order wanted.

        Returns
        -------
        Sequences
            The same rows with those columns.
        """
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
        """Choose columns by position.

        Parameters
        ----------
        places : list of int
            The positions, in the order wanted.
        names : list of str, optional
            New names for them.

        Returns
        -------
        Sequences
            A copy of those columns.
        """
        if names is None and self.columns is not None:
            names = [self.columns[place] for place in places]
        return self._changed(
            values=_matrix(self.cells.take(places, axis=1)),
            levels={index: self.levels[place] for index, place in enumerate(places) if place in self.levels},
            columns=None if names is None else tuple(names),
        )

    def with_values(self, values: np.ndarray, columns: Names = None) -> Sequences:
        """Replace the numbers, and keep the sequences, their times and their order.

        Parameters
        ----------
        values : ndarray of shape (n_rows, n_new_columns)
            The new numbers.
        columns : list of str, optional
            Their names; by default they have none.

        Returns
        -------
        Sequences
            The same rows with the new numbers.
        """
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

    def __init__(self, stack: Stack) -> None:
        self._copy_fields(stack)
        self._cells = stack.values
        del self.values  # uncovers the cached property

    @property
    def cells(self) -> np.ndarray:
        return self._cells

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return converted(self.cells, self.n_columns)[0]


def _from_array(data: np.ndarray, lengths: Lengths) -> Sequences:
    if (
        type(data) is not np.ndarray
        or data.dtype not in _READABLE
        or not (data.flags.c_contiguous and data.flags.aligned)
    ):
        return Sequences.of(stack_array(data, lengths))
    return _Unconverted(stack_array(data, lengths, convert=False))


def as_sequences(X: Data, lengths: Lengths = None, *, symbols: bool = False, columns: Names = None) -> Sequences:
    """Convert any accepted input, without copying or reading a C-contiguous array of the usual types.

    Parameters
    ----------
    X : array, frame, series, list of them, or Sequences
        The data.
    lengths : array-like of shape (n_sequences,), optional
        Divides stacked rows into sequences.
    symbols : bool
        Whether nested plain lists are sequences of symbols.
    columns : list of str, optional
        The names that a model was fitted on. Named data is narrowed to them, and unnamed data is left alone.

    Returns
    -------
    Sequences
        `X` itself, if it needs no change.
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


def _holds_frames(data: object) -> bool:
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
