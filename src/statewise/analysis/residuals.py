"""One-step residuals of Gaussian, autoregressive and mixture states."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from statewise.analysis.normal import add_tails
from statewise.emissions import Autoregressive, Emission, Gaussian, GaussianMixture
from statewise.engine.rowwise import leading_rows, log_densities
from statewise.engine.threads import map_in_threads
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters

_SMALLEST = 1e-300  # a probability; keeps a pseudo-residual finite, at about 37 deviations


class Residuals(NamedTuple):
    """Stacked (rows, columns) arrays, NaN where a cell or one of its lags is missing, and in rows conditioned on."""

    errors: np.ndarray  # each value less its expectation given the earlier rows
    pseudo: np.ndarray  # the normal quantile of its forecast probability: standard normal if the model is right


def has_residuals(emission: Emission) -> bool:
    """Whether residuals are defined for this emission."""
    return type(emission) in (Gaussian, Autoregressive, GaussianMixture)


def one_step_residuals(batch: Batch, parameters: Parameters) -> Residuals:
    """How each row of an unlabelled batch differs from what the model expected just before it."""
    emission = parameters.emission
    if not isinstance(emission, Gaussian | Autoregressive | GaussianMixture):
        raise InputError(f"residuals need Gaussian, autoregressive or mixture states, not {type(emission).__name__}")
    weights = _predicted(batch, parameters)
    if isinstance(emission, GaussianMixture):
        weights = (weights[:, :, None] * emission.weights).reshape(batch.rows, -1)
    weights, scales = np.ascontiguousarray(weights.T), emission.linear().variances ** -0.5
    errors, below, above = sums = np.zeros((3, batch.shown.n_columns, batch.rows))
    for weight, misses, scale in zip(weights, errors_by_state(batch, emission), scales, strict=True):
        add_tails(np.ascontiguousarray(misses.T), weight, scale, sums)

    def pseudo(column: int) -> np.ndarray:
        tail = np.maximum(np.minimum(below[column], above[column]), _SMALLEST)
        return np.asarray(special.ndtri(tail) * np.sign(above[column] - below[column]))

    return Residuals(errors.T, np.array(map_in_threads(pseudo, range(len(errors)), batch.n_jobs)).T)


def errors_by_state(batch: Batch, emission: Gaussian | Autoregressive | GaussianMixture) -> Iterator[np.ndarray]:
    """For each Gaussian in turn, every row less its mean there."""
    model, values = emission.linear(), batch.shown.values
    past = np.hstack([values[:, :0], *(np.roll(values, lag, axis=0) for lag in range(model.lags, 0, -1))])
    past[leading_rows(batch.data.offsets, model.lags)] = np.nan
    for slopes, intercepts in zip(model.slopes, model.intercepts, strict=True):
        yield values - intercepts - past @ slopes.T


def _predicted(batch: Batch, parameters: Parameters) -> np.ndarray:
    """Each row's probability of each of the emission's states, given the rows before it."""
    graph, evidence = batch.bind(parameters)
    scores, row_scores, filtered = batch.inference.filter(graph, evidence)
    batch.require_possible(parameters, scores)
    if graph.is_matrix and graph.varying is None:
        predicted = np.roll(filtered, 1, axis=0) @ graph.weights
        predicted[batch.data.offsets[:-1]] = graph.start
        return np.asarray(predicted)
    # Undo Bayes' rule. States that the row rules out to the last digit share what is left.
    lost = filtered < _SMALLEST
    gains = row_scores[:, None] - log_densities(evidence, batch.data.offsets, batch.n_jobs)
    predicted = np.exp(np.where(lost, -np.inf, np.log(np.maximum(filtered, _SMALLEST)) + gains))
    left = np.maximum(1 - predicted.sum(axis=1, keepdims=True), 0)
    return np.asarray(predicted + lost * left / np.maximum(lost.sum(axis=1, keepdims=True), 1))
