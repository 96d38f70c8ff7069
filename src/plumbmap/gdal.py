"""Opening rasters with GDAL."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from plumbmap.errors import InputError

# GDAL's default block cache is 5% of memory, which would let memory grow with the scene.
GDAL_OPTIONS = {"GDAL_CACHEMAX": 64 * 2**20}


@contextmanager
def opened(path: str | Path) -> Iterator[Any]:
    """A rasterio dataset. Failures to open or decode it become an InputError."""
    if not Path(path).exists():
        raise InputError(f"{path} does not exist.")
    try:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(Path(path)) as dataset:
            yield dataset
    except RasterioError as error:
        raise InputError(f"Cannot read {path} as a raster: {error.__cause__ or error}") from error
