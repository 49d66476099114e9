"""What a timeline shows, and its packing for the page's script."""

import base64
import json
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.plot.ruler import envelope, run_starts
from statewise.plot.style import colour, visible

_LEAST_BINS = 1000  # about one a pixel
_MOST_SIGNALS = 100
_MOST_KNOTS = 50_000  # exact times; between them time is taken to be even
_MOST_RUNS_WITH_CONFIDENCE = 300_000
_MOST_NAMED_SEQUENCES = 5000
_FAR = 1000  # a level this many times the spread would use up single precision, so it is taken out


@dataclass
class Signal:
    """A line, with a value for each stacked row. `levels` are the words that its values are codes for."""

    name: str
    values: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None = None
    levels: list[Any] | None = None


@dataclass
class Track:
    """Runs of rows, drawn in a lane for each name. A run whose code is -1 is not drawn."""

    title: str
    names: list[Any]
    starts: np.ndarray
    codes: np.ndarray
    confidence: np.ndarray | None = None
    colours: list[str] | None = None

    @classmethod
    def of_rows(
        cls, title: str, names: list[Any], codes: np.ndarray, offsets: np.ndarray, colours: list[str] | None = None
    ) -> "Track":
        """From a code for each row."""
        starts = run_starts(codes, offsets)
        return cls(title, names, starts, codes[starts], colours=colours)


@dataclass
class Timeline:
    """Sequences end to end. The first track also shades the signals."""

    offsets: np.ndarray
    time: pl.Series | None
    sequences: list[Any] | None
    tracks: list[Track] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)

    @classmethod
    def of(cls, data: Sequences, tracks: list[Track], first: list[Signal] | None = None) -> "Timeline":
        """The columns of `data`, after any signals that come `first`."""
        names = data.columns or [f"column {place + 1}" for place in range(data.values.shape[1])]
        levels = {place: words.tolist() for place, words in data.levels.items()}
        signals = [Signal(name, data.values[:, place], levels=levels.get(place)) for place, name in enumerate(names)]
        return cls(data.offsets, data.time, data.names, tracks, [*(first or []), *signals])

    def packed(self, budget: int) -> dict[str, Any]:
        """Plain values and compressed arrays. Runs are exact, and signals get the finest bins that fit `budget` bytes."""
        rows, signals = int(self.offsets[-1]), self.signals[:_MOST_SIGNALS]
        named = self.sequences is not None and len(self.sequences) <= _MOST_NAMED_SEQUENCES
        fixed = {
            "rows": rows,
            "lengths": pack(np.diff(self.offsets), "u4"),
            "sequences": [visible(name) for name in self.sequences or ()] if named else None,
            "clock": None if self.time is None else _clock(self.time),
            "tracks": [_track(track, rows) for track in self.tracks],
        }
        room, widest = budget - len(json.dumps(fixed)), -(-rows // _LEAST_BINS)
        width = min(widest, -(-rows * max(len(signals), 1) // max(budget, 1)))  # a first guess: a byte for a value
        while True:
            lines = [_signal(signal, width) for signal in signals]
            if (size := len(json.dumps(lines))) <= room or width >= widest:
                return fixed | {"bin": width, "signals": lines, "omitted": len(self.signals) - len(signals)}
            width = min(widest, max(width + 1, int(1.05 * width * size / max(room, 1))))


def every_row(data: Sequences) -> Sequences:
    """The data without its time, so that rows which fill a gap get answers too, all in stacked order."""
    return Sequences.stacked(data.values, data.lengths, data.columns, data.levels)


def stacked_like(data: Sequences, table: pl.DataFrame) -> pl.DataFrame:
    """A table that follows the caller's rows, in the stacked order of `data`. Rows that fill a gap in time are null."""
    if (order := data.caller_order) is None:
        return table
    lines = np.full(data.n_rows, len(table))
    lines[order] = np.arange(len(order))
    return pl.concat([table, table.clear(1)])[lines]


def pack(values: np.ndarray, kind: str) -> dict[str, str]:
    """An array as text. Its bytes are grouped by significance first, which compresses far better."""
    with np.errstate(over="ignore"):
        cells = np.ascontiguousarray(values, f"<{kind}")
    planes = cells.view(np.uint8).reshape(-1, cells.itemsize).T.tobytes()
    return {"kind": kind, "packed": base64.b64encode(zlib.compress(planes, 4)).decode()}


def _track(track: Track, rows: int) -> dict[str, Any]:
    sure = track.confidence if len(track.starts) <= _MOST_RUNS_WITH_CONFIDENCE else None
    return {
        "title": track.title,
        "names": [visible(name) for name in track.names],
        "colours": track.colours or [colour(place) for place in range(len(track.names))],
        "lengths": pack(np.diff(track.starts, append=rows), "u4"),
        "lanes": pack(track.codes + 1, "u4"),
        "percent": None if sure is None else pack(np.round(100 * sure), "u1"),
    }


def _signal(signal: Signal, width: int) -> dict[str, Any]:
    values = np.ascontiguousarray(signal.values, float)
    values = np.where(np.isinf(values), np.nan, values)
    firsts = np.arange(0, len(values), width)
    low, high = envelope(values, firsts)
    least, greatest = np.fmin.reduce(low), np.fmax.reduce(high)
    base = float(least) if abs(least) > _FAR * (greatest - least) else 0.0
    band = signal.band and [envelope(end, firsts)[side] - base for side, end in enumerate(signal.band)]
    return {
        "name": visible(signal.name),
        "base": base,
        "low": pack(low - base, "f4"),
        "high": pack(high - base, "f4") if width > 1 else None,
        "band": band and [pack(end, "f4") for end in band],
        "levels": signal.levels and [visible(word) for word in signal.levels[:_MOST_NAMED_SEQUENCES]],
    }


def _clock(time: pl.Series) -> dict[str, Any]:
    """The rows at which the step of time changes, and their times: the file's numbers, or milliseconds."""
    if time.dtype.is_numeric():
        kind, ticks = "number", time.to_numpy().astype(float)
    elif time.dtype in (pl.Time, pl.Duration):
        kind, ticks = "clock", time.cast(pl.Duration("us")).to_physical().to_numpy() / 1000
    else:
        local = time if time.dtype == pl.Date else time.dt.replace_time_zone(None)
        kind, ticks = "date", local.cast(pl.Datetime("us")).to_physical().to_numpy() / 1000
    bends = np.abs(np.diff(ticks, 2))
    knots = 1 + np.flatnonzero(bends > 4 * np.spacing(np.abs(ticks).max()))  # more than rounding
    if rough := len(knots) > _MOST_KNOTS:
        sharpest = 1 + np.argpartition(bends, -_MOST_KNOTS // 2)[-_MOST_KNOTS // 2 :]
        knots = np.union1d(sharpest, np.linspace(0, len(ticks) - 1, _MOST_KNOTS // 2).astype(int))
    knots = np.union1d(knots, [0, len(ticks) - 1])
    unit = next((unit for unit in (86_400_000, 1000) if not (ticks % unit).any()), 1)
    return {"kind": kind, "rough": rough, "unit": unit, "rows": pack(knots, "u4"), "times": pack(ticks[knots], "f8")}
