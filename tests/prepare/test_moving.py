import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statewise import prepare as p

nan = np.nan


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("window", [2, 5, 8, 500])
def test_moving_statistics_agree_with_pandas(rng, window, causal):
    x = np.where(rng.random((200, 2)) < 0.3, nan, rng.normal(size=(200, 2)).round(1))
    rolling, gaps = pd.DataFrame(x).rolling(window, min_periods=1, center=not causal), 0 * x
    assert_allclose(p.MovingMedian(window, causal=causal).fit_transform(x), rolling.median() + gaps, atol=1e-12)
    assert_allclose(p.Detrend(window, causal=causal).fit_transform(x), x - rolling.mean(), atol=1e-12)
    spread = (rolling.max() - rolling.min()).where(rolling.count() > 1)
    expected = np.hstack([x, rolling.std() + gaps, spread + gaps])
    assert_allclose(p.Stability(window, ["std", "range"], causal=causal).fit_transform(x), expected, atol=1e-7)


def test_a_spike_leaves_no_error_behind():
    x = np.r_[0.3, 1e15, np.full(30, 0.1)]
    assert_array_equal(p.Stability(5).fit_transform(x)[6:, 1], 0)


def test_slopes_and_lines_agree_with_polyfit(rng):
    x = rng.normal(size=40)
    lines = np.array([np.polyfit(np.arange(-5, 1), x[end - 6 : end], 1) for end in range(6, 41)])
    assert_allclose(p.Deltas(6).fit_transform(x)[5:], np.c_[x[5:], lines[:, 0]], atol=1e-12)
    assert_allclose(p.Detrend(6, "line").fit_transform(x)[5:, 0], x[5:] - lines[:, 1], atol=1e-12)


def test_gaps_are_held_or_interpolated():
    x = np.array([nan, 1, nan, nan, 4, nan, nan, nan, 8, nan])
    assert_array_equal(p.FillGaps(2).fit_transform(x)[:, 0], [nan, 1, 1, 1, 4, 4, 4, nan, 8, 8])
    step = p.FillGaps(2, causal=False).fit(x)
    assert_array_equal(step.transform(x)[:, 0], [nan, 1, 2, 3, 4, nan, nan, nan, 8, nan])
    assert np.flatnonzero(step.unreliable(x)).tolist() == [0, 5, 6, 7, 9]


def test_differences_and_log_returns():
    x = np.array([[1.0, 5], [2, 6], [8, 7]])
    assert_array_equal(p.Difference(columns=0).fit_transform(x), [[nan, 5], [1, 6], [6, 7]])
    assert_allclose(p.LogReturns().fit_transform(x)[:, 0], np.log([nan, 2, 4]))
