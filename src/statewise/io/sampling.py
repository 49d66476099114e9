"""The sampling interval of a clock, and what counts as a gap in it. Steps are in the clock's own unit, its ticks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LONGEST_FILLED_GAP = 20  # rows; after a longer outage the state before it says little, and filling only costs time
_COARSE = 0.3  # with this share of stamps repeated, the clock ticks more slowly than rows arrive
_JITTER = 0.25  # a step within this share of a whole number of typical steps is on the grid
_EVEN = 0.75  # the share of steps on the grid in a regular log; times at random would reach a half at most
_RARE_WEEKENDS = 0.02  # the share of rows on Saturdays and Sundays below which only working days are recorded
_MOST_BINS = 20_000  # 320 kB for a histogram of steps, however many rows a scan has
TWO_WEEKS = 10  # working days
SHORTEST_GAP = 2 - _JITTER  # typical steps
STEADY = 0.85  # the share of a clock's steps that go one way; a column named "t" may be a temperature


class StepCounts(NamedTuple):
    """A histogram of the time steps between rows: the one estimator behind files, scans and live rows.

    It is exact up to `_MOST_BINS` distinct steps. Past that, neighbours that share their leading bits share a bin.
    Merging gives the same histogram however the rows were divided.
    """

    steps: np.ndarray  # (bins,) the shortest forward step in each bin, ascending
    counts: np.ndarray  # (bins,)
    repeats: int  # steps of zero
    total: int  # all steps, backward ones too
    dropped_bits: int = 0

    @classmethod
    def of(cls, steps: np.ndarray) -> StepCounts:
        """Count these steps."""
        forward, counts = np.unique(steps[steps > 0], return_counts=True)
        return cls(forward, counts, int(np.count_nonzero(steps == 0)), len(steps))._binned()

    def merged(self, other: StepCounts) -> StepCounts:
        """The steps of both."""
        order = np.argsort(steps := np.append(self.steps, other.steps))
        totals = self.repeats + other.repeats, self.total + other.total, max(self.dropped_bits, other.dropped_bits)
        return StepCounts(steps[order], np.append(self.counts, other.counts)[order], *totals)._binned()

    def _binned(self) -> StepCounts:
        if not len(self.steps):
            return self
        bits, dropped = self.steps.astype(np.float64).view(np.int64), self.dropped_bits
        changed = bits[1:] ^ bits[:-1]  # positive floats are in the same order as their bits
        if len(changed) >= _MOST_BINS:
            dropped = max(dropped, int(np.partition(changed, -_MOST_BINS)[-_MOST_BINS]).bit_length())
        firsts = np.flatnonzero(np.append(1, changed >> dropped))
        return StepCounts(self.steps[firsts], np.add.reduceat(self.counts, firsts), self.repeats, self.total, dropped)

    def quantile(self, share: float) -> float | None:
        """The lower quantile of the forward steps, or None if time never advances."""
        if not len(running := np.cumsum(self.counts)):
            return None
        return self.steps[np.searchsorted(running, int(share * (running[-1] - 1)), side="right")].item()

    @property
    def time_step(self) -> float | None:
        """The typical time from a row to the next: the median step, divided among rows that share a stamp."""
        tick = self.quantile(0.5)
        return tick * (int(self.counts.sum()) / self.total) if tick and self.repeats > _COARSE * self.total else tick

    def interval(self, max_gap: int, day: float | None = None, weekends: float = 1) -> SamplingInterval | None:
        """How the clock runs, or None if time never advances.

        For dates, `day` is the ticks in a day, and `weekends` the share of rows on Saturdays and Sundays.
        """
        if (tick := self.quantile(0.5)) is None:
            return None
        if day is not None and tick // day == 1 and weekends < _RARE_WEEKENDS:
            return SamplingInterval(tick, "working days", (max(max_gap, TWO_WEEKS) + 1) * 7 / 5)
        ratios = self.steps / tick
        on_grid = (np.abs(ratios - np.rint(ratios)) <= _JITTER) & (ratios >= 1 - _JITTER)
        if np.average(on_grid, weights=self.counts) < _EVEN:
            return SamplingInterval(tick, "uneven", (max_gap + 1) * ((self.quantile(0.9) or tick) / tick))
        kind = "coarse" if self.repeats > _COARSE * self.total else "even"
        return SamplingInterval(tick, kind, max(max_gap + 1.5, SHORTEST_GAP))


class SamplingInterval(NamedTuple):
    """How a clock runs."""

    tick: float  # the median step
    kind: str  # "even", "uneven", "coarse" or "working days"; only an even clock's gaps are filled
    longest: float  # in median steps; a longer step starts a new sequence

    def gaps(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each step, how many missing rows go into it, and whether it ends a sequence."""
        ratios = steps / self.tick
        breaks = ratios > self.longest
        filled = (ratios >= SHORTEST_GAP) & ~breaks & (self.kind == "even")
        return np.where(filled, np.rint(ratios) - 1, 0).astype(np.int64), breaks


def is_unbroken(steps: np.ndarray, day: float | None) -> bool:
    """Whether all steps go forward, alike and by less than a day, so that there is no gap to fill or report."""
    if not steps.size:
        return True
    least, most = steps.min().item(), steps.max().item()
    return bool(least > 0 and most <= (1 + _JITTER) * least and (day is None or most < day))


def filled_ticks(ticks: np.ndarray, numbers: np.ndarray, sources: np.ndarray, since: np.ndarray) -> np.ndarray:
    """The times of rows that lie `since` rows after the stored rows `sources`. Missing rows divide their gap evenly.

    `ticks` and `numbers` are the stored rows' times, and their row numbers once the gaps are filled.
    """
    later = since * np.append(np.diff(ticks) / np.diff(numbers), 0)[sources]
    return np.asarray(ticks[sources] + (np.rint(later).astype(np.int64) if ticks.dtype.kind == "i" else later))
