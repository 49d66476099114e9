"""A file's rows, with their line numbers for error messages."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.names import find_columns, listed, numbered, quoted

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


@dataclass
class Table:
    """The rows of one file, or of several one below the other."""

    frame: pl.DataFrame
    lines: np.ndarray | None = None  # each row's line in its file, from 1, if the file has lines
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))  # rows that begin a sequence
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    file_starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    locate: Callable[[int], str] | None = None  # replaces `place` for rows taken from anywhere in a scan
    date_order: str | None = None  # which field of its dates comes first, once that is settled
    is_partitioned: bool = False  # whether its files are parts of one table, with keys in the names of their folders

    @property
    def is_headerless(self) -> bool:
        """Whether the columns have only their numbers for names."""
        return self.frame.columns == numbered(self.frame.width)

    @property
    def is_bare_matrix(self) -> bool:
        """Whether it holds numbers and nothing else, so that nothing shows which way its time runs."""
        return self.is_headerless and all(dtype.is_numeric() for dtype in self.frame.dtypes)

    def file_of(self, rows: np.ndarray | int) -> np.ndarray:
        """The index of the file that each row came from."""
        return np.asarray(np.searchsorted(self.file_starts, rows, side="right") - 1)

    def place(self, row: int) -> str:
        """A row in words, as the person would find it."""
        if self.locate is not None:
            return self.locate(row)
        file = int(self.file_of(row))
        place = f"row {row - self.file_starts[file]}" if self.lines is None else f"line {self.lines[row]}"
        return f"{place} of {self.files[file]!r}" if len(self.files) > 1 else place

    def require(self, holds: pl.Series, fault: str, rows: np.ndarray | None = None) -> None:
        """Refuse the first row where `holds` is false. `rows` are the rows that it is about, if not all in order."""
        if not holds.all():
            row = (~holds).arg_max() or 0
            raise InputError(f"{self.place(row if rows is None else int(rows[row]))} {fault}")


def first_absent(column: pl.Series) -> int | None:
    """The first row without a usable value in a column of keys or times, if there is one."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise InputError(f"column {quoted(column.name)} holds {column.dtype} values, which have no order")
    absent = ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()
    return absent.arg_max() if absent.any() else None


def concatenate(tables: list[pl.DataFrame], sources: list[str]) -> pl.DataFrame:
    """Tables with the same columns, in any order, one below the other."""
    names = tables[0].columns
    aligned = []
    for table, source in zip(tables, sources, strict=True):
        if table.columns != names:
            try:
                own = find_columns(names, table.columns)
            except InputError:
                own = []
            if len(own) != table.width:
                raise InputError(
                    f"{source} has the columns {listed(table.columns)}, but {sources[0]} has {listed(names)}"
                )
            table = pl.DataFrame({name: table[found] for name, found in zip(names, own, strict=True)})
        aligned.append(table)
    for name, *dtypes in zip(names, *(table.dtypes for table in aligned), strict=True):
        if any(dtype.is_temporal() for dtype in dtypes) and any(dtype.is_numeric() for dtype in dtypes):
            source = sources[[dtype.is_numeric() for dtype in dtypes].index(True)]  # Polars would make numbers of all
            raise InputError(f"column {quoted(name)} holds numbers in {source}, and dates or times elsewhere")
    try:
        return pl.concat(aligned, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"a column has different types in different sequences: {error}") from error
