"""One forward step for many machines at once, one to each SIMD lane, without the planning that long sequences need."""

import numpy as np

from statewise.engine import EmissionLikelihood, Graph
from statewise.engine.forward import TILE_BYTES
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.planning import FIELDS, FIRST, NAME, OWN, TOTAL, UNSCORED
from statewise.engine.layout import Tile
from statewise.engine.recursions import Block, recursion_for
from statewise.engine.workspace import borrowed_workspace, flat


def fleet_step(
    graph: Graph, likelihood: EmissionLikelihood, rows: np.ndarray, context: np.ndarray, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each machine's probabilities, score and next message. `rows` indexes its new row, which follows `context` lags."""
    recursion, (count, states) = recursion_for(graph, best=False), entries.shape
    probabilities, scores, exits = np.empty((count, likelihood.states)), np.empty(count), np.empty((count, states))
    size = WIDTH * max(TILE_BYTES // (8 * WIDTH * (likelihood.states + likelihood.width + recursion.width)), 1)
    with borrowed_workspace() as space:
        for begin in range(0, count, size):
            end = min(begin + size, count)
            places = np.minimum(np.arange(begin, end + (begin - end) % WIDTH), end - 1).reshape(-1, WIDTH)
            groups = len(places)
            table = space.array("pieces", FIELDS, groups, WIDTH, dtype=np.int64)
            table[FIRST], table[OWN : TOTAL + 1], table[NAME:] = rows.take(places), 1, -1  # no names or boundaries
            table[UNSCORED] = context.take(places) < likelihood.skip if likelihood.skip else 0
            tile = Tile(table, np.ones(groups, np.int64))
            message = space.array("message", groups, states, WIDTH)
            row_scores = space.array("row scores", groups, WIDTH)
            transpose.gather(transpose.Table(flat(entries), states, 0, np.zeros(states)), places, message)

            block = Block(
                tile, space, message, space.array("exits", *message.shape), space.full("scores", 0.0, groups, WIDTH)
            )
            block.values = space.array("densities", groups, likelihood.states, WIDTH)
            likelihood.log_densities(tile.rows(space, likelihood.skip), block.values, space.part("likelihood"), False)
            tile.fill_unscored(block.values)
            recursion.forward(block, False, row_scores)

            transpose.scatter(block.values, places, probabilities.reshape(-1))
            transpose.scatter(message, places, exits.reshape(-1))
            scores[begin:end] = row_scores.reshape(-1)[: end - begin]
    return probabilities, scores, exits
