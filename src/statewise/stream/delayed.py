"""Steadier states at the price of a delay: fixed-lag smoothing and online Viterbi."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from statewise.engine import Graph, log_densities
from statewise.engine.compiler import kernel
from statewise.engine.kernels import sparse
from statewise.engine.kernels.functions import NEGLIGIBLE
from statewise.engine.recursions import Sparse
from statewise.errors import InputError
from statewise.learn.batch import by_named_state
from statewise.learn.labels import names_array
from statewise.limits import check_memory
from statewise.stream.live import Live
from statewise.stream.memory import require_possible
from statewise.stream.rows import Row, Rows, count_rows
from statewise.validation import require_choice, whole_number

if TYPE_CHECKING:
    from statewise.hmm import HMM


class Switch(NamedTuple):
    """A change of state. `row` is the first in the new state, counted from 0 in the sequence."""

    row: int
    before: Any
    after: Any


class Decided(NamedTuple):
    """The rows that a call has settled, which may be none. Only smoothing gives `probabilities`."""

    rows: np.ndarray
    states: np.ndarray
    probabilities: np.ndarray | None
    switches: list[Switch]


@kernel
def _smooth_windows(
    windows: int, spans: Any, kept: np.ndarray, moves: Any, varying: np.ndarray, weights: np.ndarray, scratch: Any
) -> None:
    """The backward pass over each window, one row later each time. A row keeps the result of the window that starts at it."""
    later, counts, nodes = scratch
    for _ in range(windows):
        for state in range(later.shape[1]):
            later[0, state] = 0.0
        sparse.backward(kept, spans, moves, varying, later, later[:0], weights, counts, nodes)
        spans[0][0] += 1
        spans[0][1] += 1


@kernel
def _trace_windows(
    windows: int, spans: Any, kept: np.ndarray, moves: Any, varying: np.ndarray, path: np.ndarray, scratch: Any
) -> None:
    """The same with Viterbi's backtracking."""
    later, candidates = scratch
    for _ in range(windows):
        sparse.backtrack(kept, spans, moves, varying, later[:0], later, path, candidates)
        spans[0][0] += 1
        spans[0][1] += 1


