"""A scene and its extents reduced to the size of a page."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from plumbmap.codes import NODATA
from plumbmap.grid import Grid, Window

SIDE_PX = 2000


@dataclass(frozen=True, eq=False)
class Overview:
    """Three layers, thinned to at most SIDE_PX a side."""

    grid: Grid
    """Of the full scene."""
    step: int
    backdrop: np.ndarray
    extent: np.ndarray
    confidence: np.ndarray

    @classmethod
    def blank(cls, grid: Grid) -> Overview:
        """With no data anywhere."""
        step = math.ceil(max(grid.shape) / SIDE_PX)
        shape = [math.ceil(n / step) for n in grid.shape]
        return cls(grid, step, *np.full((3, *shape), NODATA, np.uint8))

    def paste(self, window: Window, backdrop: np.ndarray, extent: np.ndarray, confidence: np.ndarray) -> None:
        """Take every ``step``-th pixel of a tile, which keeps each class's share of the area."""
        row = math.ceil(window.row / self.step)
        col = math.ceil(window.col / self.step)
        for page, tile in ((self.backdrop, backdrop), (self.extent, extent), (self.confidence, confidence)):
            part = tile[row * self.step - window.row :: self.step, col * self.step - window.col :: self.step]
            page[row : row + part.shape[0], col : col + part.shape[1]] = part
