import geopandas as gpd
import numpy as np
import pytest
import shapely
from common import CRS, PLACE, best, iou, raster

import plumbmap
from plumbmap import InputError, synthetic
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.models.model import Calibration
from plumbmap.scenes.masks import UNKNOWN
from plumbmap.training.adaptation import beats, confined, no_narrower
from plumbmap.training.held_out import LOGITS, calibrate
from plumbmap.training.labels import VectorLabels
from plumbmap.training.trainer import PEAK_RATE


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("chips"), ["image,labels"]
    for i in range(10):
        scene, water = synthetic.flood(96, seed=i)
        place = PLACE @ PLACE.translation(100 * i, 0)
        raster(folder / f"{i}.tif", scene.values, scene.names, transform=place)
        raster(
            folder / f"{i}_mask.tif", np.where(np.arange(96) < 5, 255, water.values).astype(np.uint8), transform=place
        )
        lines.append(f"{i}.tif,{i}_mask.tif")
    (folder / "all.csv").write_text("\n".join(lines))
    (folder / "two.csv").write_text("\n".join(lines[:3]))
    return folder / "all.csv"


def test_a_table_goes_through_train_predict_and_evaluate(table):
    trained = plumbmap.train(table, val=table.with_name("two.csv"), steps=60, uncertainty="dropout")
    assert trained.summary["training_blocks"] == 8 and "overlap the validation ground" in trained.warnings[0]
    result = plumbmap.predict(table.with_name("two.csv"), trained.model, samples=16, layers=["agreement"])
    assert list(result.parts) == ["0", "1"]
    scores = plumbmap.evaluate(result, table.with_name("two.csv"), None).summary
    assert scores["iou"] > 0.8 and scores["pixels"] == 2 * 96 * 91 and scores["max_extent_recall"] >= 0.9
    tiled = plumbmap.predict(table.with_name("0.tif"), trained.model, samples=16, tile=48)
    assert np.abs(tiled.probability.astype(int) - result.parts["0"].probability).max() <= 1


def test_training_on_the_validation_ground_alone_is_refused(table):
    with pytest.raises(InputError, match="apart from the validation ground"):
        plumbmap.train(table, val=table)


def test_several_classes():
    rng = np.random.default_rng(0)
    mask = rng.choice(np.uint8([0, 2, 10]), (12, 12)).repeat(16, 0).repeat(16, 1)
    image = (np.stack([mask == 2, mask == 10]) + rng.normal(0, 0.3, (2, 192, 192)), PLACE, CRS)
    result = plumbmap.predict(image, plumbmap.train(image, (mask, PLACE, CRS), steps=70).model)
    assert result.probability.shape == (2, 192, 192) and result.summary["classes"] == ["2", "10"]
    assert np.mean(np.uint8([0, 2, 10])[result.read("classes")] == mask) > 0.9
    assert min(row["recall"] for row in plumbmap.evaluate(result, (mask, PLACE, CRS), None).summary["classes"]) > 0.85


def test_adapting_the_starter_within_a_time_budget_on_a_black_and_white_mask(radar, valley, flooded):
    """On the real clock: however few steps a machine manages, the result must be no worse."""
    water = valley[1].values[0]
    trained = plumbmap.train(radar, water * np.uint8(255), model="starter", steps=10**6, minutes=0.03, patience=12)
    assert trained.summary["steps"] < 1000 and trained.summary["classes"] == ["water"]
    assert trained.summary["calibration"]["area_error"] is not None
    adapted = plumbmap.flood(radar, model=trained.model, products=False)
    assert iou(best(adapted), water == 1) > iou(best(flooded), water == 1) - 0.01


def test_comparing_kinds_of_uncertainty(table):
    result = plumbmap.compare(
        table, reference=table.with_name("two.csv"), vary=["uncertainty=none,fast"], fix=["steps=12"], seeds=2
    )
    assert [(row["name"], row["seed"]) for row in result.summary["runs"]][1:3] == [
        ("uncertainty=fast", 0),
        ("uncertainty=none", 1),
    ]
    assert result.summary["table"][0]["iou"] == pytest.approx(
        np.mean([r["iou"] for r in result.summary["runs"][::2]]), abs=1e-4
    )


