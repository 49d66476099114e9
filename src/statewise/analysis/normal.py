"""Tail areas of the normal distribution, to about 13 digits, in a loop that compiles to vector instructions."""

from typing import Any

import numpy as np
from scipy import special

from statewise.engine.compiler import kernel
from statewise.engine.kernels.functions import exp
from statewise.engine.kernels.lanes import polynomial

_KNEE = 4.0  # deviations; mapped to the middle of the polynomial's range


def _smooth_part(place: Any) -> Any:
    """The tail beyond z, times (z + knee) × e^(z² / 2), where place = (z − knee) / (z + knee)."""
    z = _KNEE * (1 + place) / (1 - place)
    return special.erfcx(z / np.sqrt(2)) * (z + _KNEE) / 2


_SERIES = tuple(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(_smooth_part, 21)).tolist())


@kernel
def add_tails(misses: np.ndarray, weights: np.ndarray, scales: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums` the weighted `misses` (columns, rows), the chance of less, and that of more, each to full digits."""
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
