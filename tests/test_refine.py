from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import rasterio.features
import shapely
from affine import Affine
from common import CRS, QUICK, best, iou, raster

import plumbmap
from plumbmap import synthetic
from plumbmap.alignment.estimate import Estimate
from plumbmap.geometry.area import burn
from plumbmap.grid import Window
from plumbmap.refinement.features import make_plan
from plumbmap.scenes.images import open_scene
from plumbmap.settings import RefineSettings

ONCE = QUICK | {"rounds": 2}


def scores(result, truth):
    return plumbmap.evaluate(result, truth, None).summary


@pytest.fixture(scope="module")
def again(refined, streams, image):
    return plumbmap.refine(image, streams.labels, model=refined.model, **ONCE)


def test_lines_land_on_the_streams_inside_their_bands(refined, streams):
    found = scores(refined, streams.truth)
    assert found["error"] < found["error_before"] / 4 and found["coverage"] > 0.9
    assert refined.summary["band_half_width"] < 2, "a band wider than the 4 m stream says little"
    assert found["junctions_torn"] == found["new_loops"] == found["new_crossings"] == 0
    assert refined.refined["name"].tolist() == streams.labels["name"].tolist()
    assert set(refined.refined["status"]) == {"moved"}
    starts = [shapely.get_point(frame.geometry.array, 0) for frame in (refined.refined, streams.truth)]
    assert shapely.distance(*starts).max() < 10
    styles = pyogrio.read_dataframe(refined.folder / "refined.gpkg", layer="layer_styles").set_index("f_table_name")
    assert ElementTree.fromstring(styles["styleQML"]["refined"]).find("renderer-v2").get("attr") == "status"


def test_its_model_goes_through_predict(refined, streams, image):
    assert plumbmap.evaluate(plumbmap.predict(image, refined.folder), streams.truth, None, width=4).summary["iou"] > 0.6


def test_saved_settings_repeat_a_run_exactly(refined, streams, image):
    repeated = plumbmap.refine(image, streams.labels, settings=refined.folder / "run.json")
    assert repeated.refined.geometry.to_wkb().tolist() == refined.refined.geometry.to_wkb().tolist()


def test_an_existing_model_refines_a_new_area_and_finds_what_is_missing(refined):
    other = synthetic.streams(320, seed=5, error=3)
    image = (other.image.values, other.image.transform, CRS)
    result = plumbmap.refine(
        image, other.labels[:-1], model=refined.model, trace=True, max_shift=12, estimate_widths=True, rounds=3
    )
    assert scores(result, other.truth[:-1])["error"] < 0.8
    assert other.truth.geometry.iloc[-1].buffer(4).intersection(result.layer("missing").union_all()).length > 30
    assert result.refined["width"].median() == pytest.approx(4.5, abs=1.5)


@pytest.mark.parametrize("change", ["direction", "order", "crs", "south up"])
def test_the_result_does_not_depend_on_how_the_input_is_stored(refined, again, streams, image, change):
    labels = streams.labels
    labels = {
        "direction": labels.set_geometry(labels.reverse()),
        "order": labels[::-1],
        "crs": labels.to_crs(2264),
    }.get(change, labels)
    if change == "south up":
        image = (streams.image.values[:, ::-1], streams.image.transform @ Affine(1, 0, 0, 0, -1, 320), CRS)
    found = plumbmap.refine(image, labels, model=refined.model, **ONCE).refined
    assert found.crs == labels.crs
    found = found.to_crs(CRS).set_index("name").loc[again.refined["name"]]
    assert shapely.hausdorff_distance(found.geometry.array, again.refined.geometry.array).max() < 0.1


def test_with_noise_for_an_image_nothing_moves_and_the_run_says_so(streams):
    noise = np.random.default_rng(0).normal(size=(3, 320, 320))
    result = plumbmap.refine((noise, streams.image.transform, CRS), streams.labels, **QUICK | {"steps": 15})
    assert "learnt nothing" in result.warnings[0]
    assert result.refined.geom_equals_exact(streams.labels, 0).all()
    assert set(result.refined["status"]) == {"no evidence"} and result.refined["sigma"].min() > 4


def test_locking_following_selecting_and_draping(refined, streams, image):
    labels = streams.labels.assign(kind=["fixed", "pipe", *["stream"] * 23, "other"])
    result = plumbmap.refine(
        image,
        labels,
        model=refined.model,
        lock="kind = 'fixed'",
        follow="kind = 'pipe'",
        select="kind != 'other'",
        drape=True,
        **ONCE,
    )
    out = result.refined
    assert out["status"][[0, 1, 25]].tolist() == ["locked", "no evidence", "locked"]
    assert out.geometry[[0, 25]].to_wkb().tolist() == labels.geometry[[0, 25]].to_wkb().tolist()
    assert out["shift_max"][1] > 1 and out["sigma"][1] > out["sigma"][2:].median()
    assert result.summary["network"]["changes"]["junctions_torn"] == 0
    assert out.geometry[1:25].has_z.all() and 185 < out.geometry[3].coords[0][2] < 205
    upstream = plumbmap.refine(
        image, labels.set_geometry(labels.reverse()), model=refined.model, drape=True, **ONCE
    ).refined
    main = [0, 1, 2, 3, 4]
    assert upstream["uphill"][main].sum() >= 4 and upstream["climb"][main].sum() > 3 * out["climb"][main].sum()


