"""A table's time column, parsed by the rules in `dates`."""

import datetime
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io import dates
from statewise.io.cleaning import is_number, mostly_numbers
from statewise.io.options import Dialect, option
from statewise.io.sampling import TWO_WEEKS, StepCounts
from statewise.io.table import TEXT_TYPES, Table
from statewise.names import quoted, words_of

TimeStep = float | datetime.timedelta
_ISO = r"^\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d[.\d]*$"
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_ENDS_IN_A_CLOCK = r"^[\w/., -]{0,16}\d:[0-5]\d(:[0-5]\d)?([.,]\d+)?( ?[AP]M)?$"
_BARE_CLOCK = r"^([01]\d|2[0-4])[-.]?([0-5]\d)[-.]?([0-5]\d)?$"
_DIGIT_DAY = r"^(\d\d)?\d\d[01]\d[0-3]\d$"
_SAMPLE = 50  # cells that tell what a column holds


def _respelled(text: pl.Series) -> pl.Series:
    for pattern, replacement in dates.RESPELLINGS:
        if text.dtype == pl.String and text.drop_nulls().head(_SAMPLE).str.contains(pattern).any():
            text = text.str.replace(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
    return text


def _mostly(column: pl.Series, pattern: str) -> bool:
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().head(_SAMPLE)
    return 2 * sample.str.contains(pattern).sum() > len(sample)


def holds_dates(column: pl.Series) -> bool:
    """Whether a column holds dates, as such or as text."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime)
    return _mostly(_respelled(column.drop_nulls().head(_SAMPLE)), dates.LOOKS_LIKE_DATE)


def holds_times_of_day(column: pl.Series) -> bool:
    """Whether a column holds clock readings without a date."""
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    return _mostly(_respelled(column.drop_nulls().head(_SAMPLE)), dates.TIME_OF_DAY)


def looks_like_time(column: pl.Series) -> bool:
    """Whether a column holds times in any spelling. Text with groups of digits does, if its name says so."""
    if column.dtype.is_temporal() or holds_dates(column) or holds_times_of_day(column):
        return True
    is_stamp = dates.STAMP_WORD.search(words_of(column.name)) and _mostly(column, r"\d\D+\d")
    return _mostly(column, _ENDS_IN_A_CLOCK) or bool(is_stamp and not mostly_numbers(column))


def holds_bare_dates(column: pl.Series) -> bool:
    """Whether a column holds dates without a clock reading, such as 31.01.2024, or 20240131 under the name "date"."""
    if column.dtype == pl.Datetime:
        return all((cells.dt.truncate("1d") == cells).all() for cells in (column.head(_SAMPLE), column))
    if column.dtype.is_integer():
        return "date" in words_of(column.name).split() and _mostly(column.head(_SAMPLE).cast(pl.String), _DIGIT_DAY)
    if column.dtype != pl.String:
        return column.dtype == pl.Date
    return holds_dates(column) and not (
        _mostly(_respelled(column.head(_SAMPLE)), ":") or column.str.contains(":").any()
    )


def clock_beside_a_date(column: pl.Series) -> pl.Series | None:
    """A column as times of day, if it is one. Under a name such as "time", 10.30.00, 103000 and 1030 are too."""
    if holds_times_of_day(column):
        return column
    if not dates.STAMP_WORD.search(words_of(column.name)) or not (
        column.dtype.is_integer() or column.dtype == pl.String
    ):
        return None
    text = column.cast(pl.String)
    if column.dtype.is_integer():  # less than 100 could as well be hours
        text = text.str.zfill(6 if (column > 2400).any() else 4 if (column >= 100).any() else 1)
    if not text.str.contains(_BARE_CLOCK).all() or text.null_count() == len(text):
        return None
    return text.str.replace(_BARE_CLOCK, "${1}:${2}:${3}").str.strip_suffix(":")


def fits_format(columns: list[pl.Series], time_format: str) -> bool:
    """Whether the first cells of these columns, with spaces between them, are mostly spelled by a pattern."""
    if not all(column.dtype.is_numeric() or column.dtype in TEXT_TYPES for column in columns):
        return False
    cells = _joined([column.drop_nulls().head(_SAMPLE) for column in columns], time_format)
    return 2 * sum(dates.read_formatted(cell, time_format) is not None for cell in cells.drop_nulls()) > len(cells)


def _joined(columns: list[pl.Series], time_format: str) -> pl.Series:
    """Columns as one text. Those that were taken for numbers get back the zeros that they lost."""
    examples = f"{datetime.datetime(2000, 10, 10):{time_format}}".split(" ", len(columns) - 1)
    texts, rows = [], min(map(len, columns))
    for column, example in zip(columns, examples, strict=True):
        text = column.head(rows).cast(pl.String)
        if column.dtype.is_float():
            whole, fraction = text.str.splitn(".", 2).struct.unnest()
            before, _, after = example.partition(".")
            text = whole.str.zfill(len(before)) + "." + fraction.str.pad_end(len(after), "0")
        texts.append(text.str.zfill(len(example)) if column.dtype.is_integer() else text)
    return pl.select(pl.concat_str(texts, separator=" ")).to_series().alias(columns[0].name)


def _by_format(text: pl.Series, time_format: str, table: Table) -> pl.Series:
    """Python defines what a pattern means. Polars is far quicker, and is used where it agrees on the first cells."""
    read, first = partial(dates.read_formatted, time_format=time_format), text.drop_nulls().head(_SAMPLE)
    dtype, times = pl.Datetime("us", "UTC" if "%z" in time_format else None), None
    if "%f" not in (pattern := time_format.replace(".%f", "%.f")):
        with suppress(pl.exceptions.PolarsError):
            times = text.str.to_datetime(pattern, time_unit="us", cache=False)
    if times is None or times.drop_nulls().head(_SAMPLE).to_list() != list(map(read, first)):
        distinct = text.drop_nulls().unique()
        times = text.replace_strict(distinct, pl.Series(list(map(read, distinct)), dtype=dtype), default=None)
    _require_parsed(times, text, table, f"does not fit the {option('time_format')} {time_format!r}")
    if not dates.has_date(time_format):
        return times.dt.time()
    return times if re.search("%[HIMSXcf]", time_format) else times.dt.date()


def time_column(table: Table, names: list[str], dialect: Dialect) -> pl.Series:
    """The time in one column, in a date beside a clock, in year, month and so on, or in those that a pattern spans."""
    columns, pattern = [table.frame[name] for name in names], dialect.time_format
    if pattern and not any(column.dtype.is_temporal() for column in columns):
        if len(columns) <= pattern.count(" ") + 1 and (len(columns) == 1 or fits_format(columns, pattern)):
            return _by_format(_joined(columns, pattern), pattern, table)
        columns[0] = _by_format(_joined(columns[:1], pattern), pattern, table)
    if len(names) == 2 and holds_bare_dates(columns[0]) and (reading := clock_beside_a_date(columns[1])) is not None:
        columns[1] = reading
        if not (columns[0].dtype.is_temporal() or reading.dtype.is_temporal() or _mostly(reading, dates.STOPWATCH)):
            return parse_times(
                columns[0].cast(pl.String) + " " + reading, table, dialect
            )  # the clock helps to read the date
    elif len(names) > 1 and columns[0].dtype.is_integer():
        text = table.frame[names[0]].cast(pl.String)
        for separator, name in zip("-- ::", names[1:], strict=False):
            text += separator + table.frame[name].cast(pl.String)
        return parse_times(text + {2: "-1", 4: ":0"}.get(len(names), ""), replace(table, date_order="year"))
    time, *clock = (_as_time(column, table, dialect) for column in columns)
    if not clock:
        return time
    halves = pl.DataFrame({"date": time.dt.date(), "clock": clock[0]})
    return halves.select(pl.col("date").dt.combine(pl.col("clock"))).to_series().alias(time.name)


def _as_time(column: pl.Series, table: Table, dialect: Dialect) -> pl.Series:
    if mostly_numbers(column):
        table.require(is_number(column), f"has text among the numbers in column {quoted(column.name)}")
    if column.dtype in TEXT_TYPES:
        return parse_times(column.cast(pl.String), table, dialect)
    if column.dtype.is_temporal():
        return column
    if not column.dtype.is_numeric():
        raise InputError(f"column {quoted(column.name)} holds neither times nor numbers, so it cannot be the time")
    column = column.cast(pl.Int64 if column.dtype.is_integer() else pl.Float64, strict=False)
    if not (numbers := column.drop_nulls().to_numpy()).size:
        return column
    name, least, most = column.name, numbers.min(), numbers.max()
    if dates.are_digit_dates(name, str(least), str(most)):
        digits = column.cast(pl.String) + dates.DIGITS_PADDING[(width := len(str(least))) :]
        times = digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False, cache=False)
        if width == 8 and "dat" in words_of(name):
            _require_parsed(times, column, table)
        if times.null_count() == column.null_count():
            return times if width > 8 else times.dt.date()
    if dates.are_spreadsheet_dates(name, least, most, lambda: StepCounts.of(np.abs(np.diff(numbers))).quantile(0.5)):
        table.notes.append(f"Read the numbers in {quoted(name)} as a spreadsheet's dates.")
        since = (column.cast(pl.Float64) * (dates.DAY / 1000)).round().cast(pl.Int64) * 1000
        return since.cast(pl.Duration("us")) + dates.SPREADSHEET_EPOCH
    return column


def parse_times(text: pl.Series, table: Table | None = None, dialect: Dialect | None = None) -> pl.Series:
    """Text as dates, date-times (in UTC if they state a zone), times of day, or hours that go past a day."""
    table = table or Table(pl.DataFrame())
    if _mostly(text, _ISO):  # the usual spelling, which Polars parses faster by itself
        spelling = f"%Y-%m-%d{'T' if _mostly(text, 'T') else ' '}%H:%M:%S%.f"
        times = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        if times.null_count() == text.null_count():
            return times
    cells, text = text, _respelled(text)
    if _mostly(text, dates.ELAPSED) and text.str.contains(r"d|^(2[5-9]|[3-9]\d|\d{3,}):").any():
        parts = text.str.replace(r",(\d)", ".$1").str.extract_groups(dates.ELAPSED).struct.unnest().cast(pl.Float64)
        days, hours, minutes, seconds = parts
        seconds = ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds.fill_null(0)
        times = (seconds * dates.SECOND).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))
    elif holds_times_of_day(text):
        times = _readings(f"{dates.EPOCH.date()} " + text.str.replace(dates.STOPWATCH, "0:$1"))["day"].dt.time()
    else:
        readings = _readings(text)
        times = readings["day"]
        if not all(times.equals(other) for other in readings.values()):
            table.date_order = table.date_order or _date_order(readings, cells, table, dialect or Dialect())
            times = readings[table.date_order]
        times = times if text.str.contains(":", literal=True).any() else times.dt.date()
    _require_parsed(times, cells, table)
    return times.alias(text.name)


def _date_order(readings: dict[str, pl.Series], text: pl.Series, table: Table, dialect: Dialect) -> str:
    """Which field of the dates comes first: of the orders that fit, the one under which the clock runs evenly."""
    unread = {order: times.null_count() for order, times in readings.items()}
    if dialect.dayfirst is not None:
        return "day" if dialect.dayfirst else min(("month", "year"), key=unread.__getitem__)
    orders = [order for order in readings if unread[order] == min(unread.values())]
    if len(orders) == 1 or unread[orders[0]] > text.null_count():
        return orders[0]
    orders = dates.evenest({order: ticks_of(readings[order].drop_nulls()) for order in orders})
    if dialect.usual_order in orders:
        return dialect.usual_order
    unheard_of = {"month": r"^\d+\.", "year": r"^\d+\W+[A-Za-z]{3}"}  # 01.31.2024 and 24-Jan-31
    orders = [order for order in orders if not _mostly(text, unheard_of.get(order, "^$"))] or orders
    for other in orders[1:]:
        if (differs := readings[orders[0]] != readings[other]).any():
            row = differs.arg_max() or 0
            raise InputError(
                f"{quoted(text[row])} in {table.place(row)}, column {quoted(text.name)}, could have the "
                f"{' or the '.join(orders)} first: set {option('dayfirst')} for the day, dayfirst=False (--no-dayfirst) "
                f"for the month, or {option('time_format')} to a pattern such as '%y-%m-%d %H:%M' for the year"
            )
    return orders[0]


def _require_parsed(times: pl.Series, cells: pl.Series, table: Table, fault: str | None = None) -> None:
    if times.null_count() > cells.null_count():
        row = (times.is_null() & cells.is_not_null()).arg_max() or 0
        fault = fault or (
            f"is not a date or a time: correct it, give its pattern with {option('time_format')}, such as "
            f"'%d.%m.%Y %H:%M', or leave the column out with {option('ignore')}"
        )
        raise InputError(f"{quoted(cells[row])} in {table.place(row)}, column {quoted(cells.name)}, {fault}")


def _readings(text: pl.Series) -> dict[str, pl.Series]:
    """Date-times in each order of the fields: `dates.read_stamp` on each distinct part."""
    head, tail = text.str.splitn(":", 2).struct.unnest()
    suffix = tail.str.strip_chars_start(dates.CLOCK_FIGURES)
    clock = pl.select(pl.lit(tail).str.strip_suffix(pl.lit(suffix))).to_series().fill_null("0")
    figures, fraction = clock.str.replace(",", ".", literal=True).str.splitn(".", 2).struct.unnest()
    minutes = {each: dates.read_minutes(each) for each in figures.unique()}
    past = figures.replace_strict(minutes, return_dtype=pl.Int64)
    past += fraction.fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    is_zoned = suffix.str.contains(f"{dates.ZONE}$").fill_null(False)
    zone = "UTC" if _mostly(text, f":.*{dates.ZONE}$") else None
    hours = (head + (":" + suffix).fill_null("")).set(is_zoned != bool(zone), None)  # local times cannot mix with zoned
    distinct = hours.drop_nulls().unique()
    found = pl.DataFrame(list(map(dates.read_hour, distinct)), dict.fromkeys(dates.ORDERS, pl.Int64), orient="row")
    starts = (hours.replace_strict(distinct, each, default=None, return_dtype=pl.Int64) for each in found)
    return {
        order: (start + past).cast(pl.Datetime("us", zone)) for order, start in zip(dates.ORDERS, starts, strict=True)
    }


def ticks_of(time: pl.Series) -> np.ndarray:
    """Times as int64 or float64, in their own unit."""
    return time.cast(pl.Int64 if time.dtype.is_integer() or time.dtype.is_temporal() else pl.Float64).to_numpy()


def ticks_in_a_day(dtype: pl.DataType) -> float | None:
    """None unless the type is one of dates."""
    if isinstance(dtype, pl.Datetime):
        return 86_400 * _PER_SECOND[dtype.time_unit]
    return 1 if dtype == pl.Date else None


def weekend_share(time: pl.Series) -> float:
    """The share of rows on Saturdays and Sundays; 1 if it cannot be told."""
    if ticks_in_a_day(time.dtype) is None or len(time) < TWO_WEEKS:  # fewer rows may miss a weekend by chance
        return 1
    return int((time.dt.weekday() > 5).sum()) / len(time)


def as_time_step(ticks: float | None, dtype: pl.DataType) -> TimeStep | None:
    """A number of ticks as a timedelta for a type of dates or times, else as a number."""
    if ticks is None:
        return None
    if dtype == pl.Date:
        return datetime.timedelta(days=ticks)
    if dtype.is_temporal():
        return datetime.timedelta(seconds=ticks / _PER_SECOND[getattr(dtype, "time_unit", "ns")])
    return ticks if isinstance(ticks, int) else float(f"{ticks:.10g}")  # without the rounding of a subtraction
