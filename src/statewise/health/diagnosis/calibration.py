"""What held-out windows say of the faults' models: the window to use, and how sure to be."""

from dataclasses import dataclass

import numpy as np

from statewise.classify.calibration import posterior
from statewise.errors import InputError
from statewise.health.diagnosis.confidence import held_out_temperature
from statewise.health.diagnosis.models import WINDOWS, Fault, Recipe, Scores, error_rate, held_out
from statewise.health.diagnosis.recordings import FOLDS, Excerpts
from statewise.hmm import HMM
from statewise.storage import Stored
from statewise.validation import require_positive

_NEGLIGIBLE_ERROR = 0.005  # a longer window must gain more than this to be worth the wait


@dataclass(eq=False)
class FaultCalibration(Stored, tag="FaultCalibration"):
    """How well the models name windows of the chosen length."""

    window: int
    accuracy: float
    temperature: float
    rows: float  # scored in a typical held-out window

    def log_probabilities(self, scores: Scores) -> np.ndarray:
        """A recording's windows share its quirks, so together they are no surer than a typical one."""
        worth = np.minimum(self.rows / np.maximum(scores.rows, 1), 1)[:, None]
        return posterior(scores.likelihoods * worth, scores.rows, self.temperature, 0.0)

    def _check_restored(self) -> None:
        require_positive("the library's calibration", np.array([self.window, self.rows, self.temperature]))


def calibrate(
    recipe: Recipe, folds: dict[Fault, list[HMM]], faults: dict[Fault, Excerpts], window: int | None
) -> FaultCalibration:
    """Calibrate on windows that were held out."""
    window = window or _best_window(recipe, folds, faults)
    scores, truth = held_out(recipe, folds, faults, window)
    if len(truth) < FOLDS:
        raise InputError(
            f"too little of the recordings can be scored: they are flat, or too short for {recipe.lags} lags"
        )
    temperature = held_out_temperature(scores.likelihoods, truth)
    return FaultCalibration(window, 1 - error_rate(scores, truth), temperature, float(np.median(scores.rows)))


def _best_window(recipe: Recipe, folds: dict[Fault, list[HMM]], faults: dict[Fault, Excerpts]) -> int:
    """One size above the shortest that does as well as any, since new recordings differ more than held-out ones."""
    longest = min(each.split(fold)[1].lengths.max() for each in faults.values() for fold in range(FOLDS))
    windows = [window for window in WINDOWS[recipe.vibration] if 2 * recipe.lags < window <= longest]
    if not windows:
        return max(int(longest), 2 * recipe.lags + 1)
    errors = np.array([error_rate(*held_out(recipe, folds, faults, window)) for window in windows])
    return windows[min(int(np.argmax(errors <= errors.min() + _NEGLIGIBLE_ERROR)) + 1, len(windows) - 1)]
