"""The review page, in a real browser: from a run, through its decisions, to the reviewed layer."""

import json
import re
from urllib.request import urlopen

import numpy as np
import pypdfium2
import pytest
import shapely
from browsing import DESKTOP, PHONE, browser, needs_chromium, on_screen, opened, printed
from click.testing import CliRunner
from made_runs import STREETS, layer, made_run, shapes
from PIL import Image

import plumbmap
from plumbmap.cli import app
from plumbmap.geometry import topology
from plumbmap.report import backdrop, render
from plumbmap.report.html import Section, write_page

NAMES = ["Rue Émile", "</script><img src=x onerror=alert(1)>", "Mill Lane", "Mill Road", "High Street", None]
__all__ = ["browser", "opened"]
pytestmark = needs_chromium


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return made_run(tmp_path_factory.mktemp("town") / "run", layer(STREETS, name=NAMES, lanes=[1, 2, 2, 4, 12, 1]))


def listed(page):
    return page.evaluate("listed.map(feature => features.number[feature])")


def chosen(page):
    return page.evaluate("features.number[chosen]")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_real_run_goes_from_the_page_through_review_with_no_torn_junction(opened, refined, device, tmp_path):
    page = opened(refined.folder, device)
    assert page.inner_text("#verdict").startswith("The run worked")
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]
    order = listed(page)
    for key, button in [("n", "#next"), *[("r", "#reject"), ("a", "#accept")] * 5]:
        page.tap(button) if device is PHONE else page.keyboard.press(key)
    page.reload()
    assert "10 decided" in page.inner_text("#tally")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "decisions.csv")
    words = ["review", refined.folder, tmp_path / "decisions.csv", "-o", tmp_path / "reviewed"]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0

    result = plumbmap.RefineResult.open(tmp_path / "reviewed")
    rows = np.array(order[:10]) - 1
    assert list(result.refined["decision"][rows]) == ["reject", "accept"] * 5
    original = shapes(result.layer("original"))
    assert shapely.equals_identical(shapes(result.refined)[rows[::2]], original[rows[::2]]).all()
    assert result.summary["bent"] > 0
    assert topology.changes(original, shapes(result.refined), 1e-6)[0]["junctions_torn"] == 0
    after = opened(result.folder, device)
    assert "5 accepted, 5 put back" in after.inner_text("#verdict")
    assert after.evaluate("backdrop.pictures") == page.evaluate("backdrop.pictures")


def test_features_are_found_picked_and_framed(opened, town, refined, tmp_path):
    page = opened(town.folder)
    for query, numbers in {"mill": [3, 4], "emile": [1], "LANES = 2": [2, 3], "mill road": [4], "zzz": []}.items():
        page.fill("#search", query)
        assert sorted(listed(page)) == numbers
    page.fill("#search", "2")
    page.keyboard.press("Enter")
    assert chosen(page) == 2 and NAMES[1] in page.inner_text("#about") and page.locator("#viewer img").count() == 0
    assert re.match(r"Rank \d: \w+", page.inner_text("#why"))
    box = page.locator("#map").bounding_box()
    both = shapely.bounds([town.layer("original").geometry[1], town.refined.geometry[1]]) - [540_000, 3_950_400] * 2
    left, right = (on_screen(page, x, 0)[0] - box["x"] for x in (both[:, 0].min(), both[:, 2].max()))
    assert 0 < left < box["width"] / 4 and box["width"] * 3 / 4 < right < box["width"]

    page.fill("#search", "")
    page.click("#whole")
    middle = town.refined.geometry[5].interpolate(0.3, normalized=True)
    page.mouse.click(*on_screen(page, middle.x - 540_000, 3_950_400 - middle.y))
    assert chosen(page) == 6
    latitude, longitude, x, y = map(float, re.findall(r"\d+\.\d+", page.inner_text("#coordinates")))
    assert middle.distance(shapely.Point(x, y)) < 2
    expected = layer([shapely.Point(x - 540_000, y - 3_950_000)]).to_crs(4326).geometry[0]
    assert (-longitude, latitude) == pytest.approx((expected.x, expected.y), abs=2e-6)
    assert page.evaluate("['seen', 'unseen'].map(name => layers[name].ofFeature[chosen].length)") == [1, 1]
    page.keyboard.press("r")
    page.select_option("#filter", "Rejected")
    assert listed(page) == [6]
    assert "0 decided" in opened(refined.folder).inner_text("#tally")

    for text, answer in {"1,accept,r0": "another run", "1,accept,": "2 decided"}.items():
        (tmp_path / "saved.csv").write_text(f"feature,decision,run\n{text}\n")
        page.set_input_files("#upload", tmp_path / "saved.csv")
        page.get_by_text(answer).wait_for()


def test_every_way_to_zoom_keeps_the_place_under_the_pointer(opened, town):
    page = opened(town.folder, PHONE)

    def factor(action):
        page.click("#whole")
        zoom = page.evaluate("view.zoom")
        action(*on_screen(page, 150, 250))
        return page.evaluate("view.zoom") / zoom

    def wheel(x, y, steps):
        for distance in steps:
            page.dispatch_event("#map", "wheel", {"deltaY": distance, "clientX": x, "clientY": y})
        assert on_screen(page, 150, 250) == pytest.approx((x, y), abs=2)

    def pinch(x, y):
        touch = page.context.new_cdp_session(page)
        for kind, apart in [("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", 0)]:
            points = [{"x": x + side * apart, "y": y, "id": side + 1} for side in (-1, 1) if apart]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        assert on_screen(page, 150, 250) == pytest.approx((x, y), abs=2)

    assert factor(lambda x, y: wheel(x, y, [-10] * 10)) == pytest.approx(factor(lambda x, y: wheel(x, y, [-100])))
    assert factor(pinch) == pytest.approx(2)
    assert factor(lambda *_: page.click("#zoom-in")) == pytest.approx(1.5)
    assert factor(lambda *_: page.keyboard.press("-")) == pytest.approx(1 / 1.5)
    bar = page.evaluate("scaleBar(2)")
    assert bar["label"] == "50 m" and bar["width"] == pytest.approx(100, abs=0.1)


