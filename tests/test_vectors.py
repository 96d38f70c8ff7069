"""Vector files as users bring them."""

import datetime
import decimal
import json
import shutil
import sqlite3
import struct
import uuid
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import shapely
from common import AWKWARD, CRS, QUICK

import plumbmap
from plumbmap import InputError
from plumbmap.io.vectors import is_vector, matching, read_vectors, require_writable, write_layer
from plumbmap.notices import collecting
from plumbmap.settings import LabelSettings
from plumbmap.training.labels import widths

DRIVERS = {".gdb": "OpenFileGDB", ".kml": "KML", ".gpx": "GPX", ".geojsonl": "GeoJSONSeq"}


def lines(count=40, **fields):
    shapes = [shapely.LineString([(10, 40 + row), (11, 41)]) for row in range(count)]
    return gpd.GeoDataFrame(fields, geometry=shapes, crs=4326, index=range(count))


def written_back(frame, folder):
    require_writable(frame, "the layer")
    write_layer(frame, folder / "back.gpkg", "back")
    return read_vectors(folder / "back.gpkg")


def execute(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement, values)


@pytest.fixture
def run(refined, image):
    return lambda labels, **more: plumbmap.refine(image, labels, model=refined.model, **QUICK | {"rounds": 1} | more)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.zip", "a.geojson", "a.gdb", "a.fgb", "a.kml", "a.gml"])
def test_common_formats_are_read(tmp_path, streams, name):
    (folder := tmp_path / "inner").mkdir()
    path = folder / name.replace("zip", "shp")
    streams.labels.to_file(path, driver=DRIVERS.get(path.suffix))
    if name == "a.zip":
        path = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "inner")
    found = read_vectors(path).to_crs(CRS)
    assert len(found) == 26 and found.union_all().hausdorff_distance(streams.labels.union_all()) < 0.01


def test_several_layers_are_listed(refined):
    with pytest.raises(InputError, match="layers refined, band, stations, original"):
        read_vectors(refined.folder / "refined.gpkg")
    assert len(read_vectors(f"{refined.folder}/refined.gpkg::original")) == 26


