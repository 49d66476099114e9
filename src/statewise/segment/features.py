"""What a window of rows is like: each signal's level, and how the outputs of short random filters are distributed.

The filters are blind to the level, and most of them to the slope, so they see spread, correlation, rhythm and waveform.
Levels stay linear, since a threshold would turn a drift into a step.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.errors import InputError
from statewise.segment.kernels import pool_filters
from statewise.storage import Stored

HOPS = 4  # in a window
_TAPS = 9
_FILTERS = 288
_RAMPS = 4  # for each filter
_RAMP_WIDTH = 0.1  # in quantiles of the filter's output
# Outputs that are no texture: those under so many deviations, and those of a trend of so many over the whole data.
_ROUNDING, _TREND = 2e-3, 30
_SAMPLE = 256  # rows that the quantiles are taken from
_SHORTEST_WINDOW = 4  # with filters
_FURTHEST = 2**40  # rows; far past any real offset, and far from overflowing
_OVERDUE = 3  # times a sensor's usual time between readings
_GOLDEN = (5**0.5 - 1) / 2  # steps of this share of the rows fall in time with no rhythm


def hop_of(window: int) -> int:
    """The rows from one window to the next."""
    return max(1, window // HOPS)


@dataclass(frozen=True, eq=False)
class Filters(Stored, tag="Filters"):
    """Random filters of one signal, or of the sum or difference of two, each with a few soft thresholds ("ramps")."""

    taps: np.ndarray  # (filters, taps, 2): the signal, and the offset in rows from the centre
    weights: np.ndarray  # (filters, taps)
    ramps: np.ndarray  # (filters, ramps, 2): the outputs at which a ramp begins and ends

    @classmethod
    def drawn(cls, x: np.ndarray, window: int, rng: np.random.Generator) -> Self:
        """Filters that span up to a quarter of the window, with ramps at random quantiles of their outputs on `x`."""
        count = 0 if window < _SHORTEST_WINDOW else min(_FILTERS, _FILTERS * window // 32)
        widest = max(window / HOPS / (_TAPS - 1), 1)
        dilations = np.round(widest ** rng.random((count, 1)).round(1)).astype(int)
        lengths = np.minimum(rng.choice([2, 3, 5, _TAPS], (count, 1), p=[0.15, 0.25, 0.3, 0.3]), window)
        used = np.arange(_TAPS) < lengths
        places = (np.arange(_TAPS) - (lengths - 1) / 2) * used
        weights = rng.normal(size=(count, _TAPS)) * used
        for unseen in used, places * (lengths > 2):  # a level, then a slope
            weights -= (
                unseen * (weights * unseen).sum(1, keepdims=True) / np.maximum((unseen**2).sum(1, keepdims=True), 1)
            )
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        pairs = rng.integers(len(x), size=(count, 2))
        signs = rng.choice([0, 0, 1, -1], (count, 1)) * (pairs[:, :1] != pairs[:, 1:])
        offsets = np.floor(places * dilations).astype(int)
        taps = np.stack([pairs.repeat(_TAPS, axis=1), np.tile(offsets, 2)], axis=2)
        weights = np.hstack([weights, signs * weights]).astype(np.float32)
        return cls(taps, weights, _ramps(x, taps, weights, rng))

    def _check_restored(self) -> None:
        """The kernel checks no bounds."""
        count, taps = self.weights.shape
        layouts = [(each.shape, each.dtype) for each in (self.taps, self.weights, self.ramps)]
        wanted = [((count, taps, 2), np.int64), ((count, taps), np.float32), ((count, _RAMPS, 2), np.float32)]
        if layouts != wanted or (self.taps[..., 0] < 0).any() or (self.taps < -_FURTHEST).any():
            raise InputError("the parts of its Filters do not fit together")

    @property
    def reach(self) -> int:
        """How many rows a filter may look to either side."""
        return int(np.abs(self.taps[..., 1]).max(initial=0))

    def pooled(self, x: np.ndarray, hop: int) -> np.ndarray:
        """(features, hops): the mean of each ramp over each hop of `x`, which has `reach` further rows at both ends."""
        hops = (x.shape[1] - 2 * self.reach) // hop
        out = np.empty((*self.ramps.shape[:2], hops), np.float32)
        if out.size:
            by_phase = np.pad(x, ((0, 0), (0, -x.shape[1] % hop))).reshape(len(x), -1, hop).transpose(0, 2, 1).copy()
            taps = self.taps + np.array([0, self.reach])
            pool_filters(by_phase, taps, self.weights, self.ramps, np.empty((2, hops), np.float32), out)
        return out.reshape(-1, hops)


def _ramps(x: np.ndarray, taps: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = (np.arange(_SAMPLE) * _GOLDEN % 1 * x.shape[1]).astype(int)
    offsets, which = np.unique(taps[..., 1], return_inverse=True)
    patches = x[:, np.clip(offsets[:, None] + rows, 0, x.shape[1] - 1)]  # (signals, offsets, rows)
    seen = patches[taps[..., 0], which.reshape(weights.shape)]
    seen[weights == 0] = 0
    outputs = np.sort((weights[:, None] @ seen)[:, 0], axis=1)  # NaN last
    last = np.maximum((~np.isnan(outputs)).sum(axis=1) - 1, 0)
    middles = (np.arange(_RAMPS) + rng.random((len(taps), _RAMPS))) / _RAMPS
    quantiles = np.clip(middles[..., None] + np.array([-_RAMP_WIDTH, _RAMP_WIDTH]) / 2, 1 / _SAMPLE, 1 - 1 / _SAMPLE)
    ramps = np.nan_to_num(
        outputs[np.arange(len(taps))[:, None, None], (quantiles * last[:, None, None]).round().astype(int)]
    )
    negligible = np.maximum(
        _ROUNDING, _TREND * np.abs((weights * taps[..., 1]).sum(axis=1, keepdims=True)) / x.shape[1]
    )
    ramps[..., 1] = np.maximum(ramps[..., 1], ramps[..., 0] + negligible)
    return np.asarray(ramps + negligible[..., None], np.float32)


def pooled_levels(x: np.ndarray, hop: int) -> np.ndarray:
    """(signals, hops): the mean of each hop. A slower sensor's reading stands until its next is overdue; then it is NaN."""
    by_hop = x[:, : x.shape[1] // hop * hop].reshape(len(x), -1, hop)
    known = ~np.isnan(by_hop)
    with np.errstate(invalid="ignore"):
        means: np.ndarray = np.einsum("shr->sh", np.where(known, by_hop, 0)) / known.sum(axis=2, dtype=np.float32)
    for row in means:
        if 1 < len(read := np.flatnonzero(~np.isnan(row))) < len(row):
            latest = read[np.maximum(np.searchsorted(read, np.arange(len(row)), side="right") - 1, 0)]
            row[:] = np.where(
                np.abs(np.arange(len(row)) - latest) <= _OVERDUE * np.median(np.diff(read)), row[latest], np.nan
            )
    return means
