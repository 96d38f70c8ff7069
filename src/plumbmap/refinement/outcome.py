"""A finished estimate in the user's terms: features in their own CRS, metres, and a status for each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.alignment.bands import Z95, bands
from plumbmap.alignment.estimate import Estimate
from plumbmap.geometry import topology
from plumbmap.geometry.projection import nearest_turn, x_period
from plumbmap.io.placement import rounding
from plumbmap.io.vectors import crs_of, free_name, geometries
from plumbmap.refinement import measure
from plumbmap.refinement.plan import Plan

LEAST_SUPPORT = 0.2
UNCHANGED_PX = 0.5
UPHILL_SHARE = 0.2
"""A line is flagged when it climbs by more than this share of a pixel's width, and by more than a metre."""


@dataclass(frozen=True, eq=False)
class Outcome:
    plan: Plan
    estimate: Estimate
    widths_px: np.ndarray | None = None

    @cached_property
    def positions(self) -> np.ndarray:
        return self.plan.layout.stations.positions(self.estimate.xy)

    @cached_property
    def scale(self) -> np.ndarray:
        """Metres in a pixel at each row, which varies over a large scene in degrees or Web Mercator."""
        paths, grid = self.plan.layout.paths, self.plan.scene.grid
        out = np.full(len(self.plan.frame), grid.pixel_size)
        out[paths.row] = np.sqrt(grid.pixel_area(np.clip(paths.xy[paths.first], 0, grid.shape[::-1])))
        return out

    @cached_property
    def heights(self) -> np.ndarray:
        terrain = self.plan.scene.terrain()
        assert terrain
        return measure.values_at(terrain, self.estimate.xy[:, None])[0, :, 0]

    @cached_property
    def shapes(self) -> np.ndarray:
        """Only the change passes back through the projection, so what did not move keeps its very coordinates."""
        plan = self.plan
        paths = plan.layout.paths
        crs = crs_of(plan.frame)
        moved = np.flatnonzero(self.estimate.shift.any(1))
        before, after = (plan.scene.grid.from_pixels(xy[moved], crs) for xy in (paths.xy, self.estimate.xy))
        change = after - before
        change[:, 0] = nearest_turn(change[:, 0], 0, x_period(crs))
        coordinates = paths.given.copy()
        coordinates[moved, :2] = paths.given[paths.node[moved], :2] + change
        changed = self.largest_shift > 0
        if plan.settings.drape:
            coordinates[:, 2] = self._draped(coordinates[:, 2])
            changed |= ~plan.layout.roles.locked
        kept = np.ones(len(paths.xy), bool) if self.estimate.kept is None else self.estimate.kept
        given = geometries(plan.frame)
        return np.where(changed, paths.only(kept).features(coordinates[kept], given), given)

    def _draped(self, own: np.ndarray) -> np.ndarray:
        """Off the DEM a vertex keeps its own Z, or takes one from its neighbours on the line."""
        paths = self.plan.layout.paths
        z = pd.Series(np.where(np.isfinite(self.heights), self.heights, own))
        return z.groupby(paths.path).ffill().groupby(paths.path).bfill().to_numpy()

    @cached_property
    def band_pixels(self) -> np.ndarray:
        layout, estimate = self.plan.layout, self.estimate
        sigma = np.maximum(layout.stations.on_vertices(estimate.sigma, estimate.unseen_sigma), 0.25)
        return bands(layout.paths, estimate.xy, Z95 * sigma, len(self.plan.frame))

    def _row_mean(self, values: np.ndarray, fill: float) -> np.ndarray:
        stations, count = self.plan.layout.stations, len(self.plan.frame)
        weight = np.maximum(stations.stretch, 1e-6)
        total = np.bincount(stations.row, weight, count)
        return np.where(total > 0, np.bincount(stations.row, weight * values, count) / np.maximum(total, 1e-9), fill)

    @cached_property
    def largest_shift(self) -> np.ndarray:
        paths, out = self.plan.layout.paths, np.zeros(len(self.plan.frame))
        np.maximum.at(out, paths.row[paths.path], np.linalg.norm(self.estimate.shift, axis=1))
        return out

    @cached_property
    def support(self) -> np.ndarray:
        return self._row_mean(self.estimate.support, 0)

    @cached_property
    def sigma(self) -> np.ndarray:
        return self._row_mean(self.estimate.sigma, self.estimate.unseen_sigma)

    @cached_property
    def status(self) -> np.ndarray:
        layout, given = self.plan.layout, geometries(self.plan.frame)
        seen = np.isfinite(measure.values_at(self.plan.scene, self.positions[:, None])[0, :, 0])
        drawn = ~(shapely.is_missing(given) | shapely.is_empty(given))
        rules = {
            "locked": layout.roles.locked,
            "outside image": drawn & (self._row_mean(seen, 0) == 0),
            "no evidence": ~drawn
            | (self._row_mean(self.estimate.support * seen, 0) < LEAST_SUPPORT * self._row_mean(seen, 1)),
            "at limit": self.largest_shift >= 0.98 * layout.max_shift,
            "unchanged": self.largest_shift < UNCHANGED_PX,
        }
        return np.select(list(rules.values()), list(rules), "moved")

    @cached_property
    def network(self) -> tuple[dict[str, Any], np.ndarray]:
        """The network check, and the rows that it faults."""
        before = geometries(self.plan.frame)
        tolerance = rounding(self.plan.frame, self.plan.scene.grid)
        counts, rows = topology.changes(before, self.shapes, tolerance)
        checks = {"before": topology.describe(before, tolerance), "after": topology.describe(self.shapes, tolerance)}
        return checks | {"changes": counts}, rows

    @cached_property
    def _concerns(self) -> dict[str, np.ndarray]:
        usual = np.median(self.estimate.sigma[self.plan.layout.visible]) + 0.1
        local = np.linalg.norm(self.estimate.station_shift - self.estimate.layer_shift, axis=1)
        return {
            "Breaks the network": 10.0 * np.isin(np.arange(len(self.status)), self.network[1]),
            "Stopped at the largest allowed shift": 5.0 * (self.status == "at limit"),
            "Nothing seen in the image": 2.0 * (self.status == "no evidence"),
            "Wide band": self.sigma / usual / 2,
            "Moved far on weak evidence": 8
            * self._row_mean(local * (1 - self.estimate.support), 0)
            / self.plan.layout.max_shift,
        }

    @cached_property
    def by_need(self) -> np.ndarray:
        """Rows on the image that could move, those most in need of review first."""
        rows = np.intersect1d(
            self.plan.layout.stations.row, np.flatnonzero(~np.isin(self.status, ("locked", "outside image")))
        )
        return rows[np.argsort(-np.sum(list(self._concerns.values()), axis=0)[rows], kind="stable")]

    def review(self, count: int) -> list[dict[str, Any]]:
        frame, layout, unit, places = self.plan.frame, self.plan.layout, self.plan.scene.grid.unit, []
        named = [column for column in frame.columns if "name" in str(column).lower()][:1]
        rows, doubt = layout.stations.row, self.estimate.sigma * shapely.intersects_xy(layout.ground, self.positions)
        for row in self.by_need[:count]:
            own = np.flatnonzero(rows == row)
            x, y = self.positions[own[doubt[own].argmax()]].round(1).tolist()
            names = [str(value)[:80] for value in frame[named].iloc[row].dropna()]
            reason = max(self._concerns, key=lambda name: self._concerns[name][row])
            reason = reason if self._concerns[reason][row] > 0.7 else "Nothing unusual"
            shift, sigma = self.largest_shift[row] * self.scale[row], self.sigma[row] * self.scale[row]
            reason += f"; moved up to {shift:.1f} {unit}, ±{Z95 * sigma:.1f} {unit}"
            places.append({"name": ": ".join([f"Feature {row + 1}", *names]), "reason": reason, "x": x, "y": y})
        return places

    def frame(self, pixels: np.ndarray, **columns: Any) -> gpd.GeoDataFrame:
        """Geometries in working pixels as a layer in the labels' CRS."""
        crs = crs_of(self.plan.frame)
        shapes = shapely.transform(pixels, lambda xy: self.plan.scene.grid.from_pixels(xy, crs))
        return gpd.GeoDataFrame(columns, geometry=shapes, crs=crs)

    def layers(self) -> tuple[dict[str, gpd.GeoDataFrame], dict[str, str]]:
        """The layers of refined.gpkg, and the name that each of our fields took beside the user's."""
        plan, estimate, rows = self.plan, self.estimate, self.plan.layout.stations.row
        shift, rank = np.linalg.norm(estimate.station_shift, axis=1), np.full(len(plan.frame), np.nan)
        rank[self.by_need] = np.arange(len(self.by_need)) + 1
        ours: dict[str, Any] = {
            "shift_mean": self._row_mean(shift, 0) * self.scale,
            "shift_max": self.largest_shift * self.scale,
            "sigma": self.sigma * self.scale,
            "evidence": self.support,
            "status": self.status,
            "review_rank": pd.array(rank, "Int32"),
        }
        if self.widths_px is not None:
            ours["width"] = self.widths_px * self.scale
        if plan.settings.drape:
            climb = measure.climbs(estimate, self.heights)
            ours |= {"climb": climb, "uphill": climb > max(UPHILL_SHARE * plan.pixel_size, 1)}
        names = {name: free_name(name, plan.frame.columns) for name in ours}
        refined = plan.frame.assign(**{names[name]: values for name, values in ours.items()})
        refined[plan.frame.geometry.name] = gpd.array.from_shapely(self.shapes, plan.frame.crs)
        band = self.frame(
            self.band_pixels, feature=np.arange(len(refined)) + 1, sigma=ours["sigma"], status=self.status
        )
        band.geometry = shapely.make_valid(geometries(band), method="structure", keep_collapsed=False)
        stations = self.frame(
            shapely.points(self.positions), feature=rows + 1, shift=shift * self.scale[rows],
            sigma=estimate.sigma * self.scale[rows], evidence=estimate.support,
        )  # fmt: skip
        return {"refined": refined, "band": band, "stations": stations, "original": plan.frame}, names

    def summary(self) -> dict[str, Any]:
        estimate, visible, grid = self.estimate, self.plan.layout.visible, self.plan.scene.grid
        local = np.linalg.norm(estimate.station_shift - estimate.layer_shift, axis=1)[visible]
        return {
            "features": len(self.status),
            "stations": len(visible),
            "unit": grid.unit,
            "layer_shift": grid.centre_jacobian @ estimate.layer_shift,
            "local_shift": local.mean() * grid.pixel_size,
            "band_half_width": Z95 * np.median(estimate.sigma[visible]) * grid.pixel_size,
            "status": dict(zip(*np.unique(self.status, return_counts=True))),
            "network": self.network[0],
        }