def test_labels_that_do_not_fit_get_both_extents(run, streams, tmp_path):
    labels = streams.labels
    for wrong, cause in (
        (labels.set_crs(None, allow_override=True), "has no CRS"),
        (labels.set_crs(4326, allow_override=True), "projected numbers"),
        (labels.set_crs(32616, allow_override=True), r"nearest is 5\d\d km away"),
    ):
        with pytest.raises(InputError, match=rf"{cause}.*spans x 5400.*streams.tif spans x 540000"):
            run(wrong, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_coarse_datum_step_is_reported(run, streams):
    assert any("datum step" in warning for warning in run(streams.labels.to_crs("EPSG:26717")).warnings)


def test_awkward_and_off_image_features_come_out_row_for_row(run, streams):
    place = np.array([540_000, 3_949_700, 0])
    awkward = [g and shapely.affinity.translate(g, *place[:2]) for g in AWKWARD]
    tip = streams.labels.geometry[0].coords[0]
    beyond = [
        shapely.LineString([tip, (540_080, 3_950_500)]),
        shapely.LineString([(540_080, 3_950_500), (541_000, 3_959_000)]),
    ]
    labels = gpd.GeoDataFrame(geometry=[*awkward, *beyond, *streams.labels.geometry], crs=CRS)
    result = run(labels)
    out = result.refined
    assert len(out) == len(result.band) == len(labels)
    for same in (
        shapely.get_type_id,
        shapely.get_num_geometries,
        shapely.is_closed,
        shapely.is_valid,
        shapely.is_empty,
    ):
        assert same(out.geometry.array).tolist() == same(labels.geometry.array).tolist()
    assert [out.geometry[1].coords[i][2] for i in (0, -1)] == [1, 4]
    assert out["status"][12] == "outside image" and out.geometry[12].equals(beyond[1])
    assert out.geometry[11].coords[0] == out.geometry[13].coords[0] != tip
    assert out.geometry[11].coords[-1] == out.geometry[12].coords[0]


def test_every_field_keeps_its_name_type_and_value(run, streams, tmp_path):
    fields = {
        "big": pd.array([2**53 + 1, None] * 13, "Int64"),
        "code": ["00042", None] * 13,
        "fid": pd.array([7] * 26, "Int32"),
        "Status": ["Río 河", "</script><b>"] * 13,
        "sigma": 0.25,
        "geom": "x",
        "open": pd.array([True, None] * 13, "boolean"),
        "day": [datetime.date(2020, 2, 29), None] * 13,
    }
    write_layer(streams.labels.assign(**fields), tmp_path / "in.gpkg", "a")
    result = run(tmp_path / "in.gpkg")
    query, tables = f"SELECT {', '.join(fields)} FROM {{}}", []
    for path, layer in ((tmp_path / "in.gpkg", "a"), (result.folder / "refined.gpkg", "refined")):
        database = sqlite3.connect(path)
        types = {row[1]: row[2] for row in database.execute(f"PRAGMA table_info({layer})") if row[1] in fields}
        tables.append((types, database.execute(query.format(layer)).fetchall()))
        database.close()
    assert tables[0] == tables[1] and tables[1][1][0] == (2**53 + 1, "00042", 7, "Río 河", 0.25, "x", 1, "2020-02-29")
    assert result.summary["fields"]["status"] == "status_2"


def test_a_meaningful_primary_key_is_kept(streams, tmp_path):
    streams.labels.assign(fid=np.arange(26) * 10 + 5).to_file(tmp_path / "a.gpkg")
    assert read_vectors(tmp_path / "a.gpkg")["fid"].tolist() == list(range(5, 260, 10))


def test_widths_from_a_field():
    frame = gpd.GeoDataFrame({"W": ["3,5 m", None, "4", "0"]}, geometry=[None] * 4)
    assert widths(frame, LabelSettings(width_field="w", width=9), 1).tolist() == [3.5, 9, 4, 9]
    with pytest.raises(InputError, match="'wide'"):
        widths(frame.assign(W="wide"), LabelSettings(width_field="w"), 1)


def test_an_id_property_in_geojson_stays_an_ordinary_field(streams, tmp_path):
    streams.labels.assign(id=np.arange(26) + 12).to_file(tmp_path / "a.geojson")
    assert read_vectors(tmp_path / "a.geojson")["id"].tolist() == list(range(12, 38))


def test_geojson_feature_ids_lists_and_empty_fields_are_kept(tmp_path):
    shape = {"type": "LineString", "coordinates": [[0, 0], [1, 1]]}
    fields = {"tags": [], "lanes": [1, 2], "nothing": None}
    features = [{"type": "Feature", "id": i, "properties": fields, "geometry": shape} for i in (5, 9)]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    write_layer(read_vectors(tmp_path / "a.geojson"), tmp_path / "a.gpkg", "a")
    found = read_vectors(tmp_path / "a.gpkg")
    assert found[["id", "tags", "lanes"]].to_numpy().tolist() == [[5, "[]", "[1, 2]"], [9, "[]", "[1, 2]"]]
    assert found["nothing"].isna().all()


@pytest.mark.parametrize(
    ("name", "values", "metres"),
    [
        ("w", ["12 ft", "10'", "6'6\"", "5 ft 6 in", "2yd", "50 cm"], [3.6576, 3.048, 1.9812, 1.6764, 1.8288, 0.5]),
        ("WIDTH_FT", [10, "4 m", None], [3.048, 4, 1]),
        ("left", [10.0, np.nan], [10, 1]),
        ("w", [["3", "5"], [], "2,5m"], [4, 1, 2.5]),
    ],
)
def test_widths_in_other_units_and_in_lists(name, values, metres):
    frame = lines(len(values), **{name: pd.Series(values, dtype=object)})
    assert widths(frame, LabelSettings(width_field=name), 1) == pytest.approx(metres)


@pytest.mark.parametrize("text", ["-3", "1,200", "3 lanes", "3-5"])
def test_doubtful_widths_are_refused(text):
    with pytest.raises(InputError, match=repr(text)):
        widths(lines(1, w=text), LabelSettings(width_field="w"), 1)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.gdb"])
@pytest.mark.parametrize(
    ("kind", "text"), [("Measured", "M (0 0 5, 1 1 6)"), ("Measured 3D", "ZM (0 0 9 5, 1 1 8 6)")], ids=["M", "ZM"]
)
def test_measures_are_read_and_written_without_a_warning(tmp_path, name, kind, text):
    line = shapely.from_wkt(f"LINESTRING {text}")
    path = tmp_path / name
    options = {"driver": DRIVERS.get(path.suffix), "geometry_type": f"{kind} LineString", "crs": CRS}
    pyogrio.write_arrow(pa.table({"g": [shapely.to_wkb(line, flavor="iso")]}), path, geometry_name="g", **options)
    with collecting() as notices:
        found = written_back(read_vectors(path), tmp_path)
    assert shapely.get_parts(found.geometry[0])[0].wkt == line.wkt
    assert not notices
    with closing(sqlite3.connect(tmp_path / "back.gpkg")) as database:
        assert database.execute("SELECT m FROM gpkg_geometry_columns").fetchall() == [(1,)]


def test_a_curve_becomes_segments_and_costs_the_other_rows_nothing(tmp_path):
    path = tmp_path / "a.gpkg"
    lines(3, big=pd.array([2**53 + 1, None, 3], "Int64")).to_file(path, geometry_type="Unknown", SPATIAL_INDEX="NO")
    header = b"GP\0\1" + struct.pack("<i", 4326)
    arc = struct.pack("<BII6d", 1, 8, 3, -1, 0, 0, 1, 1, 0)
    measured = struct.pack("<BII6d", 1, 2002, 2, 0, 0, 5, 1, 1, 6)
    for fid, wkb in ((1, arc), (2, measured)):
        execute(path, "UPDATE a SET geom = ? WHERE fid = ?", header + wkb, fid)
    found = read_vectors(path)
    assert found.geometry[0].length == pytest.approx(np.pi, rel=1e-3)
    assert found.geometry[1].wkt == "LINESTRING M (0 0 5, 1 1 6)"
    assert found["big"][0] == 2**53 + 1
    assert found.crs == "EPSG:4326"


@pytest.mark.parametrize("domain", [(1, 2), (0, 1, 2), (1, 2, 500_000)])
def test_coded_values_stay_codes_even_outside_their_domain(tmp_path, domain):
    path = tmp_path / "a.gpkg"
    codes = pd.array([2, None, 1, 7], "Int32")
    lines(4, surface=codes).to_file(path)
    columns = "table_name, column_name, constraint_name, name, title, description, mime_type"
    rules = "constraint_name, constraint_type, value, description, min, min_is_inclusive, max, max_is_inclusive"
    execute(path, f"CREATE TABLE gpkg_data_columns ({columns})")
    execute(path, f"CREATE TABLE gpkg_data_column_constraints ({rules})")
    execute(path, "INSERT INTO gpkg_data_columns VALUES ('a', 'surface', 'kinds', NULL, NULL, NULL, NULL)")
    for code in domain:
        insert = "INSERT INTO gpkg_data_column_constraints VALUES ('kinds', 'enum', ?, ?, NULL, NULL, NULL, NULL)"
        execute(path, insert, str(code), f"kind {code}")
    frame = read_vectors(path)
    assert matching(frame, "surface = 2").tolist() == [True, False, False, False]
    assert written_back(frame, tmp_path)["surface"].array.equals(codes)


def test_a_shapefile_with_no_code_page_is_latin_1_and_says_so(tmp_path):
    lines(2, **{"côté": "Rivière"}).to_file(tmp_path / "a.shp", encoding="latin1")
    (tmp_path / "a.cpg").unlink()
    with collecting() as notices:
        assert written_back(read_vectors(tmp_path / "a.shp"), tmp_path)["côté"][0] == "Rivière"
    assert len(notices) == 1 and "a.cpg" in notices[0]


def test_geoparquet_keeps_large_integers_structs_and_its_index(tmp_path):
    frame = lines(2, big=pd.array([2**53 + 1, None], "Int64"), names=[{"primary": "Río"}, None])
    frame.set_axis(pd.Index(["x", "y"], name="id")).to_parquet(tmp_path / "a.parquet", write_covering_bbox=True)
    assert is_vector(tmp_path / "a.parquet")
    found = written_back(read_vectors(tmp_path / "a.parquet"), tmp_path)
    assert found.drop(columns="geometry").iloc[0].to_dict() == {
        "id": "x",
        "big": 2**53 + 1,
        "names": '{"primary": "Río"}',
    }
    assert found.geometry.equals(frame.geometry)


def test_parquet_without_geometries_is_refused(tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="GeoParquet"):
        read_vectors(tmp_path / "a.parquet")


def test_gpx_gives_its_tracks_unasked(tmp_path):
    track = '<trk><name>walk</name><trkseg><trkpt lat="1" lon="2"/><trkpt lat="3" lon="4"/></trkseg></trk>'
    text = f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="5" lon="6"/>{track}</gpx>'
    (tmp_path / "a.gpx").write_text(text)
    found = written_back(read_vectors(tmp_path / "a.gpx"), tmp_path)
    assert (found["name"][0], found.geometry[0].bounds) == ("walk", (2, 1, 4, 3))
    assert read_vectors(tmp_path / "a.gpx", "waypoints").geometry[0] == shapely.Point(6, 5)


@pytest.mark.parametrize(
    "name",
    ["a.shp", "a.dbf", "a.shx", "a.geojsonl", "a.geojson", "a.gml", "a.gpx", "a.fgb", "a.gdb/a00000009.gdbtable"],
)
def test_a_file_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name.split("/")[0].replace("dbf", "shp").replace("shx", "shp")
    lines(name="x" * 40).to_file(path, driver=DRIVERS.get(path.suffix))
    assert len(read_vectors(path)) == 40
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 7 // 10 + 5])
    with pytest.raises(InputError, match=r"cut short|is whole"):
        read_vectors(path)


def test_a_short_shapefile_in_an_archive_is_refused(tmp_path):
    (tmp_path / "inner").mkdir()
    path = tmp_path / "inner/a.shp"
    lines().to_file(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="cut short"):
        read_vectors(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "inner"))


