"""One-step residuals of any states whose distribution function is known."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import special, stats

from statewise.emissions.optional import Residuals

Tails: TypeAlias = tuple[np.ndarray, np.ndarray | float, np.ndarray]  # the chance of less, of the same, and of more

_SMALLEST = 1e-300  # a probability; keeps a pseudo-residual finite, at about 37 deviations
_SEED = 0x5EED_2B1D  # an unusual one, so that the draws owe nothing to those that simulated the data


def normal_scores(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The normal quantile with these two tail areas, from whichever has more digits."""
    return np.asarray(special.ndtri(np.maximum(np.minimum(below, above), _SMALLEST)) * np.sign(above - below))


def tails_of(family: stats.rv_continuous | stats.rv_discrete, x: np.ndarray, *shapes: np.ndarray) -> Tails:
    """The tails at `x` of one of SciPy's distributions."""
    if isinstance(family, stats.rv_discrete):
        return family.cdf(x - 1, *shapes), family.pmf(x, *shapes), family.sf(x, *shapes)
    return family.cdf(x, *shapes), 0.0, family.sf(x, *shapes)


def mixed_residuals(errors: np.ndarray, predicted: np.ndarray, tails: Callable[[int], Tails]) -> Residuals:
    """Residuals from each state's (rows, columns) `tails`, mixed by the (rows, states) `predicted` probabilities.

    A value that has a probability of its own takes a seeded random place within it (Dunn and Smyth's randomised quantile
    residual), so that discrete data too gives standard normal residuals under the right model.
    """
    place, (below, above) = np.random.default_rng(_SEED).random(errors.shape), np.zeros((2, *errors.shape))
    for state, weights in enumerate(predicted.T[:, :, None]):
        less, same, more = tails(state)
        below += weights * (less + place * same)
        above += weights * (more + (1 - place) * same)
    return Residuals(errors, normal_scores(below, above))


def symbol_tails(probabilities: np.ndarray, places: np.ndarray, rows: np.ndarray | int = 0) -> Tails:
    """The tails, as columns, of symbols at these `places` under those `rows` of a table; NaN for a negative place."""
    running = probabilities.cumsum(axis=1)
    same = np.where(places >= 0, probabilities[rows, np.maximum(places, 0)], np.nan)
    through = running[rows, np.maximum(places, 0)]
    return (through - same)[:, None], same[:, None], (running[rows, -1] - through)[:, None]


def spread_residuals(found: Residuals, places: list[int], width: int) -> Residuals:
    """The residuals of some columns among `width`, with NaN in the others."""
    table = np.full((2, len(found.pseudo), width), np.nan)
    table[:, :, places] = found
    return Residuals(*table)
