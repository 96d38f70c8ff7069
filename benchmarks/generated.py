"""Both jobs on generated places, beside what one would use instead. It needs no data.

Seed 0 is the tutorials' town and flood plain. The cases are kept in OUT/data, laid out as the real sets are.
"""

import argparse
import json
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from by_hand import errors_by_hand
from common import show
from scipy import ndimage
from score_lines import FAULTS, rounded, score_file
from score_water import first_band, score_table

import plumbmap
from plumbmap.tutorial import write_floodplain, write_town

TOWN_PX = 768
FLOODPLAIN_PX = 1024
SCORER_MAX_SHIFT_M = 15
"""It sets the step at which errors are measured. ``refine`` gets no option."""
ROAD_WIDTH_M = 7
DARK_VH_DB = -22
SMOOTHING_PX = 5


def town_case(town, kind, case):
    """Lay out one layer of a town as a case."""
    case.mkdir(parents=True, exist_ok=True)
    shutil.copy(town / "image.tif", case / "image.tif")
    shutil.copy(town / f"{kind}.gpkg", case / "labels.gpkg")
    gpd.read_file(town / "truth.gpkg", layer=kind).to_file(case / "reference.gpkg")
    options = {"max_shift": SCORER_MAX_SHIFT_M}
    description = {"image": "image.tif", "matched": True, "options": options, "width": ROAD_WIDTH_M}
    (case / "case.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
    return case


def town_scores(out, seed, size=TOWN_PX):
    """For the roads and the buildings: errors in metres by hand and after ``refine``, coverage, and new faults."""
    town = write_town(out / "places" / f"town_{seed}", size, seed)
    rows = {}
    for kind in ("roads", "buildings"):
        case = town_case(town, kind, out / "data" / "small" / f"{kind}_{seed}")
        result = plumbmap.refine(case / "image.tif", case / "labels.gpkg", out / case.name, overwrite=True)
        scores = score_file(case, result.folder / "refined.gpkg")
        ours = {"refine": scores["error"], "coverage": scores["coverage"], "faults": sum(map(scores.get, FAULTS))}
        rows[kind] = errors_by_hand(case) | ours
    return rows


def is_dark(scene):
    """Where the mean power of VH is under a fixed threshold."""
    with rasterio.open(scene) as file:
        power = 10 ** (file.read(2) / 10)
    return ndimage.uniform_filter(power, SMOOTHING_PX) < 10 ** (DARK_VH_DB / 10)


def flood_scores(out, seed, size=FLOODPLAIN_PX):
    """IoU with the true flood of a threshold and of ``flood``: from one scene, and with all that is known."""
    place = write_floodplain(out / "data" / "radar" / f"floodplain_{seed}", size, seed)
    flooded = first_band(place / "truth.tif") == 1
    dark = is_dark(place / "scene.tif")
    row = {"image": "scene.tif", "labels": "truth.tif", "clean": 1}
    trials = {
        "one scene": (dark, {}),
        "before and DEM": (dark & ~is_dark(place / "before.tif"), {"before": "before.tif", "dem": "dem.tif"}),
    }
    rows = {}
    for name, (thresholded, columns) in trials.items():
        table = place / f"{name}.csv"
        pd.DataFrame([row | columns]).to_csv(table, index=False)
        maps = plumbmap.flood(table, out / place.name / name, products=False, overwrite=True)
        scores = score_table(table, maps.folder)
        rows[f"flood, {name}"] = {
            "threshold": np.sum(thresholded & flooded) / np.sum(thresholded | flooded),
            "flood": scores["iou"],
            "max_extent_recall": scores["max_extent_recall"],
        }
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    by_seed = [town_scores(given.out, seed) | flood_scores(given.out, seed) for seed in range(given.seeds)]
    for name in by_seed[0]:
        table = pd.DataFrame([rows[name] for rows in by_seed])
        for statistic in ("mean", "min", "max"):
            show(f"{name}, {statistic}", rounded(table.agg(statistic)))
