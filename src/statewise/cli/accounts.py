"""Descriptions of a fitted model, as parts of a result."""

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.analysis.summary import Summary
from statewise.cli.messages import remedy_with_flags
from statewise.cli.parts import Part
from statewise.cli.rows import modelled_columns, side_by_side
from statewise.cli.tables import rounded
from statewise.data import Sequences
from statewise.emissions import HasSymbols
from statewise.hmm import HMM
from statewise.metrics.profiles import column_profiles, stay_table
from statewise.prepare.recipes import as_modelled
from statewise.segment import Segmenter


def account_of(
    model: HMM | Segmenter, summary: Summary, data: Sequences | None = None, segments: Part | None = None
) -> list[Part]:
    """The model in words, its states, their profiles and what to doubt.

    With `data` and its `segments`, states are described by their rows, in the units of the file. Without, by the model.
    """
    if data is None or segments is None:
        states = _states(summary.states.rename({"occupancy": "share"}))
        figures = summary.profiles
        if isinstance(model, HMM) and isinstance(model.emission_, HasSymbols):
            figures = pl.DataFrame() if summary.symbols is None else summary.symbols.drop("column")
        profiles = Part("profiles", figures, "Profiles" + ", after the preparing steps" * bool(model.steps_))
    else:
        table = pl.DataFrame(segments.content)
        described = summary.states.select(pl.selectors.by_name("description", require_all=False))
        states = _states(stay_table(name_series(model.states_), table).hstack(described.get_columns()))
        profiles = _profiles(model, as_modelled(model.steps_, data), table)
    doubts = [f"{trouble.problem} {remedy_with_flags(trouble.remedy)}" for trouble in summary.troubles]
    if model.states is None and len(model.states_) == 1:
        plain = ", or set --lags 0, since lags can explain away a change of level" * (
            isinstance(model, HMM) and model.emission_.history > 0
        )
        doubts.insert(0, f"One state explains the data best. To divide it anyway, give a number with --states{plain}.")
    return [Part("model", [f"{summary.title}.", *summary.notes]), states, profiles, Part("doubts", doubts, "To doubt")]


def segments_of(model: HMM | Segmenter, data: Sequences, labels: str | None) -> Part:
    """The segments of the Viterbi path. People see them in the file's own time where it has one."""
    table = model.segments(data, labels)
    shown = ["start_time", "end_time", "elapsed"] if "elapsed" in table.columns else ["start", "end", "duration"]
    several = table["sequence"].n_unique() > 1
    readable = table.select(*["sequence"] * several, "state", *shown, "confidence")
    return Part("segments", table, f"Segments ({table.height:,})", readable)


def parameters_of(summary: Summary, profiles: Part) -> list[Part]:
    """The transitions, the coefficients and the symbols of a model that has them, unless its `profiles` show them."""
    shown = isinstance(profiles.content, pl.DataFrame) and "symbol" in profiles.content.columns
    symbols = None if shown else summary.symbols
    tables = {"transitions": summary.transitions, "coefficients": summary.coefficients, "symbols": symbols}
    return [Part(name, table, name.capitalize()) for name, table in tables.items() if table is not None]


def _states(table: pl.DataFrame) -> Part:
    percentages = pl.format("{}%", (100 * pl.col("share")).round(1))
    readable = table.with_columns(share=percentages)
    if "typical_time" in table.columns:
        readable = readable.drop("typical_rows").rename({"typical_time": "typical_stay"})
    return Part("states", table, "States", readable)


def _profiles(model: HMM | Segmenter, data: Sequences, segments: pl.DataFrame) -> Part:
    states = name_series(model.states_).alias("state")
    names = data.columns or modelled_columns(model, data.values.shape[1])
    profiles = list(zip(names, column_profiles(states, segments, data), strict=True))
    tables = [states.to_frame().with_columns(column=pl.lit(name)).hstack(found) for name, found in profiles]
    readable = [
        (found["commonest"] if "commonest" in found else _spread(found)).alias(name) for name, found in profiles
    ]
    heading = "Profiles" if data.levels else "Profiles (mean ± deviation)"
    return Part("profiles", pl.concat(tables, how="diagonal"), heading, side_by_side([states, *readable]))


def _spread(figures: pl.DataFrame) -> pl.Series:
    """Means ± deviations, with the decimals that the deviations call for."""
    spreads = figures["deviation"].filter(figures["deviation"] > 0).to_numpy()
    texts = (rounded(column, float(np.median(spreads)) if len(spreads) else None).fill_null("") for column in figures)
    means, deviations = (text.str.pad_start(int(text.str.len_chars().to_numpy().max())) for text in texts)
    return (means + " ± " + deviations).zip_with(figures["deviation"].is_not_null(), means)
