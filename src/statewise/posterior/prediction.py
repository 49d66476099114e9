"""Forecasts that carry the uncertainty about the parameters: each draw simulates the future from its own last state."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from statewise.errors import InputError
from statewise.learn.batch import Parameters
from statewise.limits import check_memory
from statewise.posterior.gibbs import Gibbs, Target


def tails_of(level: float) -> tuple[float, float]:
    """The quantiles at the ends of a central interval."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    return (1 - level) / 2, (1 + level) / 2


@dataclass(frozen=True)
class PosteriorForecast:
    """`probabilities` is (steps, states). `samples` has a future for each draw: (draws, steps, columns), or symbols."""

    probabilities: np.ndarray
    samples: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """(steps, columns)."""
        return np.asarray(self._numbers().mean(axis=0))

    @property
    def variance(self) -> np.ndarray:
        """(steps, columns)."""
        return np.asarray(self._numbers().var(axis=0))

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends, each (steps, columns)."""
        low, high = np.quantile(self._numbers(), tails_of(level), axis=0, method="inverted_cdf")
        return low, high

    def _numbers(self) -> np.ndarray:
        if self.samples.ndim == 2:
            raise InputError("symbols have no mean, variance or interval: use the forecast's samples")
        return self.samples


class Endings:
    """Each draw's state at the last row of each sequence that it knows the lags of, and those of the lags that it drew."""

    def __init__(self, target: Target, shape: tuple[int, int]) -> None:
        data, lags = target.batch.data, target.parameters.emission.history
        self.data, self.lags, self.unseen = data, lags, np.zeros(len(data), np.int64)
        self.conjugate, self.cells = target.conjugate, np.empty(0, np.int64)
        if lags and target.gaps is not None:
            self.unseen = np.add.reduceat(target.gaps.idle.astype(np.int64), data.offsets[:-1])
            rows = target.gaps.cells // data.values.shape[1]
            ends = (data.offsets[1:] - self.unseen)[np.searchsorted(data.offsets, rows, side="right") - 1]
            self.cells = target.gaps.cells[rows >= ends - lags]
        self.rows = data.offsets[1:] - 1 - self.unseen
        check_memory(shape[0] * shape[1] * (2 * len(data) + 8 * len(self.cells)), "keeping each draw's last states")
        self.states, self.drawn = np.empty((*shape, len(data)), np.int16), np.empty((*shape, len(self.cells)))

    def note(self, place: tuple[int, int], gibbs: Gibbs, names: np.ndarray) -> None:
        """Keep what a forecast needs of one draw."""
        self.states[place] = names[gibbs.path[self.rows]]
        if len(self.cells):
            self.drawn[place] = gibbs.completed.values.reshape(-1)[self.cells]

    def history(self, sequence: int) -> np.ndarray:
        """(draws, lags × columns): the rows up to the one whose state is kept."""
        if self.data.lengths[sequence] < self.lags:
            raise InputError(f"sequence {sequence} is shorter than the {self.lags} lags that a forecast needs")
        width, end = self.data.values.shape[1], self.rows[sequence] + 1
        history = np.tile(self.data.values[end - self.lags : end].reshape(-1), (self.states[..., 0].size, 1))
        places = self.cells - width * (end - self.lags)
        inside = (places >= 0) & (places < history.shape[1])
        history[:, places[inside]] = self.drawn[..., inside].reshape(len(history), inside.sum())
        return history


def simulate_futures(
    draws: list[Parameters], endings: Endings, sequence: int, steps: int, rng: np.random.Generator
) -> PosteriorForecast:
    """One future for each draw."""
    each, unseen = np.arange(len(draws)), int(endings.unseen[sequence])
    width = endings.data.values.shape[1]
    check_memory(24 * len(draws) * (steps + unseen) * width, f"a forecast of {steps:,} steps")
    transitions, states = np.array([draw.chain.transitions for draw in draws]), endings.states[..., sequence].ravel()
    paths, probabilities = np.empty((len(draws), unseen + steps), np.int64), []
    for step in range(unseen + steps):
        probabilities.append((chances := transitions[each, states]).mean(axis=0))
        running = chances.cumsum(axis=1)
        states = paths[:, step] = (running <= rng.random((len(draws), 1)) * running[:, -1:]).sum(axis=1)
    samples = endings.conjugate.futures([draw.emission for draw in draws], paths, endings.history(sequence), rng)
    return PosteriorForecast(np.array(probabilities[unseen:]), samples[:, unseen:])
