"""Steps that look at a moving window of rows."""

from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.names import Names, name_list
from statewise.prepare.context import Context
from statewise.prepare.step import Step


class MovingStep(Step):
    """A step over `window` rows: the last ones, or those centred on the row if it is not causal."""

    window: int
    _smallest_window = 2

    @property
    def memory(self) -> int:
        return int(self.window) - 1

    def _check_arguments(self) -> None:
        self._require_count("window", self._smallest_window)

    def _moving(self, context: Context, statistic: str) -> np.ndarray:
        """A statistic of each row's window; missing where the row's own cell is."""
        from statewise.prepare import sliding

        low, high = context.window(self.window, self.causal)
        widest, result = int((high - low).max()), np.empty((len(low), context.values.shape[1]))
        if statistic == "median":
            sliding.medians(context.values, low, high, np.empty(widest), result)
        else:
            which = getattr(sliding, statistic.upper())
            tails = np.empty((widest, sliding.SUMMARY_FIELDS))
            sliding.moments(context.values, context.rows, low, high, which, tails, result)
        result[np.isnan(context.current)] = np.nan
        return result


class MovingMedian(MovingStep):
    """Remove spikes: each cell becomes the median of `window` rows."""

    _smallest_window = 1

    def __init__(self, window: int = 5, *, causal: bool = True, columns: Names = None) -> None:
        self.window = window
        self.causal = causal
        self.columns = columns

    def _compute(self, context: Context) -> np.ndarray:
        return self._moving(context, "median")


class Detrend(MovingStep):
    """Remove drift: subtract the "mean", the "median" or the least-squares "line" of `window` rows."""

    def __init__(self, window: int = 100, method: str = "mean", *, causal: bool = True, columns: Names = None) -> None:
        self.window = window
        self.method = method
        self.causal = causal
        self.columns = columns

    def _check_arguments(self) -> None:
        super()._check_arguments()
        self._require_choice("method", self.method, ("mean", "median", "line"))

    def _compute(self, context: Context) -> np.ndarray:
        return context.current - self._moving(context, self.method)


class Stability(MovingStep):
    """Add columns that say how steady each signal is over `window` rows: its "std", "range", "slope" or "mean"."""

    def __init__(self, window: int = 10, measures: Any = "std", *, causal: bool = True, columns: Names = None) -> None:
        self.window = window
        self.measures = measures
        self.causal = causal
        self.columns = columns

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not name_list(self.measures):
            raise InputError("Stability: measures is empty")
        for measure in name_list(self.measures):
            self._require_choice("the measure", measure, ("std", "range", "slope", "mean"))

    def _fit(self, sequences: Any) -> None:
        self.passed_ = np.arange(self.n_features_in_)

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"{name}_{measure}" for measure in name_list(self.measures) for name in chosen]

    def _compute(self, context: Context) -> np.ndarray:
        return np.hstack([self._moving(context, measure) for measure in name_list(self.measures)])
