"""Opening rasters with GDAL, and finding the files that it reads."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from plumbmap import vsi
from plumbmap.addresses import is_address, is_remote, public, split_part, suffix
from plumbmap.errors import InputError
from plumbmap.stac_items import JSON_SUFFIXES, RASTER_SUFFIXES, is_stac
from plumbmap.tokens import linked, scrubbed

# GDAL's default block cache is 5% of memory, which would let memory grow with the scene.
GDAL_OPTIONS = {"GDAL_CACHEMAX": 64 * 2**20, "GDAL_NETCDF_ASSUME_LONGLAT": "YES"}
ZIP_MARK = b"PK"
ZIPPED_VECTORS = {".shp", ".gpkg", ".gdbtable", ".geojson", ".fgb"}
NO_RASTER = re.compile(f"not recognized as|{vsi.NO_RANGES}")
"""What GDAL says of a reply that came whole. Any other failure of a remote raster may be the connection's."""


@contextmanager
def opened(path: str | Path, name: str | None = None, *, sidecars: bool = True) -> Iterator[Any]:
    """A rasterio dataset. Failures to open or decode it become an InputError, and those of a server ConnectionError.

    ``name`` is what GDAL calls a raster inside ``path``, such as a member of a zip or a NetCDF variable.
    """
    name = name or str(path)
    is_plain = not is_address(name) and Path(name) == Path(path)
    with guarded(path, name, sidecars=sidecars), rasterio.open(Path(name) if is_plain else name) as dataset:
        yield dataset


@contextmanager
def guarded(path: str | Path, name: str, *, sidecars: bool = True) -> Iterator[None]:
    """The settings and the errors of `opened`, for a dataset that stays open."""
    if not is_address(path) and not Path(path).exists():
        raise InputError(f"{path} does not exist.")
    may_have_tokens = is_remote(name) or suffix(name) == ".vrt"
    try:
        with vsi.session(name, sidecars=sidecars) if may_have_tokens else nullcontext(), rasterio.Env(**GDAL_OPTIONS):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        cause = str(error.__cause__ or error)
        if not may_have_tokens:
            raise InputError(f"Cannot read {path} as a raster: {cause}") from error
        # GDAL's own error is not chained to these, since a traceback would show its tokens.
        if (is_remote(name) or linked(name)) and not NO_RASTER.search(cause):
            raise vsi.interrupted(name, cause) from None
        shown = public(path) if is_address(path) else path
        raise InputError(f"Cannot read {shown} as a raster: {scrubbed(cause, name)}") from None


def zip_members(archive: str) -> list[str]:
    """The paths in a zip on disk, or in one that GDAL knows by that name."""
    vsi.forget(archive)
    is_zip = True
    try:
        with vsi.open_file(archive) if is_address(archive) else Path(archive).open("rb") as file:
            is_zip = file.read(len(ZIP_MARK)) in (ZIP_MARK, b"")
            return zipfile.ZipFile(file).namelist()
    except ConnectionError:
        raise
    except (OSError, zipfile.BadZipFile) as error:
        if is_remote(archive) and is_zip:
            raise vsi.interrupted(archive, error) from None
        raise InputError(f"Cannot read {archive} as a zip: {error}. Download it again.") from error


def holds_rasters(source: str | Path) -> bool:
    """Whether a zip or a JSON file, which vectors come in too, stands for rasters."""
    name = split_part(source)[0] if is_address(source) else str(source).partition("::")[0]
    if suffix(name) != ".zip":
        return suffix(name) in JSON_SUFFIXES and is_stac(name)
    try:
        endings = {suffix(member) for member in zip_members(name)}
    except InputError:
        return is_address(name)
    return bool(endings & set(RASTER_SUFFIXES)) and not endings & ZIPPED_VECTORS


def files_behind(path: Path, name: str | None = None) -> list[Path]:
    """Every file that reading a raster depends on: itself, its sidecars and, at any depth, what a VRT refers to."""
    found: dict[Path, None] = {}
    seen: set[str] = set()
    waiting = [name or str(path)]
    while waiting:
        name = waiting.pop()
        holder = on_disk(name)
        if name in seen or holder is None:
            continue
        seen.add(name)
        if holder.is_dir():  # a Zarr store
            found |= dict.fromkeys(file.resolve() for file in sorted(holder.rglob("*")) if file.is_file())
        else:
            found[holder.resolve()] = None
            waiting += _listed(holder, name)
    return list(found)


def on_disk(name: str) -> Path | None:
    """The file or folder in one of GDAL's names, such as ``/vsizip/a.zip/b.tif`` or ``NETCDF:"a.nc":VV``."""
    if is_remote(name):
        return None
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
