"""Random paths of a chain, whose start and transitions may depend on inputs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from statewise.engine import Graph, log_densities
from statewise.engine.compiler import kernel
from statewise.engine.simulation import walk

_SAMPLED_CELLS = 1_000_000  # transition probabilities held at once


def simulate(
    graph_on: Callable[[np.ndarray | None], Graph], design: np.ndarray | None, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """A path of the emission's states, through the graphs that `graph_on` gives for the rows of `design`."""
    graph = graph_on(None if design is None else design[:1])
    if graph.opening is not None:
        graph = replace(graph, start=np.exp(graph.entries(np.zeros(1, int))[0]))
    if design is None or graph.varying is None:
        return np.asarray(graph.shown[walk(graph, steps, rng)])
    (_, source, target), states = graph.edges, len(graph.start)
    order = np.argsort(source, kind="stable")
    edges = np.searchsorted(source[order], np.arange(states + graph.junctions + 1)), order, target
    path, size = np.full(steps, walk(graph, 1, rng)[0]), _SAMPLED_CELLS // len(source) + 1
    for begin in range(0, steps - 1, size):
        varying = graph_on(rows := design[begin : begin + size + 1]).varying
        assert varying is not None
        weights = np.exp(log_densities(varying, np.array([0, len(rows)])))
        _follow(edges, weights, states, rng.random(min(len(rows), size)), path[begin : begin + size + 1])
    return np.asarray(graph.shown[path])


@kernel
def _follow(edges: Any, weights: np.ndarray, states: int, uniforms: np.ndarray, path: np.ndarray) -> None:
    """Fill `path` after its first item. The edges out of node n are order[first[n] : first[n + 1]]."""
    first, order, target = edges
    for t in range(len(path) - 1):
        node, left = path[t], uniforms[t]
        while True:
            chosen = order[first[node]]
            for edge in order[first[node] : first[node + 1]]:
                if weights[t, edge] > 0:
                    chosen = edge
                    if left < weights[t, edge]:
                        break
                    left -= weights[t, edge]
            node, left = target[chosen], left / weights[t, chosen]  # what is left is uniform again, for a junction
            if node < states:
                break
        path[t + 1] = node
