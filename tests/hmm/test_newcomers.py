"""What someone who comes from another library types and reads first."""

import numpy as np
import pytest

import statewise as sw


@pytest.mark.parametrize(
    ("theirs", "ours"), [("n_components", "states"), ("n_iter", "max_iter"), ("covariance_type", "covariance=")]
)
def test_hmmlearns_argument_names_get_ours(theirs, ours):
    with pytest.raises(TypeError, match=f"{theirs}.*{ours}"):
        sw.HMM(**{theirs: 2})


def test_the_summary_has_the_figures_of_a_paper():
    path = np.tile(np.repeat([0, 1], [30, 20]), 4)
    x = 40 * path + np.random.default_rng(0).normal(size=200)
    summary = sw.HMM(2, prior=None).fit(x).summary()
    counts = np.array([[116, 4], [3, 76]])
    moves = counts / counts.sum(axis=1, keepdims=True)
    score = (counts * np.log(moves)).sum()
    score -= sum(len(own) / 2 * np.log(2 * np.pi * np.e * own.var()) for own in (x[path == 0], x[path == 1]))
    expected = score, 2 * 7 - 2 * score, 7 * np.log(200) - 2 * score
    assert (summary.log_likelihood, summary.aic, summary.bic) == pytest.approx(expected, abs=1e-3)
    assert summary.transitions[:, 1:].to_numpy() == pytest.approx(moves, abs=1e-5)


def test_the_summary_has_each_symbols_share():
    symbols = sw.HMM(1, sw.Categorical(), prior=None).fit(list("aaab" * 5)).summary().symbols
    assert dict(symbols.select("symbol", "probability").rows()) == pytest.approx({"a": 0.75, "b": 0.25})
