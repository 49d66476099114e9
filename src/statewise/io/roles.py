"""Which columns of a file are its time, its sequences' keys and its sensors, and why the others are not."""

import re
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.cleaning import is_number, mostly_numbers, refuse_stray_words
from statewise.io.dates import TIME_WORD, is_time_name, unix_unit
from statewise.io.options import option
from statewise.io.sampling import STEADY
from statewise.io.table import TEXT_TYPES, Table
from statewise.io.times import (
    clock_beside_a_date,
    fits_format,
    holds_bare_dates,
    holds_dates,
    holds_times_of_day,
    looks_like_time,
)
from statewise.names import Names, find_columns, folded, is_named, listed, quoted, words_of

_CALENDAR = ("year|yr|yy(yy)?", "month|mon?|mm", "day|dy|dd", "hour|hr|hh", "minute|min|mn|mm", "second|sec|ss")
_COUNTER = re.compile(r"index|idx|row|row (no|number)|unnamed 0|index level 0|line|no|nr|sample|序号")
_SEQUENCE = re.compile(
    r"(sequence|seq|unit|experiment|trial|run|recording|session|engine|episode)( ?(id|no|nr|number))?"
)
IDENTIFIER = re.compile(
    rf"{_SEQUENCE.pattern}|(.+ )?(id|uuid)"
    r"|(subject|user|device|machine|asset|patient|serial|batch)( ?(id|no|nr|number))?"
)
_LABEL = re.compile(r"(.+ )?labels?|class|target|(true )?state|activity|anomaly|is anomaly|change ?point|fault")
_MOST_LABELS = 50  # distinct values; a column with more is a measurement, whatever its name
_FEWEST_COUNTED = 8  # rows; fewer may rise by one by chance
_RISING = 0.95  # the share of its moves that go up, for a column such as "test time" to be a clock
_FIRST_ROWS = 1_000  # checked first, which usually spares a pass over the whole column


@dataclass
class Roles:
    """The names of the columns in each role. `time` is one column, a date and a clock, or year, month and so on."""

    keys: list[str]
    time: list[str]
    sensors: list[str]


def find_roles(
    table: Table, by: Names, time: Names, columns: Names, ignore: Names, labels: Names, time_format: str | None = None
) -> Roles:
    """Fill in the roles that were not given, and note each choice in `table.notes`."""
    frame = table.frame
    given = {"by": by, "time": time, "columns": columns, "ignore": ignore, "labels": labels}
    keys, clock, sensors, ignored, labelled = (find_columns(given[name], frame.columns, option(name)) for name in given)
    taken = {*keys, *clock, *sensors, *ignored, *labelled}
    free = [column for column in frame if column.name not in taken]
    clock = find_time(frame, clock, free, keys, time_format) if clock or sensors or len(free) > 1 else []
    free = [column for column in free if column.name not in clock]
    if by is None:
        keys = _find_keys(free, [frame[name] for name in clock], table) if sensors or len(free) > 1 else []
        free = [column for column in free if column.name not in keys]
        if keys and not clock and (sensors or len(free) > 1):  # a clock that restarts often shows only within the keys
            clock = find_time(frame, clock, free, keys, time_format)
            free = [column for column in free if column.name not in clock]
    reasons = dict.fromkeys(ignored, "ignored") | dict.fromkeys(labelled, "the labels")
    if columns is None:
        sensors = _find_sensors(free, reasons)
    else:
        sensors = [name for name in sensors if name not in reasons]
        reasons |= {column.name: "not asked for" for column in free}
    for name in sensors:
        if mostly_numbers(frame[name]):
            refuse_stray_words(frame[name], table)
    if not sensors:
        left_out = "".join(f"; {quoted(name)}: {reason}" for name, reason in reasons.items())
        raise InputError(f"no column is left to model{left_out}. Name some with {option('columns')}")
    table.notes.append(f"Used {len(sensors):,} column(s): {listed(sensors)}.")
    if clock:
        table.notes.append(f"The time is in {listed(clock)}.")
    if keys:
        table.notes.append(f"Each value of {listed(keys)} has a sequence of its own.")
    for reason in dict.fromkeys(reasons.values()):
        table.notes.append(f"Left out {listed([name for name in reasons if reasons[name] == reason])}: {reason}.")
    if len(sensors) > max(frame.height, _MOST_LABELS):
        table.notes.append(
            "There are more columns than rows. Each row was read as a time step: is the table transposed?"
        )
    return Roles(keys, clock, sensors)


