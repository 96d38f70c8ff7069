"""Exact overlays of lines and polygons with the cells of a raster, in (column, row) coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from plumbmap.geometry.shapes import expand
from plumbmap.grid import Window

POLYGON = shapely.GeometryType.POLYGON
SHORTEST_SHARE = 1e-10
"""Of a segment. A shorter piece is float error, where the segment passes through the corner of a cell."""


class Pieces(NamedTuple):
    """Parts of segments. ``low`` and ``high`` run from 0 at a segment's start to 1 at its end."""

    segment: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def between(cls, count: int, segment: np.ndarray, share: np.ndarray) -> Pieces:
        """``count`` segments, in order, cut at each ``share`` of a ``segment``."""
        segment = np.concatenate([np.arange(count), segment])
        low = np.concatenate([np.zeros(count), share])
        order = np.argsort(2 * segment + low, kind="stable")
        segment = segment[order]
        low = low[order]
        high = np.where(segment == np.append(segment[1:], -1), np.roll(low, -1), 1)
        return cls(segment, low, high).where(high - low > SHORTEST_SHARE)

    def where(self, kept: np.ndarray) -> Pieces:
        """Some of the pieces, by a mask or by their places."""
        return Pieces(self.segment[kept], self.low[kept], self.high[kept])

    @property
    def share(self) -> np.ndarray:
        """How much of its segment each piece is."""
        return self.high - self.low

    @property
    def middle(self) -> np.ndarray:
        """Halfway from ``low`` to ``high``."""
        return (self.low + self.high) / 2


