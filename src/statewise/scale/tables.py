"""Answers about a scan, as a table for each piece."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from statewise.errors import InputError
from statewise.results.segments import name_series
from statewise.scale.pieces import Piece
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


def _places(piece: Piece, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sequence of each of a piece's own rows, which count from 0, and the row's number in it."""
    sequence = np.searchsorted(piece.offsets, rows + piece.lead, side="right") - 1
    return piece.sequence + sequence, rows + (piece.lead + piece.skipped) - piece.offsets[sequence]


def rows(
    pieces: list[Piece],
    names: pl.Series,
    time: str | None,
    states: list[Any],
    paths: Iterator[np.ndarray] | None,
    chances: Iterator[np.ndarray] | None,
) -> Iterator[pl.DataFrame]:
    """Each row's sequence, number and time, and its state or its probabilities or both."""
    for piece in pieces:
        sequence, row = _places(piece, np.arange(piece.own.stop - piece.lead))
        columns = {"sequence": names.gather(sequence), "row": pl.Series(row)}
        if time is not None:
            columns["time"] = piece.stretch.read([time]).to_series()[piece.own]
        if paths is not None:
            columns["state"] = name_series(states).gather(next(paths))
        if chances is not None:
            columns |= {f"p_{state}": pl.Series(own) for state, own in zip(states, next(chances).T, strict=True)}
        yield pl.DataFrame(columns)


def stays(
    pieces: list[Piece], names: pl.Series, states: list[Any], paths: Iterator[np.ndarray], chances: Iterator[np.ndarray]
) -> Iterator[pl.DataFrame]:
    """The table of `HMM.segments`. A stay that crosses pieces comes whole, with the piece in which it ends."""
    unfinished = None
    for piece, path, smoothed in zip(pieces, paths, chances, strict=True):
        begins = np.diff(path, prepend=-1) != 0
        begins[piece.offsets[:-1]] = True
        firsts = np.flatnonzero(begins)
        sums = np.add.reduceat(smoothed[np.arange(len(path)), path], firsts)
        sequence, start = _places(piece, firsts)
        found = np.column_stack([sequence, path[firsts], start, start + np.diff(firsts, append=len(path))])
        if unfinished is not None:
            stay, total = unfinished
            if stay[1] == found[0, 1]:
                found[0, 2], sums[0] = stay[2], sums[0] + total
            else:
                found, sums = np.vstack([stay, found]), np.append(total, sums)
        unfinished = (found[-1], sums[-1]) if piece.trail else None
        sequence, state, start, end = found[: len(found) - bool(piece.trail)].T
        columns = {"sequence": names.gather(sequence), "state": name_series(states).gather(state)}
        confidence = sums[: len(start)] / (end - start)
        yield pl.DataFrame({**columns, "start": start, "end": end, "duration": end - start, "confidence": confidence})
