"""A regime has one number, whichever kind of model finds it."""

import numpy as np
import pytest

import statewise as sw


@pytest.mark.parametrize("lags", [0, 1])
@pytest.mark.parametrize("telling", [0, 1])
def test_select_numbers_states_as_a_segmenter_does(lags, telling):
    truth = np.repeat([2, 0, 1, 2, 0], 200)
    x = np.random.default_rng(0).normal(size=(1000, 2))
    x[:, telling] = x[:, telling] * np.array([2.0, 0.5, 1])[truth] + 20 * truth
    best = sw.select(x, 3, lags).best
    assert np.mean(best.predict(x) == sw.Segmenter(3).fit(x).predict(x)) > 0.98
    assert best.summary().states["occupancy"].to_list() == pytest.approx(np.bincount(best.predict(x)) / 1000, abs=0.01)
