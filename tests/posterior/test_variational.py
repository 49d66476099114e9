"""Variational Bayes, on simulated data."""

import numpy as np
import pytest
from scipy import stats

import statewise as sw
from statewise.posterior.gibbs import target_for

RNG = np.random.default_rng(0)
PATH = np.repeat(np.tile([0, 1, 2, 1, 0, 2], 2), 50)
POINTS = np.array([[0, 0], [5, 1], [10, -4]])[PATH] + RNG.standard_normal((600, 2)) @ [[1, 0.5], [0, 1]]
SYMBOLS = 2 * PATH + RNG.integers(2, size=600)
SYMBOLS[::17] = RNG.integers(6, size=36)
WAVES = np.zeros((600, 1))
for row in range(1, 600):
    WAVES[row] = [0.9, -0.9, 0][PATH[row]] * WAVES[row - 1] + [1, 1, 0.05][PATH[row]] * RNG.standard_normal()
GAPPY = np.where(RNG.random((600, 2)) < 0.15, np.nan, POINTS)
CASES = {
    **{kind: (sw.Gaussian(kind), POINTS) for kind in ("full", "diag", "tied", "spherical")},
    **{f"{kind} with gaps": (sw.Gaussian(kind), GAPPY) for kind in ("full", "diag")},
    "autoregressive": (sw.Autoregressive(1), WAVES),
    "categorical": (sw.Categorical(), SYMBOLS),
}


def accuracy(found, path):
    table = np.zeros((found.max() + 1, 3))
    np.add.at(table, (found, path), 1)
    return table.max(axis=0).sum() / len(path)


@pytest.mark.parametrize("case", CASES)
def test_the_bound_never_falls_and_spare_states_empty(case):
    emission, x = CASES[case]
    found = sw.VariationalHMM(emission, max_states=6).fit(x)
    assert np.diff(found.history_).min() > -1e-7
    assert found.n_states_ == 3 and found.occupancy_[3:].sum() < 1e-3
    assert accuracy(found.predict(x), PATH) > 0.95


@pytest.mark.parametrize("lags", [0, 2])
@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical"])
def test_with_one_state_the_bound_is_the_marginal_likelihood(kind, lags):
    """Bayes' rule at any parameter value: evidence = likelihood × prior / posterior, with SciPy's densities."""
    x, emission = POINTS[:40], sw.Autoregressive(lags, kind)
    found = sw.VariationalHMM(emission, 1, prior=sw.Prior()).fit(x)
    prior = target_for(sw.HMM(), emission.checked(), [0], sw.Sequences(x)).conjugate.prior
    design = np.hstack([*(x[lag : 40 - lags + lag] for lag in range(lags + 1))]) - prior.centre
    design, split = np.column_stack([design, np.ones(40 - lags)]), 2 * lags
    if prior.model.is_independent:
        sums = np.diag([*prior.sums[0, :, 2], prior.sums[0, 0, 0]])
        sums[-1, :-1] = sums[:-1, -1] = prior.sums[0, :, 1]
    else:
        sums = prior.sums[0]
    given, targets = [*range(split), split + 2], [split, split + 1]

    def log_density(sums, rows):
        """Of no slopes and unit noise."""
        gram, cross = sums[np.ix_(given, given)], sums[np.ix_(given, targets)]
        location = np.linalg.solve(gram, cross)
        scatter = sums[np.ix_(targets, targets)] - cross.T @ location
        if kind == "diag":
            noise = stats.invgamma.logpdf(1, rows / 2 + 1, scale=np.diag(scatter) / 2).sum()
        elif kind == "spherical":
            noise = stats.invgamma.logpdf(1, rows + 1, scale=np.trace(scatter) / 2)
        else:
            noise = stats.invwishart.logpdf(np.eye(2), rows + 3, scatter)
        return noise + stats.matrix_normal.logpdf(0 * location, location, np.linalg.inv(gram))

    evidence = stats.norm.logpdf(design[:, targets]).sum() + log_density(sums, 1)
    assert found.bound_ == pytest.approx(evidence - log_density(sums + design.T @ design, 41 - lags), abs=1e-6)


