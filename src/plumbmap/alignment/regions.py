"""A large layer as overlapping regions of bounded size, and their fits as one.

Weights depend on position alone, so nodes that are shared stay shared and no seam is left.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.excerpts import Excerpt
from plumbmap.alignment.layout import Layout, smoothstep

WHOLE_LOAD = 12_000
"""Stations of line up to which a layer is fitted whole."""
REGION_LOAD = 8_000
"""The most in a region, without its margin."""
RIGID_WHOLE_LOAD = 0.5
"""A footprint's station counts as this toward the first. Not so in a region, which shares the memory with the layer."""
SAMPLE_LOAD = 3_000
SAMPLE_PATCHES = 8
"""A larger layer is first studied on so many stations, in so many patches."""
RIGID_SAMPLE_LOAD = 1 / 3
"""Footprints crowd more stations onto the same ground."""
SQUARE_PX = 256
SQUARE_LOAD = 50
"""A square of that side which holds any station costs as much as this many, since the networks must look at it."""
MARGIN_SHIFTS = (4, 20)
"""Limits on a region's margin, in multiples of the largest shift."""
RIGID_MARGIN_SHIFTS = (1, 20)
"""The same among footprints alone, which are not blended, and each of which is seen as a whole."""
MARGIN_SHARE = 0.15
"""Between those limits, the margin adds this share of stations. It is wide where the labels are sparse."""
BLENDED = 0.5
"""The share of the margin over which a region's say falls to nothing. The rest is only context."""


class Box(NamedTuple):
    """The lowest (x, y), and the first that is beyond. Sides at the rim of the layer are infinitely far."""

    low: np.ndarray
    high: np.ndarray

    def distance(self, xy: np.ndarray) -> np.ndarray:
        """How far points are outside, along the further axis; negative inside."""
        return np.maximum(*(np.maximum(self.low[i] - xy[:, i], xy[:, i] - self.high[i]) for i in (0, 1)))

    def near(self, xy: np.ndarray, margin: float) -> np.ndarray:
        """Whether points are within the margin. Most are far, and their x alone says so."""
        is_near = (xy[:, 0] > self.low[0] - margin) & (xy[:, 0] < self.high[0] + margin)
        is_near[is_near] = self.distance(xy[is_near]) < margin
        return is_near

    def holds(self, xy: np.ndarray) -> np.ndarray:
        """Boxes that tile the plane hold each point once."""
        return np.all((xy >= self.low) & (xy < self.high), axis=1)


class Region(NamedTuple):
    core: Box
    margin: float

    def weight(self, xy: np.ndarray, rigid: np.ndarray) -> np.ndarray:
        """Its say at these places. A footprint follows one region only: halfway between two fits may be neither."""
        return np.where(rigid, self.core.holds(xy), smoothstep(1 - self.core.distance(xy) / (BLENDED * self.margin)))


class Values(NamedTuple):
    """As in an `Estimate` and a `Fitted`: two arrays for the vertices, and two for the stations."""

    shift: np.ndarray
    slide_sigma: np.ndarray
    sigma: np.ndarray
    support: np.ndarray


class Sample(NamedTuple):
    """Patches from all over a layer, with margins."""

    excerpt: Excerpt
    rest: shapely.Geometry
    """The ground outside the patches themselves, where labels may be missing from the excerpt."""


