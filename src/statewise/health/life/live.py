"""Remaining life from rows as they arrive, for one unit or a fleet."""

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.health.following import Answers, FleetFollower, Follower, MachineFollower
from statewise.health.given import require_readings
from statewise.health.life.answers import LifeQuestions, joined
from statewise.health.life.model import LifeModel, Outlook
from statewise.health.life.quantiles import SCORES
from statewise.health.life.tracking import LifeTracks, Rows, advance
from statewise.storage import Stored

_NO_OUTLOOK = Outlook(np.empty(0), np.empty((0, len(SCORES))), *np.empty((3, 0), bool))


class LifeFollower(Follower, Stored):
    """Answers `questions` about the life left after each row."""

    def __init__(self, model: LifeModel, columns: tuple[str, ...] | None, questions: LifeQuestions) -> None:
        super().__init__(columns)
        self.model, self.questions = model, questions
        self.tracks_ = LifeTracks.new(model.chains, np.zeros(1))
        self._rule = questions.rule(model)

    def _advance(self, rows: Sequences | None, slots: np.ndarray) -> Answers:
        model, order = self.model, np.argsort(slots, kind="stable")
        if rows is None:
            return self.questions.answer(_NO_OUTLOOK, model.horizon, self._rule)
        require_readings(rows, len(model.conditions.metric))
        units, starts = np.unique(slots[order], return_index=True)
        by_unit = Rows(
            model.conditions.standardise(rows.values[order]), np.append(starts, len(slots)), np.ones(len(slots), bool)
        )
        outlooks = map(model.outlook, advance(model.chains, self.tracks_, units, by_unit))
        columns = joined([self.questions.answer(outlook, model.horizon, self._rule) for outlook in outlooks])
        back = np.argsort(order)
        return {name: column[back] for name, column in columns.items()}

    def _begin(self, slots: np.ndarray, ages: np.ndarray) -> None:
        fresh, held = LifeTracks.new(self.model.chains, ages).arrays(), len(self.tracks_.given)
        if (needed := int(slots.max(initial=0)) + 1) > held:
            # Growing by half keeps the copying linear in the size of the fleet.
            more = LifeTracks.new(self.model.chains, np.zeros(max(needed - held, held // 2))).arrays()
            grown = {name: np.concatenate([array, more[name]]) for name, array in self.tracks_.arrays().items()}
            self.tracks_ = LifeTracks(**grown)
        for name, array in self.tracks_.arrays().items():
            array[slots] = fresh[name]

    def _check_restored(self) -> None:
        self._require_names(len(self.model.conditions.metric))
        blank, tracks = LifeTracks.new(self.model.chains, np.zeros(1)).arrays(), self.tracks_
        for name, array in tracks.arrays().items():
            is_usable = array.dtype == np.float64 and (name == "previous" or np.isfinite(array).all())
            if not is_usable or array.shape != (len(tracks.given), *blank[name].shape[1:]):
                raise InputError(f"the stream's {name} does not fit its model")
        least = min(tracks.predicted.min(), tracks.given.min(), tracks.missed.min())
        if least < 0 or not tracks.predicted.any(axis=1).all():
            raise InputError("the stream's probabilities or ages are not possible")


class LifeStream(LifeFollower, MachineFollower, tag="LifeStream"):
    """One unit, which is new at the first row unless `reset` says otherwise."""


class LifeFleet(LifeFollower, FleetFollower, tag="LifeFleet"):
    """Many units, each new when its key first appears unless `reset` says otherwise."""

    def _check_restored(self) -> None:
        super()._check_restored()
        self._index(self.keys_, len(self.tracks_.given))
