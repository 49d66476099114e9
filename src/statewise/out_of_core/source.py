"""Exact forward-backward and Viterbi passes over all the pieces of a scan.

The pieces of a long sequence first run side by side. Each estimates the forward and backward messages at its boundaries
from a burn-in over the rows around it. Every estimate is then checked against what the neighbour computed, and a piece
that used a wrong one runs again. For a chain that never forgets its start, messages go forward piece by piece, then back.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from statewise.chain import Chain
from statewise.engine import Expectation, Statistics
from statewise.engine.cuts import are_close
from statewise.engine.likelihood import add_statistics
from statewise.engine.sweeps import Smoothing
from statewise.learn.batch import ImpossibleError, Parameters
from statewise.out_of_core.layout import Layout
from statewise.out_of_core.passes import Messages, PieceResult, Task, measure_inputs, run_piece, survey_piece
from statewise.out_of_core.pieces import Recipe, divide, load, memory_of
from statewise.out_of_core.workers import LazyPiece
from statewise.priors import Rules

BURN_IN = 2048  # rows on either side of a boundary; too few cost only time


class ScanSource:
    """A scan divided into pieces for one model. EM uses it in place of a batch in memory."""

    def __init__(self, layout: Layout, recipe: Recipe, history: int, n_jobs: int | None) -> None:
        self.rows, self.sequences, self.workers = layout.rows.end, len(layout.names), layout.workers
        self.n_jobs = self.workers.threads(n_jobs)
        margin = memory_of(recipe.steps) + history + BURN_IN
        self.pieces = divide(layout.rows, layout.offsets, layout.piece_rows(len(recipe.states)), margin)
        self.lazy = [LazyPiece(load, recipe, piece) for piece in self.pieces]
        self._long: list[list[int]] = []  # the pieces of each sequence that has several
        for index, piece in enumerate(self.pieces):
            if piece.lead:
                self._long[-1].append(index)
            elif piece.trail:
                self._long.append([index])

    def survey(self, parameters: Parameters, rules: Rules) -> tuple[int, Statistics]:
        """The rows, and the emission's sums over them."""
        task, total = Task("e_step", parameters, self.n_jobs, replace(rules)), Statistics()
        for sums in self.workers.map(survey_piece, task, [(lazy,) for lazy in self.lazy]):
            add_statistics(total, _copied(sums))
        return self.rows, total

    def standardised(self, chain: Chain, keeps_centre: bool) -> Chain:
        """`chain` with its inputs standardised on all the rows, and not just on the sample."""
        found = self.workers.map(measure_inputs, chain, [(lazy,) for lazy in self.lazy])
        return chain.standardised(np.stack(list(found)), keeps_centre)

    def e_step(self, parameters: Parameters, rules: Rules) -> Expectation:
        """One E-step. Sums are taken in the order of the pieces, wherever those ran."""
        found = self.run_pass(Task("e_step", parameters, self.n_jobs, replace(rules)))
        expected = Expectation(np.concatenate([each.scores for each in found.values()]), {}, {})
        for each in found.values():
            add_statistics(expected.counts, _copied(each.answer[0]))
            add_statistics(expected.statistics, _copied(each.answer[1]))
        return expected

    def score(self, parameters: Parameters) -> np.ndarray:
        """Each sequence's log-likelihood."""
        scores = np.zeros(self.sequences)
        for index, each in self.run_pass(Task("score", parameters, self.n_jobs)).items():
            first = self.pieces[index].sequence
            scores[first : first + len(each.scores)] += each.scores
        return scores

    def per_row(self, task: Task, results: dict[int, PieceResult] | None = None) -> Iterator[np.ndarray]:
        """Each piece's path or smoothed probabilities, in turn."""
        found = self.run_pass(task, only_long=True) if results is None else results
        calls = [(lazy, found[index].used if index in found else Messages()) for index, lazy in enumerate(self.lazy)]
        for each in self.workers.map(run_piece, replace(task, keeps=True), calls, large=True):
            _require_possible(each)
            yield each.answer

    def paths_and_probabilities(self, parameters: Parameters) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
        """Each piece's Viterbi path, and its smoothed probabilities. Neither is computed until it is read."""
        return self.per_row(Task("viterbi", parameters, self.n_jobs)), self.per_row(
            Task("smooth", parameters, self.n_jobs)
        )

    def run_pass(self, task: Task, only_long: bool = False) -> dict[int, PieceResult]:
        """Run `task` on the pieces until the messages between them agree, and return their results in order."""
        found: dict[int, PieceResult] = {}

        def run(calls: dict[int, tuple[Messages] | tuple[Messages, bool]]) -> None:
            results = self.workers.map(run_piece, task, [(self.lazy[index], *call) for index, call in calls.items()])
            found.update(zip(calls, results, strict=True))

        guesses = _may_forget(task.parameters)
        run({i: (Messages(),) for i, piece in enumerate(self.pieces) if (not only_long if piece.is_whole else guesses)})
        depths = range(max(map(len, self._long), default=0))
        for depth in depths:
            calls: dict[int, tuple[Messages] | tuple[Messages, bool]] = {}
            for index in (parts[depth] for parts in self._long if depth < len(parts)):
                before = found[index - 1] if depth else None
                if before is not None and before.scores[0] == -np.inf:
                    found[index] = before
                elif index not in found or (before is not None and not _same(found[index].used.entry, before.exit)):
                    calls[index] = Messages(before and before.exit), self.pieces[index].trail > 0
            run(calls)
        for index in sorted(found):
            _require_possible(found[index])
        for depth in reversed(depths if task.kind != "score" else ()):
            calls = {}
            for index in (parts[depth] for parts in self._long if depth < len(parts) - 1):
                (entry, after), head = found[index].used, found[index + 1].head
                if after is None or head is None or not np.abs(after - head).max() <= Smoothing.TOLERANCE:
                    calls[index] = (Messages(entry, head),)
            run(calls)
        return dict(sorted(found.items()))


def _may_forget(parameters: Parameters) -> bool:
    return parameters.chain.takes_inputs or parameters.chain.graph().may_forget  # with inputs, a graph needs rows


def _same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is not None and second is not None and bool(are_close(first[None], second[None])[0])


def _copied(sums: Statistics) -> Statistics:
    return {name: np.array(value) for name, value in sums.items()}  # what comes from a worker may be read-only


def _require_possible(result: PieceResult) -> None:
    if result.refusal is not None:
        raise ImpossibleError(result.refusal)
