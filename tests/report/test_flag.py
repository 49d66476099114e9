"""`--report` on the command line."""

import shutil
import subprocess
import sys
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
    report = report_of("segment pump.csv --states 4")
    assert report.text("h1") == f"4 states and {stays} segments in 960 rows"
    assert len(report.download("Segments")) == stays


def test_rows_are_counted_as_in_the_file(report_of):
    pl.read_csv(PUMP).filter(pl.int_range(pl.len()) % 50 != 7).write_csv("gaps.csv")
    assert report_of("segment pump.csv --states 2 --prepare windows:10").text("h1").endswith("in 960 rows")
    report = report_of("segment gaps.csv --states 4")
    assert report.text("h1").endswith("in 940 rows")
    assert sum(int(line["rows"]) for line in report.download("Segments")) == 940
    assert [report.timeline(f"describe({row})")[0].split(", ")[1] for row in (7, 959)] == ["not in the file", "row 940"]


def test_select_gives_each_state_the_number_that_segment_does(report_of):
    states = report_of("segment pump.csv --states 4").column("Segments", "state")
    report = report_of("select pump.csv --states 4 --lags 1")
    assert report.text("h1") == "The best of 1 candidate is 4 states with 1 lag"
    assert report.column("Segments", "state")[:5] == states[:5] and len(set(states[:5])) == 4
    assert "--states 4" in report.text("#analyst") and "--" not in report.text("body").split("For the analyst")[0]


def test_evaluate(report_of):
    pl.DataFrame({"truth": [*"aaaabbbb", None, "b"], "guess": [*"aaaaabbbbc"]}).write_csv("results.csv")
    report = report_of("evaluate results.csv --labels truth --predicted guess --step 0.5")
    assert report.text("h1") == "Right on 78% of 9 labelled rows"
    assert "Of 1 true change of label, it found 1, on average 0.5 seconds off." in report.text("#finding")
    assert report.column("Errors", "first row") == ["5", "10"]


def test_a_saved_model_knows_its_training_file(report_of, capsys):
    assert main(["segment", "pump.csv", "--states", "4", "--save", "model.json"]) == 0
    assert (
        report_of("evaluate model.json pump.csv --labels regime").text("h1").endswith("which the model was fitted on")
    )
    assert "fitted on about 100% of these rows" in capsys.readouterr().err


def test_life(report_of):
    rng = np.random.default_rng(0)

    def unit(name, life, seen):
        cycle = np.arange(1, seen + 1)
        return pl.DataFrame({"unit": name, "cycle": cycle, "heat": 20 * (cycle / life) ** 3 + rng.normal(size=seen)})

    pl.concat(unit(f"u{life}", life, life) for life in range(80, 128, 4)).write_csv("past.csv")
    pl.concat([unit("young", 100, 30), unit("<i>$old$", 100, 95).filter(pl.col("cycle") != 9)]).write_csv("fleet.csv")
    assert main(["life", "fit", "past.csv", "--by", "unit", "--time", "cycle", "-o", "life.json"]) == 0
    report = report_of("life predict life.json fleet.csv --by unit --time cycle --per row")
    assert report.text("h1").startswith("Unit “<i>$old$” is the most urgent of 2")
    assert "only 12 failures" in report.text("#doubts")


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


def test_a_page_about_segments_does_not_import_the_health_tools():
    code = "import sys, statewise as sw; sw.report.segment; print('statewise.health' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
