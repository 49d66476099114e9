"""`Segmenter`'s arguments, answers, streams and files."""

from datetime import datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import statewise as sw
from statewise.segment.kernels import sticky_forward_backward, sticky_viterbi

TRUTH = np.repeat([0, 1, 0, 2, 1, 2, 0], [500, 400, 600, 450, 350, 550, 450])
ROWS = len(TRUTH)
AGE = np.arange(ROWS) - np.maximum.accumulate(np.arange(ROWS) * (np.diff(TRUTH, prepend=0) != 0))  # of each row's stay


def pump(seed=0):
    """A simulated log at 50 Hz: at rest, running, and running with a vibration that repeats every 20 rows."""
    noise = np.random.default_rng(seed).normal(size=(2, ROWS))
    time = pl.datetime_range(datetime(2025, 1, 1), datetime(2025, 1, 2), "20ms", eager=True)[:ROWS]
    vibration = (TRUTH == 2) * np.sin(2 * np.pi * np.arange(ROWS) / 20) + 0.1 * noise[1]
    table = pl.DataFrame({"time": time, "flow": np.choose(TRUTH, [5, 50, 51]) + noise[0], "vibration": vibration})
    return sw.Sequences(table, time="time")


@pytest.fixture(scope="module")
def model():
    return sw.Segmenter().fit(pump())


def test_every_row_of_new_data_gets_one_answer(model):
    data = pump(1)
    path, probabilities, segments = model.predict(data), model.predict_proba(data), model.segments(data)
    assert model.states_ == [0, 1, 2] and np.mean(path == TRUTH) > 0.99
    assert np.allclose(probabilities.sum(axis=1), 1) and np.mean(probabilities.argmax(axis=1) == path) > 0.998
    assert (np.repeat(segments["state"], segments["duration"]) == path).all()
    assert segments["elapsed"][0] == timedelta(seconds=10) and segments["confidence"].min() > 0.95


def test_it_says_what_sets_each_state_apart(model):
    assert model.descriptions_[0].startswith("flow is low (")
    assert "vibration repeats every 0.4 s" in model.descriptions_[2]
    summary = model.summary()
    assert summary.states["occupancy"].to_numpy() == pytest.approx(np.bincount(TRUTH) / ROWS, abs=0.005)
    assert summary.profiles.filter(column="flow")["mean"].to_list() == pytest.approx([5, 50, 51], abs=0.15)
    assert model.descriptions_[2] in str(summary) and not summary.troubles
    resting = model.summary(pump().values[:400])
    assert resting.states["occupancy"].to_list() == [1, 0, 0] and resting.troubles[0].kind == "empty"


def test_correlation_and_words_are_described():
    rng, second = np.random.default_rng(0), TRUTH == 1
    a, b = rng.normal(size=(2, ROWS))
    table = pl.DataFrame({"a": a, "b": np.where(second, -a, a) + 0.3 * b, "valve": np.where(second, "shut", "open")})
    said = sw.Segmenter().fit(table).descriptions_
    assert set(said.values()) == {
        "valve is mostly 'open'; a and b move together",
        "valve is mostly 'shut'; a and b move oppositely",
    }


def test_the_coarser_answer_that_it_names_can_be_had(model):
    assert model.coarser_ == 2
    assert (sw.Segmenter(model.coarser_).fit(pump()).predict(pump()) == (TRUTH > 0)).all()


def test_states_may_be_named():
    path = sw.Segmenter(["off", "on", "shaking"]).fit(pump()).predict(pump())
    assert np.mean(path == np.array(["off", "on", "shaking"])[TRUTH]) > 0.99


@pytest.mark.parametrize("states", [None, ["shaking", "off", "on"]])
def test_a_few_labels_name_the_states(states):
    names, labels = np.array(["off", "on", "shaking"]), np.full(ROWS, None)
    rows = [100, 700, 1700] if states is None else [100, 1700]
    labels[rows] = names[TRUTH[rows]]
    model = sw.Segmenter(states).fit(pump(), labels)
    assert model.states_ == (states or list(names)) and np.mean(model.predict(pump(1)) == names[TRUTH]) > 0.99


