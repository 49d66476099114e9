"""Marginalises missing cells. A block's incomplete rows are packed together, so complete rows cost nothing extra."""

from collections.abc import Iterator

import numpy as np

from statewise.engine import Workspace
from statewise.engine.kernels import holes, integrals
from statewise.engine.kernels.conditioning import CHUNK, Algebra, Beliefs, Chunk, States
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.transpose import Table
from statewise.engine.threads import stop_if_abandoned

NO_IMPUTATION = Beliefs(np.empty(0, np.int32), np.empty((0, 0, 2)))
_NO_BLOCK = np.empty((0, 0, WIDTH))
_WORK_AT_ONCE = 100_000_000  # multiply-adds in each lane between two looks for Ctrl-C: about a tenth of a second


def steps_at_once(states: States, most: int) -> int:
    """How many steps of rows with at `most` so many missing cells one call of a kernel should take."""
    count, targets, size = states.whiten.shape
    return int(_WORK_AT_ONCE // (count * (most * most * (most + targets) + size * targets)) + 1)


def room_to_condition(states: States, most: int, space: Workspace) -> tuple[Chunk, Algebra]:
    """Scratch for rows with at `most` so many missing cells."""
    targets, size = states.whiten.shape[1:]
    places, starts, precisions, spreads = space.array("lists", 4, CHUNK, most, WIDTH)
    gram, factor, covariance = space.array("squares", 3, most, most, WIDTH)
    counts, shared = space.array("counts", 2, CHUNK + 1, dtype=np.int64)
    rows, design = space.array("chunk", CHUNK, WIDTH, dtype=np.int64), space.array("design", CHUNK, size, WIDTH)
    residuals, columns = space.array("residuals", targets, WIDTH), space.array("columns", most, targets, WIDTH)
    return (
        Chunk(
            rows, design, places, starts, precisions, spreads, space.array("constants", CHUNK, WIDTH), counts, shared
        ),
        Algebra(residuals, columns, gram, factor, covariance, space.array("shifts", most, WIDTH)),
    )


class MissingSlots:
    """Gathers a block's `design`, with zeros in its missing cells, and knows where those are.

    It stays in the workspace after the call, so it must not hold on to the table, which is the caller's data.
    """

    def __init__(
        self, table: Table, rows: np.ndarray, predictors: int, required: int, design: np.ndarray, space: Workspace
    ) -> None:
        self._space, self.observed = space, space.array("observed", *rows.shape)
        slots, positions, incomplete_rows, empty = space.array("slots", 4, rows.size, dtype=np.int64)
        buckets = space.array("buckets", max(holes.MOST_BUCKETS, design.shape[1] + 1), dtype=np.int64)
        found = holes.Found(
            self.observed, slots, positions, incomplete_rows, empty, space.array("keys", 1, WIDTH), buckets
        )
        incomplete, blank, self._most, self.has_infinity = holes.sort_holes(
            table, rows, predictors, required, design, found
        )
        self._slots, self._rows, self._empty = (
            (slots[:incomplete], positions[:incomplete]),
            incomplete_rows[:incomplete],
            empty[:blank],
        )
        self.are_any, self._steps = incomplete + blank > 0, -(-incomplete // WIDTH)

    def clear_empty(self, block: np.ndarray) -> None:
        """Zero the slots that have no target."""
        if len(self._empty):
            holes.clear_slots(block, self._empty)

    def marginalise_missing(self, table: Table, states: States, imputation: Beliefs, *blocks: np.ndarray) -> None:
        """Put right a block of log-densities, or its two parts as `integrals.densities` splits them."""
        for block in blocks:
            self.clear_empty(block)
        if self._steps:
            packed = self._space.array("packed", len(blocks), self._steps, len(states.whiten), WIDTH)
            room, distances = room_to_condition(states, self._most, self._space), (*packed, _NO_BLOCK)[1]
            for rows, part in self._portions(states):
                integrals.densities(table, imputation, states, rows, *room, packed[0, part], distances[part])
            for block, marginal in zip(blocks, packed, strict=True):
                holes.pack_slots(block, *self._slots, marginal, True)

    def add_moments(
        self, table: Table, states: States, imputation: Beliefs, blocks: tuple[np.ndarray, ...], sums: np.ndarray
    ) -> None:
        """As `integrals.moments`. `blocks` are its two kinds of weights, or one that serves as both."""
        if self._steps:
            space, most = self._space, self._most
            packed = space.array("packed", len(blocks), self._steps, len(states.whiten), WIDTH)
            packed[:, -1] = 0.0
            for block, target in zip(blocks, packed, strict=True):
                holes.pack_slots(block, *self._slots, target, False)
            scratch = space.array("lines", most, sums.shape[1], WIDTH), space.array("pairs", most, most, WIDTH)
            room = room_to_condition(states, most, space)
            for rows, part in self._portions(states):
                weights = packed[0, part], packed[-1, part]
                integrals.moments(table, imputation, states, rows, *room, weights, sums.reshape(-1), scratch)

    def _portions(self, states: States) -> Iterator[tuple[np.ndarray, slice]]:
        """The rows and packed steps for each call of a kernel, with a look for Ctrl-C before it."""
        steps = steps_at_once(states, self._most)
        for begin in range(0, self._steps, steps):
            stop_if_abandoned()
            yield self._rows[begin * WIDTH : (begin + steps) * WIDTH], slice(begin, begin + steps)
