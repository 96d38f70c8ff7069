"""Where pixels lie on the ground."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS, Geod, Transformer

Bounds = tuple[float, float, float, float]

ROUNDING_PX = 1e-6
"""Float error that must not add a row or a column to a window."""
SAME_PLACE_PX = 1e-3
"""Pixel edges this close are the same edge; files store their transforms with few digits."""
SAME_SIZE = 0.02
"""A grid whose pixels are within this share of the wanted size keeps them, so that it need not be resampled."""
RIM_STEPS = 8
"""Points along the longer side of a grid, to follow its edge in another CRS."""


class Window(NamedTuple):
    """A rectangle of pixels. It may reach past its grid."""

    row: int
    col: int
    height: int
    width: int

    @classmethod
    def around(cls, xy: np.ndarray) -> Window:
        """The smallest window that holds (column, row) points."""
        left, top = np.floor(xy.min(0) + ROUNDING_PX)
        right, bottom = np.ceil(xy.max(0) - ROUNDING_PX)
        return cls(int(top), int(left), max(int(bottom - top), 1), max(int(right - left), 1))

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return self.height, self.width

    @property
    def box(self) -> shapely.Polygon:
        """The outline in (column, row) coordinates."""
        return shapely.box(self.col, self.row, self.col + self.width, self.row + self.height)

    def grown(self, margin: int) -> Window:
        """With ``margin`` more pixels on every side."""
        return Window(self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin)

    def snapped(self, step: int) -> Window:
        """Grown so that every edge lies on a multiple of ``step``."""
        row = self.row // step * step
        col = self.col // step * step
        height = self.row + self.height - row
        width = self.col + self.width - col
        return Window(row, col, height + -height % step, width + -width % step)

    def overlap(self, other: Window) -> Window:
        """The shared part; its height or width is 0 if there is none."""
        row = max(self.row, other.row)
        col = max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.col + self.width, other.col + other.width)
        return Window(row, col, max(bottom - row, 0), max(right - col, 0))

    def tiles(self, size: int) -> list[Window]:
        """Squares that cover it, row by row, cut at its edge."""
        rows = range(self.row, self.row + self.height, size)
        cols = range(self.col, self.col + self.width, size)
        return [Window(row, col, size, size).overlap(self) for row in rows for col in cols]

    def halves(self) -> tuple[Window, Window]:
        """Cut across its longer side."""
        if self.height >= self.width:
            first = self._replace(height=self.height // 2)
            return first, self._replace(row=self.row + first.height, height=self.height - first.height)
        first = self._replace(width=self.width // 2)
        return first, self._replace(col=self.col + first.width, width=self.width - first.width)

    def cut(self, array: np.ndarray, outer: Window) -> np.ndarray:
        """This window's view of an array whose last two axes cover ``outer``."""
        row = self.row - outer.row
        col = self.col - outer.col
        return array[..., row : row + self.height, col : col + self.width]


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Transformer:
    """A cached transformer that takes and gives x first."""
    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=64)
def same_crs(a: str | None, b: str | None) -> bool:
    """Whether both mean the same coordinates, however they are spelt."""
    return a == b or bool(a and b and CRS(a).equals(CRS(b), ignore_axis_order=True))


def crs_name(crs: str | None) -> str:
    """The authority's code or else the name, for messages."""
    if crs is None:
        return "no CRS"
    authority = CRS(crs).to_authority()
    return ":".join(authority) if authority else CRS(crs).name


