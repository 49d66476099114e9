"""`Monitor`: its arguments, and what it says of data."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Literal, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from statewise.data import Data, Sequences, as_sequences
from statewise.data.ordering import owners
from statewise.emissions import Emission
from statewise.emissions.columns import column_keys, column_places
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.health.given import checked_ages
from statewise.health.monitor.answers import event_table, row_table, sensor_table
from statewise.health.monitor.checks import Checks, Findings, learn_checks, readings_of
from statewise.health.monitor.levels import SPAN
from statewise.health.monitor.live import HealthFleet, HealthStream, sensor_names
from statewise.hmm import HMM
from statewise.limits import check_limit
from statewise.model import UnfittedError
from statewise.names import NamedColumns, Names, find_columns, listed, quoted
from statewise.prepare import Step
from statewise.storage import Stored
from statewise.stream.rows import cut
from statewise.validation import Lengths, require_choice, whole_number

_FEWEST_ROWS = 5 * SPAN
_ROWS_PER_SENSOR = 3  # with fewer, the residuals' covariance is near singular and calibration fails
_SAMPLES_PER_ALARM = 3  # the rule of three: 3 / rate quiet independent samples confirm a rate at 95%
_CHUNK_CELLS = 2**14  # keeps the working arrays in the cache

Limits: TypeAlias = (
    Mapping[str, tuple[float | None, float | None]] | Mapping[int, tuple[float | None, float | None]] | None
)


class Monitor(Stored, NamedColumns, BaseEstimator, tag="Monitor"):
    """Detect anomalies: learn from healthy data alone, and alarm when new rows stop looking like it.

    It learns what each sensor should read, given the context and the machine's regime or phase in a cycle, and keeps
    control charts of the residuals. Every answer for a row uses only that row and earlier ones.

    Parameters
    ----------
    model : HMM, optional
        A model to fit to the raw rows for the likelihood check. Its inputs, if any, are the context.
    false_alarm_rate : float, default 0.01
        The share of healthy rows that may be in alarm.
    context : str, int or list of them, optional
        Columns such as load or ambient temperature, which explain the others and may themselves take any value.
    limits : dict, optional
        Plain limits by a sensor's name or place, such as ``{"heat": (None, 80)}``. They alarm at once.
    on_delay : int, default 3
        The rows in a row that must score over 1 before an alarm begins.
    hysteresis : float, default 0.1
        An alarm lasts until the score is so far below 1.
    merge : int, default 50
        Alarms with at most so many rows between them are one event.
    likelihood : {"forward", "viterbi"}, default "forward"
        Whether all the paths of `model` are scored, or the best one.

    Attributes
    ----------
    n_regimes_ : int
        The operating regimes that were found or accepted.
    period_ : float or None
        The rows in one cycle, if the healthy data has a rhythm.
    wandering_ : list of str
        The sensors whose level the healthy data does not pin down, and which may therefore drift, within bounds.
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
    n_rows_: int
    rows_needed_: int

    def __init__(
        self,
        model: HMM | None = None,
        false_alarm_rate: float = 0.01,
        *,
        context: str | int | Sequence[str | int] | None = None,
        limits: Limits = None,
        on_delay: int = 3,
        hysteresis: float = 0.1,
        merge: int = 50,
        likelihood: Literal["forward", "viterbi"] = "forward",
    ) -> None:
        self.model = model
        self.false_alarm_rate = false_alarm_rate
        self.context = context
        self.limits = limits
        self.on_delay = on_delay
        self.hysteresis = hysteresis
        self.merge = merge
        self.likelihood = likelihood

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
        self._check_arguments()
        data, rate = self._read(X, lengths, None), float(self.false_alarm_rate)
        sensors, viterbi = sensor_names(data.columns, data.n_columns), self.likelihood == "viterbi"
        _require_enough(data, sensors)
        context, ranges = self._context(data), _ranges(self.limits, sensors)
        with single_threaded_blas():
            checks, samples = learn_checks(
                data, self.model, viterbi, context, ranges, rate, int(self.on_delay), 1 - float(self.hysteresis)
            )
        self.checks_, self.columns_, self.n_features_in_ = checks, data.columns, len(sensors)
        self.n_rows_ = rows = int(data.part_lengths.sum())
        self.rows_needed_ = max(0, int(np.ceil(rows * _SAMPLES_PER_ALARM / (rate * samples))) - rows)
        return self

    def accept(self, X: Data, *, lengths: Lengths = None) -> Self:
        """Take a stretch as healthy too, such as a new setting that raised an alarm, without the first healthy data.

        A new level becomes one more regime, and any other limit that the stretch passes is widened. Plain limits
        stay, and so do streams that were already made.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            At least 40 healthy rows.
        lengths : array-like of shape (n_sequences,), optional
            The rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        Monitor
            This monitor.
        """
        checks, data = self._checks(), self._read(X, lengths, self.columns_)
        if (rows := int((~np.isnan(data.values)).any(axis=1).sum())) < 2 * SPAN:
            raise InputError(f"a stretch to accept needs at least {2 * SPAN} rows, and this one has {rows}")
        with single_threaded_blas():
            self.checks_ = checks.accepting(data, float(self.false_alarm_rate))
        self.n_rows_ += rows
        return self

    @property
    def n_regimes_(self) -> int:
        """The operating regimes that were found or accepted."""
        return len(self._checks().baseline.means)

    @property
    def period_(self) -> float | None:
        """The rows in one cycle, if the healthy data has a rhythm."""
        return period if (period := self._checks().baseline.period) > 1 else None

    @property
    def wandering_(self) -> list[str]:
        """The sensors whose level the healthy data does not pin down."""
        return self._named(self._checks().forecaster.wanders)

    @property
    def model_(self) -> HMM | None:
        """The fitted copy of `model`, if one was given."""
        return self._checks().model

    @property
    def steps_(self) -> list[Step]:
        """That model's preparing steps, which with its emission tell a reader of live rows what each column holds."""
        return [] if self.model_ is None else self.model_.steps_

    @property
    def emission_(self) -> Emission | None:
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
        return data.restore(findings.alarm)

    def assess(self, X: Data, *, lengths: Lengths = None, age: ArrayLike = 0) -> pl.DataFrame:
        """Score every row.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The rows to check.
        lengths : array-like of shape (n_sequences,), optional
            The rows in each sequence, if `X` holds several one after another.
        age : int or array-like of shape (n_sequences,), default 0
            The rows between the end of the healthy data and each sequence. It is a first guess at the phase of a
            rhythm, which the rows themselves then correct, and lets slow sensors have drifted meanwhile.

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
        return event_table(*self._findings(X, lengths, age), whole_number("merge", self.merge, 0))

    def explain(self, X: Data, sensors: Names = None, *, lengths: Lengths = None, age: ArrayLike = 0) -> pl.DataFrame:
        """Set each reading beside what was expected of it.

        Parameters
        ----------
        X, lengths, age
            As for `assess`.
        sensors : str or list of str, optional
            The sensors wanted; by default all but the context. Unnamed ones are "0", "1" and so on.

        Returns
        -------
        polars.DataFrame
            Every row of each sensor in turn: `sequence`, `row`, any `time`, `sensor`, `reading`, `expected`, `low`
            and `high` (three healthy deviations to each side), and the sensor's own `score`.
        """
        data, findings, names = self._findings(X, lengths, age)
        wanted = self._named(~self.checks_.baseline.context) if sensors is None else sensors
        if not (chosen := find_columns(wanted, names, "sensors")):
            raise InputError("sensors names no sensor")
        return sensor_table(data, findings, names, [names.index(name) for name in chosen])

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
        context, rate = self._named(self._checks().baseline.context), f"{100 * self.false_alarm_rate:g}%"
        found = [f"given {listed(context)}"] if context else []
        found += [f"in {self.n_regimes_} regimes"] * (self.n_regimes_ > 1)
        found += [f"with a cycle of {self.period_:,.5g} rows"] if self.period_ else []
        learned = f"Learned {self.n_features_in_ - len(context):,} sensor(s) from {self.n_rows_:,} healthy rows"
        lines = [", ".join([learned, *found, f"for {rate} false alarms."])]
        if self.rows_needed_:
            lines.append(f"About {self.rows_needed_:,} more healthy rows would confirm that rate.")
        if self.wandering_:
            lines.append(
                f"The data does not pin down the level of {listed(self.wandering_)}: it may drift, within bounds."
            )
        return "\n".join(lines)

    def _check_arguments(self) -> None:
        if not isinstance(self.false_alarm_rate, Real) or not 0 < self.false_alarm_rate < 0.5:
            raise InputError(f"false_alarm_rate must lie between 0 and 0.5, not {self.false_alarm_rate!r}")
        if not isinstance(self.hysteresis, Real) or not 0 <= self.hysteresis < 1:
            raise InputError(f"hysteresis must be from 0 to below 1, not {self.hysteresis!r}")
        whole_number("on_delay", self.on_delay, 1)
        whole_number("merge", self.merge, 0)
        require_choice("likelihood", self.likelihood, ("forward", "viterbi"))
        if not isinstance(self.model, HMM | None):
            raise InputError(f"model must be a statewise.HMM, not {self.model!r}")

    def _context(self, data: Sequences) -> np.ndarray:
        """Which columns are context: those asked for, or the inputs of a given model."""

        def marked(keys: object) -> np.ndarray:
            places = [] if keys is None else column_places("context", column_keys("context", keys), data.columns, width)
            return np.isin(np.arange(width), places)

        width = data.n_columns
        context = marked(self.context)
        if self.model is not None:
            inputs = marked(self.model.inputs) | marked(getattr(self.model.emission, "inputs", None))
            if (context & ~inputs).any():
                raise InputError("a model would be alarmed by the context: give that as its inputs, as in Regression")
            context = inputs
        if context.all():
            raise InputError("every column is context, which leaves no sensor to watch")
        return context

    def _checks(self) -> Checks:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("this monitor is not fitted: call fit with healthy data")
        return self.checks_

    def _named(self, chosen: np.ndarray) -> list[str]:
        return [name for name, keep in zip(sensor_names(self.columns_, len(chosen)), chosen, strict=True) if keep]

    def _read(self, X: Data, lengths: Lengths, columns: tuple[str, ...] | None) -> Sequences:
        symbols = getattr(getattr(self.model, "emission", None), "takes_symbols", False)
        return as_sequences(X, lengths, symbols=symbols, columns=columns)

    def _findings(self, X: Data, lengths: Lengths, age: ArrayLike) -> tuple[Sequences, Findings, list[str]]:
        checks, data = self._checks(), self._read(X, lengths, self.columns_)
        readings_of(data, checks.model, checks.width)  # so that a refusal counts rows as the caller does
        slots, memory, tracker = owners(data.offsets), checks.blank(len(data)), checks.tracker()
        memory["age"][:] = checked_ages(age, len(data))
        step = max(_CHUNK_CELLS // checks.width, 256)
        with single_threaded_blas():
            parts = [
                checks.advance(cut(data, begin, begin + step), slots[begin : begin + step], memory, tracker)
                for begin in range(0, data.n_rows, step)
            ]
        findings = Findings(*map(np.concatenate, zip(*parts, strict=True)))
        return data, findings, sensor_names(self.columns_, checks.width)

    def __sklearn_is_fitted__(self) -> bool:
        return "checks_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        if self.__sklearn_is_fitted__() and not (
            self.checks_.width == len(sensor_names(self.columns_, self.checks_.width)) == self.n_features_in_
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
    if np.maximum(data.lengths - SPAN + 1, 0).sum() < 2 * SPAN:
        raise InputError(f"the healthy sequences are too short: a monitor learns from windows of {SPAN} rows")
    if not (reports := seen.any(axis=0)).all():
        raise InputError(f"the sensor {quoted(sensors[reports.argmin()])} has no healthy reading: leave it out")


def _place_of(sensor: str | int, sensors: list[str]) -> int:
    if not (isinstance(sensor, Integral) and 0 <= (place := int(sensor)) < len(sensors)):
        return sensors.index(find_columns(sensor, sensors, "limits")[0])
    if str(place) in sensors and sensors[place] != str(place):
        raise InputError(
            f"limits: {place} could be the sensor of that name or the one at that place: "
            f"write {quoted(str(place))} or {quoted(sensors[place])}"
        )
    return place


def _ranges(limits: Limits, sensors: list[str]) -> np.ndarray:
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
