"""Exact forward-backward and Viterbi passes over all the pieces of a scan.

The pieces of a long sequence first run side by side. Each estimates the forward and backward messages at its boundaries
from a burn-in over the rows around it. Every estimate is then checked against what the neighbour computed, and a piece
that used a wrong one runs again. For a chain that never forgets its start, messages go forward piece by piece, then back.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from statewise.chain import Chain, input_moments
from statewise.data import Sequences
from statewise.engine import Expectation, Inference, Statistics
from statewise.engine.chunks import are_close
from statewise.engine.forward_backward import Smoothing
from statewise.engine.likelihood import add_statistics
from statewise.engine.threads import single_threaded_blas
from statewise.learn.batch import Batch, ImpossibleError, Parameters, by_named_state, cannot_produce
from statewise.out_of_core.layout import Layout
from statewise.out_of_core.pieces import Loaded, Recipe, divide, load
from statewise.out_of_core.workers import LazyPiece
from statewise.prepare.continuation import memory_of
from statewise.priors import Rules

BURN_IN = 2048  # rows on either side of a boundary; too few cost only time


@dataclass(frozen=True)
class Task:
    """What to run on every piece. Results per row come back only with `per_row`."""

    kind: Literal["score", "e_step", "viterbi", "smooth"]
    parameters: Parameters
    n_jobs: int | None
    rules: Rules | None = None
    per_row: bool = False


class Messages(NamedTuple):
    """The forward message into a piece of a long sequence, and the backward one after it. None means: estimate it."""

    entry: np.ndarray | None = None
    after: np.ndarray | None = None


class PieceResult(NamedTuple):
    """A piece's results, the messages that it used, and those that it passes to the next and the previous piece."""

    scores: np.ndarray
    answer: Any
    used: Messages
    exit: np.ndarray | None
    head: np.ndarray | None
    refusal: str | None = None  # why a score is minus infinity


def _run_piece(task: Task, loaded: Loaded, messages: Messages, only_forward: bool = False) -> PieceResult:
    """One piece's share of a pass."""
    piece = loaded.piece
    with piece.located(), single_threaded_blas():
        batch = Batch(loaded.data, task.parameters, loaded.labels, task.n_jobs)
        bound = graph, _ = batch.bind(task.parameters, task.rules)

        def window(begin: int, end: int, entry: np.ndarray, after: np.ndarray | None = None) -> Inference:
            context, labels = np.array([begin]), batch.inference.labels
            return Inference(np.array([0, end]), labels, task.n_jobs, context=context, entries=entry[None], after=after)

        def run(inference: Inference, kind: str) -> tuple[np.ndarray, Any]:
            if kind == "e_step":
                expected = inference.e_step(*bound)
                return expected.scores, expected
            if kind == "viterbi":
                return inference.viterbi(*bound, task.parameters.chain.owners[graph.emitters])
            return inference.smooth(*bound) if kind == "smooth" else (inference.score(*bound), None)

        forward = "viterbi" if task.kind == "viterbi" else "score"

        def estimate_entry(row: int) -> np.ndarray:
            """The forward message after a burn-in up to this row, by when the chain has forgotten where it started."""
            begin = max(row - max(piece.lead, piece.trail), loaded.warm + task.parameters.emission.history)
            if begin >= row:
                return np.zeros(len(graph.start))
            run(burn_in := window(begin, row, np.zeros(len(graph.start))), forward)
            return np.asarray(burn_in.exits[0])

        inference, (entry, after), own = batch.inference, messages, piece.own
        runs_backward = task.kind != "score" and not only_forward
        if not piece.is_whole:
            if not piece.lead:
                entry = graph.entries(np.array([own.start]))[0]
            elif entry is None:
                entry = estimate_entry(own.start)
            if after is None and piece.trail and runs_backward:
                ahead = window(own.stop, batch.rows, estimate_entry(own.stop))
                run(ahead, "viterbi" if task.kind == "viterbi" else "smooth")
                after = ahead.head
            inference = window(own.start, own.stop, entry, after)
        scores, answer = run(inference, task.kind if runs_backward else forward)

    if task.kind == "e_step":
        if runs_backward and piece.lead:  # no sequence starts here
            answer.counts.update({name: 0 * own for name, own in answer.counts.items() if name.startswith("start")})
        answer = (answer.counts, answer.statistics) if runs_backward else None  # without a score for each sequence
    elif task.per_row:
        answer = answer[own] if task.kind == "viterbi" else by_named_state(answer[own], task.parameters.chain)
    else:
        answer = None
    refusal = _refusal(loaded, inference, bound, scores) if task.kind != "score" and scores.min() == -np.inf else None
    if piece.is_whole:
        totals = scores if task.kind == "score" else scores.sum(keepdims=True)
        return PieceResult(totals, answer, messages, None, None, refusal)
    head = inference.head if runs_backward else None
    return PieceResult(scores, answer, Messages(entry, after), inference.exits[0].copy(), head, refusal)


