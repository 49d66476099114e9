"""`Wear`: named stages that a unit passes through in order, and the exact wait until one is reached."""

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from statewise.analysis.segments import name_series
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.emissions import Emission
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.health.given import checked_chance
from statewise.health.life.indices import health_indices
from statewise.health.life.sensors import Sensors, interpolated
from statewise.health.lives import find_lives, refuse_countdown
from statewise.health.wait import Wait
from statewise.hmm import HMM
from statewise.learn.labels import names_array, state_names
from statewise.model import UnfittedError
from statewise.names import NamedColumns, listed, quoted
from statewise.prepare import Step, fit_steps
from statewise.prepare.context import Context
from statewise.storage import Stored
from statewise.stream import DelayedStream, DriftingStream, Fleet, Stream
from statewise.validation import Lengths, Seed, Shapes, numbers, require_distributions

_FEW_COLUMNS = 5  # with more, stages fitted to the columns themselves tell units apart, and not their wear


class HealthIndices(Step, tag="HealthIndices"):
    """The preparing step that replaces all columns by the strongest index and that on which failed units agree."""

    sensors_: Sensors
    weights_: np.ndarray

    def _fit(self, sequences: Sequences) -> None:
        self.sensors_ = Sensors.fit(list(sequences), float(np.median(sequences.lengths)), np.random.default_rng(0))
        scaled = [interpolated(self.sensors_.scale(history)) for history in sequences]
        self.weights_ = health_indices(scaled, self.sensors_.life)[0][:, -2:].copy()

    def _new_names(self, chosen: list[str]) -> list[str]:
        return ["index1", "index2"]

    def _compute(self, context: Context) -> np.ndarray:
        indices = np.nan_to_num(self.sensors_.scale(context.current)) @ self.weights_
        return np.where(np.isnan(context.current).all(axis=1, keepdims=True), np.nan, indices)

    def _check_restored(self) -> None:
        if hasattr(self, "chosen_"):
            self.sensors_.check(Shapes())
        super()._check_restored()


