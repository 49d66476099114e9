import gzip
import io
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

from statewise.data import read, read_table
from statewise.errors import InputError

TIMES = [datetime(2024, 1, 31, 23, 58) + timedelta(minutes=i) for i in range(4)]
VALUES = [[0.5, 1234.5], [-1.25, np.nan], [3e-12, 1240.0], [2.0, 999.75]]
ROWS = ["0.5,1234.5", "-1.25,", "3e-12,1240.0", "2.0,999.75"]
FRAME = pl.DataFrame({"time": TIMES, "x": [row[0] for row in VALUES], "y": [row[1] for row in VALUES]}).fill_nan(None)


def log(spelling="%Y-%m-%d %H:%M:%S", header="time,x,y"):
    return "\n".join([header, *(f"{time:{spelling}},{row}" for time, row in zip(TIMES, ROWS, strict=True))]) + "\n"


CLEAN = log()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned with spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "title": "Pump 7, week 5\n\n" + CLEAN,
    "padded title": "Pump 7,,\nExported,2024-02-02,\n,,\n" + CLEAN,
    "units": log(header="time,x,y\n,bar,rpm"),
    "dashes for units": log(header="time,x,y\n,-,-"),
    "group names": ",Inlet,Motor\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n", 2),
    "empty column": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,1.25,3474.25\n",
    "NA": CLEAN.replace(",\n", ",NA\n"),
    "spreadsheet error": CLEAN.replace(",\n", ",#DIV/0!\n"),
    "names in capitals": log(header="TIME , X,Y"),
    "newest first": "\n".join(["time,x,y", *CLEAN.splitlines()[:0:-1]]),
    "missing stamp": CLEAN.replace("2024-01-31 23:59:00", ""),
    "date and clock apart": log("%d.%m.%Y,%H:%M", "date,time,x,y"),
    "no clock at midnight": CLEAN.replace(" 00:00:00", ""),
    **{s: log(s) for s in ("%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%Y/%m/%d %H:%M:%S.%f")},
    **{s: log(s) for s in ("%d %b %Y %H:%M", '"%B %d, %Y %H:%M"', "%Y年%m月%d日 %H:%M", "%d-%b-%y %H:%M")},
    "JSON lines": FRAME.write_ndjson(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_is_the_log(data):
    assert_array_equal(data.values, VALUES)
    assert data.time.to_list() == TIMES
    assert [name.lower() for name in data.columns] == ["x", "y"]
    assert len(data) == 1


@pytest.mark.parametrize("spelling", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, spelling):
    assert_is_the_log(read(saved(SAVED[spelling])))


def test_parquet_and_standard_input(tmp_path, monkeypatch):
    FRAME.write_parquet(tmp_path / "log [1].parquet")
    assert_is_the_log(read(tmp_path / "log [1].parquet"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode())))
    assert_is_the_log(read("-"))


@pytest.mark.parametrize("title", [None, "Pump 7"])
def test_excel_with_the_table_further_down(tmp_path, title):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("Cover").write_column(0, 0, ["About", "A simulated pump"])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, title)
        for index, row in enumerate([FRAME.columns, *FRAME.rows()]):
            sheet.write_row(index + 3, 1, ["NA" if cell is None else cell for cell in row])
    assert_is_the_log(read(tmp_path / "log.xlsx"))
    with pytest.raises(InputError, match="no sheet 'Other' among 'Cover', 'Data'"):
        read(tmp_path / "log.xlsx", sheet="Other")


def test_arrays_and_sound(tmp_path):
    np.save(tmp_path / "a.npy", np.array([VALUES, VALUES]))
    assert_array_equal(read(tmp_path / "a.npy")[1], VALUES)
    np.savez(tmp_path / "a.npz", one=VALUES, other=[1])
    assert_array_equal(read(tmp_path / "a.npz", sheet="one").values, VALUES)
    wavfile.write(tmp_path / "a.wav", 8, np.array([0, 16384, -32768], np.int16))
    sound = read(tmp_path / "a.wav")
    assert (sound.values[:, 0].tolist(), sound.time.to_list()) == ([0, 0.5, -1], [0, 0.125, 0.25])


def test_a_folder_or_pattern_is_a_sequence_per_file_in_natural_order(saved, tmp_path):
    saved("b;A\n0,5;10\n", "run10.csv")
    saved("a,b\n2,1.5\n7,2.5\n", "run2.csv")
    saved("About these runs", "README.txt")
    for path in (tmp_path, tmp_path / "run*.csv"):
        data = read(path)
        assert (data.names, data.values.tolist()) == (["run2.csv", "run10.csv"], [[2, 1.5], [7, 2.5], [10, 0.5]])
        assert data.source_rows.tolist() == [0, 1, 0]


def test_read_table_keeps_every_column(saved):
    assert read_table(saved(EUROPEAN)).equals(FRAME)


