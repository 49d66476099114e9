"""What held-out windows say of a whole library: the window to use, how sure to be, and when to answer "unknown"."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.classify.calibration import best_temperature, novelty_limit, posterior
from statewise.errors import InputError
from statewise.health.diagnosis.models import WINDOWS, Recipe, Scores, error_rate, held_out
from statewise.health.diagnosis.recordings import FOLDS, Excerpts
from statewise.hmm import HMM
from statewise.storage import Stored

_NEGLIGIBLE_ERROR = 0.005  # a longer window must gain more than this to be worth the wait
_LEAST_SPREAD = 1e-3  # nats a row


@dataclass(eq=False)
class FaultCalibration(Stored, tag="FaultCalibration"):
    """`typical` and `spreads` describe the misfit of each fault's own held-out windows."""

    window: int
    accuracy: float
    temperature: float
    rows: float  # scored in a typical held-out window
    typical: np.ndarray
    spreads: np.ndarray
    limit: float  # in spreads

    def log_probabilities(self, scores: Scores) -> np.ndarray:
        """A recording's windows share its quirks, so together they are no surer than a typical one."""
        worth = np.minimum(self.rows / np.maximum(scores.rows, 1), 1)[:, None]
        return posterior(scores.likelihoods * worth, scores.rows, self.temperature, 0.0)

    def novelties(self, scores: Scores) -> np.ndarray:
        """How unlike its best fault each window is, where 1 is the limit. A short one is allowed its greater noise."""
        best, noise = scores.likelihoods.argmax(axis=1), np.sqrt(np.maximum(self.rows / np.maximum(scores.rows, 1), 1))
        return np.asarray((scores.misfits - self.typical[best]) / (self.spreads[best] * noise * self.limit))


def calibrate(
    recipe: Recipe, folds: dict[Any, list[HMM]], faults: dict[Any, Excerpts], window: int | None, rate: float
) -> FaultCalibration:
    """Calibrate on windows that were held out. `rate` of those would be called unknown."""
    window = window or _best_window(recipe, folds, faults)
    scores, truth = held_out(recipe, folds, faults, window, baselines=True)
    if len(truth) < FOLDS:
        raise InputError(
            f"too little of the recordings can be scored: they are flat, or too short for {recipe.lags} lags"
        )
    misfits = (scores.baselines - scores.likelihoods[np.arange(len(truth)), truth]) / scores.rows
    own = [misfits[truth == place] if (truth == place).any() else misfits for place in range(len(faults))]
    typical = np.array([np.median(each) for each in own])
    spreads = np.array([np.abs(each - centre).mean() for each, centre in zip(own, typical, strict=True)])
    # A few windows understate a fault's spread, so none is taken for steadier than the library's middle one.
    spreads = np.maximum(spreads, max(np.median(spreads), _LEAST_SPREAD))
    temperature, _ = best_temperature(scores.likelihoods, np.ones(len(truth)), truth)
    limit = max(novelty_limit((misfits - typical[truth]) / spreads[truth], rate), 1.0)
    rows = float(np.median(scores.rows))
    return FaultCalibration(window, 1 - error_rate(scores, truth), temperature, rows, typical, spreads, limit)


def _best_window(recipe: Recipe, folds: dict[Any, list[HMM]], faults: dict[Any, Excerpts]) -> int:
    """One size above the shortest that does as well as any, since new recordings differ more than held-out ones."""
    longest = min(each.split(fold)[1].lengths.max() for each in faults.values() for fold in range(FOLDS))
    windows = [window for window in WINDOWS[recipe.vibration] if 2 * recipe.lags < window <= longest]
    if not windows:
        return max(int(longest), 2 * recipe.lags + 1)
    errors = np.array([error_rate(*held_out(recipe, folds, faults, window)) for window in windows])
    return windows[min(int(np.argmax(errors <= errors.min() + _NEGLIGIBLE_ERROR)) + 1, len(windows) - 1)]
