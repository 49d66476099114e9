"""The mean rows left, from a unit's stage, its age and its trends: each answer builds on the one before."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from statewise.errors import InputError
from statewise.health.life.indices import health_indices
from statewise.health.life.lifetime import Lifetime
from statewise.health.life.ridge import Ridge
from statewise.health.life.sensors import BASELINE, RECENT, RIDGE, ROUGHNESS, SPANS, TINY, check_fields
from statewise.health.life.stages import Stages
from statewise.storage import Stored
from statewise.validation import Shapes

NEW, USED, AGELESS, AGE = range(4)  # answers for a history from new, from a known age, from any; and by age alone
OFFSET = 0.05  # of the typical life, added to rows left before taking ratios
_STILL = 0.05  # of a spike: a sensor that changes less from row to row is stuck
_LINEAR = 0.5  # of an index's change in a life: a trend is compressed beyond this
_SIDE_SAYS = np.array(
    [[0.25], [0.125]]
)  # of the baseline and the roughness beside the trends: they mostly tell units apart
_AGE_SAY = 2.0  # since it is one input against many
_SMOOTH = 0.003  # added to roughness before its logarithm


class History(NamedTuple):
    """A training unit."""

    scaled: np.ndarray  # (rows, columns) without gaps
    smoothed: np.ndarray  # (rows, columns) the fastest averages
    moments: np.ndarray  # the rows that are learned from, the last one among them
    averages: np.ndarray  # at those
    stretches: np.ndarray  # of time at those, so that few units show what faster and slower ones would look like
    stretched: np.ndarray  # the averages, had the life been so much longer
    failed: bool


@dataclass(eq=False)
class Predictors(Stored, tag="LifePredictors"):
    """All that is fitted anew when some units are left out."""

    lifetime: Lifetime
    horizon: float  # infinite for none
    indices: np.ndarray  # (columns, indices)
    importance: np.ndarray  # (columns,) each one's share in showing wear
    precision: np.ndarray  # (columns, columns) of the recent averages
    stages: Stages
    ridge: Ridge

    @classmethod
    def fit(cls, units: list[History], lives: np.ndarray, horizon: float, rng: np.random.Generator) -> Self:
        """Learn from units and their whole `lives`, which are estimates for those still running."""
        lifetime = Lifetime.fit(np.array([len(unit.scaled) for unit in units]), np.array([u.failed for u in units]))
        indices, importance = health_indices([unit.scaled for unit in units if unit.failed], lifetime.median)
        left = np.concatenate([life - 1 - np.arange(len(unit.scaled)) for unit, life in zip(units, lives, strict=True)])
        stages, chances = Stages.fit([unit.smoothed @ indices for unit in units], left, lifetime.median, horizon)

        rows, stretch = moment_rows(units), np.concatenate([unit.stretches for unit in units])
        age, averages = (
            np.concatenate([unit.moments for unit in units]) + 1,
            np.concatenate([u.stretched for u in units]),
        )
        inputs = _inputs(averages, indices, chances[rows] @ stages.left, age * stretch)
        spreads = inputs.std(axis=0) + TINY
        each = spreads[:-2].reshape(ROUGHNESS + 1, -1)  # a view; the averages of an index share one scale
        each[:ROUGHNESS] = each[:ROUGHNESS].max(axis=0)
        each[BASELINE:] /= _SIDE_SAYS
        spreads[-1] /= _AGE_SAY
        target = np.minimum(left[rows] * stretch, horizon)
        weights = np.concatenate([np.full(len(unit.moments), len(unit.scaled)) for unit in units])  # rows, in effect
        weights = weights / (target + lifetime.median / 2)  # an error counts for more near failure
        ridge = Ridge.fit(inputs, spreads, lifetime.mean(age * stretch, horizon), target, weights, rng)
        precision = np.linalg.inv(averages[:, RECENT].T @ averages[:, RECENT] / len(age) + RIDGE * np.eye(len(indices)))
        return cls(lifetime, horizon, indices, importance, precision, stages, ridge)

    def predict(self, averages: np.ndarray, age: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 4) answers, and how well the stages' filtered `chances` suit the age, as a likelihood ratio."""
        by_age, by_stage = self.lifetime.mean(age, self.horizon), chances @ self.stages.left
        by_both, suits = self.stages.with_age(chances, age, self.lifetime, self.horizon)
        by_trends = self.ridge.predict(_inputs(averages, self.indices, by_stage, age), by_age)
        return np.column_stack([by_trends, by_both, by_stage, by_age]).clip(0, self.horizon), suits

    def novelty(self, spike: np.ndarray, averages: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Three measures for each row: distance from the training rows, age, and the importance of stuck sensors."""
        recent = averages[:, RECENT]
        distance = np.sqrt(np.abs((recent @ self.precision * recent).sum(axis=1)))
        is_stuck = (averages[:, ROUGHNESS] < _STILL * spike) & (age > SPANS[RECENT] * self.lifetime.median)[:, None]
        return np.column_stack([distance, age, is_stuck @ self.importance])

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, indices="columns indices", importance="columns", precision="columns columns")
        self.stages.check(shapes, self.indices.shape[1])
        self.ridge.check(shapes)
        if len(self.ridge.hidden) != (ROUGHNESS + 1) * self.indices.shape[1] + 2:
            raise InputError("its regression does not match its indices")
        if not self.horizon > 0:
            raise InputError("its horizon is not positive")


def moment_rows(units: list[History]) -> np.ndarray:
    """The places of the moments among all these units' rows."""
    ends = np.cumsum([len(unit.scaled) for unit in units])
    return np.concatenate([end - len(unit.scaled) + unit.moments for end, unit in zip(ends, units, strict=True)])


def _inputs(averages: np.ndarray, indices: np.ndarray, by_stage: np.ndarray, age: np.ndarray) -> np.ndarray:
    """The indices' averages less their baseline, the baseline and their roughness; then the stages' answer and the age."""
    *levels, baseline = averages[:, :ROUGHNESS].swapaxes(0, 1) @ indices
    trends = np.arcsinh((levels - baseline) / _LINEAR)
    return np.column_stack([*trends, baseline, np.log(averages[:, ROUGHNESS] @ abs(indices) + _SMOOTH), by_stage, age])
