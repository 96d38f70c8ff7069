"""Exposure on drawn extents, against overlays that share no code with it."""

from dataclasses import replace
from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio.features
import shapely
from affine import Affine
from common import CRS, PLACE, raster
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod
from scipy import ndimage

from plumbmap import InputError
from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import selection
from plumbmap.notices import collecting
from plumbmap.products.areas import Zones
from plumbmap.products.exposure import rasters
from plumbmap.products.exposure.assets import Assets
from plumbmap.products.exposure.ground import Ground
from plumbmap.scenes.images import open_scene

SIDE = 60
FIGURES = ["minimum", "best", "maximum", "unobserved", "total"]
CODES = {"minimum": [3], "best": [2, 3], "maximum": [1, 2, 3]}
KM = 0.01 / 0.9996
"""The true length of a pixel, this close to the central meridian."""


class Drawn:
    """An extent in a store of small tiles."""

    def __init__(self, folder, extent, place=PLACE, crs=CRS, area=None):
        noise = np.random.default_rng(0).random((1, *extent.shape))
        self.scene = replace(open_scene((noise, place, crs)), area=area)
        self.extent = np.where(self.scene.inside(self.scene.grid.window), extent, 255).astype(np.uint8)
        self.place, self.crs = place, crs
        self.store = TileStore(folder, self.scene.grid, {"extent": 1}, 32)
        self.store.missing()
        self._polygons = cache(self._trace)
        for window in self.store.windows:
            self.store.write(window, {"extent": window.cut(self.extent[None], self.scene.grid.window)})

    def frame(self, shapes, **columns):
        """Shapes given in pixels, on the map."""
        shapes = [shapely.from_wkt(shape) if isinstance(shape, str) else shape for shape in shapes]
        placed = gpd.GeoSeries(shapes, crs=self.crs).affine_transform(self.place.to_shapely())
        return gpd.GeoDataFrame(columns, geometry=placed)

    def exposure(self, *assets, zones=None, landmarks=(), **options):
        ground = Ground(self.scene, Zones.open(zones, None, self.scene))
        return Assets.open(assets, landmarks, ground, **options).exposure(self.store)

    def figures(self, *assets, **options):
        return pd.DataFrame(self.exposure(*assets, **options).rows)[FIGURES].to_numpy()

    def polygons(self, codes):
        return self._polygons(tuple(codes))

    def _trace(self, codes):
        mask = np.isin(self.extent, codes)
        found = rasterio.features.shapes(mask.astype(np.uint8), mask, transform=self.place)
        return shapely.union_all([shapely.geometry.shape(shape) for shape, _ in found])


def patchy(seed):
    rng = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 2)
    return np.array([255, 4, 0, 1, 2, 3, 5])[np.digitize(smooth, np.quantile(smooth, [0.04, 0.1, 0.6, 0.7, 0.8, 0.97]))]


def striped():
    """By column: possible from 20, likely from 25, sure from 30, a lake from 40, dry from 45, excluded from 50."""
    return np.tile(np.repeat([0, 1, 2, 3, 4, 0, 5], [20, 5, 5, 10, 5, 5, 10]), (SIDE, 1))


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    return Drawn(tmp_path_factory.mktemp("stripes"), striped())


def halves(drawn):
    """Two zones with a slanting border, which reach past the scene."""
    west = "POLYGON ((-9 -9, 22.3 -9, 37.9 69, -9 69, -9 -9))"
    east = "POLYGON ((22.3 -9, 69 -9, 69 69, 37.9 69, 22.3 -9))"
    return drawn.frame([west, east], name=["west", "east"])


