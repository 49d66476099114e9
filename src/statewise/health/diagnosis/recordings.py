"""Recordings as windows: what kind of signal they hold, which parts are kept, and which are held out together."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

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
_FEWEST_KEPT_RECORDINGS = 8  # if so many fit, whole recordings are kept, since each may be a cycle
CYCLE_TOLERANCE = 0.25  # by which the lengths of cycles may differ from the usual one
PHASES = 12  # equal parts of a cycle
_FEWEST_REPEATS = 2  # recordings beyond the first of each fault, to show how cycles vary
# The share of one sensor's course that the other recordings may fail to predict: a few can agree by chance.
_MISFIT_PER_RECORDING, _MOST_MISFIT = 0.03, 0.3


def cut(data: Sequences, window: int) -> tuple[Sequences, np.ndarray]:
    """Consecutive windows, and the recording of each. A recording's last window takes the remainder too."""
    counts = np.maximum(data.lengths // window, 1)
    owners = np.repeat(np.arange(len(data)), counts)
    starts = data.offsets[owners] + window * (np.arange(len(owners)) - running_offsets(counts)[owners])
    return Sequences.stacked(data.values, np.diff(starts, append=data.n_rows)), owners


def divide(data: Sequences, counts: np.ndarray) -> tuple[Sequences, np.ndarray]:
    """Each recording in so many equal pieces, and the recording of each piece."""
    owners = np.repeat(np.arange(len(data)), counts)
    places = np.arange(len(owners)) - running_offsets(counts)[owners]
    starts = data.offsets[owners] + places * data.lengths[owners] // counts[owners]
    return Sequences.stacked(data.values, np.diff(starts, append=data.n_rows)), owners


def joined(parts: list[Sequences]) -> Sequences:
    """The sequences of all parts."""
    return Sequences.stacked(np.vstack([part.values for part in parts]), np.hstack([part.lengths for part in parts]))


def moments(data: Sequences, empty: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's mean and variance of each column; `empty` where it has no reading."""
    starts, seen = data.offsets[:-1], ~np.isnan(data.values)
    counts = np.add.reduceat(seen, starts, dtype=float)
    means = np.add.reduceat(np.nan_to_num(data.values), starts) / np.maximum(counts, 1)
    squares = np.nan_to_num(data.values - np.repeat(means, data.lengths, axis=0)) ** 2
    variances = np.add.reduceat(squares, starts) / np.maximum(counts, 1)
    return np.where(counts > 0, means, empty), np.where(counts > 0, variances, empty)


def phase_means(cycles: Sequences) -> np.ndarray:
    """(cycles, phases, columns) the mean of each equal part."""
    return moments(divide(cycles, np.full(len(cycles), PHASES))[0], np.nan)[0].reshape(len(cycles), PHASES, -1)


def cycle_length(faults: list[Sequences]) -> int | None:
    """The usual length of the recordings, if each is one run of the same programme: a sensor takes the same course."""
    data = joined(faults)
    usual = int(np.median(data.lengths))
    alike = (np.abs(data.lengths / usual - 1) <= CYCLE_TOLERANCE).all()
    if not alike or usual < 2 * PHASES or len(data) < len(faults) + _FEWEST_REPEATS:
        return None
    means = np.ma.masked_invalid(phase_means(data))
    courses = signal.detrend((means - means.mean(axis=1, keepdims=True)).filled(0), axis=1)  # a ramp is no programme
    others = (courses.sum(axis=0) - courses) / (len(data) - 1)
    rounding = np.finfo(float).eps * (means**2).filled(0).sum(axis=1)
    allowed = min(_MISFIT_PER_RECORDING * len(data), _MOST_MISFIT)
    predicted = ((courses - others) ** 2).sum(axis=1) + rounding < allowed * (courses**2).sum(axis=1)
    return usual if (predicted.mean(axis=0) > 0.5).any() else None


def is_flat(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Where a variance is only rounding."""
    return np.asarray(variances <= (1e-12 * means) ** 2)


def without_gain(windows: Sequences) -> Sequences:
    """Each window's columns with mean 0 and variance 1. A flat one says nothing of the vibration, so it is missing."""
    means, variances = moments(windows)
    scales = np.repeat(np.where(is_flat(means, variances), np.nan, np.sqrt(variances)), windows.lengths, axis=0)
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
            longest = int(data.lengths.max())
            block = longest if longest * _FEWEST_KEPT_RECORDINGS <= most else _PROCESS_BLOCK
            blocks, owners = cut(data, VIBRATION_BLOCK if is_vibration([data]) else block)
            count = max(len(blocks) * most // data.n_rows, FOLDS)
            chosen = np.unique(np.linspace(0, len(blocks) - 1, count).round().astype(int))
            data, groups = blocks.take(chosen), groups[owners[chosen]]
        return cls(data.values.copy(), data.lengths, groups)

    @property
    def data(self) -> Sequences:
        """All the stretches."""
        return Sequences.stacked(self.values, self.lengths)

    def by_recording(self, join: bool) -> Sequences:
        """The stretches in the order of their recordings; with `join`, one sequence for each recording."""
        data = self.data.take(np.argsort(self.groups, kind="stable"))
        places = np.unique(self.groups, return_inverse=True)[1]
        return Sequences.stacked(data.values, np.bincount(places, self.lengths).astype(np.int64)) if join else data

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
