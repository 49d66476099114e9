"""Limits that fitted transitions, means and standard deviations keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from statewise.errors import InputError
from statewise.storage import Stored

Interval = Sequence[float | None]  # (low, high), with None for no limit

_SLACK = 1e-9  # relative: what rounding may leave outside a bound
_WIDEST = {"transitions": (0.0, 1.0), "means": (-np.inf, np.inf), "deviations": (0.0, np.inf)}


class Range(NamedTuple):
    """The least and the greatest value of each item of an array."""

    low: np.ndarray
    high: np.ndarray

    def clip(self, values: np.ndarray) -> np.ndarray:
        """The nearest values in range."""
        return np.asarray(np.clip(values, self.low, self.high))

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Where values are out of range by more than rounding."""
        return np.asarray(np.abs(self.clip(values) - values) > _SLACK * np.abs(values))


@dataclass(eq=False)
class Bounds(Stored, tag="Bounds"):
    """Limits that hold after every step of a fit. Each is a pair (low, high), with None for no limit.

    In a key, None stands for every state or every column. Limits that overlap all hold.

    Parameters
    ----------
    transitions : dict, optional
        From (from state, to state) to a pair.
    means : pair or dict, optional
        One pair for all, or a dictionary from a state or a (state, column) to a pair. Columns go by name or position.
    deviations : pair or dict, optional
        The same for standard deviations; for an autoregression, those of its noise.

    Examples
    --------
    >>> sw.HMM(1, sw.Gaussian(), bounds=sw.Bounds(means=(5, None))).fit([1.0, 3.0, 1.0, 3.0]).emission_.means
    array([[5.]])
    """

    transitions: Mapping[Any, Interval] | None = None
    means: Interval | Mapping[Any, Interval] | None = None
    deviations: Interval | Mapping[Any, Interval] | None = None

    def __post_init__(self) -> None:
        for name in _WIDEST:
            self._limits(name)

    def range_of(self, name: str, states: Sequence[Any], others: Sequence[Any]) -> Range:
        """The limits on one parameter, as arrays.

        Parameters
        ----------
        name : {"transitions", "means", "deviations"}
            The parameter.
        states, others : sequence
            The names of the states, and of the next states or the columns.

        Returns
        -------
        low, high : ndarray of shape (states, others)
        """
        low, high = (np.full((len(states), len(others)), end) for end in _WIDEST[name])
        kind = "state" if name == "transitions" else "column"
        for state, other, least, most in self._limits(name):
            place = _place(name, "state", state, states), _place(name, kind, other, others)
            low[place], high[place] = np.maximum(low[place], least), np.minimum(high[place], most)
        if (low > high).any():
            row, column = np.argwhere(low > high)[0]
            raise InputError(f"the bounds on {name} at {states[row]!r}, {others[column]!r} contradict each other")
        return Range(low, high)

    def _limits(self, name: str) -> list[tuple[Any, Any, float, float]]:
        given = getattr(self, name)
        if given is None:
            return []
        found: list[Any] = []
        for key, pair in given.items() if isinstance(given, Mapping) else [(None, given)]:
            is_pair = isinstance(key, tuple) and len(key) == 2
            if name == "transitions" and not is_pair:
                raise InputError("bounds on transitions must look like {(from state, to state): (low, high)}")
            place: Any = key if is_pair else (key, None)
            found.append((*place, *_ends(name, key, pair)))
        return found


def _ends(name: str, key: Any, pair: Any) -> tuple[float, float]:
    where = f"the bounds on {name}" + ("" if key is None else f" at {key!r}")
    ends = list(pair) if isinstance(pair, tuple | list) or np.ndim(pair) == 1 else []
    if len(ends) != 2 or not all(end is None or (isinstance(end, Real) and end == end) for end in ends):
        raise InputError(f"{where} must be a pair (low, high) of numbers or None, not {pair!r}")
    least, most = _WIDEST[name]
    low, high = (widest if end is None else float(end) for end, widest in zip(ends, (least, most), strict=True))
    if not least <= low <= high <= most or low == np.inf or high == -np.inf or (name == "deviations" and high == 0):
        raise InputError(f"{where} are impossible: {pair!r} must rise from low to high, between {least:g} and {most:g}")
    return low, high


def _place(name: str, kind: str, key: Any, known: Sequence[Any]) -> int | slice:
    if key is None:
        return slice(None)
    if key in known:
        return known.index(key)
    if kind == "column" and isinstance(key, Integral) and 0 <= int(key) < len(known):
        return int(key)
    raise InputError(f"the bounds on {name} name the {kind} {key!r}, but the {kind}s are {list(known)}")


def require_within(name: str, values: np.ndarray, limits: Range, states: Sequence[Any], others: Sequence[Any]) -> None:
    """Refuse given (states, others) values that are out of range."""
    if (outside := limits.outside(values)).any():
        place = row, column = tuple(np.argwhere(outside)[0])
        raise InputError(
            f"the given {name} at {states[row]!r}, {others[column]!r} is {values[place]:.6g}, "
            f"but must be from {limits.low[place]:.6g} to {limits.high[place]:.6g}"
        )


def best_distribution(counts: np.ndarray, limits: Range) -> np.ndarray:
    """The distribution in range under which positive `counts` are likeliest: a multiple of them, clipped."""
    multiples = np.unique(np.concatenate([limits.low / counts, limits.high / counts]))
    totals = limits.clip(multiples[:, None] * counts).sum(axis=1)  # linear from each multiple to the next
    return limits.clip(np.interp(1.0, totals, multiples) * counts)
