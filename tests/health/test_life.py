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
from statewise.health.life import tracking
from statewise.health.life.lifetime import Lifetime
from statewise.health.life.ridge import Ridge
from statewise.health.life.service import Replays
from statewise.health.life.spread import Forecast
from statewise.health.life.stages import Stages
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
    assert (
        0 < table["fails_within_10"].mean() - np.mean(truth <= 10) < 0.03
    )  # the heavy lower tail errs towards caution
    assert table.select(pl.any_horizontal("unfamiliar", "missing_sensors", "late_start").mean()).item() < 0.05
    assert model.n_conditions_ == 2 and model.sensors_[:2] == ["heat", "flow"]
    assert model.typical_life_ == pytest.approx(np.median([len(unit) for unit in TRAIN]), rel=0.05)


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
    monkeypatch.setattr(tracking, "BLOCK_ROWS", 37)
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
    assert 0 <= low <= 15 < high < 500


def test_units_of_measurement_and_a_row_counter_do_not_matter():
    expected = sw.Prognoser().fit(TRAIN[:5]).predict(TEST[0][:30])
    for change in (lambda unit: unit * 1e-4 + 1e3, lambda unit: np.c_[unit, np.arange(len(unit))]):
        fitted = sw.Prognoser().fit([change(unit) for unit in TRAIN[:5]])
        assert fitted.predict(change(TEST[0][:30])) == pytest.approx(expected, rel=0.05)


def test_a_saved_model_gives_the_same_answers_and_a_damaged_one_is_refused(model, tmp_path):
    model.save(tmp_path / "life.json")
    assert_frame_equal(sw.load(tmp_path / "life.json").assess(TEST[:3], **ASKED), model.assess(TEST[:3], **ASKED))
    for path, value in [
        ("predictors stages evidence", -1.0),
        ("replays lives", -1.0),
        ("predictors ridge bias", "nan"),
    ]:
        document = json.loads(dumps(model))
        part = document["content"]["state"]["fitted"]["model_"]
        for name in path.split():
            part = part["state"]["arguments"][name]
        part["values"][1] = value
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


def test_a_passing_disturbance_is_taken_back(model):
    fleet = [unit[:35] for unit in TEST if len(unit) > 55]
    disturbed = [unit + np.outer((np.arange(35) >= 8) & (np.arange(35) < 14), [8, -5, 0, 0]) for unit in fleet]
    assert np.median(model.predict(disturbed) / model.predict(fleet)) > 0.7


def test_stuck_sensors_are_unfamiliar(model):
    stuck = [np.vstack([unit[:10], np.tile(unit[10], (15, 1))]) for unit in TEST]
    assert model.assess(stuck)["unfamiliar"].all()


def test_wear_in_sudden_steps_gets_no_absurd_life():
    rng = np.random.default_rng(0)
    levels = [np.repeat([0.0, 2, 4, 6], rng.geometric(0.04, 4) + 1) for _ in range(110)]
    fleet = [level + rng.normal(0, 0.7, len(level)) for level in levels]
    table = sw.Prognoser().fit(fleet[:10]).assess(fleet[10:], every_row=True)
    assert table["high"].max() < 3 * max(map(len, fleet))


def test_lives_follow_a_weibull_distribution_with_censoring():
    lives = 100 * np.random.default_rng(0).weibull(3, 400)
    fitted = Lifetime.fit(np.minimum(lives, 90), lives < 90)
    shape, _, scale = stats.weibull_min.fit(
        stats.CensoredData.right_censored(np.minimum(lives, 90), lives >= 90), floc=0
    )
    assert (fitted.shape, fitted.scale) == pytest.approx((shape, scale), rel=0.01)
    exact = stats.weibull_min(fitted.shape, scale=fitted.scale)
    assert fitted.quantiles(np.array([70.0]), np.array([0.3])).item() == pytest.approx(
        exact.isf(0.7 * exact.sf(70)) - 70
    )
    assert fitted.chances(np.array([70.0]), np.array([20.0])).item() == pytest.approx(1 - exact.sf(90) / exact.sf(70))
    assert fitted.mean(np.array([70.0]), np.inf) == pytest.approx(exact.expect(lb=70, conditional=True) - 70, rel=0.01)


def test_stages_that_say_nothing_leave_the_answer_to_age():
    starts, age = np.arange(0.0, 200, 5), np.array([10.0, 70, 120])
    stages = Stages(None, starts, starts, np.ones((40, 40)))
    mean, ratio = stages.with_age(np.eye(40)[[0, 5, 39]], age, Lifetime(3, 100), np.inf)
    exact = [stats.weibull_min(3, scale=100).expect(lb=each - 0.5, conditional=True) - each for each in age]
    np.testing.assert_allclose(mean, exact, rtol=0.02)
    np.testing.assert_allclose(ratio, 1)