def _refusal(loaded: Loaded, inference: Inference, bound: Any, scores: np.ndarray) -> str:
    piece, (graph, likelihood) = loaded.piece, bound
    begin = max(int(piece.offsets[scores.argmin()]), piece.lead)
    row = begin + int(inference.filter(graph, likelihood, probabilities=False)[1][begin:].argmin())
    return cannot_produce(piece.row_range.place(piece.row_range.begin + row), loaded.labels is not None)


def _measure_inputs(chain: Chain, loaded: Loaded) -> np.ndarray:
    """The moments of the inputs in a piece's own rows."""
    with loaded.piece.located():
        return input_moments(np.asarray(chain.split(loaded.data)[1])[loaded.piece.own])


def _survey_piece(task: Task, loaded: Loaded) -> Statistics:
    """The emission's sums over a piece's own rows: those up to its end, less those of the rows before it."""
    piece, data, (chain, emission) = loaded.piece, loaded.data, task.parameters

    def survey(rows: Sequences) -> Statistics:
        assert task.rules is not None
        return emission.survey(emission.encode(chain.split(rows)[0]), replace(task.rules), task.n_jobs)

    def first(count: int) -> Sequences:
        return Sequences.stacked(data.values[:count], None, data.columns, data.levels)

    with piece.located(), single_threaded_blas():
        sums = survey(data if piece.is_whole else first(piece.own.stop))
        before = survey(first(piece.lead)) if piece.lead else {}
    return add_statistics(sums, {name: -value for name, value in before.items()})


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
        for sums in self.workers.map(_survey_piece, task, [(lazy,) for lazy in self.lazy]):
            add_statistics(total, _copied(sums))
        return self.rows, total

    def standardised(self, chain: Chain, keeps_centre: bool) -> Chain:
        """`chain` with its inputs standardised on all the rows, and not just on the sample."""
        found = self.workers.map(_measure_inputs, chain, [(lazy,) for lazy in self.lazy])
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
        for each in self.workers.map(_run_piece, replace(task, per_row=True), calls, large=True):
            _require_possible(each)
            yield each.answer

    def paths_and_probabilities(self, parameters: Parameters) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
        """Each piece's Viterbi path, and its smoothed probabilities. Neither is computed until it is read."""
        viterbi, smooth = Task("viterbi", parameters, self.n_jobs), Task("smooth", parameters, self.n_jobs)
        return self.per_row(viterbi), self.per_row(smooth)

    def run_pass(self, task: Task, only_long: bool = False) -> dict[int, PieceResult]:
        """Run `task` on the pieces until the messages between them agree, and return their results in order."""
        found: dict[int, PieceResult] = {}

        def run(calls: dict[int, tuple[Messages] | tuple[Messages, bool]]) -> None:
            results = self.workers.map(_run_piece, task, [(self.lazy[index], *call) for index, call in calls.items()])
            found.update(zip(calls, results, strict=True))

        chain = task.parameters.chain
        forgets = chain.takes_inputs or chain.graph().may_forget  # with inputs, a graph needs rows
        run({i: (Messages(),) for i, piece in enumerate(self.pieces) if (not only_long if piece.is_whole else forgets)})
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


def _same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is not None and second is not None and bool(are_close(first[None], second[None])[0])


def _copied(sums: Statistics) -> Statistics:
    return {name: np.array(value) for name, value in sums.items()}  # what comes from a worker may be read-only


def _require_possible(result: PieceResult) -> None:
    if result.refusal is not None:
        raise ImpossibleError(result.refusal)
