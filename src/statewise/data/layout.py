"""Where each stacked row lies: in its sequence, in time, and in what the caller gave."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.data.stack import Stack, running_offsets
from statewise.errors import InputError
from statewise.names import quoted

if TYPE_CHECKING:
    import polars as pl


class Layout(Stack):
    """The part of `Sequences` that does not depend on what the cells hold."""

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
    def time_step(self) -> Any:
        """The typical time from a row to the next, as a number or a timedelta; None if there is no time."""
        if self.time is None:
            return None
        from statewise.data.clock import time_step

        return time_step(self.time, self.offsets)

    def time_spans(self, starts: Any, ends: Any) -> pl.DataFrame:
        """`start_time`, `end_time` and `duration` of the stacked rows from each start to its exclusive end.

        A stretch ends when the next row begins, or one typical step after the last row of its sequence.
        """
        if self.time is None:
            raise InputError("the data has no time column")
        from statewise.data.clock import time_spans

        return time_spans(self.time, self.offsets, np.asarray(starts, np.int64), np.asarray(ends, np.int64))

    def restore(self, per_row: np.ndarray) -> Any:
        """A stacked result with one entry per row, in the shape and the row order in which the data came."""
        if self.positions is not None:
            per_row = per_row[self.caller_order]
        if self.form == "list":
            return [per_row[start:end] for start, end in pairwise(running_offsets(self.part_lengths).tolist())]
        if self.form == "3-D":
            return per_row.reshape(len(self), self.n_rows // len(self), *per_row.shape[1:])
        return per_row

    def locate(self, row: int, column: int | None = None) -> str:
        """A stacked row, and a column of it, in words. Counts start at 0."""
        index = int(np.searchsorted(self.offsets, row, side="right")) - 1
        place = f"sequence {index}, row {row - self.offsets[index]}"
        if column is not None:
            place += f", column {column if self.columns is None else quoted(self.columns[column])}"
        details = [] if self.names is None else [f"in {quoted(self.names[index])}"]
        if self.time is not None:
            details.append(f"at time {self.time[int(row)]}")
        return f"{place} ({' '.join(details)})" if details else place
