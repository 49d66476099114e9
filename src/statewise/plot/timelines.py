"""Figures along time: states, probabilities, forecasts, health and remaining life."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from statewise.data import Sequences, as_sequences
from statewise.data.ordering import run_starts
from statewise.errors import InputError
from statewise.names import Names, find_columns, listed
from statewise.plot.ruler import SHADE, Ruler
from statewise.plot.style import (
    ALARM,
    BLUE,
    INK,
    MOST_NAMED,
    WIDE,
    axes_or_new,
    colour,
    label,
    name_ticks,
    new_axes,
    state_legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from statewise.data import Data, Labels
    from statewise.emissions.base import Inputs
    from statewise.hmm import HMM
    from statewise.validation import Lengths

_PANELS = 6  # drawn unless columns are named
_PANEL_INCHES, _UNIT_INCHES = 1.5, 0.22  # the height of a column's panel, and of a unit's line
_LEAST_PAST, _PAST_PER_STEP = 50, 4  # rows shown before a forecast


def column_names(data: Sequences) -> list[str]:
    """The columns' own names, or their positions."""
    return list(data.columns or (f"column {place}" for place in range(data.values.shape[1])))


def column_place(data: Sequences, column: Any) -> int:
    """The position of a column that is given by name or position."""
    names = column_names(data)
    if isinstance(column, str):
        return names.index(find_columns([column], names)[0])
    if not isinstance(column, Integral) or not 0 <= int(column) < len(names):
        raise InputError(f"there is no column {column!r}; the columns are {listed(names)}")
    return int(column)


def states(
    model: HMM,
    X: Data,
    y: Labels | None = None,
    *,
    columns: Names = None,
    lengths: Lengths = None,
    ax: Axes | None = None,
) -> Axes | Any:
    """Draw the data, shaded by the states of its Viterbi path, with a panel for each column.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    X : array of shape (n_rows, n_columns), frame, list of them or Sequences
        The data, in any form that `HMM` takes.
    y : array of shape (n_rows,) or str, optional
        Known states, as `HMM.predict` takes them.
    columns : str, int or list of them, optional
        The columns to draw. By default the first six, or the first if `ax` is given.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if `X` holds several one after another.
    ax : matplotlib.axes.Axes, optional
        Where to draw one column. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes or list of them
        A list if several columns were drawn.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.states(model, x)
    """
    batch, names = (view := model.view()).batch(X, y, lengths), view.states
    data = batch.data
    if all(step.keeps_rows for step in view.steps):  # then show the readings as they were before the steps
        data = as_sequences(X, lengths, symbols=view.emission.takes_symbols, columns=view.columns)
    if columns is None:
        columns = range(min(data.values.shape[1], _PANELS if ax is None else 1))
    places = [
        column_place(data, each) for each in ([columns] if isinstance(columns, str | int | Integral) else columns)
    ]
    if not places or (ax is not None and len(places) > 1):
        raise InputError("name one column to draw on ax, or leave ax out and name one or more")
    height = max(WIDE[1], _PANEL_INCHES * len(places))
    panels = new_axes(len(places), (WIDE[0], height), sharex=True) if ax is None else [ax]
    ruler, path = Ruler(data.offsets, data.time), batch.path(view.parameters)[1]
    for panel, place in zip(panels, places, strict=True):
        ruler.shade(panel, path, {state: colour(state) for state in range(len(names))})
        ruler.line(panel, data.values[:, place], drawstyle="steps-post" if place in data.levels else "default")
        if place in data.levels:
            name_ticks(panel.yaxis, data.levels[place].tolist())
        panel.set_ylabel(label(column_names(data)[place]))
        ruler.finish(panel, named=panel is panels[-1])
    state_legend(panels[0], names, SHADE)
    if ax is None:
        panels[0].figure.align_ylabels(panels)
    return panels if len(panels) > 1 else panels[0]


def probabilities(
    model: HMM, X: Data, y: Labels | None = None, *, lengths: Lengths = None, ax: Axes | None = None
) -> Axes:
    """Draw the smoothed probability of each state, stacked. Beyond 4,000 rows, neighbouring rows are averaged.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    X : array of shape (n_rows, n_columns), frame, list of them or Sequences
        The data, in any form that `HMM` takes.
    y : array of shape (n_rows,) or str, optional
        Known states, as `HMM.predict` takes them.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if `X` holds several one after another.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.probabilities(model, x)
    """
    batch, names = (view := model.view()).batch(X, y, lengths), view.states
    ruler, ax = Ruler(batch.data.offsets, batch.data.time), axes_or_new(ax, WIDE)
    edges = np.append(ruler.firsts, batch.data.n_rows)
    means = np.add.reduceat(batch.smoothed(view.parameters), ruler.firsts) / np.diff(edges)[:, None]
    colours = [colour(state) for state in range(len(names))]
    ax.stackplot(ruler.edges[edges], np.vstack([means, means[-1]]).T, colors=colours, step="post", linewidth=0)
    ax.set(ylim=(0, 1), ylabel="probability")
    ruler.finish(ax)
    state_legend(ax, names)
    return ax


