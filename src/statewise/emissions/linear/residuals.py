"""One-step residuals of a mixture of linear-Gaussian states."""

from typing import Any

import numpy as np
from scipy import special

from statewise.data import Sequences
from statewise.emissions.linear.model import Linear
from statewise.emissions.optional import Residuals
from statewise.emissions.residuals import normal_scores
from statewise.engine.compiler import kernel
from statewise.engine.kernels.functions import exp
from statewise.engine.kernels.lanes import polynomial
from statewise.engine.threads import map_in_threads

_KNEE = 4.0  # deviations; mapped to the middle of the polynomial's range


def _smooth_part(place: Any) -> Any:
    """The tail beyond z, times (z + knee) × e^(z² / 2), where place = (z − knee) / (z + knee)."""
    z = _KNEE * (1 + place) / (1 - place)
    return special.erfcx(z / np.sqrt(2)) * (z + _KNEE) / 2


_SERIES = tuple(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(_smooth_part, 21)).tolist())


@kernel
def _add_tails(misses: np.ndarray, weights: np.ndarray, scales: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums` the weighted `misses` (columns, rows), the chance of less, and that of more, each to 13 digits.

    A polynomial gives the normal tail areas, so that the loop compiles to vector instructions.
    """
    for column in range(len(misses)):
        errors, below, above = sums[0, column], sums[1, column], sums[2, column]
        own, scale = misses[column], scales[column]
        for row in range(len(own)):
            z = abs(own[row]) * scale
            inverse, root = 1 / (z + _KNEE), exp(z * z / -4)  # `exp` ends before the doubles do
            tail = root * root * inverse * polynomial(1 - 2 * _KNEE * inverse, _SERIES)
            errors[row] += weights[row] * own[row]
            below[row] += weights[row] * (tail if own[row] < 0 else 1 - tail)
            above[row] += weights[row] * (1 - tail if own[row] < 0 else tail)


def linear_residuals(model: Linear, data: Sequences, weights: np.ndarray, n_jobs: int | None) -> Residuals:
    """The residuals when each row is predicted by the Gaussians with these (rows, Gaussians) weights."""
    errors, below, above = sums = np.zeros((3, model.slopes.shape[1], data.n_rows))
    for weight, misses, scale in zip(
        np.ascontiguousarray(weights.T), model.errors(data), model.variances**-0.5, strict=True
    ):
        _add_tails(np.ascontiguousarray(misses.T), weight, scale, sums)
    pseudo = map_in_threads(lambda column: normal_scores(below[column], above[column]), range(len(errors)), n_jobs)
    return Residuals(errors.T, np.array(pseudo).T)
