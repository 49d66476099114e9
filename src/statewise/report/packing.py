"""Arrays as compressed text, which `assets/series.js` unpacks."""

import base64
import zlib
from typing import TypeAlias

import numpy as np
import polars as pl

Packed: TypeAlias = dict[str, object]

_MOST_DECIMALS = 9
_LARGEST_WHOLE = 2**53  # that JavaScript holds exactly
_LARGEST_STEP = 2**31


def pack(values: np.ndarray, kind: str) -> Packed:
    """An array in a NumPy type such as "f4". Its bytes are grouped by significance first, which compresses far better."""
    with np.errstate(over="ignore"):
        cells = np.ascontiguousarray(values, f"<{kind}")
    planes = cells.view(np.uint8).reshape(-1, cells.itemsize).T.tobytes()
    return {"kind": kind, "packed": base64.b64encode(zlib.compress(planes, 4)).decode()}


def pack_exactly(values: np.ndarray) -> Packed:
    """Numbers with all their digits. Counts, times and other short decimals are kept as the steps between them."""
    values = np.asarray(values, float)
    if (decimals := decimals_of(values)) is None:
        return pack(values, "f8")
    wholes = np.round(values * 10.0**decimals).astype(np.int64)
    steps = np.diff(wholes, prepend=wholes[0])
    steps //= (unit := int(np.gcd.reduce(steps)) or 1)
    zigzag = np.abs(2 * steps) - (steps < 0)  # 0, -1, 1, -2 become 0, 1, 2, 3
    packed = pack(zigzag, "u4" if np.abs(steps).max() < _LARGEST_STEP else "f8")
    return packed | {"first": int(wholes[0]), "unit": unit, "scale": 10**decimals}


def decimals_of(values: np.ndarray) -> int | None:
    """The fewest decimals that spell all the values; None if they need many, or one is missing."""
    for decimals in range(_MOST_DECIMALS + 1):
        if not len(values) or not np.abs(values).max() < _LARGEST_WHOLE / 4 / 10**decimals:  # a zigzag step is 4 times
            break
        if np.array_equal(values.round(decimals), values):
            return decimals
    return None


def as_numbers(column: pl.Series) -> np.ndarray:
    """Numbers as they are, and times as milliseconds on the file's own clock."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    if column.dtype in (pl.Time, pl.Duration):
        return column.cast(pl.Duration("us")).to_physical().to_numpy() / 1000
    local = column if column.dtype == pl.Date else column.dt.replace_time_zone(None)
    return local.cast(pl.Datetime("us")).to_physical().to_numpy() / 1000


def time_format(time: pl.Series) -> Packed:
    """Whether times are numbers, dates or a clock without dates, and the milliseconds of the last field to show."""
    kind = "exact" if time.dtype.is_numeric() else "clock" if time.dtype in (pl.Time, pl.Duration) else "date"
    ticks = as_numbers(time.drop_nulls())
    return {"kind": kind, "unit": next((unit for unit in (86_400_000, 60_000, 1000) if not (ticks % unit).any()), 1)}
