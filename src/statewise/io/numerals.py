"""Empty rows taken out of a table, and its text turned into numbers where it spells them."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from statewise.data.options import Dialect, option
from statewise.errors import InputError
from statewise.io.table import Table
from statewise.names import folded, name_list, quoted, require_plain

_MISSING_AMONG_WORDS = ["", "NA", "N/A", "n/a", "#N/A", "NaN"]  # "none" or "-" may well be a symbol
_MISSING_AMONG_NUMBERS = {"", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "none", "-", "--", "?", "."}
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|average|mean|合计|总计):?", re.I)
_WITH_UNIT = r"^[-+]?[0-9][0-9.,]*\s?([\p{L}%°][\p{L}%°/²³]{0,7})$"
_WHOLE = r"^[-+]?[0-9]{1,38}$"  # kept exact: a float would make one of two long serial numbers
_GROUPING = {".": "[, ']", ",": "[. ']"}  # what may stand between thousands, for each decimal mark
_SAMPLE = 1_000  # cells, spread over a column, that tell whether it is mostly numbers


def missing_words(dialect: Dialect) -> set[str]:
    """What stands for a missing number, in lower case."""
    return _MISSING_AMONG_NUMBERS | _SPREADSHEET_ERRORS | {word.lower() for word in name_list(dialect.missing)}


def clean(table: Table, dialect: Dialect, keys: Collection[str] = ()) -> Table:
    """The table without empty rows, and with numbers in every column that holds nothing else.

    `keys` are folded names of columns that stay text if numbers would make two of their cells one, as 1.1 and 1.10.
    """
    require_plain(table.frame.columns)
    table.frame = pl.DataFrame([_stripped(column) for column in table.frame])
    after_blank = _drop_rows(table) if table.lines is not None and table.frame.width else None
    if table.frame.is_empty():
        raise InputError("the file has no rows of data")
    table.frame = pl.DataFrame([_without_unit(column, table, dialect) for column in table.frame])
    texts = {column.name: _without_missing(column, dialect) for column in table.frame if column.dtype == pl.String}
    converted = _numbers({name: text for name, text in texts.items() if mostly_numbers(text)}, table, dialect)
    for name in [name for name in converted if folded(name) in keys and converted[name].dtype.is_float()]:
        if converted[name].n_unique() < texts[name].str.replace(r"[.,]0*$", "").n_unique():
            del converted[name]
    table.frame = pl.DataFrame([_final(column, converted, texts, dialect) for column in table.frame])
    if after_blank is not None and after_blank.size:
        if all(column.dtype == pl.String and not mostly_numbers(column) for column in table.frame):
            table.starts = np.append(0, after_blank)
            table.notes.append("In this table of words, each empty line ends a sequence.")
        else:
            table.notes.append("Skipped empty lines between rows.")
    return table


def _stripped(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical):
        return column
    text = column.cast(pl.String).str.strip_chars()
    return text.replace("", None) if (text == "").any() else text


def _drop_rows(table: Table) -> np.ndarray:
    """Drop empty rows and a closing row of totals. Returns the rows that came after an empty one."""
    if all(column.has_nulls() for column in table.frame):
        kept = np.flatnonzero(np.logical_or.reduce([column.is_not_null().to_numpy() for column in table.frame]))
        after_blank = np.flatnonzero(np.diff(kept) > 1) + 1
    else:
        kept, after_blank = np.arange(table.frame.height), np.arange(0)
    if kept.size > 1:
        first = next(column for column in table.frame if column[int(kept[-1])] is not None)
        word = first[int(kept[-1])]
        has_numbers = any(column.dtype.is_numeric() or mostly_numbers(column) for column in table.frame)
        if isinstance(word, str) and _SUMMARY.fullmatch(word) and (first == word).sum() == 1 and has_numbers:
            table.notes.append(f"Skipped the last row, {quoted(word)}, which sums up the others.")
            kept = kept[:-1]
    if len(kept) < table.frame.height and table.lines is not None:
        table.frame, table.lines = table.frame[kept], table.lines[kept]
    return after_blank[after_blank < len(kept)]


def _without_unit(column: pl.Series, table: Table, dialect: Dialect) -> pl.Series:
    """Cells such as "2.5 bar" as their numbers, if they all have the same unit."""
    if column.dtype != pl.String or not _sample(column).str.contains(_WITH_UNIT).any():
        return column
    cells = _without_missing(column, dialect)
    units = cells.drop_nulls().str.extract(_WITH_UNIT, 1).unique()
    if len(units) != 1 or units.has_nulls() or not cells.str.contains(r"[ .,%°]").any():  # "1a" may be a code
        return column
    table.notes.append(f"Took the unit {quoted(units.item())} off the numbers in {quoted(column.name)}.")
    return cells.str.strip_suffix(units.item()).str.strip_chars()


def _without_missing(text: pl.Series, dialect: Dialect) -> pl.Series:
    words = missing_words(dialect)
    short = text.filter(text.str.len_chars() <= max(map(len, words))).unique()
    return _without(text, short.filter(short.str.to_lowercase().is_in(list(words))).to_list())


def _without(column: pl.Series, cells: list[Any]) -> pl.Series:
    return column.set(column.is_in(cells).fill_null(False), None) if cells else column


def _sample(text: pl.Series) -> pl.Series:
    present = text.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE + 1)


def _ascii(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.replace_many(["−", "’"], ["-", "'"])


def _spelled_with(text: pl.Series, mark: str) -> pl.Series:
    """Which cells are numbers if `mark` is the decimal mark."""
    whole = rf"([1-9][0-9]{{0,2}}({_GROUPING[mark]}[0-9]{{3}})+|[0-9]+)"
    return text.str.contains(
        rf"^[-+]?(({whole}(\{mark}[0-9]*)?|\{mark}[0-9]+)([eE][-+]?[0-9]+)?|(?i:inf(inity)?))$".replace(r"\,", ",")
    )


def is_number(text: pl.Series) -> pl.Series:
    """Which cells spell a number, with either decimal mark."""
    text = _ascii(text)
    return _spelled_with(text, ".") | _spelled_with(text, ",")


def mostly_numbers(column: pl.Series) -> bool:
    """Whether a column is text, and at least half of what it holds spells numbers."""
    if column.dtype != pl.String:
        return False
    sample = _sample(column)
    return bool(len(sample)) and 2 * is_number(sample).sum() >= len(sample)


def _numbers(texts: dict[str, pl.Series], table: Table, dialect: Dialect) -> dict[str, pl.Series]:
    """The columns that hold only numbers, converted."""
    plain = {name: numbers for name, text in texts.items() if (numbers := _cast(text)) is not None}
    if len(plain) == len(texts) and dialect.decimal != ",":
        return plain
    converted = {name: numbers for name, numbers in plain.items() if not numbers.dtype.is_float()}
    texts = {name: _ascii(text) for name, text in texts.items() if name not in converted}
    fits = {name: {mark: _spelled_with(text, mark) for mark in ".,"} for name, text in texts.items()}
    fits = {name: fit for name, fit in fits.items() if (fit["."] | fit[","]).all()}
    marks = {name: [mark for mark in ".," if fit[mark].all()] for name, fit in fits.items()}
    proven = {own[0] for own in marks.values() if len(own) == 1}
    for name, own in marks.items():
        text = texts[name]
        if dialect.decimal in own:
            own = [str(dialect.decimal)]
        elif dialect.decimal or not own:
            mark = dialect.decimal or max(".,", key=lambda mark: fits[name][mark].sum())
            row = (~fits[name][mark]).arg_max() or 0
            raise InputError(f"{_cell(table, text, row)} is not a number with the {option('decimal')} mark {mark!r}")
        elif len(own) == 2 and len(proven) == 1:
            own = list(proven)
        elif len(own) == 2 and (unsure := text.str.contains("[.,]" if proven else ",")).any():
            raise InputError(
                f"{_cell(table, text, unsure.arg_max() or 0)} could have a decimal mark or a mark between thousands: "
                f"set {option('decimal')} to ',' or '.'"
            )
        numbers = _cast(text.str.replace_all(_GROUPING[own[0]], "").str.replace(",", ".", literal=True))
        if numbers is not None:
            converted[name] = numbers
    return converted


def _cell(table: Table, text: pl.Series, row: int) -> str:
    return f"{quoted(text[row])} in {table.place(row)}, column {quoted(text.name)},"


def _cast(text: pl.Series) -> pl.Series | None:
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count():
        is_long_and_whole = _sample(text).str.contains(_WHOLE).all() and text.str.contains(_WHOLE).all()
        numbers = text.cast(pl.Decimal(38, 0) if is_long_and_whole else pl.Float64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def _without_codes(numbers: pl.Series, words: list[str]) -> pl.Series:
    """Numbers without NaN and those that stand for a missing value, such as -999, however either is spelled."""
    if numbers.dtype.is_float() and numbers.is_nan().any():
        numbers = numbers.fill_nan(None)
    if not words:
        return numbers
    spelled = pl.Series(words).str.replace(r"^([^,]*),(\d{1,2})$", "$1.$2").str.replace(r"\.0*$", "")
    codes = spelled.cast(numbers.dtype, strict=False).drop_nulls()
    return numbers.replace(codes.unique().to_list(), None) if len(codes) else numbers


def _final(
    column: pl.Series, numbers: dict[str, pl.Series], texts: dict[str, pl.Series], dialect: Dialect
) -> pl.Series:
    column = numbers.get(column.name, column)
    words = name_list(dialect.missing)
    if column.dtype.is_numeric():
        return _without_codes(column, words)
    if column.dtype != pl.String:
        return column
    text = texts[column.name]
    if text.null_count() == len(text):
        return pl.Series(column.name, [None] * len(text))
    if set(_sample(text).str.to_lowercase()) <= {"true", "false"}:
        truth = text.str.to_lowercase()
        if truth.is_in(["true", "false"]).all():
            return truth == "true"
    if mostly_numbers(text):
        return text  # a stray word: refused if the column is used
    if text.null_count() > column.null_count():
        column = _without(column, _MISSING_AMONG_WORDS + words)
    is_ascii = (column.str.len_bytes() == column.str.len_chars()).all()
    return column if is_ascii else column.str.normalize("NFC")
