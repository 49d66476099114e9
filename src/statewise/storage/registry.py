"""Which class a tag in a model file stands for, and the migrations of what older formats stored under it."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import statewise
from statewise.errors import InputError

TAGS: dict[type, str] = {}
_BUILT_IN: dict[str, type] = {}
_USER_DEFINED: dict[str, dict[str, type]] = {}  # by tag, then by module
_MIGRATIONS: dict[str, list["Migration"]] = {}
_NOTHING_STORED = {"__main__", "cli", "migrations", "plot", "report", "testing"}


@dataclass
class Record:
    """An object as a file holds it. The objects inside it are already migrated and built."""

    tag: str
    arguments: dict[str, Any] = field(default_factory=dict)
    fitted: dict[str, Any] = field(default_factory=dict)
    module: str | None = None  # where a user's class was defined

    def build(self) -> Any:
        """The object itself, checked."""
        cls: Any = find_class(self.tag, self.module)
        restored = cls._from_stored_state({"arguments": self.arguments, "fitted": self.fitted})
        restored._check_restored()
        return restored


Migration = Callable[[Record], object]


def migration(*tags: str) -> Callable[[Migration], Migration]:
    """Register a function that updates what format 1 stored under `tags`, or under a user's subclass of one.

    The function edits the `Record` in place, its tag too, and returns None. Or it returns what replaces the object.
    """

    def register_migration(function: Migration) -> Migration:
        for tag in tags:
            _MIGRATIONS.setdefault(tag, []).append(function)
        return function

    return register_migration


def retire(*tags: str) -> None:
    """Leave what format 1 stored under `tags` as a `Record`, for the migration of the object that holds it."""
    migration(*tags)(lambda record: record)


def migrate(record: Record) -> object:
    """Today's object for a record of format 1."""
    _import_migrations()
    tags = [record.tag]
    if record.module is not None:
        tags = [TAGS[base] for base in find_class(record.tag, record.module).__mro__ if base in _BUILT_IN.values()][:1]
    for function in (function for tag in tags for function in _MIGRATIONS.get(tag, ())):
        if (replacement := function(record)) is not None:
            return replacement
    return record.build()


@cache
def _import_migrations() -> None:
    for module in pkgutil.iter_modules(importlib.import_module("statewise.migrations").__path__):
        importlib.import_module(f"statewise.migrations.{module.name}")


def is_built_in(cls: type) -> bool:
    """Whether statewise itself defines the class."""
    return cls.__module__.startswith("statewise.")


def register(cls: type, tag: str) -> None:
    """Let files name `cls` by `tag`."""
    TAGS[cls] = tag
    if not is_built_in(cls):
        _USER_DEFINED.setdefault(tag, {})[cls.__module__] = cls
        return
    earlier = _BUILT_IN.get(tag, cls)
    if (earlier.__module__, earlier.__name__) != (cls.__module__, cls.__name__):
        raise TypeError(f"{cls} and {earlier} both have the tag {tag!r}")
    _BUILT_IN[tag] = cls


def import_export(tag: str) -> None:
    """Import the public class of this name, if any. That registers most of what its objects can hold."""
    if tag in dir(statewise):
        getattr(statewise, tag)


def find_class(tag: str, module: str | None) -> type:
    """The class that a file names. `module` marks a user's class; it tells namesakes apart and is never imported."""
    if module is not None:
        namesakes = _USER_DEFINED.get(tag, {})
        if module in namesakes:
            return namesakes[module]
        if len(namesakes) == 1:  # the class has moved, say from a script to a package
            return next(iter(namesakes.values()))
        raise InputError(f"it holds the class {tag!r} from {module!r}: import or define that class before loading")
    import_export(tag)
    modules = _library_modules()
    while tag not in _BUILT_IN:
        if (name := next(modules, None)) is None:
            raise InputError(f"it holds the class {tag!r}, which statewise {statewise.__version__} does not have")
        importlib.import_module(name)
    return _BUILT_IN[tag]


def _library_modules() -> Iterator[str]:
    """Every module that may define a stored class. Preparing steps come first, since any model can hold them."""
    yield "statewise.prepare"
    for package in pkgutil.iter_modules(statewise.__path__):
        if package.name not in _NOTHING_STORED:
            yield (name := f"statewise.{package.name}")
            inside = pkgutil.walk_packages(getattr(importlib.import_module(name), "__path__", []), f"{name}.")
            yield from (module.name for module in inside)
