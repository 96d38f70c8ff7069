"""Small jobs with no options, which only a packaged model can see."""

from pathlib import Path

import numpy as np
import pytest
import shapely
import torch
from drawn import hillside, layer, off_by, picture
from shapely import affinity

import plumbmap
from plumbmap.models import packaged
from plumbmap.networks.sampling import Predictor
from plumbmap.refinement.features import make_plan
from plumbmap.scenes.images import open_scene
from plumbmap.settings import RefineSettings

STREETS = shapely.from_wkt([
    "LINESTRING (0 60, 70 64)", "LINESTRING (70 64, 130 67, 192 70)", "LINESTRING (70 64, 74 0)",
    "LINESTRING (70 64, 66 140, 150 146)",
])  # fmt: skip
ROOFS = np.array([
    affinity.rotate(shapely.box(x, y, x + 26 + y % 7, y + 18 + x % 9), 7 * x + y)
    for x in (20, 81, 142) for y in (22, 84, 146)
])  # fmt: skip


@pytest.fixture(scope="module")
def town():
    return picture(STREETS)


@pytest.fixture(scope="module")
def corrected(town):
    return plumbmap.refine(town, layer(STREETS, (5, -4)))


def roofs(shapes=ROOFS):
    return picture(shapes, half_width=0, colour=(190, 120, 100), pixel=0.5)


def test_streets_land_on_the_picture_and_keep_their_vertices(corrected):
    truth = layer(STREETS)
    assert (corrected.summary["feature"], corrected.summary["correction"]) == ("road", "shift")
    assert off_by(corrected, truth).max() < 1.2
    assert corrected.refined.count_coordinates().tolist() == truth.count_coordinates().tolist()
    assert not any(corrected.summary["network"]["changes"].values())
    assert corrected.band.contains(truth.geometry).all() and corrected.refined["sigma"].max() < 2


def test_the_saved_model_sees_the_same_streets(corrected, town):
    assert off_by(plumbmap.refine(town, layer(STREETS, (-3, 6)), model=corrected.folder), layer(STREETS)).max() < 1.5
    assert (
        plumbmap.evaluate(plumbmap.predict(town, corrected.folder), layer(STREETS), None, width=7).summary["iou"] > 0.6
    )


@pytest.mark.parametrize("bands", ["grey", "sixteen bits", "four bands"])
def test_other_cameras_give_the_same_streets(town, bands):
    values = town[0].astype(np.uint16)
    values = {
        "grey": town[0][:1],
        "sixteen bits": 40 * values + 900,
        "four bands": np.vstack([values, 255 - values[:1]]),
    }
    result = plumbmap.refine((values[bands], *town[1:]), layer(STREETS, (5, -4)))
    assert result.summary["feature"] == "road" and off_by(result, layer(STREETS)).max() < 1.5


def test_a_right_layer_stays_bit_for_bit(town):
    labels = layer(STREETS).to_crs(4326)
    result = plumbmap.refine(town, labels)
    assert result.refined.geometry.to_wkb().tolist() == labels.geometry.to_wkb().tolist()
    assert result.summary["correction"] == "none" and set(result.refined["status"]) == {"unchanged"}


def test_one_wrong_roof_in_a_right_layer_moves_alone():
    labels = layer([affinity.translate(ROOFS[0], 7, -5), *ROOFS[1:]], pixel=0.5)
    result = plumbmap.refine(roofs(), labels)
    assert off_by(result, layer(ROOFS, pixel=0.5))[0] < 0.7
    assert result.refined.geometry[1:].to_wkb().tolist() == labels.geometry[1:].to_wkb().tolist()


def test_a_lone_road_off_to_one_side_does_not_slide():
    road = shapely.LineString([(120, -5), (128, 90), (124, 170), (135, 261)])
    truth = layer([shapely.clip_by_rect(road, 0, 25, 256, 230)])
    labels = truth.set_geometry(truth.translate(7, 0))
    result = plumbmap.refine({"elevation": hillside(road)}, labels)
    assert "DEM" in result.summary["knowledge"] and off_by(result, truth)[0] < 1.5
    ends = [frame.get_coordinates().to_numpy()[[0, -1], 1] for frame in (result.refined, labels)]
    assert np.abs(ends[0] - ends[1]).max() < 1.2


