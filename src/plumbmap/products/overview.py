"""A scene and its extents reduced to the size of a page."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from plumbmap.codes import DRY, NODATA, NORMAL
from plumbmap.grid import Grid, Window
from plumbmap.io.tile_store import TileStore

SIDE_PX = 2000
SURROUNDINGS_CELLS = 7
MOST_WET_AROUND = 0.2
"""A channel one cell wide fills at most this share of its surroundings. Shores and dense speckle fill more."""
SHORTEST_CHANNEL_CELLS = 6
SHORTEST_CHANNEL_PX = 24
"""Random pixels no denser than MOST_WET_AROUND hardly ever join up to this length."""


@dataclass(frozen=True, eq=False)
class Overview:
    """Three layers, thinned to cells of ``step`` pixels a side."""

    grid: Grid
    """Of the pixels before thinning."""
    step: int
    backdrop: np.ndarray
    extent: np.ndarray
    confidence: np.ndarray

    @classmethod
    def blank(cls, grid: Grid, side_px: int = SIDE_PX) -> Overview:
        """With no data anywhere, and at most ``side_px`` cells a side."""
        step = math.ceil(max(grid.shape) / side_px)
        shape = [math.ceil(n / step) for n in grid.shape]
        return cls(grid, step, *np.full((3, *shape), NODATA, np.uint8))

    @classmethod
    def read(cls, store: TileStore, window: Window) -> Overview:
        """Of one window of a finished scene."""
        overview = cls.blank(store.grid.part(window))
        for tile in store.windows:
            part = tile.overlap(window)
            if part.height and part.width:
                backdrop, *_, extent, confidence = store.read(("backdrop", "extent", "confidence"), part)
                place = Window(part.row - window.row, part.col - window.col, *part.shape)
                overview.paste(place, backdrop, extent, confidence)
        return overview

    def paste(self, window: Window, backdrop: np.ndarray, extent: np.ndarray, confidence: np.ndarray) -> None:
        """Add the next tile, in reading order.

        A cell takes its first pixel, which keeps each class's share of the area, so speckle stays speckle.
        That would break up channels narrower than a cell, so a dry cell that one runs through takes its pixel.
        """
        row = math.ceil(window.row / self.step)
        col = math.ceil(window.col / self.step)
        for page, tile in ((self.backdrop, backdrop), (self.extent, extent), (self.confidence, confidence)):
            part = tile[row * self.step - window.row :: self.step, col * self.step - window.col :: self.step]
            page[row : row + part.shape[0], col : col + part.shape[1]] = part
        if self.step == 1:
            return
        rows, cols = _channel_pixels(_is_water(extent), self.step)
        cell_rows = (rows + window.row) // self.step
        cell_cols = (cols + window.col) // self.step
        self._wet(cell_rows, cell_cols, extent[rows, cols], confidence[rows, cols])

    def with_wider_channels(self) -> Overview:
        """Each lone channel one cell wider, for print on which a cell is too fine to see."""
        wider = replace(self, extent=self.extent.copy(), confidence=self.confidence.copy())
        rows, cols = _channel_pixels(_is_water(self.extent), 2)
        next_rows = np.minimum(rows + 1, self.extent.shape[0] - 1)
        next_cols = np.minimum(cols + 1, self.extent.shape[1] - 1)
        for to_rows, to_cols in ((next_rows, cols), (rows, next_cols)):
            wider._wet(to_rows, to_cols, self.extent[rows, cols], self.confidence[rows, cols])
        return wider

    def _wet(self, rows: np.ndarray, cols: np.ndarray, extent: np.ndarray, confidence: np.ndarray) -> None:
        """Give dry cells these values. Of several for one cell, the highest code stays."""
        dry = np.flatnonzero(self.extent[rows, cols] == DRY)
        highest_last = dry[np.argsort(extent[dry], kind="stable")]
        cells = rows[highest_last], cols[highest_last]
        self.extent[cells] = extent[highest_last]
        self.confidence[cells] = confidence[highest_last]


def _is_water(extent: np.ndarray) -> np.ndarray:
    return (extent > DRY) & (extent <= NORMAL)


def _channel_pixels(wet: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of water that is long, unbroken and has dry ground around it."""
    lone = wet & _has_dry_surroundings(wet, step) if wet.any() else wet
    pixels = np.flatnonzero(lone)
    rows, cols = np.divmod(pixels, wet.shape[1])
    if not len(pixels):
        return rows, cols
    labels, count = ndimage.label(lone, np.ones((3, 3)))
    body = labels.ravel()[pixels]
    lengths = np.zeros(count + 1, int)
    for places, side in zip((rows, cols), wet.shape):
        first = np.full(count + 1, side)
        last = np.full(count + 1, -1)
        np.minimum.at(first, body, places)
        np.maximum.at(last, body, places)
        span = last - first + 1
        # What the tile's edge cuts off is taken to be as long again.
        is_cut = (first == 0) | (last == side - 1)
        lengths = np.maximum(lengths, np.where(is_cut, 2 * span, span))
    is_long = lengths[body] >= max(SHORTEST_CHANNEL_CELLS * step, SHORTEST_CHANNEL_PX)
    return rows[is_long], cols[is_long]


def _has_dry_surroundings(wet: np.ndarray, step: int) -> np.ndarray:
    height, width = wet.shape
    padded = np.pad(wet, ((0, -height % step), (0, -width % step)), "symmetric")
    by_rows = padded.reshape(-1, step, padded.shape[1]).sum(1, dtype=np.uint16)
    share = by_rows.reshape(len(by_rows), -1, step).sum(2, dtype=np.float32) / step**2
    is_dry = ndimage.uniform_filter(share, SURROUNDINGS_CELLS) <= MOST_WET_AROUND
    return is_dry.repeat(step, 1).repeat(step, 0)[:height, :width]
