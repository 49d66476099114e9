"""An emission that is written here, with public names only, does all that `Gaussian("diag")` does, and agrees with it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import statewise as sw
from statewise.emissions import Conjugate, MeanField, Residuals


@dataclass(eq=False, repr=False)
class Normal(sw.Emission):
    """Independent normal columns."""

    means: np.ndarray | None = None
    covariances: np.ndarray | None = None
    parameters = ("means", "covariances")

    def log_density(self, x):
        return np.nansum(stats.norm.logpdf(x[:, None], self.means, np.sqrt(self.covariances)), axis=2)

    def statistics(self, x, weights):
        cells = np.nan_to_num(x)
        return {"rows": weights.T @ ~np.isnan(x), "sums": weights.T @ cells, "squares": weights.T @ cells**2}

    def survey(self, encoded, rules, n_jobs):
        return {}  # the default would refuse priors and bounds

    def lent(self, rules):
        """The rows that the prior lends each state, and their mean."""
        if rules.prior.towards is not None:
            return rules.prior.strength, rules.prior.other_emission.means
        return (1e-9, self.means) if rules.prior.means is None else (rules.prior.mean_rows, rules.prior.means)

    def maximise(self, statistics, rules):
        (rows, sums, squares), (lent, centre) = map(statistics.get, ("rows", "sums", "squares")), self.lent(rules)
        means = self.means if "means" in rules.frozen else (sums + lent * np.asarray(centre)) / (rows + lent)
        if rules.bounds is not None:
            means = rules.bounds.range_of("means", rules.states, range(means.shape[1])).clip(means)
        scatter = squares - 2 * means * sums + rows * means**2
        return self.replace(means=means, covariances=np.maximum((scatter + 1e-9) / (rows + 1e-9), 1e-9))

    def initial(self, data, states, rules):
        means, variances = np.nanmean(data.values, axis=0), np.nanvar(data.values, axis=0)
        return self.replace(means=np.tile(means, (states, 1)), covariances=np.tile(variances, (states, 1)))

    def sample(self, states, rng):
        return rng.normal(self.means[states], np.sqrt(self.covariances[states]))

    def profile(self):
        return {"mean": self.means, "deviation": np.sqrt(self.covariances)}

    def residuals(self, data, predicted, n_jobs):
        below = stats.norm.cdf(data.values[:, None], self.means, np.sqrt(self.covariances))
        return Residuals(data.values - predicted @ self.means, special.ndtri(np.einsum("rk,rkd->rd", predicted, below)))

    def declare(self, rules):
        axes = ("state", "column")
        return {
            "means": sw.Parameter(self.means, "real", axes),
            "covariances": sw.Parameter(self.covariances, "positive", axes),
        }

    def gradient(self, statistics, rules):
        return {"means": (statistics["sums"] - statistics["rows"] * self.means) / self.covariances}

    def collapsed(self, rules):
        return (self.covariances < 1e-8).any(axis=1)

    def recalibrated(self, statistics, rules, inertia):
        return self

    def conjugate(self, rules):
        return NormalGamma(self, rules)


@dataclass(eq=False, repr=False)
class Shifted(Normal):
    """Normal states with a constant added to each cell's log-density, as variational Bayes needs."""

    shifts: np.ndarray | None = None

    def log_density(self, x):
        return super().log_density(x) + ~np.isnan(x) @ self.shifts.T


class NormalGamma(Conjugate):
    ROWS, SHAPE, RATE = 0.01, 1.0, 1.0  # about a mean of 0

    def __init__(self, emission, rules):
        super().__init__(emission, rules)
        self.sums = np.zeros(self.states)

    def posterior(self, statistics):
        rows = self.ROWS + statistics["rows"]
        means = statistics["sums"] / rows
        return (
            rows,
            means,
            self.SHAPE + statistics["rows"] / 2,
            self.RATE + (statistics["squares"] - rows * means**2) / 2,
        )

    def draw_parameters(self, statistics, rng):
        rows, means, shapes, rates = self.posterior(statistics)
        variances = rates / rng.gamma(shapes)
        return {"means": rng.normal(means, np.sqrt(variances / rows)), "covariances": variances}

    def log_predictive(self, statistics, row):
        rows, means, shapes, rates = self.posterior(statistics)
        return np.nansum(stats.t.logpdf(row, 2 * shapes, means, np.sqrt(rates / shapes * (1 + 1 / rows))), axis=-1)

    def mean_field(self, statistics):
        rows, means, shapes, rates = self.posterior(statistics)
        of_means = np.log(rows / self.ROWS) + self.ROWS * (1 / rows + means**2 * shapes / rates) - 1
        of_precisions = (shapes - self.SHAPE) * special.digamma(shapes) - special.gammaln(shapes)
        of_precisions += self.SHAPE * np.log(rates / self.RATE) + shapes * (self.RATE / rates - 1)
        expected = Shifted(means, rates / shapes, (special.digamma(shapes) - np.log(shapes) - 1 / rows) / 2)
        return MeanField(Normal(means, rates / shapes), expected.bind, (of_means / 2 + of_precisions).sum())


