import numpy as np
import polars as pl
import pytest
from scipy import stats

import statewise as sw
from statewise.storage import dumps, loads

STAGES = ["new", "worn", "critical"]
RNG = np.random.default_rng(0)
PATHS = [np.repeat([0, 1, 2], RNG.geometric([1 / 40, 1 / 25, 1 / 10]) + 3) for _ in range(20)]
FLEET = [RNG.normal(size=(len(path), 2)) + np.array([[0, 0], [2, 1], [4, 3]])[path] for path in PATHS]
LEVELS = [np.digitize(unit.sum(axis=1), [0, 1.5, 3, 5, 7]) for unit in FLEET]
TRUTH = np.array(STAGES)[np.concatenate(PATHS)]


def given(transitions):
    count = len(transitions)
    emission = sw.Gaussian(means=np.arange(count)[:, None], covariances=np.full((count, 1, 1), 0.5))
    return sw.Wear.of(sw.HMM(emission=emission, start=np.eye(count)[0], transitions=transitions))


@pytest.fixture(scope="module")
def wear():
    return sw.Wear(STAGES).fit(FLEET)


@pytest.mark.parametrize(
    ("options", "fleet"),
    [
        ({}, FLEET),
        ({"emission": sw.Categorical()}, LEVELS),
        ({}, [np.array(list("abcdef"))[unit] for unit in LEVELS]),
        ({"emission": sw.Categorical(), "prepare": sw.prepare.Quantise(10)}, FLEET),
    ],
)
def test_stages_are_recovered_without_looking_ahead(options, fleet):
    fitted = loads(dumps(sw.Wear(STAGES, **options).fit(fleet)))
    assert np.mean(np.concatenate(fitted.predict(fleet)) == TRUTH) > 0.93
    unit, stream = fleet[0], fitted.stream()
    whole = fitted.filter(unit)
    cut = fitted.filter([unit[: rows + 1] for rows in range(len(unit))])
    np.testing.assert_allclose([each[-1] for each in cut], whole, atol=1e-9)
    np.testing.assert_allclose([stream.update(row) for row in unit], whole, atol=1e-9)


def test_labels_fix_the_stages():
    fitted = sw.Wear(STAGES).fit(FLEET, [np.array(STAGES)[path] for path in PATHS])
    np.testing.assert_allclose(
        fitted.model_.emission_.means[1], np.concatenate(FLEET)[TRUTH == "worn"].mean(0), atol=0.02
    )


def test_the_onset_follows_the_true_one_and_stays_put(wear):
    rows, true = wear.onset(FLEET)["row"].to_numpy(), np.array([np.sum(path == 0) for path in PATHS])
    assert np.mean((rows >= true) & (rows <= true + 7)) >= 0.9
    frame = pl.concat(
        pl.DataFrame(FLEET[0][:end]).with_columns(unit=pl.lit(name), hour=100 + pl.int_range(end))
        for name, end in [("before", rows[0]), ("at", rows[0] + 1)]
    )
    table = wear.onset(sw.Sequences(frame, by="unit", time="hour"))
    assert table.rows() == [("before", None, None), ("at", rows[0], 100 + rows[0])]


def test_known_waits():
    wear = given([[0.9, 0.08, 0.02, 0], [0, 0.8, 0.15, 0.05], [0, 0, 0.7, 0.3], [0, 0, 0, 1]])
    readings = np.array([0.1, 0.4, 1.2, 1.6, 2.1])
    known, seen = wear.rows_until(3, probabilities=[0.5, 0.3, 0.2, 0]), wear.rows_until(3, readings)
    for wait, first, beyond_12, mean, variance, quantiles in [
        (known, [0, 0.075, 0.0725], 0.33585705141725, 11.25, 99.6875, [1, 8, 31]),
        (
            seen,
            [0.10879964222140824, 0.1826781023213894],
            0.059843338225338896,
            4.403777242218742,
            20.327430191462867,
            [0, 3, 13],
        ),
        (
            seen.given_not_yet(),
            [0, 0.20497983503589842],
            0.06714914071006946,
            4.941399769178289,
            20.1524384338232,
            [1, 4, 14],
        ),
    ]:
        chances = wait.probabilities(12)[0]
        np.testing.assert_allclose(chances[: len(first)], first, rtol=1e-9)
        np.testing.assert_allclose([1 - chances.sum(), 1 - wait.chance_within(12)[0]], beyond_12, rtol=1e-9)
        np.testing.assert_allclose([wait.mean[0], wait.variance[0]], [mean, variance], rtol=1e-9)
        assert [wait.quantile(level)[0] for level in (0.05, 0.5, 0.95)] == quantiles
    assert wear.rows_until(3, readings, every_row=True).mean[2] == pytest.approx(
        wear.rows_until(3, readings[:3]).mean[0]
    )


