"""JSON as a table: a record on each line, a list of records, or any of the layouts that pandas writes."""

import io
import re
from collections.abc import Collection

import msgspec
import polars as pl

from statewise.io.spelling import json_with_nulls
from statewise.io.table import Table
from statewise.names import numbered

_LABEL = re.compile(r"-?\d[-+\d.:TZ ]*")  # of a row: a number or a date
_MILLISECONDS = re.compile(r"-?\d{12,13}")  # since 1970, which is how pandas writes a date


def read_json(text: bytes) -> Table:
    """The table in JSON text. Nested fields get names such as "motor.current"."""
    text = json_with_nulls(text.decode()).encode() if b"NaN" in text else text
    if re.match(rb"\[\s*\{", text):
        frame = pl.read_json(io.BytesIO(text), infer_schema_length=None)
    elif re.match(rb"\{.*\}\s*\n\s*\{", text):
        frame = pl.read_ndjson(io.BytesIO(text), infer_schema_length=None)
    else:
        frame = _frame(msgspec.json.decode(text))
    while nested := [column for column in frame if column.dtype == pl.Struct]:
        fields = nested[0].struct.unnest().select(pl.all().name.prefix(f"{nested[0].name}."))
        frame = pl.DataFrame([part for old in frame for part in (fields if old.name == nested[0].name else [old])])
    return Table(frame)


def _frame(document: list | dict, names: list[str] | None = None) -> pl.DataFrame:
    if isinstance(document, list):
        if document and isinstance(document[0], list):
            columns = list(zip(*document, strict=True))
            return pl.DataFrame(dict(zip(names or numbered(len(columns)), columns, strict=True)), strict=False)
        return pl.read_json(io.BytesIO(msgspec.json.encode(document)), infer_schema_length=None)
    if "schema" in document and "data" in document:
        return _frame(document["data"])
    if {"columns", "data"} <= set(document):
        return _indexed(_frame(document["data"], list(map(str, document["columns"]))), document.get("index", ()))
    parts = list(document.values())
    if all(isinstance(part, dict) for part in parts) and _are_labels(parts[0]):
        labels = dict.fromkeys(label for part in parts for label in part)
        cells = {name: list(map(part.get, labels)) for name, part in document.items()}
        return _indexed(pl.DataFrame(cells, strict=False), labels)
    if _are_labels(document) and not _is_column(parts[0]):
        return _indexed(_frame(parts if isinstance(parts[0], dict) else [{"value": part} for part in parts]), document)
    lists = {name: part for name, part in document.items() if _is_column(part)}
    height = max(map(len, lists.values()), default=0)
    own = pl.DataFrame({name: part for name, part in lists.items() if len(part) == height}, strict=False)
    inner = [_frame(part) for part in parts if part and isinstance(part, list | dict) and not _is_column(part)]
    return max([own if height > 1 else _frame([document]), *inner], key=len)  # the table may lie within an envelope


def _is_column(part: object) -> bool:
    return isinstance(part, list) and bool(part) and not isinstance(part[0], list | dict)


def _are_labels(keys: Collection[str]) -> bool:
    return bool(keys) and all(map(_LABEL.fullmatch, keys))


def _indexed(frame: pl.DataFrame, labels: Collection[object]) -> pl.DataFrame:
    """The frame with the labels of its rows as its time, unless they only number them."""
    index = pl.Series("index" if "time" in frame.columns else "time", list(map(str, labels)), pl.String)
    if index.str.contains(f"^{_MILLISECONDS.pattern}$").all():
        index = index.cast(pl.Int64).cast(pl.Datetime("ms")).cast(pl.Datetime("us"))
    elif index.str.contains(r"^\d+$").all():
        return frame
    return frame.insert_column(0, index) if len(index) and index.name not in frame.columns else frame
