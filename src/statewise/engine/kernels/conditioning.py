"""Linear-Gaussian rows with missing cells: their marginal densities, and their expected moments for the E-step.

A missing target has a flat prior, and a missing lag the Gaussian prior that `imputation` gives it. Given a state, a row's
missing cells are then jointly Gaussian, and one small factorisation gives its density, its moments and estimates of its
targets. Rows come in packs, sorted by pattern, and what a step of lanes shares with the one before is not computed again.
"""

from typing import NamedTuple

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import HALF_LOG_TAU, LN2, log, split
from statewise.engine.kernels.lanes import WIDTH, Value, any_lane, filled_like, load, maximum, store, sum_lanes, where
from statewise.engine.kernels.transpose import Table, add_rows, gather_step, pick_rows

PACK_STEPS = 16  # steps of lanes in a pack
_ROUNDING = 1e-16  # the least share of a precision that conditioning can leave


class States(NamedTuple):
    """As `gaussian.Joint`."""

    whiten: np.ndarray
    bias: np.ndarray
    offsets: np.ndarray
    effects: np.ndarray  # flat (states, design + 1, targets): the columns of `whiten`, then zeros


class Imputation(NamedTuple):
    """A Gaussian estimate of each missing cell of an autoregression. Without lags, both arrays are empty."""

    places: np.ndarray  # (rows,) int32: each incomplete row's place in `cells`, and 0 for the others
    cells: np.ndarray  # (1 + incomplete rows, columns, 2) means and variances


class Pack(NamedTuple):
    """Incomplete rows and their missing cells, the last first. A lane with no more lists the place past the design's end."""

    rows: np.ndarray  # (steps, lanes) int64
    design: np.ndarray  # (steps, design, lanes) with zeros in the missing cells
    places: np.ndarray  # (steps, missing, lanes), as are the next three
    starts: np.ndarray  # the prior mean of a missing cell, from which its shift is measured
    precisions: np.ndarray  # of its prior
    spreads: np.ndarray  # the variance of its prior, or 1 if that is flat
    constants: np.ndarray  # (steps, lanes) what the missing targets add to a log-density
    missing: np.ndarray  # (steps,) int64: the most in a lane
    shared: np.ndarray  # (steps + 1,) int64: how many of them lie as in the step before


class Algebra(NamedTuple):
    """One state's view of one step. Each array ends in an axis of lanes."""

    residuals: np.ndarray  # (targets,) with the missing cells at their starts
    columns: np.ndarray  # (missing, targets) the effect of each missing cell on them
    gram: np.ndarray  # (missing, missing) the products of those, in the lower triangle
    factor: np.ndarray  # of the missing cells' precision L D Lᵀ: L below the diagonal, 1 / D on it, and D Lᵀ above
    covariance: np.ndarray  # the inverse of that precision
    shifts: np.ndarray  # (missing,) from the starts to the means


