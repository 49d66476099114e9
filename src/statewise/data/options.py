"""The options that settle what a file leaves ambiguous."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

from statewise.errors import InputError


class FileOptions(TypedDict, total=False):
    """The keywords of `Dialect`, as `read` and `read_table` take them."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    header: int | None
    missing: str | Iterable[str]
    sheet: str | None
    dayfirst: bool | None
    transposed: bool | None


@dataclass(frozen=True)
class Dialect:
    """How a file is written. What is None is found from the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    missing: str | Iterable[str] = ()
    sheet: str | None = None
    dayfirst: bool | None = None
    transposed: bool | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise InputError(f"{option('encoding')}: {self.encoding!r} is not a known text encoding") from error
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '\r\n"'):
            raise InputError(f"{option('separator')} must be one ASCII character, not {self.separator!r}")
        if self.header is not None and not (isinstance(self.header, int) and self.header >= 0):
            raise InputError(f"{option('header')} must be a line number, or 0 for none, not {self.header!r}")


def option(name: str) -> str:
    """An option's name for a message that is read both in Python and on the command line."""
    return f"{name} (--{name.replace('_', '-')})"
