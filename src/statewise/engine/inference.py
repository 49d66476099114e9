"""The engine's interface: the forward, forward-backward and Viterbi algorithms over a set of sequences."""

from typing import NamedTuple

import numpy as np

from statewise.engine.chunks import Chunker
from statewise.engine.forward import Filtering, Sums, Sweep
from statewise.engine.forward_backward import EStep, Smoothing, SmoothingAndCounts
from statewise.engine.graph import Graph
from statewise.engine.likelihood import EmissionLikelihood, Labels, Statistics
from statewise.engine.recursions import Recursion, recursion_for
from statewise.engine.relisting import counts_of_base, remembering
from statewise.engine.varying import DenseVarying, DenseVaryingViterbi
from statewise.engine.viterbi import Backtracking
from statewise.limits import check_memory


class Expectation(NamedTuple):
    """The E-step's result. `counts` has "start" by engine state, and "moves": transitions, shaped as the graph's weights."""

    scores: np.ndarray
    counts: Statistics
    statistics: Statistics


class Inference:
    """Runs any graph and likelihood over the sequences that `offsets` marks out. Use one from one thread at a time.

    Every method gives a log-likelihood per sequence, joint with the labels; minus infinity marks an impossible sequence,
    whose other results mean nothing. Probabilities are per emission, and per-row results are stacked.

    Parameters
    ----------
    offsets : ndarray of shape (sequences + 1,)
        The first stacked row of each sequence, then the number of rows.
    skip : int
        Leading rows of each sequence to leave unscored, if more than the emission's lags.
    context : ndarray of shape (sequences,), optional
        Leading rows that serve only as lags: they take no step and get no result.
    entries : ndarray of shape (sequences, engine states), optional
        Log predicted probabilities for the first step, in place of the graph's start. Each call then leaves those for
        the step after the last in `exits`, so that a sequence can be run a part at a time.
    after : ndarray, optional
        If the last sequence goes on past its rows, the smoothed probabilities of the step after them or, for a path,
        its state. With `entries`, a backward pass leaves the same for that sequence's first step in `head`.
    """

    def __init__(
        self,
        offsets: np.ndarray,
        labels: Labels | None = None,
        n_jobs: int | None = None,
        *,
        skip: int = 0,
        context: np.ndarray | None = None,
        entries: np.ndarray | None = None,
        after: np.ndarray | None = None,
    ) -> None:
        self.labels, self.entries, self.after, self.rows = labels, entries, after, int(offsets[-1])
        self._chunker = Chunker(offsets, context, skip, n_jobs)

    def score(self, graph: Graph, likelihood: EmissionLikelihood) -> np.ndarray:
        """Scores alone, by the forward algorithm, with no memory per row."""
        return self._run(Sweep(_recursion(graph, likelihood, best=False), likelihood, self.labels))[0]

    def filter(
        self, graph: Graph, likelihood: EmissionLikelihood, probabilities: bool = True
    ) -> tuple[np.ndarray, ...]:
        """Scores, each row's score given the earlier rows, and the filtered probabilities if wanted."""
        sweep = Filtering(_recursion(graph, likelihood, best=False), likelihood, self.labels)
        sweep.row_scores = self._per_row(1)[:, 0]
        sweep.probabilities = self._per_row(likelihood.states) if probabilities else None
        scores = self._run(sweep)[0]
        return (scores, sweep.row_scores) + (() if sweep.probabilities is None else (sweep.probabilities,))

    def smooth(self, graph: Graph, likelihood: EmissionLikelihood) -> tuple[np.ndarray, np.ndarray]:
        """Scores and smoothed probabilities, by forward-backward."""
        sweep = Smoothing(_recursion(graph, likelihood, best=False), likelihood, self.labels)
        sweep.probabilities = self._per_row(likelihood.states)
        return self._run(sweep)[0], sweep.probabilities

    def e_step(self, graph: Graph, likelihood: EmissionLikelihood) -> Expectation:
        """Scores, expected counts of starts and transitions, and the emission's expected statistics."""
        return self._expectation(EStep(_recursion(graph, likelihood, best=False), likelihood, self.labels))

    def smooth_and_count(self, graph: Graph, likelihood: EmissionLikelihood) -> tuple[Expectation, np.ndarray]:
        """An E-step that keeps the smoothed probabilities in place of the emission's statistics."""
        sweep = SmoothingAndCounts(_recursion(graph, likelihood, best=False), likelihood, self.labels)
        sweep.probabilities = self._per_row(likelihood.states)
        return self._expectation(sweep), sweep.probabilities

    def _expectation(self, sweep: EStep) -> Expectation:
        sweep.sequences = self._chunker.count
        scores, (counts, statistics) = self._run(sweep)
        graph, counts = sweep.recursion.graph, sweep.recursion.transition_counts(counts)
        if (opening := graph.opening) is not None:
            found = sweep.heads[-len(scores) :] @ np.eye(opening.owners.max() + 1)[opening.owners]
            counts |= opening.statistics(self._chunker.runs.begins, found)
        return Expectation(scores, counts_of_base(graph, counts), sweep.given_likelihood.finish(statistics))

    def viterbi(
        self, graph: Graph, likelihood: EmissionLikelihood, names: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each sequence's most likely path, and those paths as engine states or their `names`."""
        return self._path(graph, likelihood, names, None)

    def sample_path(
        self, graph: Graph, likelihood: EmissionLikelihood, uniforms: np.ndarray, names: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and paths drawn by forward filtering and backward sampling, from a uniform number in [0, 1) per row."""
        return self._path(graph, likelihood, names, uniforms)

    def _path(
        self, graph: Graph, likelihood: EmissionLikelihood, names: np.ndarray | None, uniforms: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        sweep = Backtracking(_recursion(graph, likelihood, best=uniforms is None, traces=True), likelihood, self.labels)
        names = np.arange(len(graph.start)) if names is None else names.astype(np.int64)
        sweep.names = names.repeat(sweep.recursion.states // len(names))
        sweep.path, sweep.uniforms = self._per_row(1, np.int64)[:, 0], uniforms
        return self._run(sweep)[0], sweep.path

    def _run(self, sweep: Sweep) -> tuple[np.ndarray, Sums]:
        sweep.after = self.after if sweep.has_backward_pass else None
        graph, entries = sweep.recursion.graph, self.entries
        if entries is None and graph.opening is not None:
            entries = graph.entries(self._chunker.runs.begins)
        scores, self.exits, sums = self._chunker.run(sweep, entries)
        if sweep.has_backward_pass and self.entries is not None:
            self.head = sweep.heads[-1].copy()
        return scores, sums

    def _per_row(self, width: int, dtype: type = np.float64) -> np.ndarray:
        check_memory(8 * self.rows * width, f"a result of {self.rows:,} rows by {width:,}")
        return np.empty((self.rows, width), dtype)


def _recursion(graph: Graph, likelihood: EmissionLikelihood, best: bool, traces: bool = False) -> Recursion:
    if depth := likelihood.state_history:
        graph = remembering(graph, depth, round(likelihood.states ** (1 / (depth + 1))))
    if graph.varying is not None and graph.varying.is_mixing and (best or not traces):
        return DenseVaryingViterbi(graph, best) if best else DenseVarying(graph)
    return recursion_for(graph, best)
