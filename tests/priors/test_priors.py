import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import random_model
from sklearn.base import clone
from sklearn.linear_model import Lasso, Ridge

import statewise as sw
from statewise.learn.problem import build_problem


def series(rows=300, seed=0, family="autoregressive", kind="full"):
    rng = np.random.default_rng(seed)
    return random_model(rng, family, kind, states=2).sample(rows, rng)


def radii(emission):
    states, lags, width, _ = emission.coefficients.shape
    top = emission.coefficients.transpose(0, 2, 1, 3).reshape(states, width, -1)
    return np.array([np.abs(np.linalg.eigvals(np.vstack([a, np.eye(lags * width)[:-width]]))).max() for a in top])


def assert_never_falls(model):
    assert np.isfinite(model.history_).all()
    assert np.diff(model.history_).min() > -1e-8 * abs(model.history_[-1])


def test_counts_sticky_and_a_matrix_add_to_the_moves():
    x, y, moves = np.arange(7.0), [0, 0, 0, 1, 1, 0, 1], np.array([[2, 2], [1, 1]])
    matrix = np.array([[0.9, 0.1], [0.3, 0.7]])
    for settings, added in [
        ({"transitions": 3}, 3),
        ({"sticky": [4, 1]}, np.diag([4, 1])),
        ({"transitions": matrix, "strength": [10, 20]}, matrix * [[10], [20]]),
    ]:
        fitted = sw.HMM(2, prior=sw.Prior(weak=False, **settings)).fit(x, y)
        assert_allclose(fitted.transitions_, (moves + added) / (moves + added).sum(axis=1, keepdims=True))


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_means_and_covariances_are_worth_their_rows(kind):
    x, mean = np.random.default_rng(0).normal(1e4, 2, (20, 2)), np.array([1e4 + 1, 1e4 - 3])
    prior = sw.Prior(means=mean, mean_rows=5, covariances=9.0, covariance_rows=7)
    fitted = sw.HMM(1, sw.Gaussian(kind), prior=prior).fit(x).emission_
    best = (x.sum(axis=0) + 5 * mean) / 25
    scatter = (x - best).T @ (x - best) + 5 * np.outer(mean - best, mean - best) + 7 * 9 * np.eye(2)
    assert_allclose(fitted.means[0], best, rtol=1e-12)
    assert_allclose(fitted.covariances[0], scatter / 27 if kind == "full" else np.diag(scatter) / 27)


def test_ridge_and_lasso_match_scikit_learn():
    x = series(400)[0][:, 0]
    lagged = np.column_stack([x[4 - lag : -lag] for lag in range(1, 5)])
    fitted = sw.HMM(1, sw.Autoregressive(4), prior=sw.Prior(weak=False, ridge=50)).fit(x).emission_
    expected = Ridge(50 * x.var()).fit(lagged, x[4:])
    assert_allclose(fitted.coefficients.ravel(), expected.coef_, atol=1e-9)

    noise = sw.HMM(1, sw.Autoregressive(4), prior=None).fit(x).emission_.covariances.item()
    prior = sw.Prior(weak=False, lasso=25)
    fitted = sw.HMM(1, sw.Autoregressive(4), prior=prior, tol=0, max_iter=30).fit(x).emission_
    alpha = 25 * np.sqrt(x.var() / noise) * fitted.covariances.item() / len(lagged)
    expected = Lasso(alpha, tol=1e-12).fit(lagged, x[4:])
    assert 0 < (expected.coef_ == 0).sum() < 4
    assert_allclose(fitted.coefficients.ravel(), expected.coef_, rtol=1e-5)
    assert_allclose(fitted.intercepts.item(), expected.intercept_, atol=1e-6)


def test_strong_beliefs_about_an_autoregression_win():
    prior = sw.Prior(coefficients=[0.5 * np.eye(2)], coefficient_rows=1e9, means=[3, 4], mean_rows=1e9)
    fitted = sw.HMM(1, sw.Autoregressive(1), prior=prior).fit(series()[0]).emission_
    assert_allclose(fitted.coefficients[0, 0], 0.5 * np.eye(2), atol=1e-5)
    assert_allclose(fitted.intercepts[0], [1.5, 2], atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "mixture", "autoregressive", "categorical"])
def test_strong_shrinkage_gives_the_other_model_and_is_saved(family, tmp_path):
    other = random_model(np.random.default_rng(1), family, "full", states=2)
    blank = other.emission_.replace(**dict.fromkeys(other.emission_.parameters))
    x = other.sample(100, 0)[0]
    model = clone(sw.HMM(2, blank, prior=sw.Prior(towards=other, strength=1e9), max_iter=5)).fit(x)
    assert_allclose(model.transitions_, other.transitions_, atol=1e-5)
    for name, value in other.emission_.given().items():
        assert_allclose(getattr(model.emission_, name), value, atol=1e-4)
    model.save(tmp_path / "model")
    assert sw.load(tmp_path / "model").fit(x).score(x) == pytest.approx(model.score(x))


def test_shrinking_takes_the_other_alphabet():
    other = sw.HMM(1, sw.Categorical(), prior=None).fit(list("abcc"))
    fitted = sw.HMM(1, sw.Categorical(), prior=sw.Prior(towards=other, strength=4)).fit(list("aaaa"))
    assert_allclose(fitted.emission_.probabilities, [[5 / 8, 1 / 8, 2 / 8]])
    with pytest.raises(sw.InputError, match="symbols"):
        sw.HMM(1, sw.Categorical(["a", "b", "d"]), prior=sw.Prior(towards=other)).fit(list("aaaa"))


