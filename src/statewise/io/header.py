"""Find the separator, the column names and the first row of data among the first lines of a table."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from statewise.errors import InputError
from statewise.io.dates import is_time_name
from statewise.io.options import Dialect, option
from statewise.io.spelling import missing_numbers
from statewise.names import numbered, quoted

HEAD_ROWS = 300  # enough to get well past any title
SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
VALUE_NAME = re.compile(r"(\w+ )?(value|val|reading)|state|measurement|result|wert|messwert|valor|valeur|数?值")
_SPACED_DECIMAL_COMMAS = re.compile(r"\s*-?\d+(,\d+)?(\s+-?\d+(,\d+)?)+\s*")
_VALUE = re.compile(
    r"[-+−]?([.,]?\d[-+\d.,:/ 'eETZQ\u00a0\u202f]*([AP]M)?|inf)|(\d+[- ])?[A-Z][a-z]{2}[- ]\d[-\d,: ]{3,}"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,3}[°%/µ].{0,4}|(?i:[km]?(pa|bar|hz)|rpm|psi|deg ?[cf]?|volts?|amps?|secs?|units?)"
)
_NO_READING = re.compile(r"(?i)(bad|err(or)?|fault|fail(ed)?|invalid|off(line)?|unavailable|unknown|no ?data|timeout)$")
_MARKER = re.compile(r"[-*=#\[<]+ ?[^\W\d][\w ]{3,}[-*=#\]>]+")
_FEW_ROWS = 3  # of a preamble that may look just like the data
_BODY_ROWS = 20  # enough to show what the rows of data look like


@dataclass
class Header:
    """The names of a table's columns, and the index of its first row of data."""

    names: list[str]
    first_row: int
    named: bool
    notes: list[str] = field(default_factory=list)


