"""The time column of a scan, read in the same way in every part of the files."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from statewise.errors import InputError
from statewise.io.assemble import as_time
from statewise.io.table import Table
from statewise.names import quoted
from statewise.out_of_core.files import Files

_EXAMPLES = 200


@dataclass(frozen=True)
class Clock:
    """What text or numbers stand for depends on all of their column, so rows are read beside examples from all over."""

    examples: pl.Series  # as they are stored
    dtype: pl.DataType  # of the times that they stand for

    @classmethod
    def of(cls, files: Files, name: str) -> "Clock":
        """The clock in this column."""
        table, rows = files.glimpse([name], _EXAMPLES)
        examples = table.to_series()
        return cls(examples, _parsed(examples, lambda row: files.place(int(rows[row]))).dtype)

    def read(self, files: Files, begin: int, end: int) -> pl.Series:
        """The times of these rows, as `statewise.read` gives them."""
        name = self.examples.name
        stored = files.read(begin, end, [name]).to_series()
        time = _parsed(pl.concat([stored, self.examples]), lambda row: files.place(min(begin + row, end - 1)))
        if time.dtype != self.dtype:
            raise InputError(
                f"the times in {quoted(name)} change their form at or after {files.place(begin)}: "
                "store them as dates or as plain numbers"
            )
        return time[: end - begin].alias(name)


class _Placed(Table):
    """A table whose rows lie anywhere in the files."""

    def __init__(self, column: pl.Series, place: Callable[[int], str]) -> None:
        super().__init__(column.to_frame())
        self._place = place

    def place(self, row: int) -> str:
        return self._place(row)


def _parsed(column: pl.Series, place: Callable[[int], str]) -> pl.Series:
    time = as_time(column, _Placed(column, place), None)
    return (time.to_physical() // 1000).cast(pl.Duration("us")) if time.dtype == pl.Time else time
