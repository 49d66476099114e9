"""The chain that a model's arguments ask for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from statewise.chain.driven import Driven, checked_columns
from statewise.chain.durations import as_durations
from statewise.chain.higher import HigherOrder
from statewise.chain.markov import Chain
from statewise.chain.semimarkov import SemiMarkov
from statewise.chain.structure import checked_probabilities, first_order
from statewise.chain.substates import Substates, checked_substates
from statewise.data import Sequences
from statewise.errors import InputError
from statewise.validation import Shapes, numbers, require_distributions, whole_number


@dataclass(frozen=True)
class ChainArguments:
    """The arguments of `HMM` that concern its chain, as the user gave them."""

    start: Any = None
    transitions: Any = None
    topology: Any = "ergodic"
    durations: Any = None
    order: Any = 1
    substates: Any = 1
    inputs: Any = None

    def check(self) -> None:
        """Refuse what is wrong whatever the number of states."""
        checked_probabilities(self.start, self._moves()[0])

    @cached_property
    def kind(self) -> str | None:
        """The argument that makes the chain more than a plain one, if any does."""
        asked = {
            "durations": self.durations is not None and as_durations(self.durations),
            "order": whole_number("order", self.order, 1) > 1,
            "substates": isinstance(substates := checked_substates(self.substates), list) or substates > 1,
            "inputs": self.inputs is not None and checked_columns(self.inputs),
        }
        names = [name for name, value in asked.items() if value]
        if len(names) > 1:
            raise InputError(f"{names[0]} cannot be combined with {names[1]}: choose one of them")
        if names not in ([], ["substates"]) and isinstance(self.start, str):
            raise InputError(f"a stationary start cannot be combined with {names[0]}")
        return names[0] if names else None

    def _moves(self) -> tuple[Any, np.ndarray | None]:
        """The given transitions as a matrix, and with an axis for each earlier state if they were given so."""
        if self.kind != "order" or self.transitions is None or numbers("transitions", self.transitions).ndim < 3:
            return self.transitions, None
        if np.ndim(self.transitions) != self.order + 1:
            raise InputError(f"transitions has {np.ndim(self.transitions)} axes, but that order takes {self.order + 1}")
        full = Shapes().check("transitions", self.transitions, *["states"] * (self.order + 1))
        require_distributions("transitions", full)
        return full.reshape(-1, len(full), len(full)).mean(axis=0), full

    def count_states(self, emission_states: int | None) -> int | None:
        """The number of named states, if these arguments or the emission's number of states show it."""
        for name in ("start", "transitions", "topology"):
            if (value := getattr(self, name)) is not None and not isinstance(value, str):
                return len(np.atleast_1d(numbers(name, value)))
        if self.durations is not None and (states := as_durations(self.durations).n_states):
            return states
        if isinstance(substates := checked_substates(self.substates), list):
            return len(substates)
        return emission_states and -(-emission_states // substates)

    @property
    def given(self) -> frozenset[str]:
        """The names of the parameters that have a value."""
        given = {
            "start": self.start is not None,
            "transitions": self.transitions is not None,
            "durations": self.durations is not None and as_durations(self.durations).given,
            "substates": isinstance(self.substates, list | tuple | np.ndarray) and all(map(np.ndim, self.substates)),
            "inputs": isinstance(self.inputs, dict),
        }
        return frozenset(name for name, value in given.items() if value)

    @property
    def lacking(self) -> str | None:
        """What a richer chain needs beside its start and transitions before it can be used without a fit."""
        if self.durations is not None and not as_durations(self.durations).is_complete:
            return "the durations as a table, or with all of their family's parameters"
        return None if self.inputs is None or isinstance(self.inputs, dict) else "inputs as a dict of slopes"

    @property
    def is_complete(self) -> bool:
        """Whether the chain can be used without a fit."""
        starts_first = isinstance(self.topology, str) and self.topology == "left-right"
        return self.transitions is not None and (self.start is not None or starts_first) and not self.lacking


def build_chain(arguments: ChainArguments, states: int, data: Sequences | None = None) -> Chain:
    """A chain with the given values, and neutral ones elsewhere. `data` is the training data, if there is a fit."""
    matrix, full = arguments._moves()
    chain = first_order(states, arguments.start, matrix, arguments.topology)
    match arguments.kind:
        case "durations":
            between = _without_loops(chain) if matrix is None else chain
            return SemiMarkov.on(
                between, as_durations(arguments.durations), 0 if data is None else int(data.lengths.max())
            )
        case "order":
            return HigherOrder.on(chain, int(arguments.order), full)
        case "substates":
            return Substates.on(chain, checked_substates(arguments.substates))
        case "inputs":
            return Driven.on(chain, arguments.inputs, data)
    return chain


def shown_columns(arguments: ChainArguments, states: int, data: Sequences) -> Sequences:
    """The training data as the emission sees it: without the columns that the transitions depend on."""
    return data if arguments.inputs is None else build_chain(arguments, states, data).split(data)[0]


def _without_loops(chain: Chain) -> Chain:
    """Every stay ends in another state, unless there is none to go to."""
    can_move = chain.can_move & ~np.eye(len(chain.start), dtype=bool)
    can_move |= np.diag(~can_move.any(axis=1))
    return replace(chain, can_move=can_move, transitions=can_move / can_move.sum(axis=1, keepdims=True))
