"""Figures of a machine's health and remaining life."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.errors import InputError
from statewise.plot.ruler import SHADE, Ruler, run_starts
from statewise.plot.style import ALARM, BLUE, MOST_NAMED, WIDE, axes_or_new, name_ticks

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

_UNIT_INCHES = 0.22


def in_time_order(table: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """An `assess` table with each sequence's rows together and in order, and the offsets of the sequences."""
    import polars as pl

    if "sequence" not in table.columns:
        table = table.with_columns(sequence=0)
    order = [name for name in ("time", "age") if name in table.columns][:1]
    table = table.with_columns(first=pl.int_range(pl.len())).with_columns(pl.col("first").min().over("sequence"))
    table = table.sort("first", *order, maintain_order=True)
    return table.drop("first"), np.append(run_starts(table["first"].to_numpy()), len(table))


def _require(table: Any, source: str, *columns: str) -> None:
    import polars as pl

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
    (table, offsets), ax = in_time_order(assessment), axes_or_new(ax, WIDE)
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
        (table, offsets), ax = in_time_order(assessment), axes_or_new(ax, WIDE)
        ruler = Ruler(offsets, table.get_column("time", default=table["age"]))
        ruler.band(ax, table["low"].to_numpy(), table["high"].to_numpy(), color=BLUE, alpha=0.2, label="interval")
        ruler.line(ax, table["remaining"].to_numpy(), color=BLUE, linewidth=1.5, label="expected")
        ruler.finish(ax)
        ax.set(ylabel="rows left", ylim=(0, None))
        if "time" not in table.columns and len(offsets) == 2:
            ax.set_xlabel("age in rows")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
