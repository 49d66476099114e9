"""Stretching the chains' distribution until held-out lives fall in its tails as often as they should."""

from dataclasses import dataclass

import numpy as np

from statewise.health.life.chains import UNHEARD_OF, WearChains
from statewise.health.life.conditions import TINY
from statewise.health.life.correction import LOG_OFFSET
from statewise.health.life.directions import ordinary_reach
from statewise.health.life.quantiles import MIDDLE, SCORES, WEIGHTS, quantile
from statewise.health.life.tracking import Signs
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

_BANDS = 5  # of the chains' median, each with its own stretch
_TAIL = 0.05  # each tail of the 90% interval is what is calibrated
_CALIBRATED = 17  # quantiles each side of the median that reach those tails
_TAIL_CAUTION = 10  # failures at which the tail aimed for is halved, since few units show few surprises
_LEAST_STRETCH, _MOST_STRETCH = 0.6, 4.0
_STRETCH_CAUTION = 5  # over the number of failures, added to the least stretch
_ROUNDS = 3  # a stretch moves the median a little, so the fit is repeated
_STIFFNESS = 0.02  # near the horizon the capped mean says little of the location, which then stays put
_FIRST_STEP, _HALVINGS = 0.75, 16  # in log rows: a move is by a factor of at most 4.5, and is found to 0.002%
_LEAST_PEAK_SPREAD = 0.05  # in logs, however alike the held-out units were
_LONG_LIFE = 2.0  # standard deviations of log life
_MISTAKEN_UNITS = 0.03  # the share of new units that may at some row be taken for used ones
_BEST_LATE_ODDS = 0.001  # however clearly the held-out units were new


@dataclass(eq=False)
class LifeCalibration(Stored, tag="LifeCalibration"):
    """How far each side of the chains' distribution is stretched, and when a unit counts as unfamiliar."""

    medians: np.ndarray  # (bands,) rows left
    stretches: np.ndarray  # (2, bands) below and above the median, in log rows
    strangeness: np.ndarray  # (4,) limits
    offset: float  # rows added before taking logarithms
    longest: np.ndarray  # (scores,) rows left to which a stretch may reach: those of a long-lived new unit

    def reshaped(
        self, quantiles: np.ndarray, mean: np.ndarray, horizon: float, wider: np.ndarray | float = 1
    ) -> np.ndarray:
        """The chains' quantiles stretched about their median, and moved to have this capped mean."""
        below, above = (wider * np.interp(quantiles[:, MIDDLE], self.medians, side) for side in self.stretches)
        shifted, power = quantiles + self.offset, np.where(SCORES < 0, below[:, None], above[:, None])
        # Beyond the calibrated points a tail is only carried along: stretching it too would invent sudden deaths.
        inner = shifted[:, np.clip(np.arange(len(SCORES)), MIDDLE - _CALIBRATED, MIDDLE + _CALIBRATED)]
        shifted *= (inner / shifted[:, [MIDDLE]]) ** (power - 1)
        # A power of a distribution that is torn between failure now and a long life would run to absurd lengths.
        ceiling = np.maximum(quantiles, self.longest)
        reach = np.minimum(ceiling, horizon)
        log_scale, stiffness = np.zeros(len(mean)), _STIFFNESS * (np.abs(mean) + self.offset)
        for step in _FIRST_STEP / 2.0 ** np.arange(_HALVINGS):
            reached = (np.exp(log_scale)[:, None] * shifted - self.offset).clip(0, reach) @ WEIGHTS
            log_scale -= step * np.where(reached - mean + stiffness * log_scale > TINY, 1, -1)
        return np.asarray((np.exp(log_scale)[:, None] * shifted - self.offset).clip(0, ceiling))

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        self.medians = shapes.check("medians", self.medians, "bands")
        self.stretches = shapes.check("stretches", self.stretches, "sides", "bands")
        self.strangeness = shapes.check("strangeness", self.strangeness, "measures")
        self.offset = float(shapes.check("offset", self.offset))
        self.longest = shapes.check("longest", self.longest, "scores")
        require_positive("stretches, offset and longest", np.r_[self.stretches.ravel(), self.offset, self.longest])


def late_odds(signs: Signs, unit: np.ndarray) -> float:
    """The odds to give a late start, so that few of these held-out new units would ever have been taken for one."""
    peaks = np.maximum.reduceat(signs.used, np.flatnonzero(np.diff(unit, prepend=-1)))
    evidence = float(np.quantile(peaks, 1 - _MISTAKEN_UNITS, method="higher")) / UNHEARD_OF
    return 1 / max(evidence, 1 / _BEST_LATE_ODDS)


def fit_calibration(
    signs: Signs,
    mean: np.ndarray,
    left: np.ndarray,
    unit: np.ndarray,
    chains: WearChains,
    horizon: float,
    failures: int,
) -> LifeCalibration:
    """Calibrate on held-out rows, whose corrected means are `mean` and which truly had `left` rows left."""
    peaks = np.maximum.reduceat(signs.strangeness, np.flatnonzero(np.diff(unit, prepend=-1)))
    peaks = np.log(np.maximum(peaks, TINY))
    spread = np.maximum(peaks.std(axis=0, ddof=1), _LEAST_PEAK_SPREAD)
    limits, medians = np.exp(peaks.mean(axis=0) + ordinary_reach(len(peaks)) * spread), signs.quantiles[:, MIDDLE]
    parts = np.array_split(np.argsort(medians), 2**_BANDS // 2)  # then joined so that bands double in size
    bands = [np.concatenate(parts[2**band // 2 : 2**band]) for band in range(_BANDS)]
    offset = LOG_OFFSET * chains.typical_life
    longest = chains.typical_life * np.exp(chains.life_spread * np.maximum(SCORES, _LONG_LIFE))
    fitted = LifeCalibration(
        np.array([np.median(medians[band]) for band in bands]), np.ones((2, _BANDS)), limits, offset, longest
    )
    tail = _TAIL / (1 + (_TAIL_CAUTION / failures) ** 2)
    for _ in range(_ROUNDS):
        shaped = fitted.reshaped(signs.quantiles, mean, horizon)
        median = shaped[:, MIDDLE] + offset
        for side, (level, sign) in enumerate([(_TAIL, -1), (1 - _TAIL, 1)]):
            reached = sign * np.log((quantile(shaped, level) + offset) / median)
            needed = sign * np.log((left + offset) / median) / np.maximum(reached, TINY)
            fitted.stretches[side] *= [np.quantile(needed[band], 1 - tail) for band in bands]
        fitted.stretches = fitted.stretches.clip(_LEAST_STRETCH + _STRETCH_CAUTION / failures, _MOST_STRETCH)
    return fitted
