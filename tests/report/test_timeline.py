"""What all pages share: the timeline and the tables, read in a browser. The data is simulated."""

import io
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import statewise as sw
from statewise.plot.style import colour
from statewise.report import Page
from statewise.report.tables import Table
from statewise.report.timeline import Timeline, Track
from statewise.report.words import counted, lasting, listed, share

START = datetime(2025, 3, 1)


def two_levels(names):
    emission = sw.Gaussian(means=[[0.0], [10.0]], covariances=[[[1.0]], [[1.0]]])
    return sw.HMM(names, emission, start=[0.5, 0.5], transitions=[[0.9, 0.1], [0.1, 0.9]])


def staircase(names=("idle", "busy"), column="level"):
    """100 minutes, whose values tell the row: up to 0.59 in the first state, and from 10.6 in the second."""
    values = np.repeat([0, 10], [60, 40]) + np.arange(100) / 100
    frame = pl.DataFrame({"t": [START + timedelta(minutes=row) for row in range(100)], column: values})
    return sw.report.segment(two_levels(list(names)), sw.Sequences(frame, time="t"))


def bare(data, *tables):
    return Page("", [], Timeline.of(data, []), [], tables=list(tables))


def test_the_mouse_reads_and_zooms(visit):
    report = visit(staircase())
    assert report.read_at(0.755) == ["2025-03-01 01:15, row 76", "State: busy (100% sure)", "level: 10.75"]
    report.read_at(0.2)
    report.tab.mouse.down()
    report.read_at(0.4)
    report.tab.mouse.up()
    assert report.in_view() == pytest.approx([20, 40], abs=0.3)
    assert report.read_at(0.525)[::2] == ["2025-03-01 00:30, row 31", "level: 0.3"]
    report.tab.click("#later")
    assert report.in_view() == pytest.approx([30, 50], abs=0.5)
    report.tab.click("#whole")
    assert report.in_view() == [0, 100]


def test_the_keyboard_reads_zooms_and_chooses(visit):
    report = visit(staircase())
    report.tab.focus("#timeline")
    for key in ("End", "ArrowLeft", "+"):
        report.tab.keyboard.press(key)
    assert (report.reading()[2], report.in_view()) == ("level: 10.98", [50, 100])
    report.tab.keyboard.press("Home")
    assert (report.reading()[2], report.in_view()) == ("level: 0", [0, 50])
    report.table("Segments").locator("tbody tr").last.press("Enter")
    assert report.timeline("choice") == [60, 100] and report.tab.is_visible("#choice")


