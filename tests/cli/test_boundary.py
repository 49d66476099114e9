import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import statewise as sw
from statewise.cli.app import COMMANDS, build_app

PROGRAM = [sys.executable, "-m", "statewise"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(run, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    outcome = run(command, "--help")
    examples = outcome.out.partition("Examples:")[2].strip().splitlines()
    assert outcome.status == 0 and examples
    for example in examples:
        words = shlex.split(example.partition(" < ")[0])
        assert words[0] == "statewise"
        build_app().parse_args(words[1:], exit_on_error=False)


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from statewise.cli import main; from statewise.cli.app import COMMANDS\n"
        "for command in ('', *COMMANDS): main([*command.split(), '--help'])\n"
        "sys.exit(', '.join({'numpy', 'polars', 'numba', 'sklearn', 'scipy', 'markdown_it'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--states 0", "states"),
        ("--states -2", "states"),
        ("--states three", "'three'"),
        ("--states 2.5", "'2.5'"),
        ("--states a,a", "twice"),
        ("--states 999999", "limit"),
        ("--states 2 --lags -1", "lags"),
        ("--lags x", "--lags"),
        ("--columns nothing", "'nothing'"),
        ("--time a,b", "--time"),
        ("--prepare smooth", "'smooth'"),
        ("--emission poisson --lags 2", "--lags does not apply"),
        ("--threads 0", "--threads"),
        ("--seed -1 --states 2", "--seed must"),
        ("--format xml", "xml"),
        ("--encoding klingon", "klingon"),
        ("-o result.xlsx", "format"),
        ("-o absent/result.csv", "folder does not exist"),
        ("-o same.json --save same.json", "both"),
        ("--stats 3", "--states"),
    ],
)
def test_bad_options_get_one_message(run, pump, options, cause):
    assert cause in run("segment", pump, options).refusal()


def test_bad_files_get_one_message_and_cost_no_output(run, pump, pump_model):
    Path("empty.csv").touch()
    Path("kept.csv").write_text("earlier")
    Path("other.csv").write_text("a,b\n1,2\n3,5\n")
    sw.HMM(2).save("unfitted.json")
    sw.Gaussian().save("emission.json")
    assert "no such file" in run("segment absent.csv -o kept.csv").refusal()
    assert "empty" in run("segment empty.csv -o kept.csv").refusal()
    assert "not a statewise model" in run("decode", pump, pump, "-o kept.csv").refusal()
    assert "'pressure_bar'" in run("decode", pump_model, "other.csv -o kept.csv").refusal()
    assert "before it was fitted" in run("show unfitted.json").refusal()
    assert "Gaussian" in run("show emission.json").refusal()
    assert "sgment" in run("sgment").refusal()
    assert Path("kept.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    "command",
    [
        "segment runs/a.csv -o runs/../runs/a.csv",
        "segment runs/a.csv -o soft.csv",
        "segment runs/a.csv -o hard.csv",
        "segment soft.csv --save runs/a.csv",
        "segment runs -o hard.csv",
        "segment runs -o runs/new.csv",
        "segment runs/*.csv -o runs/new.csv",
        "fit runs/a.csv -o runs/a.csv",
        "fit runs -o runs/model.json",
        "decode model.json runs -o model.json",
        "score model.json runs/a.csv -o runs/a.csv",
        "show model.json -o model.json",
        "sample model.json -o model.json",
        "evaluate model.json runs --labels regime -o model.json",
    ],
)
def test_no_command_overwrites_its_input(run, pump, pump_model, command):
    os.mkdir("runs")
    shutil.copy(pump, "runs/a.csv")
    shutil.copy(pump_model, "model.json")
    os.symlink("runs/a.csv", "soft.csv")
    os.link("runs/a.csv", "hard.csv")
    assert "write somewhere else" in run(command).refusal()
    assert os.listdir("runs") == ["a.csv"] and Path("hard.csv").read_bytes() == pump.read_bytes()
    assert Path("model.json").read_bytes() == pump_model.read_bytes()


def test_a_file_on_standard_input_is_protected_too(run, pump, monkeypatch):
    shutil.copy(pump, "log.csv")
    with open("log.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "write somewhere else" in run("segment - -o log.csv").refusal()


def test_ctrl_c_exits_quietly(run, pump, monkeypatch):
    monkeypatch.setattr(sw.HMM, "fit", lambda *given, **named: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        outcome = run("fit", pump, "-o model.json")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (outcome.status, outcome.out, os.listdir()) == (130, "", [])


def test_a_closed_pipe_exits_quietly(two_levels):
    command = [*PROGRAM, "sample", two_levels, "--rows", "200000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().split() == [b"1", b"state"]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_refusals_name_the_flag_that_settles_them(run, pump, pump_model):
    assert "--rows must" in run("sample", pump_model, "--rows -1").refusal()
    assert "more states than" in run("segment", pump, "--states 2000").refusal()
    assert "give those with --columns" in run("decode", pump_model, "-", stdin="a,b\n1,2\n").refusal()
    assert "--encoding" in run("watch", pump_model, stdin=pump.read_text().encode("utf-16")).refusal()
