"""Forecast rows of emissions that do not look back: each step is a mixture of the states."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from statewise.emissions import Gaussian, GaussianMixture

DRAWS = 20_000  # puts a 5% quantile within about 0.015 deviations
_HALVINGS = 64  # leaves a bracket narrower than rounding


class Memoryless:
    """`probabilities` is (sequences, steps, states); `mean` and `variance` are (sequences, steps, columns)."""

    def __init__(self, emission: Any, probabilities: np.ndarray) -> None:
        self.emission, self.probabilities = emission, probabilities
        if (moments := emission.moments()) is None:
            draws = self._draws().astype(float)
            moments = draws.mean(axis=1), draws.var(axis=1)
        means, variances = moments
        self.mean = probabilities @ means
        self.variance = np.zeros(self.mean.shape)
        for state in range(len(means)):  # about each step's own mean, so that offsets cost no digits
            weights = probabilities[..., state, None]
            self.variance += weights * np.where(weights > 0, variances[state] + (means[state] - self.mean) ** 2, 0.0)

    def _draws(self) -> np.ndarray:
        states = self.probabilities.shape[2]
        rows = self.emission.sample_given(np.repeat(np.arange(states), DRAWS), np.random.default_rng(0), None)
        return np.asarray(rows).reshape(states, DRAWS, -1)

    def quantiles(self, sequence: int, shares: np.ndarray) -> np.ndarray:
        """(shares, steps, columns): exact for Gaussians and their mixtures, else from a sample of each state."""
        weights = self.probabilities[sequence]
        if isinstance(self.emission, GaussianMixture):
            weights = (weights[:, :, None] * self.emission.weights).reshape(len(weights), -1)
        if isinstance(self.emission, Gaussian | GaussianMixture):
            model = self.emission.linear()
            return _gaussian_quantiles(weights, model.intercepts, np.sqrt(model.variances), shares)
        draws, found = self._draws(), np.full((len(shares), *self.mean.shape[1:]), np.nan)
        for column in np.flatnonzero(~np.isnan(self.mean[sequence, 0])):
            found[:, :, column] = _sampled_quantiles(weights, np.sort(draws[:, :, column].astype(float)), shares)
        return found


def _gaussian_quantiles(
    weights: np.ndarray, means: np.ndarray, deviations: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    own = means + ndtri(shares)[:, None, None] * deviations  # the mixture's lies among these
    low, high = (np.repeat(end[:, None], len(weights), axis=1) for end in (own.min(axis=1), own.max(axis=1)))
    for _ in range(_HALVINGS):
        middle = 0.5 * (low + high)
        below = (
            np.einsum("tk,qtkd->qtd", weights, ndtr((middle[:, :, None] - means) / deviations)) < shares[:, None, None]
        )
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.asarray(high)


def _sampled_quantiles(weights: np.ndarray, ranked: np.ndarray, shares: np.ndarray) -> np.ndarray:
    values = np.unique(ranked)
    low, high = np.zeros((len(shares), len(weights)), int), np.full((len(shares), len(weights)), len(values) - 1)
    for _ in range(len(values).bit_length()):
        middle = (low + high) // 2
        counts = np.array([np.searchsorted(own, values[middle], side="right") for own in ranked])
        below = np.einsum("tk,kqt->qt", weights, counts / DRAWS) < shares[:, None]
        low, high = np.where(below, np.minimum(middle + 1, high), low), np.where(below, high, middle)
    return np.asarray(values[high])
