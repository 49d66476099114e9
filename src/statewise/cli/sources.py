"""The files that a command reads: several as one data set, and none of them ever written to."""

import fnmatch
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TextIO

import numpy as np

from statewise.data import Sequences, read
from statewise.data.files.assemble import assemble
from statewise.data.files.roles import find_roles
from statewise.data.files.sources import _DATA_FILE, _expand, _load_file, _merged_notes
from statewise.data.files.table import Table
from statewise.data.frames import concatenate
from statewise.data.names import quoted
from statewise.data.options import Dialect
from statewise.data.reader import LONGEST_FILLED_GAP
from statewise.data.stack import running_offsets
from statewise.errors import InputError


def read_all(paths: Sequence[str], **options: Any) -> Sequences:
    """`statewise.read`, for one path or several."""
    if "-" in paths and sys.stdin.isatty():
        raise InputError("- stands for standard input, but nothing is piped in")
    if len(paths) == 1:
        return read(paths[0], **options)
    roles = [options.pop(role) for role in ("by", "time", "columns", "ignore", "labels")]
    if (max_gap := options.pop("max_gap", LONGEST_FILLED_GAP)) < 0:
        raise InputError(f"--max-gap must be 0 or more, not {max_gap}")
    dialect = Dialect(**options)
    table = _one_table(list(dict.fromkeys(file for path in paths for file in _expand(path))), dialect)
    return Sequences.of(assemble(table, find_roles(table, *roles), dialect.dayfirst, max_gap))


def _one_table(paths: list[str], dialect: Dialect) -> Table:
    tables = [_load_file(path, dialect) for path in paths]
    folder = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    names = [os.path.relpath(path, folder) for path in paths]
    starts = running_offsets([table.frame.height for table in tables])[:-1]
    lines = [table.lines for table in tables if table.lines is not None]
    frame = concatenate([table.frame for table in tables], list(map(quoted, names)))
    begins = np.concatenate([table.starts + start for table, start in zip(tables, starts, strict=True)])
    numbered = np.concatenate(lines) if len(lines) == len(tables) else None
    return Table(frame, numbered, begins, _merged_notes(tables, names), names, starts)


def protect_inputs(target: str | None, inputs: Sequence[str]) -> None:
    """Refuse to write to `target` (None for standard output) if it is read, or would be when the command is run again."""
    written = _identity(sys.stdout if target is None else target)
    if target is not None:
        if os.path.isdir(target):
            raise InputError(f"cannot write {target!r}: it is a folder")
        if not os.path.isdir(os.path.dirname(os.path.abspath(target))):
            raise InputError(f"cannot write {target!r}: its folder does not exist")
    name = "standard output" if target is None else repr(target)
    for path in inputs:
        if written and any(written == _identity(sys.stdin if file == "-" else file) for file in _files(path)):
            raise InputError(f"{name} is also read, through {path!r}: write somewhere else")
        if target is not None and _would_be_read(target, os.path.expanduser(path)):
            raise InputError(f"{name} would be among the files read through {path!r}: write somewhere else")


def _files(path: str) -> list[str]:
    try:
        return _expand(path)
    except InputError:
        return []  # reading it says why


def _identity(file: str | TextIO) -> tuple[int, int] | None:
    """What an ordinary file has in common under all its paths and links."""
    with suppress(OSError, ValueError):
        status = os.stat(file) if isinstance(file, str) else os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _would_be_read(target: str, path: str) -> bool:
    folder, name = os.path.split(os.path.realpath(target))
    if os.path.isdir(path):
        return folder == os.path.realpath(path) and bool(_DATA_FILE.fullmatch(name))
    pattern_folder, pattern = os.path.split(os.path.realpath(path))
    return path != "-" and folder == pattern_folder and fnmatch.fnmatchcase(name, pattern)
