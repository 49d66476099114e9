"""A file's rows, with what is needed to point at one of them."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl


@dataclass
class Table:
    """The rows of one file, or of several one below the other."""

    frame: pl.DataFrame
    lines: np.ndarray | None = None  # each row's line in its file, from 1, if the file has lines
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))  # rows that begin a sequence
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    file_starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))

    def file_of(self, rows: np.ndarray | int) -> np.ndarray:
        """The index of the file that each row came from."""
        return np.asarray(np.searchsorted(self.file_starts, rows, side="right") - 1)

    def place(self, row: int) -> str:
        """A row in words, as the person would find it."""
        file = int(self.file_of(row))
        place = f"row {row - self.file_starts[file]}" if self.lines is None else f"line {self.lines[row]}"
        return f"{place} of {self.files[file]!r}" if len(self.files) > 1 else place
