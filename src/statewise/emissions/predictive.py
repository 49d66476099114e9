"""Predictive distributions: the rows of a forecast, given the forecast of the states."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from statewise.emissions.base import Emission
from statewise.emissions.columns import input_columns, sample_rows
from statewise.errors import InputError

DRAWS = 20_000  # puts a 5% quantile within about 0.015 deviations


class StateForecast(Protocol):
    """The chain after the last row. Engine states include a chain's hidden ones, such as the age of a stay."""

    steps: int
    probabilities: np.ndarray  # (sequences, steps, states of the emission)
    first: np.ndarray  # (sequences, engine states) probabilities at the first step
    shown: np.ndarray  # (engine states,) the emission's state for each

    def advance(self, step: int, masses: np.ndarray) -> np.ndarray:
        """Carry whatever each engine state holds (the first axis) from this step to the next."""

    def draw(self, sequence: int, draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """For each step, the emission's state on each of so many random paths."""


class Predictive:
    """The distribution of the rows of a forecast.

    Attributes
    ----------
    mean, variance : ndarray of shape (sequences, steps, columns), or None
    symbol_probabilities : ndarray of shape (sequences, steps, symbols), or None
    """

    mean: np.ndarray | None = None
    variance: np.ndarray | None = None
    symbol_probabilities: np.ndarray | None = None

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """(levels, steps, columns) quantiles of the rows after one sequence."""
        raise NotImplementedError


class MixturePredictive(Predictive):
    """For states that ignore earlier rows, each step is a mixture of the states. Quantiles come from samples.

    Parameters
    ----------
    emission : Emission
    probabilities : ndarray of shape (sequences, steps, states)
    """

    mean: np.ndarray

    def __init__(self, emission: Emission, probabilities: np.ndarray) -> None:
        self.emission, self.probabilities = emission, probabilities
        if emission.history or (moments := emission.moments() or simulated_moments(emission)) is None:
            kind = "look back at earlier rows" if emission.history else "emit words"
            raise InputError(f"{type(emission).__name__} states that {kind} cannot be forecast")
        means, variances = moments
        self.mean = probabilities @ means
        self.variance = np.zeros(self.mean.shape)
        for state in range(len(means)):  # about each step's own mean, so that offsets cost no digits
            weights = probabilities[..., state, None]
            self.variance += weights * np.where(weights > 0, variances[state] + (means[state] - self.mean) ** 2, 0.0)

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """(levels, steps, columns) quantiles, from a seeded sample of each state."""
        draws, found = _draws(self.emission), np.full((len(levels), *self.mean.shape[1:]), np.nan)
        for column in np.flatnonzero(~np.isnan(self.mean[sequence, 0])):
            ranked = np.sort(draws[:, :, column].astype(float))
            found[:, :, column] = _sampled_quantiles(self.probabilities[sequence], ranked, levels)
        return found


class PartsPredictive(Predictive):
    """The forecasts of groups of columns, each with its positions, as one of this (sequences, steps, columns) shape."""

    mean: np.ndarray
    variance: np.ndarray

    def __init__(self, parts: list[tuple[Predictive, list[int]]], shape: tuple[int, ...]) -> None:
        self.parts = [(part, places) for part, places in parts if part.mean is not None]
        self.mean, self.variance = np.full((2, *shape), np.nan)
        for part, places in self.parts:
            self.mean[..., places], self.variance[..., places] = part.mean, part.variance

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """(levels, steps, columns) quantiles, with NaN in a column that has no mean."""
        found = np.full((len(levels), *self.mean.shape[1:]), np.nan)
        for part, places in self.parts:
            found[..., places] = part.quantiles(sequence, levels)
        return found


def simulated_moments(emission: Emission) -> tuple[np.ndarray, np.ndarray] | None:
    """Each state's mean and variance in a seeded sample; None if it has lags, inputs or words."""
    if emission.history or input_columns(emission) or (draws := _draws(emission)).dtype.kind in "OU":
        return None
    return draws.mean(axis=1), draws.var(axis=1)


def _draws(emission: Emission) -> np.ndarray:
    states = emission.n_states or 0
    rows = sample_rows(emission, np.repeat(np.arange(states), DRAWS), np.random.default_rng(0), None)
    return np.asarray(rows).reshape(states, DRAWS, -1)


def _sampled_quantiles(weights: np.ndarray, ranked: np.ndarray, levels: np.ndarray) -> np.ndarray:
    values = np.unique(ranked)
    low, high = np.zeros((len(levels), len(weights)), int), np.full((len(levels), len(weights)), len(values) - 1)
    for _ in range(len(values).bit_length()):
        middle = (low + high) // 2
        counts = np.array([np.searchsorted(own, values[middle], side="right") for own in ranked])
        below = np.einsum("tk,kqt->qt", weights, counts / DRAWS) < levels[:, None]
        low, high = np.where(below, np.minimum(middle + 1, high), low), np.where(below, high, middle)
    return np.asarray(values[high])
