"""Filling short gaps."""

from typing import Any

import numpy as np

from statewise.names import Names
from statewise.prepare.context import Context
from statewise.prepare.step import Step


class FillGaps(Step):
    """Hold the last value for up to `longest` missing rows; the rest stay missing.

    With `causal=False`, a gap of up to `longest` rows is interpolated in a straight line, and a longer one, or one
    at either end of a sequence, stays missing throughout.
    """

    def __init__(self, longest: int = 3, *, causal: bool = True, columns: Names = None) -> None:
        self.longest = longest
        self.causal = causal
        self.columns = columns

    @property
    def memory(self) -> int:
        return int(self.longest)

    def unreliable(self, X: Any, lengths: Any = None) -> Any:
        """For each row, whether it lies in a gap that could not be filled."""
        filled = self._apply(self._accept(X, lengths))
        return filled.restore(np.isnan(filled.values[:, self.chosen_]).any(axis=1))

    def _check_arguments(self) -> None:
        self._require_count("longest")

    def _compute(self, context: Context) -> np.ndarray:
        values, filled = context.values, context.current.copy()
        places, columns = np.nonzero(np.isnan(filled))
        rows = context.rows[places]
        known, numbers = ~np.isnan(values), np.arange(len(values))[:, None]
        before = np.maximum.accumulate(np.where(known, numbers, -1))[rows, columns]
        fillable, estimate = before >= context.first[places], values[before, columns]
        if self.causal:
            fillable &= rows - before <= self.longest
        else:
            after = np.minimum.accumulate(np.where(known, numbers, len(values))[::-1])[::-1][rows, columns]
            fillable &= (after < context.end[places]) & (after - before - 1 <= self.longest)
            estimate += (values[after % len(values), columns] - estimate) * (rows - before) / (after - before)
        filled[places, columns] = np.where(fillable, estimate, np.nan)
        return filled
