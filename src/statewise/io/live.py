"""Live rows of CSV or JSON, read one line at a time so that a bad line spoils no other."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from statewise.errors import InputError
from statewise.io.dates import is_time_name
from statewise.io.header import SEPARATORS, VALUE_NAME, find_separator
from statewise.io.options import Dialect, ReadOptions
from statewise.io.spelling import NumberParser, json_with_nulls, missing_numbers, missing_symbols, to_float
from statewise.names import find_columns, folded, is_named, listed, numbered, quoted, require_distinct

LONGEST_LINE = 1 << 20  # characters; the rest is dropped, so that a source that never ends its line cannot fill memory
_BYTES_AT_ONCE = 1 << 17  # a few thousand rows: enough to spread a chunk's fixed costs, and little memory
_MOST_LAYOUTS = 64  # sets of JSON fields to remember
_PLAIN_TIME_NAME = re.compile(r"^ts?$|time|date")  # preferred to a part of the time, such as "day"


def arrivals(source: io.BufferedIOBase, encoding: str | None) -> Iterator[list[str]]:
    """All the whole lines that have come from a binary stream since the last time. It waits only if there are none."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "utf-8")("replace"), True)
    unfinished = ""
    while block := source.read1(_BYTES_AT_ONCE):
        *lines, unfinished = (unfinished + decoder.decode(block)).split("\n")
        unfinished = unfinished[: LONGEST_LINE + 1]
        if lines:
            yield lines
    if last := unfinished + decoder.decode(b"", final=True):
        yield [last]


class Gap(NamedTuple):
    """What comes before a row: `absent` rows of these `values`, or a break."""

    absent: int
    breaks: bool
    values: Sequence[float | str | None]


class Row(NamedTuple):
    """One line. A bad one has a `fault`, missing values, and whatever key and time could still be read."""

    values: Sequence[float | str | None]
    key: tuple[object, ...] | None
    time: object = None
    fault: str | None = None
    gap: Gap | None = None  # if that is known without the clock


