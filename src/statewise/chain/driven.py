"""Transitions that depend on input columns: those of the row that they lead out of, or of the row that they lead into."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from statewise.chain import softmax
from statewise.chain.inputs import Covariates
from statewise.chain.markov import Chain
from statewise.chain.stationary import stationary_gradient
from statewise.chain.transitions import refuse_transition_bounds
from statewise.data import Sequences
from statewise.engine import Graph, Statistics, add_statistics, tally
from statewise.engine.graph import Opening
from statewise.engine.rowwise import log_densities
from statewise.limits import check_memory
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.validation import require_choice

TIMINGS = ("out", "into")


@dataclass(eq=False, kw_only=True)
class Driven(Covariates, Chain, tag="Driven"):
    """A transition's probability is proportional to transitions × exp(slopes · (inputs - centre)).

    `slopes` is (states, states, terms). A stationary start is that of the transitions at the first row's inputs.
    """

    timing: str = "out"  # whether a row's inputs drive the transition "out" of that row or "into" it

    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions", "inputs")

    @classmethod
    def driving(cls, chain: Chain, inputs: Any, timing: str, data: Sequences | None) -> Self:
        """`chain` driven by these columns."""
        own = cls.fields_for("inputs", inputs, chain.can_move.shape)
        states, count = len(chain.start), len(own["columns"])
        check_memory(8 * 40 * states**3 * (count + 1) ** 2, f"{states:,} states with {count:,} inputs")
        driven = cls(**vars(chain), **own, timing=timing).checked()
        return driven if data is None else driven._adapted_to(data, keeps_centre=isinstance(inputs, dict))

    @property
    def _covariates(self) -> Covariates:
        return self

    @property
    def looks_ahead(self) -> bool:
        return self.timing == "into"

    @property
    def crawls(self) -> bool:
        return self.stationary or super().crawls

    def adapted(self, data: Sequences) -> Self:
        return super().adapted(data)._adapted_to(data, keeps_centre=True)

    def standardised(self, moments: np.ndarray, keeps_centre: bool) -> Self:
        return super().standardised(moments, keeps_centre)._scaled(moments[..., : len(self.centre)], keeps_centre)

    def checked(self) -> Self:
        require_choice("input_timing", self.timing, TIMINGS)
        chain = super().checked()
        return replace(chain, **self._checked_fields(*chain.can_move.shape))

    def _weights(self) -> np.ndarray:
        return self._log_odds(np.where(self.can_move, self.transitions, 1.0))

    def _moves(self, terms: np.ndarray, weights: np.ndarray | None = None) -> softmax.SoftmaxTransitions:
        weights = self._weights() if weights is None else weights
        return softmax.SoftmaxTransitions(weights, self.can_move, terms, self.centre, self.scale)

    def _driving_terms(self, inputs: np.ndarray) -> np.ndarray:
        """The terms that set the transition out of each row."""
        terms = inputs[:, : len(self.centre)]
        return np.roll(terms, -1, axis=0) if self.looks_ahead else terms

    def _matrices(self, terms: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        moves, matrices = self._moves(terms, weights), np.zeros((len(terms), *self.can_move.shape))
        matrices[:, moves.source, moves.target] = np.exp(log_densities(moves, np.array([0, len(terms)])))
        return matrices

    def transitions_at(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, states, states): the transition matrix that each row's inputs give."""
        return self._matrices(inputs[:, : len(self.centre)])

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        """With no `inputs`, all are missing."""
        if inputs is None:
            return super().graph()
        moves = self._moves(self._driving_terms(inputs))
        weights, opening = self.transitions[moves.source, moves.target], None
        if self.stationary:
            opening = Opening(
                lambda rows: self._log_stationary(self.transitions_at(inputs[rows])),
                lambda rows, found: self._stationary_statistics(inputs[rows, : len(self.centre)], found),
                np.arange(len(self.start)),
                np.ones(len(self.start)),
            )
        return self._on_rows(
            Graph(self.start, weights, moves.source, moves.target, varying=moves, opening=opening), inputs
        )

    def _log_stationary(self, matrices: np.ndarray) -> np.ndarray:
        shares = np.linalg.pinv(np.eye(len(self.start)) - matrices + 1).sum(axis=1)
        return np.where(self.can_start, np.log(np.maximum(shares, np.finfo(float).tiny)), -np.inf)

    def _stationary_statistics(self, terms: np.ndarray, found: np.ndarray) -> Statistics:
        """The start's exact gradient, with a curvature on the high side, so that the Newton step stays short."""
        matrices, design, states = self._matrices(terms), self._design(terms), len(self.start)
        natural = stationary_gradient(matrices, np.exp(self._log_stationary(matrices)), found)
        odds = matrices * (natural - (matrices * natural).sum(axis=2, keepdims=True))
        allowed = self.can_move[:, None] & self.can_move[..., None]
        spread = np.eye(states) * allowed - allowed / self.can_move.sum(axis=1)[:, None, None]
        curvature = np.kron(spread, design.T @ design * (states - 1) / 2)
        pushed = (curvature @ self._weights().reshape(states, -1, 1))[..., 0]
        return {
            "start curvature": curvature,
            "start pull": np.tensordot(odds, design, (0, 0)).reshape(states, -1) + pushed,
        }

    def _sums(self, counts: Statistics) -> Statistics:
        """The objective of the transitions, to second order."""
        sums = {name: counts[name].copy() for name in ("curvature", "pull")}
        return add_statistics(sums, softmax.of_start(counts)) if self.stationary else sums

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        refuse_transition_bounds(rules, "inputs")
        weights, at_centre = self._weights(), self._moves(self.centre[None])
        pseudo_counts = self.prior_transition_counts(rules)[None, at_centre.source, at_centre.target]
        sums = add_statistics(tally(at_centre, np.arange(2), np.zeros(1, int), pseudo_counts), self._sums(counts))
        sums["curvature"] += self._slope_ridge(rules, len(weights))
        learned = np.where(
            np.arange(weights.shape[2]) == 0, "transitions" not in rules.frozen, "inputs" not in rules.frozen
        )
        weights = softmax.newton_step(
            weights, sums, self.can_move[..., None] & learned, np.append(1.0, self._term_reach)
        )
        transitions = self._matrices(self.centre[None], weights)[0] if learned[0] else self.transitions
        chain = self._with_best_start(counts, rules, transitions)
        return replace(chain, slopes=weights[..., 1:] / self.scale) if learned[-1] else chain

    def log_prior(self, rules: Rules) -> float:
        return super().log_prior(rules) + self._slope_prior(rules)

    def parameter_counts(self) -> dict[str, int]:
        return {**super().parameter_counts(), "inputs": int(self._free_slopes().sum()) * len(self.centre)}

    def _references(self) -> np.ndarray:
        """Slopes are against staying or, where that is not allowed, against the first transition that is."""
        return np.where(np.diag(self.can_move), np.arange(len(self.start)), self.can_move.argmax(axis=1))

    def _free_slopes(self) -> np.ndarray:
        return np.asarray(self.can_move & (np.arange(len(self.start)) != self._references()[:, None]))

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        references = self.slopes[np.arange(len(self.start)), self._references()]
        slopes = self.slopes - references[:, None] * self.can_move[..., None]
        own = Parameter(slopes, "real", ("state", "to", "input"), {"input": self.terms}, self._free_slopes()[..., None])
        return {**super().declare(rules), "inputs": own}

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        odds = softmax.gradient_at(self._weights(), self._sums(counts))
        own = {
            "transitions": softmax.count_gradient(odds[..., 0], self.transitions),
            "inputs": odds[..., 1:] * self.scale,
        }
        return {**self._start_gradient(counts), **own}

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        return super().with_values({"slopes" if name == "inputs" else name: value for name, value in values.items()})

    def take_states(self, order: np.ndarray) -> Self:
        return replace(super().take_states(order), slopes=self.slopes[np.ix_(order, order)])
