"""Plain, slow answers that share no code with the library."""

import itertools

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import statewise as sw


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(x, float))


def matrix(covariances, kind, index, width):
    """One Gaussian's covariance as a matrix; `index` is (state,) or (state, component)."""
    value = np.asarray(covariances)[index[:-1] if kind == "tied" else index]
    return value if value.ndim == 2 else np.eye(width) * value


def normal(row, mean, covariance):
    seen = ~np.isnan(row)
    return multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)]) if seen.any() else 0.0


def log_densities(emission, x):
    """(rows, states) for one sequence."""
    e = emission
    if isinstance(e, sw.Categorical):
        states = len(e.probabilities)
        return np.array([np.zeros(states) if np.isnan(s) else log(e.probabilities[:, int(s)]) for s in np.ravel(x)])
    width = x.shape[1]
    out = np.zeros((len(x), e.n_states))
    for t, k in np.ndindex(out.shape):
        if isinstance(e, sw.GaussianMixture):
            parts = [
                normal(x[t], mean, matrix(e.covariances, e.covariance, (k, m), width))
                for m, mean in enumerate(e.means[k])
            ]
            out[t, k] = logsumexp(parts, b=e.weights[k])
        elif isinstance(e, sw.Gaussian):
            out[t, k] = normal(x[t], e.means[k], matrix(e.covariances, e.covariance, (k,), width))
        elif t >= e.coefficients.shape[1]:
            mean = e.intercepts[k] + sum(a @ x[t - 1 - lag] for lag, a in enumerate(e.coefficients[k]))
            out[t, k] = normal(x[t], mean, matrix(e.covariances, e.covariance, (k,), width))
    return out


def enumerate_paths(start, transitions, densities):
    """Every path and its joint log-probability."""
    rows, states = densities.shape
    paths = np.array(list(itertools.product(range(states), repeat=rows)))
    moves = log(transitions)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, log(start)[paths[:, 0]] + moves + densities[np.arange(rows), paths].sum(axis=1)


def forward_backward(start, transitions, densities):
    """Row scores, filtered and smoothed probabilities and expected moves, in logs throughout."""
    moves, predicted = log(transitions), log(start)
    filtered, scores, backward = np.empty_like(densities), np.empty(len(densities)), np.zeros_like(densities)
    for t, row in enumerate(densities):
        scores[t] = np.logaddexp.reduce(predicted + row)
        filtered[t] = predicted + row - scores[t]
        predicted = np.logaddexp.reduce(filtered[t][:, None] + moves, axis=0)
    counts = np.zeros_like(moves)
    for t in range(len(densities) - 2, -1, -1):
        onward = moves + densities[t + 1] + backward[t + 1] - scores[t + 1]
        backward[t] = np.logaddexp.reduce(onward, axis=1)
        counts += np.exp(filtered[t][:, None] + onward)
    return scores, np.exp(filtered), np.exp(filtered + backward), counts


def best_score(start, transitions, densities):
    best = log(start) + densities[0]
    for row in densities[1:]:
        best = (best[:, None] + log(transitions)).max(axis=0) + row
    return best.max()


def path_score(start, transitions, densities, path):
    moves = log(transitions)[path[:-1], path[1:]].sum()
    return log(start)[path[0]] + moves + densities[np.arange(len(path)), path].sum()


def random_covariances(rng, kind, leading, width):
    if kind in ("diag", "spherical"):
        return rng.uniform(0.3, 2, leading + (width,) * (kind == "diag"))
    factors = rng.normal(size=(*(leading[:-1] if kind == "tied" else leading), width, width + 2))
    return factors @ factors.swapaxes(-1, -2) / (width + 2) + 0.1 * np.eye(width)


def random_emission(rng, family, kind, states, width, spread=2.0):
    if family == "categorical":
        return sw.Categorical(probabilities=rng.dirichlet(np.ones(width + 1), states))
    if family == "mixture":
        return sw.GaussianMixture(
            covariance=kind,
            weights=rng.dirichlet(np.ones(3), states),
            means=spread * rng.normal(size=(states, 3, width)),
            covariances=random_covariances(rng, kind, (states, 3), width),
        )
    means, covariances = spread * rng.normal(size=(states, width)), random_covariances(rng, kind, (states,), width)
    if family == "gaussian":
        return sw.Gaussian(kind, means=means, covariances=covariances)
    coefficients = rng.normal(size=(states, 2, width, width)) * 0.2 / np.sqrt(width)
    return sw.Autoregressive(covariance=kind, intercepts=means, coefficients=coefficients, covariances=covariances)


def random_chain(rng, topology, states):
    """A start and transitions."""
    start, weights = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    if topology == "left-right":
        start, weights = np.eye(states)[0], weights * (np.eye(states) + np.eye(states, k=1))
    elif topology == "masked":
        weights = weights * ((rng.random((states, states)) < 0.5) | np.roll(np.eye(states, dtype=bool), 1, axis=1))
    elif topology == "sticky":
        weights = weights + 2000 * np.eye(states)
    return start, weights / weights.sum(axis=1, keepdims=True)


def random_model(rng, family="gaussian", kind="full", topology="ergodic", states=3, width=2, spread=2.0, **options):
    start, transitions = random_chain(rng, topology, states)
    emission = random_emission(rng, family, kind, states, width, spread)
    return sw.HMM(emission=emission, start=start, transitions=transitions, **options)
