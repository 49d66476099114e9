"""`Monitor`: its arguments, and what it says of data."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from statewise.data import Data, Sequences, as_sequences
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.health.given import checked_ages
from statewise.health.monitor.answers import event_table, row_table
from statewise.health.monitor.checks import Checks, Findings, learn_checks, readings_of, sequence_slots
from statewise.health.monitor.live import HealthFleet, HealthStream, sensor_names
from statewise.health.monitor.surprises import fit_model
from statewise.health.monitor.tracks import WINDOW
from statewise.hmm import HMM
from statewise.limits import check_limit
from statewise.model import UnfittedError
from statewise.names import NamedColumns, find_columns, listed, quoted
from statewise.storage import Stored
from statewise.stream.rows import cut
from statewise.validation import Lengths, require_choice

_FEWEST_ROWS = 5 * WINDOW
_ROWS_PER_SENSOR = 3  # with fewer, the residuals' covariance is near singular and calibration fails
_WINDOWS_PER_ALARM = 3  # the rule of three: 3 / rate quiet independent windows confirm a rate at 95%
_CHUNK_CELLS = 2**16  # keeps the working arrays in the cache


class Monitor(Stored, NamedColumns, BaseEstimator, tag="Monitor"):
    """Detect anomalies: learn from healthy data alone, and alarm when new rows stop looking like it.

    Every answer for a row uses only that row and earlier ones.

    Parameters
    ----------
    model : HMM, optional
        A model to fit to the raw rows for the likelihood check.
    false_alarm_rate : float, default 0.01
        The share of healthy rows that may be in alarm.
    limits : dict, optional
        Plain limits by a sensor's name or place, such as ``{"heat": (None, 80)}``. They alarm at once.
    likelihood : {"forward", "viterbi"}, default "forward"
        Whether all the paths of `model` are scored, or the best one.

    Attributes
    ----------
    wandering_ : list of str
        The sensors whose level the healthy data does not pin down, and whose limits are therefore wide.
    rows_needed_ : int
        How many more healthy rows would confirm the false-alarm rate; 0 if none.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(1100, 2))
    >>> rows[1050:, 1] += 5
    >>> monitor = sw.Monitor().fit(rows[:1000])
    >>> monitor.events(rows[1000:]).select("sensors", "ongoing").rows()
    [(['1'], True)]
    """

    checks_: Checks
    columns_: tuple[str, ...] | None
    n_features_in_: int
    rows_needed_: int
    widening_: float
    wandering_: list[str]

    def __init__(
        self,
        model: HMM | None = None,
        false_alarm_rate: float = 0.01,
        *,
        likelihood: str = "forward",
        limits: Mapping[Any, tuple[float | None, float | None]] | None = None,
    ) -> None:
        self.model = model
        self.false_alarm_rate = false_alarm_rate
        self.likelihood = likelihood
        self.limits = limits

    def fit(self, X: Data, y: None = None, *, lengths: Lengths = None) -> Self:
        """Learn from healthy data. A fit that fails leaves the monitor as it was.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            One or more healthy sequences, with at least 100 rows in all.
        y : None
            Ignored.
        lengths : array-like of shape (n_sequences,), optional
            The rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        Monitor
            This monitor.
        """
        rate = self.false_alarm_rate
        if not isinstance(rate, Real) or not 0 < rate < 0.5:
            raise InputError(f"false_alarm_rate must lie between 0 and 0.5, not {rate!r}")
        require_choice("likelihood", self.likelihood, ("forward", "viterbi"))
        if not isinstance(self.model, HMM | None):
            raise InputError(f"model must be a statewise.HMM, not {self.model!r}")
        data = self._read(X, lengths, None)
        width, sensors = data.values.shape[1], sensor_names(data.columns, data.values.shape[1])
        _require_enough(data, sensors)
        ranges, model = _ranges(self.limits, sensors), None if self.model is None else fit_model(self.model, data)
        with single_threaded_blas():
            checks = learn_checks(data, model, self.likelihood == "viterbi", ranges, float(rate))
        self.checks_, self.columns_, self.n_features_in_ = checks, data.columns, width
        enough = data.n_rows * _WINDOWS_PER_ALARM / (rate * checks.behaviour.samples)
        self.rows_needed_, self.widening_ = max(0, int(np.ceil(enough)) - data.n_rows), checks.behaviour.widening
        self.wandering_ = [sensors[place] for place in np.flatnonzero(checks.readings.wanders)]
        return self

    @property
    def model_(self) -> HMM | None:
        """The fitted copy of `model`, if one was given."""
        return self._checks().model

    @property
    def steps_(self) -> list[Any]:
        """That model's preparing steps, which with its emission tell a reader of live rows what each column holds."""
        return [] if self.model_ is None else self.model_.steps_

    @property
    def emission_(self) -> Any:
        """That model's emission."""
        return None if self.model_ is None else self.model_.emission_

    def predict(self, X: Data, *, lengths: Lengths = None, age: ArrayLike = 0) -> np.ndarray | list[np.ndarray]:
        """Say whether each row is in alarm.

        Parameters
        ----------
        X, lengths, age
            As for `assess`.

        Returns
        -------
        ndarray of bool of shape (n_rows,), or a list of them
            In the shape in which `X` was given.
        """
        data, findings, _ = self._findings(X, lengths, age)
        return data.restore(findings.checks.max(axis=1) > 1)

    def assess(self, X: Data, *, lengths: Lengths = None, age: ArrayLike = 0) -> pl.DataFrame:
        """Score every row.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The rows to check.
        lengths : array-like of shape (n_sequences,), optional
            The rows in each sequence, if `X` holds several one after another.
        age : int or array-like of shape (n_sequences,), default 0
            The rows between the end of the healthy data and each sequence. Wandering sensors stray further with it.

        Returns
        -------
        polars.DataFrame
            `sequence`, `row`, any `time`, `score` (1 at the alarm limit), `health` (from 1 down to 0), `alarm`,
            `grade`, and in an alarm the leading `check` and `sensor`.
        """
        return row_table(*self._findings(X, lengths, age))

    def events(self, X: Data, *, lengths: Lengths = None, age: ArrayLike = 0) -> pl.DataFrame:
        """List the alarms.

        Parameters
        ----------
        X, lengths, age
            As for `assess`.

        Returns
        -------
        polars.DataFrame
            `sequence`, `start`, `end` (exclusive), the `peak` score, `grade`, the leading `check`, the driving
            `sensors` and `ongoing`. Data with a time also gets `start_time`, `end_time` and `elapsed`.
        """
        return event_table(*self._findings(X, lengths, age))

    def stream(self, *, fleet: bool = False) -> HealthStream | HealthFleet:
        """Follow live rows in constant memory.

        Parameters
        ----------
        fleet : bool, default False
            Whether rows come from many machines, each with a key.

        Returns
        -------
        HealthStream or HealthFleet
            Its `update` gives what `assess` would.
        """
        return (HealthFleet if fleet else HealthStream)(self._checks(), self.columns_)

    def summary(self) -> str:
        """Describe what was learned, and how far to trust it.

        Returns
        -------
        str
            A line on what was learned, then one for each caveat.
        """
        rows, rate = self._checks().readings.rows, f"{100 * self.false_alarm_rate:g}%"
        lines = [f"Learned {self.n_features_in_:,} sensor(s) from {rows:,} healthy rows, for {rate} false alarms."]
        if self.rows_needed_:
            lines.append(
                f"About {self.rows_needed_:,} more healthy rows would confirm that rate. "
                f"Until then the threshold is widened by {self.widening_ - 1:.0%}."
            )
        if self.wandering_:
            lines.append(
                f"The data does not pin down the level of {listed(self.wandering_)}: its limits widen with time."
            )
        return "\n".join(lines)

    def _checks(self) -> Checks:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("this monitor is not fitted: call fit with healthy data")
        return self.checks_

    def _read(self, X: Any, lengths: Any, columns: tuple[str, ...] | None) -> Sequences:
        symbols = getattr(getattr(self.model, "emission", None), "takes_symbols", False)
        return as_sequences(X, lengths, symbols=symbols, columns=columns)

    def _findings(self, X: Any, lengths: Any, age: Any) -> tuple[Sequences, Findings, list[str]]:
        checks, data = self._checks(), self._read(X, lengths, self.columns_)
        readings_of(data, checks.model, self.n_features_in_)  # so that a refusal counts rows as the caller does
        slots, memory, tracker = sequence_slots(data), checks.blank(len(data)), checks.tracker()
        memory["age"][:] = memory["began"][:] = checked_ages(age, len(data))
        step = max(_CHUNK_CELLS // self.n_features_in_, 256)
        with single_threaded_blas():
            parts = [
                checks.advance(cut(data, begin, begin + step), slots[begin : begin + step], memory, tracker)
                for begin in range(0, data.n_rows, step)
            ]
        findings = Findings(*map(np.concatenate, zip(*parts, strict=True)))
        return data, findings, sensor_names(self.columns_, self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return "checks_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        if self.__sklearn_is_fitted__():
            width = len(sensor_names(self.columns_, self.n_features_in_))
            if (
                not isinstance(self.checks_, Checks)
                or not len(self.checks_.readings.centre) == width == self.n_features_in_
            ):
                raise InputError("the monitor's checks do not match its columns")


def _require_enough(data: Sequences, sensors: list[str]) -> None:
    check_limit("columns", len(sensors))
    fewest, seen = max(_FEWEST_ROWS, _ROWS_PER_SENSOR * len(sensors)), ~np.isnan(data.values)
    if (rows := int(seen.any(axis=1).sum())) < fewest:
        raise InputError(
            f"a monitor of {len(sensors):,} sensor(s) needs at least {fewest:,} healthy rows, "
            f"which is {fewest - rows:,} more than these {rows:,}"
        )
    if np.maximum(data.lengths - WINDOW + 1, 0).sum() < 2 * WINDOW:
        raise InputError(f"the healthy sequences are too short: a monitor learns from windows of {WINDOW} rows")
    if not (reports := seen.any(axis=0)).all():
        raise InputError(f"the sensor {quoted(sensors[reports.argmin()])} has no healthy reading: leave it out")


def _place_of(sensor: Any, sensors: list[str]) -> int:
    if not (isinstance(sensor, Integral) and 0 <= (place := int(sensor)) < len(sensors)):
        return sensors.index(find_columns(sensor, sensors, "limits")[0])
    if str(place) in sensors and sensors[place] != str(place):
        raise InputError(
            f"limits: {place} could be the sensor of that name or the one at that place: "
            f"write {quoted(str(place))} or {quoted(sensors[place])}"
        )
    return place


def _ranges(limits: Any, sensors: list[str]) -> np.ndarray:
    ranges = np.tile([[-np.inf], [np.inf]], len(sensors))
    if not isinstance(limits, Mapping | None):
        raise InputError(f"limits must be a dict such as {{'heat': (None, 80)}}, not {limits!r}")
    for sensor, pair in (limits or {}).items():
        place = _place_of(sensor, sensors)
        is_pair = (
            isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(end, Real | None) for end in pair)
        )
        if is_pair:
            ranges[:, place] = [own if end is None else end for own, end in zip(ranges[:, place], pair, strict=True)]
        if not (is_pair and ranges[0, place] <= ranges[1, place]):
            raise InputError(
                f"the limits of {quoted(sensor)} must be (low, high), with None for no limit, not {pair!r}"
            )
    return ranges
