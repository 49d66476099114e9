"""Remembers a model's checked parameters while nothing in it changes. On short data, checking is half of a call."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from statewise.chain import Chain
from statewise.emissions import Emission

Result = TypeVar("Result")

_PLAIN = frozenset({type(None), bool, int, float, str})
_remembered: WeakKeyDictionary[Any, tuple[Any, Any]] = WeakKeyDictionary()


def _snapshot(value: Any) -> Any:
    """What equals an earlier snapshot only if nothing has changed, in place or otherwise."""
    kind = type(value)
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.shape, value.dtype, value.tobytes()
    if kind is list or kind is tuple:
        return kind, [item if type(item) in _PLAIN else _snapshot(item) for item in value]
    if isinstance(value, Emission | Chain):
        return kind, _snapshot(list(vars(value).values()))
    return object()  # equal to nothing


def remembered(model: Any, inputs: list[Any], work_out: Callable[[], Result]) -> Result:
    """What `work_out` gave for this model when `inputs` were last as they are now. Do not change the result."""
    snapshot, earlier = _snapshot(inputs), _remembered.get(model)
    if earlier is None or earlier[0] != snapshot:
        earlier = _remembered[model] = snapshot, work_out()
    return earlier[1]  # type: ignore[no-any-return]
