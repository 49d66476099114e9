"""Parquet files as one table, of which any rows can be read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from statewise.data.frames import TEXT_TYPES
from statewise.data.stack import running_offsets
from statewise.errors import InputError
from statewise.io.sources import expand
from statewise.names import is_pattern, listed

_GLIMPSES = 20


@contextmanager
def _opened(path: str) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{path!r} cannot be read as Parquet: {str(error).splitlines()[0]}") from error


def column_named(name: str) -> pl.Expr:
    """Polars takes a name such as ^a$ for a pattern, so that one becomes a pattern that matches only itself."""
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern(name) else name)


def find_paths(paths: Any) -> list[str]:
    """The files that a path, a folder, a pattern or a list of them stand for, in order."""
    given = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError(f"scan takes a file, a folder, a pattern or a list of them, not {paths!r:.100}")
    return list(dict.fromkeys(os.path.abspath(file) for path in given for file in expand(os.fspath(path))))


@dataclass(frozen=True)
class Files:
    """Files one below the other. Rows are numbered through all of them, and file f has those from `offsets[f]` on."""

    paths: list[str]
    offsets: np.ndarray
    schema: dict[str, Any]  # what each column is read as, whichever file it comes from

    @classmethod
    def at(cls, paths: Any) -> "Files":
        """Read the files' footers."""
        types: dict[str, list[Any]] = {}
        counts, found = {}, find_paths(paths)
        for path in found:
            with _opened(path) as table:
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
        return cls(list(counts), running_offsets(list(counts.values())), schema)

    @property
    def rows(self) -> int:
        """The rows in all the files."""
        return int(self.offsets[-1])

    def file_of(self, rows: Any) -> Any:
        """The index of the file that holds each of these rows."""
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def holding(self, begin: int, end: int) -> "Files":
        """Only the files that hold these rows, which keep their numbers."""
        first, last = self.file_of([begin, end - 1])
        return replace(self, paths=self.paths[first : last + 1], offsets=self.offsets[first : last + 2])

    def read(self, begin: int, end: int, columns: Sequence[str]) -> pl.DataFrame:
        """These rows and columns."""
        files, parts = self.holding(begin, end), []
        chosen = [column_named(name).cast(self.schema[name]) for name in columns]
        for path, low, high in zip(files.paths, files.offsets[:-1].tolist(), files.offsets[1:].tolist(), strict=True):
            count = min(end, high) - max(begin, low)
            with _opened(path) as table:
                parts.append(table.slice(max(begin - low, 0), count).select(chosen).collect())
            if parts[-1].height != count:
                raise InputError(f"{path!r} has changed since it was scanned")
        return pl.concat(parts)

    def glimpse(self, columns: Sequence[str], most: int) -> tuple[pl.DataFrame, np.ndarray]:
        """Up to `most` rows, in blocks from all over the files, and their numbers."""
        if self.rows <= most:
            return self.read(0, self.rows, columns), np.arange(self.rows)
        size = most // _GLIMPSES
        firsts = np.linspace(0, self.rows - size, _GLIMPSES).astype(np.int64)
        table = pl.concat(self.read(first, first + size, columns) for first in firsts.tolist())
        return table, (firsts[:, None] + np.arange(size)).ravel()

    def place(self, row: int) -> str:
        """A row in words, counted from 0 in its file."""
        file = self.file_of(row)
        return f"row {row - self.offsets[file]} of {self.paths[file]!r}"


def _common_type(types: list[Any]) -> Any:
    """The type that holds all of these. If none does, the first: a column that is never read does no harm."""
    distinct = list(dict.fromkeys(pl.String() if dtype in TEXT_TYPES else dtype for dtype in types))
    with suppress(pl.exceptions.PolarsError):
        return pl.concat([pl.DataFrame(schema={"x": dtype}) for dtype in distinct], how="vertical_relaxed").dtypes[0]
    return distinct[0]
