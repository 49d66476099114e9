"""Dwell-time distributions together with inputs, which shift the odds that a stay goes on, and choose the next state."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from statewise.chain.driven import Driven
from statewise.chain.inputs import SLOPE_SPREAD
from statewise.chain.semimarkov import SemiMarkov, without_stays
from statewise.chain.softmax import SoftmaxTransitions, count_gradient, damped_steps, gradient_at
from statewise.engine import Graph, Statistics, Workspace, add_statistics
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import TransitionWeights
from statewise.errors import InputError
from statewise.priors import Rules

_LARGEST_EFFECT = 200.0  # of inputs on the log-odds of going on, so that nothing overflows
_SHARES = 2  # the hazards and their slopes move in the same step, so each goes half of its way


@dataclass(eq=False, kw_only=True)
class DrivenStays(Driven, SemiMarkov, tag="DrivenStays"):
    """slopes[i, i] act on the log-odds that a stay goes on, at every age. The others choose the state that follows it."""

    input_reach: np.ndarray

    _reach_field: ClassVar[str] = "input_reach"
    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions", "durations", "inputs")
    crawls = True

    def checked(self) -> Self:
        chain = super().checked()
        if (np.diag(chain.can_move) & ~chain._absorbing).any():
            raise InputError(
                "with durations and inputs, a state cannot follow itself: give transitions a zero diagonal"
            )
        return chain

    @property
    def _stay_weights(self) -> np.ndarray:
        return np.asarray(self.slopes.diagonal().T * self.scale)

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        graph = SemiMarkov.graph(self, inputs)
        if inputs is None:
            return graph
        assert graph.source is not None and graph.target is not None
        terms, places = inputs[:, : len(self.centre)], graph.edges[0]
        varying = _StayTransitions(graph, self._design(terms)[:, 1:], self._stay_weights, self._moves(terms))
        listed = graph.weights[places], graph.source[places], graph.target[places]
        return Graph(graph.start, *listed, graph.emits, graph.junctions, varying, graph.memory, graph.opening)

    def _sorted_counts(self, counts: Statistics) -> tuple[Statistics, list[np.ndarray]]:
        between = {**counts, "start": counts["start"][self._edges[:-1]], "moves": np.zeros(self.can_move.shape)}
        return between, np.split(counts["by age"], self._edges[1:-1], axis=1)

    def _stay_gradient(self, counts: Statistics) -> np.ndarray:
        return gradient_at(self._stay_weights, {name: counts[f"stay {name}"] for name in ("curvature", "pull")})

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        between, by_age = self._sorted_counts(counts)
        chain, states = super().maximise(between, without_stays(rules)), np.arange(len(self.start))
        if "inputs" not in rules.frozen:
            ridge = rules.prior.weak / SLOPE_SPREAD**2
            gradient = self._stay_gradient(counts) - ridge * self._stay_weights
            steps = damped_steps(counts["stay curvature"] + ridge * np.eye(len(self.scale)), gradient, self.input_reach)
            chain = replace(chain, slopes=chain.slopes.copy())
            chain.slopes[states, states] += steps / (_SHARES * self.scale)
        return chain if "durations" in rules.frozen else chain._with_durations(by_age, rules)

    def _free_slopes(self) -> np.ndarray:
        return np.asarray(super()._free_slopes() | np.diag(~self._absorbing))

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        gradient, states = super().gradient(self._sorted_counts(counts)[0], rules), np.arange(len(self.start))
        gradient["inputs"][states, states] = self._stay_gradient(counts) * self.scale
        return {**gradient, "durations": SemiMarkov.gradient(self, counts, rules)["durations"]}


class _StayTransitions(TransitionWeights):
    """The possible edges of a semi-Markov graph, when exp(weights · design) multiplies each state's odds of going on.

    Statistics: those of `onward`; the weights' "stay pull" and "stay curvature"; and "by age", counts that have the
    hazards' exact gradient and at least `_SHARES` times their curvature.
    """

    def __init__(self, graph: Graph, design: np.ndarray, weights: np.ndarray, onward: SoftmaxTransitions) -> None:
        self._design, self._weights, self._onward, self._emits = design, weights, onward, graph.shown
        ages, self._places = len(graph.start), graph.edges[0]
        self._hazards, self._firsts = (
            graph.weights[: 2 * ages].reshape(2, ages),
            self._emits.searchsorted(np.arange(len(weights))),
        )
        self._onward_places = 2 * ages + np.argsort(np.lexsort((onward.target, onward.source)))
        self.states, self.width, self.cost = len(self._places), 6 * ages + onward.width, 20 * ages + onward.cost

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.densities(rows, out, space)
        np.log(out, out=out)

    def densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        ages, design = len(self._emits), self._design[rows]
        listed, onward = space.array("listed", len(rows), 2 * ages + self._onward.states, WIDTH), space.part("onward")
        factors = np.exp((self._weights @ design.swapaxes(1, 2)).clip(-_LARGEST_EFFECT, _LARGEST_EFFECT))
        going, ending = factors.take(self._emits, axis=1) * self._hazards[0, :, None], self._hazards[1, :, None]
        listed[:, :ages], listed[:, ages : 2 * ages] = going / (total := going + ending), ending / total
        self._onward.densities(rows, chosen := onward.array("chosen", len(rows), self._onward.states, WIDTH), onward)
        listed[:, self._onward_places] = chosen
        np.maximum(listed.take(self._places, axis=1), np.finfo(float).tiny, out=out)
        space.marks.update(listed=listed, design=design)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        listed, design, ages = space.marks["listed"], space.marks["design"], len(self._emits)
        flows = space.full("flows", 0.0, *listed.shape)
        flows[:, self._places] = weights
        self._onward.accumulate(rows, flows.take(self._onward_places, axis=1), space.part("onward"), statistics)
        found, shares = (each[:, : 2 * ages].reshape(len(rows), 2, ages, WIDTH) for each in (flows, listed))
        predicted = found.sum(axis=1, keepdims=True) * shares
        surplus = np.add.reduceat(found[:, 0] - predicted[:, 0], self._firsts, axis=1)
        spread = np.add.reduceat(predicted[:, 0] * shares[:, 1], self._firsts, axis=1)
        own = {
            "found": found.sum(axis=(0, 3)),
            "predicted": predicted.sum(axis=(0, 3)),
            "stay gradient": (surplus @ design).sum(axis=0),
            "stay curvature": np.einsum("tkl,tlp,tlq->kpq", spread, design, design),
        }
        add_statistics(statistics, own)

    def finish(self, statistics: Statistics) -> Statistics:
        predicted, curvature = statistics["predicted"], statistics["stay curvature"]
        stays = _SHARES * count_gradient(predicted, self._hazards).max(axis=0)
        return {
            **self._onward.finish(statistics),
            "by age": statistics["found"] - predicted + stays * self._hazards,
            "stay curvature": curvature,
            "stay pull": statistics["stay gradient"] + (curvature @ self._weights[..., None])[..., 0],
        }
