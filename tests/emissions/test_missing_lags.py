import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, norm

import statewise as sw
from statewise.metrics import accuracy


def simulated(kind, seed, rows=4000):
    """Three states over six columns with two lags, which differ in their dynamics and not in their level."""
    rng = np.random.default_rng(seed)
    contrast = 0.4 if kind == "faint" else 1.0
    if kind == "smooth":
        radius, angles = 0.96, rng.uniform(0.1, 0.5, (3, 6))
    else:
        radius, angles = 0.6, 1.6 + contrast * rng.uniform(-0.8, 0.8, (3, 6))
    roots = np.stack([2 * radius * np.cos(angles), np.full((3, 6), -(radius**2))], axis=1)
    turn = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    factors = np.eye(6) + 0.1 * contrast * rng.normal(size=(3, 6, 6))
    emission = sw.Autoregressive(
        intercepts=np.zeros((3, 6)),
        coefficients=turn * roots[:, :, None] @ turn.T,
        covariances=factors @ factors.swapaxes(1, 2),
    )
    model = sw.HMM(emission=emission, start=np.full(3, 1 / 3), transitions=0.97 * np.eye(3) + 0.01)
    x, states = model.sample(rows, rng)
    return model, x, np.where(rng.random(x.shape) < 0.1, np.nan, x), states


@pytest.mark.parametrize("kind", ["smooth", "rough"])
def test_a_tenth_of_cells_missing_costs_under_three_points(kind):
    model, x, gapped, states = simulated(kind, 0)
    decoded = [(model.predict(each) == states).mean() for each in (x, gapped)]
    fitted = [
        accuracy(states, sw.HMM(3, sw.Autoregressive(2)).fit(each).predict(each), match=True) for each in (x, gapped)
    ]
    for whole, holed in (decoded, fitted):
        assert whole > 0.9
        assert whole - holed < 0.03


@pytest.mark.parametrize("kind", ["smooth", "rough"])
def test_long_gaps_first_rows_and_offsets(kind):
    model, x, _, states = simulated(kind, 1)
    gapped = x.copy()
    gapped[:3], gapped[3, :4], gapped[1000:1600], gapped[2000:3000, 2] = np.nan, np.nan, np.nan, np.nan
    seen = ~np.isnan(gapped).all(axis=1)
    whole, found = (model.predict(x) == states)[seen].mean(), model.predict_proba(gapped)
    assert (found.argmax(axis=1) == states)[seen].mean() > whole - 0.03
    emission = model.emission_
    shifted = emission.replace(intercepts=1e7 * (1 - emission.coefficients.sum(axis=(1, 3))))
    assert_allclose(model.set_params(emission=shifted).predict_proba(gapped + 1e7), found, atol=1e-4)
    assert accuracy(states[seen], model.fit(gapped + 1e7).predict(gapped + 1e7)[seen]) > whole - 0.03


def test_states_that_disagree_by_far_more_than_the_noise_still_fill_gaps():
    """At an amplitude of a million, only the state in force predicts a cell; the row's other cell shows which that is."""
    turns = [[[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] for angle in (0.1, 0.5)]
    emission = sw.Autoregressive(
        intercepts=np.zeros((2, 2)), coefficients=0.9999 * np.array(turns)[:, None], covariances=[np.eye(2)] * 2
    )
    model = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=[[0.95, 0.05], [0.05, 0.95]])
    rng, states, x = np.random.default_rng(0), np.arange(400) // 20 % 2, np.full((400, 2), 1e6)
    for row in range(1, 400):
        x[row] = emission.coefficients[states[row], 0] @ x[row - 1] + rng.normal(size=2)
    x[5::7, 0] = np.nan
    assert (model.predict(x) == states)[1:].all()
    assert model.score(x) / 400 > -4  # unit noise in two columns costs 2.84 nats a row


def test_an_explosive_state_stays_finite_through_a_long_gap():
    emission = sw.Autoregressive(intercepts=[[0]], coefficients=[[[[1.5]]]], covariances=[[[1]]])
    x = np.r_[1, 2, np.full(5000, np.nan), 2, 3]
    scores = sw.HMM(emission=emission, start=[1], transitions=[[1]]).score_samples(x)
    assert np.isfinite(scores).all()
    assert scores[-1] == pytest.approx(norm.logpdf(0))


