"""Linear-Gaussian rows with missing cells, integrated out in each lane whatever its pattern.

A cell is a hole where `doubt` is positive. A missing target has a flat prior. A missing predictor has a Gaussian prior:
its value in `design` is the mean and its doubt the variance. Given a state, the holes of a row are then jointly Gaussian,
and one small inverse gives both the row's density and what a fit needs.
"""

import math
from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import LN2, log, split
from statewise.engine.kernels.lanes import WIDTH, Value, any_lane, filled_like, load, store, where
from statewise.engine.kernels.products import multiply
from statewise.engine.kernels.transpose import pick_rows

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_NO_WEIGHT = 1e-30  # a smaller share of a row cannot change a sum of doubles that matters


@inline
def _invert(matrix: np.ndarray, size: int) -> Value:
    """Invert the positive definite matrix[:size, :size] in place, and return the log of its determinant."""
    product, powers = filled_like(load(matrix, (0, 0)), 1.0), filled_like(load(matrix, (0, 0)), 0.0)
    for pivot in range(size):
        product, power = split(product * load(matrix, (pivot, pivot)))
        powers += power
        scale = 1.0 / load(matrix, (pivot, pivot))
        store(matrix, (pivot, pivot), 1.0)
        for b in range(size):
            store(matrix, (pivot, b), load(matrix, (pivot, b)) * scale)
        for a in range(size):
            if a != pivot:
                factor = load(matrix, (a, pivot))
                store(matrix, (a, pivot), 0.0)
                for b in range(size):
                    store(matrix, (a, b), load(matrix, (a, b)) - factor * load(matrix, (pivot, b)))
    return powers * LN2 + log(product)


@inline
def _dot(x: np.ndarray, y: np.ndarray) -> Value:
    total = filled_like(load(x, (0,)), 0.0)
    for d in range(len(x)):
        total += load(x, (d,)) * load(y, (d,))
    return total


@inline
def _find_holes(doubt: np.ndarray, predictors: int, places: np.ndarray, precisions: np.ndarray) -> Any:
    """List each lane's holes and their prior precisions; a lane with no target, or out of holes, lists one past the end.

    Returns the most holes in a lane, whether each lane has a target, and what the priors add to its log-density.
    """
    size = len(doubt)
    constant = targets = filled_like(load(doubt, (0,)), 0.0)
    for p in range(predictors, size):
        targets += where(load(doubt, (p,)) > 0.0, 0.0, 1.0)
    previous = where(targets > 0.0, -1.0, size)
    for count in range(size):
        place, variance = filled_like(previous, size), filled_like(previous, 1.0)
        for p in range(size - 1, -1, -1):
            found = (load(doubt, (p,)) > 0.0) & (previous < p)
            place, variance = where(found, p, place), where(found, load(doubt, (p,)), variance)
        if not any_lane(place < size):
            return count, targets > 0.0, constant
        is_target = (place >= predictors) & (place < size)
        constant += where(is_target, _HALF_LOG_TAU, log(variance) * -0.5)
        store(places, (count,), place)
        store(precisions, (count,), where(is_target, 0.0, 1.0 / variance))
        previous = place
    return size, targets > 0.0, constant


@kernel
def integrate(design: np.ndarray, doubt: np.ndarray, states: Any, results: Any, fit: Any, scratch: Any) -> None:
    """Fill `results`, or if they are empty add to the moments in `fit`.

    `states` is (whiten, bias, offsets, effects), where `effects` is flat (states, design + 1, targets): the columns of
    `whiten`, then zeros. `results` is (log-densities, sums of squared residuals); the second may be empty. `fit` is
    (weights, spread weights, moments): moments[k] (design + 1, design + 1) gets half of what the holes' means and
    covariances change in the moments of `design` as it stands; adding its transpose gives the whole.
    """
    (whiten, bias, offsets, effects), (out, distances) = states, results
    weights, spread_weights, moments = fit
    places, precisions, pulls, shifts, residuals, columns, gram = scratch
    targets, size = whiten.shape[1:]
    for t in range(len(design)):
        count, informative, constant = _find_holes(doubt[t], size - targets, places, precisions)
        for k in range(len(whiten)):
            if not len(out) and not (count and any_lane(load(spread_weights, (t, k)) > _NO_WEIGHT)):
                continue
            multiply(whiten[k], design[t], residuals)
            for d in range(targets):
                store(residuals, (d,), load(residuals, (d,)) + bias[k, d])
            for a in range(count):
                pick_rows(effects, places[a], k * (size + 1) * targets, columns[a])
                store(pulls, (a,), _dot(columns[a], residuals))
                for b in range(a + 1):
                    product = _dot(columns[a], columns[b])
                    store(gram, (b, a), product)
                    store(gram, (a, b), product + load(precisions, (a,)) if a == b else product)
            log_determinant = _invert(gram, count)
            squares = filled_like(constant, 0.0)
            for a in range(count):
                shift = 0.0 - _dot(pulls[:count], gram[a])
                store(shifts, (a,), shift)
                squares += shift * shift * load(precisions, (a,))
                for d in range(targets):
                    store(residuals, (d,), load(residuals, (d,)) + shift * load(columns, (a, d)))
            if len(out):
                squares += _dot(residuals, residuals)
                store(out, (t, k), where(informative, offsets[k] + constant - (log_determinant + squares) * 0.5, 0.0))
                if len(distances):
                    store(distances, (t, k), where(informative, squares, 0.0))
                continue
            for lane in range(WIDTH):
                weight, spread = weights[t, k, lane], spread_weights[t, k, lane]
                for a in range(count if spread > _NO_WEIGHT else 0):
                    if places[a, lane] == size:
                        break
                    line, pull = moments[k, int(places[a, lane])], weight * shifts[a, lane]
                    for p in range(size):
                        line[p] += pull * design[t, p, lane]
                    line[size] += pull
                    for b in range(count):
                        line[int(places[b, lane])] += 0.5 * (pull * shifts[b, lane] + spread * gram[a, b, lane])


@kernel
def count_holes(doubt: np.ndarray, predictors: int, out: np.ndarray) -> None:
    """Each slot's number of holes, or −1 if it has no target."""
    for t in range(len(doubt)):
        count = targets = filled_like(load(doubt, (t, 0)), 0.0)
        for p in range(doubt.shape[1]):
            is_hole = load(doubt, (t, p)) > 0.0
            count += where(is_hole, 1.0, 0.0)
            targets += where(is_hole, 0.0, 1.0 if p >= predictors else 0.0)
        store(out, (t,), where(targets > 0.0, count, -1.0))


@kernel
def pack_slots(block: np.ndarray, slots: np.ndarray, packed: np.ndarray, unpack: bool) -> None:
    """Copy these slots of `block` to consecutive slots of `packed`, or back."""
    for place in range(len(slots)):
        (t, lane), (step, side) = divmod(np.uint32(slots[place]), WIDTH), divmod(np.uint32(place), WIDTH)
        for column in range(block.shape[1]):
            if unpack:
                block[t, column, lane] = packed[step, column, side]
            else:
                packed[step, column, side] = block[t, column, lane]
