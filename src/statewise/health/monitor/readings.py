"""Checks on the readings themselves: their level, and whether a sensor is stuck, silent or out of its range."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from statewise.errors import InputError
from statewise.health.monitor import kernels
from statewise.health.monitor.tails import independent_samples, run_limit
from statewise.health.monitor.tracks import VARIANCE_FLOOR, WINDOW, Tracks, precision_of
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

READING_CHECKS = ("level", "stuck", "silent", "limit")
_LEVEL_SHARE, _RUN_SHARE = 0.25, 0.01  # of the false-alarm rate
_RECENT = 5  # a level alarm ends once this many last rows are well back
_RELEASE = 0.6  # of its limit, to which a level must return to end an alarm, so that one fault is one event
_HELD_SCORE = 1.01  # meanwhile
_BATCHES = 5  # long stretches whose means show a slow trend
_BASELINES = {"jump": 100.0, "surge": 1000.0}  # time constants in rows: a quick change needs less allowance
_SETTLED_SAMPLES = 20  # independent looks at a level, below which the sensor is said to wander
_LEVEL_TOLERANCE = 2.0  # deviations of the readings: real sensors creep this far unharmed
_SMOOTH_DEGREES = 3.0  # fewest degrees of freedom of a level limit; keeps it finite, near 20 deviations
_NOISY_DEGREES = 6.0  # the same for a sensor that is mostly noise, near 7 deviations of its level
_DEGREES_PER_SAMPLE = 0.25  # a short record hides slow swings, so it overstates its independent samples
_WALK_DEVIATIONS = 4.0  # of a random walk; 3 if its pace were known, which a short record leaves in doubt
_UNDERSTATEMENT = 3.0  # times by which a short record may understate the variance of a level
_TIGHT_RELATION = 100.0  # a ratio of variances: the other sensors explain 99% of this one
_FEWEST_CHANGES = 20  # a sensor that changed less often has no measurable dynamics; its level is still watched
_LARGEST_READING = 1e6  # deviations; keeps every score finite


@dataclass(eq=False)
class ReadingChecks(Stored, tag="ReadingChecks"):
    """One value for each sensor, unless a shape is given."""

    rows: int  # of healthy data
    centre: np.ndarray
    scale: np.ndarray  # 0 for a sensor that never varied
    step_scale: np.ndarray
    modelled: np.ndarray
    wanders: np.ndarray
    slowness: np.ndarray  # the share of a wanderer's level that may be more than white noise
    diffusion: np.ndarray  # the variance that a wanderer's level gains in a row
    relations: np.ndarray  # (sensors, sensors); column j gives sensor j's departure from what the others imply
    level_limits: np.ndarray  # (2, 2 × sensors): for a sudden change and a creep, of levels and then departures
    run_limits: np.ndarray  # (2, sensors): stuck, silent
    ranges: np.ndarray  # (2, sensors): the plain limits, low and high

    @classmethod
    def learn(cls, healthy: np.ndarray, tracks: Tracks, ranges: np.ndarray, rate: float) -> Self:
        """Set every limit from the whole healthy record."""
        lowest, width = np.nanmin(healthy, axis=0), healthy.shape[1]
        varies, seen = np.nanmax(healthy, axis=0) > lowest, ~np.isnan(healthy)
        centre, scale = np.where(varies, np.nanmean(healthy, axis=0), lowest), np.nanstd(healthy, axis=0) * varies
        standardised = _standardise(np.nan_to_num(tracks.held - centre), scale)
        changed = [steps[own][1:] != 0 for steps, own in zip(tracks.steps.T, seen.T, strict=True)]
        modelled = np.array([ends.sum() >= _FEWEST_CHANGES for ends in changed])
        levels = tracks.whole_windows(standardised)
        wanders = varies & (_level_samples(levels) < _SETTLED_SAMPLES)
        steps = np.sqrt((tracks.steps**2).mean(axis=0))
        step_variance = _standardise(steps, scale) ** 2
        noise = np.minimum(step_variance / (2 * WINDOW * levels.var(axis=0) + VARIANCE_FLOOR), 1)
        slowness = wanders * (1 - noise / _UNDERSTATEMENT)
        diffusion = wanders * _diffusion(levels, tracks.slots[tracks.ages >= WINDOW - 1], step_variance)

        # A coarse or constant sensor must be a step off for most of a window, since flicker is healthy.
        resolution = np.abs(tracks.steps).min(axis=0, where=tracks.steps != 0, initial=np.inf)
        flicker = np.where(np.isfinite(resolution), _standardise(resolution, scale), 1) / 2
        own = np.maximum(varies * _level_limits(standardised, tracks, rate * _LEVEL_SHARE / width), flicker)
        relations = _relations(standardised * modelled)
        related = _level_limits(_departures(standardised, tracks, relations), tracks, rate * _LEVEL_SHARE / width)
        runs = np.array([[run_limit(ends, rate * _RUN_SHARE / width) for ends in kind] for kind in (changed, seen.T)])
        limits = np.hstack([own, related])
        return cls(
            len(healthy), centre, scale, steps, modelled, wanders, slowness, diffusion, relations, limits, runs, ranges
        )

    def blank(self, machines: int) -> dict[str, np.ndarray]:
        """The memory of new machines. Rows before their start count as typical."""
        shapes = {"levels": (WINDOW,), "recent": (_RECENT,), "raised": ()} | dict.fromkeys(_BASELINES, ())
        return {name: np.zeros((machines, *shape, 2 * len(self.centre))) for name, shape in shapes.items()}

    def model_inputs(self, tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
        """The modelled sensors, as steps if they wander, and which of them, or of their lags, rest on a carried value."""
        inputs = np.where(self.wanders, _standardise(tracks.steps, self.step_scale), self._levels(tracks))
        return inputs[:, self.modelled], (tracks.streak <= 1 + self.wanders)[:, self.modelled]

    def scores(self, tracks: Tracks, memory: dict[str, np.ndarray]) -> list[np.ndarray]:
        """(rows, sensors) for each of READING_CHECKS."""
        excess = np.where(tracks.gap > 0, 0, np.maximum(self.ranges[0] - tracks.held, tracks.held - self.ranges[1]))
        outside = np.where(excess > 0, _HELD_SCORE + _standardise(excess, self.scale), 0)
        stuck, silent = tracks.repeats / self.run_limits[0], tracks.gap / self.run_limits[1]
        return [self._level_scores(tracks, memory), stuck, silent, outside]

    def _levels(self, tracks: Tracks) -> np.ndarray:
        """A constant sensor reads 1 whenever it is off its value."""
        offset = np.nan_to_num(tracks.held - self.centre)
        return np.where(self.scale > 0, _standardise(offset, self.scale), offset != 0)

    def _level_scores(self, tracks: Tracks, memory: dict[str, np.ndarray]) -> np.ndarray:
        own = self._levels(tracks)
        levels = np.hstack([own, _departures(own, tracks, self.relations)])
        means, surges = tracks.means(levels, memory["levels"]), np.empty(levels.shape)
        offset = np.minimum(np.abs(means), 2 * np.abs(tracks.means(levels, memory["recent"])))
        # The record cannot rule out that a wanderer is a random walk, whose reach grows as the root of time: from the
        # spread that it showed or, if it happened to turn back, at its variogram's pace. A steady creep outgrows both.
        pace = np.append(self.slowness / self.rows, np.zeros(own.shape[1]))
        walk = _WALK_DEVIATIONS**2 * np.append(self.diffusion, np.zeros(own.shape[1]))
        ages, began = tracks.ages[:, None], memory["began"][tracks.slots, None]
        scores = offset / np.sqrt(np.maximum(self.level_limits[1] ** 2 * (1 + pace * ages), walk * ages))
        for name, rows in _BASELINES.items():
            kernels.surges(means, tracks.slots, memory[name], rows, surges)
            behind = np.minimum(ages - began, rows) + began * np.exp(2 * (began - ages) / rows)  # it starts `began` old
            sudden = np.sqrt(np.maximum(self.level_limits[0] ** 2 * (1 + pace * behind), walk * behind / 2))
            scores = np.maximum(scores, np.minimum(offset, surges) / sudden)
        kernels.latch(scores, tracks.slots, memory["raised"], _RELEASE, _HELD_SCORE)
        return np.asarray(np.maximum(scores[:, : own.shape[1]], scores[:, own.shape[1] :]))

    def _check_restored(self) -> None:
        shapes = Shapes(sensors=len(self.centre), levels=2 * len(self.centre), pair=2)
        for name in ("centre", "scale", "step_scale", "slowness", "diffusion"):
            shapes.check(name, getattr(self, name), "sensors")
        shapes.check("relations", self.relations, "sensors", "sensors")
        require_positive("level limits", shapes.check("level limits", self.level_limits, "pair", "levels"))
        require_positive("run limits", np.append(shapes.check("runs", self.run_limits, "pair", "sensors"), self.rows))
        flags = {(each.dtype.kind, each.shape) for each in (self.modelled, self.wanders)}
        if flags != {("b", self.centre.shape)} or self.ranges.shape != self.run_limits.shape:
            raise InputError("the monitor's sensors do not agree in number")


def _standardise(offsets: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scale = np.where(scale > 0, scale, 1)
    return np.asarray(offsets.clip(-_LARGEST_READING * scale, _LARGEST_READING * scale) / scale)


def _level_samples(levels: np.ndarray) -> np.ndarray:
    """Independent looks at each level. Long batches reveal a trend that a faster cycle hides."""
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(levels, _BATCHES)])
    slow = batches.var(axis=0, ddof=1) / np.maximum(levels.var(axis=0), VARIANCE_FLOOR)
    return np.asarray(np.minimum(independent_samples(levels), _BATCHES / np.maximum(slow, VARIANCE_FLOOR)))


def _diffusion(levels: np.ndarray, slots: np.ndarray, step_variance: np.ndarray) -> np.ndarray:
    """The variance q a row of a random walk under white noise, from the variogram of neighbouring windows.

    That is 2qW/3 + (the variance of a step)/W for windows of W rows. A short record measures this lag well.
    """
    changes = (levels[WINDOW:] - levels[:-WINDOW])[slots[WINDOW:] == slots[:-WINDOW]]
    variogram = (changes**2).sum(axis=0) / max(len(changes), 1)
    return np.asarray(np.maximum(variogram - step_variance / WINDOW, 0) * 3 / (2 * WINDOW))


def _level_limits(standardised: np.ndarray, tracks: Tracks, rate: float) -> np.ndarray:
    """Student prediction limits for a sudden change and for a creep, stretched to cover any rare healthy level."""
    levels = tracks.whole_windows(standardised)
    samples = _level_samples(levels)
    spread = np.maximum(levels.std(axis=0), np.quantile(np.abs(levels), 1 - rate, axis=0) / -special.ndtri(rate / 2))
    # Noise pins down part of a noisy sensor's spread; a smooth wanderer has nothing but its few swings.
    floor = np.clip(_DEGREES_PER_SAMPLE * independent_samples(standardised), _SMOOTH_DEGREES, _NOISY_DEGREES)
    degrees = np.maximum(_DEGREES_PER_SAMPLE * samples, [floor, np.full_like(floor, _SMOOTH_DEGREES)])
    student = -special.stdtrit(degrees, rate / 2)
    return np.asarray(np.maximum(spread * student * np.sqrt(1 + 1 / samples), _LEVEL_TOLERANCE))


def _relations(standardised: np.ndarray) -> np.ndarray:
    """Differencing hides a lasting break in a relation between sensors from the model, so it is watched as a level.

    A column is zero unless the relation is tight and its departures settle, since wanderers often agree by chance.
    """
    precision = precision_of(standardised)
    departures = standardised @ precision
    spread = departures.std(axis=0)
    real = (np.diag(precision) > _TIGHT_RELATION) & (_level_samples(departures) >= _SETTLED_SAMPLES) & (spread > 0)
    return np.asarray(real * precision / np.maximum(spread, np.sqrt(np.diag(precision))))


def _departures(levels: np.ndarray, tracks: Tracks, relations: np.ndarray) -> np.ndarray:
    """0 while a sensor that weighs in the relation is missing."""
    return np.where(np.sign(tracks.gap) @ (np.abs(relations) > 1) > 0, 0, levels @ relations)