def test_deleted_records_and_null_shapes_are_not_damage(tmp_path):
    frame = lines(3, name=["a", "gone", "c"])
    frame.loc[2, "geometry"] = None
    frame.to_file(tmp_path / "a.shp")
    (tmp_path / "a.dbf").write_bytes((tmp_path / "a.dbf").read_bytes().replace(b" gone", b"*gone"))
    found = read_vectors(tmp_path / "a.shp")
    assert found["name"].tolist() == ["a", "c"]
    assert matching(found, "fid = 2").tolist() == [False, True]


def test_a_named_index_becomes_fields_once(tmp_path):
    frame = lines(2, u=[7, 8], v=[10**10, 9], key=0)
    for indexed in (frame.set_index(["u", "v", "key"]), frame.set_index("u", drop=False)):
        found = read_vectors(indexed)
        assert found.drop(columns="geometry").to_dict("list") == {"u": [7, 8], "v": [10**10, 9], "key": [0, 0]}
        assert matching(found, "u = 8 AND key = 0").tolist() == [False, True]
    assert written_back(frame.set_index(["u", "v"]), tmp_path)["v"].tolist() == [10**10, 9]


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (pd.Categorical(["b", "a"]), "b"),
        (pd.Categorical([5, 3]), 5),
        (np.array([2**63 + 1, 1], "uint64"), str(2**63 + 1)),
        (np.array([2**53 + 1, 1], "uint64"), 2**53 + 1),
        ([10**30, 1], str(10**30)),
        ([decimal.Decimal("1.10"), None], "1.10"),
        ([uuid.UUID(int=1), None], str(uuid.UUID(int=1))),
        (pd.to_timedelta([1, 2], "h"), "0 days 01:00:00"),
        (pd.period_range("2020-01", periods=2, freq="M"), "2020-01"),
        ([datetime.time(1, 2), None], "01:02:00"),
        ([{"b", "a"}, 3], '["a", "b"]'),
        (pd.array([[1, None], None], pd.ArrowDtype(pa.list_(pa.int64()))), "[1, null]"),
        (gpd.GeoSeries.from_xy([1, 2], [3, 4]).array, "POINT (1 3)"),
        ([1j, 2j], "1j"),
        ([b"\xff", None], b"\xff"),
        (np.float16([0.5, 1]), 0.5),
    ],
)
def test_fields_of_any_type_are_written_and_usable_in_conditions(tmp_path, values, stored):
    frame = lines(2, odd=values)
    assert written_back(frame, tmp_path)["odd"][0] == stored
    assert matching(frame, "odd IS NOT NULL")[0]


