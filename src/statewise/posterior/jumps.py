"""The warm-up of a sticky HDP chain.

Gibbs sweeps alone take very long to empty a duplicate state or to hit on a new one. So the warm-up tries such jumps,
and keeps those that raise an estimate of the evidence. The draws that are kept come from plain sweeps.
"""

import copy
from dataclasses import replace

import numpy as np

from statewise.posterior.chains import Schedule
from statewise.posterior.gibbs import Gibbs, Target
from statewise.posterior.sticky import StickyPrior

_TRIAL_SWEEPS = 8
_JUMPING_SHARE = 0.85  # of the warm-up; plain sweeps end it
_SHORTEST_BLOCK = 10  # rows, beyond those that a state's regression needs


def warm_up(target: Target, schedule: Schedule, rng: np.random.Generator) -> Gibbs:
    """A chain that has started with every state in use, and made the schedule's warm-up sweeps."""
    gibbs, states = Gibbs(target, rng), target.conjugate.states
    gibbs.chain_prior = StickyPrior(np.full(states, 1 / states))
    gibbs.draw_path()
    _restart(gibbs, _first_path(gibbs))
    left = schedule.warmup
    while left > max((1 - _JUMPING_SHARE) * schedule.warmup, 3 * _TRIAL_SWEEPS):
        if left == schedule.warmup:
            evidence, left = _settle(gibbs, schedule, 2 * _TRIAL_SWEEPS), left - 2 * _TRIAL_SWEEPS
        trial = copy.copy(gibbs)
        trial.batch, trial.chain_prior = copy.copy(gibbs.batch), copy.copy(gibbs.chain_prior)
        _jump(trial)
        found, left = _settle(trial, schedule, _TRIAL_SWEEPS), left - _TRIAL_SWEEPS
        if found > evidence:
            gibbs, evidence = trial, found
    for _ in range(left):
        gibbs.sweep()
        schedule.tick()
    return gibbs


def _settle(gibbs: Gibbs, schedule: Schedule, sweeps: int) -> float:
    """Sweep, and estimate the log evidence as BIC does, with each state charged for its own rows."""
    scores = []
    for _ in range(sweeps):
        gibbs.sweep()
        schedule.tick()
        scores.append(gibbs.score)
    emission, rows = gibbs.parameters.emission, np.bincount(gibbs.path)
    own = sum(count for name, count in emission.parameter_counts().items() if name not in emission.shared)
    values = own / gibbs.target.conjugate.states + 2  # and a way in and a way out
    return float(np.mean(scores[-3:]) - 0.5 * values * np.log(np.maximum(rows[rows > 0], values)).sum())


def _first_path(gibbs: Gibbs) -> np.ndarray:
    """Equal stretches of rows, one for each state."""
    rows = gibbs.batch.rows
    return np.arange(rows) * gibbs.target.conjugate.states // rows


def _jump(gibbs: Gibbs) -> None:
    """Hand one state's rows to the others, or part of them to an empty state."""
    rng, path, states = gibbs.rng, gibbs.path.copy(), gibbs.target.conjugate.states
    sizes = np.bincount(path, minlength=states)
    used, empty = np.flatnonzero(sizes), np.flatnonzero(sizes == 0)
    if len(used) > 1 and (not len(empty) or rng.random() < 0.6):
        chain = gibbs.parameters.chain
        others = (sizes > 0) & (np.arange(states) != rng.choice(used, p=(w := sizes[used] ** -0.5) / w.sum()))
        even = others / others.sum()
        transitions = chain.transitions * others + (chain.transitions @ ~others + 1e-3)[:, None] * even
        chain = replace(chain, start=even, transitions=transitions / transitions.sum(axis=1, keepdims=True))
        gibbs.parameters = gibbs.parameters._replace(chain=chain)
        return
    rows = np.flatnonzero(path == path[rng.integers(len(path))])
    if rng.random() < 0.5:
        values = np.nan_to_num(gibbs.completed.values[rows, rng.integers(gibbs.completed.values.shape[1])])
        path[rows[values > values.mean()]] = empty[0]
    else:
        length = int(np.exp(rng.uniform(*np.log([_SHORTEST_BLOCK, max(len(rows) / 2, _SHORTEST_BLOCK)]))))
        path[rows[(begin := rng.integers(max(len(rows) - length, 1))) : begin + length]] = empty[0]
    _restart(gibbs, path)


def _restart(gibbs: Gibbs, path: np.ndarray) -> None:
    """Draw parameters for a guess at the path, leaving every move between its states open."""
    counts, sums = gibbs.statistics(path)
    used = np.bincount(path, minlength=len(counts["start"])) > 0
    gibbs.draw_parameters({"start": counts["start"] + used, "moves": counts["moves"] + np.outer(used, used)}, sums)
