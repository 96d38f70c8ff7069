"""The flood page, in a real browser: what it draws and says is what the run's files hold."""

import re
import shutil
from dataclasses import replace
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from browsing import DESKTOP, PHONE, browser, needs_chromium, on_screen, opened, printed
from pyproj import CRS

import plumbmap
from plumbmap import synthetic
from plumbmap.codes import DRY, EXCLUDED, LIKELY, NODATA, NORMAL, POSSIBLE, SURE
from plumbmap.grid import Grid
from plumbmap.io.tile_store import TileStore
from plumbmap.products.exposure.layers import AssetLayer, Stretches
from plumbmap.products.overview import Overview
from plumbmap.report import mapping, overlays, palette, tiles

__all__ = ["browser", "opened"]
pytestmark = needs_chromium
HOSTILE = "</script><img src=x onerror=alert(1)>"
NAMES = {
    DRY: "No flood seen",
    POSSIBLE: "Possible flood",
    LIKELY: "Likely flood",
    SURE: "Sure flood",
    NORMAL: "Normal water",
    EXCLUDED: "Excluded",
    NODATA: "Not observed",
}
LONE_PIXELS = {code: (100 + 2 * place, 70) for place, code in enumerate(NAMES)}
"""(column, row) of one pixel of each code, on ground that is otherwise dry."""


@pytest.fixture(scope="module")
def paired(valley, tmp_path_factory):
    """A real run, whose earlier scene is dry and lacks its top; and the record and sheet of its page."""
    folder = tmp_path_factory.mktemp("paired")
    scene = valley[0]
    dry = np.where(valley[1].values > 0, np.reshape([-9.5, -16], (2, 1, 1)), scene.values).astype(np.float32)
    dry[:, :20] = np.nan
    corners = [(*(scene.transform @ (left, 256)), *(scene.transform @ (left + 128, 0))) for left in (0, 128)]
    zones = gpd.GeoDataFrame(
        {"name": ["West", HOSTILE]}, geometry=shapely.box(*np.transpose(corners)), crs=synthetic.CRS
    )
    across = [[scene.transform @ (col, row) for col in (5, 250)] for row in (60, 120, 180)]
    roads = gpd.GeoDataFrame({"name": ["A", "B", "C"]}, geometry=shapely.linestrings(across), crs=synthetic.CRS)
    with patch.object(mapping, "write_map_report", wraps=mapping.write_map_report) as write:
        result = plumbmap.flood(
            scene.save(folder / "after.tif"),
            folder / "run",
            before=replace(scene, values=dry).save(folder / "before.tif"),
            zones=zones,
            assets=[roads],
            acquired="2024-05-31T17:20Z",
        )
    return result, *write.call_args.args[1:3]


@pytest.fixture
def made(paired, tmp_path):
    """Writes the page of a scene with `LONE_PIXELS` and a flood in its lower right, and gives its folder."""
    result, run, sheet = paired

    def make(grid=sheet.overview.grid, overview_px=2000, **changes):
        extent = np.zeros((1, *grid.shape), np.uint8)
        extent[0, 200:, 200:] = np.random.default_rng(0).integers(1, 4, np.subtract(grid.shape, 200))
        for code, (col, row) in LONE_PIXELS.items():
            extent[0, row, col] = code
        greys = np.random.default_rng(0).integers(100, 160, (2, *grid.shape), np.uint8)
        layers = {"extent": extent, "confidence": np.where(extent == DRY, 95, 75).astype(np.uint8), "backdrop": greys}
        layers["confidence"][0, 72, 100] = 55
        store = TileStore(tmp_path / "store", grid, {name: len(each) for name, each in layers.items()}, 1024)
        shutil.rmtree(store.folder, ignore_errors=True)
        store.write(*store.missing(), layers)
        overview = Overview.blank(grid, overview_px)
        overview.paste(grid.window, greys[0], extent[0], layers["confidence"][0])
        shutil.copy(result.folder / "map.png", tmp_path)
        mapping.write_map_report(tmp_path, run, replace(sheet, **{"overview": overview, "layers": ()} | changes), store)
        return tmp_path

    return make


@pytest.fixture
def started(opened):
    def start(folder, device=DESKTOP):
        page = opened(folder, device)
        page.evaluate("started")
        return page

    return start


def look_at(page, col, row, zoom=40):
    """Centre the map on a pixel of the scene, and give the colour drawn there once its tiles are unpacked."""
    script = """async ([x, y, zoom]) => {
        const centre = onto.transformPoint({ x: x + 0.5, y: y + 0.5 });
        go({ x: centre.x, y: centre.y, zoom });
        draw();
        await Promise.all([...held.values()].map(entry => entry.ready));
        draw();
        return [...canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data].slice(0, 3);
    }"""
    return tuple(page.evaluate(script, [int(col), int(row), zoom]))


