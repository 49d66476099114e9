"""Faults of the sensors themselves: wild values, a stuck or silent sensor, and readings outside plain limits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from statewise.errors import InputError
from statewise.health.monitor.kernels import LARGEST_RESIDUAL
from statewise.health.monitor.tracks import Tracks
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

SENSOR_CHECKS = ("stuck", "silent", "limit")
_SHORTEST_RUN = 10  # rows of repeats or gaps that are never a fault
_FEWEST_RUNS = 5  # a sensor that changed or reported less often cannot be called stuck or silent
_NEVER = 1e300  # a limit that nothing reaches
_TRIMMED = 0.01  # of a sensor's distinct values at each end; the rest are its usual range
_WILD_RANGES = 5.0  # a value so many times that range outside it is wild, if it is rare and brief
_RARE = 0.05  # of the readings
_JUST_OVER = 1.01  # the score of a reading just outside a plain limit


@dataclass(frozen=True, eq=False)
class SensorChecks(Stored, tag="MonitorSensorChecks"):
    """Checks that need no model."""

    run_limits: np.ndarray  # (2, sensors): stuck, silent
    ranges: np.ndarray  # (2, sensors): the plain limits, low and high
    stops: np.ndarray  # (2, sensors): a lowest and highest reading at which it rests when idle or saturated, or NaN
    units: np.ndarray  # (sensors,) an excess over those that adds 1 to the score

    @classmethod
    def learn(cls, tracks: Tracks, context: np.ndarray, ranges: np.ndarray) -> Self:
        """Allow twice the longest healthy run of equal readings, and of gaps. Context may stay as it is for ever."""
        counts = np.array([np.count_nonzero(tracks.steps, axis=0) * ~context, (tracks.gap == 0).sum(axis=0)])
        units = np.nanstd(tracks.held, axis=0)
        least = np.where(counts < _FEWEST_RUNS, _NEVER, _SHORTEST_RUN)
        ends = np.array([np.nanmin(tracks.held, axis=0), np.nanmax(tracks.held, axis=0)])
        stops = np.where(((tracks.held == ends[:, None]) & (tracks.repeats > 0)).any(axis=1), ends, np.nan)
        return cls(least, ranges, stops, np.where(units > 0, units, 1)).covering(tracks)

    def covering(self, tracks: Tracks) -> Self:
        """Checks that also allow the runs in these rows."""
        longest = np.array([tracks.repeats.max(axis=0), tracks.gap.max(axis=0)])
        return replace(self, run_limits=np.maximum(self.run_limits, 2 * (longest + 1)))

    def scores(self, tracks: Tracks) -> list[np.ndarray]:
        """(rows, sensors) for each of SENSOR_CHECKS."""
        excess = np.where(tracks.gap > 0, 0, np.maximum(self.ranges[0] - tracks.held, tracks.held - self.ranges[1]))
        outside = np.where(excess > 0, _JUST_OVER + np.minimum(excess, LARGEST_RESIDUAL * self.units) / self.units, 0)
        repeats = np.where((tracks.held == self.stops[:, None]).any(axis=0), 0, tracks.repeats)
        return [repeats / self.run_limits[0], tracks.gap / self.run_limits[1], outside]

    def _check_restored(self) -> None:
        shapes = Shapes(pair=2)
        require_positive("run limits", shapes.check("run limits", self.run_limits, "pair", "sensors"))
        require_positive("units", shapes.check("units", self.units, "sensors"))
        if not self.ranges.shape == self.stops.shape == self.run_limits.shape:
            raise InputError("the monitor's plain limits do not match its sensors")


def wild_values(readings: np.ndarray) -> np.ndarray:
    """Which healthy readings are glitches, or codes such as -9999, that must not be learned as normal."""
    wild = np.zeros(readings.shape, bool)
    for column, out in zip(readings.T, wild.T, strict=True):
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        trimmed = int(np.ceil(_TRIMMED * len(distinct)))
        usual = np.append(distinct[trimmed:-trimmed], distinct[counts > _RARE * counts.sum()])
        if not len(usual):
            continue
        margin = _WILD_RANGES * np.ptp(usual)
        far = (column < usual.min() - margin) | (column > usual.max() + margin)
        starts, ends = np.flatnonzero(np.diff(far, prepend=False, append=False)).reshape(-1, 2).T
        # A sensor with one usual value has no range to judge by: a departure that recurs is its normal behaviour.
        if margin > 0 or len(starts) < _FEWEST_RUNS:
            out[far] = np.repeat(ends - starts < _SHORTEST_RUN, ends - starts)
    return wild
