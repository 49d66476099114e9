"""Dates in any order and spelling, and columns that only look like times. All inputs are simulated."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.io.live_clock import LiveClock

START, HOUR = datetime(2025, 3, 3, 0, 0, 7), timedelta(hours=1)
HOURLY = [START + row * HOUR for row in range(100)]


@pytest.fixture
def read(tmp_path):
    def read(columns, **options):
        rows = len(next(iter(columns.values())))
        pl.DataFrame(columns | {"x": np.sin(np.arange(rows))}).write_csv(tmp_path / "log.csv")
        return sw.read(tmp_path / "log.csv", **options)

    return read


def spelled(pattern, times=HOURLY):
    return [f"{time:{pattern}}" for time in times]


@pytest.mark.parametrize(
    "pattern",
    [
        *("%y-%m-%d %H:%M:%S", "%d-%m-%y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%y.%m.%d %H:%M:%S", "%d/%m/%Y %H:%M:%S"),
        *("%Y.%m.%d.%H.%M.%S", "%Y-%m-%d_%H-%M-%S", "%Y%m%d_%H%M%S", "%Y%m%dT%H%M%S", "%y%m%d %H:%M:%S"),
        *("%d.%m.%Y %H.%M.%S", "%H:%M:%S %d/%m/%Y", "%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%d/%b/%Y:%H:%M:%S"),
        *("%Y-%m-%d %H:%M:%S:000", "%Y-%m-%d %H:%M:%S CET", "%y-%b-%d %H:%M:%S", "%Y_%m_%d_%H_%M_%S"),
    ],
)
def test_the_reading_under_which_the_clock_runs_evenly(read, pattern):
    data = read({"a": spelled(pattern)})
    assert (data.time.to_list(), data.columns) == (HOURLY, ("x",))
    clock = LiveClock(20, None)
    assert {clock.advance("", cell, "a", pytest.fail) for cell in spelled(pattern)} == {(0, False)}
    assert clock.interval[0] == 3600


@pytest.mark.parametrize(
    "patterns",
    [
        {"Date": "%y-%m-%d", "Time": "%H:%M:%S"},
        {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
        {"Date": "%Y%m%d", "Time": "%H:%M:%S"},
        {"Date": "%y%m%d", "Time": "%H%M%S"},
        {"#YY": "%Y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M", "ss": "%S"},
    ],
)
def test_a_time_in_several_columns(read, patterns):
    data = read({name: spelled(pattern) for name, pattern in patterns.items()})
    assert (data.time.to_list(), data.columns) == (HOURLY, ("x",))


@pytest.mark.parametrize("pattern", ["%Y%m%d%H", "%Y-%m-%d %H", "%Y%m%d:%H%M"])
def test_whole_hours(read, pattern):
    assert read({"time": spelled(pattern)}).time.to_list() == [time.replace(second=0) for time in HOURLY]


def test_unix_time_under_any_name(read):
    stamps = 1_718_000_000_000 + np.random.default_rng(0).integers(900, 1100, 50).cumsum()
    assert read({"y": np.cos(np.arange(50)), "received": stamps}).time_columns == ("received",)


def test_months_are_told_from_days(read):
    months = [datetime(2020 + month // 12, month % 12 + 1, 1).date() for month in range(30)]
    for pattern in ("%d/%m/%Y", "%m/%d/%Y"):
        assert read({"date": spelled(pattern, months)}).time.to_list() == months


def test_shifts_are_told_by_the_end_of_the_month(read):
    times = [datetime(2024, 3, 25, 9) + timedelta(day, minutes=minute) for day in range(12) for minute in range(30)]
    for pattern in ("%y/%m/%d %H:%M", "%d/%m/%y %H:%M"):
        assert read({"time": spelled(pattern, times)}).time.to_list() == times


def test_two_even_readings_are_a_question(read):
    cells = {"time": spelled("%y-%m-%d %H:%M:%S", HOURLY[:20])}
    with pytest.raises(sw.InputError, match=r"line 2.*the day or the year first.*--time-format"):
        read(cells)
    assert read(cells, time_format="%y-%m-%d %H:%M:%S").time.to_list() == HOURLY[:20]
    assert read(cells, dayfirst=True).time[0] == START.replace(2003, 3, 25)


@pytest.mark.parametrize("pattern", ["%Y-%j %H:%M:%S", "day %j of %Y, %Hh%Mm%S.%f", "%Y-W%W-%w %H:%M:%S"])
def test_an_odd_time_is_refused_until_its_pattern_is_given(read, pattern):
    with pytest.raises(sw.InputError, match=r"line 2.*--time-format"):
        read({"Logger time": spelled(pattern)})
    assert read({"Logger time": spelled(pattern)}, time_format=pattern).time.to_list() == HOURLY


def test_a_pattern_may_span_columns_of_numbers(read):
    data = read({"a": spelled("%d%m%y"), "b": spelled("%H%M%S")}, time_format="%d%m%y %H%M%S")
    assert (data.time.to_list(), data.columns) == (HOURLY, ("x",))


def test_a_pattern_may_be_that_of_the_date_beside_a_clock(read):
    assert read({"a": spelled("%Y#%j"), "b": spelled("%H:%M:%S")}, time_format="%Y#%j").time.to_list() == HOURLY


@pytest.mark.parametrize(("pattern", "message"), [("%Q", "must be a pattern"), ("%Y %H", "line 2.*does not fit")])
def test_a_wrong_pattern(read, pattern, message):
    with pytest.raises(sw.InputError, match=message):
        read({"time": spelled("%Y-%m-%d %H:%M")}, time_format=pattern)


def test_a_month_and_a_number_are_no_date(read):
    with pytest.raises(sw.InputError, match="is not a date"):
        read({"time": ["2024-01 23", "2024-01 24"]})


@pytest.mark.parametrize("name", ["timestampMs", "Elapsed (s)", "Test_Time(s)", "uptime_ms", "Engine hours"])
def test_a_count_of_time_is_never_a_sensor(read, name):
    count = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 100))
    noise = np.cos(np.arange(100))
    assert read({"y": noise, name: count}).time_columns == (name,)
    assert read({"time": HOURLY, "y": noise, name: count}).columns == ("y", "x")


def test_a_measured_time_is_a_sensor(read):
    data = read({"response time": np.cos(np.arange(50)) + 2, "discharge time": 90 - np.arange(50) ** 1.1})
    assert (data.time, data.n_columns) == (None, 3)


@pytest.mark.parametrize("name", ["Runtime", "Hrs", "Operating time", "data_hours"])
def test_an_hour_meter_is_not_a_date(read, name):
    assert read({name: 45_000 + np.arange(50) / 720}, time=name).time[0] == 45_000


@pytest.mark.parametrize("spell", ["{}:30:00".format, lambda hour: f"{hour // 24} days {hour % 24:02}:30:00"])
def test_hours_may_go_past_a_day(read, spell):
    assert read({"a": list(map(spell, range(60)))}).time.to_list() == [(hour + 0.5) * HOUR for hour in range(60)]


def test_a_scan_settles_the_order_once(tmp_path):
    pl.DataFrame({"t": spelled("%y/%m/%d %H:%M:%S"), "x": 0.5}).write_parquet(path := tmp_path / "log.parquet")
    for options in ({}, {"time_format": "%y/%m/%d %H:%M:%S"}):
        rows = sw.scan(path, time="t", piece_rows=8, **options).layout.rows
        assert rows.part(0, 8).stored_times()[0].to_list() == HOURLY[:8]