@dataclass(frozen=True, eq=False)
class Segments:
    """Straight lines from ``start`` to ``end``, each with the number of the shape that it came from."""

    start: np.ndarray
    end: np.ndarray
    owner: np.ndarray

    @classmethod
    def of(cls, lines: np.ndarray) -> Segments:
        """Those of single lines or rings, in order, without the ones that have no length."""
        xy, owner = shapely.get_coordinates(lines, return_index=True)
        first = np.flatnonzero((owner[:-1] == owner[1:]) & (xy[:-1] != xy[1:]).any(1))
        return cls(xy[first], xy[first + 1], owner[first])

    @classmethod
    def around(cls, polygons: np.ndarray) -> Segments:
        """The edges of polygons of one or more parts, in the direction that gives `integrals` a positive area."""
        # A polygon of one ring serves as that ring. Taking it apart would cost more than all the rest.
        is_ring = (shapely.get_type_id(polygons) == POLYGON) & (shapely.get_num_interior_rings(polygons) == 0)
        parts, part_rows = shapely.get_parts(polygons[~is_ring], return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        rows = np.append(np.flatnonzero(is_ring), np.flatnonzero(~is_ring)[part_rows[part]])
        is_hole = np.append(np.zeros(is_ring.sum(), bool), np.diff(part, prepend=-1) == 0)
        edges = cls.of(np.append(polygons[is_ring], rings))
        area = np.bincount(edges.owner, (edges.start + edges.end)[:, 0] * edges.step[:, 1] / 2, len(rows))
        is_reversed = ((area < 0) != is_hole)[edges.owner, None]
        start = np.where(is_reversed, edges.end, edges.start)
        end = np.where(is_reversed, edges.start, edges.end)
        return cls(start, end, rows[edges.owner])

    def __len__(self) -> int:
        return len(self.owner)

    def where(self, kept: np.ndarray) -> Segments:
        """Some of the segments, by a mask or by their places."""
        return Segments(self.start[kept], self.end[kept], self.owner[kept])

    @cached_property
    def step(self) -> np.ndarray:
        """From start to end."""
        return self.end - self.start

    @cached_property
    def bounds(self) -> np.ndarray:
        """Of each, as Shapely gives them."""
        return np.hstack([np.minimum(self.start, self.end), np.maximum(self.start, self.end)])

    @property
    def shapes(self) -> np.ndarray:
        """A LineString for each."""
        return shapely.linestrings(np.stack([self.start, self.end], axis=1))

    def at(self, segment: np.ndarray, share: np.ndarray) -> np.ndarray:
        """The points that lie a ``share`` along each ``segment``."""
        return self.start.take(segment, axis=0) + share[:, None] * self.step.take(segment, axis=0)

    def parted(self, pieces: Pieces) -> Segments:
        """The pieces as segments of their own."""
        segment = pieces.segment
        return Segments(self.at(segment, pieces.low), self.at(segment, pieces.high), self.owner[segment])

    def cut(self, window: Window) -> Pieces:
        """Cut at the edges of the window's cells, so that each piece lies in one cell or outside the window."""
        columns, column_shares = self._whole_numbers(0, window.col, window.col + window.width)
        rows, row_shares = self._whole_numbers(1, window.row, window.row + window.height)
        return Pieces.between(len(self), np.append(columns, rows), np.append(column_shares, row_shares))

    def _whole_numbers(self, axis: int, lowest: int, highest: int) -> tuple[np.ndarray, np.ndarray]:
        """Where one coordinate passes a whole number: the segment, and the share of it."""
        first = np.maximum(np.floor(self.bounds[:, axis]) + 1, lowest)
        last = np.minimum(np.ceil(self.bounds[:, axis + 2]) - 1, highest)
        segment, place = expand(np.maximum(last - first + 1, 0).astype(int))
        return segment, (first[segment] + place - self.start[segment, axis]) / self.step[segment, axis]


def meeting(bounds: np.ndarray, box: ArrayLike) -> np.ndarray:
    """Which of the bounds touch those of a box. NaN touches nothing."""
    left, bottom, right, top = np.asarray(box)
    return (bounds[:, 0] <= right) & (bounds[:, 1] <= top) & (bounds[:, 2] >= left) & (bounds[:, 3] >= bottom)


def within(bounds: np.ndarray, box: ArrayLike) -> np.ndarray:
    """Which of the bounds lie inside those of a box."""
    left, bottom, right, top = np.asarray(box)
    return (bounds[:, 0] >= left) & (bounds[:, 1] >= bottom) & (bounds[:, 2] <= right) & (bounds[:, 3] <= top)


def cells_of(xy: np.ndarray, window: Window) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Which points lie in the window, and the index of their cells in an array that covers it."""
    col = xy[:, 0] - window.col
    row = xy[:, 1] - window.row
    inside = (col >= 0) & (col < window.width) & (row >= 0) & (row < window.height)
    return inside, (row[inside].astype(int), col[inside].astype(int))


def integrals(edges: Segments, values: np.ndarray, window: Window) -> np.ndarray:
    """Each edge's part in the sum of ``values`` over the polygon that it bounds, as ``(band, edge)``.

    ``values`` is ``(band, row, col)`` on the window, and is taken as 0 beyond it. Its type must hold a row's sum.
    A cell counts by the share of it that is inside. By Green's theorem, the integral of f over a polygon is that of
    F dy round its outline, where F(x, y) is the integral of f along the row up to x. F is linear within a cell, so its
    value at the middle of each piece is exact.
    """
    pieces = edges.cut(window)
    x, y = (edges.at(pieces.segment, pieces.middle) - [window.col, window.row]).T
    counts = (x > 0) & (y >= 0) & (y < window.height)
    pieces = pieces.where(counts)
    x = np.minimum(x[counts], window.width)
    col = np.minimum(x.astype(int), window.width - 1)
    cell = y[counts].astype(int) * window.width + col
    rest_of_cell = col + 1 - x
    dy = pieces.share * edges.step[pieces.segment, 1]
    sums = np.empty((len(values), len(edges)))
    for band, own in zip(values, sums):
        along_row = band.cumsum(axis=1, dtype=band.dtype).take(cell) - band.take(cell) * rest_of_cell
        own[:] = np.bincount(pieces.segment, along_row * dy, len(edges))
    return sums


@dataclass(frozen=True, eq=False)
class Borders:
    """The outlines of polygons, indexed to find where lines cross them."""

    edges: Segments
    tree: shapely.STRtree

    @classmethod
    def of(cls, polygons: np.ndarray) -> Borders:
        """Of single or multi-part polygons."""
        edges = Segments.around(polygons)
        return cls(edges, shapely.STRtree(edges.shapes))

    def cut(self, segments: Segments) -> Pieces:
        """Cut at every crossing, so that each piece lies on one side. Segments that are not finite stay whole."""
        near = self._near(segments)
        place, edge = self.tree.query(segments.where(near).shapes)
        segment = near[place]
        gap = self.edges.start[edge] - segments.start[segment]
        with np.errstate(divide="ignore", invalid="ignore"):
            turn = _cross(segments.step[segment], self.edges.step[edge])
            share = _cross(gap, self.edges.step[edge]) / turn
            share_of_edge = _cross(gap, segments.step[segment]) / turn
        crosses = (share > 0) & (share < 1) & (np.abs(share_of_edge - 0.5) <= 0.5 + SHORTEST_SHARE)
        return Pieces.between(len(segments), segment[crosses], share[crosses])

    def _near(self, segments: Segments) -> np.ndarray:
        """The segments of those lines that come near a border. That spares making a shape of every segment."""
        finite = np.flatnonzero(np.isfinite(segments.bounds).all(1))
        _, first, line = np.unique(segments.owner[finite], return_index=True, return_inverse=True)
        low = np.minimum.reduceat(segments.bounds[finite, :2], first)
        high = np.maximum.reduceat(segments.bounds[finite, 2:], first)
        near, _ = self.tree.query(shapely.box(*low.T, *high.T))
        return finite[np.isin(line, near)]


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