@inline
def list_missing(table: Table, imputed: Imputation, predictors: int, pack: Pack, count: int) -> int:
    """Fill in the pack for its first `count` rows. Returns its number of steps; spare lanes repeat the last row."""
    steps, size = -(-count // WIDTH), len(table.centre)
    for lane in range((count - 1) % WIDTH + 1, WIDTH):
        pack.rows[steps - 1, lane] = pack.rows[steps - 1, lane - 1]
    for t in range(steps):
        design = pack.design[t]
        gather_step(table, pack.rows[t], design)
        previous, constant = filled_like(load(design, (0,)), size), filled_like(load(design, (0,)), 0.0)
        missing = shared = 0
        while missing < pack.places.shape[1]:
            place = filled_like(previous, -1.0)
            for p in range(size):
                place = where(load(design, (p,)) == load(design, (p,)), place, where(previous > p, p, place))
            if not any_lane(place >= 0.0):
                break
            constant += where(place >= predictors, HALF_LOG_TAU, 0.0)
            previous, place = place, where(place >= 0.0, place, size)
            store(pack.places, (t, missing), place)
            if t and shared == missing < pack.missing[t - 1]:
                before = load(pack.places, (t - 1, missing))
                shared += not any_lane((place < before) | (place > before))
            _set_priors(table, imputed, predictors, pack, t, missing)
            missing += 1
        for p in range(size):
            store(design, (p,), where(load(design, (p,)) == load(design, (p,)), load(design, (p,)), 0.0))
        store(pack.constants, (t,), constant)
        pack.missing[t], pack.shared[t] = missing, shared
    pack.shared[steps] = 0
    return steps


@inline
def _set_priors(table: Table, imputed: Imputation, predictors: int, pack: Pack, t: int, cell: int) -> None:
    size, place = len(table.centre), load(pack.places, (t, cell))
    store(pack.starts, (t, cell), 0.0)
    store(pack.spreads, (t, cell), 1.0)
    for lane in range(WIDTH if len(imputed.places) else 0):
        p = int(pack.places[t, cell, lane])
        if p < size:
            back = np.int64(np.uint32(size - 1 - p) // np.uint32(table.stride))  # quicker without signs
            estimate = imputed.cells[imputed.places[pack.rows[t, lane] - back], p - size + (back + 1) * table.stride]
            pack.starts[t, cell, lane], pack.spreads[t, cell, lane] = estimate[0] - table.centre[p], estimate[1]
    spread = where(place < predictors, load(pack.spreads, (t, cell)), 1.0)
    store(pack.spreads, (t, cell), spread)
    store(pack.precisions, (t, cell), where((place < predictors) | (place == size), 1.0 / spread, 0.0))


@inline
def _dot(x: np.ndarray, y: np.ndarray) -> Value:
    total = filled_like(load(x, (0,)), 0.0)
    for d in range(len(x)):
        total += load(x, (d,)) * load(y, (d,))
    return total


@inline
def is_new(pack: Pack, t: int, imputed: Imputation) -> bool:
    """Whether the missing cells of this step have another precision than those of the step before."""
    return len(imputed.places) > 0 or t == 0 or not pack.shared[t] == pack.missing[t] == pack.missing[t - 1]


@inline
def factorise(states: States, k: int, pack: Pack, t: int, work: Algebra) -> Value:
    """Fill in `columns`, `gram` and `factor`. Returns the log-density of a row that lies at its mean."""
    targets, size = states.whiten.shape[1:]
    for a in range(pack.shared[t], pack.missing[t]):
        pick_rows(states.effects, pack.places[t, a], k * (size + 1) * targets, work.columns[a])
        for b in range(a + 1):
            store(work.gram, (a, b), _dot(work.columns[a], work.columns[b]))
    factor, constant = work.factor, load(pack.constants, (t,))
    product, powers = filled_like(constant, 1.0), filled_like(constant, 0.0)
    for a in range(pack.missing[t]):
        pivot = load(work.gram, (a, a))
        for b in range(a):
            value = load(work.gram, (a, b))
            for c in range(b):
                value -= load(factor, (c, a)) * load(factor, (b, c))
            store(factor, (b, a), value)
            store(factor, (a, b), value * load(factor, (b, b)))
            pivot -= value * load(factor, (a, b))
        pivot = maximum(pivot, load(work.gram, (a, a)) * _ROUNDING) + load(pack.precisions, (t, a))
        store(factor, (a, a), 1.0 / pivot)
        product, power = split(product * (pivot * load(pack.spreads, (t, a))))
        powers += power
    return states.offsets[k] + constant - (powers * LN2 + log(product)) * 0.5


@inline
def solve(states: States, k: int, pack: Pack, t: int, work: Algebra) -> None:
    """Fill in `residuals` and `shifts`."""
    whiten, design, missing = states.whiten[k], pack.design[t], pack.missing[t]
    last, predictors = len(whiten) - 1, whiten.shape[1] - len(whiten)
    for d0 in range(0, last + 1, 2):
        d1 = min(d0 + 1, last)
        first, second = (
            filled_like(load(design, (0,)), load(states.bias, (k, d0))),
            filled_like(load(design, (0,)), load(states.bias, (k, d1))),
        )
        for p in range(predictors + d1 + 1):
            x = load(design, (p,))
            first, second = first + x * load(whiten, (d0, p)), second + x * load(whiten, (d1, p))
        for a in range(missing if predictors else 0):
            x = load(pack.starts, (t, a))
            first, second = first + x * load(work.columns, (a, d0)), second + x * load(work.columns, (a, d1))
        store(work.residuals, (d0,), first)
        store(work.residuals, (d1,), second)
    for a in range(missing):
        value = 0.0 - _dot(work.columns[a], work.residuals)
        for b in range(a):
            value -= load(work.factor, (a, b)) * load(work.shifts, (b,))
        store(work.shifts, (a,), value)
    for a in range(missing - 1, -1, -1):
        value = load(work.shifts, (a,)) * load(work.factor, (a, a))
        for b in range(a + 1, missing):
            value -= load(work.factor, (b, a)) * load(work.shifts, (b,))
        store(work.shifts, (a,), value)


@inline
def squared_distance(pack: Pack, t: int, work: Algebra) -> Value:
    """The squared Mahalanobis distance with the missing cells at their means. It is summed anew, to keep digits."""
    squares = filled_like(load(work.residuals, (0,)), 0.0)
    for a in range(pack.missing[t]):
        squares += load(work.shifts, (a,)) * load(work.shifts, (a,)) * load(pack.precisions, (t, a))
    for d in range(len(work.residuals)):
        value = load(work.residuals, (d,))
        for a in range(pack.missing[t]):
            value += load(work.shifts, (a,)) * load(work.columns, (a, d))
        squares += value * value
    return squares


@inline
def invert(missing: int, work: Algebra) -> None:
    """Fill in `covariance`."""
    for a in range(missing - 1, -1, -1):
        for b in range(missing - 1, a - 1, -1):
            value = load(work.factor, (a, a)) * int(a == b)
            for c in range(a + 1, missing):
                value -= load(work.factor, (c, a)) * load(work.covariance, (c, b))
            store(work.covariance, (a, b), value)
            store(work.covariance, (b, a), value)


@inline
def _take(table: Table, imputed: Imputation, states: States, rows: np.ndarray, pack: Pack) -> int:
    count = min(len(rows), PACK_STEPS * WIDTH)
    for item in range(count):
        pack.rows[item // WIDTH, item % WIDTH] = rows[item]
    return list_missing(table, imputed, states.whiten.shape[2] - states.whiten.shape[1], pack, count)


@kernel
def marginal_densities(
    table: Table,
    imputed: Imputation,
    states: States,
    rows: np.ndarray,
    pack: Pack,
    work: Algebra,
    out: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Log-densities of `rows`. Unless `distances` is empty, the term of minus half the squared distance goes there instead."""
    at_mean = filled_like(load(pack.constants, (0,)), 0.0)
    for begin in range(0, len(out), PACK_STEPS):
        steps = _take(table, imputed, states, rows[begin * WIDTH :], pack)
        for k in range(len(states.whiten)):
            for t in range(steps):
                if is_new(pack, t, imputed):
                    at_mean = factorise(states, k, pack, t, work)
                solve(states, k, pack, t, work)
                distance = squared_distance(pack, t, work) * -0.5
                if len(distances):
                    store(distances, (begin + t, k), distance)
                store(out, (begin + t, k), at_mean if len(distances) else at_mean + distance)


@inline
def _flush(pack: Pack, t: int, cell: int, line: np.ndarray, pairs: np.ndarray, sums: np.ndarray, shift: int) -> None:
    """Add a missing cell's sums in each lane to its row of the moment matrix."""
    for other in range(cell + 1):
        place, value = load(pack.places, (t, other)), load(pairs, (other,)) * (0.5 if other == cell else 1.0)
        for p in range(len(line) - 1):
            store(line, (p,), where(place == p, load(line, (p,)) + value, load(line, (p,))))
    place, first = load(pack.places, (t, cell)), pack.places[t, cell, 0]
    if any_lane((place < first) | (place > first)):
        add_rows(sums, pack.places[t, cell], shift, line)
    else:
        for p in range(len(line)):
            sums[shift + int(first) * len(line) + p] += sum_lanes(load(line, (p,)))


@kernel
def expected_moments(
    table: Table,
    imputed: Imputation,
    states: States,
    rows: np.ndarray,
    pack: Pack,
    work: Algebra,
    weights: tuple[np.ndarray, np.ndarray],
    sums: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> None:
    """Add to `sums`, flat (states, design + 1, design + 1), half the correction to moments that took missing cells as 0.

    Adding each state's transpose gives the whole. `weights` are those of the rows, and of their missing cells' covariance.
    `scratch` is (missing, design + 1, lanes) and (missing, missing, lanes).
    """
    size, (lines, pairs) = len(table.centre), scratch
    for begin in range(0, len(weights[0]), PACK_STEPS):
        steps = _take(table, imputed, states, rows[begin * WIDTH :], pack)
        for k in range(len(states.whiten)):
            for t in range(steps):
                if is_new(pack, t, imputed):
                    factorise(states, k, pack, t, work)
                    invert(pack.missing[t], work)
                solve(states, k, pack, t, work)
                for a in range(pack.missing[t]):
                    mean, goes_on = load(pack.starts, (t, a)) + load(work.shifts, (a,)), a < pack.shared[t]
                    store(work.shifts, (a,), mean)
                    pull = mean * load(weights[0], (begin + t, k))
                    for p in range(size):
                        value = pull * load(pack.design, (t, p))
                        store(lines, (a, p), load(lines, (a, p)) + value if goes_on else value)
                    store(lines, (a, size), load(lines, (a, size)) + pull if goes_on else pull)
                    for b in range(a + 1):
                        spread = load(weights[1], (begin + t, k)) * load(work.covariance, (a, b))
                        value = pull * load(work.shifts, (b,)) + spread
                        store(pairs, (a, b), load(pairs, (a, b)) + value if goes_on else value)
                    if a >= pack.shared[t + 1]:
                        _flush(pack, t, a, lines[a], pairs[a], sums, k * (size + 1) ** 2)
