"""Transitions whose log-odds are linear in a row's inputs (multinomial logit): probabilities and the Newton step.

`weights` is (states, states, terms), where the first term is a constant and each other is an input.
"""

import functools
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from statewise.engine import Statistics, Workspace
from statewise.engine.compiler import kernel
from statewise.engine.kernels import transpose
from statewise.engine.kernels.functions import exp, log
from statewise.engine.kernels.lanes import WIDTH, filled_like, load, maximum, store, where
from statewise.engine.likelihood import LEAST_WEIGHT, TransitionWeights, single_columns, weigh
from statewise.engine.workspace import flat

_FLAT_CURVATURE = 1e-12  # relative; adding the same to all of a state's log-odds changes nothing


@kernel
def _softmax(inputs: np.ndarray, weights: np.ndarray, leaving: Any, logs: bool, out: np.ndarray) -> None:
    """Each transition's probability, or its log. Those out of state k are order[first[k] : first[k + 1]] of `leaving`."""
    first, order = leaving
    for t in range(len(inputs)):
        for term in range(inputs.shape[1]):  # a missing input counts as its centre
            x = load(inputs, (t, term))
            store(inputs, (t, term), where(x == x, x, 0.0))
        for k in range(len(first) - 1):
            moves = order[first[k] : first[k + 1]]
            peak, total = filled_like(load(inputs, (t, 0)), -np.inf), filled_like(load(inputs, (t, 0)), 0.0)
            for move in moves:
                odds = filled_like(peak, weights[move, 0])
                for term in range(inputs.shape[1]):
                    odds += load(inputs, (t, term)) * weights[move, term + 1]
                store(out, (t, move), odds)
                peak = maximum(odds, peak)
            for move in moves:
                odds = load(out, (t, move)) - peak
                share = exp(odds)
                store(out, (t, move), odds if logs else share)
                total += share
            whole = log(total) if logs else 1.0 / total
            for move in moves:
                value = load(out, (t, move))
                store(out, (t, move), value - whole if logs else maximum(value * whole, LEAST_WEIGHT))


@kernel
def _compare(probabilities: np.ndarray, leaving: Any, flows: np.ndarray, out: np.ndarray) -> None:
    """Turn the expected transition counts `flows` into residuals. `out` gets the predicted counts, then the probabilities."""
    first, order = leaving
    for t in range(len(flows)):
        for k in range(len(first) - 1):
            moves, total = order[first[k] : first[k + 1]], filled_like(load(flows, (t, 0)), 0.0)
            for move in moves:
                total += load(flows, (t, move))
            for move in moves:
                store(out, (t, move), total * load(probabilities, (t, move)))
                store(out, (t, len(order) + move), load(probabilities, (t, move)))
                store(flows, (t, move), load(flows, (t, move)) - load(out, (t, move)))


