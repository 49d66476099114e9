"""Remaining life from rows as they arrive, for one unit or a fleet."""

from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.health.life.answers import Columns, LifeQuestions, joined
from statewise.health.life.histories import checked_ages, require_readings
from statewise.health.life.model import LifeModel
from statewise.health.life.tracking import LifeTracks, Rows, advance
from statewise.results.segments import name_series
from statewise.storage import Stored
from statewise.stream.keyed import Keyed
from statewise.stream.rows import count_rows, read_row, read_rows


class LifeFollower(Stored):
    """Follows units that each have a slot. A refused row leaves it as it was. Use one from one thread at a time."""

    def __init__(self, model: LifeModel, columns: tuple[str, ...] | None, questions: LifeQuestions) -> None:
        self.model, self.columns, self.questions = model, columns, questions
        self.tracks_ = LifeTracks.new(model.chains, np.zeros(1))
        self._rule = questions.rule(model)

    def _checked(self, data: Sequences) -> np.ndarray:
        require_readings(data, len(self.model.conditions.metric))
        return data.values

    def _read(self, rows: Any) -> np.ndarray:
        if count_rows(rows) == 0:
            return np.empty((0, len(self.model.conditions.metric)))
        return self._checked(read_rows(rows, self.columns))

    def _advance(self, values: np.ndarray, slots: np.ndarray) -> Columns:
        model, order = self.model, np.argsort(slots, kind="stable")
        units, starts = np.unique(slots[order], return_index=True)
        rows = Rows(
            model.conditions.standardise(values[order]), np.append(starts, len(slots)), np.ones(len(slots), bool)
        )
        outlooks = map(model.outlook, advance(model.chains, self.tracks_, units, rows))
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
        self.model.require_columns(self.columns)
        blank, tracks = LifeTracks.new(self.model.chains, np.zeros(1)).arrays(), self.tracks_
        for name, array in tracks.arrays().items():
            is_usable = array.dtype == np.float64 and (name == "previous" or np.isfinite(array).all())
            if not is_usable or array.shape != (len(tracks.given), *blank[name].shape[1:]):
                raise InputError(f"the stream's {name} does not fit its model")
        least = min(tracks.predicted.min(), tracks.given.min(), tracks.missed.min())
        if least < 0 or not tracks.predicted.any(axis=1).all():
            raise InputError("the stream's probabilities or ages are not possible")


class LifeStream(LifeFollower):
    """One unit, which is new at the first row unless `reset` says otherwise."""

    def update(self, row: Any) -> dict[str, Any]:
        """The answer after one row: a value, a list or array, or a dictionary by column name."""
        columns = self._advance(self._checked(read_row(row, self.columns)), np.zeros(1, np.int64))
        return {name: column.item() for name, column in columns.items()}

    def update_many(self, rows: Any) -> pl.DataFrame:
        """The answers after consecutive rows: an array, a frame or a list of rows."""
        values = self._read(rows)
        return pl.DataFrame(self._advance(values, np.zeros(len(values), np.int64)) if len(values) else None)

    def reset(self, age: int = 0) -> None:
        """Begin on a unit that has already run for `age` rows."""
        self._begin(np.zeros(1, np.int64), checked_ages(age, 1))


class LifeFleet(Keyed, LifeFollower):
    """Many units, each new when its key first appears unless `reset` says otherwise."""

    def __init__(self, model: LifeModel, columns: tuple[str, ...] | None, questions: LifeQuestions) -> None:
        super().__init__(model, columns, questions)
        self._index([], 0)

    def update(self, keys: Any, rows: Any) -> pl.DataFrame:
        """The answer after each row. `keys` names each row's unit; one may have several rows, in order."""
        seating, values = self._seat(keys), self._read(rows)
        seating.require_rows(len(values))
        if not seating.keys:
            return pl.DataFrame()
        if seating.new:
            self._begin(seating.new_slots, np.zeros(len(seating.new)))
        columns = self._advance(values, seating.slots)
        self._admit(seating)
        return pl.DataFrame({"sequence": name_series(seating.keys), **columns})

    def reset(self, keys: Any, ages: Any = 0) -> None:
        """Begin afresh on these units, as after a repair, or add them. They have already run for `ages` rows."""
        seating = self._seat(keys)
        self._begin(seating.slots, checked_ages(ages, len(seating.keys)))
        self._admit(seating)

    def _check_restored(self) -> None:
        super()._check_restored()
        self._index(self.keys_, len(self.tracks_.given))
