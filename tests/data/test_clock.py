from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from statewise.data import Sequences, read

NAN = np.nan
NOON = datetime(2024, 3, 1, 12)


@pytest.fixture
def logged(tmp_path):
    """Reads a log whose one sensor holds the square of the row's number in the file."""

    def write_and_read(times, others=None, **options):
        table = pl.DataFrame({"time": times, "x": np.arange(len(times)) ** 2, **(others or {})})
        table.write_csv(tmp_path / "log.csv")
        return read(tmp_path / "log.csv", **options)

    return write_and_read


@pytest.mark.parametrize("stamp", [int, lambda tick: tick / 10, lambda tick: NOON + timedelta(seconds=tick)])
def test_a_short_gap_is_filled_and_a_long_one_breaks(logged, stamp):
    times = [stamp(tick) for tick in (0, 1, 2, 5, 6, 500, 501)]
    data = logged(times, {"label": list("aaabbcc")})
    assert data.lengths.tolist() == [7, 2]
    assert_array_equal(data.values[:, 0], [0, 1, 4, NAN, NAN, 9, 16, 25, 36])
    assert data.time_step == stamp(1) - stamp(0)
    assert data.restore(np.arange(9)).tolist() == [0, 1, 2, 5, 6, 7, 8]
    assert data.source_rows.tolist() == [0, 1, 2, -1, -1, 3, 4, 5, 6]
    assert data.align("label").tolist() == data.align(list("aaabbcc")).tolist() == [*"aaa", None, None, *"bbcc"]
    spans = data.time_spans([0, 4], [4, 7])
    assert (spans["duration"] / data.time_step).to_list() == pytest.approx([4, 3])
    assert spans["start_time"][0] == stamp(0)
    assert logged(times, gaps=False).lengths.tolist() == [7]
    assert logged(times, max_gap=1).lengths.tolist() == [3, 2, 2]


def test_what_was_done_about_gaps_can_be_undone(logged):
    data = logged([0, 1, 2, 5, 6, 500, 501, 0, 1, 3], {"unit": [*"aaaaaaabbb"]}, by="unit").as_recorded()
    assert (data.names, data.lengths.tolist()) == (["a", "b"], [7, 3])
    assert data.time.to_list() == [0, 1, 2, 5, 6, 500, 501, 0, 1, 3]
    assert data.restore(data.values[:, 0]).tolist() == [row**2 for row in range(10)]


def test_a_pandas_index_of_dates_is_the_time_if_it_is_in_order():
    series = pd.Series([1.5, 0, 2], pd.date_range("2020-01-01", periods=3, freq="h", tz="Europe/Paris"))
    assert Sequences(series).time.to_list() == series.index.tolist()
    assert (Sequences(series[::-1]).time, Sequences(series[::-1]).values[:, 0].tolist()) == (None, [2, 0, 1.5])


def test_newest_first_goes_back_in_the_files_order(logged):
    data = logged([4, 3, 1, 0])
    assert_array_equal(data.values[:, 0], [9, 4, NAN, 1, 0])
    assert data.restore(data.values[:, 0]).tolist() == [0, 1, 4, 9]


def test_a_late_row_is_sorted_but_a_restarted_clock_is_not_woven_in(logged):
    assert logged([0, 1, 2, 4, 3, 5, 6, 7, 8]).source_rows.tolist() == [0, 1, 2, 4, 3, 5, 6, 7, 8]
    restarted = logged([*range(6), *range(8)])
    assert (restarted.lengths.tolist(), restarted.source_rows.tolist()) == ([6, 8], list(range(14)))
    shuffled = np.random.default_rng(0).permutation(50)
    assert logged(shuffled, time="time").time.to_list() == list(range(50))


def test_repeated_stamps_lose_no_row(logged):
    data = logged([NOON + timedelta(seconds=row // 4) for row in range(41)])
    assert (data.lengths.tolist(), data.time_step) == ([41], timedelta(seconds=0.25))
    assert "30 row(s) repeat the time" in " ".join(data.notes)


def test_sources_that_share_a_clock_are_told_apart(logged):
    data = logged([0, 0, 1, 1, 2, 2], {"device": list("ababab")})
    assert (data.names, data[1][:, 0].tolist()) == (["a", "b"], [1, 9, 25])


def test_times_at_random_are_not_padded(logged):
    data = logged(np.random.default_rng(0).exponential(size=500).cumsum())
    assert data.lengths.tolist() == [500]
    assert "uneven" in " ".join(data.notes)


def test_calendars(logged):
    days = [date(2024, 1, 1) + timedelta(day) for day in range(60)]
    assert logged([day for day in days if day.weekday() < 5 and day.day != 15]).lengths.tolist() == [42]
    assert logged([day for day in days if day.day != 15]).lengths.tolist() == [60]
    assert logged([f"2023-{month:02}" for month in range(1, 13) if month != 5]).lengths.tolist() == [12]


def test_midnight_and_summer_time_are_no_gaps(logged):
    assert logged(["23:59:58", "23:59:59", "00:00:00", "00:00:01"]).source_rows.tolist() == [0, 1, 2, 3]
    zoned = logged(["2024-10-27T02:30:00+02:00", "2024-10-27T02:00:00+01:00", "2024-10-27T01:30:00Z"])
    assert (zoned.source_rows.tolist(), zoned.time_step) == ([0, 1, 2], timedelta(minutes=30))


def test_a_frames_dates_in_text_are_ordered_as_dates():
    data = Sequences(pl.DataFrame({"day": ["01/02/2024", "31/01/2024"], "x": [2, 1]}), time="day")
    assert data.values[:, 0].tolist() == [1, 2]
    assert data.time_spans([0], [2]).row(0) == (date(2024, 1, 31), date(2024, 2, 2), timedelta(days=2))


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int16, pl.UInt16])
def test_a_time_of_small_integers_reads_like_any_other(tmp_path, dtype):
    low, high = pl.select(low=dtype.min(), high=dtype.max()).row(0)
    times = [low, low + 1, low + 2, low + 5, low + 6, high - 1, high]  # a signed type cannot hold the long step
    frame = pl.DataFrame({"time": pl.Series(times, dtype=dtype), "x": np.arange(7.0) ** 2}).reverse()
    frame.write_parquet(tmp_path / "log.parquet")
    data = read(tmp_path / "log.parquet", time="time")
    assert data.lengths.tolist() == [7, 2] and data.time_step == 1
    assert_array_equal(data.values[:, 0], [0, 1, 4, NAN, NAN, 9, 16, 25, 36])
    assert Sequences(frame, time="time").time_spans([0], [7]).row(0) == (low, high + 1, high + 1 - low)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize(
    ("zone", "name"), [("Europe/Berlin", "Europe/Berlin"), ("UTC", "UTC"), (timezone(timedelta(hours=5.5)), "UTC")]
)
def test_pandas_stamps_keep_their_moment_and_zone(zone, name, unit):
    stamps = pd.date_range("2024-10-27", periods=4, freq="30min", tz="UTC", unit=unit)  # Berlin repeats an hour
    local = pd.Series(stamps.tz_convert(zone))
    data = Sequences(pd.DataFrame({"at": local, "x": 0.5, "seen": local.shift()}), time="at", columns="x")
    assert data.time.dtype == pl.Datetime("us", name)
    assert data.time.dt.epoch("s").to_list() == [stamp.timestamp() for stamp in stamps]
    assert data.extra["seen"].to_list()[:2] == [None, data.time[0]]
