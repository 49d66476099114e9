"""A scan follows time as `read` does."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import statewise as sw
from statewise.cli.rows import real_lengths, row_places
from statewise.io import sampling
from statewise.out_of_core import layout, passes

ROWS = 3000
N = pl.col("n")  # each row's place on an even grid
NOISE = pl.col("noise")  # from 0 to 1
MOMENT = datetime(2024, 1, 30) + pl.duration(minutes=10 * N)
CLOCKS = {
    "counts": N.cast(pl.UInt32),
    "seconds": N / 10,
    "jitter": N + NOISE / 5,
    "nanoseconds": (10**18 + N * 10**9 + (NOISE * 2e8).cast(pl.Int64)).cast(pl.Datetime("ns", "Europe/Oslo")),
    "text": MOMENT.dt.strftime("%d/%m/%Y %H:%M"),
    "days": (date(2000, 1, 1) + pl.duration(days=N)).cast(pl.Date),
    "working days": (date(2000, 1, 3) + pl.duration(days=N // 5 * 7 + N % 5)).cast(pl.Date),
    "time of day": (N * 10**9).cast(pl.Time),
    "spreadsheet": 45_000 + N / 144,
    "seconds that pass for dates in places": 19_990 + N / 24,
    "coarse": N // 3,
    "uneven": (NOISE**-1.5).cum_sum(),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(layout, "_ROWS_BETWEEN_MARKS", 50)
    monkeypatch.setattr(sampling, "_MOST_BINS", 300)
    monkeypatch.setattr(passes, "BURN_IN", 30)


@pytest.fixture(scope="module")
def log(frame):
    """Outages of 1 to 24 rows. The clock runs on from unit to unit."""
    rng = np.random.default_rng(1)
    steps = np.where(rng.random(ROWS) < 0.02, rng.integers(2, 26, ROWS), 1)
    steps[[40, 41]] = 3  # at the first rows of units, where there is nothing to fill
    return frame[:ROWS].with_columns(n=np.cumsum(steps), noise=rng.random(ROWS))


def opened(table, path, piece_rows=150, **options):
    table.write_parquet(path / "log.parquet")
    options = {"by": "unit", "time": "t", "columns": ["x", "y"], **options}
    return sw.scan(path / "log.parquet", piece_rows=piece_rows, **options), sw.read(path / "log.parquet", **options)


def assert_same_answers(model, scan, data):
    assert (scan.lengths.tolist(), scan.time_step) == (real_lengths(data).tolist(), data.time_step)
    np.testing.assert_allclose(model.score_sequences(scan), model.score_sequences(data), rtol=1e-11)
    assert_frame_equal(pl.concat(model.predict(scan)), row_places(data).with_columns(state=model.predict(data)))
    chances = pl.concat(model.predict_proba(scan)).select("^p_.*$").to_numpy()
    np.testing.assert_allclose(chances, model.predict_proba(data), rtol=0, atol=1e-9)
    assert_frame_equal(pl.concat(model.segments(scan)), model.segments(data), rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize("clock", CLOCKS)
def test_every_kind_of_clock(truth, log, tmp_path, clock):
    scan, data = opened(log.with_columns(t=CLOCKS[clock]), tmp_path, 400)
    assert (data.n_rows > ROWS) == (clock not in ("working days", "coarse", "uneven"))
    assert_same_answers(truth, scan, data)


@pytest.mark.parametrize("options", [{"by": ()}, {"max_gap": 0}, {"gaps": False}, {"piece_rows": 7}], ids=str)
def test_options(truth, log, tmp_path, options):
    assert_same_answers(truth, *opened(log[:400].with_columns(t=N), tmp_path, **options))


@pytest.mark.parametrize("rows", [1, 2])
def test_next_to_no_rows(truth, log, tmp_path, rows):
    assert_same_answers(truth, *opened(log[:rows].with_columns(t=N), tmp_path))


@pytest.mark.parametrize(
    "arguments", [{}, {"emission": sw.Autoregressive(2)}, {"prepare": "difference"}, {"inputs": "y"}], ids=str
)
def test_fitting(log, tmp_path, assert_same_fit, arguments):
    scan, data = opened(log.with_columns(pl.when(N % 9 == 0).then("state"), t=N), tmp_path, 900, labels="state")
    model, expected = (sw.HMM(3, n_init=1, max_iter=3, **arguments).fit(each, "state") for each in (scan, data))
    assert_same_fit(model, expected)
    assert_same_answers(model, scan, data)


def test_a_gap_longer_than_a_piece_is_never_held_whole(truth, log, tmp_path):
    scan, data = opened(log[50:150].with_columns(t=N + 5000 * (N.median() < N)), tmp_path, 500, max_gap=10_000)
    assert_same_answers(truth, scan, data)
    assert max(held.load().data.n_rows for held in scan._source(truth, None)[0].lazy) <= 500 + 2 * passes.BURN_IN


@pytest.mark.parametrize("joined", [False, True])
def test_files_that_store_time_in_different_units(truth, log, tmp_path, joined):
    table, folder = log.with_columns(t=MOMENT), tmp_path / "parts"
    folder.mkdir()
    for number, part in enumerate(table.iter_slices(700)):
        part.cast({"t": pl.Datetime("ms" if number % 2 else "us")}).write_parquet(folder / f"{number}.parquet")
    scan = sw.scan(folder, "unit", ["x", "y"], time="t", joined=joined, piece_rows=300)
    data = opened(table, tmp_path)[1] if joined else sw.read(folder, "unit", "t", ["x", "y"])
    np.testing.assert_allclose(truth.score_sequences(scan), truth.score_sequences(data), rtol=1e-11)


def test_refusals_name_rows_as_they_are_stored(truth, log, tmp_path):
    table = log.with_columns(t=N)
    scan = opened(table, tmp_path)[0]
    table.with_columns(table["x"].clone().scatter(2345, np.inf)).write_parquet(tmp_path / "log.parquet")
    for call in (truth.score, sw.HMM(2).fit):
        with pytest.raises(sw.InputError, match=r"row 2345 of .*column 'x'"):
            call(scan)
    table.with_columns(t=2 * N).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(sw.InputError, match="has changed"):
        truth.score(scan)
