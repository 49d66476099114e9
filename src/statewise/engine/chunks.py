"""Splits long sequences into chunks that can run side by side, with the same result to rounding.

The forward message at each chunk boundary comes from a burn-in. After the real pass, it is checked against the message
that the chunk before it arrived at. Chunks that disagree are joined and run again.
"""

import numpy as np

from statewise.engine.burn_in import Boundaries, BurnIn, distances
from statewise.engine.forward import Sums, Sweep
from statewise.engine.kernels import planning
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.planning import FIELDS, FIRST, NAME, TOTAL, Runs
from statewise.engine.layout import JOB_COST, Job, lay_out
from statewise.engine.likelihood import add_statistics
from statewise.engine.threads import map_in_threads
from statewise.engine.workspace import flat

_SHORTEST_CHUNK, _AMPLE_CHUNK, _LONGEST_CHUNK = 64, 512, 16_384
_PLANNING_COST = JOB_COST  # multiply-adds that would take as long as planning the chunks
_USUAL_BURN_IN = 150  # steps
_BOUNDARY_TOLERANCE = 1e-11  # in logs, so relative, since later rows may favour the least likely state
_NO_BOUNDARIES = Boundaries(np.empty(0, np.int64), np.empty(0, np.int64), 0)

# What sweeps of one kind and cost share. The dictionary has the latest layout, keyed by the look-ahead at each boundary.
_Plan = tuple[Boundaries, BurnIn | None, dict[bytes, list[Job]]]


