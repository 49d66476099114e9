import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import statewise as sw
from statewise.health.life import quantiles, tracking
from statewise.health.life.service import HeldOutLives, service_rule
from statewise.storage import dumps, loads

ASKED = {"within": 10, "quantiles": 0.25, "costs": (1, 10), "lead_time": 2}
NAMES = ["heat", "flow", "hum", "speed"]


def simulate(units, seed, life=60):
    """Wear shows in the first two columns; two operating conditions shift all four."""
    rng, fleet = np.random.default_rng(seed), []
    for rows in (life * np.exp(0.25 * rng.normal(size=units))).astype(int):
        wear = np.outer(np.linspace(0, 1, rows) ** 1.5, [8, -5, 0, 0])
        load = np.outer(rng.integers(2, size=rows), [60, 50, 40, 30])
        fleet.append(wear + load + rng.normal(size=(rows, 4)) + 0.4 * rng.normal(size=4))
    return fleet


def left(fleet):
    return np.concatenate([np.arange(len(unit))[::-1] for unit in fleet])


def covered(table, truth):
    return np.mean((table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy()))


def width(table):
    return (table["high"] - table["low"]).mean()


def as_frame(fleet):
    return pl.concat(
        pl.DataFrame(rows, NAMES).with_columns(unit=pl.lit(f"u{number:02}"), hours=10 * pl.int_range(1, len(rows) + 1))
        for number, rows in enumerate(fleet)
    )


def by_unit(frame):
    return sw.Sequences(frame, by="unit", time="hours")


TRAIN, TEST = simulate(40, 0), simulate(40, 1)


@pytest.fixture(scope="module")
def model():
    return sw.Prognoser().fit(by_unit(as_frame(TRAIN)))


def test_it_beats_age_alone_with_honest_intervals(model):
    table, truth = model.assess(TEST, every_row=True, within=10), left(TEST)
    lives = np.array([len(unit) for unit in TEST])
    by_age = np.array([lives[lives >= age].mean() - age for age in table["age"]])
    error = np.sqrt(np.mean((table["remaining"].to_numpy() - truth) ** 2))
    assert error < 0.75 * np.sqrt(np.mean((by_age - truth) ** 2))
    assert model.score(TEST) == pytest.approx(-error)
    assert 0.85 < covered(table, truth) < 0.99
    assert table["fails_within_10"].mean() == pytest.approx(np.mean(truth <= 10), abs=0.02)
    assert table.select(pl.any_horizontal("unfamiliar", "missing_sensors", "late_start").mean()).item() < 0.05
    assert model.n_conditions_ == 2
    assert model.typical_life_ == pytest.approx(stats.gmean([len(unit) for unit in TRAIN]), rel=1e-3)


def test_the_filter_is_the_forward_algorithm_given_survival(model):
    chains = model.model_.chains
    stages, rows = chains.stages, np.random.default_rng(0).normal(size=(12, chains.stages.means.shape[1]))
    rows[4] = np.nan
    given = tracking.Rows(rows, np.array([0, 12]), np.ones(12, bool))
    curves, surprise, _ = tracking._filter(chains, stages.start[None].copy(), np.zeros(1, int), given)
    belief = stages.start
    for place, row in enumerate(rows):
        density = stats.norm.pdf(row, stages.means, np.sqrt(0.5 / stages.precisions)) * np.sqrt(2 * np.pi)
        joint = belief * np.nan_to_num(density.prod(axis=1), nan=1.0)
        filtered = joint / joint.sum()
        assert surprise[place] == pytest.approx(-np.log(joint.sum()), abs=1e-9)
        np.testing.assert_allclose(curves[place], filtered @ stages.survival, atol=1e-6)
        belief = filtered * (1 - stages.leave) + np.roll(filtered * stages.onward, 1)


def test_quantiles_answer_as_the_distribution_does():
    first, second = stats.norm(50, 5), stats.norm(80, 8)
    held = [each.ppf(quantiles.LEVELS)[None] for each in (first, second)]
    assert quantiles.quantile(held[0], 0.13) == pytest.approx(first.ppf(0.13))
    assert quantiles.chance_within(held[0], 44) == pytest.approx(first.cdf(44.5))
    assert quantiles.capped_mean(held[0], 50) == pytest.approx(50 - 5 / np.sqrt(2 * np.pi), abs=0.01)
    mixture = quantiles.mixed(*held, np.array([0.3]))
    assert quantiles.chance_within(mixture, 75) == pytest.approx(0.7 + 0.3 * second.cdf(75.5), abs=0.002)


