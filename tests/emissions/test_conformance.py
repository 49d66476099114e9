"""Every built-in emission and a user's own keep the contract, and the suite notices those that do not."""

import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import statewise as sw
from statewise.testing import check_emission

MEANS, FULL = [[0.0, 1.0], [1.5, 0.0]], [[[1.0, 0.4], [0.4, 1.0]], [[2.0, -0.5], [-0.5, 0.7]]]
LAGGED = {"intercepts": MEANS, "coefficients": [[[[0.5, 0.1], [0, 0.3]]], [[[-0.3, 0], [0.2, 0.6]]]]}
SHARES = [[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]
SLOPES = {"intercepts": MEANS, "coefficients": [[[1.0], [0.0]], [[-0.5], [2.0]]], "covariances": FULL}
LINKS = {"intercepts": [[-2.0, 1.0], [1.5, 0.0]], "coefficients": [[[0.8], [-0.2]], [[-0.5], [0.4]]]}
INPUTS = np.random.default_rng(0).normal(3, 1, (2000, 1))

EMISSIONS = {
    "gaussian": sw.Gaussian(means=MEANS, covariances=FULL),
    "mixture": sw.GaussianMixture(
        weights=[[0.5, 0.5], [0.3, 0.7]], means=[[[0], [5]], [[2], [8]]], covariances=np.ones((2, 2, 1))
    ),
    "autoregressive": sw.Autoregressive(**LAGGED, covariances=FULL),
    "mean-adjusted": sw.Autoregressive(
        mean_adjusted=True, means=MEANS, coefficients=np.linspace(-0.3, 0.4, 16).reshape(2, 2, 2, 2), covariances=FULL
    ),
    "poisson": sw.Poisson([[1.0, 0.0], [3.0, 0.5]]),
    "bernoulli": sw.Bernoulli([[0.2, 1.0], [0.7, 0.6]]),
    "gamma": sw.Gamma([[0.7], [5.0]], [[2.0], [0.5]]),
    "gamma, zeros": sw.Gamma([[0.7, 2], [5.0, 3]], [[2.0, 1], [0.5, 1]], zeros=[[0.2, 0], [0.05, 0]]),
    "beta": sw.Beta([[0.6, 20], [3.0, 30]], [[2.0, 0.7], [1.5, 2]]),
    "beta, zeros": sw.Beta([[2.0], [3.0]], [[5.0], [1.5]], zeros=[[0.3], [0.1]]),
    "von mises": sw.VonMises([[3.0], [-1.0]], [[4.0], [0.5]]),
    "student": sw.StudentT([3.0, 9.0], means=MEANS, covariances=FULL),
    "student, set degrees": sw.StudentT(4, covariance="diag", means=MEANS, covariances=[[1, 2], [0.5, 1]]),
    "student, lags": sw.StudentT([4.0, 6.0], covariance="tied", **LAGGED, covariances=FULL[0]),
    "regression": sw.Regression(1, **SLOPES),
    "regression, lags": sw.Regression(2, **SLOPES, lag_coefficients=np.linspace(-0.2, 0.3, 24).reshape(2, 2, 2, 3)),
    "logistic regression": sw.Regression(1, family="bernoulli", **LINKS),
    "poisson regression": sw.Regression(0, family="poisson", **LINKS),
    "categorical regression": sw.Regression(1, family="categorical", symbols=["no", "yes"], **LINKS),
    "mixed regressions": sw.Mixed(
        {
            (2, 0, 1): sw.Regression(1, family="poisson", **LINKS),
            (3, 0): sw.Regression(
                1, family="categorical", intercepts=np.log(SHARES), coefficients=np.eye(2, 3)[..., None]
            ),
            (0, 4, 5): sw.Regression(0, **SLOPES),
        }
    ),
    "negative binomial": sw.NegativeBinomial([[2.0, 300.0], [7.0, 500.0]], [[0.5, 20.0], [4.0, 3.0]]),
    "multinomial": sw.Multinomial([[0.5, 0.5, 0.0], [0.2, 0.7, 0.1]], trials=6),
    "symbols": sw.Categorical(probabilities=SHARES),
    "words": sw.Categorical(["low", "mid", "top"], SHARES, unseen="share", novelty=[0.01, 0.01]),
    "joint symbols": sw.Categorical([("a", 1), ("a", 2), ("b", 1)], SHARES),
    "pairs": sw.Categorical([5, 7, 9], np.random.default_rng(1).dirichlet([2, 2, 2], (2, 3)), previous=True),
    "scores": sw.Scores(priors=[0.2, 0.3, 0.5]),
    "log-scores": sw.Scores("log", priors=[0.4, 0.6], classes=[1, 0]),
    "mixed": sw.Mixed(
        {
            (3, 0): sw.Autoregressive(**LAGGED, covariances=FULL),
            1: sw.Categorical(["a", "b", "c"], SHARES),
            2: sw.Poisson([[1.0], [2.0]]),
        }
    ),
}
each_emission = pytest.mark.parametrize("emission", EMISSIONS.values(), ids=EMISSIONS)


@each_emission
def test_built_in_emissions_conform(emission):
    check_emission(emission, inputs=INPUTS)


@each_emission
def test_short_sequences_score_as_they_do_alone(emission):
    states = emission.checked().n_states
    model = sw.HMM(emission=emission, start=np.ones(states) / states, transitions=np.ones((states, states)) / states)
    x, _ = model.sample(40, 0, inputs=INPUTS[:40])
    parts = np.split(x, [1, 3, 6, 7])
    assert_allclose(model.score_sequences(parts), [model.score(part) for part in parts], atol=1e-10)


@pytest.mark.parametrize(
    "name",
    [
        "poisson",
        "bernoulli",
        "gamma",
        "gamma, zeros",
        "beta, zeros",
        "negative binomial",
        "multinomial",
        "student, set degrees",
        "mixture",
    ],
)
def test_moments_are_those_of_the_samples(name):
    emission = EMISSIONS[name].checked()
    x = emission.sample(np.ones(200_000, int), np.random.default_rng(0))
    mean, variance = emission.moments()
    assert_allclose(x.mean(axis=0), mean[1], atol=5 * np.sqrt(variance[1].max() / len(x)))
    assert_allclose(x.var(axis=0), variance[1], rtol=0.05)


@dataclass(eq=False, repr=False)
class Waiting(sw.Emission):
    means: Any = None

    parameters = ("means",)

    def log_density(self, x):
        return -np.log(self.means) - x / self.means

    def statistics(self, x, weights):
        return {"rows": weights.sum(axis=0), "sums": x[:, 0] @ weights}

    def maximise(self, statistics, rules):
        return self.replace(means=statistics["sums"] / statistics["rows"])

    def initial(self, data, states, rules):
        return self.replace(means=np.full(states, np.nanmean(data.values)))

    def sample(self, states, rng):
        return rng.exponential(self.means[states])


def test_a_users_emission_conforms():
    check_emission(Waiting([1.0, 4.0]))


def change_in_place(self, statistics, rules):
    self.means[:] = statistics["sums"] / statistics["rows"]
    return self


@pytest.mark.parametrize(
    ("method", "broken", "complaint"),
    [
        ("log_density", lambda self, x: -x / self.means, "densities match samples"),
        ("log_density", lambda self, x: -np.log(self.means) - x / self.means + x.mean(), "rows stand alone"),
        ("log_density", lambda self, x: -x, "gave the shape"),
        ("sample", lambda self, states, rng: rng.exponential(self.means[states] ** 2), "densities match samples"),
        ("sample", lambda self, states, rng: np.random.default_rng().exponential(self.means[states]), "seeded samples"),
        ("statistics", lambda self, x, w: {"rows": w.sum(axis=0) + 1, "sums": x[:, 0] @ w}, "statistics add up"),
        ("statistics", lambda self, x, w: {"rows": (w**2).sum(axis=0), "sums": x[:, 0] @ w**2}, "statistics add up"),
        ("maximise", lambda self, s, rules: self.replace(means=1.3 * s["sums"] / s["rows"]), "learning from labels"),
        ("maximise", lambda self, s, rules: self, "learning from labels"),
        ("maximise", change_in_place, "changed in place"),
        ("initial", lambda self, data, states, rules: self.replace(means=np.ones(1)), "initial must give"),
        ("take_states", lambda self, order: self, "reordering states"),
        ("updated", lambda self, s, rules: self.maximise(s, rules), "frozen parameters"),
    ],
)
def test_a_broken_emission_is_caught(monkeypatch, method, broken, complaint):
    monkeypatch.setattr(Waiting, method, broken)
    with pytest.raises(AssertionError, match=complaint):
        check_emission(Waiting([1.0, 4.0]))


@each_emission
def test_a_stream_with_gaps_filters_as_a_batch_does(emission):
    even = np.full(emission.checked().n_states, 1 / emission.checked().n_states)
    model = sw.HMM(emission=emission, start=even, transitions=(even + np.eye(len(even))) / 2)
    x = model.sample(30, 0, inputs=INPUTS[:30])[0].astype(object)
    x[np.random.default_rng(0).random(x.shape) < 0.15] = None
    stream = model.stream()
    assert_allclose([stream.update(row) for row in x], model.filter(x), atol=1e-10)


def test_the_embedded_model_of_the_faces_example_conforms():
    strips = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "faces.py"))["Strips"]
    check_emission(strips(6, 2, [[[0.0], [6.0]], [[2.0], [7.0]]], np.full((2, 2, 1), 4.0)), rows=200)
