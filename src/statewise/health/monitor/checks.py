"""All of a monitor's checks: how they are learned, and the one route by which any rows are put to them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from statewise.data import Sequences
from statewise.data.ordering import owners
from statewise.errors import InputError
from statewise.health.given import require_readings
from statewise.health.monitor import kernels
from statewise.health.monitor.baseline import Baseline, Expected
from statewise.health.monitor.charts import SENSOR_CHARTS, Charts, by_chart
from statewise.health.monitor.forecaster import Forecaster, lengths_without
from statewise.health.monitor.levels import SPAN
from statewise.health.monitor.own_model import fit_model, model_surprises, refit_model, row_likelihoods
from statewise.health.monitor.sensors import SENSOR_CHECKS, SensorChecks, wild_values
from statewise.health.monitor.tracks import Tracks, track, track_whole, unseen
from statewise.hmm import HMM
from statewise.limits import check_memory
from statewise.storage import Stored
from statewise.stream import Tracker
from statewise.stream.rows import cut

CHECKS = ("likelihood", "shift", "spread", "dynamics", "level", *SENSOR_CHECKS)
_BLOCKS = 10  # a model fitted on nine tenths scores new rows almost as the final one does
_COPIES = 28  # of the readings, held at the peak of learning

Memory = dict[str, np.ndarray]  # all that machines remember, but for a given model's own; the first axis is the slot


class Findings(NamedTuple):
    """Scores are 0 for a typical row and 1 at the alarm limit."""

    alarm: np.ndarray  # (rows,)
    checks: np.ndarray  # (rows, CHECKS)
    sensors: np.ndarray  # (rows, sensors) each one's worst score
    expected: np.ndarray  # (rows, sensors)
    scales: np.ndarray  # (rows, sensors) the healthy deviation about that


@dataclass(frozen=True, eq=False)
class Checks(Stored, tag="Checks"):
    """Readings less the baseline are residuals, the forecaster makes signals of those, and the charts judge them."""

    baseline: Baseline
    forecaster: Forecaster
    charts: Charts
    sensors: SensorChecks
    model: HMM | None  # the user's, fitted to the raw rows; its likelihood replaces the forecaster's
    viterbi: bool
    on_delay: int
    release: float  # the score at which an alarm ends

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.baseline.context)

    def blank(self, machines: int) -> Memory:
        """The memory of new machines."""
        return {
            "age": np.zeros(machines, np.int64),
            "readings": unseen(machines, self.width),
            "filtered": self.baseline.start(machines),
            "residuals": unseen(machines, self.width),
            "inputs": np.zeros((machines, self.forecaster.modelled.sum())),
            "errors": np.full((machines, self.width), np.nan),
            "charts": self.charts.start(machines),
            "over": np.zeros(machines, np.int64),  # rows over the limit, up to the on-delay
        }

    def tracker(self) -> Tracker | None:
        """What follows the user's model."""
        return None if self.model is None else Tracker(self.model)

    def advance(self, rows: Sequences, slots: np.ndarray, memory: Memory, tracker: Tracker | None) -> Findings:
        """Check new rows. How they are split between calls makes no difference, and a refusal changes nothing."""
        tracks, expected, signals = self._signals(rows, slots, memory, tracker)
        scores, plain = self.charts.scores(signals, slots, tracks.ages, memory["charts"]), self.sensors.scores(tracks)
        *errors, level, relation = by_chart(scores)
        each = [*errors, np.maximum(level, relation), *plain]
        checks, alarm = np.column_stack([scores[:, 0], *(own.max(axis=1) for own in each)]), np.empty(len(slots), bool)
        kernels.latch(scores.max(axis=1), slots, memory["over"], self.on_delay, self.release, alarm)
        alarm |= checks[:, -len(plain) :].max(axis=1) > 1
        return Findings(alarm, checks, np.maximum.reduce(each), *expected)

    def accepting(self, data: Sequences, rate: float) -> Self:
        """Checks to which these rows are healthy too: a new level becomes a regime, and other limits widen as they must."""
        _require_memory(data)
        slots, checks = owners(data.offsets), self
        data = without_wild_values(data, self.model, self.width)
        tracks, _, signals = self._signals(data, slots, self.blank(len(data)), self.tracker())
        sensors, ages = self.sensors.covering(tracks), tracks.ages
        *_, level, _ = by_chart(self.charts.scores(signals, slots, ages, self.charts.start(len(data))))
        if (new := level.max(axis=1) > self.release).sum() >= SPAN:
            del tracks, signals, level, _  # these hold fifteen copies of the readings
            readings = readings_of(data, self.model, self.width)
            checks = replace(self, baseline=self.baseline.with_regime(readings, slots, ages, new))
            signals = checks._signals(data, slots, checks.blank(len(data)), checks.tracker())[2]
        return replace(checks, charts=self.charts.covering(signals, slots, rate), sensors=sensors)

    def _signals(
        self, rows: Sequences, slots: np.ndarray, memory: Memory, tracker: Tracker | None
    ) -> tuple[Tracks, Expected, np.ndarray]:
        readings = readings_of(rows, self.model, self.width)
        likelihoods = None if tracker is None else row_likelihoods(tracker, rows, slots, self.viterbi)
        tracks = track(readings, slots, memory["readings"], memory["age"])
        expected = self.baseline.expect(readings, slots, tracks.ages, memory["filtered"])
        # Both tracks count the same rows, so the second's count is thrown away.
        residuals = track(expected.residuals(readings), slots, memory["residuals"], np.empty_like(memory["age"]))
        errors = self.forecaster.errors(residuals, memory["inputs"])
        if self.model is not None and likelihoods is not None:
            errors[:, 0] = model_surprises(likelihoods, tracks.streak, self.model)
        return tracks, expected, self.forecaster.signals(residuals, errors, memory["errors"])

    def _check_restored(self) -> None:
        widths = (
            len(self.forecaster.modelled),
            len(self.sensors.units),
            (len(self.charts.limits) - 1) / len(SENSOR_CHARTS),
        )
        if set(widths) != {self.width}:
            raise InputError("the monitor's checks do not agree on the number of sensors")
        if self.on_delay < 1 or not 0 < self.release <= 1:
            raise InputError("the monitor's on-delay or hysteresis is out of range")


