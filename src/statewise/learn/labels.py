"""The names of states, and the labels in `y` that tie rows to them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.data.labels import object_runs
from statewise.engine import Labels
from statewise.engine.kernels import transpose
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.validation import whole_number

_SMALL = 32  # labels that are whole numbers below this serve as their own codes
_SETS = (set, frozenset, list, tuple)


def state_names(states: Any) -> list[Any]:
    """The names that a count or a list of names stands for."""
    if isinstance(states, str) or not isinstance(states, Iterable):
        check_limit("states", count := whole_number("states", states, 1))
        return list(range(count))
    names = [name.item() if isinstance(name, np.generic) else name for name in states]
    check_limit("states", len(names))
    if not names or not all(isinstance(name, str | Integral | float) and name == name for name in names):
        raise InputError(f"states must be a number, or a list of names that are strings or numbers, not {states!r}")
    if len(set(names)) < len(names):
        raise InputError(f"states names {next(name for name in names if names.count(name) > 1)!r} twice")
    return names


def names_array(names: list[Any]) -> np.ndarray:
    """Names as an array that keeps each one's type."""
    return np.array(names, dtype=None if len({type(name) for name in names}) == 1 else object)


class RowLabels:
    """What `y` says of each row: `kinds[codes[row]]` is the set of states that it allows, empty if it says nothing."""

    def __init__(self, data: Sequences, y: Any) -> None:
        refuse_lengths(y, data)
        self.data, stacked = data, data.align(y)
        if stacked.dtype == object:
            heads, lengths = object_runs(stacked)
            try:
                found = list(dict.fromkeys(heads))
            except TypeError:
                found = list(dict.fromkeys(heads := [frozenset(x) if isinstance(x, _SETS) else x for x in heads]))
            place_of = dict(zip(found, range(len(found)), strict=True)).__getitem__
            self.codes = np.fromiter(map(place_of, heads), np.int32, len(heads)).repeat(lengths)
        elif stacked.dtype.kind != "b" and (small := _small_numbers(stacked)) is not None:
            found, self.codes = small
        else:
            import polars as pl

            if stacked.dtype.kind == "f":  # Polars lacks some of NumPy's widths
                stacked = stacked.astype(float, copy=False)
            distinct = pl.Series(stacked).unique().to_numpy()  # by hashing, so far quicker than a sort of all
            distinct = np.sort(distinct.astype(stacked.dtype))  # in the order that NumPy's search takes
            found, self.codes = distinct.tolist(), np.searchsorted(distinct, stacked).astype(np.int32)
        self.kinds = [{_plain(x) for x in (kind if isinstance(kind, _SETS) else [kind])} - {None} for kind in found]

    def names(self) -> list[Any]:
        """Every state that is named, sorted."""
        return sorted(set().union(*self.kinds), key=lambda name: (isinstance(name, str), name))

    def require_plain_names(self) -> None:
        """Refuse labels that are unlikely to be meant as states: mostly -1, or continuous numbers."""
        names, rows = self.names(), np.bincount(self.codes, minlength=len(self.kinds))
        if names[:2] == [-1, 0] and 2 * rows[[kind == {-1} for kind in self.kinds]].sum() > len(self.codes):
            raise InputError(
                "most of y is -1, which could be a state or mean no label: use None or NaN for no label, "
                f"or give states={names[:20]}"
            )
        if len(names) > max(_SMALL, len(self.codes) / 2) and any(isinstance(name, float) for name in names):
            raise InputError(f"y holds {len(names):,} different numbers, but it must name states: leave it out")

    def for_states(self, names: list[Any]) -> Labels | None:
        """The labels for a model with these states; None if no row has one."""
        places = {name: place for place, name in enumerate(names)}
        allowed = np.zeros((len(self.kinds), len(names)), bool)
        for code, kind in enumerate(self.kinds):
            if unknown := kind - places.keys():
                raise InputError(
                    f"y labels {self.data.locate(int(np.argmax(self.codes == code)))} as {unknown.pop()!r}, which is "
                    f"not one of the states {names[:20]}; use None for a row with no label"
                )
            allowed[code, [places[name] for name in kind] or slice(None)] = True
        return Labels(self.codes, allowed) if any(self.kinds) else None


def refuse_lengths(y: Any, data: Sequences) -> None:
    """hmmlearn takes `lengths` where `y` stands. Taking them for labels, or ignoring them, would join the sequences."""
    is_flat = isinstance(y, list | tuple) or getattr(y, "ndim", None) == 1
    could_be = is_flat and len(data) == 1 and 1 < len(y) < data.n_rows
    if could_be and all(isinstance(item, Integral) for item in y) and sum(map(int, y)) == data.n_rows:
        raise InputError("the second argument is y, the labels, but these look like lengths: write lengths=...")


def _small_numbers(labels: np.ndarray) -> tuple[list[int | None], np.ndarray] | None:
    """The usual labels, 0, 1, 2 and so on, are their own codes."""
    codes = np.empty(len(labels), np.int32)
    if not transpose.to_codes(flat(labels.astype(float, copy=False)), _SMALL, codes):
        return None
    counts = np.bincount(codes[codes < _SMALL], minlength=_SMALL).tolist()
    return [label if count else None for label, count in enumerate([*counts, 0])], codes


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, float):
        return None if label != label else int(label) if label.is_integer() else label
    return None if label == "" else label