def split_rows(lines: list[str], separator: str, quote: str | None) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not a row of a table: {error}") from error
    return rows, ends


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The character between the cells of these lines. A space stands for any run of spaces and tabs."""
    lines = [line for line in lines if line.strip()]
    if not lines:
        raise InputError("the file is empty")
    later = lines[len(lines) // 2 :]
    for separator in SEPARATORS:
        if separator == "," and all(_SPACED_DECIMAL_COMMAS.fullmatch(line) for line in later):
            break
        rows = [split_rows([line], separator, '"')[0][0] for line in later if separator in line]
        bare_commas = separator == decimal and not any('"' in line for line in later)
        if len(rows) >= len(later) / 2 and _usual_width(rows) > 1 and not bare_commas:
            return separator
    spaced = _usual_width([line.split() for line in later]) > 1
    words = len(lines[0].split()) == 1 and not re.search(r"\d", later[-1])
    return " " if spaced and not words else "\t"


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells among the later rows, which are past any title."""
    widths = Counter(map(len, rows[len(rows) // 2 :]))
    return max(widths, key=lambda width: (widths[width], width))


def find_header(rows: list[list[str]], dialect: Dialect, row_names: bool = False) -> Header:
    """Tell titles, names and units from data. With `row_names`, a header may lack a name for the first column."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [row for row in rows if any(row)]
    if not filled:
        raise InputError("the file is empty")
    width = _usual_width([row for row in rows[dialect.header or 0 :] if any(row)] or filled)
    kinds = _ColumnKinds(filled, width, missing_numbers(dialect))
    if dialect.header is None:
        line, first = kinds.locate(rows) if kinds.value_columns else _locate_in_text(rows, width)
    elif dialect.header > len(rows):
        raise InputError(f"{option('header')} is past the end of the file")
    else:
        line, first = (dialect.header - 1, kinds.first_row(rows, dialect.header)) if dialect.header else (None, 0)
    notes = []
    if skipped := [row for index, row in enumerate(rows[:first]) if index != line and any(row)]:
        notes.append(f"Skipped {len(skipped)} line(s) of titles or units, from {quoted(' '.join(skipped[0]).strip())}.")
    if line is None:
        notes.append(f"No header was read, so the columns are named by number, 1 to {width}.")
        return Header(numbered(width), first, False, notes)
    names = rows[line][1:] if row_names and rows[line][:1] == ["#"] and len(rows[line]) > width else rows[line]
    names = _completed(
        names, [row for row in rows[max(line - 1, 0) : line] if len(row) == width], rows[line + 1 : first]
    )
    if row_names and len(names) == width - 1:
        names = ["", *names]
    unnamed = [row for row in rows[first:] if any(row[len(names) :])]
    if len(unnamed) > len(filled) / 2:
        raise InputError(
            f"line {line + 1} names {len(names)} column(s), but the rows below have {width}: "
            f"set {option('header')}, {option('separator')} or {option('decimal')}"
        )
    return Header(_distinct(names + [""] * (width - len(names))), first, True, notes)


class _ColumnKinds:
    """Which columns hold numbers or dates, and so which rows are data."""

    def __init__(self, filled: list[list[str]], width: int, missing: set[str]) -> None:
        self.width, self.missing = width, missing
        self.sample = sample = filled[len(filled) // 2 :][-_BODY_ROWS:]
        self.value_columns = []
        for column in range(width):
            values, words = self._count([row[column] for row in sample if column < len(row)])
            if values > words:
                self.value_columns.append(column)

    def _count(self, cells: list[str]) -> tuple[int, int]:
        present = [cell for cell in cells if cell.lower() not in self.missing]
        values = sum(bool(_VALUE.fullmatch(cell)) for cell in present)
        return values, len(present) - values

    def _in_value_columns(self, row: list[str]) -> tuple[int, int]:
        return self._count([row[column] for column in self.value_columns if column < len(row)])

    def _is_data(self, row: list[str]) -> bool:
        values, words = self._in_value_columns(row)
        if not values or len(row) < self.width / 2:
            return False
        return not words or (values >= words and self._count(row[:1]) == (1, 0) and 0 in self.value_columns)

    def locate(self, rows: list[list[str]]) -> tuple[int | None, int]:
        """The index of the header, if there is one, and of the first row of data."""
        begin = self._after_other_tables(rows)
        data = next((index for index in range(begin, len(rows)) if self._is_data(rows[index])), len(rows))
        above = [index for index in range(begin, data) if self._could_be_names(rows[index])]
        if not above:
            return self._without_names(rows, data)
        block = max((index for index in range(above[-1]) if _ends_block(rows[index])), default=-1)
        line = max((index for index in above if index > block), key=lambda index: self._merit_as_names(rows[index]))
        return line, self.first_row(rows, line + 1)

    def _after_other_tables(self, rows: list[list[str]]) -> int:
        """A preamble may hold numbers too. It ends at a full row of names, unless the data has plainly begun."""
        shapes, begin, numeric, alike = {_shape(row) for row in self.sample}, 0, False, 0
        for index, row in enumerate(rows[: len(rows) - len(self.sample)]):
            names = {cell for cell in row[: self.width] if not _NO_READING.match(cell)}
            is_full = self.width > 1 and self._count(list(names)) == (0, self.width) and row not in rows[:index]
            if numeric and is_full and (not alike or not any(rows[index - 1]) or any(map(is_time_name, row))):
                begin, numeric, alike = index, False, 0
            elif self._is_data(row):
                numeric, alike = True, alike + (_shape(row) in shapes)
            if alike > _FEW_ROWS:
                break
        return begin

    def _merit_as_names(self, row: list[str]) -> tuple[int, bool, bool]:
        """Names differ from each other and are not units. Of two such rows, one may fit the table, or name the time."""
        words = self._count([cell for cell in set(row[: self.width]) if not _UNIT.fullmatch(cell)])[1]
        return words, not any(row[self.width + (row[0] == "#") :]), any(map(is_time_name, row))

    def first_row(self, rows: list[list[str]], index: int) -> int:
        """The first row of data, past any units and other lines of the header that begin at `index`."""
        later = range(index, len(rows) if self.value_columns else index)
        return next(
            (each for each in later if any(rows[each]) and not self._describes(rows[each], rows[each + 1 :])), index
        )

    def _describes(self, row: list[str], below: list[list[str]]) -> bool:
        """Whether a row under the names says more about the columns, and is not a reading that failed."""
        if self.width == 1:
            return row[0][:1] in ("(", "[")
        words = {at: cell for at, cell in enumerate(row) if at in self.value_columns and self._count([cell])[1]}
        readings = [other for other in below if self._in_value_columns(other)[0] or other == row]
        if any(
            _NO_READING.match(word) or [word] in (other[at : at + 1] for other in readings)
            for at, word in words.items()
        ):
            return False
        stamp = _shape(self.sample[-1])[0]
        if 0 in words and stamp.count("0") > 2 and "0" not in _shape(row)[0]:
            return True  # a label such as "Range", where the dates belong
        has_stamp = stamp.count("0") > 1 and _shape(row)[0] == stamp
        return not (has_stamp or self._in_value_columns(row)[0]) and (bool(words) or "-" in row or not any(row[1:]))

    def _could_be_names(self, row: list[str]) -> bool:
        if row and row[0].startswith("#") and len(row) - (row[0] == "#" and len(row) > self.width) != self.width:
            return False  # a comment
        filled = sum(map(bool, row))
        return self._in_value_columns(row)[1] > 0 and (
            filled > self.width / 2 or (not row[0] and filled == self.width - 1)
        )

    def _without_names(self, rows: list[list[str]], data: int) -> tuple[int | None, int]:
        if data + 1 < len(rows):
            cells = [cell for cell in rows[data] if cell]
            fractional = any("." in cell for cell in rows[data + 1])
            if fractional and cells == [str(index) for index in range(len(cells))] and len(cells) > 1:
                return data, data + 1  # the names that pandas gives to an array's columns
        titles = [index for index in range(data) if self._count(rows[index])[1]]
        if not titles:
            return None, 0
        title = rows[titles[-1]]
        if titles[-1] == data - 1 and len(title) < self.width and not title[0].startswith("#"):
            return data - 1, data  # too few names, or a title: the caller has to say
        return None, titles[-1] + 1


def _ends_block(row: list[str]) -> bool:
    """Whether a line is empty, or holds only a marker such as "[Data]" or "*** End of header ***"."""
    return not any(row) or (not any(row[1:]) and bool(_MARKER.fullmatch(row[0])))


def _shape(row: list[str]) -> tuple[str, ...]:
    """A row with each run of digits as one zero."""
    return tuple(re.sub(r"^[-+]?\d+|\d+", "0", cell) for cell in row)


def _or_earlier(earlier: str, cell: str) -> str:
    return cell or earlier


def _completed(names: list[str], above: list[list[str]], below: list[list[str]]) -> list[str]:
    """Names from a header of several lines: another line names the first column, or tells equal names apart."""
    if below and names and below[-1][:1] != [""] and (not names[0] or not any(below[-1][1:])):
        names = [*(below[-1][:1] or names[:1]), *names[1:]]
    if len(set(names)) == len(names):
        return names
    for other in [*above, *below]:
        upper, lower = (other, names) if other in above else (names, other)
        groups = list(accumulate(upper, _or_earlier))  # a merged cell is saved in its first column
        joined = [f"{group} {cell}".strip() for group, cell in zip(groups, lower, strict=False)]
        if len(set(joined)) == len(names) and all(joined[1:]):
            return [names[0] if names[0] and names.count(names[0]) == 1 else joined[0], *joined[1:]]
    return names


def _locate_in_text(rows: list[list[str]], width: int) -> tuple[int | None, int]:
    """In a table of words, the first row is data if one of its words comes again in its column."""
    first = next(index for index, row in enumerate(rows) if len(row) == width and any(row))
    later = rows[first + 1 :]
    recurs = any(cell and cell == other for row in later for cell, other in zip(rows[first], row, strict=False))
    return (None, first) if recurs else (first, first + 1)


def _distinct(cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name = unicodedata.normalize("NFC", cell.removeprefix("# ") if index == 0 else cell) or str(index + 1)
        while name in names:
            name += f"_{index + 1}"
        names[name] = None
    return list(names)
