"""Where pixels lie on the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS, Geod, Transformer

Bounds = tuple[float, float, float, float]


class Window(NamedTuple):
    """A rectangle of pixels. It may reach past its grid."""

    row: int
    col: int
    height: int
    width: int

    @classmethod
    def around(cls, xy: np.ndarray) -> Window:
        """The smallest window that holds (column, row) points."""
        (left, top), (right, bottom) = np.floor(xy.min(0) + 1e-6), np.ceil(xy.max(0) - 1e-6)
        return cls(int(top), int(left), max(int(bottom - top), 1), max(int(right - left), 1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def box(self) -> shapely.Polygon:
        return shapely.box(self.col, self.row, self.col + self.width, self.row + self.height)

    def grown(self, margin: int) -> Window:
        return Window(self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin)

    def snapped(self, step: int) -> Window:
        """Grown so that every edge lies on a multiple of ``step``."""
        row, col = self.row // step * step, self.col // step * step
        height, width = self.row + self.height - row, self.col + self.width - col
        return Window(row, col, height + -height % step, width + -width % step)

    def overlap(self, other: Window) -> Window:
        """The shared part; its height or width is 0 if there is none."""
        row, col = max(self.row, other.row), max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.col + self.width, other.col + other.width)
        return Window(row, col, max(bottom - row, 0), max(right - col, 0))

    def cut(self, array: np.ndarray, outer: Window) -> np.ndarray:
        """This window's view of an array whose last two axes cover ``outer``."""
        row, col = self.row - outer.row, self.col - outer.col
        return array[..., row : row + self.height, col : col + self.width]


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=64)
def same_crs(a: str | None, b: str | None) -> bool:
    return a == b or bool(a and b and CRS(a).equals(CRS(b), ignore_axis_order=True))


def crs_name(crs: str | None) -> str:
    if crs is None:
        return "no CRS"
    authority = CRS(crs).to_authority()
    return ":".join(authority) if authority else CRS(crs).name


def apply(transform: Affine, xy: np.ndarray) -> np.ndarray:
    """An affine transform of points on the last axis."""
    t, x, y = transform, xy[..., 0], xy[..., 1]
    return np.stack([t.a * x + t.b * y + t.c, t.d * x + t.e * y + t.f], axis=-1)


def reproject(xy: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """Points in another CRS. Where either side has none, they are returned as they are."""
    if not source or not target or same_crs(source, target):
        return xy
    return np.stack(transformer(source, target).transform(xy[..., 0], xy[..., 1]), axis=-1)


@dataclass(frozen=True)
class Grid:
    """A CRS (as WKT, or None), the transform from (column, row) to it, and a (rows, columns) shape."""

    crs: str | None
    transform: Affine
    shape: tuple[int, int]

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def unit(self) -> str:
        return "m" if self.crs else "px"

    @cached_property
    def on_earth(self) -> bool:
        return self.crs is not None and CRS(self.crs).geodetic_crs is not None

    @cached_property
    def rim(self) -> np.ndarray:
        """Points around the grid's edge, in its CRS."""
        box = shapely.segmentize(self.window.box, max(self.shape) / 8)
        return apply(self.transform, shapely.get_coordinates(box))

    @property
    def bounds(self) -> Bounds:
        (left, bottom), (right, top) = self.rim.min(0), self.rim.max(0)
        return float(left), float(bottom), float(right), float(top)

    def part(self, window: Window) -> Grid:
        return Grid(self.crs, self.transform @ Affine.translation(window.col, window.row), window.shape)

    def tiles(self, size: int) -> list[Window]:
        rows, cols = (range(0, n, size) for n in self.shape)
        return [Window(row, col, size, size).overlap(self.window) for row in rows for col in cols]

    def to_pixels(self, xy: np.ndarray, crs: str | None) -> np.ndarray:
        return apply(~self.transform, reproject(xy, crs, self.crs))

    def from_pixels(self, xy: np.ndarray, crs: str | None) -> np.ndarray:
        return reproject(apply(self.transform, xy), self.crs, crs)

    def covering(self, other: Grid) -> Window:
        """The window of this grid that holds all of ``other``; empty if that lies outside the projection."""
        points = self.to_pixels(other.rim, other.crs)
        points = points[np.isfinite(points).all(1)]
        return Window.around(points) if len(points) else Window(0, 0, 0, 0)

    def aligned(self, other: Grid) -> bool:
        """Whether both grids are windows of one lattice."""
        step = ~self.transform @ other.transform
        whole = Affine.translation(round(step.c), round(step.f))
        corners = np.array([[0, 0], [other.shape[1], 0], [0, other.shape[0]]], float)
        return same_crs(self.crs, other.crs) and np.abs(apply(step, corners) - apply(whole, corners)).max() < 1e-3

    def jacobian(self, xy: np.ndarray) -> np.ndarray:
        """Metres (east, north) for a step of one (column, row) at each point: ``(..., 2, 2)``."""
        if not self.on_earth:
            factor = CRS(self.crs).axis_info[0].unit_conversion_factor if self.crs else 1.0
            return np.broadcast_to(factor * np.reshape(self.transform[:6], (2, 3))[:, :2], (*xy.shape[:-1], 2, 2))
        columns = []
        for step in np.eye(2) / 2:
            a, b = (self.from_pixels(p, "EPSG:4326") for p in (xy - step, xy + step))
            azimuth, _, length = Geod(ellps="WGS84").inv(a[..., 0], a[..., 1], b[..., 0], b[..., 1])
            columns.append(np.stack([length * np.sin(np.radians(azimuth)), length * np.cos(np.radians(azimuth))], -1))
        return np.stack(columns, axis=-1)

    def pixel_area(self, xy: np.ndarray) -> np.ndarray:
        """True area of the pixel at each point, in square metres."""
        return np.abs(np.linalg.det(self.jacobian(xy)))

    @cached_property
    def centre_jacobian(self) -> np.ndarray:
        return self.jacobian(np.array([self.shape[::-1]]) / 2)[0]

    @property
    def pixel_sides(self) -> tuple[float, float]:
        """Ground width and height of the central pixel."""
        width, height = np.linalg.norm(self.centre_jacobian, axis=0)
        return float(width), float(height)

    @property
    def pixel_size(self) -> float:
        return math.sqrt(math.prod(self.pixel_sides))

    def upright(self, size: float | None = None) -> Grid:
        """The same ground with north up, and with square pixels ``size`` metres wide if that is given.

        Flipped and transposed grids keep their own lattice. Without a CRS there is no north, so rows keep their order.
        """
        per_unit = np.linalg.norm(
            self.centre_jacobian @ np.linalg.inv(np.reshape(self.transform[:6], (2, 3))[:, :2]), axis=0
        )
        t = self.transform
        own = np.array([math.hypot(t.a, t.b), math.hypot(t.d, t.e)])
        step = own if size is None or np.allclose(size / per_unit, own, rtol=0.02, atol=0) else size / per_unit
        left, bottom, right, top = self.bounds
        shape = max(math.ceil((top - bottom) / step[1] - 1e-3), 1), max(math.ceil((right - left) / step[0] - 1e-3), 1)
        if self.crs is None and t.e > 0:
            return Grid(None, Affine(step[0], 0, left, 0, step[1], bottom), shape)
        return Grid(self.crs, Affine(step[0], 0, left, 0, -step[1], top), shape)


def extent(bounds: tuple[float, ...] | np.ndarray) -> str:
    return "x {0:.7g} to {2:.7g}, y {1:.7g} to {3:.7g}".format(*bounds)
