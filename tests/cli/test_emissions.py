"""The command line fits what the library does."""

import numpy as np
import polars as pl
import pytest

import statewise as sw


@pytest.mark.parametrize(
    ("options", "columns", "emission"),
    [
        ("--emission negative-binomial", "hits", sw.NegativeBinomial()),
        ("--emission multinomial", "hits,misses", sw.Multinomial()),
        ("--emission beta", "share", sw.Beta()),
        ("--lags 1 --mean-adjusted", "share", sw.Autoregressive(1, mean_adjusted=True)),
        ("--predictors load", "load,share", sw.Regression("load")),
        ("--emission poisson --predictors load", "load,hits", sw.Regression("load", family="poisson")),
        ("--emission categorical --predictors load", "load,mode", sw.Regression("load", family="categorical")),
    ],
)
def test_a_family_is_fitted_and_saved(run, options, columns, emission):
    rng, busy = np.random.default_rng(0), np.arange(400) // 50 % 2
    load, hits = rng.normal(size=400), rng.binomial(20, 0.2 + 0.5 * busy)
    mode = np.where(rng.logistic(size=400) < load * (6 * busy - 3), "auto", "hand")
    table = pl.DataFrame({"load": load, "hits": hits, "misses": 20 - hits, "share": hits / 21, "mode": mode})
    table.write_csv("rows.csv")
    assert run("fit rows.csv --states 2 -o model.json --columns", columns, options).status == 0
    table = table.select(columns.split(","))
    assert sw.load("model.json").score(table) == pytest.approx(sw.HMM(2, emission).fit(table).score(table), abs=1)


def test_predictors_need_a_family_that_takes_them(run, pump):
    assert (
        "--predictors does not apply to gamma"
        in run("fit -o m.json --emission gamma --predictors flow", pump).refusal()
    )
