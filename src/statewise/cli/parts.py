"""The pieces that a command's result is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import polars as pl


class Part(NamedTuple):
    """One piece of a result: a table, or sentences."""

    name: str  # its key in JSON
    content: pl.DataFrame | list[str]
    heading: str = ""
    readable: pl.DataFrame | None = None  # another form of the table, for people
