"""Matrix products over lanes, blocked so that the running sums stay in registers."""

from typing import Any

import numpy as np

from statewise.engine.compiler import HOST_FEATURES, inline, kernel
from statewise.engine.kernels.lanes import (
    HAS_ROOM_FOR_FOUR,
    REGISTER,
    WIDTH,
    Value,
    filled_like,
    load,
    load_register,
    maximum,
    multiply_add,
    store,
    sum_lanes,
)

STEPS = 256 // WIDTH  # steps whose products fit the first-level cache beside the weights that stream past them
_LANE_BITS = WIDTH.bit_length() - 1
# AMD's processors with AVX-512 take maxima on their adders, so Viterbi's sums go to the multipliers, as x × 1 + y. Its
# older ones take maxima on the multipliers. The result is the same.
_SUMS_AS_PRODUCTS = "+avx512f" in HOST_FEATURES


def _product(largest: bool) -> Any:
    def term(total: Value, x: Value, weight: float, one: float) -> Value:
        if largest:
            return maximum(multiply_add(x, one, weight) if _SUMS_AS_PRODUCTS else x + weight, total)
        return total + x * weight

    term.__qualname__ += str(largest)
    add = inline(term)

    def product(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
        last, four = len(matrix) - 1, HAS_ROOM_FOR_FOUR or vector.ndim == 1
        one = len(matrix) / matrix.shape[1]  # for a square matrix: a 1 that the compiler cannot see
        for j0 in range(0, last + 1, 4 if four else 2):
            j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)  # a short block repeats its last row
            a = b = c = d = filled_like(load(vector, (0,)), -np.inf if largest else 0.0)
            for i in range(matrix.shape[1]):
                x = load(vector, (i,))
                a, b = add(a, x, load(matrix, (j0, i)), one), add(b, x, load(matrix, (j1, i)), one)
                if four:
                    c, d = add(c, x, load(matrix, (j2, i)), one), add(d, x, load(matrix, (j3, i)), one)
            store(out, (j0,), a)
            store(out, (j1,), b)
            if four:
                store(out, (j2,), c)
                store(out, (j3,), d)

    product.__qualname__ += str(largest)
    return inline(product)


multiply = _product(largest=False)  # out = matrix @ vector
multiply_max = _product(largest=True)  # for a square matrix, with max for sum and + for ×


@inline
def multiply_across(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray, largest: bool) -> None:
    """Either product for one vector whose items lie across the lanes. Row j × items + i of `matrix` takes i to out[j]."""
    if out.ndim > 1:
        items = len(matrix) // len(out)
        for j in range(len(out)):
            total = filled_like(load(vector, (0,)), -np.inf if largest else 0.0)
            for i in range(items):
                x, weights = load(vector, (i >> _LANE_BITS, i & WIDTH - 1)), load(matrix, (j * items + i,))
                total = maximum(weights + x, total) if largest else total + weights * x
            store(out, (j,), total)


@kernel
def multiply_block(matrix: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """out[t] = matrix @ block[t]."""
    for t in range(len(block)):
        multiply(matrix, block[t], out[t])


@inline
def _add_scaled(sums: Any, weight: Any, x: Any) -> Any:
    return sums[0] + weight * x[0], sums[1] + weight * x[1], sums[2] + weight * x[2], sums[3] + weight * x[3]


@inline
def _flush(sums: Any, out: np.ndarray, k: int, first: int) -> None:
    if k < len(out):
        for n in range(4):
            if first + n < out.shape[1]:
                out[k, first + n] += sum_lanes(sums[n])


@inline
def _add_products(weights: np.ndarray, products: np.ndarray, out: np.ndarray, k0: int, first: int, four: bool) -> None:
    """Add four weighted products to `out`, from column `first` on, for two or `four` states from k0 on."""
    last, zero = weights.shape[1] - 1, filled_like(load_register(weights, (0, 0, 0)), 0.0)
    k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
    a = b = c = d = (zero, zero, zero, zero)
    for t in range(len(weights)):
        for lane in range(0, WIDTH, REGISTER):
            x = (
                load_register(products, (t, 0, lane)),
                load_register(products, (t, 1, lane)),
                load_register(products, (t, 2, lane)),
                load_register(products, (t, 3, lane)),
            )
            a = _add_scaled(a, load_register(weights, (t, k0, lane)), x)
            b = _add_scaled(b, load_register(weights, (t, k1, lane)), x)
            if four:
                c = _add_scaled(c, load_register(weights, (t, k2, lane)), x)
                d = _add_scaled(d, load_register(weights, (t, k3, lane)), x)
    _flush(a, out, k0, first)
    _flush(b, out, k0 + 1, first)
    if four:
        _flush(c, out, k0 + 2, first)
        _flush(d, out, k0 + 3, first)


@kernel
def weigh(weights: np.ndarray, block: np.ndarray, pairs: np.ndarray, out: np.ndarray, products: np.ndarray) -> None:
    """out[k, n] += the sum over steps and lanes of weights[:, k] × block[:, pairs[n, 0]] × block[:, pairs[n, 1]].

    A negative index stands for a column of ones. `products` is scratch of shape (STEPS, 4, lanes).
    """
    last = weights.shape[1] - 1
    one = filled_like(load(weights, (0, 0)), 1.0)
    for begin in range(0, len(weights), STEPS):
        size = min(STEPS, len(weights) - begin)
        for first in range(0, len(pairs), 4):
            for n in range(4):
                pair = min(first + n, len(pairs) - 1)
                left, right = pairs[pair, 0], pairs[pair, 1]
                for t in range(size):
                    value = load(block, (begin + t, left)) if left >= 0 else one
                    store(products, (t, n), value * load(block, (begin + t, right)) if right >= 0 else value)
            for k in range(0, last + 1, 4 if HAS_ROOM_FOR_FOUR else 2):
                if last - k < 2 or not HAS_ROOM_FOR_FOUR:  # a constant flag, so that each call compiles to its own loop
                    _add_products(weights[begin : begin + size], products, out, k, first, False)
                else:
                    _add_products(weights[begin : begin + size], products, out, k, first, True)
