"""Geweke's test: sweeps that alternate with fresh data keep the prior as their distribution only if every draw is right.

The priors are simulated here from their definitions, with SciPy and none of the sampler's draws.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

import statewise as sw
from statewise.data import Sequences
from statewise.learn.batch import Batch, Parameters
from statewise.posterior import chain_priors, diagnostics
from statewise.posterior.gibbs import Gibbs, target_for
from statewise.posterior.result import values_of

LENGTHS = [5, 4]
CASES = {
    "symbols": {"emission": sw.Categorical(3)},
    "counts": {"emission": sw.Poisson(), "gaps": True},
    "full": {"emission": sw.Gaussian("full"), "gaps": True},
    "tied": {"emission": sw.Gaussian("tied")},
    "diag": {"emission": sw.Gaussian("diag"), "gaps": True},
    "spherical": {"emission": sw.Gaussian("spherical"), "gaps": True},
    "left-right": {"emission": sw.Categorical(3), "topology": "left-right", "states": 3},
    "lags": {"emission": sw.Autoregressive(1), "gaps": True},
    "lags, diag": {"emission": sw.Autoregressive(2, "diag"), "gaps": True},
    "sticky HDP": {"emission": sw.Gaussian("diag"), "states": 4, "hdp": True},
    "sticky HDP, lags": {"emission": sw.Autoregressive(1), "states": 3, "hdp": True},
}


def make_target(emission, rng, states=2, topology="ergodic"):
    """A prior of a few rows' worth: a weak one would mix too slowly to test."""
    prior, scale = "weak", rng.normal(size=(50, 2)) @ [[1.0, 0.6], [0.0, 1.5]] + 3
    if isinstance(emission, sw.Categorical | sw.Poisson):
        scale = rng.integers(0, 3 if isinstance(emission, sw.Categorical) else 2, (50, 1)).astype(float)
    else:
        noise = {"full": np.eye(2) + 0.5, "tied": np.eye(2) + 0.5, "diag": [1.0, 2.0], "spherical": 1.5}
        noise = np.array(noise[emission.covariance])
        noise = noise if emission.covariance == "tied" else np.array([noise] * states)
        prior = sw.Prior(means=[2.0, 3.0], mean_rows=3, covariances=noise, covariance_rows=3)
        if emission.history:
            prior = replace(prior, ridge=10.0)
    model = sw.HMM(states, emission, prior=prior, topology=topology, n_jobs=1)
    return target_for(model, emission.checked(), list(range(states)), Sequences.stacked(scale))


def prior_emission(target, rng):
    conjugate, emission = target.conjugate, target.parameters.emission
    if isinstance(emission, sw.Categorical):
        return emission.replace(probabilities=np.array([rng.dirichlet(row) for row in conjugate.sums]))
    if isinstance(emission, sw.Poisson):
        return emission.replace(rates=rng.gamma(conjugate.sums[:, 0], 1 / conjugate.sums[:, 1]))
    prior, model = conjugate.prior, emission.linear()
    rows, centre, split = prior.constraints.pseudo_data.noise_rows, prior.centre, model.slopes.shape[2]
    if model.is_independent:
        weight, total, squares = np.moveaxis(prior.sums, 2, 0)
        scatter = squares - total**2 / weight
        variances = prior_variances(scatter, rows, model.kind, rng)
        means = rng.normal(centre + total / weight, np.sqrt(variances / weight))
        return emission.from_linear(replace(model, intercepts=means, covariances=variances))
    inputs, outputs = [*range(split), split + 2], [split, split + 1]
    gram, cross = prior.sums[:, inputs][:, :, inputs], prior.sums[:, outputs][:, :, inputs]
    location = cross @ np.linalg.inv(gram)
    scatter = prior.sums[:, outputs][:, :, outputs] - location @ cross.mT
    if model.is_diagonal:
        noise = prior_variances(np.einsum("kdd->kd", scatter), rows, model.kind, rng)
    elif model.kind == "tied":
        noise = np.array([stats.invwishart.rvs(rows.sum() + 3, scatter.sum(axis=0), random_state=rng)] * len(rows))
    else:
        noise = np.array([stats.invwishart.rvs(n + 3, s, random_state=rng) for n, s in zip(rows, scatter, strict=True)])
    factors = np.linalg.cholesky(replace(model, covariances=noise).matrices)
    weights = location + factors @ rng.normal(size=location.shape) @ np.linalg.cholesky(np.linalg.inv(gram)).mT
    slopes = weights[:, :, :-1]
    intercepts = weights[:, :, -1] + centre[split:] - slopes @ centre[:split]
    return emission.from_linear(replace(model, slopes=slopes, intercepts=intercepts, covariances=noise))


