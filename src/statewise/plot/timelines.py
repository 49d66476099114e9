"""Figures of a model's answers along the data."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.data import Sequences, as_sequences
from statewise.errors import InputError
from statewise.names import find_columns, listed
from statewise.plot.ruler import SHADE, Ruler
from statewise.plot.style import BLUE, INK, WIDE, axes_or_new, colour, label, name_ticks, new_axes, state_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANELS = 6  # drawn unless columns are named
_PANEL_INCHES = 1.5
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
    model: Any, X: Any, y: Any = None, *, columns: Any = None, lengths: Any = None, ax: Axes | None = None
) -> Any:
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
    batch, parameters, names = model._batch(X, y, lengths)
    data = as_sequences(X, lengths, symbols=parameters.emission.takes_symbols, columns=model.columns_)
    if not all(step.keeps_rows for step in model.steps_):
        data = batch.data
    if columns is None:
        columns = range(min(data.values.shape[1], _PANELS if ax is None else 1))
    places = [column_place(data, each) for each in ([columns] if isinstance(columns, str | Integral) else columns)]
    if not places or (ax is not None and len(places) > 1):
        raise InputError("name one column to draw on ax, or leave ax out and name one or more")
    height = max(WIDE[1], _PANEL_INCHES * len(places))
    panels = new_axes(len(places), (WIDE[0], height), sharex=True) if ax is None else [ax]
    ruler, path = Ruler(data.offsets, data.time), batch.path(parameters)[1]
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


def probabilities(model: Any, X: Any, y: Any = None, *, lengths: Any = None, ax: Axes | None = None) -> Axes:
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
    batch, parameters, names = model._batch(X, y, lengths)
    ruler, ax = Ruler(batch.data.offsets, batch.data.time), axes_or_new(ax, WIDE)
    edges = np.append(ruler.firsts, batch.data.n_rows)
    means = np.add.reduceat(batch.smoothed(parameters), ruler.firsts) / np.diff(edges)[:, None]
    colours = [colour(state) for state in range(len(names))]
    ax.stackplot(ruler.edges[edges], np.vstack([means, means[-1]]).T, colors=colours, step="post", linewidth=0)
    ax.set(ylim=(0, 1), ylabel="probability")
    ruler.finish(ax)
    state_legend(ax, names)
    return ax


def forecast(
    model: Any,
    X: Any,
    steps: int,
    *,
    column: str | int = 0,
    level: float = 0.9,
    inputs: Any = None,
    lengths: Any = None,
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
    data = model._batch(X, None, lengths)[0].shown
    place, (low, high) = column_place(data, column), ahead.interval(level)
    if data.values.shape[1] != ahead.mean.shape[1]:
        raise InputError("the model forecasts only some of its columns; draw model.forecast(...) yourself")
    past, ax = data[-1][-max(_LEAST_PAST, _PAST_PER_STEP * steps) :, place], axes_or_new(ax, WIDE)
    ax.plot(np.arange(1 - len(past), 1), past, color=INK, linewidth=1, label="seen")
    ax.plot(future, ahead.mean[:, place], color=BLUE, marker=".", markersize=3, label="forecast mean")
    band: dict[str, Any] = {
        "color": BLUE,
        "alpha": 0.2,
        "linewidth": 2 * (steps == 1),
        "label": f"{100 * level:g}% interval",
    }
    ax.fill_between(future, low[:, place], high[:, place], **band)
    ax.set(xlabel="rows ahead", ylabel=label(column_names(data)[place]))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
