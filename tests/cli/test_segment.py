"""`statewise segment`, and the commands that follow `--save`."""

import json

import numpy as np
import polars as pl
import pytest

import statewise as sw


@pytest.fixture
def saved(run, pump):
    assert run("segment", pump, "--save regimes.json").status == 0
    return "regimes.json"


@pytest.mark.parametrize(
    ("options", "kind"),
    [("", sw.Segmenter), ("--states 4 --stays 30min --seed 3", sw.Segmenter), ("--lags 0 --stays 30min", sw.HMM)],
)
def test_only_an_option_of_an_hmm_asks_for_one(run, pump, options, kind):
    assert run("segment", pump, options, "--save model.json").status == 0
    model = sw.load("model.json")
    assert type(model) is kind and len(model.states_) == 4
    assert model.stays == (60 if options else None)  # a row every 30 s


def test_a_saved_segmenter_decodes_evaluates_and_shows(run, pump, saved):
    segments = run("segment", pump, "--format csv").table()
    assert run("decode", saved, pump, "--segments --format csv").table().equals(segments)
    pl.read_csv(pump, try_parse_dates=True).write_parquet("pump.parquet")
    scanned = run("decode", saved, "pump.parquet --scan --segments --format csv").table()
    assert scanned["state", "start", "end"].equals(segments["state", "start", "end"])
    rows = run("decode", saved, pump, "--probabilities --format csv").table()
    assert (
        rows["state"].to_list() == np.repeat(segments["state"], segments["duration"]).tolist() and "p_3" in rows.columns
    )
    assert json.loads(run("evaluate", saved, pump, "--labels regime --format json").out)["measures"][0]["accuracy"] == 1
    for shown in run("show", saved), run("show", saved, pump):
        assert "vibration_mm_s is high" in shown.out and "a change shows within" in shown.out


def test_watch_answers_as_decode_does_from_the_rows_so_far(run, pump, saved):
    lines = run("watch", saved, stdin=pump.read_text()).out.splitlines()
    filtered = run("decode", saved, pump, "--filter --format csv").table()
    assert [json.loads(line)["state"] for line in lines] == filtered["state"].to_list()


def test_commands_about_the_rows_get_a_plain_hmm_of_the_same_states(run, pump, saved):
    sample = run("sample", saved, "--rows 3000 --format csv").table()
    flows = sample.group_by("state").agg(pl.col("flow_l_min").mean()).sort("state")["flow_l_min"]
    assert flows.to_list() == pytest.approx([4, 103, 118, 61], abs=3)
    assert run("forecast", saved, pump, "--steps 1 --format csv").table()["state"].to_list() == [0]
    assert np.isfinite(run("score", saved, pump, "--format csv").table()["log_likelihood"].item())


def test_words_and_sentinels_survive_saving_and_watching(run):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 0, 1], 150)
    heat = np.where(rng.random(600) < 0.02, 3.4e38, 5 * truth + rng.normal(size=600))
    table = pl.DataFrame({"heat": heat, "mode": np.where(rng.random(600) < 0.2 + 0.6 * truth, "auto", "hand")})
    table.write_csv("log.csv")
    assert len(run("segment log.csv --columns heat,mode --save m.json --format csv").table()) == 4
    lines = run("watch m.json", stdin=table.write_csv()).out.splitlines()
    assert np.mean([json.loads(line)["state"] for line in lines] == truth) > 0.93


def test_one_state_comes_with_what_to_do(run):
    pl.DataFrame({"noise": np.random.default_rng(0).normal(size=500)}).write_csv("noise.csv")
    outcome = run("segment noise.csv --save m.json")
    assert "No lasting change" in outcome.out and "--states" in outcome.out
    assert run("decode m.json noise.csv --format csv").table()["state"].unique().to_list() == [0]