def _is_discrete(column: pl.Series) -> bool:
    if column.dtype.is_float():
        return all((cells == cells.floor()).all() for cells in (column.head(_FIRST_ROWS), column))
    if isinstance(column.dtype, pl.Decimal):
        return column.dtype.scale == 0
    return column.dtype.is_integer() or column.dtype in (*TEXT_TYPES, pl.Boolean)


def _varies(column: pl.Series) -> bool:
    return column.head(_FIRST_ROWS).n_unique() > 1 or column.n_unique() > 1


def _steps(column: pl.Series) -> np.ndarray:
    with np.errstate(all="ignore"):  # an infinity is refused later, with its line
        return np.diff(column.drop_nulls().cast(pl.Float64).to_numpy())


def _steps_within(column: pl.Series, keys: list[pl.Series]) -> np.ndarray:
    """The steps inside sequences. Those between them say nothing, and are many where sequences are short."""
    if not keys:
        return _steps(column)
    steps = pl.col(column.name).cast(pl.Float64).diff().over([pl.nth(place + 1) for place in range(len(keys))])
    return pl.DataFrame([column, *keys]).drop_nulls(column.name).select(steps).to_series().drop_nulls().to_numpy()


def _rises_and_falls(steps: np.ndarray) -> tuple[int, int]:
    return int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))


def _with_time_of_day(frame: pl.DataFrame, clock: list[str], free: list[pl.Series]) -> list[str]:
    """A date without a clock reading goes with the column that has one, and the other way round."""
    column = frame[clock[0]]
    if holds_bare_dates(column):
        clocks = sorted(free, key=lambda other: not holds_times_of_day(other))
        found = (other.name for other in clocks if other.name != column.name and clock_beside_a_date(other) is not None)
        return clock + list(islice(found, 1))
    if holds_times_of_day(column):
        return [other.name for other in free if holds_bare_dates(other)][:1] + clock
    return clock


def find_time(
    frame: pl.DataFrame, given: list[str], free: list[pl.Series], keys: list[str], time_format: str | None
) -> list[str]:
    """The columns that hold the time: the one `given` and any that go with it, or else those found among `free`."""
    if len(given) > 1:
        raise InputError(f"{option('time')} must name one column, not {listed(given)}")
    if time_format is not None:
        names = {*given, *(column.name for column in free)}
        usable = [column for column in frame if column.name in names]
        for first, width in product(range(len(usable)), range(1, time_format.count(" ") + 2)):
            spanned = [column.name for column in usable[first : first + width]]
            if set(given) <= set(spanned) and fits_format(usable[first : first + width], time_format):
                is_day = len(spanned) == 1 and not re.search("%[HI]", time_format)
                return spanned + [c.name for c in free if is_day and c.name != spanned[0] and holds_times_of_day(c)][:1]
    if given:
        return _with_time_of_day(frame, given, free)
    dated = [
        c for c in free if looks_like_time(c) or (holds_bare_dates(c) and _with_time_of_day(frame, [c.name], free)[1:])
    ]
    dated.sort(key=lambda c: (not (holds_dates(c) or holds_times_of_day(c)), not is_time_name(c.name)))
    for column in dated:
        clock = _with_time_of_day(frame, [column.name], free)
        if any(_varies(frame[name]) for name in clock) or frame.height == 1:
            return clock
    whole, parts = [column.name for column in free if column.dtype.is_integer()], list[str]()
    for part in _CALENDAR:
        if not (named := [name for name in whole if name not in parts and re.fullmatch(part, words_of(name))]):
            break
        parts.append(named[0])
    if len(parts) > 1:
        return parts
    for column in sorted(filter(_may_count_time, free), key=lambda column: not is_time_name(column.name)):
        steps = _steps_within(column, [frame[key] for key in keys])
        # A "day" that seldom changes is only part of the time.
        is_whole = 2 * np.count_nonzero(steps) >= steps.size or (
            is_time_name(column.name) and "time" in folded(column.name)
        )
        if is_whole and _runs_like_time(column.name, steps):
            return [column.name]
    return []


