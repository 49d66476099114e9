"""The n best paths, by a Viterbi recursion that keeps a ranked list in every state."""

from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.rowwise import log_densities
from statewise.learn.batch import Batch, Parameters
from statewise.limits import check_memory

_BLOCK_WORK = 50_000_000  # comparisons between returns to Python, so that Ctrl-C works


def best_paths(batch: Batch, parameters: Parameters, n: int) -> list[tuple[float, np.ndarray]]:
    """Up to `n` distinct paths of named states through all the sequences, best first, with their log-probabilities.

    Where several engine paths show the same named path, as with sub-states, the best of them stands for it.
    """
    graph, likelihood = batch.bind(parameters)
    names, offsets, rows = parameters.chain.owners[graph.emitters].astype(np.int64), batch.data.offsets, batch.rows
    states, nodes = len(names), len(names) + graph.junctions
    n = min(n, int(names.max() + 1) ** min(rows, 64))
    check_memory(n * (4 * rows * states + 16 * rows + 80 * (nodes + 1)), f"{n:,} best paths of {rows:,} rows")

    places, source, target = graph.edges
    with np.errstate(divide="ignore"):
        fixed = graph.varying is None
        weights = np.log(graph.weights.ravel()[places])[None] if fixed else log_densities(graph.varying, offsets)  # type: ignore[arg-type]
    moves = np.searchsorted(target, np.arange(nodes + 1)), source.astype(np.int64), np.ascontiguousarray(weights)
    opens = np.zeros(rows, np.int64)  # at a sequence's first row, its number from 1
    opens[offsets[:-1]] = np.arange(1, len(offsets))
    data = log_densities(likelihood, offsets, batch.n_jobs), opens
    chain = graph.entries(offsets[:-1]), graph.shown, names, np.argsort(names, kind="stable"), np.zeros(states)

    # Two rows' lists for each node, and last for the whole: a score, a number for the named path so far, and a slot.
    lists = np.full((2, nodes + 1, n), -np.inf), *np.zeros((2, 2, nodes + 1, n), np.int64)
    lists[0][1, nodes, 0] = 0.0  # the empty path
    scratch = np.zeros(max(len(source), states), np.int64), *np.full((3, states * n), -1, np.int64)
    back, size = np.empty((rows, states * n), np.int32), _BLOCK_WORK // (n * (len(source) + states)) + 1
    for begin in range(0, rows, size):
        _extend(begin, min(begin + size, rows), moves, chain, data, lists, back, scratch)
    scores = lists[0][(rows - 1) % 2, nodes]
    if scores[0] == -np.inf:
        batch.require_possible(parameters, batch.inference.score(graph, likelihood))
    paths = np.empty((np.isfinite(scores).sum(), rows), np.int64)
    _trace(back, lists[2][(rows - 1) % 2, nodes], names, paths)
    return list(zip(scores[: len(paths)].tolist(), paths, strict=True))


@inline
def _merge(sources: Any, weights: Any, lists: Any, side: int, out: int, node: int, scratch: Any, stamp: int) -> None:
    """Rank the lists of `sources` on one side into that of `node` on the side `out`, keeping each named path once."""
    scores, prefixes, slots = lists
    heads, seen, n = scratch[0], scratch[1], scores.shape[2]
    for move in range(len(sources)):
        heads[move] = 0
    rank = 0
    while rank < n:
        best, chosen = -np.inf, -1
        for move in range(len(sources)):
            if heads[move] < n and scores[side, sources[move], heads[move]] + weights[move] > best:
                best, chosen = scores[side, sources[move], heads[move]] + weights[move], move
        if chosen < 0:
            break
        prefix, slot = prefixes[side, sources[chosen], heads[chosen]], slots[side, sources[chosen], heads[chosen]]
        heads[chosen] += 1
        if seen[prefix] != stamp:
            seen[prefix] = stamp
            scores[out, node, rank], prefixes[out, node, rank], slots[out, node, rank] = best, prefix, slot
            rank += 1
    for unused in range(rank, n):
        scores[out, node, unused] = -np.inf


@kernel
def _extend(begin: int, end: int, moves: Any, chain: Any, data: Any, lists: Any, back: Any, scratch: Any) -> None:
    """Carry the lists through these rows. back[row, slot] is the slot a row earlier; a slot is state × n + rank."""
    (first, source, weights), (entries, shown, names, by_name, zeros), (densities, opens) = moves, chain, data
    (scores, prefixes, slots), (_, _, extended, numbers) = lists, scratch
    states, whole, n = len(names), len(first) - 1, scores.shape[2]
    for row in range(begin, end):
        new, old, stamp, count = row % 2, 1 - row % 2, row * (whole + 2), 0
        weight = weights[min(max(row - 1, 0), len(weights) - 1)]
        for node in range(states, states if opens[row] else whole):
            into = slice(first[node], first[node + 1])
            _merge(source[into], weight[into], lists, old, old, node, scratch, stamp + node)
        for state in by_name:
            if opens[row]:
                for rank in range(n):
                    scores[new, state, rank] = scores[old, whole, rank] + entries[opens[row] - 1, state]
                    prefixes[new, state, rank] = prefixes[old, whole, rank]
                    slots[new, state, rank] = slots[old, whole, rank]
            else:
                into = slice(first[state], first[state + 1])
                _merge(source[into], weight[into], lists, old, new, state, scratch, stamp + state)
            for rank in range(n):
                scores[new, state, rank] += densities[row, shown[state]]
                if scores[new, state, rank] == -np.inf:
                    continue
                prefix = prefixes[new, state, rank]
                if extended[prefix] != stamp + names[state]:  # states of one name come together, and share numbers
                    extended[prefix], numbers[prefix] = stamp + names[state], count
                    count += 1
                back[row, state * n + rank] = slots[new, state, rank]
                prefixes[new, state, rank], slots[new, state, rank] = numbers[prefix], state * n + rank
        if row + 1 == len(opens) or opens[row + 1]:
            _merge(by_name, zeros, lists, new, new, whole, scratch, stamp + whole)


@kernel
def _trace(back: np.ndarray, last: np.ndarray, names: np.ndarray, paths: np.ndarray) -> None:
    for rank in range(len(paths)):
        slot = last[rank]
        for row in range(len(back) - 1, -1, -1):
            paths[rank, row] = names[slot // len(last)]
            slot = back[row, slot]
