"""How live rows reach a monitor or a prognoser, from one machine or from a fleet."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.data import Sequences
from statewise.health.given import checked_ages, require_saved_names
from statewise.stream.keyed import Keyed
from statewise.stream.rows import count_rows, read_row, read_rows

Answers = dict[str, np.ndarray]  # a column for each field; one of objects holds text or None


def as_table(answers: Answers) -> pl.DataFrame:
    """A table whose types are the same whatever its rows hold."""
    return pl.DataFrame(
        {
            name: pl.Series(column.tolist(), dtype=pl.String) if column.dtype == object else column
            for name, column in answers.items()
        }
    )


class Follower(ABC):
    """Follows machines that each have a slot. A refused row leaves it as it was. Use one from one thread at a time.

    Attributes:
        columns_: the names by which rows are read: those in fitting, or else the first that any rows came with.
    """

    def __init__(self, columns: tuple[str, ...] | None) -> None:
        self.columns = self.columns_ = columns

    @abstractmethod
    def _advance(self, rows: Sequences | None, slots: np.ndarray) -> Answers:
        """Take in the rows, if there are any, of the machines in `slots`."""

    @abstractmethod
    def _begin(self, slots: np.ndarray, ages: np.ndarray) -> None:
        """Start these slots afresh, making room for them if need be."""

    def _read(self, rows: Any) -> tuple[Sequences | None, int]:
        data = None if count_rows(rows) == 0 else read_rows(rows, self.columns_)
        return data, 0 if data is None else data.n_rows

    def _answers(self, rows: Sequences | None, slots: np.ndarray) -> Answers:
        answers = self._advance(rows, slots)
        if rows is not None:
            self.columns_ = self.columns_ or rows.columns
        return answers

    def _require_names(self, width: int) -> None:
        for names in (self.columns, self.columns_):
            require_saved_names(names, width)


class MachineFollower(Follower):
    """One machine, whose age is 0 at the first row unless `reset` says otherwise."""

    def update(self, row: Any) -> dict[str, Any]:
        """The answer for one row: a value, a list or array, or a dictionary by column name."""
        answers = self._answers(read_row(row, self.columns_), np.zeros(1, np.int64))
        return {name: column.item() for name, column in answers.items()}

    def update_many(self, rows: Any) -> pl.DataFrame:
        """The answers for consecutive rows: an array, a frame or a list of rows."""
        data, count = self._read(rows)
        return as_table(self._answers(data, np.zeros(count, np.int64)))

    def reset(self, age: int = 0) -> None:
        """Begin a new sequence, on a machine that has already run for `age` rows."""
        self._begin(np.zeros(1, np.int64), checked_ages(age, 1))


class FleetFollower(Keyed, Follower):
    """Many machines, each of age 0 when its key first appears unless `reset` says otherwise."""

    def __init__(self, columns: tuple[str, ...] | None) -> None:
        super().__init__(columns)
        self._index([], 0)

    def update(self, keys: Any, rows: Any) -> pl.DataFrame:
        """The answer for each row. `keys` names each row's machine; one may have several rows, in order."""
        assignment, (data, count) = self._assign_slots(keys), self._read(rows)
        assignment.require_rows(count)
        if assignment.new:
            self._begin(assignment.new_slots, np.zeros(len(assignment.new)))
        answers = self._answers(data, assignment.slots.copy())  # read-only slots would compile the kernels again
        self._add_keys(assignment)
        return as_table(answers).insert_column(0, name_series(assignment.keys).alias("sequence"))

    def reset(self, keys: Any, ages: Any = 0) -> None:
        """Begin afresh on these machines, as after a repair, or add them. They have already run for `ages` rows."""
        assignment = self._assign_slots(keys)
        self._begin(assignment.slots, checked_ages(ages, len(assignment.keys)))
        self._add_keys(assignment)
