"""What comparisons of models rest on: the same rows, and a true count of free parameters."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import statewise as sw

NOISE = np.random.default_rng(0).normal(size=(8, 50, 1))


@pytest.mark.parametrize("lags", [0, 2])
@pytest.mark.parametrize("unit", [0.001, 100])
def test_a_grid_search_finds_the_lags_in_any_unit(unit, lags):
    x = NOISE.copy()
    for row in range(2, 50):
        x[:, row] += 0.35 * lags * x[:, row - 2]
    search = GridSearchCV(sw.HMM(1, sw.Autoregressive(0)), {"emission__lags": [0, 1, 2, 4]}, cv=4)
    assert search.fit(list(unit * x)).best_params_["emission__lags"] == lags


def test_only_a_scorer_gets_the_first_rows_scored():
    emission = sw.Autoregressive(intercepts=[[0]], coefficients=[[[[0.6]]]], covariances=[[[1]]])
    model, x = sw.HMM(emission=emission, start=[1], transitions=[[1]]), np.array([[2.0], [1.0]])
    assert model.score(x) == pytest.approx(norm.logpdf(1, 1.2))
    assert check_scoring(model)(model, x) == pytest.approx(norm.logpdf(1, 1.2) + norm.logpdf(2, 0, 1 / 0.8))


@pytest.mark.parametrize(
    ("emission", "bounds", "pinned"),
    [
        (sw.Gaussian(), sw.Bounds(means=(0, 0)), 4),
        (sw.Gaussian(), sw.Bounds(means={(0, "b"): (0, 0), 1: (-1, 1)}), 1),
        (sw.Gaussian(), sw.Bounds(deviations={0: (1, 1)}), 2),
        (sw.Gaussian("diag"), sw.Bounds(deviations={(None, 1): (1, 1)}), 2),
        (sw.Gaussian("tied"), sw.Bounds(deviations=(1, 1)), 2),
        (sw.Gaussian("spherical"), sw.Bounds(deviations={1: (1, 1)}), 1),
        (sw.Gaussian(), sw.Bounds(transitions={(0, 0): (0.9, 0.9)}), 1),
    ],
)
def test_values_that_bounds_pin_are_not_free(emission, bounds, pinned):
    x = pl.DataFrame(NOISE.reshape(-1, 2), schema=["a", "b"])
    free, bounded = (sw.HMM(2, emission, bounds=each, n_init=1, max_iter=1).fit(x) for each in (None, bounds))
    assert free.n_parameters_ - bounded.n_parameters_ == pinned


class Logged(sw.HMM):
    def score(self, X, y=None, *, lengths=None):
        return super().score(X, y, lengths=lengths)


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda model: Logged(**model.get_params(deep=False)),
        lambda model: sw.Clusterer(model, 1),
        sw.Pooled,
    ],
    ids=["pipeline", "subclass", "clusterer", "pooled"],
)
def test_a_scorer_gets_every_row_through_a_wrapper(wrap):
    """In units that are e times smaller, each row that is scored loses one nat."""
    x = list(np.random.default_rng(0).normal(size=(3, 40, 1)))

    def scores(unit):
        rows = [each * unit for each in x]
        model = wrap(sw.HMM(1, sw.Autoregressive(4))).fit(rows)
        return np.array([check_scoring(model)(model, rows), model.score(rows)])

    assert scores(1) - scores(np.e) == pytest.approx([120, 108], abs=1e-3)
