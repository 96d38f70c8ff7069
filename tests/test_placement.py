"""Vectors of any size and CRS on a scene."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Geod, Transformer

from plumbmap import InputError
from plumbmap.grid import Grid
from plumbmap.io.placement import densified, in_pixels, open_polygons, rounding
from plumbmap.notices import collecting
from plumbmap.products import areas
from plumbmap.settings import LabelSettings
from plumbmap.training.labels import complete_area, open_labels

SIDE = 64
BRAZIL = shapely.Polygon([(-74, -7), (-60, 5), (-51, 4), (-35, -6), (-40, -21), (-53, -34), (-58, -20)])


class Ground:
    """As much of a scene as placing vectors needs, centred on a longitude and latitude."""

    label = "scene.tif"
    area = None

    def __init__(self, crs, longitude, latitude, pixel=10):
        x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
        place = Affine(pixel, 0, x - pixel * SIDE / 2, 0, -pixel, y + pixel * SIDE / 2)
        self.grid = Grid(CRS(crs).to_wkt(), place, (SIDE, SIDE))
        self.outline = self.grid.window.box

    def centres(self, crs):
        return self.grid.from_pixels(np.stack(np.meshgrid(*[np.arange(SIDE) + 0.5] * 2), -1), CRS(crs).to_wkt())

    def mask(self, frame):
        return open_polygons(frame, self).read(self.grid.window)

    def labels(self, frame, **options):
        return open_labels(frame, self, LabelSettings(**options), (), "all", alone=True).read(self.grid.window)


def layer(*shapes, crs=4326):
    return gpd.GeoDataFrame(geometry=list(shapes), crs=crs)


CAROLINA = Ground(32617, -80.5, 35.6)
MANILA = Ground(32651, 121, 14.6)
AT_THE_SEAM = [
    Ground(32760, 180, -17),
    Ground(4326, 180, -17, 1e-4),
    Ground(3857, 180, -17),
    Ground(4283, -180, -17, 1e-4),
]


@given(st.integers(-179, 179), st.integers(-75, 75), st.sampled_from([4326, 3857]), st.floats(0, 6), st.floats(0.1, 9))
def test_a_mask_holds_the_pixels_whose_centres_are_in_the_polygon_in_its_own_crs(longitude, latitude, crs, turn, size):
    ground = Ground(32601 + (longitude + 180) // 6, longitude, latitude, 100)
    centres = ground.centres(crs)
    angles = turn + np.array([0, 1.5, np.pi])
    # The long side passes through the middle of the scene.
    corners = size * (1 if crs == 4326 else 1e5) * np.stack([np.cos(angles), np.sin(angles)], -1)
    triangle = shapely.Polygon(centres.mean((0, 1)) + corners)
    expected = shapely.contains_xy(triangle, centres[..., 0], centres[..., 1])
    assert 0.3 < expected.mean() < 0.7
    assert (ground.mask(layer(triangle, crs=crs)) != expected).mean() < 0.005


def test_a_far_country_does_not_fold_onto_the_scene():
    brazil = layer(shapely.segmentize(BRAZIL, 0.1))
    assert brazil.to_crs(32651).geometry[0].contains(shapely.Point(MANILA.centres(32651)[0, 0]))
    assert not MANILA.mask(brazil).any()
    assert not MANILA.mask(brazil.to_crs(32723)).any()
    assert not shapely.intersects(in_pixels(brazil, "brazil", MANILA), MANILA.outline).any()


def test_the_ocean_covers_the_sea_and_not_the_land():
    ocean = layer(shapely.box(-180, -90, 180, 90.0000001) - shapely.box(-9, 36, 3, 44))
    assert not Ground(32630, -3.7, 40.4).mask(ocean).any()
    assert Ground(32629, -11, 40).mask(ocean).all()
    assert Ground(32630, -3, 44).mask(ocean).mean() == 0.5


@pytest.mark.parametrize("ground", AT_THE_SEAM)
def test_polygons_at_180_degrees_however_they_are_written(ground):
    east = ground.centres(4326)[..., 0] % 360 > 180
    assert 0.4 < east.mean() < 0.6
    for shape in (shapely.box(-180, -18, -170, -16), shapely.box(180, -18, 190, -16)):
        assert (ground.mask(layer(shape)) == east).all()
    assert (ground.mask(layer(shapely.box(170, -18, 180, -16))) == ~east).all()
    assert ground.mask(layer(shapely.box(-180, -60, 180, 60))).all()
    unsplit = layer(shapely.box(179, -18, -179, -16))
    for crs in (4326, 3857, 3460):
        assert ground.mask(unsplit.to_crs(crs)).all()


def test_a_box_round_the_world_is_not_taken_for_one_across_the_seam():
    for box in (shapely.box(-179.9, -60, 179.9, 60), shapely.box(-180, 30, 180, 40), shapely.box(-120, 30, 120, 40)):
        assert CAROLINA.mask(layer(box)).all()
    assert not CAROLINA.mask(layer(shapely.box(179, 30, -179, 40))).any()


@pytest.mark.parametrize("crs", [4326, 4269])
def test_a_world_map_takes_shapes_from_both_sides_of_its_seam(crs):
    world = Ground(4326, 0, 0)
    world.grid = Grid(world.grid.crs, Affine(1, 0, -180, 0, -1, 90), (180, 360))
    mask = world.mask(layer(shapely.box(170, 0, 200, 10), crs=crs))
    assert mask.sum() == mask[80:90, :20].sum() + mask[80:90, -10:].sum() == 300


def test_a_scene_that_holds_the_pole():
    ground = Ground(3031, 0, -90, 1000)
    expected = ground.centres(4326)[..., 1] < -89.8
    assert (ground.mask(layer(shapely.box(-180, -90.0000001, 180, -89.8))) != expected).sum() < 0.005 * expected.sum()


def test_complete_ground_may_be_a_large_frame():
    north = complete_area(layer(shapely.box(-100, 35.6, -60, 60)), CAROLINA)
    assert north.read(CAROLINA.grid.window).mean() == pytest.approx(0.5, abs=0.01)


def test_a_crs_with_no_way_to_the_scene_is_refused():
    site = 'LOCAL_CS["site",UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'
    with pytest.raises(InputError, match="no way from the CRS"):
        CAROLINA.mask(layer(shapely.box(0, 0, 9, 9), crs=site))


def test_a_line_of_two_distant_vertices_follows_its_parallel():
    frame = layer(shapely.from_wkt("LINESTRING ZM (-83 35.6 0 100, -78 35.6 5 600)"))
    assert (CAROLINA.labels(frame, width=20)[31:33] == 1).all()
    with collecting() as notices:
        assert in_pixels(frame, "a.gpkg", CAROLINA)[0] is None
    assert "reach too far" in notices[0]

    dense = densified(frame, "a.gpkg", CAROLINA)
    assert in_pixels(layer(*dense), "a.gpkg", CAROLINA)[0].distance(shapely.Point(32, 32)) < 0.01
    x, y, z, m = shapely.get_coordinates(dense, include_z=True, include_m=True).T
    assert (x[0], x[-1], set(y)) == (-83, -78, {35.6})
    assert z == pytest.approx(x + 83)
    assert m == pytest.approx(100 + 100 * z)


def test_ordinary_features_are_placed_vertex_for_vertex_and_not_densified():
    pixels = shapely.linestrings([[(3, 4), (60, 50), (900, 70)], [(5000, 0), (9000, 0), (9000, 9000)]])
    frame = layer(*shapely.transform(pixels, lambda xy: CAROLINA.grid.from_pixels(xy, "EPSG:4326")), None)
    assert densified(frame, "a", CAROLINA).tolist() == frame.geometry.tolist()
    placed = in_pixels(frame, "a", CAROLINA)
    assert shapely.equals_exact(placed[:2], pixels, 1e-6).all()
    assert placed[2] is None


@pytest.mark.parametrize("ground", AT_THE_SEAM)
def test_a_line_across_180_degrees_stays_short(ground):
    (line,) = in_pixels(layer(shapely.LineString([(179.999, -17), (-179.999, -17)])), "a", ground)
    assert line.within(ground.outline)
    assert 19 < line.length < 23


@pytest.mark.parametrize("offset", [0, 0.2, 0.8])
def test_labels_narrower_than_a_pixel_leave_no_gap(offset):
    def frame(shape):
        return layer(shapely.transform(shape, lambda xy: CAROLINA.grid.from_pixels(xy, "EPSG:32617")), crs=32617)

    line = shapely.LineString([(20 + offset, -5), (20 + offset, 70)])
    for shape in (line, line.buffer(0.15), shapely.LineString([(offset, 0), (40, SIDE)])):
        per_row = CAROLINA.labels(frame(shape), width=3).sum(1)
        assert 1 <= per_row.min() <= per_row.max() <= 2
    assert CAROLINA.labels(frame(line.union(shapely.Point(50, 9 + offset))), width=3)[:, 45:].any()
    assert CAROLINA.labels(frame(shapely.box(5, 5, 6, 25))).sum() == 20


def zone_table(ground, frame):
    grid = ground.grid
    zones = areas.Zones.open(frame, None, ground)
    sure = np.full(grid.shape, 3, np.uint8)
    totals = np.zeros((len(frame) + 1, areas.CODES * areas.PERCENTS))
    for zone, found in areas.tally(sure, sure, ground, grid.window, zones).items():
        totals[zone] += found
    return areas.table(totals, ground, zones, None)


@pytest.mark.parametrize("crs", [4326, 3857, 32651])
def test_zones_far_larger_than_the_scene_have_their_true_area(crs):
    island = shapely.Point(121, 14.6).buffer(0.001)
    shapes = [
        shapely.box(119, 14.6, 124, 19),
        shapely.box(125, 5, 126, 6),
        island | shapely.box(125, 5, 126, 6),
        island,
    ]
    shapes = shapely.segmentize(shapely.orient_polygons(shapes), 0.01)
    whole, *rows = zone_table(MANILA, layer(*shapes).to_crs(crs))
    for row, shape in zip(rows[:3], shapes):
        assert row["total_km2"] == pytest.approx(Geod(ellps="WGS84").geometry_area_perimeter(shape)[0] / 1e6, rel=1e-4)
    assert rows[0]["best_km2"] == pytest.approx(whole["best_km2"] / 2, rel=0.02)
    assert rows[1]["best_km2"] == rows[3]["unobserved_km2"] == 0


@pytest.mark.parametrize("ground", AT_THE_SEAM)
def test_zones_on_both_sides_of_180_degrees_share_the_scene(ground):
    west = shapely.box(179, -18, 180, -16)
    east = shapely.box(-180, -18, -179, -16)
    whole, *rows = zone_table(ground, layer(west, east, west | east, shapely.box(-180, -90, 180, 90)))
    assert [row["best_km2"] / whole["best_km2"] for row in rows] == pytest.approx([0.5, 0.5, 1, 1], abs=0.01)
    assert rows[2]["total_km2"] == pytest.approx(2 * rows[0]["total_km2"], rel=1e-4)
    assert rows[3]["total_km2"] == pytest.approx(510_065_622, rel=1e-4)


@pytest.mark.parametrize(("crs", "expected"), [(32617, 0.02), (2264, 0.0656), (3857, 0.0246), (4326, 1.8e-7)])
def test_rounding_is_two_centimetres_in_the_layers_units(crs, expected):
    assert rounding(layer(crs=crs), CAROLINA.grid) == pytest.approx(expected, rel=0.01)
