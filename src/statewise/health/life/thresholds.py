"""`fails_at`: limits that end a life, and the lives that trends towards them suggest where too few were reached."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.health.life.sensors import interpolated
from statewise.health.lives import Lives
from statewise.limits import check_memory
from statewise.names import find_columns, numbered, quoted
from statewise.validation import numbers

CONFIRMED = 3  # readings beyond a limit that are no glitch
SIMULATED = 60  # lives; more would hardly change the answers
_GROWTHS = np.linspace(
    0, 3, 13
)  # the logarithms of how much faster wear may be at the end of a history than at its start
_PACE_SPREAD, _PACE_DRIFT = 0.3, 0.5  # of the logarithm of the rate of wear: between units, and over one life
_KNEE = 6.0  # what that logarithm gains in a life after a knee, which comes in time for half of the units
_SKIPPED = (0, 0.5, 0.8)  # shares of a history that a trend may leave out as running-in; each gets as many lives
_FURTHEST = 50  # times its own length; a history says nothing of a limit that is further off
_SLOWEST = 4  # times the extrapolated life, at which a simulated one is cut off


def checked_limits(fails_at: Mapping[str, float] | Mapping[int, float] | None, data: Sequences) -> np.ndarray:
    """(2, columns): each column's limit, and 1 if it rises to that, -1 if it falls, or 0 if it has none."""
    limits = np.zeros((2, data.n_columns))
    if not isinstance(fails_at, Mapping | None):
        raise InputError(f"fails_at must give a limit for a column, as in {{'capacity': 1.4}}, not {fails_at!r}")
    names = list(data.columns or numbered(data.n_columns))
    for key, limit in (fails_at or {}).items():
        if (isinstance(key, str) and data.columns is None) or (
            not isinstance(key, str) and key not in range(len(names))
        ):
            raise InputError(f"fails_at: the data has no column {quoted(key)}; unnamed columns are numbered from 0")
        place = names.index(find_columns(key, names, "fails_at")[0]) if isinstance(key, str) else key
        firsts = [own[~np.isnan(own)][:CONFIRMED] for own in np.split(data.values[:, place], data.offsets[1:-1])]
        if numbers("fails_at", limit).ndim or not len(first := np.concatenate(firsts)):
            raise InputError(f"fails_at needs one number for {quoted(key)}, and readings in that column")
        limits[:, place] = limit, 1 if float(limit) > np.median(first) else -1
    return limits


def is_beyond(rows: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Whether each row has reached a limit."""
    return np.asarray((((rows - limits[0]) * limits[1] >= 0) & (limits[1] != 0)).any(axis=1))


def cut_at_limits(values: np.ndarray, lives: Lives, limits: np.ndarray) -> Lives:
    """A life fails at the first row that, like most of the readings around it, is beyond a limit."""
    if not limits[1].any():
        return lives
    ends, failed = lives.ends.copy(), lives.failed.copy()
    for life, rows in enumerate(lives.rows(values)):
        read = np.flatnonzero(~np.isnan(rows[:, limits[1] != 0]).all(axis=1))
        beyond = ndimage.median_filter(is_beyond(rows[read], limits), 2 * CONFIRMED - 1, mode="nearest")
        if beyond.any():
            ends[life], failed[life] = lives.starts[life] + read[beyond.argmax()] + 1, True
    return Lives(lives.starts, ends, failed)


def extrapolated_lives(histories: list[np.ndarray], limits: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Simulate units that wear as these do, at an uncertain and wandering pace, until they reach a limit."""
    limited = np.flatnonzero(limits[1])
    margins = [(limits[0] - rows)[:, limited] * limits[1, limited] for rows in histories if len(rows) > CONFIRMED]
    trends = []
    for unit in rng.permutation(len(margins))[: SIMULATED // len(_SKIPPED)]:
        fits = [[_Trend(column, skipped) for column in interpolated(margins[unit]).T] for skipped in _SKIPPED]
        trends += [min(fits[0], fit, key=_life) for fit in fits]  # a recent slowing is more often a pause than a cure
    trends = [own for own in trends if _life(own) < np.inf]
    if not trends:
        raise InputError(
            f"no unit moves towards its limit in fails_at fast enough to reach it in {_FURTHEST} times the rows given: "
            "give longer histories, or some that fail"
        )
    lives = []
    for own in (trends[number % len(trends)] for number in range(SIMULATED)):
        life = _life(own)
        check_memory(8 * SIMULATED * life * limits.shape[1], f"extrapolating lives of {life:,.0f} rows")
        count = int(_SLOWEST * life) + 1
        wander = np.cumsum(rng.normal(0, _PACE_DRIFT / np.sqrt(life), count))
        knee = np.clip(np.arange(count) / life - rng.uniform(0, 2), 0, 1) * _KNEE
        clock = np.cumsum(np.exp(rng.normal(0, _PACE_SPREAD) + wander + knee))
        rows = np.zeros((count, limits.shape[1]))
        for column, trend in zip(limited, own, strict=True):
            noise = np.resize(np.roll(trend.residuals, rng.integers(len(trend.residuals))), count)
            rows[:, column] = limits[0, column] - limits[1, column] * (trend.margin(clock.clip(0, 2 * life)) + noise)
        (end,) = cut_at_limits(rows, Lives(np.zeros(1, int), np.array([count]), np.ones(1, bool)), limits).ends
        lives.append(rows[:end].copy())
    return lives


class _Trend:
    """The distance to a limit, which shrinks at a steady or an exponentially growing rate once the unit has run in."""

    def __init__(self, margin: np.ndarray, skipped: float) -> None:
        margin = margin if margin.any() else margin + 1  # it was never read
        age, steady = np.arange(1, len(margin) + 1), ndimage.median_filter(margin, 2 * CONFIRMED - 1, mode="nearest")
        later, growths = age > min(skipped * len(age), len(age) - 2 * CONFIRMED), np.maximum(_GROWTHS, 1e-6) / len(age)
        fits = [np.polyfit(np.expm1(growth * age[later]) / growth, steady[later], 1, full=True) for growth in growths]
        misfits = np.array([fit[1].sum() for fit in fits])
        best = int(misfits.argmin()) if misfits.min() < misfits[0] / 2 else 0  # a slight bend may be a passing one
        (self.slope, self.start), self.growth, self.running_in = fits[best][0], growths[best], np.zeros(len(age))
        self.residuals, self.running_in = (margin - self.margin(age))[later], (steady - self.margin(age)) * ~later
        life = np.log1p(-self.growth * self.start / self.slope) / self.growth if self.slope < 0 < self.start else np.inf
        self.life = max(life, CONFIRMED) if life < _FURTHEST * len(age) else np.inf

    def margin(self, age: np.ndarray) -> np.ndarray:
        running_in = np.interp(age, np.arange(1, len(self.running_in) + 1), self.running_in)
        return np.asarray(self.start + self.slope * np.expm1(self.growth * age) / self.growth + running_in)


def _life(trends: list[_Trend]) -> float:
    return float(min(trend.life for trend in trends))
