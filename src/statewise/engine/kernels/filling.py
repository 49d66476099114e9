"""Estimates of the missing cells of an autoregression, for when they serve as lags.

A row's estimate needs those of its lags, so rows are filled in waves: all rows of a wave can run side by side.
`guide` is (slopes, offsets, noises, stable slopes, level, limits), about the level. `limits` holds the stationary
spread, the doubt about a series that has shown no value, and the largest doubt.
"""

from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import exp, log
from statewise.engine.kernels.lanes import FEWEST_LANES, WIDTH, Value, filled_like, load, maximum, minimum, store, where

_ROUNDING = 1e-14  # the least share of a variance that conditioning can leave


@inline
def _ceiling(limits: np.ndarray, d: int, previous: Value, previous_doubt: Value) -> Value:
    return minimum(maximum(previous * previous + limits[0, d], previous_doubt), limits[2, d])


@kernel
def number_waves(filled: np.ndarray, doubt: np.ndarray, offsets: np.ndarray, guide: Any, waves: np.ndarray) -> None:
    """Fill the rows that have no full lags, and give each other row with a NaN its wave, from 1."""
    level, limits, width = guide[4], guide[5], filled.shape[1]
    lags = guide[3].shape[1] // width
    for sequence in range(len(offsets) - 1):
        for row in range(offsets[sequence], offsets[sequence + 1]):
            place, missing = row - offsets[sequence], False
            for d in range(width):
                missing |= np.isnan(filled[row, d])
            if missing and place >= lags:
                for earlier in range(row - lags, row):
                    waves[row] = max(waves[row], waves[earlier])
                waves[row] += 1
            elif missing:
                for d in range(width):
                    if np.isnan(filled[row, d]) and place == 0:
                        filled[row, d], doubt[row, d] = level[d], limits[1, d]
                    elif np.isnan(filled[row, d]):
                        filled[row, d] = filled[row - 1, d]
                        doubt[row, d] = _ceiling(limits, d, filled[row - 1, d] - level[d], doubt[row - 1, d])


@inline
def _predict(state: int, guide: Any, scratch: Any) -> Value:
    """One state's mean and variance of each cell, given the lags and the observed cells; and their log-density."""
    design, doubts, means, variances, _, covariance, spare = scratch
    slopes, (width, size) = guide[0][state], guide[0].shape[1:]
    score = filled_like(load(design, (0,)), 0.0)
    for d in range(width):
        mean = filled_like(score, guide[1][state, d])
        for p in range(size):
            mean += load(design, (p,)) * slopes[d, p]
        store(means, (state, d), mean)
        for other in range(d + 1):  # the lower triangle only
            value = filled_like(score, guide[2][state, d, other])
            for p in range(size):
                value += load(doubts, (p,)) * (slopes[d, p] * slopes[other, p])
            store(covariance, (d, other), value)
        store(variances, (state, d), load(covariance, (d, d)) * _ROUNDING)
    for seen in range(width):
        error = load(design, (size + seen,)) - load(means, (state, seen))
        variance, observed = maximum(load(covariance, (seen, seen)), load(variances, (state, seen))), error == error
        precision, error = where(observed, 1.0 / variance, 0.0), where(observed, error, 0.0)
        score -= where(observed, (log(variance) + error * error * precision) * 0.5, 0.0)
        for d in range(width):
            store(spare, (0, d), load(covariance, (max(d, seen), min(d, seen))))
        for d in range(width):
            gain = load(spare, (0, d)) * precision
            store(means, (state, d), load(means, (state, d)) + gain * error)
            for other in range(d + 1):
                store(covariance, (d, other), load(covariance, (d, other)) - gain * load(spare, (0, other)))
    for d in range(width):
        store(variances, (state, d), maximum(load(covariance, (d, d)), load(variances, (state, d))))
    return score


@inline
def _estimate(guide: Any, scratch: Any) -> None:
    """Leave each cell's mean and variance in `spare`: the states', weighed by how well each explains the row."""
    design, doubts, means, variances, weights, _, spare = scratch
    states, width, size = guide[0].shape
    zero = filled_like(load(design, (0,)), 0.0)
    best, total = zero - np.inf, zero
    for state in range(states):
        store(weights, (state,), _predict(state, guide, scratch))
        best = maximum(load(weights, (state,)), best)
    for state in range(states):
        store(weights, (state,), where(best > -np.inf, exp(load(weights, (state,)) - best), 1.0))
        total += load(weights, (state,))
    for d in range(width):
        mean = variance = settled = zero
        for state in range(states):
            mean += load(weights, (state,)) * load(means, (state, d))
        mean /= total
        for state in range(states):
            apart = load(means, (state, d)) - mean
            variance += load(weights, (state,)) * (load(variances, (state, d)) + apart * apart)
        for p in range(size):
            settled += load(design, (p,)) * guide[3][d, p]
        variance /= total
        ceiling = _ceiling(guide[5], d, load(design, (size - width + d,)), load(doubts, (size - width + d,)))
        # Past the ceiling next to nothing is known. The estimate fades without a jump, or a fit could go round in circles.
        faded = where(variance < ceiling * 2.0, settled + (mean - settled) * (2.0 - variance / ceiling), settled)
        store(spare, (0, d), where(ceiling >= variance, mean, faded))
        store(spare, (1, d), minimum(variance, ceiling))


@inline
def _set_lane(array: np.ndarray, index: int, lane: int, value: float) -> None:
    if array.ndim == 1:
        array[index] = value
    else:
        array[index, lane] = value


@inline
def _get_lane(array: np.ndarray, index: int, lane: int) -> Value:
    if array.ndim == 1:
        return array[index]
    return array[index, lane]


@inline
def _fill_rows(filled: np.ndarray, doubt: np.ndarray, rows: np.ndarray, guide: Any, scratch: Any) -> None:
    """Fill as many rows as `scratch` has lanes: one, if it has no such axis."""
    design, doubts, spare, level, width = scratch[0], scratch[1], scratch[6], guide[4], filled.shape[1]
    lags = len(doubts) // width
    for lane in range(len(rows)):
        for lag in range(lags + 1):
            for d in range(width):
                row, place = rows[lane] - lags + lag, lag * width + d
                _set_lane(design, place, lane, filled[row, d] - level[d])
                if lag < lags:
                    _set_lane(doubts, place, lane, doubt[row, d])
    _estimate(guide, scratch)
    for lane in range(len(rows)):
        for d in range(width):
            if np.isnan(filled[rows[lane], d]):
                filled[rows[lane], d] = level[d] + _get_lane(spare[0], d, lane)
                doubt[rows[lane], d] = _get_lane(spare[1], d, lane)


@kernel
def fill_waves(
    filled: np.ndarray, doubt: np.ndarray, rows: np.ndarray, bounds: np.ndarray, guide: Any, lanes: Any, scalars: Any
) -> None:
    """Fill `rows`, in which wave w runs from bounds[w] to bounds[w + 1]. `lanes` and `scalars` are scratch."""
    for wave in range(len(bounds) - 1):
        begin, end = bounds[wave], bounds[wave + 1]
        while end - begin >= FEWEST_LANES:
            _fill_rows(filled, doubt, rows[begin : min(begin + WIDTH, end)], guide, lanes)
            begin += WIDTH
        for place in range(begin, end):
            _fill_rows(filled, doubt, rows[place : place + 1], guide, scalars)
