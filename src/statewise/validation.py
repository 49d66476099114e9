"""Checks of parameters and settings that a user gives."""

from collections.abc import Collection
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from statewise.errors import InputError

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Lengths: TypeAlias = ArrayLike | None  # the rows in each of several stacked sequences

_SUM_TOLERANCE = 1e-6  # admits single precision and values typed to seven places


def numbers(name: str, value: object) -> np.ndarray:
    """`value` as a new array of finite floats."""
    try:
        array = np.array(value, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers with rows of equal length ({error})") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise InputError(f"{name}{_place(~np.isfinite(array))} is not a finite number")
    return array


def require_distributions(name: str, array: np.ndarray) -> None:
    """Refuse an array whose last axis is not a probability distribution."""
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must hold probabilities, but has the shape {array.shape}")
    if array.min() < 0:
        raise InputError(f"{name}{_place(array < 0)} is negative")
    wrong = np.abs(np.add.reduce(array, axis=-1) - 1) > _SUM_TOLERANCE
    if np.count_nonzero(wrong):
        row = f"row {', '.join(map(str, np.argwhere(wrong)[0]))} of " if array.ndim > 1 else ""
        raise InputError(f"{row}{name} must sum to 1, but sums to {np.atleast_1d(array.sum(axis=-1)[wrong])[0]:.9g}")


def require_positive(name: str, array: np.ndarray) -> None:
    """Refuse zero and negative values."""
    if array.min() <= 0:
        raise InputError(f"{name}{_place(array <= 0)} must be positive")


def whole_number(name: str, value: object, least: int) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def is_automatic(setting: object) -> bool:
    """Whether a setting is the word "auto"."""
    return isinstance(setting, str) and setting == "auto"


def generator(random_state: Seed) -> np.random.Generator:
    """The generator that a seed, None, a `Generator` or a `RandomState` stands for."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be None, a seed of at least 0 or a generator, not {random_state!r}"
        ) from None


class Shapes:
    """Checks arrays whose axes have names, so that two that disagree about an axis are both named."""

    def __init__(self, **settings: int | None) -> None:
        self.sizes = {axis: size for axis, size in settings.items() if size is not None}
        self._origins = {axis: f"{axis} is {size}" for axis, size in self.sizes.items()}

    def check(self, name: str, value: Any, *axes: str) -> Any:
        """`value` as floats with these axes; None stays None."""
        if value is None:
            return None
        array = numbers(name, value)
        origin = f"{name} has the shape {array.shape}"
        if array.ndim != len(axes):
            others = "".join(f"; {each}" for each in sorted({self._origins[a] for a in axes if a in self._origins}))
            raise InputError(f"{origin}, but must be ({', '.join(axes)}){others}")
        for axis, size in zip(axes, array.shape, strict=True):
            if size == 0 and axis != "lags":
                raise InputError(f"{origin}, so there are no {axis}")
            if self.sizes.setdefault(axis, size) != size:
                other = self._origins[axis]
                raise InputError(f"{origin}, as ({', '.join(axes)})" + (f", but {other}" if other != origin else ""))
            self._origins.setdefault(axis, origin)
        return array


def _place(wrong: np.ndarray) -> str:
    return f"[{', '.join(map(str, np.argwhere(wrong)[0]))}]" if wrong.ndim else ""
