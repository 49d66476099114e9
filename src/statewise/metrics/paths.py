"""True and predicted states, in any form, as two stacked arrays of codes."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statewise.data.cells import is_missing, unmasked
from statewise.errors import InputError

PerRow = ArrayLike | Sequence[object]  # a value for each row, or a list of such sequences
UNKNOWN = -1


@dataclass(frozen=True)
class Paths:
    """Per row: the true and the predicted state as places in `names` or UNKNOWN, the sequence, and the time."""

    truth: np.ndarray
    predicted: np.ndarray
    names: list[Hashable]
    sequence: np.ndarray
    seconds: np.ndarray

    @property
    def labelled(self) -> np.ndarray:
        return self.truth != UNKNOWN


def read_paths(truth: Any, predicted: Any, lengths: Any = None, times: Any = None, step: float = 1.0) -> Paths:
    """Check that the arguments describe the same rows, and stack them."""
    given = {"truth": truth, "predicted": predicted} | ({} if times is None else {"times": times})
    stacked = {name: _stack(value, name) for name, value in given.items()}
    rows = len(stacked["predicted"][0])
    for name, (cells, own_lengths) in stacked.items():
        if len(cells) != rows:
            raise InputError(f"{name} has {len(cells):,} rows and predicted has {rows:,}")
        if lengths is None:
            lengths = own_lengths
        elif own_lengths is not None and not np.array_equal(lengths, own_lengths):
            raise InputError(f"the sequences of {name} differ in length from those of the other arguments")
    lengths = np.asarray([rows] if lengths is None else lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any() or lengths.sum() != rows:
        raise InputError(f"lengths must be whole numbers that add up to the {rows:,} rows")
    sequence = np.repeat(np.arange(len(lengths)), lengths.astype(np.intp))
    codes: dict[Any, int] = {}
    true_codes, predicted_codes = (_encode(stacked[name][0], codes) for name in ("truth", "predicted"))
    if (true_codes == UNKNOWN).all():
        raise InputError("no row has a label, so there is nothing to measure")
    if not 0 < step < math.inf:
        raise InputError(f"step is the seconds from one row to the next and must be positive, not {step}")
    seconds = np.arange(rows) * float(step) if times is None else _seconds(stacked["times"][0], sequence)
    return Paths(true_codes, predicted_codes, list(codes), sequence, seconds)


def _stack(value: Any, name: str) -> tuple[np.ndarray, list[int] | None]:
    if isinstance(value, list | tuple) and value and np.ndim(value[0]) > 0:
        parts = [_column(part, name) for part in value]
        if len({part.dtype.kind for part in parts}) > 1:  # NumPy would turn numbers and NaN into text
            parts = [part.astype(object) for part in parts]
        return np.concatenate(parts), [len(part) for part in parts]
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape[1] > 1:
        return unmasked(value).ravel(), [value.shape[1]] * len(value)
    return _column(value, name), None


def _column(value: Any, name: str) -> np.ndarray:
    cells = np.array(value, dtype=object) if isinstance(value, list | tuple) else unmasked(value)
    if cells.ndim == 0 or cells.size != len(cells):
        raise InputError(f"{name} must have one value per row, and has shape {cells.shape}")
    return cells.ravel()


def _encode(cells: np.ndarray, codes: dict[Any, int]) -> np.ndarray:
    """Each cell's code. New names are added to `codes`."""

    def code(name: Any) -> int:
        if is_missing(name) or name != name:
            return UNKNOWN
        return codes.setdefault(name.item() if isinstance(name, np.generic) else name, len(codes))

    if cells.dtype != object:
        distinct, places = np.unique(cells, return_inverse=True)
        return np.array([code(name) for name in distinct.tolist()], dtype=np.intp)[places]
    try:
        known = {name: code(name) for name in dict.fromkeys(cells)}
    except TypeError as error:
        raise InputError(f"each row must have one state or none ({error})") from error
    return np.fromiter(map(known.__getitem__, cells), dtype=np.intp, count=len(cells))


def _seconds(times: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    try:
        if times.dtype.kind in "mM" or isinstance(times[0], date | timedelta):
            times = (times - times[:1]).astype("timedelta64[us]") / np.timedelta64(1, "s")
        seconds = times.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"times must be seconds or time stamps ({error})") from error
    wrong = ~np.isfinite(seconds)
    wrong[1:] |= (np.diff(seconds) < 0) & (np.diff(sequence) == 0)
    if wrong.any():
        raise InputError(f"the time of row {wrong.argmax()} is missing or earlier than the row before")
    return seconds


def find_switches(codes: np.ndarray, sequence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The earliest and the latest row at which each new stay can have begun. They differ across unknown rows."""
    known = np.flatnonzero(codes != UNKNOWN)
    changed = (np.diff(codes[known]) != 0) & (np.diff(sequence[known]) == 0)
    return known[:-1][changed] + 1, known[1:][changed]
