"""What the commands do differently when they read files a piece at a time."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from statewise.cli.exports import export
from statewise.cli.messages import note
from statewise.cli.options.lists import items, single
from statewise.cli.options.output import Destination, Part, write_all
from statewise.cli.options.reading import Reading
from statewise.data import Sequences
from statewise.data.files.roles import find_roles
from statewise.data.files.table import Table
from statewise.errors import InputError
from statewise.scale import Scan, Tables, scan
from statewise.scale.files import Files
from statewise.storage import write_atomically

_GLIMPSES, _ROWS_IN_GLIMPSE = 20, 2000  # from all over the files, to tell the columns' roles by
_NOT_FOR_SCANS = ("encoding", "separator", "decimal", "missing", "header", "sheet", "dayfirst", "max_gap")


def scan_for(paths: Sequence[str], reading: Reading, model: Any, **options: Any) -> Scan:
    """The scan that the flags describe, after saying what was made of the files."""
    if unusable := [name for name in _NOT_FOR_SCANS if getattr(reading, name) not in (None, ())]:
        raise InputError(f"--{unusable[0].replace('_', '-')} does not apply to files that are read a piece at a time")
    fitted = None if model is None else model.columns_
    wanted = reading.columns_for(fitted, len(fitted)) if fitted else items(reading.columns)
    if fitted and wanted != fitted:
        raise InputError("files that are read a piece at a time must have the columns that the model was fitted on")
    files, labels = Files.at(list(paths)), reading.label_column
    table, by = Table(_glimpse(files)), items(reading.by) if reading.by else None
    roles = find_roles(table, by, single("--time", reading.time), wanted or None, items(reading.ignore), labels)
    note(f"Reading {files.rows:,} rows a piece at a time, as evenly spaced: gaps in time are not filled.", *table.notes)
    time = roles.time[0] if len(roles.time) == 1 else None
    return scan(files.paths, roles.keys, roles.sensors, time=time, labels=labels, **options)


def _glimpse(files: Files) -> pl.DataFrame:
    if files.rows <= _GLIMPSES * _ROWS_IN_GLIMPSE:
        return files.read(0, files.rows, list(files.schema))
    firsts = np.linspace(0, files.rows - _ROWS_IN_GLIMPSE, _GLIMPSES).astype(int).tolist()
    parts = [files.read(first, first + _ROWS_IN_GLIMPSE, list(files.schema)) for first in firsts]
    return pl.concat(parts, how="diagonal_relaxed")


def first_rows(scanned: Scan) -> Sequences:
    """Enough of the data to tell words from numbers."""
    return Sequences(scanned.files.read(0, min(scanned.n_rows, _ROWS_IN_GLIMPSE), scanned.columns))


def write_tables(destination: Destination, tables: Tables) -> None:
    """Write a result that is too long to hold."""
    path, format = destination
    if format in ("table", "json"):
        raise InputError("this result is written a piece at a time: give -o or --format for csv, tsv, jsonl or parquet")
    if path is None:
        tables.write_to(sys.stdout.buffer) if format == "parquet" else write_all(_blocks(tables, format))
        return
    with write_atomically(path) as file:
        tables.write_to(file) if format == "parquet" else file.writelines(_blocks(tables, format))
    note(f"Wrote {path!r}.")


def _blocks(tables: Tables, format: str) -> Iterator[bytes]:
    for number, table in enumerate(tables):
        blocks = export([Part("rows", table)], format)
        if number and format != "jsonl":
            next(blocks)  # the header
        yield from blocks
