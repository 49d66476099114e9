"""`StickyHDP`: the number of states as something to infer."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from statewise.data import Data, Labels
from statewise.emissions import Emission, Gaussian, HasConjugate, HasVariances
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.learn.batch import Parameters
from statewise.learn.labels import state_names
from statewise.learn.problem import Progress
from statewise.posterior.alignment import disagreements
from statewise.posterior.chain_priors import StickyPrior
from statewise.posterior.gibbs import Gibbs, Schedule, Target, noise_prior, target_for
from statewise.posterior.state_count import StateCountEstimator
from statewise.prepare import Step
from statewise.priors import Prior
from statewise.storage import Stored
from statewise.validation import Lengths, Seed, whole_number

if TYPE_CHECKING:
    import polars as pl

_HYPERPARAMETERS = ("stickiness", "concentration", "diversity")
_COMPARED_DRAWS, _COMPARED_ROWS = 100, 2000  # about so many, evenly spaced, show which draw is typical
_TRIAL_SWEEPS = 8
_JUMPING_SHARE = 0.85  # of the warm-up; plain sweeps end it
_REMOVING_SHARE = 0.6  # of the jumps, since a chain starts with too many states
_OPENING = 1e-3  # a probability that lets the states that remain take over from each other
_SHORTEST_STRETCH = 10  # rows; fewer cannot outweigh the prior


class _Draw(NamedTuple):
    path: np.ndarray  # at the rows that draws are compared on
    parameters: Parameters
    moves: np.ndarray  # the Dirichlet prior of the transitions
    used: np.ndarray


class StickyHDP(Stored, StateCountEstimator, tag="StickyHDP"):
    """Infers how many states there are, with a sticky hierarchical Dirichlet process over at most `max_states`.

    Parameters
    ----------
    emission : Emission, optional
        `Gaussian()`, the default, or `Autoregressive()`, without parameters.
    max_states : int
        The truncation of the process.
    min_share : float
        A state is in use in a draw if it holds more than this share of the rows.
    draws, warmup, chains : int
        The sweeps that each chain keeps, those that it makes first, and how many chains.
    prepare, random_state, n_jobs
        As for `HMM`.

    Attributes
    ----------
    n_states_ : int
        The most probable number of states in use.
    counts_ : polars.DataFrame
        Each number of `states` and its `probability`.
    occupancy_ : ndarray of shape (chains, draws, max_states)
        The states' shares of the rows, largest first.
    hyperparameters_ : dict of str to ndarray of shape (chains, draws)
        The draws of "stickiness", "concentration" and "diversity".
    model_ : HMM
        An ordinary fitted model with `n_states_` states.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 10], 100))
    >>> sw.StickyHDP(max_states=4, draws=20, warmup=100, chains=1).fit(x).n_states_
    2
    """

    n_states_: int
    counts_: pl.DataFrame

    def __init__(
        self,
        emission: Emission | None = None,
        max_states: int = 15,
        *,
        min_share: float = 0.01,
        draws: int = 300,
        warmup: int = 600,
        chains: int = 4,
        prepare: Step | str | Sequence[Step | str] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.emission = emission
        self.max_states = max_states
        self.min_share = min_share
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.prepare = prepare
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Data, y: Labels | None = None, *, lengths: Lengths = None, progress: Progress | None = None
    ) -> Self:
        """Draw from the posterior.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            The data.
        y : None
            Labels are refused.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        progress : callable, optional
            As for `HMM.fit`.

        Returns
        -------
        self
        """
        schedule = Schedule(self.draws, self.warmup, self.chains, self.random_state, progress)
        states = state_names(whole_number("max_states", self.max_states, 2))
        emission = Gaussian() if self.emission is None else self.emission
        if not (isinstance(emission, HasConjugate) and isinstance(emission, HasVariances)):
            raise InputError(f"StickyHDP takes Gaussian() or Autoregressive() with no parameters, not {emission!r}")
        if not isinstance(self.min_share, Real) or not 0 <= self.min_share < 1:
            raise InputError(f"min_share must be at least 0 and less than 1, not {self.min_share!r}")
        training = self._training(emission, "weak", X, y, lengths, progress)
        noise = noise_prior(training.config.emission, training.data, self.n_jobs)
        target = target_for(HMM(prior=noise, n_jobs=self.n_jobs), training.config.emission, states, training.data)

        occupancy = np.empty((schedule.chains, schedule.draws, len(states)))
        hyperparameters = {name: np.empty(occupancy.shape[:2]) for name in _HYPERPARAMETERS}

        draw_step = max(schedule.chains * schedule.draws // _COMPARED_DRAWS, 1)
        rows = np.linspace(0, target.batch.rows - 1, min(target.batch.rows, _COMPARED_ROWS)).astype(int)

        def run_chain(index: int, rng: np.random.Generator) -> list[_Draw]:
            gibbs, kept = _warm_up(target, schedule, rng), list[_Draw]()
            for draw in range(schedule.draws):
                schedule.sweep(gibbs)
                shares = np.bincount(gibbs.path, minlength=len(states)) / len(gibbs.path)
                used = np.flatnonzero((shares > self.min_share) | (shares == shares.max()))
                assert isinstance(gibbs.chain_prior, StickyPrior)
                if draw % draw_step == 0 or all(len(each.used) != len(used) for each in kept):
                    kept.append(_Draw(gibbs.path[rows], gibbs.parameters, gibbs.chain_prior.moves, used))
                occupancy[index, draw] = np.sort(shares)[::-1]
                for name, store in hyperparameters.items():
                    store[index, draw] = getattr(gibbs.chain_prior, name)
            return kept

        draws = [draw for kept in schedule.run(run_chain, self.n_jobs) for draw in kept]
        counts = _count_table(np.maximum((occupancy > self.min_share).sum(axis=2), 1))
        likeliest = int(counts["states"][int(counts["probability"].to_numpy().argmax())])
        distances = disagreements([draw.path for draw in draws], len(states))
        distances[[len(draw.used) != likeliest for draw in draws]] = np.inf
        model = self._ordinary(draws[int(distances.argmin())], target, noise)
        for name, value in {**training.source, "prepare": self.prepare}.items():
            setattr(model, name, value)
        self.n_states_, self.counts_, self.model_ = likeliest, counts, model
        self.occupancy_, self.hyperparameters_ = occupancy, hyperparameters
        self.n_features_in_ = model.n_features_in_
        return self

    def _ordinary(self, draw: _Draw, target: Target, noise: Prior) -> HMM:
        """EM from a draw's states in use, under the priors on noise and transitions that the draw had."""
        levels = next(iter(draw.parameters.emission.profile().values()))[draw.used, 0]
        used = draw.used[np.argsort(levels)]
        chain, emission = draw.parameters.take_states(used)
        prior = replace(noise, transitions=draw.moves[np.ix_(used, used)])
        transitions = chain.transitions + 1 / target.batch.rows
        return HMM(
            emission=emission,
            start=np.full(len(used), 1 / len(used)),
            transitions=transitions / transitions.sum(axis=1, keepdims=True),
            prior=prior,
            n_jobs=self.n_jobs,
        ).fit(target.batch.data)


