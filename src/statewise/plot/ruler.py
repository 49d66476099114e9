"""The horizontal axis of a timeline, and how long series are thinned along it without losing a spike or a segment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from statewise.data.ordering import run_starts
from statewise.plot.style import GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 4000  # more than a printed figure has pixels across
_MOST_DIVIDERS = 200  # more would be a grey wash
_HAIRLINE = 0.8  # points: the least width of a segment, however short
SHADE = 0.35  # the strength of a colour behind a line


class Ruler:
    """Places rows at their times if those never run backwards, and otherwise at their numbers."""

    def __init__(self, offsets: np.ndarray, time: pl.Series | None = None) -> None:
        self.offsets, rows = offsets, int(offsets[-1])
        self.firsts = np.union1d(np.arange(0, rows, -(-rows // _BINS)), self._dividers())
        self.thinned, self.dated = len(self.firsts) < rows, False
        self.name, places = "row", np.arange(rows, dtype=float)
        if time is not None and time.is_sorted() and not time.has_nulls():
            self.name, places = self._timed(time)
        self.step = np.median(np.diff(places)) if rows > 1 else 1.0
        self.edges = np.append(places, places[-1] + self.step)

    def _timed(self, time: pl.Series) -> tuple[str, np.ndarray]:
        from matplotlib.dates import date2num

        if time.dtype.is_numeric():
            return "time", time.to_numpy().astype(float)
        if time.dtype in (pl.Time, pl.Duration):
            return "seconds", time.cast(pl.Duration("us")).to_physical().to_numpy() / 1e6
        self.dated, self.zone = True, getattr(time.dtype, "time_zone", None)
        return "", date2num(time.to_numpy())

    def line(self, ax: Axes, values: np.ndarray, **style: Any) -> None:
        """Draw a series, which breaks between sequences and keeps the extremes of the rows that share a bin."""
        rows = self.firsts
        if self.thinned:
            rows, values = np.repeat(rows, 2), np.column_stack(envelope(values, rows)).ravel()
        breaks = np.searchsorted(rows, self._dividers())
        places, heights = (np.insert(each.astype(float), breaks, np.nan) for each in (self.edges[rows], values))
        known = np.pad(~np.isnan(heights), 1)
        alone = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()  # a line would not show these
        dots = {"marker": ".", "markersize": 3, "markevery": alone} if alone else {}
        ax.plot(
            places, heights, **{"color": INK, "linewidth": 0.8, "alpha": 0.6 if self.thinned else 1, **dots, **style}
        )

    def band(self, ax: Axes, low: np.ndarray, high: np.ndarray, **style: Any) -> None:
        """Fill between two series."""
        low, high = envelope(low, self.firsts)[0], envelope(high, self.firsts)[1]
        ax.fill_between(self.edges[self.firsts], low, high, linewidth=0, **style)

    def shade(self, ax: Axes, codes: np.ndarray, colours: Mapping[int, str]) -> None:
        """Colour the background by each row's code. Where rows share a bin, the rarest code that has a colour shows."""
        from matplotlib.colors import to_rgb

        counts = np.bincount(codes)
        counts[[code not in colours for code in range(len(counts))]] = len(codes) + 1
        by_rarity = np.argsort(counts, kind="stable")
        binned = by_rarity[np.minimum.reduceat(np.argsort(by_rarity)[codes], self.firsts)]
        starts = np.union1d(run_starts(binned), np.searchsorted(self.firsts, self._dividers()))
        rows = np.append(self.firsts[starts], len(codes))
        left, right = self.edges[rows[:-1]], self.edges[rows[1:]]
        closing = np.isin(rows[1:], self.offsets)  # a long gap in time may follow, which is left blank
        right[closing] = np.minimum(right, self.edges[rows[1:] - 1] + self.step)[closing]
        spans = np.column_stack([left, right - left])
        for code in by_rarity[::-1].tolist():
            if code in colours and (own := binned[starts] == code).any():
                pale = tuple(1 - SHADE * (1 - channel) for channel in to_rgb(colours[code]))
                where: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "zorder": 0}
                ax.broken_barh(spans[own].tolist(), (0, 1), color=pale, linewidth=_HAIRLINE, **where)

    def finish(self, ax: Axes, named: bool = True) -> None:
        """Set the limits and ticks, and mark where sequences begin."""
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        if len(dividers := self._dividers()):
            ax.vlines(self.edges[dividers], 0, 1, transform=ax.get_xaxis_transform(), colors=GREY, linewidth=0.6)
        if self.edges[-1] > self.edges[0]:
            ax.set_xlim(self.edges[0], self.edges[-1])
        if self.dated:
            ax.xaxis.set_major_locator(locator := AutoDateLocator(self.zone))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, self.zone))
        if named:
            ax.set_xlabel(self.name)

    def _dividers(self) -> np.ndarray:
        return self.offsets[1:-1] if len(self.offsets) <= _MOST_DIVIDERS else self.offsets[:0]


def envelope(values: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in the bins that begin at `firsts`; NaN where a bin has none."""
    return np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