def scattered(drawn, seed):
    rng = np.random.default_rng(seed)
    middles = rng.uniform(-15, SIDE + 15, (150, 2))
    points = shapely.points(middles)
    blobs = shapely.buffer(points, rng.choice([0.2, 0.7, 2, 9], len(points)), quad_segs=2)
    blobs[:20] = shapely.difference(blobs[:20], shapely.buffer(points[:20], 0.15))
    blobs[20:30] = shapely.union(blobs[20:30], blobs[30:40])
    blobs[40:50] = shapely.reverse(blobs[40:50])
    roads = shapely.linestrings(middles[:30, None] + rng.normal(0, 9, (30, 5, 2)).cumsum(1))
    return drawn.frame(points), drawn.frame(blobs), drawn.frame(roads)


def overlay_of_counts(frame, drawn, zone=None):
    if zone is not None:
        frame = frame[frame.centroid.within(zone)]
    wet = {name: frame.intersects(drawn.polygons(codes)) for name, codes in CODES.items()}
    dry = frame.within(drawn.polygons([0, 4]))
    return [*(one.sum() for one in wet.values()), (~wet["maximum"] & ~dry).sum(), len(frame)]


def overlay_of_lines(frame, drawn, zone=None):
    def km(lines):
        return sum(map(Geod(ellps="WGS84").geometry_length, lines[~lines.is_empty].to_crs(4326))) / 1000

    lines = frame.segmentize(frame.length.max() / 200).geometry
    lines = lines if zone is None else lines.intersection(zone)
    wet = [km(lines.intersection(drawn.polygons(codes))) for codes in CODES.values()]
    return [*wet, km(lines.difference(drawn.polygons([0, 1, 2, 3, 4]))), km(lines)]


GRIDS = [
    ((PLACE, CRS), 4326, 4326),
    ((PLACE @ Affine.rotation(25) @ Affine.scale(1, -2), CRS), 2264, 3857),
    ((Affine(2e-4, 0, -80.5, 0, -2e-4, 35.6), "EPSG:4326"), 3857, 32617),
]


@pytest.mark.parametrize(("grid", "crs", "zones_crs"), GRIDS)
@settings(max_examples=2)
@given(seed=st.integers(0, 999))
@pytest.mark.filterwarnings("ignore:Geometry is in a geographic CRS")
def test_exposure_agrees_with_a_plain_overlay(tmp_path_factory, seed, grid, crs, zones_crs):
    drawn = Drawn(tmp_path_factory.mktemp("patchy"), patchy(seed), *grid)
    zones = halves(drawn)
    points, blobs, roads = scattered(drawn, seed)
    expected = [
        overlay(frame, drawn, zone)
        for frame, overlay in ((points, overlay_of_counts), (blobs, overlay_of_counts), (roads, overlay_of_lines))
        for zone in (None, *zones.geometry)
    ]
    found = drawn.figures(*(one.to_crs(crs) for one in (points, blobs, roads)), zones=zones.to_crs(zones_crs))
    assert found == pytest.approx(np.array(expected), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("place", "crs", "side"),
    [
        (PLACE @ Affine.translation(-4.3, 7.1) @ Affine.scale(9.3), CRS, 8),
        (PLACE @ Affine.translation(21.3, 33.3) @ Affine.scale(0.7, -0.7), CRS, 16),
        (Affine(1 / 1200, 0, -80.559, 0, -1 / 1200, 35.694), "EPSG:4326", 12),
        (PLACE @ Affine.translation(-20, -20) @ Affine.scale(100), CRS, 1),
    ],
)
def test_counts_are_conserved_on_any_grid(tmp_path, monkeypatch, place, crs, side):
    monkeypatch.setattr(rasters, "TILE_CELLS", 7)
    drawn = Drawn(tmp_path / "tiles", patchy(1))
    people = np.random.default_rng(0).exponential(9, (side, side)).astype(np.float32)
    people[1::3, ::2] = -200
    path = raster(tmp_path / "people.tif", people, crs=crs, transform=place, nodata=-200)
    row, col = np.nonzero(people > 0)
    cells = gpd.GeoSeries(shapely.box(col, row, col + 1, row + 1), crs=crs).affine_transform(place.to_shapely())
    cells = cells.to_crs(CRS)
    zones = drawn.frame([shapely.box(-900, -900, 27, 900), shapely.box(27, -900, 900, 900)])

    def overlay(shape):
        return (people[row, col] * cells.intersection(shape).area / cells.area).sum()

    def expected(zone):
        wet = [overlay(drawn.polygons(codes) & zone) for codes in CODES.values()]
        return [*wet, overlay(zone - drawn.polygons([0, 1, 2, 3, 4])), overlay(zone)]

    total, west, east = drawn.figures(path, zones=zones)
    assert [west, east] == pytest.approx(np.array([expected(zone) for zone in zones.geometry]), rel=1e-3, abs=1e-3)
    assert total == pytest.approx(west + east, abs=1e-3) and total[2] > 0
    assert total[4] == pytest.approx(people[row, col].sum(), rel=1e-5)
    assert drawn.figures(path)[0] == pytest.approx(expected(drawn.polygons(range(256))), rel=1e-3, abs=1e-3)


