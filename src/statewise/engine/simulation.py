"""Random paths through a graph, and draws from rows of probabilities."""

import numpy as np

from statewise.engine.graph import Graph
from statewise.engine.kernels import simulate


def walk(graph: Graph, steps: int, rng: np.random.Generator) -> np.ndarray:
    """A path of engine states drawn from the graph's start and fixed weights."""
    places, source, target = graph.edges
    states, nodes = len(graph.start), len(graph.start) + graph.junctions
    beginnings = np.flatnonzero(graph.start)
    source = np.concatenate([source, np.full(len(beginnings), nodes)])
    order = np.argsort(source, kind="stable")
    first = np.searchsorted(source[order], np.arange(nodes + 2))
    running = np.cumsum(np.concatenate([graph.weights.reshape(-1)[places], graph.start[beginnings]])[order])
    running -= np.concatenate([[0.0], running])[first[source[order]]]
    path = np.empty(steps, np.int64)
    edges = first, np.concatenate([target, beginnings])[order], running
    simulate.walk(edges, states, rng.random((steps, 2 if graph.junctions else 1)), path)
    return path


def pick(probabilities: np.ndarray, kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each item of `kinds`, a column drawn by that row of `probabilities`."""
    out = np.empty(len(kinds), np.int64)
    simulate.pick(np.cumsum(probabilities, axis=1), kinds.astype(np.int64), rng.random(len(kinds)), out)
    return out
