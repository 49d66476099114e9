"""Continuous time, against SciPy's matrix exponential and the published fits to the `cav` data."""

import datetime

import numpy as np
import polars as pl
import pytest
from scipy.linalg import expm
from scipy.stats import norm

import statewise as sw
from statewise.analysis.forecast import probabilities_at
from statewise.chain.exponential import exponentials
from statewise.chain.times import uneven_times
from statewise.storage import dumps, loads

RATES = np.array([[-0.5, 0.4, 0.1], [0.3, -0.5, 0.2], [0.6, 0.1, -0.7]])
FATAL = np.array([[-0.5, 0.5, 0], [0, -0.5, 0.5], [0, 0, 0]])  # it has no basis of eigenvectors
SLOPES = np.array([[0, 0.5, -0.5], [0.2, 0, 0.4], [-0.3, 0.1, 0]])
START, MEANS = [0.5, 0.3, 0.2], np.array([0.0, 2.0, 4.0])
LEVELS = sw.Gaussian("diag", means=MEANS[:, None], covariances=np.ones((3, 1)))
CHAINS = {
    "plain": {"rates": RATES},
    "inputs": {"rates": RATES, "inputs": {"load": SLOPES}},
    "exact": {"rates": FATAL / 20, "exact": 2},
    "exact, inputs": {"rates": FATAL / 20, "exact": 2, "inputs": {"load": SLOPES}},
}


def model_of(kind, **options):
    return sw.HMM(emission=LEVELS, chain=sw.Continuous(**CHAINS[kind], start=START, time="t"), **options)


def visits(kind, rows, seed=0):
    """Simulated, with gaps from none to very long."""
    rng = np.random.default_rng(seed)
    gaps = rng.exponential(size=rows)
    gaps[[3, 5, -2]] = 0, 1e-9, 1e4
    frame = pl.DataFrame({"t": gaps.cumsum()} | ({"load": rng.normal(size=rows)} if "inputs" in kind else {}))
    return frame.with_columns(x=model_of(kind).sample(rows, seed, inputs=frame)[0][:, 0])


def matrix(kind, row, gap, timed=True):
    rates = np.maximum(CHAINS[kind]["rates"], 0) * np.exp(SLOPES * row.get("load", 0))
    rates -= np.diag(rates.sum(axis=1))
    found = expm(rates * gap)
    if "exact" in kind and timed:
        found[:2, 2] = found[:2] @ rates[:, 2]
    return found


def forward(kind, frame):
    rows, score, message = frame.to_dicts(), 0.0, np.array(START)
    for before, row in zip([None, *rows], rows, strict=False):
        message = message if before is None else message @ matrix(kind, before, row["t"] - before["t"])
        message = message * norm.pdf(row["x"], MEANS)
        score, message = score + np.log(message.sum()), message / message.sum()
    return score, message


@pytest.mark.parametrize("kind", CHAINS)
def test_the_likelihood_is_that_of_matrix_exponentials(kind):
    frame, model = visits(kind, 150), model_of(kind)
    assert model.score(frame) == pytest.approx(forward(kind, frame)[0], rel=1e-11)
    assert model.score(sw.Sequences(frame, time="t")) == model.score(frame)
    assert model.score([frame[:70], frame[70:]]) == pytest.approx(model.score(frame[:70]) + model.score(frame[70:]))


def best_path(frame):
    emitted, pointers = norm.logpdf(frame["x"].to_numpy()[:, None], MEANS), []
    scores = np.log(START) + emitted[0]
    for gap, row in zip(np.diff(frame["t"]), emitted[1:], strict=True):
        ways = scores[:, None] + np.log(expm(RATES * gap))
        scores = ways.max(axis=0) + row
        pointers.append(ways.argmax(axis=0))
    path = [scores.argmax()]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    return path[::-1]


@pytest.mark.parametrize("lengths", [[20_000], list(range(1, 70))], ids=["in chunks", "uneven sequences"])
def test_the_most_likely_path_is_that_of_a_plain_viterbi(lengths):
    frame = visits("plain", sum(lengths) + 6)[6:]  # with no gap of zero, all lanes backtrack at once
    parts = [frame[end - length : end] for length, end in zip(lengths, np.cumsum(lengths), strict=True)]
    found = model_of("plain").predict(parts)
    np.testing.assert_array_equal(np.concatenate(found), np.concatenate([best_path(part) for part in parts]))


def test_a_long_sequence_in_chunks_is_exact():
    frame, model = visits("plain", 6000), model_of("plain")
    assert model.score(frame) == pytest.approx(forward("plain", frame)[0], rel=1e-11)
    scaled = frame[6:]  # with no gap of zero, scaled arithmetic is safe; beside one, it is not used
    assert model.score(scaled) == pytest.approx(forward("plain", scaled)[0], rel=1e-11)
    np.testing.assert_allclose(model.predict_proba(scaled), model.predict_proba([scaled, frame[:6]])[0], atol=1e-10)
    sw.testing.check_chain(model.chain, rows=1500, inputs=scaled[:1500].drop("x"))


