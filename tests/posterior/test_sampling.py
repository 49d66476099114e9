import itertools
import warnings

import numpy as np
import pytest
from scipy import special, stats

import statewise as sw
from statewise.posterior import diagnostics

QUICK = {"draws": 150, "chains": 2}
CHAIN = {"start": [0.6, 0.4], "transitions": [[0.9, 0.1], [0.2, 0.8]]}
EMISSIONS = {
    "symbols": sw.Categorical(["a", "b", "c"], [[0.8, 0.15, 0.05], [0.05, 0.15, 0.8]]),
    "counts": sw.Poisson([[1.0, 4.0], [9.0, 2.0]]),
    "full": sw.Gaussian(means=[[0.0, 0], [4, 2]], covariances=[[[1, 0.5], [0.5, 1]], [[2, -1], [-1, 1]]]),
    "tied": sw.Gaussian("tied", means=[[0.0, 0], [4, 2]], covariances=[[1, 0.5], [0.5, 1]]),
    "diag": sw.Gaussian("diag", means=[[0.0, 0], [4, 2]], covariances=[[1, 2], [0.5, 1]]),
    "spherical": sw.Gaussian("spherical", means=[[0.0, 0], [4, 2]], covariances=[1, 2]),
    "lags": sw.Autoregressive(
        intercepts=[[0.0], [3]], coefficients=[[[[0.5]], [[0.3]]], [[[-0.6]], [[0]]]], covariances=[[[0.3]], [[1]]]
    ),
}


def simulated(name, rows=800, missing=0.0, **options):
    model = sw.HMM(emission=EMISSIONS[name], **CHAIN, **options)
    x, states = model.sample(rows, 1)
    if missing:
        x = x.astype(object if name == "symbols" else float)
        x[np.random.default_rng(2).random(x.shape) < missing] = np.nan
    return model, x, states


def test_paths_follow_the_exact_posterior():
    emission = sw.Categorical(probabilities=[[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]])
    model = sw.HMM(emission=emission, start=[0.6, 0.4], transitions=[[0.7, 0.3], [0.2, 0.8]])
    paths = model.sample_paths(np.tile([0, 1, 2], 20_000), lengths=[3] * 20_000, random_state=0).reshape(-1, 3)
    exact = [0.146633, 0.377057, 0.013466, 0.323192, 0.005586, 0.014364, 0.004788, 0.114913]
    np.testing.assert_allclose(np.bincount(paths @ [4, 2, 1]) / 20_000, exact, atol=0.015)


@pytest.mark.parametrize("name", EMISSIONS)
def test_known_parameters_are_recovered_through_gaps(name):
    model, x, states = simulated(name, missing=0.1)
    posterior = sw.sample_posterior(model, x, **QUICK)
    for parameter, value in {"transitions": model.transitions_, **model.emission_.given()}.items():
        draws = posterior.draws[parameter]
        assert (np.abs(draws.mean(axis=(0, 1)) - value) < 4 * draws.std(axis=(0, 1))).all()
        assert draws.std(axis=(0, 1)).max() < 0.3
    assert np.mean(posterior.state_probabilities.argmax(axis=1) == states) > 0.85
    assert posterior.model.score(x) > model.score(x) - 3
    assert posterior.forecast(3).samples.shape[:2] == (300, 3)


def test_posterior_matches_enumeration_of_paths_under_a_prior_and_a_label():
    x, counts = [0, 1, 1, 0, 1], np.array([[3.0, 0.0], [1.0, 2.0]])
    model = sw.HMM(2, sw.Categorical(2), prior=sw.Prior(start=0, transitions=counts, symbols=counts))
    weights, marginals, means = 0, 0, 0
    for path in (path for path in itertools.product([0, 1], repeat=5) if path[3] == 1):
        moves, symbols = counts + 1, counts + 1
        np.add.at(moves, (path[:-1], path[1:]), 1)
        np.add.at(symbols, (path, x), 1)
        weight = special.beta(*moves.T).prod() * special.beta(*symbols.T).prod()
        weights, marginals = weights + weight, marginals + weight * np.array(path)
        means += weight * moves / moves.sum(axis=1, keepdims=True)
    posterior = sw.sample_posterior(model, x, [None, None, None, 1, None], draws=2500, chains=2)
    np.testing.assert_allclose(posterior.state_probabilities[:, 1], marginals / weights, atol=0.04)
    np.testing.assert_allclose(posterior.model.transitions_, means / weights, atol=0.02)
    assert posterior.converged


def test_names_hold_where_the_sampler_swaps_them():
    x = np.array([0.0, 0.3, -0.2, 3.0, 3.3, 2.8])
    posterior = sw.sample_posterior(sw.HMM(3), x, draws=400, chains=2)
    assert posterior.state_probabilities.max(axis=1).mean() > 0.75  # a third, if names were left to drift


def test_frozen_values_and_topology_hold():
    x = np.repeat([0.0, 5, 10], 40) + np.random.default_rng(0).normal(size=120)
    model = sw.HMM(3, sw.Gaussian(means=[[0], [5], [11]]), topology="left-right", frozen="means")
    posterior = sw.sample_posterior(model, x, **QUICK)
    assert "means" not in posterior.draws and not hasattr(model, "history_")
    np.testing.assert_array_equal(posterior.model.emission_.means, [[0], [5], [11]])
    assert not posterior.draws["transitions"][:, :, [0, 1, 2, 2], [2, 0, 0, 1]].any()
    assert posterior.model.emission_.covariances[2, 0, 0] == pytest.approx(np.mean((x[80:] - 11) ** 2), rel=0.15)


