"""What each sensor should read, given the context columns and the machine's regime or its phase in a cycle."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from statewise.errors import InputError
from statewise.health.monitor import kernels
from statewise.health.monitor.regimes import find_regimes
from statewise.health.monitor.rhythm import count_phases, find_rhythm, phase_sums, phases_at, smoothed
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

_KNOTS = (0.25, 0.5, 0.75)  # quantiles of a context column, at which its effect may bend
_PRIOR_ROWS = 20  # pseudo-observations that pull a state's variance towards the pooled one
_LEAST_SCALE = 1e-3  # of a sensor's overall deviation, for one that its context or rhythm gives exactly
_CLIP = 4.0  # deviations; in the search for a rhythm, a spike counts for no more
_OFF_CONSTANT = (
    6.0  # the residual of a constant sensor that is off its value: it alarms within ten rows, but not at one
)
_QUARTILES_PER_DEVIATION = 1.349  # the interquartile range of a normal distribution
_SLIPS_PER_CYCLE, _MOST_SLIP = 0.3, 0.01  # the chance of gaining a phase, or of losing one; at most so much in a row
_PHASE_WEIGHT = 0.2  # of the evidence in a phase: a misfit of ten deviations then costs 1.6 nats, and a slip over 4.6
_LARGEST = 1e150  # of a context column, so that its effect is a number
_FOLLOWS_ON = 0.5  # the prior chance that a sequence takes up the cycle where the healthy data, and its age, leave it


class Expected(NamedTuple):
    """(rows, sensors) each, and NaN for a context column."""

    means: np.ndarray
    scales: np.ndarray

    def residuals(self, readings: np.ndarray) -> np.ndarray:
        """The readings' departures, in deviations."""
        reach = kernels.LARGEST_RESIDUAL * self.scales
        errors = readings - self.means
        return np.divide(errors.clip(-reach, reach), self.scales, out=_OFF_CONSTANT * np.sign(errors), where=reach > 0)


