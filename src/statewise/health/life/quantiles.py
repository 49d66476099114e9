"""Distributions of rows left, each held as a row of quantiles."""

import numpy as np
from scipy import special

from statewise.health.life.conditions import TINY
from statewise.health.life.kernels import interpolate_rows

SCORES = np.linspace(-4, 4, 81)  # the normal scores at which quantiles are held
LEVELS = special.ndtr(SCORES)
WEIGHTS = special.softmax(-(SCORES**2) / 2)  # the chance that each quantile stands for
MIDDLE = len(SCORES) // 2


def interpolated(at: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.interp` row by row; an argument with one axis is the same for every row."""
    (rows,) = np.broadcast_shapes(at.shape[:-1], knots.shape[:-1], values.shape[:-1])
    out = np.empty((rows, at.shape[-1]))
    interpolate_rows(*(np.broadcast_to(each, (rows, each.shape[-1])).copy() for each in (at, knots, values)), out)
    return out


def capped_mean(quantiles: np.ndarray, horizon: float) -> np.ndarray:
    """E[min(rows left, horizon)]."""
    return np.asarray(np.minimum(np.minimum(quantiles, horizon) @ WEIGHTS, horizon))


def quantile(quantiles: np.ndarray, level: float, scores: np.ndarray = SCORES) -> np.ndarray:
    """One quantile of each distribution."""
    position = np.interp(special.ndtri(level), scores, np.arange(len(scores)))
    return np.asarray(quantiles @ np.maximum(1 - np.abs(position - np.arange(len(scores))), 0))


def chance_within(quantiles: np.ndarray, rows: float) -> np.ndarray:
    """The chance that at most `rows` rows are left; never beyond the outermost levels held."""
    edge = rows + 0.5  # rows left is a whole number, and the quantiles are not
    above = np.clip((quantiles <= edge).sum(axis=1), 1, len(SCORES) - 1)
    low, high = (quantiles[np.arange(len(quantiles)), index] for index in (above - 1, above))
    part = np.clip((edge - low) / np.maximum(high - low, TINY), 0, 1)
    return np.asarray(special.ndtr(SCORES[above - 1] + part * (SCORES[1] - SCORES[0])))


def mixed(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The mixtures that take `share` from the second distribution."""
    if not (rows := share > 0).any():
        return first
    points, part = np.sort(np.hstack([first[rows], second[rows]]), axis=1), share[rows, None]
    chances = (1 - part) * interpolated(points, first[rows], LEVELS) + part * interpolated(points, second[rows], LEVELS)
    result = first.copy()
    result[rows] = interpolated(LEVELS, chances, points)
    return result


def by_age(typical_life: float, life_spread: float, age: np.ndarray) -> np.ndarray:
    """Rows left for a log-normal life that has lasted `age` rows."""
    alive = special.log_ndtr(-np.log(age[:, None] / typical_life) / life_spread)
    scores = -special.ndtri_exp(alive + special.log_ndtr(-SCORES))
    return np.asarray(np.maximum(typical_life * np.exp(life_spread * scores) - age[:, None], 0))