def test_a_raster_of_the_world_is_read_only_under_a_scene_across_180_degrees(tmp_path, monkeypatch):
    drawn = Drawn(tmp_path / "tiles", striped(), Affine(0.01, 0, 179.65, 0, -0.01, -17), "EPSG:4326")
    world = (np.ones((1800, 3600), np.uint8), Affine(0.1, 0, -180, 0, -0.1, 90), "EPSG:4326")
    windows, read = [], rasters.CountRaster._read
    monkeypatch.setattr(rasters.CountRaster, "_read", lambda self, window: windows.append(window) or read(self, window))
    assert drawn.figures(world)[0] == pytest.approx([6, 9, 12, 6, 36])
    assert sum(window.height * window.width for window in windows) < 200
    points = gpd.GeoSeries(shapely.points([179.97, -179.97, 0], [-17.1] * 3), crs=4326)
    road = gpd.GeoSeries([shapely.LineString([(179.95, -17.1), (-179.95, -17.1)])], crs=4326)
    counted, measured = drawn.figures(points, road)
    assert list(counted) == [2, 2, 2, 1, 3] and measured == pytest.approx([10.64, 10.64, 10.64, 0, 10.64], abs=0.01)


def test_a_building_counts_once_by_its_wettest_part_and_is_dry_only_if_all_was_seen(stripes):
    spans = {
        (5, 6): 0,
        (19, 20): 0,
        (19.5, 20.1): 1,
        (10, 26): 2,
        (39.9, 55): 3,
        (41, 42): 0,
        (49, 50.1): 5,
        (-1, 1): 5,
    }
    buildings = stripes.frame([shapely.box(left, 5, right, 6) for left, right in spans])
    exposure = stripes.exposure(buildings, zones=halves(stripes))
    assert list(exposure.layers[0].states) == list(spans.values())
    total, west, east = ([row[name] for name in FIGURES] for row in exposure.rows)
    assert (total, west, east) == ([1, 2, 3, 2, 8], [0, 1, 2, 1, 5], [1, 1, 1, 1, 3])
    affected = exposure.affected["assets"].frame
    assert list(affected.flood_state) == ["sure", "likely", "possible"] and list(affected.flood_feature) == [5, 4, 3]
    assert list(affected.flood_zone) == ["east", "west", "west"]
    assert list(affected.flood_m2) == pytest.approx([10, 100, 0], rel=1e-3)


def test_what_lies_on_a_border_between_zones_is_counted_once(stripes):
    zones = stripes.frame([shapely.box(0, 0, 60, 30), shapely.box(0, 30, 60, 60)])
    for shape in ("POINT (33.5 30)", "LINESTRING (31 30, 35 30)"):
        total, north, south = stripes.figures(stripes.frame([shape]), zones=zones)
        assert total[0] > 0 and north + south == pytest.approx(total)


