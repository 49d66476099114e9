"""A cleaned table, and the roles of its columns, made into stacked sequences."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from statewise.data.dates import parse_times
from statewise.data.frames import TEXT_TYPES, stack_table
from statewise.data.ordering import owners
from statewise.data.pace import typical_tick
from statewise.data.stack import Stack
from statewise.errors import InputError
from statewise.io.numerals import is_number, mostly_numbers
from statewise.io.roles import Roles
from statewise.io.table import Table
from statewise.io.timeline import follow_time
from statewise.names import folded, quoted

_DAY = 86_400_000_000  # microseconds
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119, counted from the day below
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_LOGGING_INTERVALS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600)  # seconds
_DIGITS_NAMED = {6: "dat|month|period", 8: "dat|day|period|time", 12: "", 14: ""}  # a short date could be a count
_OTHER_UNIT = re.compile(r"sec|milli|min|hour|elapsed|(?<![a-z])([mμun]?s|h)(?![a-z])")


def assemble(table: Table, roles: Roles, dayfirst: bool | None, max_gap: int | None) -> Stack:
    """One sequence per file, group and unbroken stretch of time."""
    frame = table.frame
    for name in roles.keys:
        _require_all(
            frame[name].is_not_null(), table, f"has no value in column {quoted(name)}, which names its sequence"
        )
    for name in roles.sensors:
        if frame[name].dtype.is_float():
            _require_all(~frame[name].is_infinite(), table, f"has an infinite value in column {quoted(name)}")
    stack = stack_table(frame, roles.keys, None, roles.sensors, (), np.append(table.starts, frame.height))
    rows = np.arange(frame.height) if stack.positions is None else stack.positions
    names = stack.names
    if len(table.files) > 1:
        files = [table.files[index] for index in table.file_of(rows[stack.offsets[:-1]]).tolist()]
        names = files if names is None else list(zip(files, names, strict=True))
    stack = replace(stack, names=names, notes=table.notes, part_starts=table.file_starts)
    width = frame.width if table.is_headerless else None
    stack = replace(stack, key_columns=tuple(roles.keys), time_columns=tuple(roles.time), unnamed_width=width)
    if not roles.time:
        return stack
    time = _time_column(table, roles.time, dayfirst)
    time = time if stack.positions is None else time.gather(rows)
    if time.dtype == pl.Time:
        time = _across_midnights(time, stack.offsets)
    if time.has_nulls():
        time = _between_neighbours(time, stack)
    present = time.is_finite().fill_null(False) if time.dtype.is_float() else time.is_not_null()
    _require_all(present, table, f"has no time in column {quoted(time.name)}", rows)
    return follow_time(stack, time, max_gap)


def _require_all(holds: pl.Series, table: Table, fault: str, rows: np.ndarray | None = None) -> None:
    if not holds.all():
        row = (~holds).arg_max() or 0
        raise InputError(f"{table.place(row if rows is None else int(rows[row]))} {fault}")


def _time_column(table: Table, names: list[str], dayfirst: bool | None) -> pl.Series:
    if len(names) > 1 and table.frame[names[0]].dtype.is_integer():
        parts: list[Any] = [table.frame[name].cast(pl.String) for name in names]
        year, month, day, hour, minute, second = parts + ["1", "1", "1", "0", "0", "0"][len(parts) :]
        date = year + "-" + month + "-" + day
        return parse_times(
            date + " " + hour + ":" + minute + ":" + second if len(parts) > 3 else date, place=table.place
        )
    time, *clock = (as_time(table.frame[name], table, dayfirst) for name in names)
    if not clock:
        return time
    halves = pl.DataFrame({"date": time.dt.date(), "clock": clock[0]})
    return halves.select(pl.col("date").dt.combine(pl.col("clock"))).to_series().alias(time.name)


def as_time(column: pl.Series, table: Table, dayfirst: bool | None) -> pl.Series:
    """One column as dates, times or plain numbers."""
    if mostly_numbers(column):
        _require_all(is_number(column), table, f"has text among the numbers in column {quoted(column.name)}")
    if column.dtype in TEXT_TYPES:
        return parse_times(column.cast(pl.String), dayfirst, table.place)
    if column.dtype.is_temporal():
        return column
    if not column.dtype.is_numeric():
        raise InputError(f"column {quoted(column.name)} holds neither times nor numbers, so it cannot be the time")
    if column.dtype.is_integer():
        column = column.cast(pl.Int64, strict=False)  # a narrow type cannot be compared with a date's digits
    if "dat" in folded(column.name) and column.dtype.is_integer() and column.is_between(10_000_101, 29_991_231).all():
        return parse_times(column.cast(pl.String).str.replace(r"(\d{4})(\d\d)", "$1-$2-"), place=table.place)
    if column.dtype.is_integer() and (dates := _dates_in_digits(column)) is not None:
        return dates
    if _holds_spreadsheet_dates(column):
        table.notes.append(f"Read the numbers in {quoted(column.name)} as a spreadsheet's dates.")
        since = (column.cast(pl.Float64) * (_DAY / 1000)).round().cast(pl.Int64) * 1000
        return since.cast(pl.Duration("us")) + _SPREADSHEET_EPOCH
    return column if column.dtype.is_integer() else column.cast(pl.Float64, strict=False)


def _dates_in_digits(column: pl.Series) -> pl.Series | None:
    """Numbers such as 202401, 20240131 or 202401311030 as dates, if all are and the column's name agrees."""
    least, most = str(column.min()), str(column.max())
    if len(least) != len(most) or len(least) not in _DIGITS_NAMED or not "19" <= least <= most < "21":
        return None
    if not re.search(_DIGITS_NAMED[len(least)], folded(column.name)):
        return None
    digits = column.cast(pl.String) + "00000101000000"[len(least) :]
    dates = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False, cache=False)
    if dates.null_count() > column.null_count():
        return None
    return dates if len(least) > 8 else dates.dt.date()


