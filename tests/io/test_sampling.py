from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from statewise.io import sampling
from statewise.io.sampling import StepCounts


@pytest.mark.parametrize("share", [0, 0.5, 0.9, 1])
def test_quantiles_are_exact_for_few_distinct_steps(share):
    steps = np.random.default_rng(0).integers(-5, 1000, 5000)
    assert StepCounts.of(steps).quantile(share) == np.quantile(steps[steps > 0], share, method="lower")


@pytest.mark.parametrize("parts", [2, 7, 500])
def test_many_distinct_steps_give_one_bounded_histogram_however_they_are_divided(parts, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_BINS", 200)
    steps = np.random.default_rng(0).normal(1, 0.01, 5000)
    whole, merged = StepCounts.of(steps), reduce(StepCounts.merged, map(StepCounts.of, np.array_split(steps, parts)))
    for own, other in zip(whole, merged, strict=True):
        assert_array_equal(own, other)
    assert len(whole.steps) <= 200
    assert whole.time_step == pytest.approx(np.median(steps), abs=np.ptp(steps) / 50)
