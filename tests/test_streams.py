"""Streams on generated terrain whose channels are known."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
import shapely.affinity
import shapely.ops
from affine import Affine
from common import CRS, QUICK, raster
from scipy import ndimage

import plumbmap
from plumbmap.grid import Window
from plumbmap.refinement.features import make_plan
from plumbmap.refinement.streams import relief
from plumbmap.refinement.streams.fills import fills
from plumbmap.refinement.streams.lines import smoothed
from plumbmap.scenes.images import open_scene
from plumbmap.settings import RefineSettings
from plumbmap.synthetic_valleys import FILL_HEIGHT_M, Valleys

SIZE = 200
PIXEL = 2.0
FILL_ROW = 45
OPTIONS = {"max_shift": 24, "steps": 1}


@pytest.fixture(scope="module")
def made():
    return Valleys(SIZE, fills=(FILL_ROW,), seed=11).make()


@pytest.fixture(scope="module")
def dem(made, tmp_path_factory):
    return made.image.save(tmp_path_factory.mktemp("valleys") / "dem.tif")


@pytest.fixture(scope="module")
def routed(made, dem):
    return plumbmap.refine(dem, made.labels, max_shift=24, drape=True)


def error(lines, truth):
    """The mean distance of lines from their own true ones, in pixels."""
    points = shapely.line_interpolate_point(np.array(lines)[:, None], np.linspace(0, 1, 50), normalized=True)
    return shapely.distance(points, np.array(truth)[:, None]).mean() / PIXEL


def dem_of(heights, made, path, **more):
    return raster(path, heights.astype(np.float32), ("elevation",), transform=made.image.transform, **more)


def feature_of(dem, labels):
    settings = RefineSettings(**OPTIONS)
    return make_plan(open_scene(dem, settings), labels, "labels", settings, None).feature


def unbroken(result):
    return not any(result.summary["network"]["changes"].values())


def test_generalised_lines_regain_their_meanders_and_confluences(routed, made):
    out = routed.refined.geometry
    truth = made.truth.geometry
    assert routed.summary["feature"] == "stream" and "flow of water" in routed.summary["knowledge"]
    assert error(made.labels.geometry, truth) > 2 and error(out, truth) < 0.25
    assert out.length.sum() == pytest.approx(truth.length.sum(), rel=0.03)
    assert shapely.distance(shapely.get_point(out.array, -1), shapely.get_point(truth.array, -1))[3:].max() < 2 * PIXEL
    assert unbroken(routed)
    assert plumbmap.evaluate(routed, made.truth, None).summary["coverage"] > 0.95
    assert routed.summary["band_half_width"] < 1.2 * PIXEL


def test_a_fill_is_crossed_straight_and_listed(routed, made):
    (culvert,) = routed.layer("culverts").itertuples()
    road_y = (made.image.transform @ (0, FILL_ROW))[1]
    assert culvert.feature == 1 and culvert.geometry.y == pytest.approx(road_y, abs=3 * PIXEL)
    assert culvert.height == pytest.approx(FILL_HEIGHT_M, abs=0.4)
    under = routed.refined.geometry[0].intersection(shapely.box(0, road_y - 8, 1e7, road_y + 8))
    assert under.length < 1.005 * shapely.distance(*shapely.get_point(under, [0, -1]))


def test_climb_is_read_between_vertices_and_leads_the_review(routed):
    out = routed.refined
    assert out["climb"][0] == pytest.approx(FILL_HEIGHT_M, abs=0.5) and out["climb"][1:].max() < 0.5
    assert out["uphill"].tolist() == [True] + [False] * 6 and not out["drawn_upstream"].any()
    assert out["review_rank"][0] == 1


def test_draped_heights_never_rise_downstream(routed):
    heights = [shapely.get_coordinates(line, include_z=True)[:, 2] for line in routed.refined.geometry]
    assert all((np.diff(z) <= 0).all() and z[0] - z[-1] > 0.8 for z in heights)
    assert heights[0][-1] == heights[3][-1] == heights[1][0]


def test_the_saved_model_finds_the_streams(routed, made, dem):
    found = plumbmap.predict(dem, routed.model)
    assert plumbmap.evaluate(found, made.truth, None, width=routed.summary["chosen"]["width"]).summary["iou"] > 0.3


def test_lines_drawn_upstream_in_feet_are_flagged_and_not_flipped(routed, made, tmp_path):
    feet = dem_of(made.image.values[0] / 0.3048, made, tmp_path / "feet.tif", units=["ft"])
    lines = made.labels.geometry.copy()
    lines[[1, 4]] = lines[[1, 4]].reverse()
    result = plumbmap.refine(feet, lines, drape=True, **OPTIONS)
    out = result.refined
    assert np.flatnonzero(out["drawn_upstream"]).tolist() == [1, 4] and set(out["review_rank"][[1, 4]]) == {1, 2}
    assert out.geometry.hausdorff_distance(routed.refined.geometry).max() < 0.5 * PIXEL
    z = shapely.get_coordinates(out.geometry[4], include_z=True)[:, 2]
    assert (np.diff(z) >= 0).all() and z[-1] > z[0]
    assert result.layer("culverts")["height"].tolist() == pytest.approx([FILL_HEIGHT_M], abs=0.4)


def test_right_lines_stay_put(made, dem):
    result = plumbmap.refine(dem, made.truth, **OPTIONS)
    assert result.summary["feature"] == "stream" and result.refined.geom_equals_exact(made.truth, 0).all()


def test_a_single_reach(made, dem):
    result = plumbmap.refine(dem, made.labels[5:6], **OPTIONS)
    assert result.summary["feature"] == "stream" and error(result.refined.geometry, made.truth.geometry[5:6]) < 0.5


def test_across_a_lake_the_drawn_shape_is_kept_in_a_wide_band(tmp_path):
    made = Valleys(SIZE, dam=130, wall_slope=0.04, error=0, generalised=0, seed=12).make()
    moved = made.labels.translate(7, -4)
    result = plumbmap.refine(made.image.save(tmp_path / "lake.tif"), moved, **OPTIONS)
    stations = result.stations
    row = (~made.image.transform @ (stations.geometry.x.to_numpy(), stations.geometry.y.to_numpy()))[1]
    on_lake = (stations["feature"] == 2) & (row > 100) & (row < 122)
    assert stations["sigma"][on_lake].min() > 1.5 * stations["sigma"][stations["feature"] > 3].median()
    assert stations[on_lake].distance(made.truth.geometry[1]).max() < PIXEL


def test_roles_measures_and_a_junction_on_a_line(made, dem):
    """The main stream is one line, with a vertex at neither confluence."""
    lines = made.labels.geometry
    main = shapely.line_merge(shapely.MultiLineString(list(lines[:3]))).simplify(3)
    sides = [shapely.LineString([*line.coords[:-1], main.interpolate(main.project(shapely.Point(line.coords[-1])))])
             for line in lines[3:]]  # fmt: skip
    measured = "LINESTRING ZM (" + ", ".join(f"{x} {y} 5 {i}" for i, (x, y) in enumerate(main.coords)) + ")"
    shapes = [shapely.from_wkt(measured), *sides, shapely.Point(main.coords[1]), None]
    labels = gpd.GeoDataFrame({"role": ["", "", "", "locked", "pipe", "", ""]}, geometry=shapes, crs=CRS)
    result = plumbmap.refine(dem, labels, lock="role = 'locked'", follow="role = 'pipe'", **OPTIONS)
    out = result.refined
    assert result.summary["feature"] == "stream" and unbroken(result)
    assert out.geometry[3].equals_exact(sides[2], 0) and out["status"][4] == "no evidence"
    assert error(out.geometry[1:3], made.truth.geometry[3:5]) < 0.3
    z, m = shapely.get_coordinates(out.geometry[0], include_z=True, include_m=True)[:, 2:].T
    assert (z == 5).all() and (np.diff(m) > 0).all() and m[-1] == len(main.coords) - 1


def test_awkward_networks_stay_whole(made, dem):
    """A braid, a repeated line, two lines for one valley, a centimetre of line, and a line that leaves the DEM."""
    lines = list(made.labels.geometry)
    start, *_, end = lines[1].coords
    outlet = np.array(lines[2].coords[-1])
    beyond = outlet + np.array([0.01, 0])
    lines += [
        shapely.LineString([start, *lines[1].offset_curve(8).coords[1:-1], end]),
        lines[5].reverse(),
        shapely.affinity.translate(shapely.ops.substring(lines[3], 0.1, 0.7, normalized=True), 0, 9),
        shapely.LineString([outlet, beyond]),
        shapely.LineString([beyond, beyond - (0, 5000)]),
    ]
    result = plumbmap.refine(dem, gpd.GeoSeries(lines, crs=CRS), **OPTIONS)
    out = result.refined.geometry
    assert result.summary["feature"] == "stream" and unbroken(result)
    assert out[5].hausdorff_distance(out[8]) < 1e-6 and error(out[4:7], made.truth.geometry[4:7]) < 0.3


def test_one_shift_for_the_layer(made, dem):
    result = plumbmap.refine(dem, made.truth.translate(9, -6), shape="shift", **OPTIONS)
    assert result.summary["layer_shift"] == pytest.approx([-9, 6], abs=0.6)
    assert result.refined.length.tolist() == pytest.approx(made.truth.length.tolist())


@pytest.mark.parametrize("terrain", ["noise", "hummocks", "plane", "ridges", "elsewhere"])
def test_other_terrain_is_not_taken_for_streams(made, terrain, tmp_path):
    noise = np.random.default_rng(0).normal(size=(SIZE, SIZE))
    heights = {
        "noise": 200 + noise,
        "hummocks": 200 + 20 * ndimage.gaussian_filter(noise, 4),
        "plane": 200 - 0.05 * np.indices(noise.shape)[0],
        "ridges": 400 - made.image.values[0],
        "elsewhere": made.image.values[0].T,
    }[terrain]
    dem = dem_of(heights, made, tmp_path / "dem.tif")
    assert feature_of(dem, made.labels) != "stream"
    if terrain in ("noise", "plane"):
        result = plumbmap.refine(dem, made.labels, feature="stream", **OPTIONS)
        assert result.refined.geom_equals_exact(made.labels, 0).all() and "no valleys" in result.warnings[0]


def test_without_a_dem_streams_are_learnt_and_the_run_says_so(streams):
    image = (streams.image.values[:3], streams.image.transform, CRS)
    result = plumbmap.refine(image, streams.labels, feature="stream", **QUICK | {"steps": 1, "rounds": 1})
    assert "--band elevation" in result.warnings[0] and "climb" not in result.refined


def test_imagery_counts_beside_the_dem(refined):
    assert refined.summary["feature"] == "stream"
    assert refined.summary["knowledge"] == "the labels alone and the flow of water on the DEM"


def test_a_coarse_dem_under_fine_imagery_claims_no_more_than_its_cells(made, tmp_path):
    coarse = made.image.values[0].reshape(SIZE // 5, 5, -1, 5).mean((1, 3))
    bands = {
        "grey": raster(tmp_path / "grey.tif", np.ones((SIZE, SIZE), np.float32), transform=made.image.transform),
        "elevation": raster(tmp_path / "coarse.tif", coarse, transform=made.image.transform @ Affine.scale(5)),
    }
    result = plumbmap.refine(bands, made.labels, rounds=1, **OPTIONS)
    found = plumbmap.evaluate(result, made.truth, None).summary
    plan = make_plan(open_scene(bands), made.labels, "labels", RefineSettings(**OPTIONS), None)
    assert result.summary["feature"] == "stream" and plan.look.thalwegs.sigma.min() > 1
    assert found["error"] < found["error_before"] / 2 and found["coverage"] > 0.95


def test_a_road_beside_a_stream_is_no_stream(made, tmp_path):
    """The road is a level bench, 8 m wide, cut into the valley's side."""
    line = made.truth.geometry[1].simplify(12).offset_curve(22)
    x, y = made.image.transform @ (np.indices((SIZE, SIZE))[::-1] + 0.5)
    heights = made.image.values[0]
    distance = shapely.distance(shapely.points(x, y), line)
    level = heights[distance < 2].mean()
    bench = np.clip(heights, level - np.maximum(distance - 4, 0), level + np.maximum(distance - 4, 0))
    labels = gpd.GeoDataFrame(geometry=[line], crs=CRS)
    assert feature_of(dem_of(bench, made, tmp_path / "road.tif"), labels) != "stream"


