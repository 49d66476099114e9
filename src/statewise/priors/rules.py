"""Everything that stays the same through one fit."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from statewise.engine import Statistics
from statewise.errors import InputError
from statewise.priors.bounds import Bounds
from statewise.priors.prior import Prior
from statewise.storage import Stored
from statewise.validation import is_automatic, numbers

Derived = TypeVar("Derived")


@dataclass(eq=False)
class Rules(Stored, tag="Rules"):
    """The prior, constraints and data scale that an M-step consults. `dataclasses.replace` varies it."""

    states: list[Any]  # the names, in order
    prior: Prior
    frozen: frozenset[str] = frozenset()
    bounds: Bounds | None = None
    stays: Any = None  # how many rows a stay typically lasts
    rows: int = 0  # in all the training data
    columns: tuple[str, ...] | None = None  # those that the emission sees
    anchor: Statistics = field(default_factory=dict)  # the emission's notes on the first rows, such as a centre
    survey: Statistics = field(default_factory=dict)  # the emission's sums over all rows
    shared: frozenset[str] = frozenset()  # `learn.constraints` keeps to it, and to indexed entries of `frozen`

    def __post_init__(self) -> None:
        self._derived: dict[Hashable, Any] = {}
        if self.bounds is not None and not isinstance(self.bounds, Bounds):
            raise InputError(f"bounds must be None or a statewise.Bounds, not {self.bounds!r}")
        if self.stays is not None:
            self.stays = None if is_automatic(self.stays) else stays_by_state(self.stays, self.states)

    def once(self, key: Hashable, derive: Callable[[], Derived]) -> Derived:
        """What `derive` returns, worked out once for these rules."""
        if key not in self._derived:
            self._derived[key] = derive()
        return self._derived[key]  # type: ignore[no-any-return]


def stays_by_state(stays: Any, states: list[Any]) -> float | np.ndarray:
    """`stays` as one number, or as one for each state in order."""
    if isinstance(stays, Mapping):
        if set(stays) != set(states):
            raise InputError(f"stays names the states {list(stays)}, but the states are {states}")
        stays = [stays[state] for state in states]
    rows = numbers("stays", stays)
    if rows.shape not in ((), (len(states),)) or rows.min() < 1:
        raise InputError(f"stays must be a number of rows of at least 1, or one for each of {len(states)} states")
    return rows if rows.ndim else float(rows)


def normalised(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Counts as distributions along the last axis; a row with no counts keeps that of `fallback`."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=np.array(fallback, dtype=float), where=totals > 1e-290)


def dirichlet_log_density(counts: np.ndarray, probabilities: np.ndarray) -> float:
    """The log prior, up to a constant, of these pseudo-`counts`. Zeros are structural, and left out."""
    return float(np.vdot(counts, np.log(probabilities, out=np.zeros(probabilities.shape), where=probabilities > 0)))
