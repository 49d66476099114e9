"""Cuts long sequences into pieces that can run side by side, with the same result to rounding.

A filter forgets where it started, so the message at a cut can be had from a short run-up. Run-ups grow until two of
them agree. After the real pass, each cut is checked against the piece before it, and pieces that disagree are joined
and run again.
"""

from dataclasses import replace

import numpy as np

from statewise.engine.evidence import add_statistics
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.layout import SCALAR_SLOWDOWN, Job, Pieces, lay_out
from statewise.engine.sweeps import Sums, Sweep
from statewise.engine.threads import map_in_threads

_JOB_COST = 6_000_000  # multiply-adds, about 0.1 ms: less is not worth waking a thread or cutting a sequence
_SHORTEST_PIECE, _LONGEST_PIECE = 64, 4096
_SHORTEST_RUN_UP, _RUN_UP_GROWTH = 8, 2.5
_RUN_UP_TOLERANCE = 1e-7  # between two run-ups; the longer is then far closer
_SEAM_TOLERANCE = 1e-11  # in logs, so relative, since later rows may favour the least likely state
_PATIENT_ROUNDS = 3  # after so many, a sequence that still disagrees somewhere runs whole


def are_close(first: np.ndarray, second: np.ndarray, tolerance: float = _SEAM_TOLERANCE) -> np.ndarray:
    """Whether each row of two tables of log messages is the same, to rounding."""
    with np.errstate(invalid="ignore"):
        near = np.abs(first - second) <= tolerance + 1e-14 * np.minimum(np.abs(first), np.abs(second))
    return (near | (first == second)).all(axis=1)


def _cost(sweep: Sweep, slowdown: int) -> int:
    """Multiply-adds per row, if the recursion is so many times slower than in lanes."""
    return slowdown * sweep.recursion.cost + sweep.evidence.cost + 8 * sweep.evidence.width


