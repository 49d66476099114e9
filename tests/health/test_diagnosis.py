import copy

import numpy as np
import polars as pl
import pytest
from scipy import signal
from scipy.io import wavfile
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import statewise as sw
from statewise.health.diagnosis.recordings import Excerpts
from statewise.health.diagnosis.signatures import _Whitener

PITCHES = {"ball": 0.5, "inner": 1.0, "outer": 1.6}  # radians a sample


def ringing(pitch, seed, samples=3072):
    return signal.lfilter([1], [1, -1.8 * np.cos(pitch), 0.81], np.random.default_rng(seed).normal(size=samples))


def process(level, seed, rows=300):
    return np.random.default_rng(seed).normal(size=(rows, 2)) + np.array([50 + level, 7])


@pytest.fixture(scope="module")
def bearings():
    recordings = [ringing(pitch, seed) for pitch in PITCHES.values() for seed in range(3)]
    return sw.Diagnoser().fit(recordings, np.repeat(list(PITCHES), 3))


def test_gain_and_offset_do_not_fool_it(bearings):
    fresh = [ringing(pitch, 9) for pitch in PITCHES.values()]
    changed = [1000 * each + 40 for each in fresh]
    assert bearings.signal_ == "vibration" and bearings.predict(changed).tolist() == list(PITCHES)
    assert bearings.novelty(changed) == pytest.approx(bearings.novelty(fresh), abs=1e-6)


def test_a_new_fault_is_unknown_until_it_is_added(bearings):
    library = copy.deepcopy(bearings)
    models = dict(library.models_)
    assert library.predict(ringing(2.5, 9)).tolist() == ["unknown"]
    library.add("cage", ringing(2.5, 1))
    assert library.predict([ringing(2.5, 9), ringing(0.5, 9)]).tolist() == ["cage", "ball"]
    assert all(library.models_[fault] is model for fault, model in models.items())


