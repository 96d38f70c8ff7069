from unittest import mock

import numpy as np
import pytest
import rasterio.features
import shapely
from affine import Affine
from common import AWKWARD, layout_of
from hypothesis import given
from hypothesis import strategies as st

from plumbmap.alignment.bands import bands
from plumbmap.alignment.untangle import untangled
from plumbmap.geometry import topology
from plumbmap.geometry.area import burn
from plumbmap.geometry.skeletons import centre_lines, unlabelled
from plumbmap.geometry.tracing import outlines
from plumbmap.grid import Grid, Window
from plumbmap.synthetic import misplace


def moved(shapes, seed, sigma=3, length=40, **how):
    layout = layout_of(shapes, **how)
    at = layout.vertex_places.xy
    shift = shapely.get_coordinates(misplace(shapely.points(at), sigma, length, seed=seed)) - at
    return layout.paths.features(layout.paths.xy + untangled(layout, layout.allowed(shift)), np.array(shapes, object))


def test_awkward_geometries_survive_being_taken_apart():
    paths = layout_of(AWKWARD).paths
    rebuilt = paths.features(paths.given, AWKWARD)
    assert shapely.get_type_id(rebuilt).tolist() == shapely.get_type_id(AWKWARD).tolist()
    assert shapely.has_z(rebuilt).tolist() == shapely.has_z(AWKWARD).tolist()
    assert np.allclose(shapely.length(rebuilt), shapely.length(AWKWARD), equal_nan=True)
    assert np.all(np.diff(shapely.get_coordinates(rebuilt[1], include_z=True)[:, 2]) > 0)


@given(st.integers(0, 10**6))
def test_a_rough_field_tears_loops_and_crosses_nothing(seed):
    lines = shapely.from_wkt([
        "LINESTRING (50 50, 150 50)", "LINESTRING (150 50, 200 90)", "LINESTRING (150 50, 200 10)",
        "LINESTRING (93 50, 93 120)", "LINESTRING (50 48, 140 48)", "LINESTRING (50 200, 120 200, 120 202, 50 202)",
    ])  # fmt: skip
    after = moved(lines, seed, sigma=5, length=10)
    assert not any(topology.changes(lines, after, 1e-6)[0].values())
    assert after[3].intersects(after[0])
    assert shapely.hausdorff_distance(lines, after).max() > 1


@given(st.integers(0, 10**6), st.sampled_from(["rigid", "free"]))
def test_shared_borders_stay_shared(seed, shape):
    holed = shapely.box(50, 50, 110, 110).difference(shapely.box(70, 70, 90, 90))
    shapes = np.array([holed, shapely.box(110, 60, 150, 93), shapely.box(70, 70, 90, 90)])
    after = moved(shapes, seed, shape=shape)
    assert shapely.is_valid(after).all()
    assert shapely.union_all(after).area == pytest.approx(shapely.area(after).sum())
    assert after[0].distance(after[1]) < 1e-9
    assert np.allclose(shapely.area(after), shapely.area(shapes)) == (shape == "rigid")


def test_footprints_are_rigid_and_natural_outlines_are_not():
    lake = shapely.Point(200, 200).buffer(60)
    whole = Window(0, 0, 500, 500)
    ((traced,),) = outlines([(whole, burn([shapely.Point(380, 380).buffer(50)], whole))])
    assert (layout_of([shapely.box(10, 10, 40, 30), lake, traced]).group >= 0).tolist() == [True, False, False]


def test_locked_and_far_off_features_hold_their_neighbours_ends():
    lines = shapely.linestrings([[(50, 50), (150, 50)], [(150, 50), (900, 50)], [(900, 50), (990, 90)]])
    after = moved(lines, 1, locked=[True, False, False])
    assert after[0].equals(lines[0]) and after[2].equals(lines[2])
    assert after[1].boundary.equals(lines[1].boundary) and not after[1].equals(lines[1])


def test_a_band_follows_its_half_width():
    paths = layout_of([shapely.LineString([(0, 100), (400, 100)])]).paths
    band = bands(paths, paths.xy, 1 + paths.xy[:, 0] / 50, 1)[0]
    for x in (50, 200, 350):
        assert band.intersection(shapely.LineString([(x, 0), (x, 200)])).length == pytest.approx(2 + x / 25, rel=0.08)


@given(st.integers(0, 9999), st.integers(3, 40), st.sampled_from([0, 0.3, 0.5, 0.6, 0.7, 0.9, 1]), st.integers(0, 2000))
def test_traced_polygons_are_valid_and_equal_gdals(seed, size, share, batch):
    mask, grid = np.random.default_rng(seed).random((37, 40)) < share, Grid(None, Affine.identity(), (37, 40))
    with mock.patch("plumbmap.geometry.tracing.BATCH_CORNERS", batch):
        found = np.concatenate(list(outlines((tile, tile.cut(mask, grid.window)) for tile in grid.tiles(size))))
    expected = [shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(mask.view(np.uint8), mask)]
    assert shapely.is_valid(found).all()
    assert sorted(shapely.to_wkt(shapely.normalize(found))) == sorted(shapely.normalize(p).wkt for p in expected)


def test_polygons_are_given_before_the_last_tile_is_read(monkeypatch):
    monkeypatch.setattr("plumbmap.geometry.tracing.BATCH_CORNERS", 100)
    tiles = ((Window(row, 0, 20, 20), np.eye(20, dtype=bool)) for row in range(0, 2000, 20))
    assert max(map(len, outlines(tiles))) < 100


def test_centre_lines_form_one_network_across_tiles_and_gaps():
    truth = shapely.linestrings([[(10, 100), (120, 100)], [(128, 100), (240, 130)], [(80, 100), (140, 230)]])
    windows = [Window(row, col, 125, 125) for row in (0, 125) for col in (0, 125)]
    lines = centre_lines(lambda window: burn(shapely.buffer(truth, 2.5), window), windows)
    assert topology.describe(lines, 1e-6) == {"junctions": 1, "loose_ends": 3, "crossings": 0, "invalid": 0}
    assert shapely.hausdorff_distance(shapely.union_all(lines), shapely.union_all(truth)) < 5
    (missed,) = unlabelled(lines, truth[:2], 6)
    assert truth[2].buffer(3).contains(missed)


def test_a_line_that_nearly_touches_itself_stays_open():
    line = shapely.LineString([(50, 50), (150, 50), (150, 90), (101, 50.0005)])
    assert moved([line], 0, sigma=0.5, length=200)[0].is_simple