def damaged(unit):
    unit = unit.copy()
    unit[10:15, 0], unit[20], unit[25, 1] = np.nan, np.nan, 1e6
    return unit


def test_cutting_off_the_future_changes_nothing(model):
    unit = damaged(TEST[0])
    whole = model.assess(unit, every_row=True, **ASKED).drop("sequence")
    cut = model.assess([unit[: rows + 1] for rows in range(len(unit))], **ASKED).drop("sequence", "rank")
    assert_frame_equal(cut, whole, rel_tol=0, abs_tol=1e-9)


def test_a_stream_equals_the_batch_across_saving(model):
    unit, stream = damaged(TEST[0]), model.stream(**ASKED)
    lines = [stream.update(row) for row in unit[:12]]
    with pytest.raises(sw.InputError, match="infinite"):
        stream.update([0, np.inf, 0, 0])
    stream = loads(dumps(stream))
    lines += [stream.update(dict(zip(NAMES[::-1], row[::-1], strict=True))) for row in unit[12:26]]
    live = pl.concat([pl.DataFrame(lines), stream.update_many(unit[26:])])
    assert_frame_equal(live, model.assess(unit, every_row=True, **ASKED).drop("sequence"), rel_tol=0, abs_tol=1e-9)
    stream.reset(age=20)
    assert stream.update(unit[21])["remaining"] == pytest.approx(model.predict(unit[21:22], ages=20)[0], abs=1e-9)


def test_a_fleet_equals_the_batch_in_any_order_of_reports(model, monkeypatch):
    frame = as_frame(TEST[:20]).sort("hours")
    batch = model.assess(by_unit(frame), every_row=True)
    monkeypatch.setattr(tracking, "_BLOCK_ROWS", 37)
    fleet, parts = model.stream(fleet=True), []
    for chunk in frame.iter_slices(301):
        parts.append(fleet.update(chunk["unit"], chunk))
        fleet = loads(dumps(fleet))
    live = pl.concat(parts)
    assert_frame_equal(live, batch.select(live.columns), rel_tol=0, abs_tol=1e-9)
    fleet.forget(["u03"])
    assert "u03" not in fleet and len(fleet) == 19
    again = fleet.update(["new", "u03"], np.array([TEST[0][0], TEST[0][0]]))
    np.testing.assert_allclose(again["remaining"], live["remaining"][0], atol=1e-9)
    with pytest.raises(sw.InputError, match="each row needs one"):
        fleet.update(["other"], TEST[0])
    assert "other" not in fleet


def test_every_form_of_input_gives_one_answer(model):
    fleet = [unit[:25] for unit in TEST[:3]]
    expected, frame = model.predict(fleet), as_frame(fleet)
    np.testing.assert_allclose(model.predict(np.array(fleet)), expected)
    np.testing.assert_allclose(model.predict(np.concatenate(fleet), lengths=[25] * 3), expected)
    np.testing.assert_allclose(model.predict(frame.select(frame.columns[::-1]), lengths=[25] * 3), expected)
    table = model.assess(by_unit(frame.sample(fraction=1, shuffle=True, seed=0)))
    np.testing.assert_allclose(table["remaining_time"], 10 * expected)
    np.testing.assert_allclose(table.select("low", "high"), model.predict_interval(fleet))
    assert table["sequence"].to_list() == ["u00", "u01", "u02"] and table["time"].to_list() == [250] * 3
    dated = frame.with_columns(hours=datetime(2030, 1, 1) + pl.duration(hours="hours"))
    span = model.assess(by_unit(dated))["remaining_time"][0]
    assert span / timedelta(hours=10) == pytest.approx(expected[0])


def test_the_horizon_caps_the_answers():
    capped = clone(sw.Prognoser(20)).fit(TRAIN[:8])
    assert capped.predict(TEST[0][:3]) == pytest.approx(20, abs=0.1)
    assert capped.predict_interval(TEST[0][:3])[0, 1] == 20
    assert capped.predict(TEST[0]) < 6