@dataclass(kw_only=True)
class LineReader:
    """Takes a model's columns, the keys and the time from each line. The first line shows how lines are written."""

    columns: Sequence[str] | None  # the model's, if it has names for them
    width: int  # how many there are
    words: frozenset[int]  # the places of those that hold text
    columns_were_given: bool
    given_by: Sequence[str] | None  # this and `time` default to those in `fitted`, if the first line has them
    time: str | None
    ignore: Sequence[str]
    dialect: Dialect
    fitted: ReadOptions
    note: Callable[[str], None]
    tags: str | None = None  # the column of sensor names, if the lines may be those of a long table

    def __post_init__(self) -> None:
        self.by = self.given_by or []
        if not self.fitted.by:
            self.given_by = self.by
        self.names: list[str] | None = None  # of every column of CSV
        self.separator, self.time_name = self.dialect.separator, ""
        self._is_json: bool | None = None
        self._header: list[str] = []
        self._earlier_separator: str | None = None
        self._left_out: set[str] = set()
        self._places: dict[tuple[str, ...], tuple[list[int], list[int], int | None]] = {}

    def expect(self, names: list[str] | None, separator: str | None, by: list[str]) -> None:
        """Resume with an earlier run's header, separator and keys, unless the first line shows others."""
        self.names, self._earlier_separator = names, separator
        if self.given_by is None:
            self.by = self.given_by = by

    def read(self, line: str) -> Row | None:
        """The row on a line; None for an empty line or a header."""
        if not (stripped := line.strip(" \ufeff")):
            return None
        if self._is_json is None:
            self._is_json = stripped.startswith("{") or stripped.endswith("}")
            if not self._is_json:
                self._begin_table(stripped)
            dialect, proven = replace(self.dialect, separator=self.separator), set[str]()
            self._missing_symbols = set(missing_symbols(dialect))
            self._parsers = [
                self._symbol if i in self.words else NumberParser(dialect, proven) for i in range(self.width)
            ]
        key: tuple[object, ...] | None = None if self.by or self.given_by is None else ()
        time = None
        try:
            if len(line) > LONGEST_LINE:
                raise InputError(f"it is longer than {LONGEST_LINE:,} characters")
            cells: Sequence[object]
            names, cells = self._fields(stripped) if self._is_json else (self._names, self._cells(stripped))
            if cells == self._header:  # it comes again when a log is rotated
                return None
            if self.tags in names:
                names, cells = self._widened(names, cells)
            sensors, keys, clock = self._places.get(names) or self._find_places(names)
            key = _key([cells[place] for place in keys]) if all(place < len(cells) for place in keys) else None
            if len(cells) != len(names):
                raise InputError(f"it has {len(cells)} cell(s), not {len(names)}")
            time = None if clock is None else cells[clock]
            if key is None:
                raise InputError(f"it has no value for {listed(self.by)}")
            return Row(self._values(names, cells, sensors), key, time)
        except (ValueError, csv.Error, RecursionError) as error:
            return Row([None] * self.width, key, time, str(error))

    def _cells(self, line: str) -> list[str]:
        if self.separator == " ":
            return line.split()
        if '"' in line:
            return next(csv.reader([line], delimiter=self.separator or ",", skipinitialspace=True))
        return line.split(self.separator)

    def _fields(self, line: str) -> tuple[tuple[str, ...], list[object]]:
        fields = msgspec.json.decode(json_with_nulls(line))
        if not isinstance(fields, dict) or not fields:
            raise InputError("it is not a JSON object with fields")
        fields = _flattened(fields) if "{" in line[1:] else fields
        return tuple(fields), list(fields.values())

    def _begin_table(self, line: str) -> None:
        """The first line is a header if it names the columns. A layout that cannot work is refused at once."""
        if "\ufffd" in line or "\0" in line:
            raise InputError("the first line is not readable text: name its encoding with --encoding, such as utf-16")
        if self.separator is None and any(mark in line and mark != self.dialect.decimal for mark in SEPARATORS):
            self.separator = find_separator([line], self.dialect.decimal)
        elif self.separator is None:
            usual = (
                " " if " " in line and self.width + len(self.by) > 1 else ";" if self.dialect.decimal == "," else ","
            )
            self.separator = self._earlier_separator or usual
        try:
            cells = self._cells(line)
        except csv.Error as error:
            raise InputError(f"the first line is neither CSV nor JSON: {error}") from error
        names = [cell.strip() for cell in cells]
        wanted = {folded(name) for name in [*(self.columns or ()), *self.by] if to_float(name) is None}
        has_data = any(to_float(name.replace(",", ".")) is not None for name in names) or set(
            map(str.lower, names)
        ) <= missing_numbers(self.dialect)
        if wanted & set(map(folded, names)) or names == self.names or not (has_data or self.words or self.names):
            require_distinct([name for name in names if name], "the header")
            self._header, self.names = cells, names
        elif self.names and self.names != numbered(len(self.names)):
            self._header = self.names
        self.names = self.names or numbered(len(cells))
        if self.names == numbered(len(self.names)) and self.columns and not set(self.columns) <= set(self.names):
            if len(self.names) - len(self.by) - len(self.ignore) - (self.time is not None) != self.width:
                raise InputError(
                    f"the first line has {len(cells)} cell(s) and names none of the model's columns, "
                    f"{listed(self.columns)}: send a header, or give their numbers with --columns"
                )
            self.note(f"There is no header, so the cells are taken for {listed(self.columns)}, in that order.")
            self.columns = None
        if self.names == numbered(len(self.names)) and self.columns and not self.columns_were_given:
            self.fitted.require_width(len(self.names))
        self._names = tuple(self.names)
        self._find_places(self._widened(self._names, self._names)[0] if self.tags in self._names else self._names)

    def _widened(self, names: tuple[str, ...], cells: Sequence[object]) -> tuple[tuple[str, ...], list[object]]:
        """A line of a long table, with the model's columns added: its tag's has the value, and the others are empty."""
        if len(cells) != len(names):
            raise InputError(f"it has {len(cells)} cell(s), not {len(names)}")
        fields = dict(zip(names, cells, strict=True))
        free = [
            name
            for name in names
            if name not in (self.tags, self.time, *self.by, *self.ignore) and not is_time_name(name)
        ]
        value = next((fields[name] for name in [*(n for n in free if is_named(n, VALUE_NAME)), *free[::-1]]), None)
        tag = str(fields[self.tags or ""]).strip()
        if self.columns and tag not in self.columns:
            tag = next((name for name in self.columns if folded(name) == folded(tag)), tag)
        fields |= {name: value if name == tag else None for name in self.columns or ()}
        return tuple(fields), list(fields.values())

    def _take_roles_from_fit(self, names: Sequence[str]) -> None:
        taken = [*self.by, *(self.columns or ()), *self.ignore]
        if self.given_by is None:
            self.by = self.given_by = self.fitted.keys_among(names, [*taken, self.time or ""], self.note) or []
        self.time = self.time or self.fitted.time_among(names, taken)

    def _find_places(self, names: tuple[str, ...]) -> tuple[list[int], list[int], int | None]:
        """The places of the sensors (-1 for one that a JSON line leaves out), the keys and the time."""
        if not self._places:
            self._take_roles_from_fit(names)
        known = set(map(folded, names))
        keys = find_columns(self.by, names, "--by")
        free = [name for name in names if name not in (*keys, *(self.columns or ()), *self.ignore)]
        clock = [name for name in free if is_time_name(name)]
        clock = ([name for name in clock if _PLAIN_TIME_NAME.search(folded(name))] or clock)[:1]
        if self.time is not None:
            clock = [] if self._is_json and folded(self.time) not in known else find_columns(self.time, names, "--time")
        elif self.columns is None and len(free) == self.width:  # a name such as "cycles" may also be a sensor's
            clock = [name for name in clock if _PLAIN_TIME_NAME.search(folded(name))]
        self.time_name = clock[0] if clock else self.time_name
        if self.columns is None:
            taken = {*map(folded, [*keys, *clock, *self.ignore])}
            sensors = [place for place, name in enumerate(names) if folded(name) not in taken]
            if len(sensors) != self.width:
                raise InputError(
                    f"the model needs {self.width} column(s), not {len(sensors)}: name them with --columns"
                )
            if self._is_json:  # later lines may have their fields in another order
                self.columns = [names[place] for place in sensors]
        else:
            if not self._is_json or not known & set(map(folded, self.columns)):
                find_columns(self.columns, names)
            present = {name: find_columns(name, names)[0] for name in self.columns if folded(name) in known}
            if left_out := [name for name in self.columns if name not in present and name not in self._left_out]:
                self.note(f"A line leaves out {listed(left_out)}, which counts as missing wherever it is left out.")
                self._left_out.update(left_out)
            sensors = [names.index(present[name]) if name in present else -1 for name in self.columns]
        places = sensors, list(map(names.index, keys)), names.index(clock[0]) if clock else None
        self._places = {names: places} if len(self._places) > _MOST_LAYOUTS else self._places | {names: places}
        return places

    def _values(self, names: tuple[str, ...], cells: Sequence[object], places: list[int]) -> list[float | str | None]:
        values: list[float | str | None] = []
        try:
            for parse, place in zip(self._parsers, places, strict=True):
                values.append(None if place < 0 else parse(cells[place]))
        except InputError as error:
            raise InputError(f"{quoted(names[place])} {error}") from None
        return values

    def _symbol(self, cell: object) -> str | None:
        word = "" if cell is None else str(cell).strip()
        return None if word in self._missing_symbols else unicodedata.normalize("NFC", word)


def _key(cells: list[object]) -> tuple[object, ...] | None:
    key = tuple(cell.strip() if isinstance(cell, str) else cell for cell in cells)
    return key if all(isinstance(part, str | int | float) and part != "" for part in key) else None


def _flattened(fields: dict[str, object], prefix: str = "") -> dict[str, object]:
    """Nested JSON fields under names such as "motor.current"."""
    flat: dict[str, object] = {}
    for name, value in fields.items():
        flat |= _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
