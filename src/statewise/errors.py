"""The errors that statewise raises on purpose."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Data, an argument or a file cannot be used. The message names the cause and the place.

    Examples
    --------
    >>> sw.load("absent.json")
    Traceback (most recent call last):
    statewise.errors.InputError: cannot load 'absent.json': No such file or directory
    """


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message says how to install it."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that the optional `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}: run pip install ".[{extra}]" in your clone of statewise'
        ) from error