def test_comparing_the_published_methods(streams, image):
    fixed = ["steps=40", "rounds=2", "width=4", "max-shift=12"]
    vary = ["method=none,self,patch,wssdl,ruadl"]
    result = plumbmap.compare(
        image, streams.labels, reference=streams.truth, vary=vary, fix=fixed, seeds=1, holdout=0.2
    )
    rows = {row["name"].removeprefix("method="): row for row in result.summary["table"]}
    assert all(
        rows[name]["error"] == rows[name]["error_before"] and rows[name]["f1"] > 0.1
        for name in ("none", "self", "patch")
    )
    assert all(rows[name]["line_iou"] > rows[name]["line_iou_before"] for name in ("wssdl", "ruadl"))
    assert {"table.csv", "plots.png", "rounds.csv"} <= set(result.run["outputs"])


def test_a_model_that_is_never_sure_still_has_a_best_estimate():
    counts = np.zeros((1, 2, len(LOGITS)))
    counts[0, :, np.searchsorted(LOGITS, [-5, -1.1])] = [[99_300, 700], [7500, 2500]]
    assert 0.01 < calibrate(counts).best < 0.25


def test_the_starting_model_is_kept_when_training_does_harm(radar, water, flooded, monkeypatch):
    monkeypatch.setitem(PEAK_RATE, "compact", 2.0)
    trained = plumbmap.train(radar, water, model="starter", steps=2)
    assert trained.summary["starting_model"]["kept"] and "did not beat" in trained.warnings[-1]
    assert np.array_equal(plumbmap.predict(radar, trained.model).probability, flooded.probability)


@pytest.mark.parametrize(("changed", "wins"), [(0.03, True), (0.3, False)])
def test_a_small_gain_on_held_out_ground_cannot_vouch_for_a_large_change_to_the_map(changed, wins):
    def counts(missed):
        histogram = np.zeros((2, len(LOGITS)))
        histogram[:, np.searchsorted(LOGITS, [-4, 4])] = [[1000, 0], [missed, 1000 - missed]]
        return histogram

    calibration = Calibration(pixels=2000)
    assert beats(counts(20), calibration, counts(40), calibration, changed) == wins


def test_adapting_learns_water_that_the_starter_misses(valley):
    water = valley[1].values[0]
    roughened = (valley[0].values + np.reshape([9, 7], (2, 1, 1)) * water, PLACE, CRS)
    trained = plumbmap.train(roughened, (water, PLACE, CRS), model="starter", steps=25)
    before, after = (iou(best(plumbmap.predict(roughened, model)), water == 1) for model in ("starter", trained.model))
    assert not trained.summary["starting_model"]["kept"] and after > before + 0.1


def test_dry_ground_alone_can_be_taught_and_water_is_not_forgotten(valley):
    values = valley[0].values.copy()
    water = valley[1].values[0] == 1
    fallow = np.zeros_like(water)
    fallow[np.arange(256) % 64 < 32, :56] = True
    water[:, :56] = False
    values[:, :, :56] = synthetic.flood(256, seed=0)[0].values[:, :, -56:].clip(np.reshape([-14, -20], (2, 1, 1)))
    values[:, fallow] -= np.reshape([7, 10], (2, 1))
    scene = (values, PLACE, CRS)
    looked_at = gpd.GeoSeries([shapely.box(*PLACE @ (0, 0), *PLACE @ (40, 256))], crs=CRS)
    trained = plumbmap.train(scene, looked_at[:0], model="starter", complete=looked_at, steps=40)
    before, after = (best(plumbmap.predict(scene, model)) for model in ("starter", trained.model))
    assert before[fallow].mean() > 0.6 and after[fallow].mean() < 0.25 and after[water].mean() > 0.9


def test_recalibrating_never_narrows_the_extents_or_drops_the_area_interval():
    old = Calibration(area_error=2, pixels=10**6)
    collapsed = Calibration(best=0.5, sure=0.4, possible=(0.9,) * len(old.possible), pixels=1000)
    widened = no_narrower(collapsed, old)
    assert widened.thresholds(0.9) == pytest.approx((0.1, 0.5, 0.9)) and widened.area_error == 2


def test_ground_outside_the_complete_area_teaches_nothing():
    cut_short = Area(np.array([shapely.box(5, 0, 20, 10), shapely.box(30, 0, 35, 5)]))
    near = Area(shapely.buffer(cut_short.shapes, 32))
    labels = VectorLabels({"water": cut_short}, near, Area(np.array([shapely.box(0, 0, 20, 10)])))
    assert confined(labels).read(Window(0, 0, 1, 40))[0].tolist() == [0] * 5 + [1] * 15 + [UNKNOWN] * 20
