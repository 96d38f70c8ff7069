"""Layers of bytes written tile by tile, and assembled into cloud-optimised GeoTIFFs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from plumbmap.files import write_whole
from plumbmap.gdal import GDAL_OPTIONS, opened
from plumbmap.grid import Grid, Window

PLAIN_OVERVIEWS = {"COG_TMP_COMPRESSION": "NONE"}
Colours = Mapping[int, tuple[int, int, int, int]]


@dataclass(frozen=True)
class TileStore:
    """One small file a tile, each complete or absent, so an interrupted run knows what is left to do."""

    folder: Path
    grid: Grid
    bands: Mapping[str, int]
    size: int
    compressed: bool = True
    """Whether tiles and temporary overviews are. They then take a quarter of the disk, and twice the time."""

    @property
    def windows(self) -> list[Window]:
        return self.grid.tiles(self.size)

    def path(self, window: Window) -> Path:
        return self.folder / f"{window.row}-{window.col}.tif"

    def missing(self) -> list[Window]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return [window for window in self.windows if not self.path(window).exists()]

    def write(self, window: Window, layers: Mapping[str, np.ndarray]) -> None:
        stack = np.concatenate([layers[name] for name in self.bands])
        # Through memory, because GDAL does not report a write that fails as the file is closed.
        with MemoryFile() as memory:
            with memory.open(
                driver="GTiff", count=len(stack), height=window.height, width=window.width, dtype="uint8",
                transform=self.grid.part(window).transform, tiled=True, interleave="band",
                blockxsize=512, blockysize=512, nodata=255, sparse_ok=True,
                **({"compress": "zstd", "zstd_level": 1} if self.compressed else {}),
            ) as dataset:  # fmt: skip
                dataset.write(stack)
            write_whole(self.path(window), memory.read())

    def read(self, name: str, window: Window) -> np.ndarray:
        """Any window of a layer, as ``(band, row, col)``; 255 off the grid."""
        values = np.full((self.bands[name], *window.shape), 255, np.uint8)
        inside = window.overlap(self.grid.window).snapped(self.size)
        for row, col in np.ndindex(inside.height // self.size, inside.width // self.size):
            tile = Window(inside.row + row * self.size, inside.col + col * self.size, self.size, self.size)
            tile = tile.overlap(self.grid.window)
            part = tile.overlap(window)
            where = rasterio.windows.Window(part.col - tile.col, part.row - tile.row, part.width, part.height)
            with opened(self.path(tile)) as dataset:
                part.cut(values, window)[:] = dataset.read(list(self._indexes(name)), window=where)
        return values

    def _indexes(self, name: str) -> range:
        first = 1 + sum(list(self.bands.values())[: list(self.bands).index(name)])
        return range(first, first + self.bands[name])

    def publish(self, name: str, path: Path, descriptions: Sequence[str], colours: Colours | None = None) -> None:
        """Write a layer as a COG. Overviews take the nearest pixel, which invents no class and keeps layers in step."""
        mosaic = self.folder / f"{name}.vrt"
        mosaic.write_bytes(tostring(self._vrt(name, descriptions, colours)))
        try:
            with rasterio.Env(**GDAL_OPTIONS, GDAL_PAM_ENABLED=False, **({} if self.compressed else PLAIN_OVERVIEWS)):
                rasterio.shutil.copy(
                    mosaic, path, driver="COG", compress="deflate", level=1, resampling="nearest", bigtiff="if_safer"
                )
                # GDAL does not report a disk that fills during its last writes, so the file is read back.
                with rasterio.open(path) as written:
                    for _, block in written.block_windows():
                        written.read(window=block)
        except (RasterioError, CPLE_BaseError) as error:
            raise OSError(f"Cannot write {path.name}; is the disk full? {error.__cause__ or error}") from error

    def _vrt(self, name: str, descriptions: Sequence[str], colours: Colours | None) -> Element:
        grid = self.grid
        root = Element("VRTDataset", rasterXSize=str(grid.shape[1]), rasterYSize=str(grid.shape[0]))
        if grid.crs:
            SubElement(root, "SRS").text = grid.crs
        if not grid.transform.is_identity:
            SubElement(root, "GeoTransform").text = ",".join(repr(float(x)) for x in grid.transform.to_gdal())
        SubElement(SubElement(root, "Metadata"), "MDI", key="PLUMBMAP_LAYER").text = name
        for number, (index, description) in enumerate(zip(self._indexes(name), descriptions), 1):
            band = SubElement(root, "VRTRasterBand", dataType="Byte", band=str(number))
            SubElement(band, "Description").text = description
            SubElement(band, "NoDataValue").text = "255"
            if colours:
                SubElement(band, "ColorInterp").text = "Palette"
                table = SubElement(band, "ColorTable")
                for code in range(max(colours) + 1):
                    SubElement(table, "Entry", {f"c{i}": str(c) for i, c in enumerate(colours[code], 1)})
            for window in self.windows:
                source, size = (
                    SubElement(band, "SimpleSource"),
                    {"xSize": str(window.width), "ySize": str(window.height)},
                )
                SubElement(source, "SourceFilename", relativeToVRT="1").text = self.path(window).name
                SubElement(source, "SourceBand").text = str(index)
                SubElement(source, "SrcRect", size, xOff="0", yOff="0")
                SubElement(source, "DstRect", size, xOff=str(window.col), yOff=str(window.row))
        return root
