"""`Diagnoser`: a library of faults, each learned from a few recordings."""

import math
from datetime import timedelta
from numbers import Real
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from statewise.analysis.segments import name_series
from statewise.classify import UNKNOWN
from statewise.classify.labelled import per_sequence
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator, ClassifierMixin
from statewise.health.diagnosis.calibration import FaultCalibration, calibrate
from statewise.health.diagnosis.models import HEALTHY, Fault, Recipe, Scores, choose, score
from statewise.health.diagnosis.recordings import FOLDS, Excerpts, cut, cycle_length, is_vibration
from statewise.health.diagnosis.signatures import USUAL_UNKNOWN, SignatureLibrary
from statewise.health.given import require_readings
from statewise.hmm import HMM
from statewise.learn.labels import names_array, state_names
from statewise.model import UnfittedError
from statewise.names import NamedColumns, quoted
from statewise.storage import Stored
from statewise.validation import Lengths, require_choice, whole_number

_FEWEST_ROWS = 30  # of a fault: ten for each fold
_STEP_TOLERANCE = 0.05  # time stamps are rounded, and the usual sampling rates are 8% or more apart


class _Diagnoses(NamedTuple):
    log_probabilities: np.ndarray  # (recordings or windows, faults)
    novelties: np.ndarray  # (recordings or windows,) as judged against the likeliest fault
    unknown: np.ndarray
    edges: np.ndarray  # the stacked rows at which they begin and end


