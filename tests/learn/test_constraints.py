"""`shared` and indexed `frozen`, and the quasi-Newton finish, against direct maximisation by SciPy."""

import numpy as np
import pytest
from scipy.optimize import minimize

import statewise as sw

MOVES = np.array([[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])
START = np.full(3, 1 / 3)
FIXED_CHAIN = {"start": START, "transitions": MOVES, "prior": None}


def gaussian(means, variances, **chain):
    emission = sw.Gaussian("diag", means=np.reshape(means, (3, 1)), covariances=np.reshape(variances, (3, 1)))
    return sw.HMM(emission=emission, **FIXED_CHAIN | chain)


X = gaussian([0, 3, 6], [1, 1.5, 2]).sample(400, 0)[0]


def best_score(build, guess, x=X):
    return -minimize(lambda point: -build(point).score(x), guess).fun


def test_a_group_of_states_shares_a_variance_beside_a_frozen_mean():
    settings = {"shared": "covariances[[0, 2]]", "frozen": ["start", "transitions", "means[1]"]}
    model = gaussian([0, 2.5, 6], [1, 1, 2], **settings).fit(X)
    best = best_score(lambda p: gaussian([p[0], 2.5, p[1]], np.exp(p[[2, 3, 2]])), [0, 6, 0, 0])
    variances = model.emission_.covariances[:, 0]
    assert model.score(X) == pytest.approx(best, abs=1e-6)
    assert (model.n_parameters_, model.emission_.means[1, 0]) == (4, 2.5)
    assert variances[0] == variances[2] != variances[1]
    assert model.estimates(X).filter(parameter="covariances")["state"].to_list() == ["0, 2", "1"]


def test_one_transition_is_frozen():
    def build(point):
        return gaussian([0, 3, 6], [1, 1.5, 2], transitions=[[0.8 - point[0] ** 2, 0.2, point[0] ** 2], *MOVES[1:]])

    model = build([0.3]).set_params(frozen=["start", "means", "covariances", "transitions[0, 1]", "transitions[1:]"])
    assert model.fit(X).score(X) == pytest.approx(best_score(build, [0.3]), abs=1e-6)
    assert (model.n_parameters_, model.transitions_[0, 1]) == (1, 0.2)


@pytest.mark.parametrize("level", [0, 50, 5000])
def test_one_coefficient_is_shared_as_in_statsmodels(level):
    peer = pytest.importorskip("statsmodels.tsa.regime_switching.markov_regression")
    rng, path = np.random.default_rng(0), np.repeat([0, 1] * 5, 30)
    inputs = 50 + rng.normal(size=(300, 2))
    y = 0.5 * inputs[:, 0] + (inputs[:, 1] - 50) * (1 + path) + 3 * path + rng.normal(size=300)
    x = np.column_stack([inputs - 50 + level, y])
    shared = ["coefficients[:, :, 0]", "covariances"]
    model = sw.HMM(2, sw.Regression([0, 1]), start="stationary", shared=shared, prior=None).fit(x)
    fitted = peer.MarkovRegression(y, 2, exog=inputs - 50, switching_exog=[False, True])
    fitted = fitted.fit([0.95, 0.05, 25, 28, 0.5, 1, 2, 1], gtol=1e-8, disp=0)
    assert model.score(x) == pytest.approx(fitted.llf, abs=1e-5)
    assert model.n_parameters_ == len(fitted.params)
    table = model.estimates(x).filter(parameter="coefficients")
    assert table["error"][0] == pytest.approx(fitted.bse[4], rel=1e-3)


def test_shared_covariances_are_tied_ones_in_a_mixed_emission_too(tmp_path):
    x = np.column_stack([X, X[:, 0] ** 2 / 9 + np.random.default_rng(0).normal(size=400), X > 2])
    tied, shared = (
        sw.HMM(2, sw.Mixed({(0, 1): sw.Gaussian(kind), 2: sw.Bernoulli()}), prior=None, shared=names).fit(x)
        for kind, names in [("tied", None), ("full", "covariances")]
    )
    shared.save(tmp_path / "model.json")
    assert sw.load(tmp_path / "model.json").bic(x) == pytest.approx(tied.bic(x), abs=1e-3)


def test_online_learning_keeps_values_shared():
    model = sw.HMM(3, shared="covariances").fit(X).partial_fit(2 * X)
    assert np.ptp(model.emission_.covariances) == 0


def test_a_fit_that_crawls_is_finished():
    truth = sw.HMM(emission=sw.Poisson([[5.0], [6.5]]), start="stationary", transitions=[[0.8, 0.2], [0.3, 0.7]])
    x, settings = truth.sample(2000, 1)[0], {"start": "stationary", "transitions": truth.transitions}
    em, finished, endless = (
        sw.HMM(emission=truth.emission, prior=None, **settings, **stop).fit(x)
        for stop in ({"tol": 1e-6}, {}, {"tol": 1e-11, "max_iter": 10_000})
    )
    assert em.score(x) + 0.01 < finished.score(x) == pytest.approx(endless.score(x), abs=1e-4)


def test_an_ordinary_fit_takes_no_quasi_newton_step():
    assert sw.HMM(3).fit(X).fit_record_.quasi_newton_steps == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shared": "transitions"}, "emission's parameters are means, covariances"),
        ({"shared": "means[:, 5]"}, r"lies outside means, whose shape is \(2, 2\)"),
        ({"shared": "covariances[:, 0]"}, "only part of a covariance matrix"),
        ({"shared": "means[a]"}, "whole numbers"),
        ({"shared": "means[0"}, "whole numbers"),
        ({"shared": {"means": 0}}, "names of parameters"),
        ({"frozen": "means[0]"}, "give the emission its means"),
    ],
)
def test_wrong_constraints_are_refused(settings, message):
    with pytest.raises(sw.InputError, match=message):
        sw.HMM(2, **settings).fit(X.reshape(-1, 2))
