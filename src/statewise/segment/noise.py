"""How much a path's states explain, if the noise may be of any colour.

The noise is described by its Haar wavelet covariance in each octave, from one window to an eighth of the data. State
means are then estimated by generalised least squares. A drift is noise in the slow octaves, so slicing it gains nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter1d

_FLOOR = 0.1  # of a window's noise
_PSEUDO_COUNTS = 2  # wavelet coefficients' worth of prior on each octave's variance


class Octaves:
    """The Haar wavelet coefficients of slow features `y` (hops, directions), with `hops` in a window."""

    def __init__(self, y: np.ndarray, hops: int) -> None:
        self.hops, self.directions = hops, y.shape[1]
        self.blocks = hops * 2 ** np.arange(max(1, (len(y) // hops // 4).bit_length()))
        self.counts = len(y) / self.blocks / 2  # of independent coefficients
        self.coefficients = self._transform(y)

    def _transform(self, y: np.ndarray) -> list[np.ndarray]:
        sums, found = np.vstack([np.zeros(y.shape[1]), np.cumsum(y, axis=0)]), []
        for block in self.blocks.tolist():
            stride, starts = max(1, block // 4), len(sums) - 2 * block
            first, middle, last = (
                sums[(starts - 1) % stride // 2 + lag : starts + lag : stride] for lag in (0, block, 2 * block)
            )
            found.append((last - 2 * middle + first) / np.sqrt(2 * block * len(first)))
        return found

    def moments(self, path: np.ndarray, states: int) -> np.ndarray:
        """(octaves, directions + states, the same): second moments of the features and the states' indicators."""
        indicators = self._transform(uniform_filter1d(np.eye(states)[path], self.hops, axis=0))
        both = map(np.hstack, zip(self.coefficients, indicators, strict=True))
        return np.array([each.T @ each for each in both])


@dataclass(frozen=True)
class NoiseFit:
    """The noise that a path's states leave, and how far apart the states are in view of it."""

    log_volumes: np.ndarray  # (octaves,): the log-determinant of the noise covariance
    log_likelihood: float
    contrasts: np.ndarray  # (states, states): Wald's statistic for equal means; infinite on the diagonal

    @classmethod
    def of(cls, octaves: Octaves, moments: np.ndarray, means: np.ndarray) -> Self:
        """The noise around these plain means, then the best means for that noise, then the noise around those."""
        width, states, counts = octaves.directions, len(means), octaves.counts
        identity, contrasts = np.eye(width), np.zeros((states, states))

        def covariances(means: np.ndarray) -> np.ndarray:
            residual = np.vstack([identity, -means])
            return np.asarray(residual.T @ moments @ residual + _FLOOR * octaves.hops * identity)

        if states > 1:
            axes, variances = _spectra(covariances(means), counts)
            weights = counts[:, None] / variances  # (octaves, directions)
            precisions = (weights.T @ moments[:, width:, width:].reshape(len(counts), -1)).reshape(
                width, states, states
            )
            pin = (
                np.trace(precisions, axis1=1, axis2=2)[:, None, None] / states**2 + 1e-9
            )  # wavelets see no common offset
            errors = np.linalg.inv(precisions + pin * (1 + 1e-9 * np.eye(states)))
            along = errors @ np.einsum("okd,od->dk", moments[:, width:, :width] @ axes, weights)[..., None]
            means, own = np.linalg.solve(axes.T, along[..., 0]).T, np.diagonal(errors, axis1=1, axis2=2)[..., None]
            contrasts = ((along - along.mT) ** 2 / (own + own.mT - 2 * errors + np.eye(states))).sum(axis=0)
        np.fill_diagonal(contrasts, np.inf)
        scatters = _PSEUDO_COUNTS * octaves.hops * identity + counts[:, None, None] * covariances(means)
        volumes = np.linalg.slogdet(scatters)[1]
        return cls(volumes, float(-(counts + _PSEUDO_COUNTS) @ volumes / 2), contrasts)


def _spectra(covariances: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes that separate drifting from steady noise, and the variance along each in each octave, which never falls."""
    fast = max(1, len(counts) // 3)
    axes = eigh(covariances[fast:].sum(axis=0), covariances[:fast].sum(axis=0), check_finite=False)[1]
    variances = (axes * (covariances @ axes)).sum(axis=1)
    for octave in range(1, len(counts)):
        before, trust = variances[octave - 1], counts[octave] / (counts[octave] + _PSEUDO_COUNTS)
        variances[octave] = before + trust * np.maximum(variances[octave] - before, 0)
    return axes, variances
