"""Results as bytes for other programs."""

import io
from collections.abc import Iterator, Sequence

import msgspec
import polars as pl
import polars.selectors as cs

from statewise.cli.messages import inert_json
from statewise.cli.parts import Part
from statewise.cli.tables import ROWS_AT_ONCE, lay_out, printable_cells

_DATE_AND_TIME = "%Y-%m-%dT%H:%M:%S%.f"
# A spreadsheet runs a cell that begins like a formula, and in some countries a cell also begins after a semicolon.
_FORMULA = r'(^|;)([\s"]*[=+\-@＝＋－＠])'
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def export(parts: Sequence[Part], format: str) -> Iterator[bytes]:
    """The bytes of a result. Only a table and JSON hold more than one part."""
    table = parts[0].content
    if format == "table":
        yield from (block.encode() for block in lay_out(parts))
    elif format == "json":
        fields = {part.name: msgspec.Raw(_json(part.content)) for part in parts}
        yield inert_json(msgspec.json.encode(fields if len(parts) > 1 else fields[parts[0].name]).decode()) + b"\n"
    elif format == "parquet":
        pl.DataFrame(table).write_parquet(content := io.BytesIO())
        yield content.getvalue()
    elif format == "jsonl":
        yield from map(json_lines, pl.DataFrame(table).iter_slices(ROWS_AT_ONCE))
    else:
        yield from _delimited(pl.DataFrame(table), "\t" if format == "tsv" else ",")


def json_lines(table: pl.DataFrame) -> bytes:
    """A JSON object for each row."""
    return inert_json(_plain_times(table).write_ndjson())


def _json(content: pl.DataFrame | list[str]) -> bytes:
    return msgspec.json.encode(content) if isinstance(content, list) else _plain_times(content).write_json().encode()


def _plain_times(table: pl.DataFrame) -> pl.DataFrame:
    """Lengths of time as seconds, and dates as ISO 8601."""
    if not any(dtype.is_temporal() for dtype in table.dtypes):
        return table
    return table.with_columns(
        cs.duration().dt.total_microseconds() / 1e6,
        cs.datetime(time_zone=None).dt.to_string(_DATE_AND_TIME),
        cs.datetime(time_zone="*").dt.to_string(_DATE_AND_TIME + "%:z"),
    )


def _delimited(table: pl.DataFrame, separator: str) -> Iterator[bytes]:
    names = _inert(pl.Series(table.columns))
    yield names.to_frame().transpose().write_csv(include_header=False, separator=separator).encode()
    for rows in table.iter_slices(ROWS_AT_ONCE):
        rows = pl.DataFrame([_inert(column) if column.dtype == pl.String else column for column in rows])
        yield _plain_times(rows).fill_nan(None).write_csv(include_header=False, separator=separator).encode()


def _inert(text: pl.Series) -> pl.Series:
    """Cells that a spreadsheet shows rather than runs. Text that spells a number is harmless."""
    text = printable_cells(text)
    return text.zip_with(text.str.contains(_NUMBER).fill_null(True), text.str.replace_all(_FORMULA, "$1'$2"))