def test_roads_are_cut_into_ranked_stretches_that_keep_their_fields(stripes):
    shapes = ["LINESTRING (0 5, 22 5)", "LINESTRING Z (0 9 1, 33 9 1, 33 12 1, 70 12 1)", "LINESTRING (31 20, 31 22)"]
    roads = stripes.frame(shapes, name=["Low Lane", None, "Short"], REF=["", "A 7", "B1"], flood_rank=[7, 8, 9])
    exposure = stripes.exposure(roads.to_crs(4326))
    affected = exposure.affected["assets"].frame
    assert list(affected.flood_rank_2) == [1, 1, 1, 2, 3] and list(affected.flood_rank) == [8, 8, 8, 9, 7]
    assert list(affected.flood_state) == ["possible", "likely", "sure", "sure", "possible"]
    assert list(affected.flood_m) == pytest.approx([50, 50, 130, 20, 20], rel=1e-3)
    assert affected.crs == 4326 and list(affected.to_crs(CRS).length) == pytest.approx([50, 50, 130, 20, 20])
    (layer,) = exposure.layers
    assert list(layer.labels) == ["Low Lane", "A 7", "Short"] and list(layer.ranks) == [3, 1, 2]
    assert layer.stretches.shapes[3].equals_exact(shapely.from_wkt("LINESTRING (30 9, 33 9, 33 12, 40 12)"), 1e-6)


def test_houses_that_stand_together_come_before_a_lone_one(stripes):
    houses = stripes.frame(["POINT (35 58)", "POINT (26 2)", "POINT (35 2)", "POINT (36 3)", "POINT (21 3)"])
    affected = stripes.exposure(houses).affected["assets"].frame
    assert list(affected.flood_feature) == [3, 4, 1, 2, 5] and list(affected.flood_nearby) == [2, 2, 0, 2, 3]


def test_mixed_invalid_and_missing_shapes(stripes):
    shapes = [
        "POLYGON ((31 1, 35 5, 35 1, 31 5, 31 1))",
        "POLYGON ((26 1, 28 1, 26 1, 26 1))",
        "MULTIPOLYGON (((31 9, 34 9, 34 12, 31 9)), ((31 9, 35 9, 35 13, 31 9)))",
        "MULTIPOLYGON (((1 1, 2 1, 2 2, 1 1)), ((9000 1, 9001 1, 9001 2, 9000 1)))",
        "GEOMETRYCOLLECTION (POINT (21.5 5), POLYGON ((1 1, 2 1, 2 2, 1 1)))",
        "MULTIPOINT (1 1, 21.5 1, 22.5 1)",
        "MULTILINESTRING ((31 20, 31 24), (2 20, 2 26))",
        "LINESTRING (33 33, 33 33)",
        "POLYGON EMPTY",
        None,
    ]
    with collecting() as warnings:
        exposure = stripes.exposure(stripes.frame(shapes))
    counted, measured = exposure.rows
    assert [counted[name] for name in ["unit", *FIGURES]] == ["count", 2, 3, 5, 3, 8]
    assert measured["unit"] == "km" and [measured["best"], measured["total"]] == pytest.approx([4 * KM, 10 * KM], 1e-3)
    assert list(exposure.affected) == ["assets_points", "assets_lines", "assets_polygons"]
    assert all(shapely.is_valid(layer.shapes).all() for layer in exposure.layers)
    assert any("no geometry (2)" in text for text in warnings)


@pytest.mark.parametrize("shapes", [[], [None], ["POINT (5000 5000)"]])
def test_a_layer_with_nothing_on_the_scene_is_unobserved_and_says_so(stripes, shapes):
    with collecting() as warnings:
        assert list(stripes.figures(stripes.frame(shapes))[0]) == [0, 0, 0, len(shapes), len(shapes)]
    assert any("no feature inside" in text for text in warnings)


