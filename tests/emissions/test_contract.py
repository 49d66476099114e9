"""Built-in emissions have the documented methods, a subclass's override counts, and a new emission gets every feature."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from emissions.test_conformance import EMISSIONS, INPUTS, each_emission
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import statewise as sw
from statewise.emissions import Conjugate, MixturePredictive, Residuals, holds_words
from statewise.learn.problem import build_problem
from statewise.testing import check_emission

CHAIN = {"start": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.2, 0.8]]}
NORMAL = {"covariance": "diag", "means": [[0.0], [4.0]], "covariances": [[1.0], [2.0]]}


def model_of(emission, **options):
    even = np.full(states := emission.checked().n_states, 1 / states)
    return sw.HMM(emission=emission, start=even, transitions=(even + np.eye(states)) / 2, **options)


def rows_of(emission, rows=200):
    return model_of(emission).sample(rows, 0, inputs=INPUTS[:rows])[0]


def assert_same_parameters(found, expected):
    for name, value in expected.given().items():
        assert_allclose(found.given()[name], value, rtol=1e-7, atol=1e-8, err_msg=name)


def as_subclass(emission, **methods):
    return type("Own", (type(emission),), {"__module__": __name__, **methods})(**emission.get_params(deep=False))


@pytest.mark.parametrize("name", [name for name, each in EMISSIONS.items() if not each.checked().state_history])
def test_the_numpy_methods_make_the_em_step_of_a_fit(name):
    """Under an even chain, rows are independent, unless they depend on earlier states."""
    x, emission = rows_of(EMISSIONS[name]), EMISSIONS[name].checked()
    even = np.full((emission.n_states,) * 2, 1 / emission.n_states)
    model = sw.HMM(emission=emission, start=even[0], transitions=even, max_iter=1)
    densities = emission.log_density(x)
    assert special.logsumexp(densities, b=even[0], axis=1).sum() == pytest.approx(model.score(x))
    training = model.spec().training(x, None, None)
    rules = build_problem(training.config, training.data, None).rules
    fitted = emission.maximise(emission.statistics(x, special.softmax(densities, axis=1)), rules)
    assert_same_parameters(fitted, model.fit(x).emission_)


@each_emission
def test_overrides_that_change_nothing_give_the_same_model(emission):
    kind, calls = type(emission := emission.checked()), []
    own = as_subclass(
        emission,
        log_density=lambda self, x: kind.log_density(self, x) - 1,
        statistics=lambda self, x, weights: calls.append(1) or kind.statistics(self, x, weights),
    )
    x, lengths = rows_of(emission), [120, 1, 79]
    scored = np.maximum(np.array(lengths) - emission.checked().history, 0).sum()
    assert model_of(own).score(x, lengths=lengths) == pytest.approx(
        model_of(emission).score(x, lengths=lengths) - scored
    )
    found, expected = (model_of(each, max_iter=1).fit(x, lengths=lengths).emission_ for each in (own, emission))
    assert calls
    assert_same_parameters(found, expected)


def test_an_override_with_lags_sees_them_through_gaps():
    emission = EMISSIONS["autoregressive"]
    x = rows_of(emission, 600)
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    own = as_subclass(emission, log_density=lambda self, x: sw.Autoregressive.log_density(self, x))
    assert_allclose(model_of(own).predict_proba(x), model_of(emission).predict_proba(x), atol=1e-8)


class Laplace(sw.Gaussian):
    def log_density(self, x):
        return stats.laplace.logpdf(x, self.means[:, 0], np.sqrt(self.covariances[:, 0] / 2))


@pytest.mark.parametrize("wrap", [lambda part: part, lambda part: sw.Mixed({0: part})], ids=["alone", "in Mixed"])
def test_another_density_is_used_everywhere(wrap):
    x = np.random.default_rng(0).normal(2, 3, (40, 1))
    densities = stats.laplace.logpdf(x, [0, 4], np.sqrt([0.5, 1]))
    scores = sw.HMM(emission=sw.Scores("log", priors=[0.5, 0.5]), **CHAIN)
    model = sw.HMM(emission=wrap(Laplace(**NORMAL)), **CHAIN, prior=None, max_iter=1)
    total = scores.score(densities) + special.logsumexp(densities, b=0.5, axis=1).sum()
    assert model.score(x) == pytest.approx(total)
    assert_array_equal(model.predict(x), scores.predict(densities))
    live = model.stream()
    assert_allclose([live.update(row) for row in x], scores.filter(densities))
    assert model.summary(x).residuals is None
    with pytest.raises(sw.InputError, match="no conjugate prior"):
        sw.sample_posterior(model, x)
    assert model.fit(x).history_[0] == pytest.approx(total)


def test_another_sample_is_forecast():
    own = as_subclass(sw.Gaussian(**NORMAL), sample=lambda self, states, rng: np.full((len(states), 1), 7.0))
    assert_allclose(sw.HMM(emission=own, **CHAIN).forecast([0.0], 2).mean, 7)


def test_an_empty_subclass_gives_the_same_bits():
    plain, x = sw.Gaussian(**NORMAL), rows_of(sw.Gaussian(**NORMAL))

    def answers(emission):
        model = sw.HMM(emission=emission, **CHAIN, max_iter=3).fit(x)
        return [
            model.emission_.means,
            model.forecast(x, 2).interval(),
            model.summary(x).residuals["deviation"],
            model.stream(refit_rows=50).update_many(x).probabilities,
            sw.sample_posterior(model, x, draws=4, chains=1).draws["means"],
        ]

    for found, expected in zip(answers(as_subclass(plain)), answers(plain), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(("cells", "expected"), [(["a", "b", "1st"], True), (["1.5", "2", "oops"], False)])
def test_one_rule_says_whether_a_column_is_words(cells, expected):
    assert holds_words(sw.Sequences(pl.DataFrame({"x": cells}))) is expected


@dataclass(eq=False, repr=False)
class Waiting(sw.Emission):
    """Exponential waiting times, with each optional method that `Gaussian` has a use for."""

    means: np.ndarray | None = None

    parameters = ("means",)

    def log_density(self, x):
        return -np.log(self.means) - x / self.means

    def statistics(self, x, weights):
        return {"rows": weights.sum(axis=0), "sums": x[:, 0] @ weights}

    def survey(self, encoded, rules, n_jobs):
        return {}  # the default would refuse a prior's `towards`

    def maximise(self, statistics, rules):
        rows, centre = 1e-9, self.means
        if rules.prior.towards is not None:
            rows, centre = rules.prior.strength, rules.prior.other_emission.means
        return self.replace(means=(statistics["sums"] + rows * centre) / (statistics["rows"] + rows))

    def initial(self, data, states, rules):
        return self.replace(means=np.full(states, np.nanmean(data.values)))

    def sample(self, states, rng):
        return rng.exponential(self.means[states])

    def profile(self):
        return {"mean": self.means[:, None], "deviation": self.means[:, None]}

    def residuals(self, data, predicted, n_jobs):
        below = (predicted * -np.expm1(-data.values / self.means)).sum(axis=1, keepdims=True)
        return Residuals(data.values - predicted @ self.means[:, None], special.ndtri(below))

    def predictive(self, data, future, inputs):
        return MixturePredictive(self, future.probabilities)

    def collapsed(self, rules):
        return self.means < 1e-12

    def recalibrated(self, statistics, rules, inertia):
        return self

    def conjugate(self, rules):
        return InverseGamma(self, rules)


class InverseGamma(Conjugate):
    def __init__(self, emission, rules):
        super().__init__(emission, rules)
        self.sums = np.ones((self.states, 2))

    def draw_parameters(self, statistics, rng):
        return {"means": (1 + statistics["sums"]) / rng.gamma(1 + statistics["rows"])}

    def log_predictive(self, statistics, row):
        return stats.lomax.logpdf(row[0], 1 + statistics["rows"], scale=1 + statistics["sums"])


def test_a_new_emission_gets_every_feature(tmp_path):
    check_emission(Waiting([1.0, 4.0]), rows=500)
    x = np.random.default_rng(0).exponential(np.tile(np.repeat([1.0, 30.0], 75), 3))
    sw.HMM(2, Waiting()).fit(x).save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    means = model.emission_.means
    assert_allclose(means, x.reshape(3, 2, 75).mean(axis=(0, 2)), rtol=0.05)
    assert model.summary().residuals["deviation"][0] == pytest.approx(1, abs=0.1)
    ahead = model.forecast(x, 3)
    assert_allclose(ahead.mean[:, 0], ahead.probabilities @ means)
    assert ahead.interval(0.9).high[0, 0] == pytest.approx(-np.log(0.05) * means[1], rel=0.05)
    drifting = model.stream(refit_rows=150)
    drifting.update_many(np.tile(2 * x, 3))
    assert_allclose(drifting.model.emission_.means, 2 * means, rtol=0.2)
    posterior = sw.sample_posterior(model, x, draws=30, chains=1)
    assert_allclose(posterior.model.emission_.means, means, rtol=0.1)
    assert posterior.forecast(2).samples.shape == (30, 2, 1)
    particles = sw.ParticleFilter(sw.HMM(2, Waiting()), 100)
    for row in x:
        particles.update(row)
    assert_allclose(np.sort(particles.estimate().emission_.means), means, rtol=0.2)
    inferred = sw.StickyHDP(Waiting(), 4, draws=20, warmup=120, chains=1).fit(x).model_
    assert np.mean((inferred.emission_.means[inferred.predict(x)] > 5) == model.predict(x)) > 0.98


def test_overridden_emissions_are_fitted_from_nothing_and_online():
    rng, path = np.random.default_rng(0), np.tile(np.repeat([0, 1], 50), 3)
    words = np.where(rng.random(300) < 0.1 + 0.8 * path, "on", "off")
    table = pl.DataFrame({"heat": rng.normal(6 * path), "mode": words})

    def own(emission):
        return as_subclass(emission, log_density=lambda self, x: type(emission).log_density(self, x))

    for emission, x in [
        (own(sw.Mixed()), table),
        (sw.Mixed({"heat": own(sw.Autoregressive(1)), "mode": own(sw.Categorical())}), table),
        (own(sw.GaussianMixture(2)), table["heat"]),
    ]:
        model = sw.HMM(2, emission, n_init=2, max_iter=20).fit(x).partial_fit(x)
        assert sw.metrics.accuracy(path, model.predict(x), match=True) > 0.97
        assert_allclose(model.stream().update_many(x).probabilities, model.filter(x), atol=1e-9)
