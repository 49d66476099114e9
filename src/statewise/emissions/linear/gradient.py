"""The gradient of linear-Gaussian states' expected log-likelihood."""

from dataclasses import replace

import numpy as np

from statewise.emissions.linear.likelihood import cell_scatter
from statewise.emissions.linear.model import Linear
from statewise.engine import Statistics


def linear_gradient(model: Linear, statistics: Statistics, centre: np.ndarray) -> Linear:
    """The derivative in each entry of `model`, as if no two were tied. `statistics` are about the design's `centre`."""
    if model.is_independent:
        cells, means, variances = statistics["cells"], model.intercepts - centre, model.covariances
        return replace(
            model,
            intercepts=(cells[..., 1] - cells[..., 0] * means) / variances,
            covariances=0.5 * (cell_scatter(cells, means) / variances - cells[..., 0]) / variances,
        )
    moments, split = statistics["moments"], model.slopes.shape[2]
    rows, precision = statistics.get("rows", moments[:, -1, -1]), np.linalg.inv(model.matrices)
    weights = precision @ model.residual_weights(centre)
    pull = weights @ moments
    noise = 0.5 * (pull @ weights.swapaxes(1, 2) - rows[:, None, None] * precision)
    return replace(
        model,
        slopes=pull[:, :, :split] + pull[:, :, -1:] * centre[:split],
        intercepts=pull[:, :, -1],
        covariances=np.einsum("kdd->kd", noise) if model.is_diagonal else noise,
    )


def summed_over_ties(gradient: Linear, tie: int) -> Linear:
    """Each copy of a spherical variance, or of a matrix that `tie` consecutive states share, gets the total of all."""
    noise = gradient.covariances
    if gradient.kind == "tied":
        noise = np.repeat(noise.reshape(-1, tie, *noise.shape[1:]).sum(axis=1), tie, axis=0)
    elif gradient.kind == "spherical":
        noise = np.broadcast_to(noise.sum(axis=1, keepdims=True), noise.shape)
    return replace(gradient, covariances=noise)
