"""Results as text for people. Columns are laid out by Polars, since a table may have millions of rows."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, TextIO

import polars as pl
from rich.cells import cell_len

from statewise.cli.messages import CONTROLS, printable
from statewise.cli.parts import Part

ROWS_AT_ONCE = 100_000
_MOST_ROWS_ON_A_TERMINAL = 60
_ROWS_AT_EACH_END = 12  # of a longer table
_FIGURES = 4  # significant digits of a number with an exponent
_MOST_DECIMALS, _LARGEST_PLAIN = 8, 1e15  # beyond these, numbers get an exponent
_MOMENTS, _MIDNIGHT = ("time", "start_time", "end_time"), datetime(2000, 1, 1)
_TIMES = (*_MOMENTS, "elapsed", "typical_stay")  # rounding would make neighbours look alike
_FIGURE = r"^ *(-?[0-9][-0-9.e]*( ± .*|%)?)?$"  # text that lines up as numbers do
_GUTTER = "  "


class _Column(NamedTuple):
    """A name and cells, all of one width."""

    name: str
    cells: pl.Series


def lay_out(parts: Sequence[Part]) -> Iterator[str]:
    """The parts in full, in blocks of whole lines."""
    for place, (heading, content) in enumerate(_readable(parts)):
        yield ("\n" if place else "") + (heading and f"{heading}\n")
        if isinstance(content, list):
            yield "".join(f"{line}\n" for line in content)
            continue
        columns = [_column(column) for column in content]
        yield _header(columns) + "\n"
        for first in range(0, content.height, ROWS_AT_ONCE):
            yield _lines(columns, slice(first, first + ROWS_AT_ONCE)) + "\n"


def print_on_terminal(parts: Sequence[Part], terminal: TextIO) -> None:
    """The parts with bold headings, long tables shortened, and wide ones cut into blocks that fit."""
    from rich.console import Console
    from rich.text import Text

    console = Console(file=terminal)
    for heading, content in _readable(parts):
        console.print(Text(f"\n{heading}" if heading else "", "bold"))
        if isinstance(content, list):
            console.print(*map(Text, content), sep="\n")
            continue
        hidden = content.height - 2 * _ROWS_AT_EACH_END if content.height > _MOST_ROWS_ON_A_TERMINAL else 0
        if hidden:
            content = pl.concat([content.head(_ROWS_AT_EACH_END), content.tail(_ROWS_AT_EACH_END)])
        for place, block in enumerate(_blocks([_column(column) for column in content], console.width)):
            console.print(Text(("\n" if place else "") + _header(block), "cyan"), soft_wrap=True)
            lines = [Text(line) for line in _lines(block, slice(None)).split("\n")]
            if hidden:
                lines.insert(_ROWS_AT_EACH_END, Text(f"... {hidden:,} more rows; -o FILE.csv saves them all", "dim"))
            console.print(*lines, sep="\n", soft_wrap=True)


def printable_cells(text: pl.Series) -> pl.Series:
    """`printable` for a column."""
    unsafe = text.filter(text.str.contains(CONTROLS)).unique().to_list()
    return text.replace(unsafe, list(map(printable, unsafe))) if unsafe else text


def as_text(column: pl.Series) -> pl.Series:
    """Cells as a person would write them."""
    if column.dtype == pl.Duration and column.name in _MOMENTS:  # a clock without dates counts from its first midnight
        days = column.dt.total_days()
        clock = (column + _MIDNIGHT).dt.to_string("%H:%M:%S%.f")
        text = clock.zip_with(days == 0, days.cast(pl.String) + "d " + clock)
    elif column.dtype == pl.Duration:
        text = column.dt.to_string("polars")
    elif column.dtype == pl.Datetime:
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    elif column.dtype.is_float():
        column = column.fill_nan(None)
        text = column.round_sig_figs(15).round(9).cast(pl.String) if column.name in _TIMES else rounded(column)
    else:
        text = printable_cells(column.cast(pl.String))
    return text.fill_null("")


def rounded(numbers: pl.Series, spread: float | None = None) -> pl.Series:
    """Numbers as text with one count of decimals: enough for the smaller of them, or for two digits of their `spread`."""
    sizes = numbers.filter(numbers.is_finite() & (numbers != 0)).abs().to_numpy()
    largest = sizes.max(initial=0) or 1
    if spread is None:
        smallest = max(sizes.min(initial=largest), largest / 10 if largest <= 1 else largest / 100)
        decimals = max(2 - math.floor(math.log10(smallest)), 2)
    else:
        decimals = max(1 - math.floor(math.log10(spread)), 0)
    if decimals > _MOST_DECIMALS or largest > _LARGEST_PLAIN:
        return numbers.round_sig_figs(_FIGURES).cast(pl.String)
    fixed = numbers.round(decimals).cast(pl.Decimal(38, decimals), strict=False).cast(pl.String)
    return fixed.fill_null(numbers.cast(pl.String))


def _readable(parts: Sequence[Part]) -> Iterator[tuple[str, pl.DataFrame | list[str]]]:
    for part in parts:
        content = part.content if part.readable is None else part.readable
        if len(content):
            yield printable(part.heading), list(map(printable, content)) if isinstance(content, list) else content


def _column(column: pl.Series) -> _Column:
    name, text = printable(column.name), as_text(column)
    to_the_right = column.dtype.is_numeric() or column.dtype == pl.Duration or text.str.contains(_FIGURE).all()
    widths = text.str.len_chars().cast(pl.Int64)
    if foreign := text.filter(text.str.len_bytes() != widths).unique().to_list():  # may be two cells wide, or none
        widths = text.replace_strict(foreign, list(map(cell_len, foreign)), default=widths, return_dtype=pl.Int64)
    width = max(cell_len(name), int(widths.to_numpy().max()))
    lengths, spaces = text.str.len_chars() + (width - widths), " " * (width - cell_len(name))
    if to_the_right:
        return _Column(spaces + name, text.str.pad_start(lengths))
    return _Column(name + spaces, text.str.pad_end(lengths))


def _blocks(columns: list[_Column], width: int) -> list[list[_Column]]:
    """Groups of columns that fit the width. Each begins with the first column, which names the rows."""
    blocks = [columns[:2]]
    for column in columns[2:]:
        if cell_len(_GUTTER.join(each.name for each in [*blocks[-1], column])) > width:
            blocks.append([columns[0]])
        blocks[-1].append(column)
    return blocks


def _header(columns: list[_Column]) -> str:
    return _GUTTER.join(column.name for column in columns).rstrip()


def _lines(columns: list[_Column], rows: slice) -> str:
    lines = pl.concat_str([pl.lit(column.cells[rows]) for column in columns], separator=_GUTTER)
    return str(pl.select(lines.str.strip_chars_end().str.join("\n")).item())
