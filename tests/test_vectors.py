"""Vectors and tables as users bring them."""

import datetime
import json
import shutil
import sqlite3
import struct

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from common import AWKWARD, CRS, QUICK

import plumbmap
from plumbmap import InputError
from plumbmap.io.tables import read_table
from plumbmap.io.vectors import read_vectors, write_layer
from plumbmap.settings import LabelSettings
from plumbmap.training.labels import widths


@pytest.fixture
def run(refined, image):
    return lambda labels, **more: plumbmap.refine(image, labels, model=refined.model, **QUICK | {"rounds": 1} | more)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.zip", "a.geojson", "a.gdb", "a.fgb", "a.kml"])
def test_common_formats_are_read(tmp_path, streams, name):
    (folder := tmp_path / "inner").mkdir()
    path = folder / name.replace("zip", "shp")
    streams.labels.to_file(path, **({"driver": "OpenFileGDB"} if name == "a.gdb" else {}))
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


def test_measures_that_cannot_be_kept_are_mentioned(tmp_path, caplog):
    line = struct.pack("<BII6d", 1, 2002, 2, 0, 0, 5, 1, 1, 6)
    pyogrio.raw.write(
        tmp_path / "m.gpkg", np.array([line], object), [], [], geometry_type="Measured LineString", crs=CRS
    )
    frame = read_vectors(tmp_path / "m.gpkg")
    assert frame.length[0] == 2**0.5 and "(M)" in caplog.text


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


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffImage;LABELS;Clean\r\n\r\nchips\\a.tif;chips\\b.tif;0\r\n;;\r\n",
        'Chips of May\nimage\tlabels\tclean\n "chips/a.tif"\tchips/b.tif \tFALSE\n',
        'sep=,\nnote,image,labels,clean\n"x, y",chips/a.tif,chips/b.tif,0.0',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "chips").mkdir()
    for name in "ab":
        (tmp_path / f"chips/{name}.tif").touch()
    (tmp_path / "t.csv").write_bytes(text.encode())
    (row,) = read_table(tmp_path / "t.csv", labelled=True)
    assert (row.image, row.labels, row.clean) == (tmp_path / "chips/a.tif", tmp_path / "chips/b.tif", False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image\nnowhere.tif", "line 2.*does not exist"),
        (b"picture\na", "no column named image"),
        ("image\né".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "t.csv", labelled=False)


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