@pytest.mark.parametrize(
    ("content", "message", "settles", "expected"),
    [
        ("温度,b\n1,5\n".encode("gbk"), r"encoding \(--encoding\)", {"encoding": "gbk"}, [1]),
        ("a,b\n1,5\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [1]),
        ("day,a\n01/02/2024,1\n02/01/2024,2\n", "line 2.*--dayfirst", {"dayfirst": True, "gaps": False}, [2, 1]),
        ("a;b\n1,234;1\n2,500;7\n", "'1,234' in line 2.*--decimal", {"decimal": "."}, [1234, 2500]),
        ("a\n1,5\n2,25\n", "line 1 names 1 column.*--decimal", {"decimal": ","}, [1.5, 2.25]),
        ("a,b\n1.5,2\n\nERR,3\n4,5\n", "line 4, column 'a'.*'ERR'.*--missing", {"missing": "ERR"}, [1.5, np.nan, 4]),
        ("a,b\nERR,2\n1.5,3\n4,5\n", "line 2, column 'a'.*'ERR'", {"ignore": "A"}, [2, 3, 5]),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(saved, content, message, settles, expected):
    with pytest.raises(InputError, match=message):
        read(saved(content))
    assert_array_equal(read(saved(content), **settles).values[:, 0], expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3 cells"),
        ("1 2 3\n4 5\n6 7 8\n1 1 1\n", "line 2 has fewer"),
        ("a,b\n1,2\ninf,3\n", "line 3 has an infinite value in column 'a'"),
        (CLEAN.replace("2024-02-01 00:00:00", "soon"), "'soon' in line 4, column 'time', is not a date"),
        ('a, \n1,2\n"', "line 3 has a quotation mark"),
        ("^a$,b\n1,2\n", "pattern of names"),
        (SAVED["gzip"][:-9], "gzip file is damaged"),
    ],
)
def test_a_damaged_file_names_the_place(saved, content, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        read(saved(content))


def test_what_is_no_sensor_is_left_out_with_the_reason(saved):
    noise = np.random.default_rng(0).normal(size=12)
    table = {
        "": range(12),
        "device_id": [4, 9] * 6,
        "site": "A",
        "mode": list("ab") * 6,
        "T": noise,
        "truth": [0, 1] * 6,
    }
    data = read(saved(pl.DataFrame(table).write_csv()), labels="Truth")
    assert (data.columns, data.time) == (("T",), None)
    assert_allclose(data.values[:, 0], noise)
    assert data.align("truth").tolist() == [0, 1] * 6
    for note in ("'1': a row counter", "'device_id': an identifier", "'site': the same text", "'mode': text"):
        assert note in " ".join(data.notes)


def test_headerless_units_and_cycles(saved):
    path = saved("".join(f"{unit} {cycle} {cycle % 3}.5  \n" for unit in (1, 2) for cycle in range(1, 11)))
    for data in (read(path, by=1, time="2"), read(path)):
        assert (data.columns, data.names, data.lengths.tolist()) == (("3",), [1, 2], [10, 10])


def test_symbols_stay_text(saved):
    assert read(saved("seaweed\ndry\nvery damp\nnone\n")).levels[0].tolist() == ["dry", "none", "very damp"]
    tagged = read(saved('The\tDET\n"\tPUNCT\n\nA\tDET\n"\tPUNCT\n2\tNUM\n'), labels="2")
    assert (tagged.lengths.tolist(), tagged.levels[0].tolist()) == ([2, 3], ['"', "2", "A", "The"])


def test_a_number_can_stand_for_missing(saved):
    assert_array_equal(read(saved("a,b\n1.5,-999\n-999,2\n"), missing=["-999"]).values, [[1.5, np.nan], [np.nan, 2]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('x\n1.5\n""\n\n2.5\n', [[1.5], [np.nan], [2.5]]),
        ("# made by hand\n1.5 2\n3 4\n", [[1.5, 2], [3, 4]]),
        ("# a b\n1.5 2\n3 4\n", [[1.5, 2], [3, 4]]),
        ("0,1\n1.5,2\n3,4\n", [[1.5, 2], [3, 4]]),
        ("a,b\n1.5,2\n3,4\n5", [[1.5, 2], [3, 4], [5, np.nan]]),
        ("a\n" + "1\n" * 400 + "2.5\n", [[1]] * 400 + [[2.5]]),
        ("year,month,x\n2000,11,5\n2000,12,2\n2001,2,7\n", [[5], [2], [np.nan], [7]]),
        ("year,month,day,hour,x\n2000,1,31,23,5\n2000,2,1,0,2\n2000,2,1,2,7\n", [[5], [2], [np.nan], [7]]),
        ("time,x\n00:59.5,5\n01:00.0,2\n01:01.0,7\n", [[5], [2], [np.nan], [7]]),
        ("day,x\nMon 1 Jan 2024,5\nTue 2 Jan 2024,2\nThu 4 Jan 2024,7\n", [[5], [2], [np.nan], [7]]),
        ("date,x\n20240131,5\n20240201,2\n20240203,7\n", [[5], [2], [np.nan], [7]]),
    ],
)
def test_small_files(saved, content, expected):
    assert_array_equal(read(saved(content)).values, expected)


def test_a_sensor_that_is_mostly_offline_is_not_lost_unnoticed(saved):
    path = saved("a,b\n1,off\n7,off\n5,off\n3,4.5\n")
    assert "Left out 'b': more words than numbers; if 'off' means" in " ".join(read(path).notes)
    assert read(path, missing="off").columns == ("a", "b")


def test_a_word_in_a_sheet_costs_the_numbers_no_digits(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x", 3e-12, "ERR", 1 / 3, "2.5"])
    assert_allclose(read(tmp_path / "log.xlsx", missing="ERR").values[:, 0], [3e-12, np.nan, 1 / 3, 2.5], rtol=1e-14)


def test_a_list_of_paths_is_a_sequence_each(tmp_path):
    for name, text in [("a.csv", "x\n1.5\n2.5\n"), ("b.csv", "x\n0.5\n")]:
        (tmp_path / name).write_text(text)
    data = read([tmp_path / "b.csv", tmp_path / "a.csv"])
    assert (data.names, data.values.ravel().tolist()) == (["b.csv", "a.csv"], [0.5, 1.5, 2.5])


def test_naming_the_only_sensor_keeps_sequences_apart(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("experiment,x\n" + "".join(f"{row // 10},{row * 7 % 5}.5\n" for row in range(20)))
    assert read(path).lengths.tolist() == read(path, columns="x").lengths.tolist() == [10, 10]
