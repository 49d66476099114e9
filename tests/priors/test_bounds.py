import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import random_model
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import statewise as sw
from statewise.chain.stationary import stationary_distribution

TIGHT = {"ftol": 1e-13, "maxiter": 2000}


def count_moves(paths, states):
    moves = np.zeros((states, states))
    np.add.at(moves, (paths[:, :-1], paths[:, 1:]), 1)
    return moves


@pytest.mark.parametrize("start", [None, "stationary"])
@pytest.mark.parametrize("limits", [{}, {(0, 1): (None, 0.05), (0, 2): (0.5, None), (2, None): (0.3, 0.36)}])
def test_transitions_are_the_best_allowed(start, limits):
    rng = np.random.default_rng(0)
    paths = rng.integers(3, size=(40, 4))
    paths[:30, 0] = 1
    moves, starts = count_moves(paths, 3), np.bincount(paths[:, 0])
    model = sw.HMM(3, start=start, prior=None, bounds=sw.Bounds(limits))
    fitted = model.fit(rng.normal(size=160), paths.ravel(), lengths=[4] * 40).transitions_

    def loss(flat):
        shares = np.linalg.matrix_power(flat.reshape(3, 3) / flat.reshape(3, 3).sum(1, keepdims=True), 256)[0]
        return -(moves.ravel() @ np.log(flat) + (starts @ np.log(shares) if start else 0)) / 100

    box = [(1e-6, 1)] * 9
    if limits:
        box[1], box[2], box[6:] = (1e-6, 0.05), (0.5, 1), [(0.3, 0.36)] * 3
    rows = {"type": "eq", "fun": lambda flat: flat.reshape(3, 3).sum(axis=1) - 1}
    best = minimize(loss, np.full(9, 1 / 3), bounds=box, constraints=rows, options=TIGHT)
    assert_allclose(fitted.ravel(), best.x, atol=2e-5)


def test_moves_never_seen_take_what_bounds_leave():
    model = sw.HMM(["a", "b", "c"], prior=None, bounds=sw.Bounds({("a", "a"): (None, 0.6)}))
    assert_allclose(model.fit(np.arange(8.0), list("bbccaaaa")).transitions_[0], [0.6, 0.2, 0.2])


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("bounded", [("means",), ("deviations",), ("means", "deviations")])
def test_means_and_deviations_are_the_best_allowed(kind, bounded):
    rng = np.random.default_rng(1)
    y = np.repeat([0, 1], 40)
    x = rng.normal(size=(80, 3)) @ np.array([[1, 0.8, 0.3], [0, 0.6, -0.5], [0, 0, 2]]) + y[:, None]
    ends = {"means": np.tile([-50.0, 50], (2, 3, 1)), "deviations": np.tile([0.05, 50], (2, 3, 1))}
    settings = {}
    if "means" in bounded:
        settings["means"] = {(0, "p"): (0.7, None), (1, 1): (None, 0.2), (0, "r"): (0.5, 0.5)}
        ends["means"][0, 0, 0], ends["means"][1, 1, 1], ends["means"][0, 2] = 0.7, 0.2, 0.5
    if "deviations" in bounded:
        settings["deviations"] = {(None, "p"): (1.3, None), (None, "r"): (None, 1.35)}
        ends["deviations"][:, 0, 0], ends["deviations"][:, 2, 1] = 1.3, 1.35
    model = sw.HMM(2, sw.Gaussian(kind), prior=None, bounds=sw.Bounds(**settings))
    fitted = model.fit(pl.DataFrame(x, schema=list("pqr")), y).emission_.linear()
    for name, values in [("means", fitted.intercepts), ("deviations", np.sqrt(fitted.variances))]:
        assert_allclose(np.clip(values, ends[name][..., 0], ends[name][..., 1]), values, rtol=1e-14)

    def loss(means, matrices):
        return -sum(multivariate_normal.logpdf(x[y == k], means[k], matrices[k]).sum() for k in range(2)) / 80

    def unpacked(point):
        means, deviations, below = point.reshape(3, 2, 3)
        factors = np.tile(np.eye(3), (2, 1, 1))
        factors[:, [1, 2, 2], [0, 0, 1]] = below * (kind in ("full", "tied"))
        factors /= np.linalg.norm(factors, axis=2, keepdims=True)
        factors *= deviations[:, :1, None] if kind == "spherical" else deviations[:, :, None]
        return means, (factors @ factors.swapaxes(1, 2))[[0, int(kind != "tied")]]

    if kind == "spherical" and "deviations" in bounded:
        ends["deviations"][:] = 1.3, 1.35
    box = [*ends["means"].reshape(-1, 2), *ends["deviations"].reshape(-1, 2), *[(-9, 9)] * 6]
    best = minimize(lambda point: loss(*unpacked(point)), np.repeat([0.5, 1.32, 0], 6), bounds=box, options=TIGHT)
    assert loss(fitted.intercepts, fitted.matrices) == pytest.approx(best.fun, abs=1e-7)


