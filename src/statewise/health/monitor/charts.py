"""EWMA control charts, and limits for them that healthy data passes at a given rate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from statewise.errors import InputError
from statewise.health.monitor import kernels
from statewise.health.monitor.levels import LEVEL_SPAN, LEVEL_TOLERANCE, MARGIN, independent_samples, level_limits
from statewise.health.monitor.tracks import track_whole
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

# After the likelihood's chart, each of these has one for every sensor.
SENSOR_CHARTS = ("shift", "spread", "dynamics", "level", "relation")
_ERROR_SPAN = 60  # a change of spread or rhythm takes more rows to show
_LIKELIHOOD_READINGS = 200  # in the likelihood's average, so that many sensors need few rows
_SHORTEST_SPAN = 5
# Shares of the false-alarm rate. New data strays further than held-out data, and single sensors most of all.
_LIKELIHOOD_SHARE, _SENSOR_SHARE = 0.6, 0.001
_TAIL_SAMPLES = 10  # independent values from which a tail is estimated
_PROBE = 0.01  # the tail at which healthy charts are compared with normal ones
_TAIL_POWER = 3  # the limit lies about so many times further out, in log odds, than that
_PARTS = 4  # in which the levels are calibrated, to hold fewer copies of them at once


@dataclass(frozen=True, eq=False)
class Charts(Stored, tag="MonitorCharts"):
    """(1 + 5 × sensors,) each: the likelihood's chart, then those of SENSOR_CHARTS."""

    centres: np.ndarray
    spans: np.ndarray
    limits: np.ndarray  # as distances from the centres
    room: np.ndarray  # (2, charts): how far down and up each centre may drift
    pace: float  # the share of its distance by which it does so in a row: it takes as long as the healthy record

    @classmethod
    def learn(cls, signals: np.ndarray, slots: np.ndarray, sensors: int, rate: float) -> tuple[Self, float]:
        """Calibrate on held-out healthy signals, of which so many `sensors` are watched.

        Also gives the independent samples behind the likelihood's limit.
        """
        centres, spans = observed_mean(signals), np.full(signals.shape[1], float(_ERROR_SPAN))
        *errors, level, relation = by_chart(np.arange(len(spans)))
        spans[level] = spans[relation] = LEVEL_SPAN
        spans[0] = max(_LIKELIHOOD_READINGS / sensors, _SHORTEST_SPAN)
        limits, room = np.full(len(spans), np.inf), np.zeros((2, len(spans)))
        averages = cls(centres, spans, limits, room, 0.0)._whole(signals, slots)
        noise = np.sqrt(observed_mean((signals - centres) ** 2))
        noise[noise < np.sqrt(np.finfo(float).eps)] = 1  # a signal that healthy data never moved
        # Dependence between rows is hard to measure on a short record, so it may only widen a chart.
        deviations = np.maximum(averages.std(axis=0), noise / np.sqrt(spans))
        deviations *= np.sqrt(1 + spans / len(signals))  # for the error of the centre
        samples = float(independent_samples(averages[:, :1])[0])
        origin = np.nanmin(signals[:, 0] - centres[0], initial=0) - deviations[0]  # below every healthy surprise
        tail = origin + _tail_limit(averages[:, 0] - origin, samples, rate * _LIKELIHOOD_SHARE)
        limits[0] = max(tail, -special.stdtrit(samples + 1, rate * _LIKELIHOOD_SHARE) * deviations[0])
        own = np.concatenate(errors)
        limits[own] = deviations[own] * _common_limit(averages[:, own] / deviations[own], rate * _SENSOR_SHARE)
        limits[errors[0]] = np.hypot(limits[errors[0]], LEVEL_TOLERANCE)  # a harmless creep shifts the errors too
        for own in np.array_split(np.append(level, relation), min(_PARTS, len(level))):
            levels = track_whole(signals[:, own], slots)
            limits[own], room[:, own] = level_limits(levels, averages[:, own], deviations[own], rate / sensors)
        return cls(centres, spans, limits, room, 1 / len(signals)), samples

    def start(self, machines: int) -> np.ndarray:
        """The state of new machines, for which the rows before the first count as typical."""
        return np.tile([[0], [0], [np.nan]], (machines, 1, len(self.limits)))

    def scores(self, signals: np.ndarray, slots: np.ndarray, ages: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Each chart's distance from its centre, where 1 is its limit."""
        distances = _distances(self._averages(signals, slots, ages, state))
        distances /= self.limits
        return distances

    def covering(self, signals: np.ndarray, slots: np.ndarray, rate: float) -> Self:
        """Charts whose limits are widened where these signals would come near them."""
        distances = _distances(replace(self, limits=np.full(len(self.limits), np.inf))._whole(signals, slots))
        return replace(self, limits=np.maximum(self.limits, MARGIN * np.quantile(distances, 1 - rate, axis=0)))

    def _whole(self, signals: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._averages(signals, slots, np.zeros_like(slots), self.start(slots.max() + 1))

    def _averages(self, signals: np.ndarray, slots: np.ndarray, ages: np.ndarray, state: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(signals - self.centres)
        kernels.smooth(values, slots, ages, 2 / (self.spans + 1), self.limits, self.room, float(self.pace), state)
        return values

    def _check_restored(self) -> None:
        shapes = Shapes(pair=2)
        shapes.check("centres", self.centres, "charts")
        require_positive("spans", shapes.check("spans", self.spans, "charts"))
        require_positive("limits", shapes.check("limits", self.limits, "charts"))
        if (shapes.check("room", self.room, "pair", "charts") * [[-1], [1]] < 0).any() or not 0 <= self.pace < 1:
            raise InputError("the monitor's drift is out of range")


def by_chart(values: np.ndarray) -> list[np.ndarray]:
    """(..., sensors) for each of SENSOR_CHARTS."""
    return np.split(values[..., 1:], len(SENSOR_CHARTS), axis=-1)


def observed_mean(values: np.ndarray) -> np.ndarray:
    """Column means that skip NaN, and are 0 for an empty column."""
    seen = ~np.isnan(values)
    return np.asarray(values.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1))


def _distances(averages: np.ndarray) -> np.ndarray:
    """Turn the charts' averages into distances from their centres, in place. A high likelihood is no fault."""
    averages[:, 0] = np.maximum(averages[:, 0], 0)
    return np.abs(averages, out=averages)


def _common_limit(standardised: np.ndarray, rate: float) -> float:
    """A Student limit for the worst of many charts, widened if their healthy tail is heavier than a normal one."""
    worst, tails = np.abs(standardised).max(axis=1), 2 * max(int(standardised.any(axis=0).sum()), 1)
    heaviness = max(np.quantile(worst, 1 - _PROBE) / -special.ndtri(_PROBE / tails), 1)
    return float(-special.stdtrit(independent_samples(worst[:, None])[0], rate / tails) * heaviness**_TAIL_POWER)


def _tail_limit(values: np.ndarray, samples: float, rate: float) -> float:
    """What a positive value exceeds with the chance `rate`, if its tail is a power law (Hill's estimator)."""
    tail = min(0.5, max(_TAIL_SAMPLES / samples, 3 * rate))
    top = np.sort(values)[-max(1, int(tail * len(values))) - 1 :]
    return float(top[0] * (tail / rate) ** np.log(top[1:] / top[0]).mean()) if top[0] > 0 else 0.0