def test_only_the_area_is_counted_and_its_part_beyond_the_scene_is_unobserved(tmp_path):
    drawn = Drawn(tmp_path, striped(), area=shapely.Polygon([(0, 0), (35, 0), (35, 400), (10, 400), (10, 9), (0, 9)]))
    points = drawn.frame(["POINT (5 5)", "POINT (5 30)", "POINT (33 30)", "POINT (38 30)", "POINT (20 390)", None])
    houses = drawn.frame([shapely.box(9, 30, 11, 31), shapely.box(2, 30, 4, 31), shapely.box(34, 300, 36, 301)])
    roads = drawn.frame(
        ["LINESTRING (32.5 -50, 32.5 900)", "LINESTRING (0 30.5, 60 30.5)", "LINESTRING (0 350, 60 350)"]
    )
    people = (np.ones((100, 20)), PLACE @ Affine.translation(-20, -20) @ Affine.scale(5), CRS)
    zones = drawn.frame([shapely.box(-99, 50, 99, 100)])
    found = drawn.figures(points, houses, roads, people, zones=zones)
    assert found[::2] == pytest.approx(
        np.array([[1, 1, 1, 1, 3], [0, 0, 0, 1, 2], np.multiply([65, 70, 75, 365, 450], KM), [12, 24, 36, 340, 403.6]]),
        rel=1e-3,
    )
    assert found[[5, 7]] == pytest.approx(
        np.array([np.multiply([10, 10, 10, 40, 50], KM), [2, 4, 6, 40, 50]]), rel=1e-3
    )


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "fgb", "parquet"])
def test_a_large_layer_is_read_in_part_with_the_same_result(tmp_path, stripes, monkeypatch, suffix):
    rng = np.random.default_rng(0)
    xy = np.concatenate([rng.uniform(0, SIDE, (20, 2)), rng.uniform(-4000, 4000, (300, 2))])
    zones = stripes.frame([shapely.box(-900, -900, 30, 900)])
    for name, shapes in {"wells": shapely.points(xy), "roads": shapely.linestrings(np.stack([xy, xy + 7], 1))}.items():
        frame = stripes.frame(shapes, name=[f"é{i}" for i in range(len(xy))]).to_crs(4326)
        path = tmp_path / f"{name}.{suffix}"
        if suffix == "parquet":
            frame.to_parquet(path, write_covering_bbox=name == "wells")
        else:
            frame.to_file(path)
        whole = stripes.exposure(path, zones=zones)
        with monkeypatch.context() as patch:
            patch.setattr(selection, "BATCH", 50)
            patch.setattr(selection, "read_vectors", None)
            in_part = stripes.exposure(path, zones=zones)
            far_away = Drawn(tmp_path / name, striped(), PLACE @ Affine.translation(9000, 0)).figures(path)
        assert in_part.rows == whole.rows and whole.rows[1]["unobserved"] > 0
        assert far_away[0, 3] == pytest.approx(whole.rows[0]["total"])
        assert in_part.affected[name].frame.astype(str).equals(whole.affected[name].frame.astype(str))


@pytest.mark.parametrize("cut", ["a.gpkg", "a.shp", "a.dbf", "a.fgb"])
def test_a_large_layer_that_is_cut_short_is_refused(tmp_path, stripes, monkeypatch, cut):
    monkeypatch.setattr(selection, "BATCH", 50)
    path = tmp_path / cut.replace("dbf", "shp")
    stripes.frame(shapely.points(np.arange(3000), 5), number=range(3000)).to_file(path)
    (tmp_path / cut).write_bytes((tmp_path / cut).read_bytes()[:-9000])
    with pytest.raises(InputError, match=r"whole|cut short"):
        stripes.exposure(path)


def refined_file(folder, drawn, shapes, half_width):
    folder.mkdir()
    frame = drawn.frame(shapes).to_crs(4326)
    frame.to_file(folder / "refined.gpkg", layer="refined")
    outlines = [shape.boundary if shape.area else shape for shape in shapely.from_wkt(shapes)]
    drawn.frame(shapely.buffer(outlines, half_width)).to_crs(4326).to_file(folder / "refined.gpkg", layer="band")
    return folder


