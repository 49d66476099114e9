import inspect

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.learn.batch import Batch


def switching(noise, stay=0.97, rows=1500):
    """Two AR(2) states with opposite dynamics, driven by `noise`."""
    rng = np.random.default_rng(0)
    path, x = np.cumsum(rng.random(rows) > stay) % 2, noise(rng, rows)
    for row in range(2, rows):
        x[row] += (0.7 if path[row] else -0.7) * x[row - 2] + path[row]
    return x, path


def normal(rng, rows):
    return rng.standard_normal(rows)


def test_states_and_lags_are_recovered_and_a_right_model_gets_no_stickiness():
    model = sw.HMM(emission=sw.Autoregressive()).fit(switching(normal)[0])
    assert (len(model.states_), model.emission_.lags) == (2, 2)
    assert not model.fit_record_.sticky and model.emission.lags is None


def test_bursty_noise_earns_stickiness_but_the_transitions_stay_honest():
    x, path = switching(lambda rng, rows: rng.standard_t(4, rows), rows=3000)
    model = sw.HMM(2, sw.Autoregressive()).fit(x)
    assert model.fit_record_.sticky and sw.metrics.accuracy(path, model.predict(x), match=True) > 0.85
    assert np.diag(model.transitions_) == pytest.approx(0.97, abs=0.015)


def test_alternating_states_are_kept_whatever_their_noise():
    rng = np.random.default_rng(0)
    path = np.cumsum(rng.random(600) < 0.8) % 2
    x = 10 * path + rng.standard_t(5, 600)
    assert sw.metrics.accuracy(path, sw.HMM(2, sw.Autoregressive()).fit(x).predict(x), match=True) > 0.98


def test_components_are_chosen():
    rng = np.random.default_rng(0)
    x = np.repeat([0, 30] * 4, 100) + 8 * rng.integers(2, size=800) + rng.standard_normal(800)
    assert sw.HMM(2, sw.GaussianMixture()).fit(x).emission_.components == 2


@pytest.mark.parametrize("criterion", ["bic", "held-out"])
def test_select_scores_every_candidate_on_the_same_rows(criterion):
    x = switching(normal)[0]
    found = sw.select(x, states=[1, 2], lags=[0, 2], criterion=criterion)
    assert found.table["states", "lags"].row(0) == (2, 2) == (found.best.states, found.best.emission_.lags)
    single = found.table.filter(states=1, lags=0).row(0, named=True)
    assert single["log_likelihood"] == pytest.approx(-1498 / 2 * np.log(2 * np.pi * np.e * x[2:].var()), abs=0.01)
    assert single["bic"] == pytest.approx(2 * np.log(1498) - 2 * single["log_likelihood"])
    assert "plain HMM" in found.notes[0] and "most states" in found.notes[1]


@pytest.mark.parametrize(
    "wrong", [{"states": []}, {"states": [0]}, {"lags": [-1]}, {"criterion": "best"}, {"covariance": "x"}]
)
def test_select_names_a_wrong_argument(wrong):
    with pytest.raises(sw.InputError, match=next(iter(wrong))):
        sw.select(np.arange(50.0), **wrong)


def test_old_faithful_alternates(data_dir):
    durations = pl.read_csv(data_dir / "textbook/old-faithful.csv")["duration"].to_numpy()
    path = sw.HMM(2, sw.Autoregressive()).fit(durations).predict(durations)
    assert sw.metrics.accuracy((durations > 3) * 1, path, match=True) > 0.95


def test_only_the_winner_takes_steps_on_all_of_large_data(monkeypatch):
    rng = np.random.default_rng(0)
    x = 4.0 * (np.cumsum(rng.random(40_000) < 0.02) % 2) + rng.standard_normal(40_000)
    expect, states = Batch.e_step, []

    def counted(batch, parameters, rules):
        states.extend([parameters.emission.n_states] * (batch.rows == len(x)))
        return expect(batch, parameters, rules)

    monkeypatch.setattr(Batch, "e_step", counted)
    best = sw.select(x, states=[1, 2, 3], lags=0).best
    assert set(states) == {2} and len(states) <= best.n_iter_ + 1  # one more after the states are put in order


def test_select_takes_the_keywords_of_hmm_with_their_defaults():
    own = inspect.signature(sw.select).parameters
    expected = {name: value for name, value in sw.HMM().get_params().items() if name not in ("states", "transitions")}
    assert {name: own[name].default for name in expected} == expected
    best = sw.select(switching(normal)[0][:200], states=2, lags=0, topology="left-right", n_init=1).best
    assert best.n_init == 1 and best.transitions_[1, 0] == 0


@pytest.mark.parametrize("states", [1, 3, 7, 10])
def test_growing_finds_the_true_number_of_states_in_few_steps(states, monkeypatch):
    rng = np.random.default_rng(states)
    path = rng.permutation(np.arange(80) % states).repeat(30)
    x = 6.0 * np.column_stack([path % 4, path // 4]) + rng.standard_normal((len(path), 2))
    expect, steps = Batch.e_step, []
    monkeypatch.setattr(Batch, "e_step", lambda *arguments: steps.append(None) or expect(*arguments))
    one, two = (sw.HMM(emission=sw.Autoregressive(), n_jobs=jobs).fit(x) for jobs in (1, 2))
    assert (len(one.states_), one.emission_.lags) == (states, 0) and one.history_ == two.history_
    assert len(steps) / 2 < 250
