import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from statewise import prepare as p


def test_windows_stay_inside_their_recording(rng):
    step = p.Windows(3, 2).fit(np.arange(10.0))
    assert step.transform(np.arange(10.0), [6, 4])[..., 0].tolist() == [[0, 1, 2], [2, 3, 4], [6, 7, 8]]
    assert_array_equal(step.locate_windows(np.arange(10.0), [6, 4]), [[0, 0, 1], [0, 2, 0]])
    x = rng.normal(size=(40, 2))
    assert_allclose(p.Windows(10, standardise=True).fit_transform(7 * x), stats.zscore(x.reshape(4, 10, 2), axis=1))
