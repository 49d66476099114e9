"""The base class of everything that can be saved."""

import inspect
import os
from dataclasses import is_dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Self, get_args

import numpy as np

from statewise.errors import InputError
from statewise.storage.atomic import write_atomically
from statewise.storage.document import dumps
from statewise.storage.registry import is_built_in, register

_CHECKED_TYPES: dict[object, type] = {int: Integral, float: Real, np.ndarray: np.ndarray, NoneType: NoneType}


class Stored:
    """Gives a class `save`, and lets `statewise.load` open it.

    What is saved is the constructor's arguments, read from attributes of the same names, and the fitted
    attributes: public names that end in one underscore. A file names the class by its tag, given as in
    `class Mine(Stored, tag="Mine")`, so the class can be renamed or moved. For a user's class it defaults to the name.
    """

    def __init_subclass__(cls, tag: str | None = None, **options: object) -> None:
        super().__init_subclass__(**options)
        if tag or not is_built_in(cls):  # a built-in class without a tag is only a base class
            register(cls, tag or cls.__name__)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this object to a file that `statewise.load` opens.

        Parameters
        ----------
        path : str or Path
            The file to write. A failure leaves any existing file as it was.
        """
        content = dumps(self)
        with write_atomically(path) as file:
            file.write(content)

    def _stored_state(self) -> dict[str, Any]:
        parameters = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        names = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        for name in names:
            if not hasattr(self, name):
                raise InputError(f"{type(self).__name__} must keep its argument {name} as self.{name}")
        return {
            "arguments": {name: getattr(self, name) for name in names},
            "fitted": {name: value for name, value in vars(self).items() if _is_fitted_name(name)},
        }

    @classmethod
    def _from_stored_state(cls, state: dict[str, Any]) -> Self:
        if is_built_in(cls):
            _require_declared_types(cls, state)
        restored = cls(**state["arguments"])
        for name, value in state["fitted"].items():
            if not _is_fitted_name(name):
                raise InputError(f"{name!r} is not a fitted attribute of {cls.__name__}")
            object.__setattr__(restored, name, value)  # works on frozen dataclasses too
        return restored

    def _check_restored(self) -> None:
        """Raise if what was just read from a file is not a usable object."""


def _require_declared_types(cls: type, state: dict[str, Any]) -> None:
    """Hold fitted attributes and a record's fields to their annotations. Other arguments are their class's to check."""
    fields, declared = state["arguments"] if is_dataclass(cls) and not _has_own_checks(cls) else {}, _declared(cls)
    for name, value in (fields | state["fitted"]).items():
        is_text = name in fields and isinstance(value, np.ndarray) and value.dtype.kind not in "biuf"
        if name in declared and (is_text or not isinstance(value, declared[name])):
            raise InputError(f"{name} of its {cls.__name__} has the wrong type")


def _has_own_checks(record: type) -> bool:
    return hasattr(record, "__post_init__")


@cache
def _declared(cls: type) -> dict[str, tuple[type, ...]]:
    """The types allowed for each attribute annotated as a number, an array, a stored class, None or a union of them."""
    hints = {name: hint for base in cls.__mro__[::-1] for name, hint in inspect.get_annotations(base).items()}
    unions = {name: get_args(hint) if isinstance(hint, UnionType) else (hint,) for name, hint in hints.items()}
    return {
        name: tuple(_CHECKED_TYPES.get(kind, kind) for kind in kinds)
        for name, kinds in unions.items()
        if all(kind in _CHECKED_TYPES or Stored in getattr(kind, "__mro__", ()) for kind in kinds)
    }


def _is_fitted_name(name: str) -> bool:
    return name.isidentifier() and name.endswith("_") and not name.startswith("_") and not name.endswith("__")
