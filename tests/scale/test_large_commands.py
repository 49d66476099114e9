"""The commands give the same answers whether they scan a file or read it whole."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import statewise as sw
from statewise.cli import main
from statewise.cli.options import large
from statewise.scale import scanning


@pytest.fixture(autouse=True)
def folder(frame, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scanning, "_MOST_ROWS_IN_PIECE", 4000)
    frame.fill_nan(0).with_columns(cycle=pl.int_range(pl.len()).over("unit")).write_parquet("rows.parquet")
    truth.save("truth.json")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("score", "csv"),
        ("score --per sequence", "csv"),
        ("decode --probabilities", "csv"),
        ("decode", "parquet"),
        ("decode --segments", "ndjson"),
    ],
)
def test_answers(command, name):
    for way in ("scan", "no-scan"):
        assert main(f"{command} truth.json rows.parquet --{way} -o {way}.{name}".split()) == 0
    scanned, whole = (getattr(pl, f"read_{name}")(f"{way}.{name}") for way in ("scan", "no-scan"))
    assert_frame_equal(scanned, whole.drop("start_time", "end_time", "elapsed", strict=False), rel_tol=1e-9)


def test_a_file_too_large_for_memory_is_scanned(monkeypatch, capsys, assert_same_fit):
    fit = "fit rows.parquet --states 2 --lags 1 --starts 1 --max-iter 3 -o"
    assert main(f"{fit} whole.json".split()) == 0
    assert "a piece at a time" not in capsys.readouterr().err
    monkeypatch.setattr(large, "_BYTES_PER_CELL", 10**12)
    assert main(f"{fit} scanned.json --checkpoint steps.json".split()) == 0
    assert "a piece at a time" in capsys.readouterr().err
    assert_same_fit(sw.load("scanned.json"), sw.load("whole.json"))
    assert sw.load("steps.json").runs[0][2] == sw.load("scanned.json").history_


@pytest.mark.parametrize("command", ["score --per row", "decode --filter", "score --missing 9", "decode --format json"])
def test_what_needs_memory_is_refused(command, capsys):
    assert main(f"{command} truth.json rows.parquet --scan".split()) == 2
    assert "a piece at a time" in capsys.readouterr().err.splitlines()[-1]
