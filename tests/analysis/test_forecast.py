import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import enumerate_paths, log_densities, random_model
from scipy import stats

import statewise as sw

MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])
CHAINS = {
    "plain": {"transitions": MOVES},
    "durations": {"transitions": [[0, 1], [1, 0]], "durations": [[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]]},
    "order": {"transitions": MOVES, "order": 2},
}


def levels(**arguments):
    emission = sw.Gaussian("diag", means=[[0], [3]], covariances=[[1], [2]])
    return sw.HMM(emission=emission, **{"start": [0.5, 0.5], "transitions": MOVES, **arguments})


def scalar_autoregression(*coefficients):
    count = len(coefficients)
    emission = sw.Autoregressive(
        intercepts=np.zeros((count, 1)),
        coefficients=np.reshape(coefficients, (count, -1, 1, 1)),
        covariances=np.ones((count, 1, 1)),
    )
    return sw.HMM(emission=emission, start=np.full(count, 1 / count), transitions=np.full((count, count), 1 / count))


def test_a_forecast_starts_after_the_last_row():
    found = levels().forecast([0.2, 2.5, 3.4], 3)
    assert_allclose(found.probabilities[:, 0], [0.20191207597511865, 0.34133845318258305, 0.43893691722780814])
    assert_allclose(found.mean[:, 0], [2.3942637720746442, 1.9759846404522508, 1.6831892483165756])
    assert_allclose(found.variance[:, 0], [3.2483802299797104, 3.6821001688709583, 3.7775047820734])
    for end, share in zip(found.interval(0.8), [0.1, 0.9], strict=True):
        assert_allclose((found.probabilities * stats.norm.cdf(end, [0, 3], np.sqrt([1, 2]))).sum(axis=1), share)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("offset", [0, 1e7])
def test_autoregressive_moments_match_every_path(chain, offset):
    emission = random_model(np.random.default_rng(0), "autoregressive", states=2).emission_
    model, lags, steps = sw.HMM(emission=emission, start=[0.4, 0.6], **CHAINS[chain]), emission.lags, 3
    x = model.sample(7, 0)[0]
    padded, mean, square, weights = np.vstack([x, np.full((steps, 2), np.nan)]), 0, 0, []
    for path in itertools.product(range(2), repeat=steps):
        weights.append(1.0)
        for step in range(steps):
            labels = [None] * 7 + list(path[:step]) + [None] * (steps - step)
            weights[-1] *= model.predict_proba(padded, labels)[7 + step, path[step]] if weights[-1] else 0
        rows = [np.column_stack([row, np.zeros((2, 2 * steps))]) for row in x[-lags:]]  # linear in (1, the noises)
        for step, state in enumerate(path):
            rows.append(sum(emission.coefficients[state, lag] @ rows[-1 - lag] for lag in range(lags)))
            rows[-1][:, 0] += emission.intercepts[state]
            rows[-1][:, 1 + 2 * step : 3 + 2 * step] += np.linalg.cholesky(emission.covariances[state])
        mean += weights[-1] * np.array(rows[lags:])[..., 0]
        square += weights[-1] * np.square(rows[lags:]).sum(axis=2)
    shifted = emission.intercepts + offset * (1 - emission.coefficients.sum(axis=(1, 3)))
    found = model.set_params(emission=emission.replace(intercepts=shifted)).forecast(
        [x[:4] + offset, x + offset], steps
    )[1]
    assert_allclose(found.mean - offset, mean, atol=1e-6)
    assert_allclose(found.variance, square - mean**2, rtol=1e-6)
    assert_allclose(found.probabilities[-1], np.reshape(weights, (-1, 2)).sum(axis=0), atol=1e-6)


@pytest.mark.parametrize("chain", CHAINS)
def test_simulated_intervals_match_exact_ones_with_two_peaks(chain):
    means, noise = [[0], [30]], np.ones((2, 1, 1))
    lagged = sw.Autoregressive(intercepts=means, coefficients=0 * noise[:, None], covariances=noise)
    models = [
        sw.HMM(emission=each, start=[0.5, 0.5], **CHAINS[chain])
        for each in (lagged, sw.Gaussian(means=means, covariances=noise))
    ]
    simulated, exact = (model.forecast([np.nan, 0.1, 29], 4).interval(0.9) for model in models)
    assert_allclose(simulated, exact, atol=0.15)


def test_other_emissions_are_forecast():
    chain = {"start": [1, 0], "transitions": MOVES}
    found = sw.HMM(emission=sw.Poisson(rates=[[2], [20]]), **chain).forecast([2], 1)
    assert_allclose([found.mean.item(), found.variance.item()], [3.8, 3.8 + 0.09 * 18**2])
    running = stats.poisson.cdf(np.arange(50)[:, None], [2, 20]) @ MOVES[0]
    assert np.ravel(found.interval(0.6)).tolist() == np.searchsorted(running, [0.2, 0.8]).tolist()

    table = np.array([[0.7, 0.3], [0.1, 0.9]])
    found = sw.HMM(emission=sw.Categorical(["a", "b"], table), **chain).forecast(["a"], 2)
    assert_allclose(found.symbol_probabilities, [MOVES[0] @ table, MOVES[0] @ MOVES @ table])
    model = sw.HMM(emission=sw.Categorical(probabilities=[table, table[::-1]], previous=True), **chain)
    chances = [sum(np.exp(model.score([0, 1, a, b]) - model.score([0, 1])) for a in range(2)) for b in range(2)]
    assert_allclose(model.forecast([0, 1], 2).symbol_probabilities[1], chances)

    emission = sw.StudentT(6, intercepts=[[1]], coefficients=[[[[0.5]]]], covariances=[[[2]]])
    found = sw.HMM(emission=emission, start=[1], transitions=[[1]]).forecast([0, 4], 2)
    assert_allclose([found.mean[:, 0], found.variance[:, 0]], [[3, 2.5], [3, 3.75]])
    assert found.interval(0.9).high[0, 0] == pytest.approx(stats.t.ppf(0.95, 6, 3, np.sqrt(2)), abs=0.12)


