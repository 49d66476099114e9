"""What the library says of a fitted model, as parts of a result."""

from typing import Any

import polars as pl

from statewise.cli.options.output import Part
from statewise.data import Sequences
from statewise.results.segments import name_series


def account_of(model: Any, data: Sequences | None) -> list[Part]:
    return []


def segments_of(model: Any, data: Sequences, labels: str | None) -> Part:
    """The stays of the most likely path. People see them in the file's own time where it has one."""
    table = model.segments(data, labels)
    shown = ["start_time", "end_time", "elapsed"] if "elapsed" in table.columns else ["start", "end", "duration"]
    several = table["sequence"].n_unique() > 1
    readable = table.select(*["sequence"] * several, "state", *shown, "confidence")
    return Part("segments", table, f"Segments ({table.height:,})", readable)


def transitions_of(model: Any) -> Part:
    """The probability of each next state."""
    columns = [pl.Series(f"to {state}", to) for state, to in zip(model.states_, model.transitions_.T, strict=True)]
    return Part("transitions", pl.DataFrame([name_series(model.states_).alias("from"), *columns]), "Transitions")
