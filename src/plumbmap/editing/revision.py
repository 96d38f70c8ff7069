"""Changing a finished correction: by an editor's decisions, or to meet its neighbours."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.alignment.bands import Z95, bands
from plumbmap.editing.bending import bent
from plumbmap.editing.corrected import Corrected
from plumbmap.editing.decisions import EDITED, REJECT, Decisions, listed
from plumbmap.editing.pairs import Pairs
from plumbmap.geometry import topology
from plumbmap.geometry.shapes import only, valid
from plumbmap.io.packed import with_shapes
from plumbmap.io.placement import rounding
from plumbmap.io.vectors import free_name
from plumbmap.notices import warn

LEAST_SIGMA_PX = 0.25
UNCHANGED_PX = 0.5
"""As in `refine`: the narrowest band, and the largest shift of an unchanged feature."""


def reviewed(corrected: Corrected, decisions: Decisions) -> Corrected:
    """With rejected features back where they were, edited ones as edited, and the others bent to meet them."""
    rejected = decisions.words == REJECT
    edited = decisions.words == EDITED
    shapes = np.where(rejected, corrected.shapes("original"), decisions.shapes)
    held = rejected | edited | (corrected.ours("status") == "locked")
    pairs = corrected.paired_with(shapes)
    result, pairs = bent(pairs, shapes, ~held, lambda pairs: held[pairs.row])

    names = dict(corrected.summary["fields"])
    names.setdefault("decision", free_name("decision", [*corrected.refined.columns, *decisions.fields.columns]))
    refined = corrected.refined.assign(**dict(decisions.fields.items()))
    refined[names["status"]] = np.select([rejected, edited], ["rejected", "edited"], corrected.ours("status"))
    refined[names["decision"]] = pd.Series(decisions.words, dtype="string").replace("", pd.NA)
    counts = {word or "undecided": int(count) for word, count in zip(*np.unique(decisions.words, return_counts=True))}
    summary = {**corrected.summary, "fields": names, "decisions": counts, "bent": int(differ(shapes, result).sum())}
    return revised(replace(corrected.having(refined=refined), summary=summary), result, pairs)


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which rows are not the very same shape."""
    return ~(shapely.equals_identical(first, second) | (shapely.is_missing(first) & shapely.is_missing(second)))


def revised(corrected: Corrected, shapes: np.ndarray, pairs: Pairs) -> Corrected:
    """With new shapes, and with the fields, bands, stations, links and checks that follow from them.

    The image did not put a changed feature where it now is, so the distance from there is added to its sigma, and
    lowers its evidence.
    """
    changed = differ(corrected.shapes("refined"), shapes)
    result = corrected.linked(pairs).having(stations=_stations(corrected, pairs, changed))
    result = result.having(refined=_refined(result, shapes, pairs, changed))
    result = result.having(band=_band(result, changed))
    status = dict(zip(*np.unique(result.ours("status"), return_counts=True)))
    return replace(result, summary={**result.summary, "status": status, "network": _network(result, pairs)})


def _stations(corrected: Corrected, pairs: Pairs, changed: np.ndarray) -> pd.DataFrame:
    stations = corrected.layers["stations"].copy()
    own = changed[stations["feature"].to_numpy(int) - 1]
    if not own.any():
        return stations
    plane = corrected.plane
    former = corrected.stations_px[own]
    old = corrected.pairs.carried(former, corrected.pairs.new, corrected.pairs.old, changed)
    new = pairs.carried(old, pairs.old, pairs.new, changed)
    departure = np.linalg.norm(new - former, axis=1) * plane.pixel_size
    likeness = np.exp(-0.5 * (departure / np.maximum(stations.loc[own, "sigma"], plane.pixel_size)) ** 2)
    stations.loc[own, "evidence"] = (stations.loc[own, "evidence"] * likeness).astype(stations["evidence"].dtype)
    stations.loc[own, "sigma"] = np.hypot(stations.loc[own, "sigma"], departure)
    stations.loc[own, "shift"] = np.linalg.norm(new - old, axis=1) * plane.pixel_size
    return with_shapes(stations, own, shapely.points(plane.coordinates(new)))


def _refined(corrected: Corrected, shapes: np.ndarray, pairs: Pairs, changed: np.ndarray) -> gpd.GeoDataFrame:
    rows = np.arange(len(shapes))
    means = corrected.layers["stations"].groupby("feature")[["shift", "sigma", "evidence"]].mean().reindex(rows + 1)
    length = pd.Series(np.linalg.norm(pairs.shift, axis=1) * corrected.plane.pixel_size)
    largest = length.groupby(pairs.row).max().reindex(rows)
    refined = corrected.refined.copy()
    for name, values in means.rename(columns={"shift": "shift_mean"}).assign(shift_max=largest.to_numpy()).items():
        known = changed & values.notna().to_numpy()
        refined[corrected.summary["fields"][name]] = np.where(known, values, corrected.ours(name))
    has_moved = changed & (largest.to_numpy() >= UNCHANGED_PX * corrected.plane.pixel_size)
    refined.loc[has_moved & (corrected.ours("status") == "unchanged"), corrected.summary["fields"]["status"]] = "moved"
    refined[refined.geometry.name] = gpd.array.from_shapely(shapes, refined.crs)
    return refined


def _band(corrected: Corrected, changed: np.ndarray) -> pd.DataFrame:
    band = corrected.layers["band"].assign(sigma=corrected.ours("sigma"), status=corrected.ours("status"))
    plane = corrected.plane
    paths = plane.paths(only(corrected.shapes("refined"), changed))
    if not len(paths.xy):
        return band
    paths = paths.densified(np.ones(len(paths.segments), bool), corrected.max_shift_px / 4)
    rows = paths.row[paths.path]
    sigma = corrected.at_stations("sigma", paths.xy, rows, corrected.ours("sigma")[rows]) / plane.pixel_size
    pixels = bands(paths, paths.xy, Z95 * np.maximum(sigma, LEAST_SIGMA_PX), len(band))
    shapes = shapely.make_valid(shapely.transform(pixels, plane.coordinates), method="structure", keep_collapsed=False)
    return with_shapes(band, changed, shapes[changed])


def _network(corrected: Corrected, pairs: Pairs) -> dict[str, dict[str, int]]:
    """The network check. It reads the pairs, which keep the old parts and directions whatever an editor did."""
    original = corrected.shapes("original")
    tolerance = rounding(corrected.refined, corrected.plane.grid)
    paired = pairs.paths.features(pairs.paths.given[:, :2], original)
    counts, rows = topology.changes(original, paired, tolerance)
    earlier = corrected.summary["network"]
    more = [name.replace("_", " ") for name, count in counts.items() if count > earlier["changes"].get(name, 0)]
    if more:
        warn(
            "The network check now finds %s: only features that met before, and are free to, give way. Look at %s.",
            " and ".join(more),
            listed(np.union1d(rows, _newly_overlapping(original, paired)) if counts["new_overlaps"] else rows),
        )
    after = topology.describe(corrected.shapes("refined"), tolerance)
    return {"before": topology.describe(original, tolerance), "after": after, "changes": counts}


def _newly_overlapping(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The polygons that meet one which they did not meet before."""
    polygons = valid(only(after, shapely.get_dimensions(after) == 2))
    first, second = shapely.STRtree(polygons).query(polygons, "intersects")
    return np.unique(first[(first != second) & ~shapely.intersects(before[first], before[second])])
