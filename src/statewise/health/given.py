"""Checks of the readings, ages and chances that users give to any of the health tools."""

from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.validation import numbers

OLDEST = 1e15  # rows; whole numbers are exact up to here


def require_readings(data: Sequences, width: int | None = None) -> None:
    """Refuse text, infinities and the wrong number of columns."""
    if width is not None and data.values.shape[1] != width:
        raise InputError(
            f"the model was fitted on {width} columns, and the data has {data.values.shape[1]}; "
            "give a missing sensor as a column of NaN"
        )
    data.require_numbers()
    data.require_finite()


def require_saved_names(names: tuple[str, ...] | None, width: int) -> None:
    """Refuse names from a file that cannot be those of so many columns."""
    if names is not None and [type(name) for name in names] != [str] * width:
        raise InputError("its column names do not match its model")


def checked_ages(ages: Any, units: int) -> np.ndarray:
    """One whole number of rows for each unit."""
    given = numbers("ages", ages)
    if given.shape not in ((), (units,)) or ((given < 0) | (given > OLDEST)).any():
        raise InputError(f"ages must be a number of rows from 0 up, or one for each of the {units:,} units")
    return np.rint(np.broadcast_to(given, units))


def checked_chance(name: str, value: Any) -> float:
    """One number strictly between 0 and 1."""
    if numbers(name, value).ndim or not 0 < float(value) < 1:
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}")
    return float(value)