def test_chances_and_quantiles_are_of_one_distribution():
    forecast = Forecast(np.array([5000.0]), np.array([[3000.0, 5000, 8000]]))
    assert [forecast.quantile(level).item() for level in (0.1, 0.5, 0.9)] == pytest.approx([3000, 5000, 8000], abs=1)
    for level in (0.02, 0.3, 0.7, 0.99):
        assert forecast.chance_within(forecast.quantile(level).item()) == pytest.approx(level, abs=1e-3)


def test_the_ridge_recovers_a_curve_beside_its_guess():
    rng = np.random.default_rng(0)
    inputs, guess = rng.random((2000, 2)), rng.normal(size=2000)
    target = np.sin(6 * inputs[:, 0]) + 0.5 * guess
    ridge = Ridge.fit(inputs[50:], np.ones(2), guess[50:], target[50:], np.ones(1950), rng)
    assert np.abs(ridge.predict(inputs[:50], guess[:50]) - target[:50]).mean() < 0.05
    assert ridge.slope == pytest.approx(0.5, abs=0.01)


def test_the_threshold_of_a_clock_is_the_best_fixed_age():
    lives = np.random.default_rng(0).normal(100, 5, 300)
    ages = np.linspace(1, lives, 60).T
    costs = (1 + 9 * stats.norm(100, 5).cdf(np.arange(1, 120))) / np.arange(1, 120)
    serviced = 1000 - Replays(lives, ages, 1000 - ages).threshold(1, 10, 4) + 4
    assert costs[round(serviced) - 1] < 1.02 * costs.min()


def late_onset(units, seed, rise):
    """Units differ for good, but nothing shows their life until the last 40 rows."""
    rng = np.random.default_rng(seed)
    ramps = [np.clip(1 - np.arange(rows)[::-1] / 40, 0, 1) for rows in (200 * rng.lognormal(0, 0.3, units)).astype(int)]
    return [np.outer(ramp, [rise, 0, 0]) + rng.normal(size=(len(ramp), 3)) + rng.normal(size=3) for ramp in ramps]


@pytest.mark.parametrize(("rise", "ratio"), [(0, 1.02), (8, 0.95)])
def test_few_failures_are_no_worse_than_age_and_their_advice_is_steady(rise, ratio):
    train, test = late_onset(12, 0, rise), late_onset(40, 1, rise)
    table, truth = sw.Prognoser().fit(train).assess(test, every_row=True, within=10, costs=(1, 10)), left(test)
    by_age = np.maximum(np.mean(list(map(len, train))) - table["age"].to_numpy(), 0)
    assert np.abs(table["remaining"].to_numpy() - truth).mean() < ratio * np.abs(by_age - truth).mean()
    assert covered(table, truth) > 0.8 and np.mean(truth[table["fails_within_10"].to_numpy() < 0.01] <= 10) < 0.02
    assert not table.filter(pl.col("age") <= 10)["book_now"].any() and table["book_now"].any()
    assert table.select((pl.col("book_now").cast(int).diff().over("sequence") >= 0).all()).item()


def test_the_summary_tells_what_new_units_get(model):
    table, truth = model.assess(TEST, every_row=True), left(TEST)
    judged = table["age"].to_numpy() > truth / 4
    own, by_age = model.summary().rows(named=True)
    assert own["mean_absolute_error"] == pytest.approx(
        np.abs(table["remaining"].to_numpy() - truth)[judged].mean(), rel=0.3
    )
    assert own["coverage"] == pytest.approx(covered(table.filter(judged), truth[judged]), abs=0.08)
    assert by_age["method"] == "age alone" and by_age["mean_absolute_error"] > 1.5 * own["mean_absolute_error"]
    assert own["interval_width_time"] == pytest.approx(10 * own["interval_width"])


def repaired(fleet, place):
    """Machines with three lives each, the last one unfinished. `place` is the marked row of a life."""
    lives = [
        pl.DataFrame(rows[: -20 * (number % 3 == 2) or None], NAMES).with_columns(
            unit=number // 3, replaced=(pl.int_range(pl.len()) == (pl.len() - 1) * -place) & (number % 3 != -2 * place)
        )
        for number, rows in enumerate(fleet)
    ]
    return pl.concat(lives)