@pytest.mark.parametrize("kind", ["full", "categorical"])
def test_it_agrees_with_hmmlearn(kind):
    """Under the same priors, from hmmlearn's own start or from the true path, both reach one posterior."""
    vhmm = pytest.importorskip("hmmlearn.vhmm")
    options = {"n_components": 3, "n_iter": 200, "tol": 1e-9, "random_state": 0}
    if kind == "full":
        x = POINTS / [1.5, 1] + np.random.default_rng(1).standard_normal((600, 2))
        prior = sw.Prior(means=[1, 2], mean_rows=0.5, covariances=np.eye(2), covariance_rows=2)
        found = sw.VariationalHMM(max_states=3, prior=prior, tol=1e-11).fit(x)
        peer = vhmm.VariationalGaussianHMM(
            **options, means_prior=np.tile([1.0, 2], (3, 1)), beta_prior=np.full(3, 0.5),
            dof_prior=np.full(3, 5.0), scale_prior=np.tile(2 * np.eye(2), (3, 1, 1)),
        ).fit(x)  # fmt: skip
        order = np.argsort(peer.means_posterior_[:, 0])
        assert found.model_.emission_.means == pytest.approx(peer.means_posterior_[order], abs=1e-4)
        covariances = peer.scale_posterior_ / (peer.dof_posterior_ - 3)[:, None, None]
        assert found.model_.emission_.covariances == pytest.approx(covariances[order], abs=1e-4)
        constant = -600 * np.log(2 * np.pi)  # which hmmlearn leaves out of its bound
    else:
        x = SYMBOLS[:, None]
        found = sw.VariationalHMM(sw.Categorical(), 3, prior=sw.Prior(symbols=1), tol=1e-11).fit(x)
        peer = vhmm.VariationalCategoricalHMM(**options, init_params="")
        peer.startprob_prior_, peer.startprob_posterior_ = np.full((2, 3), 1 / 3)
        peer.transmat_prior_, peer.transmat_posterior_ = np.full((3, 3), 1 / 3), 1 + 20 * np.eye(3)
        peer.emissionprob_prior_ = np.full((3, 6), 2.0)
        peer.emissionprob_posterior_ = 2 + np.eye(3)[PATH].T @ np.eye(6)[SYMBOLS]
        shapes, order, constant = peer.fit(x).emissionprob_posterior_, np.arange(3), 0
        assert found.model_.emission_.probabilities == pytest.approx(shapes / shapes.sum(1, keepdims=True), abs=1e-4)
    moves = peer.transmat_posterior_[np.ix_(order, order)]
    assert found.model_.transitions_ == pytest.approx(moves / moves.sum(axis=1, keepdims=True), abs=1e-4)
    assert found.bound_ == pytest.approx(peer.monitor_.history[-1] + constant, abs=1e-3)


@pytest.mark.parametrize("case", ["full", "autoregressive", "categorical"])
def test_stochastic_steps_reach_the_batch_bound(case, monkeypatch):
    monkeypatch.setattr("statewise.learn.sample.SAMPLE_ROWS", 600)  # so that the steps have something left to learn
    emission, x = CASES[case]
    x = sw.VariationalHMM(emission, 3).fit(x).model_.sample(6000, 0)[0]
    batch = sw.VariationalHMM(emission, 4).fit(x)
    stochastic = sw.VariationalHMM(emission, 4, batch_rows=600, max_iter=60).fit(x)
    assert stochastic.n_states_ == batch.n_states_ == 3
    assert stochastic.bound_ == pytest.approx(batch.bound_, abs=8)


def test_it_saves_and_loads_and_reads_data_as_a_model_does(tmp_path):
    parts = [POINTS[:300], POINTS[300:]]
    found = sw.VariationalHMM(max_states=4, prepare="scale").fit(parts)
    found.save(tmp_path / "found.json")
    loaded = sw.load(tmp_path / "found.json")
    assert loaded.bound_ == found.bound_ and loaded.get_params() == found.get_params()
    assert accuracy(np.concatenate(loaded.predict(parts)), PATH) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emission": sw.Poisson()}, "cannot learn Poisson"),
        ({"emission": sw.StudentT()}, "cannot learn StudentT"),
        ({"emission": sw.Gaussian(means=[[0], [1]])}, "no parameters"),
        ({"batch_rows": 0}, "batch_rows"),
        ({"tol": -1}, "tol"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.VariationalHMM(max_states=2, **options).fit(SYMBOLS[:100])
