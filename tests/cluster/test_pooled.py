"""Partial pooling, on simulated fleets."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.base import clone

import statewise as sw

EMISSIONS = {
    "Gaussian": lambda shifts: sw.Gaussian(means=shifts + np.array([[0], [3]]), covariances=[np.eye(2)] * 2),
    "Poisson": lambda shifts: sw.Poisson(rates=[[2, 3], [9, 12]] * np.exp(shifts / 2)),
    "Categorical": lambda shifts: sw.Categorical(
        probabilities=softmax(np.kron(np.eye(2), [2, 2]) + np.hstack([shifts, -shifts]), axis=1)
    ),
}


def fleet(family, spread=0.4, units=20, rows=80):
    """Rows to learn from, and rows held out, for each unit."""
    rng, runs = np.random.default_rng(0), []
    for _ in range(units):
        stay = expit(2.2 + spread * rng.normal())
        emission = EMISSIONS[family](spread * rng.normal(size=(2, 2)))
        truth = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=[[stay, 1 - stay], [1 - stay, stay]])
        runs.append([truth.sample(rows, rng)[0] for _ in range(2)])
    return map(list, zip(*runs, strict=True))


@pytest.mark.parametrize("family", EMISSIONS)
def test_it_beats_one_model_for_all_and_one_each(family):
    (seen, unseen), model = fleet(family), sw.HMM(2, getattr(sw, family)(), n_init=3)
    pooled = sw.Pooled(model).fit(seen)
    for_all = clone(model).fit(seen).score(unseen)
    each = sum(clone(model).fit(own).score(later) for own, later in zip(seen, unseen, strict=True))
    assert pooled.score(unseen) > max(for_all, each) + 10


def test_units_that_are_alike_are_pooled_harder():
    alike, apart = (sw.Pooled(sw.HMM(2)).fit(next(fleet("Gaussian", spread))) for spread in (0, 0.8))
    assert alike.strengths_["emission"] > 10 * apart.strengths_["emission"]


def test_sequences_go_to_their_units_and_a_new_unit_gets_the_fleets_model(tmp_path):
    seen, unseen = fleet("Gaussian", units=4)

    def table(runs, names):
        frames = [
            pl.DataFrame(run, ["x", "y"]).with_columns(unit=pl.lit(n)) for run, n in zip(runs, names, strict=True)
        ]
        return sw.Sequences(pl.concat(frames), by="unit")

    sw.Pooled(sw.HMM(2)).fit(table(seen, "abcd")).save(tmp_path / "fleet.json")
    pooled, later = sw.load(tmp_path / "fleet.json"), table(unseen[:2], ["c", "new"])
    models = pooled.model_for("c"), pooled.model_
    assert pooled.score(later) == pytest.approx(models[0].score(unseen[0]) + models[1].score(unseen[1]))
    assert pooled.model_for("new").score(unseen[0]) == models[1].score(unseen[0]) != models[0].score(unseen[0])
    for method in ("predict", "predict_proba"):
        expected = [getattr(model, method)(run) for model, run in zip(models, unseen, strict=False)]
        np.testing.assert_allclose(getattr(pooled, method)(later), np.concatenate(expected))
    with pytest.raises(sw.InputError, match="say whose"):
        pooled.predict(unseen)


@pytest.mark.parametrize(
    "options",
    [
        {"emission": sw.Autoregressive(1)},
        {"emission": sw.StudentT()},
        {"emission": sw.GaussianMixture(2)},
        {"emission": sw.Regression(0)},
        {"emission": sw.Mixed()},
        {"durations": "poisson"},
        {"inputs": 0},
    ],
)
def test_any_model_gains_on_units_that_differ_despite_gaps(options):
    seen, unseen = fleet("Gaussian", 0.7, units=6, rows=120)
    seen[0][5:9] = np.nan
    pooled = sw.Pooled(sw.HMM(2, n_init=2, **options)).fit(seen)
    assert pooled.score(unseen) > pooled.model_.score(unseen)
