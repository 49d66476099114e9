"""Colours, axes and labels that every figure shares."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours for colour-blind readers, then three of Paul Tol's. Later states reuse them.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#332288", "#882255", "#999933")
BLUE, ALARM, INK, GREY = PALETTE[0], PALETTE[5], "#1F2933", "#8A949E"
MOST_NAMED = 30  # in a legend or along an axis
WIDE, SQUARE = (10.0, 3.2), (6.0, 4.0)  # inches
_LONGEST_LABEL = 40
# Controls, what reverses the direction of text, and what UTF-8 or SVG cannot hold.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def colour(state: int) -> str:
    """The colour of a state, by its place in `states_`."""
    return PALETTE[state % len(PALETTE)]


def visible(name: Any) -> str:
    """A name with its control characters spelled out."""
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), str(name))


def label(name: Any) -> str:
    """A user's name as Matplotlib text that is not read as mathematics."""
    text = visible(name)
    return (text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def new_axes(count: int, size: tuple[float, float], **layout: Any) -> list[Axes]:
    """A new figure's axes, one above the other unless `layout` says otherwise."""
    from matplotlib import pyplot

    grid = pyplot.subplots(**{"nrows": count, **layout}, figsize=size, layout="constrained", squeeze=False)[1]
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return list(grid.flat)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = SQUARE) -> Axes:
    """The user's axes, or those of a new figure."""
    return new_axes(1, size)[0] if ax is None else ax


def state_legend(ax: Axes, states: Sequence[Any], alpha: float = 1.0) -> None:
    """Name the colours, beside the axes."""
    from matplotlib.patches import Patch

    patches = [Patch(color=colour(place), alpha=alpha, linewidth=0) for place in range(min(len(states), MOST_NAMED))]
    names = [label(name) for name in states[:MOST_NAMED]]
    columns = 1 + (len(names) - 1) // len(PALETTE)
    ax.legend(patches, names, title="state", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=columns)


def name_ticks(axis: Any, names: Sequence[Any], **text: Any) -> None:
    """Put names at 0, 1, 2 and so on, leaving some out if they would collide."""
    every = 1 + (len(names) - 1) // MOST_NAMED
    axis.set_ticks(range(0, len(names), every), [label(name) for name in names[::every]], **text)
