import csv
import shutil

import pytest

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Report:
    """A page in a browser, and what a reader can do with it."""

    def __init__(self, tab):
        self.tab = tab

    def text(self, selector):
        return self.tab.inner_text(selector)

    def timeline(self, expression):
        return self.tab.evaluate(f"document.getElementById('timeline').timeline.{expression}")

    def in_view(self):
        return list(self.timeline("range").values())

    def place(self, fraction):
        """The pixel at a share of the timeline's width."""
        self.tab.locator("#timeline .axis").first.scroll_into_view_if_needed()
        box, axis = (self.tab.locator(each).first.bounding_box() for each in ("#overlay", "#timeline .axis"))
        return box["x"] + fraction * box["width"], axis["y"] + 5

    def reading(self):
        assert self.tab.is_visible("#tooltip")
        return self.tab.locator("#tooltip div").all_text_contents()

    def read_at(self, fraction):
        self.tab.mouse.move(*self.place(fraction))
        return self.reading()

    def table(self, heading):
        return self.tab.locator(f"section.table:has(> h2:text-matches('^{heading}'))")

    def column(self, heading, name):
        table = self.table(heading)
        place = table.locator("th").all_text_contents().index(name)
        return table.locator(f"td:nth-child({place + 1})").all_text_contents()

    def download(self, heading):
        with self.tab.expect_download() as file:
            self.table(heading).get_by_text("Download CSV").click()
        with open(file.value.path(), encoding="utf-8-sig", newline="") as lines:
            return list(csv.DictReader(lines))


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[*_OFFLINE, "--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def screens(browser):
    """A tab on a desktop and one on a phone, and the faults that they meet."""
    faults, tabs = [], {}
    for width in (1280, 390):
        tab = browser.new_page(viewport={"width": width, "height": 844}, has_touch=width < 600, is_mobile=width < 600)
        tab.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        tabs[width] = tab
    return tabs, faults


@pytest.fixture
def visit(screens, tmp_path):
    """Opens a page or its file. Afterwards it must have logged no error, opened no dialog and asked for no other file."""
    tabs, faults = screens
    faults.clear()

    def open_report(page, width=1280, is_framed=False):
        if hasattr(page, "save"):
            page.save(page := tmp_path / "page.html")
        tabs[width].goto(page.resolve().as_uri())
        frame = tabs[width].frames[-1] if is_framed else tabs[width]
        frame.wait_for_function("() => document.getElementById('timeline')?.timeline !== undefined")
        return Report(frame)

    yield open_report
    assert faults == []
