"""Parquet files as one table, of which any rows can be read.

What a cell means can depend on the rest of its column, as with 01/02/2024 or 1,234. So each part of such a column is
parsed together with the same example rows from all over the files.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.cleaning import as_symbols, clean, mostly_numbers, refuse_stray_words, stripped, without_fill_values
from statewise.io.formats import scanned_parquet
from statewise.io.options import Dialect, Paths
from statewise.io.sources import find_paths, partitions
from statewise.io.table import TEXT_TYPES, Table
from statewise.io.times import time_column
from statewise.names import is_pattern, listed, quoted

_BLOCKS = 20  # in a sample
_EXAMPLES = 200  # rows that settle how a column is spelled
_DATED = 40_000  # rows that settle the order of a date's fields, which takes runs of them across midnights


@contextmanager
def _opened(path: str, keys: Sequence[str]) -> Iterator[pl.LazyFrame]:
    try:
        with scanned_parquet(path) as table:
            absent = partitions(path, keys).items()
            yield table.with_columns(
                pl.lit(value).alias(name) for name, value in absent if name not in table.collect_schema()
            )
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path!r} cannot be read as Parquet: {str(error).splitlines()[0]}") from error


def column_named(name: str) -> pl.Expr:
    """Polars takes a name such as ^a$ for a pattern, so that one becomes a pattern that matches only itself."""
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern(name) else name)


@dataclass(frozen=True)
class Files:
    """Files one below the other. Rows are numbered through all of them, and file f has those from `offsets[f]` on."""

    paths: list[str]
    offsets: np.ndarray
    schema: dict[str, pl.DataType]  # what each column is read as, whichever file it comes from
    symbols: frozenset[str] = frozenset()  # the text columns that are cleaned as symbols
    numbers: pl.DataFrame | None = None  # example rows of the text columns that are converted to numbers
    keys: Sequence[str] = ()  # columns that may stand in the names of folders, as in unit=7

    @classmethod
    def at(cls, paths: Paths, keys: Sequence[str] = ()) -> "Files":
        """Read the files' footers."""
        types: dict[str, list[pl.DataType]] = {}
        counts, found = {}, list(dict.fromkeys(map(os.path.abspath, find_paths(paths))))
        for path in found:
            with _opened(path, keys) as table:
                own, count = table.collect_schema(), table.select(pl.len()).collect().item()
            if count:
                counts[path] = count
                if types and set(own) != set(types):
                    first = next(iter(counts))
                    raise InputError(f"{path!r} has the columns {listed([*own])}, but {first!r} has {listed([*types])}")
                for name, dtype in own.items():
                    types.setdefault(name, []).append(dtype)
        if not counts:
            raise InputError(f"{found[0]!r} has no rows")
        schema = {name: _common_type(own) for name, own in types.items()}
        return cls(list(counts), np.cumsum([0, *counts.values()]), schema, keys=keys)

    @property
    def rows(self) -> int:
        """The rows in all the files."""
        return int(self.offsets[-1])

    def file_of(self, rows: int | list[int] | np.ndarray) -> np.ndarray:
        """The index of the file that holds each of these rows."""
        return np.asarray(np.searchsorted(self.offsets, rows, side="right") - 1)

    def holding(self, begin: int, end: int) -> "Files":
        """Only the files that hold these rows, which keep their numbers."""
        first, last = self.file_of([begin, end - 1])
        return replace(self, paths=self.paths[first : last + 1], offsets=self.offsets[first : last + 2])

    def cleaning(self, columns: Sequence[str]) -> "Files":
        """The same files, with any text in these columns read as `statewise.read` reads it."""
        if not (texts := [name for name in columns if self.schema[name] == pl.String and not is_pattern(name)]):
            return self
        examples = self.sample(texts, _EXAMPLES)
        stored, cleaned = examples.frame, clean(examples, Dialect()).frame
        symbols = frozenset(column.name for column in cleaned if column.dtype in (pl.String, pl.Null))
        numbers = [name for name in texts if name not in symbols]
        schema = self.schema | dict.fromkeys(numbers, pl.Float64())
        return replace(self, schema=schema, symbols=symbols, numbers=stored[numbers] if numbers else None)

    def read(self, begin: int, end: int, columns: Sequence[str]) -> pl.DataFrame:
        """These rows and columns."""
        spelled = [] if self.numbers is None or set(columns).isdisjoint(self.numbers.columns) else self.numbers.columns
        frame = self._stored(begin, end, {name: self.schema[name] for name in columns if name not in spelled})
        found = {c.name: as_symbols(stripped(c), Dialect()) if c.name in self.symbols else c for c in frame}
        if self.numbers is not None and spelled:
            table = clean(self.beside(self.numbers, begin, end), Dialect())
            for column in table.frame:
                refuse_stray_words(column, table)
                found[column.name] = column[: end - begin].cast(pl.Float64)
        return pl.DataFrame({name: without_fill_values(found[name]) for name in columns})

    def beside(self, examples: pl.DataFrame, begin: int, end: int) -> Table:
        """These rows as they are stored, followed by example rows of the same columns."""
        frame = pl.concat([self._stored(begin, end, examples.schema), examples])
        return Table(frame, locate=lambda row: self.place(min(begin + row, end - 1)))

    def _stored(self, begin: int, end: int, schema: dict[str, pl.DataType]) -> pl.DataFrame:
        if not schema:
            return pl.DataFrame()
        files, parts = self.holding(begin, end), []
        chosen = [column_named(name).cast(dtype) for name, dtype in schema.items()]
        for path, low, high in zip(files.paths, files.offsets[:-1].tolist(), files.offsets[1:].tolist(), strict=True):
            count = min(end, high) - max(begin, low)
            with _opened(path, self.keys) as table:
                parts.append(table.slice(max(begin - low, 0), count).select(chosen).collect())
            if parts[-1].height != count:
                raise InputError(f"{path!r} has changed since it was scanned")
        return pl.concat(parts)

    def sample(self, columns: Sequence[str], most: int) -> Table:
        """Up to `most` rows, in blocks from all over the files."""
        size, count = (self.rows, 1) if self.rows <= most else (most // _BLOCKS, _BLOCKS)
        firsts = np.linspace(0, self.rows - size, count).astype(np.int64).tolist()
        frame = pl.concat(self.read(first, first + size, columns) for first in firsts)
        return Table(frame, locate=lambda row: self.place(firsts[row // size] + row % size))

    def place(self, row: int) -> str:
        """A row in words, counted from 0 in its file."""
        file = int(self.file_of(row))
        return f"row {row - self.offsets[file]} of {self.paths[file]!r}"


def _common_type(types: list[pl.DataType]) -> pl.DataType:
    """The type that holds all of these. If none does, the first: a column that is never read does no harm."""
    distinct = list(dict.fromkeys(pl.String() if dtype in TEXT_TYPES else dtype for dtype in types))
    with suppress(pl.exceptions.PolarsError):
        return pl.concat([pl.DataFrame(schema={"x": dtype}) for dtype in distinct], how="vertical_relaxed").dtypes[0]
    return distinct[0]


@dataclass(frozen=True)
class Clock:
    """The time column of a scan."""

    examples: pl.DataFrame  # as they are stored
    dtype: pl.DataType  # of the times that they stand for
    dialect: Dialect
    date_order: str | None

    @classmethod
    def of(cls, files: Files, name: str, dialect: Dialect) -> "Clock":
        """The clock in this column."""
        examples = files.sample([name], _EXAMPLES)
        dated = files.sample([name], _DATED) if files.schema[name] == pl.String else replace(examples)
        return cls(examples.frame, _times(dated, dialect).dtype, dialect, dated.date_order)

    def read(self, files: Files, begin: int, end: int) -> pl.Series:
        """The times of these rows, as `statewise.read` gives them."""
        time = _times(replace(files.beside(self.examples, begin, end), date_order=self.date_order), self.dialect)
        if time.dtype != self.dtype:
            raise InputError(
                f"the times in {quoted(time.name)} change their form at or after {files.place(begin)}: "
                "store them as dates or as plain numbers"
            )
        return time[: end - begin]


def _times(table: Table, dialect: Dialect) -> pl.Series:
    column = stripped(table.frame.to_series())
    table.frame = column.to_frame()
    time = time_column(clean(table, Dialect()) if mostly_numbers(column) else table, [column.name], dialect)
    return ((time.to_physical() // 1000).cast(pl.Duration("us")) if time.dtype == pl.Time else time).alias(column.name)
