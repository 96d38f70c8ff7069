"""Scores of corrected vectors against a case's reference. docs/benchmarks.md defines them.

    python benchmarks/score_lines.py CASE OUT/refined.gpkg

The result may come from any program: it needs a layer ``refined``, row for row with the labels, and may have ``band``.
Lengths are in the unit of the case's CRS, which must be the metre, or in pixels if it has none.
"""

import argparse
import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy import stats

from plumbmap.geometry import topology
from plumbmap.geometry.shapes import simple_parts
from plumbmap.metrics import position

POINTS_PER_MAX_SHIFT = 12
"""As in ``plumbmap evaluate``."""
MEETING_M = 0.02
"""What lies closer is taken to meet, as in the network check of ``refine``."""
CLIMB_M = 2.0
"""A rise that the noise of a 10 m DEM does not explain."""
FAULTS = ("invalid", "distorted", "junctions_torn", "borders_torn", "new_loops", "new_crossings", "new_overlaps")


def shapes_of(path, layer=None):
    """A layer's geometries, as an array."""
    return gpd.read_file(path, layer=layer).geometry.to_numpy()


def score_file(case, result):
    """The scores of the GeoPackage ``result`` on the case in the folder ``case``."""
    has_band = "band" in set(gpd.list_layers(result).name)
    band = shapes_of(result, "band") if has_band else None
    return score_shapes(case, shapes_of(result, "refined"), band)


def score_shapes(case, refined, band=None):
    """The scores of an array of geometries, and of their 95% bands if there are any."""
    description = json.loads((case / "case.json").read_text(encoding="utf-8"))
    labels = shapes_of(case / "labels.gpkg")
    reference = shapes_of(case / "reference.gpkg")
    if len(refined) != len(labels) or not (shapely.length(refined) > 0).all():
        raise ValueError(f"The result for {case.name} needs one line or polygon for each of its {len(labels)} labels.")

    options = description["options"]
    by_row = description["matched"]
    step = options["max_shift"] / POINTS_PER_MAX_SHIFT
    scores = {"error_before": position.distances(labels, reference, step, by_row)[0].mean()}
    scores |= position.scores(refined, refined if band is None else band, reference, step, by_row)
    if band is None:
        del scores["coverage"], scores["band_over_rms"]

    scores |= topology.changes(labels, refined, MEETING_M)[0]
    scores["invalid"] = np.count_nonzero(~shapely.is_valid(refined))
    scores["distorted"] = np.count_nonzero(is_distorted(labels, refined, options["max_shift"]))
    if by_row:
        width = options.get("width", description.get("width", 0))
        scores["iou_before"] = position.line_iou(labels, reference, width)
        scores["iou"] = position.line_iou(refined, reference, width)
        scores["vertices"] = vertices(refined) / max(vertices(labels), vertices(reference))
        scores["turning"] = turning(refined) / max(turning(labels), turning(reference))
    else:  # only flowlines on a DEM have a reference that was drawn afresh
        scores["climbing"] = np.mean(climbs(refined, case / description["image"], step) > CLIMB_M)
    return rounded(scores)


def is_distorted(labels, refined, max_shift):
    """Whether each feature went twice as far as it may, or is long and changed its length 1.5 times."""
    length = shapely.length(labels)
    stretch = np.abs(np.log(shapely.length(refined) / length))
    is_long = length > 4 * max_shift
    is_thrown = shapely.hausdorff_distance(labels, refined) > 2 * max_shift
    return is_thrown | (is_long & (stretch > np.log(1.5)))


def vertices(shapes):
    """How many there are in all."""
    return len(shapely.get_coordinates(shapes))


def turning(shapes):
    """The sum of the angles at all vertices, in radians. Each path adds a half, so that a straight one is not 0."""
    parts = simple_parts(shapely.remove_repeated_points(shapes))[0]
    paths = np.append(parts[shapely.get_dimensions(parts) == 1], shapely.get_rings(parts))
    xy, path = shapely.get_coordinates(paths, return_index=True)
    steps = np.diff(xy @ (1, 1j))
    angles = np.angle(steps[1:] * steps[:-1].conj())
    return np.abs(angles[path[2:] == path[:-2]]).sum() + len(paths) / 2


def climbs(lines, dem, step):
    """For each line, the most that it rises above its lowest point so far. A point has the lowest of four cells."""
    with rasterio.open(dem) as file:
        heights = file.read(1, masked=True, out_dtype="float32").filled(np.nan)
        to_pixels = ~file.transform
    lowest = np.fmin(heights[1:], heights[:-1])
    lowest = np.fmin(lowest[:, 1:], lowest[:, :-1])
    points, line = position.distances(lines, lines, step, by_row=True)[1:]  # points at even steps
    col, row = to_pixels @ tuple(shapely.get_coordinates(points).T)
    corner = np.floor([row - 0.5, col - 0.5]).astype(int)
    height = pd.Series(lowest.flat[np.ravel_multi_index(corner, lowest.shape, mode="clip")])
    rise = height - height.groupby(line).cummin()
    return rise.groupby(line).max().to_numpy()


def score_jobs(cases, out):
    """Every case under ``cases`` against ``out/CASE/refined.gpkg``, and under ``summary`` what they come to.

    Cases that were right to begin with count in ``exact_moved``, and not in the shares of error that are left.
    """
    each = {case.name: score_file(case, out / case.name / "refined.gpkg") for case in sorted(cases.iterdir())}
    table = pd.DataFrame.from_dict(each, orient="index")
    misplaced = table[table.error_before > 0]
    left = misplaced.error / misplaced.error_before
    summary = by_kind(left) | {
        "worst_left": left.max(),
        "exact_moved": table.error.drop(misplaced.index).mean(),
        "coverage": misplaced.coverage.mean(),
        "worst_coverage": table.coverage.min(),
        "band_over_rms": misplaced.band_over_rms.median(),
        "worst_turning": table.turning.max(),
        "worst_vertices": table.vertices.max(),
        "broken": table[list(FAULTS)].to_numpy().sum(),
    }
    return each | {"summary": rounded(summary)}


def by_kind(left):
    """The geometric mean of the cases' error after over error before. A kind is a name up to its first underscore."""
    kinds = pd.Series(left).groupby(lambda name: name.partition("_")[0] + "_left")
    return rounded(kinds.agg(stats.gmean))


def rounded(scores):
    """To a millimetre, or a tenth of a percent."""
    return {name: round(float(value), 3) for name, value in scores.items() if value is not None}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("result", type=Path)
    given = parser.parse_args()
    print(json.dumps(score_file(given.case, given.result)))
