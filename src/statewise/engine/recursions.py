"""Binds a graph to the kernels that suit it. Each recursion takes the same calls, on one block of one tile."""

from dataclasses import dataclass, field

import numpy as np

from statewise.engine.graph import Graph
from statewise.engine.kernels import dense, sparse
from statewise.engine.kernels.functions import NEGLIGIBLE
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.layout import Tile
from statewise.engine.likelihood import Statistics, add_statistics, single_columns, weigh
from statewise.engine.workspace import Workspace, aligned, flat

_SPARSE_MAX_BELOW = 0.2  # the share of allowed transitions under which a list beats a matrix for Viterbi
_SCALAR_SLOWDOWN = WIDTH // 3  # the cost of a row as a scalar, over its cost in a lane
_MANY_STATES = 12  # from here on, a chunk that runs alone is quicker with its states across the lanes
_NONE = {(rank, lanes): np.empty((0,) * rank + lanes) for rank in (1, 2) for lanes in [(), (1,), (WIDTH,)]}


def nothing(rank: int, lanes: tuple[int, ...]) -> np.ndarray:
    """The empty array that switches off one of a kernel's inputs or outputs."""
    return _NONE[rank, lanes]


@dataclass(slots=True)
class Block:
    """A stretch of a tile on its way through a recursion, and what is carried from stretch to stretch."""

    tile: Tile
    space: Workspace
    message: np.ndarray
    exits: np.ndarray
    scores: np.ndarray
    in_logs: bool = True  # false if `values` starts as plain densities
    rows: np.ndarray = field(init=False)
    values: np.ndarray = field(init=False)  # log-densities, until `forward` overwrites them
    across: np.ndarray = field(init=False)  # the same, padded to whole vectors by `Wide`
    kept: np.ndarray = field(init=False)  # what the forward pass stores for the backward pass
    varying: np.ndarray = field(init=False)  # each row's transition weights, if they depend on inputs


class Dense:
    """A full matrix: scaled probabilities, or with `best` Viterbi scores."""

    def __init__(self, graph: Graph, best: bool) -> None:
        self.graph, self.best, self.states = graph, best, len(graph.start)
        self.transitions = np.array(graph.weights, order="C", dtype=float)
        self.into = np.array(self.transitions.T, order="C")
        if best:
            with np.errstate(divide="ignore"):
                self.into = np.log(self.into)
        self.cost, self.takes_densities = self.states * (self.states + 24) + 60 * best, not best
        self.scalar_cost = _SCALAR_SLOWDOWN * self.cost
        self.width = 0 if best else 2 * self.states  # doubles per row that a backward pass adds

    def forward(self, block: Block, keep: bool, row_scores: np.ndarray) -> None:
        """Run forward; with `keep`, a backward call follows."""
        tile, carried = block.tile, (block.message, block.exits, block.scores)
        if self.best:
            dense.viterbi(block.values, tile.spans, self.into, *carried, False)
        else:
            block.kept = block.space.array("predicted", tile.size if keep else 1, self.states, *tile.lanes)
            dense.forward(block.values, tile.spans, self.into, *carried, row_scores, block.kept, block.in_logs, False)

    def backward(self, block: Block, later: np.ndarray, passed: np.ndarray, counts: Statistics | None) -> np.ndarray:
        """The backward pass. Adds expected transitions to `counts` if given, and returns the smoothed probabilities.

        `later` starts as those of the step after the block and ends as those of its first step. `passed`, unless empty,
        gets those of the step after each chunk's own rows.
        """
        tile, space = block.tile, block.space
        weights, pulled = space.array("weights", *block.values.shape), space.array("pulled", self.states, *tile.lanes)
        dense.backward(block.values, block.kept, tile.spans, self.transitions, later, passed, weights, pulled, False)
        if counts is not None:
            if tile.in_lanes:
                weigh(block.values, block.kept, single_columns(self.states), space, counts, "moves")
            else:
                add_statistics(counts, {"moves": block.values.T @ block.kept})
        return weights

    def backtrack(self, block: Block, uniforms: np.ndarray, later: np.ndarray, path: np.ndarray) -> None:
        """Follow one path back: Viterbi's, or one drawn with `uniforms`."""
        tile = block.tile
        column = block.space.array("column", self.states, *tile.lanes)
        dense.backtrack(
            block.values, tile.spans, flat(self.into), uniforms, later, path.reshape(-1, *tile.lanes), column
        )

    def transition_counts(self, counts: Statistics) -> Statistics:
        """What `backward` added up, as expected counts in the shape of the graph's weights."""
        return {**counts, "moves": counts["moves"] * self.transitions}


