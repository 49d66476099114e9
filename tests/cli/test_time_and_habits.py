"""Commands read data as the model's own was read, and live rows meet gaps in time as files do."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.cli.live import arrivals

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
    monkeypatch.setattr(arrivals, "_BYTES_AT_ONCE", 1001)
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
