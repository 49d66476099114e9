"""Health from rows as they arrive, for one machine or a fleet."""

from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.health.life.histories import checked_ages
from statewise.health.monitor.answers import answer_table, row_answers
from statewise.health.monitor.checks import CHECKS, Checks, Findings
from statewise.results.segments import name_series
from statewise.storage import Stored
from statewise.stream import Tracker
from statewise.stream.keyed import Keyed
from statewise.stream.rows import count_rows, read_row, read_rows


def sensor_names(columns: tuple[str, ...] | None, width: int) -> list[str]:
    """Unnamed sensors go by their place, from 0."""
    return list(columns or map(str, range(width)))


class HealthFollower(Stored):
    """Follows machines that each have a slot. A refused row leaves it as it was. Use one from one thread at a time."""

    def __init__(self, checks: Checks, columns: tuple[str, ...] | None) -> None:
        self.checks, self.columns = checks, columns
        self.memory_, self.tracker_ = checks.blank(1), checks.tracker()
        self._sensors = sensor_names(columns, len(checks.readings.centre))

    def _advance(self, rows: Sequences | None, slots: np.ndarray) -> Findings:
        if rows is None:
            return Findings(np.empty((0, len(CHECKS))), np.empty((0, len(self._sensors))))
        return self.checks.advance(rows, slots, self.memory_, self.tracker_)

    def _read(self, rows: Any) -> tuple[Sequences | None, int]:
        data = None if count_rows(rows) == 0 else read_rows(rows, self.columns)
        return data, 0 if data is None else data.n_rows

    def _begin(self, slots: np.ndarray, ages: np.ndarray) -> None:
        held = len(self.memory_["age"])
        if (needed := int(slots.max(initial=0)) + 1) > held:
            more = self.checks.blank(max(needed - held, held // 2))  # growing by half keeps the copying linear
            self.memory_ = {name: np.concatenate([array, more[name]]) for name, array in self.memory_.items()}
        for name, fresh in self.checks.blank(1).items():
            self.memory_[name][slots] = fresh
        self.memory_["age"][slots] = self.memory_["began"][slots] = ages
        if self.tracker_ is not None:
            self.tracker_.reset(slots)

    def _check_restored(self) -> None:
        """Kernels do not check their bounds."""
        forms = [
            {name: (array.dtype, array.shape) for name, array in memory.items()}
            for memory in (self.memory_, self.checks.blank(max(len(self.memory_["age"]), 1)))
        ]
        if (
            forms[0] != forms[1]
            or self.memory_["age"].min() < 0
            or len(self._sensors) != len(self.checks.readings.centre)
        ):
            raise InputError("the stream's memory does not fit its monitor")
        if isinstance(self.tracker_, Tracker) != (self.checks.model is not None):
            raise InputError("the stream's tracker does not fit its monitor")


class HealthStream(HealthFollower):
    """One machine."""

    def update(self, row: Any) -> dict[str, Any]:
        """The answer for one row: a value, a list or array, or a dictionary by column name."""
        findings = self._advance(read_row(row, self.columns), np.zeros(1, np.int64))
        return {name: column.item() for name, column in row_answers(findings, self._sensors).items()}

    def update_many(self, rows: Any) -> pl.DataFrame:
        """The answers for consecutive rows: an array, a frame or a list of rows."""
        data, count = self._read(rows)
        return answer_table(self._advance(data, np.zeros(count, np.int64)), self._sensors)

    def reset(self, age: int = 0) -> None:
        """Begin a new sequence, `age` rows after the healthy data."""
        self._begin(np.zeros(1, np.int64), checked_ages(age, 1))


class HealthFleet(Keyed, HealthFollower):
    """Many machines, each a sequence of its own that begins when its key first appears."""

    def __init__(self, checks: Checks, columns: tuple[str, ...] | None) -> None:
        super().__init__(checks, columns)
        self._index([], 0)

    def update(self, keys: Any, rows: Any) -> pl.DataFrame:
        """The answer for each row. `keys` names each row's machine; one may have several rows, in order."""
        seating, (data, count) = self._seat(keys), self._read(rows)
        seating.require_rows(count)
        if seating.new:
            self._begin(seating.new_slots, np.zeros(len(seating.new)))
        findings = self._advance(data, seating.slots.copy())  # read-only slots would compile the kernels again
        self._admit(seating)
        return answer_table(findings, self._sensors).insert_column(0, name_series(seating.keys).alias("sequence"))

    def reset(self, keys: Any, ages: Any = 0) -> None:
        """Begin afresh on these machines, or add them, so many rows after the healthy data."""
        seating = self._seat(keys)
        self._begin(seating.slots, checked_ages(ages, len(seating.keys)))
        self._admit(seating)

    def _check_restored(self) -> None:
        super()._check_restored()
        self._index(self.keys_, len(self.memory_["age"]))
