"""Drop a table's empty rows, and convert its text columns by the rules in `spelling`."""

import re
from collections.abc import Collection
from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io import spelling
from statewise.io.options import Dialect, option
from statewise.io.table import Table
from statewise.names import folded, quoted, require_plain

_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|average|mean|合计|总计):?", re.I)
_WHOLE = r"^[-+]?[0-9]{1,38}$"  # kept exact, since long serial numbers would collide as floats
_SAMPLE = 1_000  # cells, spread over a column, that tell whether it is mostly numbers


def clean(table: Table, dialect: Dialect, keys: Collection[str] = ()) -> Table:
    """The table without empty rows, and with numbers in every column that holds nothing else.

    `keys` are case-folded names of columns that stay text if conversion would merge cells, such as 1.1 and 1.10.
    """
    require_plain(table.frame.columns)
    table.frame = pl.DataFrame([stripped(column) for column in table.frame])
    after_blank = _drop_rows(table) if table.lines is not None and table.frame.width else None
    if table.frame.is_empty():
        raise InputError("the file has no rows of data")
    for column in table.frame:
        if column.dtype == pl.String and (count := column.is_in(spelling.OUT_OF_RANGE).sum()):
            table.notes.append(
                f"{count:,} cell(s) of {quoted(column.name)} hold an infinity sign, and count as missing."
            )
    table.frame = pl.DataFrame([_without_unit(column, table, dialect) for column in table.frame])
    texts = {column.name: _without_missing(column, dialect) for column in table.frame if column.dtype == pl.String}
    converted = _numbers({name: text for name, text in texts.items() if mostly_numbers(text)}, table, dialect)
    for name in [name for name in converted if folded(name) in keys and converted[name].dtype.is_float()]:
        if converted[name].n_unique() < texts[name].str.replace(r"[.,]0*$", "").n_unique():
            del converted[name]
    for column in table.frame:
        if len(fills := _fill_values(converted.get(column.name, column))):
            table.notes.append(
                f"{len(fills):,} cell(s) of {quoted(column.name)} hold {fills[0]:.3g}, a code for no reading, "
                "and count as missing."
            )
    table.frame = pl.DataFrame([_converted(column, converted, texts, dialect) for column in table.frame])
    if after_blank is not None and after_blank.size:
        if all(column.dtype == pl.String and not mostly_numbers(column) for column in table.frame):
            table.starts = np.append(0, after_blank)
            table.notes.append("In this table of words, each empty line ends a sequence.")
        else:
            table.notes.append("Skipped empty lines between rows.")
    return table


def stripped(column: pl.Series) -> pl.Series:
    """Text without outer spaces, and null where nothing else is left."""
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
    if column.dtype != pl.String or not _sample(column).str.contains(spelling.WITH_UNIT).any():
        return column
    cells = _without_missing(column, dialect)
    units = cells.drop_nulls().str.extract(spelling.WITH_UNIT, 1).unique()
    if len(units) != 1 or units.has_nulls() or not cells.str.contains(spelling.MEASUREMENT).any():
        return column
    table.notes.append(f"Took the unit {quoted(units.item())} off the numbers in {quoted(column.name)}.")
    return cells.str.strip_suffix(units.item()).str.strip_chars()


def _without_missing(text: pl.Series, dialect: Dialect) -> pl.Series:
    words = spelling.missing_numbers(dialect)
    short = text.filter(text.str.len_chars() <= max(map(len, words))).unique()
    return _without(text, short.filter(short.str.to_lowercase().is_in(list(words))).to_list())


def _without(column: pl.Series, cells: list[str]) -> pl.Series:
    return column.set(column.is_in(cells).fill_null(False), None) if cells else column


def _sample(text: pl.Series) -> pl.Series:
    present = text.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE + 1)


