"""A left-right HMM whose stages are bands of the rows left, and what its filter says of a unit's life."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.emissions import Gaussian
from statewise.errors import InputError
from statewise.health.life.lifetime import Lifetime
from statewise.health.life.sensors import TINY, check_fields
from statewise.hmm import HMM
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

_EDGES = np.linspace(0, 1, 17)[1:-1] ** 2  # quantiles of the rows left, crowded towards failure
_SPREAD = 3.0  # times a stage's variance, since successive averages are far from independent
_JUMPS = 0.1  # to any stage, in a life: they let the filter take back a wrong step
_UNSEEN = 1e-3  # the least likelihood ratio of a stage, so that readings rule out none


@dataclass(eq=False)
class Stages(Stored, tag="LifeStages"):
    """The first stage is the last before failure. The chain may start in any, so it needs no age and no baseline."""

    hmm: HMM
    starts: np.ndarray  # (stages,) the fewest rows left in each
    left: np.ndarray  # (stages,) the mean rows left when the filter says so, capped at the horizon
    evidence: np.ndarray  # (stages said, true stages) likelihood ratios

    @classmethod
    def fit(cls, observed: list[np.ndarray], left: np.ndarray, life: float, horizon: float) -> tuple[Self, np.ndarray]:
        """The stages and each row's filtered chances. The path is known from the rows `left`, so the fit is by counting."""
        rows, bands = np.concatenate(observed), np.searchsorted(np.quantile(left, _EDGES), left)
        members = [bands == band for band in np.unique(bands)]
        counts, groups = np.sum(members, axis=1), [rows[own] for own in members]
        doubt = rows.var(axis=0) / len(observed) + TINY  # about a stage's mean, which few units give
        variances = _SPREAD * np.array([group.var(axis=0) for group in groups]) + doubt
        emission = Gaussian("diag", means=np.array([group.mean(axis=0) for group in groups]), covariances=variances)
        leave = np.append(0, np.minimum(len(observed) / counts[1:], 1))
        moves = np.diag(1 - leave) + np.diag(leave[1:], -1) + _JUMPS / life / len(counts)
        hmm = HMM(emission=emission, start=counts / len(rows), transitions=moves / moves.sum(axis=1)[:, None])
        chances = np.asarray(hmm.filter(rows, lengths=list(map(len, observed))))
        said = chances.sum(axis=0) + TINY
        evidence = np.array([chances[own].mean(axis=0) for own in members]).T * len(rows) / said[:, None] + _UNSEEN
        starts = np.array([left[own].min() for own in members])
        return cls(hmm, starts, np.minimum(left, horizon) @ chances / said, evidence), chances

    def with_age(
        self, chances: np.ndarray, age: np.ndarray, lifetime: Lifetime, horizon: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean rows left by Bayes' rule, and how much likelier the readings are at this age than at any."""
        age = age - 0.5  # a life of so many whole rows ends within half a row of that
        levels = np.column_stack([0 * age, lifetime.chances(age, self.starts[1:]), np.ones(len(age))])
        middles = lifetime.quantiles(age, ((levels[:, 1:] + levels[:, :-1]) / 2).clip(TINY, 1 - TINY)) - 0.5
        weights = np.diff(levels) * (chances @ self.evidence)
        return np.average(np.minimum(middles, horizon), axis=1, weights=weights), weights.sum(axis=1)

    def check(self, shapes: Shapes, indices: int) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, starts="stages", left="stages", evidence="stages stages")
        require_positive("its stages", np.r_[self.evidence.ravel(), np.diff(self.starts), self.starts[1:]])
        if self.hmm.filter(np.zeros((1, indices))).size != len(self.left):
            raise InputError("its stages do not match their lives")
