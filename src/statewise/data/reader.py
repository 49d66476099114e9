"""Reading files. Polars and the readers are imported on the first call."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from statewise.data.sequences import Sequences
from statewise.io.options import Dialect, Paths
from statewise.io.sampling import LONGEST_FILLED_GAP
from statewise.names import Names, name_list

if TYPE_CHECKING:
    import polars as pl


def read(
    path: Paths,
    by: Names = None,
    time: str | int | None = None,
    columns: Names = None,
    *,
    ignore: Names = (),
    labels: str | int | None = None,
    gaps: bool = True,
    max_gap: int = LONGEST_FILLED_GAP,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    missing: str | Iterable[str] = (),
    sheet: str | None = None,
    dayfirst: bool | None = None,
    transposed: bool | None = None,
    time_format: str | None = None,
    tags: Names = None,
    step: str | float | timedelta | None = None,
    hold: bool = False,
) -> Sequences:
    """Read a file, a folder or pattern of files (a sequence each), or "-" for standard input.

    The formats are delimited text, Parquet, Excel, JSON, .npy, .npz, .mat and WAV, gzipped or not. Whatever is not
    given is found from the file, and the result's `notes` say what was chosen and why.

    Parameters
    ----------
    path : str, path or list of them
        Files, folders or patterns, or "-" for standard input.
    by : str or list of str, optional
        The columns that tell sequences apart; `()` for none.
    time : str, optional
        The column that orders the rows.
    columns : str or list of str, optional
        The columns to model.
    ignore : str or list of str, optional
        Columns to leave out. They stay in `extra`.
    labels : str, optional
        A column of known states, which stays in `extra`.
    gaps : bool
        Whether outages in time become missing rows or breaks between sequences.
    max_gap : int
        The longest outage, in rows, that is filled with missing rows. A longer one starts a new sequence.
    encoding : str, optional
        The text's encoding, if it is not UTF-8 and has no byte-order mark.
    separator : str, optional
        The character between cells. A space stands for any run of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark.
    header : int, optional
        The line that holds the column names, from 1, or 0 if there is none.
    missing : str or list of str, optional
        Further words or numbers that stand for a missing value.
    sheet : str, optional
        The sheet of a workbook, or the array of a .npz or .mat file.
    dayfirst : bool, optional
        Whether 01/02/2024 is the first of February.
    transposed : bool, optional
        Whether each line of a table of bare numbers is a sensor, and not a time step.
    time_format : str, optional
        A `strftime` pattern such as "%y-%m-%d %H:%M", where the dates are ambiguous or unusual.
    tags : str, optional
        In a long table of times, tags and values, the column of sensor names; `()` if the table is not one.
    step : str, float or timedelta, optional
        Put rows at this even step, such as "10s", each with the mean of its readings. A number is in the time's own
        unit, or in seconds for dates.
    hold : bool
        Whether a reading stands until the next one, however late that comes, as in a log that records only changes.

    Returns
    -------
    Sequences
        Its `values` have the shape (n_rows, n_columns), counting the missing rows that fill gaps.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("log.csv").write_text("time,flow\\n0,1.5\\n1,1.7\\n2,NA\\n4,1.6\\n")
    >>> data = sw.read("log.csv")
    >>> data.columns, data.values[:, 0].tolist()
    (('flow',), [1.5, 1.7, nan, nan, 1.6])
    """
    from statewise.data.assemble import arrange
    from statewise.io.sources import load

    dialect = Dialect(encoding, separator, decimal, header, missing, sheet, dayfirst, transposed, time_format)
    by = None if by is None else name_list(by)
    return arrange(
        load(path, dialect, by),
        path,
        dialect,
        by,
        time,
        columns,
        ignore,
        labels,
        max_gap if gaps else None,
        tags,
        step,
        hold,
    )


def read_table(
    path: Paths,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    missing: str | Iterable[str] = (),
    sheet: str | None = None,
    dayfirst: bool | None = None,
    transposed: bool | None = None,
    time_format: str | None = None,
) -> pl.DataFrame:
    """Read every column of a file as a Polars frame, in the file's own order, with numbers and dates parsed.

    Parameters
    ----------
    path : str, path or list of them
        As for `read`.
    encoding, separator, decimal, header, missing, sheet, dayfirst, transposed, time_format : optional
        As for `read`.

    Returns
    -------
    polars.DataFrame
        One row for each row of data. No row is sorted, and no gap is filled.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("log.csv").write_text("day;flow\\n31.01.2024;1,5\\n")
    >>> from statewise.data import read_table
    >>> read_table("log.csv").rows()
    [(datetime.date(2024, 1, 31), 1.5)]
    """
    import polars as pl

    from statewise.io.sources import load
    from statewise.io.times import fits_format, holds_dates, parse_times, time_column

    dialect = Dialect(encoding, separator, decimal, header, missing, sheet, dayfirst, transposed, time_format)
    table = load(path, dialect)
    parsed = []
    for column in table.frame:
        if time_format is not None and fits_format([column], time_format):
            parsed.append(time_column(table, [column.name], dialect))
        elif column.dtype == pl.String and holds_dates(column):
            parsed.append(parse_times(column, replace(table), dialect))
    return table.frame.with_columns(parsed)