@pytest.mark.parametrize(
    "emission",
    [sw.Gaussian(), sw.Gaussian("tied"), sw.GaussianMixture(2, "full"), sw.Autoregressive(1), sw.StudentT()],
    ids=repr,
)
@pytest.mark.parametrize("steps", [0, 1, 12])
def test_bounds_hold_after_every_step(emission, steps, tmp_path):
    x = random_model(np.random.default_rng(2), states=2).sample(300, 0)[0]
    x[::17, 0] = np.nan if not emission.history else x[::17, 0]
    means = None if emission.history else {"dog": (0.5, 1)}
    bounds = sw.Bounds({("human", "dog"): (None, 0.05)}, means, (0.9, 1.1))
    model = sw.HMM(["human", "dog"], emission, start="stationary", bounds=bounds, n_init=1, tol=0, max_iter=steps)
    model.fit(x).save(tmp_path / "model")
    model = sw.load(tmp_path / "model")
    assert model.transitions_[0, 1] <= 0.05 + 1e-15
    assert np.abs(np.sqrt(model.emission_.linear().variances) - 1).max() <= 0.1 + 1e-12
    assert means is None or np.abs(model.emission_.means[1] - 0.75).max() <= 0.25
    assert (np.diff(model.history_) > -1e-7).all()
    assert_allclose(model.start_ @ model.transitions_, model.start_)


@pytest.mark.parametrize(
    ("bounds", "arguments", "words"),
    [
        ({"transitions": {(0, 1): (0.6, 0.5)}}, {}, "impossible"),
        ({"transitions": {(0, 1): 0.05}}, {}, "pair"),
        ({"transitions": {(0, None): (0.6, None)}}, {}, "more than 1"),
        ({"transitions": {(0, None): (None, 0.4)}}, {}, "less than 1"),
        ({"transitions": {(0, "cat"): (0, 0.4)}}, {}, "'cat'"),
        ({"transitions": {(1, 0): (0.1, None)}}, {"topology": "left-right"}, "rules out"),
        ({"transitions": {(0, 0): (None, 0.5)}}, {"stays": 100}, "contradict stays"),
        ({"transitions": {(0, 1): (0, 0.1)}}, {"transitions": [[0.5, 0.5]] * 2}, "given transition at 0, 1"),
        ({"transitions": {(0, 1): (0, 0.1)}}, {"frozen": "transitions"}, "transition at 0, 1"),
        ({"means": {(0, 5): (0, 1)}}, {}, "column 5"),
        ({"means": {0: (0, 1), None: (2, 3)}}, {}, "contradict"),
        ({"means": (0, 1)}, {"emission": sw.Gaussian(means=[[0], [2]])}, "given mean at 1"),
        (
            {"deviations": (0, 1)},
            {"emission": sw.StudentT(covariance="diag", covariances=[[1], [4]])},
            "deviation at 1",
        ),
        ({"means": (0, 1)}, {"emission": sw.Autoregressive(1)}, "no means"),
        ({"means": (0, 1)}, {"emission": sw.Categorical()}, "Categorical"),
        ({"deviations": (None, 1e-9)}, {}, "floor"),
        ({"deviations": {0: (0, 1), 1: (2, 3)}}, {"emission": sw.Gaussian("tied")}, "tied"),
    ],
)
def test_impossible_bounds_are_refused(bounds, arguments, words):
    with pytest.raises(sw.InputError, match=words):
        sw.HMM(2, bounds=sw.Bounds(**bounds), **arguments).fit(np.arange(30) % 7)


