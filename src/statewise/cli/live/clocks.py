"""Gaps in the time of live rows, by the rule for files but from the steps seen so far."""

import math
import re
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from statewise.cli.messages import note
from statewise.data.pace import SHORTEST_GAP, SamplingInterval
from statewise.names import quoted

_DAY = 86_400.0  # seconds
_EPOCH = datetime(1970, 1, 1)
_THURSDAY = 3  # the weekday of the epoch
_FEWEST_STEPS, _MOST_STEPS = 8, 512  # to tell the pace by
_ENOUGH_STEPS, _PLAIN = 64, 0.75  # fewer steps are trusted only if this share of them is one tick long
_ALIKE = 0.1  # the share of a tick by which a step may differ from it
_STEADY = 0.85  # the share of steps that do not go back in a clock; a column named "t" may be a temperature
_SPELLED = re.compile(r"(?:(\d+)[-./](\d\d?)[-./](\d+))?[ T,]*(?:(\d\d?)(:\d\d[\d:.,]*) ?([AaPp])?[Mm]?)?")
_DIGITS = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")

Stamp = tuple[float, float]  # read with the day first, and with the month first


class Clocks(msgspec.Struct):
    """Each machine's last time, and the pace that they share."""

    max_gap: int
    fitted_step: float | None  # that of the model's own data, which stands in while the first steps bear it out
    last: dict[str, tuple[Stamp, int]] = {}  # with the rows since then that had no time
    steps: list[float] = []
    seen: int = 0
    pace: tuple[float, str, float] | None = None
    kind: str = "number"  # or "date", or "clock" for a time of day
    weekend_rows: int = 0
    has_complained: bool = False

    def advance(self, machine: str, cell: Any) -> tuple[int, bool]:
        """The rows that are absent before this one, and whether it follows a long gap or a restart of the clock."""
        stamp, known = self._stamp(cell), self.last.get(machine)
        if stamp is None or known is None:
            if stamp is not None:
                self.last[machine] = stamp, 0
            elif known is not None:
                self.last[machine] = known[0], known[1] + 1
            return 0, False
        before, unstamped = known
        step = min(stamp[0] - before[0], stamp[1] - before[1], key=abs)
        if self.kind == "clock":
            step = math.remainder(step, _DAY)
        elif self.kind == "date":
            self.weekend_rows += all((seconds // _DAY + _THURSDAY) % 7 > 4 for seconds in stamp)
        self._learn(step)
        absent, breaks = 0, False
        if self.pace is not None and not 0 <= step < SHORTEST_GAP * self.pace[0]:
            filled, broken = SamplingInterval(*self.pace).gaps(np.array(abs(step)))
            absent, breaks = max(int(filled) - unstamped, 0), bool(broken)
            if step < 0 and not breaks:  # a late row does not turn the clock back
                self.last[machine] = before, unstamped
                return 0, False
        self.last[machine] = stamp, 0
        return absent, breaks

    def _learn(self, step: float) -> None:
        self.steps.append(step)
        self.seen += 1
        day = _DAY if self.kind == "date" else None
        if self.seen < _FEWEST_STEPS and self.fitted_step:
            agrees = 2 * _share_alike(np.array(self.steps), self.fitted_step) >= 1
            self._keep(
                SamplingInterval.of(np.array([self.fitted_step]), self.max_gap, day, self.weekend_rows)
                if agrees
                else None
            )
        is_due = self.seen % _MOST_STEPS == 0 or (self.seen < _MOST_STEPS and self.seen.bit_count() == 1)
        if is_due and self.seen >= _FEWEST_STEPS:
            steps = np.array(self.steps)
            pace = SamplingInterval.of(steps[steps >= 0], self.max_gap, day, self.weekend_rows / self.seen)
            is_plain = pace is not None and (
                self.seen >= _ENOUGH_STEPS or _share_alike(steps[steps > 0], pace.tick) >= _PLAIN
            )
            self._keep(pace if is_plain and np.mean(steps >= 0) >= _STEADY else None)
            if len(steps) >= _MOST_STEPS:
                self.steps.clear()

    def _keep(self, pace: SamplingInterval | None) -> None:
        self.pace = None if pace is None else (pace.tick, pace.kind, pace.longest)

    def _stamp(self, cell: Any) -> Stamp | None:
        if cell is None or not (text := str(cell).strip()):
            return None
        try:
            if (self.kind == "date" or not self.last) and (seconds := _seconds_in_digits(text)) is not None:
                self.kind = "date"
                return seconds, seconds
            if ":" not in text and (found := _number(text)) is not None:
                return (found, found) if math.isfinite(found) else None
            self.kind, stamp = _read_time(text)
        except ValueError:
            if not self.has_complained:
                note(f"{quoted(text)} is not a time that can be followed live, so each such row counts as one step.")
            self.has_complained = True
            return None
        return stamp


def _share_alike(steps: np.ndarray, tick: float) -> float:
    return float(np.mean(np.isclose(steps, tick, rtol=_ALIKE, atol=0)))


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _seconds(text: str) -> float | None:
    """Since the epoch, for ISO 8601 text."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (time - (_EPOCH if time.tzinfo is None else _EPOCH.replace(tzinfo=UTC))).total_seconds()


def _seconds_in_digits(text: str) -> float | None:
    """Since the epoch, for a date such as 20240131 or 202401311030."""
    found = _DIGITS.fullmatch(text)
    return _seconds(f"{found[1]}T{found[2] or '00'}") if found else None


def _read_time(text: str) -> tuple[str, Stamp]:
    """The kind of a date or a time, and its seconds."""
    if (seconds := _seconds(text)) is not None:
        return "date", (seconds, seconds)
    if not (found := _SPELLED.fullmatch(text)):
        raise ValueError(text)
    first, second, third, hour, rest, half = found.groups()
    hours = int(hour or 0) if half is None else int(hour) % 12 + 12 * (half in "Pp")
    if first is None or len(first) > 2:
        dates = [(first or "1970", second or "1", third or "1")]
    else:
        year = third if len(third) > 2 else f"20{third}"
        dates = [(year, second, first), (year, first, second)]
    spelled = (f"{year}-{month:0>2}-{day:0>2} {hours:02}{rest or ''}" for year, month, day in dates)
    if not (readings := [each for each in map(_seconds, spelled) if each is not None]):
        raise ValueError(text)
    return "clock" if first is None else "date", (readings[0], readings[-1])
