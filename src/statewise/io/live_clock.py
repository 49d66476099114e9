"""Gaps in the time of live rows, by the rule for files but from the steps seen so far."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import numpy as np

from statewise.io import dates
from statewise.io.sampling import SHORTEST_GAP, STEADY, SamplingInterval, StepCounts
from statewise.io.spelling import to_float
from statewise.names import quoted
from statewise.storage import Stored

_DAY = dates.DAY / dates.SECOND
_FEWEST_STEPS, _MOST_STEPS = 8, 512  # from which the sampling interval is estimated
_ENOUGH_STEPS, _REGULAR = 64, 0.75  # fewer steps are trusted only if this share of them is one tick long
_ALIKE = 0.1  # the share of a tick by which a step may differ from it

Stamp = tuple[float, ...]  # seconds, in each order of the date's fields


@dataclass
class LiveClock(Stored, tag="LiveClock"):
    """Each machine's last time, and the sampling interval that they share."""

    max_gap: int
    fitted_step: float | None  # that of the model's own data, used for the first steps if they agree with it
    last: dict[str, tuple[Stamp, int]] = field(default_factory=dict)  # with the rows since then that had no time
    steps: list[float] = field(default_factory=list)
    seen: int = 0
    interval: tuple[float, str, float] | None = None  # the fields of a `SamplingInterval`
    kind: str = "number"  # or "date", or "clock" for a time of day
    orders: tuple[str, ...] = dates.ORDERS  # those that the dates so far have fitted
    time_format: str | None = None
    weekend_rows: int = 0
    has_complained: bool = False

    def advance(self, machine: str, cell: object, column: str, note: Callable[[str], None]) -> tuple[int, bool]:
        """The number of missing rows before this one, and whether it follows a long gap or a restart of the clock."""
        stamp, known = self.stamp(cell, column, note), self.last.get(machine)
        if stamp is None or known is None:
            if stamp is not None:
                self.last[machine] = stamp, 0
            elif known is not None:
                self.last[machine] = known[0], known[1] + 1
            return 0, False
        before, unstamped = known
        step = self.between(before, stamp)
        if self.kind == "date":
            self.weekend_rows += all((seconds // _DAY + dates.EPOCH.weekday()) % 7 > 4 for seconds in stamp)
        self._learn(step)
        absent, breaks = 0, False
        if self.interval is not None and not 0 <= step < SHORTEST_GAP * self.interval[0]:
            filled, broken = SamplingInterval(*self.interval).gaps(np.array(abs(step)))
            absent, breaks = max(int(filled) - unstamped, 0), bool(broken)
            if step < 0 and not breaks:  # a late row does not turn the clock back
                self.last[machine] = before, unstamped
                return 0, False
        self.last[machine] = stamp, 0
        return absent, breaks

    def _learn(self, step: float) -> None:
        """Estimate the interval after 8, 16, 32 ... steps, and then from each full window of steps."""
        self.steps.append(step)
        self.seen += 1
        day = _DAY if self.kind == "date" else None
        if self.seen < _FEWEST_STEPS and self.fitted_step:
            found = StepCounts.of(np.array([self.fitted_step])).interval(self.max_gap, day, self.weekend_rows)
            is_trusted = 2 * _share_alike(np.array(self.steps), self.fitted_step) >= 1
        elif self.seen % _MOST_STEPS == 0 or (_FEWEST_STEPS <= self.seen < _MOST_STEPS and self.seen.bit_count() == 1):
            steps = np.array(self.steps)
            found = StepCounts.of(steps[steps >= 0]).interval(self.max_gap, day, self.weekend_rows / self.seen)
            is_regular = found and (
                self.seen >= _ENOUGH_STEPS or _share_alike(steps[steps > 0], found.tick) >= _REGULAR
            )
            is_trusted = bool(is_regular and np.mean(steps >= 0) >= STEADY)
            if len(steps) >= _MOST_STEPS:
                self.steps.clear()
        else:
            return
        self.interval = found[:] if found and is_trusted else None

    def between(self, before: Sequence[float], stamp: Stamp) -> float:
        """The time from one stamp to another, in the order of the date's fields that makes it shortest."""
        step = min((now - then for now, then in zip(stamp, before, strict=False)), key=abs)
        return math.remainder(step, _DAY) if self.kind == "clock" else step

    def stamp(self, cell: object, column: str, note: Callable[[str], None]) -> Stamp | None:
        """The time in a cell, or None if it holds none."""
        if cell is None or not (text := str(cell).strip()):
            return None
        if self.time_format and (time := dates.read_formatted(text, self.time_format)):
            self.kind = "date" if dates.has_date(self.time_format) else "clock"
            return (_seconds(time),)
        is_dated = self.kind == "date" or not self.last  # numbers cannot turn into dates midway
        if is_dated and text.isdigit() and dates.are_digit_dates(column, text, text):
            digits = text + dates.DIGITS_PADDING[len(text) :]
            if (seconds := _iso_seconds(f"{digits[:8]}T{digits[8:]}")) is not None:
                self.kind = "date"
                return seconds, seconds
        if not {":", "_"} & set(text) and (number := to_float(text.replace(",", "."))) is not None:
            if is_dated and dates.are_spreadsheet_dates(column, number, number, lambda: None):
                self.kind = "date"
                number = round((number - (dates.EPOCH - dates.SPREADSHEET_EPOCH).days) * _DAY, 3)
            return (number, number) if math.isfinite(number) else None
        if text[4:5] == "-" and (seconds := _iso_seconds(text)) is not None:  # the usual spelling, and the quickest
            self.kind = "date"
            return seconds, seconds
        has_date, readings = dates.read_stamp(text)
        if found := {order: each for order, each in zip(dates.ORDERS, readings, strict=True) if each is not None}:
            self.kind = "date" if has_date else "clock"
            self.orders = tuple(order for order in found if order in self.orders) or tuple(found)
            return tuple(found[each if each in self.orders else self.orders[0]] / dates.SECOND for each in dates.ORDERS)
        if (elapsed := dates.read_elapsed(text)) is not None:
            return (elapsed / dates.SECOND,)
        if not self.has_complained:
            note(
                f"{quoted(text)} is not a time that can be followed without --time-format, so each such row is one step."
            )
        self.has_complained = True
        return None

    def as_number(self, cell: object, column: str, note: Callable[[str], None]) -> float:
        """A time as continuous time counts it: a plain number as it is, a date or length of time in days, else NaN."""
        if (stamp := self.stamp(cell, column, note)) is None:
            return math.nan
        is_plain = self.kind == "number" and ":" not in str(cell) and to_float(str(cell).replace(",", ".")) is not None
        return stamp[0] if is_plain else stamp[0] / _DAY

    def _check_restored(self) -> None:
        msgspec.convert(vars(self), LiveClock)


def _share_alike(steps: np.ndarray, tick: float) -> float:
    return float(np.mean(np.isclose(steps, tick, rtol=_ALIKE, atol=0)))


def _iso_seconds(text: str) -> float | None:
    with suppress(ValueError):
        return _seconds(datetime.fromisoformat(text))
    return None


def _seconds(time: datetime) -> float:
    return (time - (dates.EPOCH if time.tzinfo is None else dates.EPOCH.replace(tzinfo=UTC))).total_seconds()