def test_a_stationary_distribution_only_when_unique():
    assert_allclose(stationary_distribution([[0.7, 0.3], [0.2, 0.8]]), [0.4, 0.6])
    assert_allclose(stationary_distribution([[0, 1], [1, 0]]), [0.5, 0.5])
    assert_allclose(stationary_distribution([[1, 1e-30], [3e-30, 1]]), [0.75, 0.25])
    assert_allclose(stationary_distribution([[0.5, 0.5], [0, 1]]), [0, 1])
    assert stationary_distribution([[0.8, 0.1, 0.1], [0, 1, 0], [0, 0, 1]]) is None


def test_a_given_model_starts_stationary():
    emission = sw.Categorical(probabilities=np.eye(2))
    model = sw.HMM(emission=emission, start="stationary", transitions=[[0.7, 0.3], [0.2, 0.8]])
    assert model.score([1]) == pytest.approx(np.log(0.6))
    with pytest.raises(sw.InputError, match="several"):
        model.set_params(transitions=np.eye(2)).score([1])


def test_earthquakes_reach_the_published_likelihood(data_dir):
    """Zucchini, MacDonald and Langrock's stationary three-state Poisson model."""
    counts = pl.read_csv(data_dir / "textbook" / "earthquakes.csv")["count"]
    model = sw.HMM(3, sw.Poisson(), start="stationary", prior=None, tol=1e-9).fit(counts)
    assert model.score(counts) == pytest.approx(-329.4603, abs=5e-5)
    assert np.diff(model.history_).min() > -1e-9


def test_stays_outweigh_a_long_log_and_leave_the_routes_alone():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(60) % 3, 400)
    x = 3.0 * truth + np.convolve(rng.normal(0, 0.35, len(truth)), np.ones(8), "same")
    plain, hinted = (sw.HMM(3, n_init=1, stays=stays).fit(x) for stays in (None, 400))
    assert plain.chain_.mean_stays().max() < 200 <= hinted.chain_.mean_stays().min() + 1e-6
    assert len(hinted.segments(x)) < len(plain.segments(x))
    assert (np.diff(hinted.history_) > -1e-7).all()
    labelled = sw.HMM(3, stays={0: 400, 1: 10, 2: 400}).fit(x, truth)
    assert labelled.transitions_[0, 1] > 10 * labelled.transitions_[0, 2]
    assert_allclose(labelled.chain_.mean_stays(), [400, 20, 400], rtol=0.1)
    with pytest.raises(sw.InputError, match="stays"):
        sw.HMM(3, stays=[5, 5]).fit(x)


def test_an_added_state_is_usable_and_can_be_fitted(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.integers(3, size=40), 25)
    frame = pl.DataFrame({"level": np.array([0, 10, 4])[truth] + rng.normal(size=1000), "other": rng.normal(size=1000)})
    names = np.array(["human", "dog", "mixed"])[truth]
    bounds = sw.Bounds({("dog", None): (0.01, None)})
    two = sw.HMM(["human", "dog"], bounds=bounds).fit(frame.filter(truth < 2), names[truth < 2])
    three = two.add_state("mixed", between=("human", "dog"))
    assert two.states_ == ["human", "dog"]
    assert_allclose(three.emission_.means[2], two.emission_.means.mean(axis=0))
    three.save(tmp_path / "model")
    assert (sw.load(tmp_path / "model").predict(frame.select("other", "level")) == names).mean() > 0.97
    assert three.fit(frame).emission_.means[2, 0] == pytest.approx(4, abs=0.3)
    for name, between in [("dog", ("human", "dog")), ("mixed", ("human", "cat")), ("mixed", ("dog", "dog"))]:
        with pytest.raises(sw.InputError):
            two.add_state(name, between)


@pytest.mark.parametrize("family", ["gaussian", "mixture", "autoregressive", "categorical"])
def test_an_added_state_keeps_a_left_right_order(family):
    model = random_model(np.random.default_rng(0), family, topology="left-right")
    wider = model.add_state(3, between=(0, 1))
    assert (wider.transitions_ > 0).tolist() == [[1, 1, 0, 1], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 1]]
    assert_allclose(np.diag(wider.transitions_)[:3], np.diag(model.transitions_))
    assert np.isfinite(wider.score(model.sample(20, 0)[0]))
