"""What a field team finds on the printed maps and on a phone."""

import io
import itertools
from dataclasses import replace
from datetime import datetime
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pypdfium2
import pytest
import shapely
from affine import Affine
from common import CRS, PLACE
from PIL import Image
from scipy import ndimage

from plumbmap.codes import DRY, LIKELY, NODATA, POSSIBLE, SURE
from plumbmap.geometry.area import Area
from plumbmap.grid import Grid, apply
from plumbmap.io.tile_store import TileStore
from plumbmap.products.areas import Zones
from plumbmap.products.exposure.layers import AssetLayer, Stretches
from plumbmap.products.overview import Overview
from plumbmap.report import palette
from plumbmap.report.sheets import inks, kmz, printing, zone_sheets
from plumbmap.report.sheets.content import COLUMNS, LIMITS, Sheet
from plumbmap.report.sheets.fonts import Fonts, Lettering
from plumbmap.report.sheets.page import DPI, HEIGHT_MM, MM_PER_INCH, Picture, Writing
from plumbmap.report.sheets.saving import save

FONTS = Fonts((), frozenset())
KML = {"": "http://www.opengis.net/kml/2.2"}
MARKUP = "<img src=x> & $[name] ]]>"
GRIDS = {
    "turned": (CRS, PLACE @ Affine.scale(10) @ Affine.rotation(25)),
    "south up": (CRS, PLACE @ Affine.scale(10, -10)),
    "polar": ("EPSG:3413", Affine(200, 0, 1e6, 0, -200, -1e6)),
    "round a pole": ("EPSG:3413", Affine(200, 0, -16_100, 0, -200, 12_100)),
    "across 180": ("EPSG:32660", Affine(10, 0, 818_800, 0, -10, -1_880_000)),
    "degrees past 180": ("EPSG:4326", Affine(1e-4, 0, 179.992, 0, -1e-4, -17)),
}


def ponds():
    """A square of each extent, and a corner without data."""
    extent = np.zeros((120, 160), np.uint8)
    extent[10:30, 20:40] = SURE
    extent[50:70, 70:90] = LIKELY
    extent[90:110, 120:140] = POSSIBLE
    extent[100:, :20] = NODATA
    return extent


def scene(extent, folder, crs=CRS, transform=PLACE, zones=None, **more):
    """A sheet and its store. Every zone but the last is affected."""
    grid = Grid(crs, transform, extent.shape)
    store = TileStore(folder / "tiles", grid, dict.fromkeys(("backdrop", "extent", "confidence"), 1), 1000)
    for window in store.missing():
        flat = np.full((1, *window.shape), 95, np.uint8)
        store.write(window, {"backdrop": flat, "extent": window.cut(extent, grid.window)[None], "confidence": flat})
    zones = zones or {}
    wet = [len(zones) + 1, *range(len(zones))[::-1]]
    areas = [{"zone": name} | {f"{c}_km2": float(km2) for c in COLUMNS} for name, km2 in zip(["total", *zones], wet)]
    outlines = Zones(list(zones), Area(np.array(list(zones.values()), object)), np.zeros(len(zones)))
    overview = Overview.read(store, grid.window)
    return Sheet("Title", "Flood", datetime(2024, 5, 31, 17, 20), areas, [], LIMITS, overview, outlines, **more), store


def layer(kind, shapes, labels=None, states=None, **more):
    count = len(shapes)
    states = np.array([DRY] * count if states is None else states)
    labels = np.array(labels or [""] * count, object)
    ranks = np.where(states > DRY, np.arange(count) + 1, 0)
    zones = np.full(count, "", object)
    fields = more.pop("fields", pd.DataFrame(index=range(count)))
    return AssetLayer(f"{kind}s", kind, np.array(shapes, object), labels, fields, states, ranks, zones, **more)


def flooded_road(name=""):
    stretch = Stretches(np.array([shapely.LineString([(20, 20), (40, 20)])]), *np.array([[SURE], [0], [20], [1]]))
    return layer("line", [shapely.LineString([(-9, 20), (170, 20)])], [name], [SURE], stretches=stretch)