def test_rare_transitions_keep_their_digits():
    for gap in (1e-12, 1e-3, 1.0, 300.0):
        stays = np.exp(-gap / 2) * np.array([1, gap / 2])
        np.testing.assert_allclose(exponentials(FATAL[..., None] * gap)[0, :2, 0], stays, rtol=1e-11)
    known = sw.HMM(emission=LEVELS, chain=sw.Continuous(FATAL, start=[1, 0, 0], time=0))
    log_prob = known.decode(np.array([[0, np.nan], [1e-12, np.nan]]), [0, 2]).log_prob
    assert log_prob == pytest.approx(np.log(0.5e-12**2 / 2))
    np.testing.assert_allclose(exponentials(RATES[..., None] * 1e15)[..., 0], expm(RATES * 100), rtol=1e-12)


@pytest.mark.parametrize("kind", CHAINS)
def test_it_keeps_the_contract(kind):
    chain = sw.Continuous(**CHAINS[kind], start=[0.7, 0.3, 0], time="t")
    sw.testing.check_chain(chain, rows=300, inputs=visits(kind, 300).drop("x"))


@pytest.mark.parametrize("kind", CHAINS)
def test_probabilities_between_and_after_the_rows(kind):
    frame, model = visits(kind, 60)[:55], model_of(kind)
    rows, smoothed, filtered = frame.to_dicts(), model.predict_proba(frame), model.filter(frame)
    times, expected = (
        [rows[20]["t"], rows[-1]["t"] + 2],
        [smoothed[20], filtered[-1] @ matrix(kind, rows[-1], 2, False)],
    )
    for row in range(10, 54):
        gap = rows[row + 1]["t"] - rows[row]["t"]
        paths = np.einsum(
            "i,ij,jk->ijk", filtered[row], matrix(kind, rows[row], gap / 4, False), matrix(kind, rows[row], 0.75 * gap)
        )
        paths[:2, 2] *= "exact" not in kind
        expected.append((paths / paths.sum(axis=(0, 1))).sum(axis=0) @ smoothed[row + 1])
        times.append(rows[row]["t"] + gap / 4)
    view = model.view()
    np.testing.assert_allclose(probabilities_at(view.batch(frame), view.parameters, times), expected, atol=1e-10)
    future = pl.DataFrame({"t": [times[1], times[1] + 1], "load": [0.5, 0.0]})
    later = expected[1] @ matrix(kind, {"load": 0.5 * ("inputs" in kind)}, 1, False)
    np.testing.assert_allclose(model.forecast(frame, 2, inputs=future).probabilities, [expected[1], later], atol=1e-10)


def dated(frame):
    return frame.with_columns(
        t=datetime.datetime(2024, 1, 1) + pl.duration(microseconds=(pl.col("t") * 86_400e6).cast(int))
    )


@pytest.mark.parametrize("form", [lambda frame: frame, dated])
@pytest.mark.parametrize("kind", ["plain", "exact, inputs"])
def test_streams_take_the_time_from_their_rows(kind, form):
    frame = form(visits(kind, 40))
    model = model_of(kind, max_iter=0).fit(sw.Sequences(frame, time="t"))
    expected, stream, rows = model.filter(frame), model.stream(), frame.to_dicts()
    found = [stream.update(row) for row in rows[:20]]
    stream = loads(dumps(stream))
    with pytest.raises(sw.InputError, match="goes back"):
        stream.update(rows[0])
    np.testing.assert_allclose([*found, *stream.update_many(frame[20:]).probabilities], expected, atol=1e-10)
    fleet = model.stream(fleet=True)
    fleet.update(["a"] * 9 + ["b"] * 2, rows[:9] + rows[:2])
    np.testing.assert_allclose(fleet.update(["a", "b"], [rows[9], rows[2]]).probabilities, expected[[9, 2]], atol=1e-10)
    for method, field, answer in [
        ("smooth", "probabilities", model.predict_proba),
        ("viterbi", "states", model.predict),
    ]:
        delayed = model.stream(delay=40, method=method)
        for row in rows:
            delayed.update(row)
        np.testing.assert_allclose(getattr(delayed.flush(), field), answer(frame), atol=1e-10)


def test_the_gaps_of_a_file_are_neither_filled_nor_split(tmp_path):
    frame = pl.DataFrame(
        {"t": [*range(30), *range(33, 60), *range(100, 130)], "x": np.resize([0.1, 2.2, 3.9, 4.0], 87)}
    )
    frame.write_csv(tmp_path / "log.csv")
    data, model = sw.read(tmp_path / "log.csv", time="t"), model_of("plain")
    assert (len(data), data.n_rows) == (2, 90)
    assert model.score(data) == pytest.approx(forward("plain", frame)[0])
    np.testing.assert_allclose(model.predict_proba(data), model.predict_proba(frame))


