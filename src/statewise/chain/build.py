"""The chain that a model's arguments ask for."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from statewise.chain.driven import TIMINGS, Driven
from statewise.chain.driven_stays import DrivenStays
from statewise.chain.durations import as_durations
from statewise.chain.higher import HigherOrder
from statewise.chain.inputs import StartInputs, checked_columns
from statewise.chain.markov import Chain
from statewise.chain.semimarkov import SemiMarkov
from statewise.chain.stationary import stationary_distribution
from statewise.chain.substates import Substates, checked_substates
from statewise.data import Sequences
from statewise.errors import InputError
from statewise.validation import Shapes, numbers, require_choice, require_distributions, whole_number


@dataclass(frozen=True)
class ChainArguments:
    """The arguments of `HMM` that concern its chain, as the user gave them: of any type until checked."""

    start: Any = None
    transitions: Any = None
    topology: Any = "ergodic"
    durations: Any = None
    order: Any = 1
    substates: Any = 1
    inputs: Any = None
    chain: Any = None
    start_inputs: Any = None
    input_timing: Any = "out"
    emission: Any = None  # only for the columns that it takes as predictors

    def check(self) -> None:
        """Refuse what is wrong whatever the number of states."""
        checked_probabilities(self.start, self.split_transitions()[0])

    @cached_property
    def kind(self) -> str | None:
        """The argument that makes the chain more than a plain one, if any does."""
        asked = {
            "durations": self.durations is not None and as_durations(self.durations),
            "order": whole_number("order", self.order, 1) > 1,
            "substates": isinstance(substates := checked_substates(self.substates), list) or substates > 1,
            "inputs": self.inputs is not None and checked_columns(self.inputs),
            "chain": self.chain is not None,
        }
        if self.chain is not None and not isinstance(self.chain, Chain):
            raise InputError(f"chain must be an object of statewise.Chain or of a subclass, not {self.chain!r:.200}")
        if self.chain is not None and self.transitions is not None:
            raise InputError("transitions cannot be combined with chain: give the chain its own parameters")
        names = [name for name, value in asked.items() if value]
        if names == ["inputs", "chain"]:
            raise InputError(
                "inputs cannot be combined with chain: give them to the chain, as in Continuous(inputs=...)"
            )
        require_choice("input_timing", self.input_timing, TIMINGS)
        if self.input_timing != "out" and names != ["inputs"]:
            raise InputError("input_timing needs inputs, without durations; otherwise shift the column by a row")
        if len(names) > 1 and names != ["durations", "inputs"]:
            raise InputError(f"{names[0]} cannot be combined with {names[1]}: choose one of them")
        if self.start_inputs is not None and checked_columns(self.start_inputs, "start_inputs"):
            names.insert(0 if names == ["substates"] else len(names), "start_inputs")
        if (refused := [name for name in names if name not in ("substates", "inputs")]) and isinstance(self.start, str):
            raise InputError(f"a stationary start cannot be combined with {refused[0]}")
        return names[0] if names else None

    def split_transitions(self) -> tuple[Any, np.ndarray | None]:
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
        if self.chain is not None and self.chain.n_states:
            return int(self.chain.n_states)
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
            "start_inputs": isinstance(self.start_inputs, dict),
        }
        return frozenset(name for name, value in given.items() if value).union(self.chain.given if self.chain else ())

    @property
    def takes_times(self) -> bool:
        """Whether the chain needs the rows as they were recorded, with their times."""
        return self.kind == "chain" and bool(self.chain.takes_times)

    @property
    def lacking(self) -> str | None:
        """What a richer chain needs beside its start and transitions before it can be used without a fit."""
        if self.durations is not None and not as_durations(self.durations).is_complete:
            return "the durations as a table, or with all of their family's parameters"
        if self.start_inputs is not None and not isinstance(self.start_inputs, dict):
            return "start_inputs as a dict of slopes"
        return None if self.inputs is None or isinstance(self.inputs, dict) else "inputs as a dict of slopes"

    @property
    def is_complete(self) -> bool:
        """Whether the chain can be used without a fit."""
        starts_first = isinstance(self.topology, str) and self.topology == "left-right"
        if self.kind == "chain":
            implied = {"start"} if starts_first or self.chain.stationary else set()
            return set(self.chain.parameters) <= self.given | implied and not self.lacking
        return self.transitions is not None and (self.start is not None or starts_first) and not self.lacking


def build_chain(arguments: ChainArguments, states: int, data: Sequences | None = None) -> Chain:
    """A chain with the given values, and neutral ones elsewhere. `data` is the training data, if there is a fit."""
    chain = _completed(arguments, states, data) if arguments.kind == "chain" else _built_in(arguments, states, data)
    if arguments.start_inputs is not None:
        own = StartInputs(**StartInputs.fields_for("start_inputs", arguments.start_inputs, (states,)))
        keeps_centre = isinstance(arguments.start_inputs, dict)
        chain = replace(chain, start_inputs=own if data is None else own._adapted_to(data, keeps_centre))
        if chain.graph(np.zeros((1, chain.n_inputs))).opening is None:
            raise InputError(
                f"start_inputs cannot be combined with {type(chain).__name__}, which has a graph of its own"
            )
    predictors = getattr(arguments.emission, "input_columns", ()) if chain.takes_inputs else ()
    for own_inputs in chain._readers:
        own_inputs.also_emitted = [key for key in own_inputs.columns if isinstance(key, str) and key in predictors]
    return chain if data is None else chain.adapted(data)


def _built_in(arguments: ChainArguments, states: int, data: Sequences | None) -> Chain:
    matrix, full = arguments.split_transitions()
    chain = first_order(states, arguments.start, matrix, arguments.topology)
    if arguments.durations is not None:
        chain = SemiMarkov.on(_without_loops(chain) if matrix is None else chain, as_durations(arguments.durations))
    if arguments.inputs is not None:
        driven = Driven if arguments.durations is None else DrivenStays
        return driven.driving(chain, arguments.inputs, arguments.input_timing, data)
    if arguments.kind == "order":
        return HigherOrder.on(chain, int(arguments.order), full)
    substates = checked_substates(arguments.substates)
    return chain if substates == 1 else Substates.on(chain, substates)


def _completed(arguments: ChainArguments, states: int, data: Sequences | None) -> Chain:
    """A copy of the chain object with every value filled in. The model's `start` and `topology` come before its own."""
    chain, start, topology = copy.deepcopy(arguments.chain), arguments.start, arguments.topology
    if start is None:
        start = "stationary" if chain.stationary else chain.start
    if chain.can_move is not None and isinstance(topology, str) and topology == "ergodic":
        topology = chain.can_move
    plain = first_order(states, start, chain.transitions if "transitions" in chain.parameters else None, topology)
    chain = replace(chain, **vars(plain) | {"start_inputs": chain.start_inputs}).initial(data).checked()
    _require_allowed(chain.transitions, chain.can_move)
    return chain if "transitions" in chain.parameters else replace(chain, can_move=chain.transitions > 0)


