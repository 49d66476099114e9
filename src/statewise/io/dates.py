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

from statewise.io.sampling import LONGEST_FILLED_GAP, STEADY, StepCounts
from statewise.names import words_of

SECOND, DAY = 1_000_000, 86_400_000_000
EPOCH = datetime(1970, 1, 1)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
LOGGING_INTERVALS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600)  # seconds
_ELAPSED = re.compile(  # a name that gives another unit than days, or says that a machine's hours are counted
    r"sec|milli|min|hour|stunde|elapsed|run|operat|meter|engine|\b([mμun]?s|h|hrs?|up ?time)\b"
)
_DIGITS_NAMED = {
    6: "dat|month|period",
    8: "dat|day|period|time",
    10: "dat|time",
    12: "",
    14: "",
}  # a short date could be a count
DIGITS_PADDING = "00000101000000"  # what a date in digits lacks of YYYYmmddHHMMSS
_CENTURY_PIVOT = 70  # a two-digit year below this is after 2000

_TIME_NAME = re.compile(
    r"((unix|epoch|elapsed|utc|local) )?"
    r"(t|ts|time|time ?stamp|date|date ?time|elapsed|epoch|seconds?|secs?|millis|minutes?|hours?|days?|weeks?|months?"
    r"|years?|cycles?|frame|step|time ?step|tick|zeit|datum|temps|tiempo|fecha|时间|日期)"
    r"( ?(in )?([mµμun]?s|m?sec|(milli|micro|nano)?seconds|millis|min|minutes|h|hrs?|hours|days|cycles|utc|unix))?"
    r"|.*(time ?stamp|date ?time|unix ?time|zeitstempel).*"
)
STAMP_WORD = re.compile(r"time\b|stamp|\bdate|datum|zeit|fecha|时间|日期")
TIME_WORD = re.compile(rf"{STAMP_WORD.pattern}|elapsed|epoch|\b(hours|hrs|hour ?meter|minutes|seconds|millis)\b")
_UNIX_TIME = (1.2e9, 2.2e9)  # seconds, from 2008 to 2039
ORDERS = ("day", "month", "year")  # which field of a date comes first
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = r"\d{1,4}[-/._](?:\d\d?|[A-Za-z]{3})[-/._]\d{1,4}"
_CLOCK = r"\d\d?:\d\d[\d:.,]*\d?(?: ?[AaPp][Mm])?"
RESPELLINGS = (  # applied in turn, they put the date first and colons in the clock; valid in Python and in Polars
    (r"^((?:19|20)\d\d|\d\d)([01]\d)([0-3]\d)([-T_: ][0-2]\d[-.:]?[0-5]\d)", r"\1-\2-\3\4"),  # 20240131_1030
    (rf"^(\d\d?)((?i:{'|'.join(_MONTHS)}))(\d\d)", r"\1-\2-\3"),  # 31JAN2024
    (rf"^(.*[A-Za-z] +\d\d?) ({_CLOCK}(?: [A-Z]{{3,4}})?) (\d{{4}})$", r"\1 \3 \2"),  # Wed Jan 31 10:30:00 2024
    (rf"^({_CLOCK}) +({_DATE})$", r"\2 \1"),  # 10:30 31/01/2024
    (rf"^({_DATE})[-:.](\d\d:)", r"\1 \2"),  # 31/Jan/2024:10:30
    (rf"^({_DATE})[-T_.,: ]+(\d\d?)[-._h ]?(\d\d)(?:[-._m ]?(\d\d)s?)?", r"\1 \2:\3:\4"),  # 2024.01.31.10.30.00
    (rf"^({_DATE})[T_ ](\d\d)$", r"\1 \2:00"),  # 2024-01-31 10
    (r"(\d:\d\d:\d\d)[:_](\d{3})", r"\1.\2"),  # 10:30:00:250
)
LOOKS_LIKE_DATE = (  # wider than what can be read, so that an odd spelling is refused and not left out as text
    rf"^{_WEEKDAY}(\d{{1,4}}[-/._年] ?\d\d?[-/._月] ?\d{{2,4}}([^\d.]|$)|\d{{4}}[-/.年]\d\d?[-/.月]\d(\D|$)"
    r"|\d{4}([- ]?Q[1-4]|[-/](0[1-9]|1[0-2]))$"
    rf"|(?i:(\d{{1,4}}\.?[-/ ])?({'|'.join(_MONTHS)})[a-z]*\.?[-/ ] ?\d))"
)
ELAPSED = r"^(?:(\d+) ?(?:days?,?|d) )?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?$"  # past a day: 1 days 02:00, 26:00
TIME_OF_DAY = r"^\d\d?:\d\d(:\d\d)?([.,]\d+)?( [AaPp][Mm])?$"
STOPWATCH = r"^(\d+:\d\d[.,])"  # minutes and seconds, with no hours
CLOCK_FIGURES = "0123456789:.,"
ZONE = r"(?i:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?)(?::?(\d\d))?)"
_PERIOD = re.compile(r"(\d{4})(?:[- ]?Q([1-4])|[-/](\d\d))")
_FIELDS = re.compile(
    rf"{_WEEKDAY}(\d+|[a-z]{{3,}})([-/._年 ]+)(\d\d?|[a-z]{{3,}})([-/._月, ]+)(\d+)[日.]?[-T_, ]*", re.I
)
_HOUR = re.compile(
    rf"(.*\D)(\d\d?): ?(?:([ap])m)? ?(?:{ZONE}|[a-z]{{2,4}}t)?", re.I
)  # a name such as CET is local time
_MINUTES = re.compile(r"([0-5]?\d)(?::([0-5]?\d|60)?)?")
_TIME_OF_DAY = re.compile(TIME_OF_DAY)

