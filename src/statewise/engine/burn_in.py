"""Finds the forward message at each chunk boundary. A filter forgets its start, so a burn-in from a guess is enough.

Burn-ins are lengthened until two in a row, from different guesses, agree. In a fit the parameters change slowly, so the
lengths that were enough are used again for as long as the checks at the boundaries pass.
"""

import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statewise.engine.forward import Sweep
from statewise.engine.kernels import planning
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.planning import FIELDS, Runs
from statewise.engine.layout import JOB_COST, Costs, Job, lay_out
from statewise.engine.threads import map_in_threads

_SHORTEST, _GROWTH, _MOST_TRIALS = 8, 2.5, 4  # rows of the first trial, the factor to the next, and trials in a round
_LONGEST = 4  # chunk lengths; a boundary that needs a longer burn-in is dropped
# Two burn-ins must agree to _STRICT if short, as the filter may have stalled, and to _LENIENT from _LONG rows on.
_STRICT, _LENIENT, _LONG = 1e-11, 1e-7, 200
_SHARE, _PLENTY = 4, 3 * WIDTH  # a chunk should be _SHARE burn-ins long, if that leaves _PLENTY boundaries
_SKEW = 3.0  # nats between the first state and the last in the second guess
_CAUTION = 8  # after a failed check, so many times the rows that proved too few are added
_DRIFT = 0.2  # the relative change in the transitions after which burn-ins are measured again


