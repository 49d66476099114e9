"""How dates and times of day are spelled. Results count microseconds from 1970, in UTC if the text states a zone.

A stamp is read in parts: the date with the hour, the minutes with the seconds, and the fraction. Each part takes few
distinct values, so a whole column and a single live cell can go through the same functions.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np

from statewise.names import folded

SECOND, DAY = 1_000_000, 86_400_000_000
EPOCH = datetime(1970, 1, 1)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_LOGGING_INTERVALS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600)  # seconds
_OTHER_UNIT = re.compile(r"sec|milli|min|hour|elapsed|(?<![a-z])([mμun]?s|h)(?![a-z])")
_DIGITS_NAMED = {6: "dat|month|period", 8: "dat|day|period|time", 12: "", 14: ""}  # a short date could be a count
DIGITS_PADDING = "00000101000000"  # what a date in digits lacks of YYYYmmddHHMMSS
_CENTURY_PIVOT = 70  # a two-digit year below this is after 2000

TIME_NAME = re.compile(
    r"((unix|epoch|elapsed|utc|local) )?"
    r"(t|ts|time|time ?stamp|date|date ?time|elapsed|epoch|seconds?|secs?|millis|minutes?|hours?|days?|weeks?|months?"
    r"|years?|cycles?|frame|step|time ?step|tick|zeit|datum|temps|tiempo|fecha|时间|日期)"
    r"( (in )?([mµμun]?s|sec|seconds|min|minutes|h|hours|days|cycles|utc|unix))?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
LOOKS_LIKE_DATE = (  # wider than what can be read, so that an odd spelling is refused and not left out as text
    rf"^{_WEEKDAY}(\d{{1,4}}[-/.年] ?\d\d?[-/.月] ?\d{{2,4}}([^\d.]|$)|\d{{4}}[-/.年]\d\d?[-/.月]\d(\D|$)"
    r"|\d{4}([- ]?Q[1-4]|[-/](0[1-9]|1[0-2]))$"
    rf"|(?i:(\d\d?\.?[- ])?({'|'.join(_MONTHS)})[a-z]*\.?[- ]\d))"
)
TIME_OF_DAY = r"^\d\d?:\d\d(:\d\d)?([.,]\d+)?( [AaPp][Mm])?$"
STOPWATCH = r"^(\d+:\d\d[.,])"  # minutes and seconds, with no hours
CLOCK_FIGURES = "0123456789:.,"
ZONE = r"(?i:Z|UTC|GMT|([-+])(\d\d)(?::?(\d\d))?)"
_PERIOD = re.compile(r"(\d{4})(?:[- ]?Q([1-4])|[-/](\d\d))")
_FIELDS = re.compile(rf"{_WEEKDAY}(\d+|[a-z]{{3,}})[-/.年 ]+(\d\d?|[a-z]{{3,}})[-/.月, ]+(\d+)日?[T_, ]*", re.I)
_HOUR = re.compile(rf"(.*\D)(\d\d?): ?(?:([ap])m)? ?{ZONE}?", re.I)
_MINUTES = re.compile(r"([0-5]?\d)(?::([0-5]?\d|60))?")
_TIME_OF_DAY = re.compile(TIME_OF_DAY)

Readings = tuple[int | None, int | None]  # with the day first, and with the month first; None where that is no date


@lru_cache(64)
def read_date(text: str) -> Readings:
    """The midnight that begins a date, a month or a quarter."""
    if found := _PERIOD.fullmatch(text):
        orders = [(found[1], found[3] or str(3 * int(found[2]) - 2), "1")]
    elif not (found := _FIELDS.fullmatch(text)):
        return None, None
    else:
        first, second, third = found.groups()
        orders = [(third, second, first), (third, first, second)]
        if first.isalpha() or second.isalpha():
            del orders[second.isalpha()]
        if first.isdigit() and len(first) == 4:
            orders = [(first, second, third)]
    return _midnight(*orders[0]), _midnight(*orders[-1])


def _midnight(year: str, month: str, day: str) -> int | None:
    with suppress(ValueError, OverflowError):
        century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_PIVOT else 1900
        number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
        if len(year) in (2, 4):
            return (date(century + int(year), number, int(day)) - EPOCH.date()).days * DAY
    return None


@lru_cache(64)
def read_hour(text: str) -> Readings:
    """A stamp without the figures after its first colon, such as "31/01/2024 10: PM", or a date alone."""
    if not (found := _HOUR.fullmatch(text)):
        return read_date(text)
    day, hours, half, sign, zone_hours, zone_minutes = found.groups()
    if (hour := int(hours)) not in (range(1, 13) if half else range(24)):
        return None, None
    minutes = 60 * (hour % 12 + 12 * (half in "Pp") if half else hour)
    if sign:
        minutes -= int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    by_day, by_month = (None if each is None else each + minutes * 60 * SECOND for each in read_date(day))
    return by_day, by_month


def read_minutes(text: str) -> int | None:
    """The time past the hour, from "MM" or "MM:SS"."""
    found = _MINUTES.fullmatch(text)
    return (60 * int(found[1]) + int(found[2] or 0)) * SECOND if found else None


def read_stamp(text: str) -> tuple[bool, Readings]:
    """Whether one cell has a date, and its readings. `times.parse_times` reads a column."""
    if is_time_of_day := bool(_TIME_OF_DAY.match(text)):
        text = f"{EPOCH.date()} {'0:' if re.match(STOPWATCH, text) else ''}{text}"
    head, colon, tail = text.partition(":")
    suffix = tail.lstrip(CLOCK_FIGURES)
    figures, _, fraction = tail.removesuffix(suffix).replace(",", ".").partition(".")
    past, fraction = read_minutes(figures) if colon else 0, fraction.ljust(6, "0")[:6]
    if past is None or not fraction.isdigit():
        return False, (None, None)
    by_day, by_month = (
        None if hour is None else hour + past + int(fraction) for hour in read_hour(head + colon + suffix)
    )
    return not is_time_of_day, (by_day, by_month)


def are_digit_dates(name: str, least: str, most: str) -> bool:
    """Whether a column of whole numbers from `least` to `most` holds dates such as 202401, 20240131 or 202401311030."""
    if len(least) != len(most) or len(least) not in _DIGITS_NAMED or not least.isdigit():
        return False
    low, high = ("10", "30") if len(least) == 8 and "dat" in folded(name) else ("19", "21")  # centuries
    return low <= least <= most < high and bool(re.search(_DIGITS_NAMED[len(least)], folded(name)))


def are_spreadsheet_dates(name: str, least: float, most: float, step: Callable[[], float | None]) -> bool:
    """Whether a column of numbers counts a spreadsheet's days.

    Seconds since midnight lie in the same range, so the name must say "date", or the median `step` must be a logger's.
    """
    if not _SPREADSHEET_DAYS[0] <= least <= most <= _SPREADSHEET_DAYS[1]:
        return False
    if "dat" in folded(name):
        return True
    seconds = (step() or 0) * DAY / SECOND
    return not _OTHER_UNIT.search(folded(name)) and bool(np.isclose(seconds, _LOGGING_INTERVALS, rtol=0.01).any())