def test_windows_follow_a_change_of_fault(bearings):
    window = bearings.window_
    recording = np.r_[ringing(0.5, 7, window), ringing(1.6, 8, 2 * window + 5)]
    table = bearings.rank(recording, 1, per_window=True)
    assert table["fault"].to_list() == ["ball", "outer", "outer"]
    assert table["end"].to_list() == [window, 2 * window, len(recording)]
    assert bearings.rank(recording)["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize("rows", [300, 3000])
def test_levels_are_the_signal_in_process_data_added_one_fault_at_a_time(rows):
    library = sw.Diagnoser()
    for level in (0, 2, 4):
        library.add(f"up {level}", pl.DataFrame(process(level, level, rows), ["heat", "flow"]))
    fresh = [pl.DataFrame(process(level, 9, 40), ["heat", "flow"]).select("flow", "heat") for level in (4, 0, 2, 12)]
    assert library.signal_ == "process"
    assert library.predict(fresh).tolist() == ["up 4", "up 0", "up 2", "unknown"]


def test_healthy_data_helps_when_recordings_are_short():
    rng = np.random.default_rng(0)
    mixing, shifts = rng.normal(size=(12, 12)), 0.9 * np.eye(12)[:4]

    def runs(count, rows):
        return np.concatenate([(rng.normal(size=(count, rows, 12)) + shift) @ mixing for shift in shifts])

    known, fresh, truth = runs(1, 36), runs(50, 20), np.repeat(range(4), 50)
    plain = sw.Diagnoser(unknown=0).fit(known, range(4))
    helped = sw.Diagnoser(unknown=0).fit(known, range(4), healthy=rng.normal(size=(2000, 12)) @ mixing)
    assert helped.score(fresh, truth) > plain.score(fresh, truth) + 0.05


def test_held_out_rows_are_whole_recordings_or_contiguous_blocks():
    rows = np.arange(90.0)
    learned, held = Excerpts.of(sw.Sequences.stacked(rows), np.zeros(1)).split(1)
    assert held.values.ravel().tolist() == list(range(30, 60)) and learned.lengths.tolist() == [30, 30]
    _, held = Excerpts.of(sw.Sequences.stacked(rows, [10, 50, 30]), np.array([4, 7, 4])).split(0)
    assert held.values.ravel().tolist() == [*range(10), *range(60, 90)]


def test_refusals_leave_the_library_as_it_was(bearings):
    for call, message in [
        (lambda: bearings.predict(np.ones(3000)), "flat"),
        (lambda: bearings.predict(np.ones((3000, 2))), "1 columns"),
        (lambda: bearings.add("unknown", ringing(2, 0)), "cannot name"),
        (lambda: bearings.add("tiny", ringing(2, 0, 10)), "at least 30"),
        (lambda: bearings.add("dead", np.ones(3000)), "dead"),
        (lambda: sw.Diagnoser(signal="sound").add("a", ringing(2, 0)), "signal"),
    ]:
        with pytest.raises(sw.InputError, match=message):
            call()
    assert bearings.classes_.tolist() == list(bearings.models_) == list(PITCHES)


def test_saving_and_cloning(bearings, tmp_path):
    path, recording = tmp_path / "faults.json", ringing(1.0, 5)
    bearings.save(path)
    loaded = sw.load(path)
    assert loaded.rank(recording).equals(bearings.rank(recording))
    with pytest.raises(NotFittedError):
        clone(bearings).predict(recording)
    del loaded.folds_["ball"]
    loaded.save(path)
    with pytest.raises(sw.InputError, match="do not agree"):
        sw.load(path)


def test_rows_that_fill_a_gap_in_time_are_not_counted(tmp_path):
    rng = np.random.default_rng(0)
    library = sw.Diagnoser(window=20).fit([rng.normal(level, 1, (200, 1)) for level in (0, 4)], ["leak", "clog"])
    log = pl.DataFrame({"second": np.r_[0:30, 35:60], "heat": rng.normal(size=55)})
    log.write_csv(tmp_path / "log.csv")
    gappy = sw.read(tmp_path / "log.csv", time="second")
    assert gappy.n_rows == 60
    assert library.rank(gappy, 1).select("start", "end").rows() == [(0, 55)]
    assert library.rank(gappy, 1, per_window=True).select("start", "end").rows() == [(0, 20), (20, 35), (35, 55)]


def test_columns_of_faults_and_groups_are_no_sensors():
    frames = [
        pl.DataFrame(process(4 * (run % 2), run), ["heat", "flow"]).with_columns(fault=run % 2, day=run // 2)
        for run in range(6)
    ]
    library = sw.Diagnoser().fit(frames, "fault", groups="day")
    assert library.columns_ == ("heat", "flow")
    assert library.add(2, frames[:4], groups="day").excerpts_[2].groups.tolist() == [0, 0, 1, 1]
    assert sw.Diagnoser().add(0, [each.drop("fault") for each in frames], groups="day").columns_ == ("heat", "flow")


def test_healthy_is_an_answer_and_more_healthy_data_joins_it():
    library = sw.Diagnoser().fit([process(2, 0), process(4, 1)], [1, 2], healthy=process(0, 2))
    assert library.predict([process(0, 3), process(4, 4)]).tolist() == ["healthy", 2]
    for again, rows in ((process(0, 2), 300), (process(0, 5), 600)):
        assert len(library.add(1, process(2, 6), healthy=again).excerpts_["healthy"].values) == rows


def cycles(count, seed, leak=0.0, late=0, warm=0.0, load=0.0):
    """A press: its flow runs through a programme, a leak lowers it a little, and a sticky valve delays it."""
    rng = np.random.default_rng(seed)
    flow = 40.0 * (np.arange(60) >= 10 + late) - 15 * (np.arange(60) >= 40) - leak
    loads = load + rng.normal(size=(count, 1, 1)) * 0.5
    return np.c_[flow, np.full(60, 50 + warm), np.full(60, 9.0)] + loads * [0, 1, 2] + rng.normal(size=(count, 60, 3))


@pytest.fixture(scope="module")
def press():
    return sw.Diagnoser().fit(
        [*cycles(20, 0, late=2), *cycles(20, 1, warm=8)], ["valve"] * 20 + ["cooler"] * 20, healthy=cycles(20, 2)
    )


def test_cycles_are_compared_phase_by_phase_and_at_another_load(press):
    assert press.cycle_ == press.window_ == 60 and press.accuracy_ == 1
    for name, fault in {"healthy": {}, "valve": {"late": 2}, "cooler": {"warm": 8}}.items():
        assert set(press.predict(cycles(20, 3, load=1.5, **fault))) == {name}
    log = np.vstack([*cycles(1, 4), *cycles(2, 5, late=2)])
    assert press.rank(log, 1, per_window=True)["fault"].to_list() == ["healthy", "valve", "valve"]


def test_an_unseen_fault_that_is_small_beside_the_cycle_is_unknown(press):
    assert set(press.predict(cycles(20, 6, leak=4))) == {"unknown"}


def test_many_sound_sensors_do_not_hide_a_fault_in_one():
    def crowded(seed, **fault):
        return np.dstack([cycles(20, seed, **fault), np.random.default_rng(seed + 9).normal(size=(20, 60, 40))])

    library = sw.Diagnoser(states=1, lags=0).fit([*crowded(0), *crowded(1, late=2)], np.repeat(["sound", "valve"], 20))
    assert set(library.predict(crowded(2))) == {"sound"} and set(library.predict(crowded(3, leak=5))) == {"unknown"}


def test_two_cycles_of_each_fault_are_enough_to_name_it():
    library = sw.Diagnoser().fit([*cycles(2, 0), *cycles(2, 1, leak=3)], [0, 0, 1, 1])
    assert library.cycle_ == 60 and library.score([*cycles(9, 2), *cycles(9, 3, leak=3)], np.repeat([0, 1], 9)) == 1


def test_a_larger_share_of_unknown_flags_more(press):
    fresh = cycles(50, 7, leak=1)
    assert (copy.deepcopy(press).set_params(unknown=0.3).novelty(fresh) > 1).mean() > (press.novelty(fresh) > 1).mean()


def test_a_missing_sensor_leaves_the_others_to_answer(press):
    assert set(press.predict(cycles(10, 8, late=2) * [1, 1, np.nan])) == {"valve"}


def test_one_very_plain_fault_leaves_the_others_sure():
    library = sw.Diagnoser().fit([process(level, level, 900) for level in (0, 3, 3000)], ["a", "b", "c"])
    assert library.predict_proba([process(0, 5), process(3, 6)]).diagonal().min() > 0.95


@pytest.mark.parametrize("shape", [(5, 9), (9, 5)])
def test_low_rank_distances_equal_those_of_the_whole_covariance(shape):
    residuals, errors = np.random.default_rng(0).normal(size=(2, *shape))
    precision = np.linalg.inv(0.7 * residuals.T @ residuals / shape[0] + 0.3 * np.eye(shape[1]))
    assert _Whitener(residuals, 0.3).squares(errors) == pytest.approx((errors @ precision * errors).sum(axis=1))


def test_a_constant_sensor_makes_nothing_unknown():
    def logged(level, seed, rows):
        return np.c_[process(level, seed, rows), np.full(rows, 0.1)]

    library = sw.Diagnoser().fit([logged(0, 0, 300), logged(3, 1, 300)], ["a", "b"])
    assert library.predict([logged(3, 2, rows) for rows in (23, 77, 500)]).tolist() == ["b"] * 3


def test_cycles_that_begin_anywhere_are_still_told_apart():
    def rolled(leak, seed):
        return [np.roll(each, 7 * place, axis=0) for place, each in enumerate(cycles(30, seed, leak))]

    library = sw.Diagnoser().fit(rolled(0, 0) + rolled(1, 1), np.repeat([0, 1], 30))
    assert library.cycle_ is None and library.score(rolled(0, 2) + rolled(1, 3), np.repeat([0, 1], 30)) > 0.9


def test_another_sampling_rate_is_refused(tmp_path):
    def wav(name, rate, pitch):
        wavfile.write(tmp_path / name, rate, ringing(pitch, 0).astype(np.float32))
        return sw.read(tmp_path / name)

    library = (
        sw.Diagnoser(states=1, lags=8).add("ball", wav("a.wav", 12_000, 0.5)).add("inner", wav("b.wav", 12_000, 1))
    )
    library.save(tmp_path / "faults.json")
    library, fast = sw.load(tmp_path / "faults.json"), wav("c.wav", 48_000, 1)
    for call in (
        library.predict,
        lambda data: library.add("cage", data),
        lambda data: library.add("ball", ringing(0.5, 1), healthy=data),
    ):
        with pytest.raises(sw.InputError, match=r"48,000 rows .* 12,000"):
            call(fast)
    assert library.predict(ringing(1, 5)).tolist() == ["inner"]


def test_a_real_rig_that_has_cooled_by_a_degree_has_no_new_fault_but_a_sticking_valve_is_one(data_dir):
    saved = np.load(data_dir / "hydraulic/hydraulic.npz")
    cooler, valve, leak, pressure, unsettled = saved["profile"].T
    usable = (cooler == 100) & (unsettled == 0)
    known, others = (usable & (valve == 100) & rows for rows in (pressure >= 115, pressure < 115))
    library = sw.Diagnoser().fit(saved["X"][known], leak[known])
    assert library.score(saved["X"][others], leak[others]) > 0.95
    assert np.mean(library.predict(saved["X"][usable & (valve == 73) & (leak == 0)]) == "unknown") > 0.9


def test_unseen_leaks_of_a_real_rig_are_unknown(data_dir):
    saved = np.load(data_dir / "hydraulic/hydraulic.npz")
    cooler, valve, leak, pressure, unsettled = saved["profile"].T
    usable = (valve == 100) & (unsettled == 0)
    known = usable & (leak == 0) & (pressure >= 115)
    library = sw.Diagnoser().fit(saved["X"][known], cooler[known])
    assert set(library.predict(saved["X"][usable & (leak == 2) & (cooler == 100)])) == {"unknown"}
    others = usable & (leak == 0) & ~known
    assert library.score(saved["X"][others], cooler[others]) > 0.95