class DelayedStream(Live, tag="DelayedStream"):
    """Settle each row's state once `delay` more rows have arrived. A refused row leaves the stream as it was.

    Parameters
    ----------
    model : HMM
        Fitted, or given its parameters. It is copied.
    delay : int
        The lag, in rows.
    method : "smooth" or "viterbi", default "smooth"
        With fixed-lag smoothing, row t gets what `predict_proba` would give it on the rows up to t + delay, and its
        likeliest state. With Viterbi, it gets what `predict` would.

    Examples
    --------
    >>> model = sw.HMM(emission=sw.Poisson(rates=[[1], [20]]), start=[1, 0], transitions=[[0.9, 0.1], [0.1, 0.9]])
    >>> stream = model.stream(delay=2)
    >>> stream.update_many([0, 1, 22, 18, 21]).switches
    [Switch(row=2, before=0, after=1)]
    """

    settled_: int

    def __init__(self, model: "HMM", delay: int | None = None, method: str = "smooth") -> None:
        super().__init__(model)
        require_choice("method", method, ("smooth", "viterbi"))
        self.delay, self.method = whole_number("delay", delay, 0), method
        chain = self.tracker_.parameters.chain
        graph = self.tracker_.parameters.graph(np.zeros((1, chain.n_inputs)) if chain.takes_inputs else None)
        self._recursion = Sparse(graph, best=method == "viterbi")
        moves = 0 if graph.varying is None else graph.varying.states
        check_memory(32 * self.delay * (self._recursion.nodes + moves), f"a delay of {self.delay:,} rows")
        self.waiting_ = np.empty((0, self._recursion.nodes, 1 if self._recursion.best else 2))  # forward messages
        self.varying_ = np.empty((0, moves))  # the transition weights out of the waiting rows, if they vary
        self.settled_, self.last_ = 0, -1  # how many rows are decided, and the number of the last one's state

    def update(self, row: Row) -> Decided:
        """Take one row, and settle the one that came `delay` rows before it.

        Parameters
        ----------
        row : value, list, array of shape (columns,), or dict by column name
            None and NaN are missing.

        Returns
        -------
        Decided
            The `rows` that were settled, their `states`, their `probabilities` if smoothing, and the `switches` among them.
        """
        return self.update_many(self.tracker_.read(row, single=True))

    def update_many(self, rows: Rows) -> Decided:
        """Take consecutive rows, and settle all that have waited long enough.

        Parameters
        ----------
        rows : array or frame of shape (rows, columns), or list of rows
            In time order.

        Returns
        -------
        Decided
            The `rows` that were settled, their `states`, their `probabilities` if smoothing, and the `switches` among them.
        """
        if count_rows(rows) != 0:
            self._run_forward(rows)
        ready = max(len(self.waiting_) - self.delay, 0)
        return self._settle(ready, ready, self.delay + 1)

    def flush(self) -> Decided:
        """End the sequence: settle the rows that are still waiting. The next row begins a new one.

        Returns
        -------
        Decided
            The `rows` that were settled, their `states`, their `probabilities` if smoothing, and the `switches` among them.
        """
        waiting = len(self.waiting_)
        decided = self._settle(waiting, min(waiting, 1), waiting)
        self.tracker_.reset()
        self.settled_, self.last_ = 0, -1
        return decided

    def _run_forward(self, rows: Rows) -> None:
        recursion = self._recursion
        with self.tracker_.chunk(rows, best=recursion.best) as chunk:
            (graph, likelihood), count = chunk.bind(), chunk.rows.n_rows
            check_memory(48 * count * recursion.nodes, f"deciding {count:,} rows in one call")
            densities, varying = log_densities(likelihood, chunk.offsets)[chunk.places], self.varying_[:0]
            if graph.varying is not None:
                varying = self._weights(graph, int(chunk.offsets[-1]))[chunk.places]
            kept, message, scores = np.empty((count, *self.waiting_.shape[1:])), chunk.entries, np.empty(count)
            shared = densities, _spans(count), recursion.edges, varying, message, message, np.zeros(1)
            if recursion.best:
                sparse.viterbi(*shared, kept)
                scores = kept[:, : recursion.states, 0].max(axis=1)
            else:
                sparse.forward(
                    *shared, scores, kept, (np.empty((recursion.states, 2)), np.empty((likelihood.states, 2)))
                )
            require_possible(chunk.rows, scores)
            if chunk.pairs is not None and len(self.varying_):  # the last waiting row's transition is known only now
                self.varying_[-1] = self._weights(chunk.parameters.graph(chunk.pairs), 2)[0]
            chunk.commit(message)
        self.waiting_, self.varying_ = np.concatenate([self.waiting_, kept]), np.concatenate([self.varying_, varying])

    def _weights(self, graph: Graph, rows: int) -> np.ndarray:
        assert graph.varying is not None
        logs = np.maximum(log_densities(graph.varying, np.array([0, rows])), NEGLIGIBLE)
        return logs if self._recursion.best else np.exp(logs)

    def _settle(self, count: int, windows: int, length: int) -> Decided:
        """Decide the first `count` waiting rows, from so many windows of this length."""
        recursion, chain, kept = self._recursion, self.tracker_.parameters.chain, self.waiting_
        probabilities = None
        if recursion.best:
            path, (steps, own, _) = np.zeros((len(kept), 1)), _spans(length)
            scratch = np.zeros((1, 1)), np.empty((2, max(recursion.states, recursion.most_inflows)))
            spans = steps, own[:, None], own[:, None]
            _trace_windows(windows, spans, kept[..., None], recursion.edges, self.varying_[..., None], path, scratch)
            numbers = chain.owners[recursion.graph.emitters[path[:count, 0].astype(int)]]
        else:
            weights = np.empty((len(kept), recursion.graph.shown.max() + 1))
            nodes = np.empty(recursion.nodes), np.empty(recursion.most_inflows)
            space = np.empty((1, recursion.states)), np.zeros((1, len(recursion.edges[1]))), nodes
            _smooth_windows(windows, _spans(length), kept, recursion.edges, self.varying_, weights, space)
            probabilities = by_named_state(weights[:count], chain)
            numbers = probabilities.argmax(axis=1)

        first, names, before = self.settled_, self.states, np.append(self.last_, numbers)
        changes = np.flatnonzero((before[:-1] != numbers) & (before[:-1] >= 0)).tolist()
        switches = [Switch(first + row, names[before[row]], names[numbers[row]]) for row in changes]
        self.waiting_, self.varying_ = kept[count:].copy(), self.varying_[count:].copy()
        self.settled_, self.last_ = first + count, int(before[-1])
        return Decided(np.arange(first, first + count), names_array(names)[numbers], probabilities, switches)

    def _check_restored(self) -> None:
        blank, rows = type(self)(self.model, self.delay, self.method), len(self.waiting_)
        moves = blank.varying_.shape[1]
        shapes = (rows, *blank.waiting_.shape[1:]), (rows if moves else 0, moves)
        arrays = self.waiting_, self.varying_
        fits = all((array.shape, array.dtype) == (shape, float) for array, shape in zip(arrays, shapes, strict=True))
        self.waiting_, self.varying_ = np.ascontiguousarray(self.waiting_), np.ascontiguousarray(self.varying_)
        if not fits or whole_number("the last state", self.last_, -1) >= len(self.states):
            raise InputError("the stream's waiting rows do not fit its model")


def _spans(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One group of so many steps, as the engine's kernels take it."""
    return np.array([0, length]), np.array([float(length)]), np.array([float(length)])