@pytest.mark.parametrize("leave", [0.5, 0.03, 1e-6])
def test_the_wait_for_a_stage_that_is_passed_through_is_geometric(leave):
    wait = given([[1 - leave, leave, 0], [0, 0.5, 0.5], [0, 0, 1]]).rows_until(1, probabilities=np.eye(3))
    np.testing.assert_allclose(wait.mean, [1 / leave, 0, np.inf])
    np.testing.assert_allclose(wait.probabilities(9)[0], stats.geom.pmf(np.arange(10), leave))
    for level in (0.1, 0.5, 0.75, 0.99):
        assert wait.quantile(level).tolist() == [stats.geom.ppf(level, leave), 0, np.inf]


def test_a_stage_that_may_be_skipped_is_reached_only_sometimes():
    wait = given([[0.5, 0.3, 0.2], [0, 0.5, 0.5], [0, 0, 1]]).rows_until(1, probabilities=[1, 0, 0])
    assert wait.chance_within(1000) == pytest.approx(0.6)
    assert (wait.mean[0], wait.quantile(0.4)[0], wait.quantile(0.7)[0]) == (np.inf, 2, np.inf)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda wear: sw.Wear(1).fit(FLEET), "two stages"),
        (lambda wear: sw.Wear().filter(FLEET), "not fitted"),
        (lambda wear: sw.Wear.of(wear), "an HMM"),
        (lambda wear: wear.rows_until("broken", FLEET), "no stage 'broken'"),
        (lambda wear: wear.rows_until("worn"), "either"),
        (lambda wear: wear.rows_until("worn", probabilities=[0.5, 0.5]), "3 stages"),
        (lambda wear: wear.rows_until("worn", probabilities=[0, 1, 0]).given_not_yet(), "certain"),
        (lambda wear: wear.onset(FLEET, 1), "between 0 and 1"),
    ],
)
def test_bad_input_gets_a_message(wear, call, cause):
    with pytest.raises(sw.InputError, match=cause):
        call(wear)


def test_stages_keep_their_own_types():
    assert set(sw.Wear([0, "worn"]).fit(FLEET).predict(FLEET[0])) == {0, "worn"}


def test_failed_units_end_in_the_last_stage_though_they_differ_more_than_they_wear():
    rng = np.random.default_rng(0)
    ramps = [np.clip(1 - np.arange(rows)[::-1] / 30, 0, 1) for rows in rng.integers(100, 300, 20)]
    fleet = [
        rng.normal(size=(len(ramp), 10)) + np.outer(ramp, np.eye(10)[0] * 12) + rng.normal(size=10) for ramp in ramps
    ]
    fitted = loads(dumps(sw.Wear(STAGES).fit(fleet[:10])))
    assert all(own[-1] == "critical" and own[-40] != "critical" for own in fitted.predict(fleet))


def test_running_units_need_not_end_in_the_last_stage():
    young = [unit[path == 0] for unit, path in zip(FLEET[:10], PATHS, strict=False)]
    fitted = sw.Wear(STAGES).fit(young + FLEET[10:], censored=[True] * 10 + [False] * 10)
    np.testing.assert_allclose(fitted.model_.emission_.means[2], [4, 3], atol=0.25)
