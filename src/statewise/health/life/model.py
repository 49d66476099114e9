"""All that a `Prognoser` learns, and how it is learned from units left out."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import special

from statewise.errors import InputError
from statewise.health.life.blend import DECILES, Blend, Forecast, Trials
from statewise.health.life.indices import health_indices
from statewise.health.life.lifetime import Lifetime
from statewise.health.life.predictors import AGE, COUNT, SOON, STAGES, STRETCHES, History, Predictors, at_moments
from statewise.health.life.regressors import PENALTIES
from statewise.health.life.sensors import FAST, TINY, Sensors, check_fields, interpolated
from statewise.health.life.service import Replays, urgency
from statewise.storage import Stored
from statewise.validation import Shapes

FEWEST_FAILURES = 3  # every fold needs two to learn from
MEASURES = ("mean_absolute_error", "root_mean_squared_error", "interval_width", "coverage")
_SHORTEST_LIFE = 5  # rows; shorter histories cannot tell wear from noise
_FOLDS = 5
_MOMENTS = 20 * len(
    STRETCHES
)  # evenly spread rows of each life that are learned from; their neighbours would add little
_FALSE_FLAGS = 0.25  # for each measure of novelty, the ordinary units flagged in a fleet as large as that in training
_STUCK = 0.25  # the least share of the evidence of wear that stuck sensors must hold to be flagged
_NO_WEAR_CAUTION = 100.0  # units that vouch for age alone where no sensor shows wear; one does where some do


@dataclass(eq=False)
class LifeModel(Stored, tag="LifeEnsemble"):
    """The predictors, and what units left out showed of them."""

    sensors: Sensors
    predictors: Predictors
    new: Blend  # for a history from new
    used: Blend  # for one that begins at a known age
    ageless: Blend  # for one that begins at an unknown age
    limits: np.ndarray  # (4,) of `Predictors.novelty`, then of the last index over a new unit's opening rows
    shortest: float  # rows; a unit that is set for a shorter life than this was not new
    replays: Replays
    scores: np.ndarray  # (2, measures) of the model and of age alone
    fails_at: np.ndarray  # (2, columns) as `checked_limits` gives them
    marks_last_rows: bool | None = None  # whether a repair is marked on the old life; None without a column of repairs

    @property
    def width(self) -> int:
        """The columns in a live row."""
        return len(self.sensors.metric) + (self.marks_last_rows is not None)

    def _check_restored(self) -> None:
        shapes = Shapes(two=2, three=3, four=4, targets=2, predictors=COUNT, penalties=len(PENALTIES))
        for part in (self.sensors, self.predictors, self.new, self.used, self.ageless, self.replays):
            part.check(shapes)
        check_fields(self, shapes, limits="four", shortest="", scores="two four", fails_at="two columns")


def fit_life(histories: list[np.ndarray], failed: np.ndarray, horizon: float, rng: np.random.Generator) -> LifeModel:
    """Learn from histories that start when new. `failed` is false for a unit still running at its last row."""
    fleet = _Training(histories, failed, rng)
    lengths, sensors, lifetime = fleet.lengths, fleet.sensors, fleet.lifetime
    # Buckley and James: a running unit's life is completed by its age, then by what the others say of its last row.
    last = Forecast(lifetime.mean(lengths, np.inf), lifetime.quantiles(lengths, DECILES))
    if not failed.all():
        trials, _ = fleet.left_out(last, np.inf)
        last = fleet.blend(trials, fleet.members, np.inf).forecast(trials.predictions[_MOMENTS - 1 :: _MOMENTS])
    trials, peaks = fleet.left_out(last, horizon)
    predictors = Predictors.fit(fleet.units, lengths + ~failed * last.mean, horizon, rng)
    choices = fleet.members, [fleet.members[0], STAGES], [STAGES]
    new, used, ageless = (fleet.blend(trials, members, horizon) for members in choices)

    openings = np.array([unit.scaled[: sensors.opening].mean(axis=0) for unit in fleet.units])
    peaks, count = np.column_stack([peaks, openings @ predictors.indices[:, -1]]), len(lengths)
    reach = special.stdtrit(count - 1, 1 - _FALSE_FLAGS / count) * np.sqrt(1 + 1 / count)
    limits = np.maximum(peaks.mean(axis=0) + reach * peaks.std(axis=0, ddof=1), [0, 0, _STUCK, -np.inf]) + TINY
    shortest = float(min(lengths[failed].min(), lifetime.life(0.05)))
    urgencies = urgency(new.forecast(trials.predictions), fleet.age.ravel(), sensors.life).reshape(fleet.age.shape)
    replays = Replays(lengths[failed].astype(float), fleet.age[failed], urgencies[failed].round(2))
    scores = np.array([fleet.scores(trials, members, horizon) for members in (fleet.members, [AGE])])
    no_limits = np.zeros((2, len(sensors.metric)))
    return LifeModel(sensors, predictors, new, used, ageless, limits, shortest, replays, scores, no_limits)


class _Training:
    """The units that are learned from, dealt into folds."""

    def __init__(self, histories: list[np.ndarray], failed: np.ndarray, rng: np.random.Generator) -> None:
        self.lengths, self.failed, self.rng = np.array(list(map(len, histories))), failed, rng
        if np.median(self.lengths[failed]) < _SHORTEST_LIFE:
            raise InputError(f"most units that failed have under {_SHORTEST_LIFE} rows, which is too few to show wear")
        self.lifetime = Lifetime.fit(self.lengths, failed)
        self.sensors = Sensors.fit(histories, self.lifetime.median, rng)
        self.units = list(map(self._history, histories, failed))
        self.age = np.array([unit.moments for unit in self.units]) + 1.0  # (units, moments)
        self.fold = np.argsort(np.lexsort((self.lengths, failed))) % _FOLDS  # each gets its share of the failures
        shows_wear = health_indices([unit.scaled for unit in self.units if unit.failed], self.sensors.life).shows_wear
        first, self.caution = (SOON, 1.0) if shows_wear else (AGE, _NO_WEAR_CAUTION)
        self.members = [first, *(each for each in range(COUNT) if each != first)]

    def _history(self, rows: np.ndarray, failed: bool) -> History:
        moments, slots = np.linspace(0, len(rows) - 1, _MOMENTS).round().astype(int), np.zeros(len(rows), np.int64)
        averages = []
        for factor in STRETCHES:  # shorter averages of this unit are what the usual ones would be of a slower one
            sensors = replace(self.sensors, life=self.sensors.life / factor)
            averages.append((every := sensors.advance(sensors.blank(1), slots, rows))[moments])
        stretched = np.array(averages)[np.arange(_MOMENTS) % len(STRETCHES), np.arange(_MOMENTS)]
        scaled = interpolated(sensors.scale(rows))
        return History(scaled, every[:, FAST].copy(), moments, averages[-1], stretched, failed)

    def left_out(self, last: Forecast, horizon: float) -> tuple[Trials, np.ndarray]:
        """Each unit's trials, and its greatest novelty, by the others. A running one has `last` to go at its last row."""
        lives, count = self.lengths + ~self.failed * last.mean, len(self.units)
        predictions, peaks = np.empty((count, _MOMENTS, COUNT)), np.empty((count, 3))
        for own in (self.fold == each for each in np.unique(self.fold)):
            fitted = Predictors.fit(list(compress(self.units, ~own)), lives[~own], horizon, self.rng)
            averages, age, chances = at_moments(list(compress(self.units, own)), fitted.stages, fitted.indices)
            predictions[own] = fitted.predict(averages, age, chances).reshape(-1, _MOMENTS, COUNT)
            peaks[own] = fitted.novelty(self.sensors.spike, averages, age).reshape(-1, _MOMENTS, 3).max(axis=1)
        beyond = np.column_stack([last.quantile(level) for level in (np.arange(_MOMENTS) + 0.5) / _MOMENTS])
        drawn = self.lengths[:, None] - self.age + ~self.failed[:, None] * self.rng.permuted(beyond, axis=1)
        left, unit = (lives[:, None] - self.age).ravel(), np.repeat(np.arange(count), _MOMENTS)
        return Trials(predictions.reshape(-1, COUNT), left, drawn.ravel(), unit, self.lengths[unit]), peaks

    def blend(self, trials: Trials, members: list[int], horizon: float) -> Blend:
        return Blend.fit(trials, members, self.lifetime, horizon, self.caution)

    def scores(self, trials: Trials, members: list[int], horizon: float) -> np.ndarray:
        """The `MEASURES` of a blend whose weights and spreads have not seen the unit either."""
        answers = np.empty((3, len(trials.unit)))
        for own in (self.fold[trials.unit] == each for each in np.unique(self.fold)):
            others = Trials(*(field[~own] for field in trials))
            forecast = self.blend(others, members, horizon).forecast(trials.predictions[own])
            answers[:, own] = forecast.mean, forecast.quantile(0.05), forecast.quantile(0.95)
        truth, mean, low, high = np.minimum([trials.left, *answers], horizon)
        weights = self.failed[trials.unit] * (self.age.ravel() > trials.rows / 5) * trials.rows
        terms = [abs(mean - truth), (mean - truth) ** 2, high - low, (low <= truth) & (truth <= high)]
        return np.asarray(np.average(terms, axis=1, weights=weights) ** [1, 0.5, 1, 1])
