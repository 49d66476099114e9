"""From raw readings to moving averages, in a state of fixed size for each unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster import hierarchy

from statewise.engine.compiler import kernel
from statewise.prepare.clusters import means_and_scales
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

TINY = 1e-9  # a spread below this share of a column's own is rounding
SPANS = np.array([0.015, 0.04, 0.12, 0.35, np.inf])  # of the typical life; the last average is the unit's baseline
FAST, RECENT, BASELINE, ROUGHNESS, LOST = 0, 2, 4, 5, 6  # places among the averages
OPENING = 0.05  # of the typical life
RIDGE = 1e-4  # added to the variances of scaled columns, so that duplicates stay invertible
_SAMPLE = 600  # rows clustered; Ward's method takes their square in time
_MOST_CONDITIONS = 12
_EXTREME = 0.05  # the share of readings at each end that is clipped before a column is scaled
_LINEAR = 2.5  # deviations: beyond these a scaled reading is compressed
_TIGHT = 0.01  # of a column's spread: a cluster gains little by being tighter
_TIMING = 0.2  # a cluster whose mean share of life is further than this from a half is wear, not a condition
_SPIKE = 3.0  # times the 90% point of a column's changes from row to row


@dataclass(eq=False)
class Sensors(Stored, tag="LifeSensors"):
    """Scales each column within operating conditions, and follows its exponential moving averages."""

    life: float  # the typical one, in rows
    metric: np.ndarray  # (columns,) one over the spread of all rows
    centres: np.ndarray  # (conditions, columns)
    gains: np.ndarray  # (conditions, columns); 0 for a column that cannot show wear
    spike: np.ndarray  # (columns,) the furthest that a scaled reading may lie from the median of the last three
    covariance: np.ndarray  # (columns, columns) of scaled readings

    @classmethod
    def fit(cls, histories: list[np.ndarray], life: float, rng: np.random.Generator) -> Self:
        """Find the operating conditions, which may be just one."""
        rows, steps = np.concatenate(histories), np.concatenate([np.diff(history, axis=0) for history in histories])
        is_counter = np.fmax.reduce(steps) == np.fmin.reduce(steps)  # a constant, or the age over again
        metric = ~is_counter / means_and_scales(rows)[1]
        labels = _nearest(rows, _conditions(histories, metric, rng), metric)
        centres, spreads = np.stack([_centre_and_spread(rows[labels == label]) for label in np.unique(labels)], axis=1)
        spreads = np.maximum(spreads, spreads.mean(axis=0) / 2)  # a coarse sensor may not move in one condition
        gains = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads * metric > TINY)
        sensors = cls(life, metric, centres, gains, np.empty(0), np.empty(0))
        scaled = [interpolated(sensors.scale(history)) for history in histories]
        jumps = np.abs(np.concatenate([np.diff(history, axis=0) for history in scaled]))
        sensors.spike = _SPIKE * np.quantile(jumps, 0.9, axis=0)
        sensors.covariance = second_moment(np.concatenate(scaled)) + RIDGE * np.eye(len(metric))
        return sensors

    @property
    def opening(self) -> int:
        """The first rows: they show whether a unit began worn, and a history that lacks no more counts as from new."""
        return int(np.ceil(OPENING * self.life))

    def scale(self, rows: np.ndarray) -> np.ndarray:
        """Readings on a scale that is linear for ordinary values and logarithmic beyond. An unused column is 0."""
        labels = _nearest(rows, self.centres, self.metric)
        return np.where(self.gains.any(axis=0), np.arcsinh((rows - self.centres[labels]) * self.gains[labels]), 0.0)

    def blank(self, units: int) -> np.ndarray:
        """The state of `advance` before any row."""
        return np.zeros((units, len(SPANS) + 1, 3, len(self.metric)))

    def advance(self, state: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Take in scaled rows of the units in `slots`, and give their (rows, spans + 2, columns) averages.

        After those over each span come `ROUGHNESS`, the recent mean absolute change from row to row, and `LOST`. A sensor
        that has gone silent is regressed on the others, and `LOST` is the share of its variance that they do not explain.
        """
        decays, out = 1 - 2 / (np.maximum(SPANS * self.life, 1) + 1), np.empty((len(rows), LOST + 1, rows.shape[1]))
        _average(state, slots, rows, self.spike, decays, out)
        out[:, LOST] = is_silent = out[:, LOST] < np.exp(-2)  # no reading for the recent span
        out[:, ROUGHNESS] = np.where(is_silent, self.spike / _SPIKE, out[:, ROUGHNESS])
        gappy = np.flatnonzero(is_silent.any(axis=1))
        for silent in np.unique(is_silent[gappy], axis=0):
            places, shared = gappy[(is_silent[gappy] == silent).all(axis=1)], self.covariance[~silent]
            slopes = np.linalg.solve(shared[:, ~silent], shared)
            out[places, :ROUGHNESS] = out[places, :ROUGHNESS][..., ~silent] @ slopes
            out[places, LOST] *= 1 - (shared * slopes).sum(axis=0) / np.diag(self.covariance)
        return out

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, life="", metric="columns", spike="columns", covariance="columns columns")
        check_fields(self, shapes, centres="conditions columns", gains="conditions columns")
        require_positive("its life and covariance", np.append(self.life, np.linalg.eigvalsh(self.covariance)))