def _holds_spreadsheet_dates(column: pl.Series) -> bool:
    """Seconds since midnight lie in the same range, so the name must say "date", or the step must be a logger's."""
    name = folded(column.name)
    if not column.is_between(*_SPREADSHEET_DAYS).all():
        return False
    if "dat" in name:
        return True
    step = typical_tick(np.abs(np.diff(column.drop_nulls().cast(pl.Float64).to_numpy())))
    if step is None or _OTHER_UNIT.search(name):
        return False
    return bool(np.isclose(step * _DAY / 1e6, _LOGGING_INTERVALS, rtol=0.01).any())


def _across_midnights(clock: pl.Series, offsets: np.ndarray) -> pl.Series:
    """Clock readings as the time since the first midnight: a jump of over half a day crosses into another day."""
    reading = pl.col("reading")
    days = (-reading.forward_fill().diff().fill_null(0) / _DAY).round().cast(pl.Int64).cum_sum()
    table = pl.DataFrame({"reading": clock.cast(pl.Int64) // 1000, "sequence": owners(offsets)})
    since = table.select((reading + (days - days.min()) * _DAY).over("sequence")).to_series()
    return since.cast(pl.Duration("us")).alias(clock.name)


def _between_neighbours(time: pl.Series, stack: Stack) -> pl.Series:
    stack.notes.append(f"{time.null_count():,} row(s) without a time were placed between their neighbours.")
    ticks = time.cast(pl.Int64) if time.dtype.is_temporal() else time
    table = pl.DataFrame({"tick": ticks, "sequence": owners(stack.offsets)})
    guessed = table.select(pl.col("tick").interpolate().over("sequence")).to_series().cast(ticks.dtype, strict=False)
    return time.zip_with(time.is_not_null(), guessed.cast(time.dtype))
