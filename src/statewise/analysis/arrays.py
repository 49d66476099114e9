"""The log-likelihood and its gradient on plain arrays, for other optimisers and for neural networks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain.softmax import count_gradient
from statewise.data.stack import offsets_from
from statewise.engine import EmissionLikelihood, Graph, Inference, Workspace
from statewise.engine.kernels import transpose
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.validation import Lengths, Shapes

_SUM_ERROR = 1e-4  # allowed in probabilities that should sum to 1, since a network may work in single precision


class Gradient(NamedTuple):
    """A log-likelihood, and its derivative in each entry of the three arrays that gave it."""

    log_likelihood: float
    start: np.ndarray
    transitions: np.ndarray
    log_densities: np.ndarray


def gradient(
    start: ArrayLike, transitions: ArrayLike, log_densities: ArrayLike, *, lengths: Lengths = None
) -> Gradient:
    """Compute the log-likelihood and its exact gradient by one forward-backward pass.

    Parameters
    ----------
    start : array of shape (states,)
        The probability of each state at the first row.
    transitions : array of shape (states, states)
        The probability of each next state (columns) from each state (rows).
    log_densities : array of shape (rows, states)
        Each row's log-density in each state. Minus infinity rules a state out.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if several are stacked.

    Returns
    -------
    log_likelihood : float
        The total over all sequences.
    start, transitions, log_densities : ndarray
        Its derivative in each entry, taken as independent of the others; 0 at a probability of 0, which is structural.
        The last is also each row's smoothed state probabilities.

    Examples
    --------
    >>> found = sw.gradient([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], np.log([[0.3, 0.1]]))
    >>> found.log_densities.round(2)
    array([[0.75, 0.25]])
    """
    shapes, table = Shapes(), np.asarray(log_densities, dtype=float)
    graph = Graph(shapes.check("start", start, "states"), shapes.check("transitions", transitions, "states", "states"))
    for name, shares in [("start", graph.start), ("each row of transitions", graph.weights)]:
        if shares.min() < 0 or np.abs(shares.sum(axis=-1) - 1).max() > _SUM_ERROR:
            raise InputError(f"{name} must be probabilities that sum to 1")
    if table.shape[1:] != graph.start.shape or not len(table):
        raise InputError(f"log_densities has the shape {table.shape}, but must be (rows, {len(graph.start)})")
    if not (usable := table < np.inf).all():
        raise InputError(f"row {usable.all(axis=1).argmin()} of log_densities holds NaN or plus infinity")
    expected, smoothed = Inference(offsets_from(lengths, len(table))).smooth_and_count(graph, _Table(table))
    if expected.scores.min() == -np.inf:
        raise InputError(f"sequence {expected.scores.argmin()} has a probability of zero, so it has no gradient")
    counts = (
        count_gradient(expected.counts["start"], graph.start),
        count_gradient(expected.counts["moves"], graph.weights),
    )
    return Gradient(float(expected.scores.sum()), *counts, smoothed)


class _Table(EmissionLikelihood):
    def __init__(self, values: np.ndarray) -> None:
        self.states = values.shape[1]
        self._table = transpose.Table(flat(values), self.states, 0, np.zeros(self.states))

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        transpose.gather(self._table, rows, out)
