"""Dates and times of day, as people spell them."""

from collections.abc import Callable

import polars as pl

from statewise.data.options import option
from statewise.errors import InputError
from statewise.names import quoted

_CLOCKS = (" %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p")
_ZONED_CLOCKS = (" %H:%M:%S%.f%#z", " %H:%M%#z")
_ISO = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_WEEKDAY = r"(?i:(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )"
_RESPELLINGS = (  # each brings one habit to the form "date-with-hyphens clock"
    (f"^{_WEEKDAY}", ""),
    (r"^(\d{4})[- ]?Q1$", "$1-01-01"),
    (r"^(\d{4})[- ]?Q2$", "$1-04-01"),
    (r"^(\d{4})[- ]?Q3$", "$1-07-01"),
    (r"^(\d{4})[- ]?Q4$", "$1-10-01"),
    (r"^(\d{4})[-/](\d\d)$", "$1-$2-01"),
    (r"^([A-Za-z]{3,})\.? (\d\d?),? (\d{4})", "$2-$1-$3"),
    (r"^(\d\d?)\.?[- ]([A-Za-z]{3})[a-z]*\.?[- ](\d+)", "$1-$2-$3"),
    (r"^(\d+)[-/.年] ?(\w+?)[-/.月] ?(\d+)日?[T_, ]*", "$1-$2-$3 "),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r" ?(Z|UTC|GMT)$", "+00:00"),
    (r"(:\d\d(?:\.\d+)?) ([-+]\d)", "$1$2"),
)
_DATE = (
    f"^{_WEEKDAY}?"
    r"(\d{1,4}[-/.年] ?\d\d?[-/.月] ?\d{2,4}([^\d.]|$)|\d{4}[-/.年]\d\d?[-/.月]\d(\D|$)"
    r"|\d{4}([- ]?Q[1-4]|[-/](0[1-9]|1[0-2]))$"
    r"|(?i:(\d\d?\.?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[- ]\d))"
)
_TIME_OF_DAY = r"^\d\d?:\d\d(:\d\d)?([.,]\d+)?( [AaPp][Mm])?$"
_SAMPLE = 50  # cells that tell what a column holds


def _mostly(column: pl.Series, pattern: str) -> bool:
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().head(_SAMPLE)
    return 2 * sample.str.contains(pattern).sum() > len(sample)


def holds_dates(column: pl.Series) -> bool:
    """Whether a column holds dates, as such or as text."""
    return column.dtype in (pl.Date, pl.Datetime) or _mostly(column, _DATE)


def holds_times_of_day(column: pl.Series) -> bool:
    """Whether a column holds clock readings without a date."""
    return column.dtype == pl.Time or _mostly(column, _TIME_OF_DAY)


def parse_times(
    text: pl.Series, dayfirst: bool | None = None, place: Callable[[int], str] = "row {}".format
) -> pl.Series:
    """Text as dates, date-times (in UTC if they state a zone) or times of day."""
    if holds_times_of_day(text):
        clock = text.str.replace(",", ".").str.replace(r"^(\d+:\d\d\.)", "0:$1")  # a stopwatch has no hours
        times = _parse("1970-01-01 " + clock, "%Y-%m-%d").dt.time()
    else:
        times = _first_fit(text, _ISO if _mostly(text, r"^\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d[.\d]*$") else ())
        if times.null_count() > text.null_count():
            times = _parse_dates(text, dayfirst, place)
    if times.null_count() > text.null_count():
        row = (times.is_null() & text.is_not_null()).arg_max() or 0
        raise InputError(f"{quoted(text[row])} in {place(row)}, column {quoted(text.name)}, is not a date or a time")
    return times.alias(text.name)


def _parse_dates(original: pl.Series, dayfirst: bool | None, place: Callable[[int], str]) -> pl.Series:
    text = original
    for pattern, replacement in _RESPELLINGS:
        text = text.str.replace(pattern, replacement)
    text = text.str.strip_chars()
    year = "%y" if _mostly(text, r"^\d\d?-\w+-\d\d( |$)") else "%Y"
    if _mostly(text, r"^\d{4}-"):
        text = text.set(~text.str.contains(r"^\d{4}-").fill_null(True), None)  # %Y would take a day for a year
        times = _parse(text, "%Y-%m-%d")
    elif _mostly(text, r"^\d+-[A-Za-z]"):
        times = _parse(text, f"%d-%b-{year}")
    else:
        by_day, by_month = _parse(text, f"%d-%m-{year}"), _parse(text, f"%m-%d-{year}")
        dotted = _mostly(original, r"^\d+\.")  # no country writes the month first with dots
        if dayfirst is None and not dotted and by_day.null_count() == by_month.null_count() == text.null_count():
            differs = by_day != by_month
            if differs.any():
                row = differs.arg_max() or 0
                raise InputError(
                    f"{quoted(original[row])} in {place(row)}, column {quoted(text.name)}, could have the day or the "
                    f"month first: set {option('dayfirst')} for the day, "
                    "or dayfirst=False (--no-dayfirst) for the month"
                )
        times = by_day if (by_day.null_count() <= by_month.null_count() if dayfirst is None else dayfirst) else by_month
    return times if text.str.contains(":", literal=True).any() else times.dt.date()


def _parse(text: pl.Series, date_format: str) -> pl.Series:
    clocks = _ZONED_CLOCKS if _mostly(text, r":\d\d(\.\d+)?[-+]\d") else _CLOCKS
    return _first_fit(text, tuple(date_format + clock for clock in clocks))


def _first_fit(text: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """Each cell read with the first of the formats that fits it."""
    times = None
    for spelling in formats:
        parsed = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        times = parsed if times is None else times.zip_with(times.is_not_null(), parsed)
        if times.null_count() == text.null_count():
            break
    return text.clear(len(text)) if times is None else times