def test_a_lone_line_that_moves_far_has_a_wider_band_than_in_company(town):
    among_others = plumbmap.refine(town, layer(STREETS, (0, 9))).refined["sigma"][1]
    far, near = (plumbmap.refine(town, layer(STREETS[1:2], (0, off))).refined["sigma"][0] for off in (9, 2))
    assert far > 2 * near and far > 1.5 * among_others
    pieces = shapely.from_wkt(["LINESTRING (70 64, 130 67)", "LINESTRING (130 67, 192 70)"])
    assert plumbmap.refine(town, layer(pieces, (0, 9))).refined["sigma"].min() > 0.9 * far


@pytest.mark.parametrize("gap", [14, -22])
def test_a_lone_road_is_not_moved_to_its_twin(gap):
    road = shapely.LineString([(0, 90), (100, 96), (192, 92)])
    twins = picture([road, affinity.translate(road, 0, gap)])
    for off in (-3, 3):
        result = plumbmap.refine(twins, layer([road], (0, off)))
        assert off_by(result, layer([road]))[0] < 1.5
        assert 1.96 * result.refined["sigma"][0] > abs(gap), "nothing rules the twin out"


def test_the_band_holds_a_half_hidden_road_beside_a_clear_line():
    road = shapely.LineString([(0, 90), (192, 94)])
    glimpses = [shapely.clip_by_rect(road, start, 0, start + 50, 192) for start in (0, 100)]
    clear = affinity.translate(road, 0, 16)
    truth = layer([road])
    assert plumbmap.refine(picture([*glimpses, clear]), layer([road], (0, 3))).band.contains(truth.geometry).all()
    assert plumbmap.refine(picture([clear]), layer([clear], (0, 3))).refined["sigma"][0] < 2.5


def test_a_bend_that_the_label_cuts_gains_a_few_vertices():
    x = np.linspace(0, 192, 40)
    road = shapely.LineString(np.column_stack([x, 90 + 12 * np.sin(x / 192 * np.pi)]))
    result = plumbmap.refine(picture([road]), layer([shapely.LineString([(0, 90), (192, 90)])]))
    assert off_by(result, layer([road]))[0] < 2 and 2 < result.refined.count_coordinates()[0] < 10


def test_a_vertex_added_across_180_degrees_lies_on_the_road():
    x = np.linspace(0, 192, 40)
    road = shapely.LineString(np.column_stack([x, 90 + 12 * np.sin(x / 192 * np.pi)]))
    values, place, _ = picture([road])
    crs = "+proj=tmerc +lon_0=180 +lat_0=-17 +x_0=540090 +y_0=3950000 +datum=WGS84"
    labels, truth = (
        layer([line]).set_crs(crs, allow_override=True) for line in (shapely.LineString([(0, 90), (192, 90)]), road)
    )
    found = plumbmap.refine((values, place, crs), labels.to_crs(4326)).refined
    assert found.count_coordinates()[0] > 2 and found.to_crs(crs).hausdorff_distance(truth)[0] < 2


def test_shape_shift_is_one_translation_for_everything(town):
    far = shapely.LineString([(900, 900), (950, 990)])
    labels = layer([*STREETS, far], (5, -4))
    result = plumbmap.refine(town, labels, shape="shift")
    moves = result.refined.get_coordinates().to_numpy() - labels.get_coordinates().to_numpy()
    assert np.ptp(moves, axis=0).max() < 1e-6 and moves[0] == pytest.approx((-5, -4), abs=0.7)
    assert result.summary["layer_shift"] == pytest.approx(moves[0], abs=0.05)


def test_a_roof_turns_and_grows_where_that_is_clear_and_keeps_its_angles():
    wrong = [affinity.rotate(ROOFS[0], 8), affinity.scale(ROOFS[1], 0.86, 0.86), *ROOFS[2:]]
    labels = layer(wrong, (5, 4), 0.5)
    result = plumbmap.refine(roofs(), labels)
    assert result.summary["feature"] == "building"
    assert off_by(result, layer(ROOFS, pixel=0.5)).max() < 0.65
    walls = np.diff(result.refined.get_coordinates().to_numpy().reshape(-1, 5, 2), axis=1)
    assert np.abs((walls * np.roll(walls, 1, axis=1)).sum(-1)).max() < 1e-6
    assert np.allclose(result.refined.area[2:], labels.area[2:])