class Wear(Stored, NamedColumns, BaseEstimator, tag="Wear"):
    """Stages of wear, learned by a left-right HMM from histories that start when new.

    No answer uses a later row than its own.

    Parameters
    ----------
    stages : int or list, default 3
        Their names from new to worn, or how many.
    emission, prepare, random_state
        As for `HMM`. Give `Categorical()` for readings that are numbered levels. Without an emission or labels,
        more than five columns are reduced to a few health indices.

    Attributes
    ----------
    model_ : HMM
        The left-right model.
    stages_ : list
        The names of the stages.
    columns_ : tuple of str or None
        The names of the columns in fitting.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> histories = [np.repeat([0.0, 9.0], [rows, 10]) + rng.normal(size=rows + 10) for rows in (20, 30, 25)]
    >>> wear = sw.Wear(["new", "worn"]).fit(histories)
    >>> wear.onset(histories)["row"].to_list()
    [20, 30, 25]
    """

    def __init__(
        self,
        stages: int | Sequence[str | int | float] = 3,
        emission: Emission | None = None,
        *,
        prepare: Step | str | Sequence[Step | str] | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.stages = stages
        self.emission = emission
        self.prepare = prepare
        self.random_state = random_state

    @classmethod
    def of(cls, model: HMM) -> Self:
        """The wear that an `HMM` describes.

        Parameters
        ----------
        model : HMM
            Given or fitted, with a plain chain. Its first state is the unworn one.

        Returns
        -------
        Wear
            Ready to answer, with its own copy of the model.
        """
        wear = cls(_checked(model).states_, model.emission, prepare=model.prepare)
        wear.model_ = copy.deepcopy(model)
        return wear

    def fit(self, X: Data, y: Labels | None = None, *, censored: Labels | None = None, lengths: Lengths = None) -> Self:
        """Learn the stages by Baum-Welch. Without labels, a unit that ran to failure ends in the last stage.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        y : labels, optional
            Names the stage where it is known, and is None elsewhere.
        censored : array of bool of shape (units,), optional
            True for each unit that was still running at its last row.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        Wear
            This object, fitted.
        """
        if len(stages := state_names(self.stages)) < 2:
            raise InputError("wear needs at least two stages")
        prepare = self.prepare
        if y is None:
            given = as_sequences(X, lengths, symbols=self.emission is not None and self.emission.takes_symbols)
            data, unmarked = fit_steps(prepare, given)[1], np.zeros(given.n_rows, bool)
            lives = find_lives(given, unmarked, True, censored, True)
            refuse_countdown(given, lives, np.zeros(given.n_columns, bool))
            labels = np.full(data.n_rows, None)
            labels[data.offsets[1:][lives.failed & (data.lengths >= len(stages))] - 1] = stages[-1]
            y = labels if lives.failed.any() else None
            if self.emission is None and data.n_columns > _FEW_COLUMNS and not data.levels and lives.failed.sum() > 1:
                prepare = [
                    *([] if prepare is None else prepare if isinstance(prepare, list | tuple) else [prepare]),
                    HealthIndices(),
                ]
        model = HMM(self.stages, self.emission, topology="left-right", prepare=prepare, random_state=self.random_state)
        self.model_ = model.fit(X, y, lengths=lengths)
        return self

    @property
    def stages_(self) -> list[Hashable]:
        return self._model().states_

    @property
    def columns_(self) -> tuple[str, ...] | None:
        return self._model().columns_

    @property
    def n_features_in_(self) -> int:
        """The number of columns in fitting."""
        return int(self._model().n_features_in_)

    def filter(self, X: Data, *, lengths: Lengths = None) -> np.ndarray | list[np.ndarray]:
        """Each row's probability of each stage, given the rows so far.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        ndarray of shape (rows, stages), or a list of them
            In the shape in which `X` was given.
        """
        return self._model().filter(X, lengths=lengths)

    def predict(self, X: Data, *, lengths: Lengths = None) -> np.ndarray | list[np.ndarray]:
        """Each row's most probable stage, given the rows so far.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        ndarray of shape (rows,), or a list of them
            In the shape in which `X` was given.
        """
        data, filtered = self._filtered(X, lengths)
        return data.restore(names_array(self.stages_)[filtered.argmax(axis=1)])

    __metadata_request__score: ClassVar = {"sample_weight": None}  # as for `HMM`

    def score(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> float:
        """The total log-likelihood.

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
            Summed over all units.
        """
        return self._model().score(X, lengths=lengths)

    def onset(self, X: Data, certainty: float = 0.99, *, lengths: Lengths = None) -> pl.DataFrame:
        """When each unit had left the first stage.

        Parameters
        ----------
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit.
        certainty : float, default 0.99
            The filtered probability needed.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        polars.DataFrame
            For each unit, the first such row (from 0) and its time; null if wear is not yet detectable. Rows that only
            fill a gap in time are not counted.
        """
        data, filtered = self._filtered(X, lengths)
        rows = np.arange(data.n_rows) if data.positions is None else np.flatnonzero(data.positions >= 0)
        offsets = np.searchsorted(rows, data.offsets)
        worn = np.append(np.flatnonzero(filtered[rows, 0] <= 1 - checked_chance("certainty", certainty)), len(rows))
        first = worn[np.searchsorted(worn, offsets[:-1])]
        found = {"row": first - offsets[:-1]}
        if data.time is not None:
            found["time"] = data.time.gather(rows[np.minimum(first, len(rows) - 1)])
        is_worn = pl.lit(pl.Series(first < offsets[1:]))
        table = pl.DataFrame(found).select(pl.when(is_worn).then(name) for name in found)
        names = pl.Series(np.arange(len(data))) if data.names is None else name_series(data.names)
        return table.insert_column(0, names.alias("sequence"))

    def rows_until(
        self,
        stage: Hashable,
        X: Data | None = None,
        *,
        probabilities: ArrayLike | None = None,
        every_row: bool = False,
        lengths: Lengths = None,
    ) -> Wait:
        """The wait (first-passage time) until a stage.

        Parameters
        ----------
        stage : name
            One of `stages_`.
        X : array, frame, list of them or Sequences
            One sequence of (rows, columns) for each unit. The wait is from its last row.
        probabilities : array of shape (n, stages), optional
            Starting points, in place of `X`.
        every_row : bool, default False
            Give the wait from every row of `X`.
        lengths : array of int, optional
            The rows of each unit, if `X` is stacked.

        Returns
        -------
        Wait
            With `mean`, `variance`, `quantile`, `chance_within`, `probabilities` and `given_not_yet`.
        """
        stages = self.stages_
        if stage not in stages:
            raise InputError(f"there is no stage {quoted(stage)}; the stages are {listed(stages)}")
        if (X is None) == (probabilities is None):
            raise InputError("rows_until needs either data or probabilities of the stages")
        if X is None:
            starts = np.atleast_2d(numbers("probabilities", probabilities))
            if starts.shape[1:] != (len(stages),):
                raise InputError(f"probabilities has the shape {starts.shape}, and there are {len(stages)} stages")
            require_distributions("probabilities", starts)
        else:
            data, starts = self._filtered(X, lengths)
            if (rows := data.caller_order if every_row else data.offsets[1:] - 1) is not None:
                starts = starts[rows]
        return Wait(starts, np.array(self.model_.transitions_), stages.index(stage))

    @overload
    def stream(self, *, fleet: Literal[False] = False) -> Stream: ...
    @overload
    def stream(self, *, fleet: Literal[True]) -> Fleet: ...
    @overload
    def stream(self, *, delay: int, method: str | None = None) -> DelayedStream: ...
    @overload
    def stream(
        self, *, refit_rows: int | None = None, refit_seconds: float | None = None, inertia: float | None = None
    ) -> DriftingStream: ...
    def stream(
        self,
        *,
        fleet: bool = False,
        delay: int | None = None,
        method: str | None = None,
        refit_rows: int | None = None,
        refit_seconds: float | None = None,
        inertia: float | None = None,
    ) -> Stream | Fleet | DelayedStream | DriftingStream:
        """Follow live rows.

        Parameters
        ----------
        fleet, delay, method, refit_rows, refit_seconds, inertia
            As for `HMM.stream`.

        Returns
        -------
        Stream, Fleet, DelayedStream or DriftingStream
            By default a `Stream`, whose `update(row)` returns that row's probabilities of the stages.
        """
        open_stream: Callable[..., Stream | Fleet | DelayedStream | DriftingStream] = self._model().stream
        return open_stream(
            fleet=fleet, delay=delay, method=method, refit_rows=refit_rows, refit_seconds=refit_seconds, inertia=inertia
        )

    def _model(self) -> HMM:
        if not hasattr(self, "model_"):
            raise UnfittedError("this Wear is not fitted: call fit, or make it from a model with Wear.of")
        return self.model_

    def _filtered(self, X: Data, lengths: Lengths) -> tuple[Sequences, np.ndarray]:
        view = self._model().view()
        batch = view.batch(X, None, lengths)
        return batch.data, batch.filtered(view.parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        if hasattr(self, "model_"):
            _checked(self.model_)


def _checked(model: object) -> HMM:
    if not isinstance(model, HMM):
        raise InputError(f"wear is described by an HMM, not by a {type(model).__name__}")
    if not (view := model.view()).chain.is_plain or len(view.states) < 2:
        raise InputError("Wear needs two or more states, without durations, substates, inputs or a higher order")
    return model
