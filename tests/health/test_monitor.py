import copy
import datetime
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import signal, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import statewise as sw
from statewise.health.monitor.forecaster import Autoregression
from statewise.health.monitor.own_model import row_likelihoods
from statewise.stream import Tracker

NAMES = ["heat", "flow", "load"]


def healthy(rows, seed=0, memory=0.5):
    noise = np.random.default_rng(seed).normal(size=(rows, 3)) @ np.linalg.cholesky(0.5 * np.eye(3) + 0.5).T
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)


@pytest.fixture(scope="module")
def monitor():
    return sw.Monitor().fit(pl.DataFrame(healthy(4000), NAMES))


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_false_alarms_are_near_the_asked_rate(rate):
    share = sw.Monitor(false_alarm_rate=rate).fit(healthy(20_000)).predict(healthy(60_000, 1)).mean()
    assert rate / 3 < share < 1.5 * rate


FAULTS = {
    "level": lambda x: x + np.linspace(0, 30, len(x)),
    "spread": lambda x: 3 * x,
    "stuck": lambda x: np.full(len(x), 0.1),
    "silent": lambda x: np.full(len(x), np.nan),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught_and_blamed_on_its_sensor(monitor, fault):
    rows = healthy(600, 2)
    rows[300:, 1] = FAULTS[fault](rows[300:, 1])
    table, event = monitor.assess(rows), monitor.events(rows).row(-1, named=True)
    assert table["alarm"][:300].mean() < 0.1 < 0.9 < table["alarm"][360:].mean()
    assert table["health"][360:].mean() < 0.5 < table["health"][:300].mean()
    assert (event["sensors"][0], event["end"], event["ongoing"]) == ("flow", 600, True)
    assert fault in table["check"]


def test_a_change_of_rhythm_alone_is_caught():
    rows = healthy(4200, memory=0)[:, 0]
    alternating = np.abs(rows[4000:]) * np.resize([1, -1], 200)
    assert (
        sw.Monitor().fit(rows[:4000]).assess(alternating)["check"][30:] == "dynamics"
    ).sum() > 50  # 3.8 deviations a window


@pytest.mark.parametrize("change", [np.linspace(0, 20, 3000), np.full(3000, 12.0)], ids=["creep", "step"])
@pytest.mark.parametrize("rows", [400, 2000])
def test_a_slow_sensor_far_from_its_healthy_level_alarms_and_stays_in_alarm(rows, change):
    quiet = []
    for seed in range(5):
        slow = healthy(rows + 3000, seed, memory=0.99)
        fitted = sw.Monitor().fit(slow[:rows])
        quiet.append(fitted.predict(slow[rows:]).mean())
        slow[rows:, 0] += change
        assert fitted.assess(slow[rows:])[-500:].select("alarm", "check", "sensor").unique().rows() == [
            (True, "level", "0")
        ]
    assert np.mean(quiet) < 0.03
    assert "0" in fitted.wandering_


def warming(rows, seed):
    """The first sensor rises by one deviation of its first 400 rows in every 115."""
    return healthy(rows, seed) * [0.05, 1, 1] + np.outer(np.arange(rows) / 115, [1, 0, 0])


def test_a_steady_healthy_trend_may_go_on_but_not_for_ever_nor_by_a_step():
    rows = warming(8000, 0)
    fitted, later = sw.Monitor().fit(rows[:400]), rows[400:]
    alarms = fitted.predict(later)
    assert alarms[:4000].mean() < 0.02 and alarms[6000:].all()
    stream = fitted.stream()
    assert [stream.update(row)["score"] for row in later[:600]] == pytest.approx(
        fitted.assess(later[:600])["score"].to_list()
    )
    stepped = later[:3000] + np.outer(np.arange(3000) >= 1000, [10, 0, 0])
    assert fitted.predict(stepped)[1020:].all() and fitted.predict(later * [-1, 1, 1])[1500:].all()
    assert fitted.predict(later[2000:3000], age=2000).mean() < 0.02 and fitted.predict(later[2000:3000])[20:].all()


def test_a_noisy_sensor_that_drifts_is_followed_and_a_step_of_the_same_size_is_not():
    rows = healthy(4400, 1, memory=0) + np.outer(np.sin(np.arange(4400) / 100), [0.7, 0, 0])
    fitted, later = sw.Monitor().fit(rows[:400]), rows[400:]
    assert fitted.predict(later + np.outer(np.linspace(0, 8, 4000), [1, 0, 0])).mean() < 0.03
    assert fitted.predict(later + np.outer(np.arange(4000) >= 500, [8, 0, 0]))[520:].all()


def test_a_lasting_break_between_two_slow_sensors_stays_in_alarm():
    pair = healthy(3000, memory=0.995)[:, :1] + 0.02 * np.random.default_rng(1).normal(size=(3000, 2))
    pair[2500:, 1] += 0.3
    alarms = sw.Monitor().fit(pair[:2000]).predict(pair[2000:])
    assert alarms[:500].mean() < 0.05 and alarms[520:].all()


def test_a_short_record_still_catches_a_step():
    for seed in range(5):
        rows = healthy(1500, seed, memory=0)
        rows[1400:, 0] += 4
        assert sw.Monitor().fit(rows[:300]).predict(rows[300:])[-70:].mean() > 0.9


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("noise", [1, 0])
def test_a_code_for_missing_in_the_healthy_data_blinds_nothing(noise, count):
    rows = healthy(2300) * [noise, 1, 1]
    rows[np.arange(count if noise else 1) * 47 + 20, 0] = -9999
    rows[2100:, 0] += 5
    assert sw.Monitor().fit(rows[:2000]).predict(rows[2000:])[130:].all()


def test_a_burst_in_a_counter_that_was_always_zero_alarms_and_one_flicker_does_not():
    fitted, rows = sw.Monitor().fit(healthy(2000) * [1, 1, 0]), healthy(300, 1) * [1, 1, 0]
    rows[50, 2], rows[200:210, 2] = 1, 1e6
    assert fitted.events(rows).select("check", "sensors").rows() == [("level", ["2"])]
    assert not fitted.predict(rows)[:200].any()


def switching(rows, seed):
    """Three loads, each held for 50 to 300 rows."""
    rng = np.random.default_rng(seed)
    load = np.repeat(np.cumsum(rng.integers(1, 3, rows)) % 3, rng.integers(50, 300, rows))[:rows]
    return healthy(rows, seed) + load[:, None] * [20.0, -30.0, 0.0]


def test_regimes_are_learned_so_that_a_small_shift_or_a_level_between_them_alarms():
    fitted, rows = sw.Monitor().fit(switching(4000, 0)), switching(3000, 1)
    assert (fitted.n_regimes_, fitted.period_) == (3, None) and "in 3 regimes" in fitted.summary()
    assert fitted.predict(rows).mean() < 0.02
    assert fitted.predict(rows + np.array([3, 0, 0]))[30:].mean() > 0.95
    assert fitted.predict(healthy(300) + np.array([10, -15, 0]))[10:].all()


def daily(rows, seed, period=96, start=0):
    busy = (np.arange(start, start + rows) % period < period / 3)[:, None]
    return healthy(rows, seed) + busy * [12.0, 8.0, 0.0]


@pytest.mark.parametrize("period", [96, 61.7, 1000])
def test_a_rhythm_is_learned_and_found_again_at_any_phase(period):
    fitted = sw.Monitor().fit(daily(int(12 * period), 0, period))
    assert fitted.period_ == pytest.approx(period, rel=0.002)
    rows = daily(int(10 * period), 1, period, start=int(0.6 * period))
    assert fitted.predict(rows)[int(period) :].mean() < 0.03
    missed = slice(int(5.4 * period), int(5.72 * period))  # the busy hours of one day
    rows[missed] = healthy(len(rows[missed]), 2)
    assert fitted.predict(rows)[missed][12:].all()


def test_healthy_sequences_may_begin_anywhere_in_the_cycle():
    fitted = sw.Monitor().fit([daily(700, 0), daily(500, 1, start=40), daily(300, 2, start=77)])
    told = fitted.explain(daily(300, 3, start=10), "0")[100:]
    assert told["expected"].to_numpy() == pytest.approx(12.0 * (np.arange(110, 310) % 96 < 32), abs=1)
    assert (told["high"] - told["low"]).median() == pytest.approx(6, rel=0.2)


def test_a_rhythm_without_noise_raises_no_alarm():
    rows = (np.arange(1800) % 24 < 8)[:, None] * [5.0, 10.0]
    assert not sw.Monitor().fit(rows[:1200]).predict(rows[1200:]).any()


def test_age_says_where_in_the_cycle_a_sequence_should_begin():
    fitted, gap = sw.Monitor().fit(daily(960, 0)), np.full((1, 3), np.nan)
    busy, idle = (fitted.explain(gap, "0", age=age)["expected"][0] for age in (10, 60))
    assert busy - idle == pytest.approx(6, abs=1)  # half of the prior, times the 12 between them


def loaded(rows, load, seed, fault=0.0):
    rng = np.random.default_rng(seed)
    given = load + rng.normal(size=rows)
    return pl.DataFrame({"load": given, "heat": 2 * given + fault + 0.3 * rng.normal(size=rows)})


@pytest.mark.parametrize("options", [{"context": "load"}, {"model": sw.HMM(1, sw.Regression("load"))}])
def test_context_may_move_as_long_as_the_sensors_follow(options):
    fitted = sw.Monitor(**options).fit(loaded(3000, 0, 0))
    assert fitted.predict(loaded(300, 4, 1)).mean() < 0.1
    assert fitted.events(loaded(300, 0, 2, fault=1)).select("sensors", "ongoing").rows() == [(["heat"], True)]
    told = fitted.explain(today := loaded(50, 0, 3))
    assert told["expected"].to_numpy() == pytest.approx(2 * today["load"].to_numpy(), abs=0.1)


def test_the_effect_of_context_may_bend():
    def fan(rows, seed, fault=0.0):
        speed = np.random.default_rng(seed).uniform(0, 3, rows)
        return np.c_[speed, speed**3 + fault + 0.5 * healthy(rows, seed + 9)[:, 0]]

    fitted = sw.Monitor(context=0).fit(fan(2000, 0))
    assert fitted.predict(fan(1000, 1)).mean() < 0.03 < 0.9 < fitted.predict(fan(300, 2, fault=2)).mean()


@pytest.mark.parametrize("make", [healthy, switching, daily])
def test_an_accepted_level_is_healthy_and_faults_still_alarm(make, tmp_path):
    fitted, setting = sw.Monitor().fit(make(2000, 0)), np.array([0, 0, 15])
    new = healthy if make is switching else make
    assert fitted.predict(new(500, 1) + setting)[20:].all()
    fitted.accept(new(500, 1) + setting).save(tmp_path / "monitor.json")
    fitted = sw.load(tmp_path / "monitor.json")
    assert fitted.predict(np.r_[new(960, 2) + setting, make(960, 3)]).mean() < 0.05
    assert fitted.predict(new(300, 4) + setting / 2)[30:].all() and fitted.predict(new(300, 4) + setting + 4)[30:].all()


def test_accepted_noise_and_runs_are_healthy(monitor):
    rows = healthy(2000, 1) * [1, 2.5, 1]
    rows[:, 2] = np.repeat(rows[::40, 2], 40)
    accepted = copy.deepcopy(monitor).accept(rows[:1000])
    assert accepted.predict(rows[1000:]).mean() < 0.1 < 0.9 < monitor.predict(rows[1000:]).mean()
    with pytest.raises(sw.InputError, match="at least 40 rows"):
        accepted.accept(rows[:10])


def test_on_delay_hysteresis_and_merging():
    known, rows = healthy(2000), healthy(3000, 1)
    rows[:, 0] += np.linspace(0, 1.5, 3000)  # hovers about the limit
    plain = sw.Monitor(on_delay=1, hysteresis=0, merge=0).fit(known)
    score, over = plain.assess(rows)["score"].to_numpy(), plain.predict(rows)
    assert (over == (score > 1)).all()
    managed, expected, run = sw.Monitor(on_delay=5, hysteresis=0.3).fit(known), [False], 0
    for value in score:
        run = run + 1 if value > 1 else 0
        expected.append(run >= 5 or (expected[-1] and value > 0.7))
    assert managed.predict(rows).tolist() == expected[1:]
    events = managed.events(rows)
    assert (events["start"][1:] - events["end"][:-1] > 50).all() and 4 * len(events) < len(plain.events(rows))


def test_an_alarm_ends_soon_after_its_cause(monitor):
    rows = healthy(400, 1)
    rows[100:200, 0] = 1e9
    assert 200 < monitor.events(rows)["end"][0] < 250


def test_a_short_record_says_how_much_more_it_needs():
    short, long = sw.Monitor().fit(healthy(200)), sw.Monitor().fit(healthy(20_000))
    assert short.rows_needed_ > 1000 and long.rows_needed_ == 0
    assert f"{short.rows_needed_:,} more healthy rows" in short.summary()


def test_several_sequences_are_not_joined(monitor):
    parts = [healthy(300, seed) for seed in range(5)]
    parts[0][-50:] += 9
    together = monitor.assess(parts)["score"].to_numpy()
    assert together == pytest.approx(np.concatenate([monitor.assess(part)["score"] for part in parts]), abs=1e-9)
    assert monitor.events(parts).filter("ongoing")["sequence"][0] == 0
    assert sw.Monitor().fit(parts[1:]).predict(healthy(5000, 9)).mean() < 0.02


def test_units_do_not_matter():
    rows, other = healthy(1500), lambda x: x * [1e-5, 1, 1e6] + [1, -50, 0]
    scores = [sw.Monitor().fit(each[:1000]).assess(each)["score"].to_numpy() for each in (rows, other(rows))]
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


def test_plain_limits():
    fitted = sw.Monitor(limits={"Heat": (None, 2.0), 2: (-2.5, 9)}).fit(pl.DataFrame(healthy(500), NAMES))
    rows = healthy(400, 1)
    outside = (rows[:, 0] > 2) | (rows[:, 2] < -2.5)
    plain = sw.Monitor().fit(healthy(500)).predict(rows)
    assert outside.any() and (fitted.predict(rows) == outside | plain).all()


def test_columns_are_found_by_name_and_events_have_times(monitor):
    rows, start = healthy(100, 3), datetime.datetime(2024, 1, 1)
    rows[40:70, 2] = np.nan
    times = [start + datetime.timedelta(minutes=row) for row in range(100)]
    frame = pl.DataFrame(rows, NAMES).with_columns(at=pl.Series(times)).select("load", "at", "heat", "flow")
    event = monitor.events(sw.Sequences(frame, time="at")).filter(check="silent").row(0, named=True)
    assert (event["start"], event["end"], event["start_time"], event["end_time"]) == (50, 70, times[50], times[70])
    backwards = monitor.assess(sw.Sequences(frame.reverse(), time="at"))
    assert backwards["score"].reverse().equals(monitor.assess(rows)["score"])
    assert monitor.events(sw.Sequences(frame[:5], time="at")).is_empty()
    with pytest.raises(sw.InputError, match="no column 'flow'"):
        monitor.predict(frame.drop("flow"))


def test_gaps_add_no_false_alarms(monitor):
    rows = healthy(6000, 4)
    rows[np.random.default_rng(0).random(rows.shape) < 0.2] = np.nan
    assert monitor.predict(rows).mean() < 0.015


def test_missing_sensors_are_integrated_out():
    covariance, residuals = np.cov(healthy(9).T), np.array([[1.0, 5.0, -2.0], [0.3, 9.0, 0.5]])
    model = Autoregression(np.zeros((3, 3)), np.zeros(3), *[np.linalg.inv(covariance)] * 2)
    found = model.errors(residuals, residuals, np.array([[False, True, False]] * 2))[:, 0]
    expected = -stats.multivariate_normal(cov=covariance[::2, ::2]).logpdf(residuals[:, ::2])
    assert np.diff(found) == pytest.approx(np.diff(expected))


@pytest.mark.parametrize("options", [{}, {"durations": "poisson"}, {"order": 2}])
def test_viterbi_gains_sum_to_the_best_path_of_each_prefix(options):
    rows = healthy(200)
    model = sw.HMM(2, sw.Autoregressive(1), n_init=1, max_iter=3, **options).fit(rows)
    gains = row_likelihoods(Tracker(model), sw.Sequences.stacked(rows[:30]), np.zeros(30, np.int64), viterbi=True)
    assert np.cumsum(gains)[[4, 29]] == pytest.approx([model.decode(rows[:end]).log_prob for end in (5, 30)])


def test_a_model_of_symbols_catches_a_changed_order_and_new_words():
    rng = np.random.default_rng(0)
    words = np.array(["open", "read", "close"])[np.cumsum(rng.random(3000) < 0.1) % 3]
    fitted = sw.Monitor(sw.HMM(3, sw.Categorical(), n_init=3)).fit(words[:2000])
    assert fitted.predict(words[2000:]).mean() < 0.04
    assert fitted.predict(rng.permutation(words))[20:].mean() > 0.9
    assert fitted.predict(np.array(["erase"] * 30))[-1]


def test_a_model_of_words_and_numbers():
    busy = np.arange(1500) // 50 % 2
    frame = pl.DataFrame({"heat": healthy(1500)[:, 0] + 5 * busy, "mode": np.array(["idle", "busy"])[busy]})
    fitted = sw.Monitor(sw.HMM(2, sw.Mixed({"heat": sw.Gaussian(), "mode": sw.Categorical()}))).fit(frame[:1000])
    assert fitted.predict(frame[1000:]).mean() < 0.03
    assert fitted.predict(frame[1000:].with_columns(pl.col("mode").reverse())).mean() > 0.9


def test_constant_and_copied_sensors():
    rows = np.c_[healthy(1200)[:, [0, 0]], np.ones(1200)]
    assert sw.Monitor().fit(rows[:600]).predict(rows[600:]).mean() < 0.03
    assert sw.Monitor().fit(np.ones(200)).predict(np.r_[np.ones(50), np.zeros(50)])[[49, 99]].tolist() == [False, True]


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, healthy(60), "40 more"),
        ({}, healthy(600).reshape(60, 10, 3), "too short"),
        ({}, healthy(200) * [1, np.nan, 1], "'1' has no healthy reading"),
        ({}, healthy(200) * [1, np.inf, 1], "infinite"),
        ({"false_alarm_rate": 0}, healthy(200), "false_alarm_rate"),
        ({"on_delay": 0}, healthy(200), "on_delay"),
        ({"hysteresis": 1}, healthy(200), "hysteresis"),
        ({"context": "load"}, healthy(200), "no column names"),
        ({"context": [0, 1, 2]}, healthy(200), "no sensor to watch"),
        ({"context": 0, "model": sw.HMM(2)}, healthy(200), "as its inputs"),
        ({"model": 3}, healthy(200), "statewise.HMM"),
        ({"limits": {"heat": (0, 1)}}, healthy(200), "no column 'heat'"),
        ({"limits": {0: (2, 1)}}, healthy(200), r"\(low, high\)"),
    ],
)
def test_refusals(options, rows, message):
    with pytest.raises(sw.InputError, match=message):
        sw.Monitor(**options).fit(rows)


