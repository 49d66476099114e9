"""Reading options: those that settle what a file leaves ambiguous, and those that a model file keeps."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from statewise.errors import InputError
from statewise.names import folded, listed
from statewise.storage import Stored

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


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
    time_format: str | None = None
    usual_order: str | None = None  # of the dates that a model was fitted on; it settles a tie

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
        if self.time_format is not None:
            try:
                datetime.strptime(datetime(2000, 1, 1, tzinfo=UTC).strftime(self.time_format), self.time_format)
            except (ValueError, TypeError, re.error) as error:
                raise InputError(
                    f"{option('time_format')} must be a pattern such as '%y-%m-%d %H:%M', not {self.time_format!r}"
                ) from error


@dataclass(frozen=True)
class ReadOptions(Stored, tag="ReadOptions"):
    """How a command read a model's training data. It is saved as `reading_`, which a fit from Python lacks."""

    by: list[str] | None = None
    time: str | None = None
    missing: list[str] = field(default_factory=list)
    max_gap: int | None = None
    no_gaps: bool = False
    step: float | None = None  # from a row to the next, in seconds or the time's own numbers
    width: int | None = None  # of a table without a header
    time_format: str | None = None
    date_order: str | None = None  # "day", "month" or "year": what came first in its dates
    tags: list[str] | None = None  # the column of sensor names in a long table; empty if pivoting was turned off
    resampled: bool = False  # whether its rows were put `step` apart
    hold: bool = False

    @classmethod
    def of(cls, model: object) -> "ReadOptions":
        """Those of a saved model; the defaults if it has none."""
        if not isinstance(options := getattr(model, "reading_", cls()), cls):
            raise InputError("the model file is damaged, in what it says of reading its data")
        return options

    def keep_in(self, model: Any) -> None:
        """Have them saved with the model."""
        model.reading_ = self

    def keys_among(self, names: Sequence[str], taken: Sequence[str], note: Callable[[str], None]) -> list[str] | None:
        """The fit's key columns, or None if `names` lacks one or it is `taken` for another role."""
        if self.by is None or all(self._is_free(key, names, taken) for key in self.by):
            return self.by
        note(f"The model's data was divided by {listed(self.by)}, which is not used here; --by names another column.")
        return None

    def time_among(self, names: Sequence[str], taken: Sequence[str]) -> str | None:
        """The fit's time column, or None if `names` lacks it or it is `taken` for another role."""
        return self.time if self.time is not None and self._is_free(self.time, names, taken) else None

    def require_width(self, width: int) -> None:
        """Refuse a table without a header that has another width, where column numbers would mean other sensors."""
        if self.width not in (None, width):
            raise InputError(
                f"the data has {width:,} columns and no header, and the model's had {self.width:,}: "
                "give the numbers of its sensors with --columns"
            )

    def _is_free(self, name: str, names: Sequence[str], taken: Sequence[str]) -> bool:
        return self.width in (None, len(names)) and folded(name) in set(map(folded, names)) - set(map(folded, taken))

    def _check_restored(self) -> None:
        msgspec.convert(vars(self), ReadOptions)


def require_usable_gap(max_gap: int | None) -> None:
    """Refuse a negative `max_gap`."""
    if max_gap is not None and max_gap < 0:
        raise InputError(f"{option('max_gap')} must be 0 or more, not {max_gap}")


def option(name: str) -> str:
    """An option's name for a message that is read both in Python and on the command line."""
    return f"{name} (--{name.replace('_', '-')})"
