"""Online EM against batch EM, and against sums worked out by hand."""

import copy
import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import reference

import statewise as sw
from statewise.storage import dumps, loads


def two_levels(rows, seed=0, levels=(0.0, 6.0)):
    rng = np.random.default_rng(seed)
    states = np.cumsum(rng.random(rows) < 0.05) % 2
    return np.array(levels)[states] + rng.normal(size=rows), states


@pytest.mark.parametrize("family", ["gaussian", "autoregressive", "mixture", "categorical"])
def test_one_call_from_given_parameters_is_one_em_step(family):
    model = reference.random_model(np.random.default_rng(1), family, max_iter=1, tol=0)
    x, lengths = model.sample(300, 2)[0], [100, 20, 180]
    online, batch = copy.deepcopy(model).partial_fit(x, lengths=lengths), model.fit(x, lengths=lengths)
    np.testing.assert_allclose(online.transitions_, batch.transitions_, rtol=1e-8)
    np.testing.assert_allclose(online.start_, batch.start_, rtol=1e-8)
    for name, value in batch.emission_.given().items():
        np.testing.assert_allclose(getattr(online.emission_, name), value, rtol=1e-7, atol=1e-10)


def test_a_sequence_in_pieces_has_the_statistics_of_the_whole(case):
    """With every parameter frozen, only the lag after which a row is settled can differ."""
    model, x = case
    start = copy.deepcopy(model)
    start.chain_, start.emission_, start.states_ = model.chain_, model.emission_, model.states_
    start.frozen = (*model.chain_.parameters, *model.emission_.parameters)
    start.partial_fit(x[:30])
    whole, pieces = copy.deepcopy(start).partial_fit(x), copy.deepcopy(start)
    for index, part in enumerate(np.split(x, [1, 2, 35, 36, 45, 80])):
        pieces = loads(dumps(pieces.partial_fit(part, continues=index > 0)))
    for name, value in whole.online_.settled.items():
        np.testing.assert_allclose(pieces.online_.settled[name], value, rtol=2e-3, atol=2e-2, err_msg=name)


