"""Live rows at an even step, as `data.resampling` makes them of a file. A step ends when a later row arrives."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import cast

import msgspec

from statewise.io.live import Gap, Row
from statewise.io.live_clock import LiveClock
from statewise.io.steps import ON_THE_STEP, step_length
from statewise.storage import Stored

Label = str | int | float
_LONGEST_HOLD = 100_000  # steps; a filter has long settled by then, and one wrong stamp must not stall the stream


@dataclass
class OpenStep(Stored, tag="OpenStep"):
    """A machine's readings in the step that has not ended yet."""

    key: list[Label]
    time: Label  # as its first row spelled it
    number: int
    absent: int  # the empty steps before it
    breaks: bool
    before: list[float | str | None]  # what stands in those
    last: list[float | str | None]
    sums: list[float]
    counts: list[int]
    stamp: list[float] = field(default_factory=list)  # of its last row
    shift: float = 0.0  # from the first reading of a stamp to the true time, which differ after a midnight


@dataclass
class LiveSteps(Stored, tag="LiveSteps"):
    """Each machine's open step."""

    step: str
    hold: bool
    max_gap: int | None
    clock: LiveClock  # reads the stamps
    open: dict[str, OpenStep] = field(default_factory=dict)
    taken: int = 0  # rows so far

    def take(
        self, machine: str, row: Row, column: str, words: Collection[int], note: Callable[[str], None]
    ) -> Row | None:
        """Add a row, and give the step that it ends, if any. A late row, or one without a time, joins the open step."""
        ended, own = None, self.open.get(machine)
        if (stamp := self.clock.stamp(row.time, column, note)) is not None:
            length = step_length(self.step, column, stamp[0] if self.clock.kind == "number" else None)
            shift = own.shift + (self.clock.between(own.stamp, stamp) - (stamp[0] - own.stamp[0])) if own else 0.0
            number = math.floor((stamp[0] + shift + math.ulp(stamp[0])) / length + ON_THE_STEP)
            ahead, longest = number - own.number if own else 1, self.clock.max_gap + 1
            breaks = ahead < -longest or (ahead > longest and not self.hold and self.max_gap is not None)
            if own is None or ahead > 0 or breaks:
                ended, width = self._row(own, words) if own else None, len(row.values)
                before: list[float | str | None] = own.last if own and self.hold and not breaks else [None] * width
                own = self.open[machine] = OpenStep(
                    key=cast(list[Label], list(row.key or ())),
                    time=cast(Label, row.time),
                    number=number,
                    absent=0 if breaks else min(ahead - 1, _LONGEST_HOLD),
                    breaks=breaks,
                    before=before,
                    last=list(before),
                    sums=[0.0] * width,
                    counts=[0] * width,
                )
            own.stamp, own.shift = list(stamp), shift
        for place, value in enumerate(row.values):
            if own is not None and value is not None:
                own.last[place] = value
                own.sums[place] += 0 if isinstance(value, str) else value
                own.counts[place] += 1
        return ended

    def close(self, words: Collection[int]) -> list[Row]:
        """End the open steps, since no more rows will come."""
        return [self._row(self.open.pop(machine), words) for machine in list(self.open)]

    def _row(self, own: OpenStep, words: Collection[int]) -> Row:
        values = [
            own.sums[place] / count if count and place not in words else own.last[place]
            for place, count in enumerate(own.counts)
        ]
        return Row(values, tuple(own.key), own.time, gap=Gap(own.absent, own.breaks, own.before))

    def _check_restored(self) -> None:
        for own in self.open.values():
            msgspec.convert(vars(own), OpenStep)