def test_print_has_every_feature_and_undistorted_maps_but_no_folder(opened, refined):
    page = opened(refined.folder, PHONE)
    page.keyboard.press("n")
    page.keyboard.press("r")
    sheets = list(pypdfium2.PdfDocument(page.pdf(format="A4")))
    text = "\n".join(sheet.get_textpage().get_text_range() for sheet in sheets)
    rows = re.findall(r"^\d+ (\d+) No\. \1 ", text, re.MULTILINE)
    assert sorted(map(int, rows)) == list(range(1, len(refined.refined) + 1))
    assert "rejected" in text and "The run worked" in text and "max_shift" in text and "streams.tif" in text
    maps = [each for sheet in sheets for each in sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
    assert len(maps) == 2
    for each in maps:
        left, bottom, right, top = each.get_bounds()
        assert (right - left) / (top - bottom) == pytest.approx(np.divide(*each.get_px_size()), rel=0.01)
    assert str(refined.folder.parent) not in (refined.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("columns", [8, 25])
def test_print_cuts_no_figure_of_any_table(opened, town, columns, tmp_path):
    figures = 100_005_289 + 1000 * np.arange(2 * columns).reshape(2, -1)
    names = [f"unobserved_{number}_km2" for number in range(columns)]
    rows = [{"zone": "Llanfair" * 12} | dict(zip(names, row.tolist())) for row in figures]
    write_page(tmp_path / "report.html", "Title", town.run, {"steps": 5289}, [Section("Areas", rows=rows)])
    words = printed(opened(tmp_path)).split()
    assert all(words.count(f"{figure:,}") == 1 for figure in [5289, *figures.flat])


def test_twenty_thousand_features_take_few_elements_and_few_drawing_calls(opened, town, tmp_path):
    html = (town.folder / "report.html").read_text("utf-8")
    text = re.search(r'id="data">(.*?)</script>', html)[1]
    data = json.loads(text)
    count = 20_000
    corners = 300 * np.column_stack(np.divmod(np.arange(count), 140))
    xy = corners[:, None] + [[0, 0], [200, 0], [200, 200], [0, 200], [0, 0]]
    steps = np.diff(xy.reshape(-1, 2), axis=0, prepend=0).ravel().tolist()
    squares = {"features": list(range(count)), "counts": [5] * count, "steps": steps}
    data["shapes"] = dict.fromkeys(data["shapes"], squares)
    data["features"] = {name: values[:1] * count for name, values in data["features"].items()}
    data["features"]["number"] = list(range(1, count + 1))
    data |= {"total": count, "fields": [["name", [f"House {i + 1}" for i in range(count)]]]}
    (tmp_path / "report.html").write_text(html.replace(text, json.dumps(data)), "utf-8")
    page = opened(tmp_path)
    page.evaluate("byId('list').scrollTop = 1e9")
    page.get_by_text("House 20000").click()
    assert chosen(page) == count and page.locator("#rows button").count() < 20
    calls = "zoom => { let n = 0; canvas.getContext('2d').stroke = () => n++; view.zoom = zoom; draw(); return n }"
    assert 200 < page.evaluate(calls, 0.02) < 300 and page.evaluate(calls, 4) < 25


def test_data_that_is_written_in_pieces_is_the_same_and_cannot_end_its_script(monkeypatch):
    monkeypatch.setattr(render, "NUMBERS_AT_ONCE", 3)
    data = {"</script>": {"steps": np.arange(-3, 5), "none": np.arange(0), "empty": {}}, "names": ["<!-- 'a' & b"]}
    text = "".join(render.json_pieces(data))
    assert "<" not in text and json.loads(text) == json.loads(json.dumps(data, default=np.ndarray.tolist))


def test_a_large_image_is_sharp_where_review_is_needed_and_coarse_elsewhere(tmp_path, monkeypatch):
    for name, value in {"PICTURE_PX": 64, "MOST_PICTURES": 8, "MARGIN_PX": 8, "OVERVIEW_PX": 100}.items():
        monkeypatch.setattr(backdrop, name, value)
    run = made_run(tmp_path / "run", layer(STREETS), max_shift=130)
    assert run.summary["chosen"]["pixel_size"] > 2
    saved = backdrop.Backdrop.of_page(run.folder / "report.html")
    assert saved.grid.transform.a == 1 and len(saved.pictures) == 9
    overview, close_up = (Image.open(urlopen(picture["url"])) for picture in saved.pictures[:2])
    left, top, right, _ = saved.pictures[0]["box"]
    place = np.subtract(saved.pictures[1]["box"], [left, top] * 2) * overview.width / (right - left)
    coarse = overview.resize((8, 8), box=tuple(place)), close_up.resize((8, 8))
    assert np.abs(np.subtract(*coarse, dtype=float)).mean() < 0.4 * np.std(coarse[1])
    first = run.stations[run.stations["feature"] == run.refined["review_rank"].argmin() + 1]
    sharp = shapely.union_all([shapely.box(*picture["box"]) for picture in saved.pictures[1:]])
    assert shapely.intersects_xy(sharp, saved.grid.to_pixels(shapely.get_coordinates(shapes(first)), None)).all()
