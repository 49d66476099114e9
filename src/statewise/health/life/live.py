"""Remaining life from rows as they arrive, for one unit or a fleet."""

import numpy as np

from statewise.data import Sequences
from statewise.health.following import Answers, FleetFollower, Follower, MachineFollower
from statewise.health.given import require_readings
from statewise.health.life.answers import LifeQuestions, joined
from statewise.health.life.histories import Step, checked_step
from statewise.health.life.tracking import NO_PREDICTION, LifeTracker
from statewise.health.lives import split_marks
from statewise.storage import Stored


class LifeFollower(Follower, Stored):
    """Answers `questions` about the life left after each row. A column of repairs, if the model has one, is the last."""

    def __init__(
        self, tracker: LifeTracker, columns: tuple[str, ...] | None, questions: LifeQuestions, step: Step
    ) -> None:
        super().__init__(columns)
        self.tracker, self.questions, self.step = tracker, questions, checked_step(step)

    def _advance(self, rows: Sequences | None, slots: np.ndarray) -> Answers:
        model, predictions = self.tracker.model, [NO_PREDICTION]
        if rows is not None:
            marks = np.zeros(len(slots), bool)
            if model.marks_last_rows is not None and rows.n_columns > len(model.sensors.metric):
                rows, marks = split_marks(rows)
            require_readings(rows, len(model.sensors.metric))
            predictions = list(self.tracker.follow(rows.values, marks, slots, np.ones(len(slots), bool)))
        return joined(
            [self.questions.answer(prediction, model.predictors.horizon, self.step) for prediction in predictions]
        )

    def _begin(self, slots: np.ndarray, ages: np.ndarray) -> None:
        self.tracker.begin(slots, ages)

    def _check_restored(self) -> None:
        self._require_names(self.tracker.model.width)
        self.questions.answer(NO_PREDICTION, np.inf, self.step)


class LifeStream(LifeFollower, MachineFollower, tag="LifeStream"):
    """One unit, which is new at the first row unless `reset` says otherwise."""


class LifeFleet(LifeFollower, FleetFollower, tag="LifeFleet"):
    """Many units, each new when its key first appears unless `reset` says otherwise."""

    def _check_restored(self) -> None:
        super()._check_restored()
        self._index(self.keys_, len(self.tracker.tallies_))
