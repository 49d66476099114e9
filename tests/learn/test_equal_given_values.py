"""States whose given values are equal must still part."""

import numpy as np
import polars as pl
import pytest

import statewise as sw

PATH = np.tile(np.repeat([0, 1], 100), 4)
RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal(800) * np.array([1, 5])[PATH]
ZEROS = np.zeros((2, 1))
CASES = {
    "gaussian": (sw.Gaussian(means=ZEROS), "means", NOISE),
    "nearly equal": (sw.Gaussian(means=[[50], [50.001]]), (), NOISE),
    "complete": (sw.Gaussian("diag", means=ZEROS, covariances=ZEROS + 1), "means", NOISE),
    "student": (sw.StudentT(means=ZEROS), "means", NOISE),
    "autoregressive": (sw.Autoregressive(1, intercepts=ZEROS), "intercepts", NOISE),
    "gamma": (sw.Gamma(shapes=ZEROS + 3), "shapes", RNG.gamma(3, np.array([1, 6])[PATH])),
    "von mises": (sw.VonMises(directions=ZEROS), "directions", RNG.vonmises(0, np.array([1, 30])[PATH])),
}


@pytest.mark.parametrize("case", CASES)
def test_the_true_states_are_found(case):
    emission, frozen, x = CASES[case]
    right = np.mean(sw.HMM(2, emission, frozen=frozen).fit(x).predict(x) == PATH)
    assert max(right, 1 - right) > 0.97


@pytest.mark.parametrize("n_init", [1, "auto"])
def test_twins_part_beside_a_state_that_keeps_its_place(n_init):
    x = np.append(NOISE, 40 + NOISE[:100])
    model = sw.HMM(3, sw.Gaussian("diag", means=[[0], [40], [0]]), frozen="means", n_init=n_init).fit(x)
    deviations = np.sqrt(model.emission_.covariances[:, 0])
    assert (model.predict(x)[800:] == 1).all()
    if n_init == "auto":
        assert sorted(deviations[[0, 2]]) == pytest.approx([1, 5], rel=0.1)
    assert deviations[0] != pytest.approx(deviations[2], rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_kim_nelson_startz_reaches_the_published_likelihood(data_dir, seed):
    x = pl.read_csv(data_dir / "analyses" / "kns.csv")["ew_excs"].to_numpy()
    x, emission = x - x.mean(), sw.Gaussian(means=np.zeros((3, 1)))
    model = sw.HMM(3, emission, frozen="means", start="stationary", prior=None, tol=1e-8, random_state=seed).fit(x)
    assert model.score(x) == pytest.approx(1001.895, abs=0.01)
