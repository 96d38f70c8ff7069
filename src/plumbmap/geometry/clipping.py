"""Shapes of any size and CRS in a grid's pixels: clipped and densified in their own CRS, and only then projected."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from pyproj import CRS

from plumbmap.geometry.cells import meeting, within
from plumbmap.geometry.projection import joined_at_seam, metres_per_unit, nearest_turn, segmentized, turns, x_period
from plumbmap.geometry.shapes import simple_parts, valid_parts
from plumbmap.grid import Grid, Window, apply, reproject, same_crs

LATTICE_CELLS = 32
"""The window is sampled on this many cells a side to find its extent in another CRS."""
SEGMENT_PX = 64
"""A parallel of this length leaves its chord by under a thousandth of a 10 m pixel, and a tenth of a 1 km pixel."""
ROUND_TRIP_M = 1000
"""A point that comes back farther off than any change of datum could put it is outside a projection's domain."""


@dataclass(frozen=True, eq=False)
class Footprint:
    """A window of a grid, as seen from another CRS."""

    grid: Grid
    window: Window
    crs: str | None

    @cached_property
    def _lattice(self) -> np.ndarray:
        """Points over the window in the other CRS, continuous across its seam; NaN where it cannot hold them."""
        left, top, right, bottom = self.window.box.bounds
        columns = np.linspace(left, right, LATTICE_CELLS + 1)
        rows = np.linspace(top, bottom, LATTICE_CELLS + 1)
        pixels = np.stack(np.meshgrid(columns, rows), axis=-1)
        start = apply(self.grid.transform, pixels)
        if same_crs(self.crs, self.grid.crs):
            return start
        xy = reproject(start, self.grid.crs, self.crs)
        error = reproject(xy, self.crs, self.grid.crs) - start
        error[..., 0] = nearest_turn(error[..., 0], 0, x_period(self.grid.crs))
        held = np.linalg.norm(error, axis=-1) * metres_per_unit(self.grid.crs) < ROUND_TRIP_M
        xy[~held] = np.nan
        if held.any():
            from_centre = np.linalg.norm(pixels[held] - self.grid.centre, axis=-1)
            xy[..., 0] = nearest_turn(xy[..., 0], xy[held][from_centre.argmin(), 0], x_period(self.crs))
        return xy

    @cached_property
    def bounds(self) -> np.ndarray:
        """(left, bottom, right, top) in the other CRS, at most one turn wide. NaN if it cannot hold the window."""
        lattice = self._lattice
        if np.isnan(lattice).all():
            return np.full(4, np.nan)
        steps = np.concatenate([np.diff(lattice, axis=axis).reshape(-1, 2) for axis in (0, 1)])
        # One more cell takes in whatever bulges between the points, and a pole.
        cell = np.nanmax(np.abs(steps), axis=0, initial=0)
        low = np.nanmin(lattice, axis=(0, 1))
        high = np.nanmax(lattice, axis=(0, 1))
        middle = (low + high) / 2
        half = (high - low) / 2 + cell
        if period := x_period(self.crs):
            half[0] = min(half[0], period / 2)
        bounds = np.concatenate([middle - half, middle + half])
        if period and CRS(self.crs).is_geographic:
            bounds[1::2] = bounds[1::2].clip(-period / 4, period / 4)
        return bounds

    @property
    def pixel_length(self) -> float:
        """At most about a pixel, in the other CRS's units."""
        sides = self.bounds[2:] - self.bounds[:2]
        return float(sides.min() / min(self.window.shape))

    @property
    def segment_length(self) -> float:
        """At most about SEGMENT_PX, in the other CRS's units."""
        return SEGMENT_PX * self.pixel_length

    @property
    def _turns(self) -> list[np.ndarray]:
        """The bounds, on this turn of the earth and on those beside it."""
        return [self.bounds - [shift, 0, shift, 0] for shift in turns(self.crs)]

    def meets(self, bounds: np.ndarray) -> np.ndarray:
        """Which of some bounds in the other CRS touch the footprint's own."""
        return np.any([meeting(bounds, own) for own in self._turns], axis=0)

    def holds(self, bounds: np.ndarray) -> np.ndarray:
        """Which of some bounds in the other CRS lie within the footprint's own."""
        return np.any([within(bounds, own) for own in self._turns], axis=0)

    def region(self, layer_bounds: np.ndarray) -> shapely.Geometry:
        """Boxes in the other CRS that hold all of the window that a layer with those bounds can reach."""
        boxes = shapely.box(*np.transpose(self._turns))
        return shapely.union_all(boxes[shapely.intersects(boxes, shapely.box(*layer_bounds))])

    def segments_in_pixels(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The starts and the ends of short segments, in pixels; NaN for those that are far from the window."""
        near = np.flatnonzero(self.meets(np.hstack([np.minimum(start, end), np.maximum(start, end)])))
        xy = np.concatenate([start[near], end[near]])
        pixels = np.full((2, len(start), 2), np.nan)
        pixels[:, near] = self._to_pixels(xy, np.tile(np.arange(len(near)), 2)).reshape(2, -1, 2)
        return np.where(np.isfinite(pixels), pixels, np.nan)

    def _to_pixels(self, xy: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """Points in pixels, on the turn of the earth where the grid is."""
        projected = reproject(xy, self.crs, self.grid.crs).copy()
        period = x_period(self.grid.crs)
        centre = apply(self.grid.transform, self.grid.centre)[0]
        if period and same_crs(self.crs, self.grid.crs):
            projected[:, 0] = _moved_together(projected[:, 0], owner, centre, period)
        else:
            projected[:, 0] = nearest_turn(projected[:, 0], centre, period)
        with np.errstate(invalid="ignore"):
            return apply(~self.grid.transform, projected)

    def project(self, shapes: np.ndarray) -> np.ndarray:
        """Vertex for vertex in pixels, in two dimensions; None for shapes that the projection cannot hold."""
        xy, owner = shapely.get_coordinates(joined_at_seam(shapes, x_period(self.crs)), return_index=True)
        pixels = self._to_pixels(xy, owner)
        flat = shapes.copy()
        has_more = shapely.has_z(shapes) | shapely.has_m(shapes)
        flat[has_more] = shapely.force_2d(shapes[has_more])
        placed = shapely.set_coordinates(flat, np.nan_to_num(pixels, posinf=0, neginf=0))
        placed[owner[~np.isfinite(pixels).all(1)]] = None
        return placed

    def clip(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The valid points, lines and polygons on and around the window, in pixels, and the row of each."""
        if np.isnan(self.bounds).any():
            return shapes[:0], np.zeros(0, int)
        shapes = joined_at_seam(shapes, x_period(self.crs))
        bounds = shapely.bounds(shapes)
        # Most features need no cutting or mending, and every step that they skip would copy them.
        is_plain = within(bounds, self.bounds) & (shapely.get_type_id(shapes) < shapely.GeometryType.MULTIPOINT)
        is_plain[is_plain] = shapely.is_valid(shapes[is_plain])
        pieces = [(shapes[is_plain], np.flatnonzero(is_plain))]
        for shift, own in zip(turns(self.crs), self._turns):
            near = np.flatnonzero(meeting(bounds, own) & ~is_plain)
            parts, rows = _clipped(shapes[near], own, shift)
            pieces.append((parts, near[rows]))
        parts, rows = map(np.concatenate, zip(*pieces))
        if not same_crs(self.crs, self.grid.crs):
            parts = segmentized(parts, self.segment_length)
        parts = self.project(parts)
        is_valid = shapely.is_valid(parts)
        mended, source = valid_parts(parts[~is_valid])
        rows = np.append(rows[is_valid], rows[~is_valid][source])
        order = np.argsort(rows, kind="stable")
        return np.append(parts[is_valid], mended)[order], rows[order]


def _clipped(shapes: np.ndarray, bounds: np.ndarray, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """The valid parts that lie within the bounds, with ``shift`` added to their x, and the row of each."""
    parts, rows = valid_parts(shapely.force_2d(shapes))
    crossing = ~within(shapely.bounds(parts), bounds)
    parts[crossing] = shapely.intersection(parts[crossing], shapely.box(*bounds))
    parts, source = simple_parts(parts)
    return shapely.transform(parts, lambda xy: xy + np.array([shift, 0])), rows[source]


def _moved_together(x: np.ndarray, owner: np.ndarray, centre: float, period: float) -> np.ndarray:
    """Each owner's x moved by the same whole periods, so that their mean is within half a period of ``centre``."""
    means = np.bincount(owner, x) / np.maximum(np.bincount(owner), 1)
    return x + (nearest_turn(means, centre, period) - means)[owner]
