"""Rows and windows as standardised points, and k-means on them, for starting points."""

from functools import cached_property

import numpy as np

from statewise.data import Sequences

_MOST_INDICATORS = 24  # a larger alphabet is projected at random onto so many axes
_PER_CENTRE = 250  # points that place each centre; the others only join the nearest
_LLOYD_STEPS = 8  # EM carries on from here, so the clusters need not settle
_FARTHEST = 6.0  # standard deviations; a wild value must not claim a cluster, or flatten its column
_LEAST_VARIANCE = 1e-4  # of a window, in standard units, so that a flat stretch has a logarithm
_NARROWEST, _WIDEST = 4, 200  # rows in a window


class Features:
    """The data in standard units, with each missing cell at its column's mean."""

    def __init__(self, data: Sequences, symbols: bool) -> None:
        self.data, self.symbols, self.rows = data, symbols, data.n_rows

    @cached_property
    def points(self) -> np.ndarray:
        """(rows, features): standardised numbers, and indicators of symbols."""
        values = self.data.values
        coded = range(values.shape[1]) if self.symbols else list(self.data.levels)
        numbers = _standardised(np.delete(values, coded, axis=1))
        return np.hstack([numbers, *(_indicators(values[:, column]) for column in coded)])

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each row's sequence begins and ends."""
        offsets, lengths = self.data.offsets, self.data.lengths
        return np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:], lengths)

    @cached_property
    def progress(self) -> np.ndarray:
        """How far each row is through its sequence, between 0 and 1."""
        begins, ends = self.bounds
        return np.asarray((np.arange(self.rows) - begins + 0.5) / (ends - begins))

    @cached_property
    def _running_sums(self) -> np.ndarray:
        points = self.points
        if not self.symbols:
            steps = np.diff(points, axis=0, prepend=points[:1])
            steps[self.data.offsets[:-1]] = 0.0
            points = np.hstack([points, points**2, steps, steps**2])
        return np.vstack([np.zeros(points.shape[1]), np.cumsum(points, axis=0)])

    def draw_width(self, states: int, rng: np.random.Generator) -> int:
        """A number of rows for a window, short enough for every state to get several."""
        widest = min(_WIDEST, self.rows / (4 * states), self.data.lengths.max() / 2)
        return round(np.exp(rng.uniform(np.log(_NARROWEST), np.log(max(widest, _NARROWEST)))))

    def windows(self, rows: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
        """The level, spread, drift and roughness of the window around these rows, with random weights on the four.

        Drift and roughness gain 0.02 to 0.04 nats a row for autoregressive states on a bee dance and a motion capture.
        """
        begins, ends = (each[rows] for each in self.bounds)
        low, high = np.maximum(rows - width // 2, begins), np.minimum(rows + (width + 1) // 2, ends)
        means = (self._running_sums[high] - self._running_sums[low]) / (high - low)[:, None]
        if self.symbols:
            return np.asarray(means)
        level, squares, drift, roughness = np.split(means, 4, axis=1)
        spread = np.log(np.maximum(squares - level**2, 0) + _LEAST_VARIANCE)
        features = np.hstack([level, spread, drift, np.log(np.maximum(roughness, 0) + _LEAST_VARIANCE)])
        features -= features.mean(axis=0)
        weights = np.repeat(rng.exponential(size=4), level.shape[1])
        return np.asarray(features * (weights / np.maximum(features.std(axis=0), 1e-6)))


def _standardised(values: np.ndarray) -> np.ndarray:
    present = np.isfinite(values)
    counts = np.maximum(present.sum(axis=0), 1)
    values = np.where(present, values - values[present.argmax(axis=0), np.arange(values.shape[1])], 0.0)
    for _ in range(2):  # the second round sees the column without its wild values
        values = (values - values.sum(axis=0) / counts) * present
        deviations = np.sqrt((values**2).sum(axis=0) / counts)
        values = np.clip(values / np.where(deviations > 0, deviations, 1.0), -_FARTHEST, _FARTHEST)
    return values


def _indicators(column: np.ndarray) -> np.ndarray:
    found, codes = np.unique(column, return_inverse=True)
    if len(found) <= _MOST_INDICATORS:
        return np.asarray(np.eye(len(found))[codes])
    axes = np.random.default_rng(0).standard_normal((len(found), _MOST_INDICATORS))
    return np.asarray(axes[codes] / np.sqrt(_MOST_INDICATORS))


def cluster(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each point's k-means cluster, from k-means++ centres. A fit calls this too often to use scikit-learn's."""
    if count == 1 or len(points) <= count:
        return np.arange(len(points)) % count
    most = _PER_CENTRE * count
    some = points if len(points) <= most else points[rng.integers(len(points), size=most)]
    centres, distances = np.empty((count, points.shape[1])), np.full(len(some), np.inf)
    for index in range(count):
        running = np.cumsum(distances if index else np.ones(len(some)))
        centres[index] = some[np.searchsorted(running, rng.random() * running[-1])]
        distances = np.minimum(distances, ((some - centres[index]) ** 2).sum(axis=1))
    for _ in range(_LLOYD_STEPS):
        members = (_nearest(some, centres) == np.arange(count)[:, None]).astype(float)
        sizes = members.sum(axis=1, keepdims=True)
        np.divide(members @ some, sizes, out=centres, where=sizes > 0)
    return _nearest(points, centres)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray((points @ centres.T - 0.5 * np.einsum("kd,kd->k", centres, centres)).argmax(axis=1))
