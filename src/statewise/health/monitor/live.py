"""Health from rows as they arrive, for one machine or a fleet."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.names import quoted
from statewise.errors import InputError
from statewise.health.life.histories import checked_ages
from statewise.health.life.live import _distinct
from statewise.health.monitor.answers import answer_table, row_answers
from statewise.health.monitor.checks import CHECKS, Checks, Findings
from statewise.results.segments import name_series
from statewise.storage import Stored
from statewise.stream import Tracker
from statewise.stream.live import _listed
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


class HealthFleet(HealthFollower):
    """Many machines, each a sequence of its own that begins when its key first appears."""

    def __init__(self, checks: Checks, columns: tuple[str, ...] | None) -> None:
        super().__init__(checks, columns)
        self.slots_: dict[Hashable, int] = {}
        self.free_: list[int] = []  # the slots of machines that were forgotten

    def __len__(self) -> int:
        return len(self.slots_)

    def __contains__(self, key: Hashable) -> bool:
        return key in self.slots_

    def update(self, keys: Any, rows: Any) -> pl.DataFrame:
        """The answer for each row. `keys` names each row's machine; one may have several rows, in order."""
        keys, (data, count) = _listed(keys), self._read(rows)
        if len(keys) != count:
            raise InputError(f"there are {count:,} rows and {len(keys):,} keys; each row needs one")
        if new := [key for key in _distinct(keys) if key not in self.slots_]:
            self.reset(new)
        try:
            findings = self._advance(data, np.fromiter(map(self.slots_.__getitem__, keys), np.int64, count))
        except InputError:
            self.forget(new)
            raise
        return answer_table(findings, self._sensors).insert_column(0, name_series(keys).alias("sequence"))

    def reset(self, keys: Any, ages: Any = 0) -> None:
        """Begin afresh on these machines, or add them, so many rows after the healthy data."""
        keys = _listed(keys)
        ages, used = checked_ages(ages, len(keys)), len(self.slots_) + len(self.free_)
        new = [key for key in _distinct(keys) if key not in self.slots_]
        self.slots_ |= dict(zip(new, [*self.free_[: len(new)], *range(used, used + len(new))], strict=False))
        del self.free_[: len(new)]
        self._begin(np.array([self.slots_[key] for key in keys], np.int64), ages)

    def forget(self, keys: Any) -> None:
        """Drop these machines."""
        keys = _distinct(_listed(keys))
        if unknown := [key for key in keys if key not in self.slots_]:
            raise InputError(f"the fleet has no machine {quoted(unknown[0])}")
        self.free_ += [self.slots_.pop(key) for key in keys]

    def _check_restored(self) -> None:
        super()._check_restored()
        slots = sorted([*self.slots_.values(), *self.free_])
        if slots != list(range(len(slots))) or len(slots) > len(self.memory_["age"]):
            raise InputError("the fleet's keys do not match its machines")
