"""Dirichlet priors and draws, and the counts that update them."""

import numpy as np

from statewise.engine.compiler import kernel

_FLAT_OUTCOMES = 8  # a flat prior over more outcomes than this would outweigh real data, so they share so many counts
_LEAST_PROBABILITY = 1e-80  # what is allowed stays possible, and the engine keeps to its fast arithmetic


def concentrations(pseudo_counts: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The Dirichlet prior that pseudo-counts stand for: they add to a flat one."""
    return np.asarray((pseudo_counts + np.minimum(1, _FLAT_OUTCOMES / allowed.sum(axis=-1, keepdims=True))) * allowed)


def log_gammas(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Logs of gamma variates, which tiny shapes do not underflow; minus infinity for a shape of zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(np.shape(shapes)) / shapes)


def draw_dirichlet(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A distribution along the last axis, exactly zero where the shape is."""
    if shapes.sum(axis=-1).min() >= 1:
        weights = rng.standard_gamma(shapes)
    else:
        logs = log_gammas(shapes, rng)
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(np.maximum(weights / weights.sum(axis=-1, keepdims=True), _LEAST_PROBABILITY) * (shapes > 0))


def geometric_means(shapes: np.ndarray) -> np.ndarray:
    """exp E log p along the last axis, exactly zero where the shape is. They add up to less than 1."""
    from scipy.special import digamma

    logs = digamma(np.where(shapes > 0, shapes, 1.0)) - digamma(shapes.sum(axis=-1, keepdims=True))
    return np.asarray(np.maximum(np.exp(logs), _LEAST_PROBABILITY) * (shapes > 0))


def dirichlet_divergence(shapes: np.ndarray, prior: np.ndarray) -> float:
    """The Kullback-Leibler divergence of Dirichlet distributions along the last axis from their priors, summed."""
    from scipy.special import digamma, gammaln

    def terms(own: np.ndarray, other: np.ndarray) -> float:
        return float((gammaln(other) - gammaln(own) + (own - other) * digamma(own)).sum())

    return terms(shapes[prior > 0], prior[prior > 0]) - terms(shapes.sum(axis=-1), prior.sum(axis=-1))


@kernel
def count_pairs(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> None:
    """Add one to counts[first[row], second[row]] for each row."""
    for row in range(len(first)):
        counts[np.uint64(first[row]), np.uint64(second[row])] += 1