def prior_variances(scatter, rows, kind, rng):
    if kind == "spherical":
        return np.repeat((scatter.sum(axis=1) / 2 / rng.gamma(rows + 1))[:, None], 2, axis=1)
    return scatter / 2 / rng.gamma(rows[:, None] / 2 + 1, size=scatter.shape)


def dirichlet(shapes, rng):
    drawn = np.zeros(len(shapes))
    drawn[shapes > 0] = np.maximum(rng.dirichlet(shapes[shapes > 0]), 1e-80)
    return drawn


def prior_draw(target, hdp, rng):
    prior = target.chain_prior
    if hdp:
        gammas = (chain_priors.DIVERSITY_PRIOR, chain_priors.CONCENTRATION_PRIOR)
        (diversity, concentration), states = (rng.gamma(shape) / rate for shape, rate in gammas), len(prior.start)
        start = dirichlet(np.full(states, diversity / states), rng)
        prior = chain_priors.StickyPrior(start, diversity, concentration, rng.beta(*chain_priors.STICKINESS_PRIOR))
    else:
        start = dirichlet(prior.start, rng)
    transitions = np.array([dirichlet(row, rng) for row in prior.moves])
    chain = replace(target.parameters.chain, start=start, transitions=transitions)
    return Parameters(chain, prior_emission(target, rng)), prior


def simulate(target, parameters, gaps, rng):
    """Data with its gaps, and the same whole."""
    parts, emission = [], parameters.emission
    for length in LENGTHS:
        path = parameters.chain.sample(length, rng)
        if not emission.history:
            parts.append(emission.sample(path, rng).reshape(length, -1).astype(float))
            continue
        model, scale = emission.linear(), target.conjugate.prior.constraints.scale
        rows = rng.normal((scale.centre + scale.mean)[:2], np.sqrt(scale.unit[:2]), (length, 2))
        for t in range(model.lags, length):
            noise = np.linalg.cholesky(model.matrices[path[t]]) @ rng.normal(size=2)
            rows[t] = model.intercepts[path[t]] + model.slopes[path[t]] @ rows[t - model.lags : t].ravel() + noise
        parts.append(rows)
    whole = np.concatenate(parts)
    holed = whole.copy()
    if gaps:
        holed[[0, 3, 7], [0, -1, 0]] = holed[2] = holed[8] = np.nan
    return Sequences.stacked(holed, LENGTHS), Sequences.stacked(whole, LENGTHS)


def describe(parameters, prior):
    values = [np.ravel(value) for value in values_of(parameters).values()]
    if isinstance(prior, chain_priors.StickyPrior):
        values.append([prior.diversity, prior.concentration, prior.stickiness])
    return np.concatenate(values)


def z_scores(case, sweeps, seed=0):
    """How far, in standard errors, the chain's share below each of the prior's 20%, 50% and 80% points is from the prior's."""
    options, rng = dict(CASES[case]), np.random.default_rng(seed)
    gaps, hdp = options.pop("gaps", False), options.pop("hdp", False)
    target = make_target(rng=rng, **options)
    independent = np.array([describe(*prior_draw(target, hdp, rng)) for _ in range(sweeps)])
    (parameters, prior), chained = prior_draw(target, hdp, rng), []
    for _ in range(sweeps):
        data, whole = simulate(target, parameters, gaps, rng)
        batch, lags = Batch(data, parameters, n_jobs=1), parameters.emission.history
        if (missing := target.conjugate.missing_cells(data)) and lags:  # missing lags are part of the sampler's state
            batch.encoded = data.with_values(np.where(missing.idle[:, None], np.nan, whole.values))
        gibbs = Gibbs(target._replace(batch=batch, parameters=parameters, chain_prior=prior, gaps=missing), rng)
        gibbs.sweep()
        parameters = gibbs.parameters
        chained.append(describe(parameters, prior))
    varies = np.ptp(independent, axis=0) > 0
    edges = np.quantile(independent[:, varies], [0.2, 0.5, 0.8], axis=0)
    ours, theirs = ((np.array(each)[:, None, varies] <= edges).reshape(sweeps, -1) for each in (chained, independent))
    share, size = theirs.mean(axis=0), np.nan_to_num(diagnostics.bulk_size(ours[None]), nan=sweeps)
    return (ours.mean(axis=0) - share) / np.sqrt(np.maximum(share * (1 - share), 0.01) * (1 / size + 1 / sweeps))