class Diagnoser(Stored, NamedColumns, ClassifierMixin, BaseEstimator, tag="Diagnoser"):
    """Name the fault in a recording of raw vibration or process data, or answer "healthy" or "unknown".

    Parameters
    ----------
    signal : {"auto", "vibration", "process"}, default "auto"
        The gain and offset of vibration are ignored, and the levels of process data count.
    window : int, optional
        The rows that are judged together; by default chosen on held-out recordings.
    states, lags : int, optional
        Those of each fault's `HMM`; by default chosen on held-out recordings.
    unknown : float, default 0.001
        The share of recordings of known faults that may be called unknown; 0 never answers so.

    Attributes
    ----------
    classes_ : ndarray of shape (n_faults,)
        The faults, with "healthy" if healthy data was given.
    models_ : dict of fault to HMM
        Each fault's model.
    signal_, window_, states_, lags_
        What was chosen.
    cycle_ : int or None
        The usual length of the recordings, if each is one cycle of a fixed programme.
    time_step_ : float, timedelta or None
        The time between rows, if the recordings had a time. Recordings at another sampling rate are refused.
    accuracy_ : float
        The share of held-out windows whose own fault ranked first.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(6, 200, 2))
    >>> library = sw.Diagnoser().fit([noise[0] + [0, -3], noise[1] + [4, 0]], ["leak", "clog"], healthy=noise[2])
    >>> library.predict([noise[3] + [4, 0], noise[4], noise[5] + [0, 9]]).tolist()
    ['clog', 'healthy', 'unknown']
    """

    recipe_: Recipe
    calibration_: FaultCalibration
    n_features_in_: int
    window_: int
    cycle_: int | None
    accuracy_: float
    time_step_: float | timedelta | None
    discriminates_: bool  # whether signatures name the faults better than the models do

    def __init__(
        self,
        *,
        signal: Literal["auto", "vibration", "process"] = "auto",
        window: int | None = None,
        states: int | None = None,
        lags: int | None = None,
        unknown: float = USUAL_UNKNOWN,
    ) -> None:
        self.signal = signal
        self.window = window
        self.states = states
        self.lags = lags
        self.unknown = unknown

    def fit(
        self,
        X: Data,
        y: Labels | None = None,
        *,
        healthy: Data | None = None,
        groups: Labels | None = None,
        lengths: Lengths = None,
    ) -> Self:
        """Choose the settings and learn every fault.

        Parameters
        ----------
        X : array of shape (n_recordings, n_rows, n_columns), list of arrays or frames, or Sequences
            The recordings. One array or frame is one recording.
        y : array-like of shape (n_recordings,) or str
            Each recording's fault, or the column that holds it.
        healthy : same forms as `X`, optional
            Recordings without a fault. They make "healthy" an answer, and steady the models of process data.
        groups : array-like of shape (n_recordings,) or str, optional
            Pieces of one recording share a group, and are held out together.
        lengths : array-like of shape (n_recordings,), optional
            The rows in each recording, if `X` holds several one after another.

        Returns
        -------
        Diagnoser
            This library.
        """
        self._check_arguments()
        data = _first_reading(X, lengths, y, groups)
        require_readings(data)
        (names, truth), together = per_sequence(data, y, "fault"), _groups(data, groups)
        faults = {
            name: _excerpts(name, data.take(truth == place), together[truth == place])
            for place, name in enumerate(names)
        }
        step = _common_step(data, None)
        if healthy is not None:
            faults, step = _with_healthy(faults, as_sequences(healthy, columns=data.columns), data.n_columns, step)
        self._learn(faults)
        self.columns_, self.time_step_ = data.columns, step
        return self

    def add(
        self,
        fault: Fault,
        X: Data,
        *,
        healthy: Data | None = None,
        groups: Labels | None = None,
        lengths: Lengths = None,
    ) -> Self:
        """Learn a new fault, or more of a known one. The other faults' models stay as they are.

        All are learned afresh only if `healthy` is given, or if the second fault shows that levels matter after all.

        Parameters
        ----------
        fault : str or number
            The fault in all these recordings.
        X, healthy, groups, lengths
            As for `fit`.

        Returns
        -------
        Diagnoser
            This library.
        """
        self._check_arguments()
        fault = state_names([fault])[0]
        if not self.__sklearn_is_fitted__():
            data = _first_reading(X, lengths, groups)
            return self.fit(data, [fault] * len(data), healthy=healthy, groups=groups)
        data = self._sequences(X, lengths)
        own = _excerpts(fault, data, _groups(data, groups), self.excerpts_.get(fault))
        faults, step = {**self.excerpts_, fault: own}, _common_step(data, self.time_step_)
        if healthy is not None:
            faults, step = _with_healthy(faults, as_sequences(healthy, columns=self.columns_), data.n_columns, step)
        if healthy is not None or (len(self.excerpts_) == 1 and self._is_vibration(faults) != self.recipe_.vibration):
            self._learn(faults)
        else:
            with single_threaded_blas():
                models = {**self.models_, fault: self.recipe_.fit(fault, own.data)}
                self._adopt(self.recipe_, faults, models, {**self.folds_, fault: self.recipe_.fit_folds(fault, own)})
        self.time_step_ = step
        return self

    def retune(self) -> Self:
        """Choose the settings afresh for all the faults added so far, and learn each again from what was kept of it.

        Returns
        -------
        Diagnoser
            This library.
        """
        self._require_fitted()
        self._check_arguments()
        self._learn(self.excerpts_)
        return self

    def predict(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Name each recording's fault.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_recordings,)
            The likeliest of `classes_`, or "unknown".
        """
        found = self._diagnose(self._sequences(X, lengths))
        places = np.where(found.unknown, -1, found.log_probabilities.argmax(axis=1))
        return np.asarray(names_array([*self.models_, UNKNOWN])[places] if self.unknown else self.classes_[places])

    def predict_proba(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Give each fault's probability, given that the fault is in the library.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_recordings, n_faults)
            In the order of `classes_`.
        """
        return np.asarray(np.exp(self._diagnose(self._sequences(X, lengths)).log_probabilities))

    def novelty(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Measure how unlike its likeliest fault each recording is.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_recordings,)
            0 is typical of that fault, and above 1 is unknown.
        """
        return self._diagnose(self._sequences(X, lengths)).novelties

    def rank(
        self, X: Data, top: int | None = None, *, per_window: bool = False, lengths: Lengths = None
    ) -> pl.DataFrame:
        """List the likeliest faults of each recording, or of each window of it.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        top : int, optional
            How many faults to list; by default all.
        per_window : bool, default False
            Whether each `window_` rows get an answer of their own.

        Returns
        -------
        polars.DataFrame
            `sequence`, `start`, `end`, `rank`, `fault`, `probability`, `novelty` and `unknown`. Data with a time
            also gets `start_time` and `end_time`. Rows that only fill a gap in time are not counted.
        """
        data = self._sequences(X, lengths)
        logs, novelties, unknown, edges = self._diagnose(data, per_window)
        order = np.argsort(-logs, axis=1, kind="stable")[:, : None if top is None else whole_number("top", top, 1)]
        places, ranks = np.indices(order.shape).reshape(2, -1)
        owners = np.searchsorted(data.offsets, edges[places], side="right") - 1
        counted = data.rows_before
        before = counted[data.offsets[owners]]
        table = pl.DataFrame(
            {
                "sequence": owners if data.names is None else name_series(data.names).gather(owners),
                "start": counted[edges[places]] - before,
                "end": counted[edges[places + 1]] - before,
                "rank": ranks + 1,
                "fault": name_series(list(self.models_)).gather(order.ravel()),
                "probability": np.exp(logs[places, order.ravel()]),
                "novelty": novelties[places],
                "unknown": unknown[places],
            }
        )
        return table if data.time is None else table.hstack(data.time_spans(edges[places], edges[places + 1])[:, :2])

    def score(self, X: Data, y: Labels, sample_weight: ArrayLike | None = None, *, lengths: Lengths = None) -> float:
        """Measure the share of recordings that get their fault.

        Parameters
        ----------
        X, y, lengths
            As for `fit`.
        sample_weight : array-like of shape (n_recordings,), optional
            The weight of each recording.

        Returns
        -------
        float
            The accuracy, in which "unknown" is right only for a recording that is labelled so.
        """
        data = self._sequences(X, lengths)
        names, truth = per_sequence(data, y, "fault")
        right = self.predict(data).astype(object) == np.array(names, dtype=object)[truth]
        return float(np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight, float)))

    def _check_arguments(self) -> None:
        require_choice("signal", self.signal, ("auto", "vibration", "process"))
        for name, least in (("states", 1), ("lags", 0), ("window", 2)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least)
        if not isinstance(self.unknown, Real) or not 0 <= float(self.unknown) < 1:
            raise InputError(f"unknown must be a share from 0 to below 1, not {self.unknown!r}")

    def _is_vibration(self, faults: dict[Fault, Excerpts]) -> bool:
        looks = self.signal == "auto"
        return is_vibration([each.data for each in faults.values()]) if looks else self.signal == "vibration"

    def _learn(self, faults: dict[Fault, Excerpts]) -> None:
        with single_threaded_blas():
            recipe, folds = choose(faults, self._is_vibration(faults), self.states, self.lags, self.window)
            self._adopt(recipe, faults, {fault: recipe.fit(fault, each.data) for fault, each in faults.items()}, folds)

    def _adopt(
        self, recipe: Recipe, faults: dict[Fault, Excerpts], models: dict[Fault, HMM], folds: dict[Fault, list[HMM]]
    ) -> None:
        """Nothing changes until the last step that can fail has passed."""
        classes, calibration = names_array(state_names(list(faults))), calibrate(recipe, folds, faults, self.window)
        cycle = None if recipe.vibration else cycle_length([each.data for each in faults.values()])
        signatures = SignatureLibrary(faults.values(), recipe.vibration, cycle)
        window = self.window or cycle or calibration.window
        own = signatures.model(window)
        self.discriminates_ = not recipe.vibration and bool(own.accuracy - own.doubt > calibration.accuracy)
        self.accuracy_ = own.accuracy if self.discriminates_ or own.is_cycle else calibration.accuracy
        self.recipe_, self.excerpts_, self.models_, self.folds_, self.classes_ = recipe, faults, models, folds, classes
        self.calibration_, self.window_, self.cycle_, self._signatures = calibration, window, cycle, signatures
        self.signal_ = "vibration" if recipe.vibration else "process"
        self.states_, self.lags_ = recipe.states, recipe.lags
        self.n_features_in_ = next(iter(faults.values())).values.shape[1]

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("this library holds no fault: call fit or add")

    def _sequences(self, X: Data, lengths: Lengths) -> Sequences:
        self._require_fitted()
        data = as_sequences(X, lengths, columns=self.columns_)
        require_readings(data, self.n_features_in_)
        if self.time_step_ is not None:
            _common_step(data, self.time_step_)
        return data

    def _diagnose(self, data: Sequences, per_window: bool = False) -> _Diagnoses:
        self._check_arguments()
        windows, owners = cut(data, self.window_)
        scores = score(self.recipe_, self.models_, windows)
        totals = Scores(*(np.add.reduceat(each, np.searchsorted(owners, np.arange(len(data)))) for each in scores))
        if not totals.rows.all():
            raise InputError(
                f"the recording at {data.locate(int(data.offsets[totals.rows.argmin()]))} has nothing to go on: "
                f"it is empty, flat, or no longer than the library's {self.lags_} lags"
            )
        judged, scores = (windows, scores) if per_window else (Sequences.stacked(data.values, data.lengths), totals)
        with single_threaded_blas():
            verdicts, is_cycle = self._signatures.judge(judged, float(self.unknown or USUAL_UNKNOWN))
        by_signature = (is_cycle | self.discriminates_)[:, None]
        logs = np.where(by_signature, verdicts.log_probabilities, self.calibration_.log_probabilities(scores))
        novelties = verdicts.novelties[np.arange(len(logs)), logs.argmax(axis=1)]
        return _Diagnoses(logs, novelties, ((novelties > 1) | (scores.rows == 0)) & bool(self.unknown), judged.offsets)

    def __sklearn_is_fitted__(self) -> bool:
        return "models_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        self._check_arguments()
        if not self.__sklearn_is_fitted__():
            return
        faults = list(self.models_)
        models = [*self.models_.values(), *(model for folds in self.folds_.values() for model in folds)]
        if not (
            faults == list(self.folds_) == list(self.excerpts_) == self.classes_.tolist()
            and len(models) == len(faults) * (FOLDS + 1)
            and all(isinstance(model, HMM) and model.n_features_in_ == self.n_features_in_ for model in models)
            and all(isinstance(each, Excerpts) for each in self.excerpts_.values())
            and all(each.values.shape[1] == self.n_features_in_ for each in self.excerpts_.values())
            and (self.columns_ is None or len(self.columns_) == self.n_features_in_)
            and (self.cycle_ is None or self.cycle_ == cycle_length([each.data for each in self.excerpts_.values()]))
            and isinstance(self.time_step_, Real | timedelta | None)
            and isinstance(self.discriminates_, bool)
            and isinstance(self.calibration_, FaultCalibration)
        ):
            raise InputError("the library's faults, models and recordings do not agree")
        whole_number("the library's window", self.window_, 1)
        self._signatures = SignatureLibrary(self.excerpts_.values(), self.recipe_.vibration, self.cycle_)


def _first_reading(X: Data, lengths: Lengths, *marks: object) -> Sequences:
    """A frame's columns that hold the faults or the groups are no sensors."""
    data = as_sequences(X, lengths)
    named = [name for name in data.columns or () if any(isinstance(mark, str) and mark == name for mark in marks)]
    return Sequences(X, lengths=lengths, ignore=named) if named and not isinstance(X, Sequences) else data


def _groups(data: Sequences, groups: Labels | None) -> np.ndarray:
    return np.arange(len(data)) if groups is None else per_sequence(data, groups, "group")[1]


def _excerpts(fault: Fault, data: Sequences, groups: np.ndarray, earlier: Excerpts | None = None) -> Excerpts:
    if fault == UNKNOWN:
        raise InputError(f"{UNKNOWN!r} is the answer for a recording that fits no fault, so it cannot name one")
    excerpts = Excerpts.of(data, groups, earlier)
    if (rows := int((~np.isnan(excerpts.values)).any(axis=1).sum())) < _FEWEST_ROWS:
        raise InputError(f"{quoted(fault)} has {rows} rows, and at least {_FEWEST_ROWS} are needed to learn from")
    return excerpts


def _with_healthy(
    faults: dict[Fault, Excerpts], data: Sequences, width: int, step: float | timedelta | None
) -> tuple[dict[Fault, Excerpts], float | timedelta | None]:
    """Healthy recordings join any earlier ones, unless they are the very same."""
    require_readings(data, width)
    groups, earlier = np.arange(len(data)), faults.get(HEALTHY)
    own = _excerpts(HEALTHY, data, groups)
    if earlier is not None and not np.array_equal(own.values, earlier.values, equal_nan=True):
        own = _excerpts(HEALTHY, data, groups, earlier)
    return {**faults, HEALTHY: own}, _common_step(data, step)


def _common_step(data: Sequences, step: float | timedelta | None) -> float | timedelta | None:
    """The time between rows, which every recording that has a time must share with `step` and with the others."""
    for place in range(len(data) if data.time is not None else 0):
        own = data.take([place]).time_step
        step = step or own
        if not own or not step or isinstance(own, timedelta) != isinstance(step, timedelta):
            continue
        found, wanted = (each.total_seconds() if isinstance(each, timedelta) else each for each in (own, step))
        if not math.isclose(found, wanted, rel_tol=_STEP_TOLERANCE):
            unit = "a second" if isinstance(own, timedelta) else "per unit of time"
            raise InputError(
                f"the recording at {data.locate(int(data.offsets[place]))} has {1 / found:,.5g} rows {unit}, and the "
                f"library's sampling rate is {1 / wanted:,.5g}: resample it to that rate"
            )
    return step
