"""How much a path's states explain, if the noise may be of any colour.

The noise is described by its Haar wavelet covariance in each octave, from one window to an eighth of the data. State
means are then estimated by generalised least squares. A drift is noise in the slow octaves, so slicing it gains nothing.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter1d

from statewise.segment.kernels import haar

_FLOOR = 0.1  # of a window's noise
_PSEUDO_COUNTS = 2  # wavelet coefficients' worth of prior on each octave's variance


class Octaves:
    """The Haar wavelet coefficients of slow features `y` (hops, directions), with `hops` in a window, and of
    paths with up to `most` states.
    """

    def __init__(self, y: np.ndarray, hops: int, most: int) -> None:
        self.hops, self.directions = hops, y.shape[1]
        self.blocks = hops * 2 ** np.arange(max(1, (len(y) // hops // 4).bit_length()))
        self.counts = len(y) / self.blocks / 2  # of independent coefficients
        firsts = []  # of each coefficient's two blocks; the coefficients overlap, and are centred in the data
        for block in self.blocks.tolist():
            stride, room = max(1, block // 4), len(y) - 2 * block
            firsts.append(np.arange(room % stride // 2, room + 1, stride))
        sizes = np.array([len(each) for each in firsts])
        self._edges = np.cumsum([0, *sizes]).tolist()
        self._spans = np.column_stack([np.concatenate(firsts), self.blocks.repeat(sizes)])
        self._divisors = (2 * self.blocks * sizes)[:, None, None]
        self._coefficients = np.empty((len(self._spans), self.directions + most))
        haar(y, self._spans, np.zeros((len(y) + 1, self.directions)), self._coefficients, 0)

    def moments(self, path: np.ndarray, states: int) -> np.ndarray:
        """(octaves, directions + states, the same): second moments of the features and the states' indicators."""
        indicators = uniform_filter1d(np.eye(states).take(path, axis=0), self.hops, axis=0)
        haar(indicators, self._spans, np.zeros((len(path) + 1, states)), self._coefficients, self.directions)
        octaves = (self._coefficients[start:end, : self.directions + states] for start, end in pairwise(self._edges))
        return np.asarray(np.array([each.T @ each for each in octaves]) / self._divisors)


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
