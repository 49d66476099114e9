"""The forward-backward algorithm: smoothed probabilities, and the expected statistics of Baum-Welch's E-step."""

import numpy as np

from statewise.engine.forward import Sums, Sweep
from statewise.engine.kernels import planning
from statewise.engine.layout import Tile
from statewise.engine.recursions import Block, nothing
from statewise.engine.workspace import Workspace


class Smoothing(Sweep):
    """Keeps smoothed probabilities."""

    has_backward_pass, effort = True, (1.8, 1.0)
    probabilities: np.ndarray
    TOLERANCE = 1e-11  # absolute, since the backward pass averages errors and never enlarges them

    def open(self, entries: np.ndarray, names: int) -> None:
        super().open(entries, names)
        self.heads, self.tails = np.zeros((2, *entries.shape))

    def agrees(self, boundaries: int) -> np.ndarray:
        return np.abs(self.heads[:boundaries] - self.tails[:boundaries]).max(axis=1) <= self.TOLERANCE

    def _start_backward(self, tile: Tile, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        shape = tile.groups, self.recursion.states, *tile.lanes
        passed = space.array("passed", *shape) if tile.has_boundaries else nothing(2, tile.lanes)
        return space.full("later", 0.0, *shape), passed

    def _backward(self, block: Block, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        block.tile.write(self.recursion.backward(block, later, passed, None), self.probabilities, block.space)


class EStep(Smoothing):
    """Keeps expected counts and the emission's statistics."""

    sums_statistics, effort = True, (2.3, 2.5)
    sequences: int  # their number; a chunk whose score has a lower place starts a sequence

    def _backward(self, block: Block, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        tile, space = block.tile, block.space
        weights = tile.for_likelihood(self.recursion.backward(block, later, passed, sums[0]), space)
        tile.fill_unscored(weights)
        self.likelihood.accumulate(block.rows, weights, space.part("likelihood"), sums[1])

    def _end_backward(self, tile: Tile, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        super()._end_backward(tile, later, passed, sums)
        if "start" not in sums[0]:
            sums[0]["start"] = np.zeros(self.recursion.states)
        planning.add_up(later.ravel(), tile.names, self.sequences, sums[0]["start"])


class SmoothingAndCounts(EStep):
    """Keeps expected counts and smoothed probabilities."""

    def _backward(self, block: Block, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        block.tile.write(self.recursion.backward(block, later, passed, sums[0]), self.probabilities, block.space)