def test_followers_change_nothing_about_the_others(corrected, town):
    pipes = shapely.from_wkt(["LINESTRING (10 100, 180 110)", "LINESTRING (20 20, 60 180)"])
    labels = layer([*STREETS, *pipes], (5, -4), kind=["street"] * 4 + ["pipe"] * 2)
    result = plumbmap.refine(town, labels, follow="kind = 'pipe'")
    assert result.refined.geometry[:4].geom_equals_exact(corrected.refined.geometry, 1e-6).all()
    assert off_by(result, layer([*STREETS, *pipes]))[4:].max() < 1.5


def test_our_own_result_as_input_gets_new_fields_in_place_of_the_old(town):
    first = plumbmap.refine(town, layer(STREETS, (5, -4), status=list("abcd")))
    second = plumbmap.refine(town, f"{first.folder / 'refined.gpkg'}::refined")
    assert list(second.refined.columns) == list(first.refined.columns)
    assert second.refined["status"].tolist() == list("abcd") and set(second.refined["status_2"]) == {"unchanged"}


def test_z_and_m_go_with_their_vertices(town):
    texts = [
        ", ".join(f"{x} {y} 7.5 {i}" for i, (x, y) in enumerate(line.coords))
        for line in layer(STREETS, (5, -4)).geometry
    ]
    labels = layer(STREETS).set_geometry(shapely.from_wkt([f"LINESTRING ZM ({text})" for text in texts]), crs=town[2])
    result = plumbmap.refine(town, labels)
    found, given = (
        shapely.get_coordinates(f.geometry.array, include_z=True, include_m=True) for f in (result.refined, labels)
    )
    assert (found[:, 2:] == given[:, 2:]).all() and off_by(result, layer(STREETS)).max() < 1.2


@pytest.mark.parametrize("image", ["noise", "another place"])
def test_a_given_model_moves_nothing_where_it_cannot_see_three_lines(corrected, town, image):
    values = np.random.default_rng(0).permuted(town[0].reshape(3, -1), axis=1).reshape(town[0].shape)
    if image == "another place":
        values = picture([shapely.LineString([(0, 180), (192, 10)])])[0]
    result = plumbmap.refine((values, *town[1:]), layer(STREETS[:3], (5, -4)), model=corrected.model)
    assert result.refined["shift_max"].max() == 0 and result.refined["sigma"].min() > 5
    assert not result.summary["learnt"] and result.warnings


@pytest.mark.parametrize(
    ("options", "feature"), [({}, "road"), ({"feature": "other"}, None), ({"network": "unet"}, None)]
)
def test_what_auto_chooses(town, options, feature):
    plan = make_plan(open_scene(town), layer(STREETS, (5, -4)), "streets", RefineSettings(**options), None)
    assert (plan.model and plan.model.feature) == feature


@pytest.mark.parametrize("model", packaged.FEATURE_MODELS, ids=lambda model: model.name)
def test_a_packaged_model_sees_no_further_than_its_halo(model):
    network = plumbmap.Model.load(packaged.STARTER.with_name(f"{model.name}.safetensors")).network
    x = torch.randn(1, 4, 32, 320, generator=torch.Generator().manual_seed(0))
    changed = x.clone()
    changed[..., 160 + network.trunk.halo :] += 5
    before, after = (Predictor(network, 1).logits(image) for image in (x, changed))
    assert torch.allclose(before[..., :160], after[..., :160], atol=1e-4) and not torch.allclose(before, after)


def test_networks_that_have_learnt_nothing_do_not_replace_the_packaged_model(corrected, town):
    result = plumbmap.refine(town, layer(STREETS, (5, -4)), steps=1, rounds=2)
    assert len(result.summary["rounds"]) == 4 and result.summary["knowledge"] == "the packaged road model"
    assert result.refined.geom_equals_exact(corrected.refined.geometry, 1e-6).all()


def test_all_packaged_weights_are_under_15_mb():
    assert sum(path.stat().st_size for path in Path(packaged.STARTER.parent).iterdir()) < 15e6
