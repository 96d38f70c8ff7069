"""The ground of a run, as a grid of square pixels in the labels' own CRS."""

from dataclasses import dataclass, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine

from plumbmap.alignment.layout import JUNCTION_M, JUNCTION_PX
from plumbmap.alignment.paths import Paths
from plumbmap.geometry.projection import nearest_turn, x_period
from plumbmap.grid import Grid, apply, reproject
from plumbmap.io.vectors import crs_of, geometries

LEAST_SIDE = 1e-6
"""In the CRS's units. It gives a grid to a single point or a level line."""


@dataclass(frozen=True)
class Plane:
    """The step to pixels is affine, so an edge that is straight in the labels' CRS is straight here."""

    grid: Grid
    label: str
    outline: shapely.Geometry
    """Where the run had imagery, in pixels."""

    @classmethod
    def over(cls, ground: gpd.GeoDataFrame, pixel_size: float, label: str) -> Plane:
        """The plane whose outline is the layer ``ground``."""
        crs = crs_of(ground)
        xy = shapely.get_coordinates(geometries(ground))
        xy[:, 0] = nearest_turn(xy[:, 0], xy[0, 0], x_period(crs))
        width, height = np.maximum(np.ptp(xy, axis=0), LEAST_SIDE)
        one_pixel = Grid(crs, Affine(width, 0, xy[:, 0].min(), 0, -height, xy[:, 1].max()), (1, 1))
        bare = cls(one_pixel.upright(pixel_size), label, shapely.Polygon())
        return cls(bare.grid, label, shapely.union_all(shapely.make_valid(bare.shapes(geometries(ground)))))

    @cached_property
    def pixel_size(self) -> float:
        """In metres."""
        return self.grid.pixel_size

    @property
    def tolerance(self) -> float:
        """Things this close are meant to meet."""
        return float(np.clip(JUNCTION_M / self.pixel_size if self.grid.crs else 0, *JUNCTION_PX))

    def pixels(self, coordinates: np.ndarray) -> np.ndarray:
        """Points of the labels' CRS in pixels."""
        xy = coordinates[:, :2].copy()
        xy[:, 0] = nearest_turn(xy[:, 0], self.grid.transform.c, x_period(self.grid.crs))
        return apply(~self.grid.transform, xy)

    def shapes(self, shapes: np.ndarray) -> np.ndarray:
        """Shapes of the labels' CRS in pixels."""
        return shapely.transform(shapely.force_2d(shapes), self.pixels)

    def paths(self, shapes: np.ndarray) -> Paths:
        """The paths of shapes in the labels' CRS."""
        paths = Paths.of(shapes, shapes)
        return replace(paths, xy=self.pixels(paths.xy))

    def coordinates(self, xy: np.ndarray) -> np.ndarray:
        """Pixels in the labels' CRS."""
        return self.grid.from_pixels(xy, self.grid.crs)

    def on_grid(self, xy: np.ndarray, grid: Grid) -> np.ndarray:
        """Pixels of the plane as those of another grid."""
        placed = reproject(self.coordinates(xy), self.grid.crs, grid.crs)
        placed[:, 0] = nearest_turn(placed[:, 0], grid.transform.c, x_period(grid.crs))
        return apply(~grid.transform, placed)

    def moved(self, coordinates: np.ndarray, xy: np.ndarray, shift: np.ndarray, crs: str | None) -> np.ndarray:
        """``coordinates`` in ``crs``, which lie at the pixels ``xy``, after a shift in pixels.

        Only the change passes back through the projection, so what does not move keeps its very coordinates.
        """
        moves = shift.any(1)
        start = reproject(self.coordinates(xy[moves]), self.grid.crs, crs)
        end = reproject(self.coordinates(xy[moves] + shift[moves]), self.grid.crs, crs)
        change = end - start
        change[:, 0] = nearest_turn(change[:, 0], 0, x_period(crs))
        result = coordinates.copy()
        result[moves, :2] += change
        return result
