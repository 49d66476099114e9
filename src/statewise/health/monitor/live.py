"""Health from rows as they arrive, for one machine or a fleet."""

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.health.following import Answers, FleetFollower, Follower, MachineFollower
from statewise.health.monitor.answers import row_answers
from statewise.health.monitor.checks import CHECKS, Checks, Findings
from statewise.storage import Stored
from statewise.stream import Tracker


def sensor_names(columns: tuple[str, ...] | None, width: int) -> list[str]:
    """Unnamed sensors go by their place, from 0."""
    return list(columns or map(str, range(width)))


class HealthFollower(Follower, Stored):
    """Puts each row to the `checks`. A machine's age is the rows that it has run since the healthy data."""

    def __init__(self, checks: Checks, columns: tuple[str, ...] | None) -> None:
        super().__init__(columns)
        self.checks, self.memory_, self.tracker_ = checks, checks.blank(1), checks.tracker()
        self._sensors = sensor_names(columns, checks.width)

    def _advance(self, rows: Sequences | None, slots: np.ndarray) -> Answers:
        if rows is None:
            findings = Findings(np.empty(0, bool), np.empty((0, len(CHECKS))), *np.empty((3, 0, self.checks.width)))
        else:
            findings = self.checks.advance(rows, slots, self.memory_, self.tracker_)
        return row_answers(findings, self._sensors)

    def _begin(self, slots: np.ndarray, ages: np.ndarray) -> None:
        held = len(self.memory_["age"])
        if (needed := int(slots.max(initial=0)) + 1) > held:
            more = self.checks.blank(max(needed - held, held // 2))  # growing by half keeps the copying linear
            self.memory_ = {name: np.concatenate([array, more[name]]) for name, array in self.memory_.items()}
        for name, fresh in self.checks.blank(1).items():
            self.memory_[name][slots] = fresh
        self.memory_["age"][slots] = ages
        if self.tracker_ is not None:
            self.tracker_.reset(slots)

    def _check_restored(self) -> None:
        """Kernels do not check their bounds."""
        forms = [
            {name: (array.dtype, array.shape) for name, array in memory.items()}
            for memory in (self.memory_, self.checks.blank(max(len(self.memory_["age"]), 1)))
        ]
        self._require_names(self.checks.width)
        if forms[0] != forms[1] or self.memory_["age"].min() < 0:
            raise InputError("the stream's memory does not fit its monitor")
        if isinstance(self.tracker_, Tracker) != (self.checks.model is not None):
            raise InputError("the stream's tracker does not fit its monitor")


class HealthStream(HealthFollower, MachineFollower, tag="HealthStream"):
    """One machine, which follows the healthy data directly unless `reset` says otherwise."""


class HealthFleet(HealthFollower, FleetFollower, tag="HealthFleet"):
    """Many machines, each a sequence of its own that begins when its key first appears."""

    def _check_restored(self) -> None:
        super()._check_restored()
        self._index(self.keys_, len(self.memory_["age"]))
