"""Long series made small enough to draw, without losing a spike or a short stay."""

import numpy as np


def envelope(values: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in the bins that begin at `firsts`; NaN where a bin has none."""
    return np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)


def run_starts(codes: np.ndarray, offsets: np.ndarray | None = None) -> np.ndarray:
    """The first row of each run of equal codes. No run crosses the start of a sequence."""
    begins = np.append(True, codes[1:] != codes[:-1])
    if offsets is not None:
        begins[offsets[:-1]] = True
    return np.flatnonzero(begins)
