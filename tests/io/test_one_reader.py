"""A log gives the same rows as a file, as a scan and live, however its cells are spelled."""

import csv
import io
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import statewise as sw
from statewise.io.live import LineReader
from statewise.io.live_clock import LiveClock
from statewise.io.options import Dialect, ReadOptions

KEPT = np.delete(np.arange(80), [12, 20, 21, 22, *range(40, 70)])  # two short gaps and a long one
VALUES = np.column_stack([np.arange(80) % 7 / 4 - 0.5, 999.75 + np.arange(80) ** 2])
VALUES[5, 1] = VALUES[30, 0] = np.nan
FILLED = np.where(np.isin(np.arange(80), KEPT)[:, None], VALUES, np.nan)
EXPECTED = [FILLED[:40], FILLED[70:]]
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)

DATES = {
    **dict.fromkeys(
        [
            *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%dT%H:%MZ", "%Y/%m/%d %H:%M:%S,%f"),
            *("%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M %p", "%Y年%m月%d日%H:%M", "%Y-%m-%d_%H:%M"),
            *("%d %b %Y %H:%M", "%B %d, %Y %H:%M", "%d-%b-%y %H:%M", "%a, %d %b %Y %H:%M:%S GMT"),
            *("%d.%m.%Y %H:%M:%S +0000", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
        ],
        MINUTE,
    ),
    **dict.fromkeys(["%Y-%m-%d", "%Y%m%d", "%a %d %b %Y", "%b. %d, %Y", "%d/%m/%Y"], DAY),
}
NUMBERS = {
    "plain": str,
    "exponents": "{:.8E}".format,
    "padded": " {:+} ".format,
    "decimal commas": lambda x: str(x).replace(".", ","),
    "thousands commas": "{:,}".format,
    "thousands points": lambda x: f"{x:,}".translate(str.maketrans(",.", ".,")),
    "thousands spaces": lambda x: f"{x:,}".replace(",", "\u00a0"),
    "apostrophes and minus signs": lambda x: f"{x:,}".replace(",", "’").replace("-", "−"),
    "full-width digits": lambda x: str(x).translate({ord("0") + digit: ord("０") + digit for digit in range(10)}),
    "units": "{} m³/h".format,
}
MISSING = ["", "NA", "n.a.", "NaN", "-nan", "<NA>", "NULL", "None", "-", "--", "?", ".", "#N/A", "#DIV/0!", "#VALUE!"]


def stamps(spelling="%Y-%m-%d %H:%M:%S", step=MINUTE):
    return [f"{datetime(2024, 1, 31, 23, 50) + row * step:{spelling}}" for row in KEPT.tolist()]


def log(times=None, number=str, missing=""):
    x, y = ([missing if np.isnan(cell) else number(cell) for cell in column] for column in VALUES[KEPT].T.tolist())
    return {"date": times or stamps(), "x": x, "y": y}


def as_csv(cells, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([cells, *zip(*cells.values(), strict=True)])
    return text.getvalue()


def scanned(cells, folder):
    pl.DataFrame(cells).write_parquet(folder / "log.parquet")
    scan = sw.scan(folder / "log.parquet", time="date", piece_rows=16)
    parts = [
        scan.layout.rows.part(row, min(row + 16, scan.layout.rows.end)) for row in range(0, scan.layout.rows.end, 16)
    ]
    return scan, pl.concat(part.read(scan.columns) for part in parts)


def live(text, columns, words=frozenset()):
    notes, sequences, clock = [], [[]], LiveClock(20, None)
    reader = LineReader(
        columns=columns,
        width=len(columns),
        words=words,
        columns_were_given=False,
        given_by=None,
        time=None,
        ignore=(),
        dialect=Dialect(),
        fitted=ReadOptions(),
        note=notes.append,
    )
    for row in filter(None, map(reader.read, text.splitlines())):
        absent, breaks = clock.advance("", row.time, reader.time_name, notes.append)
        assert (row.fault, notes) == (None, [])
        sequences += [[]] * breaks
        sequences[-1] += [[None] * len(columns)] * absent + [row.values]
    return sequences, clock


def assert_same_rows(cells, folder, step=MINUTE, text=None, columns=("x", "y")):
    (folder / "log.txt").write_text(text := text or as_csv(cells), "utf-8", newline="")
    data, (scan, table), (sequences, clock) = sw.read(folder / "log.txt"), scanned(cells, folder), live(text, columns)
    for found in (data, np.split(table.to_numpy(), scan.layout.offsets[1:-1]), sequences):
        for own, expected in zip(found, EXPECTED, strict=True):
            assert_array_equal(np.array(own, float), expected)
    assert data.time_step == scan.time_step == timedelta(seconds=clock.interval[0]) == step
    return (
        data.time[-1],
        scan.layout.rows.stored_times()[0][-1],
        datetime(1970, 1, 1) + timedelta(seconds=clock.last[""][0][0]),
    )


@pytest.mark.parametrize(("spelling", "step"), DATES.items(), ids=list(DATES))
def test_dates(tmp_path, spelling, step):
    for last in assert_same_rows(log(stamps(spelling, step)), tmp_path, step):
        assert f"{last:{spelling}}" == stamps(spelling, step)[-1]


def test_a_spreadsheets_day_numbers(tmp_path):
    found = assert_same_rows(log([str(45_322 + row / 1440) for row in KEPT.tolist()]), tmp_path)
    assert set(found) == {datetime(2024, 1, 31, 1, 19)}


@pytest.mark.parametrize("spelling", ["%H:%M", "%I:%M:%S %p", "%M:%S.0"])
def test_clock_readings(tmp_path, spelling):
    step = MINUTE if ":%M" in spelling else MINUTE / 60
    times = [f"{datetime(2024, 1, 1, 11, 50) + row * step:{spelling}}" for row in KEPT.tolist()]
    assert_same_rows(log(times), tmp_path, step)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("spelling", NUMBERS)
def test_numbers(tmp_path, spelling, separator):
    cells = log(number=NUMBERS[spelling])
    assert_same_rows(cells, tmp_path, text=as_csv(cells, separator))


@pytest.mark.parametrize("word", MISSING)
def test_missing_values(tmp_path, word):
    assert_same_rows(log(missing=word), tmp_path)


def test_nested_json_with_nan(tmp_path):
    rows = [{"date": time, "a": {"x": x}, "y": y} for time, (x, y) in zip(stamps(), VALUES[KEPT].tolist(), strict=True)]
    assert_same_rows(log(), tmp_path, text="\n".join(map(json.dumps, rows)), columns=("a.x", "y"))


def test_symbols(tmp_path):
    cells = {"date": stamps()[:8], "x": ["dry", " dry ", "NA", "na", "none", "-", "e\u0301te\u0301", "#N/A"]}
    expected = ["dry", "dry", None, "na", "none", "-", "été", None]
    (tmp_path / "log.csv").write_text(as_csv(cells), "utf-8", newline="")
    data = sw.read(tmp_path / "log.csv")
    assert [None if np.isnan(code) else data.levels[0][int(code)] for code in data.values[:, 0]] == expected
    assert scanned(cells, tmp_path)[1]["x"].to_list() == expected
    assert [row[0] for row in live(as_csv(cells), ["x"], frozenset([0]))[0][0]] == expected


def test_the_example_log(tmp_path, request):
    path = request.config.rootpath / "examples" / "pump.csv"
    data, cells = sw.read(path), pl.read_csv(path, infer_schema=False)
    table = scanned(cells.select(*data.columns, date=data.time_columns[0]), tmp_path)[1]
    assert_array_equal(table.to_numpy(), data.values)
    assert_array_equal(np.concatenate(live(path.read_text(), data.columns)[0]).astype(float), data.values)
