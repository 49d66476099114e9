"""All of a monitor's checks: how they are learned, and the one route by which any rows are put to them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statewise.data import Sequences
from statewise.data.ordering import owners
from statewise.errors import InputError
from statewise.health.given import require_readings
from statewise.health.monitor.behaviour import BEHAVIOUR_CHECKS, BehaviourChecks
from statewise.health.monitor.readings import READING_CHECKS, ReadingChecks
from statewise.health.monitor.surprises import Forecaster, model_surprises, refit_model, row_likelihoods
from statewise.health.monitor.tracks import WINDOW, track, unseen
from statewise.hmm import HMM
from statewise.storage import Stored
from statewise.stream import Tracker
from statewise.stream.rows import cut

CHECKS = (*BEHAVIOUR_CHECKS, *READING_CHECKS)
_BLOCKS = 10  # a model fitted on nine tenths scores new rows almost as the final one does


class Findings(NamedTuple):
    """Scores, which are 0 for a typical row and 1 at the alarm limit."""

    checks: np.ndarray  # (rows, CHECKS)
    sensors: np.ndarray  # (rows, sensors) each one's worst


@dataclass(eq=False)
class Checks(Stored, tag="Checks"):
    """`model` is the user's, fitted to the raw rows. Without one, the likelihood is the forecaster's."""

    readings: ReadingChecks
    forecaster: Forecaster
    behaviour: BehaviourChecks
    model: HMM | None
    viterbi: bool

    def blank(self, machines: int) -> dict[str, np.ndarray]:
        """All that new machines remember, but for the user's model's own memory. The first axis is the slot."""
        own = {
            "last": unseen(machines, len(self.readings.centre)),
            "age": np.zeros(machines, np.int64),
            "began": np.zeros(machines, np.int64),  # the age at the first row
            "inputs": np.zeros((machines, len(self.forecaster.intercepts))),
        }
        return own | self.readings.blank(machines) | self.behaviour.blank(machines)

    def tracker(self) -> Tracker | None:
        """What follows the user's model."""
        return None if self.model is None else Tracker(self.model)

    def advance(
        self, rows: Sequences, slots: np.ndarray, memory: dict[str, np.ndarray], tracker: Tracker | None
    ) -> Findings:
        """Check new rows. How they are split between calls makes no difference, and a refusal changes nothing."""
        readings, values = self.readings, readings_of(rows, self.model, len(self.readings.centre))
        likelihoods = None if tracker is None else row_likelihoods(tracker, rows, slots, self.viterbi)
        tracks = track(values, slots, memory["last"], memory["age"])
        inputs, stale = readings.model_inputs(tracks)
        surprises = self.forecaster.surprises(inputs, tracks.before(inputs, memory["inputs"]), stale)
        if self.model is not None and likelihoods is not None:
            surprises[:, 0] = model_surprises(likelihoods, tracks.streak, self.model)
        strayed = np.minimum(tracks.ages / readings.rows, 1)[:, None] * readings.wanders[readings.modelled]
        behaviour, own = self.behaviour.scores(surprises, tracks, memory, strayed), readings.scores(tracks, memory)
        sensors = np.maximum.reduce(own)
        sensors[:, readings.modelled] = np.maximum.reduce([sensors[:, readings.modelled], *behaviour[1:]])
        return Findings(np.column_stack([check.max(axis=1, initial=0) for check in (*behaviour, *own)]), sensors)

    def _check_restored(self) -> None:
        parts = (self.readings, ReadingChecks), (self.forecaster, Forecaster), (self.behaviour, BehaviourChecks)
        if not all(isinstance(*part) for part in parts) or not isinstance(self.model, HMM | None):
            raise InputError("the monitor lacks one of its checks")
        if (
            not self.readings.modelled.sum()
            == len(self.forecaster.intercepts)
            == len(self.behaviour.surprise_scale) - 1
        ):
            raise InputError("the monitor's checks do not agree on the number of sensors")


def readings_of(data: Sequences, model: HMM | None, width: int) -> np.ndarray:
    """The rows as the checks on single sensors see them. Symbols have no size, so they are only there or not."""
    if model is not None and (data.levels or model.emission_.takes_symbols):
        symbols = np.isin(np.arange(data.values.shape[1]), list(data.levels)) | model.emission_.takes_symbols
        data = data.with_values(np.where(symbols & ~np.isnan(data.values), 0.0, data.values))
    require_readings(data, width)
    return data.values


def sequence_slots(data: Sequences) -> np.ndarray:
    """Each row's sequence."""
    return owners(data.offsets)


def learn_checks(data: Sequences, model: HMM | None, viterbi: bool, ranges: np.ndarray, rate: float) -> Checks:
    """Set limits on contiguous blocks, each scored by models that were fitted without it."""
    width, slots = data.values.shape[1], sequence_slots(data)
    values = readings_of(data, model, width)
    tracks = track(values, slots, unseen(len(data), width), np.zeros(len(data), np.int64))
    readings = ReadingChecks.learn(values, tracks, ranges, rate)
    inputs, stale = readings.model_inputs(tracks)
    before, blocks = tracks.before(inputs), np.arange(data.n_rows) * _BLOCKS // data.n_rows
    surprises = np.empty((data.n_rows, 1 + inputs.shape[1]))
    for block in range(_BLOCKS):
        held = blocks == block
        lengths = np.unique((2 * slots + (blocks > block))[~held], return_counts=True)[1]
        forecaster = Forecaster.learn(Sequences.stacked(inputs[~held], lengths))
        surprises[held] = forecaster.surprises(inputs[held], before[held], stale[held])
        if model is not None:
            others = refit_model(model, Sequences.stacked(data.values[~held], lengths, data.columns, data.levels))
            first, end = np.flatnonzero(held)[[0, -1]] + [0, 1]
            lead = max(first - WINDOW - model.emission_.history, 0)  # lets the filter settle before the block
            likelihoods = row_likelihoods(Tracker(others), cut(data, lead, end), slots[lead:end], viterbi)
            surprises[held, 0] = model_surprises(likelihoods[first - lead :], tracks.streak[held], model)
    behaviour = BehaviourChecks.learn(surprises, tracks, blocks, rate)
    return Checks(readings, Forecaster.learn(Sequences.stacked(inputs, data.lengths)), behaviour, model, viterbi)