def told(page, action=None):
    """The readout after an action; by default, after Enter on the map."""
    page.evaluate("dismiss()")
    action() if action else page.press("#map", "Enter")
    page.wait_for_selector("#readout")
    return page.inner_text("#told")


def rows(page):
    return page.locator("#rows span").all_inner_texts()


def assets():
    def layer(name, kind, shapes, labels, states, ranks, **more):
        columns = map(np.array, (states, ranks, ["West"] * len(shapes)))
        return AssetLayer(name, kind, np.array(shapes), np.array(labels, object), pd.DataFrame(), *columns, **more)

    parts = shapely.from_wkt(["LINESTRING (205 220, 215 220)", "LINESTRING (215 220, 240 220)"])
    wet = Stretches(parts, *map(np.array, ([POSSIBLE, SURE], [0, 0], [100.0, 250], [1, 1], ["East", "East"])))
    road = shapely.LineString([(10, 220), (250, 220)])
    houses = [shapely.box(30, 30, 32, 32), shapely.box(230, 240, 232, 242), shapely.box(210, 240, 212, 242)]
    return [
        layer("roads", "line", [road], ["Rue Émile"], [SURE], [1], stretches=wet),
        layer("houses", "polygon", houses, ["", HOSTILE, ""], [DRY, POSSIBLE, SURE], [0, 2, 1]),
        layer("places", "point", [shapely.Point(60, 150)], ["Hilltop"], [DRY], [0], counted=False),
    ]


def exposure(names):
    figures = {"minimum": 1_005_289, "best": 12_345_678, "maximum": 23_456_789, "unobserved": 5289, "total": 99_999_999}
    return [{"layer": name, "zone": zone, "unit": "count"} | figures for name in names for zone in ("total", "W", "E")]


def test_a_real_run_shows_its_own_extents_and_both_dates(started, paired):
    result, *_ = paired
    page = started(result.folder)
    assert page.is_hidden("#still") and not page.is_checked("#confidence")
    assert re.search(r"Image acquired 2024-05-31 17:20 UTC\s+Processed 20\d\d-", page.inner_text("header"))
    stretches = gpd.read_file(result.folder / "exposure.gpkg", layer=0)
    stretches = stretches.drop_duplicates("flood_rank").sort_values("flood_rank")
    assert len(stretches) >= 3 and page.evaluate("listed.map(titleOf)") == list(stretches["name"])
    extent = np.asarray(result.extent)
    row = 100
    col = int(np.median(np.flatnonzero(extent[row] == SURE)))
    page.uncheck("text=Zones")
    assert look_at(page, col, row) == palette.rgb(palette.EXTENT[extent[row, col]])
    page.keyboard.press("e")
    after = look_at(page, col, row)[0]
    page.keyboard.press("b")
    before = look_at(page, col, row)[0]
    assert before > after + 60
    assert look_at(page, col, 4)[0] == pytest.approx(tiles.NO_DATA_GREY, abs=3)
    page.click("text=Swipe")
    for key, grey in {"End": before, "Home": after}.items():
        page.press("#swipe", key)
        assert look_at(page, col, row)[0] == grey


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (32616, Affine(10, 0, 540_000, 0, 10, 3_950_000)),
        (32616, Affine(8, 6, 540_000, 6, -8, 3_950_000)),
        (4326, Affine(1e-4, 0, 179.995, 0, -1e-4, 60)),
    ],
    ids=["south up", "turned", "degrees across 180"],
)
def test_single_pixels_have_their_colour_name_and_place_with_north_up(started, made, crs, transform):
    grid = Grid(CRS(crs).to_wkt(), transform, (256, 300))
    page = started(made(grid))
    for code in (POSSIBLE, SURE):
        assert look_at(page, *LONE_PIXELS[code]) == palette.rgb(palette.EXTENT[code])
    text = told(page)
    assert "Sure flood, confidence 70 to 89%" in text
    latitude, longitude = map(float, re.findall(r"([\d.]+)°", text))
    true_longitude, true_latitude = grid.from_pixels(np.add(LONE_PIXELS[SURE], 0.5), "EPSG:4326")
    assert (latitude, longitude) == pytest.approx((true_latitude, abs((true_longitude + 180) % 360 - 180)), abs=2e-6)
    steps = page.evaluate("[[onto.a, onto.c], [-onto.b, -onto.d]]")
    assert np.multiply(steps, page.evaluate("data.place.pixel")) == pytest.approx(grid.centre_jacobian, abs=0.1)


