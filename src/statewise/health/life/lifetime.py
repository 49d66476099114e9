"""Age alone: a Weibull distribution of lives."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from statewise.health.life.sensors import TINY
from statewise.storage import Stored
from statewise.validation import numbers, require_positive

_SHAPES = (0.5, 30.0)  # however unlike or alike the lives seen were
_LEVELS = (np.arange(32) + 0.5) / 32  # the quantiles that are averaged into a mean


@dataclass(frozen=True)
class Lifetime(Stored, tag="Lifetime"):
    """The chance of outliving an age is exp(-(age / scale) ** shape)."""

    shape: float
    scale: float

    @classmethod
    def fit(cls, lengths: np.ndarray, failed: np.ndarray) -> Self:
        """Maximum likelihood, with units that are still running as lower bounds."""
        logs, failures = np.log(lengths), failed.sum()

        def log_scale(shape: float) -> float:
            return float(special.logsumexp(shape * logs) - np.log(failures)) / shape

        def cost(shape: float) -> float:  # one failure fewer in the first term undoes the bias of few units
            return float(-(failures - 1) * np.log(shape) - shape * (logs[failed] - log_scale(shape)).sum())

        shape = float(optimize.minimize_scalar(cost, bounds=_SHAPES).x)
        return cls(shape, float(np.exp(log_scale(shape))))

    @property
    def median(self) -> float:
        """The typical life."""
        return self.life(0.5)

    def life(self, level: float) -> float:
        """A quantile of whole lives."""
        return float(self.scale * (-np.log1p(-level)) ** (1 / self.shape))

    def quantiles(self, age: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The (n, levels) rows left to units that have reached these ages."""
        log_hazard = self.shape * np.log(age[:, None] / self.scale)
        return np.asarray(
            age[:, None] * np.expm1(np.logaddexp(0, np.log(-np.log1p(-levels)) - log_hazard) / self.shape)
        )

    def chances(self, age: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The (n, rows) chances of failing within so many rows of these ages."""
        growth = self.shape * np.log1p(rows / age[:, None])
        log_hazard = self.shape * np.log(age[:, None] / self.scale) + growth + np.log(-np.expm1(-growth))
        return np.asarray(-np.expm1(-np.exp(np.minimum(log_hazard, -np.log(TINY)))))

    def mean(self, age: np.ndarray, horizon: float) -> np.ndarray:
        """E[min(rows left, horizon)] at these ages."""
        return np.asarray(np.minimum(self.quantiles(age, _LEVELS), horizon).mean(axis=1))

    def _check_restored(self) -> None:
        require_positive("its lifetime", numbers("its lifetime", [self.shape, self.scale]))
