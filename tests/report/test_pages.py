"""Each kind of page, with and without bad news, on a desktop, on a phone and on paper. The data is simulated."""

import re
import shutil
import subprocess
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import statewise as sw

START = datetime(2025, 3, 1)


def log(seed, rows=1000, shift=0, start=0):
    """A row a minute. From seven tenths of the way on, the heat is higher by `shift`."""
    speed, heat = np.random.default_rng(seed).normal(size=(2, rows))
    is_hot = np.arange(rows) >= 0.7 * rows
    times = [START + timedelta(minutes=start + row) for row in range(rows)]
    frame = {"t": times, "speed": speed, "heat": heat + shift * is_hot, "truth": np.where(is_hot, "hot", "cool")}
    return sw.Sequences(pl.DataFrame(frame), time="t", ignore="truth")


def fleet(lives, hours=None):
    """Units by name, each with its life and the rows seen of it. Only the heat tells of wear."""
    rng, units = np.random.default_rng(len(lives)), []
    for name, (life, seen) in lives.items():
        cycle = np.arange(1, seen + 1)
        time = cycle if hours is None else [START + timedelta(hours=hours * int(each)) for each in cycle]
        sensors = {"setting": 1.0, "hum": rng.normal(size=seen), "heat": 20 * cycle / life + rng.normal(size=seen)}
        units.append(pl.DataFrame({"unit": name, "cycle": time} | sensors))
    return sw.Sequences(pl.concat(units), by="unit", time="cycle")


@cache
def prognoser(hours=None):
    return sw.Prognoser().fit(fleet({f"u{life}": (life, life) for life in range(80, 128, 4)}, hours))


@cache
def library():
    *faults, healthy = recordings(0, 0, 0, 8, 8, 8, -8)
    return sw.Diagnoser(window=50, signal="process").fit(faults, ["leak"] * 3 + ["jam"] * 3, healthy=healthy)


def recordings(*levels):
    return list(np.random.default_rng(len(levels)).normal(np.array(levels)[:, None, None], 1, (len(levels), 400, 1)))


@cache
def monitor():
    return sw.Monitor().fit(log(0, 3000))


@cache
def labelled():
    return sw.HMM(emission=sw.Gaussian()).fit(log(0, shift=12), "truth")


RUNNING = {f"young {seen}": (100, seen) for seen in range(10, 40)}
PAGES = {
    "segment": lambda: sw.report.segment(sw.Segmenter().fit(data := log(0, shift=12)), data),
    "segment, one state": lambda: sw.report.segment(sw.Segmenter().fit(data := log(0)), data),
    "select": lambda: sw.report.select(sw.select(data := log(0, shift=12), [1, 2, 3], [0, 1], covariance="full"), data),
    "select, too few": lambda: sw.report.select(sw.select(data := log(0, shift=12), [1, 2], 0, "held-out"), data),
    "evaluate": lambda: sw.report.evaluate(labelled(), log(1, shift=12), "truth"),
    "evaluate, wrong": lambda: sw.report.evaluate(labelled(), log(1), "truth", normal="cool"),
    "monitor": lambda: sw.report.monitor(monitor(), log(1, 100, start=3000)),
    "monitor, alarm": lambda: sw.report.monitor(monitor(), log(1, 100, shift=12, start=3000)),
    "diagnose": lambda: sw.report.diagnose(library(), recordings(-8, -8)),
    "diagnose, faults": lambda: sw.report.diagnose(library(), recordings(8, 8, 40)),
    "life": lambda: sw.report.life(prognoser(), fleet(RUNNING), costs=(1, 10)),
    "life, urgent": lambda: sw.report.life(
        prognoser(),
        fleet(RUNNING | {"old": (100, 97)}),
        costs=(1, 10),
        lead_time=5,
        within=[10, 20],
        quantiles=[0.1, 0.5],
    ),
}
HEADLINES = {
    "segment": "2 states and 2 segments in 1,000 rows",
    "segment, one state": "1 state and 1 segment in 1,000 rows",
    "select": "The best of 6 candidates is 2 states with no lags and full covariance",
    "select, too few": "The best of 2 candidates is 2 states with no lags",
    "evaluate": "Right on 100% of 1,000 labelled rows",
    "evaluate, wrong": "Right on 70% of 1,000 labelled rows",
    "monitor": "No alarm in 100 rows",
    "monitor, alarm": "1 alarm, still on at the end",
    "diagnose": "Both recordings look healthy",
    "diagnose, faults": "Of 3 recordings, 2 look like “jam” and 1 looks like no known fault",
    "life": "No unit needs a service booked yet",
    "life, urgent": "Book a service now for unit “old”",
}
# Text that is tiny, squeezed into a column of letters, or off the screen, outside what scrolls sideways.
UNREADABLE = """() => [...document.querySelectorAll("body *:not(script, option, table *)")].filter((each) => {
  const box = each.getBoundingClientRect(), text = each.children.length ? "" : each.textContent.trim();
  if (!text || !box.width) return false;
  const isSqueezed = box.height > 50 && box.width < 60, isOff = box.left < 0 || box.right > innerWidth;
  return isSqueezed || isOff || parseFloat(getComputedStyle(each).fontSize) < 12;
}).map((each) => each.textContent)"""