class Wide(Dense):
    """A full matrix of many states. A chunk that runs alone has its states across the lanes, not one at a time."""

    def __init__(self, graph: Graph, best: bool) -> None:
        super().__init__(graph, best)
        self.vectors = -(-self.states // WIDTH)
        self.scalar_cost = 4 * self.cost + 2400  # as measured; a large matrix no longer fits the first-level cache
        self._matrices: dict[bool, np.ndarray] = {}

    def _matrix(self, backward: bool) -> np.ndarray:
        if backward not in self._matrices:
            padded = np.full((self.states, self.vectors * WIDTH), -np.inf if self.best else 0.0)
            padded[:, : self.states] = self.into if backward else self.into.T
            matrix = aligned(8 * padded.size).view(float).reshape(self.vectors, self.states, WIDTH)
            matrix[:] = padded.reshape(self.states, -1, WIDTH).swapaxes(0, 1)
            self._matrices[backward] = matrix.reshape(-1, WIDTH)
        return self._matrices[backward]

    def _across(self, rows: np.ndarray, filler: float, space: Workspace, name: str) -> np.ndarray:
        """(rows, states) as (rows, vectors, lanes)."""
        padded = space.part("across").array(name, len(rows), self.vectors * WIDTH)
        if len(rows):
            padded[:, : self.states], padded[:, self.states :] = rows, filler
        return padded.reshape(len(rows), self.vectors, WIDTH)

    def _plain(self, across: np.ndarray) -> np.ndarray:
        """The inverse of `_across`, as a view."""
        return across.reshape(len(across), self.vectors * WIDTH)[:, : self.states]

    def forward(self, block: Block, keep: bool, row_scores: np.ndarray) -> None:
        tile, space = block.tile, block.space
        if tile.in_lanes:
            return super().forward(block, keep, row_scores)
        block.across = self._across(block.values, -np.inf if block.in_logs else 0.0, space, "values")
        message, exits = (self._across(getattr(block, name), -np.inf, space, name) for name in ("message", "exits"))
        scores, each = np.zeros((tile.groups, WIDTH)), space.array("each", len(row_scores), WIDTH)
        shared = block.across, tile.spans_in_every_lane(), self._matrix(backward=False), message, exits, scores
        if self.best:
            dense.viterbi(*shared, True)
        else:
            block.kept = space.array("predicted", tile.size if keep else 1, self.vectors, WIDTH)
            dense.forward(*shared, each, block.kept, block.in_logs, True)
        block.values, block.message[:], row_scores[:] = self._plain(block.across), self._plain(message), each[:, 0]
        block.scores += scores[:, 0]
        if len(exits):
            block.exits[:] = self._plain(exits)

    def backward(self, block: Block, later: np.ndarray, passed: np.ndarray, counts: Statistics | None) -> np.ndarray:
        tile, space = block.tile, block.space
        if tile.in_lanes:
            return super().backward(block, later, passed, counts)
        carried = self._across(later, 0.0, space, "later"), self._across(passed, 0.0, space, "passed")
        scratch = space.array("weights", *block.across.shape), space.array("pulled", self.vectors, WIDTH)
        dense.backward(
            block.across, block.kept, tile.spans_in_every_lane(), self._matrix(backward=True), *carried, *scratch, True
        )
        later[:] = self._plain(carried[0])
        if len(passed):
            passed[:] = self._plain(carried[1])
        if counts is not None:
            add_statistics(counts, {"moves": block.values.T @ self._plain(block.kept)})
        return self._plain(scratch[0])

    def backtrack(self, block: Block, uniforms: np.ndarray, later: np.ndarray, path: np.ndarray) -> None:
        block.values = np.ascontiguousarray(block.values)
        super().backtrack(block, uniforms, later, path)


class Sparse:
    """A list of allowed transitions: probabilities of unlimited range, or with `best` Viterbi scores."""

    takes_densities = False

    def __init__(self, graph: Graph, best: bool) -> None:
        self.graph, self.best, self.states = graph, best, len(graph.start)
        self.nodes = self.states + graph.junctions
        places, source, target = graph.edges
        weights = graph.weights.reshape(-1)[places].astype(float) if graph.varying is None else np.ones(len(places))
        factor, power = (np.log(weights), np.zeros(len(places))) if best else np.frexp(weights)
        first = np.searchsorted(target, np.arange(self.nodes + 1))
        self.edges = first, source, factor, np.where(graph.varying is None, power, 0.0), graph.shown
        self.most_inflows = int(np.diff(first).max())
        self.cost = (3 if best else 12) * (len(places) + 2 * self.states)
        self.scalar_cost = _SCALAR_SLOWDOWN * self.cost
        self.width = 3 * self.nodes + (0 if graph.varying is None else 2 * len(places) + graph.varying.width)

    def forward(self, block: Block, keep: bool, row_scores: np.ndarray) -> None:
        """Run forward; with `keep`, a backward call follows."""
        tile, space = block.tile, block.space
        block.varying = self._varying(block)
        block.kept = space.array("kept", tile.size if keep else 1, self.nodes, 1 if self.best else 2, *tile.lanes)
        shared = block.values, tile.spans, self.edges, block.varying, block.message, block.exits, block.scores
        if self.best:
            sparse.viterbi(*shared, block.kept)
        else:
            prior = space.array("prior", self.states, 2, *tile.lanes)
            split = space.array("split", block.values.shape[1], 2, *tile.lanes)
            sparse.forward(*shared, row_scores, block.kept, (prior, split))

    def _varying(self, block: Block) -> np.ndarray:
        tile, varying, space = block.tile, self.graph.varying, block.space.part("varying")
        if varying is None:
            return nothing(2, tile.lanes)
        weights = space.array("weights", tile.height, varying.states, WIDTH)
        if self.best and not varying.is_mixing:
            varying.log_densities(tile.rows(space, 0), weights, space, False)
            np.maximum(weights, NEGLIGIBLE, out=weights)
        else:
            varying.densities(tile.rows(space, 0), weights, space)
            if self.best:  # these have that floor already
                np.log(weights, out=weights)
        return tile.for_recursion(weights, space, "varying")

    def backward(self, block: Block, later: np.ndarray, passed: np.ndarray, counts: Statistics | None) -> np.ndarray:
        """As `Dense.backward`, with the probabilities summed for each of the emission's states."""
        tile, space, varying = block.tile, block.space, self.graph.varying
        weights = space.array("weights", *block.values.shape)
        flows = space.full("flows", 0.0, 1 if varying is None else tile.size, len(self.edges[1]), *tile.lanes)
        scratch = space.array("smoothed", self.nodes, *tile.lanes), space.array("terms", self.most_inflows, *tile.lanes)
        sparse.backward(block.kept, tile.spans, self.edges, block.varying, later, passed, weights, flows, scratch)
        if counts is not None:
            add_statistics(counts, {"moves": flows.sum(axis=0).reshape(flows.shape[1], -1).sum(axis=1)})
            if varying is not None:
                space = space.part("varying")
                varying.accumulate(tile.rows(space, 0), tile.for_likelihood(flows, space), space, counts)
        return weights

    def backtrack(self, block: Block, uniforms: np.ndarray, later: np.ndarray, path: np.ndarray) -> None:
        """Follow one path back: Viterbi's, or one drawn with `uniforms`."""
        tile = block.tile
        kept, varying, uniforms = (x if tile.in_lanes else x[..., None] for x in (block.kept, block.varying, uniforms))
        scratch = block.space.array("candidates", 2, max(self.states, self.most_inflows))
        sparse.backtrack(kept, (tile.steps, tile.own, tile.total), self.edges, varying, uniforms, later, path, scratch)

    def transition_counts(self, counts: Statistics) -> Statistics:
        """What `backward` added up, as expected counts in the shape of the graph's weights."""
        expected = np.zeros(self.graph.weights.shape)
        expected.reshape(-1)[self.graph.edges[0]] = counts["moves"]
        own = {} if self.graph.varying is None else self.graph.varying.finish(counts)
        return {"start": counts["start"], "moves": expected, **own}


Recursion = Dense | Sparse


def recursion_for(graph: Graph, best: bool) -> Recursion:
    """The fastest exact recursion for this graph; with `best`, for its most likely path."""
    if graph.is_mixing or (best and graph.is_matrix and np.mean(graph.weights > 0) >= _SPARSE_MAX_BELOW):
        return (Wide if len(graph.start) >= _MANY_STATES else Dense)(graph, best)
    return Sparse(graph, best)
