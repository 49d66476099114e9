"""`--report` on the command line."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from statewise.cli import main

PUMP = Path(__file__).parents[2] / "examples" / "pump.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PUMP, "pump.csv")


@pytest.fixture
def report_of(visit):
    def run(command):
        assert main([*command.split(), "--report", "page.html"]) == 0
        return visit(Path("page.html"))

    return run


def test_segment(report_of):
    stays = pl.read_csv(PUMP)["regime"].rle().len()
    tab = report_of("segment pump.csv --states 4")
    assert tab.inner_text("h1") == f"4 states and {stays} segments in 960 rows"
    assert tab.locator("h2").all_inner_texts()[:3] == ["Timeline", "What to doubt", "States"]


def test_segment_of_windows_and_of_a_file_with_gaps(report_of):
    pl.read_csv(PUMP).filter(pl.int_range(pl.len()) % 50 != 7).write_csv("gaps.csv")
    assert main(["segment", "pump.csv", "--states", "2", "--prepare", "windows:10", "--report", "windows.html"]) == 0
    assert "in 960 rows of 96 sequences</h1>" in Path("windows.html").read_text(encoding="utf-8")
    assert report_of("segment gaps.csv --states 4").inner_text("h1").endswith("in 940 rows")


def test_select(report_of):
    tab = report_of("select pump.csv --states 3-5 --lags 0")
    assert tab.inner_text("h1") == "The best of 3 candidates is 4 states with no lags"
    assert tab.evaluate("document.images[0].naturalWidth") > 0


def test_evaluate(report_of):
    pl.DataFrame({"truth": [*"aaaabbbb", None, "b"], "guess": [*"aaaaabbbbc"]}).write_csv("results.csv")
    tab = report_of("evaluate results.csv --labels truth --predicted guess --step 0.5")
    assert tab.inner_text("h1") == "Right on 78% of 9 labelled rows"
    assert "Of 1 true switch, it found 1, on average 0.5 seconds off." in tab.inner_text("#finding")
    errors = tab.evaluate(
        "[...Array(10).keys()].map((row) => document.getElementById('timeline').timeline.describe(row)[3])"
    )
    assert [row for row, line in enumerate(errors) if "wrong" in line] == [4, 9]


def test_life(report_of):
    rng = np.random.default_rng(0)

    def unit(name, life, seen):
        cycle = np.arange(1, seen + 1)
        return pl.DataFrame({"unit": name, "cycle": cycle, "heat": 20 * (cycle / life) ** 3 + rng.normal(size=seen)})

    pl.concat(unit(f"u{life}", life, life) for life in range(80, 128, 4)).write_csv("past.csv")
    pl.concat([unit("young", 100, 30), unit("<i>$old$", 100, 95).filter(pl.col("cycle") != 9)]).write_csv("fleet.csv")
    assert main(["life", "fit", "past.csv", "--by", "unit", "--time", "cycle", "-o", "life.json"]) == 0
    tab = report_of("life predict life.json fleet.csv --by unit --time cycle --per row")
    assert tab.inner_text("h1").startswith("Unit “<i>$old$” has about")
    assert "only 12 failures" in tab.inner_text("#doubts")
    assert tab.evaluate("document.images[0].naturalWidth") > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("pump.csv --report pump.csv", "is also read"),
        ("pump.csv --report link.html", "is also read"),
        ("pump.csv --report other.csv", "ends in .html"),
        ("pump.csv --report page.html --save page.html", "cannot hold both"),
        ("pump.csv --report nowhere/page.html", "folder does not exist"),
    ],
)
def test_a_report_replaces_no_other_file(arguments, cause, capsys):
    Path("link.html").symlink_to("pump.csv")
    assert main(["segment", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert Path("pump.csv").read_bytes() == PUMP.read_bytes()
    assert sorted(path.name for path in Path().iterdir()) == ["link.html", "pump.csv"]
