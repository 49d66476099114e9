"""How missing values and numbers are spelled. Each pattern is valid both in Python and in Polars."""

import math
import re
import unicodedata
from collections.abc import Collection

from statewise.errors import InputError
from statewise.io.options import Dialect, option
from statewise.names import name_list, quoted

_MISSING_SYMBOLS = ["", "NA", "N/A", "n/a", "#N/A", "NaN"]  # "none" or "-" may well be a symbol
_MISSING_NUMBERS = {"", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "none", "-", "--", "?", "."}
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
OUT_OF_RANGE = ["∞", "+∞", "-∞", "−∞"]  # what a logger writes when a sensor overflows
FILL_VALUES = ((3.4e38, 3.403e38), (9.969e36, 9.97e36))  # the largest float32 and netCDF's, however they are rounded
BOOLEANS = {"false": 0.0, "true": 1.0}
SIGNS = {"−": "-", "’": "'"}  # typographic forms that Unicode normalisation leaves alone
THOUSANDS = {".": "[, ']", ",": "[. ']"}  # what may stand between thousands, for each decimal mark
NUMBER = {  # for each decimal mark
    mark: rf"^[-+]?((([1-9][0-9]{{0,2}}({between}[0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][-+]?[0-9]+)?|(?i:inf(inity)?))$"
    for mark, between in THOUSANDS.items()
}
WITH_UNIT = r"^[-+]?[0-9][0-9.,]*\s?((?:[^\W\d_]|[%°])(?:[^\W\d_]|[%°/²³]){0,7})$"
MEASUREMENT = r"[ .,%°]"  # without one of these, a cell such as "1a" may be a code and not a number with a unit
AMBIGUOUS_MARK = f"could have a decimal mark or a mark between thousands: set {option('decimal')} to ',' or '.'"
_NUMBER, _THOUSANDS = ({mark: re.compile(each[mark]) for mark in ".,"} for each in (NUMBER, THOUSANDS))
_WITH_UNIT = re.compile(WITH_UNIT)


def missing_numbers(dialect: Dialect) -> set[str]:
    """The words that stand for a missing value in a column of numbers, in lower case."""
    return (
        _MISSING_NUMBERS
        | _SPREADSHEET_ERRORS
        | set(OUT_OF_RANGE)
        | {word.lower() for word in name_list(dialect.missing)}
    )


def missing_symbols(dialect: Dialect) -> list[str]:
    """The words that stand for a missing value in a column of symbols."""
    return _MISSING_SYMBOLS + name_list(dialect.missing)


def missing_codes(dialect: Dialect) -> list[str]:
    """The user's missing values, with any number such as -999,0 spelled plainly so that it can be matched by value."""
    return [re.sub(r"\.0*$", "", re.sub(r"^([^,]*),(\d{1,2})$", r"\1.\2", word)) for word in name_list(dialect.missing)]


def json_with_nulls(text: str) -> str:
    """JSON in which NaN, as Python's own writer spells a missing number, has become null."""
    return re.sub(r'("(?:[^"\\]|\\.)*"?)|NaN', lambda found: found[1] or "null", text) if "NaN" in text else text


def decimal_marks(fitting: list[str], given: str | None, proven: Collection[str]) -> list[str]:
    """Narrow the decimal marks that fit some cells to the one `given`, or else to the one `proven` by other cells."""
    if given is not None:
        return [mark for mark in fitting if mark == given]
    return list(proven) if len(fitting) == 2 and len(proven) == 1 else fitting


def ambiguous_cells(proven: Collection[str]) -> str:
    """The pattern of cells to refuse while both marks fit. A point is decimal unless other cells use a comma."""
    return "[.,]" if proven else ","


def to_float(cell: object) -> float | None:
    """A plainly spelled number, or None."""
    try:
        return float(cell)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        return None


class NumberParser:
    """Reads one column's numbers a cell at a time, learning its decimal mark and unit from the cells so far.

    `proven` holds the decimal marks seen in any column of the table, and is shared between their parsers.
    """

    def __init__(self, dialect: Dialect, proven: set[str]) -> None:
        self._dialect, self._proven, self._missing = dialect, proven, missing_numbers(dialect)
        self._codes = set(map(to_float, missing_codes(dialect)))
        self._mark: str | None = None  # the last one that a cell of this column has proven
        self._unit: str | None = None  # "" once a number has come without one
        self._has_points = False

    def __call__(self, cell: object) -> float | None:
        """The finite number in a cell, or None if it is missing."""
        if isinstance(cell, str):
            is_plain = self._unit == "" and (self._has_points or "." not in cell) and "_" not in cell
            if not is_plain or (number := to_float(cell)) is None:
                if (text := cell.strip()).lower() in self._missing:
                    return None
                number = BOOLEANS[text.lower()] if text.lower() in BOOLEANS else self._parse(text)
        elif cell is None:
            return None
        else:
            number = to_float(cell)
        if number is None or math.isinf(number):
            raise InputError(f"holds {quoted(cell)}, where a finite number belongs")
        is_fill = abs(number) >= FILL_VALUES[-1][0] and any(low <= abs(number) <= high for low, high in FILL_VALUES)
        return None if is_fill or number in self._codes else number

    def _parse(self, text: str) -> float | None:
        unit = ""
        if (found := _WITH_UNIT.match(text)) and (
            found[1] == self._unit or (self._unit is None and re.search(MEASUREMENT, text))
        ):
            text, unit = text[: found.start(1)].rstrip(), found[1]
        if not text.isascii():
            text = unicodedata.normalize("NFKC", text).translate(str.maketrans(SIGNS))
        fitting = [mark for mark, pattern in _NUMBER.items() if pattern.match(text)]
        if len(fitting) == 1:
            self._mark = fitting[0]
            self._proven.add(self._mark)
        proven = self._mark or self._proven or ("," if self._dialect.separator == ";" and "," in text else "")
        if not (marks := decimal_marks(fitting, self._dialect.decimal, proven)):
            return None
        if len(marks) == 2 and re.search(ambiguous_cells(proven), text):
            raise InputError(f"holds {quoted(text)}, which {AMBIGUOUS_MARK}")
        self._unit = self._unit or unit
        self._has_points = marks[0] == "." and (self._has_points or "." in text)
        return float(_THOUSANDS[marks[0]].sub("", text).replace(",", "."))