def shown_columns(arguments: ChainArguments, states: int, data: Sequences) -> Sequences:
    """The training data as the emission sees it: without the columns that the transitions depend on."""
    has_inputs = any(each is not None for each in (arguments.inputs, arguments.chain, arguments.start_inputs))
    return build_chain(arguments, states, data).split(data)[0] if has_inputs else data


def _without_loops(chain: Chain) -> Chain:
    """Every stay ends in another state, unless there is none to go to."""
    can_move = chain.can_move & ~np.eye(len(chain.start), dtype=bool)
    can_move |= np.diag(~can_move.any(axis=1))
    return replace(chain, can_move=can_move, transitions=can_move / can_move.sum(axis=1, keepdims=True))


def checked_probabilities(start: Any, transitions: Any, states: int | None = None) -> tuple[Any, Any]:
    """The given start and transitions as arrays; None for what is left to the fit."""
    shapes = Shapes(states=states)
    if isinstance(start, str):
        require_choice("start, as a name,", start, ["stationary"])
    start = None if isinstance(start, str) else shapes.check("start", start, "states")
    transitions = shapes.check("transitions", transitions, "states", "states")
    for name, array in [("start", start), ("transitions", transitions)]:
        if array is not None:
            require_distributions(name, array)
    return start, transitions


def first_order(states: int, start: Any, transitions: Any, topology: Any) -> Chain:
    """The chain with the given values, and uniform ones elsewhere."""
    stationary = isinstance(start, str)
    start, transitions = checked_probabilities(start, transitions, states)
    can_start, can_move = _topology(topology, states)
    if start is not None:
        can_start = start > 0
    if transitions is not None:
        _require_allowed(transitions, can_move)
        can_move = transitions > 0
    else:
        transitions = can_move / can_move.sum(axis=1, keepdims=True)
    if stationary:
        start = _stationary_start(transitions, topology)
        can_start = start > 0
    start = can_start / can_start.sum() if start is None else start
    return Chain(start=start, transitions=transitions, can_start=can_start, can_move=can_move, stationary=stationary)


def _require_allowed(transitions: np.ndarray, can_move: np.ndarray) -> None:
    if (forbidden := (transitions > 0) & ~can_move).any():
        source, target = np.argwhere(forbidden)[0]
        raise InputError(f"transitions[{source}, {target}] is not zero, but the topology forbids that transition")


def _stationary_start(transitions: np.ndarray, topology: Any) -> np.ndarray:
    if isinstance(topology, str) and topology == "left-right":
        raise InputError("start='stationary' cannot be combined with topology='left-right', which starts at the left")
    if (start := stationary_distribution(transitions)) is None:
        raise InputError(
            "start='stationary' needs one stationary distribution, but these transitions have several: "
            "some states never lead to each other"
        )
    return start


def _topology(topology: Any, states: int) -> tuple[np.ndarray, np.ndarray]:
    anywhere = np.ones(states, bool)
    if isinstance(topology, str):
        require_choice("topology, as a name,", topology, ["ergodic", "left-right"])
        if topology == "ergodic":
            return anywhere, np.ones((states, states), bool)
        return np.arange(states) == 0, np.eye(states, dtype=bool) | np.eye(states, k=1, dtype=bool)
    mask = Shapes(states=states).check("topology", topology, "states", "states")
    if mask is None or not np.isin(mask, (0, 1)).all():
        raise InputError("topology must be 'ergodic', 'left-right' or a matrix of True and False")
    if not mask.any(axis=1).all():
        raise InputError(f"row {mask.any(axis=1).argmin()} of topology allows no transition; let that state stay put")
    return anywhere, mask > 0
