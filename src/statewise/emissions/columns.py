"""Columns that an emission picks out of a table, by name or by position."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.names import find_columns

Keys = tuple[str | int, ...]


def column_keys(argument: str, given: Any) -> Keys:
    """One name or position, or several, as a tuple."""
    keys = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not keys or not all(isinstance(key, str | Integral) and not isinstance(key, bool) for key in keys):
        raise InputError(f"{argument} must be names or positions of columns, not {given!r}")
    return tuple(str(key) if isinstance(key, str) else int(key) for key in keys)


def column_places(argument: str, keys: Keys, names: Sequence[str] | None, width: int) -> list[int]:
    """The position of each key among `width` columns with these `names`."""
    places = []
    for key in keys:
        if isinstance(key, str):
            if names is None:
                raise InputError(f"{argument} names the column {key!r}, but X has no column names; give positions")
            places.append(names.index(key if key in names else find_columns(key, names, argument)[0]))
        elif -width <= key < width:
            places.append(key % width)
        else:
            raise InputError(f"{argument} asks for column {key}, but X has {width} columns, counted from 0")
    if len(set(places)) < len(places):
        twice = next(key for key, place in zip(keys, places, strict=True) if places.count(place) > 1)
        raise InputError(f"{argument} has the column {twice!r} more than once")
    return places


def place_names(places: list[int], names: Sequence[str] | None) -> tuple[str, ...]:
    """What these columns are called. Unnamed ones go by their position, so that messages point to the right one."""
    return tuple(str(place) if names is None else names[place] for place in places)


def take_columns(data: Sequences, places: list[int], names: Sequence[str] | None) -> Sequences:
    """These columns in this order, under their `place_names`."""
    return data.columns_at(places, place_names(places, names))
