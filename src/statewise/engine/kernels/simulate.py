"""Simulation, from random numbers drawn by the caller."""

from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel


@inline
def _search(cumulative: np.ndarray, low: int, high: int, uniform: float) -> int:
    """The place from `low` to `high` inclusive at which the running weights pass this share of their total."""
    threshold = uniform * cumulative[high]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cumulative[middle] > threshold else (middle + 1, high)
    return low


@kernel
def walk(edges: Any, states: int, uniforms: np.ndarray, path: np.ndarray) -> None:
    """Follow `edges` (first, target, running weights; in order of source) from the last node, which is the start.

    `uniforms` has a column for each edge of a step: one, or two if there are junctions.
    """
    first, target, cumulative = edges
    node = len(first) - 2
    for t in range(len(path)):
        for hop in range(uniforms.shape[1]):
            node = target[_search(cumulative, first[node], first[node + 1] - 1, uniforms[t, hop])]
            if node < states:
                break
        path[t] = node


@kernel
def pick(cumulative: np.ndarray, kinds: np.ndarray, uniforms: np.ndarray, out: np.ndarray) -> None:
    """For each row, draw a column by the running weights in cumulative[kinds[row]]."""
    for row in range(len(out)):
        out[row] = _search(cumulative[kinds[row]], 0, cumulative.shape[1] - 1, uniforms[row])


@kernel
def run_linear(weights: np.ndarray, states: np.ndarray, noise: np.ndarray, values: np.ndarray) -> None:
    """Fill the flat `values` after its first lags: each row is weights[state] @ (its lags, its noise, 1)."""
    width = noise.shape[1]
    lagged = weights.shape[2] - width - 1
    for row in range(len(states)):
        own = weights[states[row]]
        for d in range(width):
            value = own[d, lagged + width]
            for p in range(lagged):
                value += own[d, p] * values[row * width + p]
            for p in range(width):
                value += own[d, lagged + p] * noise[row, p]
            values[lagged + row * width + d] = value
