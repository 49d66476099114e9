"""Rows to transform, among the neighbours that they may look at."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Context:
    """The input of a step: the rows to transform and their neighbours, from whole sequences or from a stream.

    A stream keeps each machine's latest rows in a buffer that is filled with NaN at first. To give the same result
    there, a step must treat a missing row and a row before the start of the sequence in the same way.
    """

    values: np.ndarray  # (all rows, columns)
    rows: np.ndarray  # those that need a result, ascending
    first: np.ndarray  # for each of `rows`, where its sequence begins
    end: np.ndarray  # and where it ends, exclusive

    @classmethod
    def whole(cls, values: np.ndarray, offsets: np.ndarray) -> "Context":
        """Every row of stacked sequences."""
        lengths = np.diff(offsets)
        return cls(values, np.arange(len(values)), np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:], lengths))

    @property
    def current(self) -> np.ndarray:
        return self.values if len(self.rows) == len(self.values) else self.values[self.rows]

    def earlier(self, lag: int) -> np.ndarray:
        """The values `lag` rows back; missing before the start of a sequence."""
        wanted = self.rows - lag
        values = self.values[np.maximum(wanted, 0)]
        values[wanted < self.first] = np.nan
        return values

    def window(self, size: int, causal: bool) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the end of a window that ends at each row, or is centred on it, cut to the sequence."""
        low = self.rows - int(size - 1 if causal else size // 2)
        return np.maximum(low, self.first), np.minimum(low + int(size), self.end)
