"""One-step residuals of a model on data."""

import numpy as np

from statewise.emissions import HasResiduals, Residuals
from statewise.engine.rowwise import log_densities
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters

_SMALLEST = 1e-300  # a filtered probability below this has lost its digits


def one_step_residuals(batch: Batch, parameters: Parameters) -> Residuals:
    """How each row of an unlabelled batch differs from what the model expected just before it."""
    if not isinstance(emission := parameters.emission, HasResiduals):
        raise InputError(f"{type(emission).__name__} states have no residuals")
    return emission.residuals(batch.shown, _predicted(batch, parameters), batch.n_jobs)


def _predicted(batch: Batch, parameters: Parameters) -> np.ndarray:
    """Each row's probability of each of the emission's states, given the rows before it."""
    graph, likelihood = batch.bind(parameters)
    scores, row_scores, filtered = batch.inference.filter(graph, likelihood)
    batch.require_possible(parameters, scores)
    if graph.is_matrix and graph.varying is None:
        predicted = np.roll(filtered, 1, axis=0) @ graph.weights
        predicted[batch.data.offsets[:-1]] = graph.start
        return np.asarray(predicted)
    # Undo Bayes' rule. States that the row rules out to the last digit share what is left.
    lost = filtered < _SMALLEST
    gains = row_scores[:, None] - log_densities(likelihood, batch.data.offsets, batch.n_jobs)
    predicted = np.exp(np.where(lost, -np.inf, np.log(np.maximum(filtered, _SMALLEST)) + gains))
    left = np.maximum(1 - predicted.sum(axis=1, keepdims=True), 0)
    return np.asarray(predicted + lost * left / np.maximum(lost.sum(axis=1, keepdims=True), 1))
