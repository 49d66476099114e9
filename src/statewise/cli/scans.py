"""What the commands do differently when they read files a piece at a time."""

import sys
from collections.abc import Iterator

from statewise.cli.exports import export
from statewise.cli.messages import note
from statewise.cli.options.output import Destination, Part, write_all
from statewise.data import Sequences
from statewise.errors import InputError
from statewise.out_of_core import Scan, Tables
from statewise.storage import write_atomically

_FIRST_ROWS = 2000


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