class Boundaries(NamedTuple):
    """The rows at which chunks meet, the sequence of each, and the usual length of a chunk."""

    rows: np.ndarray
    owners: np.ndarray
    length: int


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The largest difference, beyond rounding, in each row of two tables of log messages."""
    out = np.empty(len(first))
    planning.distances(first, second, out)
    return out


class BurnIn:
    """The burn-ins for one set of boundaries, kept from one sweep to the next."""

    def __init__(self, runs: Runs, boundaries: Boundaries, skip: int, n_jobs: int | None) -> None:
        self._runs, self._boundaries, self._skip, self._n_jobs = runs, boundaries, skip, n_jobs
        # Rows at each boundary: of burn-in, of look-ahead for the backward pass, and added to both after a failure.
        self._needed, self._ahead, self._margins = np.zeros((3, len(boundaries.rows)), np.int64)
        self._measured: np.ndarray | None = None  # the transition weights that `_needed` holds for
        self._jobs: list[Job] | None = None  # burn-ins of `_needed` rows
        self._first_length, self._is_reusing, self._may_reuse = _SHORTEST, False, True

    def enter(self, sweep: Sweep, entries: np.ndarray | None) -> np.ndarray:
        """Fill in the sweep's message at each boundary. Returns the rows to look ahead there, or −1 to drop it."""
        runner, weights = Sweep(sweep.recursion, sweep.given_likelihood, sweep.labels), sweep.recursion.graph.weights
        guesses = _guesses(sweep.recursion.states)
        runner.entries = guesses if entries is None else np.concatenate([guesses, entries])
        self._is_reusing = self._may_reuse and self._is_like(weights)
        if self._is_reusing:
            self._jobs = self._jobs or self._lay_out(runner, slice(None), np.maximum(self._needed, 1)[None], 0)
            sweep.entries[: len(self._needed)] = self._messages(runner, self._jobs, len(self._needed))
        else:
            self._measure(runner, sweep)
            self._measured, self._jobs = weights.copy(), None
        return self._ahead

    def confirm(self, with_room_to_spare: bool) -> None:
        """Note that every boundary passed its check. After a narrow pass, the burn-ins are measured again."""
        if not with_room_to_spare:
            self._measured = None

    def withdraw(self, failed: np.ndarray) -> bool:
        """Note the boundaries that failed. Returns whether so many reused lengths failed that the sweep should restart."""
        if self._is_reusing and np.count_nonzero(failed) > len(failed) // 16 + 1:
            self._may_reuse = False
            return True
        self._margins[failed] = _CAUTION * np.maximum(self._needed, self._ahead)[failed]
        return False

    def _is_like(self, weights: np.ndarray) -> bool:
        if (before := self._measured) is None or before.shape != weights.shape:
            return False
        return bool(np.abs(weights - before).sum() <= _DRIFT * np.minimum(before, 1 - before).sum())

    def _measure(self, runner: Sweep, sweep: Sweep) -> None:
        needed, margins, length = self._needed, self._margins, self._boundaries.length
        shortest, pending = _SHORTEST + runner.recursion.graph.memory, (margins <= _LONGEST * length).nonzero()[0]
        needed[:], burn_in, trials, spacing = 0, max(self._first_length, shortest), 0, 1
        while len(pending):
            while self._are_too_many(len(pending), spacing, burn_in):
                spacing *= 2
                needed[np.arange(len(needed)) % spacing > 0], pending = 0, pending[pending % spacing == 0]
            if not len(pending):
                break
            lengths = _trial_lengths(burn_in, 1 if trials else 2, JOB_COST // _cost_of_row(runner.costs, len(pending)))
            needed[pending] = self._try(runner, sweep.entries, pending, lengths, trials)
            tried, pending = len(pending), pending[needed[pending] == 0]
            burn_in, trials = int(lengths[-1] * _GROWTH), trials + len(lengths)
            # Go on while that is cheaper than dropping these boundaries: four times cheaper, if few have just agreed.
            cost = burn_in * _cost_of_row(runner.costs, len(pending)) * (1 if 8 * len(pending) <= 7 * tried else 4)
            saving = spacing * length * max(len(pending), 2) * sweep.costs.as_scalar
            if burn_in > _LONGEST * spacing * length or cost > saving:
                break
        enough = sorted(filter(None, needed.tolist())) or [0]
        self._first_length = round(enough[len(enough) // 8] / _GROWTH) if len(enough) > 8 else shortest
        # The look-ahead is not measured, so it is at least the burn-in that was enough for most boundaries.
        ahead = (np.maximum(needed, enough[len(enough) * 7 // 8]) + margins) * sweep.has_backward_pass
        self._ahead = np.where(needed > 0, ahead, -1)
        needed += margins * (needed > 0)
        margins -= margins // 4

    def _are_too_many(self, pending: int, spacing: int, burn_in: int) -> bool:
        """Whether to drop every other boundary: many need long burn-ins, and plenty would be left."""
        count = len(self._needed) // spacing
        return _SHARE * burn_in > spacing * self._boundaries.length and count >= 2 * _PLENTY and 4 * pending > count

    def _try(self, runner: Sweep, entries: np.ndarray, chosen: np.ndarray, lengths: list[int], done: int) -> np.ndarray:
        """Put the longest trial's message in `entries`. Returns the first length to agree with the one before, or 0."""
        rows = np.array(lengths)[:, None] + self._margins[chosen]
        found = self._messages(runner, self._lay_out(runner, chosen, rows, done), rows.size).reshape(*rows.shape, -1)
        descending, settled = [*found[::-1], entries[chosen]] if done else found[::-1], np.zeros(len(chosen), np.int64)
        for burn_in, (longer, shorter) in zip(lengths[::-1], pairwise(descending), strict=False):
            settled[distances(longer, shorter) <= _STRICT * (_LENIENT / _STRICT) ** min(burn_in / _LONG, 1)] = burn_in
        entries[chosen] = found[-1]
        return settled

    def _lay_out(self, runner: Sweep, chosen: np.ndarray | slice, rows: np.ndarray, guess: int) -> list[Job]:
        chunks, (ends, owners, _) = np.empty((FIELDS, rows.size), np.int64), self._boundaries
        carried = len(runner.entries) > 2  # there are given entries after the two guesses
        planning.list_burn_ins(self._runs, ends[chosen], owners[chosen], rows, guess, self._skip, carried, chunks)
        return lay_out(chunks, runner.costs)

    def _messages(self, runner: Sweep, jobs: list[Job], count: int) -> np.ndarray:
        runner.exits, runner.scores = np.empty((count, runner.recursion.states)), np.empty((count, 1))
        map_in_threads(runner.run, jobs, self._n_jobs)
        return runner.exits


@functools.lru_cache(16)
def _guesses(states: int) -> np.ndarray:
    """Two log messages. Burn-ins from one guess would agree across missing rows without having forgotten it."""
    guesses = np.linspace(0.0, [0.0, _SKEW], states, axis=1)
    return np.ascontiguousarray(guesses - np.logaddexp.reduce(guesses, axis=1, keepdims=True))


def _trial_lengths(first: int, fewest: int, affordable: int) -> list[int]:
    """The burn-in lengths to try in one round. A round has a fixed cost, so it takes as many rows as that is worth."""
    lengths = [first]
    while len(lengths) < fewest or (len(lengths) < _MOST_TRIALS and sum(lengths) + lengths[-1] * _GROWTH <= affordable):
        lengths.append(int(lengths[-1] * _GROWTH))
    return lengths


def _cost_of_row(costs: Costs, chunks: int) -> int:
    """Multiply-adds for a row of each of so many chunks."""
    return min(max(chunks, WIDTH) * costs.in_lane, chunks * costs.as_scalar)