def test_running_units_lengthen_the_lives_learned():
    running = [len(unit) > 55 for unit in TRAIN]
    cut = [unit[:55] for unit in TRAIN]
    fitted = sw.Prognoser().fit(cut, censored=running)
    failures_only = sw.Prognoser().fit([unit for unit in TRAIN if len(unit) <= 55])
    assert fitted.n_censored_ == sum(running)
    assert fitted.typical_life_ == pytest.approx(60, rel=0.1) and failures_only.typical_life_ < 50
    assert fitted.score(TEST[:15]) > failures_only.score(TEST[:15])
    marked = as_frame(cut).with_columns(running=pl.Series(np.repeat(running, list(map(len, cut)))))
    by_column = sw.Prognoser().fit(by_unit(marked), censored="running")
    assert by_column.columns_ == tuple(NAMES)
    np.testing.assert_allclose(by_column.predict(TEST[:3]), fitted.predict(TEST[:3]))


def test_doubtful_units_are_flagged_and_get_wider_answers(model):
    fleet = [unit[:-10] for unit in TEST[:20]]
    usual = model.assess(fleet)
    for flag, change in [("missing_sensors", [np.nan, np.nan, 0, 0]), ("unfamiliar", [0, 0, 8, 0])]:
        table = model.assess([unit + change for unit in fleet])
        assert table[flag].all() and width(table) > 2 * width(usual) and covered(table, 10) >= 0.85


def test_a_late_start_shows_in_the_time_or_in_the_readings(model):
    frame = as_frame([unit[:-5] for unit in TEST]).filter(pl.col("hours") > 200)
    table = model.assess(by_unit(frame))
    assert table["late_start"].all() and covered(table, 5) >= 0.85
    assert table["age"].to_list() == [len(unit) - 5 for unit in TEST]
    assert model.assess([unit[-20:-5] for unit in TEST])["late_start"].mean() > 0.9
    assert model.assess(frame.filter(unit="u00"))["age"][0] == len(TEST[0]) - 5
    dark = [np.where(np.arange(len(unit))[:, None] < 20, np.nan, unit)[:-5] for unit in TEST[:5]]
    assert model.assess(dark)["late_start"].all()
    partial = as_frame(TRAIN[:8]).filter((pl.col("unit") != "u02") | (pl.col("hours") > 200))
    with pytest.warns(UserWarning, match="1 histories begin in mid-life.*u02"):
        assert sw.Prognoser().fit(by_unit(partial)).n_failed_ == 7


def test_advice_is_cheaper_than_any_fixed_age_and_ranks_the_fleet(model):
    lives = np.array([len(unit) for unit in TEST])

    def cost(serviced):
        return np.where(serviced < lives, 1, 10).sum() / np.minimum(serviced, lives).sum()

    table = model.assess(TEST, every_row=True, costs=(1, 10), lead_time=2)
    booked = table.group_by("sequence", maintain_order=True).agg(pl.col("age").filter("book_now").min().fill_null(999))
    assert cost(booked["age"].to_numpy() + 2) < 0.9 * min(map(cost, range(1, 100)))
    now = model.assess([TEST[0][:5], TEST[0][:-2], TEST[0][:30]], costs=(1, 10), lead_time=2)
    assert now["rank"].to_list() == [3, 1, 2] and now["book_now"].to_list() == [False, True, False]
    assert now["service_in"][1] == 2


def test_age_decides_where_the_readings_mislead():
    lives, ages = np.repeat([95.0, 100, 105], 10), np.tile(np.arange(1.0, 95), (30, 1))
    alarming = HeldOutLives(lives, ages, np.zeros((*ages.shape, 9)))
    assert service_rule(alarming, 100, 1, 10, lead_time=4).age == 90


@pytest.mark.parametrize(
    "change",
    [
        np.ones_like,
        lambda unit: np.c_[unit, unit, np.full(len(unit), np.nan)],
        lambda unit: np.linspace(0, 1, len(unit)),
        lambda unit: np.round(unit / 2),
        lambda unit: np.where(np.random.default_rng(len(unit)).random(unit.shape) < 0.2, np.nan, unit),
    ],
)
@pytest.mark.filterwarnings("error")
def test_awkward_fleets_get_usable_answers(change):
    fleet = [change(unit) for unit in TRAIN[:4]]
    fitted = loads(dumps(sw.Prognoser().fit([*fleet, fleet[0][:1]], censored=[0, 0, 0, 0, 1])))
    low, high = fitted.predict_interval(fleet[1][:-15])[0]
    assert 0 <= low < 15 < high < 500