def test_one_gap_in_one_state_is_exact():
    emission = sw.Autoregressive(intercepts=[[1]], coefficients=[[[[0.8]]]], covariances=[[[0.25]]])
    score = sw.HMM(emission=emission, start=[1], transitions=[[1]]).score([0.5, np.nan, 1.9])
    assert score == pytest.approx(norm.logpdf(1.9, 1 + 0.8 * 1.4, np.sqrt(0.25 * 1.64)))


def plain_scores(emission, x):
    """The documented method, row by row and in terms of covariances, for gaps whose doubt stays under its ceiling."""
    model, filled, doubt = emission.linear(), x.copy(), np.zeros(x.shape)
    densities = np.zeros((len(x), len(model.slopes)))
    for row in range(model.lags, len(x)):
        past, seen, means, variances = slice(row - model.lags, row), ~np.isnan(x[row]), [], []
        for k, slopes in enumerate(model.slopes):
            mean = model.intercepts[k] + slopes @ filled[past].ravel()
            spread = model.matrices[k] + slopes * doubt[past].ravel() @ slopes.T
            gain = np.linalg.solve(spread[np.ix_(seen, seen)], spread[seen]).T
            means.append(mean + gain @ (x[row] - mean)[seen])
            variances.append(np.diag(spread - gain @ spread[seen]))
            if seen.any():
                densities[row, k] = multivariate_normal.logpdf(x[row, seen], mean[seen], spread[np.ix_(seen, seen)])
        weights = softmax(densities[row])
        filled[row, ~seen] = (weights @ means)[~seen]
        doubt[row, ~seen] = (weights @ (variances + (means - weights @ means) ** 2))[~seen]
    return densities


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_scattered_cells_blank_rows_and_a_dead_column_follow_the_documented_method(dtype):
    rng = np.random.default_rng(0)
    factors = np.eye(3) + 0.3 * rng.normal(size=(2, 3, 3))
    coefficients = np.stack([0.15 * rng.normal(size=(2, 3, 3)), 0.48 * np.stack([np.eye(3)] * 2)])
    emission = sw.Autoregressive(
        intercepts=np.zeros((2, 3)), coefficients=coefficients, covariances=factors @ factors.swapaxes(1, 2)
    )
    model = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=np.full((2, 2), 0.5))
    x = model.sample(2500, 0)[0].astype(dtype)
    x[2:1000][rng.random((998, 3)) < 0.15], x[10:1000:17], x[1100:2400, 1] = np.nan, np.nan, np.nan
    expected = logsumexp(plain_scores(model.emission_, x.astype(float)), axis=1) - np.log(2)
    assert_allclose(model.score_samples(x), expected, atol=1e-8)


@pytest.mark.parametrize("unit_root", [False, True])
def test_the_units_of_the_columns_change_no_filled_gap(unit_root):
    rng = np.random.default_rng(0)
    x, coefficients = rng.normal(size=(50, 3)), 0.2 * rng.normal(size=(2, 2, 3, 3))
    x[rng.random(x.shape) < 0.4], x[0] = np.nan, np.nan
    if unit_root:
        coefficients[:, :, 0] = [[1, 0, 0], [0, 0, 0]]

    def chances(units):
        emission = sw.Autoregressive(
            intercepts=[units, 2 * units],
            coefficients=coefficients * units[:, None] / units,
            covariances=[(np.eye(3) + 0.5) * np.outer(units, units)] * 2,
        )
        return sw.HMM(emission=emission, start=[0.5, 0.5], transitions=np.full((2, 2), 0.5)).predict_proba(x * units)

    assert_allclose(chances(np.array([1e-6, 1, 1e6])), chances(np.ones(3)), atol=1e-7)


@pytest.mark.parametrize("weights", [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
def test_a_unit_root_that_rounding_hides_still_fills_a_gap(weights):
    emission = sw.Autoregressive(
        intercepts=[[0.5]], coefficients=np.reshape(weights, (1, 3, 1, 1)), covariances=[[[1]]]
    )
    x = np.array([[0.3], [1.1], [0.8], [np.nan], [1.9]])
    score = sw.HMM(emission=emission, start=[1], transitions=[[1]]).score(x)
    assert score == pytest.approx(plain_scores(emission.checked(), x).sum(), rel=1e-10)
