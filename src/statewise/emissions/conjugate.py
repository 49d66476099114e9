"""Conjugate priors: what Gibbs sampling, particle learning and variational Bayes need of an emission."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Emission, Encoded, require_valid
from statewise.engine import EmissionLikelihood, Statistics, tally
from statewise.errors import InputError
from statewise.priors import Prior, Rules


class MissingCells(Protocol):
    """The missing cells that a Gibbs sweep must draw, because its statistics cannot leave them out."""

    cells: np.ndarray  # their flat positions in the data
    idle: np.ndarray  # (rows,) true for the empty rows that nothing depends on, which are not drawn

    def filled(self, emission: Any, path: np.ndarray, rng: np.random.Generator) -> Sequences:
        """The data with a draw in each of `cells`."""


class MeanField(NamedTuple):
    """The posterior of an emission's parameters, as variational Bayes uses it."""

    mean: Emission
    bind: Callable[[Encoded], EmissionLikelihood]  # gives the expected log-densities of encoded data
    divergence: float  # Kullback-Leibler, from the prior


class Conjugate:
    """A conjugate prior on an emission's parameters.

    A subclass sets `sums` and writes `draw_parameters`. For `ParticleFilter` it also writes `log_predictive`, and the
    emission's statistics must have the states as their first axis. `VariationalHMM` needs `mean_field`.

    Parameters
    ----------
    emission : Emission
        With every parameter. Frozen ones keep these values.
    rules : Rules
        Those of the fit.

    Attributes
    ----------
    sums : ndarray of shape (states, ...)
        The prior's hyperparameters. States whose values are equal count as exchangeable.
    """

    sums: np.ndarray

    def __init__(self, emission: Emission, rules: Rules) -> None:
        self.emission, self.rules, self.states = emission, rules, emission.n_states or 0
        self.frozen = {name: value for name, value in emission.given().items() if name in rules.frozen}

    def draw_parameters(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Each parameter by name, drawn from its posterior after the emission's `statistics`."""
        raise NotImplementedError

    def log_predictive(self, statistics: Statistics, row: np.ndarray) -> np.ndarray:
        """(particles, states) log posterior predictive densities of a row, from statistics with an axis of particles."""
        raise InputError(f"ParticleFilter needs {type(self).__name__} to have a log_predictive")

    def mean_field(self, statistics: Statistics) -> MeanField:
        """The posterior after the emission's expected `statistics`."""
        raise InputError(
            f"variational Bayes cannot learn {type(self.emission).__name__} states; "
            "it takes Gaussian, Autoregressive and Categorical ones"
        )

    def without(self, statistics: Statistics, state: int) -> Statistics:
        """The emission's expected `statistics`, with none left for this state."""
        return {name: (value.T * (np.arange(self.states) != state)).T for name, value in statistics.items()}

    def draw(self, statistics: Statistics, rng: np.random.Generator) -> Emission:
        """The emission with drawn parameters, except for the frozen ones."""
        return self.emission.replace(**self.draw_parameters(statistics, rng) | self.frozen)

    def statistics(self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, n_jobs: int | None) -> Statistics:
        """The sums over each state's rows on `path`, where -1 leaves a row out."""
        return tally(self.emission.bind(encoded, self.rules), offsets, path, np.eye(self.states), n_jobs)

    def missing_cells(self, data: Sequences) -> MissingCells | None:
        """The cells of `data` that each sweep must draw; by default none."""
        return None

    def noise_prior(self) -> Prior:
        """Called on one state: a prior that keeps spare states from dividing its noise among them."""
        return Prior()

    def futures(
        self, draws: Sequence[Emission], paths: np.ndarray, lags: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(draws, steps, columns) rows that each drawn emission gives on its own path, after its own `lags`."""
        rows = np.array([draw.sample(path, rng) for draw, path in zip(draws, paths, strict=True)])
        return rows if self.emission.takes_symbols else rows.reshape(*paths.shape, -1)

    def learner(self) -> "Learner":
        """The emission's part of a particle filter."""
        return Learner(self)


class Learner:
    """Predicts a row from each particle's own statistics, and adds the row to them.

    `swarm` holds those statistics and each particle's "state"; the first axis of every array is the particles.
    """

    def __init__(self, conjugate: Conjugate) -> None:
        self.conjugate, self.emission, self.states = conjugate, conjugate.emission, conjugate.states
        self.is_fixed = len(conjugate.frozen) == len(self.emission.parameters)

    def state_axis(self, name: str) -> int | None:
        """The axis of states in one of the statistics, if it has one."""
        return 1

    def encode(self, row: Sequences) -> Encoded:
        """Check a row, and put it in the form that `predict` takes."""
        require_valid(self.emission, row)
        row.require_finite()
        return row.values[0]

    def empty(self, particles: int, columns: int) -> Statistics:
        """The statistics of no rows."""
        blank = self.emission.statistics(np.empty((0, columns)), np.empty((0, self.states)))
        return {name: np.zeros((particles, *np.shape(value))) for name, value in blank.items()}

    def predict(self, swarm: Statistics, row: Encoded, rng: np.random.Generator) -> np.ndarray:
        """(particles, states) log-densities of the row, up to a constant."""
        if np.isnan(row).all():
            return np.zeros(self.states)
        if self.is_fixed:
            return self.emission.log_density(row[None])[0]
        return self.conjugate.log_predictive(swarm, row)

    def learn(self, swarm: Statistics, row: Encoded, parents: np.ndarray, rng: np.random.Generator) -> None:
        """Add the row that was last predicted to each particle's "state". Its parent made the prediction."""
        if not np.isnan(row).all():
            for name, value in self.emission.statistics(row[None], np.ones((1, self.states))).items():
                swarm[name][own_states(swarm)] += value[swarm["state"]]


def own_states(swarm: Statistics) -> tuple[np.ndarray, np.ndarray]:
    """The index of each particle's present state in its statistics."""
    return np.arange(len(swarm["state"])), swarm["state"]
