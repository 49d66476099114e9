"""The chain after the last row, whatever its graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from statewise.engine import Inference
from statewise.engine.rowwise import log_densities
from statewise.learn.batch import Batch, Parameters


def next_states(batch: Batch, parameters: Parameters) -> np.ndarray:
    """(sequences, engine states) probabilities for the row after each sequence's last."""
    graph, evidence = batch.bind(parameters)
    entries = np.tile(graph.log_start, (len(batch.data), 1))
    inference = Inference(batch.data.offsets, batch.inference.labels, batch.n_jobs, entries=entries)
    batch.require_possible(parameters, inference.score(graph, evidence))
    return np.asarray(softmax(inference.exits, axis=1))


class Ahead:
    """So many steps of a chain, from `first` (sequences, engine states). `inputs` has a row for each step."""

    def __init__(self, chain: Any, first: np.ndarray, steps: int, inputs: Any) -> None:
        self.first, self.steps = first, steps
        graph = chain.graph(chain.design_for(inputs, steps) if hasattr(chain, "design_for") else None)
        self.shown, self._nodes = graph.shown, len(graph.start) + graph.junctions
        places, self._source, self._target = graph.moves
        if graph.varying is None:
            self._hops = [self._matrices(graph.weights.ravel()[places])] * steps
        else:
            self._hops = [self._matrices(np.exp(row)) for row in log_densities(graph.varying, np.array([0, steps]))]

    def _matrices(self, weights: np.ndarray) -> list[Any]:
        """The one or two (from, to) matrices whose product is a step; junctions lie between two."""
        from scipy.sparse import eye_array, vstack

        states, moves = len(self.shown), csr_array((weights, (self._source, self._target)), (self._nodes,) * 2)
        if states == self._nodes:
            return [moves]
        return [moves[:states], csr_array(vstack([eye_array(states), moves[states:, :states]]))]

    def advance(self, step: int, masses: np.ndarray) -> np.ndarray:
        """Carry whatever each engine state holds (the first axis) from this step to the next."""
        flat = masses.reshape(len(masses), -1)
        for hop in self._hops[step]:
            flat = hop.T @ flat
        return flat.reshape(masses.shape)

    def probabilities(self) -> np.ndarray:
        """(sequences, steps, states of the emission)."""
        emitting = csr_array((np.ones(len(self.shown)), (self.shown, np.arange(len(self.shown)))))
        masses, found = self.first.T, []
        for step in range(self.steps):
            found.append((emitting @ masses) / masses.sum(axis=0))
            masses = self.advance(step, masses)
        return np.array(found).transpose(2, 0, 1)

    def draw(self, sequence: int, draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """For each step, the emission's state on each of so many random paths."""
        nodes = rng.choice(len(self.shown), draws, p=self.first[sequence])
        for hops in self._hops:
            yield self.shown[nodes]
            for hop in hops:
                running = np.append(0.0, np.cumsum(hop.data))
                first, end = hop.indptr[nodes], hop.indptr[nodes + 1]
                thresholds = running[first] + rng.random(draws) * (running[end] - running[first])
                nodes = hop.indices[np.minimum(np.searchsorted(running, thresholds, side="right"), end) - 1]