class Cutter:
    """Runs sweeps over one set of sequences. It remembers layouts and run-ups from one sweep to the next."""

    def __init__(self, offsets: np.ndarray, context: np.ndarray | None, skip: int, n_jobs: int | None) -> None:
        self.origins, self.ends = offsets[:-1], offsets[1:]
        self.begins = self.origins if context is None else self.origins + context
        self.lengths = self.ends - self.begins
        self.count, self.rows = len(self.ends), int(np.add.reduce(self.lengths))
        self.longest = int(self.lengths.max()) if self.count > 1 else self.rows
        self.skip, self.n_jobs = skip, n_jobs
        self._run_up, self._tail_factor = _SHORTEST_RUN_UP, 1
        self._layouts: dict[tuple[object, ...], list[Job]] = {}

    def run(self, sweep: Sweep, entries: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, Sums]:
        """Each sequence's score, its exit if `entries` gives it a message to start from, and the sweep's sums."""
        cuts, owners, length = self._choose_cuts(sweep)
        table = np.empty((len(cuts), sweep.recursion.states))  # boundaries: the cuts, then any given entries
        table = table if entries is None else np.concatenate([table, entries])
        sweep.open(table, self.count + len(cuts))
        alive, tail = self._run_up_to(cuts, owners, sweep, entries, 4 * length) if len(cuts) else (cuts > 0, 0)
        tail *= self._tail_factor * sweep.walks_back

        def pieces() -> Pieces:
            return self._pieces(sweep, cuts, owners, alive, tail, entries is not None)

        key = (
            length,
            tail,
            alive.tobytes(),
            entries is None,
            sweep.after is None,
            sweep.tile_steps,
            sweep.evidence.skip,
        )
        if key not in self._layouts:
            if len(self._layouts) > 8:
                self._layouts.clear()
            self._layouts[key] = self._lay_out(pieces(), sweep)
        jobs = self._layouts[key]
        done = list(zip(jobs, map_in_threads(sweep.run, jobs, self.n_jobs), strict=True))

        rounds = 0
        while len(live := np.flatnonzero(alive)):
            after = sweep.agrees(live)
            failed = live[~(are_close(table[live], sweep.exits[live]) & after)]
            if not len(failed):
                break
            rounds += 1
            if rounds == 1 and not np.all(after):
                self._tail_factor = min(2 * self._tail_factor, 4)
            if rounds > _PATIENT_ROUNDS:
                failed = live[np.isin(owners[live], owners[failed])]
            alive[failed] = False
            done = self._redo(sweep, pieces(), cuts[failed], self.count + failed, done)

        scores = sweep.scores[: self.count]
        if alive.any():
            scores = scores + np.bincount(owners[alive], sweep.scores[self.count : -1][alive], self.count)
        sums: Sums = ({}, {})
        for _, (chain, evidence) in done:
            add_statistics(sums[0], chain)
            add_statistics(sums[1], evidence)
        return scores, sweep.exits[len(cuts) :], sums

    def _redo(
        self, sweep: Sweep, pieces: Pieces, rows: np.ndarray, gone: np.ndarray, done: list[tuple[Job, Sums]]
    ) -> list[tuple[Job, Sums]]:
        """Run again the pieces that now span these rows, and if the sweep adds up, all that shared a job with them."""
        joined = np.unique(np.searchsorted(pieces.first, rows, side="right") - 1)
        names, kept = pieces.name[joined], []
        if sweep.adds_up:
            spoiled = np.concatenate([names, gone])
            for job, sums in done:
                members = np.concatenate([tile.names.ravel() for tile in job])
                if np.isin(members, spoiled).any():
                    names = np.concatenate([names, members])
                else:
                    kept.append((job, sums))
        jobs = self._lay_out(pieces.take(np.isin(pieces.name, names)), sweep)
        return [*kept, *zip(jobs, map_in_threads(sweep.run, jobs, self.n_jobs), strict=True)]

    def _suits_scalars(self, sweep: Sweep) -> bool:
        """Whether the evidence is nearly all the work, and a few groups of lanes would share out badly among threads."""
        return (
            self.count < 4 * WIDTH
            and 4 * self.longest < self.rows
            and _cost(sweep, SCALAR_SLOWDOWN) < 1.25 * _cost(sweep, 1)
        )

    def _choose_cuts(self, sweep: Sweep) -> tuple[np.ndarray, np.ndarray, int]:
        """The rows to cut at, the sequence of each, and the usual length of a piece."""
        graph, none = sweep.recursion.graph, (np.empty(0, np.int64), np.empty(0, np.int64), 0)
        if self._suits_scalars(sweep) or self.longest * _cost(sweep, SCALAR_SLOWDOWN) < 2 * _JOB_COST:
            return none
        ceiling = min(max(2 * sweep.tile_steps, _LONGEST_PIECE // 8), _LONGEST_PIECE)
        groups = max(2, 1 << (-(-self.rows // (WIDTH * ceiling)) - 1).bit_length())
        length = max(self.rows // (WIDTH * groups), _SHORTEST_PIECE, 4 * graph.memory)
        if self.longest < 1.5 * length or not graph.may_forget:
            return none
        for stretch in (1.05, 1.15, 1.3, 1.5, 2):  # the shortest pieces that still fit so many groups
            parts = -(-self.lengths // int(stretch * length))
            if parts.sum() <= WIDTH * groups:
                break
        owners = np.repeat(np.arange(self.count), parts - 1)
        index = np.arange(1, len(owners) + 1) - (np.cumsum(parts - 1) - (parts - 1))[owners]
        return self.begins[owners] + self.lengths[owners] * index // parts[owners], owners, length

    def _run_up_to(
        self, cuts: np.ndarray, owners: np.ndarray, sweep: Sweep, entries: np.ndarray | None, longest: int
    ) -> tuple[np.ndarray, int]:
        """Fill in the sweep's entry at each cut. Returns which cuts have one, and a run-up that sufficed for most."""
        runner = Sweep(sweep.recursion, sweep.evidence, sweep.labels)
        flat = np.full((1, sweep.recursion.states), -np.log(sweep.recursion.states))
        starts = flat if entries is None else np.concatenate([flat, entries])

        def messages(at: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
            owner, names = owners[at], np.arange(len(at))
            first = np.maximum(cuts[at] - rows, self.begins[owner])
            opens = np.where(first > self.begins[owner], 0, -1 if entries is None else 1 + owner)
            own, quiet = cuts[at] - first, self._quiet(sweep, first, owner)
            runner.open(starts, len(at))
            runner.exits = np.empty((len(at), sweep.recursion.states))
            jobs = self._lay_out(Pieces(first, own, own, quiet, names, opens, names), runner)
            map_in_threads(runner.run, jobs, self.n_jobs)
            return runner.exits

        affordable = _JOB_COST // (4 * len(cuts) * _cost(sweep, 1))  # two run-ups then cost what trying again would
        shortest = (
            min(max(affordable, _SHORTEST_RUN_UP), longest // 128 + _SHORTEST_RUN_UP) + sweep.recursion.graph.memory
        )
        short = max(self._run_up, shortest)
        rows, pending, needed = int(short * _RUN_UP_GROWTH), np.arange(len(cuts)), np.zeros(len(cuts), np.int64)
        earlier, later = np.split(messages(np.tile(pending, 2), np.repeat([short, rows], len(cuts))), 2)
        while True:
            sweep.entries[pending] = later
            settled = are_close(earlier, later, _RUN_UP_TOLERANCE) | (cuts - self.begins[owners] <= rows)[pending]
            needed[pending[settled]] = rows
            pending, earlier, rows = pending[~settled], later[~settled], int(rows * _RUN_UP_GROWTH)
            if not len(pending) or rows > longest:
                break
            later = messages(pending, rows)
        enough = np.sort(needed[needed > 0])
        if not len(enough):
            return needed > 0, 0
        self._run_up = max(round(enough[len(enough) // 8] / _RUN_UP_GROWTH), shortest) if len(enough) > 8 else shortest
        return needed > 0, int(enough[len(enough) * 7 // 8])

    def _quiet(self, sweep: Sweep, first: np.ndarray, owner: np.ndarray) -> np.ndarray:
        return np.maximum(self.origins[owner] + max(self.skip, sweep.evidence.skip) - first, 0)

    def _pieces(
        self, sweep: Sweep, cuts: np.ndarray, owners: np.ndarray, alive: np.ndarray, tail: int, carried: bool
    ) -> Pieces:
        """The pieces between the cuts that are still alive, in order."""
        name = owner = np.arange(self.count)
        opens = closes = len(cuts) + name if carried else np.full(self.count, -1)
        first, ends, last_rows = self.begins, self.ends, self.ends
        if len(live := np.flatnonzero(alive)):
            order = np.argsort(np.concatenate([first, cuts[live]]))
            first, owner, name, opens = (
                np.concatenate(pair)[order]
                for pair in [(first, cuts[live]), (owner, owners[live]), (name, self.count + live), (opens, live)]
            )
            continues = np.append(owner[1:] == owner[:-1], False)
            ends = np.where(continues, np.roll(first, -1), self.ends[owner])
            closes = np.where(continues, np.roll(opens, -1), closes[owner])
            last_rows = np.minimum(ends + tail, self.ends[owner])
        return Pieces(first, ends - first, last_rows - first, self._quiet(sweep, first, owner), name, opens, closes)

    def _lay_out(self, pieces: Pieces, sweep: Sweep) -> list[Job]:
        steps = sweep.tile_steps, _JOB_COST // (WIDTH * _cost(sweep, 1)) + 1, not self._suits_scalars(sweep)
        if sweep.after is None:
            return lay_out(pieces, *steps)
        goes_on = pieces.first + pieces.total == self.ends[-1]
        last = pieces.take(goes_on)  # each runs alone, as the first stretch of a piece that is one row longer
        table = np.array(list(vars(replace(last, total=last.total + 1)).values())).T
        jobs = [Job([(fields.reshape(-1, 1, 1), last.total[[place]])]) for place, fields in enumerate(table)]
        return jobs if goes_on.all() else lay_out(pieces.take(~goes_on), *steps) + jobs
