import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import decomposition

from statewise import prepare as p

nan = np.nan


def test_pca_agrees_with_scikit_learn_and_bridges_a_missing_cell(rng):
    x = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 5)) + rng.normal(0, 0.01, (300, 5))
    step = p.PCA(0.999).fit(x)
    expected = decomposition.PCA(2).fit_transform(stats.zscore(x))
    assert_allclose(step.transform(x), expected, atol=1e-9)
    x[::2, 1] = x[0] = nan
    assert np.isnan(step.transform(x)[0]).all()
    assert_allclose(step.transform(x)[1:], expected[1:], atol=0.1)


def test_a_blend_shares_out_the_weight_of_a_missing_sensor():
    frame = pl.DataFrame({"a": [1.0, None, None], "b": [5.0, 2, None], "c": [7.0, 8, 9]})
    prepared = p.Blend({"b": 1, "a": 3}, standardise=False).fit_transform(frame)
    assert prepared.columns == ("c", "score")
    assert_array_equal(prepared.values, [[7, 2], [8, 2], [9, nan]])


def test_symbols_rise_with_the_level():
    x = np.array([9.0, 0.1, 5.1, nan, 0, 5, 9.1])
    assert_array_equal(p.Quantise(3).fit_transform(x)[:, 0], [2, 0, 1, nan, 0, 1, 2])


@pytest.mark.parametrize("symbols", [8, 150])
def test_each_symbol_is_the_nearest_centre_whether_they_are_few_or_many(rng, symbols):
    rows = rng.normal(size=(5_000, 2))
    step = p.Quantise(symbols).fit(rows[:400])
    rows[[3, 4_500], [0, 1]] = nan
    distances = np.linalg.norm(((rows - step.means_) / step.scales_)[:, None] - step.centres_, axis=2)
    assert_array_equal(step.transform(rows)[:, 0], np.where(np.isnan(rows).any(axis=1), nan, distances.argmin(axis=1)))
