"""An emission's likelihood without a chain: statistics for known states, and plain tables of log-densities."""

import functools
from collections.abc import Callable

import numpy as np

from statewise.engine.forward import TILE_BYTES
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.missing import clear_slots
from statewise.engine.kernels.planning import MOST_JOBS
from statewise.engine.likelihood import EmissionLikelihood, Statistics, add_statistics, look_up
from statewise.engine.threads import map_in_threads, stop_if_abandoned
from statewise.engine.workspace import Workspace, borrowed_workspace, flat
from statewise.limits import check_memory


def leading_rows(offsets: np.ndarray, count: int) -> np.ndarray:
    """The first `count` rows of every sequence, or all of a shorter one, as an ascending index."""
    if not count:
        return np.empty(0, np.int64)
    counts = np.minimum(offsets[1:] - offsets[:-1], count)
    ends = counts.cumsum()
    return np.asarray(np.arange(ends[-1]) + (offsets[:-1] + counts - ends).repeat(counts))


def _consecutive_rows(begin: int, end: int, lowest: int) -> tuple[np.ndarray, np.ndarray]:
    """The slots from `begin` to `end`, filled up to whole steps, and the row that each reads."""
    slots = rows = np.arange(begin, end + (begin - end) % WIDTH).reshape(-1, WIDTH)
    if begin < lowest or slots.size > end - begin:
        rows = np.clip(slots, lowest, max(end - 1, lowest))
    return slots, rows


def _stretches(likelihood: EmissionLikelihood, rows: int) -> list[range]:
    """For each job, the first rows of its blocks; a range's step is the block's size."""
    size = WIDTH * max(TILE_BYTES // (16 * WIDTH * (1 + likelihood.states + likelihood.width)), 16)
    share = size * -(-rows // (size * MOST_JOBS))
    return [range(begin, min(begin + share, rows), size) for begin in range(0, rows, share)]


def tally(
    likelihood: EmissionLikelihood,
    offsets: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    n_jobs: int | None = None,
) -> Statistics:
    """The emission's statistics when row r has the state weights `weights[codes[r]]`. A code of -1 leaves a row out."""
    padded = np.zeros(len(codes) + WIDTH, np.int32)  # the table gets a first row of zeros
    np.add(codes, 1, out=padded[: len(codes)], casting="unsafe")
    table = flat(np.concatenate([np.zeros((1, likelihood.states)), weights]))
    return _add_up(
        likelihood, offsets, lambda slots, block, space: look_up(table, padded, slots, block, space, False), n_jobs
    )


def pool(likelihood: EmissionLikelihood, offsets: np.ndarray, n_jobs: int | None = None) -> Statistics:
    """The statistics of an emission with one state, which takes every row."""
    return _add_up(likelihood, offsets, lambda slots, block, space: block.fill(1.0), n_jobs)


def _add_up(
    likelihood: EmissionLikelihood,
    offsets: np.ndarray,
    weigh: Callable[[np.ndarray, np.ndarray, Workspace], None],
    n_jobs: int | None,
) -> Statistics:
    rows, unscored = int(offsets[-1]), leading_rows(offsets, likelihood.skip)

    def run(begins: range) -> Statistics:
        statistics: Statistics = {}
        with borrowed_workspace() as space:
            for begin in begins:
                stop_if_abandoned()
                slots, read = _consecutive_rows(begin, end := min(begin + begins.step, rows), likelihood.skip)
                block = space.array("weights", len(read), likelihood.states, WIDTH)
                weigh(slots, block, space)
                block[-1, :, (end - 1) % WIDTH + 1 :] = 0.0
                if likelihood.skip:
                    clear_slots(block, unscored[slice(*unscored.searchsorted([begin, end]))] - begin)
                likelihood.load(read, space.part("likelihood"))
                likelihood.accumulate(read, block, space.part("likelihood"), statistics)
        return statistics

    parts = map_in_threads(run, _stretches(likelihood, rows), n_jobs)
    return likelihood.finish(functools.reduce(add_statistics, parts))


def log_densities(likelihood: EmissionLikelihood, offsets: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """Every row's log-density in every state, with zeros in the rows that are conditioned on."""
    rows = int(offsets[-1])
    check_memory(8 * rows * likelihood.states, f"a result of {rows:,} rows by {likelihood.states:,}")
    out = np.empty((rows + WIDTH, likelihood.states))

    def run(begins: range) -> None:
        with borrowed_workspace() as space:
            for begin in begins:
                stop_if_abandoned()
                slots, read = _consecutive_rows(begin, min(begin + begins.step, rows), likelihood.skip)
                block = space.array("densities", len(read), likelihood.states, WIDTH)
                likelihood.log_densities(read, block, space.part("likelihood"), False)
                transpose.scatter(block, slots, out.reshape(-1))

    map_in_threads(run, _stretches(likelihood, rows), n_jobs)
    out[leading_rows(offsets, likelihood.skip)] = 0.0
    return out[:rows]
