"""Moves whose log-odds are linear in a row's inputs: their evidence, their Newton step and their simulation.

`weights` is (states, states, terms), and a `design` is (rows, terms) with a first column of ones.
"""

import numpy as np

from statewise.engine import Evidence, Statistics, Workspace, add_statistics
from statewise.engine.compiler import kernel

_FLAT_CURVATURE = 1e-12  # relative; adding the same to all of a state's log-odds changes nothing


def log_moves(weights: np.ndarray, allowed: np.ndarray, design: np.ndarray) -> np.ndarray:
    """(states, states, rows) log-probabilities."""
    logits = (weights.reshape(allowed.size, -1) @ design.T).reshape(*allowed.shape, -1)
    logits[~allowed] = -np.inf
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return np.asarray(logits)


def quadratic(weights: np.ndarray, probabilities: np.ndarray, flows: np.ndarray, design: np.ndarray) -> Statistics:
    """Each state's objective to second order, for (states, states, rows) `flows`.

    It is pull·w - w·curvature·w / 2, so sums from other data, and from other weights, can be added to it.
    """
    states, _, terms = weights.shape
    leaving = flows.sum(axis=1, keepdims=True)
    expected = leaving * probabilities
    squares = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    own = (expected.reshape(states**2, -1) @ squares).reshape(states, states, terms, terms)
    curvature = np.einsum("kjpq,ji->kjpiq", own, np.eye(states)).reshape(states, states * terms, -1)
    columns = np.ascontiguousarray(design.T)
    for state in range(states):
        spread = ((np.sqrt(leaving[state]) * probabilities[state])[:, None] * columns).reshape(states * terms, -1)
        curvature[state] -= spread @ spread.T
    gradient = ((flows - expected).reshape(states**2, -1) @ design).reshape(states, -1)
    return {"curvature": curvature, "pull": gradient + (curvature @ weights.reshape(states, -1, 1))[..., 0]}


def climb(weights: np.ndarray, sums: Statistics, free: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A Newton step in the `free` weights, cut back so that it cannot lose while no term is larger than its `reach`.

    If a step moves any log-odds by r at most, curvature grows by e^r at most, and log(1 + r) / r of the step is safe.
    """
    climbed = weights.copy()
    for state, chosen in enumerate(free.reshape(len(weights), -1)):
        curvature, step = sums["curvature"][state], np.zeros(weights.shape[1:])
        gradient = sums["pull"][state] - curvature @ weights[state].ravel()
        step[free[state]] = np.linalg.lstsq(curvature[np.ix_(chosen, chosen)], gradient[chosen], _FLAT_CURVATURE)[0]
        if (shift := (np.abs(step[:, None] - step) @ reach).max()) > 0:
            climbed[state] += step * np.log1p(shift) / shift
    return climbed


class VaryingMoves(Evidence):
    """The log-probabilities of the allowed moves out of each row, in order of target."""

    def __init__(self, weights: np.ndarray, allowed: np.ndarray, design: np.ndarray) -> None:
        self.weights, self.allowed, self.design = weights, allowed, design
        self.target, self.source = np.nonzero(allowed.T)
        self.states, terms = len(self.source), design.shape[1]
        self.width = 5 * allowed.size + terms * (terms + len(allowed))
        self.cost = allowed.size * (terms + 30)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        design = self.design[rows.ravel()]
        logs = log_moves(self.weights, self.allowed, design)
        out[:] = logs[self.source, self.target].reshape(-1, *rows.shape).transpose(1, 0, 2)
        space.marks["moves"] = (design, logs) if fitting else None

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        design, logs = space.marks.pop("moves")
        flows = np.zeros(logs.shape)
        flows[self.source, self.target] = weights.transpose(1, 0, 2).reshape(self.states, -1)
        add_statistics(statistics, quadratic(self.weights, np.exp(logs), flows, design))


@kernel
def follow(choices: np.ndarray, path: np.ndarray) -> None:
    """Fill `path` after its first item, where choices[state, t] is the state that would follow row t."""
    for t in range(len(path) - 1):
        path[t + 1] = choices[path[t], t]
