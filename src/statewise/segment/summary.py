"""A segmenter's account of itself."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.analysis.summary import Summary, Trouble
from statewise.segment.choice import MOST_STATES
from statewise.segment.describing import Description

if TYPE_CHECKING:
    from statewise.segment.segmenter import Segmenter


def summarise(model: "Segmenter", description: Description) -> Summary:
    """The summary of `model`, on the data that `description` is of."""
    names, count, width = name_series(model.states_), len(model.states_), len(description.columns)
    shares = description.rows / description.rows.sum()
    states = {
        "state": names,
        "occupancy": shares,
        "mean_stay": pl.Series(
            description.rows / np.where(description.stays, description.stays, np.nan), nan_to_null=True
        ),
        "description": description.sentences,
    }
    profiles = {
        "state": names.gather(np.repeat(np.arange(count), width)),
        "column": pl.Series(description.columns * count, dtype=pl.String),
        "mean": pl.Series(description.means.ravel(), nan_to_null=True),
        "deviation": pl.Series(description.deviations.ravel(), nan_to_null=True),
    }
    title = f"{count} state{'s' * (count > 1)}"
    if count > 1:
        title += (
            ", told apart row by row" if model.window_ == 1 else f", told apart over windows of {model.window_:,} rows"
        )
    return Summary(
        title,
        _notes(model),
        pl.DataFrame(states),
        pl.DataFrame(profiles),
        None,
        [],
        None,
        _troubles(model, description),
    )


def _notes(model: "Segmenter") -> list[str]:
    notes = []
    if len(model.states_) == 1:
        notes.append("No lasting change stands out from the noise, drift and rhythm.")
    others = [
        f"a {word} answer with {count} states"
        for word, count in [("coarser", model.coarser_), ("finer", model.finer_)]
        if count
    ]
    if others:
        notes.append(f"The data also supports {' and '.join(others)}.")
    if model.delay_:
        notes.append(f"Live, a change shows within about {model.delay_:,} rows.")
    return notes


def _troubles(model: "Segmenter", description: Description) -> list[Trouble]:
    troubles, count = [], len(model.states_)
    if model.scorer_ is None:
        problem = f"The data shows no {count} lasting regimes, so these are a plain HMM's states, which may switch at any row."
        troubles.append(Trouble("not lasting", problem, "Leave out states to see whether any regime lasts."))
    if absent := [repr(name) for name, rows in zip(model.states_, description.rows, strict=True) if not rows]:
        troubles.append(
            Trouble(
                "empty", f"No row is in state {', '.join(absent)}.", "If this is the training data, use fewer states."
            )
        )
    if model.states is None and count == MOST_STATES:
        troubles.append(
            Trouble("capped", f"{count} states is the most that it finds unasked.", "To try more, give states.")
        )
    return troubles
