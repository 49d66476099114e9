"""Densities and fits of numeric emissions, against SciPy, statsmodels and hmmlearn."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import statewise as sw

EXACT = {"prior": None, "tol": 1e-13, "max_iter": 3000}


def alone(emission):
    """A model of one state, whose row scores are the emission's densities."""
    return sw.HMM(emission=emission, start=[1], transitions=[[1]])


def holed(x, share=0.2):
    return np.where(np.random.default_rng(1).random(x.shape) < share, np.nan, x)


FAMILIES = {
    "poisson": (sw.Poisson([[0.3, 9000.0]]), stats.poisson([0.3, 9000.0])),
    "bernoulli": (sw.Bernoulli([[0.1, 0.7]]), stats.bernoulli([0.1, 0.7])),
    "gamma": (sw.Gamma([[0.4, 30.0]], [[1e-5, 7.0]]), stats.gamma([0.4, 30.0], scale=[1e-5, 7.0])),
    "von mises": (sw.VonMises([[3.0, -1.0]], [[0.5, 900.0]]), stats.vonmises([0.5, 900.0], loc=[3.0, -1.0])),
}


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize(("emission", "law"), FAMILIES.values(), ids=FAMILIES)
def test_densities_leave_out_missing_cells(emission, law, share):
    x = holed(law.rvs((300, 2), random_state=0), share)
    cells = law.logpmf(x) if hasattr(law, "logpmf") else law.logpdf(x)
    assert_allclose(alone(emission).score_samples(x), np.nansum(cells, axis=1), atol=1e-9)


@pytest.mark.parametrize("shape", [0.2, 3.0, 500.0])
def test_gamma_fits_are_scipys(shape):
    x = stats.gamma(shape, scale=2).rvs(500, random_state=0)
    found, (expected, _, scale) = sw.HMM(1, sw.Gamma(), **EXACT).fit(x).emission_, stats.gamma.fit(x, floc=0)
    assert_allclose([found.shapes.item(), found.scales.item()], [expected, scale], rtol=1e-7)
    found = sw.HMM(1, sw.Gamma(scales=[[3.0]]), frozen="scales", **EXACT).fit(x).emission_
    assert_allclose(found.shapes.item(), stats.gamma.fit(x, floc=0, fscale=3)[0], rtol=1e-3)
    found = sw.HMM(1, sw.Gamma(shapes=[[3.0]]), frozen="shapes", **EXACT).fit(x).emission_
    assert_allclose(found.scales.item(), x.mean() / 3)


@pytest.mark.parametrize("kappa", [0.1, 4.0, 1e5])
def test_von_mises_fits_are_scipys(kappa):
    x = stats.vonmises(kappa, loc=3).rvs(500, random_state=0)
    found = sw.HMM(1, sw.VonMises(), **EXACT).fit(x).emission_
    assert_allclose([found.concentrations.item(), found.directions.item()], stats.vonmises.fit(x)[:2], rtol=1e-6)


def test_a_step_of_poisson_em_is_hmmlearns():
    from hmmlearn.hmm import PoissonHMM

    start, moves, rates = np.array([0.4, 0.6]), np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[1.0, 5.0], [4.0, 2.0]])
    model = sw.HMM(emission=sw.Poisson(rates), start=start, transitions=moves, prior=None, max_iter=1)
    x, peer = model.sample(500, 0)[0], PoissonHMM(2, init_params="", n_iter=1)
    peer.startprob_, peer.transmat_, peer.lambdas_ = start, moves, rates
    assert_allclose(model.score(x), peer.score(x))
    assert_allclose(model.fit(x).emission_.rates, peer.fit(x).lambdas_)


def test_a_rate_of_zero_rules_out_events_only():
    model = alone(sw.Poisson([[0.0]]))
    assert (model.score([0, 0]), model.score([0, 1])) == (0, -np.inf)
    assert np.isfinite(sw.HMM(1, sw.Poisson()).fit([0, 0, 0]).score([1]))


@pytest.mark.parametrize(("emission", "values"), [(sw.Poisson(), [0.1, 5000.0]), (sw.Gamma(), [1e-3, 1e3])])
def test_the_weak_prior_does_not_pull_far_states_together(emission, values):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 500)
    x = np.take(values, labels)
    x = rng.poisson(x) if isinstance(emission, sw.Poisson) else rng.gamma(5, x / 5)
    means = sw.HMM(2, emission).fit(x, labels).emission_.moments()[0][:, 0]
    assert_allclose(means, [x[:500].mean(), x[500:].mean()], rtol=0.03)


