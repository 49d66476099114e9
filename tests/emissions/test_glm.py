"""Generalised linear states, against statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import statewise as sw

ROWS = 1500
BUSY = np.arange(ROWS) // 75 % 2
PEERS = {"bernoulli": sm.Logit, "poisson": sm.Poisson, "categorical": sm.MNLogit}
each_family = pytest.mark.parametrize("family", PEERS)


def simulated(family, states=BUSY):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, ROWS))
    linear = np.where(states, 0.5 - 2 * a + b, 2 * a)
    y = {
        "bernoulli": rng.binomial(1, special.expit(linear)),
        "poisson": rng.poisson(np.exp(linear / 2)),
        "categorical": np.array(["x", "y", "z"])[(linear[:, None] * [0, 1, -1] + rng.gumbel(size=(ROWS, 3))).argmax(1)],
    }
    return pl.DataFrame({"a": a, "y": y[family], "b": 50 + 10 * b})


@each_family
def test_one_state_is_the_plain_regression_with_its_errors(family):
    table = simulated(family, np.ones(ROWS))
    model = sw.HMM(1, sw.Regression(["a", "b"], family=family), prior=None).fit(table)
    peer = PEERS[family](table["y"].to_numpy(), sm.add_constant(table.select("a", "b").to_numpy())).fit(disp=0)
    assert model.score(table) == pytest.approx(peer.llf, abs=1e-3)
    assert model.n_parameters_ == peer.params.size
    found = model.estimates(table).filter(pl.col("error").is_not_null() & pl.col("error").is_not_nan())
    assert_allclose(found["estimate"].sort(), np.sort(peer.params.ravel()), atol=5e-3)
    assert_allclose(found["error"].sort(), np.sort(peer.bse.ravel()), rtol=5e-3)


@each_family
def test_states_that_differ_in_slope_are_found(family):
    table = simulated(family)
    agreement = np.mean(sw.HMM(2, sw.Regression(["a", "b"], family=family)).fit(table).predict(table) == BUSY)
    assert max(agreement, 1 - agreement) > 0.93


@each_family
def test_the_units_of_the_inputs_and_copies_of_them_change_nothing(family):
    table = simulated(family)
    moved = table.with_columns(pl.col("a") * 1e-6, pl.col("b") + 1e9, twice=pl.col("a") * 2, still=pl.lit(7.0))
    plain, other = (
        sw.HMM(emission=sw.Regression(each.drop("y").columns, family=family), prior=None).fit(each, BUSY).score(each)
        for each in (table, moved)
    )
    assert other == pytest.approx(plain, abs=0.02)


def test_a_wild_input_does_not_derail_a_fit():
    table = simulated("poisson", np.ones(ROWS)).with_row_index()
    table = table.select(pl.when(pl.col("index") == 7).then(-300.0).otherwise("a").alias("a"), "y", "b")
    model = sw.HMM(1, sw.Regression(["a", "b"], family="poisson"), prior=None).fit(table)
    peer = sm.GLM(table["y"].to_numpy(), sm.add_constant(table.drop("y").to_numpy()), sm.families.Poisson()).fit()
    assert model.score(table) == pytest.approx(peer.llf, abs=0.01)


def test_separated_flags_give_finite_coefficients():
    a = np.linspace(-1, 1, 200)
    model = sw.HMM(1, sw.Regression(0, family="bernoulli")).fit(np.column_stack([a, a > 0]))
    assert 5 < model.emission_.coefficients.item() < 100


def test_missing_cells_are_left_out():
    emission = sw.Regression(0, family="poisson", intercepts=[[0.0, 1.0]], coefficients=[[[1.0], [-1.0]]])
    found = emission.log_density([[0.5, 2, np.nan], [np.nan, 1, 1]])
    assert_allclose(found[:, 0], [stats.poisson.logpmf(2, np.exp(0.5)), 0])


def test_parts_of_mixed_share_their_inputs():
    table = simulated("categorical").with_columns(count=simulated("poisson")["y"])
    parts = {"y": sw.Regression(["a", "b"], family="categorical"), "count": sw.Regression("a", family="poisson")}
    model = sw.HMM(2, sw.Mixed(parts)).fit(table)
    assert list(model.emission_.parts) == ["y", "count"]
    assert max(np.mean(model.predict(table) == BUSY), np.mean(model.predict(table) != BUSY)) > 0.95
    rows = model.sample(5, 0, inputs=table.head(5))[0]
    assert_allclose(rows[:, [0, 2]].astype(float), table.head(5).select("a", "b"))
    assert set(rows[:, 1]) <= {"x", "y", "z"}

    ahead, counts = model.forecast(table, 5, inputs=table.head(5)), model.emission_.parts["count"]
    rates = np.exp(counts.intercepts[:, 0] + np.outer(table["a"][:5], counts.coefficients.ravel()))
    assert_allclose(ahead.mean[:, 3], (ahead.probabilities * rates).sum(axis=1))
    high = ahead.interval(0.9).high[:, 3]
    assert (ahead.probabilities * stats.poisson.cdf(high[:, None], rates)).sum(axis=1).min() > 0.945


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"family": "logit"}, "family must be one of"),
        ({"family": "poisson", "lags": 1}, "lags belongs to family='gaussian'"),
        ({"family": "bernoulli"}, r"row \d+, column 'y' holds \d+, but a bernoulli Regression takes 0 and 1"),
        ({"family": "categorical", "inputs": "a"}, "one target"),
    ],
)
def test_mistakes_are_named(options, complaint):
    with pytest.raises(sw.InputError, match=complaint):
        sw.HMM(2, sw.Regression(**{"inputs": ["a", "b"]} | options)).fit(simulated("poisson"))


@pytest.mark.parametrize("wrap", [lambda part: part, lambda part: sw.Mixed({"y": part})], ids=["alone", "in Mixed"])
def test_one_column_can_be_a_predictor_and_drive_the_transitions(wrap):
    table = simulated("poisson").select("a", "y")
    copied = table.with_columns(copy="a")
    found, expected = (
        sw.HMM(2, wrap(sw.Regression("a", family="poisson")), inputs=[name]).fit(rows).score(rows)
        for name, rows in (("a", table), ("copy", copied))
    )
    assert found == pytest.approx(expected, abs=0.01)
