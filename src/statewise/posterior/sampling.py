"""Gibbs sampling of a model with a known number of states."""

import copy

import numpy as np

from statewise.data import Data, Labels
from statewise.hmm import HMM
from statewise.learn.problem import Progress
from statewise.limits import check_memory
from statewise.posterior.alignment import Aligner, count_visits
from statewise.posterior.gibbs import Gibbs, Schedule, Target, require_conjugate, target_for
from statewise.posterior.result import Endings, Posterior, values_of, with_values
from statewise.validation import Lengths, Seed

_STARTING_SHARE = 0.25  # of the statistics: chains start twice as far apart as the posterior is wide, as R-hat needs


def sample_posterior(
    model: HMM,
    X: Data,
    y: Labels | None = None,
    *,
    lengths: Lengths = None,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    random_state: Seed = 0,
    progress: Progress | None = None,
) -> Posterior:
    """Draw an `HMM`'s parameters and states by Gibbs sampling, under its own prior, topology and frozen values.

    Parameters
    ----------
    model : HMM
        With categorical, Poisson, Gaussian or autoregressive states, or others that have a `conjugate` method. It is
        left as it is. Chains start around its parameters, or around a fit to `X` if it has none, and use its `n_jobs`.
    X : array, frame, Sequences, or a list of sequences
        The data.
    y : array of shape (rows,), optional
        The state, or a set of allowed states, where it is known.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` stacks several.
    draws, warmup : int
        The sweeps that each chain keeps, and those that it makes first (by default half as many).
    chains : int
        How many independent chains.
    random_state : int, Generator or None
        Seeds the chains.
    progress : callable, optional
        Called with a stage's name, its steps done, and the most that it may take.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.repeat([2, 20], 100))
    >>> posterior = sw.sample_posterior(sw.HMM(2, sw.Poisson()), counts, draws=20, chains=2)
    >>> posterior.draws["rates"].shape
    (2, 20, 2, 1)
    """
    require_conjugate(model, "sample_posterior")
    schedule = Schedule(draws, warmup, chains, random_state, progress)
    model = copy.deepcopy(model)
    if not model.__sklearn_is_fitted__():
        model.fit(X, y, lengths=lengths, progress=progress)
    view = model.view()
    batch, parameters, states = view.batch(X, y, lengths), view.parameters, view.states
    target = target_for(model, parameters.emission, states, batch.data, batch.labels)

    values, shape = values_of(parameters), (schedule.chains, schedule.draws)
    endings = Endings(target, shape)
    numbers = sum(value.size for name, value in values.items() if name not in target.rules.frozen)
    check_memory(chains * (8 * draws * numbers + 4 * batch.rows * len(states)), f"keeping {chains * draws:,} draws")
    kept = {name: np.empty((*shape, *value.shape)) for name, value in values.items() if name not in target.rules.frozen}
    scores, aligner = np.empty(shape), Aligner(target, batch.path(parameters)[1])

    def run_chain(index: int, rng: np.random.Generator) -> np.ndarray:
        gibbs, visits = _warmed_up(target, schedule, rng), np.zeros((batch.rows, len(states)), np.int32)
        for draw in range(schedule.draws):
            schedule.sweep(gibbs)
            order = aligner.order(gibbs.path)
            names = np.argsort(order)
            count_visits(gibbs.path, names, visits)
            endings.note((index, draw), gibbs, names)
            drawn, scores[index, draw] = values_of(gibbs.parameters.take_states(order)), gibbs.score
            for name, store in kept.items():
                store[index, draw] = drawn[name]
        return visits

    probabilities = np.asarray(sum(schedule.run(run_chain, model.n_jobs)) / (chains * draws))
    mean = with_values(parameters, {name: store.mean(axis=(0, 1)) for name, store in kept.items()})
    model.reset(model.reading())
    model.chain_, model.emission_, model.states_ = mean.chain, mean.emission, states
    return Posterior(model, kept, scores, batch.data.restore(probabilities), batch, endings)


def _warmed_up(target: Target, schedule: Schedule, rng: np.random.Generator) -> Gibbs:
    gibbs = Gibbs(target, rng)
    if schedule.warmup:
        gibbs.draw_path()
        parts = gibbs.statistics(gibbs.path)
        gibbs.draw_parameters(*({name: _STARTING_SHARE * value for name, value in part.items()} for part in parts))
    for _ in range(schedule.warmup):
        schedule.sweep(gibbs)
    return gibbs
