"""How far to soften log-likelihoods, so that the probabilities of faults can be believed."""

import numpy as np
from scipy.optimize import minimize_scalar

from statewise.classify.calibration import posterior

_HOTTEST = 16.0  # the largest log temperature that is tried


def held_out_temperature(likelihoods: np.ndarray, truth: np.ndarray) -> float:
    """The temperature of least log loss; if all n calls are right, one that leaves the closest a doubt of 1 / (n + 2).

    Only the closest call is charged that doubt, since one fault can be far plainer than the rest.
    """
    own = np.eye(likelihoods.shape[1], dtype=bool)[truth]
    margins = likelihoods[own] - np.where(own, -np.inf, likelihoods).max(axis=1)
    if not (usable := np.isfinite(margins)).any():
        return 1.0

    def loss(log_temperature: float) -> float:
        logs = posterior(likelihoods[usable], np.ones(usable.sum()), np.exp(log_temperature), 0.0)
        return float(-logs[own[usable]].mean())

    closest = margins[usable].min()
    if closest > 0:
        return float(max(closest / np.log(usable.sum() + 1), 1))
    return float(np.exp(minimize_scalar(loss, bounds=(0, _HOTTEST)).x))
