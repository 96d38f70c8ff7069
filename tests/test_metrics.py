import numpy as np
import pytest
import shapely
from common import raster
from scipy import special
from sklearn import metrics as sk

import plumbmap
from plumbmap.geometry import topology
from plumbmap.metrics import area_interval as areas
from plumbmap.metrics import pixels, position
from plumbmap.training import held_out


def test_the_counts_of_he_et_al_table_2():
    scores = pixels.classification(np.array([[9846378, 51599], [40552, 96671]]))
    assert [round(scores[name], 3) for name in ("precision", "recall", "f1")] == [0.652, 0.704, 0.677]
    avu = pixels.accuracy_versus_uncertainty([742436, 53236, 397575, 237981])
    assert [round(value, 3) for value in avu.values()] == [0.933, 0.374, 0.534, 0.685]
    assert round(pixels.classification(np.array([[9818176, 79801], [79672, 57551]]))["f1"], 3) == 0.419
    assert round(pixels.accuracy_versus_uncertainty([248182, 18295, 460083, 90005])["avu"], 3) == 0.278


def test_evaluate_agrees_with_scikit_learn(flooded, valley, water):
    result = plumbmap.evaluate(flooded, water, None)
    truth, said = valley[1].values.ravel(), flooded.extent.ravel() >= 2
    expected = {
        "accuracy": sk.accuracy_score(truth, said),
        "precision": sk.precision_score(truth, said),
        "recall": sk.recall_score(truth, said),
        "f1": sk.f1_score(truth, said),
        "iou": sk.jaccard_score(truth, said),
        "kappa": sk.cohen_kappa_score(truth, said),
        "brier": sk.brier_score_loss(truth, flooded.probability.ravel() / 100),
        "auroc": sk.roc_auc_score(truth == said, flooded.confidence.ravel()),
        "avu_inaccurate": (flooded.confidence.ravel() < 90)[truth != said].mean(),
    }
    assert {name: result.summary[name] for name in expected} == pytest.approx(expected)
    assert "cases.tif" in result.run["outputs"]


def test_pavpu_and_ece_by_hand():
    right = np.array([[1, 1, 1, 1, 0, 0, 0, 1, 1, 1]] * 2)
    certainty = np.array([[99, 85, 60, 99, 95, 95, 50, 50, 99, 99]] * 2)
    known = np.arange(10) < np.full((2, 1), 8)
    cases = pixels.patch_cases(right, certainty, known, 2, 0.5, 90)
    assert cases.tolist() == [1, 1, 1, 1]
    assert list(pixels.pavpu(np.array([6, 1, 2, 3])).values()) == [0.75, 0.6, 0.75]
    counts = np.zeros((2, 101))
    counts[:, 20], counts[:, 90] = (60, 40), (10, 90)
    assert pixels.reliability(counts)["ece"] == pytest.approx(0.1)


def test_calibration_undoes_overconfidence_and_sets_the_extents():
    pixels_at = 1e6 * np.exp(-((held_out.LOGITS + 2) ** 2) / 60)
    p = special.expit(0.5 * held_out.LOGITS - 1)
    found = held_out.calibrate(np.stack([pixels_at * (1 - p), pixels_at * p])[None])
    assert (found.slope, found.offset) == pytest.approx((0.5, -1), abs=0.02)
    possible, _, sure = found.thresholds(0.9)
    assert (pixels_at * p)[p >= possible].sum() / (pixels_at * p).sum() == pytest.approx(0.9, abs=0.01)
    assert (pixels_at * p)[p >= sure].sum() / pixels_at[p >= sure].sum() == pytest.approx(0.95, abs=0.01)


def test_the_area_interval_covers_under_shared_errors():
    rng, logits = np.random.default_rng(0), np.linspace(-6, 6, 50)
    area = rng.gamma(1, 100, (2000, 50))
    truth = (area * special.expit(logits + rng.normal(0, 0.8, (2000, 1)))).sum(1)
    least, best, most = extents = np.stack([area @ (logits > limit) for limit in (1.8, 0, -2.2)])
    error = areas.fit_error(area[:1000], special.expit(logits), truth[:1000], extents[:, :1000])
    _, low, high = areas.interval(area, special.expit(logits), error)
    covered = (np.clip(low, least, best) <= truth) & (truth <= np.clip(high, best, most))
    assert np.mean(covered[1000:]) == pytest.approx(0.9, abs=0.03)
    assert areas.fit_error(area[:5], special.expit(logits), truth[:5], extents[:, :5]) is None


def test_position_scores_of_parallel_lines():
    ours, truth = (shapely.linestrings([[(0, y), (100, y)], [(0, 50), (100, 50)]]) for y in (2, 0))
    scores = position.scores(ours, shapely.buffer(ours, 1, cap_style="flat"), truth, 1, by_row=True)
    assert (scores["error"], scores["coverage"], scores["band_over_rms"]) == pytest.approx((1, 0.5, 0.5**0.5))
    assert position.line_iou(ours[:1], truth[:1], 4) == pytest.approx(1 / 3, abs=0.01)


def test_a_perfect_result_has_no_error_to_measure_its_bands_by():
    line = shapely.linestrings([[(500_000.1, 0.7), (500_100.3, 33.1)]])
    assert position.scores(line, shapely.buffer(line, 1), line, 1, by_row=True)["band_over_rms"] is None


def test_the_network_check_finds_each_fault():
    before = shapely.from_wkt(
        ["LINESTRING (0 0, 9 0)", "LINESTRING (9 0, 9 9)", "LINESTRING (20 0, 25 5, 30 0, 22 -4)"]
    )
    after = shapely.from_wkt(
        ["LINESTRING (0 0, 10 0)", "LINESTRING (9 -1, 9 9)", "LINESTRING (20 0, 25 5, 30 0, 20 4)"]
    )
    before = np.append(before, [shapely.box(0, 20, 5, 25), shapely.box(5, 20, 9, 25)])
    after = np.append(after, [shapely.box(0, 20, 6, 25), shapely.box(5, 20, 9, 25)])
    counts, rows = topology.changes(before, after, 1e-6)
    assert set(counts.values()) == {1}
    assert rows.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("collar", [0, 9])
def test_a_reference_of_land_and_water_is_not_all_water(flooded, valley, collar, tmp_path):
    codes = valley[1].values[0].astype(np.uint8) + 1
    codes[:collar] = 0
    reference = raster(tmp_path / "reference.tif", codes, nodata=0)
    with pytest.raises(plumbmap.InputError, match=r"values 1, 2.*--class-values"):
        plumbmap.evaluate(flooded, reference, None)
    summary = plumbmap.evaluate(flooded, reference, None, class_values=[2], ignore=[0]).summary
    assert summary["iou"] > 0.9 and summary["pixels"] == 256 * (256 - collar)


def test_the_classes_of_a_reference_are_judged_over_all_chips(valley, tmp_path):
    for code in (1, 2):
        raster(tmp_path / f"{code}.tif", valley[0].values[:, :40, :40], ("VV", "VH"))
        raster(tmp_path / f"{code}_mask.tif", np.full((40, 40), code, np.uint8))
    table = tmp_path / "chips.csv"
    table.write_text("image,labels\n1.tif,1_mask.tif\n2.tif,2_mask.tif")
    with pytest.raises(plumbmap.InputError, match="--class-values"):
        plumbmap.evaluate(plumbmap.predict(table, "starter"), table, None)
