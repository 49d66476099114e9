"""Quoted cells that span lines, and stray quotation marks that would make one cell out of several."""

import numpy as np
import polars as pl

from statewise.errors import InputError

_FIGURES = r'"?[-+]?[0-9][-+0-9.,:/ TZ]*"?'  # a cell with a number, a date or a time
_ADVICE = "if it is a ditto mark, write the value out, and otherwise remove it"


def row_lines(frame: pl.DataFrame, body: bytes, separator: str, width: int, skipped: int) -> np.ndarray:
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
