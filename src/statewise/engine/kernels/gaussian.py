"""Densities of linear-Gaussian states and of mixtures, over lanes.

A row's `design` holds its predictors, then its targets. whiten[k] (targets, design) and bias[k] turn it into state k's
independent unit residuals. Over the targets, `whiten` is lower triangular or diagonal.
"""

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels.functions import exp, log
from statewise.engine.kernels.lanes import Value, any_lane, filled_like, load, maximum, store, where


@kernel
def densities(
    design: np.ndarray, whiten: np.ndarray, bias: np.ndarray, offsets: np.ndarray, diagonal: bool, out: np.ndarray
) -> None:
    """out[t, k] = offsets[k] − half the sum of squared residuals."""
    last, targets = len(whiten) - 1, whiten.shape[1]
    predictors = whiten.shape[2] - targets
    for t in range(len(design)):
        row = design[t]
        for k0 in range(0, last + 1, 2):
            k1 = min(k0 + 1, last)
            sum0 = sum1 = filled_like(load(row, (0,)), 0.0)
            for d in range(targets):
                own = predictors + d
                x = load(row, (own,))
                a = x * load(whiten, (k0, d, own)) + load(bias, (k0, d))
                b = x * load(whiten, (k1, d, own)) + load(bias, (k1, d))
                for p in range(predictors if diagonal else own):
                    x = load(row, (p,))
                    a, b = a + x * load(whiten, (k0, d, p)), b + x * load(whiten, (k1, d, p))
                sum0, sum1 = sum0 + a * a, sum1 + b * b
            store(out, (t, k0), offsets[k0] - sum0 * 0.5)
            store(out, (t, k1), offsets[k1] - sum1 * 0.5)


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


@kernel
def mark_missing(design: np.ndarray, doubt: np.ndarray) -> bool:
    """Set `doubt` to 1 where `design` is NaN, and the NaN to 0. False if there is an infinity."""
    largest = filled_like(load(design, (0, 0)), 0.0)
    for t in range(len(design)):
        for p in range(design.shape[1]):
            x = load(design, (t, p))
            store(design, (t, p), where(x == x, x, 0.0))
            store(doubt, (t, p), where(x == x, 0.0, 1.0))
            largest = maximum(maximum(x, 0.0 - x), largest)
    return not any_lane(largest == np.inf)


@inline
def _standardised(x: Value, cells: np.ndarray, k: int, d: int) -> Value:
    return x * load(cells, (k, d, 0)) + load(cells, (k, d, 1))


@kernel
def independent_densities(design: np.ndarray, cells: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Densities of independent columns. cells[k, d] is (scale, bias, −2 × that cell's share of offsets[k])."""
    last = len(cells) - 1
    for t in range(len(design)):
        for k0 in range(0, last + 1, 2):
            k1 = min(k0 + 1, last)
            sum0 = sum1 = filled_like(load(design, (t, 0)), 0.0)
            for d in range(cells.shape[1]):
                x = load(design, (t, d))
                a, b = _standardised(x, cells, k0, d), _standardised(x, cells, k1, d)
                sum0, sum1 = sum0 + a * a, sum1 + b * b
            store(out, (t, k0), offsets[k0] - sum0 * 0.5)
            store(out, (t, k1), offsets[k1] - sum1 * 0.5)


@kernel
def masked_densities(design: np.ndarray, doubt: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """The same, leaving out doubted cells."""
    for t in range(len(design)):
        for k in range(len(cells)):
            total = filled_like(load(design, (t, 0)), 0.0)
            for d in range(cells.shape[1]):
                residual = _standardised(load(design, (t, d)), cells, k, d)
                term = residual * residual + load(cells, (k, d, 2))
                total = where(load(doubt, (t, d)) > 0.0, total, total + term)
            store(out, (t, k), total * -0.5)
