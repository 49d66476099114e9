"""The matrix-normal inverse-Wishart prior of linear-Gaussian states, as pseudo-observations."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from statewise.emissions.linear.likelihood import cell_scatter
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.scale import Scale
from statewise.priors import Rules

_WIDEST_PRIOR_NOISE = 10  # times the jitter; far-apart states must not inflate each other's noise
_MEAN_ROWS = 0.01  # a mean needs next to no help, only a place to be when its state is empty
_SOLVER_RIDGE = 1e-12  # in standard units


@dataclass(frozen=True)
class PseudoObservations:
    """Statistics that a prior adds, in the form that the likelihood gives, and the rows that they count for as noise."""

    sums: np.ndarray  # like "cells" or "moments"; the first axis is the states
    noise_rows: np.ndarray  # (states,)


class PriorTerm(NamedTuple):
    """A value for each state, and the rows that it is worth."""

    rows: np.ndarray
    values: np.ndarray


@dataclass
class PriorTerms:
    """A prior as pseudo-observations: points and slopes make it matrix-normal, and noises inverse-Wishart."""

    points: list[PriorTerm] = field(default_factory=list)  # designs that the states pass through
    slopes: list[PriorTerm] = field(default_factory=list)  # over predictors that vary as in all the data
    noises: list[PriorTerm] = field(default_factory=list)  # variances if cells are independent, else matrices
    ridge: np.ndarray | None = None  # rows in favour of no slope, over each predictor alone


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


def pseudo_observations(
    model: Linear, scale: Scale, rules: Rules, given: PriorTerms | None = None
) -> PseudoObservations:
    """The statistics of the user's prior, `given`, and of the weak prior for the rest."""
    (states, targets, predictors), given = model.slopes.shape, given or PriorTerms()
    weak = _weak_terms(model, scale, float(rules.prior.weak))
    points = [(rows, designs - scale.centre) for rows, designs in given.points] or weak.points
    noises = given.noises or weak.noises
    noise_rows = np.zeros(states) + sum(rows for rows, _ in noises)
    if model.is_independent:
        sums = np.zeros((states, targets, 3))
        for rows, means in points:
            sums += rows[:, None, None] * means[:, :, None] ** np.arange(3)
        sums[:, :, 2] += sum(rows[:, None] * variances for rows, variances in noises)
        return PseudoObservations(sums, noise_rows)
    sums = np.zeros((states, predictors + targets + 1, predictors + targets + 1))
    for rows, designs in points:
        designs = np.column_stack([designs, np.ones(len(designs))])
        sums += rows[:, None, None] * designs[:, :, None] * designs[:, None]
    for rows, slopes in (given.slopes or weak.slopes) if predictors else ():
        lift = np.concatenate([np.broadcast_to(np.eye(predictors), (len(slopes), predictors, predictors)), slopes], 1)
        sums[:, :-1, :-1] += rows[:, None, None] * (
            lift @ scale.covariance[:predictors, :predictors] @ lift.swapaxes(1, 2)
        )
    sums[:, predictors:-1, predictors:-1] += sum(rows[:, None, None] * noise for rows, noise in noises)
    if given.ridge is not None:
        np.einsum("kpp->kp", sums)[:, :predictors] += given.ridge[:, None] * scale.unit[:predictors]
    return PseudoObservations(sums, noise_rows)


def _weak_terms(model: Linear, scale: Scale, weight: float) -> PriorTerms:
    """A row of pooled noise, narrowed to one state's share, and a fraction of a row at the pooled fit.

    One value serves all states, and the point is taken about the centre.
    """
    states, targets, predictors = model.slopes.shape
    slopes, intercepts, noise = pooled_fit(scale, targets)
    pooled = noise if noise.ndim == 1 else np.diag(noise)
    ceiling = _WIDEST_PRIOR_NOISE * scale.jitter[predictors:]
    share = np.minimum(1 / states, np.divide(ceiling, pooled, out=np.ones(targets), where=pooled > 0))
    rows = np.array([weight * share.min() * (1.0 if predictors else _MEAN_ROWS)])
    point = np.concatenate([scale.mean[:predictors], intercepts + slopes @ scale.mean[:predictors]])
    noise = share * pooled if model.is_independent else noise * np.sqrt(np.outer(share, share))
    return PriorTerms(
        [PriorTerm(rows, point[None])], [PriorTerm(rows, slopes[None])], [PriorTerm(np.array([weight]), noise[None])]
    )


def log_prior(model: Linear, scale: Scale, pseudo: PseudoObservations) -> float:
    """The log-likelihood of the pseudo-observations, up to a constant that units do not change."""
    if not pseudo.sums.any():
        return 0.0
    log_unit = np.log(scale.unit[model.slopes.shape[2] :]).sum()
    if model.is_independent:
        squares = (cell_scatter(pseudo.sums, model.intercepts - scale.centre) / model.covariances).sum()
        log_determinants = np.log(model.covariances).sum(axis=1)
    else:
        weights, log_determinants = model.whitened(scale.centre)
        squares = np.vdot(weights @ pseudo.sums, weights)
    return float(-0.5 * (squares + pseudo.noise_rows @ (log_determinants - log_unit)))