def test_labels_can_make_one_state_of_two_regimes():
    labels = np.full(ROWS, None)
    labels[[100, 700, 1700]] = "calm", "calm", "shaking"
    assert np.mean((sw.Segmenter().fit(pump(), labels).predict(pump()) == "shaking") == (TRUTH == 2)) > 0.99


def test_an_answer_never_contradicts_a_label(model):
    labels = np.full(ROWS, None)
    labels[[3, 250, 498, 503]] = 2, 1, 1, 0
    labels[1000] = {1, 2}
    path = model.predict(pump(), labels)
    assert path[[3, 250, 498, 503]].tolist() == [2, 1, 1, 0] and path[1000] != 0
    assert model.predict_proba(pump(), labels)[[3, 250, 498, 503], [2, 1, 1, 0]] == pytest.approx(1)


@pytest.mark.parametrize(("stays", "is_fast"), [(25, True), ("0.5s", True), (timedelta(seconds=20), False)])
def test_stays_picks_among_fast_and_slow_regimes(stays, is_fast):
    rng = np.random.default_rng(0)
    fast, slow = np.repeat(np.arange(400) % 2, rng.integers(15, 35, 400))[:ROWS], TRUTH > 0
    data = pump().with_values(5.0 * np.c_[fast, slow] + rng.normal(size=(ROWS, 2)))
    switches = np.count_nonzero(np.diff(sw.Segmenter(stays=stays).fit(data).predict(data)))
    assert abs(switches - np.count_nonzero(np.diff(fast if is_fast else slow))) <= 4 * is_fast


def test_old_faithful_keeps_its_alternation(data_dir):
    table = pl.read_csv(data_dir / "textbook/old-faithful.csv")
    model = sw.Segmenter(2).fit(table)
    assert sw.metrics.accuracy((table["duration"] > 3).to_numpy() * 1, model.predict(table), match=True) > 0.95
    assert model.summary().troubles[0].kind == "not lasting"
    assert np.allclose(model.stream().update_many(table).probabilities, model.filter(table))


def test_steps_are_applied_in_batch_and_live():
    walk = np.cumsum(TRUTH + np.random.default_rng(0).normal(size=ROWS) / 8)
    model = sw.Segmenter(prepare=sw.prepare.Difference()).fit(walk)
    assert (model.predict(walk) == TRUTH).all()
    assert (model.stream().update_many(walk).probabilities.argmax(axis=1) == TRUTH)[model.delay_ < AGE].all()


def test_a_stream_follows_within_its_stated_delay(model):
    x, stream = pump(1).values, model.stream()
    x[1200:1210] = np.nan
    probabilities = np.vstack([*map(stream.update, x[:60]), stream.update_many(x[60:]).probabilities])
    assert np.allclose(probabilities, model.filter(x), atol=1e-4)
    assert model.delay_ < 200 and (probabilities.argmax(axis=1) == TRUTH)[model.delay_ <= AGE].all()


def test_a_fleet_keeps_its_machines_apart(model):
    first, second = pump(1).values[400:700], pump(2).values[1400:1700]
    answers = model.stream(fleet=True).update(["a", "b"] * 300, np.stack([first, second], axis=1).reshape(600, 2))
    assert np.allclose(answers.probabilities[1::2], model.filter(second), atol=1e-4)


def test_words_go_live_and_a_new_word_is_no_error():
    words = np.array(["rest", "run", "shake"])[TRUTH]
    stream = sw.Segmenter().fit(pl.DataFrame({"mode": words})).stream()
    last = [stream.update_many([{"mode": word}] * 30).probabilities[-1] for word in ("run", "rest", "shake", "new")]
    assert len({each.argmax() for each in last[:3]}) == 3 and last[3].sum() == pytest.approx(1)


def test_a_saved_model_and_stream_go_on_alike(model, tmp_path):
    x, stream = pump(1).values, model.stream()
    stream.update_many(x[:520])
    model.save(tmp_path / "model.json")
    stream.save(tmp_path / "stream.json")
    loaded = sw.load(tmp_path / "model.json")
    assert (loaded.predict_proba(x) == model.predict_proba(x)).all() and str(loaded.summary()) == str(model.summary())
    assert (sw.load(tmp_path / "stream.json").update(x[520]) == stream.update(x[520])).all()


