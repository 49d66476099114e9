"""Exact passes over all the pieces of a scan.

The parts of a long sequence first run side by side, each guessing the messages at its ends from the rows around them.
Then every guess is checked against what the neighbour found, and a part that went by a wrong one runs again. A chain
that never forgets makes no guesses: messages go forward from part to part, and then back.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.chain.driven import Driven
from statewise.engine import Expectation, Statistics
from statewise.engine.cuts import are_close
from statewise.engine.likelihood import add_statistics
from statewise.engine.sweeps import Smoothing
from statewise.learn.batch import ImpossibleError, Parameters
from statewise.out_of_core.passes import Ends, Passed, Task, measure_inputs, run_piece, survey_piece
from statewise.out_of_core.pieces import Recipe, divide, load, memory_of
from statewise.out_of_core.workers import Held
from statewise.priors import Rules

if TYPE_CHECKING:
    from statewise.out_of_core.scanning import Scan

RUN_UP = 2048  # rows on either side of a cut; a wrong guess costs only time


class ScanSource:
    """A scan made ready for a model. It is a `Source` for `run_em`."""

    def __init__(self, scan: "Scan", recipe: Recipe, history: int, n_jobs: int | None) -> None:
        self.rows, self.sequences, self.workers = scan.rows.end, len(scan), scan.workers
        self.n_jobs = self.workers.threads(n_jobs)
        margin = memory_of(recipe.steps) + history + RUN_UP
        self.pieces = divide(scan.rows, scan.offsets, scan.rows_in_piece(len(recipe.states)), margin)
        self.held = [Held(load, recipe, piece) for piece in self.pieces]
        self._long: list[list[int]] = []  # the pieces of each sequence that has several
        for index, piece in enumerate(self.pieces):
            if piece.lead:
                self._long[-1].append(index)
            elif piece.trail:
                self._long.append([index])

    def survey(self, parameters: Parameters, rules: Rules) -> tuple[int, Statistics]:
        """The rows, and the emission's sums over them."""
        task, total = Task("expect", parameters, self.n_jobs, replace(rules)), Statistics()
        for sums in self.workers.map(survey_piece, task, [(held,) for held in self.held]):
            add_statistics(total, _copied(sums))
        return self.rows, total

    def standardised(self, chain: Driven, keeps_centre: bool) -> Driven:
        """`chain` with the centre, scale and reach of its inputs in all the rows, where it had those of a sample."""
        found = self.workers.map(measure_inputs, chain, [(held,) for held in self.held])
        return chain.standardised(np.stack(list(found)), keeps_centre)

    def e_step(self, parameters: Parameters, rules: Rules) -> Expectation:
        """One E-step. Sums are taken in the order of the pieces, wherever those ran."""
        found = self.settle(Task("expect", parameters, self.n_jobs, replace(rules)))
        expected = Expectation(np.concatenate([each.scores for each in found.values()]), {}, {})
        for each in found.values():
            add_statistics(expected.counts, _copied(each.answer[0]))
            add_statistics(expected.statistics, _copied(each.answer[1]))
        return expected

    def score(self, parameters: Parameters) -> np.ndarray:
        """Each sequence's log-likelihood."""
        scores = np.zeros(self.sequences)
        for index, each in self.settle(Task("score", parameters, self.n_jobs)).items():
            first = self.pieces[index].sequence
            scores[first : first + len(each.scores)] += each.scores
        return scores

    def per_row(self, task: Task, settled: dict[int, Passed] | None = None) -> Iterator[np.ndarray]:
        """Each piece's path or smoothed probabilities, in turn."""
        found = self.settle(task, only_long=True) if settled is None else settled
        calls = [(held, found[index].used if index in found else Ends()) for index, held in enumerate(self.held)]
        for each in self.workers.map(run_piece, replace(task, keeps=True), calls, large=True):
            _require_possible(each)
            yield each.answer

    def settle(self, task: Task, only_long: bool = False) -> dict[int, Passed]:
        """The pieces' results, in order, once the messages between them agree."""
        found: dict[int, Passed] = {}

        def run(calls: dict[int, tuple[Any, ...]]) -> None:
            results = self.workers.map(run_piece, task, [(self.held[index], *call) for index, call in calls.items()])
            found.update(zip(calls, results, strict=True))

        guesses = _may_forget(task.parameters)
        run({i: (Ends(),) for i, piece in enumerate(self.pieces) if (not only_long if piece.is_whole else guesses)})
        depths = range(max(map(len, self._long), default=0))
        for depth in depths:
            calls: dict[int, tuple[Any, ...]] = {}
            for index in (parts[depth] for parts in self._long if depth < len(parts)):
                before = found[index - 1] if depth else None
                if before is not None and before.scores[0] == -np.inf:
                    found[index] = before
                elif index not in found or (before is not None and not _same(found[index].used.entry, before.exit)):
                    calls[index] = Ends(before and before.exit), self.pieces[index].trail > 0
            run(calls)
        for index in sorted(found):
            _require_possible(found[index])
        for depth in reversed(depths if task.kind != "score" else ()):
            calls = {}
            for index in (parts[depth] for parts in self._long if depth < len(parts) - 1):
                (entry, after), head = found[index].used, found[index + 1].head
                if after is None or head is None or not np.abs(after - head).max() <= Smoothing.TOLERANCE:
                    calls[index] = (Ends(entry, head),)
            run(calls)
        return dict(sorted(found.items()))


def _may_forget(parameters: Parameters) -> bool:
    return isinstance(parameters.chain, Driven) or parameters.chain.graph().may_forget  # its graph would need rows


def _same(first: Any, second: Any) -> bool:
    return bool(are_close(first[None], second[None])[0])


def _copied(sums: Statistics) -> Statistics:
    return {name: np.array(value) for name, value in sums.items()}  # what comes from a worker may be read-only


def _require_possible(passed: Passed) -> None:
    if passed.refusal is not None:
        raise ImpossibleError(passed.refusal)
