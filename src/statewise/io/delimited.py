"""Text whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import io
import re
from collections.abc import Collection
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.io.header import HEAD_ROWS, Header, find_header, find_separator, split_rows
from statewise.io.options import Dialect, option
from statewise.io.table import Table
from statewise.limits import check_limit
from statewise.names import folded

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_FIGURES = r'"?[-+]?[0-9][-+0-9.,:/ TZ]*"?'  # a cell with a number, a date or a time
_ADVICE = "if it is a ditto mark, write the value out, and otherwise remove it"


def read_delimited(content: bytes, dialect: Dialect, keys: Collection[str]) -> Table:
    """The table in UTF-8 text. Columns that are not plainly numbers come back as text, as do `keys` with decimals."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = dialect.separator or find_separator(
        _head(content, dialect)[max(dialect.header or 0, 1) - 1 :] or _head(content, dialect), dialect.decimal
    )
    if separator == " ":
        spaced = pl.Series([content]).cast(pl.String).str.replace_all(r"[ \t]{2,}|\t", " ")
        content = spaced.item().replace(" \n", "\n").replace("\n ", "\n").strip(" ").encode()
    # Tab- and space-separated text is often written without quoting, so that a lone quote is a character.
    literal = separator in "\t " and b'"' in content and re.search(rb'(?m)^[^"\n]*"[^"\n]*$', content)
    quote = None if literal else '"'
    rows, ends = split_rows(_head(content, dialect), separator, quote)
    check_limit("columns", max(map(len, rows), default=0))
    header = find_header(rows, dialect, row_names=separator == " ")
    skipped = ends[header.first_row - 1] if header.first_row else 0
    if len(header.names) == 1 and quote:
        content = re.sub(rb'(?m)^""$', b"NA", content)  # a missing cell, which is not an empty line
    offset = sum(map(len, islice(io.BytesIO(content), skipped)))
    plain = _plain_columns(rows[header.first_row :], header) if dialect.decimal != "," else {}
    plain = {name: dtype for name, dtype in plain.items() if dtype.is_integer() or folded(name) not in keys}
    frame = _read_body(memoryview(content)[offset:], header.names, plain, separator, quote, skipped)
    table = Table(frame, np.arange(skipped + 1, skipped + 1 + frame.height), notes=header.notes)
    if quote and content.find(b'"', offset) >= 0:
        width = len(rows[header.first_row - 1]) if header.named else frame.width  # joined rows can widen a short table
        table.lines = _row_lines(frame, content[offset:], separator, min(width, frame.width), skipped)
    if separator == " ":
        short = frame[:, 0].is_not_null() & frame[:, -1].is_null()
        if short.any():
            raise InputError(
                f"{table.place(short.arg_max() or 0)} has fewer than the {frame.width} cells of other lines"
            )
    return table


def _head(content: bytes, dialect: Dialect) -> list[str]:
    return [line.decode() for line in islice(io.BytesIO(content), HEAD_ROWS + (dialect.header or 0))]


def _plain_columns(rows: list[list[str]], header: Header) -> dict[str, pl.DataType]:
    """The types of the columns that start with plain numbers, which Polars can parse as it reads."""
    if any("," in cell for row in rows for cell in row):
        return {}
    types: dict[str, pl.DataType] = {}
    for name, cells in zip(header.names, zip_longest(*rows, fillvalue=""), strict=False):
        if any(cells) and all(map(_PLAIN_NUMBER.fullmatch, filter(None, cells))):
            types[name] = pl.Float64() if re.search("[.eE]", "".join(cells)) else pl.Int64()
    return types


def _read_body(
    body: memoryview, names: list[str], plain: dict[str, pl.DataType], separator: str, quote: str | None, skipped: int
) -> pl.DataFrame:
    # A header of our own fixes the width, whatever the first row has.
    source = separator.join(f"c{index}" for index in range(len(names))).encode() + b"\n" + body
    schema = {f"c{index}": plain.get(name, pl.String()) for index, name in enumerate(names)}
    try:
        frame = pl.read_csv(source, schema=schema, separator=separator, quote_char=quote)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if plain:
            return _read_body(body, names, {}, separator, quote, skipped)
        lines = str(body, "utf-8").split("\n")
        rows, ends = split_rows(lines, separator, quote)
        for row, end in zip(rows, ends, strict=True):
            if len(row) > len(names):
                raise InputError(
                    f"line {skipped + end} has {len(row)} cells, but the table has {len(names)} columns: correct it or, "
                    f"if the table begins further down, give the line of its names with {option('header')}"
                ) from error
        line = next((index + 1 for index, text in enumerate(lines) if text.count('"') % 2), None)
        place = "a line" if line is None else f"line {skipped + line}"
        raise InputError(f"{place} has a quotation mark that is out of place or never closed") from error
    frame.columns = names
    return frame


def _row_lines(frame: pl.DataFrame, body: bytes, separator: str, width: int, skipped: int) -> np.ndarray:
    """The line, from 1, on which each row begins. `frame` was read from `body`, which follows `skipped` lines."""
    texts, breaks = frame.select(pl.col(pl.String)), np.zeros(frame.height, np.int64)
    if body.count(b"\n") + (not body.endswith(b"\n")) > frame.height:
        for column in texts:
            breaks += column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
    firsts, doubtful = np.arange(frame.height) + np.cumsum(breaks) - breaks, breaks > 0
    if (is_short := frame[:, -1].is_null()).any():
        for column in texts:
            doubtful |= (is_short & column.str.contains(separator, literal=True).fill_null(False)).to_numpy()
    if doubtful.any():
        _refuse_stray_marks(body, firsts[doubtful], (firsts + breaks)[doubtful], separator, width, skipped)
    return firsts + skipped + 1


def _refuse_stray_marks(
    body: bytes, firsts: np.ndarray, lasts: np.ndarray, separator: str, width: int, skipped: int
) -> None:
    """A mark is stray if it stands alone in a cell or hides figures, on lines that are whole rows without it."""
    lines = pl.Series([body]).cast(pl.String).str.split("\n")[0]
    rows = pl.DataFrame({"first": lines.gather(firsts), "last": lines.gather(lasts), "spans": lasts > firsts})
    ends, between = pl.col("first", "last"), pl.escape_regex(separator)

    def in_both(pattern: str) -> pl.Expr:
        return pl.all_horizontal(ends.str.contains(pattern))

    cells = ends.str.count_matches(between) + 1
    is_ditto = in_both(f'(^|{between})" *({between}|$)')
    are_alike = in_both(f"^{_FIGURES}{between}") | in_both(f"{between}{_FIGURES}$")
    hides_figures = in_both(f'(^|{between})"([^"]|"")*{between}{_FIGURES}{between}[^"]*"')
    joins_rows = pl.all_horizontal(cells >= width) & (is_ditto | are_alike)
    joins_cells = pl.all_horizontal(cells == width) & (is_ditto | hides_figures)
    stray = rows.select(pl.when("spans").then(joins_rows).otherwise(joins_cells)).to_series()
    if stray.any():
        row = stray.arg_max() or 0
        begin, end = firsts[row] + skipped + 1, lasts[row] + skipped + 1
        joined = "several cells" if begin == end else f"the rows on lines {begin} to {end}"
        raise InputError(f"line {begin} has a quotation mark that would make one cell of {joined}: {_ADVICE}")
