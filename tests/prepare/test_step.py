"""The promises that all steps share."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import statewise as sw
from statewise import prepare as p
from statewise.data import Sequences, as_sequences
from statewise.errors import InputError
from statewise.storage import dumps, loads

CAUSAL = [
    p.MovingMedian(4),
    p.FillGaps(2),
    *(p.Detrend(7, method) for method in ("mean", "median", "line")),
    p.Stability(5, ["std", "range", "slope"], columns=[2, 0]),
    p.Difference(2, columns=1),
    p.LogReturns(),
    p.Deltas(),
    p.Angles(0),
    p.Scale(),
    p.Scale(conditions=1, n_conditions=2),
    p.PCA(2),
    p.Blend({2: 1.0, 0: -0.5}),
    p.Quantise(4),
]
LOOKING_AHEAD = [p.MovingMedian(causal=False), p.FillGaps(causal=False), p.Deltas(causal=False)]
WINDOWING = [p.Windows(8, 3, standardise=True), p.VibrationFeatures(16, 5), p.MFCC(800, 3, filters=5)]
LENGTHS = [40, 1, 3, 56]
NAMES = ["a", "b", "c"]
rng = np.random.default_rng(0)
X = np.where(rng.random((100, 3)) < 0.2, np.nan, rng.uniform(1, 6, size=(100, 3)))
PARTS = np.split(X, np.cumsum(LENGTHS)[:-1])


def fitted(step):
    return clone(step).fit(X)


@pytest.mark.parametrize("step", CAUSAL + LOOKING_AHEAD, ids=repr)
def test_sequences_are_prepared_apart_in_every_input_form(step):
    step, before = fitted(step), X.copy()
    alone = np.concatenate([step.transform(part) for part in PARTS])
    assert len(alone) == len(X)
    assert np.isfinite(alone).mean() > 0.4
    assert_allclose(step.transform(X, LENGTHS), alone, atol=1e-12)
    assert_allclose(np.concatenate(step.transform(PARTS)), alone, atol=1e-12)
    assert_allclose(step.transform(X.reshape(4, 25, 3))[2], step.transform(X[50:75]), atol=1e-12)
    assert_array_equal(X, before)


@pytest.mark.parametrize("step", CAUSAL + LOOKING_AHEAD + WINDOWING, ids=repr)
def test_saved_steps_give_the_same_bits_and_find_columns_by_name(step):
    frame = pl.DataFrame(X, schema=NAMES)
    assert repr(loads(dumps(step))) == repr(step)
    step = clone(step).fit(frame)
    expected = step.transform(frame)
    assert expected.columns == step.columns_out_ == tuple(step.get_feature_names_out())
    for copy in (loads(dumps(step)), pickle.loads(pickle.dumps(step))):
        assert_array_equal(copy.transform(frame.select("c", "a", "b", note=pl.lit("x"))).values, expected.values)


@pytest.mark.parametrize(
    "steps", [[step] for step in CAUSAL] + [["fill", "median:3", "difference", "deltas", "pca:2"]], ids=repr
)
def test_a_fleet_of_streams_equals_the_batch_across_a_checkpoint(steps):
    steps, batch = p.fit_steps(steps, as_sequences(X, LENGTHS))
    slots = np.random.default_rng(1).permutation(np.repeat([0, 2, 3, 9], LENGTHS))
    arrival = np.argsort(np.argsort(slots, kind="stable"))
    live, results = p.Continuation(steps), []
    for ticks in np.split(np.arange(100), [1, 2, 3, 3, 10, 11, 60, 62]):
        results.append(live.advance(X[arrival[ticks]], slots[ticks]))
        live = loads(dumps(live))
    assert_allclose(np.concatenate(results), batch.values[arrival], rtol=0, atol=1e-11)
    live.reset([0, 500])
    assert_allclose(np.concatenate([live.advance(row[None]) for row in PARTS[0]]), batch[0], rtol=0, atol=1e-11)
    assert [buffer.shape[1] for buffer in live.buffers_] == [step.memory for step in steps]


@pytest.mark.parametrize("step", LOOKING_AHEAD + WINDOWING, ids=repr)
def test_a_stream_refuses_by_name_what_it_cannot_continue(step):
    with pytest.raises(InputError, match=type(step).__name__):
        p.Continuation([fitted(step)])


def test_a_refused_row_advances_nothing():
    live = p.Continuation(p.fit_steps(["median:2", "log-returns"], as_sequences(np.ones(3)))[0])
    live.advance([[1.0]])
    with pytest.raises(InputError, match="positive"):
        live.advance([[-9.0]])
    assert_allclose(live.advance([[3.0]]), np.log(2))


def test_results_map_back_to_the_rows_of_a_shuffled_frame():
    frame = pl.DataFrame({"unit": [2, 1, 2, 1], "cycle": [2, 2, 1, 1], "x": [30.0, 2, 10, 1]})
    prepared = p.Difference().fit_transform(Sequences(frame, by="unit", time="cycle"))
    assert_array_equal(prepared.restore(prepared.values[:, 0]), [20, 1, np.nan, np.nan])


def test_a_pipeline_equals_fit_steps():
    steps = [p.MovingMedian(3), p.Difference(), p.Scale()]
    copies, expected = p.fit_steps(steps, as_sequences(PARTS))
    assert not hasattr(steps[2], "means_")
    assert_array_equal(p.apply_steps(copies, as_sequences(PARTS)).values, expected.values)
    assert_array_equal(np.concatenate(make_pipeline(*steps).fit(PARTS).transform(PARTS)), expected.values)


@pytest.mark.parametrize(
    ("step", "data", "message"),
    [
        (p.MovingMedian(0), X, "window must be a whole number"),
        (p.Detrend(method="cubic"), X, "'cubic' is none of"),
        (p.Difference(columns="d"), pl.DataFrame(X, schema=NAMES), "no column 'd'"),
        (p.Scale(), np.array([1, np.inf]), "row 1.*infinite"),
        (p.Scale(), pl.DataFrame({"a": ["1", "oops"]}), "oops"),
        (p.LogReturns(), np.array([1.0, 0.0]), "row 1"),
        (p.PCA(4), X, "3 columns"),
        (p.Blend([1, 2]), X, "3 numbers"),
        (p.Windows(30), PARTS, "sequence 1.*only 1"),
        (p.MFCC(), X, "rate"),
        (p.Angles(), np.arange(50.0), "degrees or radians"),
    ],
)
def test_bad_input_is_named(step, data, message):
    with pytest.raises(InputError, match=message):
        step.fit_transform(data)


def test_transform_needs_a_fit_on_as_many_columns():
    with pytest.raises(NotFittedError):
        p.Scale().transform(X)
    with pytest.raises(InputError, match="fitted on 3 columns"):
        fitted(p.Scale()).transform(X[:, :2])


def test_a_step_with_a_wrong_array_is_refused_on_loading():
    document = json.loads(dumps(fitted(p.PCA(2))))
    document["content"]["state"]["fitted"]["components_"]["shape"] = [3, 2]
    with pytest.raises(InputError, match="damaged"):
        loads(json.dumps(document).encode())


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("median:7", p.MovingMedian(7)),
        ("Scale", p.Scale()),
        ("scale: speed, load", p.Scale(conditions=["speed", "load"])),
        ("pca:0.9", p.PCA(0.9)),
        ("degrees:heading", p.Angles(["heading"], unit="degrees")),
        ("interpolate:2", p.FillGaps(2, causal=False)),
        ("log-returns", p.LogReturns()),
    ],
)
def test_steps_from_text(text, step):
    assert repr(p.from_text(text)) == repr(step)


@pytest.mark.parametrize(
    ("text", "message"), [("smooth", "median"), ("median:five", "ROWS"), ("angles", "COLUMNS"), ("fill:1.5", "whole")]
)
def test_wrong_text_shows_the_right_form(text, message):
    with pytest.raises(InputError, match=message):
        p.from_text(text)


def test_a_list_of_prepared_frames_is_not_read_by_position():
    frame = pl.DataFrame({"a": [1.0, 2, 4], "b": [5.0, 3, 9]})
    parts = [sw.prepare.Scale().fit_transform(each) for each in (frame, frame["b", "a"])]
    for listed in (parts, [frame.to_numpy(), parts[1]]):
        with pytest.raises(sw.InputError, match="list of Sequences"):
            sw.HMM(1).fit(listed)
