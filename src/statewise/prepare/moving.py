"""Steps that look at neighbouring rows: moving statistics, differences and the filling of gaps."""

import numpy as np

from statewise.data import Data, Sequences
from statewise.errors import InputError
from statewise.names import Names, name_list
from statewise.prepare.context import Context
from statewise.prepare.step import Step
from statewise.validation import Lengths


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


class MovingMedian(MovingStep, tag="MovingMedian"):
    """Remove spikes: replace each cell by the median of a moving window.

    Parameters
    ----------
    window : int, default 5
        The number of rows in the window.
    causal : bool, default True
        Whether the window ends at the row. If False it is centred on the row, and so looks ahead.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.MovingMedian(3).fit_transform(np.array([1.0, 1, 9, 1])).ravel().tolist()
    [1.0, 1.0, 1.0, 1.0]
    """

    _smallest_window = 1

    def __init__(self, window: int = 5, *, causal: bool = True, columns: Names = None) -> None:
        self.window = window
        self.causal = causal
        self.columns = columns

    def _compute(self, context: Context) -> np.ndarray:
        return self._moving(context, "median")


class Detrend(MovingStep, tag="Detrend"):
    """Remove drift: subtract a trend that is estimated from a moving window.

    Parameters
    ----------
    window : int, default 100
        The number of rows in the window. Make it several dwell times long, or the states are removed too.
    method : {"mean", "median", "line"}, default "mean"
        The trend: the window's mean, its median or its least-squares line.
    causal : bool, default True
        Whether the window ends at the row. If False it is centred on the row, and so looks ahead.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.Detrend(2).fit_transform(np.array([0.0, 2, 4, 6])).ravel().tolist()
    [0.0, 1.0, 1.0, 1.0]
    """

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


class Stability(MovingStep, tag="Stability"):
    """Add columns that say how steady each signal is in a moving window.

    Parameters
    ----------
    window : int, default 10
        The number of rows in the window.
    measures : {"std", "range", "slope", "mean"} or list of them, default "std"
        The statistics to add. Each new column is named `COLUMN_MEASURE`.
    causal : bool, default True
        Whether the window ends at the row. If False it is centred on the row, and so looks ahead.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.Stability(2, "range").fit_transform(np.array([1.0, 1, 4]))[:, 1].tolist()
    [nan, 0.0, 3.0]
    """

    def __init__(
        self, window: int = 10, measures: Names = "std", *, causal: bool = True, columns: Names = None
    ) -> None:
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

    def _fit(self, sequences: Sequences) -> None:
        self.passed_ = np.arange(self.n_features_in_)

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"{name}_{measure}" for measure in name_list(self.measures) for name in chosen]

    def _compute(self, context: Context) -> np.ndarray:
        return np.hstack([self._moving(context, measure) for measure in name_list(self.measures)])


class FillGaps(Step, tag="FillGaps"):
    """Fill short runs of missing cells.

    Parameters
    ----------
    longest : int, default 3
        The most rows to fill in one gap.
    causal : bool, default True
        If True, hold the last value for up to `longest` rows. If False, interpolate linearly across gaps of up to
        `longest` rows; a longer gap, or one at either end of a sequence, stays missing throughout.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.FillGaps(1).fit_transform(np.array([1.0, np.nan, np.nan, 4])).ravel().tolist()
    [1.0, 1.0, nan, 4.0]
    """

    def __init__(self, longest: int = 3, *, causal: bool = True, columns: Names = None) -> None:
        self.longest = longest
        self.causal = causal
        self.columns = columns

    @property
    def memory(self) -> int:
        return int(self.longest)

    def unreliable(self, X: Data, lengths: Lengths = None) -> np.ndarray | list[np.ndarray]:
        """Mark the rows that lie in a gap which could not be filled.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The data, in any form that `HMM` takes.
        lengths : array of shape (n_sequences,), optional
            The number of rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        ndarray of bool, shape (n_rows,)
            A list of such arrays if `X` is a list of sequences.
        """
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


class Difference(Step, tag="Difference"):
    """Replace each cell by its change since an earlier row.

    Parameters
    ----------
    lag : int, default 1
        How many rows back to look. The first `lag` rows of each sequence become missing.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.Difference().fit_transform(np.array([1.0, 3, 6])).ravel().tolist()
    [nan, 2.0, 3.0]
    """

    def __init__(self, lag: int = 1, *, columns: Names = None) -> None:
        self.lag = lag
        self.columns = columns

    @property
    def memory(self) -> int:
        return int(self.lag)

    def _check_arguments(self) -> None:
        self._require_count("lag")

    def _compute(self, context: Context) -> np.ndarray:
        return context.current - context.earlier(self.memory)


class LogReturns(Difference, tag="LogReturns"):
    """Replace each cell by the natural log of its ratio to an earlier row, as for prices. Cells must be positive.

    Parameters
    ----------
    lag : int, default 1
        How many rows back to look. The first `lag` rows of each sequence become missing.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.LogReturns().fit_transform(np.array([100.0, 110])).round(3).ravel().tolist()
    [nan, 0.095]
    """

    def _check_values(self, sequences: Sequences) -> None:
        wrong = sequences.values[:, self.chosen_] <= 0
        if wrong.any():
            row, place = divmod(int(wrong.argmax()), len(self.chosen_))
            column = int(self.chosen_[place])
            raise InputError(
                f"log returns need positive values, and {sequences.locate(row, column)} is "
                f"{sequences.values[row, column]:g}; name the columns to use, or take differences"
            )

    def _compute(self, context: Context) -> np.ndarray:
        return np.log(context.current / context.earlier(self.memory))


class Deltas(MovingStep, tag="Deltas"):
    """Add each column's least-squares slope in a moving window: the delta features of speech recognition.

    Each new column is named `COLUMN_delta`. A window with one value has slope 0.

    Parameters
    ----------
    window : int, default 5
        The number of rows in the window.
    causal : bool, default True
        Whether the window ends at the row. If False it is centred on the row, and so looks ahead.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.Deltas(2).fit_transform(np.array([0.0, 2, 5]))[:, 1].tolist()
    [0.0, 2.0, 3.0]
    """

    def __init__(self, window: int = 5, *, causal: bool = True, columns: Names = None) -> None:
        self.window = window
        self.causal = causal
        self.columns = columns

    def _fit(self, sequences: Sequences) -> None:
        self.passed_ = np.arange(self.n_features_in_)

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"{name}_delta" for name in chosen]

    def _compute(self, context: Context) -> np.ndarray:
        return self._moving(context, "slope")
