"""The commands give the same answers whether they scan a file or read it whole."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import statewise as sw
from statewise.cli import main
from statewise.cli.options import large
from statewise.io.options import ReadOptions
from statewise.out_of_core import layout


@pytest.fixture(autouse=True)
def folder(frame, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(layout, "_MOST_ROWS_IN_PIECE", 4000)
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
    assert_frame_equal(scanned, whole, rel_tol=1e-9)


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


def with_time(ticks):
    pl.read_parquet("rows.parquet").with_columns(cycle=ticks).write_parquet("rows.parquet")


@pytest.mark.parametrize(("gap", "flags"), [(50, ""), (3, "--max-gap 0"), (3, "--no-gaps")])
def test_gaps_in_time_give_the_same_sequences(gap, flags):
    with_time(pl.col("cycle") + gap * (pl.col("cycle") // 3545))  # one of them falls between two pieces
    for way in ("scan", "no-scan"):
        assert main(f"score truth.json rows.parquet --per sequence {flags} --{way} -o {way}.csv".split()) == 0
    assert_frame_equal(pl.read_csv("scan.csv"), pl.read_csv("no-scan.csv"), rel_tol=1e-9)
    assert pl.read_csv("scan.csv").height == (7 if flags == "--no-gaps" else 10)


def test_dropped_rows_are_filled(assert_same_fit):
    pl.read_parquet("rows.parquet").filter(pl.col("cycle") % 500 < 497).write_parquet("rows.parquet")
    for way in ("scan", "no-scan"):
        assert main(f"fit rows.parquet --states 2 --starts 1 --max-iter 3 --{way} -o {way}.json".split()) == 0
    assert_same_fit(sw.load("scan.json"), sw.load("no-scan.json"))
    assert ReadOptions.of(sw.load("scan.json")) == ReadOptions.of(sw.load("no-scan.json"))
    for command in ("score --per sequence", "decode --probabilities", "decode --segments"):
        for way in ("scan", "no-scan"):
            assert main(f"{command} truth.json rows.parquet --{way} -o {way}.csv".split()) == 0
        assert_frame_equal(pl.read_csv("scan.csv"), pl.read_csv("no-scan.csv"), rel_tol=1e-9, abs_tol=1e-12)


def test_numbers_stored_as_text_are_read_as_numbers():
    table = pl.read_parquet("rows.parquet").cast({"x": pl.String})
    table.write_parquet("rows.parquet")
    for way in ("scan", "no-scan"):
        assert main(f"score truth.json rows.parquet --{way} -o {way}.csv".split()) == 0
    assert_frame_equal(pl.read_csv("scan.csv"), pl.read_csv("no-scan.csv"), rel_tol=1e-9)
    table.with_columns(table["x"].clone().scatter(2345, "ERR")).write_parquet("rows.parquet")
    for call in (sw.load("truth.json").score, sw.HMM(2).fit):
        with pytest.raises(sw.InputError, match=r"row 2345 of .*'ERR' among numbers"):
            call(sw.scan("rows.parquet", "unit", ["x", "y"]))
