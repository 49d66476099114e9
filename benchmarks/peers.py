"""One simulated problem, set up alike in statewise, hmmlearn and dynamax."""

import logging
from dataclasses import dataclass

import numpy as np

import statewise as sw

EM_STEPS = 10


@dataclass(frozen=True)
class Shape:
    name: str
    emission: str  # full, diag, symbols, mixture or ar
    states: int
    width: int  # columns, or symbols
    lengths: tuple[int, ...]
    depth: int = 0  # mixture components, or lags
    left_right: bool = False

    @property
    def rows(self):
        return sum(self.lengths)

    def __str__(self):
        size = f"{len(self.lengths):,} sequences, {self.rows:,} rows"
        return f"{self.name}: {self.emission}{self.depth or ''}, {self.states} states, width {self.width}, {size}"


def simulate(shape, seed=0):
    """A model with overlapping states that last about ten rows, and data drawn from it."""
    rng, k, d = np.random.default_rng(seed), shape.states, shape.width
    start, transitions = np.full(k, 1 / k), 0.9 * np.eye(k) + 0.1 * rng.dirichlet(np.full(k, 2.0), k)
    if shape.left_right:
        start, transitions = np.eye(k)[0], 0.8 * np.eye(k) + 0.2 * np.eye(k, k=1)
        transitions[-1, -1] = 1
    spread = min(2.0, 3 / np.sqrt(d))
    factors = rng.normal(size=(k, d, 2 * d)) if shape.emission in ("full", "ar") else None
    full = None if factors is None else factors @ factors.transpose(0, 2, 1) / (2 * d) + 0.2 * np.eye(d)
    means = spread * rng.normal(size=(k, d))
    if shape.emission == "symbols":
        emission = sw.Categorical(probabilities=rng.dirichlet(np.full(d, 0.5), k))
    elif shape.emission == "mixture":
        emission = sw.GaussianMixture(
            weights=rng.dirichlet(np.full(shape.depth, 5.0), k),
            means=spread * rng.normal(size=(k, shape.depth, d)),
            covariances=rng.uniform(0.5, 2, (k, shape.depth, d)),
        )
    elif shape.emission == "ar":
        coefficients = rng.normal(size=(k, shape.depth, d, d)) * 0.4 / (shape.depth * np.sqrt(d))
        emission = sw.Autoregressive(intercepts=means, coefficients=coefficients, covariances=full)
    else:
        covariances = rng.uniform(0.5, 2, (k, d)) if full is None else full
        emission = sw.Gaussian(shape.emission, means=means, covariances=covariances)
    model = sw.HMM(emission=emission, start=start, transitions=transitions, prior=None, max_iter=EM_STEPS, tol=0)
    return model, np.concatenate([model.sample(n, rng)[0].reshape(n, -1) for n in shape.lengths])


def statewise_calls(model, x, shape):
    """Each call returns a log-likelihood: of the data, of the best path, or before the last EM step."""
    lengths = np.array(shape.lengths)
    learner = sw.HMM(**model.get_params(deep=False))
    return {
        "score": lambda: model.score(x, lengths=lengths),
        "decode": lambda: model.decode(x, lengths=lengths).log_prob,
        "em": lambda: learner.fit(x, lengths=lengths).history_[-1],
    }


def hmmlearn_calls(model, x, shape):
    from hmmlearn import hmm

    if shape.emission == "ar":
        return {}
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    e, k, lengths = model.emission, shape.states, np.array(shape.lengths)
    options = {"n_iter": EM_STEPS, "tol": -np.inf, "init_params": ""}
    options["implementation"] = "log" if shape.left_right else "scaling"

    def build():
        if shape.emission == "symbols":
            peer = hmm.CategoricalHMM(k, n_features=shape.width, **options)
            peer.emissionprob_ = e.probabilities
        elif shape.emission == "mixture":
            peer = hmm.GMMHMM(k, shape.depth, covariance_type="diag", **options)
            peer.weights_, peer.means_, peer.covars_ = e.weights, e.means, e.covariances
        else:
            peer = hmm.GaussianHMM(k, shape.emission, covars_prior=0, covars_weight=0, **options)
            peer.means_, peer.covars_ = e.means, e.covariances
        peer.startprob_, peer.transmat_ = model.start, model.transitions
        return peer

    fixed = build()
    return {
        "score": lambda: fixed.score(x, lengths),
        "decode": lambda: fixed.decode(x, lengths)[0],
        "em": lambda: build().fit(x, lengths).monitor_.history[-1],
    }


def dynamax_calls(model, x, shape):
    """Jitted and vmapped, on data already on the device. It has no ragged batches, and is skipped on symbols."""
    if shape.emission == "symbols" or shape.left_right or len(set(shape.lengths)) > 1:
        return {}
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from dynamax import hidden_markov_model as dx

    e, k, d = model.emission, shape.states, shape.width
    if shape.emission == "full":
        peer, values = dx.GaussianHMM(k, d), {"means": e.means, "covariances": e.covariances}
    elif shape.emission == "diag":
        peer, values = dx.DiagonalGaussianHMM(k, d), {"means": e.means, "scale_diags": np.sqrt(e.covariances)}
    elif shape.emission == "mixture":
        peer = dx.DiagonalGaussianMixtureHMM(k, shape.depth, d)
        values = {"weights": e.weights, "means": e.means, "scale_diags": np.sqrt(e.covariances)}
    else:
        peer = dx.LinearAutoregressiveHMM(k, d, num_lags=shape.depth)
        weights = e.coefficients.transpose(0, 2, 1, 3).reshape(k, d, -1)
        values = {"weights": weights, "biases": e.intercepts, "covariances": e.covariances}
    parameters, properties = peer.initialize(
        jax.random.PRNGKey(0),
        initial_probs=jnp.array(model.start),
        transition_matrix=jnp.array(model.transitions),
        **{f"emission_{name}": jnp.array(value) for name, value in values.items()},
    )
    batch = jnp.array(x.reshape(len(shape.lengths), -1, d))
    inputs = jax.vmap(peer.compute_inputs)(batch) if shape.emission == "ar" else None
    score = jax.jit(jax.vmap(peer.marginal_log_prob, (None, 0, 0)))
    decode = jax.jit(jax.vmap(peer.most_likely_states, (None, 0, 0)))

    @jax.jit
    def step(current, state, batch, inputs):  # fit_em would compile this afresh at every call
        statistics, scores = jax.vmap(peer.e_step, (None, 0, 0))(current, batch, inputs)
        return *peer.m_step(current, properties, statistics, state), scores.sum()

    def fit():
        current, state = parameters, peer.initialize_m_step_state(parameters, properties)
        for _ in range(EM_STEPS):
            current, state, total = step(current, state, batch, inputs)
        return float(jax.block_until_ready((current, total))[1])

    return {
        "score": lambda: float(score(parameters, batch, inputs).sum()),
        "decode": lambda: np.asarray(decode(parameters, batch, inputs)).ravel(),
        "em": fit,
    }