def test_a_frozen_intercept_gives_the_regression_through_it():
    x = sw.HMM(emission=EMISSIONS["lags"].checked().take_states([1]), start=[1], transitions=[[1]]).sample(500, 0)[0]
    model = sw.HMM(1, sw.Autoregressive(1, intercepts=[[1.0]]), frozen="intercepts")
    slope = sw.sample_posterior(model, x, **QUICK).draws["coefficients"].mean()
    assert slope == pytest.approx(np.vdot(x[:-1], x[1:] - 1) / np.vdot(x[:-1], x[:-1]), abs=0.01)


def test_threads_and_units_change_nothing():
    _, x, _ = simulated("full", 300, missing=0.05)
    first, second = (sw.sample_posterior(sw.HMM(2, n_jobs=jobs), x, draws=20) for jobs in (1, 2))
    np.testing.assert_array_equal(first.draws["means"], second.draws["means"])
    moved = sw.sample_posterior(sw.HMM(2), x * [1e-6, 1e6] + [1, 0], draws=20)
    np.testing.assert_allclose((moved.draws["means"] - [1, 0]) / [1e-6, 1e6], first.draws["means"], atol=1e-3)


@pytest.mark.parametrize("emission", [sw.Gaussian(), sw.Gaussian("diag"), sw.Autoregressive(2)])
def test_constant_and_copied_columns_are_harmless(emission):
    x = simulated("full", 200, missing=0.03)[1]
    posterior = sw.sample_posterior(sw.HMM(2, emission, prior=None), np.c_[x, x[:, 0], np.full(200, 7.0)], draws=40)
    assert all(np.isfinite(draws).all() for draws in posterior.draws.values())
    np.testing.assert_allclose(posterior.forecast(2).mean[:, 3], 7, atol=0.01)


def test_a_forecast_of_one_state_is_students_t():
    x = np.random.default_rng(0).normal(5, 2, 8)
    low, high = sw.sample_posterior(sw.HMM(1), x, draws=3000, chains=1).forecast(1).interval(0.9)
    expected = stats.t.interval(0.9, 11, x.mean(), np.sqrt(9 * x.var() / 11 * (1 + 1 / 8)))
    np.testing.assert_allclose([low[0, 0], high[0, 0]], expected, atol=0.15 * x.std())


def test_a_forecast_steps_over_empty_last_rows_and_draws_missing_lags():
    frozen = ("start", "transitions", "intercepts", "coefficients", "covariances")
    emission = sw.Autoregressive(intercepts=[[0.0]], coefficients=[[[[0.5]], [[0.4]]]], covariances=[[[1.0]]])
    model = sw.HMM(emission=emission, start=[1], transitions=[[1]], frozen=frozen)
    x = [np.array([0, 0, np.nan, 10, np.nan]), np.arange(4.0)]
    posterior = sw.sample_posterior(model, x, draws=1500, chains=1)
    gap = 0.5 * 10 / 1.25
    assert posterior.forecast(1, 0).mean[0, 0] == pytest.approx(0.5 * (5 + 0.4 * gap) + 4, abs=0.12)
    assert posterior.forecast(1).mean[0, 0] == pytest.approx(2.3, abs=0.12)


def test_tables_intervals_and_progress():
    model, x, _ = simulated("diag", 200)
    calls = []
    posterior = sw.sample_posterior(model, [x[:120], x[120:]], **QUICK, progress=lambda *call: calls.append(call))
    assert calls == [("sampling", done, 450) for done in range(1, 451)]
    row = posterior.summary().filter(parameter="means").row(2, named=True)
    assert row["index"] == [1, 0] and row["low"] == posterior.interval("means")[0][1, 0]
    low, high = posterior.state_interval()
    smoothed = [posterior._batch.smoothed(draw)[:120] for draw in posterior._parameters(200)]
    np.testing.assert_allclose([low[0], high[0]], np.sort(smoothed, axis=0)[[9, -10]], atol=1e-6)


def test_diagnostics_agree_with_arviz():
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
    draws = np.random.default_rng(0).standard_t(3, (4, 301, 5))
    for step in range(1, 301):
        draws[:, step] += [0, 0.5, 0.95, -0.6, 0.2] * draws[:, step - 1]
    draws[0, :, 4] += 3
    each = draws.transpose(2, 0, 1)
    np.testing.assert_allclose(diagnostics.r_hat(draws), [arviz.rhat(one) for one in each], rtol=1e-9)
    np.testing.assert_allclose(diagnostics.bulk_size(draws), [arviz.ess(one) for one in each], rtol=1e-6)
    tails = [arviz.ess(one, method="tail", prob=(0.05, 0.95)) for one in each]
    np.testing.assert_allclose(diagnostics.tail_size(draws), tails, rtol=1e-6)
    posterior = sw.sample_posterior(*simulated("tied", 100)[:2], draws=10)
    assert posterior.to_arviz().posterior["transitions"].dims == ("chain", "draw", "state", "next_state")


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"emission": sw.GaussianMixture(2)}, "GaussianMixture"),
        ({"emission": sw.Gaussian(min_variance=1)}, "min_variance"),
        ({"durations": "poisson"}, "durations"),
        ({"order": 2}, "order"),
        ({"start": "stationary"}, "stationary"),
    ],
)
def test_what_has_no_conjugate_prior_is_refused_by_name(options, word):
    with pytest.raises(sw.InputError, match=word):
        sw.sample_posterior(sw.HMM(2, **options), np.arange(20.0))
