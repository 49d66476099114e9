import numpy as np
import pytest
from posterior.geweke import CASES, z_scores

from statewise.emissions.linear.conjugate import LinearMissingCells, LinearPrior
from statewise.posterior import chain_priors

SWEEPS = 1000
LIMIT = 4.5  # standard errors; a case makes up to a hundred comparisons


@pytest.mark.parametrize("case", CASES)
def test_sweeps_keep_the_prior(case):
    assert np.abs(z_scores(case, SWEEPS)).max() < LIMIT


def transposed_moves(right):
    return lambda self, chain, counts, rng: right(self, chain, counts | {"moves": counts["moves"].T}, rng)


def one_row_more(right):
    return lambda self, posterior, rng: right(self, posterior._replace(rows=posterior.rows + 1), rng)


def gaps_without_noise(right):
    class Still:
        standard_normal = staticmethod(np.zeros)

    return lambda self, model, path, rng: right(self, model, path, Still)


def a_table_each(right):
    return lambda customers, shapes, rng: np.minimum(customers, 1)


@pytest.mark.parametrize(
    ("case", "owner", "name", "spoil"),
    [
        ("left-right", chain_priors.ChainPrior, "draw", transposed_moves),
        ("full", LinearPrior, "draw_noise", one_row_more),
        ("lags", LinearMissingCells, "filled", gaps_without_noise),
        ("sticky HDP", chain_priors, "count_tables", a_table_each),
    ],
)
def test_a_wrong_draw_is_caught(monkeypatch, case, owner, name, spoil):
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    assert np.abs(z_scores(case, 1500 if case == "lags" else SWEEPS)).max() > LIMIT
