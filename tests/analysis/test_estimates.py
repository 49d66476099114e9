"""Standard errors and intervals, against closed forms, statsmodels and simulation."""

import warnings

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import statewise as sw

CHAIN = {"start": "stationary", "transitions": [[0.9, 0.1], [0.2, 0.8]]}
TRUTH = sw.HMM(emission=sw.Gaussian(means=[[0.0], [3.0]], covariances=[[[1.0]], [[2.0]]]), **CHAIN)
X, PATH = TRUTH.sample(600, 0)


def column(table, parameter, name="error"):
    return table.filter(parameter=parameter)[name].to_numpy()


class UnitNormal(sw.Emission):
    """A user's emission, with no gradient: a unit normal around a centre."""

    parameters = ("centres",)

    def __init__(self, centres=None):
        self.centres = centres

    def log_density(self, x):
        return norm.logpdf(x, self.centres.T)

    def statistics(self, x, weights):
        return {"rows": weights.sum(axis=0), "sums": weights.T @ x}

    def maximise(self, statistics, rules):
        return self.replace(centres=statistics["sums"] / (statistics["rows"][:, None] + 1e-300))

    def initial(self, data, states, rules):
        return self.replace(centres=np.zeros((states, 1)))


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e6)])
def test_with_every_state_known_the_errors_are_the_textbook_ones(unit, shift):
    x, rows = X * unit + shift, np.bincount(PATH)
    table = sw.HMM(2, prior=None).fit(x, PATH).estimates(x, 0.9, y=PATH)
    variances = np.array([x[state == PATH].var() for state in (0, 1)])
    np.testing.assert_allclose(column(table, "means"), np.sqrt(variances / rows), rtol=1e-4)
    np.testing.assert_allclose(column(table, "covariances"), variances * np.sqrt(2 / rows), rtol=1e-4)
    highs = variances * np.exp(norm.ppf(0.95) * np.sqrt(2 / rows))
    np.testing.assert_allclose(column(table, "covariances", "high"), highs, rtol=1e-4)
    visits, exits = np.bincount(PATH[:-1]), np.bincount(PATH[:-1], np.diff(PATH) != 0)
    errors = np.sqrt(exits * (visits - exits) / visits**3)
    np.testing.assert_allclose(column(table, "transitions"), np.repeat(errors, 2), rtol=1e-4)
    np.testing.assert_allclose(column(table, "mean_stay"), errors * (visits / exits) ** 2, rtol=1e-4)
    assert set(column(table, "start", "note")) == {"at a boundary"}


def test_a_full_covariance_has_the_wishart_errors():
    x = np.random.default_rng(0).multivariate_normal([0, 5], [[1, 6], [6, 100]], 400)
    table, ((a, b), (_, c)) = sw.HMM(1, prior=None).fit(x).estimates(x), np.cov(x.T, bias=True)
    expected = np.sqrt(np.array([2 * a * a, a * c + b * b, 2 * c * c]) / 400)
    np.testing.assert_allclose(column(table, "covariances"), expected, rtol=1e-4)


@pytest.mark.parametrize("level", [0, 1e4])
def test_a_regression_has_the_least_squares_errors_however_far_its_input_is_from_zero(level):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(300), level + rng.normal(size=300)])
    x = np.column_stack([design[:, 1], design @ [1, 2] + rng.normal(size=300)])
    model = sw.HMM(1, sw.Regression(0), prior=None).fit(x)
    expected = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * model.emission_.covariances.item())
    np.testing.assert_allclose(model.estimates(x)["error"][:2], expected, rtol=1e-2)


def test_errors_agree_with_statsmodels():
    peer = pytest.importorskip("statsmodels.tsa.regime_switching.markov_regression")
    fitted = peer.MarkovRegression(X[:, 0], 2, switching_variance=True).fit([0.9, 0.2, 0, 3, 1, 2], gtol=1e-8, disp=0)
    model = sw.HMM(2, start="stationary", prior=None).fit(X)
    table = model.estimates(X)
    assert model.score(X) == pytest.approx(fitted.llf, abs=1e-6)
    ours = [*column(table, "transitions")[::2], *column(table, "means"), *column(table, "covariances")]
    np.testing.assert_allclose(ours, fitted.bse, rtol=1e-3)


def test_an_emission_without_a_gradient_gets_the_same_errors():
    x = sw.HMM(emission=sw.Gaussian(means=[[0.0], [3.0]], covariances=np.ones((2, 1, 1))), **CHAIN).sample(300, 0)[0]
    settings = {"start": "stationary", "prior": None, "tol": 1e-12, "n_init": 2}
    own = sw.HMM(2, UnitNormal(), **settings).fit(x).estimates(x)
    built_in = sw.HMM(2, sw.Gaussian(covariances=np.ones((2, 1, 1))), frozen="covariances", **settings).fit(x)
    table = built_in.estimates(x)
    assert set(column(table, "covariances", "note")) == {"frozen"}
    np.testing.assert_allclose(own["error"], table["error"].drop_nulls(), rtol=1e-3)