def field_map(sheet, warnings=()):
    return printing.laid_out(sheet, warnings, FONTS, [printing.FIELD_MAP])[0][0]


def written(page):
    return [mark for mark in page.marks if isinstance(mark, Writing)]


def pictures(page):
    return [mark for mark in page.marks if isinstance(mark, Picture)]


def outline_of(writing):
    """Around the letters, on the page."""
    size = writing.lettering.height
    box = shapely.box(0, -0.22 * size, FONTS.width(writing.text, writing.lettering), 0.78 * size)
    placing = Affine.translation(writing.x, writing.y) @ Affine.rotation(writing.angle)
    return shapely.transform(box, lambda xy: apply(placing, xy))


def assert_no_text_collides(page):
    texts = written(page)
    outlines = np.array([outline_of(text) for text in texts])
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    assert not [(texts[i].text, texts[j].text) for i, j in zip(first, second) if i < j]
    assert shapely.contains(shapely.box(7, 6, 290, 203), outlines).all()
    for picture in pictures(page):
        assert not shapely.overlaps(picture.clip.polygon, outlines).any()


def colours_at(page, pixels, folder):
    """At places of the scene, in the PNG and in the PDF."""
    save([page], folder / "map", "Title")
    x, y = apply(pictures(page)[0].to_page, np.array(pixels, float)).T
    rows, cols = (np.array([HEIGHT_MM - y, x]) * DPI / MM_PER_INCH).astype(int)
    with pypdfium2.PdfDocument(folder / "map.pdf") as pdf:
        images = [Image.open(folder / "map.png"), pdf[0].render(scale=DPI / 72).to_pil()]
    return [np.asarray(image.convert("RGB"), int)[rows, cols] for image in images]


def thinned(extent, tile=256):
    grid = Grid(CRS, PLACE, extent.shape)
    overview = Overview.blank(grid, side_px=100)
    for window in grid.tiles(tile):
        part = window.cut(extent, grid.window)
        overview.paste(window, part, part, np.where(part > 0, 77, 99))
    return overview


def test_a_channel_one_pixel_wide_stays_unbroken_in_a_thinned_scene():
    extent = np.zeros((700, 700), np.uint8)
    rows = np.arange(0, 700, 0.25)
    extent[rows.astype(int), (350 + 120 * np.sin(rows / 90)).astype(int)] = LIKELY
    extent[:, 3] = SURE
    overview = thinned(extent)
    assert ndimage.label(overview.extent, np.ones((3, 3)))[1] == 2
    assert (overview.extent[:, 0] == SURE).all() and (overview.extent == LIKELY).any(1).all()
    assert np.array_equal(overview.confidence == 77, overview.extent > 0)
    assert (overview.with_wider_channels().extent[:, :2] == SURE).all()


