"""All that a `Prognoser` learns, and how it is learned from units left out."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from statewise.errors import InputError
from statewise.health.life.lifetime import Lifetime
from statewise.health.life.predictors import AGE, AGELESS, NEW, USED, History, Predictors, moment_rows
from statewise.health.life.sensors import FAST, TINY, Sensors, check_fields, interpolated
from statewise.health.life.service import Replays, urgency
from statewise.health.life.spread import DECILES, Forecast, Spread
from statewise.limits import check_memory
from statewise.storage import Stored
from statewise.validation import Shapes

FEWEST_FAILURES = 3  # every fold needs two to learn from
MEASURES = ("mean_absolute_error", "root_mean_squared_error", "interval_width", "coverage")
_SHORTEST_LIFE = 5  # rows; shorter histories cannot tell wear from noise
_FOLDS = 4
_MOMENTS = 60  # evenly spread rows of each life that are learned from; their neighbours would add little
_MOST_STRETCH = 0.2  # of the logarithm of time; lives that are more alike are stretched by their own spread
_FALSE_FLAGS = 0.25  # for each measure of novelty, the ordinary units flagged in a fleet as large as that in training
_STUCK = 0.25  # the least share of the evidence of wear that stuck sensors must hold to be flagged
_COPIES, _AVERAGE_COPIES, _MOMENT_CELLS = 8, 24, 300  # held at the peak of a fit: of each row, and for each moment


@dataclass(eq=False)
class LifeModel(Stored, tag="LifeForecaster"):
    """The predictors, and what units left out showed of them."""

    sensors: Sensors
    predictors: Predictors
    trust: float  # the weight of `NEW` against `USED` for a history from new
    spreads: list[Spread]  # of `NEW`, `USED` and `AGELESS`
    limits: np.ndarray  # (4,) of `Predictors.novelty`, then of the last index over a new unit's opening rows
    replays: Replays
    scores: np.ndarray  # (2, measures) of the model and of age alone
    fails_at: np.ndarray  # (2, columns) as `checked_limits` gives them
    marks_last_rows: bool | None = None  # whether a repair is marked on the old life; None without a column of repairs

    @property
    def width(self) -> int:
        """The columns in a live row."""
        return len(self.sensors.metric) + (self.marks_last_rows is not None)

    def _check_restored(self) -> None:
        shapes = Shapes(two=2, three=3, four=4)
        new, used, ageless = self.spreads
        for part in (self.sensors, self.predictors, new, used, ageless, self.replays):
            part.check(shapes)
        check_fields(self, shapes, trust="", limits="four", scores="two four", fails_at="two columns")


def trusted(answers: np.ndarray, trust: float) -> np.ndarray:
    """The answer for a history from new."""
    return np.asarray(answers[..., USED] + trust * (answers[..., NEW] - answers[..., USED]))


def fit_life(histories: list[np.ndarray], failed: np.ndarray, horizon: float, rng: np.random.Generator) -> LifeModel:
    """Learn from histories that start when new. `failed` is false for a unit still running at its last row."""
    rows, moments, columns = sum(map(len, histories)), _MOMENTS * len(histories), histories[0].shape[1]
    cells = _COPIES * rows * (columns + 4) + moments * (_AVERAGE_COPIES * columns + _MOMENT_CELLS)
    check_memory(8 * cells, f"learning from {rows:,} rows of {len(histories):,} units")
    fleet = _Training(histories, failed, rng)
    lengths, sensors, lifetime = fleet.lengths, fleet.sensors, fleet.lifetime
    # Buckley and James: a running unit's life is completed by its age, then by what the others say of its last row.
    last = Forecast(lifetime.mean(lengths, np.inf), lifetime.quantiles(lengths, DECILES))
    if not failed.all():
        trials = fleet.left_out(last, np.inf)
        trust, spread = trials.calibrate(lifetime)
        last = spread.forecast(trusted(trials.answers[:, -1], trust))
    trials = fleet.left_out(last, horizon)
    predictors = Predictors.fit(fleet.units, lengths + ~failed * last.mean, horizon, rng)
    trust, new = trials.calibrate(lifetime)
    others = [Spread.fit(trials.answers[..., each], trials.drawn, lengths, lifetime) for each in (USED, AGELESS)]

    openings = np.array([unit.scaled[: sensors.opening].mean(axis=0) for unit in fleet.units])
    peaks, count = np.column_stack([trials.peaks, openings @ predictors.indices[:, -1]]), len(lengths)
    reach = special.stdtrit(count - 1, 1 - _FALSE_FLAGS / count) * np.sqrt(1 + 1 / count)
    limits = np.maximum(peaks.mean(axis=0) + reach * peaks.std(axis=0, ddof=1), [0, 0, _STUCK, -np.inf]) + TINY
    urgencies = urgency(new.forecast(trusted(trials.answers, trust).ravel()), fleet.age.ravel(), sensors.life)
    replays = Replays(lengths[failed].astype(float), fleet.age[failed], urgencies.reshape(count, -1)[failed].round(2))
    scores, no_limits = fleet.scores(trials, horizon), np.zeros((2, len(sensors.metric)))
    return LifeModel(sensors, predictors, trust, [new, *others], limits, replays, scores, no_limits)


class _Trials(NamedTuple):
    """What was answered at the moments of units that were left out, and what came true."""

    answers: np.ndarray  # (units, moments, 4)
    left: np.ndarray  # (units, moments) capped at the horizon; expected, for a unit that is still running
    drawn: np.ndarray  # (units, moments) not capped, and a draw for such a unit
    lengths: np.ndarray  # (units,)
    peaks: np.ndarray  # (units, 3) of the novelty

    def calibrate(self, lifetime: Lifetime) -> tuple[float, Spread]:
        """The chance that the trends lessen the error, going by the units' scatter; and the spread about that answer."""
        used, new = (abs(self.answers[..., each] - self.left).mean(axis=1) for each in (USED, NEW))
        gains = (used - new) * self.lengths
        trust = float(special.ndtr(gains.mean() / (gains.std(ddof=1) + TINY) * np.sqrt(len(gains))))
        return trust, Spread.fit(trusted(self.answers, trust), self.drawn, self.lengths, lifetime)


