"""Imputes the missing cells of an autoregression, each with a mean and a variance, for when they serve as lags.

A row's estimates need those of its lags, so rows are filled in waves: all rows of a wave can run side by side.
"""

from typing import NamedTuple

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels import conditioning
from statewise.engine.kernels.conditioning import PACK_STEPS, Algebra, Imputation, Pack, States, list_missing
from statewise.engine.kernels.functions import exp
from statewise.engine.kernels.lanes import REGISTER, WIDTH, any_lane, lane_bits, load, lowest_bit, maximum, store, where
from statewise.engine.kernels.transpose import Table, read_register

_UNMOVED, _DIGITS = 1e-11, 1e-14  # shares of an estimate's deviation and of its mean that are only rounding
_HOPELESS = -1e300  # states that all score less than this count alike


class Guide(NamedTuple):
    """How the autoregressions carry on through rows with no value. Values are measured from `level`, to keep digits."""

    level: np.ndarray  # (columns,) the stationary mean of the average state
    slopes: np.ndarray  # (lags × columns + 1, columns × states), the last being intercepts
    growth: np.ndarray  # (columns, lags × columns + 1) the mean squares of those slopes, then the mean noise
    stable: np.ndarray  # (columns, lags × columns) the slopes of an average state, made stable
    limits: np.ndarray  # (3, columns) variances: stationary, before any value is seen, and the largest allowed


class Plan(NamedTuple):
    """Incomplete rows in the order in which to fill them."""

    rows: np.ndarray
    keys: np.ndarray  # wave × (design + 1) + the missing cells in the row's design, or + 0 if it has no value
    stale: np.ndarray  # by place in the imputation: whether a row's lags have changed since it was filled


@kernel
def list_incomplete(table: Table, begin: int, end: int, out: np.ndarray) -> int:
    """List the rows from `begin` to `end` that have a NaN, and return their number."""
    cells, width = table.cells[begin * table.stride : end * table.stride], table.stride
    count = unlisted = 0
    for first in range(0, len(cells), REGISTER):
        x = read_register(cells, first, len(cells) - first)
        bits = lane_bits(x == x) ^ (1 << REGISTER) - 1
        while bits:
            row = (first + lowest_bit(bits)) // width
            out[count], bits = begin + row, bits & bits - 1
            count, unlisted = count + (row >= unlisted), row + 1
    return count


@inline
def _estimate(table: Table, imputed: Imputation, row: int, column: int) -> tuple[float, float]:
    value, estimate = table.cells[row * table.stride + column], imputed.cells[imputed.places[row], column]
    return (estimate[0], estimate[1]) if np.isnan(value) else (np.float64(value), 0.0)


@inline
def _variance_cap(guide: Guide, column: int, previous: tuple[float, float]) -> float:
    away = previous[0] - guide.level[column]
    return min(max(away * away + guide.limits[0, column], previous[1]), guide.limits[2, column])