def test_a_bare_flood_plain_says_nothing(tmp_path):
    made = Valleys(SIZE, floor=10, noise_m=0.1, seed=13).make()
    result = plumbmap.refine(made.image.save(tmp_path / "plain.tif"), made.labels, feature="stream", **OPTIONS)
    assert not result.summary["learnt"] and result.summary["band_half_width"] > 8 * PIXEL


def test_steps_and_rough_beds_are_no_fills():
    arc = np.arange(400.0)
    bed = 100 - 0.01 * arc - 8 * (arc > 100) + np.random.default_rng(0).normal(0, 0.2, len(arc))
    assert fills(bed, arc, 1) == []
    (fill,) = fills(bed + np.clip(8 - np.abs(arc - 250) / 2, 0, 4), arc, 1)
    assert 230 < fill.start < 240 and 260 < fill.stop < 270 and fill.height == pytest.approx(4, abs=0.7)


@pytest.mark.parametrize("count", [2, 3, 30])
def test_smoothing_keeps_ends_and_straight_runs(count):
    line = np.linspace((1, 2), (9, 4), count)
    bent = line + np.random.default_rng(0).normal(size=line.shape)
    assert smoothed(line, 3) == pytest.approx(line)
    assert smoothed(bent, 3)[[0, -1]] == pytest.approx(bent[[0, -1]])


def test_terrain_that_has_left_memory_is_not_worked_out_again(made, monkeypatch):
    monkeypatch.setattr(relief, "KEPT_TILES", 1)
    monkeypatch.setattr(relief, "TILE_PX", 64)
    ground = relief.Relief(open_scene((made.image.values, made.image.transform, CRS)))
    first = ground.cells(Window(0, 0, 128, 128))
    monkeypatch.setattr(relief, "_filled", None)
    assert np.array_equal(ground.cells(Window(0, 0, 128, 128)), first)
