"""A scan gives what the same rows give in memory."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import statewise as sw
from statewise.engine import Inference
from statewise.learn.batch import Batch
from statewise.limits import LIMITS
from statewise.out_of_core import fitting, passes

STICKY, NEVER_BACK = 0.85 * np.eye(3) + 0.05, [[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]]
CHAINS = {
    "ergodic": {"transitions": STICKY},
    "left-right": {"transitions": NEVER_BACK, "start": [1, 0, 0]},
    "a forbidden move": {"transitions": [[0.9, 0.1, 0], [0, 0.9, 0.1], [0.1, 0, 0.9]]},
    "durations": {"transitions": (1 - np.eye(3)) / 2, "durations": np.full((3, 12), 1 / 12)},
    "second order": {"transitions": STICKY, "order": 2},
}


def started(truth, **arguments):
    return sw.HMM(**{"emission": truth.emission, "start": truth.start, "max_iter": 3, "tol": 0, **arguments})


def assert_same_answers(model, scan, data, y=None):
    np.testing.assert_allclose(model.score_sequences(scan), model.score_sequences(data), rtol=1e-11)
    (score, tables), expected = model.decode(scan, y), model.decode(data, y)
    assert score == pytest.approx(expected.log_prob, rel=1e-11)
    assert pl.concat(tables)["state"].to_list() == expected.states.tolist()
    chances = pl.concat(model.predict_proba(scan, y)).select("^p_.*$").to_numpy()
    np.testing.assert_allclose(chances, model.predict_proba(data, y), atol=1e-9)
    assert_frame_equal(pl.concat(model.segments(scan, y)), model.segments(data, y), rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize("burn_in", [1, 2048])  # after one row, every guess at a message is wrong
@pytest.mark.parametrize("chain", CHAINS)
def test_every_chain(truth, frame, both, assert_same_fit, monkeypatch, chain, burn_in):
    monkeypatch.setattr(passes, "BURN_IN", burn_in)
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 1000)
    scan, data = both(frame)
    model = started(truth, **CHAINS[chain]).fit(scan)
    assert_same_fit(model, started(truth, **CHAINS[chain]).fit(data))
    assert_same_answers(model, scan, data)


@pytest.mark.parametrize("chain", CHAINS)
def test_the_engine_takes_up_a_sequence_that_it_cuts_itself(truth, chain):
    x, cut = truth.sample(150_000, 1)[0], 100_001
    parameters = started(truth, **CHAINS[chain]).view().parameters
    batch = Batch(sw.Sequences(x), parameters)
    bound = batch.bind(parameters)
    with np.errstate(divide="ignore"):
        start = np.log(bound[0].start)[None]
    for ask in (Inference.smooth, Inference.viterbi):
        ask(first := Inference(np.array([0, cut]), entries=start), *bound)
        ask(rest := Inference(np.array([0, len(x)]), context=np.array([cut]), entries=first.exits), *bound)
        found = ask(Inference(np.array([0, cut]), entries=start, after=rest.head), *bound)[1]
        np.testing.assert_allclose(found, ask(batch.inference, *bound)[1][:cut], atol=1e-9)


@pytest.mark.parametrize(
    "arguments",
    [
        {"emission": sw.Autoregressive(3)},
        {"emission": sw.GaussianMixture(2)},
        {"emission": sw.StudentT()},
        {"prepare": ["difference", "median:5"]},
        {"durations": "poisson"},
        {"substates": 2},
        {"states": None},
    ],
    ids=str,
)
def test_a_search_on_data_that_the_sample_holds(frame, both, assert_same_fit, arguments):
    scan, data = both(frame[:3000], piece_rows=1000)
    arguments = {"states": 2, "n_init": 1, "max_iter": 3, **arguments}
    model = sw.HMM(**arguments).fit(scan)
    tolerance = 1e-6 if "durations" in arguments else 1e-9  # a family of durations is fitted by a numerical search
    assert_same_fit(model, sw.HMM(**arguments).fit(data), tolerance)
    assert model.score(scan) == pytest.approx(model.score(data), rel=1e-11)


def test_pieces_shorter_than_the_lags(frame, both, assert_same_fit):
    scan, data = both(frame[:90], piece_rows=2)
    fits = (sw.HMM(2, sw.Autoregressive(3), n_init=1, max_iter=1).fit(each) for each in (scan, data))
    assert_same_fit(*fits)


def test_symbols_that_a_step_makes_are_not_counted_in_the_file(frame, both, monkeypatch):
    monkeypatch.setitem(LIMITS, "symbols", 100)
    model = sw.HMM(2, sw.Categorical(), prepare="quantise:5", n_init=1, max_iter=1).fit(both(frame)[0])
    assert len(model.emission_.symbols) == 5


@pytest.mark.parametrize("burn_in", [1, 2048])
def test_inputs_are_measured_on_all_the_rows(truth, frame, both, assert_same_fit, monkeypatch, burn_in):
    monkeypatch.setattr(passes, "BURN_IN", burn_in)
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 1000)
    frame = frame.with_columns(load=pl.col("x").shift(-1) + pl.int_range(pl.len()) / 5000, idle=pl.lit(3.0))
    scan, data = both(frame, columns=["x", "load", "y", "idle"])
    inputs = {"load": 0.1 * np.eye(3), "idle": np.zeros((3, 3))}
    model, expected = (started(truth, transitions=STICKY, inputs=inputs).fit(each) for each in (scan, data))
    assert_same_fit(model, expected)
    assert_same_answers(model, scan, data)


@pytest.mark.parametrize("arguments", [{}, {"states": None}, {"prepare": "difference"}, {"inputs": -1}], ids=str)
def test_a_search_with_inputs(frame, both, assert_same_fit, arguments):
    arguments = {"states": 2, "inputs": "y", "n_init": 1, "max_iter": 3, **arguments}
    assert_same_fit(*(sw.HMM(**arguments).fit(each) for each in both(frame[:3000], piece_rows=1000)))


@pytest.mark.parametrize("arguments", [{"start_inputs": "y"}, {"inputs": "y", "input_timing": "into"}], ids=str)
def test_inputs_of_the_start_and_of_the_next_row(frame, both, arguments):
    scan, data = both(frame[:3000], piece_rows=400)
    model, expected = (sw.HMM(2, n_init=1, max_iter=3, tol=0, **arguments).fit(each) for each in (scan, data))
    assert model.score(data) == pytest.approx(expected.score(data), rel=1e-7)
    assert_same_answers(model, scan, data)


def test_continuous_time_is_refused(frame, both):
    with pytest.raises(sw.InputError, match="continuous time"):
        sw.HMM(2, chain=sw.Continuous()).fit(both(frame[:100])[0])


def test_inputs_are_not_counted_as_symbols(frame, both, assert_same_fit, monkeypatch):
    monkeypatch.setitem(LIMITS, "symbols", 100)
    model = sw.HMM(2, sw.Categorical(), inputs="x", n_init=1, max_iter=2)
    assert_same_fit(*(clone(model).fit(each) for each in both(frame[:3000], columns=["x", "state"], piece_rows=1000)))


def test_a_search_on_a_sample_finds_the_states(truth, both):
    x = truth.sample(260_000, 2)[0]
    scan, data = both(pl.DataFrame(x, ["x", "y"]), by=None, piece_rows=100_000)
    model = sw.HMM(3, n_init=3).fit(scan)
    assert model.score(data) > truth.score(x) - 1e-4 * len(x)
    assert (model.fit_record_.rows, model.fit_record_.sequences) == (len(x), 1)


@pytest.mark.parametrize("emission", [None, sw.Categorical(previous=True), sw.Mixed()], ids=str)
def test_symbols_and_labels_that_a_sample_would_miss(both, monkeypatch, emission):
    monkeypatch.setattr(fitting, "_spread_rows", lambda *_: np.arange(0))
    words = np.random.default_rng(0).choice(["ab", "cd", "ef"], 9000).astype(object)
    words[7777], labels = "a rare one", [None] * 9000
    labels[10], labels[8123] = "idle", "busy"
    scan, data = both(pl.DataFrame({"word": words.tolist(), "mark": labels}), None, ["word"], labels="mark")
    model = sw.HMM(emission=emission, prior=None, n_init=1, max_iter=2).fit(scan)
    assert model.states_ == ["busy", "idle"]
    assert model.score(scan) == pytest.approx(model.score(data), rel=1e-11)
    assert np.isfinite(model.score(data))
    assert pl.concat(model.predict(scan, "mark"))["state"].gather([10, 8123]).to_list() == ["idle", "busy"]


def test_a_name_is_no_pattern(frame, both):
    words = frame[:500].select(state=pl.format("mode {}", "state"))
    scan = both(words, None, ["state"])[0]
    expected = sw.HMM(2, n_init=1, max_iter=2).fit(scan).history_
    pl.DataFrame({"^a.*$": words["state"]}).write_parquet(scan.files.paths[0])
    assert sw.HMM(2, n_init=1, max_iter=2).fit(sw.scan(scan.files.paths[0])).history_ == expected


def test_labels(truth, frame, both, assert_same_fit):
    scan, data = both(frame.with_columns(pl.when(pl.int_range(pl.len()) % 97 == 0).then("state")))
    model = started(truth, transitions=STICKY).fit(scan, "state")
    assert_same_fit(model, started(truth, transitions=STICKY).fit(data, "state"))
    assert_same_answers(model, scan, data, "state")


def test_files_are_sequences_unless_joined(truth, frame, tmp_path):
    parts = list(frame.with_row_index("t").iter_slices(1500))
    for number, part in enumerate(parts):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    apart = sw.scan(tmp_path, columns=["x", "y"], piece_rows=4000)
    assert truth.score(apart) == pytest.approx(truth.score([part["x", "y"] for part in parts]), rel=1e-11)
    joined = sw.scan(f"{tmp_path}/part-*", "unit", time="t", ignore="state", joined=True, piece_rows=1500)
    data = sw.Sequences(frame.with_row_index("t"), "unit", "t", ignore="state")
    assert_same_answers(truth, joined, data)
    truth.predict(joined).write(tmp_path / "states.parquet")
    rows = frame.select(sequence="unit", row=pl.int_range(pl.len()).over("unit"), time=pl.int_range(pl.len()))
    expected = rows.with_columns(state=truth.predict(data))
    assert_frame_equal(pl.read_parquet(tmp_path / "states.parquet"), expected, check_dtypes=False)
    with pytest.raises(sw.InputError, match="one of the scanned files"):
        truth.predict(joined).write(tmp_path / "part-0.parquet")


def test_an_impossible_row_is_named(both):
    model = sw.HMM(2, sw.Categorical(probabilities=np.eye(2)), start=[1, 0], transitions=[[0.9, 0.1], [0, 1]])
    scan, _ = both(pl.DataFrame({"x": [0] * 3000 + [1] * 3000 + [0] * 3000}), None, ["x"], piece_rows=1400)
    assert model.score(scan) == -np.inf
    for call in (model.decode, model.fit):
        with pytest.raises(sw.InputError, match=r"cannot produce the data at row 6000 of .*rows.parquet"):
            call(scan)


def test_refusals(truth, frame, both, tmp_path):
    with pytest.raises(sw.InputError, match=r"'g' in 'unit' do not lie together.* row 15543 "):
        both(pl.concat([frame, frame[:1]]))
    with pytest.raises(sw.InputError, match="'t' goes back at row 2500 "):
        both(frame.with_columns(t=pl.int_range(pl.len()) % 2500), time="t")
    scan, _ = both(frame.with_columns(frame["x"].clone().scatter(7000, np.inf)))
    for call in (truth.score, sw.HMM(2).fit):
        with pytest.raises(sw.InputError, match=r"row 7000 of .*column 'x'"):
            call(scan)
    scan, _ = both(frame)
    with pytest.raises(sw.InputError, match="looks ahead"):
        sw.HMM(2, prepare=sw.prepare.MovingMedian(5, causal=False)).fit(scan)
    for call in (truth.filter, truth.bic, sw.select, sw.HMM(2).partial_fit):
        with pytest.raises(sw.InputError, match="needs data in memory"):
            call(scan)
    with pytest.raises(sw.InputError, match="takes no lengths"):
        truth.score(scan, lengths=[3])
    frame[:100].write_parquet(tmp_path / "rows.parquet")
    with pytest.raises(sw.InputError, match="has changed"):
        truth.score(scan)
    frame.write_csv(tmp_path / "rows.csv")
    with pytest.raises(sw.InputError, match="cannot be read as Parquet"):
        sw.scan(tmp_path / "rows.csv")
