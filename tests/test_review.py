"""Decisions and edits, applied to a finished run."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner
from common import AWKWARD
from made_runs import ORIGIN, PARCELS, STREETS, layer, made_run, shapes

import plumbmap
from plumbmap import InputError
from plumbmap.cli import app
from plumbmap.geometry import topology

FORMER = Path(__file__).parent / "formats" / "1" / "refine"


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return made_run(tmp_path_factory.mktemp("streets") / "run", layer(STREETS, name=list("abcdef")))


@pytest.fixture(scope="module")
def parcels(tmp_path_factory):
    return made_run(tmp_path_factory.mktemp("parcels") / "run", layer(PARCELS))


def rejecting(*numbers):
    return pd.DataFrame({"feature": numbers, "decision": "reject"})


def faults(result):
    counts, _ = topology.changes(shapes(result.layer("original")), shapes(result.refined), 0.02)
    return {name: count for name, count in counts.items() if count}


def with_vertex_moved(shape, number, by):
    xy = shapely.get_coordinates(shape)
    xy[number] += by
    return shapely.set_coordinates(shapely.force_2d(shape), xy)


@pytest.mark.parametrize("numbers", [(1,), (4,), (2, 5)])
def test_a_rejected_street_goes_back_and_its_junctions_hold(streets, numbers):
    result = plumbmap.review(streets, rejecting(*numbers))
    rows = np.subtract(numbers, 1)
    new = shapes(result.refined)
    assert shapely.equals_identical(new[rows], shapes(streets.layer("original"))[rows]).all()
    assert not faults(result) and not result.warnings
    assert shapely.get_point(new[0], -1) == shapely.get_point(new[1], 0) == shapely.get_point(new[2], 0)
    assert shapely.intersection(shapely.extract_unique_points(new[3]), shapely.extract_unique_points(new[4]))
    assert new[5] == streets.refined.geometry[5]
    assert list(np.flatnonzero(result.refined["decision"].notna())) == list(rows)
    assert (result.refined["status"][rows] == "rejected").all() and not result.refined["shift_max"][rows].any()
    assert shapely.covers(shapes(result.band), new).all()


def test_a_neighbour_bends_only_near_the_junction_and_says_that_it_is_less_sure(streets):
    result = plumbmap.review(streets, rejecting(1))
    before = streets.refined.geometry[1]
    after = result.refined.geometry[1]
    far = shapely.line_interpolate_point(before, np.linspace(30, before.length, 50))
    assert shapely.distance(far, after).max() < 1e-6
    assert len(after.coords) <= len(before.coords) + 1
    assert result.refined["sigma"][1] > streets.refined["sigma"][1]
    assert result.summary["bent"] == 3
    stations = result.stations
    assert shapely.distance(shapes(stations), shapes(result.refined)[stations["feature"] - 1]).max() < 0.01


def test_parcels_stay_a_cover_around_a_rejected_and_an_edited_one(parcels):
    def gaps_and_overlaps(result):
        union = shapely.union_all(shapes(result.refined))
        return len(union.interiors) - 1, round(result.refined.area.sum() - union.area, 3)

    assert gaps_and_overlaps(plumbmap.review(parcels, rejecting(2))) == (0, 0)
    copy = parcels.refined.copy()
    xy = shapely.get_coordinates(copy.geometry[0])[:-1]
    corner = np.linalg.norm(xy - ORIGIN - (195, 196), axis=1).argmin()
    xy[corner] += (6, 5)
    xy = np.insert(xy, corner, (xy[corner] + xy[corner - 1]) / 2 + (3, 0), axis=0)
    copy.loc[0, "geometry"] = shapely.Polygon(np.roll(xy, 3, axis=0)[::-1])
    result = plumbmap.review(parcels, copy)
    assert shapely.equals_identical(result.refined.geometry[0], copy.geometry[0])
    assert gaps_and_overlaps(result) == (0, 0)


@pytest.mark.parametrize("edit", ["end moved", "reversed", "redrawn", "split"])
def test_an_edited_street_stays_as_edited_and_the_others_come_to_it(streets, tmp_path, edit):
    copy = streets.refined.assign(decision=[None, "accept", None, None, None, "reject"], note="seen")
    moved = with_vertex_moved(copy.geometry[0], -1, (4, 7))
    copy.loc[0, "geometry"] = {
        "end moved": moved,
        "reversed": moved.reverse(),
        "redrawn": shapely.LineString(ORIGIN + np.array([(22, 190), (150, 188), (207, 204)])),
        "split": shapely.MultiLineString([moved, shapely.LineString(ORIGIN + np.array([(5, 5), (9, 9)]))]),
    }[edit]
    copy.loc[2, "name"] = "renamed"
    copy.to_file(tmp_path / "copy.gpkg", layer="refined", promote_to_multi=False)
    result = plumbmap.review(streets, tmp_path / "copy.gpkg")
    new = shapes(result.refined)
    assert shapely.equals_identical(new[0], copy.geometry[0])
    assert shapely.distance(shapely.get_point(new[1:4], 0), new[0]).max() < 0.02
    assert shapely.get_point(new[1], 0) == shapely.get_point(new[2], 0)
    assert shapely.distance(shapely.get_point(new[1], 0), new[0].boundary) == 0
    assert list(result.refined["decision"].fillna("")) == ["edited", "accept", "", "", "", "reject"]
    assert list(result.refined["name"][1:3]) == ["b", "renamed"] and (result.refined["note"] == "seen").all()


def test_an_edit_in_the_run_s_own_file_is_noticed(streets, tmp_path):
    folder = shutil.copytree(streets.folder, tmp_path / "run")
    copy = streets.refined.copy()
    copy.loc[0, "geometry"] = with_vertex_moved(copy.geometry[0], -1, (4, 7))
    copy.to_file(folder / "refined.gpkg", layer="refined")
    result = plumbmap.review(folder, folder / "refined.gpkg")
    assert result.summary["decisions"] == {"edited": 1, "undecided": 5}
    assert not faults(result)


def test_held_features_that_disagree_are_named(streets):
    copy = streets.refined.assign(decision=[None, "reject", None, None, None, None])
    copy.loc[0, "geometry"] = with_vertex_moved(copy.geometry[0], 0, (0, 3))
    result = plumbmap.review(streets, copy)
    assert result.summary["network"]["changes"]["junctions_torn"] == 1
    assert "junctions torn" in result.warnings[0] and "Look at feature" in result.warnings[0]


def test_an_unchanged_street_that_is_bent_counts_as_moved(tmp_path):
    run = made_run(tmp_path / "run", layer(STREETS), np.zeros_like)
    copy = run.refined.copy()
    copy.loc[0, "geometry"] = with_vertex_moved(copy.geometry[0], -1, (0, 6))
    result = plumbmap.review(run, copy)
    assert list(result.refined["status"][:5]) == ["edited", "moved", "moved", "moved", "unchanged"]
    assert run.layer("links").empty and not faults(result)


def test_a_footprint_put_back_onto_its_neighbour_is_named(tmp_path):
    houses = layer([shapely.box(100, 100, 120, 120), shapely.box(123, 100, 143, 120), shapely.box(200, 99, 220, 120)])
    result = plumbmap.review(made_run(tmp_path / "run", houses), rejecting(2))
    assert "new overlaps" in result.warnings[0] and "Look at features 1, 2." in result.warnings[0]


def test_a_second_review_keeps_the_first_and_apply_follows_it(streets):
    first = plumbmap.review(streets, rejecting(1))
    second = plumbmap.review(first, rejecting(5))
    assert list(second.refined["decision"].fillna("")) == ["reject", "", "", "", "reject", ""]
    assert not faults(second)
    moved = plumbmap.apply(second, streets.layer("original")).moved
    assert shapely.hausdorff_distance(shapes(moved), shapes(second.refined)).max() < 0.02
    with pytest.raises(InputError, match="already put back feature 1"):
        plumbmap.review(first, rejecting(1).assign(decision="accept"))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2264"])
def test_awkward_shapes_in_degrees_and_feet(tmp_path, crs):
    labels = layer([*shapely.from_wkt(STREETS), *AWKWARD]).to_crs(crs)
    run = made_run(tmp_path / "run", labels)
    numbers = [2, *range(7, len(labels) + 1, 2)]
    result = plumbmap.review(run, rejecting(*numbers))
    original = shapes(run.layer("original"))
    assert [result.refined.geometry[n - 1] for n in numbers] == [original[n - 1] for n in numbers]
    assert result.refined.geometry[7].has_z
    assert result.summary["network"]["changes"]["junctions_torn"] == 0
    moved = plumbmap.apply(run, labels).moved.to_crs(32617)
    assert np.nanmax(shapely.hausdorff_distance(shapes(moved), shapes(run.refined.to_crs(32617)))[:6]) < 0.05
    assert list(moved.geom_type.fillna("")) == list(labels.geom_type.fillna(""))


def test_a_run_of_the_first_release_is_reviewed(tmp_path):
    result = plumbmap.review(FORMER, rejecting(*range(1, 27, 3)))
    assert not faults(result) and result.summary["bent"] > 0
    assert result.model.description == plumbmap.RefineResult.open(FORMER).model.description
    assert plumbmap.evaluate(result, result.layer("original"), None).summary["junctions_torn"] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("feature,decision\n7,reject", "names the feature '7', but run has the features 1 to 6"),
        ("feature,decision\n0,reject", "count rows from 1"),
        ("feature,decision\n1.5,reject", "names the feature '1.5'"),
        ("feature,decision\n1,maybe", "has the decision 'maybe'"),
        ("feature,decision\n1,accept\n1,reject", "two different decisions for feature 1"),
        ("feature,decision,run\n1,accept,r0123", "the report of another run"),
        ("row,decision\n1,accept", "needs the columns feature and decision"),
        ("feature,decision\n1,", "holds no decision"),
    ],
)
def test_a_wrong_table_gets_one_message(streets, tmp_path, text, message):
    (tmp_path / "decisions.csv").write_text(text)
    words = ["review", streets.folder, tmp_path / "decisions.csv", "-o", tmp_path / "out"]
    done = CliRunner().invoke(app, list(map(str, words)))
    assert done.exit_code == 2 and message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_copy_must_be_of_this_run_and_may_be_a_part_of_it(streets, tmp_path):
    other = made_run(tmp_path / "other", layer(STREETS), lambda xy: np.ones_like(xy))
    with pytest.raises(InputError, match="comes from another run"):
        plumbmap.review(streets, other.refined.assign(decision="accept"))
    with pytest.raises(InputError, match="has feature 7, but"):
        plumbmap.review(streets, pd.concat([streets.refined, streets.refined[:1]], ignore_index=True))
    with pytest.raises(InputError, match="no decision and no edit"):
        plumbmap.review(streets, streets.folder / "refined.gpkg")
    with pytest.raises(InputError, match="is an input of this run"):
        plumbmap.review(streets, rejecting(1), streets.folder, overwrite=True)
    part = streets.refined.assign(fid=range(1, 7), Decision="Reject").iloc[[2, 4]]
    gpd.GeoDataFrame(part).to_file(tmp_path / "part.gpkg")
    result = plumbmap.review(streets, tmp_path / "part.gpkg")
    assert list(np.flatnonzero(result.refined["decision"].notna())) == [2, 4]
    assert "lacks features 1, 2, 4, 6" in result.warnings[0]
