"""The autocorrelation of a series, and the rhythm that it shows."""

from typing import NamedTuple

import numpy as np
from scipy import fft

_FEWEST_REPEATS = 3
_NEAR_THE_PEAK = 0.85  # multiples of the period are about as high as the period itself


class Rhythm(NamedTuple):
    period: int  # in rows
    strength: float  # the autocovariance at that lag, for each column; 0 if there is no rhythm


def rhythm_of(x: np.ndarray) -> Rhythm:
    """The rhythm of centred columns `x` (rows, columns): their autocovariance's peak, after it has first fallen below 0."""
    size = fft.next_fast_len(len(x) + len(x) // _FEWEST_REPEATS, real=True)
    spectra = fft.rfft(x, size, axis=0)
    covariances = (
        fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=1), size)[: len(x) // _FEWEST_REPEATS + 1] / x.size
    )
    covariances[np.minimum.accumulate(covariances) >= 0] = 0
    if (strength := float(covariances.max())) <= 0:
        return Rhythm(0, 0.0)
    first = int(np.argmax(covariances >= _NEAR_THE_PEAK * strength))
    return Rhythm(first + int(covariances[first : first + first // 2 + 1].argmax()), strength)
