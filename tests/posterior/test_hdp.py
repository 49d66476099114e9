import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.posterior.alignment import disagreements

QUICK = {"max_states": 8, "draws": 30, "warmup": 250, "chains": 2}


def test_states_are_counted_by_occupancy(tmp_path):
    truth = np.repeat([0, 1, 2, 0, 2, 1], 60)
    x = 6 * truth + np.random.default_rng(5).standard_normal(360)
    hdp = sw.StickyHDP(max_states=10, draws=150, warmup=150).fit(x)
    assert np.mean((hdp.occupancy_ > 0.05).sum(axis=2) == 3) > 0.9
    assert hdp.n_states_ == 3 and hdp.counts_["probability"].sum() == pytest.approx(1)
    assert all(np.isfinite(draws).all() for draws in hdp.hyperparameters_.values())
    hdp.save(tmp_path / "hdp.json")
    np.testing.assert_array_equal(sw.load(tmp_path / "hdp.json").predict(x), truth)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_quick_switches_are_found_too(covariance):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 500)
    x = 6 * truth[:, None] + rng.normal(size=(500, 2))
    hdp = sw.StickyHDP(sw.Gaussian(covariance), **QUICK).fit(x)
    assert hdp.n_states_ == 3 and np.mean(hdp.predict(x) == truth) > 0.98


def test_noise_is_one_state():
    assert sw.StickyHDP(**QUICK).fit(np.random.default_rng(0).normal(size=(400, 2))).n_states_ == 1


def test_states_that_differ_only_in_dynamics_with_gaps_and_preparing():
    emission = sw.Autoregressive(
        intercepts=[[0.0]] * 2, coefficients=[[[[0.9]]], [[[-0.9]]]], covariances=[[[1.0]]] * 2
    )
    x, truth = sw.HMM(emission=emission, start=[1, 0], transitions=[[0.97, 0.03], [0.03, 0.97]]).sample(600, 0)
    x[::23] = np.nan
    frame = pl.DataFrame({"level": 100 * x[:, 0]})
    hdp = sw.StickyHDP(sw.Autoregressive(1), prepare=sw.prepare.Scale(), **QUICK).fit(frame)
    assert hdp.n_states_ == 2 and hdp.model_.columns_ == ("level",)
    assert sw.metrics.accuracy(truth, hdp.predict(frame), match=True) > 0.9


def test_disagreements_count_pairs_of_rows_whatever_the_names():
    paths = np.random.default_rng(0).integers(0, 3, (5, 12))
    together = paths[:, :, None] == paths[:, None]
    expected = (together[:, None] != together).sum(axis=(1, 2, 3)) / 2
    np.testing.assert_array_equal(disagreements([*paths[:4], 2 - paths[4]], 3), expected)


def test_other_emissions_are_refused():
    with pytest.raises(sw.InputError, match="Poisson"):
        sw.StickyHDP(sw.Poisson()).fit(np.arange(20))


def test_bee_dances(data_dir):
    accuracies = []
    for bee in (4, 5, 6):
        dance = pl.read_csv(data_dir / "bees" / f"bee{bee}_heading.csv")
        x = dance.select("x", "y", cos=pl.col("theta").cos(), sin=pl.col("theta").sin())
        found = sw.StickyHDP(sw.Autoregressive(1)).fit(x).predict(x)
        accuracies.append(sw.metrics.accuracy(dance["label"], found, match=True))
    assert np.mean(accuracies) >= 0.85