@cache
def page(kind):
    return PAGES[kind]()


@pytest.mark.parametrize("kind", PAGES)
def test_a_page_fits_each_screen_and_loses_nothing_on_paper(visit, kind, tmp_path):
    for width in (390, 1280):
        report = visit(page(kind), width)
        assert report.text("h1") == HEADLINES[kind]
        assert report.tab.evaluate("document.documentElement.scrollWidth") == width
        assert report.tab.evaluate(UNREADABLE) == []
        assert report.tab.locator("#doubts").bounding_box()["y"] < report.tab.locator("#view").bounding_box()["y"]
        assert not re.search(r"--[a-z]|NaN|undefined|None", report.text("body").split("For the analyst")[0])
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler is not on PATH")
    report.tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    cells = report.tab.locator("td, .panel .labels span, .axis span").all_text_contents()
    assert report.tab.locator("tbody tr").count() == sum(
        len(each.frame) for each in [page(kind).answer, *page(kind).tables] if each
    )
    report.tab.pdf(path=(pdf := tmp_path / "page.pdf"), format="A4")
    sheets = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8").split("\f")[:-1]
    assert len(sheets) <= 3 and all(len(sheet.split()) > 20 for sheet in sheets)
    printed = "".join("".join(sheets).split())
    assert [cell for cell in cells if "".join(cell.split()) not in printed] == []
    boxes = subprocess.check_output(["pdftotext", "-bbox", pdf, "-"], encoding="utf-8")
    assert max(map(float, re.findall(r'xMax="([\d.]+)"', boxes))) < (210 - 13) / 25.4 * 72


