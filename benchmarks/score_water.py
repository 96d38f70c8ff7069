"""Scores of water maps against a table's labels, pooled over pixels. docs/benchmarks.md defines them.

    python benchmarks/score_water.py TABLE.csv OUT

Unlike ``plumbmap evaluate``, this leaves out no labelled pixel: one that has no prediction, or is marked as normal
water or excluded, counts as mapped dry. So a map gains nothing by declining to answer.
"""

import argparse
import json
from functools import reduce
from operator import add
from pathlib import Path

import pandas as pd
import rasterio
from score_lines import rounded

from plumbmap.codes import DRY, LIKELY, NODATA, POSSIBLE, SURE
from plumbmap.metrics import pixels

CERTAIN_PERCENT = 90
REPORTED = (
    "iou",
    "ece",
    "brier",
    "avu",
    "max_extent_recall",
    "max_extent_area",
    "min_extent_precision",
    "min_extent_area",
)


def first_band(path):
    """A raster's first band."""
    with rasterio.open(path) as file:
        return file.read(1)


def chip_counts(labels, maps):
    """The counts of the maps in the folder ``maps`` against the mask ``labels``: 0 land, 1 water, 255 unknown."""
    truth = first_band(labels)
    known = truth != NODATA
    water = truth[known] == 1
    percent = first_band(maps / "probability.tif")[known]
    confidence = first_band(maps / "confidence.tif")[known]
    extent = first_band(maps / "extent.tif")[known]
    percent[percent == NODATA] = 0
    confidence[confidence == NODATA] = 100
    extent[extent > SURE] = DRY

    best = extent >= LIKELY
    right = best == water
    cases = pixels.count((2, len(pixels.CASES)), water, pixels.case_codes(~right, confidence < CERTAIN_PERCENT))
    return pixels.Counts(
        confusion=pixels.count((2, 2), water, best),
        by_percent=pixels.count((2, pixels.PERCENTS), water, percent),
        by_certainty=pixels.count((2, pixels.PERCENTS), right, confidence),
        by_extent=pixels.count((2, SURE + 1), water, extent),
        cases=cases,
        patches=cases.sum(0),  # patches of one pixel
    )


def score_table(table, out, clean_only=True):
    """The scores of ``out/IMAGE/*.tif`` for the rows of the file ``table``, by default those whose ``clean`` is 1."""
    rows = pd.read_csv(table)
    if clean_only:
        rows = rows[rows.clean == 1]
    each = [chip_counts(table.parent / row.labels, out / Path(row.image).stem) for row in rows.itertuples()]
    total = reduce(add, each)
    scores = total.scores(["water"])
    land = total.by_extent[0]
    sure_on_land = [chip.by_extent[0, SURE] / chip.confusion.sum() for chip in each if chip.confusion.any()]
    more = {
        "right_and_certain": scores["avu_accurate"],
        "errors_flagged": scores["avu_inaccurate"],
        "land_called_sure": pixels.ratio(land[SURE], land.sum()),
        "land_called_best": pixels.ratio(land[LIKELY:].sum(), land.sum()),
        "land_called_possible": pixels.ratio(land[POSSIBLE:].sum(), land.sum()),
        "worst_scene_land_called_sure": max(sure_on_land),
    }
    return rounded({name: scores[name] for name in REPORTED} | more)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    print(json.dumps(score_table(given.table, given.out)))