@pytest.mark.parametrize("emission", [sw.Poisson(), sw.Bernoulli(), sw.Gamma(), sw.VonMises(), sw.StudentT()])
def test_constant_data_has_a_finite_fit(emission):
    assert np.isfinite(sw.HMM(2, emission).fit(np.ones(30)).score(np.ones(5)))


@pytest.mark.parametrize(
    ("emission", "value"),
    [
        (sw.Poisson(), -1),
        (sw.Poisson(), 1.5),
        (sw.Poisson(), np.inf),
        (sw.Bernoulli(), 2),
        (sw.Gamma(), -1),
        (sw.Gamma(zero_mass=False), 0),
        (sw.NegativeBinomial(), 1.5),
        (sw.Multinomial(), -1),
        (sw.VonMises(), 90),
    ],
)
def test_a_value_outside_the_support_is_named(emission, value):
    frame = pl.DataFrame({"a": [1.0, 1, 1], "b": [1.0, None, value]})
    with pytest.raises(sw.InputError, match=f"row 2, column 'b' holds {value}, but {type(emission).__name__} takes"):
        sw.HMM(2, emission).fit(frame)


@pytest.mark.parametrize("emission", [sw.Poisson(), sw.Categorical(), sw.Mixed(), sw.Scores(), sw.Regression(0)])
def test_knowledge_of_gaussian_states_is_refused(emission):
    x = np.tile(np.eye(2), (10, 1))
    with pytest.raises(sw.InputError, match=f"{type(emission).__name__} cannot honour bounds on means"):
        sw.HMM(2, emission, bounds=sw.Bounds(means=(0, 1))).fit(x)
    with pytest.raises(sw.InputError, match="cannot honour the prior's means"):
        sw.HMM(2, emission, prior=sw.Prior(means=0.5)).fit(x)


SCALE = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, -0.3], [0.1, -0.3, 0.5]])


@pytest.mark.parametrize(("share", "outlier"), [(0, 1e9), (0.3, 1.0), (0.3, 1e9)])
def test_student_densities_are_those_of_the_observed_cells(share, outlier):
    mean = np.array([1.0, -2.0, 100.0])
    x = holed(stats.multivariate_t(mean, SCALE, df=3).rvs(100, random_state=0), share)
    x[7] = outlier, np.nan if share else 0, 100
    expected = [
        stats.multivariate_t(mean[seen], SCALE[np.ix_(seen, seen)], df=3).logpdf(row[seen]) if seen.any() else 0.0
        for row, seen in zip(x, ~np.isnan(x), strict=True)
    ]
    assert_allclose(alone(sw.StudentT(3, means=[mean], covariances=[SCALE])).score_samples(x), expected, atol=1e-8)


def test_student_fits_are_scipys():
    x = stats.t(3, 5, 2).rvs(1000, random_state=0)
    found = sw.HMM(1, sw.StudentT(), **EXACT).fit(x).emission_
    assert_allclose(
        [found.degrees.item(), found.means.item(), found.covariances.item() ** 0.5],
        stats.t.fit(x, 3, loc=5, scale=2),
        rtol=1e-3,
    )
    found = sw.HMM(1, sw.StudentT(7, covariance="diag"), **EXACT).fit(x).emission_
    assert_allclose(
        [found.degrees, found.means.item(), found.covariances.item() ** 0.5],
        stats.t.fit(x, fdf=7, loc=5, scale=2),
        rtol=1e-3,
    )


def test_a_student_fit_with_missing_cells_is_a_maximum():
    x = holed(stats.multivariate_t(np.zeros(3), SCALE, df=4).rvs(400, random_state=0))
    model = sw.HMM(1, sw.StudentT(), **EXACT).fit(x)
    for name, value in model.emission_.given().items():
        for factor in (0.99, 1.01):
            assert alone(model.emission_.replace(**{name: value * factor})).score(x) < model.score(x)


