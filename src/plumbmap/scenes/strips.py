"""Tiled copies of rasters that are compressed in whole rows, each of which every tile across would decode anew."""

from __future__ import annotations

import itertools
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from plumbmap.gdal import opened
from plumbmap.progress import log
from plumbmap.scenes.rasters import ZIP
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import Source


def retiled(scene: Scene, widest: int, folder: Path) -> Scene:
    """The same scene, read from copies in ``folder`` where a file's blocks are wider than ``widest``."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    paths = (folder / f"{number}.tif" for number in itertools.count())
    copies: dict[str, Source] = {}

    def copied(source: Source) -> Source:
        if source.path is None:
            return source
        if source.data not in copies:
            copies[source.data] = _copied(source, widest, next(paths))
        masks = tuple(replace(mask, source=copied(mask.source)) for mask in source.masks)
        return replace(source, data=copies[source.data].data, path=copies[source.data].path, masks=masks)

    sources = (copied(source) if set(source.names) & set(scene.names) else source for source in scene.sources)
    return replace(scene, sources=tuple(sources))


def _copied(source: Source, widest: int, path: Path) -> Source:
    """The source itself where no copy is needed, or none can be made: reading it is slower, or names its fault."""
    assert source.path
    with opened(source.path, source.data) as dataset:
        size = dataset.count * math.prod(dataset.shape) * np.dtype(dataset.dtypes[0]).itemsize
        in_rows = dataset.block_shapes[0][1] > widest and (dataset.compression or dataset.driver == "PNG")
        in_zip = source.data.startswith(ZIP) and max(dataset.shape) > widest  # which is unpacked from its start
        slow = (in_rows or in_zip) and len(set(dataset.dtypes)) == 1
        if not slow or 2 * size > shutil.disk_usage(path.parent).free:
            return source
        log.info("%s is stored in rows or in a zip, so a tiled copy is made first.", source.label)
        try:
            with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS", GDAL_TIFF_INTERNAL_MASK=True):
                rasterio.shutil.copy(source.data, path, driver="GTiff", tiled=True, bigtiff="if_safer")
        except (RasterioError, CPLE_BaseError):
            path.unlink(missing_ok=True)
    # GDAL does not report a disk that fills during its last writes.
    return replace(source, data=str(path), path=path) if path.exists() and path.stat().st_size > size else source