def test_intervals_cover_the_truth():
    true, covered = np.array([0, 3, 1, 2, 0.9, 0.1, 0.2, 0.8, 10, 5, 2 / 3, 1 / 3]), []
    for seed in range(150):
        x = TRUTH.sample(1000, seed)[0]
        table = sw.HMM(emission=TRUTH.emission, **CHAIN).fit(x).estimates(x)
        covered.append((table["low"].to_numpy() <= true) & (true <= table["high"].to_numpy()))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("prior", [None, "weak"])
def test_a_transition_that_never_happens_is_at_a_boundary(prior):
    cycle = [[0.8, 0.2, 0], [0, 0.8, 0.2], [0.2, 0, 0.8]]
    x = sw.HMM(emission=sw.Poisson([[2], [30], [90]]), start="stationary", transitions=cycle).sample(500, 0)[0]
    table = sw.HMM(3, sw.Poisson(), start="stationary", prior=prior).fit(x).estimates(x)
    assert table.filter(pl.col("error").is_null()).select("state", "term", "note").rows() == [
        (state, term, "at a boundary") for state, term in [("0", "to 2"), ("1", "to 0"), ("2", "to 1")]
    ]


def test_a_mean_on_its_bound_is_at_a_boundary():
    model = sw.HMM(2, bounds=sw.Bounds(means={0: (0.5, 1)}), start="stationary").fit(X)
    assert list(column(model.estimates(X), "means", "note")) == ["at a boundary", None]


def test_a_mixture_of_two_coins_is_not_identified_from_single_tosses():
    x, lengths = np.tile([0.0, 1, 1], 60), [1] * 180
    model = sw.HMM(2, sw.Bernoulli([[0.4], [0.8]]), start=[0.5, 0.5], prior=None).fit(x, lengths=lengths)
    assert set(model.estimates(x, lengths=lengths)["note"]) == {"not identified"}


def test_only_the_coefficients_of_collinear_inputs_are_not_identified():
    u, noise = np.random.default_rng(0).normal(size=(2, 200))
    x = np.column_stack([u, 2 * u, u + noise])
    table = sw.HMM(1, sw.Regression([0, 1]), prior=None).fit(x).estimates(x)
    assert table["note"].to_list()[:4] == [None, "not identified", "not identified", None]


def test_other_data_than_that_of_the_fit_gets_a_warning():
    model = sw.HMM(2).fit(X)
    with warnings.catch_warnings(action="error"):
        model.estimates(X)
    with pytest.warns(UserWarning, match="below its maximum"):
        model.estimates(X + 0.5)


def test_the_bootstrap_agrees_with_the_information():
    x = X.copy()
    x[::3] = np.nan
    model = sw.HMM(2, start="stationary").fit(x)
    np.testing.assert_allclose(model.estimates(x, bootstrap=100)["error"], model.estimates(x)["error"], rtol=0.3)


def test_the_ratio_test_rejects_too_few_states_and_keeps_enough():
    assert sw.likelihood_ratio_test(sw.HMM(1).fit(X), X, 19).p_value == 0.05
    assert sw.likelihood_ratio_test(sw.HMM(2).fit(X), X, 19).p_value > 0.05
    with pytest.raises(sw.InputError, match="particular states"):
        sw.likelihood_ratio_test(TRUTH, X)


def test_transitions_against_an_input_are_those_of_a_logistic_regression():
    logit = pytest.importorskip("statsmodels.api").Logit
    u = np.random.default_rng(0).normal(size=len(X))
    frame, left = pl.DataFrame({"x": X[:, 0], "u": u}), PATH[:-1] == 0
    model = sw.HMM(2, inputs="u", prior=None, tol=1e-12).fit(frame, PATH)
    fitted = logit(PATH[1:][left], np.column_stack([np.ones(len(u)), u])[:-1][left]).fit(disp=0)
    assert column(model.estimates(frame, y=PATH), "inputs")[0] == pytest.approx(fitted.bse[1], rel=1e-4)
    table = model.estimates(frame, y=PATH, at={"u": [-1, 2]})
    expected = fitted.get_prediction([[1, -1], [1, 2]]).summary_frame()
    np.testing.assert_allclose(
        table.filter(state="0", term="to 1").select("estimate", "error", "low", "high"), expected, rtol=1e-3
    )
    ax = sw.plot.effects(model, frame, "u", "mean_stay")
    assert [line.get_xdata()[[0, -1]].tolist() for line in ax.lines] == [[u.min(), u.max()]] * 2


def test_transitions_against_an_input_are_refused_with_durations():
    """Its matrix leads from stay to stay, so it would give every state a mean stay of one row."""
    frame = pl.DataFrame({"x": X[:, 0], "u": np.random.default_rng(0).normal(size=len(X))})
    model = sw.HMM(2, inputs="u", durations="poisson", n_init=1, max_iter=2).fit(frame, PATH)
    with pytest.raises(sw.InputError, match="without durations"):
        model.estimates(frame, at={"u": [0]})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"level": 95}, "between 0 and 1"), ({"at": {"u": [1]}}, "no inputs"), ({"bootstrap": 1}, "at least 2")],
)
def test_wrong_arguments_are_refused(options, message):
    with pytest.raises(sw.InputError, match=message):
        TRUTH.estimates(X, **options)
