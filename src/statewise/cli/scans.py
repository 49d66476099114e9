"""What the commands do differently when they read files a piece at a time."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from statewise.cli.exports import export
from statewise.cli.messages import note
from statewise.cli.options.lists import items, single
from statewise.cli.options.output import Destination, Part, write_all
from statewise.cli.options.reading import Reading
from statewise.data import Sequences
from statewise.errors import InputError
from statewise.io.cleaning import clean
from statewise.io.options import Dialect
from statewise.io.parquet import Files
from statewise.io.roles import find_roles
from statewise.names import listed
from statewise.out_of_core import Scan, Tables, scan
from statewise.storage import write_atomically

_SAMPLED_ROWS = 40_000  # to tell the columns' roles by
_FIRST_ROWS = 2000
_NOT_FOR_SCANS = ("encoding", "separator", "decimal", "missing", "header", "sheet", "dayfirst", "transposed")


def scan_for(paths: Sequence[str], reading: Reading, model: Any, **options: Any) -> Scan:
    """The scan that the flags describe, after saying what was made of the files."""
    files, labels = Files.at(list(paths)), reading.label_column
    table = files.sample(list(files.schema), _SAMPLED_ROWS)
    reading = reading.as_fitted(model, table.frame.columns)
    reading = reading if items(reading.missing) else replace(reading, missing=())
    if unusable := [name for name in _NOT_FOR_SCANS if getattr(reading, name) not in (None, ())]:
        raise InputError(f"--{unusable[0]} does not apply to files that are read a piece at a time")
    fitted = None if model is None else model.columns_
    wanted = reading.columns_for(fitted, len(fitted)) if fitted else items(reading.columns)
    if fitted and wanted != fitted:
        raise InputError("files that are read a piece at a time must have the columns that the model was fitted on")
    table = clean(table, Dialect())
    roles = find_roles(
        table, reading.keys, single("--time", reading.time), wanted or None, items(reading.ignore), labels
    )
    if len(roles.time) > 1:
        raise InputError(
            f"the time is spread over {listed(roles.time)}, and files that are read a piece at a time need it in one "
            "column: join them, or --ignore them to count the rows as evenly spaced"
        )
    note(f"Reading {files.rows:,} rows a piece at a time.", *table.notes)
    time, longest = next(iter(roles.time), None), reading.longest_gap
    gaps = {"gaps": False} if longest is None else {"max_gap": longest}
    return scan(files.paths, roles.keys, roles.sensors, time=time, labels=labels, **(options | gaps))


def first_rows(scanned: Scan) -> Sequences:
    """Enough of the data to tell words from numbers."""
    return Sequences(scanned.files.read(0, min(scanned.n_rows, _FIRST_ROWS), scanned.columns))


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