@pytest.mark.parametrize("taps", [lambda taps: taps + np.array([9, 0]), lambda taps: -taps - 1, np.float64, np.flipud])
def test_filters_that_do_not_fit_their_signals_are_refused_on_loading(model, tmp_path, taps):
    damaged = sw.storage.loads(sw.storage.dumps(model))
    vars(damaged.scorer_.filters)["taps"] = taps(damaged.scorer_.filters.taps)[: -1 if taps is np.flipud else None]
    damaged.save(tmp_path / "model.json")
    with pytest.raises(sw.InputError, match="do not fit together"):
        sw.load(tmp_path / "model.json")


def test_a_scan_in_pieces_gives_the_answers_of_the_data_in_memory(tmp_path):
    table = pl.DataFrame(np.vstack([pump(seed).values for seed in range(8)]), ["flow", "vibration"])
    table.write_parquet(tmp_path / "log.parquet")
    scan = sw.scan(tmp_path / "log.parquet", piece_rows=5000)
    model = sw.Segmenter().fit(scan)
    assert np.mean((path := model.predict(table)) == np.tile(TRUTH, 8)) > 0.99
    assert (pl.concat(model.predict(scan))["state"].to_numpy() == path).all()
    assert np.allclose(pl.concat(model.predict_proba(scan))["p_2"], model.predict_proba(table)[:, 2], atol=1e-3)
    assert pl.concat(model.segments(scan))["state", "start", "end"].equals(
        model.segments(table)["state", "start", "end"]
    )


def test_answers_come_back_in_the_shape_and_order_of_the_input(model):
    x = pump().values
    whole, parts = model.predict(x), model.predict([x[:1], x[1:1000], x[1000:]])
    assert list(map(len, parts)) == [1, 999, ROWS - 1000] and np.mean(np.concatenate(parts) == whole) > 0.998
    assert model.predict(x.reshape(3, -1, 2)).shape == (3, ROWS // 3)
    assert (model.predict(x, lengths=[1, 999, ROWS - 1000]) == np.concatenate(parts)).all()
    order = np.random.default_rng(0).permutation(ROWS)
    shuffled = pl.DataFrame({"vibration": x[order, 1], "flow": x[order, 0], "row": order})
    assert (model.predict(sw.Sequences(shuffled, time="row")) == whole[order]).all()


@pytest.mark.parametrize(
    ("arguments", "x", "message"),
    [
        ({"stays": "soon"}, pump(), "length of time such as"),
        ({"stays": "10min"}, np.arange(50.0), "no column of dates"),
        ({"stays": 0}, np.arange(50.0), "at least one row"),
        ({"states": 0}, np.arange(50.0), "states must be"),
        ({}, np.full(50, np.nan), "every cell is missing"),
        ({}, np.array([1, np.inf]), "row 1, column 0 is infinite"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(model, arguments, x, message):
    kept = sw.storage.loads(sw.storage.dumps(model)).set_params(**arguments)
    with pytest.raises(sw.InputError, match=message):
        kept.fit(x)
    assert kept.descriptions_ == model.descriptions_


def test_other_data_and_no_fit_are_refused(model):
    with pytest.raises(sw.InputError, match="X has 3 columns"):
        model.predict(np.zeros((9, 3)))
    with pytest.raises(sw.InputError, match="holds the text"):
        model.predict(pl.DataFrame({"flow": ["high"], "vibration": [0.0]}))
    with pytest.raises(NotFittedError):
        clone(model).predict(pump())


def test_the_sticky_recursions_equal_enumeration():
    costs, (leaders, path) = np.random.default_rng(0).normal(size=(7, 3)), np.empty((2, 7), int)
    totals = {
        each: costs[range(7), each].sum() + 0.6 * np.count_nonzero(np.diff(each))
        for each in product(range(3), repeat=7)
    }
    assert sticky_viterbi(costs.copy(), 0.6, leaders, path) == pytest.approx(min(totals.values()))
    assert tuple(path) == min(totals, key=totals.get)
    weights, rows = np.exp(-np.array(list(totals.values()))), np.exp(-costs)
    sticky_forward_backward(rows, np.exp(-0.6))
    assert rows == pytest.approx(np.tensordot(weights, np.eye(3)[list(totals)], 1) / weights.sum(), abs=1e-12)
