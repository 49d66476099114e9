"""Python values to and from what JSON can hold. A value that JSON lacks is an object with its kind under "$"."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.limits import check_limit, check_memory
from statewise.storage.registry import TAGS, Record, import_export, is_built_in, migrate

KIND = "$"
_NESTING = "levels of nesting in a model file"
_LISTS = {("pandas", "Index"), ("polars", "Series")}  # how names of columns and states are often given
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan, "-nan": -math.nan}  # JSON has no such numbers
_DTYPE_NAME = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|object|U\d{1,8}|(datetime|timedelta)64\[\w+\]")
_CELL_TYPES: dict[str, set[type]] = {"b": {bool}, "f": {float, int}, "U": {str}, **{kind: {int} for kind in "iumM"}}


def encode(value: Any, place: str, depth: int = 0) -> Any:
    """`value` in JSON's own types. `place` says where it lies, for the message if it cannot be saved."""
    check_limit(_NESTING, depth)
    cls = type(value)
    if value is None or cls in (bool, int, str):
        return value
    if cls is float:
        return value if math.isfinite(value) else {KIND: "float", "value": spell_not_finite(value)}
    inner = partial(encode, place=place, depth=depth + 1)
    if cls in TAGS:
        origin = {} if is_built_in(cls) else {"module": cls.__module__}
        return {
            KIND: "object",
            "class": TAGS[cls],
            **origin,
            "state": inner(value._stored_state(), place=cls.__name__),
        }
    if cls is list:
        return [inner(item) for item in value]
    if cls is dict:
        if KIND not in value and all(type(key) is str for key in value):
            return {key: inner(item, place=f"{place}.{key}") for key, item in value.items()}
        return {KIND: "dict", "keys": [inner(key) for key in value], "values": [inner(item) for item in value.values()]}
    if cls in _COLLECTIONS.values():
        items = value if cls is tuple else sorted(value, key=repr)  # equal sets give equal files
        return {KIND: cls.__name__, "values": [inner(item) for item in items]}
    if cls is range:
        return {KIND: "range", "values": [value.start, value.stop, value.step]}
    if cls in (date, datetime):
        return {KIND: cls.__name__, "value": value.isoformat()}
    if cls is timedelta:
        return {KIND: "timedelta", "values": [value.days, value.seconds, value.microseconds]}
    if cls in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return {KIND: "scalar" if isinstance(value, np.generic) else "array", **encode_array(np.asarray(value), inner)}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its draws are spent, and a fitted model does not depend on it
    library = cls.__module__.partition(".")[0]
    if (library, cls.__name__) in _LISTS:
        return inner(value.to_list())
    if (library, cls.__name__) == ("polars", "DataFrame"):
        from statewise.storage.tables import table_to_columns

        return {KIND: "table", "columns": inner(table_to_columns(value))}
    raise InputError(f"{place} holds a {cls.__module__}.{cls.__qualname__}, and a model file holds data only")


def decode(node: Any, version: int, depth: int = 0) -> Any:
    """The reverse of `encode`, for a file of that format version."""
    check_limit(_NESTING, depth)
    if not isinstance(node, list | dict):
        return node
    inner = partial(decode, version=version, depth=depth + 1)
    if isinstance(node, list):
        return [inner(item) for item in node]
    if KIND not in node:
        return {key: inner(item) for key, item in node.items()}
    match kind := node[KIND]:
        case "object":
            import_export(node["class"])
            state = inner(node["state"])
            record = Record(node["class"], state["arguments"], state["fitted"], node.get("module"))
            return migrate(record) if version == 1 else record.build()
        case "float":
            return NOT_FINITE[node["value"]]
        case "dict":
            return dict(zip(map(inner, node["keys"]), map(inner, node["values"]), strict=True))
        case "tuple" | "set" | "frozenset":
            return _COLLECTIONS[kind](map(inner, node["values"]))
        case "range":
            return range(*node["values"])
        case "date":
            return date.fromisoformat(node["value"])
        case "datetime":
            return datetime.fromisoformat(node["value"])
        case "timedelta":
            return timedelta(*node["values"])
        case "array":
            return decode_array(node, inner)
        case "scalar":
            return decode_array(node, inner).reshape(())[()]
        case "table":
            from statewise.storage.tables import columns_to_table

            return columns_to_table(inner(node["columns"]))
    raise InputError(f"{kind!r} is not a kind of value")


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
