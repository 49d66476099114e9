"""The chain that a model's arguments ask for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.chain.markov import Chain
from statewise.chain.structure import checked_probabilities, first_order
from statewise.data import Sequences
from statewise.knowledge.given import numbers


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
        checked_probabilities(self.start, self.transitions)

    def count_states(self, emission_states: int | None) -> int | None:
        """The number of named states, if these arguments or the emission's number of states show it."""
        for name in ("start", "transitions", "topology"):
            if (value := getattr(self, name)) is not None and not isinstance(value, str):
                return len(np.atleast_1d(numbers(name, value)))
        return emission_states

    @property
    def given(self) -> frozenset[str]:
        """The names of the parameters that have a value."""
        return frozenset(name for name in ("start", "transitions") if getattr(self, name) is not None)

    @property
    def is_complete(self) -> bool:
        """Whether the chain can be used without a fit."""
        starts_first = isinstance(self.topology, str) and self.topology == "left-right"
        return self.transitions is not None and (self.start is not None or starts_first)


def build_chain(arguments: ChainArguments, states: int, data: Sequences | None = None) -> Chain:
    """A chain with the given values, and neutral ones elsewhere. `data` is the training data, if there is a fit."""
    return first_order(states, arguments.start, arguments.transitions, arguments.topology)
