"""Operating conditions, found from the raw columns. `prepare.Scale` does this only when told which are the settings."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from statewise.prepare.clusters import cluster_centres, means_and_scales
from statewise.storage import Stored
from statewise.validation import Shapes

TINY = 1e-9  # a spread below this share of a column's own is rounding
_FRAGMENTS = 24  # clusters that are then joined into conditions
_FRAGMENT_ROWS = 20  # rows per fragment needed to judge a gap
_SAMPLE = 2000  # rows clustered
_GAP = 3.0  # distance over summed spreads; cutting a uniform cloud in two gives 1.7
_TIMING = 0.2  # a cluster whose mean life fraction is further than this from 1/2 is wear, not a condition
_SCALE_FLOOR = 0.3  # of the pooled spread, for a coarse sensor that hardly moves in one condition
_SPIKES = 0.001  # the share of readings at each extreme that is not trusted to set the limits


@dataclass(eq=False)
class OperatingConditions(Stored, tag="OperatingConditions"):
    """Each column's level and spread within each condition."""

    metric: np.ndarray  # (columns,) one over the spread of all rows; 0 for a column that says nothing
    centres: np.ndarray  # (conditions, columns)
    gains: np.ndarray  # (conditions, columns) one over the spread; 0 for a column that never varies within a condition
    limits: np.ndarray  # (2, columns) standardised readings are clipped to these, so a spike cannot ruin a baseline

    @property
    def used(self) -> np.ndarray:
        """Which columns can show wear."""
        return np.asarray(self.gains.any(axis=0))

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        """Each reading relative to its row's condition. A column that is not used is 0, even where missing."""
        origin = self.centres[0]
        labels = _nearest((rows - origin) * self.metric, (self.centres - origin) * self.metric)
        scaled = (rows - self.centres[labels]) * self.gains[labels]
        return np.where(self.used, np.clip(scaled, *self.limits), 0.0)

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        self.metric = shapes.check("metric", self.metric, "columns")
        self.centres = shapes.check("centres", self.centres, "conditions", "columns")
        self.gains = shapes.check("gains", self.gains, "conditions", "columns")
        self.limits = shapes.check("limits", self.limits, "sides", "columns")


def fit_conditions(rows: np.ndarray, offsets: np.ndarray, rng: np.random.Generator) -> OperatingConditions:
    """Find the conditions, which may be just one."""
    lengths = np.diff(offsets)
    fraction = (np.arange(len(rows)) - np.repeat(offsets[:-1], lengths) + 0.5) / np.repeat(lengths, lengths)
    level, spread = _level_and_spread(rows)
    steps = np.delete(np.diff(rows, axis=0), offsets[1:-1] - 1, axis=0)
    is_counter = ((steps == 1) | np.isnan(steps)).all(axis=0) & (steps == 1).any(axis=0)  # the chains know the age
    metric = _inverse(spread * ~is_counter)
    points, chosen = (rows - level) * metric, rng.permutation(len(rows))[:_SAMPLE]
    labels = _nearest(points, _centres(np.nan_to_num(points[chosen]), fraction[chosen]))
    groups = [rows[labels == label] for label in np.unique(labels)]
    centres, scales = map(np.array, zip(*map(_level_and_spread, groups), strict=True))
    centres = np.where([np.isnan(group).all(axis=0) for group in groups], level, centres)
    pooled = np.sqrt((scales**2).mean(axis=0))
    gains = _inverse(np.maximum(scales, _SCALE_FLOOR * pooled) * (pooled * metric > TINY))
    unclipped = OperatingConditions(metric, centres, gains, np.outer([-np.inf, np.inf], np.ones_like(metric)))
    low, high = np.quantile(np.nan_to_num(unclipped.standardise(rows)), [_SPIKES, 1 - _SPIKES], axis=0)
    return replace(unclipped, limits=np.array([low - (high - low) / 2, high + (high - low) / 2]))


def _level_and_spread(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level, spread = means_and_scales(rows)
    return level, spread * (np.fmax.reduce(rows) > np.fmin.reduce(rows))


def _inverse(spread: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre in the columns that each point has."""
    return np.asarray(np.argmin(~np.isnan(points) @ centres.T**2 - 2 * np.nan_to_num(points) @ centres.T, axis=1))


def _centres(points: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Cut the points into fragments, join those that touch, and keep the groups that occur throughout life."""
    count = int(np.clip(len(np.unique(points, axis=0)) // _FRAGMENT_ROWS, 1, _FRAGMENTS))
    labels = _nearest(points, cluster_centres(points, count))
    solid = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) >= _FRAGMENT_ROWS / 2)]
    touching = [[not _apart(points[first], points[second]) for second in solid] for first in solid]
    count, joined = connected_components(np.array(touching), directed=False)
    groups = [np.concatenate([solid[part] for part in np.flatnonzero(joined == group)]) for group in range(count)]
    centres = [points[group].mean(axis=0) for group in groups if abs(fraction[group].mean() - 0.5) < _TIMING]
    return np.array(centres or [points.mean(axis=0)])


def _apart(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether a gap divides two clusters even without their most telling column, which may be just a coarse sensor."""
    line = first.mean(axis=0) - second.mean(axis=0)
    line[np.abs(line).argmax()] = 0
    return bool(line @ line > TINY + _GAP * ((first @ line).std() + (second @ line).std()))
