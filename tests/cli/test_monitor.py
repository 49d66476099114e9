from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw


@pytest.fixture(autouse=True)
def logs(run):
    rows = np.random.default_rng(0).normal(size=(800, 2))
    rows[700:, 1] += 6
    frame = pl.DataFrame(rows, ["heat", "flow"])
    frame[:600].write_csv("healthy.csv")
    frame[600:].select("flow", "heat").write_csv("today.csv")


def test_fit_then_check(run):
    assert "more healthy rows" in run("monitor fit healthy.csv -o m.json").err
    event = run("monitor check m.json today.csv --format csv").table().row(-1, named=True)
    assert 100 <= event["start"] < 110 and (event["end"], event["sensors"]) == (200, "flow")
    rows = run("monitor check m.json today.csv --per row --format csv").table()
    assert rows["score"].to_numpy() == pytest.approx(sw.load("m.json").assess(sw.read("today.csv"))["score"].to_numpy())
    assert "flow" in run("monitor check m.json today.csv --report page.html").out
    assert "still on at the end" in Path("page.html").read_text()


@pytest.mark.parametrize("fleet", [False, True])
def test_watch_agrees_with_check(run, fleet):
    run("monitor fit healthy.csv -o m.json")
    frame, command = pl.read_csv("today.csv"), "watch m.json --checkpoint kept.json" + " --by unit" * fleet
    fed = frame.with_columns(unit=7) if fleet else frame
    lines = [line for part in (fed[:110], fed[110:]) for line in run(command, stdin=part.write_csv()).lines()]
    assert [line["score"] for line in lines] == pytest.approx(sw.load("m.json").assess(frame)["score"].to_list())
    assert lines[-1]["sensor"] == "flow"


def test_a_log_without_alarms(run):
    run("monitor fit healthy.csv -o m.json")
    pl.read_csv("today.csv")[:15].write_csv("quiet.csv")
    outcome = run("monitor check m.json quiet.csv")
    assert outcome.status == 0 and "0 alarm(s)" in outcome.err


def test_limits_and_a_model_of_states(run):
    assert run("monitor fit healthy.csv -o m.json --limit heat=:1.5 --states 2 --likelihood viterbi").status == 0
    rows = run("monitor check m.json today.csv --per row --format csv").table()
    assert rows.filter(pl.read_csv("today.csv")["heat"] > 1.5)["alarm"].all()


def test_an_accepted_log_raises_no_alarm(run):
    run("monitor fit healthy.csv -o m.json")
    pl.read_csv("today.csv")[100:].write_csv("new.csv")
    assert "in 2 regimes" in run("monitor accept m.json new.csv -o m.json").err
    assert "0 alarm(s)" in run("monitor check m.json today.csv").err


@pytest.mark.parametrize("options", ["", "--states 1"])
def test_context_is_not_watched(run, options):
    assert "given 'flow'" in run("monitor fit healthy.csv -o m.json --context flow --on-delay 5", options).err
    assert (
        run("monitor check m.json today.csv --per row --format csv")
        .table()["sensor"]
        .drop_nulls()
        .is_in(["heat"])
        .all()
    )
    assert sw.load("m.json").on_delay == 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--limit heat=80", "heat=10:80"), ("--limit cold=1:2", "'cold'"), ("--false-alarm-rate 5", "between")],
)
def test_refusals(run, options, cause):
    assert cause in run("monitor fit healthy.csv -o m.json", options).refusal()
