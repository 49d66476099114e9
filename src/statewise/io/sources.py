"""Paths to files, and their tables one below the other."""

import glob
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.cleaning import clean
from statewise.io.formats import from_array, parse
from statewise.io.options import Dialect, Paths, option
from statewise.io.table import Table, concatenate
from statewise.limits import check_memory, refuse_polars_after_fork
from statewise.names import Names, folded, listed, name_list, quoted

DATA_FILE = re.compile(r"[^.~_].*\.(csv|tsv|txt|dat|parquet|xls[xmb]?|ods|jsonl?|ndjson|np[yz]|mat|wav)(\.gz)?", re.I)
_ABOUT_THE_DATA = re.compile(r"readme|licen[cs]e", re.I)
_BLOCK = 1 << 25  # bytes unpacked between checks of the memory
_COPIES = 4  # bytes of memory per byte of file: the file, its text, the table and the values


def load(path: Paths, dialect: Dialect, by: Names = None) -> Table:
    """The cleaned table in a file or on standard input, or those of a folder or pattern one below the other.

    Cells that differ in a column of `by` stay different, even if they spell one number.
    """
    refuse_polars_after_fork()
    paths = find_paths(path)
    keys = set(map(folded, name_list(by)))
    tables = [_load_file(file, dialect, keys) for file in paths]
    files, is_partitioned = short_names(paths), bool(partitions(paths[0], keys))
    starts = np.cumsum([0, *(table.frame.height for table in tables[:-1])])
    lines = [table.lines for table in tables if table.lines is not None]
    return Table(
        concatenate([table.frame for table in tables], [quoted(file) for file in files]),
        np.concatenate(lines) if len(lines) == len(tables) else None,
        starts[:1]
        if is_partitioned
        else np.concatenate([table.starts + start for table, start in zip(tables, starts, strict=True)]),
        _merged_notes(tables, files),
        files,
        starts,
        is_partitioned=is_partitioned,
    )


def _merged_notes(tables: list[Table], files: list[str]) -> list[str]:
    noted: dict[str, list[str]] = {}
    for table, file in zip(tables, files, strict=True):
        for note in table.notes:
            noted.setdefault(note, []).append(file)
    notes = [note if len(where) == len(files) else f"{listed(where)}: {note}" for note, where in noted.items()]
    return notes if len(files) == 1 else [f"Read {len(files):,} files: {listed(files)}.", *notes]


def find_paths(path: Paths) -> list[str]:
    """The distinct files that a path, a folder, a pattern or a list of them stand for, in order."""
    given: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError(f"path must name a file, a folder or a pattern, or list some, not be a {type(path).__name__}")
    return list(dict.fromkeys(file for each in given for file in expand(os.fspath(each))))


def short_names(paths: list[str]) -> list[str]:
    """Paths relative to the deepest folder that holds them all."""
    try:
        folder = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    except ValueError:  # on different drives
        return list(map(os.path.abspath, paths))
    return [os.path.relpath(path, folder) for path in paths]


def partitions(path: str, keys: Collection[str]) -> dict[str, str | int]:
    """The values of those `keys` that stand in the names of a file's folders, as in Hive's `unit=7/part-0.parquet`."""
    pairs = (unquote(part).partition("=") for part in Path(path).absolute().parent.parts if "=" in part)
    found = {name: value for name, _, value in pairs if folded(name) in map(folded, keys)}
    return {name: int(value) if re.fullmatch("0|-?[1-9][0-9]{0,17}", value) else value for name, value in found.items()}


def expand(path: str) -> list[str]:
    """The files that a path, a folder or a pattern stands for, in natural order."""
    path = os.path.expanduser(path)
    if path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        return [path]
    if os.path.isdir(path):
        found = _data_files(Path(path), "*") or _data_files(Path(path), "**/*")
    else:
        found = [file for file in glob.glob(path, recursive=True) if os.path.isfile(file)]
    if not found:
        cause = "the folder holds no data files" if os.path.isdir(path) else "no such file or folder"
        raise InputError(f"{path!r}: {cause}")
    return sorted(found, key=_natural_order)


def _data_files(folder: Path, pattern: str) -> list[str]:
    files = (file for file in folder.glob(pattern) if DATA_FILE.fullmatch(file.name) and file.is_file())
    return [str(file) for file in files if not _ABOUT_THE_DATA.match(file.name)]


def _natural_order(path: str) -> tuple[list[int | str], str]:
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"([0-9]+)", path))], path


def _load_file(path: str, dialect: Dialect, keys: Collection[str]) -> Table:
    try:
        table = clean(parse(_content(path), path, dialect, keys), dialect, keys)
        table = _transposed(table) if dialect.transposed else table
        absent = partitions(path, set(keys) - set(map(folded, table.frame.columns)))
        table.frame = table.frame.with_columns(pl.lit(value).alias(name) for name, value in absent.items())
        return table
    except InputError as error:
        raise InputError(f"{'standard input' if path == '-' else repr(path)}: {error}") from error


def _transposed(table: Table) -> Table:
    if not table.is_bare_matrix:
        raise InputError(f"{option('transposed')} is for a table of numbers without a header")
    turned = from_array(table.frame.to_numpy().T)
    turned.notes.append(f"Each line was read as a column, and they are named by number, 1 to {turned.frame.width}.")
    return turned


def _content(path: str) -> bytes:
    try:
        if path != "-":
            check_memory(_COPIES * os.path.getsize(path), "reading the file")
        elif sys.stdin.isatty():
            raise InputError("nothing is piped in")
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if not content.startswith(b"\x1f\x8b"):
            return content
        blocks: list[bytes] = []
        with gzip.open(io.BytesIO(content)) as packed:
            while block := packed.read(_BLOCK):
                check_memory(_COPIES * _BLOCK * len(blocks), "unpacking the file")
                blocks.append(block)
        return b"".join(blocks)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip file is damaged: {error}") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
