"""Reading files. Polars and the readers are imported on the first call."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Unpack

from statewise.data.options import Dialect, FileOptions, option
from statewise.data.pace import LONGEST_FILLED_GAP
from statewise.data.sequences import Sequences
from statewise.errors import InputError
from statewise.names import Names, name_list

if TYPE_CHECKING:
    import polars as pl

    from statewise.io.table import Table

_FEW_COLUMNS = 50  # a table with no more may simply be short


def read(
    path: str | os.PathLike[str] | list[str],
    by: Names = None,
    time: str | int | None = None,
    columns: Names = None,
    *,
    ignore: Names = (),
    labels: str | int | None = None,
    gaps: bool = True,
    max_gap: int = LONGEST_FILLED_GAP,
    **options: Unpack[FileOptions],
) -> Sequences:
    """Read a file, a folder or pattern of files (a sequence each), or "-" for standard input.

    The formats are delimited text, Parquet, Excel, JSON lines, .npy, .npz and WAV, gzipped or not. Whatever is not
    given is found from the file, and the result's `notes` say what was chosen and why.

    Args:
        by: the column or columns that tell sequences apart; `()` for none.
        time: the column that orders the rows.
        columns: the columns to model.
        ignore: columns to leave out. They stay in `extra`.
        labels: a column of known states, which stays in `extra`.
        gaps: whether outages in time become missing rows or breaks between sequences.
        max_gap: the longest outage, in rows, that is filled rather than made a break.
        encoding: the text's encoding, if it is not UTF-8 and has no byte-order mark.
        separator: the character between cells; a space stands for any run of spaces and tabs.
        decimal: the decimal mark, "." or ",".
        header: the line that holds the column names, from 1, or 0 if there is none.
        missing: further words or numbers that stand for a missing value.
        sheet: the sheet of a workbook, or the array of a .npz file.
        dayfirst: whether 01/02/2024 is the first of February.
        transposed: whether each line of a table of bare numbers is a sensor, and not a time step.
    """
    from statewise.io.sources import load

    dialect = Dialect(**options)
    by = None if by is None else name_list(by)
    return arrange(load(path, dialect, by), path, dialect, by, time, columns, ignore, labels, max_gap if gaps else None)


def arrange(
    table: Table,
    path: str | os.PathLike[str] | list[str],
    dialect: Dialect,
    by: Names,
    time: str | int | None,
    columns: Names,
    ignore: Names,
    labels: str | int | None,
    max_gap: int | None,
) -> Sequences:
    """The second half of `read`: the table that was loaded from `path` as sequences."""
    from statewise.io.assemble import assemble
    from statewise.io.roles import find_roles

    require_usable_gap(max_gap)
    rows, width = table.frame.shape
    try:
        is_wide = width > max(rows, _FEW_COLUMNS, 2 * len(name_list(columns)))
        if is_wide and dialect.transposed is None and table.is_bare_matrix:
            raise InputError(
                f"it has {rows:,} row(s) of {width:,} numbers, so it may lie on its side: set {option('transposed')} "
                "if each line is a sensor, or transposed=False (--no-transposed) if each is a time step"
            )
        roles = find_roles(table, by, time, columns, ignore, labels)
        return Sequences.of(assemble(table, roles, dialect.dayfirst, max_gap))
    except InputError as error:
        source = "standard input" if path == "-" else repr(path if isinstance(path, list | tuple) else os.fspath(path))
        raise InputError(f"{source}: {error}") from error


def require_usable_gap(max_gap: int | None) -> None:
    """Refuse a negative `max_gap`."""
    if max_gap is not None and max_gap < 0:
        raise InputError(f"{option('max_gap')} must be 0 or more, not {max_gap}")


def read_table(path: str | os.PathLike[str], **options: Unpack[FileOptions]) -> pl.DataFrame:
    """Every column of what `read` takes as one Polars frame, in the file's own order, with numbers and dates parsed."""
    import polars as pl

    from statewise.data.dates import holds_dates, parse_times
    from statewise.io.sources import load

    dialect = Dialect(**options)
    table = load(path, dialect)
    dates = [column for column in table.frame if column.dtype == pl.String and holds_dates(column)]
    return table.frame.with_columns(parse_times(column, dialect.dayfirst, table.place) for column in dates)
