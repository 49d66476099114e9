"""The base of everything that can be saved, and the register of such classes."""

import importlib
import inspect
import os
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

import statewise
from statewise.errors import InputError
from statewise.storage.atomic import write_atomically

_BUILT_IN: dict[str, type["Stored"]] = {}
_USER_DEFINED: dict[str, dict[str, type["Stored"]]] = {}  # by class name, then by module
_NOTHING_STORED = ("plot", "testing")
_DECLARED_KINDS: dict[Any, type] = {int: Integral, float: Real, np.ndarray: np.ndarray}


class Stored:
    """Gives a class `save`, and lets `statewise.load` open it.

    What is saved is the constructor's arguments, read from attributes of the same names, and the fitted
    attributes: public names that end in one underscore.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_built_in(cls):
            _USER_DEFINED.setdefault(cls.__name__, {})[cls.__module__] = cls
            return
        earlier = _BUILT_IN.get(cls.__name__, cls)
        if earlier.__module__ != cls.__module__:
            raise TypeError(f"{cls.__module__} and {earlier.__module__} both define a stored class {cls.__name__}")
        _BUILT_IN[cls.__name__] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this object to a file that `statewise.load` opens. A failure leaves any existing file as it was."""
        from statewise.storage.document import dumps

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
def _declared(cls: type) -> dict[str, type]:
    hints = {name: hint for base in cls.__mro__[::-1] for name, hint in inspect.get_annotations(base).items()}
    return {name: kind for name, hint in hints.items() for plain, kind in _DECLARED_KINDS.items() if hint is plain}


def _is_fitted_name(name: str) -> bool:
    return name.isidentifier() and name.endswith("_") and not name.startswith("_") and not name.endswith("__")


def is_built_in(cls: type) -> bool:
    """Whether statewise itself defines the class."""
    return cls.__module__.startswith("statewise.")


def find_class(name: str, module: str | None) -> type[Stored]:
    """The class that a file names. `module` marks a user's class; it tells namesakes apart and is never imported."""
    if module is not None:
        namesakes = _USER_DEFINED.get(name, {})
        if module in namesakes:
            return namesakes[module]
        if len(namesakes) == 1:  # the class has moved, say from a script to a package
            return next(iter(namesakes.values()))
        raise InputError(f"it holds the class {name!r} from {module!r}: import or define that class before loading")
    for home in _homes(name):
        if name in _BUILT_IN:
            break
        importlib.import_module(f"statewise.{home}")
    if name not in _BUILT_IN:
        raise InputError(f"it holds the class {name!r}, which statewise {statewise.__version__} does not have")
    return _BUILT_IN[name]


def _homes(name: str) -> Iterator[str]:
    """The library's own modules, the likeliest to define `name` first."""
    if name in statewise._HOMES:
        yield statewise._HOMES[name]
    yield from (module for module in statewise._MODULES if module not in _NOTHING_STORED)
    yield from statewise._HOMES.values()
