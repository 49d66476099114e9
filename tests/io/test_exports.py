"""Headers, formats and folders as loggers and libraries write them. All inputs are simulated."""

import json
import multiprocessing
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from scipy.io import savemat

import statewise as sw

TIMES = [datetime(2025, 5, 1) + timedelta(minutes=row) for row in range(50)]
VALUES = np.random.default_rng(0).normal(size=(50, 2)).round(3)
BODY = "".join(f"{time},{a},{b}\n" for time, (a, b) in zip(TIMES, VALUES, strict=True))
FRAME = pd.DataFrame(VALUES, pd.DatetimeIndex(TIMES, name="time"), ["Wind", "Air"])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.txt").write_text(text, "utf-8")
        return sw.read(tmp_path / "log.txt", **options)

    return read


def assert_is_the_log(data, columns=("Wind", "Air")):
    assert (data.columns, data.time.to_list()) == (columns, TIMES)
    assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize(
    "head",
    [
        "TOA5,Mast,CR1000,1,OS,Slow\nTIMESTAMP,Wind,Air\nTS,m/s,C\n,Avg,Smp\n",
        "Station,Mast,North\nTime,Wind,Air\nUTC,knots,K\n",
        "Model,Serial,Firmware\n2000,1234,1.5\nTime,Wind,Air\n",
        "Start,Rate,Channels\n2025-05-01,60,2\n\nTime,Wind,Air\n,m/s,°C\n",
        "Time,Wind,Air\nUnit,m/s,°C\nRange,50,100\nOffset,0.5,0\n",
        "Gain,Low,High\n1.0,2.0,3.0\nTime,Wind,Air\n",
        ",Wind,Air\nTime,m/s,°C\n",
        "Channel,Wind,Air\nTime,m/s,°C\n",
        "Price,Wind,Air\nTicker,ABC,ABC\nDate,,\n",
        "".join(f"Setting {line},{line},on\n" for line in range(60)) + "Time,Wind,Air\n",
    ],
)
def test_headers_of_several_lines(read, head):
    assert_is_the_log(read(head + BODY))


def test_equal_names_are_told_apart_by_another_line(read):
    data = read("Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2024-01-01,1.5,2,3,4\n2024-01-02,0.5,7,1,5\n")
    assert (data.columns, data.time_columns) == (("Close A", "Close B", "Open A", "Open B"), ("Date",))


def test_merged_cells_above_the_names(read):
    data = read(",Inlet,,Outlet,\nt,P,Q,P,Q\n0,1.5,2,3,4\n1,0.5,7,1,5\n")
    assert data.columns == ("Inlet P", "Inlet Q", "Outlet P", "Outlet Q")


def test_the_header_option_reads_past_any_preamble(read):
    assert_is_the_log(read("a;1;2;3\n" * 400 + "Time,Wind,Air\n,m/s,K\n,Avg,Avg\n" + BODY, header=401))


@pytest.mark.parametrize("word", ["Bad", "I/O Timeout", "Pt Created"])
def test_a_first_row_of_failed_readings_is_not_units(read, word):
    text = f"Time,Wind,Air\n2025-04-30 23:59:00,{word},{word}\n{BODY}"
    with pytest.raises(sw.InputError, match=f"line 2.*'{word}'.*--missing"):
        read(text)
    assert_array_equal(read(text, missing=word).values, [[np.nan] * 2, *VALUES])


def test_failed_readings_without_a_time(read):
    with pytest.raises(sw.InputError, match=r"line 2.*'Bad'"):
        read("a,b\nBad,Bad\n1.5,2\n3,4\n2,1\n")


def test_an_infinity_sign_is_missing(read):
    data = read("a,b\n∞,1\n1.5,-∞\n2.5,7\n")
    assert_array_equal(data.values, [[np.nan, 1], [1.5, np.nan], [2.5, 7]])
    assert "1 cell(s) of 'a' hold an infinity sign" in " ".join(data.notes)
    assert_array_equal(read("a\n1.5\ninf\n", missing="inf").values, [[1.5], [np.nan]])


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_from_pandas(read, orient, indent):
    assert_is_the_log(read(FRAME.to_json(orient=orient, indent=indent)))
    assert_is_the_log(read(FRAME.to_json(orient=orient, indent=indent, date_format="iso")))
    assert_array_equal(read(FRAME.reset_index(drop=True).to_json(orient=orient, indent=indent)).values, VALUES)


def test_other_json(read):
    columns = {"time": list(map(str, TIMES)), "Wind": VALUES[:, 0].tolist(), "Air": VALUES[:, 1].tolist()}
    assert_is_the_log(read(json.dumps(columns)))
    assert_is_the_log(read(json.dumps({"site": 7, "place": [1.5, 2.5], "hourly": columns})))
    assert_is_the_log(read(json.dumps({"ok": True, "rows": pl.DataFrame(columns).to_dicts()})))
    assert_array_equal(read(json.dumps(VALUES.tolist())).values, VALUES)


@pytest.mark.parametrize("orient", ["columns", "split", "records", "values"])
def test_json_of_a_frame_without_names(read, orient):
    assert_array_equal(read(pd.DataFrame(VALUES).to_json(orient=orient)).values, VALUES)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet("Data").write_column(0, 0, ["v", *VALUES[:9, 0]])
        (old := book.add_worksheet("Old")).write_column(0, 0, ["v", *VALUES[:, 0]])
        old.hide()
    assert (sw.read(path).n_rows, sw.read(path, sheet="Old").n_rows) == (9, 50)


def test_matlab(tmp_path):
    path, vectors = tmp_path / "a.mat", {"Wind": VALUES[:, :1], "Air": VALUES[:, 1], "rpm": 1797, "note": "simulated"}
    for content in (vectors, {"log": vectors}):
        savemat(path, content, do_compression=True)
        assert sw.read(path).columns == ("Wind", "Air")
        assert_array_equal(sw.read(path).values, VALUES)
    savemat(path, {"x": VALUES, "y": VALUES[:7]})
    with pytest.raises(sw.InputError, match=r"'x', 'y'.*--sheet"):
        sw.read(path)
    assert_array_equal(sw.read(path, sheet="x").values, VALUES)


def test_parquet_with_a_half_hour_offset(tmp_path):
    FRAME.tz_localize("+05:30").reset_index().to_parquet(path := tmp_path / "a.parquet")
    assert str(sw.read(path).time[0]) == "2025-04-30 18:30:00+00:00"
    assert sw.scan(path, time="time").time_step == timedelta(minutes=1)


def test_keys_in_the_names_of_folders(tmp_path):
    for unit, part in np.ndindex(2, 2):
        (folder := tmp_path / f"unit={unit + 9}").mkdir(exist_ok=True)
        FRAME[25 * part : 25 * part + 25].reset_index().to_parquet(folder / f"part-{part}.parquet")
    for data in (sw.read(tmp_path, by="unit"), sw.scan(tmp_path, by="unit", time="time")):
        assert (list(data.names), data.lengths.tolist(), data.columns) == ([9, 10], [50, 50], ("Wind", "Air"))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
def test_a_forked_worker_refuses_and_does_not_hang(read, tmp_path):
    read("Time,Wind,Air\n" + BODY)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(sw.InputError, match="spawn"):
        pool.apply_async(sw.read, [tmp_path / "log.txt"]).get(60)
