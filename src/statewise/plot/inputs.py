"""How an input changes the transitions, and with them the share of time in each state."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from statewise.plot.style import axes_or_new, colour, label, state_legend
from statewise.validation import require_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from statewise.data import Data
    from statewise.hmm import HMM
    from statewise.validation import Lengths

_POINTS = 50
_AXIS_LABELS = {"stationary": "long-run share of the rows", "transitions": "probability", "mean_stay": "mean stay"}


def effects(
    model: HMM,
    X: Data,
    column: str | int,
    what: str = "stationary",
    *,
    level: float = 0.95,
    lengths: Lengths = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw occupancy, transitions or dwell times against an input, with confidence bands. Others stay at their centre.

    Parameters
    ----------
    model : HMM
        A model whose transitions have inputs.
    X : array, frame, Sequences, or a list of sequences
        The data that it was fitted to, which also sets the input's range.
    column : str or int
        The input, as the model's `inputs` names it.
    what : {"stationary", "transitions", "mean_stay"}
        The share of each state if the input kept its value, the probability of each change of state, or the dwell time.
    level : float, default 0.95
        Of the bands.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` stacks several.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = np.column_stack([np.repeat([0.0, 5] * 10, 10) + rng.normal(size=200), rng.normal(size=200)])
    >>> ax = sw.plot.effects(sw.HMM(2, inputs=1, n_init=1).fit(x), x, 1)
    """
    require_choice("what", what, _AXIS_LABELS)
    data = model.view().sequences(X, lengths)
    own = data.select(column) if isinstance(column, str) else data.columns_at([column % data.n_columns])
    values = own.levels[0] if own.levels else np.linspace(np.nanmin(own.values), np.nanmax(own.values), _POINTS)
    table = model.estimates(X, level, lengths=lengths, at={column: values}).filter(parameter=what)
    ax, places = axes_or_new(ax), list(map(label, values)) if own.levels else values
    curves = [
        (state, term, curve)
        for (state, term), curve in table.group_by("state", "term", maintain_order=True)
        if term != f"to {state}"
    ]
    for place, (state, term, curve) in enumerate(curves):
        estimate, low, high = curve.select("estimate", "low", "high").to_numpy().T
        name, ink = f"{label(state)} {label(term)}" if term else None, colour(place)
        if own.levels:
            ax.errorbar(places, estimate, [estimate - low, high - estimate], fmt="o", color=ink, label=name, capsize=3)
        else:
            ax.plot(places, estimate, color=ink, label=name)
            ax.fill_between(places, low, high, color=ink, alpha=0.2, linewidth=0)
    ax.set(xlabel=label(column), ylabel=_AXIS_LABELS[what], yscale="log" if what == "mean_stay" else "linear")
    if what == "transitions":
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:
        state_legend(ax, model.states_)
    return ax