def apply(transform: Affine, xy: np.ndarray) -> np.ndarray:
    """An affine transform of points on the last axis."""
    a, b, c, d, e, f = transform[:6]
    x = xy[..., 0]
    y = xy[..., 1]
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)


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
        """All of the grid."""
        return Window(0, 0, *self.shape)

    @property
    def centre(self) -> np.ndarray:
        """The middle of the grid as (column, row)."""
        return np.array(self.shape[::-1]) / 2

    @property
    def _linear(self) -> np.ndarray:
        """The transform without its offset."""
        return np.reshape(self.transform[:6], (2, 3))[:, :2]

    @property
    def unit(self) -> str:
        """The unit in which lengths are given to the user."""
        return "m" if self.crs else "px"

    @cached_property
    def on_earth(self) -> bool:
        """Whether the CRS has a datum, unlike a site grid."""
        return self.crs is not None and CRS(self.crs).geodetic_crs is not None

    @cached_property
    def rim(self) -> np.ndarray:
        """Points around the grid's edge, in its CRS."""
        box = shapely.segmentize(self.window.box, max(self.shape) / RIM_STEPS)
        return apply(self.transform, shapely.get_coordinates(box))

    @property
    def bounds(self) -> Bounds:
        """(left, bottom, right, top) in the grid's CRS."""
        left, bottom = self.rim.min(0)
        right, top = self.rim.max(0)
        return float(left), float(bottom), float(right), float(top)

    def part(self, window: Window) -> Grid:
        """The grid of one window."""
        return Grid(self.crs, self.transform @ Affine.translation(window.col, window.row), window.shape)

    def tiles(self, size: int) -> list[Window]:
        """Square windows that cover the grid, row by row, cut at its edge."""
        return self.window.tiles(size)

    def to_pixels(self, xy: np.ndarray, crs: str | None) -> np.ndarray:
        """Points in ``crs`` as (column, row)."""
        return apply(~self.transform, reproject(xy, crs, self.crs))

    def from_pixels(self, xy: np.ndarray, crs: str | None) -> np.ndarray:
        """(column, row) points in ``crs``."""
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
        misfit_px = np.abs(apply(step, corners) - apply(whole, corners)).max()
        return same_crs(self.crs, other.crs) and misfit_px < SAME_PLACE_PX

    def jacobian(self, xy: np.ndarray) -> np.ndarray:
        """Metres (east, north) for a step of one (column, row) at each point: ``(..., 2, 2)``."""
        if not self.on_earth:
            factor = CRS(self.crs).axis_info[0].unit_conversion_factor if self.crs else 1.0
            return np.broadcast_to(factor * self._linear, (*xy.shape[:-1], 2, 2))
        columns = []
        for step in np.eye(2) / 2:
            start = self.from_pixels(xy - step, "EPSG:4326")
            end = self.from_pixels(xy + step, "EPSG:4326")
            azimuth, _, length = Geod(ellps="WGS84").inv(start[..., 0], start[..., 1], end[..., 0], end[..., 1])
            east = length * np.sin(np.radians(azimuth))
            north = length * np.cos(np.radians(azimuth))
            columns.append(np.stack([east, north], axis=-1))
        return np.stack(columns, axis=-1)

    def pixel_area(self, xy: np.ndarray) -> np.ndarray:
        """True area of the pixel at each point, in square metres."""
        return np.abs(np.linalg.det(self.jacobian(xy)))

    @cached_property
    def centre_jacobian(self) -> np.ndarray:
        """The `jacobian` of the central pixel."""
        return self.jacobian(self.centre[None])[0]

    @property
    def pixel_sides(self) -> tuple[float, float]:
        """Ground width and height of the central pixel."""
        width, height = np.linalg.norm(self.centre_jacobian, axis=0)
        return float(width), float(height)

    @property
    def pixel_size(self) -> float:
        """Side of a square with the central pixel's width times height."""
        return math.sqrt(math.prod(self.pixel_sides))

    def upright(self, size: float | None = None) -> Grid:
        """The same ground with north up, and with square pixels ``size`` metres wide if that is given.

        Flipped and transposed grids keep their own lattice. Without a CRS there is no north, so rows keep their order.
        """
        step = np.array([math.hypot(*row) for row in self._linear])
        if size is not None:
            metres_per_unit = np.linalg.norm(self.centre_jacobian @ np.linalg.inv(self._linear), axis=0)
            wanted = size / metres_per_unit
            if not np.allclose(wanted, step, rtol=SAME_SIZE, atol=0):
                step = wanted
        left, bottom, right, top = self.bounds
        height = math.ceil((top - bottom) / step[1] - SAME_PLACE_PX)
        width = math.ceil((right - left) / step[0] - SAME_PLACE_PX)
        shape = max(height, 1), max(width, 1)
        if self.crs is None and self.transform.e > 0:
            return Grid(None, Affine(step[0], 0, left, 0, step[1], bottom), shape)
        return Grid(self.crs, Affine(step[0], 0, left, 0, -step[1], top), shape)


def extent(bounds: tuple[float, ...] | np.ndarray) -> str:
    """Bounds in words, for messages."""
    return "x {0:.7g} to {2:.7g}, y {1:.7g} to {3:.7g}".format(*bounds)