def test_units_of_measurement_and_a_row_counter_do_not_matter():
    expected = sw.Prognoser().fit(TRAIN[:5]).predict(TEST[0][:30])
    for change in (lambda unit: unit * 1e-4 + 1e3, lambda unit: np.c_[unit, np.arange(len(unit))]):
        fitted = sw.Prognoser().fit([change(unit) for unit in TRAIN[:5]])
        assert fitted.predict(change(TEST[0][:30])) == pytest.approx(expected, rel=0.05)


def test_a_saved_model_gives_the_same_answers_and_a_damaged_one_is_refused(model, tmp_path):
    model.save(tmp_path / "life.json")
    assert_frame_equal(sw.load(tmp_path / "life.json").assess(TEST[:3], **ASKED), model.assess(TEST[:3], **ASKED))
    for name, value in [("modes", 99), ("lives", -1.0), ("variances", 0.0), ("curves", "nan")]:
        document = json.loads(dumps(model))
        parts = document["content"]["state"]["fitted"]["model_"]["state"]["arguments"]
        parts["chains"]["state"]["arguments"][name]["values"][0] = value
        with pytest.raises(sw.InputError):
            loads(json.dumps(document).encode())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: sw.Prognoser().fit(TRAIN[:2]), "needs 3 units"),
        (lambda model: sw.Prognoser().fit(TRAIN[0]), "which unit"),
        (lambda model: sw.Prognoser().fit([unit[:4] for unit in TRAIN]), "too few to show wear"),
        (lambda model: sw.Prognoser(0).fit(TRAIN), "horizon"),
        (lambda model: sw.Prognoser().fit(TRAIN, [1] * 40), "censored="),
        (lambda model: sw.Prognoser().fit(TRAIN, censored=[2] * 40), "true"),
        (lambda model: model.predict(TEST[0][:, :3]), "column of NaN"),
        (lambda model: model.predict(as_frame(TEST[:1]).drop("flow")), "no column 'flow'"),
        (lambda model: model.predict(TEST[:2], ages=[1, 2, 3]), "ages"),
        (lambda model: model.predict_interval(TEST[0], 90), "between 0 and 1"),
        (lambda model: model.assess(TEST[0], costs=(10, 1)), "dearer"),
        (lambda model: model.assess(TEST[0], lead_time=3), "costs"),
        (lambda model: model.assess(TEST[0], within=-1), "whole numbers"),
    ],
)
def test_bad_input_gets_a_message(model, call, cause):
    with pytest.raises(sw.InputError, match=cause):
        call(model)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        sw.Prognoser().predict(TEST)


def test_turbofans_under_six_conditions(data_dir):
    table = np.loadtxt(data_dir / "cmapss" / "train_FD002.txt.gz")
    units = np.split(table[:, 2:], np.flatnonzero(np.diff(table[:, 0])) + 1)
    fitted = sw.Prognoser(125).fit(units[:25])
    assert fitted.n_conditions_ == 6 and fitted.score(units[25:45]) > -14


def test_a_used_unit_of_unknown_age_is_flagged_and_covered(model):
    table = model.assess([unit[len(unit) // 2 : -8] for unit in TEST])
    assert table["late_start"].mean() > 0.9 and covered(table, 8) >= 0.85
    assert model.assess(TEST, every_row=True)["late_start"].mean() < 0.02


def test_stuck_sensors_are_unfamiliar(model):
    stuck = [np.vstack([unit[:10], np.tile(unit[10], (15, 1))]) for unit in TEST]
    assert model.assess(stuck)["unfamiliar"].all()


def test_wear_in_sudden_steps_gets_no_absurd_life():
    rng = np.random.default_rng(0)
    levels = [np.repeat([0.0, 2, 4, 6], rng.geometric(0.04, 4) + 1) for _ in range(110)]
    fleet = [level + rng.normal(0, 0.7, len(level)) for level in levels]
    table = sw.Prognoser().fit(fleet[:10]).assess(fleet[10:], every_row=True)
    assert table["high"].max() < 3 * max(map(len, fleet))