def forecast(
    model: HMM,
    X: Data,
    steps: int,
    *,
    column: str | int = 0,
    level: float = 0.9,
    inputs: Inputs | None = None,
    lengths: Lengths = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the end of the last sequence, then the forecast's mean and interval.

    For a model of symbols, draw each state's probability instead.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    X : array of shape (n_rows, n_columns), frame, list of them or Sequences
        The data, in any form that `HMM` takes.
    steps : int
        How many rows ahead.
    column : str or int, default 0
        The column to draw, by name or position.
    level : float, default 0.9
        The probability that the interval holds.
    inputs : array of shape (steps, n_inputs) or frame, optional
        The future inputs, for a model that has inputs.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if `X` holds several one after another.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.forecast(model, x, 10)
    """
    ahead = model.forecast(X, steps, lengths=lengths, inputs=inputs)
    ahead, future = ahead[-1] if isinstance(ahead, list) else ahead, np.arange(1, steps + 1)
    if ahead.mean is None:
        ax = axes_or_new(ax, WIDE)
        for state, chances in enumerate(ahead.probabilities.T):
            ax.plot(future, chances, color=colour(state), marker=".")
        ax.set(xlabel="rows ahead", ylabel="probability", ylim=(0, 1))
        state_legend(ax, model.states_)
        return ax
    data = model.view().batch(X, None, lengths).shown
    place, (low, high) = column_place(data, column), ahead.interval(level)
    if data.values.shape[1] != ahead.mean.shape[1]:
        raise InputError("the model forecasts only some of its columns; draw model.forecast(...) yourself")
    past, ax = data[-1][-max(_LEAST_PAST, _PAST_PER_STEP * steps) :, place], axes_or_new(ax, WIDE)
    ax.plot(np.arange(1 - len(past), 1), past, color=INK, linewidth=1, label="seen")
    ax.plot(future, ahead.mean[:, place], color=BLUE, marker=".", markersize=3, label="forecast mean")
    text, outline = f"{100 * level:g}% interval", 2 * (steps == 1)  # one step has no area to fill
    ax.fill_between(future, low[:, place], high[:, place], color=BLUE, alpha=0.2, linewidth=outline, label=text)
    ax.set(xlabel="rows ahead", ylabel=label(column_names(data)[place]))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _in_time_order(table: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """An `assess` table with each sequence's rows together and in order, and the offsets of the sequences."""
    if "sequence" not in table.columns:
        table = table.with_columns(sequence=0)
    order = [name for name in ("time", "age") if name in table.columns][:1]
    table = table.with_columns(first=pl.int_range(pl.len())).with_columns(pl.col("first").min().over("sequence"))
    table = table.sort("first", *order, maintain_order=True)
    return table.drop("first"), np.append(run_starts(table["first"].to_numpy()), len(table))


def _require(table: object, source: str, *columns: str) -> None:
    if not isinstance(table, pl.DataFrame) or not set(columns) <= set(table.columns) or not len(table):
        raise InputError(
            f"give the Polars table that {source}.assess returns, which has the columns {', '.join(columns)}"
        )


def health(assessment: pl.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a machine's health, with every alarm shaded.

    Parameters
    ----------
    assessment : polars.DataFrame
        What `Monitor.assess` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> ax = sw.plot.health(pl.DataFrame({"health": [0.9, 0.8, 0.1], "alarm": [False, False, True]}))
    """
    from matplotlib.patches import Patch

    _require(assessment, "Monitor", "health", "alarm")
    (table, offsets), ax = _in_time_order(assessment), axes_or_new(ax, WIDE)
    ruler, alarms = Ruler(offsets, table.get_column("time", default=None)), table["alarm"].fill_null(False).to_numpy()
    ruler.shade(ax, alarms.astype(int), {1: ALARM})
    ruler.line(ax, table["health"].to_numpy())
    ruler.finish(ax)
    ax.set_ylabel("health")
    ax.legend([Patch(color=ALARM, alpha=SHADE)], ["alarm"], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def remaining_life(assessment: pl.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw remaining useful life (RUL), with its interval.

    Parameters
    ----------
    assessment : polars.DataFrame
        What `Prognoser.assess` returned. With one line for each unit, the 30 most urgent units are drawn. With
        `every_row=True`, the prediction is drawn against age.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> table = pl.DataFrame({"sequence": ["a"], "age": 80, "remaining": 20.0, "low": 12.0, "high": 31.0})
    >>> ax = sw.plot.remaining_life(table)
    """
    _require(assessment, "Prognoser", "sequence", "age", "remaining", "low", "high")
    if assessment["sequence"].is_unique().all():
        urgent = assessment.sort("remaining", maintain_order=True).head(MOST_NAMED)
        ax, places = axes_or_new(ax, (WIDE[0], 1.2 + _UNIT_INCHES * len(urgent))), np.arange(len(urgent))
        ax.hlines(places, urgent["low"], urgent["high"], color=BLUE, alpha=SHADE, linewidth=6, label="interval")
        ax.plot(urgent["remaining"], places, "o", color=BLUE, label="expected")
        name_ticks(ax.yaxis, urgent["sequence"].to_list())
        ax.set(xlabel="rows left", ylabel="unit", xlim=(0, None), ylim=(len(urgent) - 0.5, -0.5))
    else:
        (table, offsets), ax = _in_time_order(assessment), axes_or_new(ax, WIDE)
        ruler = Ruler(offsets, table.get_column("time", default=table["age"]))
        ruler.band(ax, table["low"].to_numpy(), table["high"].to_numpy(), color=BLUE, alpha=0.2, label="interval")
        ruler.line(ax, table["remaining"].to_numpy(), color=BLUE, linewidth=1.5, label="expected")
        ruler.finish(ax)
        ax.set(ylabel="rows left", ylim=(0, None))
        if "time" not in table.columns and len(offsets) == 2:
            ax.set_xlabel("age in rows")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