def readings_of(data: Sequences, model: HMM | None, width: int) -> np.ndarray:
    """The rows as the checks on single sensors see them. Symbols have no size, so they are only there or not."""
    symbols = model is not None and getattr(getattr(model, "emission_", model.emission), "takes_symbols", False)
    if model is not None and (data.levels or symbols):
        places = np.isin(np.arange(data.n_columns), list(data.levels)) | symbols
        data = data.with_values(np.where(places & ~np.isnan(data.values), 0.0, data.values))
    require_readings(data, width)
    return data.values


def without_wild_values(data: Sequences, model: HMM | None, width: int) -> Sequences:
    """Healthy data in which those are missing."""
    if not (wild := wild_values(readings_of(data, model, width))).any():
        return data
    return Sequences.stacked(np.where(wild, np.nan, data.values), data.lengths, data.columns, data.levels)


def learn_checks(
    data: Sequences,
    template: HMM | None,
    viterbi: bool,
    context: np.ndarray,
    ranges: np.ndarray,
    rate: float,
    on_delay: int,
    release: float,
) -> tuple[Checks, float]:
    """Set limits on contiguous blocks, each scored by models that were fitted without it.

    Also gives the independent samples behind the likelihood's limit.
    """
    _require_memory(data)
    data = without_wild_values(data, template, data.n_columns)
    model = None if template is None else fit_model(template, data)
    readings, slots = readings_of(data, model, data.n_columns), owners(data.offsets)
    tracks, blocks = track_whole(readings, slots), np.arange(data.n_rows) * _BLOCKS // data.n_rows
    sensors, changes = SensorChecks.learn(tracks, context, ranges), np.count_nonzero(tracks.steps, axis=0)
    surprises = None
    if model is not None:
        surprises = model_surprises(_held_out_likelihoods(model, data, blocks, viterbi), tracks.streak, model)
    baseline, departures = Baseline.learn(readings, data.offsets, context, blocks)
    del tracks  # tracks hold five copies of the readings
    tracks = track_whole(departures, slots)
    forecaster, errors = Forecaster.learn(tracks, changes, blocks)
    if surprises is not None:
        errors[:, 0] = surprises
    signals = forecaster.signals(tracks, errors)
    del tracks, departures, errors
    charts, samples = Charts.learn(signals, slots, int((~context).sum()), rate)
    return Checks(baseline, forecaster, charts, sensors, model, viterbi, on_delay, release), samples


def _require_memory(data: Sequences) -> None:
    check_memory(8 * _COPIES * data.n_rows * (data.n_columns + 1), f"learning from {data.n_rows:,} healthy rows")


def _held_out_likelihoods(model: HMM, data: Sequences, blocks: np.ndarray, viterbi: bool) -> np.ndarray:
    slots, found = owners(data.offsets), []
    for block in range(_BLOCKS):
        held, lengths = blocks == block, lengths_without(block, blocks, slots)
        others = refit_model(model, Sequences.stacked(data.values[~held], lengths, data.columns, data.levels))
        first, end = np.flatnonzero(held)[[0, -1]] + [0, 1]
        lead = max(first - SPAN - model.emission_.history, 0)  # lets the filter settle before the block
        found.append(row_likelihoods(Tracker(others), cut(data, lead, end), slots[lead:end], viterbi)[first - lead :])
    return np.concatenate(found)
