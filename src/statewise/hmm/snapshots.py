"""Snapshots of parameters. An array gives no sign of being changed in place, so edits are found by comparing."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from statewise.chain import Chain, Durations
from statewise.emissions import Emission
from statewise.priors import Bounds, Prior

_SCALARS = frozenset({type(None), bool, int, float, str})
_COLLECTIONS = frozenset({list, tuple, set, frozenset})
_RECORDS = (Emission, Chain, Durations, Bounds, Prior)


def snapshot(values: Iterable[Any], opaque: Callable[[Any], object] = lambda _: object()) -> list[object]:
    """A list that equals an earlier snapshot only if none of the values has changed, in place or otherwise.

    `opaque` stands in for objects that cannot be looked into. By default they always count as changed.
    """
    found: list[object] = []
    for value in values:
        if (kind := type(value)) in _SCALARS:
            found += (value,)
        elif kind is np.ndarray:
            found += (
                value.shape,
                value.dtype,
                snapshot(value.flat, opaque) if value.dtype.hasobject else value.tobytes(),
            )
        elif kind in _COLLECTIONS:
            found += kind, snapshot(value, opaque) if value else None
        elif isinstance(value, _RECORDS):
            found += kind, snapshot(value.__dict__.values(), opaque)
        elif kind is dict:
            found += kind, snapshot(value.items(), opaque)
        else:
            found += (value if isinstance(value, np.number | np.bool_ | str) else opaque(value),)
    return found
