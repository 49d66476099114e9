"""EM steps against plain formulas, and the objective's climb."""

import numpy as np
import pytest
import reference
from hmmlearn import hmm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statewise as sw

KINDS = ["full", "diag", "tied", "spherical"]


@pytest.mark.parametrize("kind", KINDS)
def test_gaussian_steps_match_hmmlearn(kind):
    rng = np.random.default_rng(0)
    model = reference.random_model(rng, "gaussian", kind, states=5, width=3, prior=None, max_iter=3, tol=0)
    x, lengths = model.sample(30_000, rng)[0] * 1.1, [20_000, *[100] * 100]
    peer = hmm.GaussianHMM(5, kind, n_iter=3, tol=-np.inf, init_params="", covars_prior=0, covars_weight=0)
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    peer.means_, peer.covars_ = model.emission.means, model.emission.covariances
    model.fit(x, lengths=lengths), peer.fit(x, lengths)
    assert_allclose(model.history_, peer.monitor_.history, 1e-10)
    assert_allclose(model.transitions_, peer.transmat_, 1e-8)
    assert_allclose(
        model.emission_.linear().matrices, peer.covars_[:5] if kind != "spherical" else peer.covars_[::3], 1e-8
    )


@pytest.mark.parametrize("frozen", [(), ("intercepts",), ("coefficients",)])
def test_an_autoregressive_step_is_weighted_least_squares(frozen):
    rng = np.random.default_rng(1)
    model = reference.random_model(rng, "autoregressive", prior=None, max_iter=1, frozen=frozen)
    x, before = model.sample(3000, rng)[0] + 0.2, model.emission
    weights, design = model.predict_proba(x)[2:], np.c_[x[1:-1], x[:-2], np.ones(len(x) - 2)]
    after = model.fit(x).emission_
    free = np.array(["coefficients" not in frozen] * 4 + ["intercepts" not in frozen])
    for k, root in enumerate(np.sqrt(weights).T[:, :, None]):
        solution = np.c_[*before.coefficients[k], before.intercepts[k]].T
        solution[free] = np.linalg.lstsq(design[:, free] * root, (x[2:] - design[:, ~free] @ solution[~free]) * root)[0]
        assert_allclose(np.c_[*after.coefficients[k], after.intercepts[k]].T, solution, atol=1e-9)
        residuals = (x[2:] - design @ solution) * root
        assert_allclose(after.covariances[k], residuals.T @ residuals / weights[:, k].sum(), atol=1e-9)


def test_a_step_with_missing_cells_uses_their_conditional_moments():
    rng = np.random.default_rng(2)
    model = reference.random_model(rng, width=5, prior=None, max_iter=1)
    x, before = model.sample(400, rng)[0], model.emission
    x[rng.random(x.shape) < 0.35] = np.nan
    informative = ~np.isnan(x).all(axis=1)
    weights = model.predict_proba(x)[informative]
    after = model.fit(x).emission_
    for k, (mean, covariance) in enumerate(zip(before.means, before.covariances, strict=True)):
        filled, spread = x[informative], np.zeros((5, 5))
        for row, weight in zip(filled, weights[:, k], strict=True):
            seen = ~np.isnan(row)
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
            row[:] = mean + gain @ (row - mean)[seen]
            spread += weight * (covariance - gain @ covariance[seen])
        assert_allclose(after.means[k], np.average(filled, 0, weights[:, k]), atol=1e-10)
        expected = np.cov(filled.T, aweights=weights[:, k], bias=True) + spread / weights[:, k].sum()
        assert_allclose(after.covariances[k], expected, atol=1e-10)


@given(
    st.integers(0, 2**30),
    st.sampled_from(["gaussian", "mixture", "autoregressive", "categorical"]),
    st.sampled_from(KINDS),
    st.sampled_from(["ergodic", "left-right", "masked"]),
    st.sampled_from(["weak", None]),
    st.sampled_from([0, 0.2]),
)
def test_the_objective_never_falls(seed, family, kind, topology, prior, missing):
    rng = np.random.default_rng(seed)
    x = reference.random_model(rng, family, kind, width=3).sample(600, rng)[0].astype(float)
    if family != "autoregressive":
        x[rng.random(x.shape) < missing] = np.nan
    model = reference.random_model(rng, family, kind, topology, width=3, prior=prior, max_iter=12, tol=0)
    history = np.array(model.fit(x, lengths=[1, 199, 400]).history_)
    assert len(history) == 12
    assert np.diff(history).min() > -1e-8 * np.abs(history).max()


@pytest.mark.parametrize("emission", [sw.Gaussian(), sw.Gaussian("diag"), sw.Autoregressive(1), sw.GaussianMixture(2)])
@pytest.mark.parametrize("prior", ["weak", None])
def test_constant_and_repeated_columns_are_harmless(emission, prior):
    rng = np.random.default_rng(3)
    truth = np.repeat([0, 1, 0, 1], [300, 40, 200, 60])
    x = 6 * truth[:, None] + rng.normal(size=(600, 2))
    path = sw.HMM(2, emission, prior=prior).fit(wide := np.c_[x, np.full(600, 0.1), x[:, 0]]).predict(wide)
    assert max(np.mean(path == truth), np.mean(path != truth)) > 0.98


def test_far_apart_states_keep_their_own_spread():
    x = np.repeat([0, 5e3, 0, 5e3], 250) + np.random.default_rng(4).normal(size=1000)
    assert_allclose(sw.HMM(2).fit(x).emission_.covariances.ravel(), 1, rtol=0.2)


def test_a_coarse_sensor_does_not_take_the_states():
    rng = np.random.default_rng(5)
    truth = np.repeat([0, 1, 2, 0, 1, 2], 150)
    x = np.c_[1.5 * truth + rng.normal(size=900), np.round(32 + 0.55 * rng.normal(size=900))]
    assert sw.metrics.accuracy(truth, sw.HMM(3).fit(x).predict(x), match=True) > 0.95


def test_clean_plateaus_are_not_taken_for_a_coarse_sensor():
    x = np.c_[np.repeat([0.0, 100.0] * 5, 50), np.random.default_rng(6).normal(size=500)]
    assert sw.HMM(2).fit(x).emission_.covariances[:, 0, 0].max() < 10


def test_a_prior_on_each_mean_says_which_state_is_which():
    levels = np.array([[20.0], [0], [30], [10], [40]])
    x = np.repeat(np.tile(np.arange(5) * 10.0, 3), 40) + np.random.default_rng(7).normal(size=600)
    assert_allclose(sw.HMM(5, prior=sw.Prior(means=levels)).fit(x).emission_.means, levels, atol=0.5)
