"""Any finite table, with any pattern of gaps, fits or is refused by name. The tables are simulated."""

import numpy as np
import pytest

import statewise as sw
from statewise.learn.batch import Batch

FLOAT32_MAX = 3.4e38  # what some loggers write for a failed reading


def awkward_table(rng):
    rows = int(rng.choice([12, 60, 300]))
    columns = [np.repeat(rng.normal(0, 3, 6), rows // 6) + rng.normal(0, 10.0 ** rng.integers(-5, 1), rows)]
    for kind in rng.integers(7, size=rng.integers(6)):
        other = columns[rng.integers(len(columns))]
        kinds = [other.cumsum(), np.abs(other).cumsum(), 1.8 * other + 32, np.arange(rows), other > 0, np.ones(rows)]
        columns.append([*kinds, rng.normal(size=rows)][kind] * 10.0 ** rng.integers(-6, 7))
    x = np.column_stack(columns)
    if rng.random() < 0.3:
        x.flat[rng.integers(x.size, size=3)] = FLOAT32_MAX
    for kind in rng.integers(5, size=rng.integers(4)):
        begin, column = rng.integers(rows), rng.integers(len(columns))
        if kind == 0:
            x[rng.random(x.shape) < rng.choice([0.02, 0.3, 0.7])] = np.nan
        elif kind == 1:  # a sensor that starts late
            x[:begin, column] = np.nan
        elif kind == 2:  # an outage
            x[begin : begin + rows // 3] = np.nan
        elif kind == 3:  # one row in five is logged for a while
            x[begin : begin + rows // 2][np.arange(rows)[begin : begin + rows // 2] % 5 > 0] = np.nan
        else:  # a slower sensor
            x[np.arange(rows) % 4 > 0, column] = np.nan
    return x


def check(seed):
    rng = np.random.default_rng(seed)
    x = awkward_table(rng)
    lags, covariance = int(rng.integers(4)), str(rng.choice(["full", "full", "diag", "tied"]))
    emission = sw.Autoregressive(lags, covariance) if lags else sw.Gaussian(covariance)
    model = sw.HMM(int(rng.integers(1, 4)), emission, prior=[None, "weak", "weak"][seed % 3], n_init=2, max_iter=30)
    if np.isnan(x).all(axis=0).any():
        with pytest.raises(sw.InputError, match="no values"):
            model.fit(x)
    else:
        assert np.isfinite(model.fit(x).score(x))
        assert np.allclose(model.predict_proba(x).sum(axis=1), 1)


@pytest.mark.parametrize("seed", [*range(30), 59])
def test_a_table_fits_or_is_refused_by_name(seed):
    check(seed)


def cycler(rng):
    """A battery tester's log: a clock, current, voltage, and running totals that follow from them."""
    amps = np.tile(np.repeat([0.55, 0.0, -1.1], [100, 10, 50]), 4)
    volts = 3.5 + np.cumsum(amps) / 100 + 1e-4 * rng.normal(size=640)
    amps = amps + 1e-4 * rng.normal(size=640) * (amps != 0)
    flows = np.column_stack([amps.clip(0), (-amps).clip(0)])
    return np.column_stack([np.arange(640), amps, volts, flows.cumsum(axis=0), (flows * volts[:, None]).cumsum(axis=0)])


@pytest.mark.parametrize("lags", [2, 3])
@pytest.mark.parametrize("pattern", ["slow logging", "scattered", "late"])
def test_gaps_in_nearly_dependent_columns_cost_a_fit_little(pattern, lags):
    rng, rows = np.random.default_rng(0), np.arange(640)
    gapped = (whole := cycler(rng)).copy()
    if pattern == "slow logging":
        gapped[(rows % 160 // 40 == 1) & (rows % 5 > 0)] = np.nan
    elif pattern == "scattered":
        gapped[rng.random(whole.shape) < 0.05] = gapped[0, 3] = np.nan
    else:
        gapped[:200, 3] = gapped[:300, 5] = np.nan
    full, found = (sw.HMM(1, sw.Autoregressive(lags), max_iter=30).fit(x) for x in (whole, gapped))
    assert found.history_[-1] > 0.5 * full.history_[-1] > 0
    assert np.isfinite([found.score(gapped), full.score(gapped)]).all()


def test_costly_gaps_are_drawn_for_the_search_and_integrated_out_at_the_end(monkeypatch):
    monkeypatch.setattr("statewise.learn.filling._COSTLY_WORK", 0)
    rng, path = np.random.default_rng(0), np.tile(np.repeat([0, 1], 100), 3)
    x = 3.0 * path[:, None] + rng.normal(size=(600, 1)) + rng.normal(size=(600, 30))
    x[rng.random(x.shape) < 0.5] = np.nan
    exact_steps, e_step = [], Batch.e_step
    monkeypatch.setattr(
        Batch, "e_step", lambda self, *rest: exact_steps.append(np.isnan(self.data.values).any()) or e_step(self, *rest)
    )
    model = sw.HMM(2).fit(x)
    assert sum(exact_steps) < 40 and exact_steps[-1]
    assert (model.predict(x) == path).mean() > 0.98
    assert np.diagonal(model.emission_.covariances, axis1=1, axis2=2).mean() == pytest.approx(2, rel=0.15)


class Fragile(sw.Gaussian):
    def maximise(self, statistics, rules):
        if self.n_states == 1:
            raise np.linalg.LinAlgError("no luck")
        return super().maximise(statistics, rules)


def test_a_candidate_that_fails_does_not_end_a_selection():
    x = np.repeat([0, 6, 0, 6], 50) + np.random.default_rng(0).standard_normal(200)
    found = sw.select(x, [1, 2, 3], emission=Fragile())
    assert found.table["states"].to_list() == [2, 3] and "states=1 could not be fitted" in found.notes[-1]
    assert len(sw.HMM(emission=Fragile()).fit(x).states_) == 2
    with pytest.raises(np.linalg.LinAlgError, match="no luck"):
        sw.select(x, [1], emission=Fragile())
