"""The Viterbi algorithm's most likely path, and forward filtering with backward sampling, which backtracks alike."""

import numpy as np

from statewise.engine.forward import Sums, Sweep
from statewise.engine.kernels import transpose
from statewise.engine.layout import Tile
from statewise.engine.recursions import Block, nothing
from statewise.engine.workspace import Workspace


class Backtracking(Sweep):
    """Keeps one path: the most likely or, given a uniform number for each row, a draw from the posterior."""

    has_backward_pass = True
    path: np.ndarray
    names: np.ndarray  # what to write for each engine state
    uniforms: np.ndarray | None

    def open(self, entries: np.ndarray, names: int) -> None:
        super().open(entries, names)
        self.heads, self.tails = np.zeros((2, len(entries), 1))

    def agrees(self, boundaries: int) -> np.ndarray:
        return self.heads[:boundaries, 0] == self.tails[:boundaries, 0]

    def _start_backward(self, tile: Tile, space: Workspace) -> tuple[np.ndarray, np.ndarray]:
        return space.full("later", 0.0, *tile.own.shape), space.array("passed", *tile.own.shape)

    def _backward(self, block: Block, later: np.ndarray, passed: np.ndarray, sums: Sums) -> None:
        tile, space = block.tile, block.space
        path = space.array("path", tile.size, tile.own.shape[1])
        uniforms = nothing(1, tile.lanes) if self.uniforms is None else tile.read(self.uniforms, space)
        self.recursion.backtrack(block, uniforms, later, path)
        transpose.write_path(path, tile.first, tile.own, tile.steps, self.names, self.path, passed)
