"""Following units row by row, in a state of fixed size. One call or many give the same result."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statewise.engine.compiler import kernel
from statewise.errors import InputError
from statewise.health.life.model import LifeModel, trusted
from statewise.health.life.predictors import AGE, AGELESS, NEW, OFFSET, USED
from statewise.health.life.sensors import BASELINE, FAST, LOST
from statewise.health.life.service import urgency
from statewise.health.life.spread import DECILES, Forecast
from statewise.health.life.thresholds import CONFIRMED, is_beyond
from statewise.limits import check_memory
from statewise.storage import Stored
from statewise.stream import Tracker

BLOCK_ROWS = 4096  # taken at once, which bounds the memory
_DOUBTFUL, _IMPLAUSIBLE = 0.95, 0.3  # likelihood ratios of a young unit's age: below them it may be, and is, wrong
# A unit's counts of rows: run; with a reading; showing a late start; a worn start; beyond a limit in a row; failed; booked.
_AGE, _READ, _LATE, _WORN, _BEYOND, _FAILED, _BOOKED = _TALLIES = range(7)


class LifePrediction(NamedTuple):
    """What is known at each wanted row."""

    age: np.ndarray  # rows run, this one included
    forecast: Forecast
    wait: np.ndarray  # rows until a service is expected to need booking; 0 from the first row at which it did
    unfamiliar: np.ndarray
    missing_sensors: np.ndarray
    late_start: np.ndarray


NO_PREDICTION = LifePrediction(
    np.empty(0), Forecast(np.empty(0), np.empty((0, 3))), np.empty(0), *np.empty((3, 0), bool)
)


class LifeTracker(Stored, tag="LifeTracker"):
    """The running state of units that each have a slot. A service is booked once `urgency` falls to `threshold`."""

    averages_: np.ndarray  # the state of `Sensors.advance`
    tallies_: np.ndarray  # (slots, tallies)
    stages_: Tracker

    def __init__(self, model: LifeModel, threshold: float) -> None:
        self.model, self.threshold = model, float(threshold)
        self.averages_, self.tallies_ = model.sensors.blank(1), np.zeros((1, len(_TALLIES)))
        self.stages_ = Tracker(model.predictors.stages.hmm)

    def begin(self, slots: np.ndarray, ages: np.ndarray | float) -> None:
        """Start these slots afresh, on units that have already run for `ages` rows."""
        if (needed := int(slots.max(initial=0)) + 1 - len(self.tallies_)) > 0:
            more = max(needed, len(self.tallies_) // 2)  # growing by half keeps the copying linear
            check_memory(2 * more * self.averages_[0].nbytes, f"following {more:,} more units")
            self.averages_ = np.concatenate([self.averages_, self.model.sensors.blank(more)])
            self.tallies_ = np.concatenate([self.tallies_, np.zeros((more, len(_TALLIES)))])
        self.averages_[slots] = self.tallies_[slots] = 0
        self.tallies_[slots, _AGE] = ages
        self.stages_.reset(slots)

    def follow(
        self, rows: np.ndarray, repairs: np.ndarray, slots: np.ndarray, wanted: np.ndarray
    ) -> Iterator[LifePrediction]:
        """Take in raw rows of the units in `slots`, block by block, and answer at those that are `wanted`."""
        on_last = bool(self.model.marks_last_rows)
        cuts = np.union1d(np.flatnonzero(repairs) + on_last, [*range(0, len(rows), BLOCK_ROWS), len(rows)])
        for first, end in pairwise(cuts):
            if repairs[first] and not on_last:
                self.begin(slots[first : first + 1], 0)
            yield self._advance(rows[first:end], slots[first:end], wanted[first:end])
            if repairs[end - 1] and on_last:
                self.begin(slots[end - 1 : end], 0)

    def _advance(self, rows: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> LifePrediction:
        sensors, predictors, limits = self.model.sensors, self.model.predictors, self.model.fails_at
        averages, gaps = (
            sensors.advance(self.averages_, slots, sensors.scale(rows)),
            np.isnan(rows) & sensors.gains.any(axis=0),
        )
        chances = self.stages_.advance(averages[:, FAST] @ predictors.indices, slots).probabilities
        age, read = self._tally(_AGE, slots, slots >= 0), self._tally(_READ, slots, ~np.isnan(rows).all(axis=1))
        is_late = self._tally(_LATE, slots, (read == 1) & (age - 1 > sensors.opening)) > 0
        looks_worn = averages[:, BASELINE] @ predictors.indices[:, -1] > self.model.limits[-1]
        began_worn = self._tally(_WORN, slots, (read == sensors.opening) & looks_worn) > 0
        start = np.select([is_late, began_worn], [USED, AGELESS], NEW)
        averages, age, slots = averages[wanted], age[wanted], slots[wanted]
        (mean, deciles), if_used, unfamiliar, is_late = self._forecast(averages, age, chances[wanted], start[wanted])
        # A reading beyond a limit is believed at once if it was expected, and otherwise if it lasts.
        if limits[1].any():
            beyond, is_unread = is_beyond(rows[wanted], limits), np.isnan(rows[wanted][:, limits[1] != 0]).all(axis=1)
            lasts = self._tally(_BEYOND, slots, beyond, beyond | is_unread) >= CONFIRMED
            has_failed = self._tally(_FAILED, slots, lasts | (beyond & (deciles[:, 0] <= OFFSET * sensors.life))) > 0
            mean[has_failed] = deciles[has_failed] = 0
        forecast = Forecast(mean, deciles)
        wait = np.ceil(np.maximum(urgency(forecast, age, sensors.life) - self.threshold, 0))
        wait *= self._tally(_BOOKED, slots, wait == 0) == 0
        deciles[:, 0] = np.minimum(deciles[:, 0], if_used)  # a booking stands, so a mere doubt must not make one
        return LifePrediction(age, forecast, wait, unfamiliar, gaps[wanted].any(axis=1), is_late)

    def _forecast(
        self, averages: np.ndarray, age: np.ndarray, chances: np.ndarray, start: np.ndarray
    ) -> tuple[Forecast, np.ndarray, np.ndarray, np.ndarray]:
        """By the answer that suits how each history began.

        Then the lower decile of a used unit, where the age is in doubt; and whether it is unfamiliar, or was not new.
        """
        model, predictors = self.model, self.model.predictors
        answers, suits = predictors.predict(averages, age, chances)
        answers[:, NEW], suits[answers[:, AGELESS] >= answers[:, AGE]] = trusted(answers, model.trust), np.inf
        every = np.array([spread.forecast(answers[:, place]).deciles for place, spread in enumerate(model.spreads)])
        start = np.where(suits < _IMPLAUSIBLE, AGELESS, start)
        chosen = np.arange(len(age)), start
        mean, deciles = answers[chosen], every[chosen[::-1]]
        if_used = np.where(suits < _DOUBTFUL, every[AGELESS, :, 0], np.inf)
        # In so far as the readings cannot be trusted, the interval reaches out to take in that of age alone.
        unfamiliar = (predictors.novelty(model.sensors.spike, averages, age) > model.limits[:-1]).sum(axis=1) > 0
        lost = (averages[:, LOST] @ predictors.importance).clip(0, 1)
        change = (predictors.lifetime.quantiles(age, DECILES) - deciles).clip(
            [-np.inf, -np.inf, 0], [0, np.inf, np.inf]
        )
        deciles += change * np.column_stack([np.maximum(lost, unfamiliar), lost, np.maximum(lost, unfamiliar)])
        return Forecast(mean + lost * (answers[:, AGE] - mean), deciles), if_used, unfamiliar, start != NEW

    def _tally(self, place: int, slots: np.ndarray, counts: np.ndarray, keeps: np.ndarray | None = None) -> np.ndarray:
        """Each unit's running count of true rows, which starts again wherever `keeps` is false."""
        totals = counts.astype(float)
        _accumulate(self.tallies_, place, slots, totals, np.ones(len(slots), bool) if keeps is None else keeps)
        return totals

    def _check_restored(self) -> None:
        shapes = self.model.sensors.blank(len(self.tallies_)).shape, (max(len(self.averages_), 1), len(_TALLIES))
        for array, shape in zip((self.averages_, self.tallies_), shapes, strict=True):
            if array.shape != shape or array.dtype != float or not np.isfinite(array).all() or self.tallies_.min() < 0:
                raise InputError("the stream's state does not fit its model")


@kernel
def _accumulate(tallies: np.ndarray, place: int, slots: np.ndarray, values: np.ndarray, keeps: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        tallies[slot, place] = values[row] = keeps[row] * tallies[slot, place] + values[row]
