"""A finished estimate in the user's terms: features in their own CRS, metres, and a status for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.alignment.bands import Z95, bands
from plumbmap.alignment.estimate import Estimate
from plumbmap.geometry import topology
from plumbmap.io.packed import in_parts, packed
from plumbmap.io.placement import rounding
from plumbmap.io.vectors import crs_of, free_name, geometries
from plumbmap.refinement import measure, ranking
from plumbmap.refinement.plan import Plan
from plumbmap.refinement.shapes import shapes_of
from plumbmap.refinement.streams.profiles import Profiles
from plumbmap.runs.memory import forget_cached, release_freed_memory

LEAST_SUPPORT = 0.2
UNCHANGED_PX = 0.5
AT_LIMIT = 0.98
"""Of the largest shift."""
LEAST_SIGMA_PX = 0.25
BAND_VERTICES_AT_ONCE = 20_000
UPHILL_M = 1.0
UPHILL_SHARE = 0.2
"""A line is flagged when it climbs by more than that, and by more than this share of a pixel's width."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays have one value for each row of the labels unless they say otherwise."""

    plan: Plan
    estimate: Estimate
    widths_px: np.ndarray | None = None

    @classmethod
    def of(cls, plan: Plan, estimate: Estimate, widths_px: np.ndarray | None = None) -> Outcome:
        """With the plan on the estimate's own layout, since routed streams have more vertices."""
        return cls(
            plan if estimate.layout is plan.layout else replace(plan, layout=estimate.layout), estimate, widths_px
        )

    @property
    def positions(self) -> np.ndarray:
        """Of the stations, in pixels."""
        return self.plan.layout.stations.positions(self.estimate.xy)

    @cached_property
    def scale(self) -> np.ndarray:
        """Metres in a pixel at each row, which varies over a large scene in degrees or Web Mercator."""
        paths = self.plan.layout.paths
        grid = self.plan.scene.grid
        out = np.full(len(self.plan.frame), grid.pixel_size)
        out[paths.row] = np.sqrt(grid.pixel_area(np.clip(paths.xy[paths.first], 0, grid.shape[::-1])))
        return out

    @cached_property
    def profiles(self) -> Profiles | None:
        """The DEM along the lines, for streams and with ``drape``."""
        terrain = self.plan.scene.terrain()
        wanted = self.plan.settings.drape or self.plan.feature == "stream"
        return Profiles(self.estimate, terrain) if terrain and wanted else None

    @property
    def _streams(self) -> Profiles | None:
        return self.profiles if self.plan.feature == "stream" else None

    @cached_property
    def shapes(self) -> np.ndarray:
        """The moved geometries, in the labels' CRS."""
        release_freed_memory()
        return shapes_of(self.plan, self.estimate, self.profiles)

    def _bands(self) -> Iterator[np.ndarray]:
        """The 95% bands in the labels' CRS, for one run of rows after another."""
        paths = self.plan.layout.paths
        sigma = self.plan.layout.stations.on_vertices(self.estimate.sigma, self.estimate.unseen_sigma)
        half_width = Z95 * np.maximum(sigma, LEAST_SIGMA_PX)
        count = len(self.plan.frame)
        row = paths.row[paths.path]
        starts = np.unique(np.append(0, np.sort(row)[::BAND_VERTICES_AT_ONCE]))
        for start, stop in pairwise([*starts, count]):
            own = np.flatnonzero((row >= start) & (row < stop))
            pixels = np.full(count, None)
            if len(own):
                pixels = bands(paths.only(own), self.estimate.xy[own], half_width[own], count)
            shapes = geometries(self.frame(pixels[start:stop]))
            yield shapely.make_valid(shapes, method="structure", keep_collapsed=False)

    def _row_mean(self, values: np.ndarray, fill: float) -> np.ndarray:
        stations = self.plan.layout.stations
        count = len(self.plan.frame)
        weight = np.maximum(stations.stretch, 1e-6)
        total = np.bincount(stations.row, weight, count)
        return np.where(total > 0, np.bincount(stations.row, weight * values, count) / np.maximum(total, 1e-9), fill)

    @cached_property
    def largest_shift(self) -> np.ndarray:
        """In pixels."""
        paths = self.plan.layout.paths
        out = np.zeros(len(self.plan.frame))
        np.maximum.at(out, paths.row[paths.path], np.linalg.norm(self.estimate.shift, axis=1))
        return out

    @cached_property
    def support(self) -> np.ndarray:
        """From 0 to 1: how clearly the feature shows."""
        return self._row_mean(self.estimate.support, 0)

    @cached_property
    def sigma(self) -> np.ndarray:
        """In pixels."""
        return self._row_mean(self.estimate.sigma, self.estimate.unseen_sigma)

    @cached_property
    def status(self) -> np.ndarray:
        """The first rule that holds."""
        layout = self.plan.layout
        given = geometries(self.plan.frame)
        seen = np.isfinite(measure.values_at(self.plan.scene, self.positions[:, None])[0, :, 0])
        drawn = ~(shapely.is_missing(given) | shapely.is_empty(given))
        faint = self._row_mean(self.estimate.support * seen, 0) < LEAST_SUPPORT * self._row_mean(seen, 1)
        rules = {
            "locked": layout.roles.locked,
            "outside image": drawn & (self._row_mean(seen, 0) == 0),
            "no evidence": ~drawn | faint,
            "at limit": self.largest_shift >= AT_LIMIT * layout.max_shift,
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

    @property
    def _uphill_m(self) -> float:
        return max(UPHILL_M, UPHILL_SHARE * self.plan.pixel_size)

    @property
    def _station_shift(self) -> np.ndarray:
        return self.plan.layout.stations.distances(self.estimate.shift)

    @property
    def _local_shift(self) -> np.ndarray:
        """How far each station moved beyond the shift of the whole layer."""
        return self.plan.layout.stations.distances(self.estimate.shift - self.estimate.layer_shift)

    @cached_property
    def _ranking(self) -> ranking.Ranking:
        layout = self.plan.layout
        usual_sigma = np.median(self.estimate.sigma[layout.visible]) + 0.1
        weak_move = self._row_mean(self._local_shift * (1 - self.estimate.support), 0) / layout.max_shift
        concerns = {
            "Breaks the network": ranking.BROKEN * np.isin(np.arange(len(self.status)), self.network[1]),
            "Stopped at the largest allowed shift": ranking.AT_LIMIT * (self.status == "at limit"),
            "Nothing seen in the image": ranking.UNSEEN * (self.status == "no evidence"),
            "Wide band": ranking.WIDE_BAND * self.sigma / usual_sigma,
            "Moved far on weak evidence": ranking.WEAK_MOVE * weak_move,
        }
        if streams := self._streams:
            climb = np.nan_to_num(streams.climb)
            concerns["Drawn upstream"] = ranking.DRAWN_UPSTREAM * streams.drawn_upstream
            concerns["Runs uphill"] = ranking.CLIMBS * climb / (climb + self._uphill_m)
        movable = np.flatnonzero(~np.isin(self.status, ("locked", "outside image")))
        return ranking.Ranking(concerns, np.intersect1d(layout.stations.row, movable))

    @property
    def by_need(self) -> np.ndarray:
        """Rows on the image that could move, those most in need of review first."""
        return self._ranking.order

    @property
    def reasons(self) -> np.ndarray:
        """The concern that weighs most in each row's rank."""
        return self._ranking.reasons

    def frame(self, pixels: np.ndarray, **columns: Any) -> gpd.GeoDataFrame:
        """Geometries in working pixels as a layer in the labels' CRS."""
        crs = crs_of(self.plan.frame)
        shapes = shapely.transform(pixels, lambda xy: self.plan.scene.grid.from_pixels(xy, crs))
        return gpd.GeoDataFrame(columns, geometry=shapes, crs=crs)

    def _fields(self) -> dict[str, Any]:
        rank = np.full(len(self.plan.frame), np.nan)
        rank[self.by_need] = np.arange(len(self.by_need)) + 1
        fields: dict[str, Any] = {
            "shift_mean": self._row_mean(self._station_shift, 0) * self.scale,
            "shift_max": self.largest_shift * self.scale,
            "sigma": self.sigma * self.scale,
            "evidence": self.support,
            "status": self.status,
            "review_rank": pd.array(rank, "Int32"),
        }
        if self.widths_px is not None:
            fields["width"] = self.widths_px * self.scale
        if self.profiles:
            fields["climb"] = self.profiles.climb
            fields["uphill"] = self.profiles.climb > self._uphill_m
        if self._streams:
            fields["drawn_upstream"] = self._streams.drawn_upstream
            fields["uphill"] |= self._streams.drawn_upstream
        return fields

    def _stations(self) -> pd.DataFrame:
        estimate = self.estimate
        stations = self.plan.layout.stations
        crs = crs_of(self.plan.frame)

        def points(arc: np.ndarray) -> np.ndarray:
            return shapely.points(self.plan.scene.grid.from_pixels(stations.paths.along(estimate.xy, arc), crs))

        return packed(
            in_parts(points, stations.arc),
            feature=stations.row + 1,
            shift=self._station_shift * self.scale[stations.row],
            sigma=estimate.sigma * self.scale[stations.row],
            evidence=estimate.support,
        )

    def layers(self) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
        """The layers of refined.gpkg, and the name that each of our fields took beside the user's."""
        given = self.plan.frame
        ours = self._fields()
        names = {name: free_name(name, given.columns) for name in ours}
        refined = given.assign(**{names[name]: values for name, values in ours.items()})
        refined[given.geometry.name] = gpd.array.from_shapely(self.shapes, given.crs)
        forget_cached(self.plan.layout, self.plan.layout.paths)
        release_freed_memory()
        band = packed(self._bands(), feature=np.arange(len(given)) + 1, sigma=ours["sigma"], status=self.status)
        release_freed_memory()
        layers = {"refined": refined, "band": band, "stations": self._stations(), "original": given}
        if self._streams:
            points, fields = self._streams.culverts()
            layers["culverts"] = self.frame(points, **fields)
        return layers, names

    def summary(self) -> dict[str, Any]:
        """The part of a `RefineSummary` that follows from the estimate."""
        visible = self.plan.layout.visible
        grid = self.plan.scene.grid
        return {
            "features": len(self.status),
            "stations": len(visible),
            "unit": grid.unit,
            "layer_shift": grid.centre_jacobian @ self.estimate.layer_shift,
            "local_shift": self._local_shift[visible].mean() * grid.pixel_size,
            "band_half_width": Z95 * np.median(self.estimate.sigma[visible]) * grid.pixel_size,
            "status": dict(zip(*np.unique(self.status, return_counts=True))),
            "network": self.network[0],
        }