def check_fields(record: object, shapes: Shapes, **axes: str) -> None:
    """Hold each named field of a restored record to finite floats with the named axes."""
    for name, names in axes.items():
        setattr(record, name, shapes.check(name, getattr(record, name), *names.split())[()])


def interpolated(history: np.ndarray) -> np.ndarray:
    """Fill the gaps in place, along time. A column with no reading becomes 0."""
    for column in history.T:
        if (gaps := np.isnan(column)).any():
            known = np.flatnonzero(~gaps)
            column[gaps] = np.interp(np.flatnonzero(gaps), known, column[known]) if len(known) else 0
    return history


def second_moment(rows: np.ndarray) -> np.ndarray:
    """The mean outer product of the rows."""
    return np.asarray(rows.T @ rows / max(len(rows), 1))


def _centre_and_spread(rows: np.ndarray) -> np.ndarray:
    """The mean and a multiple of the deviation, which is 0 for a constant."""
    rows = np.where(np.isnan(rows).all(axis=0), 0, rows)
    low, high = np.nanquantile(rows, [_EXTREME, 1 - _EXTREME], axis=0)
    centre, spread = means_and_scales(np.where(high > low, rows.clip(low, high), rows))
    return np.array([centre, _LINEAR * spread * (np.fmax.reduce(rows) > np.fmin.reduce(rows))])


def _nearest(rows: np.ndarray, centres: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """The nearest centre, in the columns that each row has."""
    points, centres = (rows - centres[0]) * metric, (centres - centres[0]) * metric
    return np.asarray(np.argmin(~np.isnan(points) @ centres.T**2 - 2 * np.nan_to_num(points) @ centres.T, axis=1))


def _conditions(histories: list[np.ndarray], metric: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The centres of tight clusters among which units move throughout life; else one centre."""
    rows, shares = np.concatenate(histories), np.concatenate([np.linspace(0, 1, len(each)) for each in histories])
    gaps, best = np.isnan(rows).sum(axis=1), means_and_scales(rows)[0][None]
    chosen = rng.permutation(np.flatnonzero(gaps == gaps.min()))[:_SAMPLE]
    if len(chosen) <= 4 * _MOST_CONDITIONS or not metric.any():
        return best
    sample, least = np.where(np.isnan(rows[chosen]), best, rows[chosen]), np.inf
    sample = sample.clip(*np.quantile(sample, [0.01, 0.99], axis=0))  # so that a spike is no cluster
    tree = hierarchy.ward((sample - best) * metric)
    for count in range(1, _MOST_CONDITIONS + 1):
        labels = hierarchy.fcluster(tree, count, "maxclust") - 1
        groups = [labels == label for label in range(labels.max() + 1)]
        centres = np.array([sample[group].mean(axis=0) for group in groups])
        # Merely cutting a cloud into k parts shrinks its spread k times at the most.
        cost = np.log(((sample - centres[labels]).std(axis=0) * metric)[metric > 0] + _TIGHT).mean() + np.log(count)
        lasting = np.array([abs(shares[chosen[group]].mean() - 0.5) < _TIMING for group in groups])
        if cost < least and lasting[labels].mean() > 1 - _TIMING:
            moves = [np.ptp(_nearest(history, centres[lasting], metric)) > 0 for history in histories]
            best, least = (centres[lasting], cost) if count == 1 or np.mean(moves) > 0.5 else (best, least)
    return best


@kernel
def _average(
    state: np.ndarray, slots: np.ndarray, rows: np.ndarray, spike: np.ndarray, decays: np.ndarray, out: np.ndarray
) -> None:
    """For each span, `state` has the mean reading, the mean absolute change and their weight.

    Its last entry has the two previous readings, and the weight that is left to the latest, which `out` gets as `LOST`.
    """
    for row in range(len(rows)):
        own = state[slots[row]]
        for column in range(rows.shape[1]):
            own[-1, 2, column] *= decays[RECENT]
            value, last, before = rows[row, column], own[-1, 0, column], own[-1, 1, column]
            if own[-1, 2, column] == 0:
                last = before = value
            median = max(min(value, last), min(max(value, last), before))
            despiked = min(max(value, median - spike[column]), median + spike[column])
            change = min(abs(value - last), spike[column])
            if not np.isnan(value):
                own[-1, 0, column], own[-1, 1, column], own[-1, 2, column] = value, last, 1.0
            for span in range(len(decays)):
                own[span, 2, column] *= decays[span]
                if not np.isnan(value):
                    own[span, 2, column] += 1
                    own[span, 0, column] += (despiked - own[span, 0, column]) / own[span, 2, column]
                    own[span, 1, column] += (change - own[span, 1, column]) / own[span, 2, column]
                out[row, span, column] = own[span, 0, column]
            out[row, ROUGHNESS, column], out[row, LOST, column] = own[RECENT, 1, column], own[-1, 2, column]
