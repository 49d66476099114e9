"""Streams give what the batch filter gives, however the rows arrive."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference

import statewise as sw
from statewise import prepare
from statewise.storage import dumps, loads
from statewise.stream import Fleet


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def test_row_by_row_equals_the_batch_and_a_checkpoint_changes_no_bit(case):
    model, x = case
    stream, resumed, found = model.stream(), None, []
    for index, row in enumerate(x):
        found.append([*stream.update(row), stream.score_])
        if resumed is not None:
            assert [*resumed.update(row), resumed.score_] == found[-1]
        if index == 45:
            resumed = loads(dumps(stream))
    close(found, np.column_stack([model.filter(x), model.score_samples(x)]))
    assert stream.rows == resumed.rows == len(x)
    stream.reset()
    close(stream.update_many(x).probabilities, model.filter(x))


def test_a_fleet_equals_the_batch_with_machines_mixed_and_repeated(case):
    model, x = case
    rng, fleet = np.random.default_rng(0), model.stream(fleet=True)
    histories = {f"unit {number}": x[rng.integers(45) :] for number in range(50)}
    found = {key: [] for key in histories}
    for tick in range(14):
        keys = rng.choice(list(histories), 40 if tick % 2 else 70, replace=tick % 2 == 0).tolist()
        rows = [histories[key][len(found[key]) + keys[:place].count(key)] for place, key in enumerate(keys)]
        for key, probabilities, score in zip(keys, *fleet.update(keys, np.array(rows)), strict=True):
            found[key].append([*probabilities, score])
        fleet = loads(dumps(fleet)) if tick == 6 else fleet
    batch = [histories[key][: len(found[key])] for key in histories]
    expected = np.column_stack([np.concatenate(model.filter(batch)), np.concatenate(model.score_samples(batch))])
    close(np.concatenate(list(found.values())), expected)


def test_the_healthy_state_survives_a_spike_and_a_checkpoint(tmp_path):
    emission = sw.Gaussian("diag", means=[[0.0], [20.0]], covariances=[[1.0], [1.0]])
    model = sw.HMM(emission=emission, start=[1, 0], transitions=[[0.99, 0.01], [0, 1]])
    stream, found, total = model.stream(), [], 0.0
    for value in [0, 50] + [0] * 40:
        found.append(stream.update(value))
        total += stream.score_
        if value:
            stream.save(tmp_path / "stream.json")
            stream = sw.load(tmp_path / "stream.json")
    assert total == pytest.approx(-1289.0074821645899, rel=1e-12)
    np.testing.assert_allclose(found[2], [2.597653661599525e-259, 1], rtol=1e-9)
    np.testing.assert_allclose(found[5], [0.9895940649946994, 0.010405935005300621], rtol=1e-9)
    np.testing.assert_allclose(found[-1], [1, 1.3978752795320581e-89], rtol=1e-9)


@pytest.fixture(scope="module")
def named():
    x = reference.random_model(np.random.default_rng(0)).sample(300, 1)[0]
    frame = pl.DataFrame({"heat": x[:, 0], "speed": x[:, 1]})
    return sw.HMM(2, sw.Autoregressive(1), n_init=1, max_iter=3).fit(frame), frame


def test_every_form_of_row(named):
    model, frame = named
    forms = [
        list,
        tuple,
        np.array,
        lambda row: np.array([row]),
        lambda row: np.repeat(row, 2)[::2],
        lambda row: {"speed": row[1], "note": "fine", "heat": row[0]},
        lambda row: {"SPEED": row[1], "Heat": row[0]},
        lambda row: pl.DataFrame({"speed": [row[1]], "heat": [row[0]]}),
    ]
    stream = model.stream()
    close(
        [stream.update(form(row)) for form, row in zip(forms * 2, frame.rows(), strict=False)], model.filter(frame[:16])
    )
    for rows in (frame, frame.rows(), frame.to_dicts(), frame.to_dict(as_series=False), list(frame.to_numpy())):
        close(model.stream().update_many(rows).probabilities, model.filter(frame))
    assert stream.update_many([]).probabilities.shape == (0, 2)


def test_words():
    emission = sw.Categorical(["dry", "wet"], [[0.9, 0.1], [0.2, 0.8]])
    model = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=[[0.9, 0.1], [0.3, 0.7]])
    words, stream = ["wet", "dry", None, "wet"], model.stream()
    close([stream.update(word) for word in words], model.filter(words))
    with pytest.raises(sw.InputError, match="'snow'"):
        stream.update("snow")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.0], "1 columns"),
        (1.0, "1 columns"),
        ([1.0, np.inf], "row 0.* is infinite"),
        ([1.0, "2.5x"], "row 0.* text"),
        ({"heat": 1.0}, "no column 'speed'"),
        (np.zeros((2, 2)), "one row"),
        ([1e200, 0.0], "cannot produce"),
    ],
)
def test_a_refused_row_changes_nothing(named, row, message):
    model, frame = named
    stream = model.stream()
    stream.update_many(frame[:5])
    before = dumps(stream)
    with pytest.raises(sw.InputError, match=message):
        stream.update(row)
    assert dumps(stream) == before


def test_a_first_row_of_the_wrong_width_leaves_no_trace(case):
    model, x = case
    stream = model.stream()
    with pytest.raises(sw.InputError):
        stream.update(np.zeros(x.shape[1] + 1))
    close([stream.update(row) for row in x[2:42]], model.filter(x[2:42]))


@pytest.mark.parametrize("options", [{}, {"delay": 5}, {"refit_rows": 50}])
def test_what_a_stream_holds_does_not_grow(named, options):
    model, frame = named
    stream, sizes = model.stream(**options), []
    for _ in range(6):
        stream.update_many(frame)
        sizes.append(len(pickle.dumps(stream)))
    assert sizes[-1] <= sizes[1] + 64


def test_a_refusal_undoes_preparing_and_adds_no_machine():
    x = np.random.default_rng(3).normal(size=(100, 2))
    model = sw.HMM(2, prepare=prepare.Difference(), n_init=1, max_iter=3).fit(x)
    fleet = model.stream(fleet=True)
    fleet.update(["a"] * 5, x[:5])
    with pytest.raises(sw.InputError, match=r"cannot produce.* row 2"):
        fleet.update(["b", "a", "a"], [x[0], x[5], [1e200, 0]])
    assert "b" not in fleet
    close(fleet.update(["a"] * 5 + ["b"] * 5, np.vstack([x[5:10], x[:5]]))[0], np.roll(model.filter(x[:10]), 5, axis=0))


def test_forgotten_machines_start_again_and_give_up_their_slots(named):
    model, frame = named
    fleet, x = Fleet(model), frame.to_numpy()
    fleet.update(np.repeat([1, 2, 3], 4), x[:12])
    fleet.forget([1, 3])
    close(fleet.update([3, 3, 3, "new", "newer", 2], x[[0, 1, 2, 0, 0, 8]])[0][:3], model.filter(x[:3]))
    assert fleet.keys_ == [3, 2, "new", "newer"]
    for keys, message in [([None], "no key"), ([[1]], "key must"), ("a", "list"), ([1, 2], "each row needs")]:
        with pytest.raises(sw.InputError, match=message):
            fleet.update(keys, x[:1])


def test_copies_and_later_fits_are_independent(named):
    model, frame = copy.deepcopy(named)
    stream, expected = model.stream(), model.filter(frame[:4])[3]
    for row in frame[:3].rows():
        stream.update(row)
    model.emission_.intercepts += 5
    for each in (copy.deepcopy(stream), pickle.loads(pickle.dumps(stream)), stream):
        close(each.update(frame.row(3)), expected)


def test_a_checkpoint_of_another_shape_is_refused(named):
    stream = named[0].stream()
    stream.update([0.0, 0.0])
    stream.tracker_.memory.messages = np.zeros((1, 1))
    with pytest.raises(sw.InputError, match="does not fit"):
        loads(dumps(stream))


@pytest.mark.parametrize("form", ["series", "named tuples", "named tuples with an index", "masked"])
def test_rows_keep_their_names_and_masks_alone_or_in_a_list(form):
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 100], 1, (50, 2)), columns=["heat", "flow"])
    model, frame = sw.HMM(2, n_init=1, max_iter=2).fit(frame), frame[:4].copy()
    frame.loc[1, "flow"] = np.nan
    swapped = frame[["flow", "heat"]]
    rows = {
        "series": [row for _, row in swapped.iterrows()],
        "named tuples": list(swapped.itertuples(index=False)),
        "named tuples with an index": list(swapped.itertuples()),
        "masked": list(np.ma.masked_equal(frame.fillna(-999).to_numpy(), -999)),
    }[form]
    close(model.stream().update_many(rows).scores.sum(), model.score(frame))
    close(list(map(model.stream().update, rows)), model.filter(frame))


def test_a_frame_is_no_list_of_keys():
    fleet = reference.random_model(np.random.default_rng(0), width=2).stream(fleet=True)
    with pytest.raises(sw.InputError, match="one axis"):
        fleet.update(pd.DataFrame({"site": ["a", "a"], "pump": [1, 2]}), np.zeros((2, 2)))


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
def test_rows_with_missing_cells_take_the_compiled_step_and_agree_with_a_batch(kind, topology, monkeypatch):
    rng = np.random.default_rng(3)
    model = reference.random_model(rng, kind=kind, topology=topology, width=3)
    x = np.where(rng.random((200, 3)) < 0.4, np.nan, model.sample(200, rng)[0])
    stream = model.stream()
    with pytest.raises(sw.InputError, match="infinite"):
        stream.update(np.array([np.nan, np.inf, 0]))
    monkeypatch.setattr(type(stream), "update_many", None)
    filtered, scores = zip(*((stream.update(row), stream.score_) for row in x), strict=True)
    np.testing.assert_allclose(filtered, model.filter(x), atol=1e-12)
    np.testing.assert_allclose(scores, model.score_samples(x), atol=1e-12)
