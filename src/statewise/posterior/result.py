"""What `sample_posterior` returns: the draws, and forecasts that carry the uncertainty about the parameters."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.analysis.forecast import tails_of
from statewise.errors import InputError, import_extra
from statewise.hmm import HMM
from statewise.learn.batch import Batch, Parameters
from statewise.limits import check_memory
from statewise.posterior import diagnostics
from statewise.posterior.gibbs import Gibbs, Target
from statewise.validation import Seed, generator, require_choice, whole_number

if TYPE_CHECKING:
    import polars as pl
    from xarray import DataTree

_CHAIN_PARAMETERS = ("start", "transitions")
_SMOOTHED_DRAWS = 200  # each costs a pass over the data; so many place a 5% quantile to about 1.5%
_BLOCK = 2_000_000  # numbers that the diagnostics take at once
_MIXED_R_HAT, _MIXED_SIZE = 1.01, 100  # the size is per chain; both as Vehtari and others advise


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


def values_of(parameters: Parameters) -> dict[str, np.ndarray]:
    """Every parameter by name."""
    return {name: getattr(parameters.chain, name) for name in _CHAIN_PARAMETERS} | parameters.emission.given()


def with_values(parameters: Parameters, values: dict[str, np.ndarray]) -> Parameters:
    """A copy with some parameters changed."""
    of_chain: dict[str, Any] = {name: value for name, value in values.items() if name in _CHAIN_PARAMETERS}
    of_emission = {name: value for name, value in values.items() if name not in _CHAIN_PARAMETERS}
    return Parameters(replace(parameters.chain, **of_chain), parameters.emission.replace(**of_emission))


class Posterior:
    """Draws from a model's posterior. A state has the same name in every draw.

    `sample_posterior` makes it; do not call the constructor.

    Attributes
    ----------
    model : HMM
        With the posterior means as its parameters.
    draws : dict of str to ndarray
        Each free parameter by name, as (chains, draws, the parameter's own shape).
    scores : ndarray of shape (chains, draws)
        The log-likelihood that each sweep began with; drawn lags count as data.
    state_probabilities : ndarray of shape (rows, states), or a list of them
        Each row's share of the draws in each state, in the shape in which the data came.
    batch, endings
        The data and each draw's last states, which are kept privately for intervals and forecasts.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.repeat([2, 20], 100))
    >>> low, high = sw.sample_posterior(sw.HMM(2, sw.Poisson()), counts, draws=20, chains=2).interval("rates")
    >>> low.shape
    (2, 1)
    """

    def __init__(
        self,
        model: HMM,
        draws: dict[str, np.ndarray],
        scores: np.ndarray,
        state_probabilities: np.ndarray | list[np.ndarray],
        batch: Batch,
        endings: Endings,
    ) -> None:
        self.model, self.draws, self.scores, self.state_probabilities = model, draws, scores, state_probabilities
        self._batch, self._endings = batch, endings
        self._mean, self._states = model.view().parameters, model.view().states

    def __repr__(self) -> str:
        verdict = "mixed" if self.converged else "not yet mixed: take more draws"
        return f"<Posterior: {len(self.scores)} chains of {self.scores.shape[1]:,} draws, {verdict}>"

    def interval(self, name: str, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """A parameter's central credible interval.

        Parameters
        ----------
        name : str
            A key of `draws`.
        level : float
            The probability that the interval covers.

        Returns
        -------
        low, high : ndarray
            Each in the parameter's shape.
        """
        require_choice("the free parameter", name, self.draws)
        low, high = np.quantile(self.draws[name], tails_of(level), axis=(0, 1))
        return low, high

    def state_interval(self, level: float = 0.9) -> tuple[np.ndarray | list[np.ndarray], np.ndarray | list[np.ndarray]]:
        """How low and how high each row's smoothed probabilities go as the parameters vary, over up to 200 draws.

        Parameters
        ----------
        level : float
            The probability that the interval covers.

        Returns
        -------
        low, high : ndarray of shape (rows, states), or lists of them
        """
        draws = self._parameters(min(_SMOOTHED_DRAWS, self.scores.size))
        rank = max(math.ceil(round(tails_of(level)[0] * len(draws), 9)), 1)
        shape = rank, 2, self._batch.rows, len(self._states)
        check_memory(4 * math.prod(shape), "intervals for every row's states")
        lowest = np.full(shape, np.inf, np.float32)  # of the probabilities and of their negatives
        for parameters in draws:
            smoothed = self._batch.smoothed(parameters).astype(np.float32)
            carried = np.array([smoothed, -smoothed])
            for place in lowest:
                place[:], carried = np.minimum(place, carried), np.maximum(place, carried)
        low, negated_high = lowest[-1].astype(float)
        return self._batch.data.restore(low), self._batch.data.restore(-negated_high)

    def forecast(self, steps: int, sequence: int = -1, random_state: Seed = 0) -> PosteriorForecast:
        """The `steps` rows after the last of one sequence, as the emission sees them.

        Parameters
        ----------
        steps : int
            How many rows ahead.
        sequence : int
            Which sequence; by default the last.
        random_state : int, Generator or None
            Seeds the simulated futures.

        Returns
        -------
        PosteriorForecast
            With `probabilities`, `samples`, `mean`, `variance` and `interval(level)`.
        """
        count = len(self._batch.data)
        if whole_number("sequence", sequence, -count) >= count:
            raise InputError(f"sequence is {sequence}, but there are only {count:,}")
        draws, steps = self._parameters(self.scores.size), whole_number("steps", steps, 1)
        return simulate_futures(draws, self._endings, sequence % count, steps, generator(random_state))

    def summary(self, level: float = 0.9) -> pl.DataFrame:
        """A table with a row for each value that varies.

        Parameters
        ----------
        level : float
            The probability that the interval covers.

        Returns
        -------
        polars.DataFrame
            With the columns parameter, index, mean, deviation, low, high, r_hat, ess_bulk and ess_tail.
        """
        import polars as pl

        tails, tables = tails_of(level), []
        for name, draws in self.draws.items():
            flat, (places, checks) = draws.reshape(self.scores.size, -1), self._checks[name]
            low, high = np.quantile(flat, tails, axis=0)
            figures = {"mean": flat.mean(axis=0), "deviation": flat.std(axis=0, ddof=1), "low": low, "high": high}
            index = np.column_stack(np.unravel_index(places, draws.shape[2:]))
            columns = {"index": pl.Series(index).arr.to_list(), **{key: each[places] for key, each in figures.items()}}
            columns |= dict(zip(("r_hat", "ess_bulk", "ess_tail"), checks, strict=True))
            tables.append(pl.DataFrame(columns).select(pl.lit(name).alias("parameter"), pl.all()))
        return pl.concat(tables) if tables else pl.DataFrame()

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.01 and every bulk effective size at least 100 a chain."""
        return all(
            (checks[0] <= _MIXED_R_HAT).all() and (checks[1] >= _MIXED_SIZE * len(self.scores)).all()
            for _, checks in self._checks.values()
        )

    def to_arviz(self) -> DataTree:
        """The draws as ArviZ holds them.

        Returns
        -------
        xarray.DataTree
            Or `arviz.InferenceData`, before ArviZ 1.0.
        """
        arviz = import_extra("arviz", "arviz")
        own = (name for name in self.draws if name not in self._mean.emission.shared)
        dims = {name: ["state", "next_state"] if name == "transitions" else ["state"] for name in own}
        labels = {"coords": {"state": self._states, "next_state": self._states}, "dims": dims}
        if arviz.__version__.startswith("0."):  # the extra admits both interfaces
            return arviz.from_dict(posterior=self.draws, **labels)
        return arviz.from_dict({"posterior": self.draws}, **labels)

    @cached_property
    def _checks(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each parameter, the flat places that vary, and their R-hat, bulk size and tail size."""
        found, width = {}, max(_BLOCK // self.scores.size, 1)
        for name, draws in self.draws.items():
            flat = draws.reshape(*self.scores.shape, -1)
            places = np.flatnonzero(np.ptp(flat, axis=(0, 1)) > 0)
            checks = np.empty((3, len(places)))
            for begin in range(0, len(places), width):
                block = flat[:, :, places[begin : begin + width]]
                measures = diagnostics.r_hat, diagnostics.bulk_size, diagnostics.tail_size
                checks[:, begin : begin + width] = [measure(block) for measure in measures]
            found[name] = places, checks
        return found

    def _parameters(self, count: int) -> list[Parameters]:
        """So many draws, evenly spread over the chains."""
        places = (divmod(index * self.scores.size // count, self.scores.shape[1]) for index in range(count))
        return [with_values(self._mean, {name: each[place] for name, each in self.draws.items()}) for place in places]
