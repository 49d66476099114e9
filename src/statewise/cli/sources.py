"""The files that a command reads, as one data set."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from statewise.data import Sequences, read
from statewise.data.files.assemble import assemble
from statewise.data.files.roles import find_roles
from statewise.data.files.sources import _expand, _load_file, _merged_notes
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
