"""Reports in a real browser, opened from their files."""

import shutil

import pypdfium2
import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
DESKTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
MARGIN_PT = 38
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def opened(browser):
    """Opens a run's page, which must raise no error and ask for nothing beyond itself."""
    problems = []

    def open_page(folder, device=DESKTOP):
        page = browser.new_context(**device).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not problems


def on_screen(page, x, y):
    """Where a pixel of the imagery is in the window."""
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map").bounding_box()
    view = page.evaluate("view")
    return (
        box["x"] + box["width"] / 2 + (x - view["x"]) * view["zoom"],
        box["y"] + box["height"] / 2 + (y - view["y"]) * view["zoom"],
    )


def printed(page):
    """The text of the page on A4, without the letters that fall off the paper."""
    texts = []
    for sheet in pypdfium2.PdfDocument(page.pdf(format="A4")):
        texts.append(sheet.get_textpage().get_text_bounded(0, 0, sheet.get_width() - MARGIN_PT, sheet.get_height()))
    return "\n".join(texts)
