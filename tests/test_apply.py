"""Carrying a correction to other layers, to the next sheet, and back to the user's format."""

import json
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import shapely
from click.testing import CliRunner
from made_runs import ORIGIN, PARCELS, STREETS, along, layer, made_run, shapes, wavy

import plumbmap
from plumbmap import InputError
from plumbmap.cli import app
from plumbmap.editing.corrected import Corrected
from plumbmap.io.vectors import read_vectors

FORMER = Path(__file__).parent / "formats" / "1" / "refine"


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return made_run(tmp_path_factory.mktemp("streets") / "run", layer(STREETS))


def miss_of_points_on_the_lines(run, crs=None):
    """The furthest that a point on an original line lands from the corrected line."""
    original = run.layer("original")
    points = along(shapes(original))
    given = gpd.GeoSeries(points.ravel(), crs=original.crs).to_crs(crs or original.crs)
    moved = plumbmap.apply(run, given).moved.to_crs(original.crs)
    return shapely.distance(shapes(moved).reshape(points.shape), shapes(run.refined)[:, None]).max()


@pytest.mark.parametrize("crs", [None, "EPSG:4326", "EPSG:2264"])
def test_a_point_on_a_line_stays_on_it(streets, crs):
    assert miss_of_points_on_the_lines(streets, crs) < 0.01


def test_footprints_stay_square_and_whole_unless_they_lie_along_a_line(streets):
    house = shapely.box(120, 120, 160, 145)
    extension = shapely.box(160, 120, 175, 135)
    drive = shapely.LineString([(130, 145), (130, 200)])
    depot = shapely.box(30, 170, 90, 200)
    given = layer([house, extension, drive, depot])
    moved = shapes(plumbmap.apply(streets, given).moved)
    steps = shapely.get_coordinates(moved[:2]) - shapely.get_coordinates(shapes(given)[:2])
    assert np.ptp(steps, axis=0).max() < 1e-6 and np.linalg.norm(steps[0]) > 3
    assert moved[2].distance(moved[0]) < 0.01 and moved[2].distance(streets.refined.geometry[0]) < 0.01
    assert moved[3].boundary.intersection(streets.refined.geometry[0].buffer(0.01)).length > 55


def test_a_run_of_the_first_release_moves_layers_too():
    assert miss_of_points_on_the_lines(plumbmap.RefineResult.open(FORMER)) < 0.25


def test_links_lead_once_from_an_old_place_to_each_new_vertex(streets):
    links = streets.layer("links")
    starts, ends = (shapely.get_point(shapes(links), end) for end in (0, -1))
    assert shapely.distance(starts, shapes(streets.layer("original"))[links["feature"] - 1]).max() < 1e-6
    assert shapely.multipoints(ends).equals(shapely.extract_unique_points(streets.refined.union_all()))
    assert len(set(ends)) == len(ends)


def test_the_same_links_are_found_from_lines_that_were_cut_as_the_first_release_did(tmp_path):
    # Edges far off the image were left whole.
    run = made_run(tmp_path / "run", layer([*PARCELS, *STREETS]), columns=(0, 150), every_vertex=True)
    saved = shapes(run.layer("links"))
    with sqlite3.connect(run.folder / "refined.gpkg") as database:
        for name in ("links", "footprint"):
            database.execute(f"DROP TABLE {name}")
            for table in ("gpkg_contents", "gpkg_geometry_columns"):
                database.execute(f"DELETE FROM {table} WHERE table_name = ?", [name])
    found = Corrected.open(run.folder, run.run).shapes("links")
    assert len(found) == len(saved) and shapely.equals_exact(found, saved, 1e-6).all()


def test_between_the_lines_the_shift_is_smooth_and_near_the_truth(streets):
    xy = np.column_stack([np.linspace(110, 290, 721), np.linspace(260, 120, 721)])
    shift = shapely.get_coordinates(shapes(plumbmap.apply(streets, layer(shapely.points(xy))).moved)) - ORIGIN - xy
    assert np.abs(np.diff(shift, axis=0)).max() < 0.1
    assert np.linalg.norm(shift - wavy(xy), axis=1).mean() < 1.5


def test_sigma_grows_away_from_the_evidence_and_far_features_stay(streets):
    points = layer(["POINT (60 200)", "POINT (60 150)", "POINT (20 20)", "POINT (5000 20)", None], sigma=list("abcde"))
    result = plumbmap.apply(streets, points)
    sigma = result.moved["sigma_2"]
    assert sigma[0] == pytest.approx(0.5, abs=0.05) and sigma[0] < sigma[1] < sigma[2] < sigma[3] == pytest.approx(
        6, 0.01
    )
    assert np.isnan(sigma[4]) and list(result.moved["sigma"]) == list("abcde")
    assert result.moved.geometry[3] == points.geometry[3]
    assert "1 features of the layer lie beyond" in result.warnings[0]


