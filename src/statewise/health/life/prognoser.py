"""`Prognoser`: the estimator of remaining life."""

import datetime
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from statewise.analysis.segments import name_series
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.health import lives
from statewise.health.following import Answers
from statewise.health.given import checked_ages, require_readings, require_saved_names
from statewise.health.life import histories, thresholds
from statewise.health.life.answers import LifeQuestions, joined
from statewise.health.life.live import LifeFleet, LifeStream
from statewise.health.life.model import FEWEST_FAILURES, MEASURES, LifeModel, fit_life
from statewise.health.life.sensors import OPENING
from statewise.model import UnfittedError
from statewise.names import NamedColumns, folded, numbered
from statewise.storage import Stored
from statewise.validation import Lengths, Seed, generator, numbers

Rows = int | str | datetime.timedelta  # a number of rows, or the time that they take, such as "2h"
Within = ArrayLike | datetime.timedelta | Sequence[Rows]


class Prognoser(Stored, NamedColumns, BaseEstimator, tag="Prognoser"):
    """Predicts remaining useful life (RUL) in rows, from histories of units that ran to failure.

    Each sequence is one unit, from new; one that failed has 0 rows left at its last row. Give it the raw columns. No
    answer uses a later row than its own.

    Parameters
    ----------
    horizon : float, optional
        Caps the mean and the quantiles, for when any life beyond so many rows is just "long".
    fails_at : dict, optional
        A limit for a column, by name or position: a unit has failed once it crosses that. With fewer than three
        failures, the model learns from the trends of those columns, extrapolated to their limits.
    repairs : str, optional
        The column that is 1 where a unit was made new again. By default, one named like "replaced" or "repair"; "" for none.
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
    sensors_ : list of str
        The columns in use, with those that show wear best first. Unnamed ones are numbered from 1.
    simulated_ : bool
        Whether it learned from simulated lives: extrapolated to `fails_at`, or drawn from a model of format 1.
    columns_, repairs_, time_step_
        The names of all the columns read and of that of repairs, and the time from row to row in fitting; or None.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> histories = [np.linspace(0, 20, rows) + rng.normal(size=rows) for rows in (40, 50, 60, 45, 55, 52)]
    >>> life = sw.Prognoser().fit(histories[:5])
    >>> low, high = life.predict_interval(histories[5][:-10])[0]
    >>> bool(low < 10 < high)
    True
    """

    model_: LifeModel

    def __init__(
        self,
        horizon: float | None = None,
        *,
        fails_at: Mapping[str, float] | Mapping[int, float] | None = None,
        repairs: str | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.horizon = horizon
        self.fails_at = fails_at
        self.repairs = repairs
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
        horizon, rng, given = self._checked_horizon(), generator(self.random_state), as_sequences(X, lengths)
        repairs = lives.repair_column(given, self.repairs)
        data, marks = lives.sensors_of(given, [repairs, censored]), lives.repair_marks(given, repairs)
        require_readings(data)
        on_last, limits = lives.marks_last_rows(data, marks), thresholds.checked_limits(self.fails_at, data)
        running = given.select(censored).values[:, 0] if lives.is_column(censored, given) else censored
        found = lives.find_lives(data, marks, on_last, running, not (marks.any() or self.fails_at))
        lives.refuse_countdown(data, found, limits[1] != 0)
        origin = histories.age_origin(data) if len(found.starts) <= len(data) else None  # time that runs on is no age
        found = _from_new(data, thresholds.cut_at_limits(data.values, found, limits), origin)
        units, failed = found.rows(data.values), found.failed
        if is_simulated := bool(failed.sum() < FEWEST_FAILURES):
            if not self.fails_at:
                hint = "say which unit is which with by or lengths" if len(data) == 1 else "fails_at needs none"
                raise InputError(
                    f"remaining life needs {FEWEST_FAILURES} units that ran to failure, and got {failed.sum()}; {hint}"
                )
            units, failed = thresholds.extrapolated_lives(units, limits, rng), np.ones(thresholds.SIMULATED, bool)
        with single_threaded_blas():
            model = fit_life(units, failed, horizon, rng)
        self.model_ = replace(model, fails_at=limits, marks_last_rows=None if repairs is None else on_last)
        self.columns_ = data.columns if repairs is None else (*(data.columns or ()), repairs)
        self.n_features_in_, self.repairs_, self.simulated_ = self.model_.width, repairs, is_simulated
        self.time_step_, self.time_origin_ = data.time_step, origin
        self.time_name_ = None if data.time is None else data.time.name
        self.n_failed_, self.n_censored_ = int(found.failed.sum()), int((~found.failed).sum())
        self.typical_life_, self.n_conditions_ = model.sensors.life, len(model.sensors.centres)
        return self

    @property
    def sensors_(self) -> list[str]:
        model = self._model()
        names, order = self.columns_ or numbered(model.width), np.argsort(-model.predictors.importance)
        return [names[place] for place in order if model.sensors.gains[:, place].any()]

    def summary(self) -> pl.DataFrame:
        """How the model did on training units that it had not seen, beside age alone.

        The figures are over the rows from a fifth of each life on, for units that failed, left out in four folds.

        Returns
        -------
        polars.DataFrame
            A line for each `method`, with the `lives` that it was tried on, the mean absolute and root mean squared
            errors, and the width and coverage of 90% intervals. Lengths are in rows, and also in the data's own time.
        """
        columns = dict(zip(MEASURES, self._model().scores.T, strict=True))
        tried = f"{len(self.model_.replays.lives)} {'simulated' if self.simulated_ else 'left out'}"
        in_time = histories.in_own_time({name: columns[name] for name in MEASURES[:-1]}, self.time_step_)
        return pl.DataFrame({"method": ["model", "age alone"], "lives": tried} | columns | in_time)

    def predict(self, X: Data, *, lengths: Lengths = None, ages: ArrayLike | None = None) -> np.ndarray:
        """The mean rows left after each unit's last row.

        Parameters
        ----------
        X, lengths, ages
            As for `assess`.

        Returns
        -------
        ndarray of shape (units,)
            E[min(rows left, horizon)].
        """
        return self._answer(*self._sequences(X, lengths), LifeQuestions(), False, ages)["remaining"]

    def predict_interval(
        self, X: Data, level: float = 0.9, *, lengths: Lengths = None, ages: ArrayLike | None = None
    ) -> np.ndarray:
        """Central intervals of the rows left after each unit's last row.

        Parameters
        ----------
        X, level, lengths, ages
            As for `assess`.

        Returns
        -------
        ndarray of shape (units, 2)
            The low and high ends, capped at the horizon.
        """
        columns = self._answer(*self._sequences(X, lengths), LifeQuestions(level), False, ages)
        return np.column_stack([columns["low"], columns["high"]])

    __metadata_request__score: ClassVar = {"sample_weight": None}  # as for `HMM`

    def score(self, X: Data, y: None = None, *, lengths: Lengths = None) -> float:
        """Score histories that end in failure.

        Parameters
        ----------
        X, lengths
            As for `assess`.
        y : ignored

        Returns
        -------
        float
            Minus the root mean squared error over every row.
        """
        data, marks = self._sequences(X, lengths)
        bounds = np.append(lives.life_starts(data, marks, bool(self.model_.marks_last_rows)), data.n_rows)
        left = np.repeat(bounds[1:] - 1, np.diff(bounds)) - np.arange(data.n_rows)
        remaining = self._answer(data, marks, LifeQuestions(), True, None)["remaining"]
        return -float(np.sqrt(np.mean((remaining - np.minimum(left, self.model_.predictors.horizon)) ** 2)))

    def assess(
        self,
        X: Data,
        *,
        every_row: bool = False,
        level: float = 0.9,
        quantiles: ArrayLike = (),
        within: Within = (),
        costs: ArrayLike | None = None,
        lead_time: Rows = 0,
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
        within : int, length of time or list of them, optional
            Adds fails_within_n, the chance that at most n rows are left, for each.
        costs : (float, float), optional
            Of a service and of a failure. Adds book_now, service_in (rows) and, for last rows, rank (1 goes first).
        lead_time : int or length of time, default 0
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
        data, marks = self._sequences(X, lengths)
        step = histories.step_for(data, self.time_step_)
        questions = _questions(level, quantiles, within, costs, lead_time, step)
        columns = self._answer(data, marks, questions, every_row, ages, step)
        rows = np.arange(data.n_rows) if every_row else data.offsets[1:] - 1
        units = np.searchsorted(data.offsets, rows, side="right") - 1
        places = {"sequence": units if data.names is None else name_series(data.names).gather(units)}
        table = pl.DataFrame(places | ({} if data.time is None else {"time": data.time.gather(rows)}) | columns)
        if costs is not None and not every_row:
            order = np.lexsort((columns["remaining"], columns["service_in"]))
            table.insert_column(table.get_column_index("book_now"), pl.Series("rank", np.argsort(order) + 1))
        return table[given] if every_row and (given := data.caller_order) is not None else table

    @overload
    def stream(
        self,
        *,
        fleet: Literal[False] = False,
        level: float = ...,
        quantiles: ArrayLike = ...,
        within: Within = ...,
        costs: ArrayLike | None = ...,
        lead_time: Rows = ...,
    ) -> LifeStream: ...
    @overload
    def stream(
        self,
        *,
        fleet: Literal[True],
        level: float = ...,
        quantiles: ArrayLike = ...,
        within: Within = ...,
        costs: ArrayLike | None = ...,
        lead_time: Rows = ...,
    ) -> LifeFleet: ...
    def stream(
        self,
        *,
        fleet: bool = False,
        level: float = 0.9,
        quantiles: ArrayLike = (),
        within: Within = (),
        costs: ArrayLike | None = None,
        lead_time: Rows = 0,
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
        model, questions = self._model(), _questions(level, quantiles, within, costs, lead_time, self.time_step_)
        return (LifeFleet if fleet else LifeStream)(questions.tracker(model), self.columns_, questions, self.time_step_)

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

    def _sequences(self, X: Data, lengths: Lengths) -> tuple[Sequences, np.ndarray]:
        """The sensors, and which rows are marked as repairs. Data without such a column has none."""
        width, repairs = len(self._model().sensors.metric), self.repairs_
        data = as_sequences(X, lengths, columns=self.columns_ and self.columns_[:width])
        marks = np.zeros(data.n_rows, bool)
        if repairs is not None and data.columns is None and data.n_columns > width:
            data, marks = lives.split_marks(data)
        elif repairs is not None and folded(repairs) in map(
            folded, lives.all_columns(given := as_sequences(X, lengths))
        ):
            marks = lives.repair_marks(given, repairs)
        require_readings(data, width)
        lives.life_starts(data, marks, bool(self.model_.marks_last_rows))
        return data, marks

    def _answer(
        self,
        data: Sequences,
        marks: np.ndarray,
        questions: LifeQuestions,
        every_row: bool,
        ages: ArrayLike | None,
        step: histories.Step = None,
    ) -> Answers:
        tracker, slots = questions.tracker(self.model_), np.repeat(np.arange(len(data)), data.lengths)
        missed = histories.rows_missed(data, self.time_origin_, self.time_step_, self.time_name_)
        tracker.begin(np.arange(len(data)), missed if ages is None else checked_ages(ages, len(data)))
        # A booking and a crossed limit last, so they need every earlier row's answer.
        wanted = np.full(data.n_rows, bool(every_row or questions.costs or self.model_.fails_at.any()))
        wanted[last := data.offsets[1:] - 1] = True
        with single_threaded_blas():
            predictions = tracker.follow(data.values, marks, slots, wanted)
            columns = joined(
                [questions.answer(prediction, self.model_.predictors.horizon, step) for prediction in predictions]
            )
        return columns if every_row or not wanted.all() else {name: column[last] for name, column in columns.items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        self._checked_horizon()
        if not hasattr(self, "model_"):
            return
        if self.n_features_in_ != self.model_.width or (self.model_.marks_last_rows is None) != (self.repairs_ is None):
            raise InputError("its Prognoser does not have a model of its columns")
        require_saved_names(self.columns_, self.n_features_in_)
        histories.checked_step(self.time_step_)
        if not isinstance(self.time_name_, str | None):
            raise InputError("its time column has no name")
        if self.time_origin_ is not None:
            numbers("the time origin and step", [self.time_origin_, self.time_step_])


def _questions(
    level: float, quantiles: ArrayLike, within: Within, costs: ArrayLike | None, lead_time: Rows, step: histories.Step
) -> LifeQuestions:
    rows = histories.in_rows("within", within, step), histories.in_rows("the lead time", lead_time, step)
    return LifeQuestions(level, quantiles, rows[0], costs, rows[1])


def _from_new(data: Sequences, found: lives.Lives, origin: float | None) -> lives.Lives:
    """Leave out the lives whose time shows that they began before their first row."""
    missed = histories.rows_missed(data, origin, data.time_step, None)
    late = np.isin(found.starts, data.offsets[:-1][missed > OPENING * np.median(found.ends - found.starts)])
    if late.any():
        first = data.locate(found.starts[late.argmax()])
        warnings.warn(f"{late.sum():,} histories begin in mid-life and were left out, such as {first}", stacklevel=3)
    return found.take(~late)
