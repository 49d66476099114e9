import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_predict

import statewise as sw


@pytest.mark.parametrize("folds", [2, 4])
def test_cross_val_predict_takes_sequences_of_different_lengths(folds):
    rng = np.random.default_rng(0)
    paths = [np.repeat([0, 1], half) for half in (10, 15, 20, 25)]
    sequences = [rng.normal(20.0 * path)[:, None] for path in paths]
    found = cross_val_predict(sw.HMM(2, n_init=1), sequences, cv=KFold(folds, shuffle=True, random_state=0))
    assert [each.tolist() for each in found] == [path.tolist() for path in paths]


def test_otherwise_numpy_treats_the_results_as_a_plain_list():
    results = sw.Sequences([np.zeros((2, 1)), np.zeros((2, 1))]).restore(np.arange(4))
    assert np.concatenate(results).tolist() == [0, 1, 2, 3] and np.mean(results) == 1.5
    assert np.concatenate([results, results]).shape == (4, 2)