def test_student_noise_finds_an_autoregression():
    true = sw.StudentT([3.0], intercepts=[[1.0]], coefficients=[[[[0.6]], [[-0.3]]]], covariances=[[[1.0]]])
    found = sw.HMM(1, sw.StudentT(lags=2)).fit(holed(alone(true).sample(8000, 0)[0], 0.02)).emission_
    assert_allclose(found.coefficients.ravel(), [0.6, -0.3], atol=0.04)
    assert_allclose(found.degrees, 3, atol=0.5)


@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize("lags", [0, 2])
def test_regression_is_least_squares_on_the_whole_rows(lags, share):
    from statsmodels.api import OLS

    x = np.random.default_rng(0).normal(50, 3, (300, 3))
    x[:, 1] += 2 * x[:, 0] - x[:, 2]
    x = holed(x, share)
    earlier = [np.roll(x[:, [2, 0, 1]], lag, axis=0) for lag in range(1, lags + 1)]
    peer = OLS(x[lags:, 1], np.column_stack([np.ones(300), x[:, [2, 0]], *earlier])[lags:], missing="drop").fit()
    frame = pl.DataFrame(x, schema=["load", "power", "age"])
    model = sw.HMM(1, sw.Regression(["age", "load"], lags), **EXACT).fit(frame)
    found = model.emission_.given()
    terms = [found[name].ravel() for name in ("intercepts", "coefficients", "lag_coefficients") if name in found]
    assert_allclose(np.concatenate(terms), peer.params, rtol=1e-6)
    assert_allclose([model.score(frame.select("age", "power", "load")), model.score(x)], peer.llf)
    inputs = frame.select("load", "age").fill_nan(50)
    assert_array_equal(model.sample(300, 0, inputs=inputs)[0][:, [0, 2]], inputs)


@pytest.mark.parametrize(
    ("emission", "message"),
    [
        (sw.Regression("rpm"), "no column 'rpm'"),
        (sw.Regression(5), "column 5, but X has 3"),
        (sw.Regression([0, 1, 2]), "leaves no target"),
        (sw.Regression(), "names or positions"),
        (sw.Regression("b"), "column 'c' has no values"),
        (sw.StudentT(-1), "degrees must be positive"),
        (sw.StudentT(lags=1, means=[[0, 0, 0]]), "not means"),
        (sw.Poisson([[1, -1, 1]]), r"rates\[0, 1\] is -1"),
        (sw.Poisson(), "column 'c' has no values"),
    ],
)
def test_refusals(emission, message):
    with pytest.raises(sw.InputError, match=message):
        sw.HMM(1, emission).fit(pl.DataFrame({"a": [1.0, 2, 4], "b": [1.0, 0, 5], "c": [np.nan] * 3}))


@pytest.mark.parametrize(("start", "published"), [(None, -328.5275), ("stationary", -329.4603)])
@pytest.mark.parametrize("seed", range(3))
def test_earthquakes(data_dir, start, published, seed):
    counts = pl.read_csv(data_dir / "textbook" / "earthquakes.csv")["count"]
    model = sw.HMM(3, sw.Poisson(), start=start, prior=None, tol=1e-9, random_state=seed).fit(counts)
    assert_allclose(model.score(counts), published, atol=1e-4)


def test_a_lasso_drops_an_idle_input():
    x = np.random.default_rng(0).normal(size=(300, 3))
    x[:, 0] += 2 * x[:, 1]
    slopes = sw.HMM(1, sw.Regression([1, 2]), prior=sw.Prior(lasso=60)).fit(x).emission_.coefficients.ravel()
    assert slopes[0] > 1.5 and slopes[1] == 0


@pytest.mark.parametrize(("kind", "given"), [("diag", [[1, 1, 1]]), ("spherical", [1]), ("full", [np.eye(3)])])
def test_student_states_keep_bounds_and_priors(kind, given):
    x = stats.multivariate_t(np.full(3, 3.0), SCALE, df=4).rvs(300, random_state=0)
    knowledge = {"bounds": sw.Bounds(means=(0, 2), deviations=(0.5, 1.1)), "prior": sw.Prior(means=1.0)}
    model = sw.HMM(1, sw.StudentT(covariance=kind, covariances=given), **knowledge).fit(x)
    assert_allclose(model.emission_.means, 2)
    assert model.emission_.profile()["scale"].max() == pytest.approx(1.1)
    assert np.diff(model.history_).min() > -1e-8