@kernel
def number_waves(
    table: Table,
    imputed: Imputation,
    guide: Guide,
    rows: np.ndarray,
    offsets: np.ndarray,
    known: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Give these incomplete rows their keys, with wave 0 if they lack full lags, and a first estimate: the value before.

    `known`, unless empty, is (rows, 2, columns) with means and variances to take as they are, and NaN elsewhere.
    """
    width, size, sequence = table.stride, len(table.centre), 0
    lags, wave, lacking, oldest = size // width - 1, 0, 0, 0
    for item in range(len(rows)):
        row, missing = rows[item], 0
        while offsets[sequence + 1] <= row:
            sequence += 1
        while rows[oldest] < row - lags:
            for column in range(width):
                lacking -= np.isnan(table.cells[rows[oldest] * width + column])
            oldest += 1
        for column in range(width):
            if np.isnan(table.cells[row * width + column]):
                estimate, missing = imputed.cells[imputed.places[row], column], missing + 1
                if len(known) and not np.isnan(known[row, 0, column]):
                    estimate[0], estimate[1] = known[row, 0, column], known[row, 1, column]
                elif row == offsets[sequence]:
                    estimate[0], estimate[1] = guide.level[column], guide.limits[1, column]
                else:
                    previous = _estimate(table, imputed, row - 1, column)
                    estimate[0], estimate[1] = previous[0], _variance_cap(guide, column, previous)
        wave, lacking = 0 if row - offsets[sequence] < lags else (wave if oldest < item else 0) + 1, lacking + missing
        keys[item] = wave * (size + 1) + (lacking if missing < width else 0)


@inline
def _settle(
    table: Table, imputed: Imputation, guide: Guide, row: int, column: int, mean: float, variance: float
) -> bool:
    """Store an estimate, with its variance capped. Returns whether it differs from the one it replaces."""
    cap = _variance_cap(guide, column, _estimate(table, imputed, row - 1, column))
    if not variance <= cap:
        # Almost nothing is known, so the mean fades to the stable forecast. A jump could keep EM from converging.
        settled, lags = guide.level[column], guide.stable.shape[1] // table.stride
        for lag in range(lags):
            for other in range(table.stride):
                away = _estimate(table, imputed, row - lags + lag, other)[0] - guide.level[other]
                settled += away * guide.stable[column, lag * table.stride + other]
        mean = settled + (mean - settled) * (2.0 - variance / cap) if variance < cap * 2.0 else settled
        variance = cap
    estimate = imputed.cells[imputed.places[row], column]
    moved, grown = max(abs(mean - estimate[0]) - _DIGITS * abs(mean), 0.0), abs(variance - estimate[1])
    estimate[0], estimate[1] = mean, variance
    return moved * moved > _UNMOVED**2 * variance or grown > _UNMOVED * variance


@inline
def _mark_stale(imputed: Imputation, plan: Plan, row: int, lags: int) -> None:
    for later in range(row + 1, min(row + lags + 1, len(imputed.places))):
        if imputed.places[later]:
            plan.stale[imputed.places[later]] = True


@inline
def _fill_blank(table: Table, imputed: Imputation, guide: Guide, row: int, spare: np.ndarray) -> bool:
    """Impute a row with no value, weighing all states alike. `spare` is scratch for means and variances."""
    width, count = table.stride, guide.slopes.shape[1]
    lags, states, means, variances = len(table.centre) // width - 1, count // width, spare[:count], spare[count:]
    for place in range(count):
        means[place] = guide.slopes[-1, place]
    for column in range(width):
        variances[column] = guide.growth[column, -1]
    for lag in range(lags):
        for other in range(width):
            (value, lag_variance), p = _estimate(table, imputed, row - lags + lag, other), lag * width + other
            slopes, away = guide.slopes[p], value - guide.level[other]
            for place in range(count):
                means[place] += away * slopes[place]
            for column in range(width):
                variances[column] += lag_variance * guide.growth[column, p]
    changed = False
    for column in range(width):
        own, mean, spread = means[column * states : (column + 1) * states], 0.0, 0.0
        for k in range(states):
            mean += own[k]
        mean /= states
        for k in range(states):
            spread += (own[k] - mean) ** 2
        mean, variance = guide.level[column] + mean, variances[column] + spread / states
        changed |= _settle(table, imputed, guide, row, column, mean, variance)
    return changed


@inline
def _blend_states(states: States, pack: Pack, steps: int, work: Algebra, blend: np.ndarray) -> None:
    """Weigh the states by how well each explains a row.

    blend[t, a] gets the mean shift of missing cell a and its weighted sum of variances. blend[t, −1] gets the best score
    and the total weight.
    """
    last, predictors = blend.shape[1] - 1, states.whiten.shape[2] - states.whiten.shape[1]
    for t in range(steps):
        for a in range(last + 1):
            store(blend, (t, a, 0), _HOPELESS if a == last else 0.0)
            store(blend, (t, a, 1), 0.0)
    for k in range(len(states.whiten)):
        for t in range(steps):
            score = conditioning.factorise(states, k, pack, t, work)
            conditioning.invert(pack.missing[t], work)
            conditioning.solve(states, k, pack, t, work)
            score = maximum(score - conditioning.squared_distance(pack, t, work) * 0.5, _HOPELESS)
            best = load(blend, (t, last, 0))
            lesser = exp(where(score > best, best - score, score - best))
            kept, weight = where(score > best, lesser, 1.0), where(score > best, 1.0, lesser)
            earlier = load(blend, (t, last, 1)) * kept
            scale = 1.0 / (earlier + weight)
            store(blend, (t, last, 0), maximum(score, best))
            store(blend, (t, last, 1), earlier + weight)
            for a in range(min(pack.missing[t], last)):
                place = load(pack.places, (t, a))
                if not any_lane((place >= predictors) & (place < states.whiten.shape[2])):
                    break
                mean = load(blend, (t, a, 0))
                apart = load(work.shifts, (a,)) - mean
                added = weight * load(work.covariance, (a, a)) + apart * apart * (earlier * weight * scale)
                store(blend, (t, a, 0), mean * (earlier * scale) + load(work.shifts, (a,)) * (weight * scale))
                store(blend, (t, a, 1), load(blend, (t, a, 1)) * kept + added)


@kernel
def fill_waves(
    table: Table,
    imputed: Imputation,
    states: States,
    guide: Guide,
    plan: Plan,
    pack: Pack,
    work: Algebra,
    scratch: tuple[np.ndarray, np.ndarray],
) -> None:
    """Fill the plan's stale rows, and mark those that a change makes stale. `scratch` is `blend` and `spare`."""
    size, (blend, spare) = len(table.centre), scratch
    predictors, lags, item = size - table.stride, size // table.stride - 1, 0
    while item < len(plan.rows):
        blank, count = plan.keys[item] // (size + 1) * (size + 1), 0
        while item < len(plan.rows) and plan.keys[item] <= blank + size and count < PACK_STEPS * WIDTH:
            row = plan.rows[item]
            if plan.stale[imputed.places[row]]:
                plan.stale[imputed.places[row]] = False
                if plan.keys[item] > blank:
                    pack.rows[count // WIDTH, count % WIDTH], count = row, count + 1
                elif _fill_blank(table, imputed, guide, row, spare):
                    _mark_stale(imputed, plan, row, lags)
            item += 1
        if count:
            _blend_states(states, pack, list_missing(table, imputed, predictors, pack, count), work, blend)
        for slot in range(count):
            (t, lane), changed = divmod(slot, WIDTH), False
            for a in range(pack.missing[t]):
                p = int(pack.places[t, a, lane])
                if not predictors <= p < size:
                    break
                mean = table.centre[p] + pack.starts[t, a, lane] + blend[t, a, 0, lane]
                variance = blend[t, a, 1, lane] / blend[t, -1, 1, lane]
                changed |= _settle(table, imputed, guide, pack.rows[t, lane], p - predictors, mean, variance)
            if changed:
                _mark_stale(imputed, plan, pack.rows[t, lane], lags)
