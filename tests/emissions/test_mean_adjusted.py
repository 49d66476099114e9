"""Hamilton's autoregression, against statsmodels and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

import statewise as sw

MEANS, COEFFICIENTS, VARIANCES = np.array([-1.0, 2.0]), np.array([[0.5, -0.2], [0.1, 0.3]]), np.array([1.0, 1.0])
TRANSITIONS = np.array([[0.9, 0.1], [0.2, 0.8]])


def hamilton(transitions=TRANSITIONS, start="stationary"):
    values = {"means": MEANS[:, None], "coefficients": COEFFICIENTS[..., None, None], "covariances": VARIANCES}
    emission = sw.Autoregressive(covariance="spherical", mean_adjusted=True, **values)
    return sw.HMM(emission=emission, start=start, transitions=transitions)


def test_scores_and_probabilities_are_those_of_statsmodels():
    model = hamilton()
    x = model.sample(300, 0)[0]
    peer = MarkovAutoregression(x, 2, 2).smooth([*TRANSITIONS[:, 0], *MEANS, VARIANCES[0], *COEFFICIENTS.T.ravel()])
    assert model.score(x) == pytest.approx(peer.llf)
    assert_allclose(model.predict_proba(x)[2:], peer.smoothed_marginal_probabilities, atol=1e-9)


def test_a_fit_finds_the_truth_and_its_residuals_are_normal():
    x = hamilton().sample(4000, 0)[0] + 1e6
    model = sw.HMM(2, sw.Autoregressive(2, mean_adjusted=True)).fit(x)
    assert_allclose(model.emission_.means[:, 0] - 1e6, MEANS, atol=0.1)
    assert_allclose(model.emission_.coefficients[..., 0, 0], COEFFICIENTS, atol=0.08)
    residuals = model.summary(x).residuals
    assert_allclose([residuals["deviation"][0], residuals["autocorrelation"][0]], [1, 0], atol=0.04)


def test_a_forecast_carries_the_deviations_across_a_change_of_state():
    ahead = hamilton([[0, 1], [1, 0]], [1, 0]).forecast(np.array([0.0, 1.0, 3.0]), 2)  # states 0, 1, 0, then 1, 0
    first = COEFFICIENTS[1] @ [3 - MEANS[0], 1 - MEANS[1]]
    assert_allclose(ahead.mean[:, 0], [MEANS[1] + first, MEANS[0] + COEFFICIENTS[0] @ [first, 3 - MEANS[0]]])
    assert_allclose(ahead.variance[:, 0], [1, 1.25])
    assert_allclose(ahead.interval(0.6827).high, ahead.mean + np.sqrt(ahead.variance), atol=0.05)


@pytest.mark.parametrize(
    ("emission", "complaint"),
    [
        (sw.Autoregressive(mean_adjusted=True), "needs lags"),
        (sw.Autoregressive(1, mean_adjusted=True, intercepts=[[0], [1]]), "not intercepts"),
        (sw.Autoregressive(1, means=[[0], [1]]), "not means"),
        (sw.Autoregressive(40, mean_adjusted=True), "engine states"),
        (sw.Mixed({0: sw.Autoregressive(1, mean_adjusted=True)}), "depends on earlier states"),
    ],
)
def test_mistakes_are_named(emission, complaint):
    with pytest.raises(sw.InputError, match=complaint):
        sw.HMM(2, emission).fit(np.random.default_rng(0).normal(size=200))