Readings = tuple[int | None, ...]  # one for each of `ORDERS`; None where that is no date
_NO_DATE = (None,) * len(ORDERS)


def is_time_name(name: str) -> bool:
    """Whether a column's name says that it is the time, and nothing else."""
    return bool(_TIME_NAME.fullmatch(words_of(name)))


@lru_cache(64)
def read_date(text: str) -> Readings:
    """The midnight that begins a date, a month or a quarter. One that shows its own order reads the same in all."""
    if found := _PERIOD.fullmatch(text):
        return (_midnight(found[1], found[3] or str(3 * int(found[2]) - 2), "1"),) * len(ORDERS)
    if not (found := _FIELDS.fullmatch(text)):
        return _NO_DATE
    first, mark, second, next_mark, third = found.groups()
    by_day, by_month, by_year = (third, second, first), (third, first, second), (first, second, third)
    if first.isalpha():
        return (_midnight(*by_month),) * len(ORDERS)
    if second.isdigit() and mark.strip().replace("年", "月") != next_mark.strip():  # 2024-01 23 is a month and a number
        return _NO_DATE
    if len(first) == 4 or "年" in mark:
        return (_midnight(*by_year),) * len(ORDERS)
    return _midnight(*by_day), None if second.isalpha() else _midnight(*by_month), _midnight(*by_year)


def _midnight(year: str, month: str, day: str) -> int | None:
    with suppress(ValueError, OverflowError):
        century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_PIVOT else 1900
        number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
        if len(year) in (2, 4) and len(day) <= 2:
            return (date(century + int(year), number, int(day)) - EPOCH.date()).days * DAY
    return None


@lru_cache(64)
def read_hour(text: str) -> Readings:
    """A stamp without the figures after its first colon, such as "31/01/2024 10: PM", or a date alone."""
    if not (found := _HOUR.fullmatch(text)):
        return read_date(text)
    day, hours, half, sign, zone_hours, zone_minutes = found.groups()
    if (hour := int(hours)) not in (range(1, 13) if half else range(25)):
        return _NO_DATE
    minutes = 60 * (hour % 12 + 12 * (half in "Pp") if half else hour)
    if sign:
        minutes -= int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return tuple(None if each is None else each + minutes * 60 * SECOND for each in read_date(day))


def read_minutes(text: str) -> int | None:
    """The time past the hour, from "MM" or "MM:SS"."""
    found = _MINUTES.fullmatch(text)
    return (60 * int(found[1]) + int(found[2] or 0)) * SECOND if found else None


