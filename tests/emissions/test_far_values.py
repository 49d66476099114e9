"""Readings that lie very far from the rest, or from a model's level."""

import numpy as np
import pytest

import statewise as sw

TRUTH = np.tile(np.repeat([0, 1], 200), 3)


@pytest.mark.parametrize("code", [-999999, 3.4e38])
@pytest.mark.parametrize("columns", [[0], [0, 1]])
@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_code_for_no_reading_leaves_the_other_states_their_variances(code, columns, covariance):
    x = np.random.default_rng(0).normal(size=(1200, 2)) + np.outer(TRUTH, [3, 0])
    x[50::100, columns] = code
    model = sw.HMM(3, sw.Gaussian(covariance)).fit(x)
    path = model.predict(x)
    assert sw.metrics.accuracy(TRUTH, path, match=True) > 0.98
    assert model.emission_.linear().variances[path[[100, 300]]] == pytest.approx(np.ones((2, 2)), rel=0.15)


def test_such_codes_can_be_lags():
    x = np.random.default_rng(0).normal(size=(1200, 2)) + np.outer(TRUTH, [3, 0])
    x[50::100] = -999999
    assert sw.metrics.accuracy(TRUTH, sw.HMM(4, sw.Autoregressive(1)).fit(x).predict(x), match=True) > 0.95


@pytest.mark.parametrize(("level", "lags"), [(0, 1), (1e6, 1), (1e6, 2)])
def test_a_running_total_that_starts_late_scores_as_if_the_rows_began_there(level, lags):
    noise = np.random.default_rng(0).normal(size=(1200, 2))
    x = np.column_stack([level + np.cumsum(5 + noise[:, 0] * (1 + TRUTH)), noise[:, 1] + 3 * TRUTH])
    model = sw.HMM(2, sw.Autoregressive(lags)).fit(x)
    x[:3, 0] = np.nan
    assert model.score(x) == pytest.approx(model.score(x[3:]), abs=50)  # the first readings have a very wide prior
