"""Probabilities between rows, and the warning that a plain chain ignores the time."""

import warnings

import numpy as np
import polars as pl
import pytest
from scipy.linalg import expm
from scipy.stats import poisson

import statewise as sw
from statewise.errors import InputError

RATES, START, MEANS = np.array([[-0.5, 0.5], [0.2, -0.2]]), np.array([0.7, 0.3]), np.array([1.0, 4.0])
ROWS = pl.DataFrame({"day": [0.0, 1.5, 4.0], "count": [1, 3, 2]})


def by_matrix_products(when):
    events = [*((day, poisson.pmf(count, MEANS)) for day, count in ROWS.rows()), (when, None)]
    weights = []
    for asked in np.eye(2):
        forward, now = START, 0.0
        for day, density in sorted(events, key=lambda event: event[0]):
            forward, now = forward @ expm(RATES * (day - now)) * (asked if density is None else density), day
        weights.append(forward.sum())
    return np.divide(weights, sum(weights))


def test_probabilities_at_between_and_after_the_rows():
    model = sw.HMM(emission=sw.Poisson(rates=MEANS[:, None]), chain=sw.Continuous(RATES, start=START, time="day"))
    times = [9.0, 0.0, 0.4, 1.5, 3.9, 4.0]
    expected = np.array([by_matrix_products(when) for when in times])
    assert model.predict_proba_at(ROWS, times) == pytest.approx(expected, abs=1e-9)
    assert model.predict_proba_at([ROWS[:2], ROWS], times)[1] == pytest.approx(expected, abs=1e-9)
    with pytest.raises(InputError, match="first row"):
        model.predict_proba_at(ROWS, [-1.0])
    with pytest.raises(InputError, match=r"[Cc]ontinuous"):
        sw.HMM(2).fit(ROWS["count"].to_numpy()).predict_proba_at(ROWS["count"].to_numpy(), [1.0])


@pytest.mark.parametrize(("is_even", "chain", "warns"), [(0, None, 1), (1, None, 0), (0, sw.Continuous(), 0)])
def test_only_a_plain_chain_warns_of_uneven_times(is_even, chain, warns):
    rng = np.random.default_rng(0)
    gaps = np.ones(100) if is_even else rng.exponential(size=100)
    frame = pl.DataFrame({"t": gaps.cumsum(), "x": np.repeat([0, 6], 50) + rng.normal(size=100)})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sw.HMM(2, chain=chain, n_init=1).fit(sw.Sequences(frame, time="t"))
    assert sum("sw.Continuous()" in str(each.message) for each in caught) == warns
