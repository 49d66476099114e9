"""Keeps each state's name from draw to draw, where the posterior itself cannot tell states apart."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import linear_sum_assignment

from statewise.engine.compiler import kernel
from statewise.posterior.gibbs import Target
from statewise.priors.dirichlet import count_pairs


def exchangeable_groups(target: Target) -> np.ndarray:
    """For each state, the first that it can swap names with and leave priors, labels and frozen values as they are."""
    chain, conjugate, frozen = target.parameters.chain, target.conjugate, target.rules.frozen
    own = [conjugate.sums, chain.start if "start" in frozen else target.chain_prior.start]
    own += [value for name, value in conjugate.frozen.items() if name not in conjugate.emission.shared]
    if target.batch.labels is not None:
        own.append(target.batch.labels.allowed.T)
    traits = np.column_stack([each.reshape(conjugate.states, -1) for each in own])
    moves = chain.transitions if "transitions" in frozen else target.chain_prior.moves

    def can_swap(first: int, second: int) -> bool:
        order = np.arange(len(moves))
        order[[first, second]] = second, first
        pairs = (
            (traits[first], traits[second]),
            (moves[first], moves[second, order]),
            (moves[:, first], moves[order, second]),
        )
        return all(np.allclose(one, other, rtol=1e-12, atol=0) for one, other in pairs)

    groups = np.arange(len(moves))
    for state in range(1, len(moves)):
        groups[state] = next((first for first in np.unique(groups[:state]) if can_swap(first, state)), state)
    return groups


class Aligner:
    """Renames states so that a path agrees with a reference path on as many rows as it can."""

    def __init__(self, target: Target, reference: np.ndarray) -> None:
        groups = exchangeable_groups(target)
        self.reference, self._barred = reference, np.where(groups[:, None] == groups, 0.0, -np.inf)

    def order(self, path: np.ndarray) -> np.ndarray:
        """For each name, the path's state that takes it."""
        overlap = np.zeros(self._barred.shape, np.int64)
        count_pairs(self.reference, path, overlap)
        return np.asarray(linear_sum_assignment(overlap + self._barred, maximize=True)[1])


def disagreements(paths: list[np.ndarray], states: int) -> np.ndarray:
    """For each path, the pairs of rows that it joins and another parts, or the reverse, summed over the others."""
    joined = np.empty((len(paths), len(paths)))  # pairs that both paths join
    for first, second in combinations_with_replacement(range(len(paths)), 2):
        overlap = np.zeros((states, states), np.int64)
        count_pairs(paths[first], paths[second], overlap)
        joined[first, second] = joined[second, first] = np.vdot(overlap, overlap)
    own = np.diagonal(joined)
    return np.asarray((own[:, None] + own - 2 * joined).sum(axis=1) / 2)


@kernel
def count_visits(path: np.ndarray, names: np.ndarray, visits: np.ndarray) -> None:
    """Add one to each row's count of its renamed state."""
    for row in range(len(path)):
        visits[row, names[path[row]]] += 1
