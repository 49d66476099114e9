"""What the engine needs to know about the data: log-densities for a block of rows, and additive statistics."""

import functools
from dataclasses import dataclass

import numpy as np

from statewise.engine.kernels import products, transpose
from statewise.engine.kernels.functions import NEGLIGIBLE
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.workspace import Workspace, flat

Statistics = dict[str, np.ndarray]
LEAST_WEIGHT = float(np.exp(NEGLIGIBLE))  # of a transition that varies by row


def add_statistics(total: Statistics, more: Statistics) -> Statistics:
    """Add `more` to `total` in place. A name that either lacks counts as zeros."""
    for name, value in more.items():
        if name in total:
            total[name] += value
        else:
            total[name] = value
    return total


class EmissionLikelihood:
    """An emission bound to data, which gives p(row | state).

    Threads share it, so whatever belongs to one block goes in the workspace.
    `rows` is (steps, lanes) and says which stacked row each slot holds; blocks are (steps, states, lanes).
    """

    states: int
    skip = 0  # the rows at the start of a sequence that are conditioned on; `rows` never holds a smaller number
    state_history = 0  # the earlier rows' states that a density depends on; `states` then counts their combinations
    width = 0  # doubles of workspace per row
    cost = 0  # multiply-adds per row, roughly

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        """Fill `out`. With `fitting`, `accumulate` follows for the same block."""
        raise NotImplementedError

    def without_logs(self) -> "EmissionLikelihood | None":
        """A variant whose `log_densities` gives the densities themselves, if that is quicker and they cannot underflow."""
        return None

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        """Get ready for `accumulate` when the log-densities are not wanted."""
        self.log_densities(rows, space.array("unused", len(rows), self.states, WIDTH), space, True)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        """Add the block's statistics to `statistics`, which starts empty. It may overwrite `weights`."""
        raise NotImplementedError

    def finish(self, statistics: Statistics) -> Statistics:
        """Turn the sums over all blocks into the emission's own statistics, which are still additive."""
        return statistics


class TransitionWeights(EmissionLikelihood):
    """Transition weights that vary by row, computed like log-densities with an edge in the place of each state."""

    is_mixing = False  # whether every pair of states has an edge, with a weight that is safe in scaled arithmetic

    def accumulate_slopes(self, rows: np.ndarray, slopes: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        """If `is_mixing`: as `accumulate`, from the expected counts over the weights, which `slopes` may have replaced."""
        raise NotImplementedError

    def densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        """Fill `out` with the weights themselves, at least e^NEGLIGIBLE. They stay there until any `accumulate`."""
        raise NotImplementedError


@functools.cache
def single_columns(count: int) -> np.ndarray:
    """The `pairs` with which `weigh` sums so many columns as they are."""
    return np.column_stack([np.arange(count), np.full(count, -1)])


def weigh(
    weights: np.ndarray, block: np.ndarray, pairs: np.ndarray, space: Workspace, sums: Statistics, name: str
) -> None:
    """Add each state's weighted sums of these products of the block's columns to sums[name]."""
    if name not in sums:
        sums[name] = np.zeros((weights.shape[1], len(pairs)))
    products.weigh(weights, block, pairs, sums[name], space.array("products", products.STEPS, 4, WIDTH))


def look_up(
    table: np.ndarray, codes: np.ndarray, rows: np.ndarray, out: np.ndarray, space: Workspace, add: bool
) -> None:
    """Set each slot of `out` to row `codes[row]` of the flat `table`, or add that to it."""
    scratch = space.array("picked", WIDTH, dtype=np.int64), space.array("found", out.shape[1], WIDTH)
    transpose.look_up(table, flat(codes), rows, add, out, scratch)


@dataclass(frozen=True)
class Labels:
    """Labels rule states out: row r may be in the states where allowed[codes[r]] is true."""

    codes: np.ndarray  # (rows,) int32
    allowed: np.ndarray  # (kinds of label, states) bool

    def penalties(self, columns: int) -> np.ndarray:
        """The flat table that is added to so many columns of log-densities: as many for each state."""
        return flat(np.where(self.allowed, 0.0, -np.inf).repeat(columns // self.allowed.shape[1], axis=1))

    def take(self, rows: np.ndarray | slice) -> "Labels":
        """The labels of some rows."""
        return Labels(self.codes[rows], self.allowed)
