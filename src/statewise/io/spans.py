"""Lengths of time as people type and read them."""

import re
from datetime import timedelta

from statewise.errors import InputError

_SECONDS = {
    "us|µs|microseconds?": 1e-6,
    "ms|milliseconds?": 1e-3,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86_400,
    "w|weeks?": 604_800,
}
_PART = re.compile(r"(\d+\.?\d*|\.\d+) *([a-zµ]+) *")
_SPOKEN = (("days", 86_400), ("h", 3600), ("min", 60))


def read_span(name: str, text: str) -> timedelta:
    """The length of time that an argument spells, such as "10min", "0.5 s" or "1h30m"."""
    typed, seconds = text.strip().lower(), 0.0
    parts = _PART.findall(typed)
    sizes = [size for _, unit in parts for pattern, size in _SECONDS.items() if re.fullmatch(pattern, unit)]
    if not _PART.sub("", typed) and len(sizes) == len(parts):
        seconds = sum(float(count) * size for (count, _), size in zip(parts, sizes, strict=True))
    if not 1e-6 <= seconds < timedelta.max.total_seconds():
        raise InputError(f"{name} must be a length of time such as '30s', '10min', '2h' or '1d', not {text!r}")
    return timedelta(seconds=seconds)


def rows_in(name: str, length: str | timedelta, step: object) -> float:
    """How many rows a length of time takes, if `step` passes from one to the next."""
    span = read_span(name, length) if isinstance(length, str) else length
    if not isinstance(step, timedelta):
        raise InputError(f"{name} is a length of time, but the data has no column of dates: give a number of rows")
    return span / step


def spell_span(length: timedelta) -> str:
    """In the largest unit of which it holds two."""
    seconds = length.total_seconds()
    unit, size = next((each for each in _SPOKEN if seconds >= 2 * each[1]), ("s", 1))
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}"
