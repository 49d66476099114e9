"""Recordings as windows: what kind of signal they hold, which parts are kept, and which are held out together."""

from dataclasses import dataclass

import numpy as np

from statewise.data import Sequences
from statewise.data.stack import running_offsets
from statewise.errors import InputError
from statewise.storage import Stored

FOLDS = 3
VIBRATION_BLOCK = 2048  # samples over which gain is taken as steady while learning
_SHORTEST_VIBRATION = 256  # samples; enough to average an oscillation's mean away
_STEADY_LEVEL = 0.05  # of a block's variance; a mean that moves further is a signal of its own
_KEPT_VALUES = 33_000  # of each fault; bounds the time of a fit and the size of a library
_FEWEST_KEPT_ROWS = 6_000  # however many the columns
_PROCESS_BLOCK = 160  # rows; long recordings are thinned in stretches that hold the longest window


def cut(data: Sequences, window: int) -> tuple[Sequences, np.ndarray]:
    """Consecutive windows, and the recording of each. A recording's last window takes the remainder too."""
    counts = np.maximum(data.lengths // window, 1)
    owners = np.repeat(np.arange(len(data)), counts)
    starts = data.offsets[owners] + window * (np.arange(len(owners)) - running_offsets(counts)[owners])
    return Sequences.stacked(data.values, np.diff(starts, append=data.n_rows)), owners


def moments(data: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's mean and variance of each column; 0 where it is empty."""
    starts, seen = data.offsets[:-1], ~np.isnan(data.values)
    counts = np.maximum(np.add.reduceat(seen, starts, dtype=float), 1)
    means = np.add.reduceat(np.nan_to_num(data.values), starts) / counts
    squares = np.nan_to_num(data.values - np.repeat(means, data.lengths, axis=0)) ** 2
    return means, np.add.reduceat(squares, starts) / counts


def without_gain(windows: Sequences) -> Sequences:
    """Each window's columns with mean 0 and variance 1. A flat one says nothing of the vibration, so it is missing."""
    means, variances = moments(windows)
    is_flat = variances <= (1e-12 * means) ** 2  # rounding
    scales = np.repeat(np.where(is_flat, np.nan, np.sqrt(variances)), windows.lengths, axis=0)
    return windows.with_values((windows.values - np.repeat(means, windows.lengths, axis=0)) / scales)


def is_vibration(faults: list[Sequences]) -> bool:
    """Whether every column of every fault swings about one steady level, so that levels tell nothing."""
    shortest = min(np.median(data.lengths) for data in faults)
    if shortest < _SHORTEST_VIBRATION:
        return False
    blocks = [moments(cut(data, VIBRATION_BLOCK // 2)[0]) for data in faults]
    level = np.median(np.concatenate([means for means, _ in blocks]), axis=0)

    def swing_about(centre: np.ndarray | float) -> bool:
        return all(
            (np.mean((means - centre) ** 2, axis=0) <= _STEADY_LEVEL * variances.mean(axis=0)).all()
            for means, variances in blocks
        )

    # An offset, as from gravity, is believed only of long recordings: a quiet process looks the same.
    return swing_about(0.0) or (shortest >= VIBRATION_BLOCK and swing_about(level))


@dataclass(eq=False)
class Excerpts(Stored, tag="Excerpts"):
    """What a library keeps of one fault's recordings: stretches of raw rows, and the recording of each."""

    values: np.ndarray
    lengths: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, data: Sequences, groups: np.ndarray, earlier: "Excerpts | None" = None) -> "Excerpts":
        """Keep `data` after any `earlier` excerpts, thinned evenly if it is more than a fit needs."""
        groups = np.unique(groups, return_inverse=True)[1]
        if earlier is not None:
            data = Sequences.stacked(np.vstack([earlier.values, data.values]), np.append(earlier.lengths, data.lengths))
            groups = np.append(earlier.groups, groups + earlier.groups.max() + 1)
        if data.n_rows > (most := max(_KEPT_VALUES // data.values.shape[1], _FEWEST_KEPT_ROWS)):
            blocks, owners = cut(data, VIBRATION_BLOCK if is_vibration([data]) else _PROCESS_BLOCK)
            count = max(len(blocks) * most // data.n_rows, FOLDS)
            chosen = np.unique(np.linspace(0, len(blocks) - 1, count).round().astype(int))
            data, groups = blocks.take(chosen), groups[owners[chosen]]
        return cls(data.values.copy(), data.lengths, groups)

    @property
    def data(self) -> Sequences:
        """All the stretches."""
        return Sequences.stacked(self.values, self.lengths)

    def split(self, fold: int) -> tuple[Sequences, Sequences]:
        """The stretches to learn from, and those held out: whole recordings, or a contiguous block of a single one."""
        groups = np.unique(self.groups, return_inverse=True)[1]
        if (count := groups.max() + 1) > 1:
            folds = min(count, FOLDS)
            held = groups * folds // count == fold % folds
            return self.data.take(~held), self.data.take(held)
        first, last = (len(self.values) * edge // FOLDS for edge in (fold, fold + 1))
        edges = np.union1d(running_offsets(self.lengths), [first, last])
        pieces, held = Sequences.stacked(self.values, np.diff(edges)), (edges[:-1] >= first) & (edges[:-1] < last)
        return pieces.take(~held), pieces.take(held)

    def _check_restored(self) -> None:
        if self.values.ndim != 2 or self.lengths.min() < 1 or self.lengths.sum() != len(self.values):
            raise InputError("a fault's recordings do not match their lengths")
        if self.groups.shape != self.lengths.shape:
            raise InputError("a fault's recordings do not match their groups")