def _may_count_time(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and (is_time_name(column.name) or _suggests_time(column))


def _suggests_time(column: pl.Series) -> bool:
    """Whether a column of numbers has a word for time in its name, or starts at a time since 1970."""
    return bool(TIME_WORD.search(words_of(column.name)) or (len(column) and unix_unit(float(column[0] or 0))))


def _runs_like_time(name: str, steps: np.ndarray) -> bool:
    """A "T" that wanders is a temperature, and a "response time" or a "time left" that falls is a measurement."""
    rises, falls = _rises_and_falls(steps)
    if is_time_name(name):
        return max(rises, falls) >= STEADY * (rises + falls) > 0
    return rises >= _RISING * (rises + falls) and rises >= _FEWEST_COUNTED - 1


def _find_keys(free: list[pl.Series], clock: list[pl.Series], table: Table) -> list[str]:
    """The column that tells sequences apart, known by its name or because it changes just where a counter restarts."""
    height = table.frame.height
    possible = [column for column in free if _is_discrete(column) and not column.has_nulls()]
    for column in [column for column in possible if is_named(column.name, IDENTIFIER)]:
        if not 1 < (values := column.n_unique()) <= height / 2:
            continue
        if is_named(column.name, _SEQUENCE) and column.rle().len() == values > len(table.starts):
            return [column.name]
        repeats = clock and 2 * pl.DataFrame(clock).is_duplicated().sum() > height
        if repeats and pl.DataFrame([column, *clock]).n_unique() == height:
            return [column.name]
    counters = (column for column in clock + free if column.dtype.is_integer() and _is_counter(column, False))
    if possible and (count := next(counters, None)) is not None:
        restarts = np.flatnonzero(np.diff(count.cast(pl.Float64).to_numpy()) < 0)
        for column in possible if len(table.starts) <= len(restarts) <= height / 2 - 1 else []:
            changes = np.flatnonzero((column[1:] != column[:-1]).to_numpy())
            if np.array_equal(changes, restarts) and column.n_unique() == len(changes) + 1:
                return [column.name]
    return []


def _is_counter(column: pl.Series, any_step: bool) -> bool:
    """Whether a column counts by one, or with `any_step` goes steadily by any amount."""
    if not column.dtype.is_numeric() or not (any_step or _is_discrete(column.head(_FEWEST_COUNTED))):
        return False
    named = is_named(column.name, _COUNTER)
    steps = _steps(column)
    if len(steps) < (1 if named else _FEWEST_COUNTED - 1) or not np.isfinite(steps).all():
        return False
    if max(_rises_and_falls(steps)) / len(steps) < STEADY:
        return False
    if named and _is_discrete(column):
        return True
    usual = np.median(steps)
    return bool((abs(usual) == 1 or (any_step and usual != 0)) and np.isclose(steps, usual, atol=0).mean() >= STEADY)


def _why_not_a_sensor(column: pl.Series, first: bool) -> str | None:
    if column.null_count() == len(column):
        return "empty"
    if looks_like_time(column):
        return "dates or times"
    if not (column.dtype.is_numeric() or column.dtype in (*TEXT_TYPES, pl.Boolean)):
        return "neither numbers nor text"
    if _is_counter(column, any_step=first):
        return "a row counter"
    if column.dtype.is_numeric() and _suggests_time(column) and _runs_like_time(column.name, _steps(column)):
        return "a count of time"
    if is_named(column.name, IDENTIFIER) and _is_discrete(column):
        return "an identifier"
    if is_named(column.name, _LABEL) and _is_discrete(column) and column.n_unique() <= _MOST_LABELS:
        return "looks like labels"
    if column.dtype in TEXT_TYPES and not mostly_numbers(column):
        return "text" if _varies(column) else "the same text throughout"
    return None


def _find_sensors(free: list[pl.Series], reasons: dict[str, str]) -> list[str]:
    """The columns of numbers, or failing those the symbols. Adds to `reasons` why each other one is left out."""
    doubts = {column.name: _why_not_a_sensor(column, index == 0) for index, column in enumerate(free)}
    sensors: list[str] = []
    for accepted in (None, "text", "looks like labels", "the same text throughout", "a row counter", "a count of time"):
        sensors = sensors or [name for name, doubt in doubts.items() if doubt == accepted]
    reasons |= {name: doubt for name, doubt in doubts.items() if doubt and name not in sensors}
    for column in free:
        if reasons.get(column.name) != "text" or column.dtype != pl.String:
            continue
        cells = column.unique(maintain_order=True)
        if (numbers := is_number(cells)).any():
            word = quoted(cells[(~numbers).arg_max() or 0])
            reasons[column.name] = f"more words than numbers; if {word} means no reading, set {option('missing')}"
    return sensors
