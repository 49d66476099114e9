"""A few checksums by which a model knows its training rows again."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.data.sequences import Sequences
from statewise.storage import Stored

_STRETCHES = 100
_STRETCH_ROWS = 64
_LEAST_CHANGING = 0.25  # of a stretch's rows; a stiller one could recur in other data by chance
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well mixed bits: 2**64 over the golden ratio
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Fingerprint(Stored, tag="Fingerprint"):
    """Checksums of evenly spaced stretches of rows. They are found again in any data that holds those stretches."""

    rows: int
    checksums: list[int]

    @classmethod
    def of(cls, data: Sequences) -> Self:
        """The fingerprint of `data`, at a cost that does not grow with its rows."""
        length = min(_STRETCH_ROWS, data.n_rows)
        count = min(_STRETCHES, data.n_rows // length)
        rows = np.linspace(0, data.n_rows - length, count).astype(int)[:, None] + np.arange(length)
        hashes = _row_hashes(data, rows.ravel()).reshape(rows.shape)
        telling = (hashes[:, 1:] != hashes[:, :-1]).sum(axis=1) >= _LEAST_CHANGING * length
        return cls(data.n_rows, _checksums(hashes[telling]).tolist())

    def share_of(self, data: Sequences) -> float | None:
        """About what share of `data` is among the fingerprinted rows; None if there is no telling."""
        length = min(_STRETCH_ROWS, self.rows)
        if not self.checksums or data.n_rows < length:
            return None
        blocks = np.array_split(np.arange(data.n_rows), 1 + data.cells.size // _CELLS_AT_ONCE)
        hashes = np.concatenate([_row_hashes(data, rows) for rows in blocks])
        found = np.isin(self.checksums, _checksums(np.lib.stride_tricks.sliding_window_view(hashes, length)))
        if not found.any() and data.n_rows < self.rows / len(self.checksums) + length:  # it fits between two stretches
            return None
        return min(float(found.mean()) * self.rows / data.n_rows, 1.0)


def _row_hashes(data: Sequences, rows: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        cells = data.cells[rows].astype(np.float32)  # so that a copy saved with fewer digits is still known
    for column, words in data.levels.items():  # a word's code depends on the other words in its file
        hashes = np.array([*(zlib.crc32(ascii(word).encode()) for word in words.tolist()), np.nan])
        cells[:, column] = hashes[np.nan_to_num(cells[:, column], nan=len(words)).astype(int)]
    cells[np.isnan(cells)] = np.nan  # NaN has many bit patterns
    hashes = _polynomial(cells.view(np.uint32))
    return hashes ^ (hashes >> 32)  # or equal sums of cells across rows would collide


def _checksums(stretches: np.ndarray) -> np.ndarray:
    return (_polynomial(stretches) >> 11).astype(np.int64)  # 53 bits, which any reader of JSON keeps


def _polynomial(table: np.ndarray) -> np.ndarray:
    """A polynomial hash of each row, modulo 2**64."""
    return np.asarray(table @ np.cumprod(np.full(table.shape[1], _MULTIPLIER)))
