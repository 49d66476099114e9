"""Evidence without a chain: statistics for known states, and plain tables of log-densities."""

import functools
from collections.abc import Callable

import numpy as np

from statewise.engine.kernels import transpose
from statewise.engine.kernels.holes import clear_slots
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.planning import MOST_JOBS
from statewise.engine.likelihood import EmissionLikelihood, Statistics, add_statistics, look_up
from statewise.engine.sweeps import TILE_BYTES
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


def _stretches(evidence: EmissionLikelihood, rows: int) -> list[range]:
    """For each job, the first rows of its blocks; a range's step is the block's size."""
    size = WIDTH * max(TILE_BYTES // (16 * WIDTH * (1 + evidence.states + evidence.width)), 16)
    share = size * -(-rows // (size * MOST_JOBS))
    return [range(begin, min(begin + share, rows), size) for begin in range(0, rows, share)]


def tally(
    evidence: EmissionLikelihood, offsets: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_jobs: int | None = None
) -> Statistics:
    """The evidence's statistics when row r has the state weights `weights[codes[r]]`. A code of -1 leaves a row out."""
    padded = np.zeros(len(codes) + WIDTH, np.int32)  # the table gets a first row of zeros
    np.add(codes, 1, out=padded[: len(codes)], casting="unsafe")
    table = flat(np.concatenate([np.zeros((1, evidence.states)), weights]))
    return _add_up(
        evidence, offsets, lambda slots, block, space: look_up(table, padded, slots, block, space, False), n_jobs
    )


def pool(evidence: EmissionLikelihood, offsets: np.ndarray, n_jobs: int | None = None) -> Statistics:
    """The statistics of an evidence with one state, which has every row."""
    return _add_up(evidence, offsets, lambda slots, block, space: block.fill(1.0), n_jobs)


def _add_up(
    evidence: EmissionLikelihood,
    offsets: np.ndarray,
    weigh: Callable[[np.ndarray, np.ndarray, Workspace], None],
    n_jobs: int | None,
) -> Statistics:
    rows, unscored = int(offsets[-1]), leading_rows(offsets, evidence.skip)

    def run(begins: range) -> Statistics:
        statistics: Statistics = {}
        with borrowed_workspace() as space:
            for begin in begins:
                stop_if_abandoned()
                slots, read = _consecutive_rows(begin, end := min(begin + begins.step, rows), evidence.skip)
                block = space.array("weights", len(read), evidence.states, WIDTH)
                weigh(slots, block, space)
                block[-1, :, (end - 1) % WIDTH + 1 :] = 0.0
                if evidence.skip:
                    clear_slots(block, unscored[slice(*unscored.searchsorted([begin, end]))] - begin)
                evidence.load(read, space.part("evidence"))
                evidence.accumulate(read, block, space.part("evidence"), statistics)
        return statistics

    return evidence.finish(functools.reduce(add_statistics, map_in_threads(run, _stretches(evidence, rows), n_jobs)))


def log_densities(evidence: EmissionLikelihood, offsets: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """Every row's log-density in every state, with zeros in the rows that are conditioned on."""
    rows = int(offsets[-1])
    check_memory(8 * rows * evidence.states, f"a result of {rows:,} rows by {evidence.states:,}")
    out = np.empty((rows + WIDTH, evidence.states))

    def run(begins: range) -> None:
        with borrowed_workspace() as space:
            for begin in begins:
                stop_if_abandoned()
                slots, read = _consecutive_rows(begin, min(begin + begins.step, rows), evidence.skip)
                block = space.array("densities", len(read), evidence.states, WIDTH)
                evidence.log_densities(read, block, space.part("evidence"), False)
                transpose.scatter(block, slots, out.reshape(-1))

    map_in_threads(run, _stretches(evidence, rows), n_jobs)
    out[leading_rows(offsets, evidence.skip)] = 0.0
    return out[:rows]
