"""The few combinations of columns in which wear stands out, and what a missing column costs them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, stats

from statewise.health.life.conditions import TINY
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

FALSE_FLAGS = 0.003  # per measure of strangeness, the chance that an ordinary unit is ever flagged
_MOST_DIRECTIONS = 4
_NOISE_BLOCK = 0.05  # of the typical life: noise is measured at the time scale on which wear shows
_NOISE_PRIOR = 3  # blocks per column of row-to-row noise added to that measurement
_RIDGE = 1e-4  # of a standardised column's variance, so duplicated columns stay invertible
_GLITCH = 1.5  # times the 99.9% point of squared jumps in training
_HARD_HIT = 0.1  # a missing column is judged by this worst share of units, as it may be all that shows one fault
_SIGNAL_MARGIN = 1.5  # times the largest eigenvalue that pure noise would give


@dataclass(eq=False)
class WearDirections(Stored, tag="WearDirections"):
    """In these directions noise is white and of unit variance, and units' own baselines are uncorrelated."""

    origin: np.ndarray  # (columns,) a new unit's mean reading
    weights: np.ndarray  # (columns, directions)
    baseline_rows: np.ndarray  # (directions,) noise variance over the variance of units' own baselines
    noise: np.ndarray  # (columns, columns)
    total: np.ndarray  # (columns, columns) covariance of all rows
    changes: np.ndarray  # (failed units, columns) from new to failed
    largest_jump: float  # squared, between rows; a larger one is a glitch

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse of `total`."""
        return np.linalg.inv(self.total)

    @cached_property
    def importance(self) -> np.ndarray:
        """Each column's share in showing wear, taken alone."""
        strength = (self.changes**2).mean(axis=0) / np.diag(self.noise) + TINY
        return np.asarray(strength / strength.sum())

    def filled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows with each gap regressed on their other readings, and the share of wear-to-noise that each has lost."""
        gappy, lost = np.flatnonzero(np.isnan(rows).any(axis=1)), np.zeros(len(rows))
        if not len(gappy):
            return rows, lost
        patterns, labels, counts = np.unique(~np.isnan(rows[gappy]), axis=0, return_inverse=True, return_counts=True)
        places = np.split(gappy[np.argsort(labels.ravel(), kind="stable")], np.cumsum(counts)[:-1])
        filled, whole = rows.copy(), self._strength(np.ones(rows.shape[1], bool)) + TINY
        for seen, where in zip(patterns, places, strict=True):
            slopes = np.linalg.solve(self.total[np.ix_(seen, seen)], self.total[np.ix_(seen, ~seen)])
            filled[np.ix_(where, ~seen)] = rows[np.ix_(where, seen)] @ slopes
            lost[where] = 1 - np.quantile(self._strength(seen) / whole, _HARD_HIT)
        return filled, np.clip(lost, 0, 1)

    def starts_worn(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Whether a unit's first `counts` rows, which have these `sums`, lie further towards failure than a new one's."""
        rows, change = np.maximum(counts, 1)[:, None], self.changes.mean(axis=0) @ self.weights
        pull = change / (1 / self.baseline_rows + 1 / rows)
        return np.asarray((pull * sums / rows).sum(axis=1) > self._reach * np.sqrt(pull @ change) + TINY)

    @cached_property
    def _reach(self) -> float:
        return ordinary_reach(len(self.changes))

    def _strength(self, seen: np.ndarray) -> np.ndarray:
        changes = self.changes[:, seen].T
        return np.asarray((changes * np.linalg.solve(self.noise[np.ix_(seen, seen)], changes)).sum(axis=0))

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        self.origin = shapes.check("origin", self.origin, "columns")
        self.weights = shapes.check("weights", self.weights, "columns", "directions")
        self.baseline_rows = shapes.check("baseline_rows", self.baseline_rows, "directions")
        self.noise = shapes.check("noise", self.noise, "columns", "columns")
        self.total = shapes.check("total", self.total, "columns", "columns")
        self.changes = shapes.check("changes", self.changes, "failures", "columns")
        self.largest_jump = float(shapes.check("largest_jump", self.largest_jump))
        require_positive("baseline_rows", self.baseline_rows)
        require_positive("the eigenvalues of noise and total", np.linalg.eigvalsh([self.noise, self.total]))


def ordinary_reach(units: int) -> float:
    """How many standard deviations past the mean of so many units one more may lie without being flagged."""
    return float(stats.t.isf(FALSE_FLAGS, units - 1) * np.sqrt(1 + 1 / units))


def ends(histories: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit's mean over its first quarter and last tenth, and the noise variance of their difference."""
    early, late = (np.array([max(len(history) // part, 1) for history in histories]) for part in (4, 10))
    first = np.array([history[:rows].mean(axis=0) for history, rows in zip(histories, early, strict=True)])
    last = np.array([history[-rows:].mean(axis=0) for history, rows in zip(histories, late, strict=True)])
    return first, last, 1 / early + 1 / late


def fit_directions(histories: list[np.ndarray], failed: np.ndarray, typical_life: float) -> WearDirections:
    """Maximise wear over noise. Whatever moves columns together without wear, such as load, cancels."""
    columns, width = histories[0].shape[1], max(round(_NOISE_BLOCK * typical_life), 1)
    # Second differences remove a steady trend; their variance is six times the noise's.
    fast = _second_moment(np.concatenate([np.diff(history, 2, axis=0) for history in histories])) / 6
    early = [_block_means(history[: len(history) * 3 // 4], width) for history in histories]
    slow = np.concatenate([np.diff(blocks, 2, axis=0) for blocks in early])
    trust = len(slow) / (len(slow) + _NOISE_PRIOR * columns**2 / 2)
    noise = trust * width * _second_moment(slow) / 6 + (1 - trust) * fast + _RIDGE * np.eye(columns)
    first, last, error = ends(histories)
    changes = (last - first)[failed]
    strength, weights = linalg.eigh(_second_moment(changes), noise)
    chance = error[failed].mean() * (1 + np.sqrt(columns / failed.sum())) ** 2
    weights = weights[:, -np.clip((strength > _SIGNAL_MARGIN * chance).sum(), 1, _MOST_DIRECTIONS) :]
    origin = first.mean(axis=0)
    baseline_variance, rotation = linalg.eigh(_second_moment((first - origin) @ weights))
    total = _second_moment(np.concatenate(histories)) + _RIDGE * np.eye(columns)
    jumps = np.concatenate([(np.diff(history @ weights, axis=0) ** 2).sum(axis=1) for history in histories])
    baseline_rows, jump = 1 / np.maximum(baseline_variance, TINY), _GLITCH * max(float(np.quantile(jumps, 0.999)), 1)
    return WearDirections(origin, weights @ rotation, baseline_rows, noise, total, changes, jump)


def _second_moment(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows.T @ rows / max(len(rows), 1))


def _block_means(history: np.ndarray, width: int) -> np.ndarray:
    return np.asarray(history[: len(history) // width * width].reshape(-1, width, history.shape[1]).mean(axis=1))