@pytest.mark.parametrize(
    ("x", "state"),
    [
        (15, "dry"),
        (18.5, "possible"),
        (26, "possible"),
        (27.5, "likely"),
        (35, "sure"),
        (39, "possible"),
        (49, "unseen"),
    ],
)
def test_a_refined_road_is_in_an_extent_only_if_its_band_is(tmp_path, stripes, x, state):
    run = refined_file(tmp_path / "run", stripes, [f"LINESTRING ({x} 10, {x} 50)"], 2)
    shares = {"dry": [0, 0, 0, 0], "possible": [0, 0, 1, 0], "likely": [0, 1, 1, 0], "sure": [1, 1, 1, 0]}
    expected = np.multiply([*shares.get(state, [0, 0, 0, 1]), 1], 40 * KM)
    assert stripes.figures(run)[0] == pytest.approx(expected, rel=1e-3)


def test_a_band_costs_nothing_where_a_road_crosses_the_water_and_counts_for_buildings(tmp_path, stripes):
    road = refined_file(tmp_path / "road", stripes, ["LINESTRING (5 30, 47 30)"], 3) / "refined.gpkg"
    assert stripes.figures(road)[0] == pytest.approx(np.multiply([10, 15, 20, 0, 42], KM), rel=1e-3)
    spans = {(10, 12): 0, (17, 19): 1, (32.5, 33): 3, (39.5, 44): 1, (36, 44): 3, (2, 48): 3, (27.5, 29): 2}
    houses = refined_file(tmp_path / "houses", stripes, [shapely.box(a, 9, b, 19).wkt for a, b in spans], 2)
    exposure = stripes.exposure(houses)
    assert list(exposure.layers[0].states) == list(spans.values()) and exposure.rows[0]["layer"] == "houses"


def test_layers_get_different_names_and_landmarks_are_not_counted(tmp_path, stripes):
    clinics = stripes.frame(["POINT (33 3)"], name=["Mercy"], code=["M1"])
    for folder in "ab":
        (tmp_path / folder).mkdir()
        clinics.to_file(tmp_path / folder / "gpkg clinics.shp")
    pyogrio.write_dataframe(clinics, tmp_path / "all.gpkg", layer="Écoles")
    assets = [tmp_path / "a/gpkg clinics.shp", tmp_path / "b/gpkg clinics.shp", f"{tmp_path}/all.gpkg::Écoles"]
    exposure = stripes.exposure(*assets, landmarks=[clinics.drop(columns="code")], label_field="CODE")
    assert [row["layer"] for row in exposure.rows] == ["gpkg clinics", "gpkg clinics_2", "Écoles"]
    assert list(exposure.affected) == ["assets_gpkg_clinics", "assets_gpkg_clinics_2", "Écoles"]
    assert [(one.labels[0], one.counted, one.states[0]) for one in exposure.layers[2:]] == [
        ("M1", True, 3),
        ("Mercy", False, 0),
    ]


def test_wrong_assets_are_refused_when_they_are_opened(tmp_path, stripes):
    point = stripes.frame(["POINT (1 1)"], name=["a"])
    ones = np.ones((9, 9), np.float32)
    for assets, options, message in [
        ([point.set_crs(None, allow_override=True)], {}, "has no CRS"),
        ([point.set_crs(4326, allow_override=True)], {}, "claims degrees"),
        ([point], {"names": ["a", "b"]}, "2 names for 1"),
        ([point], {"label_field": "nme"}, "Their fields are: name"),
        ([tmp_path / "none.gpkg"], {}, "does not exist"),
        ([(np.stack([ones, ones]), PLACE, CRS)], {}, "2 bands"),
        ([ones], {}, "real CRS"),
        (["clinics.csv"], {}, "is a table"),
        (["https://example.org/roads.gpkg?sig=1"], {}, "^roads.gpkg is at an address"),
        ([], {"landmarks": [raster(tmp_path / "a.tif", ones)]}, "not a vector file"),
    ]:
        with pytest.raises(InputError, match=message):
            stripes.exposure(*assets, **options)
