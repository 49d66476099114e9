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

    @property
    def is_headerless(self) -> bool:
        """Whether the columns have only their numbers for names."""
        return self.frame.columns == [str(place + 1) for place in range(self.frame.width)]

    @property
    def is_bare_matrix(self) -> bool:
        """Whether it holds numbers and nothing else, so that nothing shows which way its time runs."""
        return self.is_headerless and all(dtype.is_numeric() for dtype in self.frame.dtypes)

    def file_of(self, rows: np.ndarray | int) -> np.ndarray:
        """The index of the file that each row came from."""
        return np.asarray(np.searchsorted(self.file_starts, rows, side="right") - 1)

    def place(self, row: int) -> str:
        """A row in words, as the person would find it."""
        file = int(self.file_of(row))
        place = f"row {row - self.file_starts[file]}" if self.lines is None else f"line {self.lines[row]}"
        return f"{place} of {self.files[file]!r}" if len(self.files) > 1 else place
