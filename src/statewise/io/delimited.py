"""Text whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from statewise.data.options import Dialect
from statewise.errors import InputError
from statewise.io.header import HEAD_ROWS, Header, find_header, usual_width
from statewise.io.quoting import row_lines
from statewise.io.table import Table
from statewise.limits import check_limit
from statewise.names import folded

_SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_SPACED_DECIMAL_COMMAS = re.compile(r"\s*-?\d+(,\d+)?(\s+-?\d+(,\d+)?)+\s*")


def read_delimited(content: bytes, dialect: Dialect, keys: Collection[str]) -> Table:
    """The table in UTF-8 text. Columns that are not plainly numbers come back as text, as do `keys` with decimals."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = dialect.separator or _find_separator(_head(content), dialect.decimal)
    if separator == " ":
        spaced = pl.Series([content]).cast(pl.String).str.replace_all(r"[ \t]{2,}|\t", " ")
        content = spaced.item().replace(" \n", "\n").replace("\n ", "\n").strip(" ").encode()
    # Tab- and space-separated text is often written without quoting, so that a lone quote is a character.
    literal = separator in "\t " and b'"' in content and re.search(rb'(?m)^[^"\n]*"[^"\n]*$', content)
    quote = None if literal else '"'
    rows, ends = _split(_head(content), separator, quote)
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
        table.lines = row_lines(frame, content[offset:], separator, min(width, frame.width), skipped)
    if separator == " ":
        short = frame[:, 0].is_not_null() & frame[:, -1].is_null()
        if short.any():
            raise InputError(
                f"{table.place(short.arg_max() or 0)} has fewer than the {frame.width} cells of other lines"
            )
    return table


def _head(content: bytes) -> list[str]:
    return [line.decode() for line in islice(io.BytesIO(content), HEAD_ROWS)]


def _split(lines: list[str], separator: str, quote: str | None) -> tuple[list[list[str]], list[int]]:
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


def _find_separator(lines: list[str], decimal: str | None) -> str:
    lines = [line for line in lines if line.strip()]
    if not lines:
        raise InputError("the file is empty")
    later = lines[len(lines) // 2 :]
    for separator in _SEPARATORS:
        if separator == "," and all(_SPACED_DECIMAL_COMMAS.fullmatch(line) for line in later):
            break
        rows = [_split([line], separator, '"')[0][0] for line in later if separator in line]
        bare_commas = separator == decimal and not any('"' in line for line in later)
        if len(rows) >= len(later) / 2 and usual_width(rows) > 1 and not bare_commas:
            return separator
    spaced = usual_width([line.split() for line in later]) > 1
    words = len(lines[0].split()) == 1 and not re.search(r"\d", later[-1])
    return " " if spaced and not words else "\t"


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
        rows, ends = _split(lines, separator, quote)
        for row, end in zip(rows, ends, strict=True):
            if len(row) > len(names):
                raise InputError(
                    f"line {skipped + end} has {len(row)} cells, but the table has {len(names)} columns"
                ) from error
        line = next((index + 1 for index, text in enumerate(lines) if text.count('"') % 2), None)
        place = "a line" if line is None else f"line {skipped + line}"
        raise InputError(f"{place} has a quotation mark that is out of place or never closed") from error
    frame.columns = names
    return frame
