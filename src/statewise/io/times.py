"""A table's time column, parsed by the rules in `dates`."""

import datetime
from collections.abc import Callable

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io import dates
from statewise.io.cleaning import is_number, mostly_numbers
from statewise.io.options import option
from statewise.io.sampling import TWO_WEEKS, StepCounts
from statewise.io.table import TEXT_TYPES, Table
from statewise.names import folded, quoted

TimeStep = float | datetime.timedelta
_ISO = r"^\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d[.\d]*$"
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_SAMPLE = 50  # cells that tell what a column holds


def _mostly(column: pl.Series, pattern: str) -> bool:
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().head(_SAMPLE)
    return 2 * sample.str.contains(pattern).sum() > len(sample)


def holds_dates(column: pl.Series) -> bool:
    """Whether a column holds dates, as such or as text."""
    return column.dtype in (pl.Date, pl.Datetime) or _mostly(column, dates.LOOKS_LIKE_DATE)


def holds_times_of_day(column: pl.Series) -> bool:
    """Whether a column holds clock readings without a date."""
    return column.dtype == pl.Time or _mostly(column, dates.TIME_OF_DAY)


def time_column(table: Table, names: list[str], dayfirst: bool | None) -> pl.Series:
    """The time in one column, in a date beside a clock, or in year, month and so on."""
    if len(names) > 1 and table.frame[names[0]].dtype.is_integer():
        text = table.frame[names[0]].cast(pl.String)
        for separator, name in zip("-- ::", names[1:], strict=False):
            text += separator + table.frame[name].cast(pl.String)
        return parse_times(text + {2: "-1", 4: ":0"}.get(len(names), ""), place=table.place)
    time, *clock = (_as_time(table.frame[name], table, dayfirst) for name in names)
    if not clock:
        return time
    halves = pl.DataFrame({"date": time.dt.date(), "clock": clock[0]})
    return halves.select(pl.col("date").dt.combine(pl.col("clock"))).to_series().alias(time.name)


def _as_time(column: pl.Series, table: Table, dayfirst: bool | None) -> pl.Series:
    if mostly_numbers(column):
        table.require(is_number(column), f"has text among the numbers in column {quoted(column.name)}")
    if column.dtype in TEXT_TYPES:
        return parse_times(column.cast(pl.String), dayfirst, table.place)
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
        if width == 8 and "dat" in folded(name):
            _require_parsed(times, column, table.place)
        if times.null_count() == column.null_count():
            return times if width > 8 else times.dt.date()
    if dates.are_spreadsheet_dates(name, least, most, lambda: StepCounts.of(np.abs(np.diff(numbers))).quantile(0.5)):
        table.notes.append(f"Read the numbers in {quoted(name)} as a spreadsheet's dates.")
        since = (column.cast(pl.Float64) * (dates.DAY / 1000)).round().cast(pl.Int64) * 1000
        return since.cast(pl.Duration("us")) + dates.SPREADSHEET_EPOCH
    return column


def parse_times(
    text: pl.Series, dayfirst: bool | None = None, place: Callable[[int], str] = "row {}".format
) -> pl.Series:
    """Text as dates, date-times (in UTC if they state a zone) or times of day."""
    if _mostly(text, _ISO):  # the usual spelling, which Polars parses faster by itself
        spelling = f"%Y-%m-%d{'T' if _mostly(text, 'T') else ' '}%H:%M:%S%.f"
        times = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        if times.null_count() == text.null_count():
            return times
    if holds_times_of_day(text):
        times = _readings(f"{dates.EPOCH.date()} " + text.str.replace(dates.STOPWATCH, "0:$1"))[0].dt.time()
    else:
        by_day, by_month = _readings(text)
        both_fit = by_day.null_count() == by_month.null_count() == text.null_count()
        is_dotted = _mostly(text, r"^\d+\.")  # no country writes the month first with dots
        if dayfirst is None and both_fit and not is_dotted and (differs := by_day != by_month).any():
            row = differs.arg_max() or 0
            raise InputError(
                f"{quoted(text[row])} in {place(row)}, column {quoted(text.name)}, could have the day or the month "
                f"first: set {option('dayfirst')} for the day, or dayfirst=False (--no-dayfirst) for the month"
            )
        times = by_day if (by_day.null_count() <= by_month.null_count() if dayfirst is None else dayfirst) else by_month
        times = times if text.str.contains(":", literal=True).any() else times.dt.date()
    _require_parsed(times, text, place)
    return times.alias(text.name)


def _require_parsed(times: pl.Series, cells: pl.Series, place: Callable[[int], str]) -> None:
    if times.null_count() > cells.null_count():
        row = (times.is_null() & cells.is_not_null()).arg_max() or 0
        raise InputError(f"{quoted(cells[row])} in {place(row)}, column {quoted(cells.name)}, is not a date or a time")


def _readings(text: pl.Series) -> list[pl.Series]:
    """Date-times with the day first, and with the month first: `dates.read_stamp` on each distinct part."""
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
    found = pl.DataFrame(list(map(dates.read_hour, distinct)), {"day": pl.Int64, "month": pl.Int64}, orient="row")
    starts = (hours.replace_strict(distinct, each, default=None, return_dtype=pl.Int64) for each in found)
    return [(start + past).cast(pl.Datetime("us", zone)) for start in starts]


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
