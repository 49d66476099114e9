"""The per-row loops of a sweep."""

import numpy as np

from statewise.engine.compiler import kernel

# SplitMix64 (Steele, Lea and Flood, 2014): each number depends on its index alone, so the loop runs in SIMD lanes.
_STRIDE, _FIRST_MIX, _SECOND_MIX = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ONE_BITS = np.uint64(0x3FF0000000000000)  # with 52 random bits, a double in [1, 2)


@kernel
def fill_uniforms(seed: np.uint64, bits: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with numbers in [0, 1). `bits` is the same memory as unsigned integers."""
    for row in range(len(bits)):
        seed += _STRIDE
        mixed = (seed ^ (seed >> np.uint64(30))) * _FIRST_MIX
        mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_MIX
        bits[row] = ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(12)) | _ONE_BITS
    for row in range(len(out)):
        out[row] -= 1.0


@kernel
def count_visits(path: np.ndarray, names: np.ndarray, visits: np.ndarray) -> None:
    """Add one to each row's count of its renamed state."""
    for row in range(len(path)):
        visits[row, names[path[row]]] += 1
