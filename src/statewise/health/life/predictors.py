"""The predictors of rows left that are blended: age alone, a left-right HMM, trees and ridge regressions."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from statewise.emissions import Gaussian
from statewise.errors import InputError
from statewise.health.life.indices import health_indices
from statewise.health.life.lifetime import Lifetime
from statewise.health.life.regressors import Forest, KernelRidge
from statewise.health.life.sensors import BASELINE, FAST, RECENT, RIDGE, ROUGHNESS, SPANS, TINY, check_fields
from statewise.hmm import HMM
from statewise.storage import Stored
from statewise.validation import Shapes

AGE, STAGES, SOON, COUNT = 0, 1, 2, 8  # places among the predictors, and their number
OFFSET = 0.05  # of the typical life, added to rows left before taking ratios
STRETCHES = (0.8, 1.25, 1.0)  # of time, so that few units show what faster and slower ones would look like
_SOON = 0.3  # of the typical life: one predictor goes by age until the stages leave about this much
_STAGE_EDGES = np.linspace(0, 1, 17)[1:-1] ** 2  # quantiles of the rows left, crowded towards failure
_STAGE_SPREAD = 3.0  # times a stage's variance, since successive averages are far from independent
_JUMPS = 0.1  # to any stage, in a life: they let the filter take back a wrong step
_STILL = 0.05  # of a spike: a sensor that changes less from row to row is stuck
_STRONGEST = slice(-3, None)  # the indices that the ridge takes; fainter ones would only help it to tell units apart
_BASELINE_SAY = 0.2  # in the ridge, beside the trends: a baseline mostly tells units apart
_SMOOTH = 0.01  # added to roughness before its logarithm


class History(NamedTuple):
    """A training unit."""

    scaled: np.ndarray  # (rows, columns) without gaps
    smoothed: np.ndarray  # (rows, columns) the fastest averages
    moments: np.ndarray  # the rows that are learned from, the last one among them
    averages: np.ndarray  # at those
    stretched: np.ndarray  # the averages, had the life been longer by each of the `STRETCHES` in turn
    failed: bool


@dataclass(eq=False)
class Predictors(Stored, tag="LifePredictors"):
    """All that is fitted anew when some units are left out."""

    lifetime: Lifetime
    horizon: float  # infinite for none
    indices: np.ndarray  # (columns, indices)
    importance: np.ndarray  # (columns,) each one's share in showing wear
    precision: np.ndarray  # (columns, columns) of the recent averages
    stages: HMM  # over the indices. It may start in any stage, so it needs neither the age nor the unit's baseline
    stage_left: np.ndarray  # (stages,) the mean rows left
    forest: Forest
    ridge: KernelRidge

    @classmethod
    def fit(cls, units: list[History], lives: np.ndarray, horizon: float, rng: np.random.Generator) -> Self:
        """Learn from units and their whole `lives`, which are estimates for those still running."""
        lifetime = Lifetime.fit(np.array([len(unit.scaled) for unit in units]), np.array([u.failed for u in units]))
        indices, importance, _ = health_indices([unit.scaled for unit in units if unit.failed], lifetime.median)
        every_left = [life - 1 - np.arange(len(unit.scaled)) for unit, life in zip(units, lives, strict=True)]
        stages = _stage_model([unit.smoothed @ indices for unit in units], np.concatenate(every_left), lifetime.median)
        averages, age, chances = at_moments(units, stages, indices)
        whole = np.repeat(lives, [len(unit.moments) for unit in units]) - age
        left = np.minimum(whole, horizon)
        weights = np.concatenate([np.full(len(unit.moments), len(unit.scaled)) for unit in units])  # rows, in effect
        stage_left = (weights * left) @ chances / (weights @ chances + TINY)

        by_age, offset = lifetime.mean(age, horizon), OFFSET * lifetime.median
        targets = np.column_stack([left, np.log((left + offset) / (by_age + offset))])
        forest = Forest.fit(_forest_inputs(averages, age, chances @ stage_left), targets, weights, rng)
        stretch = np.resize(STRETCHES, len(age))
        stretched = np.concatenate([unit.stretched for unit in units])
        inputs = np.column_stack([*_trends(stretched) @ indices[:, _STRONGEST], age * stretch])
        spreads = inputs[:, :-1].std(axis=0).reshape(len(SPANS), -1).max(axis=0)  # one scale for each index
        scales = np.r_[np.tile(spreads, BASELINE), spreads / _BASELINE_SAY, age.std()] + TINY
        ridge = KernelRidge.fit(inputs, scales, np.minimum(whole * stretch, horizon), weights, rng)
        precision = np.linalg.inv(averages[:, RECENT].T @ averages[:, RECENT] / len(age) + RIDGE * np.eye(len(indices)))
        return cls(lifetime, horizon, indices, importance, precision, stages, stage_left, forest, ridge)

    def predict(self, averages: np.ndarray, age: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """Each predictor's mean rows left, as (n, predictors). `chances` are the filtered ones of the stages."""
        by_age, by_stage = self.lifetime.mean(age, self.horizon), chances @ self.stage_left
        by_trees, log_ratio = self.forest.predict(_forest_inputs(averages, age, by_stage)).T
        by_ridge = self.ridge.predict(np.column_stack([*_trends(averages) @ self.indices[:, _STRONGEST], age]))
        life = self.lifetime.median
        by_soon = by_age + (by_stage - by_age) * np.exp(-((by_stage / min(_SOON * life, self.horizon / 2)) ** 2))
        offset = OFFSET * life
        by_ratio = (by_age + offset) * np.exp(log_ratio) - offset
        return np.column_stack([by_age, by_stage, by_soon, by_trees, by_ratio, by_ridge]).clip(0, self.horizon)

    def novelty(self, spike: np.ndarray, averages: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Three measures for each row: distance from the training rows, age, and the importance of stuck sensors."""
        recent = averages[:, RECENT]
        distance = np.sqrt(np.abs((recent @ self.precision * recent).sum(axis=1)))
        is_stuck = (averages[:, ROUGHNESS] < _STILL * spike) & (age > SPANS[RECENT] * self.lifetime.median)[:, None]
        return np.column_stack([distance, age, is_stuck @ self.importance])

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, indices="columns indices", stage_left="stages")
        check_fields(self, shapes, importance="columns", precision="columns columns")
        if self.stages.filter(np.zeros((1, self.indices.shape[1]))).size != len(self.stage_left):
            raise InputError("its stages do not match their lives")
        if len(self.ridge.hidden) != len(SPANS) * self.indices[:, _STRONGEST].shape[1] + 1:
            raise InputError("its regression does not match its indices")
        self.forest.check(shapes)
        self.ridge.check(shapes)
        if not self.horizon > 0:
            raise InputError("its horizon is not positive")


def at_moments(units: list[History], stages: HMM, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The averages, the age and the filtered chances of the stages, at the moments of all these units."""
    filtered = stages.filter([unit.smoothed @ indices for unit in units])
    chances = np.concatenate([own[unit.moments] for own, unit in zip(filtered, units, strict=True)])
    averages = np.concatenate([unit.averages for unit in units])
    return averages, np.concatenate([unit.moments for unit in units]) + 1.0, chances


def _stage_model(observed: list[np.ndarray], left: np.ndarray, life: float) -> HMM:
    """A left-right HMM whose stages are bands of the rows left. The path is then known, so the fit is by counting."""
    rows, bands = np.concatenate(observed), np.searchsorted(np.quantile(left, _STAGE_EDGES), left)
    _, stage, counts = np.unique(-bands, return_inverse=True, return_counts=True)
    groups = [rows[stage == each] for each in range(len(counts))]
    variances = _STAGE_SPREAD * np.array([group.var(axis=0) for group in groups]) + rows.var(axis=0) / len(rows) + TINY
    leave = np.append(np.minimum(len(observed) / counts[:-1], 1), 0)
    transitions = np.diag(1 - leave) + np.diag(leave[:-1], 1) + _JUMPS / life / len(counts)
    emission = Gaussian("diag", means=np.array([group.mean(axis=0) for group in groups]), covariances=variances)
    return HMM(emission=emission, start=counts / len(rows), transitions=transitions / transitions.sum(axis=1)[:, None])


def _trends(averages: np.ndarray) -> np.ndarray:
    """(spans, n, columns): each average less the unit's baseline, then the baseline itself."""
    return np.array([averages[:, span] - averages[:, BASELINE] * (span != BASELINE) for span in range(len(SPANS))])


def _forest_inputs(averages: np.ndarray, age: np.ndarray, by_stage: np.ndarray) -> np.ndarray:
    roughness = np.log(averages[:, ROUGHNESS] + _SMOOTH)
    return np.column_stack([*_trends(averages), averages[:, FAST + 1], roughness, age, by_stage])
