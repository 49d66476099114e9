"""The engine's front: scores, filtering, smoothing, expected statistics and paths for a set of sequences."""

from typing import NamedTuple

import numpy as np

from statewise.engine.cuts import Cutter
from statewise.engine.graph import Graph
from statewise.engine.likelihood import EmissionLikelihood, Labels, Statistics
from statewise.engine.recursions import recursion_for
from statewise.engine.sweeps import Expecting, Filtering, Smoothing, Sums, Sweep, Tracing
from statewise.limits import check_memory


class Expectation(NamedTuple):
    """The E-step's result. `counts` has "start" per engine state and "moves" in the shape of the graph's weights."""

    scores: np.ndarray
    counts: Statistics
    statistics: Statistics


class Inference:
    """Runs any graph and evidence over the sequences that `offsets` marks out. Use one from one thread at a time.

    Every method gives a log-likelihood per sequence, joint with the labels; minus infinity marks an impossible sequence,
    whose other results mean nothing. Probabilities are per emission, and per-row results are stacked.

    Args:
        skip: leading rows of each sequence that carry no evidence, if more than the evidence itself needs.
        context: per sequence, leading rows that are only there to be looked back at: they take no step and get no result.
        entries: per sequence, the log of the predicted probabilities at its first step, in place of the graph's start.
            Each call then leaves the same for the step after each sequence's last in `exits`.
        after: if the last sequence goes on past its rows, what is known of the step after them: the smoothed
            probabilities of the engine's states or, for `trace`, the state. With `entries`, each call that walks back
            leaves the same for that sequence's first step in `head`.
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
        self._cutter = Cutter(offsets, context, skip, n_jobs)

    def score(self, graph: Graph, evidence: EmissionLikelihood) -> np.ndarray:
        """Scores alone, with no memory per row."""
        return self._run(Sweep(recursion_for(graph, best=False), evidence, self.labels))

    def filter(self, graph: Graph, evidence: EmissionLikelihood, probabilities: bool = True) -> tuple[np.ndarray, ...]:
        """Scores, each row's score given the earlier rows, and the filtered probabilities if wanted."""
        sweep = Filtering(recursion_for(graph, best=False), evidence, self.labels)
        sweep.row_scores = self._per_row(1)[:, 0]
        sweep.probabilities = self._per_row(evidence.states) if probabilities else None
        scores = self._run(sweep)
        return (scores, sweep.row_scores) + (() if sweep.probabilities is None else (sweep.probabilities,))

    def smooth(self, graph: Graph, evidence: EmissionLikelihood) -> tuple[np.ndarray, np.ndarray]:
        """Scores and smoothed probabilities."""
        sweep = Smoothing(recursion_for(graph, best=False), evidence, self.labels)
        sweep.probabilities = self._per_row(evidence.states)
        return self._run(sweep), sweep.probabilities

    def e_step(self, graph: Graph, evidence: EmissionLikelihood) -> Expectation:
        """Scores, expected counts of starts and moves, and the evidence's expected statistics."""
        sweep = Expecting(recursion_for(graph, best=False), evidence, self.labels)
        sweep.sequences = self._cutter.count
        scores, (counts, statistics) = self._sweep(sweep)
        return Expectation(scores, sweep.recursion.move_counts(counts), evidence.finish(statistics))

    def viterbi(
        self, graph: Graph, evidence: EmissionLikelihood, names: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each sequence's most likely path, and those paths as engine states or their `names`."""
        return self.trace(graph, evidence, names)

    def sample_path(
        self, graph: Graph, evidence: EmissionLikelihood, uniforms: np.ndarray, names: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and paths drawn by forward filtering and backward sampling, from a uniform number in [0, 1) per row."""
        return self.trace(graph, evidence, names, uniforms)

    def trace(
        self,
        graph: Graph,
        evidence: EmissionLikelihood,
        names: np.ndarray | None = None,
        uniforms: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each sequence's best path, and those paths as engine states or their integer `names`.

        Given a uniform number in [0, 1) per row, the paths are instead drawn from the posterior, beside plain scores.
        """
        sweep = Tracing(recursion_for(graph, best=uniforms is None), evidence, self.labels)
        sweep.names = np.arange(len(graph.start)) if names is None else names.astype(np.int64)
        sweep.path, sweep.uniforms = self._per_row(1, np.int64)[:, 0], uniforms
        return self._run(sweep), sweep.path

    def _run(self, sweep: Sweep) -> np.ndarray:
        return self._sweep(sweep)[0]

    def _sweep(self, sweep: Sweep) -> tuple[np.ndarray, Sums]:
        sweep.after = self.after if sweep.walks_back else None
        scores, self.exits, sums = self._cutter.run(sweep, self.entries)
        if sweep.walks_back and self.entries is not None:
            self.head = sweep.heads[-1].copy()
        return scores, sums

    def _per_row(self, width: int, dtype: type = np.float64) -> np.ndarray:
        check_memory(8 * self.rows * width, f"a result of {self.rows:,} rows by {width:,}")
        return np.empty((self.rows, width), dtype)
