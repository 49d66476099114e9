"""Densities of linear-Gaussian states and of mixtures, over lanes.

A row's `design` holds its predictors, then its targets. whiten[k] (targets, design) and bias[k] turn it into state k's
independent unit residuals. Over the targets, `whiten` is lower triangular or diagonal.
"""

from typing import NamedTuple

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import exp, log
from statewise.engine.kernels.lanes import Value, filled_like, load, maximum, store, where
from statewise.engine.kernels.transpose import Table, gather_step, is_finite


class Joint(NamedTuple):
    """States whose density is exp(offsets[k] − half the sum of squared residuals)."""

    whiten: np.ndarray
    bias: np.ndarray
    offsets: np.ndarray
    is_diagonal: bool


@inline
def joint_step(states: Joint, row: np.ndarray, out: np.ndarray) -> None:
    """The log-densities of one step's design."""
    whiten, bias, offsets, is_diagonal = states
    last, targets = len(whiten) - 1, whiten.shape[1]
    predictors = whiten.shape[2] - targets
    for k0 in range(0, last + 1, 2):
        k1 = min(k0 + 1, last)
        sum0 = sum1 = filled_like(load(row, (0,)), 0.0)
        for d in range(targets):
            own = predictors + d
            x = load(row, (own,))
            a = x * load(whiten, (k0, d, own)) + load(bias, (k0, d))
            b = x * load(whiten, (k1, d, own)) + load(bias, (k1, d))
            for p in range(predictors if is_diagonal else own):
                x = load(row, (p,))
                a, b = a + x * load(whiten, (k0, d, p)), b + x * load(whiten, (k1, d, p))
            sum0, sum1 = sum0 + a * a, sum1 + b * b
        store(out, (k0,), offsets[k0] - sum0 * 0.5)
        store(out, (k1,), offsets[k1] - sum1 * 0.5)


@kernel
def joint_densities(table: Table, rows: np.ndarray, states: Joint, design: np.ndarray, out: np.ndarray) -> bool:
    """The log-densities of `design`, which is first read from `rows` unless they are empty. With one step it is scratch.

    Returns False, at once, if a value that it reads may not be finite.
    """
    keep = int(len(design) > 1)
    for t in range(len(out)):
        if len(rows) and not is_finite(gather_step(table, rows[t], design[t * keep])):
            return False
        joint_step(states, design[t * keep], out[t])
    return True


@kernel
def mix_components(components: np.ndarray, log_weights: np.ndarray, shares: bool, out: np.ndarray) -> None:
    """Sum each state's weighted component densities, in logs. With `shares`, leave each component's share behind."""
    states, count = log_weights.shape
    for t in range(len(components)):
        row = components[t]
        for k in range(states):
            peak, total = filled_like(load(row, (0,)), -np.inf), filled_like(load(row, (0,)), 0.0)
            for m in range(count):
                peak = maximum(load(row, (k * count + m,)) + log_weights[k, m], peak)
            for m in range(count):
                term = exp(load(row, (k * count + m,)) + log_weights[k, m] - peak)
                store(row, (k * count + m,), term)
                total += term
            store(out, (t, k), peak + log(total))
            if shares:
                scale = where(total > 0.0, 1.0 / total, 0.0)
                for m in range(count):
                    store(row, (k * count + m,), load(row, (k * count + m,)) * scale)


@kernel
def share_weights(weights: np.ndarray, shares: np.ndarray) -> None:
    """Multiply each component's share by its state's weight."""
    count = shares.shape[1] // weights.shape[1]
    for t in range(len(weights)):
        for k in range(weights.shape[1]):
            for component in range(k * count, (k + 1) * count):
                store(shares, (t, component), load(shares, (t, component)) * load(weights, (t, k)))


@inline
def _mark_missing(row: np.ndarray, missing: np.ndarray) -> bool:
    """Set `missing` to 1 where `row` is NaN, and the NaN to 0. False if there is an infinity."""
    check = filled_like(load(row, (0,)), 0.0)
    for p in range(len(row)):
        x = load(row, (p,))
        store(row, (p,), where(x == x, x, 0.0))
        store(missing, (p,), where(x == x, 0.0, 1.0))
        check += where(x == x, x, 0.0) * 0.0
    return is_finite(check)  # type: ignore[no-any-return]


@inline
def _standardised(x: Value, cells: np.ndarray, k: int, d: int) -> Value:
    return x * load(cells, (k, d, 0)) + load(cells, (k, d, 1))


@inline
def _whole_step(row: np.ndarray, cells: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    last = len(out) - 1
    for k0 in range(0, last + 1, 2):
        k1 = min(k0 + 1, last)
        sum0 = sum1 = filled_like(load(row, (0,)), 0.0)
        for d in range(len(row)):
            x = load(row, (d,))
            a, b = _standardised(x, cells, k0, d), _standardised(x, cells, k1, d)
            sum0, sum1 = sum0 + a * a, sum1 + b * b
        store(out, (k0,), offsets[k0] - sum0 * 0.5)
        store(out, (k1,), offsets[k1] - sum1 * 0.5)


@inline
def _masked_step(row: np.ndarray, missing: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        total = filled_like(load(row, (0,)), 0.0)
        for d in range(len(row)):
            residual = _standardised(load(row, (d,)), cells, k, d)
            term = residual * residual + load(cells, (k, d, 2))
            total = where(load(missing, (d,)) > 0.0, total, total + term)
        store(out, (k,), total * -0.5)


@kernel
def independent_densities(
    table: Table,
    rows: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    design: np.ndarray,
    missing: np.ndarray,
    out: np.ndarray,
) -> tuple[bool, bool]:
    """Read `design`, with zeros for NaN, and give independent columns their log-densities in as many states as `out` has.

    cells[k, d] is (scale, bias, −2 × that cell's share of offsets[k]). With one step, `design` and `missing` are scratch.
    Returns whether some cell is missing, in which case `missing` is 1 in those and else 0, and whether some is infinite.
    """
    keep, has_holes = int(len(design) > 1), False
    for t in range(len(rows)):
        row = design[t * keep]
        if is_finite(gather_step(table, rows[t], row)):
            _whole_step(row, cells, offsets, out[t])
            for d in range(len(row) * has_holes):
                store(missing, (t * keep, d), 0.0)
            continue
        for earlier, d in np.ndindex((0 if has_holes else t * keep, len(row))):
            store(missing, (earlier, d), 0.0)
        if not _mark_missing(row, missing[t * keep]):
            return True, True
        _masked_step(row, missing[t * keep], cells, out[t])
        has_holes = True
    return has_holes, False
