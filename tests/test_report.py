"""The review page, in a real browser."""

import json
import re
import shutil

import pytest
from common import QUICK
from playwright.sync_api import sync_playwright

import plumbmap

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        yield page
        assert not problems


def picture(page):
    return page.evaluate("() => (draw(), canvas.toDataURL())")


def test_the_viewer_pans_zooms_and_goes_to_places(page, refined, streams, image):
    name = "</script><img src=x onerror=alert(1)>"
    result = plumbmap.refine(image, streams.labels.assign(name=name), model=refined.model, **QUICK | {"rounds": 1})
    page.goto((result.folder / "report.html").as_uri())
    assert name in page.inner_text("#review li") and page.locator("#review img").count() == 0
    seen = [picture(page)]
    page.click("#review button")
    assert page.evaluate("() => view.x === data.places[0].x")
    seen.append(picture(page))
    page.hover("#map")
    page.mouse.down()
    page.mouse.move(300, 300)
    page.mouse.up()
    seen.append(picture(page))
    page.press("#map", "+")
    seen.append(picture(page))
    page.uncheck("#before")
    assert len({*seen, picture(page)}) == 5


def test_ten_thousand_features_take_few_drawing_calls(page, refined, tmp_path):
    html = (refined.folder / "report.html").read_text("utf-8")
    text = re.search(r'id="data">(.*?)</script>', html)[1]
    squares = [[[400 * (i % 100), 400 * (i // 100), 200, 0, 0, 200, -200, 0, 0, -200]] for i in range(10_000)]
    data = json.loads(text) | dict.fromkeys(("before", "after", "band"), squares) | {"box": [0, 0, 4000, 4000]}
    (tmp_path / "big.html").write_text(html.replace(text, json.dumps(data)), "utf-8")
    page.goto((tmp_path / "big.html").as_uri())
    count = "zoom => { let n = 0; pen.stroke = () => n++; view.zoom = zoom; draw(); return n }"
    assert 100 < page.evaluate(count, 0.1) <= 200 and page.evaluate(count, 4) <= 8