def test_a_tap_names_each_class_and_confidence_is_a_layer(started, made):
    page = started(made(area=shapely.box(0, 0, 111.9, 256)), PHONE)
    names = NAMES | {NODATA: "Outside the mapped area"}
    look_at(page, 106, 66, zoom=20)
    for code, (col, row) in LONE_PIXELS.items():
        assert names[code] in told(page, lambda x=col, y=row: page.touchscreen.tap(*on_screen(page, x + 0.5, y + 0.5)))
    page.tap("#close")
    assert len(set(look_at(page, 100, 72))) == 1 and "confidence" not in page.inner_text("#legend")
    page.tap("#confidence")
    assert look_at(page, 100, 72) == palette.rgb(mapping.DOUBTFUL_DRY[0])
    assert "No flood, confidence below 70%" in page.inner_text("#legend")


def test_the_list_leads_to_what_is_affected_and_a_search_to_any_name(started, made):
    page = started(made(layers=assets()))
    assert rows(page) == ["Rue Émile", "houses, rank 1", HOSTILE]
    text = told(page, lambda: page.click("#rows >> text=Rue Émile"))
    assert "250 m sure, 100 m possible" in text and f"Zone: {HOSTILE}" in text
    assert page.evaluate("[view.x, view.y]") == [222.5, 220] and page.locator("#viewer img").count() == 0
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("chosen.set.layer.name") == "houses"
    page.keyboard.press("Escape")
    for (col, row), colour in {(210, 240): palette.AFFECTED, (230, 240): palette.MAYBE_AFFECTED}.items():
        assert look_at(page, col + 1, row + 1, zoom=8) == pytest.approx(palette.rgb(colour), abs=3)
    page.uncheck("#switches >> text=houses")
    assert look_at(page, 211, 241) != palette.rgb(palette.AFFECTED)
    page.fill("#search", "hill")
    assert "Hilltop" in told(page, lambda: page.press("#search", "Enter"))
    assert page.evaluate("[view.x, view.y]") == [60, 150]
    page.keyboard.press("Escape")
    assert look_at(page, 60, 150, zoom=2) == palette.rgb(palette.BOUNDARY)


def test_the_headline_fits_a_phone_and_prints_whole(started, made):
    names = ["population", "Landwirtschaftsflächenverzeichnis", HOSTILE]
    page = started(made(layers=assets(), exposure=exposure(names), normal_supplied=False), PHONE)
    headline = page.locator("#headline").bounding_box()
    assert headline["y"] + headline["height"] < PHONE["viewport"]["height"]
    assert page.evaluate("[document.documentElement, byId('headline')].every(e => e.scrollWidth <= e.clientWidth)")
    assert page.evaluate("innerWidth") == PHONE["viewport"]["width"]
    assert page.inner_text("#headline p").count(" to ") == 1
    assert "Normal water: not supplied" in page.inner_text("#headline")
    text = printed(page)
    assert len(re.findall(r"not\s+supplied", text)) == 4 and "250 m sure" in text
    assert [len(re.findall(rf"(?<![,\d]){figure}\b", text)) for figure in ("5,289", "99,999,999")] == [12, 9]


def test_a_large_scene_keeps_every_pixel_and_is_sharp_where_it_matters(started, made, monkeypatch):
    for name, value in {"TILE_PX": 32, "WHOLE_IMAGE_PX": 64, "MOST_CLOSE_UP_BYTES": 20_000}.items():
        monkeypatch.setattr(tiles, name, value)
    page = started(made(overview_px=40, layers=assets()))
    assert look_at(page, *LONE_PIXELS[SURE]) == palette.rgb(palette.EXTENT[SURE])
    look_at(page, 240, 230)
    assert "averaged" not in told(page)
    look_at(page, 10, 180)
    assert "averaged to 40 m" in told(page) and "coarse" not in told(page)
    assert look_at(page, 252, 252, zoom=0.1) != look_at(page, 20, 100, zoom=0.1)

    size = page.evaluate("classes.tiles.reduce((sum, tile) => sum + tile.bytes.length, 0)")
    monkeypatch.setattr(tiles, "MOST_CLASS_BYTES", size - 1)
    monkeypatch.setattr(overlays, "MOST_VERTICES", 20)
    page = started(made(overview_px=40, layers=assets()))
    look_at(page, *LONE_PIXELS[SURE])
    assert "coarse map" in told(page)
    look_at(page, 240, 230)
    assert "coarse map" not in told(page)
    assert re.search(r"no room for \d shapes of houses", page.inner_text("#tally"))
    assert "houses, rank 1" in rows(page)


def test_without_scripts_the_page_has_its_figures_and_the_printed_map(opened, flooded):
    page = opened(flooded.folder, PHONE | {"java_script_enabled": False})
    assert page.is_visible("#still img") and page.is_hidden("#viewer")
    assert "km² of water, probably" in page.inner_text("#headline")
