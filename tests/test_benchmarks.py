"""The benchmarks' scores, on cases whose answers are known."""

import json

import numpy as np
import pytest
import shapely
from common import raster
from examples import ROOT, load

from plumbmap import synthetic

BENCHMARKS = ROOT / "benchmarks"
TEE = shapely.from_wkt(["LINESTRING (0 50, 100 50)", "LINESTRING (100 50, 200 50)", "LINESTRING (100 50, 100 150)"])


@pytest.fixture(scope="module")
def lines():
    return load(BENCHMARKS / "score_lines.py")


def shifted(shapes, x, y):
    return shapely.transform(shapes, lambda xy: xy + np.array([x, y]))


def write_case(folder, labels, reference, matched=True):
    for name, shapes in (("labels", labels), ("reference", reference)):
        synthetic.layer(shapes, 1, {}).to_file(folder / f"{name}.gpkg")
    description = {"image": "dem.tif", "matched": matched, "options": {"max_shift": 12, "width": 4}}
    (folder / "case.json").write_text(json.dumps(description), encoding="utf-8")
    return folder


def on_map(shapes):
    return synthetic.layer(shapes, 1, {}).geometry.to_numpy()


def test_error_overlap_and_coverage_of_a_parallel_line(lines, tmp_path):
    truth = TEE[:1]
    case = write_case(tmp_path, shifted(truth, 0, 5), truth)
    result = on_map(shifted(truth, 0, 1))
    scores = lines.score_shapes(case, result, shapely.buffer(result, 2, cap_style="flat"))
    assert (scores["error_before"], scores["error"], scores["coverage"], scores["band_over_rms"]) == (5, 1, 1, 2)
    assert scores["iou_before"] == 0 and scores["iou"] == pytest.approx(3 / 5, abs=0.01)
    assert lines.score_shapes(case, result, shapely.buffer(result, 0.9))["coverage"] == 0
    assert not any(scores[fault] for fault in lines.FAULTS)


def test_torn_thrown_and_crooked_lines_are_counted(lines, tmp_path):
    case = write_case(tmp_path, TEE, TEE)
    result = TEE.copy()
    result[1] = shapely.LineString([(100, 50), (150, 50), (150, 100)])
    result[2] = shifted(TEE[2], 0, 1)
    scores = lines.score_shapes(case, on_map(result))
    assert (scores["junctions_torn"], scores["distorted"]) == (1, 1)
    assert scores["turning"] == pytest.approx((1.5 + np.pi / 2) / 1.5, abs=1e-3)
    with pytest.raises(ValueError, match="each of its 3 labels"):
        lines.score_shapes(case, on_map(TEE[:2]))


def test_only_the_line_that_runs_uphill_climbs(lines, tmp_path):
    raster(tmp_path / "dem.tif", np.tile(np.arange(200.0), (200, 1)), transform=synthetic.placed(1))
    assert lines.score_shapes(write_case(tmp_path, TEE[1:], TEE, matched=False), on_map(TEE[1:]))["climbing"] == 0.5


def test_water_that_a_map_leaves_out_counts_as_missed(tmp_path):
    (tmp_path / "chip").mkdir()
    rasters = {
        "truth": [1, 1, 1, 1, 0, 0, 255],
        "chip/extent": [3, 1, 255, 5, 2, 0, 3],
        "chip/probability": [100, 20, 255, 255, 60, 0, 100],
        "chip/confidence": [100, 80, 255, 255, 60, 100, 100],
    }
    for name, values in rasters.items():
        raster(tmp_path / f"{name}.tif", np.array([values], np.uint8))
    (tmp_path / "t.csv").write_text("image,labels,clean\nchip.tif,truth.tif,1\nother.tif,none.tif,0", encoding="utf-8")
    scores = load(BENCHMARKS / "score_water.py").score_table(tmp_path / "t.csv", tmp_path)
    assert (scores["iou"], scores["max_extent_recall"], scores["land_called_best"]) == (0.2, 0.5, 0.5)
    assert (scores["errors_flagged"], scores["brier"]) == (0.5, 0.5)


def test_the_generated_benchmark_runs_and_both_jobs_beat_what_it_compares_them_with(tmp_path):
    generated = load(BENCHMARKS / "generated.py")
    for scores in generated.town_scores(tmp_path, seed=1, size=384).values():
        assert scores["refine"] < scores["shift"] < scores["before"] and scores["affine"] < scores["shift"]
        assert scores["faults"] == 0
    alone, informed = generated.flood_scores(tmp_path, seed=1, size=256).values()
    assert informed["flood"] > max(alone["flood"], alone["threshold"])
