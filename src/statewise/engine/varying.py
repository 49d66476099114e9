"""Quicker recursions for a full matrix that differs from row to row.

The kernels' arguments are as in `kernels/dense.py`. `into[t]` is that row's matrix, flat and in order of target.
"""

from typing import Any

import numpy as np

from statewise.engine.compiler import kernel
from statewise.engine.graph import Graph
from statewise.engine.kernels.functions import LN2, exp, log, split
from statewise.engine.kernels.lanes import any_lane, filled_like, load, maximum, minimum, store, where
from statewise.engine.likelihood import Statistics
from statewise.engine.recursions import Block, Sparse


@kernel
def _forward(
    block: np.ndarray, spans: Any, into: np.ndarray, carried: Any, row_scores: np.ndarray, predicted: np.ndarray
) -> None:
    (steps, own, _), (message, exits, scores) = spans, carried
    states, keep = block.shape[1], int(len(predicted) > 1)
    for group in range(len(own)):
        begin, end, length = steps[group], steps[group + 1], load(own, (group,))
        product, peaks, prior = filled_like(length, 1.0), filled_like(length, 0.0), predicted[begin * keep]
        for k in range(states):
            store(block, (begin, k), load(block, (begin, k)) + load(message, (group, k)))
            store(prior, (k,), 1.0)
        for t in range(begin, end):
            row, peak, total = block[t], filled_like(length, -np.inf), filled_like(length, 0.0)
            for k in range(states):
                peak = maximum(load(row, (k,)), peak)
            for k in range(states):
                store(row, (k,), load(prior, (k,)) * exp(load(row, (k,)) - peak))
                total += load(row, (k,))
            scale, prior = where(total > 0.0, 1.0 / total, 0.0), predicted[t * keep]
            for k in range(states):
                store(row, (k,), load(row, (k,)) * scale)
            for j in range(states):
                inflow = filled_like(length, 0.0)
                for k in range(states):
                    inflow += load(row, (k,)) * load(into, (t, j * states + k))
                store(prior, (j,), inflow)
            counts = length > t - begin
            product, power = split(where(counts, product * total, product))
            peaks += where(counts, peak + power * LN2, 0.0)
            if len(row_scores):
                store(row_scores, (t,), peak + log(total))
            if len(exits) and (t == end - 1 or any_lane(length == t - begin + 1)):
                for k in range(states):
                    store(message, (group, k), log(load(prior, (k,))))
                    store(
                        exits,
                        (group, k),
                        where(length == t - begin + 1, load(message, (group, k)), load(exits, (group, k))),
                    )
        store(scores, (group,), load(scores, (group,)) + (peaks + log(product)))


@kernel
def _backward(
    filtered: np.ndarray, predicted: np.ndarray, spans: Any, into: np.ndarray, carried: Any, derives: bool
) -> None:
    """`filtered` becomes the smoothed probabilities and, with `derives`, `into` the score's derivative in each weight."""
    (steps, own, total), (later, passed), states = spans, carried, filtered.shape[1]
    for group in range(len(own)):
        length, last, smoothed = load(own, (group,)), load(total, (group,)) - 1.0, later[group]
        for t in range(steps[group + 1] - 1, steps[group] - 1, -1):
            step, ratios = t - steps[group], predicted[t]
            for j in range(states):
                store(ratios, (j,), where(load(ratios, (j,)) > 0.0, load(smoothed, (j,)) / load(ratios, (j,)), 0.0))
            for k in range(states):
                pulled, counted = where(last == step, 1.0, 0.0), where(length > step, load(filtered, (t, k)), 0.0)
                for j in range(states):
                    pulled += load(into, (t, j * states + k)) * load(ratios, (j,))
                    if derives:
                        store(into, (t, j * states + k), counted * load(ratios, (j,)))
                store(smoothed, (k,), minimum(load(filtered, (t, k)) * pulled, 1.0))
                store(filtered, (t, k), minimum(counted * pulled, 1.0))
            if len(passed) and any_lane(length == step):
                for k in range(states):
                    store(passed, (group, k), where(length == step, load(smoothed, (k,)), load(passed, (group, k))))


@kernel
def _backtrack(kept: np.ndarray, spans: Any, into: np.ndarray, later: np.ndarray, path: np.ndarray) -> None:
    """In lanes only. `kept` has the scores of `sparse.viterbi`, and `into` is in logs."""
    (steps, _, total), states = spans, kept.shape[1]
    for group in range(len(total)):
        last, state = load(total, (group,)) - 1.0, load(later, (group,))
        for t in range(steps[group + 1] - 1, steps[group] - 1, -1):
            following, state, best = state, filled_like(last, 0.0), filled_like(last, -np.inf)
            for k in range(states):
                weight = load(into, (t, k))
                for j in range(1, states):
                    weight = where(following == j, load(into, (t, j * states + k)), weight)
                value = load(kept, (t, k, 0)) + where(last > t - steps[group], weight, 0.0)
                state, best = where(value > best, k, state), maximum(value, best)
            store(path, (t,), state)
        store(later, (group,), state)


class DenseVaryingViterbi(Sparse):
    """For the most likely path under varying weights that are `is_mixing`. All lanes backtrack at once."""

    def backtrack(self, block: Block, uniforms: np.ndarray, later: np.ndarray, path: np.ndarray) -> None:
        if block.tile.in_lanes:
            _backtrack(block.kept, block.tile.spans, block.varying, later, path)
        else:
            super().backtrack(block, uniforms, later, path)


class DenseVarying(Sparse):
    """For varying weights that are `is_mixing`. It finds no paths, and its "moves" are left at zero."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, best=False)
        assert graph.varying is not None
        self.cost, self.scalar_cost = self.cost // 2, self.scalar_cost // 2
        self.width = self.states + graph.varying.states + graph.varying.width

    def forward(self, block: Block, keep: bool, row_scores: np.ndarray) -> None:
        tile, block.varying = block.tile, self._varying(block)
        block.kept = block.space.array("predicted", tile.size if keep else 1, self.states, *tile.lanes)
        _forward(
            block.values, tile.spans, block.varying, (block.message, block.exits, block.scores), row_scores, block.kept
        )

    def backward(self, block: Block, later: np.ndarray, passed: np.ndarray, counts: Statistics | None) -> np.ndarray:
        tile, space, varying = block.tile, block.space.part("varying"), self.graph.varying
        _backward(block.values, block.kept, tile.spans, block.varying, (later, passed), counts is not None)
        if counts is not None and varying is not None:
            counts["moves"] = np.zeros(varying.states)
            varying.accumulate_slopes(tile.rows(space, 0), tile.for_likelihood(block.varying, space), space, counts)
        return block.values
