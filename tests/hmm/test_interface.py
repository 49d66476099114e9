"""Input forms, bad input, saving, and scikit-learn's habits."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statewise as sw


@pytest.fixture
def model():
    return reference.random_model(np.random.default_rng(0), topology="sticky", spread=5)


@pytest.fixture
def x():
    rng = np.random.default_rng(1)
    return 5 * np.repeat(rng.normal(size=(3, 2))[[0, 1, 2, 0, 2, 1]], 20, axis=0) + rng.normal(size=(120, 2))


def test_results_come_back_in_the_shape_of_the_data(model, x):
    stacked = model.predict_proba(x, lengths=[40, 40, 40])
    assert_array_equal(model.predict_proba(x.reshape(3, 40, 2)), stacked.reshape(3, 40, 3))
    assert_array_equal(model.predict_proba(np.split(x, 3)), np.split(stacked, 3))
    assert_array_equal(model.predict_proba([pd.DataFrame(part) for part in np.split(x, 3)]), np.split(stacked, 3))
    order = np.random.default_rng(0).permutation(120)
    frame = pl.DataFrame({"unit": np.arange(120) // 40, "cycle": np.arange(120) % 40, "a": x[:, 0], "b": x[:, 1]})
    assert_allclose(model.predict_proba(sw.Sequences(frame[order], by="unit", time="cycle")), stacked[order])


def test_columns_are_found_by_name(x):
    frame = pd.DataFrame(x, columns=["a", "b"])
    fitted = sw.HMM(3).fit(frame)
    assert fitted.score(frame[["b", "a"]].assign(note="text")) == fitted.score(frame) == fitted.score(x)
    with pytest.raises(sw.InputError, match="'b'"):
        fitted.score(frame[["a"]])


def test_a_label_column_is_no_sensor(x):
    frame = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "mode": np.repeat(list("abcacb"), 20)})
    fitted = sw.HMM().fit(frame, "mode")
    assert (fitted.states_, fitted.columns_) == (["a", "b", "c"], ("a", "b"))
    assert np.mean(fitted.predict(frame) == frame["mode"].to_numpy()) > 0.97


def test_words_are_symbols():
    sentences = [["the", "dog", "runs"], ["the", "cat"], ["runs"]]
    tagger = sw.HMM(emission=sw.Categorical()).fit(sentences, [list("DNV"), list("DN"), list("V")])
    assert [list(tags) for tags in tagger.predict([["the", "cat", "runs"], ["the", None]])] == [list("DNV"), list("DN")]
    assert set(tagger.sample(200, 0)[0]) == {"the", "dog", "cat", "runs"}
    with pytest.raises(sw.InputError, match="row 1 holds the symbol 'cow'"):
        tagger.score(["the", "cow"])


def test_a_label_may_be_a_set(model, x):
    probabilities = model.predict_proba(x[:3], [{0, 1}, None, {2}])
    assert probabilities[0, 2] == 0
    assert probabilities[2, 2] == pytest.approx(1)


def test_segments_list_the_stays(x):
    fitted = sw.HMM(["p", "q", "r"]).fit(x, np.repeat(list("pqrprq"), 20))
    table = fitted.segments(x, lengths=[50, 70])
    assert table.drop("confidence").rows()[:4] == [
        (0, "p", 0, 20, 20),
        (0, "q", 20, 40, 20),
        (0, "r", 40, 50, 10),
        (1, "r", 0, 10, 10),
    ]
    assert table["confidence"][1] == pytest.approx(fitted.predict_proba(x[:50])[20:40, 1].mean())


def test_criteria_count_free_parameters(model, x):
    assert model.n_parameters_ == 2 + 6 + 6 + 9
    assert model.aic(x) == pytest.approx(46 - 2 * model.score(x))
    assert model.bic(x) == pytest.approx(23 * np.log(120) - 2 * model.score(x))
    assert model.set_params(frozen=("means", "start")).n_parameters_ == 15


@pytest.mark.parametrize("family", ["gaussian", "mixture", "autoregressive"])
def test_an_infinity_is_named_and_the_model_is_left_alone(family, x):
    fitted = reference.random_model(np.random.default_rng(0), family, max_iter=2).fit(x)
    before, x[107, 1] = fitted.history_, np.inf
    for method in (fitted.score, fitted.predict, fitted.fit):
        with pytest.raises(sw.InputError, match="sequence 1, row 7, column 1"):
            method(x, lengths=[100, 20])
    assert fitted.history_ is before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": 0}, "states must be a whole number"),
        ({"states": ["a", "a"]}, "'a' twice"),
        ({"states": 10**6}, "past the limit"),
        ({"states": 2, "transitions": [[0.5, 0.4], [0, 1]]}, "row 0 of transitions must sum to 1"),
        ({"states": 3, "start": [1, 0]}, r"start has the shape \(2,\)"),
        ({"states": 2, "topology": "ring"}, "topology"),
        ({"states": 2, "topology": "left-right", "transitions": [[0.5, 0.5]] * 2}, r"transitions\[1, 0\]"),
        ({"states": 2, "frozen": "mean"}, "frozen names 'mean'"),
        ({"states": 2, "emission": "gaussian"}, "emission must be"),
        ({"states": 2, "emission": sw.Gaussian("sparse")}, "covariance must be one of"),
        ({"states": 2, "emission": sw.Gaussian(means=np.zeros((3, 2)))}, "means are for 3 states"),
        ({"emission": sw.Gaussian(means=np.zeros((3, 5)))}, "X has 2 columns, but the model has 5"),
        ({"emission": sw.Gaussian(covariances=[np.eye(2), np.ones((2, 2))])}, r"covariances\[1\] is not positive"),
        ({"states": 2, "emission": sw.Autoregressive(200)}, "no sequence is longer"),
        ({"states": 2, "tol": -1}, "tol"),
        ({"states": 2, "n_jobs": 0}, "n_jobs"),
        ({"states": 2, "prior": "strong"}, "prior"),
    ],
)
def test_bad_arguments_are_named(arguments, message, x):
    with pytest.raises(sw.InputError, match=message):
        sw.HMM(**arguments).fit(x)


def test_bad_data_is_named(model):
    with pytest.raises(sw.InputError, match=r"row 1.*'oops'"):
        sw.HMM(2).fit([1.0, "oops", 2.0])
    with pytest.raises(sw.InputError, match="rows of one sequence or one sequence each"):
        model.score([[1, 2], [3, 4]])
    with pytest.raises(sw.InputError, match="row 1 as 'cat'"):
        model.predict(np.zeros((2, 2)), [None, "cat"])
    with pytest.raises(sw.InputError, match="column 1 has no values"):
        sw.HMM(2).fit(np.c_[np.arange(9), np.full(9, np.nan)])
    with pytest.raises(NotFittedError):
        sw.HMM(2).score([1, 2])


@pytest.mark.parametrize("family", ["gaussian", "mixture", "autoregressive", "categorical"])
def test_a_saved_model_is_the_same_to_the_bit(family, tmp_path):
    given = reference.random_model(np.random.default_rng(0), family, topology="masked", max_iter=3)
    x = given.sample(200, 0)[0]
    for model in (given, clone(given).fit(x)):
        model.save(tmp_path / "model.json")
        for copy in (sw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
            assert_array_equal(copy.score_samples(x), model.score_samples(x))
            assert getattr(copy, "history_", None) == getattr(model, "history_", None)


def test_preparing_steps_travel_with_the_model(x, tmp_path):
    sw.HMM(2, prepare=["median:3", sw.prepare.Difference()]).fit(x).save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    bare = sw.HMM(emission=loaded.emission_, start=loaded.start_, transitions=loaded.transitions_)
    assert loaded.score(x) == bare.score(np.diff(sw.prepare.MovingMedian(3).fit_transform(x), axis=0, prepend=np.nan))


def test_pipelines_and_grid_search(x):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), sw.HMM(1, sw.Gaussian())),
        {"hmm__states": [1, 3], "hmm__emission__covariance": ["diag", "tied"]},
        cv=2,
    )
    assert search.fit(x).best_params_["hmm__states"] == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_one_model_serves_threads_and_processes(model):
    parts = [model.sample(60_000, seed)[0] for seed in range(4)]
    expected = [model.score(part) for part in parts]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.score, parts * 3)) == expected * 3
    with multiprocessing.Pool(2) as processes:
        assert processes.map(model.score, parts) == expected
    assert joblib.Parallel(2)(joblib.delayed(model.score)(part) for part in parts) == expected


def test_a_notebook_shows_the_summary_of_a_usable_model(model):
    assert model._repr_mimebundle_()["text/html"] == model.summary()._repr_html_()
    assert sw.HMM(2)._repr_mimebundle_()["text/plain"] == "HMM(states=2)"


def test_a_parameter_changed_in_place_is_noticed(model, x):
    for each, held in [(fitted := clone(model).fit(x), fitted.emission_), (model, model.emission)]:
        before = each.score(x)
        held.means += 1
        assert each.score(x + 1) == pytest.approx(before)
        held.covariances[0] *= -1
        with pytest.raises(sw.InputError, match="not positive definite"):
            each.score(x)


def test_units_whose_squares_underflow_are_refused(x):
    with pytest.raises(sw.InputError, match="change its unit"):
        sw.HMM(2).fit(x * 1e-170)


def test_a_partly_missing_symbol_that_matches_none_is_missing():
    rows = np.array([[0, 1], [1, 1], [0, 1], [np.nan, 9]])
    fitted = sw.HMM(1, sw.Categorical(), prior=None).fit(rows)
    assert_allclose(fitted.score_samples(rows), np.log([2 / 3, 1 / 3, 2 / 3, 1]))
