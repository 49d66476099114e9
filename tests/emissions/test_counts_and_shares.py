"""Negative binomial, multinomial and beta states, and the mass at zero, against SciPy and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import statewise as sw

BUSY = np.arange(1000) // 50 % 2


def fitted(emission, x, **options):
    return sw.HMM(1, emission, prior=None, **options).fit(x).emission_


def test_densities_are_scipys():
    x = np.array([[0.0], [3], [40], [1e6]])
    means, shapes = np.array([2.0, 900]), np.array([0.3, 50])
    found = sw.NegativeBinomial(means[:, None], shapes[:, None]).log_density(x)
    assert_allclose(found, stats.nbinom.logpmf(x, shapes, shapes / (shapes + means)), rtol=1e-10)

    x = np.array([[1e-310], [1e-12], [0.3], [1 - 1e-12]])
    expected = -0.5 * np.log(x) + (1e6 - 1) * np.log1p(-x) + stats.beta.logpdf(1e-6, 0.5, 1e6)
    expected -= -0.5 * np.log(1e-6) + (1e6 - 1) * np.log1p(-1e-6)
    assert_allclose(sw.Beta([[0.5]], [[1e6]]).log_density(x), expected, rtol=1e-9)

    found = sw.Gamma([[2.0]], [[3.0]], zeros=[[0.2]]).log_density([[0.0], [1.5], [np.nan]])
    assert_allclose(found[:, 0], [np.log(0.2), np.log(0.8) + stats.gamma.logpdf(1.5, 2, scale=3), 0])


def test_a_multinomial_row_with_a_gap_is_scored_on_its_other_cells():
    found = sw.Multinomial([[0.2, 0.3, 0.5]]).log_density([[1, 4, 2], [0, 0, 0], [3, np.nan, 1]])
    expected = stats.multinomial.logpmf([1, 4, 2], 7, [0.2, 0.3, 0.5]), 0, stats.binom.logpmf(3, 4, 2 / 7)
    assert_allclose(found[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize(("mean", "shape"), [(0.3, 0.05), (6, 2), (40_000, 150)])
def test_a_negative_binomial_fit_is_that_of_statsmodels(mean, shape):
    x = np.random.default_rng(0).negative_binomial(shape, shape / (shape + mean), 2000)
    peer = sm.NegativeBinomial(x, np.ones(len(x))).fit([np.log(mean), 1 / shape], method="newton", disp=0)
    found = fitted(sw.NegativeBinomial(), x)
    assert_allclose([np.log(found.means.item()), 1 / found.shapes.item()], peer.params, rtol=1e-5)


def test_counts_that_vary_too_little_are_poisson():
    x = np.random.default_rng(0).binomial(10, 0.5, (500, 1))
    assert_allclose(fitted(sw.NegativeBinomial(), x).log_density(x), stats.poisson.logpmf(x, x.mean()), atol=1e-4)


@pytest.mark.parametrize("shapes", [(0.05, 0.3), (2, 5), (3000, 0.8), (2e4, 1e4)])
def test_a_beta_fit_is_scipys(shapes):
    x = np.random.default_rng(0).beta(*shapes, 500)
    found = fitted(sw.Beta(), x)
    assert_allclose([found.alphas.item(), found.betas.item()], stats.beta.fit(x, floc=0, fscale=1)[:2], rtol=1e-5)


@pytest.mark.parametrize("kind", [sw.Gamma, sw.Beta])
def test_zeros_get_a_mass_and_leave_the_rest_alone(kind):
    x = np.random.default_rng(0).beta(2, 5, (400, 2))
    x[:100, 0] = 0
    model, above = sw.HMM(1, kind(), prior=None).fit(x), fitted(kind(), x[100:, 0])
    assert_allclose(model.emission_.zeros, [[0.25, 0]])
    assert model.n_parameters_ == 5
    assert above.zeros is None
    for name in above.parameters:
        assert_allclose(getattr(model.emission_, name)[:, :1], getattr(above, name))


@pytest.mark.parametrize("kind", [sw.Gamma, sw.Beta])
@pytest.mark.parametrize("prior", [None, "weak"])
def test_a_state_may_be_all_zeros(kind, prior):
    x = BUSY * np.random.default_rng(0).beta(2, 5, len(BUSY))
    assert (sw.HMM(2, kind(), prior=prior).fit(x).predict(x) == BUSY).all()


def test_zeros_can_be_allowed_before_any_is_seen():
    x = np.random.default_rng(0).gamma(2, 1, 100)
    with pytest.raises(sw.InputError, match="zero_mass=True"):
        sw.HMM(1, sw.Gamma()).fit(x).score([1.0, 0.0])
    assert np.isfinite(sw.HMM(1, sw.Gamma(zero_mass=True)).fit(x).score([1.0, 0.0]))


def test_a_classifier_allows_zeros_that_only_one_label_has():
    x = np.random.default_rng(0).gamma(2, 1, (6, 50, 1))
    x[:3, ::5] = 0
    labels = ["idle"] * 3 + ["busy"] * 3
    assert list(sw.Classifier(sw.HMM(1, sw.Gamma())).fit(list(x), labels).predict(list(x))) == labels


@pytest.mark.parametrize(
    ("emission", "draw"),
    [
        (sw.NegativeBinomial(), lambda rng: rng.negative_binomial(2, np.where(BUSY, 0.1, 0.5))),
        (sw.Beta(), lambda rng: rng.beta(2 + 4 * BUSY, 3)),
        (sw.Multinomial(), lambda rng: rng.multinomial(rng.poisson(8, 1000), np.array([[0.6, 0.4], [0.3, 0.7]])[BUSY])),
    ],
    ids=["negative binomial", "beta", "multinomial"],
)
def test_states_are_found_and_their_residuals_are_normal(emission, draw):
    x = draw(np.random.default_rng(0))
    model = sw.HMM(2, emission).fit(x)
    assert max(np.mean(model.predict(x) == BUSY), np.mean(model.predict(x) != BUSY)) > 0.95
    assert_allclose(model.summary(x).residuals["deviation"], 1, atol=0.07)
