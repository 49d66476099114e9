"""Files whose numbers could be taken in two ways."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.errors import InputError


def test_a_table_on_its_side_is_refused_until_that_is_settled(tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 60))
    np.savetxt(path := tmp_path / "x.dat", x)
    for columns in (None, [1, 2, 3, 4]):
        with pytest.raises(InputError, match="--transposed"):
            sw.read(path, columns=columns)
    assert np.array_equal(sw.read(path, transposed=True).values, x.T)
    assert np.array_equal(sw.read(path, transposed=False).values, x)


@pytest.mark.parametrize(
    ("name", "step", "expected"),
    [
        ("time", 30 / 86_400, timedelta(seconds=30)),
        ("Timestamp", 1 / 24, timedelta(hours=1)),
        ("time", 0.01, pytest.approx(0.01)),
        ("time", 1, 1),
        ("time (s)", 1 / 24, pytest.approx(1 / 24)),
    ],
)
def test_spreadsheet_dates_are_told_from_seconds(tmp_path, name, step, expected):
    pl.DataFrame({name: 45_719 + step * np.arange(30), "x": np.sin(np.arange(30))}).write_csv(tmp_path / "x.csv")
    assert sw.read(tmp_path / "x.csv").time_step == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_are_decoded_as_other_text_is(tmp_path, encoding):
    (tmp_path / "x.jsonl").write_text('{"é": 1.5}\n{"é": 0.5}\n', encoding)
    data = sw.read(tmp_path / "x.jsonl")
    assert (data.columns, data.values.tolist()) == (("é",), [[1.5], [0.5]])


def test_windows_do_not_count_rows_that_fill_a_gap(tmp_path):
    time = np.delete(np.arange(24), [2, *range(8, 13)])
    pl.DataFrame({"time": time, "x": np.sin(time)}).write_csv(tmp_path / "x.csv")
    data, step = sw.read(tmp_path / "x.csv"), sw.prepare.Windows(4)
    windows = step.fit_transform(data)
    assert step.locate_windows(data)[1].tolist() == [0, 3, 7, 10, 14]
    assert windows.lengths.tolist() == [4] * 5
    np.testing.assert_allclose(np.concatenate(windows.restore(windows.values[:, 0])), np.sin(time))
    model = sw.HMM(1, sw.Gaussian(), prepare=[step]).fit(data)
    assert model.segments(data)["duration"].to_list() == [3, 4, 3, 4, 4]


def test_a_unit_in_every_cell_costs_no_sensor(tmp_path):
    (tmp_path / "x.csv").write_text("a,b,c\n1.5,2.5 m³/h,1 kg\n0.5,NA,2 g\n1.0,-3 m³/h,5 g\n", "utf-8")
    data = sw.read(tmp_path / "x.csv")
    assert data.columns == ("a", "b")
    np.testing.assert_array_equal(data.values[:, 1], [2.5, np.nan, -3])
