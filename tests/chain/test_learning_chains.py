"""Richer chains recover what simulated their data, from no given values."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import statewise as sw

SWAP = [[0, 1], [1, 0]]


def two_levels(gap=3.0, **options):
    emission = sw.Gaussian("diag", means=[[0], [gap]], covariances=[[1], [1]])
    return sw.HMM(emission=emission, start=[0.5, 0.5], **options)


@pytest.mark.parametrize(
    ("family", "values", "rows"),
    [
        ("poisson", {"means": [6, 25]}, 2000),
        ("negative-binomial", {"means": [8, 30], "shapes": [4, 10]}, 8000),
        ("poisson", {"means": [300, 150]}, 2000),
    ],
)
def test_durations_are_learned(family, values, rows):
    true = two_levels(transitions=SWAP, durations=sw.Durations(family, **values))
    x = true.sample(rows, 0)[0]
    model = sw.HMM(2, durations=family, n_init=2).fit(x)
    np.testing.assert_allclose(model.chain_.mean_stays(), values["means"], rtol=0.12)
    np.testing.assert_allclose(model.durations_.sum(axis=1), 1)
    assert model.score(x) > true.score(x) - 1
    assert np.diff(model.history_).min() > -1e-7


def test_ages_grow_with_the_stays_and_no_step_loses():
    x = two_levels(8, transitions=SWAP, durations=sw.Durations(means=120, shapes=20)).sample(4000, 0)[0]
    model = two_levels(8, transitions=SWAP, durations=sw.Durations(means=3, shapes=5), max_iter=12, tol=0).fit(x)
    assert np.diff(model.history_).min() > -1e-7
    np.testing.assert_allclose(model.chain_.mean_stays(), 120, rtol=0.2)
    assert model.chain_.durations.shapes.min() > 8


def test_a_labelled_table_is_the_kaplan_meier_estimate():
    y = [[0, 0, 1, 0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0]]  # state 0 ends at 2, 3 and 1; it is cut short at 2 and 3
    X = [np.array(each) + np.linspace(0, 0.1, len(each)) for each in y]
    model = sw.HMM(2, durations=sw.Durations("table", longest=3), prior=None).fit(X, y)
    np.testing.assert_allclose(model.durations_[0], [1 / 5, 4 / 5 / 3, 4 / 5 * 2 / 3])


def test_a_family_is_exact_and_a_very_long_stay_is_possible():
    model = two_levels(50, transitions=SWAP, durations=sw.Durations("poisson", means=5))
    np.testing.assert_allclose(model.durations_[0, :20], stats.poisson.pmf(np.arange(20), 4), rtol=1e-10)
    assert np.isfinite(model.decode(np.zeros(3000), np.zeros(3000, int)).log_prob)


def test_no_stay_is_outside_its_limits():
    x = two_levels(transitions=[[0.8, 0.2], [0.2, 0.8]]).sample(1000, 0)[0]
    model = sw.HMM(2, durations=sw.Durations(shortest=[3, 4], longest=9), max_iter=10).fit(x)
    stays = model.segments(x)["duration"][:-1]
    assert (stays.min(), stays.max()) == (3, 9)


def test_a_left_right_chain_stays_in_its_last_state():
    X = [np.repeat([0.0, 5, 10], [8 + n % 3, 12, 5 + n]) + np.sin(np.arange(25 + n + n % 3)) for n in range(12)]
    stays = sw.HMM(3, topology="left-right", durations="poisson").fit(X).chain_.mean_stays()
    np.testing.assert_allclose(stays, [9, 12, np.inf], rtol=0.01)


def test_sub_states_tell_apart_labels_that_one_gaussian_cannot():
    rng, y = np.random.default_rng(0), np.tile(np.repeat(["buzz", "hum"], 100), 10)
    x = np.where(y == "buzz", (-1) ** np.arange(2000), (-1) ** (np.arange(2000) // 10)) + 0.2 * rng.normal(size=2000)
    model = sw.HMM(["buzz", "hum"], substates={"buzz": 2, "hum": 3}).fit(x[:1000], y[:1000])
    assert np.mean(model.predict(x[1000:]) == y[1000:]) > 0.95
    assert model.emission_.means.shape == (5, 1)


@pytest.mark.parametrize("order", [2, 3])
def test_a_higher_order_is_learned_with_or_without_labels(order):
    table = np.random.default_rng(order).dirichlet([0.7, 0.7], (2,) * order) * 0.8 + 0.1
    x, y = two_levels(4, transitions=table, order=order).sample(20_000, 0)
    for labels in (y, None):
        model = sw.HMM(2, order=order).fit(x, labels)
        np.testing.assert_allclose(model.chain_.table[-(2**order) :], table.reshape(-1, 2), atol=0.07)


def test_an_unseen_history_falls_back_on_a_shorter_one():
    y = np.tile([0, 1, 2], 100)
    table = sw.HMM(3, order=2).fit(y + np.sin(np.arange(300)) / 9, y).chain_.table[3:].reshape(3, 3, 3)
    assert table[2, 1, 2] > 0.9
    assert table.min() > 0


def loaded(rows=6000):
    load = np.random.default_rng(0).normal(size=rows)
    true = two_levels(transitions=[[0.9, 0.1], [0.2, 0.8]], inputs={"load": [[0, 1.5], [0, 0.8]]})
    x, y = true.sample(rows, 0, inputs=pl.DataFrame({"load": load}))
    return pl.DataFrame({"load": 1e6 + 100 * load, "heat": x[:, 0]}), y


def test_labelled_inputs_give_logistic_regression():
    frame, y = loaded()
    slopes = sw.HMM(2, inputs="load", prior=None, tol=1e-12).fit(frame, y).chain_.slopes[..., 0]
    load = frame["load"].to_numpy()[:-1, None] / 100 - 1e4
    for state in (0, 1):
        peer = LogisticRegression(C=1e12, tol=1e-10).fit(load[y[:-1] == state], y[1:][y[:-1] == state])
        assert 100 * np.diff(slopes[state]) == pytest.approx(peer.coef_[0], rel=1e-4)


def test_inputs_are_learned_unlabelled_and_found_by_name():
    frame = loaded()[0]
    model = sw.HMM(2, inputs=["load"]).fit(frame)
    np.testing.assert_allclose(100 * np.diff(model.chain_.slopes[..., 0])[:, 0], [1.5, 0.8], atol=0.3)
    assert model.score(frame.select("heat", "load")) == model.score(frame) == model.score(frame.to_numpy())


@pytest.mark.parametrize("options", [{"durations": "poisson"}, {"order": 2}, {"substates": 2}, {"inputs": "load"}])
def test_learning_goes_on_online(options):
    frame = loaded(2000)[0]
    frame = frame if "inputs" in options else frame.drop("load")
    model = sw.HMM(2, max_iter=20, n_init=2, **options).partial_fit(frame[:300])
    before = model.score(frame)
    for begin in range(300, 2000, 425):
        model.partial_fit(frame[begin : begin + 425])
    assert model.score(frame) > before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"durations": "poisson", "order": 2}, "durations cannot be combined with order"),
        ({"start_inputs": 0, "start": "stationary"}, "stationary start cannot be combined with start_inputs"),
        ({"order": 2, "bounds": sw.Bounds({(0, 1): (0, 0.1)})}, "bounds on transitions cannot"),
        ({"durations": "weibull"}, "family of durations"),
        ({"durations": [[0.5, 0.4], [1, 0]]}, "row 0 of durations must sum to 1"),
        ({"durations": sw.Durations(shortest=5, longest=2)}, "longest is less"),
        ({"durations": sw.Durations(longest=10**9)}, "past the limit"),
        ({"order": 10**9}, "past the limit"),
        ({"substates": 10**9}, "past the limit"),
        ({"substates": [2, 2, 2]}, "3 items"),
        ({"substates": {"dog": 2}}, "'dog'"),
        ({"inputs": 5}, "has only 2"),
        ({"inputs": [0, 1]}, "nothing to emit"),
        ({"inputs": "load"}, "no column names"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, words):
    with pytest.raises(sw.InputError, match=words):
        sw.HMM(2, **options).fit(np.random.default_rng(0).normal(size=(50, 2)))


def test_an_input_named_in_other_capitals_is_not_emitted_too():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"Load": rng.normal(size=200), "heat": rng.normal(np.tile(np.repeat([0, 3], 20), 5))})
    exact, loose = (sw.HMM(2, inputs=name, random_state=0).fit(log) for name in ("Load", "load"))
    assert loose.emission_.means.shape == (2, 1)
    assert loose.score(log) == loose.score(log.to_numpy()) == exact.score(log)
    given = two_levels(transitions=[[0.9, 0.1], [0.2, 0.8]], inputs={"load": [[0, 1], [0, 0]]})
    assert given.score(log) == given.score(log.rename({"Load": "load"}))
