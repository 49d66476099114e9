"""Results for a scan, as a table for each piece."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.data.ordering import owners
from statewise.errors import InputError
from statewise.io.times import TimeStep
from statewise.out_of_core.pieces import Piece
from statewise.storage import write_atomically


class Tables:
    """One long table that is worked out a part at a time: iterate over its Polars frames, or `write` it."""

    def __init__(self, make: Callable[[], Iterator[pl.DataFrame]], inputs: Iterable[str] = ()) -> None:
        self._make, self._inputs = make, list(inputs)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self._make()

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write it as one Parquet file. A failure leaves any existing file as it was."""
        path = os.path.expanduser(path)
        if not path.lower().endswith(".parquet"):
            raise InputError(f"{path!r} must end in .parquet; for another format, iterate over the tables")
        if os.path.exists(path) and any(os.path.samefile(path, other) for other in self._inputs):
            raise InputError(f"{path!r} is one of the scanned files: name another")
        with write_atomically(path) as file:
            self.write_to(file)

    def write_to(self, file: BinaryIO) -> None:
        """Write it as Parquet to an open file."""
        with tempfile.TemporaryDirectory(prefix="statewise-") as folder:  # Polars appends only from other files
            parts = []
            for number, table in enumerate(self):
                parts.append(os.path.join(folder, f"{number}.parquet"))
                table.write_parquet(parts[-1])
            pl.scan_parquet(parts, glob=False).sink_parquet(file)


def _places(pieces: list[Piece]) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """The sequence, number and time of each piece's own stored rows, and where those are among its own rows."""
    done = 0  # the stored rows so far of a sequence that goes on
    for piece in pieces:
        own = piece.row_range.part(piece.row_range.begin + piece.own.start, piece.row_range.begin + piece.own.stop)
        time, kept = own.stored_times() if own.clock else (None, np.arange(own.end - own.begin))
        offsets, done = np.searchsorted(kept, piece.offsets - piece.lead), done if piece.lead else 0
        sequence = owners(offsets)
        columns = {"sequence": piece.sequence + sequence, "row": done + np.arange(len(kept)) - offsets[sequence]}
        yield pl.DataFrame(columns if time is None else {**columns, "time": time}), kept
        done += len(kept)


def rows(
    pieces: list[Piece],
    names: pl.Series,
    states: list[Any],
    paths: Iterator[np.ndarray] | None,
    probabilities: Iterator[np.ndarray] | None,
) -> Iterator[pl.DataFrame]:
    """Each stored row's sequence, number and time, and its state or its probabilities or both."""
    for table, kept in _places(pieces):
        columns = [names.gather(table["sequence"])]
        if paths is not None:
            columns.append(name_series(states).gather(next(paths)[kept]).alias("state"))
        if probabilities is not None:
            columns += [
                pl.Series(f"p_{state}", own[kept]) for state, own in zip(states, next(probabilities).T, strict=True)
            ]
        yield table.with_columns(columns)


def segments(
    pieces: list[Piece],
    names: pl.Series,
    time_step: TimeStep | None,
    states: list[Any],
    paths: Iterator[np.ndarray],
    probabilities: Iterator[np.ndarray],
) -> Iterator[pl.DataFrame]:
    """The table of `HMM.segments`. A segment that crosses pieces comes whole, with the piece in which it ends."""
    unfinished: list[pl.DataFrame] = []
    for piece, (table, kept), path, smoothed in zip(pieces, _places(pieces), paths, probabilities, strict=True):
        table = table.with_columns(state=path[kept], total=smoothed[kept, path[kept]], end=pl.col("row") + 1)
        if is_timed := "time" in table.columns:
            table = table.with_columns(start_time="time")
        found = _joined(pl.concat([*unfinished, table.rename({"row": "start"})]))
        unfinished, duration = [found.tail(1)] if piece.trail else [], pl.col("end") - pl.col("start")
        named = names.gather(found["sequence"]), name_series(states).gather(found["state"]).alias("state")
        table = found.select(*named, "start", "end", duration=duration, confidence=pl.col("total") / duration)
        if is_timed:
            start, last = pl.col("start_time"), pl.col("time") if time_step is None else pl.col("time") + time_step
            end = pl.when(pl.col("sequence") == pl.col("sequence").shift(-1)).then(start.shift(-1)).otherwise(last)
            table = table.hstack(found.select(start, end_time=end, elapsed=end - start))
        yield table.head(-1) if piece.trail else table


def _joined(parts: pl.DataFrame) -> pl.DataFrame:
    """Neighbouring parts of one segment as one row, whose `time` is that of its last."""
    sequence, state = parts["sequence"].to_numpy(), parts["state"].to_numpy()
    firsts = np.flatnonzero(np.diff(sequence, prepend=-1) | np.diff(state, prepend=-1))
    lasts = np.append(firsts, parts.height)[1:] - 1
    ends = [parts[name].gather(lasts) for name in ("end", "time") if name in parts.columns]
    return parts[firsts].with_columns(*ends, total=np.add.reduceat(parts["total"].to_numpy(), firsts))
