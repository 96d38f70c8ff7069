"""Polygons in pixel coordinates, as masks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from plumbmap.grid import Window


def burn(shapes: Iterable[shapely.Geometry | None], window: Window) -> np.ndarray:
    """Pixels of ``window`` whose centres lie in any of the polygons, given in pixel coordinates."""
    drawn = [shape for shape in shapes if shape is not None and not shape.is_empty]
    if not drawn:
        return np.zeros(window.shape, bool)
    transform = Affine.translation(window.col, window.row)
    return rasterio.features.rasterize(drawn, window.shape, transform=transform, dtype="uint8").view(bool)


@dataclass(frozen=True, eq=False)
class Area:
    """Polygons in pixel coordinates, burnt window by window."""

    shapes: np.ndarray

    @cached_property
    def tree(self) -> shapely.STRtree:
        """A spatial index of the polygons."""
        return shapely.STRtree(self.shapes)

    def read(self, window: Window) -> np.ndarray:
        """Which pixels of the window have their centres in a polygon."""
        near = self.shapes[self.tree.query(window.box)]
        return burn(shapely.clip_by_rect(near, *window.grown(1).box.bounds), window)

    def scatter(self, count: int, seed: int) -> np.ndarray:
        """Random points in the polygons."""
        if not len(self.shapes):
            return np.empty((0, 2))
        whole = gpd.GeoSeries([shapely.union_all(self.shapes)])
        return shapely.get_coordinates(whole.sample_points(count, rng=seed))
