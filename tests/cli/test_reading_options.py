"""Commands read data as the model's own was read, and live rows meet gaps in time as files do."""

import errno
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.io import live

FIT = "--states 2 --lags 0 --starts 1 --max-iter 3 -o model.json"


def noisy(rows):
    return np.random.default_rng(0).normal(np.arange(rows) // 25 % 2, 1).round(3)


@pytest.fixture
def fleet(run):
    """Rows of two pumps in turn, newest first, under names that give nothing away."""
    frame = pl.DataFrame({"pump": ["a", "b"] * 100, "when": np.arange(200) // 2, "x": noisy(200)})
    frame = frame.with_columns(x=pl.when(pl.col("when") == 7).then(-999).otherwise("x"))
    frame.reverse().write_csv("fleet.csv")
    assert run("fit fleet.csv --by pump --time when --missing -999", FIT).status == 0
    return frame


def clean(frame):
    return sw.Sequences(frame.with_columns(pl.col("x").replace(-999, None)), by="pump", time="when")


def test_flags_of_the_fit_need_not_be_repeated(run, fleet):
    (found,) = run("score model.json fleet.csv --format json").json()
    assert (found["sequences"], found["log_likelihood"]) == (
        2,
        pytest.approx(sw.load("model.json").score(clean(fleet))),
    )
    assert run("score model.json fleet.csv --format json", ["--by", ""]).json()[0]["sequences"] == 1


def test_one_machine_needs_no_key(run, fleet):
    fleet.filter(pump="a").drop("pump").write_csv("one.csv")
    outcome = run("score model.json one.csv --format json")
    assert outcome.json()[0]["sequences"] == 1 and "divided by 'pump'" in outcome.err


@pytest.mark.parametrize("spell", [pl.DataFrame.write_csv, pl.DataFrame.write_ndjson])
def test_watch_follows_the_fleet_of_the_fit(run, fleet, spell):
    parts = (run("watch model.json --checkpoint state.json", stdin=spell(part)) for part in (fleet[:50], fleet[50:]))
    scores = [line["log_likelihood"] for part in parts for line in part.lines()]
    np.testing.assert_allclose(scores, sw.load("model.json").score_samples(clean(fleet)), atol=1e-9)


def test_a_table_without_a_header_must_keep_its_width(run):
    np.savetxt("three.txt", noisy(300).reshape(-1, 3))
    np.savetxt("four.txt", noisy(400).reshape(-1, 4))
    run("fit three.txt", FIT)
    assert "had 3" in run("score model.json four.txt").refusal()
    assert "had 3" in run("watch model.json", stdin=Path("four.txt").read_text()).refusal()
    assert run("score model.json four.txt --columns 2,3,4").status == 0


@pytest.mark.parametrize("by", [[], ["--by", "pump"]])
@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%H:%M:%S", "%s"]
)
def test_watch_meets_gaps_as_a_file_does(run, spelling, by, monkeypatch):
    monkeypatch.setattr(live, "_BYTES_AT_ONCE", 1001)
    minutes = np.delete(np.arange(200), [3, 40, 41, 42, *range(100, 130)]).tolist()
    times = pl.Series([datetime(2024, 1, 31, 23) + timedelta(minutes=minute) for minute in minutes])
    frame = pl.DataFrame({"time": times.dt.to_string(spelling), "x": noisy(len(times)), "pump": "a"})
    frame.write_csv("log.csv")
    run("fit log.csv", by, FIT)
    assert sw.read("log.csv").lengths.tolist() == [100, 70]
    for flags in ("", "--no-gaps", "--max-gap 2"):
        expected = run("score model.json log.csv --per row --format csv", flags).table()["log_likelihood"]
        Path("state.json").unlink(missing_ok=True)
        halves = frame[:39].write_csv(), frame[39:].write_csv()
        parts = [run("watch model.json --checkpoint state.json", flags, stdin=half) for half in halves]
        np.testing.assert_allclose([line["log_likelihood"] for part in parts for line in part.lines()], expected)


@pytest.mark.parametrize(("spelling", "seconds"), [("%Y%m%d", 86_400), ("%Y%m%d%H%M", 600), ("%Y%m%d%H%M%S", 5)])
def test_live_dates_in_digits_have_no_gap_where_a_field_turns_over(run, spelling, seconds):
    times = [datetime(2024, 1, 1) + timedelta(seconds=seconds * row) for row in range(100)]
    pl.DataFrame({"date": [f"{time:{spelling}}" for time in times], "x": noisy(100)}).write_csv("log.csv")
    assert run(f"fit log.csv {FIT}").status == 0
    lines = run("watch model.json", stdin=Path("log.csv").read_text()).lines()
    expected = sw.load("model.json").score_samples(noisy(100))
    np.testing.assert_allclose([line["log_likelihood"] for line in lines], expected)


@pytest.mark.parametrize("keys", [("1.1", "1.10"), ("89445000000000000011", "89445000000000000012")])
def test_a_remembered_key_keeps_apart_what_one_float_would_join(run, keys):
    pl.DataFrame({"part": np.repeat(keys, 50), "x": noisy(100)}).write_csv("log.csv")
    assert run(f"fit log.csv --by part {FIT}").status == 0
    assert [row["sequence"] for row in run("score model.json log.csv --per sequence --format json").json()] == [*keys]
    assert keys[1] in run("decode model.json log.csv --segments").out


@pytest.mark.parametrize("kind", ["Monitor", "Prognoser"])
def test_watch_refuses_a_model_that_was_never_fitted(run, kind):
    getattr(sw, kind)().save("model.json")
    assert "before it was fitted" in run("watch model.json", stdin="1.5\n").refusal()


@pytest.mark.parametrize(("file", "status"), [(None, 0), ("a?.csv", 2)])
def test_on_windows_a_closed_pipe_is_an_invalid_argument(run, monkeypatch, file, status):
    def dispatch(arguments):
        raise OSError(errno.EINVAL, "Invalid argument", file)

    monkeypatch.setattr("statewise.cli.app.dispatch", dispatch)
    monkeypatch.setattr("sys.platform", "win32")
    assert run("sample m.json").status == status


def test_a_model_remembers_the_order_of_its_dates(run):
    stamps = pl.datetime_range(pl.datetime(2025, 3, 3), pl.datetime(2025, 3, 7), "1h", eager=True)
    log = pl.DataFrame({"time": stamps.dt.strftime("%y-%m-%d %H:%M"), "x": [row * 7 % 5 + 0.5 for row in range(97)]})
    log.write_csv("log.csv")
    log[:20].write_csv("day.csv")
    assert "--time-format" in run("fit day.csv --states 1 -o m.json").refusal()
    assert run("fit log.csv --states 1 -o m.json").status == 0
    assert "2025-03-03" in run("decode m.json day.csv --format csv").out