@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical"])
@pytest.mark.parametrize(
    "settings",
    [
        {"ridge": 30, "sticky": 20},
        {"lasso": 15, "weak": False},
        {"means": [1, 2], "mean_rows": 9, "coefficients": 0.1, "coefficient_rows": [5, 20], "covariances": 2.0},
        {"towards": sw.Gaussian(means=[[0, 1]], covariances=[np.eye(2)]), "lasso": [3, 8]},
    ],
)
def test_the_objective_never_falls(kind, settings):
    emission = sw.Autoregressive([1, 2], kind, stable=True)
    assert_never_falls(sw.HMM(2, emission, prior=sw.Prior(**settings), n_init=1, tol=0, max_iter=15).fit(series()[0]))


@pytest.mark.parametrize(
    ("emission", "settings", "words"),
    [
        (sw.Gaussian(), {"ridge": 1}, "Gaussian cannot take a prior with ridge"),
        (sw.Gaussian(), {"means": [1, 2, 3]}, "means has the shape"),
        (sw.Gaussian(), {"covariances": [[1, 2], [2, 1]]}, "in the prior.*positive definite"),
        (sw.Gaussian(), {"sticky": -1}, "sticky"),
        (sw.Gaussian(), {"strength": 3}, "strength needs"),
        (sw.Gaussian(), {"mean_rows": 3}, "mean_rows needs"),
        (sw.Gaussian(), {"transitions": [[1, 2], [3, 4]], "strength": 3}, "sum to 1"),
        (sw.Gaussian(), {"towards": sw.HMM(2)}, "fitted model"),
        (sw.Gaussian(), {"towards": sw.Categorical(probabilities=[[1.0]])}, "cannot shrink"),
        (sw.Gaussian(), {"towards": sw.Gaussian("diag", means=[[0]], covariances=[[1]])}, "1 columns"),
    ],
)
def test_a_prior_that_cannot_work_is_refused(emission, settings, words):
    with pytest.raises(sw.InputError, match=words):
        sw.HMM(2, emission, prior=sw.Prior(**settings)).fit(series()[0])


def test_sticky_is_refused_with_durations():
    with pytest.raises(sw.InputError, match="use stays"):
        sw.HMM(2, durations="poisson", prior=sw.Prior(sticky=5)).fit(series()[0])


def test_each_state_has_its_own_lags(tmp_path):
    x, y = series(600)
    model = sw.HMM(2, sw.Autoregressive([1, 3]), prior=None).fit(x, y)
    for state, lags in enumerate([1, 3]):
        rows = np.flatnonzero(y[3:] == state) + 3
        design = np.column_stack([np.ones(len(rows)), *(x[rows - lag] for lag in range(1, lags + 1))])
        expected = np.linalg.lstsq(design, x[rows])[0][1:].reshape(lags, 2, 2).transpose(0, 2, 1)
        assert_allclose(model.emission_.coefficients[state, :lags], expected, atol=1e-8)
    assert not model.emission_.coefficients[0, 1:].any()
    assert model.n_parameters_ == 1 + 2 + 4 + 16 + 6
    free = sw.HMM(emission=sw.Autoregressive([1, 3, 0]), max_iter=10).fit(x)
    free.save(tmp_path / "model")
    assert sw.load(tmp_path / "model").emission_.coefficients.any(axis=(2, 3)).sum(axis=1).tolist() == [1, 3, 0]
    with pytest.raises(sw.InputError, match="zero past"):
        sw.Autoregressive([0, 1], coefficients=np.ones((2, 1, 1, 1))).checked()


def test_stable_holds_on_an_explosive_series():
    x = 1.02 ** np.arange(200)[:, None] * [1, -2] + np.random.default_rng(0).normal(0, 0.1, (200, 2))
    assert radii(sw.HMM(1, sw.Autoregressive(2)).fit(x).emission_).max() > 1
    model = sw.HMM(2, sw.Autoregressive(2, stable=True), n_init=1, tol=0, max_iter=20).fit(x)
    assert 0.99 < radii(model.emission_).max() < 1
    assert_never_falls(model)
    with pytest.raises(sw.InputError, match="stable"):
        sw.Autoregressive(coefficients=[[[[1.1]]]], stable=True).checked()


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("told_by", ["prior", "bounds", "neither"])
def test_groups_are_matched_to_the_states_described(kind, told_by):
    means, groups = np.array([12.0, 0, 16, 4, 8]), np.repeat(np.arange(5), 30)
    x = 4 * groups + np.random.default_rng(0).normal(size=150)
    knowledge = {
        "prior": {"prior": sw.Prior(means=means[:, None])},
        "bounds": {"bounds": sw.Bounds(means={state: (mean - 2, mean + 2) for state, mean in enumerate(means)})},
        "neither": {"bounds": sw.Bounds(deviations=(0.1, 9))},
    }
    training = sw.HMM(5, sw.Gaussian(kind), **knowledge[told_by]).spec().training(x, None, None)
    problem = build_problem(training.config, training.data, None)
    found = problem.neutral.emission.match_states(problem.batch.encoded, training.data.offsets, groups, problem.rules)
    assert found is None if told_by == "neither" else found.tolist() == np.argsort(means).tolist()