def test_labelled_rows_one_at_a_time_give_the_counted_answer():
    x, states = two_levels(150)
    model = sw.HMM(2, prior=None).partial_fit(x[:70], states[:70])
    for row in range(70, 150):
        model.partial_fit(x[row : row + 1], states[row : row + 1], continues=True)
    moves = np.bincount(2 * states[:-1] + states[1:]).reshape(2, 2)
    np.testing.assert_allclose(model.transitions_, moves / moves.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(model.start_, np.eye(2)[states[0]])
    np.testing.assert_allclose(model.emission_.means[:, 0], [x[states == k].mean() for k in (0, 1)])
    np.testing.assert_allclose(model.emission_.covariances[:, 0, 0], [x[states == k].var() for k in (0, 1)])


def test_the_rows_of_a_fit_weigh_as_much_as_later_ones():
    rng = np.random.default_rng(0)
    first, later = rng.normal(size=3000), rng.normal(2, 1, size=1000)
    model, both = sw.HMM(1).fit(first).partial_fit(later), np.r_[first, later]
    assert model.emission_.means[0, 0] == pytest.approx(both.mean(), abs=0.005)
    assert model.emission_.covariances[0, 0, 0] == pytest.approx(both.var(), rel=0.01)


def test_a_few_rows_barely_move_any_fit(case):
    model, x = case
    if not model.holds_parameters:
        model = copy.deepcopy(model).set_params(max_iter=3).fit(model.sample(400, 5)[0])
    assert copy.deepcopy(model).partial_fit(x[2:4]).score(x) == pytest.approx(model.score(x), abs=0.03 * len(x))


@pytest.mark.parametrize("step_power", [1.0, 0.6])
def test_one_pass_comes_close_to_the_batch_fit(step_power):
    x = reference.random_model(np.random.default_rng(2), states=4, width=3, spread=1.0).sample(200_000, 0)[0]
    model = sw.HMM(4, n_init=3).fit(x[:10_000])
    batch = sw.HMM(emission=model.emission_, start=[0.25] * 4, transitions=model.transitions_, max_iter=40).fit(x)
    for part in np.split(x[10_000:], 19):
        model.partial_fit(part, continues=True, step_power=step_power)
    assert (batch.score(x) - model.score(x)) / len(x) < 0.01


@pytest.mark.parametrize("given", [False, True])
def test_a_few_first_rows_do_not_spoil_what_follows(given):
    rng = np.random.default_rng(0)
    emission = reference.random_emission(rng, "gaussian", "full", 3, 2)
    truth = sw.HMM(emission=emission, start=[1 / 3] * 3, transitions=0.94 * np.eye(3) + 0.02)
    x, model = truth.sample(2600, 0)[0], copy.deepcopy(truth) if given else sw.HMM(3, n_init=3)
    for part in np.split(x, [8, 9, 10, *range(20, 2600, 50)]):
        model.partial_fit(part, continues=True)
    assert model.score(x) > truth.score(x)
    assert model.online_.warm_start is None and model.online_.rows == len(x)


def test_forgetting_weighs_rows_by_their_age():
    model = sw.HMM(1, prior=None)
    parts = [np.random.default_rng(level).normal(level, size=2000) for level in range(3)]
    for part in parts:
        model.partial_fit(part, half_life=2000)
    expected = np.average([part.mean() for part in parts], weights=[1, 2, 4])
    assert model.emission_.means[0, 0] == pytest.approx(expected, abs=1e-3)


def test_a_state_that_is_long_away_is_not_forgotten():
    model, rng = sw.HMM(2).partial_fit(two_levels(1000, levels=(0, 12))[0]), np.random.default_rng(1)
    for _ in range(40):
        model.partial_fit(rng.normal(0.5, size=300), half_life=200, continues=True)
    assert model.emission_.means[0, 0] == pytest.approx(0.5, abs=0.15)
    assert model.emission_.means[1, 0] == pytest.approx(12, abs=1)
    assert model.predict([0.0, 3.0, 12.0, 11.0, 0.0]).tolist() == [0, 0, 1, 1, 0]


def test_words_continue_and_a_new_one_is_refused_unless_declared():
    words = ["dry", "dry", "wet", "wet", "dry"] * 4
    model = sw.HMM(1, prior=None).partial_fit(words).partial_fit(["wet"] * 4, continues=True)
    np.testing.assert_allclose(model.emission_.probabilities, [[0.5, 0.5]])
    with pytest.raises(sw.InputError, match=r"'snow'.*Categorical\(symbols"):
        model.partial_fit(["snow"])
    declared = sw.HMM(1, sw.Categorical(["dry", "snow", "wet"])).partial_fit(words).partial_fit(["snow"] * 20)
    assert declared.emission_.probabilities[0, 1] == pytest.approx(0.5, abs=0.01)


def test_a_column_of_labels_is_no_sensor():
    x, states = two_levels(400)
    frame = pl.DataFrame({"level": x, "mode": np.array(["low", "high"])[states]})
    model = sw.HMM().partial_fit(frame[:200], "mode").partial_fit(frame[200:], "mode")
    assert model.states_ == ["high", "low"]
    np.testing.assert_allclose(model.emission_.means[:, 0], [x[states == k].mean() for k in (1, 0)], atol=0.01)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1.0, np.inf], {}, "row 1"),
        ([1.0, 1e200], {"continues": True}, "row 1"),
        (np.zeros((5, 2)), {"continues": True}, "2 columns"),
        ([1.0, 2.0], {"y": [0, 7]}, "7"),
        ([1.0, 2.0], {"lengths": [1, 1], "continues": True}, "one sequence"),
        ([1.0], {"half_life": 0}, "half_life"),
        ([1.0], {"step_power": 2}, "step_power"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(x, options, message):
    model = sw.HMM(2, n_init=1).partial_fit(two_levels(100)[0])
    before = dumps(model)
    with pytest.raises(sw.InputError, match=message):
        model.partial_fit(x, **options)
    assert dumps(model) == before


def test_a_saved_model_learns_on_alike_and_a_fit_starts_afresh():
    x = two_levels(600)[0]
    model = sw.HMM(2, n_init=1).partial_fit(x[:300])
    restored = loads(dumps(model)).partial_fit(x[300:], continues=True)
    assert dumps(restored) == dumps(model.partial_fit(x[300:], continues=True))
    assert dumps(model.fit(x)) == dumps(sw.HMM(2, n_init=1).fit(x))


def test_the_first_rows_that_version_0_1_0_kept_are_fitted_afresh_as_they_would_have_been():
    """The file holds a model after 30 simulated rows, 50 more rows, and what that version made of them."""
    model, x, y, transitions, means = loads(gzip.decompress((Path(__file__).parent / "warm_start.gz").read_bytes()))
    assert model.partial_fit(x, y, continues=True).online_.warm_start.fitted == 80
    np.testing.assert_allclose(model.transitions_, transitions, rtol=1e-9)
    np.testing.assert_allclose(model.emission_.means, means, rtol=1e-9)
