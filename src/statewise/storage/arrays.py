"""NumPy arrays as JSON: a type, a shape and the cells, row by row."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.limits import check_memory

NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan, "-nan": -math.nan}  # JSON has no such numbers
_DTYPE_NAME = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|object|U\d{1,8}|(datetime|timedelta)64\[\w+\]")
_CELL_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "i": {int},
    "u": {int},
    "m": {int},
    "M": {int},
    "f": {float, int},
    "U": {str},
}


def spell_not_finite(number: float) -> str:
    """The key of `number` in NOT_FINITE."""
    return ("-" if math.copysign(1, number) < 0 else "") + str(abs(number))


def encode_array(array: np.ndarray, encode_cell: Callable[[Any], Any]) -> dict[str, Any]:
    """The fields that describe `array`. `encode_cell` is for arrays of Python objects."""
    kind = array.dtype.kind
    name = array.dtype.str[1:] if kind == "U" else array.dtype.name
    if not _DTYPE_NAME.fullmatch(name):
        raise InputError(f"an array of {array.dtype} cannot be stored")
    flat = np.ravel(array)
    cells: list[Any] = (flat.astype(np.int64) if kind in "mM" else flat).tolist()
    if kind == "O":
        cells = [encode_cell(cell) for cell in cells]
    elif kind == "f":
        for place in np.flatnonzero(~np.isfinite(flat)).tolist():
            cells[place] = spell_not_finite(cells[place])
    # Products round differently on a transposed layout, so a loaded model needs the same one to give the same bits.
    layout = {"layout": "F"} if np.isfortran(array) else {}
    return {"dtype": name, "shape": list(array.shape), **layout, "values": cells}


def decode_array(fields: dict[str, Any], decode_cell: Callable[[Any], Any]) -> np.ndarray:
    """The array that `fields` describe."""
    name, shape, cells = fields["dtype"], fields["shape"], fields["values"]
    if not _DTYPE_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not a type of array")
    if any(type(size) is not int or size < 0 for size in shape) or math.prod(shape) != len(cells):
        raise InputError(f"an array of shape {shape} has {len(cells)} values")
    dtype = np.dtype(name)
    check_memory(dtype.itemsize * len(cells), "an array in it")
    if dtype.kind == "O":
        flat = np.fromiter(map(decode_cell, cells), dtype=object, count=len(cells))
    else:
        if dtype.kind == "f":
            cells = [NOT_FINITE.get(cell) if type(cell) is str else cell for cell in cells]
        if not set(map(type, cells)) <= _CELL_TYPES[dtype.kind]:
            raise InputError(f"an array of {name} holds a value of another type")
        with np.errstate(over="raise"):
            flat = np.array(cells, dtype=dtype)
    array = flat.reshape(shape)
    return np.asfortranarray(array) if fields.get("layout") == "F" else array
