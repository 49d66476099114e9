"""Settings above the table, and clocks that restart often."""

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.errors import InputError


def write_measurement(path, values, settings):
    """Two blocks of keys and values, each closed by a marker, and then the table. Gives the line of its names."""
    width = values.shape[1]
    each = {"Samples": "40", "Date": "2024/01/31", "Y_Unit_Label": "Volts", "X_Dimension": "Time", "X0": "0.00E+0"}
    lines = ["LabVIEW Measurement\t", "Separator\tTab", *(f"Key{index}\t{index}" for index in range(settings))]
    lines += ["***End_of_Header***\t", "\t", f"Channels\t{width}" + "\t" * width]
    lines += [key + f"\t{value}" * width + "\t" for key, value in each.items()]
    lines += ["***End_of_Header***" + "\t" * (width + 1)]
    lines += ["\t".join(["X_Value", *(f"V{index}" for index in range(width)), "Comment"])]
    rows = ["\t".join(map(str, [index / 1000, *row])) for index, row in enumerate(values.tolist())]
    path.write_text("\n".join(lines + rows) + "\n")
    return len(lines)


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_marker_ends_the_settings(tmp_path, width):
    values, names = np.random.default_rng(0).normal(size=(40, width)), [f"V{index}" for index in range(width)]
    write_measurement(path := tmp_path / "run.lvm", values, 8)
    assert np.array_equal(sw.read(path, columns=names).values, values)


def test_very_long_settings_are_refused_with_the_option_that_reads_them(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 2))
    line = write_measurement(path := tmp_path / "run.lvm", values, 400)
    with pytest.raises(InputError, match="--header"):
        sw.read(path)
    assert np.array_equal(sw.read(path, header=line, time="X_Value").values, values)


@pytest.mark.parametrize("by", ["unit", None])
@pytest.mark.parametrize("rows", [2, 6])
def test_the_time_of_short_sequences_is_not_a_sensor(tmp_path, by, rows):
    rng = np.random.default_rng(0)
    times = (rng.uniform(1, 2, (30, rows)).cumsum(axis=1)).ravel()
    frame = pl.DataFrame({"unit": np.repeat(range(30), rows), "time": times, "x": rng.normal(size=30 * rows)})
    frame.write_csv(path := tmp_path / "visits.csv")
    data = sw.read(path, by=by)
    assert (data.columns, len(data), data.time.to_list()) == (("x",), 30, times.tolist())

    frame.with_columns(time=rng.permutation(times)).write_csv(path)
    assert sw.read(path, by=by).columns == ("time", "x")
