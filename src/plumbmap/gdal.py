"""Opening rasters with GDAL, and finding the files that it reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from plumbmap.errors import InputError

# GDAL's default block cache is 5% of memory, which would let memory grow with the scene.
GDAL_OPTIONS = {"GDAL_CACHEMAX": 64 * 2**20, "GDAL_NETCDF_ASSUME_LONGLAT": "YES"}


@contextmanager
def opened(path: str | Path, name: str | None = None) -> Iterator[Any]:
    """A rasterio dataset. Failures to open or decode it become an InputError.

    ``name`` is what GDAL calls a raster inside ``path``, such as a member of a zip or a NetCDF variable.
    """
    if not Path(path).exists():
        raise InputError(f"{path} does not exist.")
    target = Path(path) if name is None or Path(name) == Path(path) else name
    try:
        with rasterio.Env(**GDAL_OPTIONS), rasterio.open(target) as dataset:
            yield dataset
    except RasterioError as error:
        raise InputError(f"Cannot read {path} as a raster: {error.__cause__ or error}") from error


def files_behind(path: Path, name: str | None = None) -> list[Path]:
    """Every file that reading a raster depends on: itself, its sidecars and, at any depth, what a VRT refers to."""
    found: dict[Path, None] = {}
    seen: set[str] = set()
    waiting = [name or str(path)]
    while waiting:
        name = waiting.pop()
        holder = _on_disk(name)
        if name in seen or holder is None:
            continue
        seen.add(name)
        if holder.is_dir():  # a Zarr store
            found |= dict.fromkeys(file.resolve() for file in sorted(holder.rglob("*")) if file.is_file())
        else:
            found[holder.resolve()] = None
            waiting += _listed(holder, name)
    return list(found)


def _on_disk(name: str) -> Path | None:
    """The file or folder in one of GDAL's names, such as ``/vsizip/a.zip/b.tif`` or ``NETCDF:"a.nc":VV``."""
    subdataset = re.fullmatch(r'\w\w+:"(.*)":.*|\w\w+:([^:]+):.*', name)
    inner = (subdataset[1] or subdataset[2]) if subdataset else name
    archive = re.match(r"(/vsi(zip|gzip|tar)/)+", inner)
    if not archive:
        return Path(inner) if Path(inner).exists() else None
    path = Path(inner[archive.end() :].removeprefix("{").replace("}/", "/"))
    return next((part for part in (path, *path.parents) if part.is_file()), None)


def _listed(path: Path, name: str) -> list[str]:
    try:
        with opened(path, name) as dataset:
            return list(dataset.files)
    except InputError:  # a sidecar, which is no raster
        return []
