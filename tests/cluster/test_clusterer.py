"""Mixtures of HMMs, on simulated sequences and on a published analysis."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

import statewise as sw


def machine(stay, high=4.0):
    emission = sw.Gaussian(means=[[0.0], [high]], covariances=[[[1.0]], [[1.0]]])
    return sw.HMM(emission=emission, start=[0.5, 0.5], transitions=[[stay, 1 - stay], [1 - stay, stay]])


def simulated(kinds, truth, rows=60):
    return [kinds[kind].sample(rows, seed)[0] for seed, kind in enumerate(truth)]


TRUTH = np.repeat([0, 1], [18, 12])


@pytest.fixture(scope="module")
def runs():
    return simulated([machine(0.95), machine(0.4)], TRUTH)


@pytest.fixture(scope="module")
def fitted(runs):
    return sw.Clusterer(sw.HMM(2), 2).fit(runs)


def test_answers_are_those_of_a_mixture_of_separate_models(fitted, runs):
    whole, scores = fitted.model_, []
    for own in (np.array([0, 1]), np.array([2, 3])):
        start, moves = whole.start_[own], whole.transitions_[np.ix_(own, own)]
        alone = sw.HMM(emission=whole.emission_.take_states(own), start=start / start.sum(), transitions=moves)
        scores.append(np.log(start.sum()) + alone.score_sequences(runs))
    assert fitted.score(runs) == pytest.approx(logsumexp(scores, axis=0).sum())
    np.testing.assert_allclose(fitted.predict_proba(runs), softmax(scores, axis=0).T, atol=1e-9)
    assert fitted.predict(runs).tolist() == fitted.labels_.tolist() == TRUTH.tolist()


def test_it_saves_and_samples(fitted, runs, tmp_path):
    fitted.save(tmp_path / "model.json")
    np.testing.assert_array_equal(sw.load(tmp_path / "model.json").predict_proba(runs), fitted.predict_proba(runs))
    rows, clusters = zip(*(fitted.sample(200, seed) for seed in range(10)), strict=True)
    assert fitted.predict(list(rows)).tolist() == list(clusters) and len(set(clusters)) == 2


@pytest.mark.parametrize("count", [1, 3])
def test_open_numbers_of_clusters_and_states_are_chosen(count):
    truth = np.arange(24) % count
    found = sw.Clusterer().fit(simulated([machine(0.95), machine(0.4), machine(0.95, 8)], truth, 80))
    assert (len(found.clusters_), len(found.model_.states_)) == (count, 2 * count)
    assert adjusted_rand_score(truth, found.labels_) == 1


@pytest.mark.parametrize("labelled", [False, True])
def test_a_large_fleet_is_searched_on_a_sample_and_fitted_whole(labelled):
    truth = (np.arange(900) % 3 == 0).astype(int)
    fleet = simulated([machine(0.95), machine(0.4)], truth, 80)
    found = sw.Clusterer(sw.HMM(2)).fit(fleet, [1, *[None] * 898, 0] if labelled else None)
    assert found.labels_.tolist() == truth.tolist()
    np.testing.assert_allclose(np.diag(found.model_.transitions_), [0.95, 0.95, 0.4, 0.4], atol=0.015)


def test_a_few_labels_name_the_clusters_despite_gaps(runs):
    rng = np.random.default_rng(0)
    gappy = [np.where(rng.random(run.shape) < 0.1, np.nan, run) for run in runs]
    found = sw.Clusterer(sw.HMM(2)).fit(gappy, ["steady", *[None] * 28, "jumpy"])
    assert found.predict(gappy).tolist() == ["steady"] * 18 + ["jumpy"] * 12


@pytest.mark.parametrize("options", [{"order": 2}, {"durations": "poisson"}, {"emission": sw.Autoregressive(1)}])
def test_richer_models_cluster_too(runs, options):
    found = sw.Clusterer(sw.HMM(2, n_init=2, **options), 2).fit(runs)
    assert found.labels_.tolist() == TRUTH.tolist()


def test_the_slope_of_clear_clusters_is_a_logistic_regression(tmp_path):
    api = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(0)
    age = rng.normal(size=80)
    truth = (rng.random(80) < expit(1.5 * age - 1)).astype(int)
    runs = simulated([machine(0.95), machine(0.3, 8)], truth, 40)
    frames = [pl.DataFrame({"x": run[:, 0], "age": each}) for run, each in zip(runs, age, strict=True)]
    found = sw.Clusterer(sw.HMM(2, prior=None, n_init=2), 2, inputs="age").fit(frames)
    line, peer = found.estimates(frames).filter(parameter="start_inputs"), api.Logit(truth, api.add_constant(age)).fit()
    assert (line["estimate"].item(), line["error"].item()) == pytest.approx((peer.params[1], peer.bse[1]), rel=0.01)
    found.save(tmp_path / "model.json")
    assert sw.load(tmp_path / "model.json").score(frames) == found.score(frames)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, 31), "too few sequences"),
        ((None, 0), "at least 1"),
        (("hmm", 2), "must be a statewise.HMM"),
        (([sw.HMM(2), sw.HMM(3)], 3), "2 models for 3 clusters"),
        (([sw.HMM(2), sw.HMM(2, sw.Poisson())],), "may differ only in"),
        ((sw.HMM(2, start="stationary"),), "no stationary start"),
    ],
)
def test_bad_arguments_are_named(runs, arguments, message):
    with pytest.raises(sw.InputError, match=message):
        sw.Clusterer(*arguments).fit(runs)


def test_biofam_reaches_the_published_likelihood(data_dir):
    lives = pl.read_csv(data_dir / "analyses" / "biofam.csv.gz")
    cohort = pl.format("cohort {}", pl.sum_horizontal(pl.col("birthyr") > year for year in (1935, 1945)))
    data = sw.Sequences(lives.with_columns(cohort=cohort).drop("birthyr", "age"), by="id")
    models = [sw.HMM(k, sw.Mixed(), topology=np.triu(np.ones((k, k), bool)), prior=None) for k in (5, 4)]
    found = sw.Clusterer(models, inputs=["sex", "cohort"]).fit(data)
    assert found.score(data) >= -12969.57  # seqHMM's vignette
    assert sorted(np.bincount(found.labels_)) == pytest.approx([247, 1753], abs=1)  # its optimum is 0.4 nats lower
