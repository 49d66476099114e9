"""A model of each kind, with rows that have gaps."""

import numpy as np
import pytest
import reference

import statewise as sw
from statewise import prepare

ROWS = 90


def with_gaps(x, rng):
    x = np.array(x, float).reshape(len(x), -1)
    x[rng.random(x.shape) < 0.06] = np.nan
    x[1, 0] = x[40:52] = np.nan
    return x


def given(family, kind="full", topology="ergodic"):
    def make(rng):
        model = reference.random_model(rng, family, kind, topology)
        return model, with_gaps(model.sample(ROWS, 1)[0], rng)

    return make


def fitted(width=2, **options):
    def make(rng):
        x = reference.random_model(rng, width=width).sample(400, 1)[0]
        return sw.HMM(2, n_init=1, max_iter=3, **options).fit(x), with_gaps(x[:ROWS], rng)

    return make


CASES = {
    "gaussian": given("gaussian"),
    "diagonal, left-right": given("gaussian", "diag", "left-right"),
    "autoregressive": given("autoregressive"),
    "autoregressive, masked": given("autoregressive", "diag", "masked"),
    "mixture": given("mixture", "diag"),
    "categorical": given("categorical"),
    "prepared": fitted(emission=sw.Autoregressive(1), prepare=[prepare.Difference(), prepare.Scale()]),
    "durations": fitted(emission=sw.Autoregressive(1), durations="poisson"),
    "second order": fitted(order=2),
    "substates": fitted(substates=2),
    "inputs": fitted(3, emission=sw.Autoregressive(1), inputs=[2]),
    "student": fitted(emission=sw.StudentT(lags=2)),
    "regression": fitted(emission=sw.Regression([0], lags=1)),
    "mixed": fitted(3, emission=sw.Mixed({0: sw.Autoregressive(1), (1, 2): sw.Autoregressive(3)})),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param](np.random.default_rng(3))