def test_very_uneven_times_are_told_from_a_calendar():
    assert "Continuous" in uneven_times(sw.Sequences(visits("plain", 100), time="t"))
    weekdays = [day for day in range(100) if day % 7 < 5]
    assert uneven_times(sw.Sequences(pl.DataFrame({"t": weekdays, "x": weekdays}), time="t")) is None


def test_a_fit_recovers_the_rates_and_goes_on_online():
    frame = visits("plain", 3000).with_columns(t=pl.col("t") * 1000)
    frame = frame.with_columns(x=pl.col("x") + 5 * model_of("plain").sample(3000, 0, inputs=frame["t"] / 1000)[1])
    model = sw.HMM(3, chain=sw.Continuous()).fit(sw.Sequences(frame, time="t"))
    np.testing.assert_allclose(1000 * model.chain_.rates, RATES, atol=0.1)
    online = sw.HMM(3, chain=sw.Continuous()).fit(sw.Sequences(frame[:1000], time="t"))
    for begin in range(1000, 3000, 250):
        online.partial_fit(frame[begin : begin + 250], continues=True)
    np.testing.assert_allclose(online.chain_.rates, model.chain_.rates, atol=5e-5)


@pytest.mark.parametrize(
    ("chain", "data", "message"),
    [
        ({}, np.arange(9.0), "needs each row's time"),
        ({"time": 0}, np.array([[0, 1], [2, 1], [1, 3.0]]), "row 2 is earlier"),
        ({"time": 0}, np.array([[0, 1], [np.nan, 1], [1, 3.0]]), "row 1 has no time"),
        ({"time": 0, "rates": [[0.9, 0.1], [0.1, 0.9]]}, np.ones((9, 2)), "not probabilities"),
        ({"time": 0, "rates": [[0, 1], [1, 0]], "exact": 1}, np.ones((9, 2)), "must be absorbing"),
        ({"time": 0, "exact": "dead"}, np.ones((9, 2)), "by number"),
    ],
)
def test_what_cannot_work_is_refused(chain, data, message):
    with pytest.raises(sw.InputError, match=message):
        sw.HMM(2, chain=sw.Continuous(**chain)).fit(data)


@pytest.mark.parametrize("mistaken", [False, True])
def test_the_published_fits_to_heart_transplants(data_dir, mistaken):
    """Jackson's manual for the R package msm, on data from Papworth Hospital."""
    frame = pl.read_csv(data_dir / "analyses" / "cav.csv", columns=["PTNUM", "years", "state", "firstobs"])
    topology, confusion = np.array([[1, 1, 0, 1], [1, 1, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1]]), np.eye(4)
    published = {
        (1, 2): 0.12787,
        (2, 1): 0.22512,
        (2, 3): 0.34261,
        (3, 2): 0.13062,
        (1, 4): 0.0425,
        (2, 4): 0.04021,
        (3, 4): 0.30648,
    }
    deviance, interval = pytest.approx(3968.798, abs=1e-3), (0.11135, 0.14684)
    if mistaken:
        frame = frame.with_columns(pl.when(pl.col("firstobs") == 0).then("state"))
        topology, confusion[:3, :3] = np.triu(topology), [[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]]
        published = {(1, 2): 0.08963, (2, 3): 0.25864, (3, 4): 0.30758, (1, 4): 0.04136, (2, 4): 0.03331}
        deviance, interval = pytest.approx(3934, abs=0.5), (0.07576, 0.10604)
    data = sw.Sequences(frame, by="PTNUM", time="years", columns="state")
    emission = sw.Categorical(symbols=[1, 2, 3, 4], probabilities=confusion)
    model = sw.HMM(
        [1, 2, 3, 4], emission, start=[1, 0, 0, 0], topology=topology, chain=sw.Continuous(exact=3), prior=None
    )
    assert -2 * model.fit(data).score(data) == deviance
    for (source, target), rate in published.items():
        assert model.chain_.rates[source - 1, target - 1] == pytest.approx(rate, rel=2e-3)
    first = model.estimates(data).filter(pl.col("parameter") == "rates").row(0, named=True)
    assert (first["low"], first["high"]) == pytest.approx(interval, rel=1e-3)


@pytest.mark.parametrize("means", [[0, 4, 8, 12], [4, 0, 12, 8], [8, 0, 4, 12], [12, 0, 20, 8, 4, 16]])
def test_the_search_finds_which_state_is_next_to_which(means):
    k = len(means)
    rates, days = 0.1 * (np.eye(k, k=1) + np.eye(k, k=-1)), np.random.default_rng(0).exponential(1, 1500).cumsum()
    emission = sw.Gaussian("diag", means=np.c_[means], covariances=np.ones((k, 1)))
    truth = sw.HMM(emission=emission, chain=sw.Continuous(rates, start=[1 / k] * k))
    log = sw.Sequences(pl.DataFrame({"day": days, "x": truth.sample(1500, 0, inputs=days)[0][:, 0]}), time="day")
    model = sw.HMM(k, chain=sw.Continuous(), topology=rates + np.eye(k) > 0).fit(log)
    assert model.emission_.means.ravel().round().tolist() in (means, means[::-1])