@pytest.mark.parametrize("place", [0, -1])
def test_a_repair_ends_a_life_in_fitting_and_live(place):
    fitted = sw.Prognoser().fit(sw.Sequences(repaired(TRAIN[:21], place), by="unit"))
    assert (fitted.n_failed_, fitted.n_censored_, fitted.repairs_) == (14, 7, "replaced")
    log = repaired(TEST[:6], place)
    table = fitted.assess(sw.Sequences(log, by="unit"), every_row=True, **ASKED)
    apart = fitted.assess([TEST[0], TEST[1], TEST[2][:-20], TEST[3], TEST[4], TEST[5][:-20]], every_row=True, **ASKED)
    assert_frame_equal(table.drop("sequence"), apart.drop("sequence"), rel_tol=0, abs_tol=1e-9)
    words = log.with_columns(replaced=pl.when("replaced").then(pl.lit("Yes")))
    live = fitted.stream(fleet=True, **ASKED).update(log["unit"], words)
    assert_frame_equal(live.drop("sequence"), table.drop("sequence"), rel_tol=0, abs_tol=1e-9)
    np.testing.assert_allclose(fitted.predict(log.filter(unit=0)), fitted.predict(TEST[2][:-20]))
    with pytest.raises(sw.InputError, match="should mark a repair"):
        fitted.predict(log.with_columns(replaced=2))


def test_a_countdown_is_refused_and_an_identifier_is_no_sensor():
    frame = as_frame(TRAIN[:5]).with_columns(serial=pl.col("unit").rank("dense"))
    assert sw.Prognoser().fit(by_unit(frame)).columns_ == tuple(NAMES)
    countdown = (pl.col("hours").max().over("unit") - pl.col("hours")).clip(0, 200) / 7
    for tool in (sw.Prognoser(), sw.Wear()):
        with pytest.raises(sw.InputError, match="'RUL' counts down"):
            tool.fit(by_unit(frame.with_columns(RUL=countdown)))


def cells(rates, rows, sign=1):
    rng = np.random.default_rng(0)
    return [
        pl.DataFrame({"capacity": sign * (2 - rate * np.arange(rows) + rng.normal(0, 0.005, rows))}) for rate in rates
    ]


def test_a_limit_ends_a_life_where_it_is_crossed_for_good():
    fleet = cells([0.006, 0.005, 0.0075, 0.004, 0.001], 200)
    fleet[0][30, "capacity"] = 0
    fitted = sw.Prognoser(fails_at={"capacity": 1.4}).fit(fleet)
    assert (fitted.n_failed_, fitted.n_censored_, fitted.simulated_) == (4, 1, False)
    np.testing.assert_allclose(fitted.model_.replays.lives, [101, 121, 81, 151], atol=2)
    remaining = fitted.assess(fleet[0], every_row=True)["remaining"]
    assert remaining[:90].min() > 0 and remaining[105:].max() == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_limit_needs_no_failure(sign):
    (cell,) = cells([0.003], 120, sign)
    fitted = loads(dumps(sw.Prognoser(fails_at={"capacity": sign * 1.4}).fit(cell)))
    low, high = fitted.predict_interval(cell)[0]
    assert fitted.predict(cell) == pytest.approx(80, rel=0.25) and 10 < low < 80 < high < 240
    assert fitted.n_failed_ == 0 and "simulated" in fitted.summary()["lives"][0]


@pytest.mark.parametrize(
    ("limit", "cause"),
    [({"capacity": 2.5}, "no unit moves"), ({"volts": 1}, "no column 'volts'"), (1.4, "for a column")],
)
def test_a_bad_limit_gets_a_message(limit, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.Prognoser(fails_at=limit).fit(cells([0.003], 50))


def test_questions_and_live_answers_come_in_the_time_of_the_data():
    frame = as_frame(TRAIN[:5]).with_columns(hours=datetime(2030, 1, 1) + pl.duration(hours="hours"))
    fitted, asked = (
        sw.Prognoser().fit(by_unit(frame)),
        {"within": timedelta(hours=100), "lead_time": "20h"},
    )
    assert_frame_equal(fitted.assess(TEST[0], **ASKED | asked), fitted.assess(TEST[0], **ASKED))
    answer = loads(dumps(fitted.stream(**ASKED))).update(TEST[0][0])
    assert answer["service_in_time"] == timedelta(hours=10 * answer["service_in"])


def test_six_bearings_give_no_absurd_answer_for_a_seventh(data_dir):
    frame = pl.read_csv(data_dir / "lives" / "femto.csv.gz")
    fitted = sw.Prognoser().fit(by_unit(frame.filter(cut=0).drop("cut").rename({"cycle": "hours"})))
    answer = fitted.assess(frame.filter(unit="Bearing1_6")[:-10], within=30).row(0, named=True)
    assert answer["remaining"] < 2803 - answer["age"] and answer["high"] < 2803  # the longest life in training
    assert answer["fails_within_30"] > 0.1 and answer["low"] <= 10
