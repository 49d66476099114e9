"""Chains whose next state depends on several earlier ones.

An engine state is a history. Histories are listed by length, as a sequence's first rows have shorter ones, and then
as numbers in base `states` with the latest state last.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from statewise.chain.markov import Chain
from statewise.chain.softmax import count_gradient
from statewise.chain.transitions import refuse_transition_bounds
from statewise.engine import Graph, Statistics
from statewise.limits import LIMITS, check_limit
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.priors.rules import dirichlet_log_density, normalised
from statewise.validation import Shapes, require_distributions, whole_number

_SETTLING_STEPS = 300  # of a given chain, to weigh its histories for the first-order summary


def history_edges(states: int, order: int) -> np.ndarray:
    """Where the histories of each length begin, then their number."""
    edges = [0]
    for length in range(1, min(order, LIMITS["engine states"] + 1) + 1):
        edges.append(edges[-1] + states**length)
        check_limit("engine states", edges[-1])
    check_limit("moves", edges[-1] * states)
    return np.array(edges)


@dataclass(eq=False, kw_only=True)
class HigherOrder(Chain, tag="HigherOrder"):
    """`transitions` is the first-order summary, which rare histories are smoothed towards."""

    order: int
    table: np.ndarray  # (histories, states): the next state
    fallback: np.ndarray  # the same from a history one state shorter, which `table` is smoothed towards

    transitions_are_derived = True

    @classmethod
    def on(cls, chain: Chain, order: int, given: np.ndarray | None) -> Self:
        """`chain` with this order. `given` has `order` + 1 axes; short histories average over the states they lack."""
        states = len(chain.start)
        table = np.tile(chain.transitions, (history_edges(states, order)[-1] // states, 1))
        if given is None:
            return cls(**vars(chain), order=order, table=table, fallback=table)
        parts = [given.reshape(-1, states**length, states).mean(axis=0) for length in range(1, order + 1)]
        higher = cls(**vars(chain), order=order, table=np.concatenate(parts), fallback=table)
        targets, weights, visits = higher._targets().ravel(), higher.graph().start, 0.0
        for _ in range(_SETTLING_STEPS):
            flows = weights[:, None] * higher.table
            weights, visits = np.bincount(targets, flows.ravel(), len(weights)), visits + flows
        return replace(higher, transitions=normalised(higher._pooled(np.asarray(visits), 1), chain.transitions))

    @property
    def is_symmetric(self) -> bool:
        return super().is_symmetric and bool((self.table > 0)[self._by_history(self.can_move)].all())

    @property
    def _edges(self) -> np.ndarray:
        return history_edges(len(self.can_start), self.order)

    def _by_history(self, matrix: np.ndarray) -> np.ndarray:
        """Each history's row of a first-order matrix."""
        return np.tile(matrix, (len(self.table) // len(matrix), 1))

    def _targets(self) -> np.ndarray:
        """(histories, states) the history after each transition."""
        states, edges = len(self.can_start), self._edges
        longer = np.arange(states, edges[-1] * states + states)
        without_oldest = edges[-2] + (longer - edges[-1]) % states**self.order
        return np.where(longer < edges[-1], longer, without_oldest).reshape(-1, states)

    def _pooled(self, counts: np.ndarray, length: int) -> np.ndarray:
        """Counts by the last `length` states of the histories that have so many."""
        states = len(self.can_start)
        return np.asarray(counts[self._edges[length - 1] :].reshape(-1, states**length, states).sum(axis=0))

    def checked(self) -> Self:
        chain, order = super().checked(), whole_number("order", self.order, 2)
        shapes = Shapes(states=len(chain.start), histories=int(history_edges(len(chain.start), order)[-1]))
        tables = {
            name: shapes.check(name, getattr(self, name), "histories", "states") for name in ("table", "fallback")
        }
        for name, table in tables.items():
            require_distributions(name, table)
        return replace(chain, **tables)

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        histories, states = self.table.shape
        graph = Graph(
            np.pad(self.start, (0, histories - states)),
            self.table.ravel(),
            source=np.repeat(np.arange(histories), states),
            target=self._targets().ravel(),
            emits=np.arange(histories) % states,
            memory=self.order,
        )
        return self._on_rows(graph, inputs)

    def _smoothing(self, fallback: np.ndarray, rules: Rules) -> np.ndarray:
        """Witten-Bell pseudo-counts: they follow `fallback`, and add up to its perplexity."""
        logs = np.log(fallback, out=np.zeros(fallback.shape), where=fallback > 0)
        return np.asarray(rules.prior.weak * fallback * np.exp(-(fallback * logs).sum(axis=1, keepdims=True)))

    def _spread_prior(self, rules: Rules) -> np.ndarray:
        """The user's pseudo-counts, shared among the histories. The weak prior acts through `fallback` instead."""
        own = rules.once("user prior", lambda: replace(rules, prior=replace(rules.prior, weak=False)))
        return self._by_history(self.prior_transition_counts(own)) * (len(self.can_start) / len(self.table))

    def _smoothed(self, moves: np.ndarray, rules: Rules) -> Self:
        allowed = self.table > 0
        counts = (moves + self._smoothing(self.fallback, rules) + self._spread_prior(rules)) * allowed
        table = np.maximum(normalised(counts, self.fallback * allowed), np.finfo(float).tiny * allowed)
        return replace(self, table=table / table.sum(axis=1, keepdims=True))

    def _refitted(self, counts: Statistics, rules: Rules) -> Self:
        refuse_transition_bounds(rules, "order")
        states, moves = len(self.can_start), counts["moves"].reshape(self.table.shape)
        chain = super().maximise({**counts, "start": counts["start"][:states], "moves": self._pooled(moves, 1)}, rules)
        if "transitions" in rules.frozen:
            return chain
        shorter = chain.transitions
        parts = [shorter]
        for length in range(2, self.order + 1):
            parts.append(np.tile(shorter, (states, 1)))
            shorter = normalised(self._pooled(moves, length) + self._smoothing(parts[-1], rules), parts[-1])
        fallback = np.concatenate(parts)
        fallback = normalised(fallback * (self.table > 0), self.table)
        return replace(chain, fallback=fallback)._smoothed(moves, rules)

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        """Re-estimating `fallback` is not an EM step, so the new one is kept only if the objective does not fall."""
        moves, chain = counts["moves"].reshape(self.table.shape), self._refitted(counts, rules)
        new, old = (dirichlet_log_density(moves, each.table) + each._table_prior(rules) for each in (chain, self))
        return chain if new >= old else replace(chain, fallback=self.fallback)._smoothed(moves, rules)

    def _count_histories(self, path: np.ndarray, offsets: np.ndarray) -> Statistics:
        """Starts and transitions by history. One that follows an unknown state begins afresh."""
        states, rows = len(self.can_start), np.arange(len(path))
        fresh = np.append(True, path[:-1] < 0)
        fresh[offsets[:-1]] = True
        lengths = np.minimum(rows - np.maximum.accumulate(rows * fresh) + 1, self.order)
        histories = self._edges[lengths - 1]
        for back in range(self.order):
            histories += (back < lengths) * path[np.maximum(rows - back, 0)].astype(np.int64) * states**back
        known = ~fresh[1:] & (path[1:] >= 0)
        moves = np.bincount((histories[:-1] * states + path[1:])[known], minlength=self.table.size)
        starts = np.bincount(path[offsets[:-1]] + 1, minlength=len(self.table) + 1)[1:]
        return {"start": starts.astype(float), "moves": moves.astype(float)}

    def seeded(self, path: np.ndarray, offsets: np.ndarray, rules: Rules) -> Self:
        spare = 1 / len(self.table)
        counts = {name: count + spare for name, count in self._count_histories(path, offsets).items()}
        return self._refitted(counts, rules)

    def _table_prior(self, rules: Rules) -> float:
        smoothing = self._smoothing(self.fallback, rules)
        own = dirichlet_log_density(smoothing + self._spread_prior(rules), self.table)
        return own - dirichlet_log_density(smoothing, self.fallback)

    def log_prior(self, rules: Rules) -> float:
        return self._start_prior(rules) + self._table_prior(rules)

    def parameter_counts(self) -> dict[str, int]:
        return {**super().parameter_counts(), "transitions": int((self.table > 0).sum()) - len(self.table)}

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        histories = (each for length in range(1, self.order + 1) for each in product(rules.states, repeat=length))
        labels = {"history": [", ".join(map(str, history)) for history in histories]}
        own = Parameter(self.table, "simplex", ("history", "to"), labels, self.table > 0)
        return {**super().declare(rules), "transitions": own}

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        return {
            **self._start_gradient({**counts, "start": counts["start"][: len(self.start)]}),
            "transitions": count_gradient(counts["moves"].reshape(self.table.shape), self.table),
        }

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        return super().with_values({"table" if name == "transitions" else name: each for name, each in values.items()})

    def take_states(self, order: np.ndarray) -> Self:
        states, places, renamed = len(order), [], np.zeros(1, int)
        for edge in self._edges[:-1]:
            renamed = (renamed[:, None] * states + order).ravel()
            places.append(edge + renamed)
        cells = np.ix_(np.concatenate(places), order)
        return replace(super().take_states(order), table=self.table[cells], fallback=self.fallback[cells])
