"""The forward algorithm, for scores and filtering. Its `Sweep` is also the frame that backward passes plug into."""

import numpy as np

from statewise.engine.kernels import planning
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.layout import Costs, Job, Tile
from statewise.engine.likelihood import EmissionLikelihood, Labels, Statistics, look_up
from statewise.engine.recursions import Block, Recursion, nothing
from statewise.engine.threads import stop_if_abandoned
from statewise.engine.workspace import Workspace, borrowed_workspace

TILE_BYTES = 4_000_000  # enough work to hide a call from Python, and still in the last cache
KEPT_BYTES = 64_000_000  # a longer group's backward pass runs in stretches, each filtered again from its checkpoint
_ROW_COST = 60  # multiply-adds that would take as long as finding a row and keeping its score

Sums = tuple[Statistics, Statistics]  # the chain's counts and the emission's statistics


class Sweep:
    """One pass over chunks of sequences. By itself it runs forward, and keeps only scores and the messages at boundaries.

    A message is the log of the predicted state probabilities. `entries` has the message that each boundary's next chunk
    starts from, and `exits` gets the one that the chunk before it arrives at.
    """

    has_backward_pass = False  # if so, a chunk must look ahead past its own rows
    sums_statistics = False  # if so, one wrong chunk spoils its whole job
    effort = 1.0, 1.0  # its time in the recursion and in the likelihood, over that of a forward pass
    after: np.ndarray | None = None  # where the backward pass starts, if the last sequence goes on past its rows
    heads: np.ndarray  # the backward pass's result at each boundary, from the chunk that starts there
    tails: np.ndarray  # the same, from the look-ahead of the chunk that ends there

    def __init__(self, recursion: Recursion, likelihood: EmissionLikelihood, labels: Labels | None) -> None:
        self.recursion, self.given_likelihood, self.labels = recursion, likelihood, labels
        self._penalties = None if labels is None else labels.penalties(likelihood.states)
        plain = likelihood.without_logs() if labels is None and recursion.takes_densities else None
        self.likelihood, self._in_logs = plain or likelihood, plain is None
        kept = recursion.width * (self.has_backward_pass or recursion.graph.varying is not None)
        step_bytes = 8 * WIDTH * (1 + likelihood.states + likelihood.width + kept)
        in_lane, as_scalar = int(self.effort[0] * recursion.cost), int(self.effort[0] * recursion.scalar_cost)
        rest = int(self.effort[1] * (likelihood.cost + 8 * likelihood.width)) + _ROW_COST
        self.costs = Costs(in_lane + rest, as_scalar + 2 * _ROW_COST + rest, max(TILE_BYTES // step_bytes, 2))
        self._block_steps = max(KEPT_BYTES // step_bytes, 16) if self.has_backward_pass else 2 * self.costs.tile_steps

    def open(self, entries: np.ndarray, names: int) -> None:
        """Make the tables that tiles write to: a row for each boundary, and `names` scores."""
        self.entries, self.exits, self.scores = entries, np.zeros(entries.shape), np.zeros((names, 1))

    def run(self, job: Job) -> Sums:
        """Run one job's tiles."""
        sums: Sums = ({}, {})
        with borrowed_workspace() as space:
            for tile in job:
                self._run_tile(tile, space, sums)
        return sums

    def agrees(self, boundaries: int) -> np.ndarray | bool:
        """Whether the backward passes of the two chunks at each boundary agree there."""
        return True

    def _run_tile(self, tile: Tile, space: Workspace, sums: Sums) -> None:
        stretches = tile.blocks(self._block_steps * (1 if tile.in_lanes else WIDTH // 2))
        shape = tile.groups, self.recursion.states, *tile.lanes
        message = space.array("message", *shape)
        planning.fetch(self.entries, tile.opens, self.recursion.graph.log_start, message.ravel())
        carries = tile.has_boundaries or len(stretches) > 1
        exits = space.array("exits", *shape) if carries else nothing(2, tile.lanes)
        block = Block(tile, space, message, exits, space.full("scores", 0.0, tile.groups, *tile.lanes), self._in_logs)

        checkpoints = []
        for stretch in stretches:
            if self.has_backward_pass and stretch is not stretches[-1]:
                checkpoints.append((stretch, message.copy()))
            block.tile = stretch
            self._forward(block, keep=self.has_backward_pass and stretch is stretches[-1])
        planning.file(block.scores.ravel(), tile.names, self.scores)
        if tile.has_boundaries:
            planning.file(exits.ravel(), tile.closes, self.exits)
        if self.has_backward_pass:
            later, passed = self._start_backward(tile, space)
            if self.after is not None and tile.total[0, 0] > tile.size:
                later[0] = self.after
            self._backward(block, later, passed, sums)
            for block.tile, block.message in reversed(checkpoints):
                self._forward(block, keep=True)
                self._backward(block, later, passed, sums)
            self._end_backward(tile, later, passed, sums)

    def _forward(self, block: Block, keep: bool) -> None:
        self._read(block, keep and self.sums_statistics)
        self.recursion.forward(block, keep, nothing(1, block.tile.lanes))

    def _read(self, block: Block, fitting: bool) -> None:
        stop_if_abandoned()
        tile, space = block.tile, block.space
        block.rows = tile.rows(space, self.likelihood.skip)
        densities = space.array("densities", tile.height, self.likelihood.states, WIDTH)
        self.likelihood.log_densities(block.rows, densities, space.part("likelihood"), fitting)
        tile.fill_unscored(densities, 0.0 if self._in_logs else 1.0)
        if self.labels is not None and self._penalties is not None:
            rows = tile.rows(space.part("labels"), 0) if self.likelihood.skip else block.rows
            look_up(self._penalties, self.labels.codes, rows, densities, space, add=True)
        block.values = tile.for_recursion(densities, space, "values")

    def _start_backward(self, tile: Tile, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _backward(self, block: Block, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        raise NotImplementedError

    def _end_backward(self, tile: Tile, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        if tile.has_boundaries:
            planning.file(later.ravel(), tile.opens, self.heads)
            planning.file(passed.ravel(), tile.closes, self.tails)


class Filtering(Sweep):
    """Keeps each row's score and, if given a place for them, its filtered probabilities."""

    row_scores: np.ndarray
    probabilities: np.ndarray | None

    def _forward(self, block: Block, keep: bool) -> None:
        tile, space = block.tile, block.space
        row_scores = space.array("row scores", tile.size, *tile.lanes)
        self._read(block, fitting=False)
        self.recursion.forward(block, False, row_scores)
        tile.write(row_scores.reshape(tile.size, 1, *tile.lanes), self.row_scores, space)
        if self.probabilities is not None:
            tile.write(block.values, self.probabilities, space)
