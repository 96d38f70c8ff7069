"""An estimate as geometries in the labels' own CRS."""

import numpy as np
import pandas as pd

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.paths import Paths
from plumbmap.geometry.projection import nearest_turn, x_period
from plumbmap.io.vectors import crs_of, geometries
from plumbmap.refinement import measure
from plumbmap.refinement.plan import Plan
from plumbmap.refinement.streams.profiles import Profiles


def shapes_of(plan: Plan, estimate: Estimate, profiles: Profiles | None) -> np.ndarray:
    """Only the change passes back through the projection, so what did not move keeps its very coordinates."""
    paths = estimate.layout.paths
    grid = plan.scene.grid
    crs = crs_of(plan.frame)
    moved = np.flatnonzero(estimate.shift.any(1))
    change = grid.from_pixels(estimate.xy[moved], crs) - grid.from_pixels(paths.xy[moved], crs)
    change[:, 0] = nearest_turn(change[:, 0], 0, x_period(crs))
    coordinates = paths.given.copy()
    if period := x_period(crs):
        # Along a segment that crosses 180 degrees, interpolated longitudes have gone round the world.
        added = np.flatnonzero(paths.added)
        drawn = np.maximum.accumulate(np.where(paths.added, 0, np.arange(len(paths.xy))))[added]
        true = nearest_turn(grid.from_pixels(paths.xy[added], crs)[:, 0], coordinates[drawn, 0], period)
        coordinates[added, 0] = np.where(
            np.abs(coordinates[added, 0] - true) > period / 360, true, coordinates[added, 0]
        )
    coordinates[moved, :2] = coordinates[_anchors(paths)[moved], :2] + change
    changed = np.isin(np.arange(len(plan.frame)), paths.row[paths.path[moved]])
    if plan.settings.drape and profiles:
        coordinates[:, 2] = _draped(profiles, coordinates[:, 2], downhill=plan.feature == "stream")
        changed |= ~estimate.layout.roles.locked
    kept = np.ones(len(paths.xy), bool) if estimate.kept is None else estimate.kept
    given = geometries(plan.frame)
    return np.where(changed, paths.only(kept).features(coordinates[kept], given), given)


def _anchors(paths: Paths) -> np.ndarray:
    """The vertex whose coordinates each one starts from: its node's, unless a tiny line would become a point."""
    tiny = (paths.length == 0) & (paths.last > paths.first)
    own = np.isin(paths.node, paths.node[paths.first[tiny]])
    return np.where(own, np.arange(len(own)), paths.node)


def _draped(profiles: Profiles, own: np.ndarray, *, downhill: bool) -> np.ndarray:
    """Off the DEM a vertex keeps its own Z, or takes one from its neighbours on the line."""
    path = profiles.paths.path
    heights = measure.values_at(profiles.terrain, profiles.estimate.xy[:, None])[0, :, 0]
    if downhill:
        heights = profiles.never_rising(heights)
    z = pd.Series(np.where(np.isfinite(heights), heights, own))
    return z.groupby(path).ffill().groupby(path).bfill().to_numpy()
