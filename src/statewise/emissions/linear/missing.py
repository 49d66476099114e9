"""Marginalises missing cells. A block's incomplete rows are packed together, so complete rows cost nothing extra."""

from collections.abc import Iterator

import numpy as np

from statewise.engine import Workspace
from statewise.engine.kernels import conditioning
from statewise.engine.kernels.conditioning import PACK_STEPS, Algebra, Imputation, Pack, States
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.missing import MOST_BUCKETS, Found, clear_slots, pack_slots, sort_missing
from statewise.engine.kernels.transpose import Table
from statewise.engine.threads import stop_if_abandoned

NO_IMPUTATION = Imputation(np.empty(0, np.int32), np.empty((0, 0, 2)))
_NO_BLOCK = np.empty((0, 0, WIDTH))
_WORK_AT_ONCE = 100_000_000  # multiply-adds in each lane between two looks for Ctrl-C: about a tenth of a second


def steps_at_once(states: States, most: int) -> int:
    """How many steps of rows with at `most` so many missing cells one call of a kernel should take."""
    count, targets, size = states.whiten.shape
    return int(_WORK_AT_ONCE // (count * (most * most * (most + targets) + size * targets)) + 1)


def room_to_condition(states: States, most: int, space: Workspace) -> tuple[Pack, Algebra]:
    """Scratch for rows with at `most` so many missing cells."""
    targets, size = states.whiten.shape[1:]
    places, starts, precisions, spreads = space.array("lists", 4, PACK_STEPS, most, WIDTH)
    gram, factor, covariance = space.array("squares", 3, most, most, WIDTH)
    counts, shared = space.array("counts", 2, PACK_STEPS + 1, dtype=np.int64)
    rows = space.array("pack", PACK_STEPS, WIDTH, dtype=np.int64)
    design, constants = space.array("design", PACK_STEPS, size, WIDTH), space.array("constants", PACK_STEPS, WIDTH)
    residuals, columns = space.array("residuals", targets, WIDTH), space.array("columns", most, targets, WIDTH)
    return (
        Pack(rows, design, places, starts, precisions, spreads, constants, counts, shared),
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
        buckets = space.array("buckets", max(MOST_BUCKETS, design.shape[1] + 1), dtype=np.int64)
        found = Found(self.observed, slots, positions, incomplete_rows, empty, space.array("keys", 1, WIDTH), buckets)
        incomplete, blank, self._most, self.has_infinity = sort_missing(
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
            clear_slots(block, self._empty)

    def marginalise_missing(self, table: Table, states: States, imputation: Imputation, *blocks: np.ndarray) -> None:
        """Put right a block of log-densities, or its two parts as `conditioning.marginal_densities` splits them."""
        for block in blocks:
            self.clear_empty(block)
        if self._steps:
            packed = self._space.array("packed", len(blocks), self._steps, len(states.whiten), WIDTH)
            room, distances = room_to_condition(states, self._most, self._space), (*packed, _NO_BLOCK)[1]
            for rows, part in self._portions(states):
                conditioning.marginal_densities(
                    table, imputation, states, rows, *room, packed[0, part], distances[part]
                )
            for block, marginal in zip(blocks, packed, strict=True):
                pack_slots(block, *self._slots, marginal, True)

    def add_moments(
        self, table: Table, states: States, imputation: Imputation, blocks: tuple[np.ndarray, ...], sums: np.ndarray
    ) -> None:
        """As `conditioning.expected_moments`. `blocks` are its two kinds of weights, or one that serves as both."""
        if self._steps:
            space, most = self._space, self._most
            packed = space.array("packed", len(blocks), self._steps, len(states.whiten), WIDTH)
            packed[:, -1] = 0.0
            for block, target in zip(blocks, packed, strict=True):
                pack_slots(block, *self._slots, target, False)
            scratch = space.array("lines", most, sums.shape[1], WIDTH), space.array("pairs", most, most, WIDTH)
            room = room_to_condition(states, most, space)
            for rows, part in self._portions(states):
                weights = packed[0, part], packed[-1, part]
                conditioning.expected_moments(
                    table, imputation, states, rows, *room, weights, sums.reshape(-1), scratch
                )

    def _portions(self, states: States) -> Iterator[tuple[np.ndarray, slice]]:
        """The rows and packed steps for each call of a kernel, with a look for Ctrl-C before it."""
        steps = steps_at_once(states, self._most)
        for begin in range(0, self._steps, steps):
            stop_if_abandoned()
            yield self._rows[begin * WIDTH : (begin + steps) * WIDTH], slice(begin, begin + steps)
