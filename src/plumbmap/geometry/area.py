"""Polygons in pixel coordinates, as masks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from plumbmap.grid import Window


def burn(shapes: Any, window: Window) -> np.ndarray:
    """Pixels of ``window`` whose centres lie in any of the polygons, given in pixel coordinates."""
    shapes = [shape for shape in shapes if shape is not None and not shape.is_empty]
    if not shapes:
        return np.zeros(window.shape, bool)
    transform = Affine.translation(window.col, window.row)
    return rasterio.features.rasterize(shapes, window.shape, transform=transform, dtype="uint8").view(bool)


@dataclass(frozen=True, eq=False)
class Area:
    """Polygons in pixel coordinates, burnt window by window."""

    shapes: np.ndarray

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def read(self, window: Window) -> np.ndarray:
        near = self.shapes[self.tree.query(window.box)]
        return burn(shapely.clip_by_rect(near, *window.grown(1).box.bounds), window)

    def scatter(self, count: int, seed: int) -> np.ndarray:
        """Random points in the polygons."""
        if not len(self.shapes):
            return np.empty((0, 2))
        whole = gpd.GeoSeries([shapely.union_all(self.shapes)])
        return shapely.get_coordinates(whole.sample_points(count, rng=seed))
