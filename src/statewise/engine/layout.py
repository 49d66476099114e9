"""How chunks of sequences are dealt to SIMD lanes, cache-sized tiles and threads' jobs.

The layout depends on the data and the model, never on the number of threads, so neither do the results.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statewise.engine.kernels import planning, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.planning import CLOSES, FIELDS, FIRST, NAME, OPENS, TOTAL
from statewise.engine.workspace import Workspace, flat

JOB_COST = 6_000_000  # multiply-adds, about 0.1 ms: less is not worth waking a thread


class Costs(NamedTuple):
    """A sweep's multiply-adds for a row, roughly, and the steps of lanes that make a tile."""

    in_lane: int
    as_scalar: int
    tile_steps: int


class Tile:
    """Groups of chunks that run one after another in one buffer. A group is a chunk per lane, or one chunk as scalars.

    Log-densities are always computed across lanes: in a tile of scalars, the lanes hold consecutive rows.
    """

    def __init__(self, table: np.ndarray, lengths: np.ndarray) -> None:
        """`table` is chunks as (fields, groups, lanes), and `lengths` has each group's number of steps."""
        self.table, (_, self.groups, lanes) = table, table.shape
        self.first, self.names, self.opens, self.closes = table[FIRST], table[NAME], table[OPENS], table[CLOSES]
        places = np.empty((3, self.groups, lanes))  # kernels count in doubles, the one type that lanes have
        self.steps = np.empty(self.groups + 1, np.int64)
        self._has_unscored, self.has_boundaries = planning.describe(table, lengths, places, self.steps)
        self.own, self.total, self.size, self.in_lanes = places[1], places[2], int(self.steps[-1]), lanes > 1
        self.lanes = (WIDTH,) if self.in_lanes else ()  # the last axis of the recursion's arrays
        self.height = self.size if self.in_lanes else -(-self.size // WIDTH)  # steps of the likelihood's blocks
        places = places if self.in_lanes else places[:, :, 0]
        self._first, self.spans = places[0], (self.steps, places[1], places[2])

    def spans_in_every_lane(self) -> tuple[np.ndarray, ...]:
        """The `spans` of a tile of scalars, repeated in every lane for the kernels that take vectors."""
        return self.steps, self.own.repeat(WIDTH, axis=1), self.total.repeat(WIDTH, axis=1)

    def blocks(self, size: int) -> list["Tile"]:
        """Itself, or if it is one group of more than `size` steps, that group in stretches."""
        if self.groups > 1 or self.size <= size:
            return [self]
        count = -(-self.size // size)
        edges = [self.size * index // count for index in range(count + 1)]
        shift = np.array([1, -1, -1, -1, 0, 0, 0])[:, None, None]
        return [Tile(self.table + begin * shift, np.array([end - begin])) for begin, end in pairwise(edges)]

    def rows(self, space: Workspace, lowest: int) -> np.ndarray:
        """The row to read in each slot. Idle slots get a real row too."""
        return self._list(space.array("rows", self.height, WIDTH, dtype=np.int64), self.spans[2], lowest, lowest)

    def _list(self, out: np.ndarray, lengths: np.ndarray, lowest: int, filler: int) -> np.ndarray:
        if not self.in_lanes:
            out[-1] = filler
        slots = out.view(float).reshape(-1, *self.lanes)
        transpose.list_rows(self._first, lengths, self.steps, (lowest, filler), slots)
        return out

    def fill_unscored(self, block: np.ndarray, value: float = 0.0) -> None:
        """Put `value` in the unscored rows of a block that has the likelihood's layout."""
        if self._has_unscored:
            planning.fill_unscored(self.table, self.steps, value, block)

    def for_recursion(self, block: np.ndarray, space: Workspace, name: str) -> np.ndarray:
        """One of the likelihood's blocks in the recursion's layout."""
        if self.in_lanes:
            return block
        out = space.array(name, self.height, WIDTH, block.shape[1])
        out[:] = block.transpose(0, 2, 1)
        return out.reshape(-1, block.shape[1])[: self.size]

    def for_likelihood(self, block: np.ndarray, space: Workspace) -> np.ndarray:
        """One of the recursion's blocks in the likelihood's layout, with zeros in idle slots."""
        if self.in_lanes:
            return block
        out, whole = space.array("across", self.height, block.shape[1], WIDTH), self.size // WIDTH
        out[:whole] = block[: whole * WIDTH].reshape(whole, WIDTH, block.shape[1]).transpose(0, 2, 1)
        if whole < self.height:
            out[whole] = 0.0
            out[whole, :, : self.size % WIDTH] = block[whole * WIDTH :].T
        return out

    def write(self, block: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        """Copy a block in the recursion's layout to `out`, leaving out the rows that a chunk only looks ahead to."""
        owned = self._list(space.array("owned", self.height, WIDTH, dtype=np.int64), self.spans[1], 0, -1)
        transpose.scatter(self.for_likelihood(block, space), owned, out.reshape(-1))

    def read(self, values: np.ndarray, space: Workspace) -> np.ndarray:
        """A number per row, in the recursion's layout."""
        block = space.array("numbers", self.height, 1, WIDTH)
        transpose.gather(transpose.Table(flat(values), 1, 0, np.zeros(1)), self.rows(space, 0), block)
        return block.reshape(-1, WIDTH) if self.in_lanes else block.reshape(-1)[: self.size]


class Job:
    """Tiles for one thread. Each is set up when first reached, while the other threads are busy in kernels."""

    def __init__(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self._parts, self._tiles = parts, list[Tile]()

    def __iter__(self) -> Iterator[Tile]:
        for index, (table, lengths) in enumerate(self._parts):
            if index == len(self._tiles):
                self._tiles.append(Tile(np.ascontiguousarray(table), np.ascontiguousarray(lengths)))
            yield self._tiles[index]


def lay_out(chunks: np.ndarray, costs: Costs, in_lanes: bool = True) -> list[Job]:
    """Deal a table of chunks (see `kernels.planning`) into jobs that are each worth a thread."""
    count, lengths = chunks.shape[1], chunks[TOTAL]
    if count == 1:
        return [Job([(chunks[:, :, None], lengths)])]
    order, job_steps = (-lengths).argsort(kind="stable"), JOB_COST // (WIDTH * costs.in_lane) + 1
    fewest = max(WIDTH * costs.in_lane // costs.as_scalar, WIDTH // 8 + 1)  # scalars also need far less memory
    begin, spare = (
        planning.count_scalars(lengths[order], min(fewest, WIDTH // 2), job_steps) if in_lanes else (count, 0)
    )
    jobs = []
    if begin or spare:
        scalars = np.concatenate([order[:begin], order[count - spare :]])
        jobs += _jobs(chunks, scalars, 1, costs.tile_steps * WIDTH // 2, JOB_COST // costs.as_scalar + 1)
    if begin < count - spare:
        jobs += _jobs(chunks, order[begin : count - spare], WIDTH, costs.tile_steps, job_steps)
    return jobs


def _jobs(chunks: np.ndarray, order: np.ndarray, lanes: int, tile_steps: int, job_steps: int) -> list[Job]:
    groups = -(-len(order) // lanes)
    table, tiles = np.empty((FIELDS, groups, lanes), np.int64), np.empty((2, groups + 1), np.int64)
    owners, edges = tiles[:, : planning.arrange(chunks, order, tile_steps, job_steps, table, tiles) + 1].tolist()
    jobs: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for job, (begin, end) in zip(owners, pairwise(edges), strict=False):
        jobs.setdefault(job, []).append((table[:, begin:end], table[TOTAL, begin:end, 0]))
    return list(map(Job, jobs.values()))
