"""What the library says of a fitted model, as parts of a result."""

import re
from typing import Any

import numpy as np
import polars as pl

from statewise.cli.options.output import Part
from statewise.cli.rows import as_modelled, modelled_columns, side_by_side, symbol_names
from statewise.cli.tables import rounded
from statewise.data import Sequences
from statewise.emissions import Categorical
from statewise.results.segments import name_series

_SYMBOLS_SHOWN = 8  # for each state
_FLAGS = {"max_iter": "--max-iter", "n_init": "--starts", "with stays": "with --stays", "a prepare step": "--prepare"}


def account_of(model: Any, summary: Any, data: Sequences | None = None, segments: Part | None = None) -> list[Part]:
    """The model in words, its states, their profiles and what to doubt.

    With `data` and its `segments`, states are described by their rows, in the units of the file. Without, by the model.
    """
    if data is None or segments is None:
        states = _states(summary.states.rename({"occupancy": "share"}))
        figures = _likeliest_symbols(model) if isinstance(model.emission_, Categorical) else summary.profiles
        profiles = Part("profiles", figures, "Profiles" + ", after the preparing steps" * bool(model.steps_))
    else:
        table = pl.DataFrame(segments.content)
        states, profiles = _states(_stays(model, table)), _profiles(model, as_modelled(model, data), table)
    doubts = [f"{trouble.problem} {_with_flags(trouble.remedy)}" for trouble in summary.troubles]
    return [Part("model", [f"{summary.title}.", *summary.notes]), states, profiles, Part("doubts", doubts, "To doubt")]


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
    table = side_by_side([name_series(model.states_).alias("from"), *columns])
    return Part("transitions", table, "Transitions")


def _with_flags(remedy: str) -> str:
    return re.sub("|".join(_FLAGS), lambda found: _FLAGS[found[0]], remedy)


def _states(table: pl.DataFrame) -> Part:
    percentages = pl.format("{}%", (100 * pl.col("share")).round(1))
    readable = table.with_columns(share=percentages)
    if "typical_time" in table.columns:
        readable = readable.drop("typical_rows").rename({"typical_time": "typical_stay"})
    return Part("states", table, "States", readable)


def _stays(model: Any, segments: pl.DataFrame) -> pl.DataFrame:
    """Each state's share of the rows, its number of segments, and the middle one's length."""
    middle = pl.col("duration").len() // 2
    typical = {"typical_rows": "duration", "typical_time": "elapsed"}
    found = segments.group_by("state").agg(
        share=pl.col("duration").sum() / segments["duration"].sum(),
        segments=pl.len(),
        **{name: pl.col(of).sort().get(middle) for name, of in typical.items() if of in segments.columns},
    )
    every = name_series(model.states_).to_frame("state").join(found, "state", "left", maintain_order="left")
    return every.with_columns(pl.col("share", "segments").fill_null(0))


def _profiles(model: Any, data: Sequences, segments: pl.DataFrame) -> Part:
    """Each column's mean and deviation over each state's rows, or for words the commonest."""
    states = name_series(model.states_).alias("state")
    path = np.repeat(segments["state"].replace_strict(states, range(len(states))).to_numpy(), segments["duration"])
    real = slice(None) if data.positions is None else data.positions >= 0
    names = list(data.columns or modelled_columns(model, data.values.shape[1]))
    cell, tables, readable = pl.col("cell"), [], [states]
    for place, name in enumerate(names):
        groups = pl.DataFrame({"path": path, "cell": data.values[real, place]}, nan_to_null=True).group_by("path")
        if place in data.levels:
            words = pl.lit(pl.Series(data.levels[place].tolist()))
            found = groups.agg(code=cell.drop_nulls().mode().min().cast(pl.Int64))
            found = found.select("path", commonest=words.gather("code"))
        else:
            found = groups.agg(mean=cell.mean(), deviation=cell.std())
        found = (
            pl.DataFrame({"path": range(len(states))}).join(found, "path", "left", maintain_order="left").drop("path")
        )
        tables.append(pl.DataFrame([states]).with_columns(column=pl.lit(name)).hstack(found))
        readable.append((found["commonest"] if place in data.levels else _spread(found)).alias(name))
    heading = "Profiles" if data.levels else "Profiles (mean ± deviation)"
    return Part("profiles", pl.concat(tables, how="diagonal"), heading, side_by_side(readable))


def _likeliest_symbols(model: Any) -> pl.DataFrame:
    symbols = symbol_names(model)
    chances = model.emission_.probabilities[..., : len(symbols)]
    if chances.ndim > 2:  # they depend on the symbol before
        return pl.DataFrame()
    top = np.argsort(-chances, axis=1, kind="stable")[:, :_SYMBOLS_SHOWN]
    return pl.DataFrame(
        {
            "state": name_series(model.states_).gather(np.repeat(model.chain_.owners, top.shape[1])),
            "symbol": symbols.gather(top.ravel()),
            "probability": np.take_along_axis(chances, top, axis=1).ravel(),
        }
    )


def _spread(figures: pl.DataFrame) -> pl.Series:
    """Means ± deviations, with the decimals that the deviations call for."""
    spreads = figures["deviation"].filter(figures["deviation"] > 0).to_numpy()
    texts = (rounded(column, float(np.median(spreads)) if len(spreads) else None).fill_null("") for column in figures)
    means, deviations = (text.str.pad_start(int(text.str.len_chars().to_numpy().max())) for text in texts)
    return (means + " ± " + deviations).zip_with(figures["deviation"].is_not_null(), means)
