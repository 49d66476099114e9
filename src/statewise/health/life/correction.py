"""A ridge regression on random features that predicts the error of the chains' mean."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats

from statewise.health.life.chains import WearChains
from statewise.health.life.conditions import TINY
from statewise.health.life.quantiles import MIDDLE, WEIGHTS, capped_mean
from statewise.health.life.tracking import Signs
from statewise.storage import Stored
from statewise.validation import Shapes

LOG_OFFSET = 0.05  # of the typical life, added to rows left before taking logarithms
GAIN_NEEDED = 1.0  # standard errors, over units, by which a refinement must beat what it replaces
_FEATURES = 300
_PENALTIES = 10.0 ** np.arange(-2, 3, 0.5)


@dataclass(eq=False)
class LifeCorrection(Stored, tag="LifeCorrection"):
    """One layer of fixed tanh features, and learned weights for them."""

    centre: np.ndarray  # (inputs,)
    hidden: np.ndarray  # (inputs, features), scaling included
    bias: np.ndarray  # (features,)
    output: np.ndarray  # (features,)

    def features(self, inputs: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """What `output` weighs."""
        return np.asarray(np.tanh((inputs - self.centre) @ self.hidden + self.bias) * factor[:, None])

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        self.centre = shapes.check("centre", self.centre, "inputs")
        self.hidden = shapes.check("hidden", self.hidden, "inputs", "features")
        self.bias = shapes.check("bias", self.bias, "features")
        self.output = shapes.check("output", self.output, "features")


def correction_inputs(signs: Signs, chains: WearChains, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    """The regression's inputs, and a factor that keeps it quiet where the chains are sure."""
    mean, typical_life, weights = capped_mean(signs.quantiles, horizon), chains.typical_life, chains.directions.weights
    log_median = np.log(signs.quantiles[:, MIDDLE] + LOG_OFFSET * typical_life)
    spread = np.sqrt((np.minimum(signs.quantiles, horizon) - mean[:, None]) ** 2 @ WEIGHTS)
    inputs = np.column_stack(
        [*(signs.trends @ weights).swapaxes(0, 1), signs.baseline @ weights, signs.age, mean, log_median]
    )
    return inputs, np.sqrt(spread / min(horizon, typical_life))


def fit_correction(
    inputs: np.ndarray,
    factor: np.ndarray,
    errors: np.ndarray,
    unit: np.ndarray,
    fold: np.ndarray,
    rng: np.random.Generator,
) -> tuple[LifeCorrection | None, np.ndarray]:
    """The correction, if leaving units out shows a gain, and what it adds to each row when that row is left out."""
    scale = np.maximum(inputs.std(axis=0), TINY) * np.sqrt(inputs.shape[1])
    hidden = rng.normal(size=(inputs.shape[1], _FEATURES)) / scale[:, None]
    silent = LifeCorrection(inputs.mean(axis=0), hidden, rng.normal(size=_FEATURES), np.zeros(_FEATURES))
    design = silent.features(inputs, factor)
    gram, moment = design.T @ design, design.T @ errors
    penalties = _PENALTIES * _FEATURES * np.mean(factor**2) + TINY
    held_out = np.zeros((len(errors), len(penalties)))
    for left_out in np.unique(fold):
        own = design[fold == left_out]
        values, vectors = linalg.eigh(gram - own.T @ own)
        rotated = vectors.T @ (moment - own.T @ errors[fold == left_out])
        held_out[fold == left_out] = own @ (vectors @ (rotated[:, None] / (values[:, None] + penalties)))
    best = ((errors[:, None] - held_out) ** 2).sum(axis=0).argmin()
    gains = np.bincount(unit, errors**2 - (errors - held_out[:, best]) ** 2)
    if gains.mean() <= GAIN_NEEDED * stats.sem(gains):
        return None, np.zeros(len(errors))
    output = np.linalg.solve(gram + penalties[best] * np.eye(_FEATURES), moment)
    return replace(silent, output=output), held_out[:, best]
