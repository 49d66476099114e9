"""`sample_posterior`."""

import copy
from typing import Any

import numpy as np

from statewise.learn.problem import Progress
from statewise.limits import check_memory
from statewise.posterior.alignment import Aligner
from statewise.posterior.chains import Schedule
from statewise.posterior.gibbs import Gibbs, Target, require_conjugate, target_for
from statewise.posterior.kernels import count_visits
from statewise.posterior.prediction import Endings
from statewise.posterior.result import Posterior, values_of, with_values

_STARTING_SHARE = 0.25  # of the evidence: chains start twice as far apart as the posterior is wide, as R-hat needs


def sample_posterior(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    lengths: Any = None,
    draws: int = 1000,
    warmup: int | None = None,
    chains: int = 4,
    random_state: Any = 0,
    progress: Progress | None = None,
) -> Posterior:
    """Gibbs draws of an `HMM`'s parameters and states, under its own prior, topology and frozen values.

    Args:
        model: with categorical, Poisson, Gaussian or autoregressive states. It is left as it is. Chains start around
            its parameters, or around a fit to `X` if it has none, and use its `n_jobs` threads.
        y: the state, or a set of allowed states, where it is known.
        draws, warmup: the sweeps that each chain keeps, and those that it makes first (by default half as many).
        progress: called with a stage's name, its steps done, and the most that it may take.
    """
    require_conjugate(model, "sample_posterior")
    schedule = Schedule(draws, warmup, chains, random_state, progress)
    model = copy.deepcopy(model)
    if not model.__sklearn_is_fitted__():
        model.fit(X, y, lengths=lengths, progress=progress)
    batch, parameters, states = model._batch(X, y, lengths)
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
            gibbs.sweep()
            order = aligner.order(gibbs.path)
            names = np.argsort(order)
            count_visits(gibbs.path, names, visits)
            endings.note((index, draw), gibbs, names)
            drawn, scores[index, draw] = values_of(gibbs.parameters.take_states(order)), gibbs.score
            for name, store in kept.items():
                store[index, draw] = drawn[name]
            schedule.tick()
        return visits

    probabilities = sum(schedule.run(run_chain, model.n_jobs)) / (chains * draws)
    mean = with_values(parameters, {name: store.mean(axis=(0, 1)) for name, store in kept.items()})
    source = {name: getattr(model, name) for name in ("columns_", "steps_", "n_features_in_") if hasattr(model, name)}
    model.__dict__ = {name: value for name, value in vars(model).items() if not name.endswith("_")} | source
    model.chain_, model.emission_, model.states_ = mean.chain, mean.emission, states
    return Posterior(model, kept, scores, batch.data.restore(probabilities), batch, endings)


def _warmed_up(target: Target, schedule: Schedule, rng: np.random.Generator) -> Gibbs:
    gibbs = Gibbs(target, rng)
    if schedule.warmup:
        gibbs.draw_path()
        parts = gibbs.statistics(gibbs.path)
        gibbs.draw_parameters(*({name: _STARTING_SHARE * value for name, value in part.items()} for part in parts))
    for _ in range(schedule.warmup):
        gibbs.sweep()
        schedule.tick()
    return gibbs
