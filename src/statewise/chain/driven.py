"""Transitions that depend on input columns. The inputs of a row set the transition out of that row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from statewise.chain import softmax
from statewise.chain.markov import Chain, refuse_transition_bounds
from statewise.data import Data, Sequences, as_sequences
from statewise.data.sequences import held_columns
from statewise.engine import Graph, Statistics, add_statistics, tally
from statewise.engine.rowwise import log_densities
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.validation import Shapes, require_positive

_SLOPE_SPREAD = 2.5  # of the weak normal prior, in log-odds per standard deviation: usual for logistic regression


def checked_columns(inputs: Any) -> list[Any]:
    """The names, or the positions, of the input columns."""
    items = list(inputs) if np.iterable(inputs) and not isinstance(inputs, str) else [inputs]
    if items and len(set(map(repr, items))) == len(items):
        if all(isinstance(item, str) for item in items):
            return [str(item) for item in items]
        if all(isinstance(item, Integral) and not isinstance(item, bool) for item in items):
            return [int(item) for item in items]
    raise InputError(f"inputs must be distinct columns, all by name or all by position, not {inputs!r:.200}")


def input_moments(inputs: np.ndarray) -> np.ndarray:
    """The count, mean, variance, minimum and maximum of each column."""
    columns = np.ascontiguousarray(inputs.T)
    known = ~np.isnan(columns)
    counts = np.count_nonzero(known, axis=1)
    means = columns.sum(axis=1, where=known) / np.maximum(counts, 1)
    variances = np.square(columns - means[:, None]).sum(axis=1, where=known) / np.maximum(counts, 1)
    return np.array([counts, means, variances, np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])


@dataclass(eq=False, kw_only=True)
class Driven(Chain, tag="Driven"):
    """A transition's probability is proportional to transitions × exp(slopes · (inputs - centre)).

    A missing input counts as its centre.
    """

    columns: list[Any]
    places: list[int] | None = None  # of named columns in the training data, for data that has no names
    slopes: np.ndarray  # (states, states, inputs)
    centre: np.ndarray
    scale: np.ndarray
    reach: np.ndarray  # how far each input lay from its centre in training, in units of its scale

    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions", "inputs")

    @classmethod
    def on(cls, chain: Chain, inputs: Any, data: Sequences | None) -> Self:
        """`chain` driven by these columns. A dict also gives each column's slopes, about a centre of zero."""
        columns, states = checked_columns(inputs), len(chain.start)
        check_memory(8 * 40 * states**3 * (len(columns) + 1) ** 2, f"{states:,} states with {len(columns):,} inputs")
        slopes, ones = np.zeros((states, states, len(columns))), np.ones(len(columns))
        for place, (name, given) in enumerate(inputs.items() if isinstance(inputs, dict) else ()):
            slopes[..., place] = Shapes(states=states).check(f"inputs[{name!r}]", given, "states", "states")
        driven = cls(**vars(chain), columns=columns, slopes=slopes, centre=0 * ones, scale=ones, reach=ones).checked()
        return driven if data is None else driven.adapted(data, keeps_centre=isinstance(inputs, dict))

    @property
    def n_inputs(self) -> int:
        return len(self.columns)

    def adapted(self, data: Sequences, keeps_centre: bool = True) -> Self:
        names = data.columns or ()
        found = held_columns(data, self.columns) if names and isinstance(self.columns[0], str) else self.columns
        places = [names.index(name) for name in found] if set(found) <= set(names) else None
        return replace(self, places=places).standardised(input_moments(self.split(data)[1])[None], keeps_centre)

    def standardised(self, moments: np.ndarray, keeps_centre: bool) -> Self:
        """A copy with the centre, scale and reach of inputs whose parts have these `input_moments`."""
        counts, means, variances, lows, highs = moments.swapaxes(0, 1)
        shares, least, most = counts / np.maximum(counts.sum(axis=0), 1), np.fmin.reduce(lows), np.fmax.reduce(highs)
        mean = (shares * means).sum(axis=0)
        centre = self.centre if keeps_centre else mean
        scale = np.sqrt(np.where(most > least, (shares * (variances + (means - mean) ** 2)).sum(axis=0), 1.0))
        reach = np.nan_to_num(np.maximum(most - centre, centre - least)) / scale
        return replace(self, centre=centre, scale=scale, reach=reach)

    def checked(self) -> Self:
        chain, columns = super().checked(), checked_columns(self.columns)
        shapes = Shapes(states=len(chain.start), inputs=len(columns))
        slopes = shapes.check("slopes", self.slopes, "states", "states", "inputs")
        own = {name: shapes.check(name, getattr(self, name), "inputs") for name in ("centre", "scale", "reach")}
        require_positive("scale", own["scale"])
        if self.places is not None:
            own["places"] = shapes.check("places", self.places, "inputs").astype(int).tolist()
        return replace(chain, columns=columns, slopes=slopes, **own)

    def _separated(self, data: Sequences) -> tuple[Sequences, Sequences]:
        width, named = data.n_columns, isinstance(self.columns[0], str)
        if named and data.columns is not None:
            inputs = data.select(found := held_columns(data, self.columns))
            places = [data.columns.index(name) for name in found if name in data.columns]
        else:
            if (wanted := self.places if named else self.columns) is None:
                raise InputError(f"inputs names the columns {self.columns}, but X has no column names")
            if not all(-width <= place < width for place in wanted):
                raise InputError(f"the inputs are the columns {wanted}, but X has only {width}, counted from 0")
            places = [place % width for place in wanted]
            inputs = data.columns_at(places)
        if len(set(places)) == width:
            raise InputError("every column of X is an input, so the states have nothing to emit")
        return data.columns_at([place for place in range(width) if place not in places]), _numeric(inputs)

    def split(self, data: Sequences) -> tuple[Sequences, np.ndarray]:
        shown, inputs = self._separated(data)
        return shown, inputs.values

    def design_for(self, inputs: Data | None, rows: int) -> np.ndarray:
        """What `graph` takes, from a table of the input columns alone, which must have so many rows."""
        if inputs is None:
            raise InputError(f"the transitions depend on the columns {self.columns}: give their values as inputs")
        names = self.columns if isinstance(self.columns[0], str) else None
        values = _numeric(as_sequences(inputs, columns=names)).values
        if values.shape != (rows, len(self.columns)):
            raise InputError(f"inputs has the shape {values.shape}, but must be {(rows, len(self.columns))}")
        return values

    def _weights(self) -> np.ndarray:
        intercepts = np.log(np.maximum(self.transitions, np.finfo(float).tiny)) * self.can_move
        return np.concatenate([intercepts[..., None], self.slopes * self.scale], axis=2)

    def _moves(self, inputs: np.ndarray, weights: np.ndarray | None = None) -> softmax.SoftmaxTransitions:
        weights = self._weights() if weights is None else weights
        return softmax.SoftmaxTransitions(weights, self.can_move, inputs, self.centre, self.scale)

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        """With no `inputs`, all are missing."""
        if inputs is None:
            return super().graph()
        moves = self._moves(inputs)
        return Graph(
            self.start, self.transitions[moves.source, moves.target], moves.source, moves.target, varying=moves
        )

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        refuse_transition_bounds(rules, "inputs")
        weights = self._weights()
        terms = np.arange(weights.shape[2])
        at_centre = self._moves(self.centre[None])
        pseudo_counts = self.prior_transition_counts(rules)[None, at_centre.source, at_centre.target]
        sums = tally(at_centre, np.arange(2), np.zeros(1, int), pseudo_counts)
        add_statistics(sums, {name: counts[name] for name in sums})
        sums["curvature"] += np.diag(np.tile(terms > 0, len(weights)) * rules.prior.weak / _SLOPE_SPREAD**2)
        learned = np.where(terms == 0, "transitions" not in rules.frozen, "inputs" not in rules.frozen)
        weights = softmax.newton_step(weights, sums, self.can_move[..., None] & learned, np.append(1.0, self.reach))
        transitions = np.zeros(self.can_move.shape)
        logs = log_densities(self._moves(self.centre[None], weights), np.arange(2))
        transitions[at_centre.source, at_centre.target] = np.exp(logs[0])
        return replace(
            self,
            start=self._best_start(counts["start"], self.transitions, rules),
            transitions=transitions if learned[0] else self.transitions,
            slopes=weights[..., 1:] / self.scale if learned[1] else self.slopes,
        )

    def log_prior(self, rules: Rules) -> float:
        squares = np.square(self.slopes * self.scale / _SLOPE_SPREAD).sum()
        return super().log_prior(rules) - float(0.5 * rules.prior.weak * squares)

    def parameter_counts(self) -> dict[str, int]:
        counts = super().parameter_counts()
        return {**counts, "inputs": counts["transitions"] * len(self.columns)}

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The slopes are against staying or, where that is not allowed, against the first transition that is."""
        states = np.arange(len(self.start))
        reference = np.where(np.diag(self.can_move), states, self.can_move.argmax(axis=1))
        free = (self.can_move & (states != reference[:, None]))[..., None]
        slopes = (self.slopes - self.slopes[states, reference][:, None]) * free
        own = Parameter(slopes, "real", ("state", "to", "input"), {"input": self.columns}, free)
        return {**super().declare(rules), "inputs": own}

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        gradient = softmax.gradient_at(self._weights(), counts)
        return {
            **self._first_order_gradient(counts["start"], gradient[..., 0]),
            "inputs": gradient[..., 1:] * self.scale,
        }

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        return super().with_values({"slopes" if name == "inputs" else name: value for name, value in values.items()})

    def take_states(self, order: np.ndarray) -> Self:
        return replace(super().take_states(order), slopes=self.slopes[np.ix_(order, order)])


def _numeric(inputs: Sequences) -> Sequences:
    inputs.require_numbers()
    inputs.require_finite()
    return inputs
