"""`Prognoser`: the estimator of remaining life."""

import datetime
import warnings
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from statewise.analysis.segments import name_series
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.health.following import Answers
from statewise.health.given import checked_ages, require_readings, require_saved_names
from statewise.health.life import histories
from statewise.health.life.answers import LifeQuestions, joined
from statewise.health.life.live import LifeFleet, LifeStream
from statewise.health.life.model import LifeModel, fit_life
from statewise.health.life.tracking import OPENING, Rows, follow
from statewise.limits import check_memory
from statewise.model import UnfittedError
from statewise.names import NamedColumns
from statewise.storage import Stored
from statewise.validation import Lengths, Seed, generator, numbers

_COPIES = 8  # of the readings, held at the peak of a fit


class Prognoser(Stored, NamedColumns, BaseEstimator, tag="Prognoser"):
    """Predicts remaining useful life (RUL) in rows, from histories of units that ran to failure.

    Each sequence is one unit, from new; one that failed has 0 rows left at its last row. Give it the raw columns. No
    answer uses a later row than its own.

    Parameters
    ----------
    horizon : float, optional
        Caps the mean and the quantiles, for when any life beyond so many rows is just "long".
    random_state : int, default 0
        Seeds the fit.

    Attributes
    ----------
    typical_life_ : float
        The median life, in rows.
    n_failed_, n_censored_ : int
        The units learned from.
    n_conditions_ : int
        The operating conditions found.
    columns_, time_step_
        The names of the columns and the time from row to row in fitting, or None.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> histories = [np.linspace(0, 20, rows) + rng.normal(size=rows) for rows in (40, 50, 60, 45, 55, 52)]
    >>> life = sw.Prognoser().fit(histories[:5])
    >>> low, high = life.predict_interval(histories[5][:-10])[0]
    >>> bool(low < 10 < high)
    True
    """

    def __init__(self, horizon: float | None = None, *, random_state: Seed = 0) -> None:
        self.horizon = horizon
        self.random_state = random_state

    def fit(self, X: Data, y: None = None, *, censored: Labels | None = None, lengths: Lengths = None) -> Self:
        """Learn from histories.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        y : None
            A history's end is its failure, so there are no labels.
        censored : array of bool of shape (units,), or str, optional
            True for each unit that was still running at its last row, or the name of such a column.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        Prognoser
            This object, fitted.
        """
        if y is not None:
            raise InputError("a history's end is its failure, so there is no y; mark running units with censored=")
        horizon, rng, data = self._checked_horizon(), generator(self.random_state), as_sequences(X, lengths)
        if isinstance(censored, str) and censored in (data.columns or ()):  # the mark is no sensor
            marks = data.select(censored)
            marks.require_numbers()
            data = data.select([name for name in data.columns or () if name != censored])
            failed = histories.failed_units(data, marks.values[data.offsets[1:] - 1, 0])
        else:
            failed = histories.failed_units(data, censored)
        require_readings(data)
        histories.require_unbroken(data)
        check_memory(_COPIES * data.values.nbytes, f"learning from {data.n_rows:,} rows")
        origin, step = histories.age_origin(data), data.time_step
        if (late := histories.rows_missed(data, origin, step, None) > OPENING * np.median(data.lengths)).any():
            first = data.locate(data.offsets[late.argmax()])
            warnings.warn(
                f"{late.sum():,} histories begin in mid-life and were left out, such as {first}", stacklevel=2
            )
            data, failed = data.take(~late), failed[~late]
        with single_threaded_blas():
            self.model_ = fit_life(data, failed, horizon, rng)
        self.columns_, self.n_features_in_ = data.columns, data.values.shape[1]
        self.time_step_, self.time_origin_ = step, origin
        self.time_name_ = None if data.time is None else data.time.name
        self.n_failed_, self.n_censored_ = int(failed.sum()), int((~failed).sum())
        self.typical_life_, self.n_conditions_ = self.model_.chains.typical_life, len(self.model_.conditions.centres)
        return self

    def predict(self, X: Data, *, lengths: Lengths = None, ages: ArrayLike | None = None) -> np.ndarray:
        """The mean rows left after each unit's last row.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.
        ages : int or array of shape (units,), optional
            The rows that each unit had run before its first. By default they are read from a time column that counted
            from 0 or 1 in fitting, and are otherwise 0.

        Returns
        -------
        ndarray of shape (units,)
            E[min(rows left, horizon)].
        """
        return self._answer(self._sequences(X, lengths), LifeQuestions(), False, ages)["remaining"]

    def predict_interval(
        self, X: Data, level: float = 0.9, *, lengths: Lengths = None, ages: ArrayLike | None = None
    ) -> np.ndarray:
        """Central intervals of the rows left after each unit's last row.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        level : float, default 0.9
            The chance that the interval holds the truth.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.
        ages : int or array of shape (units,), optional
            The rows that each unit had run before its first. By default they are read from a time column that counted
            from 0 or 1 in fitting, and are otherwise 0.

        Returns
        -------
        ndarray of shape (units, 2)
            The low and high ends, capped at the horizon.
        """
        columns = self._answer(self._sequences(X, lengths), LifeQuestions(level), False, ages)
        return np.column_stack([columns["low"], columns["high"]])

    __metadata_request__score: ClassVar = {"sample_weight": None}  # as for `HMM`

    def score(self, X: Data, y: None = None, *, lengths: Lengths = None) -> float:
        """Score histories that end in failure.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        y : ignored
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        float
            Minus the root mean squared error over every row.
        """
        data = self._sequences(X, lengths)
        left = np.repeat(data.offsets[1:] - 1, data.lengths) - np.arange(data.n_rows)
        errors = self._answer(data, LifeQuestions(), True, None)["remaining"] - np.minimum(left, self.model_.horizon)
        return -float(np.sqrt(np.mean(errors**2)))

    def assess(
        self,
        X: Data,
        *,
        every_row: bool = False,
        level: float = 0.9,
        quantiles: ArrayLike = (),
        within: ArrayLike = (),
        costs: ArrayLike | None = None,
        lead_time: int = 0,
        lengths: Lengths = None,
        ages: ArrayLike | None = None,
    ) -> pl.DataFrame:
        """A table of the life left, its uncertainty and, given costs, when to service.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        every_row : bool, default False
            A line for every row in the order given, and not only for each unit's last.
        level : float, default 0.9
            The chance that the interval holds the truth.
        quantiles : float or list, optional
            Adds a column quantile_q for each.
        within : int or list, optional
            Adds fails_within_n, the chance that at most n rows are left, for each.
        costs : (float, float), optional
            Of a service and of a failure. Adds book_now, service_in (rows) and, for last rows, rank (1 goes first).
        lead_time : int, default 0
            The rows from booking a service to having it.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.
        ages : int or array of shape (units,), optional
            The rows that each unit had run before its first. By default they are read from a time column that counted
            from 0 or 1 in fitting, and are otherwise 0.

        Returns
        -------
        polars.DataFrame
            With sequence, time, age, remaining, low and high, and three flags that come with a wider answer:
            unfamiliar, missing_sensors and late_start. Data with a time also gets remaining_time and so on.
        """
        questions, data = LifeQuestions(level, quantiles, within, costs, lead_time), self._sequences(X, lengths)
        columns = self._answer(data, questions, every_row, ages)
        rows = np.arange(data.n_rows) if every_row else data.offsets[1:] - 1
        units = np.searchsorted(data.offsets, rows, side="right") - 1
        places = {"sequence": units if data.names is None else name_series(data.names).gather(units)}
        table = pl.DataFrame(places | ({} if data.time is None else {"time": data.time.gather(rows)}) | columns)
        if costs is not None and not every_row:
            order = np.lexsort((columns["remaining"], columns["service_in"]))
            table.insert_column(table.get_column_index("book_now"), pl.Series("rank", np.argsort(order) + 1))
        table = histories.in_own_time(table, histories.step_for(data, self.time_step_))
        return table[given] if every_row and (given := data.caller_order) is not None else table

    @overload
    def stream(
        self,
        *,
        fleet: Literal[False] = False,
        level: float = ...,
        quantiles: ArrayLike = ...,
        within: ArrayLike = ...,
        costs: ArrayLike | None = ...,
        lead_time: int = ...,
    ) -> LifeStream: ...
    @overload
    def stream(
        self,
        *,
        fleet: Literal[True],
        level: float = ...,
        quantiles: ArrayLike = ...,
        within: ArrayLike = ...,
        costs: ArrayLike | None = ...,
        lead_time: int = ...,
    ) -> LifeFleet: ...
    def stream(
        self,
        *,
        fleet: bool = False,
        level: float = 0.9,
        quantiles: ArrayLike = (),
        within: ArrayLike = (),
        costs: ArrayLike | None = None,
        lead_time: int = 0,
    ) -> LifeStream | LifeFleet:
        """Follow live rows in constant memory.

        Parameters
        ----------
        fleet : bool, default False
            Follow many units by key, with `update(keys, rows)`.
        level, quantiles, within, costs, lead_time
            As for `assess`.

        Returns
        -------
        LifeStream or LifeFleet
            Its `update` gives each row's line of `assess`.
        """
        return (LifeFleet if fleet else LifeStream)(
            self._model(), self.columns_, LifeQuestions(level, quantiles, within, costs, lead_time)
        )

    def _checked_horizon(self) -> float:
        if self.horizon is None:
            return np.inf
        if numbers("horizon", self.horizon).ndim or not float(self.horizon) > 0:
            raise InputError(f"horizon must be a number of rows above 0, not {self.horizon!r}")
        return float(self.horizon)

    def _model(self) -> LifeModel:
        if not hasattr(self, "model_"):
            raise UnfittedError("this Prognoser is not fitted: call fit with histories of units that ran to failure")
        return self.model_

    def _sequences(self, X: Any, lengths: Any) -> Sequences:
        self._model()
        data = as_sequences(X, lengths, columns=self.columns_)
        require_readings(data, self.n_features_in_)
        histories.require_unbroken(data)
        return data

    def _answer(self, data: Sequences, questions: LifeQuestions, every_row: bool, ages: Any) -> Answers:
        model, wanted = self.model_, np.full(data.n_rows, bool(every_row))
        wanted[data.offsets[1:] - 1] = True
        if ages is None:
            missed = histories.rows_missed(data, self.time_origin_, self.time_step_, self.time_name_)
        else:
            missed = checked_ages(ages, len(data))
        with single_threaded_blas():
            rows, rule = Rows(model.conditions.standardise(data.values), data.offsets, wanted), questions.rule(model)
            return joined(
                follow(
                    model.chains,
                    rows,
                    missed,
                    lambda signs: questions.answer(model.outlook(signs), model.horizon, rule),
                )
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        self._checked_horizon()
        if not hasattr(self, "model_"):
            return
        if not isinstance(self.model_, LifeModel) or self.n_features_in_ != len(self.model_.conditions.metric):
            raise InputError("its Prognoser does not have a model of its columns")
        require_saved_names(self.columns_, self.n_features_in_)
        step = self.time_step_.total_seconds() if isinstance(self.time_step_, datetime.timedelta) else self.time_step_
        if step is not None and not float(numbers("the time step", step)) > 0:
            raise InputError("its time step is not positive")
        if not isinstance(self.time_name_, str | None):
            raise InputError("its time column has no name")
        if self.time_origin_ is not None:
            numbers("the time origin and step", [self.time_origin_, self.time_step_])