def test_unlabelled_ground_is_taught_only_where_labels_are_complete(streams, image, tmp_path):
    for complete in (None, "all"):
        plan = make_plan(open_scene(image), streams.labels[:13], "a", RefineSettings(complete=complete, **QUICK), None)
        method = plan.method(tmp_path)
        taught = np.zeros((320, 320), bool)
        data = method.learner.training_set(Estimate.unmoved(plan.layout, 4), plan.layout.roles.half_width)
        for block, patch in data.patches.items():
            inside = block.window.overlap(plan.scene.grid.window)
            inside.cut(taught, plan.scene.grid.window)[:] |= inside.cut(patch.weight, block.window)
        assert taught[:, 210:].any() == bool(complete)


def test_withheld_ground_is_never_taught(streams, image, tmp_path):
    left, bottom, _, top = streams.truth.total_bounds
    west = gpd.GeoSeries([shapely.box(left - 99, bottom - 99, 540_160, top + 99)], crs=CRS)
    for withhold in (None, west):
        settings = RefineSettings(withhold=withhold, feature="other", **QUICK)
        plan = make_plan(open_scene(image), streams.labels, "a", settings, None)
        learner = plan.method(tmp_path).learner
        data = learner.training_set(Estimate.unmoved(plan.layout, 4), plan.layout.roles.half_width)
        columns = np.concatenate([np.nonzero(p.weight)[1] + block.window.col for block, p in data.patches.items()])
        assert (columns.min() >= 160) == (withhold is not None) and columns.max() > 280


def test_a_line_that_the_image_does_not_show_is_first_in_the_review_order(refined, streams, image):
    invented = shapely.LineString([(540_150, 3_949_700), (540_170, 3_949_720), (540_160, 3_949_740)])
    labels = gpd.GeoSeries([*streams.labels.geometry, invented], crs=CRS)
    out = plumbmap.refine(image, labels, model=refined.model, **ONCE).refined
    assert out["review_rank"].iloc[-1] == 1 and sorted(out["review_rank"]) == list(range(1, 28))


def test_footprints_of_two_classes_keep_their_shape():
    town = synthetic.buildings(280)
    labels, image = town.labels.assign(roof=np.arange(49) % 2), (town.image.values, town.image.transform, CRS)
    result = plumbmap.refine(image, labels, class_field="roof", max_shift=5, steps=35, rounds=4)
    found = scores(result, town.truth)
    assert found["error"] < found["error_before"] / 3 and found["coverage"] > 0.85
    assert np.allclose(result.refined.area, labels.area) and (result.refined.count_coordinates() == 5).all()
    assert not result.band.contains(result.refined.centroid).any()
    assert result.model.description.classes == ("0", "1")
    turned = shapely.polygons(labels.get_coordinates().to_numpy().reshape(-1, 5, 2)[:, [2, 3, 0, 1, 2]])
    a, b = (
        plumbmap.refine(image, frame, model=result.model, class_field="roof", max_shift=5, rounds=2).refined
        for frame in (labels, labels.set_geometry(turned, crs=CRS))
    )
    assert a.hausdorff_distance(b).max() < 0.05


def test_rough_flood_outlines_train_a_better_model_once_refined(radar, valley):
    truth, window = valley[1].values[0] == 1, Window(0, 0, 256, 256)
    shapes = [shapely.geometry.shape(s) for s, v in rasterio.features.shapes(valley[1].values[0]) if v]
    rough = synthetic.misplace(
        shapely.segmentize(shapely.simplify(np.array([max(shapes, key=lambda s: s.area)]), 4), 9), 6, 25, (7, 0)
    )
    labels = gpd.GeoDataFrame(geometry=gpd.GeoSeries(rough).affine_transform(valley[0].transform.to_shapely()), crs=CRS)
    result = plumbmap.refine(radar, labels, max_shift=220, steps=40, rounds=5)
    pixels = result.refined.affine_transform((~valley[0].transform).to_shapely())
    assert result.refined.is_valid.all() and iou(burn(pixels, window), truth) > iou(burn(rough, window), truth) + 0.05

    def taught_by(frame):
        """Over three seeds, since one short training on rough labels scores anything from 0.65 to 0.9."""
        models = (plumbmap.train(radar, frame, steps=60, complete="all", seed=seed).model for seed in range(3))
        return np.mean([iou(best(plumbmap.predict(radar, model)), truth) for model in models])

    assert taught_by(result.refined) > max(taught_by(labels), 0.8)


def test_a_picture_without_georeferencing_works_in_pixels(refined, streams, tmp_path):
    path = raster(tmp_path / "plain.tif", streams.image.values, streams.image.names, crs=None, transform=None)
    labels, truth = (
        f.affine_transform((~streams.image.transform).to_shapely()).set_crs(None, allow_override=True)
        for f in (streams.labels, streams.truth)
    )
    result = plumbmap.refine(path, labels, model=refined.model, **ONCE)
    assert result.summary["unit"] == "px" and scores(result, truth)["error"] < 0.8