@dataclass(frozen=True, eq=False)
class Atlas:
    """Cuts a layout up by position. A rigid group lies wholly at its centre."""

    layout: Layout

    @cached_property
    def _rigid(self) -> np.ndarray:
        return self.layout.group[self.layout.stations.path] >= 0

    @cached_property
    def _station_xy(self) -> np.ndarray:
        layout = self.layout
        xy = layout.stations.positions(layout.paths.xy).astype(np.float32)
        return layout.placed(xy, layout.group[layout.stations.path])

    @cached_property
    def _vertex_xy(self) -> np.ndarray:
        """In single precision like the stations', so that a rigid group lies in the same box with both."""
        return self.layout.placed(self.layout.paths.xy.astype(np.float32), self.layout.vertex_group)

    def sample(self) -> Sample | None:
        """None if the layer is small enough to be its own. The patches are spread as the visible labels are."""
        if np.where(self._rigid, RIGID_WHOLE_LOAD, 1).sum() <= WHOLE_LOAD:
            return None
        layout = self.layout
        xy = self._station_xy[layout.visible]
        load = np.where(self._rigid[layout.visible], np.float32(RIGID_SAMPLE_LOAD), np.float32(1))
        boxes = _divided(xy, load, math.ceil(load.sum() * SAMPLE_PATCHES / SAMPLE_LOAD), SAMPLE_PATCHES)
        margin = 2 * layout.max_shift  # a label from further away cannot reach into a patch
        low, high = np.reshape(layout.ground.bounds, (2, 2)) + np.array([[-margin], [margin]])
        patches = shapely.union_all([shapely.box(*np.clip(box, low, high).ravel()) for box in boxes])

        def in_patches(xy: np.ndarray) -> np.ndarray:
            return np.any([box.near(xy, margin) for box in boxes], axis=0)

        looked_for = cKDTree(xy[in_patches(xy)])

        def is_wanted(xy: np.ndarray) -> np.ndarray:
            """Most of a patch's labels may be left out by --select, and those matter only beside the others."""
            wanted = in_patches(xy)
            wanted[wanted] = looked_for.query(xy[wanted])[0] < 2 * margin
            return wanted

        excerpt = Excerpt.of(layout, is_wanted(self._station_xy), is_wanted(self._vertex_xy))
        return Sample(excerpt, shapely.box(*low, *high) - patches)

    def regions(self) -> list[Region]:
        """Their cores tile the plane."""
        xy = self._station_xy
        squares = (xy // SQUARE_PX).view(np.complex64)[:, 0]
        _, square, crowd = np.unique(squares, return_inverse=True, return_counts=True)
        load = np.maximum(1, SQUARE_LOAD / crowd[square])
        count = math.ceil(load.sum() / REGION_LOAD)
        return [self._with_margin(box) for box in _divided(xy, load, count, count)]

    def _with_margin(self, core: Box) -> Region:
        limits = RIGID_MARGIN_SHIFTS if self.layout.is_rigid else MARGIN_SHIFTS
        narrowest, widest = np.multiply(limits, self.layout.max_shift)
        distance = core.distance(self._station_xy[core.near(self._station_xy, widest)])
        around = np.sort(distance[distance > 0])
        wanted = int(MARGIN_SHARE * np.count_nonzero(distance <= 0))
        return Region(core, max(around[wanted], narrowest) if wanted < len(around) else widest)

    def excerpt(self, region: Region) -> Excerpt:
        """The labels in a region and its margin."""
        masks = (region.core.near(xy, region.margin) for xy in (self._station_xy, self._vertex_xy))
        return Excerpt.of(self.layout, *masks)

    def blended(self, fits: Iterable[tuple[Region, Excerpt, Values]]) -> Values:
        """The weighted mean of the regions' values. Where they disagree, their spread is added to sigma."""
        layout = self.layout
        at_vertices = np.zeros((len(self._vertex_xy), 5))
        at_stations = np.zeros((len(self._station_xy), 3), np.float32)
        for region, (_, vertices, stations), own in fits:
            weight = region.weight(self._vertex_xy[vertices], layout.vertex_group[vertices] >= 0)
            at_vertices[vertices] += _weighted(weight, *own.shift.T, (own.shift**2).sum(1), own.slide_sigma)
            weight = region.weight(self._station_xy[stations], self._rigid[stations])
            at_stations[stations] += _weighted(weight, own.sigma**2, own.support)
        x, y, square, slide_sigma = _means(at_vertices)
        variance, support = _means(at_stations)
        variance += np.interp(layout.stations.arc, layout.paths.arc, np.maximum(square - x**2 - y**2, 0))
        shift = np.column_stack([x, y])[layout.paths.node]
        return Values(shift, slide_sigma.copy(), np.sqrt(variance, dtype=float), support.copy())


def _weighted(weight: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """The weight, and then each column times the weight."""
    return np.column_stack([weight, *(weight * column for column in columns)])


def _means(sums: np.ndarray) -> np.ndarray:
    """The weighted mean of each column, from sums of what `_weighted` gives. They are overwritten, to save memory."""
    columns = sums.T[1:]
    columns /= sums[:, 0].copy()
    return columns


def _divided(xy: np.ndarray, load: np.ndarray, count: int, wanted: int) -> list[Box]:
    """Of ``count`` boxes of equal load that tile the plane, as many as are ``wanted``, evenly spread."""
    rng = np.random.default_rng(0)

    def parts(box: Box, index: np.ndarray, count: int, wanted: int) -> list[Box]:
        if not wanted:
            return []
        if count == 1 or not len(index):
            return [box]
        axis = int(np.ptp(xy[index], axis=0).argmax())
        index = index[np.argsort(xy[index, axis], kind="stable")]
        total = np.cumsum(load[index], dtype=float)
        count_before = count // 2
        cut = xy[index[np.searchsorted(total, total[-1] * count_before / count)], axis]
        is_before = xy[index, axis] < cut
        on_axis = np.arange(2) == axis
        wanted_before = wanted // 2 if wanted > 1 else int(rng.integers(2))
        before = parts(Box(box.low, np.where(on_axis, cut, box.high)), index[is_before], count_before, wanted_before)
        after = Box(np.where(on_axis, cut, box.low), box.high)
        return before + parts(after, index[~is_before], count - count_before, wanted - wanted_before)

    return parts(Box(np.full(2, -np.inf), np.full(2, np.inf)), np.arange(len(xy)), count, min(wanted, count))