def _count_table(counts: np.ndarray) -> pl.DataFrame:
    import polars as pl

    states, draws = np.unique(counts, return_counts=True)
    return pl.DataFrame({"states": states, "probability": draws / counts.size})


def _warm_up(target: Target, schedule: Schedule, rng: np.random.Generator) -> Gibbs:
    """A chain that has started with every state in use, and made the schedule's warm-up sweeps.

    Gibbs sweeps alone take very long to empty a duplicate state or to find a new one. So the warm-up tries removing and
    splitting states, and keeps the trials that raise an estimate of the marginal likelihood. Kept draws never do.
    """
    gibbs, states = Gibbs(target, rng), target.conjugate.states
    gibbs.chain_prior = StickyPrior(np.full(states, 1 / states))
    gibbs.draw_path()
    _restart(gibbs, np.arange(target.batch.rows) * states // target.batch.rows)  # an equal stretch for each state
    left = schedule.warmup
    while left > max((1 - _JUMPING_SHARE) * schedule.warmup, 3 * _TRIAL_SWEEPS):
        if left == schedule.warmup:
            marginal, left = _settle(gibbs, schedule, 2 * _TRIAL_SWEEPS), left - 2 * _TRIAL_SWEEPS
        trial = copy.copy(gibbs)
        trial.batch, trial.chain_prior = copy.copy(gibbs.batch), copy.copy(gibbs.chain_prior)
        _jump(trial)
        found, left = _settle(trial, schedule, _TRIAL_SWEEPS), left - _TRIAL_SWEEPS
        if found > marginal:
            gibbs, marginal = trial, found
    for _ in range(left):
        schedule.sweep(gibbs)
    return gibbs


def _settle(gibbs: Gibbs, schedule: Schedule, sweeps: int) -> float:
    """Sweep, and estimate the log marginal likelihood as BIC does, with each state charged for its own rows."""
    scores = []
    for _ in range(sweeps):
        schedule.sweep(gibbs)
        scores.append(gibbs.score)
    emission, rows = gibbs.parameters.emission, np.bincount(gibbs.path)
    own = sum(count for name, count in emission.parameter_counts().items() if name not in emission.shared)
    values = own / gibbs.target.conjugate.states + 2  # and a way in and a way out
    return float(np.mean(scores[-3:]) - 0.5 * values * np.log(np.maximum(rows[rows > 0], values)).sum())


def _jump(gibbs: Gibbs) -> None:
    sizes = np.bincount(gibbs.path, minlength=gibbs.target.conjugate.states)
    used = np.flatnonzero(sizes)
    if sizes.all() or (len(used) > 1 and gibbs.rng.random() < _REMOVING_SHARE):
        odds = sizes[used] ** -0.5  # small states are the likelier to be spare
        sizes[gibbs.rng.choice(used, p=odds / odds.sum())] = 0
        _keep_only(gibbs, sizes > 0)
    else:
        _split(gibbs, int(sizes.argmin()))


def _keep_only(gibbs: Gibbs, kept: np.ndarray) -> None:
    """Share the moves into other states among these, so that the next path does without the others."""
    chain, even = gibbs.parameters.chain, kept / kept.sum()
    moves = chain.transitions * kept + (chain.transitions @ ~kept + _OPENING)[:, None] * even
    chain = replace(chain, start=even, transitions=moves / moves.sum(axis=1, keepdims=True))
    gibbs.parameters = gibbs.parameters._replace(chain=chain)


def _split(gibbs: Gibbs, empty: int) -> None:
    """Give an empty state some rows of another: those high in one column, or a stretch of them."""
    rng, path, values = gibbs.rng, gibbs.path.copy(), gibbs.completed.values
    rows = np.flatnonzero(path == path[rng.integers(len(path))])
    if rng.random() < 0.5:
        column = np.nan_to_num(values[rows, rng.integers(values.shape[1])])
        path[rows[column > column.mean()]] = empty
    else:
        length = int(np.exp(rng.uniform(*np.log([_SHORTEST_STRETCH, max(len(rows) / 2, _SHORTEST_STRETCH)]))))
        begin = rng.integers(max(len(rows) - length, 1))
        path[rows[begin : begin + length]] = empty
    _restart(gibbs, path)


def _restart(gibbs: Gibbs, path: np.ndarray) -> None:
    """Draw parameters for a guess at the path, leaving every move between its states open."""
    counts, sums = gibbs.statistics(path)
    used = np.bincount(path, minlength=len(counts["start"])) > 0
    gibbs.draw_parameters({"start": counts["start"] + used, "moves": counts["moves"] + np.outer(used, used)}, sums)
