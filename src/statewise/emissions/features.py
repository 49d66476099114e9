"""The sufficient statistics of the exponential families, worked out over lanes as rows are read.

Each kernel takes `values` (steps, columns, lanes) and fills `out` with each feature of each column, then each column's
presence, then the part of the log-density that no parameter touches. It returns whether every value is allowed.
The tests of what is allowed take NumPy arrays too, as `py_func`.
"""

import math
from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import HALF_LOG_TAU, LN2, log
from statewise.engine.kernels.lanes import Value, filled_like, load, polynomial, store, sum_lanes, where

_WHOLE, _LARGEST_COUNT = 2.0**52, 2.0**53  # from the first on all floats are whole; past the second they skip some
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_EXACT_FACTORIALS = 12  # from here on, that series reaches rounding
_COSINE = tuple((-1) ** order / math.factorial(2 * order) for order in range(12))
_SINE = tuple((-1) ** order / math.factorial(2 * order + 1) for order in range(12))
_PI_LOW = 1.2246467991473532e-16  # what the nearest double lacks of π


@inline
def is_count(x: Value) -> Value:
    return (x >= 0.0) & (x <= _LARGEST_COUNT) & (((x + _WHOLE) - _WHOLE == x) | (x >= _WHOLE))


@inline
def is_flag(x: Value) -> Value:
    return (x == 0.0) | (x == 1.0)


@inline
def is_amount(x: Value) -> Value:
    return (x > 0.0) & (x < np.inf)


@inline
def is_share(x: Value) -> Value:
    return (x > 0.0) & (x < 1.0)


@inline
def is_angle(x: Value) -> Value:
    return (x >= -6.3) & (x <= 6.3)  # 2π, rounded up as a file may have it


@inline
def _log_factorial(n: Value) -> Value:
    product = filled_like(n, 1.0)
    for factor in range(2, _EXACT_FACTORIALS):
        product = where(n >= factor, product * factor, product)
    is_small = n < _EXACT_FACTORIALS
    logarithm, inverse = log(where(is_small, product, n)), 1.0 / n
    large = (n + 0.5) * logarithm - n + (inverse * polynomial(inverse * inverse, _STIRLING) + HALF_LOG_TAU)
    return where(is_small, logarithm, large)


@inline
def _log_of_any(x: Value) -> Value:
    is_tiny = x < 2.0**-1000  # `log` takes no subnormal numbers
    return log(where(is_tiny, x * 2.0**64, x)) - where(is_tiny, 64 * LN2, 0.0)


@inline
def _put(out: np.ndarray, column: int, x: Value, allowed: Value, features: Any, shared: Value) -> Value:
    """Store one cell of a step, with zeros if it is missing. Returns 1 in the lanes where it is not allowed."""
    columns, last = (len(out) - 1) // (len(features) + 1), len(out) - 1
    for index in range(len(features)):
        store(out, (index * columns + column,), where(allowed, features[index], 0.0))
    store(out, (last - columns + column,), where(allowed, 1.0, 0.0))
    store(out, (last,), where(allowed, shared, 0.0) + (load(out, (last,)) if column else filled_like(x, 0.0)))
    return where(allowed, 0.0, where(x == x, 1.0, 0.0))


@kernel
def of_counts(values: np.ndarray, out: np.ndarray) -> bool:
    """The count."""
    wrong = filled_like(load(values, (0, 0)), 0.0)
    for t, column in np.ndindex(values.shape[:2]):
        x = load(values, (t, column))
        wrong += _put(out[t], column, x, is_count(x), (x,), 0.0 - _log_factorial(x))
    return sum_lanes(wrong) == 0.0


@kernel
def of_flags(values: np.ndarray, out: np.ndarray) -> bool:
    """The flag and its opposite."""
    wrong = filled_like(load(values, (0, 0)), 0.0)
    for t, column in np.ndindex(values.shape[:2]):
        x = load(values, (t, column))
        wrong += _put(out[t], column, x, is_flag(x), (x, 1.0 - x), 0.0)
    return sum_lanes(wrong) == 0.0


@kernel
def of_amounts(values: np.ndarray, out: np.ndarray) -> bool:
    """The amount and its logarithm."""
    wrong = filled_like(load(values, (0, 0)), 0.0)
    for t, column in np.ndindex(values.shape[:2]):
        x = load(values, (t, column))
        wrong += _put(out[t], column, x, is_amount(x), (x, _log_of_any(x)), 0.0)
    return sum_lanes(wrong) == 0.0


@kernel
def of_shares(values: np.ndarray, out: np.ndarray) -> bool:
    """The logarithms of the share and of the rest."""
    wrong = filled_like(load(values, (0, 0)), 0.0)
    for t, column in np.ndindex(values.shape[:2]):
        x = load(values, (t, column))
        rest = 1.0 - x
        log_rest = log(rest) - ((rest - 1.0) + x) / rest  # puts back what the subtraction rounded off
        wrong += _put(out[t], column, x, is_share(x), (_log_of_any(x), log_rest), 0.0)
    return sum_lanes(wrong) == 0.0


@kernel
def of_angles(values: np.ndarray, out: np.ndarray) -> bool:
    """The cosine and the sine."""
    wrong = filled_like(load(values, (0, 0)), 0.0)
    for t, column in np.ndindex(values.shape[:2]):
        x = load(values, (t, column))
        half_turns = (x * (1 / math.pi) + 1.5 * _WHOLE) - 1.5 * _WHOLE
        rest, sign = x - half_turns * math.pi - half_turns * _PI_LOW, where(half_turns * half_turns == 1.0, -1.0, 1.0)
        features = sign * polynomial(rest * rest, _COSINE), sign * rest * polynomial(rest * rest, _SINE)
        wrong += _put(out[t], column, x, is_angle(x), features, 0.0)
    return sum_lanes(wrong) == 0.0
