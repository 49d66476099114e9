"""Remembers a model's checked parameters while nothing in it changes. On short data, checking is half of a call."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from statewise.chain import Chain, Durations
from statewise.emissions import Emission
from statewise.priors import Bounds, Prior

Result = TypeVar("Result")

_PLAIN = frozenset({type(None), bool, int, float, str})
_RECORDS = (Emission, Chain, Durations, Bounds, Prior)
_remembered: WeakKeyDictionary[Any, tuple[Any, Any]] = WeakKeyDictionary()


def snapshot(value: Any, foreign: Callable[[Any], Any] = lambda _: object()) -> Any:
    """What equals an earlier snapshot only if nothing has changed, in place or otherwise.

    `foreign` stands in for objects that cannot be looked into; by default they always count as changed.
    """
    kind = type(value)
    if kind is np.ndarray:
        return value.shape, value.dtype, snapshot(value.tolist(), foreign) if value.dtype.hasobject else value.tobytes()
    if kind is list or kind is tuple:
        return kind, [item if type(item) in _PLAIN else snapshot(item, foreign) for item in value]
    if isinstance(value, _RECORDS):
        return kind, snapshot(list(vars(value).values()), foreign)
    if kind is dict:
        return kind, snapshot(list(value.items()), foreign)
    return value if kind in _PLAIN or isinstance(value, np.number | np.bool_ | str) else foreign(value)


def remembered(model: Any, inputs: list[Any], work_out: Callable[[], Result]) -> Result:
    """What `work_out` gave for this model when `inputs` were last as they are now. Do not change the result."""
    present, earlier = snapshot(inputs), _remembered.get(model)
    if earlier is None or earlier[0] != present:
        earlier = _remembered[model] = present, work_out()
    return earlier[1]  # type: ignore[no-any-return]