def test_a_tap_reads_and_a_swipe_scrolls(visit):
    report = visit(staircase(), 390)
    assert "Tap to read" in report.text("#hint")
    x, y = report.place(0.755)
    report.tab.touchscreen.tap(x, y)
    assert report.reading()[2] == "level: 10.75"
    before, touch = report.tab.evaluate("scrollY"), report.tab.context.new_cdp_session(report.tab)
    for kind, rise in [("touchStart", 0), ("touchMove", 60), ("touchMove", 120), ("touchCancel", None)]:
        points = [] if rise is None else [{"x": x - rise / 5, "y": y - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    report.tab.wait_for_function(f"() => scrollY > {before}")
    assert report.in_view() == [0, 100]


@pytest.mark.parametrize("width", [390, 1280])
def test_sequences_that_share_their_days_each_have_dates(visit, width):
    hours = pl.datetime_range(START, START + timedelta(days=79), "1h", eager=True)
    frame = pl.concat(pl.DataFrame({"unit": name, "t": hours, "x": 1.0}) for name in ("north", "south"))
    report = visit(bare(sw.Sequences(frame, by="unit", time="t")), width)
    assert report.text(".names .frame").split() == ["north", "south"]
    box, ticks = report.tab.locator("#overlay").bounding_box(), report.tab.locator(".axis span").all()
    assert len(ticks) >= 2
    for tick in ticks:
        days = 2 * 79 * (tick.bounding_box()["x"] - box["x"]) / box["width"] % 79
        assert (datetime.fromisoformat(tick.inner_text()) - START).days == pytest.approx(days, abs=1)


def test_a_crowded_page_opens_on_its_first_sequence(visit):
    report = visit(sw.report.segment(two_levels(2), [np.tile(np.repeat([0.0, 10], 5), 10)] * 30))
    assert (report.in_view(), report.text("#subject")) == ([0, 100], " of sequence 0")
    report.tab.click("#whole")
    assert report.in_view() == [0, 3000]


def test_names_stay_text(visit):
    names, column = ["</script><img src=x onerror=alert(1)>", r"$$\frac{$$ ${x} {{7*7}}"], "<!--<script>\"'&amp;温度"
    page = staircase(names, column)
    page.source = "<b>\x1b\udcff.csv"
    report = visit(page)
    assert report.read_at(0.105)[1:] == [f"State: {names[0]} (100% sure)", f"{column}: 0.1"]
    assert all(text in report.text("#finding") for text in [*names, column, r"<b>\x1b\udcff.csv"])
    assert report.column("Segments", "state") == names
    assert report.tab.locator("img, b").count() == 0


def test_a_notebook_shows_the_page_in_a_frame(visit, tmp_path):
    (notebook := tmp_path / "notebook.html").write_text(staircase(['"><b>', "busy"])._repr_html_(), encoding="utf-8")
    report = visit(notebook, is_framed=True)
    assert report.column("Segments", "state") == ['"><b>', "busy"]


def test_a_table_sorts_filters_and_downloads_every_row(visit):
    words = ["=1+1", "a;@b", 'say "no", twice', "-5", "温度"]
    frame = pl.DataFrame(
        {
            "+word": words * 100,
            "size": [None, *(np.arange(499) / 7 - 9)],
            "count": range(500, 0, -1),
            "from": [START + timedelta(seconds=90 * row, milliseconds=row % 7) for row in range(500)],
            "length": timedelta(minutes=2.5),
        }
    ).with_columns(to=pl.col("from") + pl.col("length"))
    report = visit(bare(sw.Sequences(np.zeros(3)), Table("Things", frame)))
    table = report.table("Things")
    table.get_by_role("button", name="count").click()
    assert report.column("Things", "count")[8:11] == ["9", "10", "11"]
    table.get_by_role("button", name="count").click()
    table.get_by_text("Next").click()
    assert report.column("Things", "count")[0] == "485"
    table.locator("input").fill("TWICE")
    assert set(report.column("Things", "+word")) == {words[2]} and "of 100 that match" in table.inner_text()
    table.locator("select").select_option("in count")
    table.locator("input").fill("< 3")
    assert report.column("Things", "count") == ["2", "1"]
    saved = pl.DataFrame(report.download("Things"))
    assert saved["'+word"].to_list() == ["'=1+1", "a;'@b", *words[2:]] * 100
    assert saved["size"].cast(float, strict=False).equals(frame["size"])
    assert all(saved[name].str.to_datetime().equals(frame[name]) for name in ("from", "to"))
    assert set(saved["length (seconds)"]) == {"150"}


def test_a_million_rows_are_small_and_hide_nothing(visit, tmp_path):
    rng, rows, rare = np.random.default_rng(0), 1_000_000, 654_321
    values = rng.standard_normal((rows, 12))
    values[rare, 11] = 99
    codes = np.repeat(np.arange(rows // 10) % 2, 10)
    codes[rare] = 2
    data = sw.Sequences(values)
    data.time = pl.Series(np.cumsum(rng.uniform(0.5, 1.5, rows)))
    timeline = Timeline.of(data, [Track.of_rows("State", ["a", "b", "rare"], codes, data.offsets)])
    report = visit(Page("Many rows", [], timeline, []))
    assert (tmp_path / "page.html").stat().st_size < 5e6
    lane = imread(io.BytesIO(report.tab.locator(".lane .frame").last.screenshot()))[:, :, :3]
    seen = np.flatnonzero((np.abs(lane - to_rgb(colour(2))).max(axis=2) < 0.05).any(axis=0)) / lane.shape[1]
    assert len(seen) and np.abs(seen - rare / rows).max() < 0.005
    report.tab.locator(".panel select").first.select_option("column 11")
    place, state, spike, *_ = report.read_at(rare / rows)
    assert place.endswith(f"row {rare + 1:,}") and state == "State: rare" and spike.endswith(" to 99")
    assert float(place.split(",")[0].split()[-1]) == pytest.approx(data.time[rare], abs=0.5)


@pytest.mark.parametrize("jitter", [0, 100_000])
def test_a_million_rows_that_flicker_keep_every_segment_in_five_megabytes(jitter):
    rng, rows = np.random.default_rng(0), 1_000_000
    times = 1_000_000 * np.arange(rows) + rng.integers(0, jitter + 1, rows)
    frame = pl.DataFrame({"t": pl.Series(times).cast(pl.Datetime), "x": rng.normal(10 * rng.integers(2, size=rows), 2)})
    page = sw.report.segment(two_levels(2), sw.Sequences(frame, time="t"))
    assert len(page.tables[1].frame) > 450_000
    assert len(page.html().encode()) < 5e6


def test_gaps_words_and_large_levels_are_read_back(visit):
    frame = pl.DataFrame(
        {"unit": list("abab"), "t": [0.1, 0.1, 0.2, 0.4], "count": [1e9 + 0.25, 1e9, None, 1e9], "mode": list("xyyx")}
    )
    report = visit(bare(sw.Sequences(frame, by="unit", time="t")))
    assert report.read_at(0.1) == ["a, t 0.1, row 1", "count: 1000000000.25", "mode: x"]
    assert report.read_at(0.4) == ["a, t 0.2, row 3", "count: missing", "mode: y"]
    assert report.read_at(0.9)[0] == "b, t 0.4, row 4"


def test_readings_beyond_single_precision_are_drawn(visit):
    assert visit(bare(sw.Sequences(np.array([1, -1e45])))).read_at(0.9)[1] == "column 0: -1e+45"


def test_one_empty_row_is_a_page(visit):
    assert visit(bare(sw.Sequences(np.array([np.nan])))).read_at(0.5) == ["row 1", "column 0: missing"]


def test_words():
    assert [share(each) for each in (0, 1e-6, 0.0123, 0.5, 0.996, 0.99999, 1)] == [
        *("0%", "under 0.1%", "1.2%", "50%", "99.6%", "over 99.9%", "100%")
    ]
    assert [lasting({"length": timedelta(seconds=each)}) for each in (0.5, 1, 150, 86_400 * 1500)] == [
        *("0.5 seconds", "1 second", "2.5 minutes", "1,500 days")
    ]
    assert (counted(1, "row"), counted(1200, "switch")) == ("1 row", "1,200 switches")
    assert (listed(["a"]), listed(range(7))) == ("“a”", "0, 1, 2, 3, 4 and 2 more")