def test_a_field_called_geometry_is_kept(tmp_path):
    frame = lines(2).rename_geometry("shape").assign(geometry=["straight", "bent"])
    found = written_back(frame, tmp_path)
    assert found["geometry"].tolist() == ["straight", "bent"]
    assert found.geometry.tolist() == frame.geometry.tolist()


def test_text_that_cannot_be_written_is_refused_beforehand():
    with pytest.raises(InputError, match="cannot be written"):
        require_writable(lines(1, name=pd.Series(["\udce8"], dtype=object)), "the layer")


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("highway = 'path'", [1]),
        ("highway LIKE '%forêt%'", [0]),
        ("highway LIKE '%\"path\"%' OR \"road name\" = 'O''Hara \"St\"'", [0, 2]),
        ('"ROAD NAME" IS NULL', [0, 1]),
        ("fid > 1", [1, 2]),
    ],
)
def test_conditions(condition, rows):
    fields = {"highway": [["forêt", "path"], "path", None], "road name": [None, None, 'O\'Hara "St"']}
    assert np.flatnonzero(matching(lines(3, **fields), condition)).tolist() == rows


@pytest.mark.parametrize("condition", ["\"knd\" <> 'road'", "'road' <> \"knd\"", 'length("knd") > 0', "knd = 1"])
def test_a_misspelt_field_is_an_error_that_lists_the_fields(condition):
    with pytest.raises(InputError, match=r"no such column: knd.*The fields are: kind"):
        matching(lines(2, kind="stream"), condition)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.gdb", "a.geojson"])
def test_fid_is_the_id_that_gdal_gives(tmp_path, name):
    path = tmp_path / name
    lines(4, name=list("abcd")).to_file(path, driver=DRIVERS.get(path.suffix))
    frame = read_vectors(path)
    expected = pyogrio.read_dataframe(path, fids=[2])["name"].tolist()
    assert frame["name"][matching(frame, "FID = 2")].tolist() == expected


def test_geojson_coordinates_in_quotes_are_mentioned(tmp_path):
    shape = {"type": "LineString", "coordinates": [["0", "0"], ["1", "1"]]}
    features = [{"type": "Feature", "properties": {}, "geometry": shape}]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with collecting() as notices:
        read_vectors(tmp_path / "a.geojson")
    assert any("no readable geometry" in notice for notice in notices)