@dataclass(frozen=True, eq=False)
class Baseline(Stored, tag="MonitorBaseline"):
    """A hidden Markov model of the operating state, on top of a piecewise linear regression on the context."""

    context: np.ndarray  # (sensors,) whether each column is context
    knots: np.ndarray  # (context columns, 1 + knots): the mean, then where the effect bends
    slopes: np.ndarray  # (knots.size, sensors)
    means: np.ndarray  # (regimes, phases, sensors)
    scales: np.ndarray  # the same; 0 for a sensor that never varied
    switching: float  # the chance in each row that the regime is drawn afresh
    period: float  # rows; 1 without a rhythm
    next_phase: int  # that of the row after the healthy data

    @classmethod
    def learn(
        cls, readings: np.ndarray, offsets: np.ndarray, context: np.ndarray, blocks: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """The baseline, and each row's residuals from state means that were estimated without its block."""
        width, given = readings.shape[1], readings[:, context]
        knots = np.reshape(
            [[np.nanmean(each), *np.nanquantile(each, _KNOTS)] for each in given.T], (-1, len(_KNOTS) + 1)
        )
        varies = (np.nanmax(readings, axis=0) > np.nanmin(readings, axis=0)) & ~context
        design = _design(given, knots)
        slopes = _regress(readings, design) * varies
        centre = np.where(varies, np.nanmean(readings, axis=0), np.nanmin(readings, axis=0))
        values, least = (readings - centre - design @ slopes) * varies, _LEAST_SCALE * np.nanstd(readings, axis=0)
        standard = (values - np.nanmean(values, axis=0)) / np.where(varies, np.maximum(np.nanstd(values, 0), least), 1)
        if rhythm := find_rhythm(np.split(standard.clip(-_CLIP, _CLIP), offsets[1:-1])):
            period, states, widths = rhythm
            shape, switches, next_phase = (1, count_phases(period), width), 0, int(states[-1]) + 1
        else:
            period, states, widths = 1.0, find_regimes(standard), np.ones(width, np.int64)
            shape, switches, next_phase = (int(states.max()) + 1, 1, width), int((np.diff(states) != 0).sum()), 0
        means, scales, errors = _state_moments(values, states, shape[0] * shape[1], widths, blocks)
        scales = np.maximum(scales, least) * varies
        residuals = Expected(np.where(context, np.nan, 0), scales[states]).residuals(errors)
        table = (centre + means).reshape(shape), scales.reshape(shape)
        return cls(context, knots, slopes, *table, (switches + 1) / len(values), period, next_phase), residuals

    def start(self, machines: int) -> np.ndarray:
        """(machines, regimes, phases): the state probabilities before the first row."""
        regimes, phases, _ = self.means.shape
        chances = np.full((machines, regimes, phases), (1 - _FOLLOWS_ON) / phases)
        chances[:, :, self.next_phase % phases] += _FOLLOWS_ON
        return chances / regimes

    def expect(self, readings: np.ndarray, slots: np.ndarray, ages: np.ndarray, filtered: np.ndarray) -> Expected:
        """Filter new rows, and move `filtered` past them."""
        effects = self._effects(readings)
        means, scales = self.means[0], np.broadcast_to(self.scales[0, 0], readings.shape)
        if filtered[0].size > 1:
            turns, scratch, out = phases_at(ages, self.period), filtered[0].copy(), np.zeros((2, *readings.shape))
            kernels.filter_states(
                readings - effects, slots, turns, filtered, self.means, self.scales, self._settings, scratch, out
            )
            means, scales = out[0], np.sqrt(out[1])
        return Expected(means + effects, np.where(self.context, np.nan, scales))

    def with_regime(self, readings: np.ndarray, slots: np.ndarray, ages: np.ndarray, new: np.ndarray) -> Self:
        """A baseline with one more regime, at the level of the `new` rows. It shares the rhythm, if there is one."""
        first = replace(self, means=self.means[:1], scales=self.scales.min(axis=0, keepdims=True))
        shift = _quartiles((readings - self._effects(readings) - first.means[0].mean(axis=0))[new])[1]
        expected = first.expect(readings - shift, slots, ages, first.start(slots.max() + 1))
        low, middle, high = _quartiles((readings - shift - expected.means)[new])
        deviation, shift = (high - low) / _QUARTILES_PER_DEVIATION, shift + middle
        scale = np.maximum(first.scales, np.maximum(deviation, _LEAST_SCALE * np.abs(shift)))
        scales = np.concatenate([np.where(self.scales > 0, self.scales, scale), scale])
        return replace(self, means=np.concatenate([self.means, first.means + shift]), scales=scales)

    @cached_property
    def _settings(self) -> tuple[float, float, float]:
        """With a rhythm, the evidence is tempered so that slipping out of phase costs more than any fault's misfit."""
        if (phases := self.means.shape[1]) == 1:
            return float(self.switching), 0.0, 1.0
        rhythmic = max(np.count_nonzero(self.means[0].std(axis=0) > self.scales[0].mean(axis=0)), 1)
        slip = min(_SLIPS_PER_CYCLE / self.period, _MOST_SLIP)
        return float(self.switching), slip, float(_PHASE_WEIGHT * phases / self.period / rhythmic)

    def _effects(self, readings: np.ndarray) -> np.ndarray:
        return np.where(
            self.context, np.nan, _design(readings[:, self.context].clip(-_LARGEST, _LARGEST), self.knots) @ self.slopes
        )

    def _check_restored(self) -> None:
        if not (1 <= self.period < np.inf and 0 <= self.switching <= 1 and self.context.dtype == bool):
            raise InputError("the monitor's period, regimes or context are out of range")
        shapes = Shapes(phases=count_phases(self.period))
        shapes.check("context", self.context, "sensors")
        shapes.check("means", self.means, "regimes", "phases", "sensors")
        require_positive("scales", np.nextafter(shapes.check("scales", self.scales, "regimes", "phases", "sensors"), 1))
        knots = self.context.sum(), len(_KNOTS) + 1
        if self.knots.shape != knots or self.slopes.shape != (self.knots.size, len(self.context)):
            raise InputError("the monitor's regression does not fit its context columns")


def _design(context: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A linear spline basis: each centred column, then its excess over each knot."""
    design = context[:, :, None] - knots
    design[:, :, 1:] = np.maximum(design[:, :, 1:], 0)
    return design.reshape(len(context), knots.size)


def _regress(readings: np.ndarray, design: np.ndarray) -> np.ndarray:
    """(design columns, sensors) least-squares slopes, each from the rows that have its sensor and all the context."""
    slopes, complete = np.zeros((design.shape[1], readings.shape[1])), ~np.isnan(design).any(axis=1)
    for sensor, column in enumerate(readings.T if design.size else ()):
        if not (rows := complete & ~np.isnan(column)).any():
            raise InputError(f"no healthy row has both column {sensor} and every context column")
        centred = design[rows] - design[rows].mean(axis=0)
        units = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)
        slopes[:, sensor] = np.linalg.lstsq(centred / units, column[rows] - column[rows].mean())[0] / units
    return slopes


def _state_moments(
    values: np.ndarray, states: np.ndarray, count: int, widths: np.ndarray, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state's means and deviations, and each row's errors from the means of the other blocks."""
    whole = smoothed(phase_sums(values, states, count), widths)
    means, errors = whole[0] / np.maximum(whole[1], 1), np.empty(values.shape)
    for block in np.unique(blocks):
        held = blocks == block
        sums, counts = whole - smoothed(phase_sums(values[held], states[held], count), widths)
        errors[held] = values[held] - np.where(counts > 0, sums / np.maximum(counts, 1), means)[states[held]]
    squares, counts = smoothed(phase_sums(errors**2, states, count), widths)
    return means, np.sqrt((squares + _PRIOR_ROWS * np.nanmean(errors**2, axis=0)) / (counts + _PRIOR_ROWS)), errors


def _quartiles(values: np.ndarray) -> np.ndarray:
    """(3, columns), and 0 for a column without a reading."""
    return np.asarray(np.nanquantile(np.where(np.isnan(values).all(axis=0), 0, values), [0.25, 0.5, 0.75], axis=0))
