import csv
import datetime
import io
import json
import os
from pathlib import Path

import polars as pl
import pytest
from rich.cells import cell_len

import statewise as sw
from statewise.cli.exports import export
from statewise.cli.options.output import show
from statewise.cli.parts import Part
from statewise.cli.tables import as_text

HOSTILE = ["=1+1", "[bold red]x[/]", "\x1b[2Jgone", "\x9b31m", "@SUM(A1)", "a;=2", " -x", "\u202etxt"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def exported(table, format):
    return b"".join(export([Part("rows", table)], format)).decode()


def on_terminal(table, monkeypatch, width=80):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "dumb")
    show([Part("rows", table)], terminal := Terminal())
    return terminal.getvalue().strip("\n").splitlines()


def test_csv_neutralises_formulas_and_keeps_numbers():
    table = pl.DataFrame({"=name": ["=1+1", "-3", "+x", "a;@b", "a-b", None], "value": [-1.5] * 6})
    assert list(csv.reader(io.StringIO(exported(table, "csv")))) == [
        ["'=name", "value"],
        *([cell, "-1.5"] for cell in ["'=1+1", "-3", "'+x", "a;'@b", "a-b", ""]),
    ]


@pytest.mark.parametrize("format", ["table", "csv", "tsv", "json", "jsonl"])
def test_no_format_can_act_on_a_terminal(format):
    text = exported(pl.DataFrame(dict.fromkeys(HOSTILE, HOSTILE)), format)
    assert not set("\x1b\x9b\u202e") & set(text) and "[bold red]x[/]" in text


def test_json_and_parquet_keep_text_exactly():
    table = pl.DataFrame(dict.fromkeys(HOSTILE, HOSTILE))
    assert json.loads(exported(table, "json")) == table.to_dicts()
    assert pl.read_parquet(b"".join(export([Part("rows", table)], "parquet"))).equals(table)


def test_names_stay_text_through_a_whole_command(run):
    name, column = "\x1b[31m[b]log.csv", "[blink]\x1b[5m=x"
    pl.DataFrame({column: [0.1, 0.3, 0.2, 9.1, 9.4, 9.2], "y": ["=a"] * 3 + ["[/b]\x1b[0m"] * 3}).write_csv(name)
    outcome = run("segment", [name], "--labels y --lags 0")
    assert outcome.status == 0 and "\x1b" not in outcome.out + outcome.err
    assert r"[/b]\x1b[0m" in outcome.out and r"[blink]\x1b[5m=x" in outcome.out
    assert run("segment", [name], "--labels y --lags 0 --format csv").table()["state"][0] == "'=a"
    assert "\x1b" not in run("segment", [name, "--\x1b[2J"]).refusal()


def test_a_terminal_shows_markup_as_text(monkeypatch):
    assert on_terminal(pl.DataFrame({"[b]": ["[red]x[/] :smile:"]}), monkeypatch) == ["[b]", "[red]x[/] :smile:"]


def test_only_a_terminal_shortens_a_table(monkeypatch):
    table = pl.DataFrame({"n": range(250_000)})
    lines = on_terminal(table, monkeypatch)
    assert len(lines) == 26 and "249,976 more rows" in lines[13] and lines[-1] == "249999"
    assert exported(table, "table").split() == ["n", *map(str, range(250_000))]


def test_a_wide_table_is_cut_into_blocks_that_fit(monkeypatch):
    lines = on_terminal(pl.DataFrame({"state": ["a"], **{f"column {n}": [n] for n in range(20)}}), monkeypatch)
    assert max(map(len, lines)) <= 80 and sum(line.startswith("state") for line in lines) == 3
    assert [int(word) for line in lines if line.startswith("a") for word in line.split()[1:]] == list(range(20))


def test_wide_letters_line_up():
    lines = exported(pl.DataFrame({"状态": ["空闲中", "é", "running"], "n": [1, 22, 333]}), "table").splitlines()
    assert len(set(map(cell_len, lines))) == 1


@pytest.mark.parametrize(
    ("name", "numbers", "text"),
    [
        ("x", [0.0265878, 0.04], ["0.0266", "0.0400"]),
        ("x", [-123456.789, float("-inf"), float("nan")], ["-123456.79", "-inf", ""]),
        ("x", [1.23456e-12], ["1.235e-12"]),
        ("time", [1700000000.125, 0.1 + 0.2], ["1700000000.125", "0.3"]),
    ],
)
def test_numbers_keep_the_digits_that_matter(name, numbers, text):
    assert as_text(pl.Series(name, numbers)).to_list() == text


def test_programs_get_seconds_and_iso_dates():
    table = pl.DataFrame({"at": [datetime.datetime(2024, 1, 2, 3)], "for": [datetime.timedelta(seconds=90.5)]})
    assert exported(table, "csv") == "at,for\n2024-01-02T03:00:00,90.5\n"
    assert json.loads(exported(table, "json")) == [{"at": "2024-01-02T03:00:00", "for": 90.5}]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pl.read_csv),
        ("out.tsv", lambda path: pl.read_csv(path, separator="\t")),
        ("out.JSON", pl.read_json),
        ("out.jsonl", pl.read_ndjson),
        ("out.parquet", pl.read_parquet),
    ],
)
def test_the_extension_sets_the_format(run, pump, pump_model, name, read):
    assert run("decode", pump_model, pump, "-o", name)[:2] == (0, "")
    assert read(name)["state"].to_list() == sw.load(pump_model).predict(sw.read(pump)).tolist()


def test_a_failure_while_writing_leaves_the_old_file(run, pump, pump_model, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in run("decode", pump_model, pump, "-o out.csv").refusal()
    assert os.listdir() == ["out.csv"] and Path("out.csv").read_text() == "earlier"


def test_a_clock_without_dates_reads_as_a_clock():
    since_midnight = [datetime.timedelta(hours=23, minutes=5), datetime.timedelta(days=1, seconds=1.5)]
    assert as_text(pl.Series("start_time", since_midnight)).to_list() == ["23:05:00", "1d 00:00:01.500"]