def test_inputs_drive_the_forecast():
    emission = sw.Regression(
        [1], 1, intercepts=[[1]], coefficients=[[[2]]], lag_coefficients=[[[[3, 0.5]]]], covariances=[[[1]]]
    )
    model, x = sw.HMM(emission=emission, start=[1], transitions=[[1]]), np.array([[0, 0], [4, 1.0]])
    found = model.forecast(x, 2, inputs=[10, 20])
    assert_allclose([found.mean[:, 0], found.variance[:, 0]], [[26, 84], [1, 1.25]])
    assert [each.mean.item() for each in model.forecast([x, x], 1, inputs=[np.zeros(1), np.ones(1)])] == [6, 8]
    with pytest.raises(sw.InputError, match="inputs"):
        model.forecast(x, 2)

    driven, x = (
        levels(inputs={1: [[0, 1], [0, -1]]}),
        np.array([[0.2, 1], [2, -2], [np.nan, 3], [np.nan, 0.5], [np.nan, 9]]),
    )
    assert_allclose(driven.forecast(x[:2], 3, inputs=x[2:, 1]).probabilities, driven.filter(x)[2:])


def test_a_missing_last_cell_widens_the_forecast():
    model = scalar_autoregression([0.8])
    gapped, whole = model.forecast([1, 2, np.nan], 2), model.forecast([1, 2], 3)
    assert_allclose([gapped.mean, gapped.variance], [whole.mean[1:], whole.variance[1:]], rtol=1e-9)


def test_divergence_is_never_silent():
    explosive, by_switching = scalar_autoregression([1.05]), scalar_autoregression([1.9, -0.95], [-1.9, -0.95])
    for model in (explosive, by_switching):
        with pytest.warns(RuntimeWarning, match="diverges"):
            model.sample(300, 0)
        with pytest.warns(RuntimeWarning, match="diverges"):
            model.forecast([0, 1, 2], 60)
    with pytest.raises(sw.InputError, match="overflows"):
        explosive.sample(20_000, 0)
    with pytest.raises(sw.InputError, match="overflows"):
        scalar_autoregression([3.0]).forecast([0, 1], 400)


@pytest.mark.filterwarnings("error")
def test_a_random_walk_is_no_divergence():
    model = scalar_autoregression([1.0])
    assert model.forecast([0, 1], 500).variance[-1, 0] == pytest.approx(500)
    assert np.diff(model.sample(10_000, 0)[0][:, 0]).std() == pytest.approx(1, abs=0.03)


def test_the_three_best_paths():
    emission = sw.Categorical(probabilities=[[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]])
    model = sw.HMM(emission=emission, start=[0.6, 0.4], transitions=[[0.7, 0.3], [0.2, 0.8]])
    found = model.best_paths([0, 0, 1, 2, 1], 3)
    assert [path.tolist() for _, path in found] == [[0, 0, 0, 1, 1], [0, 0, 1, 1, 1], [0, 0, 0, 0, 0]]
    assert_allclose([score for score, _ in found], [-6.668675388369573, -6.822826068196832, -7.458986317383166])
    assert len(model.best_paths([0], 3)) == 2
    with pytest.raises(sw.InputError, match="memory"):
        model.best_paths([0] * 1000, 10**12)


@pytest.mark.parametrize("topology", ["ergodic", "left-right"])
@pytest.mark.parametrize("family", ["gaussian", "autoregressive"])
def test_best_paths_match_enumeration_over_two_sequences(topology, family):
    model = random_model(np.random.default_rng(3), family, topology=topology)
    parts = [model.sample(rows, rows)[0] for rows in (4, 3)]
    each = [enumerate_paths(model.start_, model.transitions_, log_densities(model.emission_, x))[1] for x in parts]
    totals = np.sort(np.add.outer(*each).ravel())[::-1]
    found = model.best_paths(parts, 40)
    assert_allclose([score for score, _ in found], totals[np.isfinite(totals)][:40])
    assert len({tuple(np.concatenate(path)) for _, path in found}) == len(found)


@pytest.mark.parametrize("chain", [*CHAINS, "substates", "inputs"])
def test_best_paths_are_every_named_path_in_order(chain):
    x = np.array([0.3, 2.2, 1.4, -1, 3.1])
    if chain == "substates":
        emission = sw.Gaussian("spherical", means=[[0], [1], [2], [3]], covariances=[1, 2, 1, 3])
        model = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=MOVES, substates=2)
    elif chain == "inputs":
        model, x = levels(inputs={1: [[0, 1], [0, -1]]}), np.column_stack([x, x[::-1]])
    else:
        model = levels(**CHAINS[chain])
    found = model.best_paths(x, 100)
    scores = [score for score, _ in found]
    assert len({tuple(path) for _, path in found}) == len(found) == (26 if chain == "durations" else 32)
    assert scores == sorted(scores, reverse=True)
    assert_allclose(scores, [model.decode(x, path).log_prob for _, path in found])
    assert_allclose([score for score, _ in model.best_paths(x, 5)], scores[:5])
