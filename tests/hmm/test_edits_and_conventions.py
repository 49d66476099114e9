"""Conventions from hmmlearn and scikit-learn, and changes to a fitted model: none may give a wrong answer in silence."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import statewise as sw
from statewise.errors import InputError

PATH = np.repeat([0, 1, 0, 1], 50)
X = 5.0 * PATH + np.random.default_rng(0).standard_normal(200)
SHOWN = np.arange(200) % 10 == 0


def given(**options):
    emission = sw.Gaussian(means=[[0.0], [5.0]], covariances=[[[1.0]], [[1.0]]])
    return sw.HMM(emission=emission, **{"start": [1, 0], "transitions": [[0.9, 0.1], [0.2, 0.8]]} | options)


@pytest.mark.parametrize("method", ["fit", "score", "predict", "predict_proba", "decode"])
@pytest.mark.parametrize("lengths", [[120, 80], np.array([120, 80])])
def test_lengths_in_the_place_of_labels_are_refused(method, lengths):
    with pytest.raises(InputError, match="lengths="):
        getattr(given(), method)(X, lengths)


def test_score_ignores_labels():
    assert given().score(X, np.ones(200, int)) == given().score(X, ["a", "b"]) == given().score(X)


def test_names_from_hmmlearn_point_to_ours():
    with pytest.raises(InputError, match="transitions_"):
        given().transmat_ = np.eye(2)
    with pytest.raises(AttributeError, match=r"emission_\.means"):
        _ = given().means_


MOVED = sw.Gaussian(means=[[1.0], [5.0]], covariances=[[[1.0]], [[1.0]]])
EVEN = [[0.5, 0.5], [0.2, 0.8]]
CHANGES = [
    ("model.emission_.means = [[1], [5]]", {"emission": MOVED}),
    ("model.emission_.means[0] = 1", {"emission": MOVED}),
    ("model.emission_.means += [[1], [0]]", {"emission": MOVED}),
    ("means = model.emission_.means; model.score(X); model.emission_; means[0] = 1", {"emission": MOVED}),
    ("model.emission_.set_params(means=MOVED.means)", {"emission": MOVED}),
    ("model.emission_ = MOVED", {"emission": MOVED}),
    ("model.transitions_[0, 0] = 0.5; model.transitions_[0, 1] = 0.5", {"transitions": EVEN}),
    ("model.transitions_ = EVEN", {"transitions": EVEN}),
    ("model.start_[:] = 0.5", {"start": [0.5, 0.5]}),
    ("model.start_ = [0.5, 0.5]", {"start": [0.5, 0.5]}),
    ("model.states_[:] = 'ab'", {"states": ["a", "b"]}),
    ("model.states_ = ['a', 'b']", {"states": ["a", "b"]}),
]


def answers(model):
    return model.score(X), model.predict(X).tolist(), model.n_parameters_


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize(("change", "arguments"), CHANGES)
def test_a_change_to_a_fitted_attribute_counts(change, arguments, is_fitted, tmp_path):
    model, expected = given(max_iter=0), given(max_iter=0).set_params(**arguments)
    before = answers(model.fit(X) if is_fitted else model)
    exec(change, globals() | {"model": model})
    model.save(tmp_path / "model")
    for each in (pickle.loads(pickle.dumps(model)), sw.load(tmp_path / "model"), copy.deepcopy(model), model):
        assert answers(each) == answers(expected) != before
    assert model.stream().update(2.5) == pytest.approx(expected.filter([2.5])[0])
    if not is_fitted:
        assert answers(clone(model)) == answers(expected)
        assert answers(copy.copy(model).partial_fit(X)) == answers(copy.copy(expected).partial_fit(X))
        assert answers(model.set_params(max_iter=1).fit(X)) == answers(expected.set_params(max_iter=1).fit(X))


def test_a_change_stays_in_its_own_model_until_the_argument_is_set_again():
    first = given()
    second = given().set_params(emission=first.emission)
    second.emission_.means[0] = 1
    assert answers(first) == answers(given()) != answers(second)
    assert answers(second.set_params(emission__means=[[0], [5]])) == answers(first)
    second.transitions_[0] = 0.5
    assert answers(second.set_params(transitions=first.transitions)) == answers(first)
    first.emission.means = MOVED.means
    assert first.emission_.means.tolist() == MOVED.means


def test_a_part_of_a_mixed_emission_can_be_changed():
    model = given().set_params(emission=sw.Mixed({0: given().emission}))
    model.emission_.parts[0].means[0] = 1
    assert model.score(X) == pytest.approx(given().set_params(emission=MOVED).score(X))


def test_a_model_can_be_built_by_assignment():
    model = sw.HMM(2)
    model.start_, model.transitions_, model.emission_ = [1, 0], given().transitions, given().emission
    assert answers(model) == answers(given())


@pytest.mark.parametrize("chain", [{}, {"inputs": {0: [[0, 1], [0, 0]]}}])
def test_a_change_in_place_can_open_a_forbidden_move(chain):
    table = np.column_stack([X] * (1 + len(chain)))
    model = given(transitions=[[0.9, 0.1], [0, 1]], max_iter=0, **chain).fit(table)
    expected = copy.deepcopy(model)
    model.transitions_[1], expected.transitions_ = [0.2, 0.8], given().transitions
    assert model.score(table) == expected.score(table) and np.mean(model.predict(table) == PATH) > 0.95


def test_a_change_that_would_be_lost_is_refused():
    stays = {"durations": sw.Durations("poisson", means=[50, 50]), "transitions": [[0, 1], [1, 0]]}
    locked = [given(**stays).durations_, given(order=2).transitions_, given(order=2).fit(X).transitions_]
    for values in (*locked, given(start="stationary").fit(X).transitions_):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0.5
    model = given(**stays)
    model.chain_.durations.means[0] = 5
    for call in (model.score, model.fit):
        with pytest.raises(InputError, match="chain_ was changed"):
            call(X)
    assert answers(model.set_params(**stays)) == answers(given(**stays))


def test_a_wrong_change_is_refused_at_the_next_call():
    model = given()
    model.transitions_[0, 0] = 0.5
    with pytest.raises(InputError, match="must sum to 1"):
        model.score(X)


def test_a_stationary_start_follows_new_transitions_until_it_is_set():
    model = given(start="stationary")
    model.transitions_ = [[0.9, 0.1], [0.3, 0.7]]
    assert model.start_ == pytest.approx([0.75, 0.25])
    model.start_ = [0.5, 0.5]
    model.transitions_ = [[0.9, 0.1], [0.2, 0.8]]
    assert model.start_.tolist() == [0.5, 0.5] and model.n_parameters_ == 7


@pytest.mark.parametrize("states", [None, 3])
def test_minus_one_for_no_label_does_not_become_a_state(states):
    with pytest.raises(InputError, match="None or NaN"):
        sw.HMM(states).fit(X, np.where(SHOWN, PATH, -1))


def test_minus_one_can_still_be_a_state():
    assert sw.HMM().fit(X, np.repeat([-1, 0, 1, 0], 50)).states_ == [-1, 0, 1]
    assert sw.HMM([-1, 0, 1], n_init=1).fit(X, np.where(SHOWN, PATH, -1)).states_ == [-1, 0, 1]


def test_empty_text_is_no_label():
    assert sw.HMM(n_init=1).fit(X, np.where(SHOWN, np.array(["a", "b"])[PATH], "")).states_ == ["a", "b"]


def test_a_regression_target_is_not_taken_for_labels():
    with pytest.raises(InputError, match="must name states"):
        sw.HMM().fit(X, X)


@pytest.mark.parametrize("states", [None, 2])
def test_true_and_false_come_back_as_they_went_in(states):
    found = sw.HMM(states).fit(X, PATH == 1).predict(X)
    assert found.dtype == bool and np.array_equal(found, PATH == 1)


@pytest.mark.parametrize(("emission", "name"), [(sw.Gaussian(), "means"), (sw.Poisson(), "rates")])
def test_what_is_frozen_but_not_given_is_guessed_from_the_data_and_then_kept(emission, name):
    counts = np.random.default_rng(0).poisson(3 + 30 * PATH)
    first, last = (sw.HMM(2, emission, frozen=name, max_iter=steps).fit(counts) for steps in (0, 20))
    assert np.array_equal(getattr(first.emission_, name), getattr(last.emission_, name))
    assert np.array_equal(last.predict(counts), PATH)


def test_frozen_must_hold_names():
    with pytest.raises(InputError, match="frozen"):
        sw.HMM(2, frozen=3).fit(X)


def test_states_of_symbols_come_out_where_their_prior_puts_them():
    table = 0.05 + 0.7 * np.eye(6)[[4, 0, 2, 1, 5, 3]]
    truth = sw.HMM(
        emission=sw.Categorical(probabilities=table), start=np.ones(6) / 6, transitions=0.94 * np.eye(6) + 0.01
    )
    model = sw.HMM(6, sw.Categorical(), prior=sw.Prior(towards=truth)).fit(truth.sample(2000, 0)[0])
    assert model.emission_.probabilities == pytest.approx(table, abs=0.1)


def test_a_regime_that_comes_once_does_not_spoil_held_out_scores():
    x = np.repeat([0.0, 5, 60, 0, 5], [120, 120, 80, 160, 160]) + np.random.default_rng(0).standard_normal(640)
    best = sw.select(x, states=[2, 3], lags=0, criterion="held-out").table.row(0, named=True)
    assert best["states"] == 3
    assert best["held_out"] == pytest.approx(best["log_likelihood"] / 640, abs=0.2)


def test_no_lags_are_called_gaussian():
    assert sw.HMM(2, sw.Autoregressive(lags=0)).fit(X).summary().title.startswith("2 Gaussian states")


def test_a_last_state_with_durations_takes_the_whole_stationary_share():
    model = sw.HMM(2, durations="poisson", topology="left-right").fit(X[:100])
    assert model.summary().stationary.tolist() == [0, 1]


def test_inputs_are_no_part_of_the_alphabet():
    table = np.column_stack([np.arange(200) % 2, PATH])
    assert sw.HMM(emission=sw.Categorical(), inputs=[0]).fit(table).emission_.symbols.tolist() == [0, 1]
    parts, labels = list(table.reshape(8, 25, 2)), PATH[::25]
    classifier = sw.Classifier(sw.HMM(2, sw.Categorical(), inputs=[0], n_init=1)).fit(parts, labels)
    assert np.array_equal(classifier.predict(parts), labels)


def test_the_search_still_overrules_a_start_from_labels_that_say_little_of_their_neighbours():
    rng = np.random.default_rng(0)
    path = rng.integers(3, size=600)
    x, y = 6.0 * path + rng.standard_normal(600), np.where(rng.random(600) < 0.03, path, None)
    assert np.mean(sw.HMM(3).fit(x, y).predict(x) == path) > 0.98


def test_select_chooses_though_too_little_is_present_to_hold_any_out():
    assert sw.select(np.r_[X[:20], np.full(180, np.nan)], states=[1, 2], lags=[0, 1]).best.states_ == [0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble])
def test_labels_may_be_floats_of_any_width(dtype):
    assert sw.HMM().fit(np.arange(6.0), np.array([1, 1, 50, 50, 1, np.nan], dtype)).states_ == [1, 50]


def test_a_list_of_frozen_names_may_be_changed_in_place():
    model = sw.HMM(2, frozen=["start"], n_init=1, max_iter=1).fit(np.arange(20.0))
    before = model.n_parameters_
    model.frozen.append("transitions")
    assert model.n_parameters_ == before - 2
