"""Continuous time, inputs and predictors, from the fit to every command that takes the model."""

import numpy as np
import polars as pl
import pytest

import statewise as sw


@pytest.fixture
def visits(tmp_path):
    """Forty units. `x` shows the state beyond doubt, `group` sets most starts, and `y` follows `load` in state 1."""
    rng = np.random.default_rng(0)
    group = np.arange(40) % 2
    first = np.where(np.arange(40) < 8, 1 - group, group)
    path = (np.column_stack([first, rng.random((40, 9)) < 0.25]).cumsum(axis=1) % 2).ravel()
    load = rng.normal(size=400)
    frame = pl.DataFrame(
        {
            "unit": np.repeat(range(40), 10),
            "time": (rng.exponential(size=(40, 10)) + 0.01).cumsum(axis=1).ravel(),
            "group": np.repeat(group, 10),
            "load": load,
            "x": 30 * path + rng.normal(size=400),
            "y": path * (30 + 2 * load) + rng.normal(size=400),
            "truth": path,
        }
    )
    frame.write_csv(tmp_path / "visits.csv")
    return frame


@pytest.mark.parametrize(
    ("options", "needs"),
    [
        ("--columns x --continuous", "times"),
        ("--columns x --continuous --inputs load", "times and inputs"),
        ("--columns x --inputs load", "inputs"),
        ("--columns x --start-inputs group", "inputs"),
        ("--columns y --predictors load", "predictors"),
    ],
)
def test_every_command_answers_or_says_what_it_lacks(run, visits, tmp_path, options, needs):
    fitted = run("fit visits.csv --states 2 --starts 2 -o m.json", options)
    assert fitted.status == 0
    assert ("counts as one step" in fitted.err) == ("--continuous" not in options)
    assert ("centre of the inputs" in fitted.out) == ("--continuous --inputs" in options)
    decoded = run("decode m.json visits.csv --format csv").table()["state"]
    assert decoded.to_list() in (visits["truth"].to_list(), (1 - visits["truth"]).to_list())
    assert [line["state"] for line in run("watch m.json", stdin=visits.write_csv()).lines()] == decoded.to_list()
    assert run("score m.json visits.csv --format csv").table()["rows"].item() == 400
    assert run("show m.json visits.csv --estimates --format csv").table()["error"].drop_nulls().min() > 0
    assert f"needs the {needs} of the rows to come" in run("sample m.json").refusal()
    ahead = run("forecast m.json visits.csv --steps 2 --format csv")
    if "--start-inputs" in options:
        assert ahead.table().height == 80
    else:
        assert f"needs the {needs} of the rows to come" in ahead.refusal()
    one = visits.filter(pl.col(visits.columns[0]) == visits[0, 0])
    one.head(6).write_csv("past.csv")
    (plan := one.tail(4).drop("x", "y", "truth")).write_csv("plan.csv")
    model = sw.load("m.json")
    drawn = run("sample m.json --given plan.csv --format csv").table()
    assert drawn["state"].to_list() == model.sample(4, 0, inputs=plan)[1].tolist()
    if "--start-inputs" not in options:
        ahead = run("forecast m.json past.csv --given plan.csv --format csv").table()
        expected = model.forecast(one.head(6), 4, inputs=plan).mean[:, 0]
        assert ahead[ahead.columns[-1].removesuffix("_high")].to_numpy() == pytest.approx(expected)


def test_start_inputs_give_each_groups_share_of_first_states(run, visits):
    run("fit visits.csv --columns x --labels truth --start-inputs group -o m.json")
    blank = [pl.DataFrame({"x": [np.nan], "group": [group]}) for group in (0, 1)]
    assert [each[0, 1] for each in sw.load("m.json").predict_proba(blank)] == pytest.approx([0.2, 0.8], abs=0.04)


def test_predictors_give_least_squares_in_each_state(run, visits):
    run("fit visits.csv --columns y --labels truth --predictors load -o m.json")
    found = sw.load("m.json").summary().coefficients.filter(pl.col("term").str.contains("load"))["estimate"]
    own = [visits.filter(truth=state) for state in (0, 1)]
    assert found.to_list() == pytest.approx([np.polyfit(each["load"], each["y"], 1)[0] for each in own], abs=0.02)


def test_an_exact_failure_has_the_rate_of_failures_over_time_at_risk(run, tmp_path):
    lives = np.random.default_rng(0).exponential(5, 200)
    rows = [row for unit, life in enumerate(lives) for row in [(unit, 0.0, "ok", 0.1), (unit, life, "dead", 9.0)]]
    frame = pl.DataFrame(rows, schema=["unit", "time", "status", "x"], orient="row")
    frame.with_columns(pl.col("x") + np.random.default_rng(1).normal(size=400)).write_csv(tmp_path / "lives.csv")
    assert not run("fit lives.csv --states ok,dead --labels status --continuous --exact dead -o m.json").status
    assert sw.load("m.json").chain_.rates[0, 1] == pytest.approx(1 / lives.mean(), rel=0.02)
    assert "--exact needs --continuous" in run("fit lives.csv --states 2 --exact 1 -o m.json").refusal()


def test_a_saved_segmenter_gives_the_errors_of_its_means(run, tmp_path):
    x = np.repeat([0.0, 20, 0, 20], 100) + np.random.default_rng(0).normal(size=400)
    pl.DataFrame({"x": x}).write_csv(tmp_path / "x.csv")
    run("segment x.csv --save m.json")
    means = run("show m.json x.csv --estimates --format csv").table().filter(parameter="means").sort("estimate")
    assert means["error"].to_list() == pytest.approx([own.std() / 200**0.5 for own in (x[x < 10], x[x > 10])], rel=0.05)


@pytest.mark.parametrize(
    ("options", "heading"), [("gibbs --states 2", "Posterior, with 90% intervals"), ("hdp", "How many states")]
)
def test_the_page_keeps_the_posterior(run, visits, tmp_path, options, heading):
    assert not run("segment visits.csv --columns x --lags 0 --draws 20 --report p.html --method", options).status
    assert heading in (tmp_path / "p.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "clock"),
    [
        ("--continuous --inputs kind", pl.col("time")),
        ("--continuous", pl.from_epoch((1.7e9 + 3600 * pl.col("time")).cast(int))),
        ("--continuous", (1.7e9 + 3600 * pl.col("time")).cast(int)),
        ("--inputs load,kind --start-inputs kind --no-gaps", pl.col("time")),
        ("--inputs kind --durations poisson --no-gaps", pl.col("time")),
    ],
    ids=["numbers", "dates", "epoch", "words", "durations"],
)
def test_live_rows_add_up_to_the_files_score(run, visits, tmp_path, options, clock):
    kind = pl.col("group").replace_strict({0: "old", 1: "new"})
    visits.with_columns(time=clock, kind=kind).write_csv(path := tmp_path / "visits.csv")
    assert not run("fit visits.csv --columns x --states 2 --starts 1 --max-iter 5 -o m.json", options).status
    whole = run("score m.json visits.csv --format csv").table()["log_likelihood"].item()
    *lines, bad = run("watch m.json", stdin=path.read_text() + "39,oops\n").lines()
    assert sum(line["log_likelihood"] for line in lines) == pytest.approx(whole, abs=1e-4)
    assert "error" in bad