class SoftmaxTransitions(TransitionWeights):
    """The allowed transitions out of each row of `inputs`, in order of target. Terms are (inputs − centre) / scale.

    Statistics: each state's objective to second order, pull·w − w·curvature·w / 2. In that form, sums from other data and
    from other weights can be added to it.
    """

    def __init__(
        self, weights: np.ndarray, allowed: np.ndarray, inputs: np.ndarray, centre: np.ndarray, scale: np.ndarray
    ) -> None:
        self.weights, self.table = weights, transpose.Table(flat(inputs), len(centre), 0, centre)
        self.target, self.source = np.nonzero(allowed.T)
        self.states, self._units = len(self.source), 1 / np.append(1.0, scale)
        order = np.argsort(self.source, kind="stable")
        self._leaving = np.searchsorted(self.source[order], np.arange(len(allowed) + 1)), order
        self._odds = weights[self.source, self.target] * self._units
        self.width, self.cost = 2 * self.states + len(self._units) ** 2, self.states * (len(centre) + 24)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self._run(rows, out, space, logs=True)

    def densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        self._run(rows, out, space, logs=False)
        space.marks["probabilities"] = out

    def _run(self, rows: np.ndarray, out: np.ndarray, space: Workspace, logs: bool) -> None:
        inputs = space.marks["inputs"] = space.array("inputs", len(rows), self.table.stride, WIDTH)
        transpose.gather(self.table, rows, inputs)
        _softmax(inputs, self._odds, self._leaving, logs, out)

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        self.densities(rows, space.array("probabilities", len(rows), self.states, WIDTH), space)

    @functools.cached_property
    def _pairs(self) -> np.ndarray:
        """The pairs of transitions out of one state. The second of a pair indexes the second half of `_compare`'s output."""
        first, order = self._leaving
        pairs = [order[begin + np.array(np.triu_indices(end - begin, 1))].T for begin, end in pairwise(first)]
        return np.ascontiguousarray(np.concatenate(pairs) + np.array([0, self.states]))

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        inputs, count = space.marks["inputs"], len(self._units)
        both = space.array("compared", len(rows), 2 * self.states, WIDTH)
        _compare(space.marks["probabilities"], self._leaving, weights, both)
        terms = np.concatenate([np.ones((len(rows), 1, WIDTH)), inputs * self._units[1:, None]], axis=1)
        squares = space.array("squares", len(rows), count * (count + 1) // 2, WIDTH)
        for place, (left, right) in enumerate(combinations_with_replacement(range(count), 2)):
            np.multiply(terms[:, left], terms[:, right], out=squares[:, place])
        weigh(weights, terms, single_columns(count), space, statistics, "gradient")
        weigh(squares, both, self._pairs, space, statistics, "pairs")

    def finish(self, statistics: Statistics) -> Statistics:
        (states, _, terms), (one, other) = self.weights.shape, (self._pairs - [0, self.states]).T
        products, (left, right) = np.empty((len(one), terms, terms)), np.triu_indices(terms)
        products[:, left, right] = products[:, right, left] = statistics["pairs"].T
        blocks, gradient = np.zeros((states, states, states, terms, terms)), np.zeros(self.weights.shape)
        source, one, other = self.source[one], self.target[one], self.target[other]
        blocks[source, one, other] = blocks[source, other, one] = -products
        np.einsum("kjjpq->kjpq", blocks)[:] = -blocks.sum(axis=2)
        curvature = blocks.swapaxes(2, 3).reshape(states, states * terms, -1)
        gradient[self.source, self.target] = statistics["gradient"]
        pull = gradient.reshape(states, -1) + (curvature @ self.weights.reshape(states, -1, 1))[..., 0]
        return {"curvature": curvature, "pull": pull}


def count_gradient(counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The gradient of counts · log probabilities; 0 where a probability is."""
    return np.divide(counts, probabilities, out=np.zeros(np.shape(counts)), where=probabilities > 0)


def of_start(counts: Statistics) -> Statistics:
    """The same statistics for a start that depends on inputs."""
    return {name: counts[f"start {name}"] for name in ("curvature", "pull")}


def gradient_at(weights: np.ndarray, sums: Statistics) -> np.ndarray:
    """The gradient of the objective that these statistics describe."""
    pushed = sums["curvature"] @ weights.reshape(len(weights), -1, 1)
    return np.asarray(sums["pull"] - pushed[..., 0]).reshape(weights.shape)


def newton_step(weights: np.ndarray, sums: Statistics, free: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A Newton step in the `free` weights, cut back so that it cannot lose while no term is larger than its `reach`.

    If a step moves any log-odds by r at most, curvature grows by e^r at most, and log(1 + r) / r of the step is safe.
    """
    updated = weights.copy()
    for state, chosen in enumerate(free.reshape(len(weights), -1)):
        curvature, step = sums["curvature"][state], np.zeros(weights.shape[1:])
        gradient = sums["pull"][state] - curvature @ weights[state].ravel()
        step[free[state]] = np.linalg.lstsq(curvature[np.ix_(chosen, chosen)], gradient[chosen], _FLAT_CURVATURE)[0]
        if (shift := (np.abs(step[:, None] - step) @ reach).max()) > 0:
            updated[state] += step * np.log1p(shift) / shift
    return updated


def damped_steps(curvature: np.ndarray, gradient: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Newton steps for separate log-rates or log-odds along the leading axes, each cut back as in `newton_step`."""
    steps = (np.linalg.pinv(curvature) @ gradient[..., None])[..., 0]
    shifts = (np.abs(steps) @ reach)[..., None]
    return np.asarray(steps * count_gradient(np.log1p(shifts), shifts))
