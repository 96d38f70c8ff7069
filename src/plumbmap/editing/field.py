"""A correction as a field over the ground, which moves any other layer."""

from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.groups import rigid_groups
from plumbmap.alignment.layout import FADE, VERTEX_SPACING_PX, smoothstep, taper
from plumbmap.alignment.paths import Paths
from plumbmap.editing.corrected import Corrected
from plumbmap.editing.pairs import Pairs, pieces
from plumbmap.editing.uncertainty import Uncertainty
from plumbmap.editing.vertices import cut_evenly, joined, nearest_on_segments, needed, rebuilt
from plumbmap.editing.wholes import as_wholes
from plumbmap.errors import InputError
from plumbmap.geometry.projection import x_period
from plumbmap.geometry.shapes import only
from plumbmap.grid import crs_name, extent
from plumbmap.io.placement import in_pixels
from plumbmap.io.vectors import crs_of, geometries
from plumbmap.notices import warn

NEIGHBOURS = 48
"""Pieces of line, each up to 4 pixels long, from which a point takes its shift."""
CORRELATION_SHIFTS = 8
"""Local corrections are taken to be alike over this many times the run's largest shift."""
BEND_PX = 0.25
"""An edge gets a new vertex where it would miss the field by this much."""
POINTS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Field:
    """The shift and its sigma at any old place."""

    corrected: Corrected

    @property
    def everywhere(self) -> bool:
        """Whether the run was asked for one shift, which holds off its image too."""
        return self.corrected.summary.get("one_shift", False)

    def move(self, frame: gpd.GeoDataFrame, label: str) -> tuple[np.ndarray, np.ndarray]:
        """The layer's shapes at their new places in its own CRS, and the mean sigma of each in metres."""
        plane = self.corrected.plane
        given = geometries(frame)
        pixels = in_pixels(frame, label, plane)
        near = self._near(pixels, frame, label)
        period = x_period(crs_of(frame))
        paths = Paths.of(only(pixels, near | self.everywhere), given)
        # The corrected lines' own vertices let an edge that ran along one of them follow its every bend.
        paths = joined(paths, self.corrected.pairs.old, plane.tolerance, period)
        group = self._footprints(paths)
        wanted = paths.meeting(self._reach, paths.segments) & (group[paths.path[paths.segments]] < 0)
        paths = cut_evenly(paths, wanted, VERTEX_SPACING_PX, period)
        shift, from_line = self.shift(paths.xy)
        shift = as_wholes(paths, group, shift, from_line == 0)
        kept = needed(paths, paths.xy + shift, np.where(from_line == 0, plane.tolerance / 4, BEND_PX))
        coordinates = plane.moved(paths.given, paths.xy, shift, crs_of(frame))

        rows = paths.row[paths.path]
        counts = np.bincount(rows, minlength=len(frame))
        at_vertices = self._uncertainty.sigma(paths.xy + shift, from_line, 1 - self._on_image(paths.xy))
        total = np.bincount(rows, at_vertices, len(frame))
        sigma = np.where(counts > 0, total / np.maximum(counts, 1), self._uncertainty.unknown) * plane.pixel_size
        sigma[shapely.get_num_coordinates(given) == 0] = np.nan
        return rebuilt(paths, coordinates, kept, np.any(shift, axis=1), given), sigma

    def _footprints(self, paths: Paths) -> np.ndarray:
        """For each path, the set of touching footprints that it moves with; -1 if it bends.

        A footprint that lies against a corrected line must bend with that, if it could not otherwise stay on it.
        """
        plane = self.corrected.plane
        group = rigid_groups(paths, "auto", plane.pixel_size, plane.tolerance)[1][paths.part]
        own = paths.only(group[paths.path] >= 0)
        if not len(own.xy):
            return group
        shift, from_line = self.shift(own.xy)
        miss = np.linalg.norm(as_wholes(own, group, shift, from_line == 0) - shift, axis=1)
        torn = (from_line == 0) & (miss > plane.tolerance / 4)
        return np.where(np.isin(group, group[own.path[torn]]), -1, group)

    def shift(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shift at old places, and their distance from the run's features. On one of those it is that one's shift.

        Elsewhere it is the layer's shift, plus the nearby lines' departures from that, which fade with distance.
        """
        fade = self._fade(xy)
        chunks = np.array_split(xy, len(xy) // POINTS_AT_ONCE + 1)
        nearby, distance, of_nearest = map(np.concatenate, zip(*map(self._nearby, chunks)))
        usual = fade[:, None] * self._layer_shift
        beside_line = 1 - taper(distance, np.linalg.norm(nearby - usual, axis=1))
        weight = np.maximum(self._correlation(distance) * fade, beside_line)
        shift = usual + weight[:, None] * (nearby - usual)
        on_line = distance <= self.corrected.plane.tolerance
        shift[on_line] = of_nearest[on_line]
        return shift, distance * ~on_line

    @cached_property
    def _reach(self) -> shapely.Geometry:
        """The ground on which the field is anything but 0, or the one shift."""
        pairs = self.corrected.pairs
        margin = FADE[1] * self.corrected.max_shift_px
        ground = pairs.plane.outline.buffer(margin)
        first, second = pieces(pairs.paths)
        moved = np.any(pairs.shift, axis=1)
        outside = ~shapely.intersects_xy(ground, pairs.old)
        leaves = (moved[first] | moved[second]) & (outside[first] | outside[second]) & (not self.everywhere)
        tails = shapely.linestrings(np.stack([pairs.old[first[leaves]], pairs.old[second[leaves]]], axis=1))
        reach = shapely.union_all([ground, *shapely.buffer(tails, margin, quad_segs=2)])
        shapely.prepare(reach)
        return reach

    @cached_property
    def _lines(self) -> Pairs:
        """The run's features, in short pieces wherever the field is."""
        pairs = self.corrected.pairs
        paths = pairs.paths
        wanted = paths.meeting(self._reach, paths.segments)
        return Pairs(pairs.plane, cut_evenly(paths, wanted, VERTEX_SPACING_PX, x_period(pairs.plane.grid.crs)))

    @cached_property
    def _pieces(self) -> tuple[np.ndarray, cKDTree]:
        ends = np.column_stack(pieces(self._lines.paths))
        return ends, cKDTree(self._lines.old[ends].mean(1))

    def _nearby(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean shift of the nearest pieces by Shepard's weights; the distance to the nearest, and its shift.

        w = length (1 - r / R)² / d², with d the distance to a piece, r that to its middle, and R the largest r.
        The middle factor, Franke and Little's, keeps the mean continuous as pieces come and go.
        """
        ends, tree = self._pieces
        to_middle, nearest = tree.query(xy, list(range(1, min(NEIGHBOURS, len(ends)) + 1)))
        start, end = (self._lines.old[ends[nearest, side]] for side in (0, 1))
        fraction, distance = nearest_on_segments(xy[:, None], start, end)
        first, second = (self._lines.shift[ends[nearest, side]] for side in (0, 1))
        shifts = first + fraction[..., None] * (second - first)
        length = np.clip(np.linalg.norm(end - start, axis=-1), BEND_PX, VERTEX_SPACING_PX)
        weight = length * (1 - to_middle / (to_middle[:, -1:] + 1e-3)) ** 2 / np.maximum(distance, 1e-6) ** 2
        mean = (weight[:, None] @ shifts)[:, 0] / weight.sum(1)[:, None]
        return mean, distance.min(1), shifts[np.arange(len(xy)), distance.argmin(1)]

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        lines = self._lines
        on_image = self._on_image(lines.old) == 1
        return Uncertainty(self.corrected, lines.old[on_image], lines.shift[on_image], lines.row[on_image])

    @cached_property
    def _layer_shift(self) -> np.ndarray:
        return np.median(self._uncertainty.shifts, axis=0)

    def _correlation(self, distance: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (distance / (CORRELATION_SHIFTS * self.corrected.max_shift_px)) ** 2)

    def _on_image(self, xy: np.ndarray) -> np.ndarray:
        """1 on the image, falling to 0 beyond it as the corrections of `refine` do."""
        ground = self.corrected.plane.outline
        off = ~shapely.intersects_xy(ground, xy)
        distance = np.zeros(len(xy))
        distance[off] = shapely.distance(ground, shapely.points(xy[off])) / self.corrected.max_shift_px
        return smoothstep((FADE[1] - distance) / (FADE[1] - FADE[0]))

    def _fade(self, xy: np.ndarray) -> np.ndarray:
        return np.ones(len(xy)) if self.everywhere else self._on_image(xy)

    def _near(self, pixels: np.ndarray, frame: gpd.GeoDataFrame, label: str) -> np.ndarray:
        """The rows that the correction reaches. There must be one."""
        plane = self.corrected.plane
        is_drawn = shapely.get_num_coordinates(geometries(frame)) > 0
        if not is_drawn.any():
            raise InputError(f"{label} holds no point, line or polygon.")
        near = shapely.intersects(self._reach, pixels)
        if not near.any():
            gap = np.nanmin(shapely.distance(pixels, plane.outline), initial=np.inf) * plane.pixel_size
            away = f"{gap / 1000:,.0f} km" if gap > 5000 and plane.grid.crs else f"{gap:,.0f} {plane.grid.unit}"
            nearest = f"; the nearest is {away} away" if np.isfinite(gap) else ""
            raise InputError(
                f"{label} has no feature on the ground that {plane.label} corrected{nearest}. Check that it is the "
                f"right run, and that the layer's CRS really is {crs_name(crs_of(frame))}. The layer spans "
                f"{extent(frame.total_bounds)}; the run spans {extent(plane.grid.bounds)} ({crs_name(plane.grid.crs)})."
            )
        if beyond := (is_drawn & ~near).sum():
            fate = "They get its one shift" if self.everywhere else "They stay where they were"
            warn("%d features of %s lie beyond the ground that %s corrected. %s, with a wide sigma.",
                 beyond, label, plane.label, fate)  # fmt: skip
        return near
