"""Lines of CSV or JSON as rows of cells, one line at a time, so that a bad line spoils no other."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from statewise.cli.live.arrivals import LONGEST_LINE
from statewise.data.names import find_columns, folded, listed, quoted
from statewise.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_MISSING_AMONG_WORDS = {"", "na", "n/a", "#n/a", "nan"}  # "none" or "-" may well be a symbol
_TIME = re.compile(r"t|ts|time|time_?stamp|date|date_?time")
_MOST_LAYOUTS = 64  # sets of JSON fields to remember


class Record(NamedTuple):
    """One line. A bad one has a `fault`, missing values, and whatever key and time could still be read."""

    values: list[Any]
    key: tuple[Any, ...] | None
    time: Any = None
    fault: str | None = None


@dataclass
class Layout:
    """What to take from each line, and how lines are written, which the first one shows.

    `columns` are the model's `width` columns, if it has names for them. `words` are the places of those that hold text.
    """

    columns: Sequence[str] | None
    width: int
    words: frozenset[int]
    by: Sequence[str]
    time: str | None
    ignore: Sequence[str]
    separator: str | None
    decimal: str | None
    missing: Sequence[str]
    names: list[str] | None = None  # of every column of CSV, as a checkpoint may remember them
    is_json: bool | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._absent = {word.lower() for word in self.missing}
        self._codes = {code for word in self.missing if (code := _float(word)) is not None}
        self._header: list[str] = []
        self._places: dict[tuple[str, ...], tuple[list[int], list[int], int | None]] = {}

    def read(self, line: str) -> Record | None:
        """The row on a line; None for an empty line or a header."""
        if not (stripped := line.strip(" \ufeff")):
            return None
        if self.is_json is None:
            self.is_json = stripped.startswith("{") or stripped.endswith("}")
            if not self.is_json:
                self._begin_table(stripped)
        key: tuple[Any, ...] | None = None if self.by else ()
        time = None
        try:
            if len(line) > LONGEST_LINE:
                raise InputError(f"it is longer than {LONGEST_LINE:,} characters")
            names, cells = self._fields(stripped) if self.is_json else (self._names, self._cells(stripped))
            if cells == self._header:  # it comes again when a log is rotated
                return None
            sensors, keys, clock = self._places.get(names) or self._find(names)
            key = self._key([cells[place] for place in keys]) if all(place < len(cells) for place in keys) else None
            if len(cells) != len(names):
                raise InputError(f"it has {len(cells)} cell(s), not {len(names)}")
            time = None if clock is None else cells[clock]
            if key is None:
                raise InputError(f"it has no value for {listed(self.by)}")
            return Record([self._value(index, names, cells, place) for index, place in enumerate(sensors)], key, time)
        except (ValueError, csv.Error, RecursionError) as error:
            return Record([None] * self.width, key, time, str(error))

    def _cells(self, line: str) -> list[str]:
        if self.separator == " ":
            return line.split()
        if '"' in line:
            return next(csv.reader([line], delimiter=self.separator or ",", skipinitialspace=True))
        return line.split(self.separator)

    def _fields(self, line: str) -> tuple[tuple[str, ...], list[Any]]:
        # Python's own JSON writer spells a missing number NaN.
        fields = msgspec.json.decode(re.sub(r"(:\s*)NaN\b", r"\1null", line) if "NaN" in line else line)
        if not isinstance(fields, dict) or not fields:
            raise InputError("it is not a JSON object with fields")
        return tuple(fields), list(fields.values())

    def _begin_table(self, line: str) -> None:
        """The first line is a header if it names the columns. A layout that cannot work is refused at once."""
        if self.separator is None:
            spaced = self.width + len(self.by) > 1 and " " in line
            self.separator = next((mark for mark in "\t;|," if mark in line), " " if spaced else ",")
        cells = self._cells(line)
        names = [cell.strip() for cell in cells]
        wanted = {folded(name) for name in [*(self.columns or ()), *self.by] if _float(name) is None}
        has_numbers = any(_float(name.replace(",", ".")) is not None for name in names)
        all_absent = {name.lower() for name in names} <= _MISSING | self._absent
        if wanted & set(map(folded, names)) or not (has_numbers or all_absent or self.words or self.names):
            self._header, self.names = cells, names
        elif self.names is None:
            self.names = [str(place + 1) for place in range(len(cells))]
            if self.columns and not set(self.columns) <= set(self.names):
                if len(cells) - len(self.by) - len(self.ignore) - (self.time is not None) != self.width:
                    raise InputError(
                        f"the first line has {len(cells)} cell(s) and names none of the model's columns, "
                        f"{listed(self.columns)}: send a header, or give their numbers with --columns"
                    )
                self.columns = None
        self._names = tuple(self.names or ())
        self._find(self._names)

    def _find(self, names: tuple[str, ...]) -> tuple[list[int], list[int], int | None]:
        """The places of the sensors (-1 for one that a JSON line leaves out), the keys and the time."""
        known = set(map(folded, names))
        keys = find_columns(self.by, names, "--by")
        clock = [name for name in names if _TIME.fullmatch(folded(name)) and name not in (self.columns or ())][:1]
        if self.time is not None:
            clock = [] if self.is_json and folded(self.time) not in known else find_columns(self.time, names, "--time")
        if self.columns is None:
            taken = {*map(folded, [*keys, *clock, *self.ignore])}
            sensors = [place for place, name in enumerate(names) if folded(name) not in taken]
            if len(sensors) != self.width:
                raise InputError(
                    f"the model needs {self.width} column(s), not {len(sensors)}: name them with --columns"
                )
            if self.is_json:  # later lines may have their fields in another order
                self.columns = [names[place] for place in sensors]
        else:
            if not self.is_json or not known & set(map(folded, self.columns)):
                find_columns(self.columns, names)
            present = {name: find_columns(name, names)[0] for name in self.columns if folded(name) in known}
            sensors = [names.index(present[name]) if name in present else -1 for name in self.columns]
        places = sensors, list(map(names.index, keys)), names.index(clock[0]) if clock else None
        self._places = {names: places} if len(self._places) > _MOST_LAYOUTS else self._places | {names: places}
        return places

    @staticmethod
    def _key(cells: list[Any]) -> tuple[Any, ...] | None:
        key = tuple(cell.strip() if isinstance(cell, str) else cell for cell in cells)
        return key if all(isinstance(part, str | int | float) and part != "" for part in key) else None

    def _value(self, index: int, names: tuple[str, ...], cells: list[Any], place: int) -> Any:
        cell = None if place < 0 else cells[place]
        if cell is None:
            return None
        if index in self.words:
            word = str(cell).strip()
            return None if word.lower() in _MISSING_AMONG_WORDS or word.lower() in self._absent else word
        number = _float(cell)
        if number is None and isinstance(cell, str):
            if (word := cell.strip().lower()) in _MISSING or word in self._absent:
                return None
            if self.decimal == "," or (self.decimal is None and self.separator == ";"):
                number = _float(word.replace(",", "."))
            number = {"true": 1.0, "false": 0.0}.get(word, number)
        if number is None or math.isinf(number):
            raise InputError(f"{quoted(names[place])} holds {quoted(cell)}, where a finite number belongs")
        return None if number in self._codes else number


def _float(cell: Any) -> float | None:
    try:
        return float(cell)
    except (ValueError, TypeError, OverflowError):
        return None
