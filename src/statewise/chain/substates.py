"""Named states that are each made of several hidden ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import block_diag

from statewise.chain.markov import Chain, checked_mask
from statewise.chain.softmax import count_gradient
from statewise.engine import Graph, Statistics
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.priors.rules import dirichlet_log_density, normalised
from statewise.validation import Shapes, require_distributions, whole_number


def checked_substates(substates: object) -> int | list[Any]:
    """One count for all states, or for each a count or a matrix of the transitions among its sub-states."""
    if not isinstance(substates, list | tuple | np.ndarray):
        return whole_number("substates", substates, 1)
    items: list[Any] = []
    for state, item in enumerate(substates):
        name = f"substates[{state}]"
        if isinstance(item, list | tuple | np.ndarray):
            items.append(Shapes().check(name, item, "sub-states", "sub-states"))
            require_distributions(name, items[-1])
        else:
            items.append(whole_number(name, item, 1))
    return items


@dataclass(eq=False, kw_only=True)
class Substates(Chain, tag="Substates"):
    """The named states form a plain chain. A stay's first sub-state is drawn from `entry`, and later ones from `within`."""

    sizes: np.ndarray
    entry: np.ndarray  # (sub-states,), summing to 1 in each named state
    within: np.ndarray  # (sub-states, sub-states), zero between named states
    can_switch: np.ndarray

    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions", "substates")

    @classmethod
    def on(cls, chain: Chain, substates: int | list[Any]) -> Self:
        """`chain` with these sub-states, and equal transitions among them unless those are given."""
        items = substates if isinstance(substates, list) else [substates] * len(chain.start)
        if len(items) != len(chain.start):
            raise InputError(f"substates has {len(items)} items, but there are {len(chain.start)} states")
        counts = [item if isinstance(item, int) else len(item) for item in items]
        check_limit("states", sum(counts))
        sizes = np.array(counts)
        within = block_diag(*(np.full((item, item), 1 / item) if isinstance(item, int) else item for item in items))
        return cls(**vars(chain), sizes=sizes, entry=np.repeat(1 / sizes, sizes), within=within, can_switch=within > 0)

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def is_symmetric(self) -> bool:
        return super().is_symmetric and self.can_switch.sum() == len(self.sizes) * self.sizes.max() ** 2

    @property
    def _together(self) -> np.ndarray:
        return np.asarray(self.owners[:, None] == self.owners)

    def _by_state(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        return np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis=axis)

    def checked(self) -> Self:
        sizes = Shapes(states=len(self.can_start)).check("sizes", self.sizes, "states").astype(int)
        if sizes.min() < 1:
            raise InputError("every state needs at least one sub-state")
        check_limit("states", sizes.sum())
        shapes = Shapes(substates=int(sizes.sum()))
        entry = shapes.check("entry", self.entry, "substates")
        within = shapes.check("within", self.within, "substates", "substates")
        can_switch = checked_mask("transitions among sub-states", self.can_switch, within.shape)
        chain = replace(super().checked(), sizes=sizes, entry=entry, within=within, can_switch=can_switch)
        require_distributions("entry", entry * (chain.owners == np.arange(len(sizes))[:, None]))
        require_distributions("within", within)
        if (within + can_switch)[~chain._together].any():
            raise InputError("within has a transition between sub-states of different states")
        return chain

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        owners = self.owners
        weights = self.transitions[np.ix_(owners, owners)] * np.where(self._together, self.within, self.entry)
        return self._on_rows(Graph(self.start[owners] * self.entry, weights), inputs)

    def _pseudo_counts(self, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
        """The weak prior: one entry into each state, and one transition out of each sub-state."""
        moves = self.can_switch / self.can_switch.sum(axis=1, keepdims=True)
        return rules.prior.weak / self.sizes[self.owners], rules.prior.weak * moves

    def _named_counts(self, counts: Statistics) -> Statistics:
        moves = self._by_state(self._by_state(counts["moves"]), axis=1)
        return {**counts, "start": self._by_state(counts["start"]), "moves": moves}

    def _entries(self, counts: Statistics) -> np.ndarray:
        return np.asarray(counts["start"] + (counts["moves"] * ~self._together).sum(axis=0))

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        moves, chain = counts["moves"], super().maximise(self._named_counts(counts), rules)
        if "substates" in rules.frozen:
            return chain
        entries, switches = self._pseudo_counts(rules)
        entries = entries + self._entries(counts)
        totals = self._by_state(entries)[self.owners]
        entry = np.divide(entries, totals, out=self.entry.copy(), where=totals > 0)
        return replace(chain, entry=entry, within=normalised(switches + moves * self.can_switch, self.within))

    def log_prior(self, rules: Rules) -> float:
        own = map(dirichlet_log_density, self._pseudo_counts(rules), (self.entry, self.within))
        return super().log_prior(rules) + sum(own)

    def parameter_counts(self) -> dict[str, int]:
        return {**super().parameter_counts(), "substates": int(self.can_switch.sum()) - len(self.sizes)}

    @property
    def _owned(self) -> np.ndarray:
        return np.asarray(self.owners == np.arange(len(self.sizes))[:, None])

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The sub-states' table has a row for the entry into each state, then one for each sub-state."""
        names = [
            f"{state}.{place}" for state, size in zip(rules.states, self.sizes, strict=True) for place in range(size)
        ]
        labels = {"from": [*(f"entering {state}" for state in rules.states), *names], "sub-state": names}
        table, free = np.vstack([self.entry * self._owned, self.within]), np.vstack([self._owned, self.can_switch])
        return {**super().declare(rules), "substates": Parameter(table, "simplex", ("from", "sub-state"), labels, free)}

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        named, entry = self._named_counts(counts), count_gradient(self._entries(counts), self.entry)
        own = np.vstack([entry * self._owned, count_gradient(counts["moves"], self.within)])
        return {**self._matrix_gradient(named), "substates": own}

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        values = dict(values)
        if "substates" in values:
            entry, values["within"] = np.split(values.pop("substates"), [len(self.sizes)])
            values["entry"] = entry.sum(axis=0)
        return super().with_values(values)

    def take_states(self, order: np.ndarray) -> Self:
        owned = np.concatenate([np.flatnonzero(self.owners == state) for state in order])
        square = np.ix_(owned, owned)
        own = {"entry": self.entry[owned], "within": self.within[square], "can_switch": self.can_switch[square]}
        return replace(super().take_states(order), sizes=self.sizes[order], **own)
