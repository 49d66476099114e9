"""What programs write in place of a reading is missing, in a file as in live rows."""

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.io.options import Dialect
from statewise.io.spelling import NumberParser


@pytest.mark.parametrize("cell", ["3.4e38", "-3.402823E+38", "3.4028234663852886e+38", "9.96921e+36"])
def test_a_fill_value_is_missing(tmp_path, cell):
    (path := tmp_path / "log.csv").write_text(f"mass,flow\n2e30,1.5\n3e37,{cell}\n1e39,2.5\n")
    data = sw.read(path)
    np.testing.assert_array_equal(data.values, [[2e30, 1.5], [3e37, np.nan], [1e39, 2.5]])
    assert any("1 cell(s) of 'flow'" in note for note in data.notes)
    assert list(map(NumberParser(Dialect(), set()), ["3e37", cell])) == [3e37, None]


def test_a_scan_of_single_precision_agrees_with_the_file(tmp_path):
    flow = np.array([1, np.finfo(np.float32).max, 2], np.float32)
    pl.DataFrame({"flow": flow}).write_parquet(path := tmp_path / "log.parquet")
    model = sw.HMM(emission=sw.Gaussian("diag", means=[[0]], covariances=[[1]]), start=[1], transitions=[[1]])
    for data in (sw.read(path), sw.scan(path)):
        assert model.score(data) == pytest.approx(-np.log(2 * np.pi) - 2.5)
