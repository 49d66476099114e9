"""Lines of CSV or JSON as rows of cells, one line at a time, so that a bad line spoils no other."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from statewise.cli.live.arrivals import LONGEST_LINE
from statewise.cli.messages import note
from statewise.cli.options.habits import ReadOptions
from statewise.data.options import Dialect
from statewise.errors import InputError
from statewise.names import find_columns, folded, listed, quoted, require_distinct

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
    A key or a time that was not given is that of the model's own data, if the first line has it.
    """

    columns: Sequence[str] | None
    width: int
    words: frozenset[int]
    given_by: Sequence[str] | None
    time: str | None
    ignore: Sequence[str]
    separator: str | None
    decimal: str | None
    missing: Sequence[str]
    habits: ReadOptions
    columns_were_given: bool
    by: Sequence[str] = field(init=False)
    names: list[str] | None = field(default=None, init=False)  # of every column of CSV
    is_json: bool | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        Dialect(separator=self.separator, decimal=self.decimal)  # refuses what a file's reader would
        self.by = self.given_by or []
        if not self.habits.by:
            self.given_by = self.by
        self._absent = {word.lower() for word in self.missing}
        self._codes = {code for word in self.missing if (code := _float(word)) is not None}
        self._header: list[str] = []
        self._earlier_separator: str | None = None
        self._left_out: set[str] = set()
        self._places: dict[tuple[str, ...], tuple[list[int], list[int], int | None]] = {}

    def expect(self, names: list[str] | None, separator: str | None, by: list[str]) -> None:
        """Take these from an earlier run, unless the first line shows others."""
        self.names, self._earlier_separator = names, separator
        if self.given_by is None:
            self.by = self.given_by = by

    def read(self, line: str) -> Record | None:
        """The row on a line; None for an empty line or a header."""
        if not (stripped := line.strip(" \ufeff")):
            return None
        if self.is_json is None:
            self.is_json = stripped.startswith("{") or stripped.endswith("}")
            if not self.is_json:
                self._begin_table(stripped)
        key: tuple[Any, ...] | None = None if self.by or self.given_by is None else ()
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
        if "\ufffd" in line or "\0" in line:
            raise InputError("the first line is not readable text: name its encoding with --encoding, such as utf-16")
        if self.separator is None:
            usual = " " if " " in line and self.width + len(self.by) > 1 else ","
            marks = [mark for mark in "\t;|," if mark in line and mark != self.decimal]
            self.separator = marks[0] if marks else self._earlier_separator or (";" if self.decimal == "," else usual)
        try:
            cells = self._cells(line)
        except csv.Error as error:
            raise InputError(f"the first line is neither CSV nor JSON: {error}") from error
        names = [cell.strip() for cell in cells]
        wanted = {folded(name) for name in [*(self.columns or ()), *self.by] if _float(name) is None}
        has_data = (
            any(_float(name.replace(",", ".")) is not None for name in names) or set(map(str.lower, names)) <= _MISSING
        )
        if wanted & set(map(folded, names)) or names == self.names or not (has_data or self.words or self.names):
            require_distinct([name for name in names if name], "the header")
            self._header, self.names = cells, names
        elif self.names and self.names != _numbered(len(self.names)):
            self._header = self.names
        self.names = self.names or _numbered(len(cells))
        if self.names == _numbered(len(self.names)) and self.columns and not set(self.columns) <= set(self.names):
            if len(self.names) - len(self.by) - len(self.ignore) - (self.time is not None) != self.width:
                raise InputError(
                    f"the first line has {len(cells)} cell(s) and names none of the model's columns, "
                    f"{listed(self.columns)}: send a header, or give their numbers with --columns"
                )
            note(f"There is no header, so the cells are taken for {listed(self.columns)}, in that order.")
            self.columns = None
        if self.names == _numbered(len(self.names)) and self.columns and not self.columns_were_given:
            self.habits.require_width(len(self.names))
        self._names = tuple(self.names)
        self._find(self._names)

    def _recall(self, names: Sequence[str]) -> None:
        taken = [*self.by, *(self.columns or ()), *self.ignore]
        if self.given_by is None:
            self.by = self.given_by = self.habits.keys_among(names, [*taken, self.time or ""]) or []
        self.time = self.time or self.habits.time_among(names, taken)

    def _find(self, names: tuple[str, ...]) -> tuple[list[int], list[int], int | None]:
        """The places of the sensors (-1 for one that a JSON line leaves out), the keys and the time."""
        if not self._places:
            self._recall(names)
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
            if left_out := [name for name in self.columns if name not in present and name not in self._left_out]:
                note(f"A line leaves out {listed(left_out)}, which counts as missing wherever it is left out.")
                self._left_out.update(left_out)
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


def _numbered(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(place + 1) for place in range(count)]