class _Training:
    """The units that are learned from, dealt into folds."""

    def __init__(self, histories: list[np.ndarray], failed: np.ndarray, rng: np.random.Generator) -> None:
        self.lengths, self.failed, self.rng = np.array(list(map(len, histories))), failed, rng
        if np.median(self.lengths[failed]) < _SHORTEST_LIFE:
            raise InputError(f"most units that failed have under {_SHORTEST_LIFE} rows, which is too few to show wear")
        self.lifetime = Lifetime.fit(self.lengths, failed)
        self.sensors = Sensors.fit(histories, self.lifetime.median, rng)
        self.stretch = np.exp(min(np.log(self.lengths[failed]).std(ddof=1), _MOST_STRETCH))
        self.units = list(map(self._history, histories, failed))
        self.age = np.array([unit.moments for unit in self.units]) + 1.0  # (units, moments)
        self.fold = np.argsort(np.lexsort((self.lengths, failed))) % _FOLDS  # each gets its share of the failures

    def _history(self, rows: np.ndarray, failed: bool) -> History:
        moments, slots = np.linspace(0, len(rows) - 1, _MOMENTS).round().astype(int), np.zeros(len(rows), np.int64)
        scaled, averages, stretches = self.sensors.scale(rows), [], (1 / self.stretch, self.stretch, 1)
        for factor in stretches:  # shorter averages of this unit are what the usual ones would be of a slower one
            sensors = replace(self.sensors, life=self.sensors.life / factor)
            averages.append((every := sensors.advance(sensors.blank(1), slots, scaled))[moments])
        stretched = np.array(averages)[np.arange(_MOMENTS) % len(stretches), np.arange(_MOMENTS)]
        smoothed, factors = every[:, FAST].copy(), np.resize(stretches, _MOMENTS)
        return History(interpolated(scaled), smoothed, moments, averages[-1], factors, stretched, failed)

    def left_out(self, last: Forecast, horizon: float) -> _Trials:
        """Each unit's answers by the others. A running one has `last` to go at its last row."""
        lives, count = self.lengths + ~self.failed * last.mean, len(self.units)
        answers, peaks = np.empty((count, _MOMENTS, 4)), np.empty((count, 3))
        for own in (self.fold == each for each in np.unique(self.fold)):
            fitted = Predictors.fit(list(compress(self.units, ~own)), lives[~own], horizon, self.rng)
            units, age = list(compress(self.units, own)), self.age[own].ravel()
            chances = np.concatenate(fitted.stages.hmm.filter([unit.smoothed @ fitted.indices for unit in units]))
            averages = np.concatenate([unit.averages for unit in units])
            answers[own] = fitted.predict(averages, age, chances[moment_rows(units)])[0].reshape(-1, _MOMENTS, 4)
            peaks[own] = fitted.novelty(self.sensors.spike, averages, age).reshape(-1, _MOMENTS, 3).max(axis=1)
        beyond = np.column_stack([last.quantile(level) for level in (np.arange(_MOMENTS) + 0.5) / _MOMENTS])
        drawn = self.lengths[:, None] - self.age + ~self.failed[:, None] * self.rng.permuted(beyond, axis=1)
        return _Trials(answers, np.minimum(lives[:, None] - self.age, horizon), drawn, self.lengths, peaks)

    def scores(self, trials: _Trials, horizon: float) -> np.ndarray:
        """The `MEASURES` of the model and of age alone, with a trust and spreads that have not seen the unit either."""
        found = np.empty((3, 2, *self.age.shape))
        for own in (self.fold == each for each in np.unique(self.fold)):
            others, answers = _Trials(*(field[~own] for field in trials)), trials.answers[own].reshape(-1, 4)
            trust, spread = others.calibrate(self.lifetime)
            by_age = Spread.fit(others.answers[..., AGE], others.drawn, others.lengths, self.lifetime)
            for place, each in enumerate([spread.forecast(trusted(answers, trust)), by_age.forecast(answers[:, AGE])]):
                ends = each.mean, each.quantile(0.05), each.quantile(0.95)
                found[:, place, own] = np.reshape(ends, (3, -1, _MOMENTS))
        truth, (mean, low, high) = trials.left, np.minimum(found, horizon)
        weights = (self.failed * self.lengths)[:, None] * (self.age > self.lengths[:, None] / 5)
        terms = [abs(mean - truth), (mean - truth) ** 2, high - low, (low <= truth) & (truth <= high)]
        return np.asarray((np.tensordot(terms, weights).T / weights.sum()) ** [1, 0.5, 1, 1])