def are_close(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether each row of two tables of log messages is the same, to rounding."""
    return distances(first, second) <= _BOUNDARY_TOLERANCE


def _within(marked: np.ndarray, owners: np.ndarray, reach: int) -> np.ndarray:
    """Which boundaries are at most `reach` places from a marked one in the same sequence."""
    places, before = np.arange(len(marked)), np.append(0, np.cumsum(marked))
    low = np.maximum(places - reach, np.searchsorted(owners, owners))
    high = np.minimum(places + reach + 1, np.searchsorted(owners, owners, side="right"))
    return np.asarray(before[high] > before[low])


class Chunker:
    """Runs sweeps over one set of sequences. It remembers layouts and burn-in lengths from one sweep to the next."""

    def __init__(self, offsets: np.ndarray, context: np.ndarray | None, skip: int, n_jobs: int | None) -> None:
        offsets = flat(offsets)
        self.runs = Runs(offsets[:-1], offsets[:-1] if context is None else flat(offsets[:-1] + context), offsets[1:])
        self.count, lengths = len(offsets) - 1, self.runs.ends - self.runs.begins
        self.rows, self.longest = (int(lengths.sum()), int(lengths.max())) if self.count > 1 else [int(lengths[0])] * 2
        self.skip, self.n_jobs = skip, n_jobs
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def run(self, sweep: Sweep, entries: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, Sums]:
        """Each sequence's score, its last message if `entries` gives it a first, and the sweep's sums."""
        (boundaries, burn_in, layouts), carried = self._plan(sweep, entries is not None), entries is not None
        table = np.empty((len(boundaries.rows), sweep.recursion.states))  # given entries follow these
        sweep.open(table if entries is None else np.concatenate([table, entries]), self.count + len(table))
        ahead = _NO_BOUNDARIES.rows if burn_in is None else burn_in.enter(sweep, entries)
        if (key := ahead.tobytes()) not in layouts:
            layouts.clear()
            layouts[key] = self._lay_out(self._chunks(sweep, boundaries, ahead, carried), sweep)
        done = self._run_jobs(sweep, layouts[key])
        scores, rounds = sweep.scores[: self.count, 0], 0
        while burn_in is not None:
            alive, apart = ahead >= 0, distances(sweep.entries[: len(table)], sweep.exits[: len(table)])
            if not (failed := alive & ~((apart <= _BOUNDARY_TOLERANCE) & sweep.agrees(len(table)))).any():
                burn_in.confirm(rounds == 0 and apart.max(where=alive, initial=0.0) <= _BOUNDARY_TOLERANCE / 10)
                scores = scores + np.bincount(boundaries.owners, sweep.scores[self.count :, 0], self.count)
                break
            if burn_in.withdraw(failed):
                return self.run(sweep, entries)
            if rounds:  # failures are spreading, so join the neighbours too
                failed = alive & _within(failed, boundaries.owners, 4 ** (rounds - 1))
            ahead, gone, rounds = np.where(failed, -1, ahead), self.count + np.flatnonzero(failed), rounds + 1
            sweep.scores[gone] = 0.0
            joined = self._chunks(sweep, boundaries, ahead, carried)
            done = self._redo(sweep, joined, boundaries.rows[failed], gone, done)

        sums = done[0][1]
        for _, (counts, statistics) in done[1:]:
            add_statistics(sums[0], counts)
            add_statistics(sums[1], statistics)
        return scores, sweep.exits[len(table) :], sums

    def _run_jobs(self, sweep: Sweep, jobs: list[Job]) -> list[tuple[Job, Sums]]:
        return list(zip(jobs, map_in_threads(sweep.run, jobs, self.n_jobs), strict=True))

    def _redo(
        self, sweep: Sweep, chunks: np.ndarray, rows: np.ndarray, gone: np.ndarray, done: list[tuple[Job, Sums]]
    ) -> list[tuple[Job, Sums]]:
        """Run again the joined chunks that span these rows and, if statistics are summed, all that shared their jobs."""
        names, kept = chunks[NAME, np.searchsorted(chunks[FIRST], rows, side="right") - 1], []
        if sweep.sums_statistics:
            spoiled = np.concatenate([names, gone])
            for job, sums in done:
                members = np.concatenate([tile.names.ravel() for tile in job])
                if np.isin(members, spoiled).any():
                    names = np.concatenate([names, members])
                else:
                    kept.append((job, sums))
        return kept + self._run_jobs(sweep, self._lay_out(chunks.compress(np.isin(chunks[NAME], names), axis=1), sweep))

    def _plan(self, sweep: Sweep, carried: bool) -> _Plan:
        graph, skip = sweep.recursion.graph, max(self.skip, sweep.likelihood.skip)
        may_chunk = self._is_worth_chunking(sweep) and graph.may_forget
        key = type(sweep), sweep.costs, skip, carried, sweep.after is None, may_chunk, graph.memory
        if key not in self._plans:
            if len(self._plans) > 8:
                self._plans.clear()
            boundaries = self._choose_boundaries(sweep) if may_chunk else _NO_BOUNDARIES
            burn_in = BurnIn(self.runs, boundaries, skip, self.n_jobs) if len(boundaries.rows) else None
            self._plans[key] = boundaries, burn_in, {}
        return self._plans[key]

    def _suits_scalars(self, sweep: Sweep) -> bool:
        """Whether the log-densities are nearly all the work, and a few groups of lanes would share out badly among threads."""
        costs = sweep.costs
        return self.count < 4 * WIDTH and 4 * self.longest < self.rows and costs.as_scalar < 1.25 * costs.in_lane

    def _is_worth_chunking(self, sweep: Sweep) -> bool:
        costs = sweep.costs
        whole = min(self.longest * WIDTH * costs.in_lane, max(self.longest, self.rows // 2) * costs.as_scalar)
        if whole <= _PLANNING_COST or self._suits_scalars(sweep):
            return False
        length = self._chunk_length(sweep)[0]
        chunked = _PLANNING_COST + (length + _USUAL_BURN_IN) * WIDTH * costs.in_lane
        return self.longest >= 1.5 * length and chunked < whole

    def _chunk_length(self, sweep: Sweep) -> tuple[int, int]:
        """The usual rows in a chunk, and the groups that such chunks would fill."""
        ceiling = min(max(2 * sweep.costs.tile_steps, _AMPLE_CHUNK), _LONGEST_CHUNK)
        # A second group gives a second thread work, but doubles the burn-ins and look-aheads.
        overlap = WIDTH * _USUAL_BURN_IN * (1 + sweep.has_backward_pass)
        fewest = 1 if self.rows * sweep.costs.in_lane < 4 * JOB_COST or self.rows < 2 * overlap else 2
        groups = max(fewest, 1 << (-(-self.rows // (WIDTH * ceiling)) - 1).bit_length())
        return max(self.rows // (WIDTH * groups), _SHORTEST_CHUNK, 4 * sweep.recursion.graph.memory), groups

    def _choose_boundaries(self, sweep: Sweep) -> Boundaries:
        length, groups = self._chunk_length(sweep)
        rows, owners = np.empty((2, self.rows // length), np.int64)
        count = planning.choose_boundaries(self.runs, length, WIDTH * groups, rows, owners)
        return Boundaries(rows[:count], owners[:count], length)

    def _chunks(self, sweep: Sweep, boundaries: Boundaries, ahead: np.ndarray, carried: bool) -> np.ndarray:
        chunks = np.empty((FIELDS, self.count + np.count_nonzero(ahead >= 0)), np.int64)
        skip = max(self.skip, sweep.likelihood.skip)
        planning.list_chunks(self.runs, boundaries.rows, boundaries.owners, ahead, skip, carried, chunks)
        return chunks

    def _lay_out(self, chunks: np.ndarray, sweep: Sweep) -> list[Job]:
        in_lanes = not self._suits_scalars(sweep)
        if sweep.after is None:
            return lay_out(chunks, sweep.costs, in_lanes)
        goes_on, jobs = chunks[FIRST] + chunks[TOTAL] == self.runs.ends[-1], []
        for fields in chunks.T[goes_on]:  # each runs alone, as the first stretch of a chunk that is one row longer
            longer = fields + (np.arange(FIELDS) == TOTAL)
            jobs.append(Job([(longer.reshape(-1, 1, 1), fields[[TOTAL]])]))
        return jobs if goes_on.all() else lay_out(chunks.compress(~goes_on, axis=1), sweep.costs, in_lanes) + jobs