VALUES = {"means": [[0.0, 2.0], [5.0, -2.0]], "covariances": [[1.0, 0.5], [2.0, 1.0]]}
CHAIN = {"start": [0.5, 0.5], "transitions": [[0.95, 0.05], [0.05, 0.95]]}
X = sw.HMM(emission=Normal(**VALUES), **CHAIN).sample(400, 0)[0]
X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan


def both(**options):
    return [
        sw.HMM(2, each, **{"prior": None, "tol": 1e-12} | options).fit(X) for each in (Normal(), sw.Gaussian("diag"))
    ]


@pytest.fixture(scope="module")
def models():
    return both()


def test_it_keeps_the_contract():
    sw.testing.check_emission(Normal([[0.0, 1.0], [2.0, 0.0]], np.ones((2, 2))), rows=500)


ANSWERS = {
    "fit": lambda model: [model.emission_.means, model.emission_.covariances, model.transitions_],
    "criteria": lambda model: [model.score(X), model.bic(X)],
    "forecast": lambda model: [model.forecast(X, 3).mean, model.forecast(X, 3).variance],
    "residuals": lambda model: model.summary(X).residuals.select("mean", "deviation").to_numpy(),
    "summary": lambda model: model.summary().profiles.select("mean", "deviation").to_numpy(),
    "estimates": lambda model: model.estimates(X).select("estimate", "error").to_numpy(),
    "stream": lambda model: list(map(model.stream().update, X[:50])),
    "delayed stream": lambda model: model.stream(delay=3).update_many(X).probabilities,
    "fleet": lambda model: model.stream(fleet=True).update(np.arange(len(X)) % 20, X).probabilities,
}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_with_missing_cells_are_those_of_gaussian(models, name):
    assert_allclose(*map(ANSWERS[name], models), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": sw.Prior(means=VALUES["means"], mean_rows=1e6, weak=False)},
        {"bounds": sw.Bounds(means=(None, 4.0))},
        {"shared": "covariances"},
    ],
    ids=["prior", "bounds", "shared"],
)
def test_priors_and_constraints_give_the_means_of_gaussian(options):
    own, built_in = (np.sort(model.emission_.means, axis=0) for model in both(**options))
    assert_allclose(own, built_in, atol=1e-3)


def test_it_is_saved_scanned_and_learned_online(models, tmp_path):
    models[0].save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(X), models[0].predict_proba(X))
    pl.DataFrame(X).write_parquet(tmp_path / "rows.parquet")
    assert loaded.score(sw.scan(tmp_path / "rows.parquet")) == pytest.approx(models[1].score(X))
    assert_allclose(loaded.partial_fit(X + 0.2).emission_.means, models[1].emission_.means + 0.1, atol=0.02)
    drifting = models[0].stream(refit_rows=200)
    drifting.update_many(np.tile(X + 0.5, (4, 1)))
    assert_allclose(drifting.model.emission_.means, models[1].emission_.means + 0.5, atol=0.15)


def test_each_bayesian_method_finds_the_states(models):
    expected = models[1].emission_.means
    posterior = sw.sample_posterior(models[0], X, draws=200, chains=1)
    errors = models[1].estimates(X).filter(parameter="means")["error"]
    assert_allclose(posterior.draws["means"].std(axis=(0, 1)).ravel(), errors, rtol=0.25)
    particles = sw.ParticleFilter(sw.HMM(2, Normal()), 100)
    for row in X:
        particles.update(row)
    hdp = sw.StickyHDP(Normal(), 4, draws=20, warmup=120, chains=1)
    for model in (
        posterior.model,
        particles.estimate(),
        hdp.fit(X).model_,
        sw.VariationalHMM(Normal(), 4).fit(X).model_,
    ):
        assert_allclose(np.sort(model.emission_.means, axis=0), np.sort(expected, axis=0), atol=0.1)
