"""One raster, in a file or in memory, read as physical values on any grid."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import rasterio
import rasterio.warp
import shapely
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning

from plumbmap.addresses import readable
from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window, same_crs
from plumbmap.scenes.backscatter import NOISE_REACH_PX
from plumbmap.scenes.layers import Fill, Layer, decode
from plumbmap.scenes.raster_file import RasterFile, Read, at_once
from plumbmap.scenes.sampling import SQUARE_PX, spread

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # plain pictures are a supported input

FLAT_CRS = 'LOCAL_CS["pixels",UNIT["metre",1]]'
TIME_AXIS = "plumbmap_time_axis"
"""The tag of a source whose bands are dates."""
MAX_BANDS = 256
MAX_SIDE = 2**24
SEARCH_TILE_PX = 1024
SEARCH_TILES_ACROSS = 25
"""That covers all of a Sentinel-1 scene, and bounds the search of a vast, empty mosaic."""
READ_WHOLE_BELOW = 2**22
"""Up to so many values, one read of everything is quicker than a read for each square."""


class AreaOfInterest(Protocol):
    """The ground that is to be read."""

    def on(self, grid: Grid, label: str) -> shapely.Geometry: ...

    def touches(self, lonlat: shapely.Geometry) -> bool: ...

    def missing(self, grid: Grid, label: str) -> str: ...


@dataclass(frozen=True, eq=False)
class QualityMask:
    """A raster of codes, of which only ``good`` mark ground that was observed."""

    source: Source
    good: tuple[int, ...]

    def unobserved(self, grid: Grid) -> np.ndarray:
        """Where the mask rules the ground out. It says nothing beyond its own edge."""
        codes = self.source.read(grid, nearest=True)[0]
        is_bad = ~np.isin(np.arange(256), self.good)
        return np.isfinite(codes) & is_bad[np.nan_to_num(codes).astype(np.uint8)]


@dataclass(frozen=True, eq=False)
class Source:
    """Layers of a raster that GDAL opens by the name ``data``, or of a sliceable ``(band, row, col)`` array."""

    data: Any = field(repr=False)
    grid: Grid
    layers: tuple[Layer, ...]
    label: str = "the array"
    file: RasterFile | None = None
    tags: dict[str, str] = field(default_factory=dict)
    alpha: int | None = None
    is_lossy: bool = False
    fills: tuple[Fill, ...] = ()
    masks: tuple[QualityMask, ...] = ()
    given_mask: Source | None = None
    """The mask that its STAC item lists, until that is one of `masks`."""
    area: shapely.Geometry = None
    """In its own pixels: the only ground from which samples are taken. None for all of it."""

    def __post_init__(self) -> None:
        grid = self.grid
        if not 1 <= len(self.layers) <= MAX_BANDS or not 1 <= min(grid.shape) <= max(grid.shape) <= MAX_SIDE:
            raise InputError(
                f"{self.label}, read as (band, row, col), has {len(self.layers)} bands of {grid.shape[1]} x "
                f"{grid.shape[0]} pixels. The limits are 1 to {MAX_BANDS} bands and {MAX_SIDE:,} pixels a side."
            )
        if grid.transform.is_degenerate or not 0 < grid.pixel_size < math.inf:
            raise InputError(
                f"{self.label} has coordinates that do not fit its CRS: {grid.bounds}. Check its georeferencing."
            )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self.layers)

    @property
    def place(self) -> str:
        """The label with the folders above it, where product names and dates are often kept."""
        return readable(self.data) if self.file else ""

    @property
    def path(self) -> Path | None:
        """The file or folder on disk that holds it."""
        return self.file.location.path if self.file else None

    @property
    def is_slow(self) -> bool:
        """Whether scattered windows are better read side by side. A stream is better read in order."""
        return bool(self.file and self.file.is_slow and not self.file.is_stream)

    def of_kind(self, kind: str) -> list[Layer]:
        """The layers that hold bands of one kind."""
        return [layer for layer in self.layers if layer.kind == kind]

    def having(self, layers: Iterable[Layer]) -> Source:
        """The same raster with other layers."""
        return replace(self, layers=tuple(layers))

    def read(self, grid: Grid, *, nearest: bool = False) -> np.ndarray:
        """Float32 values on ``grid``, each band NaN where it has none. Radar comes in dB and heights in metres."""
        if self.grid.aligned(grid):
            col, row = np.round(self.grid.to_pixels(np.array(grid.transform @ (0, 0)), None))
            values = self._padded(Window(int(row), int(col), *grid.shape))
        else:
            values = self._resampled(grid, Resampling.nearest if nearest else Resampling.bilinear)
        for mask in self.masks:
            unobserved = mask.unobserved(grid)
            for band, layer in zip(values, self.layers):
                if layer.kind != "elevation":
                    np.copyto(band, np.nan, where=unobserved)
        return values

    def sample(self) -> np.ndarray:
        """Physical values in squares spread over the raster, as ``(band, square, row, col)``."""
        source = self if self.layers[0].sample is not None else self.sampled()
        values = np.stack([np.asarray(layer.sample) for layer in source.layers])
        decode(values, self.layers, self.fills)
        return values

    def sampled(self, across: int = 6) -> Source:
        """The same source with a sample in each layer."""
        squares = self.squares(self.grid.window, across)
        return self.having(replace(layer, sample=own) for layer, own in zip(self.layers, squares))

    def squares(self, part: Window, across: int) -> np.ndarray:
        """Stored numbers in squares spread over ``part``. If those are all plain, it is searched for detail."""
        squares = self.stored(spread(part, across, area=self.area))
        if _shows_detail(squares) or max(part.shape) <= across * SQUARE_PX:
            return squares
        tiles = spread(part, SEARCH_TILES_ACROSS, SEARCH_TILE_PX, self.area)
        with self._reader() as read:
            found = next((tile for tile in tiles if _shows_detail(read(tile))), None)
        return self.stored(spread(found, SEARCH_TILE_PX // SQUARE_PX)) if found else squares

    def stored(self, windows: list[Window]) -> np.ndarray:
        """Stored numbers in windows of one shape, as ``(layer, window, row, col)``; NaN where declared missing."""
        if self.is_slow:
            return np.stack(at_once(self._stored, windows), axis=1)
        with self._reader() as read:
            if self.area is not None or math.prod(self.grid.shape) * len(self.layers) > READ_WHOLE_BELOW:
                return np.stack([read(window) for window in windows], axis=1)
            whole = read(self.grid.window)
        return np.stack([window.cut(whole, self.grid.window) for window in windows], axis=1)

    def _stored(self, window: Window) -> np.ndarray:
        with self._reader() as read:
            return read(window)

    def _resampled(self, grid: Grid, resampling: Resampling) -> np.ndarray:
        values = np.full((len(self.layers), *grid.shape), np.nan, np.float32)
        window = self.grid.covering(grid)
        if 0 in window.overlap(self.grid.window).shape:
            return values
        shrink = max(grid.pixel_size / self.grid.pixel_size, 1.0)
        window = window.grown(math.ceil(shrink) + 2).overlap(self.grid.window)
        flat = not (self.grid.crs and grid.crs) or same_crs(self.grid.crs, grid.crs)
        # A fixed scale, since GDAL would otherwise derive its kernel from each window's own shape.
        scale = 1 / round(shrink, 1)
        for band, target in zip(self._padded(window), values):
            nodata = np.nan if np.isnan(band).any() else None  # without one GDAL has quicker kernels
            rasterio.warp.reproject(
                band,
                target,
                src_transform=self.grid.part(window).transform,
                dst_transform=grid.transform,
                src_crs=FLAT_CRS if flat else self.grid.crs,
                dst_crs=FLAT_CRS if flat else grid.crs,
                src_nodata=nodata,
                dst_nodata=nodata,
                init_dest_nodata=False,
                resampling=resampling,
                XSCALE=scale,
                YSCALE=scale,
            )
        return values

    def _padded(self, window: Window) -> np.ndarray:
        """Physical values. Enough is read around the window that fill is found alike in any tiling."""
        reaches = [fill.reach_px for fill in self.fills] + [NOISE_REACH_PX for layer in self.layers if layer.storage]
        outer = window.grown(max(reaches, default=0))
        inner = outer.overlap(self.grid.window)
        if inner == outer:
            return window.cut(self._physical(inner), outer)
        values = np.full((len(self.layers), *outer.shape), np.nan, np.float32)
        if 0 not in inner.shape:
            inner.cut(values, outer)[:] = self._physical(inner)
        return window.cut(values, outer)

    def _physical(self, window: Window) -> np.ndarray:
        values = self._stored(window)
        decode(values, self.layers, self.fills)
        return values

    @contextmanager
    def _reader(self) -> Iterator[Callable[[Window], np.ndarray]]:
        if self.file is None:
            yield self._from_array
        else:
            with self.file.reader() as read:
                yield partial(self._from_file, read)

    def _from_array(self, window: Window) -> np.ndarray:
        part = window.cut(self.data, self.grid.window)[[layer.index for layer in self.layers]]
        if not isinstance(part, np.ndarray):
            part = np.array(part)  # a copy, since Dask may hand out the caller's own memory
        values = _as_floats(np.asarray(part), self.layers)
        if np.ma.is_masked(part):
            values[np.ma.getmaskarray(part)] = np.nan
        return values

    def _from_file(self, read: Read, window: Window) -> np.ndarray:
        assert self.file
        numbers = [layer.index + 1 for layer in self.layers]
        if len({layer.dtype for layer in self.layers}) == 1:
            values = _as_floats(read(numbers, window), self.layers)
        else:  # rasterio reads one type at a time
            values = np.concatenate([_as_floats(read([layer.index + 1], window), [layer]) for layer in self.layers])
        if self.alpha is not None:
            np.copyto(values, np.nan, where=read([self.alpha + 1], window) == 0)
        flags = self.file.mask_flags
        if flags[numbers[0] - 1] == [MaskFlags.per_dataset]:
            np.copyto(values, np.nan, where=read([-numbers[0]], window) == 0)
        for band, number in zip(values, numbers):
            if not flags[number - 1]:  # GDAL's sign for a mask of this band's own
                np.copyto(band, np.nan, where=read([-number], window)[0] == 0)
        return values


def _as_floats(stored: np.ndarray, layers: Iterable[Layer]) -> np.ndarray:
    """Float32, which may reuse ``stored``. Nodata is compared in the stored type, where it is exact."""
    with np.errstate(over="ignore"):
        values = stored.astype(np.float32, copy=not stored.flags.writeable)
        for band, own, layer in zip(values, stored, layers):
            if layer.nodata is not None and not math.isnan(layer.nodata):
                np.copyto(band, np.nan, where=own == layer.nodata)
    return values


def _shows_detail(values: np.ndarray) -> bool:
    """Whether neighbouring pixels ever differ."""
    with np.errstate(invalid="ignore", over="ignore"):
        return bool((np.abs(np.diff(values, axis=-1)) > 0).any())
