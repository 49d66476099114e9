"""Chains with inputs or in continuous time, and their estimates, from the command line."""

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.cli import main


@pytest.mark.parametrize(
    ("options", "arguments"),
    [("--inputs load", {"inputs": "load"}), ("--continuous --ignore load", {"chain": sw.Continuous()})],
)
def test_show_prints_the_estimates_of_the_same_fit_as_the_library(tmp_path, options, arguments):
    rng, (data, model, table) = (
        np.random.default_rng(0),
        (str(tmp_path / name) for name in ("d.csv", "m.json", "e.csv")),
    )
    time = np.arange(200) if "inputs" in arguments else rng.exponential(size=200).cumsum()
    x = np.repeat([0, 4] * 10, 10) + rng.normal(size=200)
    frame = pl.DataFrame({"time": time, "x": x, "load": rng.normal(size=200)})
    frame.write_csv(data)
    assert not main(["fit", data, "-o", model, *f"--time time --states 2 --lags 0 --starts 1 {options}".split()])
    assert not main(["show", model, data, "--estimates", "-o", table])
    rows = sw.Sequences(frame if "inputs" in arguments else frame.drop("load"), time="time")
    expected = sw.HMM(2, n_init=1, **arguments).fit(rows).estimates(rows)
    np.testing.assert_allclose(pl.read_csv(table)["error"], expected["error"], rtol=1e-3)
    assert not main(["show", model, data])
    assert main(["show", model, "--estimates"])
