"""Where there are no rows: forecasts past the last one, and the states between two in continuous time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, vstack
from scipy.special import softmax

from statewise.chain.times import as_times
from statewise.emissions import HasPredictive, MixturePredictive
from statewise.emissions.base import Inputs
from statewise.emissions.columns import input_columns
from statewise.engine import Graph, Inference
from statewise.engine.relisting import stepped
from statewise.engine.rowwise import log_densities
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters, by_named_state, paired
from statewise.limits import check_memory


def tails_of(level: float) -> tuple[float, float]:
    """The quantiles at the ends of a central interval."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}")
    return (1 - level) / 2, (1 + level) / 2


class Interval(NamedTuple):
    """(steps, columns) ends."""

    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class Forecast:
    """The rows after the last, as the emission sees them. Step 1 comes first.

    Attributes
    ----------
    probabilities : ndarray of shape (steps, states)
    mean, variance : ndarray of shape (steps, columns)
        Without input columns; None for symbols that are not integers.
    symbol_probabilities : ndarray of shape (steps, symbols), or None
        For a categorical emission, in the order of its `symbols`.
    """

    probabilities: np.ndarray
    mean: np.ndarray | Any
    variance: np.ndarray | Any
    symbol_probabilities: np.ndarray | None
    _quantiles: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    def interval(self, level: float = 0.9) -> Interval:
        """The ends that leave out equal tails of each cell's own distribution, however many peaks it has.

        Parameters
        ----------
        level : float
            The probability that the interval covers.

        Returns
        -------
        low, high : ndarray of shape (steps, columns)
        """
        return Interval(*self._quantiles(np.array(tails_of(level))))


def forecast(batch: Batch, parameters: Parameters, steps: int, inputs: Inputs = None) -> Forecast | list[Forecast]:
    """The forecast after a sequence, or a list with one for each of several.

    `inputs` has a row for each step, and serves every sequence unless it is a list of such tables.
    """
    data, (chain, emission) = batch.data, parameters
    check_memory(32 * steps * len(data) * (len(chain.owners) + data.n_columns + 4), f"{steps:,} steps ahead")
    if inputs is not None and batch.inputs is None and not input_columns(emission):
        raise InputError("inputs were given, but the model has no input columns")
    first = _next_states(batch, parameters)
    if isinstance(inputs, list) and len(data) > 1 and inputs and all(hasattr(table, "shape") for table in inputs):
        if len(inputs) != len(data):
            raise InputError(f"inputs has {len(inputs)} tables, but X has {len(data)} sequences")
        found = [
            _forecasts(Batch(data.take(index), parameters), parameters, first[[index]], steps, own)[0]
            for index, own in enumerate(inputs)
        ]
    else:
        found = _forecasts(batch, parameters, first, steps, inputs)
    return found if len(found) > 1 or data.form in ("list", "3-D") else found[0]


def _forecasts(batch: Batch, parameters: Parameters, first: np.ndarray, steps: int, inputs: Inputs) -> list[Forecast]:
    chain, emission = parameters
    ahead = chain.for_forecast()
    design = ahead.design_for(inputs, steps)
    if ahead.looks_ahead and design is not None and batch.inputs is not None:
        last = chain.without_start_inputs(batch.inputs[batch.data.offsets[1:] - 1])
        first = stepped(ahead.graph(paired(last, design[0])), first)
    future = _ChainForecast(Parameters(ahead, emission).graph(design), softmax(first, axis=1), steps)
    if isinstance(emission, HasPredictive):
        rows = emission.predictive(batch.shown, future, inputs)
    else:
        rows = MixturePredictive(emission, future.probabilities)
    arrays = by_named_state(future.probabilities, chain), rows.mean, rows.variance, rows.symbol_probabilities
    each = zip(*([None] * len(first) if array is None else array for array in arrays), strict=True)
    return [Forecast(*own, partial(rows.quantiles, index)) for index, own in enumerate(each)]  # type: ignore[call-arg]


def _next_states(batch: Batch, parameters: Parameters) -> np.ndarray:
    """(sequences, engine states) forward messages after each sequence's last row."""
    graph, likelihood = batch.bind(parameters)
    entries = graph.entries(batch.data.offsets[:-1])
    inference = Inference(batch.data.offsets, batch.inference.labels, batch.n_jobs, entries=entries)
    batch.require_possible(parameters, inference.score(graph, likelihood))
    return np.asarray(inference.exits)


class _ChainForecast:
    """So many steps of a chain, from `first` (sequences, engine states). A varying graph has a row for each step."""

    def __init__(self, graph: Graph, first: np.ndarray, steps: int) -> None:
        self.first, self.steps, self._emitters = first, steps, graph.emitters
        self.shown, self._nodes = graph.shown, len(graph.start) + graph.junctions
        places, self._source, self._target = graph.edges
        if graph.varying is None:
            self._hops = [self._matrices(graph.weights.ravel()[places])] * steps
        else:
            self._hops = [self._matrices(np.exp(row)) for row in log_densities(graph.varying, np.array([0, steps]))]
        self.probabilities = self._probabilities()

    def _matrices(self, weights: np.ndarray) -> list[csr_array]:
        """The one or two (from, to) matrices whose product is a step; junctions lie between two."""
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

    def _probabilities(self) -> np.ndarray:
        """(sequences, steps, states of the emission)."""
        emitting = csr_array((np.ones(len(self.shown)), (self._emitters, np.arange(len(self.shown)))))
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


def probabilities_at(batch: Batch, parameters: Parameters, times: ArrayLike) -> np.ndarray | list[np.ndarray]:
    """(times, states) probabilities given the whole sequence, or a list with those of each of several."""
    chain, data, wanted = parameters.chain, batch.data, as_times(times, "times").to_numpy()
    if not len(wanted) or not np.isfinite(wanted).all():
        raise InputError("times must be at least one time, and none missing")
    if parameters.emission.state_history:
        raise InputError("an emission that depends on earlier states has no probabilities between rows")
    check_memory(8 * len(wanted) * len(chain.start) * (len(data) + 8 * len(chain.start)), f"{len(wanted):,} times")
    inputs = np.empty((batch.rows, 0)) if batch.inputs is None else batch.inputs
    tables = inputs, batch.filtered(parameters), batch.smoothed(parameters)
    found = [
        chain.probabilities_at(wanted, *(each[begin:end] for each in tables)) for begin, end in pairwise(data.offsets)
    ]
    return found if len(found) > 1 or data.form in ("list", "3-D") else found[0]
