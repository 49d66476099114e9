"""The warm-up of a sticky HDP chain.

Gibbs sweeps alone take very long to empty a duplicate state or to hit on a new one. So the warm-up tries such jumps,
and keeps those that raise an estimate of the marginal likelihood. The draws that are kept come from plain sweeps.
"""

import copy
from dataclasses import replace

import numpy as np

from statewise.posterior.chain_priors import StickyPrior
from statewise.posterior.gibbs import Gibbs, Target
from statewise.posterior.schedule import Schedule

_TRIAL_SWEEPS = 8
_JUMPING_SHARE = 0.85  # of the warm-up; plain sweeps end it
_REMOVING_SHARE = 0.6  # of the jumps, since a chain starts with too many states
_OPENING = 1e-3  # a probability that lets the states that remain take over from each other
_SHORTEST_STRETCH = 10  # rows; fewer cannot outweigh the prior


def warm_up(target: Target, schedule: Schedule, rng: np.random.Generator) -> Gibbs:
    """A chain that has started with every state in use, and made the schedule's warm-up sweeps."""
    gibbs, states = Gibbs(target, rng), target.conjugate.states
    gibbs.chain_prior = StickyPrior(np.full(states, 1 / states))
    gibbs.draw_path()
    _restart(gibbs, _first_path(gibbs))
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
        gibbs.sweep()
        schedule.report_sweep()
    return gibbs


def _settle(gibbs: Gibbs, schedule: Schedule, sweeps: int) -> float:
    """Sweep, and estimate the log marginal likelihood as BIC does, with each state charged for its own rows."""
    scores = []
    for _ in range(sweeps):
        gibbs.sweep()
        schedule.report_sweep()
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
