"""Long tables, even steps and held readings, against pandas. All inputs are simulated."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statewise as sw

NOON = datetime(2025, 3, 1, 12)


@pytest.fixture
def read(tmp_path):
    def read(frame, **options):
        frame.to_csv(tmp_path / "log.csv", index=False)
        return sw.read(tmp_path / "log.csv", **options)

    return read


def historian(**seconds):
    rng = np.random.default_rng(0)
    rows = [(NOON + timedelta(seconds=float(at)), tag, rng.normal()) for tag, own in seconds.items() for at in own]
    return pd.DataFrame(rows, columns=["Time", "Tag", "Value"])


def wide(long):
    return long.pivot(index="Time", columns="Tag", values="Value")


@pytest.mark.parametrize("order", ["Tag", "Time"])
@pytest.mark.parametrize("names", [("Tag", "Value"), ("Messstelle", "Wert"), ("sensor_id", "reading"), ("metric", "v")])
def test_a_long_table_is_pivoted(read, order, names):
    long = historian(a=range(60), b=range(60), c=range(0, 60, 5)).sort_values(order, kind="stable")
    data = read(
        long.set_axis(["Time", *names], axis=1).assign(Quality=192, Unit="bar")
        if names[1] != "v"
        else long.set_axis(["Time", *names], axis=1)
    )
    assert (data.columns, data.time.to_list()) == (("a", "b", "c"), wide(long).index.tolist())
    assert_allclose(data.values, wide(long))


def test_tags_are_known_by_their_own_even_clocks(read):
    long = historian(a=range(0, 600, 10), b=range(1, 600, 10)).set_axis(["Time", "what", "Value"], axis=1)
    assert read(long).columns == ("a", "b")
    days = pd.date_range("2024-01-01", periods=70)
    assert read(pd.DataFrame({"Time": days, "what": days.day_name(), "Value": np.sin(range(70))})).columns == ("Value",)


def test_letter_case_parts_tags_only_if_they_are_read_together(read):
    assert read(historian(a=range(30), b=range(29), B=[29])).columns == ("a", "b")
    assert read(historian(t=range(30), T=range(30))).columns == ("t", "T")


def test_machines_and_labels_are_not_tags(read):
    long = historian(a=range(30), b=range(30))
    assert read(long.set_axis(["Time", "device", "Value"], axis=1)).names == ["a", "b"]
    assert read(long.set_axis(["Time", "sensor_id", "heat"], axis=1)).names == ["a", "b"]
    assert read(long, by="Tag").names == ["a", "b"]
    assert read(long, tags=()).columns == read(historian(a=range(30), b=range(30, 60))).columns == ("Value",)
    assert read(long.set_axis(["Time", "what", "heat"], axis=1), tags="what", ignore="a").columns == ("b",)


def test_a_long_table_of_several_machines(read):
    long = historian(a=range(30), b=range(30))
    data = read(pd.concat([long.assign(machine="p"), long.assign(machine="q")]))
    assert (data.names, data.lengths.tolist()) == (["p", "q"], [30, 30])
    assert_allclose(data[1], wide(long))


def test_a_word_in_a_long_table_names_its_own_line(read):
    long = historian(a=range(30), b=range(30)).astype({"Value": object})
    long.loc[40, "Value"] = "Bad"
    with pytest.raises(sw.InputError, match="line 42, column 'b' holds the text 'Bad'"):
        read(long)
    assert np.isnan(read(long, missing="Bad").values[10, 1])


def test_tags_with_stamps_of_their_own_share_rows(read):
    long = historian(a=np.arange(0, 300, 10) + 0.2, b=np.arange(0, 300, 10) + 3.7)
    assert_allclose(read(long).values, wide(long).resample("10s").mean())


@pytest.mark.parametrize("step", ["10s", 10, timedelta(seconds=10)])
def test_sensors_at_different_rates(read, step):
    long = historian(a=range(3, 300), b=range(17, 300, 60))
    expected = wide(long).resample("10s").mean()
    data = read(long, step=step)
    assert data.time.to_list() == expected.index.tolist()
    assert_allclose(data.values, expected)
    assert_allclose(read(long, step=step, hold=True).values, expected.ffill())


def test_only_a_held_reading_spans_a_long_gap(read):
    log = pd.DataFrame({"time (s)": [0, 1, 2, 5, 500, 501], "x": [1.5, 4, 2, 0, 7, 3], "label": [*"aaabcc"]})
    assert read(log, step="1s").lengths.tolist() == [6, 2]
    data = read(log, hold=True)
    assert_array_equal(data.values[:, 0], [1.5, 4, 2, 2, 2, *[0] * 495, 7, 3])
    assert data.time_spans([5], [500])["duration"].item() == 495
    assert data.align("label").tolist() == [*"a" * 5, *"b" * 495, *"cc"]


def test_a_reading_is_not_held_into_another_sequence(read):
    log = pd.DataFrame({"unit": [1, 1, 2, 2], "t": [0, 2, 0, 2], "x": [1.5, 2, None, 4]})
    assert_array_equal(read(log, by="unit", time="t", step=1, hold=True).values[:, 0], [1.5, 1.5, 2, np.nan, np.nan, 4])


@pytest.mark.parametrize(
    ("name", "step", "message"),
    [
        ("t", "1s", "no unit"),
        ("t", 0, "above 0"),
        ("t", "soon", "length of time"),
        ("t", 1e-12, "memory"),
        ("y", 1, "--time"),
    ],
)
def test_a_step_that_cannot_be_taken(read, name, step, message):
    with pytest.raises(sw.InputError, match=message):
        read(pd.DataFrame({name: [0, 1, 3], "x": [1.5, 0, 2]}), step=step)
