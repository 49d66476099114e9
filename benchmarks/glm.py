"""The logistic-regression HMM beside dynamax's, on simulated data: the same answers, and how many times faster.

Both run in double precision from the same start, and neither's compilation is timed. The target is 15 for a fit.
"""

import jax
import numpy as np
from clock import geometric_mean, seconds
from dynamax.hidden_markov_model import LogisticRegressionHMM

import statewise as sw

jax.config.update("jax_enable_x64", True)

EM_STEPS = 20
SHAPES = ((2, 3, 1, 2_000), (3, 4, 1, 20_000), (3, 4, 50, 400), (5, 10, 1, 20_000))  # states, inputs, sequences, rows


def ours(transitions, biases, weights):
    emission = sw.Regression(
        range(weights.shape[1]), family="bernoulli", intercepts=biases[:, None], coefficients=weights[:, None]
    )
    start = np.full(len(biases), 1 / len(biases))
    return sw.HMM(emission=emission, start=start, transitions=transitions, prior=None, max_iter=EM_STEPS, tol=0)


def dynamax_fit(peer, properties):
    """EM as in dynamax's `fit_em`, which would compile its step again on every call."""

    @jax.jit
    def step(parameters, optimiser, flags, inputs):
        statistics = jax.vmap(peer.e_step, (None, 0, 0))(parameters, flags, inputs)[0]
        return peer.m_step(parameters, properties, statistics, optimiser)

    def fit(parameters, flags, inputs):
        optimiser = peer.initialize_m_step_state(parameters, properties)
        for _ in range(EM_STEPS):
            parameters, optimiser = step(parameters, optimiser, flags, inputs)
        return jax.block_until_ready(parameters)

    return fit


def compare(states, width, sequences, rows):
    rng = np.random.default_rng(0)
    transitions = 0.97 * np.eye(states) + 0.03 / states
    biases, weights = rng.normal(size=states), 3 * rng.normal(size=(states, width)) / np.sqrt(width)
    inputs, truth = rng.normal(size=(sequences, rows, width)), ours(transitions, biases, weights)
    x = np.array([truth.sample(rows, rng, inputs=own)[0] for own in inputs])
    weights = weights / 2 + rng.normal(0, 0.3, weights.shape)  # where both fits start

    model = ours(transitions, biases, weights)
    peer = LogisticRegressionHMM(
        states, width, initial_probs_concentration=1.001, transition_matrix_concentration=1.001
    )
    start, properties = peer.initialize(
        initial_probs=model.start, transition_matrix=transitions, emission_weights=weights, emission_biases=biases
    )
    data = jax.numpy.asarray(x[..., -1]), jax.numpy.asarray(inputs)
    score, smooth = (jax.jit(jax.vmap(each, (None, 0, 0))) for each in (peer.marginal_log_prob, peer.smoother))
    np.testing.assert_allclose(model.score_sequences(x), score(start, *data), rtol=1e-9)
    np.testing.assert_allclose(model.predict_proba(x), smooth(start, *data).smoothed_probs, atol=1e-8)

    fit = dynamax_fit(peer, properties)
    ratio = seconds(lambda: fit(start, *data)) / seconds(lambda: ours(transitions, biases, weights).fit(x))
    gain = model.fit(x).score(x) - float(score(fit(start, *data), *data).sum())
    print(
        f"{states} states, {width} inputs, {sequences} × {rows:,} rows: scores and probabilities agree; "
        f"{EM_STEPS} EM steps are {ratio:.1f} times faster, and end {gain:+.2f} nats from dynamax's"
    )
    return ratio


if __name__ == "__main__":
    print(f"geometric mean: {geometric_mean([compare(*shape) for shape in SHAPES]):.1f} times faster")