def test_lines_and_polygons_follow_every_bend_and_keep_meeting(streets):
    route = layer(["LINESTRING Z (50 200 1, 200 200 2, 200 100 3)", "POINT (130 200)"])
    line, stop = shapes(plumbmap.apply(streets, route).moved)
    assert shapely.distance(along(np.array([line]), 200), streets.refined.union_all()).max() < 0.01
    assert line.distance(stop) < 0.01 and line.coords[-1][2] == 3
    moved = plumbmap.apply(streets, layer(PARCELS)).moved
    union = moved.union_all()
    assert len(union.interiors) == 1 and moved.area.sum() == pytest.approx(union.area, abs=1e-3)


def test_a_layer_far_from_the_run_is_refused(streets, tmp_path):
    layer(["POINT (50000 0)"]).to_file(tmp_path / "far.gpkg")
    done = CliRunner().invoke(
        app, ["apply", str(streets.folder), str(tmp_path / "far.gpkg"), "-o", str(tmp_path / "o")]
    )
    assert done.exit_code == 2 and "the nearest is 50 km away" in done.stderr
    assert not (tmp_path / "o").exists()
    with pytest.raises(InputError, match="comes from predict"):
        plumbmap.apply(FORMER.with_name("predict"), layer(STREETS))


def test_one_shift_holds_off_the_image_too(tmp_path):
    run = made_run(tmp_path / "run", layer(STREETS), lambda xy: np.full_like(xy, 3), shape="shift")
    given = layer(["POINT (60 100)", "LINESTRING (900 900, 2000 900)"])
    moved = plumbmap.apply(run, given).moved
    assert shapely.equals_exact(shapes(moved), shapes(given.translate(3, 3)), 1e-6).all()


@pytest.mark.parametrize(("texts", "cut"), [(STREETS, True), (STREETS, False), (PARCELS, False)])
def test_a_sheet_is_held_to_its_finished_neighbour(tmp_path, texts, cut):
    seam = 250
    boxes = shapes(layer([shapely.box(0, 0, seam, 400), shapely.box(seam, 0, 400, 400)]))
    whole = layer(texts)
    west, east = (whole.clip(box).sort_index() if cut else whole[whole.intersects(box)] for box in boxes)
    first = made_run(tmp_path / "west", west, columns=(0, seam))

    def gap(**options):
        second = made_run(tmp_path / str(len(options)), east, lambda xy: -wavy(xy), (seam, 400), **options)
        lines = (frame.boundary if texts is PARCELS else frame for frame in (west, east))
        shared = shapely.intersection(*(frame.union_all() for frame in lines)).intersection(boxes[0])
        points = gpd.GeoSeries(shapely.points(shapely.get_coordinates(shared.segmentize(5))), crs=whole.crs)
        one, other = (shapes(plumbmap.apply(run, points).moved) for run in (first, second))
        return shapely.distance(one, other).max(), second

    apart, alone = gap()
    joined, second = gap(join=first.folder)
    assert apart > 5 and joined < 0.02
    assert second.summary["joined"] > 0 and not any(second.summary["network"]["changes"].values())
    far = shapely.points(shapely.get_coordinates(shapes(alone.refined)))
    far = far[shapely.get_x(far) > ORIGIN[0] + seam + 55]
    assert shapely.distance(far, shapely.extract_unique_points(second.refined.union_all())).max() < 1e-6


def test_a_review_keeps_the_seam_closed_or_says_where_it_is_open(tmp_path):
    first = made_run(tmp_path / "west", layer(["LINESTRING (20 200, 250 200)"]), columns=(0, 250))
    east = layer(["LINESTRING (250 200, 255 200)", "LINESTRING (255 200, 380 250)"])
    second = made_run(tmp_path / "east", east, lambda xy: -wavy(xy), (250, 400), join=first)
    beside, at_seam = (plumbmap.review(second, pd.DataFrame({"feature": [n], "decision": "reject"})) for n in (2, 1))
    assert beside.refined.geometry[0].coords[0] == first.refined.geometry[0].coords[-1] and not beside.warnings
    assert beside.refined.geometry[0].coords[-1] == east.geometry[1].coords[0]
    assert "The seam is open at feature 1" in at_seam.warnings[0]


def with_fields():
    frame = layer(STREETS, name=["Rue Émile", *"bcdef"], lanes=pd.array([1, None, 2, 2, 1, 1], "Int32"))
    return frame.assign(km=frame.length.round() / 1000, built=pd.Timestamp("2020-02-03").date())


