"""What `Segmenter` finds in simulated series whose regimes are known."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter, sawtooth
from sklearn.metrics import adjusted_rand_score

import statewise as sw

ROWS = 6000
TIME = np.arange(ROWS)
TRUTH = np.repeat([0, 1, 0, 2, 1, 2, 0], [900, 700, 1100, 800, 650, 1000, 850])
TWO = (TRUTH == 1) * 1


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


def slow(rng, memory, rows=ROWS):
    return lfilter([np.sqrt(1 - memory**2) or 1], [1, -memory], rng.normal(size=rows))


def found_in(x, **arguments):
    return sw.Segmenter(**arguments).fit(x).predict(x)


def boundaries(path):
    return np.flatnonzero(np.diff(path)) + 1


def assert_finds(truth, path, within):
    assert len(set(path)) == len(set(truth)) and len(boundaries(path)) == len(boundaries(truth))
    assert np.abs(boundaries(path) - boundaries(truth)).max() <= within
    assert adjusted_rand_score(truth, path) > 0.9


def correlated(rng):
    first, second = rng.normal(size=(2, ROWS))
    return np.c_[first, np.where(TWO, 0.9, -0.9) * first + 0.44 * second]


KINDS = {
    "level": (TRUTH, 0, lambda rng: 10 * TRUTH + rng.normal(size=ROWS)),
    "level, with no noise": (TRUTH, 0, lambda rng: TRUTH * 1.0),
    "levels near and far": (TRUTH, 1, lambda rng: np.choose(TRUTH, [0, 6, 5000]) + rng.normal(size=ROWS)),
    "faint level": (TWO, 15, lambda rng: 1.2 * TWO + rng.normal(size=ROWS)),
    "level in slow noise": (TWO, 4, lambda rng: 6 * TWO + slow(rng, 0.9)),
    "spread": (TRUTH, 10, lambda rng: 4.0**TRUTH * rng.normal(size=ROWS)),
    "correlation": (TWO, 10, correlated),
    "rhythm": (TRUTH, 20, lambda rng: np.sin(np.cumsum(0.15 * 2.0**TRUTH)) + 0.1 * rng.normal(size=ROWS)),
    "rhythm and rest": (
        TRUTH,
        25,
        lambda rng: (TRUTH < 2) * np.sin(np.cumsum(0.2 * 2.5**TRUTH)) + rng.normal(0, 0.2, ROWS),
    ),
    "waveform": (
        TWO,
        30,
        lambda rng: np.where(TWO, 1.22 * sawtooth(TIME / 5), np.sin(TIME / 5)) + 0.05 * rng.normal(size=ROWS),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_regimes_are_told_apart_and_known_when_they_return(kind, rng):
    truth, within, make = KINDS[kind]
    assert_finds(truth, found_in(make(rng)), within)


NO_REGIMES = {
    "normal": lambda rng: rng.normal(size=(ROWS, 3)),
    "Cauchy": lambda rng: rng.standard_cauchy(ROWS),
    "skewed": lambda rng: rng.lognormal(size=ROWS),
    "coin": lambda rng: rng.random(ROWS) < 0.2,
    "words": lambda rng: rng.choice(["a", "b", "c"], ROWS),
    "wide": lambda rng: rng.normal(size=(300, 200)),
    "slow noise": lambda rng: slow(rng, 0.98),
    "random walk": lambda rng: slow(rng, 1),
    "sine": lambda rng: np.sin(TIME / 8),
    "slow sine in noise": lambda rng: np.sin(TIME / 60) + 0.1 * rng.normal(size=ROWS),
    "pulses": lambda rng: np.exp(5 * np.sin(TIME / 20)) + rng.normal(size=ROWS),
    "line": lambda rng: TIME * 0.1,
    "decay": lambda rng: np.exp(-np.arange(12_000) / 4000),
    "trend in noise": lambda rng: TIME / 600 + rng.normal(size=ROWS),
    "constant": lambda rng: np.full(500, 7.0),
    "five rows": lambda rng: rng.normal(size=5),
    "one row": lambda rng: np.array([3.0]),
}


@pytest.mark.parametrize("kind", NO_REGIMES)
def test_one_state_is_the_answer_where_nothing_lasts(kind, rng):
    x = NO_REGIMES[kind](rng)
    model = sw.Segmenter().fit(x)
    assert model.states_ == [0] and len(model.segments(x)) == 1


def with_cells(x, cells, value):
    x = np.array(x, float)
    x[cells] = value
    return x


AWKWARD = {
    "spikes": lambda x, rng: with_cells(x, rng.random(ROWS) < 0.01, 500),
    "sentinels": lambda x, rng: with_cells(x, rng.random(ROWS) < 0.05, -9999),
    "a run of sentinels": lambda x, rng: with_cells(x, slice(2000, 2200), -9999),
    "overflows": lambda x, rng: with_cells(x, [5, 1200, 1201, 1202, 1203], np.float32(3.4e38)),
    "scattered gaps": lambda x, rng: with_cells(x, rng.random(ROWS) < 0.3, np.nan),
    "a long gap": lambda x, rng: with_cells(x, slice(1900, 2400), np.nan),
    "a slower sensor": lambda x, rng: with_cells(np.c_[x, rng.normal(size=ROWS)], (TIME % 10 > 0, 0), np.nan),
    "a twin that drops out": lambda x, rng: with_cells(
        np.c_[x, x + rng.normal(size=ROWS)], (slice(1200, 3200), 1), np.nan
    ),
    "a sensor that starts late": lambda x, rng: with_cells(np.c_[x, rng.normal(size=ROWS)], (slice(3000), 1), np.nan),
    "held": lambda x, rng: x[::10].repeat(10),
    "coarse": lambda x, rng: (x / 4).round(),
    "a coin": lambda x, rng: np.c_[x, rng.random(ROWS) < 0.5],
    "a restless flag": lambda x, rng: np.c_[x, np.cumsum(rng.random(ROWS) < 0.1) % 2],
    "a slow flag": lambda x, rng: np.c_[x, np.cumsum(rng.random(ROWS) < 0.005) % 2],
    "a running total": lambda x, rng: np.c_[x, np.cumsum(x + 10)],
    "totals and a counter": lambda x, rng: np.c_[
        x, np.cumsum(TRUTH == 1), np.cumsum(TRUTH == 2), TIME // 1400, TIME % 900
    ],
    "a drift": lambda x, rng: np.c_[x, slow(rng, 1)],
    "the same in other units": lambda x, rng: np.c_[x, 1.8 * x + 32],
    "a constant": lambda x, rng: np.c_[np.ones(ROWS), x, np.full(ROWS, np.nan)],
    "one of forty": lambda x, rng: np.c_[rng.normal(size=(ROWS, 39)), x],
}


@pytest.mark.parametrize("trouble", AWKWARD)
def test_awkward_data_gives_the_same_regimes(trouble, rng):
    assert_finds(TRUTH, found_in(AWKWARD[trouble](6.0 * TRUTH + rng.normal(size=ROWS), rng)), 10)


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("start", [150, 3333])
def test_a_brief_state_is_kept_if_it_is_unmistakable(others, start, rng):
    truth = with_cells(TWO * others, slice(start, start + 30), 3).astype(int)
    assert_finds(truth, found_in(5 * truth + rng.normal(size=ROWS)), 1)


@pytest.mark.parametrize("lengths", [np.full(200, 10), np.random.default_rng(0).integers(6, 15, 2000)])
def test_stays_of_ten_rows(lengths, rng):
    truth = np.repeat(np.arange(len(lengths)) % 2, lengths)
    assert_finds(truth, found_in(10 * truth + rng.normal(size=len(truth))), 0)


def test_a_flag_gives_the_regimes_if_nothing_else_does(rng):
    assert_finds(TWO, found_in(np.c_[rng.normal(size=ROWS), TWO]), 0)


def test_more_columns_than_a_stay_has_rows(rng):
    truth = np.repeat([0, 1, 2, 0], 75)
    assert_finds(truth, found_in(rng.normal(size=(3, 200))[truth] + rng.normal(size=(300, 200))), 0)


def test_a_temperature_that_lags_behind_its_steps_has_their_levels(rng):
    x = 20 + lfilter([0.15], [1, -0.85], 10.0 * TWO) + 0.3 * rng.normal(size=ROWS)
    assert sw.Segmenter().fit(x).summary().profiles["mean"].to_list() == pytest.approx([20, 30], abs=0.2)


def test_units_offsets_and_threads_change_nothing(rng):
    x = np.c_[np.sin(np.cumsum(0.2 + 0.2 * TWO)), 2.0 * (TRUTH == 2)] + 0.3 * rng.normal(size=(ROWS, 2))
    path = found_in(x, n_jobs=1)
    assert len(set(path)) == 3
    assert (found_in(x, n_jobs=2) == path).all()
    assert (found_in(x * [1e-9, 1e12] + [0, 1e15]) == path).all()


def test_words_alone_and_beside_numbers(rng):
    words = np.where(rng.random(ROWS) < 0.3 + 0.5 * TWO, "read", rng.choice(["open", "write"], ROWS))
    assert_finds(TWO, found_in(words), 30)
    table = pl.DataFrame({"call": words, "load": 4.0 * (TRUTH == 2) + rng.normal(size=ROWS)})
    assert_finds(TRUTH, found_in(table), 30)


def test_a_regime_is_known_in_another_sequence_and_in_new_data(rng):
    def recorded(truth):
        return np.sin(np.cumsum(0.2 * 2.0**truth)) + 0.1 * rng.normal(size=len(truth))

    truths = [TRUTH[:2000], TRUTH[2000:], np.full(700, 1)]
    model = sw.Segmenter().fit(sequences := [recorded(truth) for truth in truths])
    paths = model.predict([*sequences, recorded(TRUTH[::-1])])
    assert adjusted_rand_score(np.concatenate([*truths, TRUTH[::-1]]), np.concatenate(paths)) > 0.97


def test_a_state_that_comes_late_in_long_data_is_found(rng):
    truth = np.repeat(np.r_[np.arange(1600) % 2, np.arange(400) % 2 * 2], rng.integers(30, 90, 2000))
    assert_finds(truth, found_in(8 * truth + rng.normal(size=len(truth)), stays=60), 1)