def test_the_newest_rows_reach_the_paper(visit, tmp_path):
    if not shutil.which("pdftoppm"):
        pytest.skip("Poppler is not on PATH")
    from matplotlib.colors import to_rgb
    from matplotlib.image import imread

    x = np.random.default_rng(0).normal(np.repeat([0, 20], [990, 10]))
    visit(sw.report.segment(sw.HMM(2, sw.Gaussian()).fit(x), x)).tab.pdf(path=tmp_path / "page.pdf", format="A4")
    subprocess.run(
        ["pdftoppm", "-png", "-singlefile", "-r", "100", tmp_path / "page.pdf", tmp_path / "first"], check=True
    )
    picture = imread(tmp_path / "first.png")[:, :, :3]
    is_last_state = np.abs(picture - to_rgb(sw.plot.style.colour(1))).max(axis=2) < 0.05
    assert is_last_state[:, picture.shape[1] // 2 :].any(axis=0).sum() >= 5  # of the six pixels that 1% takes


def test_every_state_has_a_sentence_and_one_number_on_every_page():
    for kind in ("segment", "select"):
        (_, cool), (_, hot) = page(kind).key
        assert cool.startswith("State 0: heat is low") and hot.startswith("State 1: heat is high")
        assert hot.endswith("30% of the rows, in 1 segment of 5 hours.")


def test_numbers_that_are_symbols_are_described_as_symbols():
    x = np.repeat([7, 3, 7], 50)
    sentences = sw.report.segment(sw.HMM(2, sw.Categorical()).fit(x), x).tables[0].frame["description"]
    assert sentences.to_list() == ["the signal is mostly '3'", "the signal is mostly '7'"]


def test_candidates_are_compared_on_a_scale_in_words_that_are_explained(visit):
    report = visit(page("select"))
    assert re.search(r"is far worse: behind by [\d.]+\. Under 2 is a tie", report.text("#finding"))
    assert {"BIC:", "ICL:", "usable:"} <= set(report.table("Candidates").locator("dt").all_text_contents())
    assert page("select, too few").answer.frame["verdict"].to_list() == ["best", "far worse"]
    assert "more may fit better" in page("select, too few").doubts[-1]


def test_an_evaluation_knows_its_training_data():
    seen, more = log(0, shift=12), log(1, shift=12)
    assert sw.report.evaluate(labelled(), seen, "truth").headline.endswith("rows, which the model was fitted on")
    both = sw.report.evaluate(labelled(), [seen.values, more.values], [seen.align("truth")] * 2)
    assert both.doubts[0].startswith("About 50% of the rows are the model's training data")
    assert "no sign of having seen" in page("evaluate").finding[-1]
    frame = pl.DataFrame({"x": [1.0, 2], "guess": ["a", "b"], "truth": ["a", "b"]})
    assert "no telling" in sw.report.evaluate("guess", frame, "truth").doubts[0]


def test_an_error_is_listed_and_can_be_seen(visit):
    report = visit(page("evaluate, wrong"))
    assert (report.column("Labels", "found"), report.column("Errors", "rows")) == (["100.0%", "0.0%"], ["300"])
    report.table("Errors").locator("tbody tr").click()
    assert report.timeline("choice") == [700, 1000]


def test_the_monitor_shows_its_limit_and_the_driving_sensor_in_its_normal_range(visit):
    report = visit(page("monitor, alarm"))
    assert "driven by “heat”" in report.text("#finding") and "limit 1" in report.text(".panel")
    _, alarm, score, heat, _ = report.read_at(0.9)
    reading, low, high = map(float, re.fullmatch(r"heat: (\S+) \(normal: (\S+) to (\S+)\)", heat).groups())
    assert (reading, low, high) == (pytest.approx(12, abs=3), pytest.approx(-3, abs=0.7), pytest.approx(3, abs=0.7))
    assert alarm != "Alarm: none" == report.read_at(0.3)[1] and float(score.removeprefix("Score: ")) > 1


def test_an_all_clear_gives_the_nearest_miss():
    worst = (
        monitor().assess(log(1, 100, start=3000)).sort("score", maintain_order=True, descending=True).row(0, named=True)
    )
    assert f"nearest miss is at {worst['time']}: a score of {worst['score']:.2f}" in page("monitor").finding[0]


def test_an_alarm_after_gaps_is_placed_and_counted_as_in_the_file(tmp_path):
    later = log(1, 400, start=3000)
    frame = pl.DataFrame({"unit": "a", "t": later.time, "speed": later.values[:, 0], "heat": later.values[:, 1]})
    row = pl.int_range(pl.len())
    frame = frame.with_columns(pl.col("heat") + 12 * (row >= 370), pl.col("t") + pl.duration(days=30 * (row >= 300)))
    frame.filter(row % 20 != 5).write_csv(tmp_path / "log.csv")
    data = sw.read(tmp_path / "log.csv", by="unit")
    assert data.names == ["a", "a"]
    alarm, event = (
        sw.report.monitor(monitor(), data).answer.frame.row(-1, named=True),
        monitor().events(data).row(-1, named=True),
    )
    assert (alarm["from"], alarm["rows"]) == (event["start_time"], event["end"] - event["start"])


def test_each_recording_has_a_verdict_and_a_place_on_the_axis(visit):
    report = visit(page("diagnose, faults"), 390)
    assert report.column("Verdicts", "verdict") == ["jam", "jam", "unknown"]
    assert re.search(r"Recording 1 looks like “jam” \(.*% sure\)", report.text("#finding"))
    assert all(name in page("diagnose").finding[-1] for name in ("leak", "jam", "healthy"))
    assert report.text(".names .frame").split() == ["0", "1", "2"]
    report.table("Verdicts").locator("tbody tr").last.tap()
    assert report.in_view() == [800, 1200]


def test_the_fleet_is_in_order_of_urgency_and_a_unit_can_be_picked(visit):
    report = visit(page("life, urgent"))
    assert report.column("Fleet", "advice")[:2] == ["book now", "wait"] and report.text("#subject") == " of unit old"
    assert report.tab.locator(".caption").all_text_contents()[:2] == ["Cycles left", "heat"]
    assert "setting" not in report.text("#timeline")
    name, left, low, high = (report.column("Fleet", each)[3] for each in ("unit", "cycles left", "at least", "at most"))
    report.table("Fleet").locator("tbody tr").nth(3).click()
    report.tab.keyboard.press("End")
    place, life, *_ = report.reading()
    assert place.startswith(f"{name}, cycle {RUNNING[name][1]},")
    assert f"{float(life.split()[2]):.0f}" == left and life.endswith(f"(90% sure: {low} to {high})")


def test_life_is_told_in_the_data_s_own_time():
    data = fleet({"a": (100, 50)}, hours=12)
    days = prognoser(12).assess(data)["remaining_time"][0] / timedelta(days=1)
    report = sw.report.life(prognoser(12), data)
    assert report.headline == f"Unit “a” has about {days:.3g} days left"
    assert report.answer.frame["days left"][0] == pytest.approx(days, abs=0.05)
