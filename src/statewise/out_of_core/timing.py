"""The pace of a scan's clock: what `read` finds from all the steps in time, found without holding them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from statewise.data.clock import in_own_unit, ticks_in_a_day
from statewise.data.pace import SamplingInterval, is_coarse, typical_tick
from statewise.out_of_core.stretches import Stretch
from statewise.out_of_core.workers import Workers

_STEPS_KEPT = 20_000  # from all over the files
_MIDDLE, _LONG = 0.5, 0.9  # the quantiles of the steps forward that a `SamplingInterval` goes by
_SAMPLE_ERROR = 1.25  # far more than the factor by which a sample's quantile can be out


class Tally(NamedTuple):
    """What is kept of the steps in time within a stretch's sequences."""

    sample: np.ndarray
    middle: Any
    longest: float
    steps: int
    forward: int

    @classmethod
    def of(cls, steps: np.ndarray, rows: int) -> "Tally":
        """`rows` counts those of the whole scan."""
        kept = min(len(steps), -(-len(steps) * _STEPS_KEPT // rows))
        sample = np.random.default_rng(0).choice(steps, kept, replace=False)  # a stride could beat with the gaps
        return cls(sample, typical_tick(steps), steps.max(initial=0), len(steps), int(np.count_nonzero(steps > 0)))


@dataclass(frozen=True)
class Steps:
    """The steps in time within all sequences."""

    workers: Workers
    parts: Sequence[tuple[Stretch, np.ndarray]]  # as `overlapping` gives them
    tallies: Sequence[Tally]

    @classmethod
    def of(cls, workers: Workers, parts: Sequence[tuple[Stretch, np.ndarray]]) -> "Steps":
        """Read them."""
        return cls(workers, parts, list(workers.map(_tally, parts[-1][0].end, parts)))

    def pace_with_gaps(self, max_gap: int, dtype: pl.DataType, weekends: float) -> SamplingInterval | None:
        """The clock's pace, unless it is clear that none of its steps is a gap."""
        sample, day = self._sample(), ticks_in_a_day(pl.Series(dtype=dtype))
        longest = np.array([max(tally.longest for tally in self.tallies) * _SAMPLE_ERROR])
        if (rough := SamplingInterval.of(sample, max_gap, day, weekends)) is None or not np.any(rough.gaps(longest)):
            return None
        still, forward = sample[sample == 0], np.sort(sample[sample > 0])
        for share in (_MIDDLE, _LONG) if rough.kind == "uneven" else (_MIDDLE,):  # give the sample the true quantiles
            place, true = int(share * (len(forward) - 1)), self._quantile(share)
            forward = np.concatenate([forward[:place].clip(max=true), [true], forward[place + 1 :].clip(min=true)])
        return SamplingInterval.of(np.append(still, forward), max_gap, day, weekends)

    def typical(self, dtype: pl.DataType) -> Any:
        """As `Sequences.time_step`."""
        if not (forward := sum(tally.forward for tally in self.tallies)):
            return None
        tick, share = self._quantile(_MIDDLE), forward / sum(tally.steps for tally in self.tallies)
        return in_own_unit(tick * share if is_coarse(self._sample()) else tick, pl.Series(dtype=dtype))

    def _sample(self) -> np.ndarray:
        return np.concatenate([tally.sample for tally in self.tallies])

    def _quantile(self, share: float) -> Any:
        """Exact: the steps are counted between those of the sample, and then looked at in the interval that has it."""
        middles = {tally.middle for tally in self.tallies} - {None}
        if share == _MIDDLE and len(middles) == 1:
            return middles.pop()
        edges = np.unique(np.append(self._sample(), [0, max(tally.longest for tally in self.tallies)]))
        running = np.cumsum(sum(self.workers.map(_count_between, edges, self.parts, large=True)))
        rank = int(share * (running[-1] - running[0] - 1)) + running[0]
        above = int(np.searchsorted(running, rank, side="right"))
        found = self.workers.map(_distinct_within, edges[above - 1 : above + 1], self.parts)
        values, counts = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(values)
        return values[order[np.searchsorted(running[above - 1] + np.cumsum(counts[order]), rank, side="right")]].item()


def overlapping(rows: Stretch, size: int, starts: np.ndarray) -> list[tuple[Stretch, np.ndarray]]:
    """Parts that each begin with the last row of the one before, and the `starts` after that row, counted from it."""
    count = -(-rows.end // size)
    edges = [(rows.end - 1) * part // count for part in range(count + 1)]
    own = np.split(starts, np.searchsorted(starts, edges[:-1], side="right"))[1:]
    return [(rows.part(low, high + 1), each - low) for low, high, each in zip(edges, edges[1:], own, strict=False)]


def _steps_in(stretch: Stretch, starts: np.ndarray) -> np.ndarray:
    return np.delete(np.diff(stretch.ticks()), starts - 1)


def _tally(rows: int, stretch: Stretch, starts: np.ndarray) -> Tally:
    return Tally.of(_steps_in(stretch, starts), rows)


def _count_between(edges: np.ndarray, stretch: Stretch, starts: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(np.sort(_steps_in(stretch, starts)), edges, side="right"), prepend=0)


def _distinct_within(bounds: np.ndarray, stretch: Stretch, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = _steps_in(stretch, starts)
    return np.unique(steps[(steps > bounds[0]) & (steps <= bounds[1])], return_counts=True)
