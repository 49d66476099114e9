"""What counts as a gap in time. Files, scans and live rows all go by this one rule."""

from typing import Any, NamedTuple

import numpy as np

LONGEST_FILLED_GAP = 20  # rows; after a longer outage the state before it says little, and filling only costs time
_COARSE = 0.3  # with this share of stamps repeated, the clock ticks more slowly than rows arrive
_JITTER = 0.25  # a step within this share of a whole number of typical steps is on the grid
_EVEN = 0.75  # the share of steps on the grid in a regular log; times at random would reach a half at most
_RARE_WEEKENDS = 0.02  # the share of rows on Saturdays and Sundays below which only working days are recorded
TWO_WEEKS = 10  # working days
SHORTEST_GAP = 2 - _JITTER  # typical steps


def typical_tick(steps: np.ndarray) -> Any:
    """The middle one of the steps forward, or None if there are none."""
    forward = steps[steps > 0]
    return np.quantile(forward, 0.5, method="lower").item() if forward.size else None


def is_coarse(steps: np.ndarray) -> bool:
    """Whether several rows usually share a stamp."""
    return bool(np.mean(steps == 0) > _COARSE)


def is_unbroken(steps: np.ndarray, day: float | None) -> bool:
    """Whether all steps go forward, alike and by less than a day, so that there is no gap to fill or report."""
    if not steps.size:
        return True
    least, most = steps.min().item(), steps.max().item()
    return bool(least > 0 and most <= (1 + _JITTER) * least and (day is None or most < day))


class SamplingInterval(NamedTuple):
    """How a clock runs."""

    tick: Any  # the typical step, in the clock's own ticks
    kind: str  # "even", "uneven", "coarse" or "working days"; only an even clock's gaps are filled
    longest: float  # typical steps; a longer one starts a new sequence

    @classmethod
    def of(
        cls, steps: np.ndarray, max_gap: int, day: float | None = None, weekends: float = 1
    ) -> "SamplingInterval | None":
        """From the steps within sequences; None if time never advances.

        For dates, `day` is the ticks in a day, and `weekends` the share of rows on Saturdays and Sundays.
        """
        if (tick := typical_tick(steps)) is None:
            return None
        if day is not None and tick // day == 1 and weekends < _RARE_WEEKENDS:
            return cls(tick, "working days", (max(max_gap, TWO_WEEKS) + 1) * 7 / 5)
        forward = steps[steps > 0] / tick
        on_grid = (np.abs(forward - np.rint(forward)) <= _JITTER) & (forward >= 1 - _JITTER)
        if on_grid.mean() < _EVEN:
            return cls(tick, "uneven", (max_gap + 1) * float(np.quantile(forward, 0.9, method="lower")))
        return cls(tick, "coarse" if is_coarse(steps) else "even", max(max_gap + 1.5, SHORTEST_GAP))

    def gaps(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each step, how many missing rows go into it, and whether it ends a sequence."""
        ratios = steps / self.tick
        breaks = ratios > self.longest
        filled = (ratios >= SHORTEST_GAP) & ~breaks & (self.kind == "even")
        return np.where(filled, np.rint(ratios) - 1, 0).astype(np.int64), breaks
