from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw


@pytest.fixture(autouse=True)
def recordings(run):
    rng = np.random.default_rng(0)
    for name, level in {"normal": 20, "leak": 17, "clog": 23, "today": 23, "odd": 60}.items():
        pl.DataFrame(rng.normal(size=(150, 2)) + level, ["heat", "flow"]).write_csv(f"{name}.csv")


def test_add_then_run(run):
    assert run("diagnose add lib.json leak.csv --fault leak --healthy normal.csv").status == 0
    assert "2 fault(s) of process data" in run("diagnose add lib.json clog.csv --fault clog").err
    table = run("diagnose run lib.json today.csv odd.csv --format csv --report page.html").table()
    assert "no known fault" in Path("page.html").read_text()
    assert table.filter(rank=1)["answer"].to_list() == ["clog", "unknown"]
    windows = run("diagnose run lib.json today.csv --per window --top 1 --format csv").table()
    assert len(windows) == 150 // sw.load("lib.json").window_ and set(windows["fault"]) == {"clog"}


def test_a_column_of_faults(run):
    parts = [
        pl.read_csv(f"{name}.csv").with_columns(run=code, fault=code) for code, name in enumerate(["leak", "clog"])
    ]
    pl.concat(parts).write_csv("runs.csv")
    assert run("diagnose add lib.json runs.csv --by run --labels fault").status == 0
    assert run("diagnose add lib.json today.csv --fault 1 --retune").status == 0
    assert sw.load("lib.json").classes_.tolist() == ["0", "1"]


def test_another_file_is_never_overwritten(run):
    before = Path("odd.csv").read_bytes()
    assert "odd.csv" in run("diagnose add odd.csv leak.csv --fault leak").refusal()
    assert "--fault" in run("diagnose add lib.json leak.csv").refusal()
    assert Path("odd.csv").read_bytes() == before
