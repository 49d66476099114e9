"""The length of an even step, for files and live rows alike: in seconds for dates, else in the time's own numbers."""

import math
import re
from datetime import timedelta

from statewise.errors import InputError
from statewise.io.dates import LOGGING_INTERVALS, unix_unit
from statewise.io.options import option
from statewise.io.spans import read_span
from statewise.io.spelling import to_float
from statewise.names import quoted, words_of

ON_THE_STEP = 1e-6  # of a step; 0.3 / 0.1 falls short of 3
_UNITS = {  # in seconds, by the last word of a column's name
    "ns|nanoseconds": 1e-9,
    "[uμ]s|microseconds": 1e-6,
    "ms|msec|millis(econds)?": 1e-3,
    "s|secs?|seconds?": 1,
    "min|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "days?": 86_400,
}
_NEARLY = 1.05  # a step that jitter has made a little short still counts as round


def step_length(step: str | float | timedelta, column: str, number: float | None) -> float:
    """The length that `step` spells. `number` is one of the times in `column`, or None if those are dates."""
    if (length := to_float(step)) is not None:
        if not 0 < length < timedelta.max.total_seconds():
            raise InputError(f"{option('step')} must be above 0 and finite, not {step!r}")
        return length
    span = step if isinstance(step, timedelta) else read_span(option("step"), str(step))
    seconds = step_length(span.total_seconds(), column, None)
    if number is None:
        return seconds
    units = [size for word, size in _UNITS.items() if re.search(rf"\b({word})$", words_of(column))]
    if not (unit := units[0] if units else unix_unit(number)):
        raise InputError(f"the times in {quoted(column)} have no unit, so give {option('step')} as a number of them")
    return float(f"{seconds / unit:.12g}")


def round_step(length: float) -> float:
    """The longest round step within `length`: a usual logging interval, or else 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(length * _NEARLY))
    usual: list[float] = [*LOGGING_INTERVALS, 7200, 21_600, 43_200, 86_400] if 1 <= length * _NEARLY < 100_000 else []
    return float(max(each for each in usual or [power, 2 * power, 5 * power] if each <= length * _NEARLY))
