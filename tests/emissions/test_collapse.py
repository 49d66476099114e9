import numpy as np
import pytest

import statewise as sw

FLAG = np.repeat([0.0, 1, 0, 1], 50)
NOISE = np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize(("column", "has_collapsed"), [(FLAG, True), (np.ones(200), False)])
def test_states_on_a_flag_have_collapsed_but_not_on_a_constant(covariance, column, has_collapsed):
    model = sw.HMM(2, sw.Gaussian(covariance), prior=None).fit(np.column_stack([column, NOISE + 8 * FLAG]))
    assert ("collapsed" in [trouble.kind for trouble in model.summary().troubles]) == has_collapsed
