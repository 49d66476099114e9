"""Checks on a window of surprises: their likelihood, and each sensor's shift, spread and dynamics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.health.monitor.tails import independent_samples, tail_limit
from statewise.health.monitor.tracks import VARIANCE_FLOOR, WINDOW, Tracks
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

# Each check's part of the false-alarm rate. With those of the readings they pass 1 a little, as the checks overlap.
BEHAVIOUR_CHECKS = {"likelihood": 0.4, "shift": 0.15, "spread": 0.15, "dynamics": 0.15}
_SOFT_CLIP = 3.0  # deviations past which a row counts logarithmically, so that one spike is no alarm
_DEVIATION_PER_MEAN_DISTANCE = np.sqrt(np.pi / 2)
_WANDERING_VARIANCE = 0.5  # added to a window's, once a wanderer has had the record's length to reach unseen levels


@dataclass(eq=False)
class BehaviourChecks(Stored, tag="BehaviourChecks"):
    """What held-out blocks say of healthy windows, for M modelled sensors."""

    surprise_centre: np.ndarray  # (1 + M,)
    surprise_scale: np.ndarray
    evidence_centre: np.ndarray  # (1 + 3M,)
    window_scale: np.ndarray
    typical: np.ndarray  # for each check
    limits: np.ndarray
    widening: float  # how many times wider the likelihood's limit is than with its tail known
    samples: float  # independent windows behind that limit

    @classmethod
    def learn(cls, surprises: np.ndarray, tracks: Tracks, blocks: np.ndarray, rate: float) -> Self:
        """Calibrate on each row's surprises under a model that never saw its block."""
        centre = np.zeros(surprises.shape[1])
        if not np.isnan(surprises[:, 0]).all():
            centre[0] = np.nanmedian(surprises[:, 0])
        scale = _DEVIATION_PER_MEAN_DISTANCE * _observed_mean(np.abs(surprises - centre))
        scale[scale < np.sqrt(VARIANCE_FLOOR)] = 1
        evidence = _evidence((surprises - centre) / scale, tracks, None)
        evidence_centre = _observed_mean(evidence)
        # Dependence between rows is hard to measure on a short record, so it may only widen the scale.
        floor = np.maximum(_observed_mean((evidence - evidence_centre) ** 2), VARIANCE_FLOOR) / WINDOW
        windows = tracks.whole_windows(np.nan_to_num(evidence - evidence_centre))
        window_scale = np.sqrt(np.maximum((windows**2).mean(axis=0), floor))
        # A sensor's scale comes from the other blocks, or its worst window would excuse itself.
        standardised, middles = windows / window_scale, blocks[np.flatnonzero(tracks.ages >= WINDOW - 1) - WINDOW // 2]
        for block in np.unique(middles) if np.ptp(middles) else ():
            others = np.maximum((windows[middles != block] ** 2).mean(axis=0), floor)
            standardised[middles == block, 1:] = (windows[middles == block] / np.sqrt(others))[:, 1:]
        worst = np.column_stack([check.max(axis=1, initial=-np.inf) for check in _by_check(standardised)])
        worst[np.isinf(worst)] = 0  # no sensor varies
        typical, samples = np.median(worst, axis=0), independent_samples(worst)
        rates = [rate * share for share in BEHAVIOUR_CHECKS.values()]
        # Without a healthy spread to measure, fall back on one deviation.
        limits, known = (
            np.where(limit > typical, limit, typical + 1)
            for limit in np.transpose(list(map(tail_limit, worst.T, samples, rates)))
        )
        widening = float(((limits - typical) / (known - typical))[0])
        return cls(centre, scale, evidence_centre, window_scale, typical, limits, widening, float(samples[0]))

    def blank(self, machines: int) -> dict[str, np.ndarray]:
        """The memory of new machines. Rows before their start count as typical."""
        return {
            "residuals": np.full((machines, len(self.surprise_centre) - 1), np.nan),
            "evidence": np.zeros((machines, WINDOW, len(self.window_scale))),
        }

    def scores(
        self, surprises: np.ndarray, tracks: Tracks, memory: dict[str, np.ndarray], strayed: np.ndarray
    ) -> list[np.ndarray]:
        """Likelihood (rows, 1), then the other checks, (rows, M) each. `strayed` runs from 0 to 1 for a wanderer."""
        evidence = _evidence((surprises - self.surprise_centre) / self.surprise_scale, tracks, memory["residuals"])
        windows = tracks.means(np.nan_to_num(evidence - self.evidence_centre), memory["evidence"]) / self.window_scale
        overall = strayed.sum(axis=1, keepdims=True) / max(strayed.shape[1], 1)
        windows /= np.sqrt(1 + _WANDERING_VARIANCE * np.hstack([overall, strayed, strayed, strayed]))
        return [
            np.maximum(check - typical, 0) / (limit - typical)
            for check, typical, limit in zip(_by_check(windows), self.typical, self.limits, strict=True)
        ]

    def _check_restored(self) -> None:
        shapes = Shapes(evidence=3 * len(self.surprise_centre) - 2, checks=len(BEHAVIOUR_CHECKS))
        shapes.check("surprise centre", self.surprise_centre, "surprises")
        shapes.check("evidence centre", self.evidence_centre, "evidence")
        require_positive("surprise scale", shapes.check("surprise scale", self.surprise_scale, "surprises"))
        require_positive("window scale", shapes.check("window scale", self.window_scale, "evidence"))
        margins = shapes.check("limits", self.limits, "checks") - shapes.check("typical", self.typical, "checks")
        require_positive("the margin of the limits", margins)


def _observed_mean(values: np.ndarray) -> np.ndarray:
    """Column means that skip NaN, and are 0 for an empty column."""
    return np.asarray(np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))


def _evidence(standardised: np.ndarray, tracks: Tracks, last: np.ndarray | None) -> np.ndarray:
    """(rows, 1 + 3M): the softened surprise, the residuals, their sizes, and their products with the row before."""
    softened = _SOFT_CLIP * np.arcsinh(standardised / _SOFT_CLIP)
    products = softened[:, 1:] * tracks.before(softened[:, 1:], last)
    # The signed root has light tails, which a product has not.
    return np.hstack([softened, np.abs(softened[:, 1:]), np.sign(products) * np.sqrt(np.abs(products))])


def _by_check(windows: np.ndarray) -> list[np.ndarray]:
    sensors = windows.shape[1] // 3
    return [windows[:, :1], *(np.abs(windows[:, 1 + kind * sensors : 1 + (kind + 1) * sensors]) for kind in range(3))]
