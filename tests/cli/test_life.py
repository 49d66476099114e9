from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw

UNITS = "--by unit --time cycle"


@pytest.fixture
def histories(run):
    rng, frames = np.random.default_rng(0), []
    for unit, rows in enumerate([40, 52, 47, 61, 44, 55], 1):
        sensors = np.outer(np.linspace(0, 1, rows), [9, -6]) + rng.normal(size=(rows, 2))
        frames.append(pl.DataFrame(sensors, ["heat", "flow"]).with_columns(unit=unit, cycle=pl.int_range(1, rows + 1)))
    frame = pl.concat(frames)
    frame.write_csv("histories.csv")
    frame.filter(pl.col("cycle") <= 38).write_csv("fleet.csv")
    return frame


def test_the_commands_give_what_the_library_does(run, histories):
    assert "6 failures" in run("life fit histories.csv --horizon 30 -o life.json", UNITS).err
    model = sw.Prognoser(30).fit(sw.Sequences(histories, by="unit", time="cycle"))
    expected = model.predict(sw.read("fleet.csv", by="unit", time="cycle"))
    table = run("life predict life.json fleet.csv --within 5,20 --quantiles 0.5 --format csv", UNITS).table()
    np.testing.assert_allclose(table["remaining"], expected, atol=1e-3)
    assert (table["fails_within_5"] < table["fails_within_20"]).all() and "quantile_0.5" in table.columns
    assert run("life predict life.json fleet.csv --per row --format csv", UNITS).table().height == 6 * 38
    advice = "life predict life.json fleet.csv --service-cost 1 --failure-cost 10 --lead-time 2"
    table = run(advice, "--format csv", UNITS).table()
    assert table["rank"].to_list() == [1, 2, 3, 4, 5, 6] and table.row(0, named=True)["sequence"] == 1
    assert table["book_now"][0] and "service_in" in run(advice, UNITS).out


def test_running_units_are_named_or_marked(run, histories):
    histories.with_columns(going=pl.col("unit").is_in([2, 4]).cast(int)).write_csv("marked.csv")
    assert "4 failures and 2 running" in run("life fit histories.csv --running 2,4 -o named.json", UNITS).err
    run("life fit marked.csv --censored going -o marked.json", UNITS)
    assert Path("marked.json").read_bytes() == Path("named.json").read_bytes()


def test_the_time_column_of_the_fit_gives_ages_unasked(run, histories):
    run("life fit histories.csv -o life.json", UNITS)
    histories.filter(pl.col("cycle").is_between(15, 30)).write_csv("recent.csv")
    outcome = run("life predict life.json recent.csv --by unit --format csv")
    assert outcome.table()["age"].to_list() == [30] * 6 and "6 unit(s) are not new" in outcome.err


def test_an_outage_is_not_taken_for_a_failure(run, histories):
    late = pl.col("cycle") + 5000 * ((pl.col("unit") == 3) & (pl.col("cycle") > 20))
    histories.with_columns(late).write_csv("outage.csv")
    assert "cuts '3' in two" in run("life fit outage.csv -o life.json", UNITS).refusal()


def test_bad_input_gets_one_message(run, histories, two_levels):
    run("life fit histories.csv -o life.json", UNITS)
    histories.drop("flow").write_csv("narrow.csv")
    sw.Prognoser().save("unfitted.json")
    for command, cause in [
        ("life fit histories.csv --running 9 -o other.json", "no unit '9'"),
        ("life fit histories.csv --running 1,2,3,4 -o other.json", "needs 3 units"),
        ("life fit histories.csv -o histories.csv", "write somewhere else"),
        ("life predict life.json narrow.csv", "'flow'"),
        ("life predict life.json fleet.csv --service-cost 1", "both"),
        ("life predict life.json fleet.csv --within soon", "within"),
        ("life predict unfitted.json fleet.csv", "before it was fitted"),
    ]:
        assert cause in run(command, UNITS).refusal()
    assert "needs Prognoser" in run("life predict", two_levels, "fleet.csv").refusal()
    assert not Path("other.json").exists()


def test_watch_follows_a_fleet(run, histories):
    run("life fit histories.csv -o life.json")
    lines = run("watch life.json --by unit", stdin=Path("fleet.csv").read_text()).lines()
    expected = sw.load("life.json").predict(sw.read("fleet.csv"))
    assert [line["remaining"] for line in lines[37::38]] == pytest.approx(expected)


def test_repairs_and_restarts_end_a_life_in_files_and_live(run, histories):
    machines = histories.with_columns(unit=(pl.col("unit") + 1) // 2, replaced=pl.col("cycle") == 1)
    machines.drop("replaced").write_csv("restarts.csv")
    marks = pl.when("replaced").then(pl.lit("yes")).otherwise(pl.lit("no"))
    machines.with_columns(cycle=pl.int_range(1, pl.len() + 1).over("unit"), replaced=marks).write_csv("marked.csv")
    for name, learned in [("restarts.csv", "6 failures"), ("marked.csv", "3 failures and 3 running")]:
        assert learned in run("life fit", name, "-o life.json", UNITS).err
        table = run("life predict life.json --per row --format csv", name).table()
        lines = run("watch life.json", stdin=Path(name).read_text()).lines()
        assert [line["age"] for line in lines] == table["age"].to_list() == histories["cycle"].to_list()
        assert [line["remaining"] for line in lines] == pytest.approx(table["remaining"].to_list(), abs=1e-3)
        assert run("life predict life.json --format csv", name).table()["age"].to_list() == [52, 61, 55]
    assert run("life predict life.json fleet.csv --format csv").table().height == 6


def test_a_limit_replaces_failures(run, histories):
    outcome = run("life fit fleet.csv --fails-at heat=20 -o life.json")
    assert "0 failures" in outcome.err and "age alone" in outcome.out
    assert sw.load("life.json").fails_at == {"heat": 20}
    assert "capacity=1.4" in run("life fit fleet.csv --fails-at heat -o life.json").refusal()


def test_folders_of_snapshots_become_histories(run):
    rng = np.random.default_rng(0)
    for unit, count in [("a", 11), ("b", 6), ("c", 8)]:
        Path(unit).mkdir()
        for number in range(count):
            clock = np.c_[np.full(256, number), (900 + np.arange(256)) % 1000]
            np.savetxt(f"{unit}/acc_{number}.csv", np.c_[clock, np.e**number * rng.normal(size=256)], delimiter=",")
    assert "life features" in run("life fit a b c -o life.json").refusal()
    assert "column(s) '3' of 25" in run("life features a b c -o histories.csv").err
    table = pl.read_csv("histories.csv")
    np.testing.assert_allclose(table["3_log_rms"], table["cycle"] - 1, atol=0.2)
    assert "3 failures" in run("life fit histories.csv -o life.json").err


def test_a_dated_log_is_asked_and_answered_in_its_own_time(run, histories):
    histories.with_columns(cycle=pl.datetime(2030, 1, 1) + pl.duration(hours="cycle")).write_csv("dated.csv")
    run("life fit dated.csv -o life.json", UNITS)
    advice = "life predict life.json dated.csv --service-cost 1 --failure-cost 10 --format csv"
    in_rows = run(advice, "--within 24 --lead-time 2")
    assert run(advice, "--within 1d --lead-time 2h").out == in_rows.out and "remaining_time" in in_rows.out
    lines = run("watch life.json", stdin=Path("dated.csv").read_text()).lines()
    assert lines[0]["high_time"].startswith("P")  # an ISO 8601 duration
