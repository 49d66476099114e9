"""Cells whose meaning a plain conversion to numbers would change."""

from datetime import datetime, timedelta

import numpy as np
import pytest
import xlsxwriter

import statewise as sw


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        (tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
        return sw.read(tmp_path / "log.csv", **options)

    return read


@pytest.mark.parametrize("keys", [("1.1", "1.10"), ("89445000000000000011", "89445000000000000012"), ("1e2", "10e1")])
def test_keys_that_are_one_float_stay_apart(read, keys):
    data = read(["Part,x", *(f"{key},{x}" for key in keys for x in (1.5, 2.5, 0.5))], by="part")
    assert tuple(map(str, data.names)) == keys


def test_keys_with_decimals_are_numbers_where_nothing_is_lost(read):
    assert read(["load,x", "1,0.1", "1.0,0.7", "2.5,0.3"], by="load").names == [1.0, 2.5]


def test_long_serial_numbers_are_found_as_keys(read):
    data = read(["unit,x", *(f"8944500000000000001{key},{x}" for key in (1, 2) for x in (1.5, 2.5, 0.5))])
    assert data.lengths.tolist() == [3, 3]


@pytest.mark.parametrize("code", ["-999", "-999.0", "-999,0", "-999.00"])
@pytest.mark.parametrize("lines", [["x,y", "1.5,-999", "-999.000,4"], ["x;y", "1,5;-999", "-999,00;4"]])
def test_a_code_for_missing_is_matched_by_its_value(read, lines, code):
    np.testing.assert_array_equal(read(lines, missing=code).values, [[1.5, np.nan], [np.nan, 4]])


@pytest.mark.parametrize(
    ("name", "spelling", "step"),
    [
        ("day", "%Y%m%d", timedelta(days=1)),
        ("timestamp", "%Y%m%d%H%M", timedelta(minutes=30)),
        ("time", "%Y%m%d%H%M%S", timedelta(seconds=1)),
    ],
)
def test_dates_in_digits_run_on_over_the_new_year(read, name, spelling, step):
    times = [datetime(2024, 1, 1) + (row - 15) * step for row in range(30)]
    data = read([f"{name},x", *(f"{time:{spelling}},{np.sin(row):.2f}" for row, time in enumerate(times))])
    assert (data.lengths.tolist(), data.time_step) == ([30], step)


def test_months_in_digits(read):
    lines = [f"{year}{month:02},{np.sin(month):.2f}" for year in (2020, 2021) for month in range(1, 13)]
    assert read(["date,x", *lines]).lengths.tolist() == [24]


def test_milliseconds_that_look_like_months_stay_numbers(read):
    assert read(["timestamp,x", *(f"{190_005 + 100 * row},{np.sin(row):.2f}" for row in range(30))]).time_step == 100


def test_a_workbook_with_the_date_beside_the_time_of_day(tmp_path):
    times = [datetime(2024, 1, 1, 20) + timedelta(hours=row) for row in range(12)]
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Date", "Time", "x"])
        for row, time in enumerate(times, 1):
            sheet.write_datetime(row, 0, time.date(), book.add_format({"num_format": "yyyy-mm-dd"}))
            sheet.write_datetime(row, 1, time.time(), book.add_format({"num_format": "hh:mm:ss"}))
            sheet.write(row, 2, np.sin(row))
    assert sw.read(tmp_path / "log.xlsx").time.to_list() == times
