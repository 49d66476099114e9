"""Columns that an emission picks out of a table, by name or by position."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Emission, Inputs
from statewise.errors import InputError
from statewise.names import find_columns

Keys = tuple[str | int, ...]


@runtime_checkable
class HasInputs(Protocol):
    """Marks an emission that is conditioned on some columns, which a sample or a forecast must be given."""

    @property
    def input_columns(self) -> Keys:
        """Their names or positions."""

    def sample_given(self, states: np.ndarray, rng: np.random.Generator, inputs: Inputs) -> np.ndarray:
        """`sample`, with a row of those columns for each item of the path."""


def input_columns(emission: object) -> Keys:
    """The columns that any emission is conditioned on."""
    return getattr(emission, "input_columns", ())


def sample_rows(emission: Emission, states: np.ndarray, rng: np.random.Generator, inputs: Inputs) -> np.ndarray:
    """A row for each item of a path, from any emission."""
    return (
        emission.sample_given(states, rng, inputs) if isinstance(emission, HasInputs) else emission.sample(states, rng)
    )


def symbol_columns(emission: Emission, names: Sequence[str]) -> list[list[int]]:
    """The groups of columns that are each read as one symbol. An emission that reads only some so has this method."""
    if hasattr(emission, "symbol_columns"):
        return emission.symbol_columns(names)
    return [list(range(len(names)))] if emission.takes_symbols else []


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
