"""One raster, on disk or in memory, read as physical values on any grid."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.warp
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning
from scipy import ndimage

from plumbmap.gdal import opened
from plumbmap.grid import Grid, Window, same_crs

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # plain pictures are a supported input

SENTINEL_BELOW, SENTINEL_ABOVE = -9998.5, 1e30
FLAT_CRS = 'LOCAL_CS["pixels",UNIT["metre",1]]'


def grid_of(dataset: Any) -> Grid:
    return Grid(dataset.crs.to_wkt() if dataset.crs else None, dataset.transform, dataset.shape)


@dataclass(frozen=True, eq=False)
class Source:
    """Named bands of a file (``data`` is its path) or of a sliceable ``(band, row, col)`` array."""

    data: Any
    grid: Grid
    names: tuple[str, ...]
    indexes: tuple[int, ...]
    alpha: int | None = None
    nodata: float | None = None
    zero_is_fill: bool = False
    radar_units: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    integer: bool = False
    mask: Source | None = None
    """The provider's layover and shadow mask: see ``radar.unobserved``."""

    @property
    def label(self) -> str:
        return Path(self.data).name if isinstance(self.data, str) else "the array"

    def read(self, grid: Grid, *, nearest: bool = False) -> np.ndarray:
        """Float32 values on ``grid``, NaN where there are none. Radar bands come in dB."""
        window = self.grid.covering(grid)
        if self.grid.aligned(grid):
            corner = np.round(self.grid.to_pixels(np.array(grid.transform @ (0, 0)), None))
            return self._padded(Window(int(corner[1]), int(corner[0]), *grid.shape))
        values = np.full((len(self.names), *grid.shape), np.nan, np.float32)
        if 0 in window.overlap(self.grid.window).shape:
            return values
        shrink = max(grid.pixel_size / self.grid.pixel_size, 1.0)
        window = window.grown(math.ceil(shrink) + 2).overlap(self.grid.window)
        flat = not (self.grid.crs and grid.crs) or same_crs(self.grid.crs, grid.crs)
        # A fixed scale, since GDAL would otherwise derive its kernel from each window's own shape.
        scale = 1 / round(shrink, 1)
        for band, target in zip(self._padded(window), values):
            rasterio.warp.reproject(
                band,
                target,
                src_transform=self.grid.part(window).transform,
                dst_transform=grid.transform,
                src_crs=FLAT_CRS if flat else self.grid.crs,
                dst_crs=FLAT_CRS if flat else grid.crs,
                src_nodata=np.nan,
                dst_nodata=np.nan,
                resampling=Resampling.nearest if nearest else Resampling.bilinear,
                XSCALE=scale,
                YSCALE=scale,
            )
        return values

    def sample(self) -> np.ndarray:
        """Squares spread evenly over the raster, as ``(band, square, row, col)``."""
        whole = self._padded(self.grid.window) if math.prod(self.grid.shape) * len(self.names) <= 2**22 else None
        for across in (6, 24):
            windows = spread(self.grid, across)
            squares = np.stack(
                [self._padded(w) if whole is None else w.cut(whole, self.grid.window) for w in windows], 1
            )
            if np.isfinite(squares).any():
                break
        return squares

    def _padded(self, window: Window) -> np.ndarray:
        outer = window.grown(2) if self.zero_is_fill else window
        inner = outer.overlap(self.grid.window)
        if inner == outer:
            return window.cut(self._physical(inner), outer)
        values = np.full((len(self.names), *outer.shape), np.nan, np.float32)
        if 0 not in inner.shape:
            inner.cut(values, outer)[:] = self._physical(inner)
        return window.cut(values, outer)

    def _physical(self, window: Window) -> np.ndarray:
        stored, missing, scales, offsets = self._stored(window)
        if self.nodata is not None:
            missing |= stored == self.nodata
        if self.zero_is_fill and (zero := ~stored.any(axis=0)).any():
            missing |= ndimage.maximum_filter(ndimage.minimum_filter(zero, 3), 3) if len(stored) == 1 else zero
        if stored.dtype.kind != "u":
            missing |= (stored < SENTINEL_BELOW) | (stored > SENTINEL_ABOVE)
        with np.errstate(all="ignore"):
            values = stored.astype(np.float32, copy=not isinstance(self.data, str))
            for band, name, scale, offset in zip(values, self.names, scales, offsets):
                if (scale, offset) != (1, 0):
                    band *= scale
                    band += offset
                if factor := {"power": 10, "amplitude": 20}.get(self.radar_units.get(name, "")):
                    # Noise removal leaves slightly negative power on calm water: that is dark, while 0 is fill.
                    band[band == 0] = np.nan
                    band[:] = factor * np.log10(np.maximum(band, 1e-6))
        if missing.any():
            values[missing] = np.nan
        return values

    def _stored(self, window: Window) -> tuple[np.ndarray, np.ndarray, list[float], list[float]]:
        if not isinstance(self.data, str):
            part = window.cut(self.data, self.grid.window)[list(self.indexes)]
            ones = [1.0] * len(self.names)
            return np.asarray(part), np.ma.getmaskarray(part).copy(), ones, [0.0] * len(ones)
        where = ((window.row, window.row + window.height), (window.col, window.col + window.width))
        with opened(self.data) as dataset:
            stored = dataset.read([i + 1 for i in self.indexes], window=where)
            missing = np.zeros(stored.shape, bool)
            if self.alpha is not None:
                missing |= dataset.read(self.alpha + 1, window=where) == 0
            if dataset.mask_flag_enums[self.indexes[0]] in ([MaskFlags.per_dataset], []):
                missing |= dataset.read_masks(self.indexes[0] + 1, window=where) == 0
            scales, offsets = ([of[i] for i in self.indexes] for of in (dataset.scales, dataset.offsets))
            return stored, missing, scales, offsets


def spread(grid: Grid, across: int, size: int = 64) -> list[Window]:
    """Up to ``across`` by ``across`` squares, evenly spaced."""
    height, width = (min(n, size) for n in grid.shape)
    rows, cols = (np.linspace(0, max(n - size, 0), min(across, math.ceil(n / size))).astype(int) for n in grid.shape)
    return [Window(int(row), int(col), height, width) for row in rows for col in cols]
