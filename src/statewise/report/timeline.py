"""What a timeline shows, and its packing for the page's script."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.ordering import run_starts
from statewise.plot.ruler import envelope
from statewise.plot.style import colour, visible
from statewise.report.packing import Packed, as_numbers, pack, pack_exactly, time_format
from statewise.report.tables import file_rows, sequence_names

_LEAST_BINS = 1000  # about one a pixel
_MOST_SIGNALS = 100
_MOST_RUNS_WITH_CONFIDENCE = 100_000
_MOST_NAMED = 5000  # sequences, or words in a column
_FAR = 1000  # a level this many times the spread would use up single precision, so it is taken out
_CLOCK_DIGITS = 6  # below the first digit of the usual step of time
_PLACE_BYTES = 700_000  # the most to spend on the rows' times, or on their numbers


@dataclass
class Signal:
    """A line, with a value for each stacked row."""

    name: str
    values: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None = None
    band_name: str = ""
    levels: Sequence[object] | None = None  # the words that its values are codes for
    limit: float | None = None  # drawn as a dashed line
    is_score: bool = False  # if so, it is drawn from 0, and logarithmically once well over 1


@dataclass
class Track:
    """Runs of rows, drawn in a lane for each name. A run whose code is -1 is not drawn."""

    title: str
    names: Sequence[object]
    starts: np.ndarray
    codes: np.ndarray
    confidence: np.ndarray | None = None
    colours: list[str] | None = None

    @classmethod
    def of_rows(
        cls,
        title: str,
        names: Sequence[object],
        codes: np.ndarray,
        offsets: np.ndarray,
        colours: list[str] | None = None,
    ) -> Self:
        """From a code for each row."""
        starts = run_starts(codes, offsets)
        return cls(title, names, starts, codes[starts], colours=colours)


@dataclass
class Timeline:
    """The sequences of `data` end to end, or only the one that is `chosen`. The first track also shades the signals."""

    data: Sequences
    tracks: list[Track]
    signals: list[Signal]
    chosen: int | None = None
    noun: str = "sequence"
    legend: str = ""
    opening: int | None = None  # the sequence in view at first, if all can be shown

    @classmethod
    def of(cls, data: Sequences, tracks: list[Track], first: list[Signal] | None = None) -> Self:
        """The columns of `data`, after any signals that come `first`."""
        names = data.columns or [f"column {place}" for place in range(data.n_columns)]
        levels = {place: words.tolist() for place, words in data.levels.items()}
        signals = [Signal(name, data.values[:, place], levels=levels.get(place)) for place, name in enumerate(names)]
        return cls(data, tracks, [*(first or []), *signals])

    def packed(self, budget: int) -> Packed:
        """Plain values and compressed arrays. Runs are exact, and signals get the finest bins that fit `budget` bytes."""
        data, signals = self.data, self.signals[:_MOST_SIGNALS]
        rows, numbers = data.n_rows, pack_exactly(file_rows(data))
        fixed = {
            "rows": rows,
            "lengths": pack_exactly(data.lengths),
            "sequences": list(map(visible, sequence_names(data))) if len(data) <= _MOST_NAMED else None,
            "chosen": self.chosen,
            "opening": self.opening,
            "noun": self.noun,
            "clock": None if data.time is None else _clock(data.time),
            "numbers": numbers if data.time is None or len(json.dumps(numbers)) <= _PLACE_BYTES else None,
            "tracks": [_track(track, rows) for track in self.tracks],
        }
        room, widest = budget - len(json.dumps(fixed)), -(-rows // _LEAST_BINS)
        width = min(widest, -(-rows * max(len(signals), 1) // max(budget, 1)))  # a first guess: a byte for a value
        while True:
            lines = [_signal(signal, width) for signal in signals]
            if (size := len(json.dumps(lines))) <= room or width >= widest:
                return fixed | {"bin": width, "signals": lines, "omitted": len(self.signals) - len(signals)}
            width = min(widest, max(width + 1, int(1.05 * width * size / max(room, 1))))


def stacked_like(data: Sequences, table: pl.DataFrame) -> pl.DataFrame:
    """A table that follows the caller's rows, in the stacked order of `data`. Across a gap in time, a line repeats."""
    if (order := data.caller_order) is None:
        return table
    return table[np.argsort(order)[data.rows_before[1:] - 1]]


def _track(track: Track, rows: int) -> Packed:
    sure = track.confidence if len(track.starts) <= _MOST_RUNS_WITH_CONFIDENCE else None
    return {
        "title": track.title,
        "names": [visible(name) for name in track.names],
        "colours": track.colours or [colour(place) for place in range(len(track.names))],
        "lengths": pack(np.diff(track.starts, append=rows), "u4"),
        "lanes": pack(track.codes + 1, "u4"),
        "percent": None if sure is None else pack(np.round(100 * sure), "u1"),
    }


def _signal(signal: Signal, width: int) -> Packed:
    values = np.ascontiguousarray(signal.values, float)
    values = np.where(np.isinf(values), np.nan, values)
    firsts = np.arange(0, len(values), width)
    low, high = envelope(values, firsts)
    least, greatest = np.fmin.reduce(low), np.fmax.reduce(high)
    base = float(least) if abs(least) > _FAR * (greatest - least) else 0.0
    band = signal.band and [envelope(end, firsts)[side] - base for side, end in enumerate(signal.band)]
    kind = "f8" if max(abs(least), abs(greatest)) > np.finfo(np.float32).max.item() else "f4"
    return {
        "name": visible(signal.name),
        "base": base,
        "low": pack(low - base, kind),
        "high": pack(high - base, kind) if width > 1 else None,
        "band": band and [pack(end, kind) for end in band],
        "bandName": signal.band_name,
        "levels": signal.levels and [visible(word) for word in signal.levels[:_MOST_NAMED]],
        "limit": signal.limit,
        "isScore": signal.is_score,
    }


def _clock(time: pl.Series) -> Packed:
    """Each row's time, which is rounded if the steps are too uneven to pack well."""
    ticks = as_numbers(time)
    steps = np.abs(np.diff(ticks))
    step = np.median(steps[steps > 0]) if steps.any() else 1
    finest = decimals = _CLOCK_DIGITS - int(np.floor(np.log10(step)))
    while len(json.dumps(times := pack_exactly(ticks.round(decimals)))) > _PLACE_BYTES:
        decimals -= 1
    rough = decimals < finest and (ticks.round(decimals) != ticks).any().item()
    return time_format(time) | {"name": visible(time.name or "time"), "times": times, "rough": rough}
