"""Cuts long sequences into pieces that can run side by side, with the same result to rounding.

The message at each cut comes from a run-up. After the real pass, each cut is checked against the piece before it, and
pieces that disagree are joined and run again.
"""

from typing import NamedTuple

import numpy as np

from statewise.engine.kernels import planning
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.planning import FIELDS, FIRST, NAME, TOTAL, Runs
from statewise.engine.layout import JOB_COST, Job, lay_out
from statewise.engine.likelihood import add_statistics
from statewise.engine.runups import Cuts, RunUps, distances
from statewise.engine.sweeps import Sums, Sweep
from statewise.engine.threads import map_in_threads
from statewise.engine.workspace import flat

_SHORTEST_PIECE, _LONGEST_PIECE = 64, 4096
_CUTTING_COST = JOB_COST  # of planning the cuts
_USUAL_RUN_UPS = 150  # steps
_SEAM_TOLERANCE = 1e-11  # in logs, so relative, since later rows may favour the least likely state
_NO_CUTS = Cuts(np.empty(0, np.int64), np.empty(0, np.int64), 0)


def are_close(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether each row of two tables of log messages is the same, to rounding."""
    return distances(first, second) <= _SEAM_TOLERANCE


def _within(marked: np.ndarray, owners: np.ndarray, reach: int) -> np.ndarray:
    """The cuts that lie no more than `reach` cuts from a marked one of their sequence."""
    places, before = np.arange(len(marked)), np.append(0, np.cumsum(marked))
    low = np.maximum(places - reach, np.searchsorted(owners, owners))
    high = np.minimum(places + reach + 1, np.searchsorted(owners, owners, side="right"))
    return np.asarray(before[high] > before[low])


class _Plan(NamedTuple):
    """What the sweeps of one kind and cost share."""

    cuts: Cuts
    run_ups: RunUps | None
    layouts: dict[bytes, list[Job]]  # the latest, by the rows that are read past each cut


class Cutter:
    """Runs sweeps over one set of sequences. It remembers layouts and run-ups from one sweep to the next."""

    def __init__(self, offsets: np.ndarray, context: np.ndarray | None, skip: int, n_jobs: int | None) -> None:
        offsets = flat(offsets)
        self.runs = Runs(offsets[:-1], offsets[:-1] if context is None else flat(offsets[:-1] + context), offsets[1:])
        self.count, lengths = len(offsets) - 1, self.runs.ends - self.runs.begins
        self.rows, self.longest = (int(lengths.sum()), int(lengths.max())) if self.count > 1 else [int(lengths[0])] * 2
        self.skip, self.n_jobs = skip, n_jobs
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def run(self, sweep: Sweep, entries: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, Sums]:
        """Each sequence's score, its exit if `entries` gives it a message to start from, and the sweep's sums."""
        (cuts, run_ups, layouts), carried = self._plan(sweep, entries is not None), entries is not None
        table = np.empty((len(cuts.rows), sweep.recursion.states))  # boundaries: the cuts, then any given entries
        sweep.open(table if entries is None else np.concatenate([table, entries]), self.count + len(table))
        tails = _NO_CUTS.rows if run_ups is None else run_ups.enter(sweep, entries)
        if (key := tails.tobytes()) not in layouts:
            layouts.clear()
            layouts[key] = self._lay_out(self._pieces(sweep, cuts, tails, carried), sweep)
        done = self._run_jobs(sweep, layouts[key])

        scores, rounds = sweep.scores[: self.count, 0], 0
        while run_ups is not None:
            alive, apart = tails >= 0, distances(sweep.entries[: len(table)], sweep.exits[: len(table)])
            if not (failed := alive & ~((apart <= _SEAM_TOLERANCE) & sweep.agrees(len(table)))).any():
                run_ups.confirm(rounds == 0 and apart.max(where=alive, initial=0.0) <= _SEAM_TOLERANCE / 10)
                scores = scores + np.bincount(cuts.owners, sweep.scores[self.count :, 0], self.count)
                break
            if run_ups.withdraw(failed):
                return self.run(sweep, entries)
            if rounds:  # the fault is spreading, so get ahead of it
                failed = alive & _within(failed, cuts.owners, 4 ** (rounds - 1))
            tails, gone, rounds = np.where(failed, -1, tails), self.count + np.flatnonzero(failed), rounds + 1
            sweep.scores[gone] = 0.0
            done = self._redo(sweep, self._pieces(sweep, cuts, tails, carried), cuts.rows[failed], gone, done)

        sums = done[0][1]
        for _, (chain, evidence) in done[1:]:
            add_statistics(sums[0], chain)
            add_statistics(sums[1], evidence)
        return scores, sweep.exits[len(table) :], sums

    def _run_jobs(self, sweep: Sweep, jobs: list[Job]) -> list[tuple[Job, Sums]]:
        return list(zip(jobs, map_in_threads(sweep.run, jobs, self.n_jobs), strict=True))

    def _redo(
        self, sweep: Sweep, pieces: np.ndarray, rows: np.ndarray, gone: np.ndarray, done: list[tuple[Job, Sums]]
    ) -> list[tuple[Job, Sums]]:
        """Run again the pieces that now span these rows, and if the sweep adds up, all that shared a job with them."""
        names, kept = pieces[NAME, np.searchsorted(pieces[FIRST], rows, side="right") - 1], []
        if sweep.adds_up:
            spoiled = np.concatenate([names, gone])
            for job, sums in done:
                members = np.concatenate([tile.names.ravel() for tile in job])
                if np.isin(members, spoiled).any():
                    names = np.concatenate([names, members])
                else:
                    kept.append((job, sums))
        return kept + self._run_jobs(sweep, self._lay_out(pieces.compress(np.isin(pieces[NAME], names), axis=1), sweep))

    def _plan(self, sweep: Sweep, carried: bool) -> _Plan:
        graph, skip = sweep.recursion.graph, max(self.skip, sweep.evidence.skip)
        may_cut = self._is_worth_cutting(sweep) and graph.may_forget
        key = type(sweep), sweep.costs, skip, carried, sweep.after is None, may_cut, graph.memory
        if key not in self._plans:
            if len(self._plans) > 8:
                self._plans.clear()
            cuts = self._choose_cuts(sweep) if may_cut else _NO_CUTS
            self._plans[key] = _Plan(cuts, RunUps(self.runs, cuts, skip, self.n_jobs) if len(cuts.rows) else None, {})
        return self._plans[key]

    def _suits_scalars(self, sweep: Sweep) -> bool:
        """Whether the evidence is nearly all the work, and a few groups of lanes would share out badly among threads."""
        costs = sweep.costs
        return self.count < 4 * WIDTH and 4 * self.longest < self.rows and costs.as_scalar < 1.25 * costs.in_lane

    def _is_worth_cutting(self, sweep: Sweep) -> bool:
        costs = sweep.costs
        whole = min(self.longest * WIDTH * costs.in_lane, max(self.longest, self.rows // 2) * costs.as_scalar)
        if whole <= _CUTTING_COST or self._suits_scalars(sweep):
            return False
        length = self._piece_length(sweep)[0]
        cut = _CUTTING_COST + (length + _USUAL_RUN_UPS) * WIDTH * costs.in_lane
        return self.longest >= 1.5 * length and cut < whole

    def _piece_length(self, sweep: Sweep) -> tuple[int, int]:
        """The usual rows in a piece, and the groups that such pieces would fill."""
        ceiling = min(max(2 * sweep.costs.tile_steps, _LONGEST_PIECE // 8), _LONGEST_PIECE)
        fewest = 1 if self.rows * sweep.costs.in_lane < 4 * JOB_COST else 2
        groups = max(fewest, 1 << (-(-self.rows // (WIDTH * ceiling)) - 1).bit_length())
        return max(self.rows // (WIDTH * groups), _SHORTEST_PIECE, 4 * sweep.recursion.graph.memory), groups

    def _choose_cuts(self, sweep: Sweep) -> Cuts:
        length, groups = self._piece_length(sweep)
        rows, owners = np.empty((2, self.rows // length), np.int64)
        count = planning.choose_cuts(self.runs, length, WIDTH * groups, rows, owners)
        return Cuts(rows[:count], owners[:count], length)

    def _pieces(self, sweep: Sweep, cuts: Cuts, tails: np.ndarray, carried: bool) -> np.ndarray:
        pieces = np.empty((FIELDS, self.count + np.count_nonzero(tails >= 0)), np.int64)
        skip = max(self.skip, sweep.evidence.skip)
        planning.list_pieces(self.runs, cuts.rows, cuts.owners, tails, skip, carried, pieces)
        return pieces

    def _lay_out(self, pieces: np.ndarray, sweep: Sweep) -> list[Job]:
        in_lanes = not self._suits_scalars(sweep)
        if sweep.after is None:
            return lay_out(pieces, sweep.costs, in_lanes)
        goes_on, jobs = pieces[FIRST] + pieces[TOTAL] == self.runs.ends[-1], []
        for fields in pieces.T[goes_on]:  # each runs alone, as the first stretch of a piece that is one row longer
            longer = fields + (np.arange(FIELDS) == TOTAL)
            jobs.append(Job([(longer.reshape(-1, 1, 1), fields[[TOTAL]])]))
        return jobs if goes_on.all() else lay_out(pieces.compress(~goes_on, axis=1), sweep.costs, in_lanes) + jobs
