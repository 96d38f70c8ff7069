"""Layers of bytes written tile by tile, and assembled into cloud-optimised GeoTIFFs."""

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

from plumbmap.codes import NODATA
from plumbmap.files import write_whole
from plumbmap.gdal import GDAL_OPTIONS, opened
from plumbmap.grid import Grid, Window

BLOCK_PX = 512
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
        """Of all tiles, in reading order."""
        return self.grid.tiles(self.size)

    def path(self, window: Window) -> Path:
        """A tile's file."""
        return self.folder / f"{window.row}-{window.col}.tif"

    def missing(self) -> list[Window]:
        """The windows that are still to be written. Makes the folder for them."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return [window for window in self.windows if not self.path(window).exists()]

    def write(self, window: Window, layers: Mapping[str, np.ndarray]) -> None:
        """Store one of `windows`, with every layer."""
        profile = {
            "driver": "GTiff",
            "count": sum(self.bands.values()),
            "height": window.height,
            "width": window.width,
            "dtype": "uint8",
            "nodata": NODATA,
            "transform": self.grid.part(window).transform,
            "tiled": True,
            "blockxsize": BLOCK_PX,
            "blockysize": BLOCK_PX,
            "interleave": "band",
            "sparse_ok": True,
        }
        if self.compressed:
            profile |= {"compress": "zstd", "zstd_level": 1}
        # Through memory, because GDAL does not report a write that fails as the file is closed.
        with MemoryFile() as memory:
            with memory.open(**profile) as dataset:
                for name in self.bands:
                    dataset.write(layers[name], list(self._indexes(name)))
            write_whole(self.path(window), memory.getbuffer())

    def read(self, names: str | Sequence[str], window: Window) -> np.ndarray:
        """Any window of a layer, or of several one after the other, as ``(band, row, col)``; NODATA off the grid."""
        indexes = [index for name in ([names] if isinstance(names, str) else names) for index in self._indexes(name)]
        values = np.empty((len(indexes), *window.shape), np.uint8)
        if window.overlap(self.grid.window) != window:
            values.fill(NODATA)
        inside = window.overlap(self.grid.window).snapped(self.size)
        for row, col in np.ndindex(inside.height // self.size, inside.width // self.size):
            tile = Window(inside.row + row * self.size, inside.col + col * self.size, self.size, self.size)
            tile = tile.overlap(self.grid.window)
            part = tile.overlap(window)
            if 0 in part.shape:
                continue
            where = rasterio.windows.Window(part.col - tile.col, part.row - tile.row, part.width, part.height)
            with opened(self.path(tile)) as dataset:
                dataset.read(indexes, window=where, out=part.cut(values, window))
        return values

    def _indexes(self, name: str) -> range:
        place = list(self.bands).index(name)
        first = 1 + sum(list(self.bands.values())[:place])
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
            SubElement(band, "NoDataValue").text = str(NODATA)
            if colours:
                SubElement(band, "ColorInterp").text = "Palette"
                table = SubElement(band, "ColorTable")
                for code in range(max(colours) + 1):
                    SubElement(table, "Entry", {f"c{i}": str(c) for i, c in enumerate(colours[code], 1)})
            for window in self.windows:
                source = SubElement(band, "SimpleSource")
                size = {"xSize": str(window.width), "ySize": str(window.height)}
                SubElement(source, "SourceFilename", relativeToVRT="1").text = self.path(window).name
                SubElement(source, "SourceBand").text = str(index)
                SubElement(source, "SrcRect", size, xOff="0", yOff="0")
                SubElement(source, "DstRect", size, xOff=str(window.col), yOff=str(window.row))
        return root