def read_stamp(text: str) -> tuple[bool, Readings]:
    """Whether one cell has a date, and its readings. `times.parse_times` reads a column."""
    for pattern, replacement in RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    if is_time_of_day := bool(_TIME_OF_DAY.match(text)):
        text = f"{EPOCH.date()} {'0:' if re.match(STOPWATCH, text) else ''}{text}"
    head, colon, tail = text.partition(":")
    suffix = tail.lstrip(CLOCK_FIGURES)
    figures, _, fraction = tail.removesuffix(suffix).replace(",", ".").partition(".")
    past, fraction = read_minutes(figures) if colon else 0, fraction.ljust(6, "0")[:6]
    if past is None or not fraction.isdigit():
        return False, _NO_DATE
    hours = read_hour(head + colon + suffix)
    return not is_time_of_day, tuple(None if hour is None else hour + past + int(fraction) for hour in hours)


def read_elapsed(text: str) -> int | None:
    """A count of hours and minutes that may go past a day."""
    if not (found := re.match(ELAPSED, text)):
        return None
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * SECOND)


def read_formatted(text: str, time_format: str) -> datetime | None:
    """A stamp by a `strftime` pattern. One without a year is put in 2000, which has a 29 February."""
    if not re.search("%[YyGcx]", time_format):
        text, time_format = f"2000 {text}", f"%Y {time_format}"
    with suppress(ValueError):
        return datetime.strptime(text, time_format)
    return None


def has_date(time_format: str) -> bool:
    """Whether a `strftime` pattern holds more than a time of day."""
    return bool(re.search("%[YyGcxmbBdj]", time_format))


def evenest(readings: dict[str, np.ndarray]) -> list[str]:
    """Of several readings of one column, those under which the clock breaks least often.

    A break is a long gap from one day to the next, or a step against the clock's direction. A wrong order of the fields
    makes a month or a year of each night, and goes back when the month ends.
    """
    gaps, turns, moves = {}, {}, 0
    for order, ticks in readings.items():
        steps, distinct = np.diff(ticks), np.unique(ticks)
        moves = int(np.count_nonzero(steps))
        turns[order] = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        longest = (LONGEST_FILLED_GAP + 1) * (StepCounts.of(np.diff(distinct)).quantile(0.5) or 0)
        gaps[order] = np.count_nonzero((np.diff(distinct) > longest) & (np.diff(distinct // DAY) > 0))
    is_sorted = min(turns.values()) <= (1 - STEADY) * moves  # shuffled rows turn at random
    breaks = {order: gaps[order] + is_sorted * turns[order] for order in readings}
    return [order for order in readings if breaks[order] == min(breaks.values())]


def unix_unit(number: float) -> float | None:
    """The seconds in a unit, if a number could be a time since 1970 in seconds or in thousandths, millionths and so on."""
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if _UNIX_TIME[0] <= number * unit <= _UNIX_TIME[1]), None)


def are_digit_dates(name: str, least: str, most: str) -> bool:
    """Whether a column of whole numbers from `least` to `most` holds dates such as 202401, 20240131 or 202401311030."""
    if len(least) != len(most) or len(least) not in _DIGITS_NAMED or not least.isdigit():
        return False
    low, high = ("10", "30") if len(least) == 8 and "dat" in words_of(name) else ("19", "21")  # centuries
    return low <= least <= most < high and bool(re.search(_DIGITS_NAMED[len(least)], words_of(name)))


def are_spreadsheet_dates(name: str, least: float, most: float, step: Callable[[], float | None]) -> bool:
    """Whether a column of numbers counts a spreadsheet's days.

    Hour meters and seconds since midnight lie in the same range, so the name must not suggest those, and must say
    "date" unless the median `step` is a logger's.
    """
    if not _SPREADSHEET_DAYS[0] <= least <= most <= _SPREADSHEET_DAYS[1] or _ELAPSED.search(words_of(name)):
        return False
    if re.search(r"date\b|\bdat(e|um|a$)", words_of(name)):
        return True
    return bool(np.isclose((step() or 0) * DAY / SECOND, LOGGING_INTERVALS, rtol=0.01).any())
