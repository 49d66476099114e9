"""The matrix-normal inverse-Wishart prior of linear-Gaussian states, as imagined rows."""

from dataclasses import dataclass

import numpy as np

from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.scale import Scale
from statewise.knowledge import Rules

_WIDEST_IMAGINED_NOISE = 10  # times the jitter; far-apart states must not lend each other their distance as noise
_MEAN_ROWS = 0.01  # a mean needs next to no help, only a place to be when its state is empty
_SOLVER_RIDGE = 1e-12  # in standard units


@dataclass(frozen=True)
class Imagined:
    """Statistics that a prior adds, in the form that the evidence gives, and the rows that they count for as noise."""

    sums: np.ndarray  # like "cells" or "moments"; the first axis is the states
    noise_rows: np.ndarray  # (states,)


def pooled_fit(scale: Scale, targets: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One state's slopes, intercepts about the centre, and noise (a matrix, or variances as in `scale`)."""
    split = len(scale.mean) - targets
    if not split:
        return np.zeros((targets, 0)), scale.mean, scale.covariance
    deviations = np.sqrt(scale.unit)
    standard = scale.covariance / np.outer(deviations, deviations)
    slopes = np.linalg.solve(standard[:split, :split] + _SOLVER_RIDGE * np.eye(split), standard[:split, split:]).T
    weights = np.hstack([-slopes, np.eye(targets)])
    values, vectors = np.linalg.eigh(weights @ standard @ weights.T)
    noise = (vectors * np.maximum(values, 0)) @ vectors.T * np.outer(deviations[split:], deviations[split:])
    slopes = slopes * deviations[split:, None] / deviations[:split]
    return slopes, scale.mean[split:] - slopes @ scale.mean[:split], noise


def imagine(model: Linear, scale: Scale, rules: Rules) -> Imagined:
    """The weak prior: a row of pooled noise, narrowed to one state's share, and a fraction of a row at the pooled fit."""
    states, targets, predictors = model.slopes.shape
    slopes, intercepts, noise = pooled_fit(scale, targets)
    pooled = noise if noise.ndim == 1 else np.diag(noise)
    ceiling = _WIDEST_IMAGINED_NOISE * scale.jitter[predictors:]
    share = np.minimum(1 / states, np.divide(ceiling, pooled, out=np.ones(targets), where=pooled > 0))
    weight = float(rules.prior.weak)
    rows = weight * share.min() * (1.0 if predictors else _MEAN_ROWS)
    if model.is_independent:
        sums = np.column_stack(
            [np.full(targets, rows), rows * intercepts, rows * intercepts**2 + weight * share * pooled]
        )
    else:
        mean = np.append(scale.mean[:predictors], 1.0)
        spread = np.outer(mean, mean)
        spread[:-1, :-1] += scale.covariance[:predictors, :predictors]
        lift = np.insert(np.eye(predictors + 1), [predictors], np.column_stack([slopes, intercepts]), axis=0)
        sums = rows * lift @ spread @ lift.T
        sums[predictors:-1, predictors:-1] += weight * noise * np.sqrt(np.outer(share, share))
    return Imagined(np.broadcast_to(sums, (states, *sums.shape)), np.full(states, weight))


def log_prior(model: Linear, scale: Scale, imagined: Imagined) -> float:
    """The log-likelihood of the imagined rows, up to a constant that units do not change."""
    if not imagined.sums.any():
        return 0.0
    log_unit = np.log(scale.unit[model.slopes.shape[2] :]).sum()
    if model.is_independent:
        squares = (cell_scatter(imagined.sums, model.intercepts - scale.centre) / model.covariances).sum()
        log_determinants = np.log(model.covariances).sum(axis=1)
    else:
        weights, log_determinants = model.whitened(scale.centre)
        squares = np.vdot(weights @ imagined.sums, weights)
    return float(-0.5 * (squares + imagined.noise_rows @ (log_determinants - log_unit)))


def cell_scatter(cells: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Sums of squares about `means`, from each cell's count, sum and squares."""
    return np.asarray(cells[..., 2] - means * (2 * cells[..., 1] - means * cells[..., 0]))
