"""Tiled copies of rasters that are compressed in whole rows, each of which every tile across would decode anew."""

from __future__ import annotations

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
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import Source


def retiled(scene: Scene, widest: int, folder: Path) -> Scene:
    """The same scene, read from copies in ``folder`` where a file's blocks are wider than ``widest``."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    sources = (
        _copied(source, widest, folder / f"{i}.tif") if set(source.names) & set(scene.names) else source
        for i, source in enumerate(scene.sources)
    )
    return replace(scene, sources=tuple(sources))


def _copied(source: Source, widest: int, path: Path) -> Source:
    """The source itself where no copy is needed, or none can be made: reading it is slower, or names its fault."""
    if not isinstance(source.data, str):
        return source
    with opened(source.data) as dataset:
        size = dataset.count * math.prod(dataset.shape) * np.dtype(dataset.dtypes[0]).itemsize
        slow = dataset.block_shapes[0][1] > widest and (dataset.compression or dataset.driver == "PNG")
        if not slow or 2 * size > shutil.disk_usage(path.parent).free:
            return source
        log.info("%s is stored in rows, so a tiled copy is made first.", source.label)
        try:
            with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS", GDAL_TIFF_INTERNAL_MASK=True):
                rasterio.shutil.copy(source.data, path, driver="GTiff", tiled=True, bigtiff="if_safer")
        except (RasterioError, CPLE_BaseError):
            path.unlink(missing_ok=True)
    # GDAL does not report a disk that fills during its last writes.
    return replace(source, data=str(path)) if path.exists() and path.stat().st_size > size else source
