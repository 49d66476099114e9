"""Learning one state's durations from (2, ages) counts of the stays that went on, and that ended, at each age.

A stay that is cut short by the end of its sequence is counted only as going on, which handles right-censoring.
"""

from dataclasses import dataclass

import numpy as np

from statewise.chain.durations import (
    Durations,
    log_hazards,
)
from statewise.priors import Rules

_LOG_LIMITS = [(np.log(1e-6), np.log(1e7)), (np.log(0.05), np.log(1e4))]  # of the mean and shape, for unending stays
_USUAL_SHAPE, _SHAPE_SPREAD = 3.0, 2.0  # the weak prior is log-normal: about 0.05 to 160
_HINT_SPREAD = 0.1  # of the log mean about `stays`; worth some thirty stays of the usual shape


def held_hazards(
    durations: Durations, state: int, reach: int, ages: int, point: np.ndarray | None = None
) -> np.ndarray:
    """Log hazards for so many `ages`, which stop changing at the age `reach`."""
    return log_hazards(durations, state, reach, point)[:, np.minimum(np.arange(ages), reach - 1)]


def _counts_by_age(table: np.ndarray) -> np.ndarray:
    """The counts of one stay that is spread over its lengths as in a row of `table`."""
    return np.array([np.append(np.cumsum(table[:0:-1])[::-1], 0.0), table])


def prior_stay_counts(table: np.ndarray, rules: Rules) -> np.ndarray:
    """The weak prior of a table: one stay, spread over the lengths that are allowed."""
    return np.asarray(rules.prior.weak * (table > 0) / (table > 0).sum(axis=-1, keepdims=True))


def best_table(row: np.ndarray, by_age: np.ndarray, rules: Rules) -> np.ndarray:
    """The likeliest probabilities of each length. An age that no stay reached keeps its hazard."""
    ages = by_age.shape[1]
    old = _counts_by_age(row[:ages])
    counts = by_age * (old > 0) + _counts_by_age(prior_stay_counts(row[:ages], rules))
    counts = np.where(counts.sum(axis=0) > 0, counts, old)
    going, ending = counts / counts.sum(axis=0)
    fitted = np.zeros(len(row))
    fitted[:ages] = ending * np.append(1.0, np.cumprod(going[:-1]))
    return np.where(row > 0, np.maximum(fitted, np.finfo(float).tiny), 0.0)


@dataclass(frozen=True)
class FamilyFit:
    """The part of the objective that one state's mean and shape decide."""

    durations: Durations
    state: int
    weak: bool
    hint: float  # the typical stay, or NaN

    def log_prior(self, point: np.ndarray) -> float:
        """Up to a constant."""
        mean = np.log((self.durations.shortest[self.state] + np.exp(point[0])) / self.hint) / _HINT_SPREAD
        shape = self.weak * (point[1:] - np.log(_USUAL_SHAPE)) / _SHAPE_SPREAD
        return float(-0.5 * ((mean**2 if mean == mean else 0.0) + shape @ shape))

    def objective(self, point: np.ndarray, by_age: np.ndarray, reach: int) -> float:
        """The expected log-likelihood and the prior. Counts of impossible lengths, from a guessed path, are left out."""
        hazards = held_hazards(self.durations, self.state, reach, by_age.shape[1], point)
        return float(np.vdot(by_age, np.where(hazards > -np.inf, hazards, 0.0))) + self.log_prior(point)

    def improved(self, point: np.ndarray, by_age: np.ndarray, reach: int) -> np.ndarray:
        """The best point, which is no worse than this one."""
        from scipy.optimize import minimize

        stays = by_age[:, 0].sum() + 1  # so that tolerances are per stay

        def loss(trial: np.ndarray) -> float:
            return -self.objective(trial, by_age, reach) / stays

        best = minimize(loss, point, method="L-BFGS-B", bounds=_LOG_LIMITS[: len(point)], options={"ftol": 1e-11})
        return np.asarray(best.x) if best.fun < loss(point) else point