@pytest.mark.parametrize(("share", "grain_px"), [(0.02, 1), (0.15, 1), (0.45, 1), (0.05, 4), (0.4, 70)])
def test_speckle_and_lakes_keep_their_share_of_a_thinned_scene(share, grain_px):
    wet = np.random.default_rng(0).random((700 // grain_px,) * 2) < share
    extent = wet.repeat(grain_px, 0).repeat(grain_px, 1).astype(np.uint8)
    assert thinned(extent).extent.mean() == pytest.approx(extent.mean(), rel=0.15)


@pytest.mark.parametrize("name", ["turned", "south up"])
def test_extents_and_features_lie_where_they_are_in_pdf_and_png(name, tmp_path):
    clinics = layer("point", shapely.points([(130, 100)]), states=[POSSIBLE])
    houses = layer("polygon", [shapely.box(79, 63, 81, 65)], states=[LIKELY])
    sheet, _ = scene(ponds(), tmp_path, *GRIDS[name], layers=[flooded_road(), clinics, houses])
    page = field_map(sheet)
    (picture,) = pictures(page)
    east, north = apply(picture.to_page, apply(~sheet.grid.transform, np.array([(0, 0), (1, 1)]))).T
    assert np.diff(east) == pytest.approx(np.diff(north), rel=0.01) and np.diff(east) > 0
    expected = {(25, 14): palette.EXTENT[SURE], (75, 54): palette.EXTENT[LIKELY], (124, 94): palette.EXTENT[POSSIBLE]}
    expected |= {(30, 20): palette.AFFECTED, (80, 64): palette.AFFECTED, (130, 100): palette.MAYBE_AFFECTED}
    for colours in colours_at(page, list(expected), tmp_path):
        assert np.abs(colours - list(map(palette.rgb, expected.values()))).max() <= 6


def test_even_the_shortest_wet_stretches_show_in_pdf_and_png(tmp_path):
    starts = np.array(list(itertools.product(range(10, 150, 12), range(10, 110, 12))), float)
    shapes = shapely.linestrings(np.stack([starts, starts + 0.01], 1))
    ones = np.ones(len(starts), int)
    road = replace(flooded_road(), stretches=Stretches(shapes, SURE * ones, 0 * ones, ones, ones))
    sheet, _ = scene(ponds(), tmp_path, layers=[road])
    page = field_map(sheet)
    for colours in colours_at(page, starts, tmp_path):
        assert np.abs(colours - palette.rgb(palette.AFFECTED)).max() <= 6


def test_extents_and_grades_differ_in_grey():
    def grey(colour):
        return Image.new("RGB", (1, 1), colour).convert("L").getpixel((0, 0))

    extents = [grey(palette.EXTENT[code]) for code in (SURE, LIKELY, POSSIBLE)]
    assert np.diff([*extents, inks.GROUND_GREYS[0]]).min() >= 25
    assert grey(palette.MAYBE_AFFECTED) - grey(palette.AFFECTED) >= 80


def test_crowded_names_never_collide_and_the_largest_town_is_named(tmp_path):
    rng = np.random.default_rng(0)
    towns = [f"Town {'of the lower valley ' * (i % 4)}{i}" for i in range(400)]
    population = pd.DataFrame({"Population": [*["12"] * 398, None, "90000"]})
    places = layer("point", shapely.points(rng.random((400, 2)) * (160, 120)), towns, fields=population, counted=False)
    roads = layer("line", shapely.linestrings(rng.uniform(-20, 180, (40, 2, 2))), [f"Дорога {i}" for i in range(40)])
    zones = {f"District {i}": shapely.box(40 * i, -50, 40 * i + 40, 200) for i in range(4)}
    sheet, _ = scene(ponds(), tmp_path, zones=zones, layers=[places, roads])
    page = field_map(sheet, ["A warning " * 60])
    assert_no_text_collides(page)
    on_map = [text.text for text in written(page) if pictures(page)[0].clip.polygon.contains(outline_of(text))]
    assert len(on_map) > 40 and on_map[0].endswith("399")
    assert {"Town", "Дорога", "District"} <= {text.split()[0] for text in on_map}
    assert all(abs(text.angle) <= 90 for text in written(page))


@pytest.mark.parametrize("edition", printing.MAPS, ids=lambda edition: edition.name)
def test_a_full_panel_cuts_no_figure(edition, tmp_path):
    zones = {f"A district with a very long name {i}": shapely.box(4 * i, 0, 4 * i + 4, 120) for i in range(30)}
    figures = dict(zip(COLUMNS, (5289, 123_456_789.4, 2_123_456_789, 0.25)))
    exposure = [{"layer": "people " * 20, "unit": "count", **figures}] * 31 * 12
    layers = [
        replace(layer(kind, [shapely.buffer(shapely.Point(9, 9), 2) if kind == "polygon" else shape]), counted=counted)
        for kind, shape in (("point", shapely.Point(9, 9)), ("line", flooded_road().shapes[0]), ("polygon", None))
        for counted in (True, False) * 4
    ]
    more = {"exposure": exposure, "layers": layers, "normal_supplied": False, "area": shapely.box(5, 5, 150, 110)}
    sheet, _ = scene(ponds(), tmp_path, zones=zones, **more)
    ((page,),) = printing.laid_out(replace(sheet, title="A long title " * 30), [], FONTS, [edition])
    assert_no_text_collides(page)
    texts = [text.text for text in written(page)]
    assert {"5,289", "123,456,789", "2,123,456,789", "0.25", "Normal water: not supplied"} <= set(texts)
    assert f"{12 - texts.count('5,289')} more in exposure.csv." in texts
    assert "Image acquired 2024-05-31 17:20 UTC" in texts and sheet.processing in texts


def test_shortening_keeps_a_figure_whole_or_leaves_it_out():
    for width in np.arange(2, 45, 0.5):
        text = FONTS.shortened("Camp 5,289 of the district 1234", Lettering(), width)
        assert FONTS.width(text, Lettering()) <= max(width, 2.5)
        assert "".join(filter(str.isdigit, text)) in ("", "1234", "5289", "52891234")


@pytest.mark.parametrize("shape", [(60, 900), (900, 60)])
def test_long_thin_ground_is_cut_into_strips_that_leave_nothing_out(shape, tmp_path):
    sheet, _ = scene(np.zeros(shape, np.uint8), tmp_path)
    page = field_map(sheet)
    assert_no_text_collides(page)
    assert len(pictures(page)) >= 3
    frames = printing.Frame.strips(
        sheet.grid.window, sheet.grid, pictures(page)[0].clip._replace(width=190, height=160)
    )
    assert shapely.union_all([frame.view for frame in frames]).buffer(0.01).contains(sheet.grid.window.box)


def test_very_many_buildings_keep_the_pdf_small_and_the_water_in_view(tmp_path):
    corners = np.random.default_rng(0).random((20_000, 2)) * (160, 120)
    houses = layer("polygon", shapely.box(*corners.T, *(corners + 0.1).T))
    sheet, _ = scene(ponds(), tmp_path, layers=[houses])
    page = field_map(sheet)
    shown = np.asarray(pictures(page)[0].image.convert("RGB"))
    assert (shown == palette.rgb(inks.DETAIL)).all(-1).sum() > 15_000
    assert (shown == palette.rgb(palette.EXTENT[SURE])).all(-1).mean() == pytest.approx((ponds() == SURE).mean())
    assert sum(len(mark.path) for mark in page.marks if hasattr(mark, "path")) < 2000


def test_each_affected_zone_gets_a_sheet_of_its_own_pixels_under_a_safe_name(tmp_path, monkeypatch):
    extent = np.zeros((300, 4100), np.uint8)
    extent[101, 3001] = SURE
    zones = {"../Київ: a.b\n": shapely.box(2950, 50, 3050, 150), "Dry": shapely.box(0, 0, 99, 99)}
    exposure = [{"layer": "homes", "unit": "count", **dict.fromkeys(COLUMNS, count)} for count in (999, 777, 0)]
    sheet, store = scene(extent, tmp_path, zones=zones, exposure=exposure)
    assert not sheet.overview.extent.any()
    pages = []
    monkeypatch.setattr(zone_sheets, "save", lambda *arguments: pages.extend(arguments[0]) or save(*arguments))
    zone_sheets.print_zone_sheets(sheet, store, [], FONTS, tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.*")) == [
        f"sheet_1_Київ_a_b.{x}" for x in ("kmz", "pdf", "png")
    ]
    shown = np.asarray(pictures(pages[0])[0].image.convert("RGB"))
    assert (shown == palette.rgb(palette.EXTENT[SURE])).all(-1).sum() == 1
    texts = {text.text for text in written(pages[0])}
    assert "777" in texts and "999" not in texts
    assert len({zone_sheets.file_stem(["CON", "con", "?", "𠀀" * 300], zone).lower() for zone in range(4)}) == 4
    assert len(zone_sheets.file_stem(["𠀀" * 300], 0).encode()) < 200


def opened_kmz(sheet, store, folder, warnings=()):
    kmz.write_kmz(sheet, store, warnings, folder / "map.kmz")
    with ZipFile(folder / "map.kmz") as archive:
        assert archive.namelist()[0] == "doc.kml"
        files = {name: archive.read(name) for name in archive.namelist()}
    return ElementTree.fromstring(files["doc.kml"]), files


def degrees_of(placemark):
    return np.array([point.split(",") for point in placemark.findtext(".//coordinates", "", KML).split()], float)


@pytest.mark.parametrize("name", GRIDS)
def test_the_kmz_lays_each_pixel_where_it_belongs(name, tmp_path):
    extent = ponds()
    extent[np.arange(40, 80), np.arange(110, 150)] = SURE
    sheet, store = scene(extent, tmp_path, *GRIDS[name], layers=[flooded_road("Main")])
    document, files = opened_kmz(sheet, store, tmp_path)
    rows, cols = np.indices(extent.shape).reshape(2, -1)
    longitude, latitude = sheet.grid.from_pixels(np.column_stack([cols, rows]) + 0.5, "EPSG:4326").T
    longitude = (longitude + 180) % 360 - 180
    found = np.zeros(len(rows), int)
    overlays = document.findall(".//GroundOverlay", KML)
    assert len(overlays) == (2 if "180" in name or name == "round a pole" else 1)
    for overlay in overlays:
        north, south, east, west = (float(side.text) for side in overlay.find("LatLonBox", KML))
        assert -180 <= west < east <= 180
        image = Image.open(io.BytesIO(files[overlay.findtext(".//href", "", KML)]))
        assert image.convert("RGBA").getextrema()[3][0] == 0
        inside = (longitude >= west) & (longitude < east)
        x = (longitude[inside] - west) / (east - west) * image.width
        y = (north - latitude[inside]) / (north - south) * image.height
        found[inside] = np.asarray(image)[y.astype(int), x.astype(int)]
    assert (found != np.minimum(extent, 5).ravel()).sum() <= 3
    (road,) = document.findall(".//Placemark[name='Main']", KML)
    ends = sheet.grid.from_pixels(np.array([(20.0, 20), (40, 20)]), "EPSG:4326")
    assert degrees_of(road) % 360 == pytest.approx(ends % 360, abs=1e-6)


def test_the_kmz_keeps_text_as_text_and_says_what_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr(kmz, "MOST_FEATURES", 2)
    clinics = layer(
        "point", shapely.points([(30, 20)] * 4), ["Dry", MARKUP, "a\x00b", "Last"], [DRY, SURE, POSSIBLE, SURE]
    )
    sheet, store = scene(ponds(), tmp_path, layers=[clinics], normal_supplied=False)
    document, _ = opened_kmz(replace(sheet, title=MARKUP), store, tmp_path, [MARKUP])
    folder = document.find(".//Folder[name='Affected: points (the first 2 of 3)']", KML)
    assert [name.text for name in folder.findall("Placemark/name", KML)] == [MARKUP, "a b"]
    descriptions = " ".join(element.text or "" for element in document.findall(".//description", KML))
    assert "&lt;img" in descriptions and "<img" not in descriptions and "$[" not in descriptions
    assert "An unmarked one may be affected too." in descriptions
    assert "Normal water: not supplied" in descriptions and "Image acquired 2024-05-31" in descriptions
    assert len(document.findall(".//Placemark[name='Edge of the best estimate']", KML)) == 2


def test_a_scene_that_is_not_on_earth_has_no_kmz(tmp_path):
    sheet, store = scene(ponds(), tmp_path, None, Affine.identity())
    kmz.write_kmz(sheet, store, [], tmp_path / "map.kmz")
    assert not (tmp_path / "map.kmz").exists()
