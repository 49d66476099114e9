"""What the engine needs to know about a chain: a start vector and weighted transitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statewise.engine.likelihood import Statistics, TransitionWeights
from statewise.limits import check_limit

# Scaled arithmetic drops what is e^-500 below a row's peak. Later rows can favour a dropped state by at most
# 1 / (the smallest transition)², so above this size the loss stays under 1e-37.
SAFE_TRANSITION = 1e-90


@dataclass(frozen=True)
class Opening:
    """A start that depends on a sequence's first row. It is over groups of engine states, such as the named states."""

    log_probabilities: Callable[[np.ndarray], np.ndarray]  # from first rows to (rows, groups)
    # From first rows and their smoothed probabilities to additive statistics, whose names begin with "start".
    statistics: Callable[[np.ndarray, np.ndarray], Statistics]
    owners: np.ndarray  # (engine states,) the group of each
    shares: np.ndarray  # (engine states,) of its group's probability


@dataclass(frozen=True)
class Graph:
    """Engine states and the transitions between them.

    A `Chain` returns one from its method `graph`. It may have more engine states than the model has named states.

    Parameters
    ----------
    start : ndarray of shape (engine states,)
        The probability of each engine state at the first row.
    weights : ndarray of shape (engine states, engine states) or (edges,)
        The transition matrix or, with `source` and `target`, the probability of each edge.
    source, target : ndarray of int, of shape (edges,), optional
        The node that each edge leaves, and the node that it enters. The nodes are the engine states, then the junctions.
    emits : ndarray of int, of shape (engine states,), optional
        The emission's state for each engine state. By default they correspond one to one.
    junctions : int
        The number of nodes that emit nothing. An edge into one and an edge out of it make one step, which spares listing
        every pair of states.
    varying : TransitionWeights, optional
        Weights that differ from row to row, for the edges in order of target. They replace `weights`.
    memory : int
        Rows for which the chain is sure to remember where it started. It affects only speed.
    opening : Opening, optional
        A start that differs from sequence to sequence. It replaces `start`.
    base : tuple, optional
        Set by the engine on a graph that it derives from another: that one, and each edge's place among its weights.

    Examples
    --------
    State 0 lasts exactly two rows, as engine states 0 and 1:

    >>> source, target = np.array([0, 1, 2, 2]), np.array([1, 2, 2, 0])
    >>> graph = sw.Graph(np.array([1.0, 0, 0]), np.array([1, 1, 0.9, 0.1]), source, target, emits=np.array([0, 0, 1]))
    >>> graph.is_matrix
    False
    """

    start: np.ndarray
    weights: np.ndarray
    source: np.ndarray | None = None
    target: np.ndarray | None = None
    emits: np.ndarray | None = None
    junctions: int = 0
    varying: TransitionWeights | None = None
    memory: int = 0
    opening: Opening | None = None
    base: "tuple[Graph, np.ndarray] | None" = None

    def __post_init__(self) -> None:
        check_limit("engine states", len(self.start))
        check_limit("moves", self.weights.size)

    @property
    def is_matrix(self) -> bool:
        """Whether `weights` is a matrix over states that each have their own emission."""
        return self.source is None and self.emits is None

    @cached_property
    def log_start(self) -> np.ndarray:
        """The log of `start`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.start))

    def entries(self, rows: np.ndarray) -> np.ndarray:
        """Compute the forward message that begins a sequence at each of these rows.

        Parameters
        ----------
        rows : int array of shape (sequences,)
            Stacked rows.

        Returns
        -------
        ndarray of shape (sequences, engine states)
            Log-probabilities.
        """
        if self.opening is None:
            return np.tile(self.log_start, (len(rows), 1))
        with np.errstate(divide="ignore"):
            logs = self.opening.log_probabilities(rows).take(self.opening.owners, axis=1) + np.log(self.opening.shares)
        return np.ascontiguousarray(logs)

    @cached_property
    def is_mixing(self) -> bool:
        """Whether every state can follow every other, so that scaled arithmetic is safe."""
        return self.is_matrix and bool(self.weights.min() >= SAFE_TRANSITION)

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges in order of target: their places in the flattened `weights`, sources and targets."""
        if self.source is None or self.target is None:
            target, source = np.nonzero(self.weights.T)
            return source * len(self.start) + target, np.ascontiguousarray(source), target
        places = np.argsort(self.target, kind="stable")
        if self.varying is None:
            places = places[self.weights[places] > 0]
        return places, self.source[places].astype(np.int64), self.target[places]

    @property
    def shown(self) -> np.ndarray:
        """The emission's state for each engine state."""
        return np.arange(len(self.start)) if self.emits is None else self.emits.astype(np.int64)

    @property
    def emitters(self) -> np.ndarray:
        """The same as `shown`, but without the earlier states that an emission's density may also depend on."""
        return (
            self.shown if self.base is None else self.base[0].shown.repeat(len(self.start) // len(self.base[0].start))
        )

    @cached_property
    def may_forget(self) -> bool:
        """Whether a filter can forget its start: the states that can recur all reach each other, unlike left-right ones."""
        if self.is_mixing:
            return True
        if self.base is not None:
            return self.base[0].may_forget
        from scipy.sparse import coo_array, csgraph

        _, source, target = self.edges
        nodes = len(self.start) + self.junctions
        links = coo_array((np.ones(len(source)), (source, target)), (nodes, nodes))
        parts = csgraph.connected_components(links, connection="strong")[1]
        recurring = parts[source][parts[source] == parts[target]]  # other states are passed once, and soon forgotten
        return len(np.unique(recurring)) == 1
