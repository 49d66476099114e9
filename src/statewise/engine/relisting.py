"""Graphs derived from a chain's own: one whose states remember earlier ones, and one that waits at a sequence's end."""

from dataclasses import replace

import numpy as np

from statewise.engine.graph import Graph
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import LEAST_WEIGHT, Statistics, TransitionWeights
from statewise.engine.rowwise import log_densities
from statewise.engine.workspace import Workspace
from statewise.limits import check_limit


def remembering(graph: Graph, depth: int, emitters: int) -> Graph:
    """The graph with a copy of each node for every history of the last `depth` of the emission's `emitters` states.

    A copy emits the likelihood's column whose digits, in base `emitters`, are the present state and then the earlier ones.
    """
    if not depth or graph.base is not None:
        return graph
    copies, states = emitters**depth, len(graph.start)
    check_limit("engine states", states * copies)
    (places, source, target), history = graph.edges, np.arange(copies)
    columns = graph.shown[:, None] * copies + history
    onward = np.vstack([columns // emitters, np.tile(history, (graph.junctions, 1))])
    targets = (target[:, None] * copies + onward[source]).ravel()
    order = np.argsort(targets, kind="stable")
    origins, opening = order // copies, graph.opening
    if opening is not None:
        opening = replace(opening, owners=opening.owners.repeat(copies), shares=np.kron(opening.shares, history == 0))
    return Graph(
        np.kron(graph.start, history == 0),  # the rows that would need a history before the first are not scored
        graph.weights.ravel()[places[origins]],
        source[origins] * copies + order % copies,
        targets[order],
        columns.ravel(),
        graph.junctions * copies,
        graph.varying and _Relisted(graph.varying, origins),
        graph.memory + depth,
        opening,
        (graph, places[origins]),
    )


def counts_of_base(graph: Graph, counts: Statistics) -> Statistics:
    """An E-step's counts as they would be on the graph that this one was derived from."""
    if graph.base is None:
        return counts
    base, places = graph.base
    moves = np.bincount(places, counts["moves"], base.weights.size).reshape(base.weights.shape)
    return {**counts, "start": counts["start"].reshape(len(base.start), -1).sum(axis=1), "moves": moves}


def waiting(graph: Graph, ends: np.ndarray) -> Graph:
    """The varying graph in which every state stays as it is after the rows that are `ends`.

    That serves a chain whose transitions depend on the next row: its last message waits there for `stepped`. Loops that
    the graph lacks are listed after its own edges.
    """
    assert graph.varying is not None and graph.source is not None and graph.target is not None
    lacking = np.setdiff1d(np.arange(len(graph.start)), graph.source[graph.source == graph.target])
    source, target = np.append(graph.source, lacking), np.append(graph.target, lacking)
    order, varying = np.argsort(target, kind="stable"), graph.varying
    if len(lacking):
        varying = _Relisted(varying, np.append(np.argsort(graph.edges[0]), np.full(len(lacking), -1))[order])
    varying = _Waiting(varying, ends, (source == target)[order])
    return replace(
        graph, weights=np.pad(graph.weights, (0, len(lacking))), source=source, target=target, varying=varying
    )


def stepped(graph: Graph, messages: np.ndarray, best: bool = False) -> np.ndarray:
    """Log message n after the transition out of row 2n of a graph without junctions. With `best`, as in Viterbi.

    A message may have copies of each state, as `remembering` makes them. They keep their history.
    """
    assert graph.varying is not None
    (_, source, target), count = graph.edges, len(messages)
    weights = log_densities(graph.varying, np.array([0, 2 * count]))[::2, :, None]
    flows = messages.reshape(count, len(graph.start), -1)[:, source] + weights
    first = target.searchsorted(np.arange(len(graph.start)))  # every state has a loop, so none is without an edge
    return np.ascontiguousarray(
        (np.maximum if best else np.logaddexp).reduceat(flows, first, axis=1).reshape(count, -1)
    )


class _Derived(TransitionWeights):
    def __init__(self, base: TransitionWeights) -> None:
        self.base, self.states, self.width, self.cost = base, base.states, base.width, base.cost

    def finish(self, statistics: Statistics) -> Statistics:
        return self.base.finish(statistics)


class _Relisted(_Derived):
    """Edge e has the weight of the base's edge origins[e], or none if that is -1. Each of those has equally many copies."""

    def __init__(self, base: TransitionWeights, origins: np.ndarray) -> None:
        super().__init__(base)
        self.states, self.width, self._origins = len(origins), base.width + base.states, origins
        self._copies = np.argsort(origins, kind="stable")[np.count_nonzero(origins < 0) :].reshape(base.states, -1)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.base.log_densities(rows, own := self._room(rows, space), space.part("base"), fitting)
        self._copy(own, out, -np.inf)

    def densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        self.base.densities(rows, own := self._room(rows, space), space.part("base"))
        self._copy(own, out, LEAST_WEIGHT)

    def _room(self, rows: np.ndarray, space: Workspace) -> np.ndarray:
        return space.array("own", len(rows), self.base.states, WIDTH)

    def _copy(self, own: np.ndarray, out: np.ndarray, nothing: float) -> None:
        own.take(self._origins, axis=1, out=out, mode="clip")
        out[:, self._origins < 0] = nothing

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.base.accumulate(rows, weights.take(self._copies, axis=1).sum(axis=2), space.part("base"), statistics)


class _Waiting(_Derived):
    def __init__(self, base: TransitionWeights, ends: np.ndarray, loops: np.ndarray) -> None:
        super().__init__(base)
        self._ends, self._loops, self.is_mixing = ends, loops, base.is_mixing

    def accumulate_slopes(self, rows: np.ndarray, slopes: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.base.accumulate_slopes(rows, slopes, space, statistics)

    def _fill(self, rows: np.ndarray, out: np.ndarray, values: np.ndarray) -> None:
        steps, lanes = np.divmod(np.flatnonzero(self._ends.take(rows)), WIDTH)
        out[steps, :, lanes] = values

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.base.log_densities(rows, out, space, fitting)
        self._fill(rows, out, np.where(self._loops, 0.0, -np.inf))

    def densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        self.base.densities(rows, out, space)
        self._fill(rows, out, np.where(self._loops, 1.0, LEAST_WEIGHT))

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.base.accumulate(rows, weights, space, statistics)  # nothing flows out of a last row