def test_saving_and_scikit_learn_habits(monitor, tmp_path):
    rows, path = healthy(200, 1), tmp_path / "monitor.json"
    monitor.save(path)
    for copied in (sw.load(path), pickle.loads(pickle.dumps(monitor))):
        assert copied.assess(rows).equals(monitor.assess(rows))
    with pytest.raises(NotFittedError):
        clone(monitor).predict(rows)
    damaged = sw.load(path)
    damaged.checks_.baseline.scales[0, 0, 1] = -1
    damaged.save(path)
    with pytest.raises(sw.InputError, match="scale"):
        sw.load(path)


def test_the_cold_spell_of_a_real_machine(data_dir):
    heat = pl.read_parquet(data_dir / "anomalies/nab/machine_temperature_system_failure.parquet")[:, 0].to_numpy()
    alarms = sw.Monitor().fit(heat[:2126]).predict(heat[2126:])
    assert alarms[heat[2126:] < 35].mean() > 0.85 and alarms.mean() < 0.05


def test_a_real_pump_that_is_still_warming_up(data_dir):
    path = data_dir / "skab/anomaly-free/anomaly-free.csv"
    rows = pl.read_csv(path, separator=";", infer_schema_length=None)[:4000, 1:]
    assert sw.Monitor().fit(rows[:400]).predict(rows[400:]).mean() < 0.03


def test_a_limit_by_place_is_refused_where_the_number_names_another_sensor():
    frame = pl.DataFrame(healthy(300), ["1", "2", "3"])
    with pytest.raises(sw.InputError, match="write '1' or '2'"):
        sw.Monitor(limits={1: (None, -9)}).fit(frame)
    first = sw.Monitor(limits={np.int64(0): (None, -9)}).fit(frame).assess(frame).row(0, named=True)
    assert (first["check"], first["sensor"]) == ("limit", "1")


@pytest.mark.parametrize("likelihood", ["forward", "viterbi"])
@pytest.mark.parametrize("step", ["difference", "log-returns"])
def test_gaps_add_no_false_alarms_to_a_model_of_changes(step, likelihood):
    known, new = (1 + 1e-4 * healthy(3000, seed) for seed in (0, 1))  # in small units, a cell less is a large surprise
    new[np.random.default_rng(2).random(new.shape) < 0.05] = np.nan
    assert sw.Monitor(sw.HMM(2, prepare=step), likelihood=likelihood).fit(known).predict(new).mean() < 0.015