def test_a_shapefile_comes_back_with_its_very_table(tmp_path):
    with_fields().to_file(tmp_path / "roads.shp", encoding="latin1", use_arrow=True, RESIZE="YES")
    run = made_run(tmp_path / "run", tmp_path / "roads.shp")
    result = plumbmap.review(run, pd.DataFrame({"feature": [1], "decision": ["reject"]}))
    for each in (run, result):
        assert (each.folder / "refined.dbf").read_bytes() == (tmp_path / "roads.dbf").read_bytes()
        delivered = read_vectors(each.folder / "refined.shp")
        assert delivered["name"][0] == "Rue Émile" and list(delivered.geometry) == list(each.refined.geometry)
    assert run.summary["stale_fields"] == ["km"] and "calculate them again: km." in run.warnings[0]


def test_a_format_that_nobody_asked_for_cannot_cost_the_run(streets, tmp_path, monkeypatch):
    def refuse(table, path, **_):
        path.write_bytes(b"half")
        raise pyogrio.errors.FieldError("Too many fields")

    layer(STREETS).to_file(tmp_path / "roads.shp")
    monkeypatch.setattr("plumbmap.io.vectors.delivery.pyogrio", SimpleNamespace(write_arrow=refuse))
    result = plumbmap.apply(streets, tmp_path / "roads.shp")
    assert result.run["outputs"] == ["moved.gpkg"] and "Too many fields" in result.warnings[0]
    with pytest.raises(InputError, match="Too many fields"):
        plumbmap.apply(streets, tmp_path / "roads.shp", format="shp")


def test_geojson_keeps_its_ids_lists_and_objects(streets, tmp_path):
    properties = {"lanes": [1, 2], "tags": {"lit": "yes"}, "none": None, "lon": -80.5575}
    points = shapes(layer(["POINT (60 200)", "POINT (70 210)"]).to_crs(4326))
    features = [
        {"type": "Feature", "id": 70 + i, "properties": properties | {"lon": at.x}, "geometry": at.__geo_interface__}
        for i, at in enumerate(points)
    ]
    (tmp_path / "stops.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    result = plumbmap.apply(streets, tmp_path / "stops.geojson")
    delivered = json.loads((result.folder / "moved.geojson").read_text())["features"]
    assert [(each["id"], each["properties"]) for each in delivered] == [(f["id"], f["properties"]) for f in features]
    assert delivered[0]["geometry"]["coordinates"] == pytest.approx(result.moved.geometry[0].coords[0], abs=1e-12)
    assert result.summary["stale_fields"] == ["lon"]


def test_a_geodatabase_keeps_its_layer_widths_aliases_and_ids_and_can_be_replaced(streets, tmp_path):
    described = {"GDAL:OGR:width": "12", "GDAL:OGR:alternative_name": "Street name"}
    schema = pa.schema(
        [("OBJECTID", pa.int32()), pa.field("name", pa.string(), metadata=described), ("g", pa.binary())]
    )
    table = pa.table([[4, 9], ["a", "b"], shapely.to_wkb(shapes(layer(STREETS[:2])))], schema=schema)
    how = {"geometry_name": "g", "geometry_type": "LineString", "CREATE_SHAPE_AREA_AND_LENGTH_FIELDS": "YES"}
    pyogrio.write_arrow(table, tmp_path / "town.gdb", layer="Roads", driver="OpenFileGDB", crs="EPSG:32617", **how)
    for _ in range(2):
        result = plumbmap.apply(streets, tmp_path / "town.gdb", tmp_path / "out", overwrite=True)
    given, delivered = (
        pyogrio.read_arrow(path, layer="Roads")[1] for path in (tmp_path / "town.gdb", result.folder / "moved.gdb")
    )
    assert delivered.schema.equals(given.schema, check_metadata=True)
    frame = read_vectors(result.folder / "moved.gdb")
    assert list(frame["OBJECTID"]) == [4, 9]
    assert list(frame["Shape_Length"]) == pytest.approx(list(result.moved.length), abs=1e-3)


def test_geoparquet_keeps_its_types_and_any_format_can_be_asked_for(streets, tmp_path):
    given = with_fields().assign(refs=[[1, 2]] * 6, kind=pd.Categorical(list("xyxyxy"))).rename_geometry("shape")
    given.to_parquet(tmp_path / "roads.parquet")
    result = plumbmap.apply(streets, tmp_path / "roads.parquet")
    schemas = [pa.parquet.read_schema(path) for path in (tmp_path / "roads.parquet", result.folder / "moved.parquet")]
    assert schemas[0].equals(schemas[1])
    for format in ("shp", "geojson", "gdb", "parquet"):
        result = plumbmap.apply(streets, given, format=format)
        delivered = read_vectors(result.folder / f"moved.{format}")
        assert delivered.crs == given.crs and list(delivered["name"]) == list(given["name"])
        assert shapely.hausdorff_distance(shapes(delivered), shapes(result.moved)).max() < 1e-3
    with pytest.raises(InputError, match="mixes them"):
        plumbmap.apply(streets, layer([STREETS[0], PARCELS[0]]), format="shp")
