"""Inputs on the start, as text, into their row, with a stationary start and with durations, against enumeration."""

from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

import statewise as sw
from statewise.engine import log_densities

START, MOVES, MEANS = np.array([0.4, 0.6]), np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([0.0, 2.0])
SLOPES, OPENING = np.array([[0.3, 1.0], [-0.7, 0.2]]), np.array([0.0, 1.5])
LEVELS = sw.Gaussian("diag", means=MEANS[:, None], covariances=np.ones((2, 1)))
ADJUSTED = sw.Autoregressive(1, mean_adjusted=True)
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame({"u": RNG.normal(size=7), "x": RNG.normal(1, 1.5, 7)})
KINDS = {
    "out": {},
    "into": {"input_timing": "into"},
    "stationary": {"start": "stationary", "input_timing": "into"},
    "start": {"start_inputs": {"u": OPENING}},
    "durations": {"transitions": [[0, 1], [1, 0]], "durations": [[0.2, 0.3, 0.5], [0, 0.6, 0.4]]},
}


def model_of(kind, emission=LEVELS):
    return sw.HMM(emission=emission, **{"start": START, "transitions": MOVES, "inputs": {"u": SLOPES}} | KINDS[kind])


def chance_of(kind, path, u):
    matrices = softmax(np.log(MOVES) + SLOPES * u[:, None, None], axis=2)
    starts = {
        "stationary": np.linalg.matrix_power(matrices[0], 999)[0],
        "start": softmax(np.log(START) + OPENING * u[0]),
    }
    chance, age = starts.get(kind, START)[path[0]], 0
    for row, (before, after) in enumerate(pairwise(path)):
        if kind != "durations":
            chance *= matrices[row + ("input_timing" in KINDS[kind]), before, after]
            continue
        table = KINDS[kind]["durations"][before]
        going = sum(table[age + 1 :]) * np.exp(SLOPES[before, before] * u[row])
        chance *= (going if before == after else table[age]) / (going + table[age])
        age = min(age + 1, 2) if before == after else 0
    return chance


@pytest.mark.parametrize("kind", KINDS)
def test_each_answer_is_that_of_enumeration(kind):
    model, (u, x), paths = model_of(kind), FRAME.to_numpy().T, np.array(list(product(range(2), repeat=7)))
    joint = np.array([chance_of(kind, path, u) * norm.pdf(x, MEANS[path]).prod() for path in paths])
    assert model.score(FRAME) == pytest.approx(np.log(joint.sum()))
    assert model.score([FRAME[3:], FRAME]) == pytest.approx(model.score(FRAME[3:]) + np.log(joint.sum()))
    np.testing.assert_allclose(model.predict_proba(FRAME)[:, 1], joint @ paths / joint.sum(), atol=1e-12)
    np.testing.assert_allclose([each.log_prob for each in model.best_paths(FRAME, 3)], np.log(np.sort(joint)[:-4:-1]))
    stream, hidden = model.stream(), FRAME.with_columns(pl.when(pl.int_range(7) < 4).then("x"))
    np.testing.assert_allclose([stream.update(row) for row in FRAME.to_dicts()], model.filter(FRAME), atol=1e-12)
    ahead = model.forecast(FRAME[:4], 3, inputs=FRAME[4:]).probabilities
    np.testing.assert_allclose(ahead, model.filter(hidden)[4:], atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_an_emission_may_depend_on_the_state_before(kind):
    emission = (
        sw.HMM(2, ADJUSTED).fit(np.repeat([0, 2, 0, 2], 25) + np.random.default_rng(1).normal(size=100)).emission_
    )
    model, u, paths = model_of(kind, emission), FRAME["u"].to_numpy(), np.array(list(product(range(2), repeat=7)))
    table = log_densities(emission.bind(emission.encode(sw.Sequences(FRAME["x"].to_numpy()))), np.array([0, 7]))
    joint = np.array([chance_of(kind, s, u) * np.exp(table[np.arange(1, 7), 2 * s[1:] + s[:-1]].sum()) for s in paths])
    assert model.score(FRAME) == pytest.approx(np.log(joint.sum()))
    assert np.array_equal(model.predict(FRAME), paths[joint.argmax()])
    smoothed, delayed = joint @ paths / joint.sum(), model.stream(delay=9)
    np.testing.assert_allclose(model.predict_proba(FRAME)[:, 1], smoothed, atol=1e-12)
    for row in FRAME.to_dicts():
        delayed.update(row)
    np.testing.assert_allclose(delayed.flush().probabilities[:, 1], smoothed, atol=1e-12)


def test_text_is_a_term_for_each_word_but_the_first():
    rng = np.random.default_rng(0)
    shift = rng.choice(["day", "late", "night"], 600)
    frame = pl.DataFrame(
        {"shift": shift, "x": 4.0 * (rng.random(600) < np.where(shift == "night", 0.8, 0.3)) + rng.normal(size=600)}
    )
    coded = frame.select("x", late=shift == "late", night=shift == "night").cast(float)
    text, numbers = sw.HMM(2, inputs="shift").fit(frame), sw.HMM(2, inputs=["late", "night"]).fit(coded)
    assert text.chain_.terms == ["shift=late", "shift=night"]
    assert text.score(frame) == pytest.approx(numbers.score(coded))
    stream = text.stream()
    np.testing.assert_allclose(
        [stream.update(row) for row in frame[:9].to_dicts()], numbers.filter(coded[:9]), atol=1e-6
    )
    with pytest.raises(sw.InputError, match=r"row 0.*'noon'"):
        text.score(frame.with_columns(shift=pl.lit("noon")))


def test_a_column_may_be_both_a_predictor_and_an_input():
    u = np.random.default_rng(0).normal(size=400)
    frame = pl.DataFrame(
        {"u": u, "x": np.repeat([1, -1] * 4, 50) * (2 + u) + np.random.default_rng(1).normal(size=400)}
    )
    both = sw.HMM(2, sw.Regression("u"), inputs="u").fit(frame)
    twice = sw.HMM(2, sw.Regression("u"), inputs="copy").fit(copied := frame.with_columns(copy="u"))
    assert both.score(frame) == pytest.approx(twice.score(copied))
    assert both.sample(400, 0, inputs=frame.select("u"))[0].shape == (400, 2)


def test_a_fit_recovers_the_slopes_of_the_start():
    rng = np.random.default_rng(0)
    u = rng.normal(size=3000)
    frame = pl.DataFrame({"u": u, "x": 4.0 * (rng.random(3000) < expit(0.5 + 1.5 * u)) + rng.normal(size=3000)})
    slopes = sw.HMM(2, start_inputs="u").fit(frame, lengths=[1] * 3000).chain_.start_inputs.slopes
    assert slopes[1, 0] - slopes[0, 0] == pytest.approx(1.5, abs=0.2)


def test_a_fit_recovers_the_slopes_of_dwell_times():
    frame = pl.DataFrame({"u": np.random.default_rng(0).normal(size=3000)})
    x = model_of("durations", LEVELS.replace(means=[[0], [5]])).sample(3000, 0, inputs=frame)[0]
    model = sw.HMM(2, inputs="u", durations=sw.Durations("table", longest=3)).fit(frame.with_columns(x=x[:, 0]))
    np.testing.assert_allclose(model.chain_.slopes[..., 0].diagonal(), SLOPES.diagonal(), atol=0.2)
    np.testing.assert_allclose(model.durations_, KINDS["durations"]["durations"], atol=0.06)
