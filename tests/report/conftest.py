import shutil

import pytest

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[*_OFFLINE, "--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a report. Afterwards it must have logged no error, opened no dialog and asked for no other file."""
    tab, faults = browser.new_page(viewport={"width": 1200, "height": 1100}), []
    tab.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def open_report(path):
        address = path.resolve().as_uri()
        tab.on("request", lambda request: request.url == address or faults.append(request.url))
        tab.goto(address)
        tab.wait_for_function("document.getElementById('timeline').timeline !== undefined")
        return tab

    yield open_report
    tab.close()
    assert faults == []
