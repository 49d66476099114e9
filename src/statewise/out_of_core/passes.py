"""The work on one piece, which is what runs on a worker: a score, an E-step, Viterbi or smoothing."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from statewise.chain import Chain, input_moments
from statewise.data import Sequences
from statewise.engine import Expectation, Inference, Statistics
from statewise.engine.likelihood import add_statistics
from statewise.engine.threads import single_threaded_blas
from statewise.learn.batch import Batch, Parameters, by_named_state, cannot_produce
from statewise.out_of_core.pieces import Loaded
from statewise.priors import Rules


@dataclass(frozen=True)
class Task:
    """What to run on every piece. Results per row come back only with `keeps`."""

    kind: Literal["score", "e_step", "viterbi", "smooth"]
    parameters: Parameters
    n_jobs: int | None
    rules: Rules | None = None
    keeps: bool = False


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


def run_piece(task: Task, loaded: Loaded, ends: Messages, only_forward: bool = False) -> PieceResult:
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
                return inference.viterbi(*bound, task.parameters.chain.owners[graph.shown])
            return inference.smooth(*bound) if kind == "smooth" else (inference.score(*bound), None)

        forward = "viterbi" if task.kind == "viterbi" else "score"

        def estimate_entry(row: int) -> np.ndarray:
            """The forward message after a burn-in up to this row, by when the chain has forgotten where it started."""
            begin = max(row - max(piece.lead, piece.trail), loaded.warm + task.parameters.emission.history)
            if begin >= row:
                return np.zeros(len(graph.start))
            run(burn_in := window(begin, row, np.zeros(len(graph.start))), forward)
            return np.asarray(burn_in.exits[0])

        inference, (entry, after), own = batch.inference, ends, piece.own
        walks_back = task.kind != "score" and not only_forward
        if not piece.is_whole:
            if not piece.lead:
                entry = graph.log_start
            elif entry is None:
                entry = estimate_entry(own.start)
            if after is None and piece.trail and walks_back:
                ahead = window(own.stop, batch.rows, estimate_entry(own.stop))
                run(ahead, "viterbi" if task.kind == "viterbi" else "smooth")
                after = ahead.head
            inference = window(own.start, own.stop, entry, after)
        scores, answer = run(inference, task.kind if walks_back else forward)

    if task.kind == "e_step":
        if walks_back and piece.lead:  # no sequence starts here
            answer.counts["start"] = np.zeros(len(graph.start))
    elif task.keeps:
        answer = answer[own] if task.kind == "viterbi" else by_named_state(answer[own], task.parameters.chain)
    else:
        answer = None
    refusal = _refusal(loaded, inference, bound, scores) if task.kind != "score" and scores.min() == -np.inf else None
    if piece.is_whole:
        return PieceResult(
            scores if task.kind == "score" else scores.sum(keepdims=True),
            _without_scores(answer),
            ends,
            None,
            None,
            refusal,
        )
    head = inference.head if walks_back else None
    return PieceResult(
        scores, _without_scores(answer), Messages(entry, after), inference.exits[0].copy(), head, refusal
    )


def _without_scores(answer: object) -> object:
    """An E-step's result without its score per sequence."""
    return (answer.counts, answer.statistics) if isinstance(answer, Expectation) else answer


def _refusal(loaded: Loaded, inference: Inference, bound: Any, scores: np.ndarray) -> str:
    piece, (graph, evidence) = loaded.piece, bound
    begin = max(int(piece.offsets[scores.argmin()]), piece.lead)
    row = begin + int(inference.filter(graph, evidence, probabilities=False)[1][begin:].argmin())
    return cannot_produce(piece.row_range.place(piece.row_range.begin + row), loaded.labels is not None)


def measure_inputs(chain: Chain, loaded: Loaded) -> np.ndarray:
    """The moments of the inputs in a piece's own rows."""
    with loaded.piece.located():
        return input_moments(np.asarray(chain.split(loaded.data)[1])[loaded.piece.own])


def survey_piece(task: Task, loaded: Loaded) -> Statistics:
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
