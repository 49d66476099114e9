"""One pass over laid-out pieces. Each kind of sweep says what it keeps from the forward and the backward recursion."""

import numpy as np

from statewise.engine.kernels import planning, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.layout import Costs, Job, Tile
from statewise.engine.likelihood import EmissionLikelihood, Labels, Statistics, look_up
from statewise.engine.recursions import Block, Recursion, nothing
from statewise.engine.threads import stop_if_abandoned
from statewise.engine.workspace import Workspace, borrowed_workspace

TILE_BYTES = 4_000_000  # enough work to hide a call from Python, and still in the last cache
KEPT_BYTES = 64_000_000  # a longer group is walked back in stretches, each filtered again from its checkpoint
_ROW_COST = 60  # multiply-adds that would take as long as finding a row and keeping its score

Sums = tuple[Statistics, Statistics]  # of the chain and of the evidence


class Sweep:
    """Forward only, for scores and for the messages at boundaries."""

    walks_back = False  # so pieces need rows after their own
    adds_up = False  # so a job with one wrong piece is wrong
    effort = 1.0, 1.0  # its time in the recursion and in the evidence, over that of a forward pass
    after: np.ndarray | None = None  # where the walk back starts from, if the last sequence goes on past its rows
    heads: np.ndarray  # where the walk back arrives at each boundary
    tails: np.ndarray  # and where the piece before that boundary passes it

    def __init__(self, recursion: Recursion, evidence: EmissionLikelihood, labels: Labels | None) -> None:
        self.recursion, self.given_evidence, self.labels = recursion, evidence, labels
        self._penalties = None if labels is None else labels.penalties()
        plain = evidence.without_logs() if labels is None and recursion.takes_densities else None
        self.evidence, self._in_logs = plain or evidence, plain is None
        varies = recursion.graph.varying is not None
        step_bytes = 8 * WIDTH * (1 + evidence.states + evidence.width + recursion.width * (self.walks_back or varies))
        in_lane, as_scalar = int(self.effort[0] * recursion.cost), int(self.effort[0] * recursion.scalar_cost)
        rest = int(self.effort[1] * (evidence.cost + 8 * evidence.width)) + _ROW_COST
        self.costs = Costs(in_lane + rest, as_scalar + 2 * _ROW_COST + rest, max(TILE_BYTES // step_bytes, 2))
        self._block_steps = max(KEPT_BYTES // step_bytes, 16) if self.walks_back else 2 * self.costs.tile_steps

    def open(self, entries: np.ndarray, names: int) -> None:
        """Make the tables that tiles write to: a row per boundary, and a score per name."""
        self.entries, self.exits, self.scores = entries, np.zeros(entries.shape), np.zeros((names, 1))

    def run(self, job: Job) -> Sums:
        """Run one job's tiles."""
        sums: Sums = ({}, {})
        with borrowed_workspace() as space:
            for tile in job:
                self._run_tile(tile, space, sums)
        return sums

    def agrees(self, cuts: int) -> np.ndarray | bool:
        """Whether the two pieces at each cut agree about what lies after it."""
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
            if self.walks_back and stretch is not stretches[-1]:
                checkpoints.append((stretch, message.copy()))
            block.tile = stretch
            self._forward(block, keep=self.walks_back and stretch is stretches[-1])
        planning.file(block.scores.ravel(), tile.names, self.scores)
        if tile.has_boundaries:
            planning.file(exits.ravel(), tile.closes, self.exits)
        if self.walks_back:
            later, seams = self._start_back(tile, space)
            if self.after is not None and tile.total[0, 0] > tile.size:
                later[0] = self.after
            self._back(block, later, seams, sums)
            for block.tile, block.message in reversed(checkpoints):
                self._forward(block, keep=True)
                self._back(block, later, seams, sums)
            self._end_back(tile, later, seams, sums)

    def _forward(self, block: Block, keep: bool) -> None:
        self._read(block, keep and self.adds_up)
        self.recursion.forward(block, keep, nothing(1, block.tile.lanes))

    def _read(self, block: Block, fitting: bool) -> None:
        stop_if_abandoned()
        tile, space = block.tile, block.space
        block.rows = tile.rows(space, self.evidence.skip)
        densities = space.array("densities", tile.height, self.evidence.states, WIDTH)
        self.evidence.log_densities(block.rows, densities, space.part("evidence"), fitting)
        tile.silence(densities, 0.0 if self._in_logs else 1.0)
        if self.labels is not None and self._penalties is not None:
            rows = tile.rows(space.part("labels"), 0) if self.evidence.skip else block.rows
            look_up(self._penalties, self.labels.codes, rows, densities, space, add=True)
        block.values = tile.for_recursion(densities, space, "values")

    def _start_back(self, tile: Tile, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _back(self, block: Block, later: np.ndarray, seams: np.ndarray, sums: Sums) -> None:
        raise NotImplementedError

    def _end_back(self, tile: Tile, later: np.ndarray, seams: np.ndarray, sums: Sums) -> None:
        if tile.has_boundaries:
            planning.file(later.ravel(), tile.opens, self.heads)
            planning.file(seams.ravel(), tile.closes, self.tails)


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


class Smoothing(Sweep):
    """Keeps smoothed probabilities."""

    walks_back, effort = True, (1.8, 1.0)
    probabilities: np.ndarray
    TOLERANCE = 1e-11  # absolute, since walking back only ever averages an error

    def open(self, entries: np.ndarray, names: int) -> None:
        super().open(entries, names)
        self.heads, self.tails = np.zeros((2, *entries.shape))

    def agrees(self, cuts: int) -> np.ndarray:
        return np.abs(self.heads[:cuts] - self.tails[:cuts]).max(axis=1) <= self.TOLERANCE

    def _start_back(self, tile: Tile, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        shape = tile.groups, self.recursion.states, *tile.lanes
        seams = space.array("seams", *shape) if tile.has_boundaries else nothing(2, tile.lanes)
        return space.full("later", 0.0, *shape), seams

    def _back(self, block: Block, later: np.ndarray, seams: np.ndarray, sums: Sums) -> None:
        block.tile.write(self.recursion.smooth(block, later, seams, None), self.probabilities, block.space)


class Expecting(Smoothing):
    """Keeps expected counts and the evidence's statistics."""

    adds_up, effort = True, (2.3, 2.5)
    sequences: int  # smaller names belong to pieces that start a sequence

    def _back(self, block: Block, later: np.ndarray, seams: np.ndarray, sums: Sums) -> None:
        tile, space = block.tile, block.space
        weights = tile.for_evidence(self.recursion.smooth(block, later, seams, sums[0]), space)
        tile.silence(weights)
        self.evidence.accumulate(block.rows, weights, space.part("evidence"), sums[1])

    def _end_back(self, tile: Tile, later: np.ndarray, seams: np.ndarray, sums: Sums) -> None:
        super()._end_back(tile, later, seams, sums)
        if "start" not in sums[0]:
            sums[0]["start"] = np.zeros(self.recursion.states)
        planning.add_up(later.ravel(), tile.names, self.sequences, sums[0]["start"])


class Tracing(Sweep):
    """Keeps one path: the best, or with a uniform number per row a draw from the posterior."""

    walks_back = True
    path: np.ndarray
    names: np.ndarray  # what to write for each engine state
    uniforms: np.ndarray | None

    def open(self, entries: np.ndarray, names: int) -> None:
        super().open(entries, names)
        self.heads, self.tails = np.zeros((2, len(entries), 1))

    def agrees(self, cuts: int) -> np.ndarray:
        return self.heads[:cuts, 0] == self.tails[:cuts, 0]

    def _start_back(self, tile: Tile, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        return space.full("later", 0.0, *tile.own.shape), space.array("seams", *tile.own.shape)

    def _back(self, block: Block, later: np.ndarray, seams: np.ndarray, sums: Sums) -> None:
        tile, space = block.tile, block.space
        path = space.array("path", tile.size, tile.own.shape[1])
        uniforms = nothing(1, tile.lanes) if self.uniforms is None else tile.read(self.uniforms, space)
        self.recursion.trace(block, uniforms, later, path)
        transpose.write_path(path, tile.first, tile.own, tile.steps, self.names, self.path, seams)
