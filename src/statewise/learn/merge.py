"""Merging the states of a path, the cheapest pair first."""

from collections.abc import Callable

import numpy as np

from statewise.emissions import Emission, HasLinearGaussian
from statewise.engine import Statistics, tally
from statewise.engine.rowwise import log_densities
from statewise.learn.batch import Batch
from statewise.learn.constraints import declared
from statewise.priors import Rules

# Takes groups as (groups, states) of 0 and 1, and gives the log-density of each group's rows under one state fitted to them.
Scorer = Callable[[np.ndarray], np.ndarray]

_RIDGE = 1e-10  # of a sum of squares: far above its rounding error, so that collinear columns are harmless
# Each group gets so many more rows, of the scatter within states. A whole row weighs too much beside a small state with
# many lags, and costs 0.06 to 0.2 nats a row on a motion capture, a pump and a chemical plant.
_PRIOR_ROWS = 0.05


def scorer(emission: Emission, path: np.ndarray, batch: Batch, rules: Rules) -> Scorer:
    """Scores groups of the states of `path`. Gaussians have a closed form, and other states are fitted to the rows."""
    count, offsets = len(rules.states), batch.data.offsets
    if isinstance(emission, HasLinearGaussian) and emission.linear_gaussian().kind in ("full", "diag"):
        statistics = tally(emission.bind(batch.encoded, rules), offsets, path, np.eye(count), batch.n_jobs)
        floor = np.asarray(declared(emission, rules)["covariances"].least)
        return _gaussian_scorer(statistics, floor, emission.linear_gaussian().is_diagonal)

    def score(groups: np.ndarray) -> np.ndarray:
        weights = np.resize(groups, (count, count)).T
        start = emission.take_states(weights.argmax(axis=0))
        fitted = start.updated(tally(start.bind(batch.encoded, rules), offsets, path, weights, batch.n_jobs), rules)
        table = np.maximum(log_densities(fitted.bind(batch.encoded), offsets, batch.n_jobs), -1e100)
        return np.asarray(np.einsum("rk,rk->k", table, weights[path])[: len(groups)])

    return score


def _gaussian_scorer(statistics: Statistics, floor: np.ndarray, is_diagonal: bool) -> Scorer:
    """From the states' sums, up to a constant for each row."""
    if "cells" in statistics:  # each column is a Gaussian of its own
        moments, floor = statistics["cells"][..., [[2, 1], [1, 0]]], floor[:, None]
    else:
        moments, floor = statistics["moments"][:, None], floor[None]
    targets, size = floor.shape[1], moments.shape[-1] - 1

    def scatter(sums: np.ndarray) -> np.ndarray:
        return np.asarray(
            sums[..., :-1, :-1] - sums[..., :-1, -1:] * (sums[..., -1:, :-1] / np.maximum(sums[..., -1:, -1:], 1))
        )

    total = moments.sum(axis=0)
    ridge = _RIDGE * np.einsum("cpp->cp", total)[:, :-1] + np.tile(floor, size // targets)
    within = scatter(moments).sum(axis=0) / np.maximum(total[:, -1:, -1:], 1)
    prior = _PRIOR_ROWS * within + ridge[..., None] * np.eye(size)

    def score(groups: np.ndarray) -> np.ndarray:
        sums = np.tensordot(groups, moments, 1)
        squares = np.linalg.cholesky(scatter(sums) + prior)[..., -targets:, -targets:] ** 2
        rows = sums[..., -1, -1:]
        variances = (squares.sum(axis=3) if is_diagonal else np.einsum("gcdd->gcd", squares)) / (rows + _PRIOR_ROWS)
        return np.asarray(-0.5 * (rows * np.log(np.maximum(variances, floor))).sum(axis=(1, 2)))

    return score


def merged(score: Scorer, moves: np.ndarray, may_merge: np.ndarray, counts: range, price: float) -> np.ndarray:
    """Each state's group, once their number is in `counts` and no merge costs under `price` nats.

    `moves` are the counted transitions. What they lose counts too, which gains up to 0.01 nats a row on mocap6.
    """
    groups, losses = np.eye(count := len(moves)), np.where(may_merge, 0.0, np.inf)
    own, (first, second) = score(groups), np.triu_indices(count, 1)
    while len(groups) > counts[0]:
        for begin in range(0, len(first), count):
            i, j = first[begin : begin + count], second[begin : begin + count]
            losses[i, j] = losses[j, i] = losses[i, j] + own[i] + own[j] - score(groups[i] + groups[j])
        first, second = np.triu_indices(len(groups), 1)
        cheapest = np.argsort(losses[first, second], kind="stable")[: 2 * count]
        first, second = first[cheapest], second[cheapest]
        costs = losses[first, second] + _chain_losses(groups @ moves @ groups.T, first, second)
        if len(groups) in counts and costs.min() > price:
            break
        kept, dropped = first[costs.argmin()], second[costs.argmin()]
        own[kept] += own[dropped] - losses[kept, dropped]
        groups[kept] += groups[dropped]
        losses[kept] = losses[:, kept] = np.where(np.isinf(losses[kept] + losses[dropped]), np.inf, 0.0)
        left = np.arange(len(groups)) != dropped
        groups, own, losses = groups[left], own[left], losses[np.ix_(left, left)]
        second = np.delete(np.arange(len(groups)), kept)
        first = np.full(len(second), kept)
    return np.asarray(groups.argmax(axis=0))


def _chain_losses(moves: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What the log-likelihood of counted transitions, under their own frequencies, loses if each pair becomes one state."""

    def gain(*parts: np.ndarray) -> np.ndarray:
        """Of n log n, from adding up counts."""
        whole, *each = (n * np.log(np.maximum(n, 1)) for n in (sum(parts), *parts))
        return np.asarray(whole - sum(each))

    states, sizes = np.arange(len(moves)), moves.sum(axis=1)
    others = (states != first[:, None]) & (states != second[:, None])
    between = ((gain(moves[first], moves[second]) + gain(moves.T[first], moves.T[second])) * others).sum(axis=1)
    within = gain(*(moves[i, j] for i in (first, second) for j in (first, second)))
    return np.asarray(gain(sizes[first], sizes[second]) - between - within)