def _ascii(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.replace_many(spelling.SIGNS)


def is_number(text: pl.Series) -> pl.Series:
    """Which cells spell a number, with either decimal mark."""
    text = _ascii(text)
    return text.str.contains(spelling.NUMBER["."]) | text.str.contains(spelling.NUMBER[","])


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
    fits = {name: {mark: text.str.contains(spelling.NUMBER[mark]) for mark in ".,"} for name, text in texts.items()}
    fits = {name: fit for name, fit in fits.items() if (fit["."] | fit[","]).all()}
    marks = {name: [mark for mark in ".," if fit[mark].all()] for name, fit in fits.items()}
    proven = {own[0] for own in marks.values() if len(own) == 1}
    for name, fitting in marks.items():
        text, own = texts[name], spelling.decimal_marks(fitting, dialect.decimal, proven)
        if not own:
            mark = dialect.decimal or max(".,", key=lambda mark: fits[name][mark].sum())
            row = (~fits[name][mark]).arg_max() or 0
            raise InputError(f"{_cell(table, text, row)} is not a number with the {option('decimal')} mark {mark!r}")
        if len(own) == 2 and (unsure := text.str.contains(spelling.ambiguous_cells(proven))).any():
            raise InputError(f"{_cell(table, text, unsure.arg_max() or 0)} {spelling.AMBIGUOUS_MARK}")
        numbers = _cast(text.str.replace_all(spelling.THOUSANDS[own[0]], "").str.replace(",", ".", literal=True))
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


def _fill_values(column: pl.Series) -> pl.Series:
    """The cells that hold what programs write in place of a reading."""
    if not column.dtype.is_float() or not ((sizes := column.abs()) >= spelling.FILL_VALUES[-1][0]).any():
        return column.clear()
    return column.filter(reduce(or_, (sizes.is_between(*ends) for ends in spelling.FILL_VALUES)))


def without_fill_values(column: pl.Series) -> pl.Series:
    """Any column, with null where it holds what programs write in place of a reading."""
    return column.replace(fills.unique().to_list(), None) if len(fills := _fill_values(column)) else column


def _without_codes(numbers: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers without NaN and those that stand for a missing value, such as -999, however either is spelled."""
    if numbers.dtype.is_float() and numbers.is_nan().any():
        numbers = numbers.fill_nan(None)
    codes = pl.Series(spelling.missing_codes(dialect), dtype=pl.String).cast(numbers.dtype, strict=False).drop_nulls()
    return numbers.replace(codes.unique().to_list(), None) if len(codes) else numbers


def _converted(
    column: pl.Series, numbers: dict[str, pl.Series], texts: dict[str, pl.Series], dialect: Dialect
) -> pl.Series:
    column = numbers.get(column.name, column)
    if column.dtype.is_numeric():
        return _without_codes(without_fill_values(column), dialect)
    if column.dtype != pl.String:
        return column
    text = texts[column.name]
    if text.null_count() == len(text):
        return pl.Series(column.name, [None] * len(text))
    if set(_sample(text).str.to_lowercase()) <= set(spelling.BOOLEANS):
        truth = text.str.to_lowercase()
        if truth.is_in(list(spelling.BOOLEANS)).all():
            return truth == "true"
    return text if mostly_numbers(text) else as_symbols(column, dialect)  # a stray word is refused if it is modelled


def as_symbols(column: pl.Series, dialect: Dialect) -> pl.Series:
    """Text with its missing values null, and one Unicode spelling for each symbol."""
    column = _without(column, spelling.missing_symbols(dialect))
    is_ascii = (column.str.len_bytes() == column.str.len_chars()).all()
    return column if is_ascii else column.str.normalize("NFC")


def refuse_stray_words(column: pl.Series, table: Table) -> None:
    """Refuse the first word in a column that should hold numbers."""
    if column.dtype == pl.String and (stray := ~is_number(column)).any():
        row = stray.arg_max() or 0
        raise InputError(
            f"{table.place(row)}, column {quoted(column.name)} holds the text {quoted(column[row])} among numbers: "
            f"correct it, name it with {option('missing')}, or leave the column out with {option('ignore')}"
        )
