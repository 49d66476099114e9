"""Train a JAX network through an HMM's likelihood, on simulated rows without labels.

Each of two states bends an input into an output in its own way. The network learns both curves, and the chain with them.
"""

import jax
import jax.numpy as jnp
import numpy as np

import statewise as sw

ROWS, HIDDEN, STEPS, RATE = 1000, 16, 400, 0.03


def simulate(rng):
    states = np.cumsum(rng.random(ROWS) < 0.03) % 2
    x = rng.uniform(-2, 2, ROWS)
    return x, np.where(states, np.cos(2 * x), np.abs(x) - 1) + rng.normal(0, 0.3, ROWS), states


@jax.jit
def arrays(weights, x, y):
    """The start, the transitions and each row's log-density in each state."""
    means = jnp.tanh(x[:, None] * weights["in"] + weights["bias"]) @ weights["out"]
    densities = jax.scipy.stats.norm.logpdf(y[:, None], means, jnp.exp(weights["noise"]))
    return jax.nn.softmax(weights["start"]), jax.nn.softmax(weights["moves"]), densities


def loglik_and_gradient(weights, x, y):
    """statewise differentiates the forward algorithm, and JAX carries that back through the network."""
    outputs, pull_back = jax.vjp(lambda each: arrays(each, x, y), weights)
    loglik, *slopes = sw.gradient(*outputs)
    return loglik, pull_back(tuple(map(jnp.asarray, slopes)))[0]


def train(x, y, rng):
    """Gradient ascent by RMSProp."""
    weights = {"in": rng.normal(size=HIDDEN), "bias": rng.normal(size=HIDDEN), "out": rng.normal(0, 0.1, (HIDDEN, 2))}
    weights |= {"noise": np.zeros(2), "start": np.zeros(2), "moves": 3 * np.eye(2)}
    squares = dict.fromkeys(weights, 0.0)
    for step in range(STEPS):
        for name, slope in jax.device_get(loglik_and_gradient(weights, x, y)[1]).items():
            squares[name] = 0.9 * squares[name] + 0.1 * slope**2
            weights[name] = weights[name] + RATE * (1 - step / STEPS) * slope / np.sqrt(squares[name] + 1e-8)
    return weights


def main():
    rng = np.random.default_rng(0)
    (x, y, _), (new_x, new_y, truth) = simulate(rng), simulate(rng)
    linear = sw.HMM(2, sw.Regression(0)).fit(np.column_stack([x, y]))
    paths = {
        "linear states": linear.predict_proba(np.column_stack([new_x, new_y])).argmax(axis=1),
        "network": sw.gradient(*arrays(train(x, y, rng), new_x, new_y)).log_densities.argmax(axis=1),
    }
    accuracy = {name: max(np.mean(path == truth), np.mean(path != truth)) for name, path in paths.items()}
    for name, share in accuracy.items():
        print(f"{name}: {share:.3f} of new simulated rows in the right state")
    return accuracy


if __name__ == "__main__":
    main()
