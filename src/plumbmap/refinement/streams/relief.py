"""What a DEM says about each cell: how much of a valley floor it is, and how water leaves it."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.morphology import reconstruction

from plumbmap.alignment.likelihood import sample
from plumbmap.grid import Window
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.shelves import Shelf

NEIGHBOURS = [(row, col) for row, col in product((-1, 0, 1), repeat=2) if row or col]
TILE_PX = 256
KEPT_TILES = 64
"""About 70 MB. Others wait on disk, since the lines come back to a tile in every pass, and in any order."""
BANK_DISTANCES_PX = (1, 2, 4, 8, 16)
LEVEL = 0.005
"""Metres per metre. No DEM tells gentler slopes from level ground."""
DOUBLINGS = 5
"""Water is gathered from 2⁵ cells upstream, so that a tile needs no more than that margin."""
GATHERED_SHARE = 0.5
"""Of `Cells.valley`, the share that a cell between banks has only if water gathers there."""
PONDED = 0.5
"""What stands for the gathered water in a pond, which has no direction of flow."""
COMPARED_PX = 16
"""Banks are compared with the steepest within this distance."""


class Cells(NamedTuple):
    """Arrays over a window. Heights are in pixel widths, so that their differences are slopes."""

    height: np.ndarray
    """NaN without data."""
    surface: np.ndarray
    """The height once pits have filled with water. A rough bed is then no obstacle."""
    descent: np.ndarray
    """The slope of that surface down to the neighbour that water takes (D8); 0 on a flat."""
    valley: np.ndarray
    """From 0 on slopes, flats and ridges to nearly 1 in the clearest thalweg around."""


class Relief:
    """A DEM, read and worked on by tile, only where it is asked for."""

    def __init__(self, terrain: Scene) -> None:
        self.terrain = terrain
        self.pixel_size = terrain.grid.pixel_size
        self.cell_px = cell_size(terrain) / self.pixel_size
        self._tile = lru_cache(KEPT_TILES)(self._shelved)
        self._shelf = Shelf(on_disk=True)

    def cells(self, window: Window) -> Cells:
        """The cells of any window, on the DEM or off it."""
        out = np.empty((len(Cells._fields), *window.shape), np.float32)
        tiles = window.snapped(TILE_PX)
        for row, col in product(range(0, tiles.height, TILE_PX), range(0, tiles.width, TILE_PX)):
            tile = Window(tiles.row + row, tiles.col + col, TILE_PX, TILE_PX)
            shared = tile.overlap(window)
            shared.cut(out, window)[:] = shared.cut(self._tile(tile), tile)
        return Cells(*out)

    def heights(self, xy: np.ndarray) -> np.ndarray:
        """Bilinear heights in metres at (column, row) points, whose first axis runs along a line."""
        out = []
        for part in np.split(xy, range(TILE_PX, len(xy), TILE_PX)):
            window = Window.around(part.reshape(-1, 2)).grown(1)
            out.append(sample(self.cells(window).height, part - (window.col, window.row)))
        return np.concatenate(out).astype(float) * self.pixel_size

    def _shelved(self, tile: Window) -> np.ndarray:
        cells = self._shelf.get(tile)
        if cells is None:
            cells = self._computed(tile)
            self._shelf.put(tile, cells)
        return cells

    def _computed(self, tile: Window) -> np.ndarray:
        outer = tile.grown(max(2**DOUBLINGS, max(BANK_DISTANCES_PX) + COMPARED_PX))
        height = self.terrain.read(outer)[0] / np.float32(self.pixel_size)
        if np.isnan(height).all():
            return tile.cut(np.stack([height, height, *np.zeros((2, *height.shape), np.float32)]), outer)
        surface = _filled(height)
        descent, receiver = _steepest(surface)
        gathered = _gathered(receiver)
        gathered /= gathered + 2 * 2**DOUBLINGS  # a plane gathers one cell for each step
        gathered = np.maximum(gathered, PONDED * (surface > height))
        banks = np.mean([_bank_slope(height, distance) for distance in BANK_DISTANCES_PX], axis=0)
        banks = np.sqrt(banks / (ndimage.maximum_filter(banks, 2 * COMPARED_PX + 1) + LEVEL))
        valley = banks * (1 - GATHERED_SHARE + GATHERED_SHARE * gathered)
        return tile.cut(np.stack([height, surface, descent, valley]), outer).astype(np.float32)


def cell_size(terrain: Scene) -> float:
    """The side of the DEM's own cells, where those are larger than the pixels that it is read on."""
    own = min(source.grid.pixel_size for source in terrain.sources if terrain.names[0] in source.names)
    return max(own, terrain.grid.pixel_size)


def _filled(height: np.ndarray) -> np.ndarray:
    """Depressions filled to where they spill. Water leaves at the rim and wherever data are missing."""
    missing = np.isnan(height)
    ground = np.where(missing, np.nanmin(height), height)
    inland = np.pad(~missing[1:-1, 1:-1], 1)
    filled = reconstruction(np.where(inland, ground.max(), ground), ground, method="erosion")
    return np.where(missing, np.nan, filled)


def _neighbour(values: np.ndarray, row: int, col: int) -> np.ndarray:
    """It wraps around, which spoils only the tile's margin."""
    return np.roll(values, (-row, -col), (0, 1))


def _steepest(height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steepest slope down from each cell, and the flat index of the cell there; past the end if there is none."""
    index = np.arange(height.size).reshape(height.shape)
    descent = np.zeros_like(height)
    receiver = np.full(height.shape, height.size)
    for row, col in NEIGHBOURS:
        slope = (height - _neighbour(height, row, col)) / float(np.hypot(row, col))
        steeper = slope > descent
        np.copyto(descent, slope, where=steeper)
        np.copyto(receiver, _neighbour(index, row, col), where=steeper)
    return descent, receiver


def _gathered(receiver: np.ndarray) -> np.ndarray:
    """How many cells drain through each. Every pass doubles the distance that the water has come."""
    onward = np.append(receiver, receiver.size)
    count = np.ones(len(onward))
    for _ in range(DOUBLINGS):
        count += np.bincount(onward, count, len(onward))
        onward = onward[onward]
    return count[:-1].reshape(receiver.shape)


def _bank_slope(height: np.ndarray, distance: int) -> np.ndarray:
    """The slope up to the lower of two opposite banks, in the direction where that is steepest.

    Unlike curvature, this is 0 at the foot of a hillside.
    """
    half = distance // 2
    directions = {(distance, 0), (0, distance), (distance, distance), (distance, -distance)}
    directions |= {(distance, half), (distance, -half), (half, distance), (-half, distance)}
    best = np.zeros_like(height)
    for row, col in directions:
        lower = np.minimum(_neighbour(height, row, col), _neighbour(height, -row, -col))
        np.fmax(best, (lower - height) / float(np.hypot(row, col)), out=best)
    return best
