import io
import json
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.cli.watching import WatchCheckpoint
from statewise.io import live
from statewise.io.options import ReadOptions

SENSORS = ["pressure_bar", "flow_l_min", "current_a", "vibration_mm_s"]


@pytest.fixture(scope="module")
def readings():
    """Two columns that leave the state in doubt, so that a lost or repeated row shows in the probabilities."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(rng.normal(np.repeat([0, 1, 0], 100)[:, None], 1, (300, 2)).round(3) + 20, schema=["a", "b"])


@pytest.fixture(scope="module")
def model(readings):
    steps = [sw.prepare.MovingMedian(3), sw.prepare.LogReturns(columns="b")]
    return sw.HMM(2, sw.Autoregressive(1), prepare=steps, n_init=1, max_iter=3).fit(readings)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("models") / "model.json")
    return path


def chances(lines):
    return np.array([list(line["probabilities"].values()) for line in lines])


@pytest.mark.parametrize(
    "spell",
    [
        lambda frame: frame.write_csv(),
        lambda frame: frame.write_csv(include_header=False),
        lambda frame: frame.write_csv(include_header=False, separator=" ").rstrip(),
        lambda frame: frame.select(B="b", note=pl.lit('x,"y'), A="a").write_csv(quote_style="always"),
        lambda frame: "\ufeff" + frame.write_csv(separator=";", line_terminator="\r\n\r\n").replace(".", ","),
        lambda frame: frame[:100].write_csv() + frame[100:].write_csv(),
        lambda frame: frame[:100].write_ndjson() + frame[100:].select("b", "a", note=1).write_ndjson(),
    ],
)
def test_every_spelling_gives_the_batch_filter(run, readings, model, saved, spell, monkeypatch):
    monkeypatch.setattr(live, "_BYTES_AT_ONCE", 1001)
    lines = run("watch", saved, stdin=spell(readings)).lines()
    assert [line["row"] for line in lines] == list(range(300))
    np.testing.assert_allclose(chances(lines), model.filter(readings), atol=1e-9)
    assert sum(line["log_likelihood"] for line in lines) == pytest.approx(model.score(readings))


@pytest.mark.parametrize(
    "bad", [b"junk", b"1,2,3", b"1,ERR", b"inf,2", b"\xff\x00,2", b'"1,2', b"9" * 1_100_000], ids=len
)
def test_a_bad_line_is_reported_and_counts_as_missing(run, readings, model, saved, bad):
    lines = readings.write_csv().encode().splitlines()
    outcome = run("watch", saved, stdin=b"\n".join([*lines[:11], bad, *lines[12:]]))
    holed = readings.to_numpy().copy()
    holed[10] = np.nan
    np.testing.assert_allclose(chances(outcome.lines()), model.filter(holed), atol=1e-9)
    assert [line["row"] for line in outcome.lines() if "error" in line] == [10]
    assert outcome.err.startswith("Line 12 counts as missing") and outcome.err.count("\n") == 1


def test_missing_cells_in_json_cost_only_themselves(run, pump, pump_model):
    frame = pl.read_csv(pump).select(SENSORS)[:4]
    rows, values = frame.to_dicts(), frame.to_numpy().copy()
    rows[0]["current_a"], rows[1]["current_a"], rows[3]["current_a"] = None, float("nan"), -999
    del rows[2]["current_a"]
    values[:, 2] = np.nan
    outcome = run("watch", pump_model, "--missing -999", stdin="\n".join(map(json.dumps, rows)))
    scores = [line["log_likelihood"] for line in outcome.lines()]
    assert (
        scores == pytest.approx(sw.load(pump_model).score_samples(values)) and "leaves out 'current_a'" in outcome.err
    )


def test_a_symbol_that_the_model_refuses_counts_as_missing(run):
    emission = sw.Categorical(["1", "dry", "wet"], probabilities=[[0.1, 0.7, 0.2], [0.3, 0.1, 0.6]])
    model = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=[[0.9, 0.1], [0.3, 0.7]])
    model.save("model.json")
    lines = run("watch model.json", stdin="dry\n1\nsnow\nwet\nNA\n").lines()
    np.testing.assert_allclose(chances(lines), model.filter(["dry", "1", None, "wet", None]))
    assert "'snow'" in lines[2]["error"] and sum("error" in line for line in lines) == 1


def test_a_fleet_keeps_its_machines_apart(run, readings, model, saved):
    fleet = readings.with_columns(
        unit=pl.Series(np.random.default_rng(1).choice(["x", "y", "z"], 300)), time=pl.row_index()
    )
    text = fleet.write_ndjson() + '{"unit": "x", "a": "ERR", "b": 1}\n{"unit": "q", "a": []}\n{"a": 1, "b'
    *lines, known, unknown, broken = run("watch", saved, "--by unit", stdin=text).lines()
    np.testing.assert_allclose(chances(lines), model.filter(sw.Sequences(fleet, by="unit", time="time")), atol=1e-9)
    assert [(line["unit"], line["time"]) for line in lines] == fleet.select("unit", "time").rows()
    assert [("error" in line, "state" in line) for line in (known, unknown, broken)] == [(1, 1), (1, 0), (1, 0)]


def test_columns_that_cannot_work_are_refused_at_once(run, saved):
    assert "'b'" in run("watch", saved, stdin="a,c\n1,2\n").refusal()
    assert "--columns" in run("watch", saved, stdin="1,2,3\n").refusal()
    assert "'unit'" in run("watch", saved, "--by unit", stdin="a,b\n1,2\n").refusal()


@pytest.mark.parametrize(("header", "again"), [(True, True), (True, False), (False, False)])
def test_a_checkpoint_carries_on(run, readings, model, saved, header, again):
    frame = readings.select("b", "a") if header else readings
    run("watch", saved, "--checkpoint state.json", stdin=frame[:120].write_csv(include_header=header))
    lines = run("watch", saved, "--checkpoint state.json", stdin=frame[120:].write_csv(include_header=again)).lines()
    assert lines[0]["row"] == 120
    np.testing.assert_allclose(chances(lines), model.filter(readings)[120:], atol=1e-9)


def test_a_replay_skips_what_the_checkpoint_holds(run, readings, model, saved):
    options = "--checkpoint state.json --checkpoint-every 60 --replay"
    run("watch", saved, options, stdin=readings[:120].write_csv())
    lines = run("watch", saved, options, stdin=readings.write_csv()).lines()
    np.testing.assert_allclose(chances(lines), model.filter(readings)[120:], atol=1e-9)


def test_a_wrong_checkpoint_is_refused_and_kept(run, saved, two_levels):
    run("watch", two_levels, "--checkpoint state.json", stdin="1\n")
    before = Path("state.json").read_bytes()
    assert "another model" in run("watch", saved, "--checkpoint state.json", stdin="1,2\n").refusal()
    assert "not a checkpoint" in run("watch", saved, "--checkpoint", two_levels, stdin="1,2\n").refusal()
    assert "write somewhere else" in run("watch", saved, "--checkpoint", saved, stdin="1,2\n").refusal()
    assert Path("state.json").read_bytes() == before


def test_rows_are_answered_at_once_and_survive_a_kill(run, readings, model, saved):
    fleet = readings.with_columns(unit=pl.row_index() % 3)
    header, *rows = fleet.write_csv().splitlines(keepends=True)
    options = ["--by", "unit", "--checkpoint", "state.json"]
    command = [sys.executable, "-m", "statewise", "watch", saved, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        process.stdin.write(header)
        lines = []
        for row in rows[:20]:
            process.stdin.write(row)
            lines.append(json.loads(process.stdout.readline()))
        process.kill()
    lines += run("watch", saved, options, stdin="".join(rows[20:])).lines()
    assert [line["row"] for line in lines] == list(range(300))
    np.testing.assert_allclose(chances(lines), model.filter(sw.Sequences(fleet, by="unit")), atol=1e-9)


def test_an_endless_line_is_not_kept():
    source = io.BytesIO(b"x" * (5 * live.LONGEST_LINE) + b"\n1\n")
    long, short = (line for lines in live.arrivals(source, None) for line in lines)
    assert live.LONGEST_LINE < len(long) < 2 * live.LONGEST_LINE and short == "1"


def test_a_checkpoint_and_reading_options_of_format_1_carry_on(run):
    """The release wrote these files from the simulated log: a fit with --by and --time, then 22 rows of watch."""
    folder = shutil.copytree(Path(__file__).parent / "format_1", "old")
    model, rows = sw.load(f"{folder}/model.json"), Path(folder, "log.csv").read_text().splitlines(keepends=True)
    assert model.reading_ == ReadOptions(["pump"], "when", ["-999"], step=60)
    lines = run("watch old/model.json --checkpoint old/checkpoint.json", stdin="".join(rows[23:])).lines()
    assert [line["row"] for line in lines] == list(range(22, 28))
    np.testing.assert_allclose(chances(lines), model.filter(sw.read("old/log.csv", "pump"))[22:], atol=1e-9)
    assert isinstance(sw.load("old/checkpoint.json"), WatchCheckpoint)


def test_watching_an_hmm_needs_no_polars():
    folder = Path(__file__).parent / "format_1"
    code = "import sys; from statewise.cli import main; sys.exit(main(sys.argv[1:]) or 'polars' in sys.modules)"
    command = [sys.executable, "-c", code, "watch", folder / "model.json"]
    done = subprocess.run(command, input=(folder / "log.csv").read_bytes(), capture_output=True)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 28), done.stderr


def test_words_and_numbers_side_by_side(run):
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=40), "valve": ["open", "shut"] * 20})
    model = sw.HMM(2, sw.Mixed({"x": sw.Gaussian(), "valve": sw.Categorical()}), n_init=1, max_iter=2).fit(frame)
    model.save("model.json")
    np.testing.assert_allclose(chances(run("watch model.json", stdin=frame.write_csv()).lines()), model.filter(frame))


@pytest.mark.skipif(sys.platform == "win32", reason="these signals cannot be sent there")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_loses_no_row_between_checkpoints(run, two_levels, stop):
    command = [
        sys.executable,
        "-m",
        "statewise",
        "watch",
        two_levels,
        "--checkpoint",
        "s.json",
        "--checkpoint-every",
        "999",
    ]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits an ignored Ctrl-C
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, preexec_fn=heed
    ) as process:
        for _ in range(3):
            process.stdin.write(b"1\n")
            process.stdout.readline()
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
    assert sw.load("s.json").rows == 3


@pytest.mark.parametrize("flags", ["", "--step 5s", "--step 2s --hold"])
def test_a_long_table_is_followed_as_its_model_read_it(run, readings, flags):
    times = pl.Series("time", [f"2025#001 10:{row // 60:02}:{row % 60:02}" for row in range(300)])
    long = readings.with_columns(times)[np.r_[0:100, 112:300]].unpivot(index="time").sort("time", maintain_order=True)
    long.write_csv("log.csv")
    assert (
        run("fit log.csv --states 2 --emission gaussian -o m.json", flags, ["--time-format", "%Y#%j %H:%M:%S"]).status
        == 0
    )
    options = {"step": flags.split()[1], "hold": "hold" in flags} if flags else {}
    data, model = sw.read("log.csv", time_format="%Y#%j %H:%M:%S", **options), sw.load("m.json")
    expected = model.stream().update_many(data.values).probabilities
    lines = run("watch m.json", stdin=long.write_csv()).lines()
    assert np.allclose(chances(lines[-30:]), expected[-30:])
    assert np.allclose(chances(lines[:20]), expected[:20])
    parts = [
        run("watch m.json --checkpoint s.json", stdin=part.write_csv()).lines() for part in (long[:201], long[201:])
    ]
    assert np.allclose(chances(parts[0] + parts[1]), chances(lines[:-1]))
    assert run("decode m.json log.csv --format csv").table().height == data.part_lengths.sum()


def test_a_fraction_is_not_rounded_to_a_count(run, two_levels):
    assert "--rows must be a whole number, not '2.6'" in run("sample", two_levels, "--rows 2.6").refusal()
    assert "--max-gap must be a whole" in run("life predict m.json x.csv --max-gap 0.5").refusal()
