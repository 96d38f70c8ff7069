"""Finding rasters: at an address, in a folder or a zip, or beside another."""

import glob
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from plumbmap import vsi
from plumbmap.addresses import file_name, in_zip, is_address, is_remote, joined, out_of_zip, suffix
from plumbmap.errors import InputError
from plumbmap.gdal import on_disk, zip_members
from plumbmap.scenes.bands import polarisation
from plumbmap.scenes.raster_file import Location, at_once
from plumbmap.stac_items import RASTER_SUFFIXES

TIFF_SUFFIXES = (".tif", ".tiff")


def locate(name: str) -> Location:
    """Where a path or one of GDAL's names leads."""
    if not is_address(name):
        vsi.forget(name)
        return Location(name, Path(name))
    if not is_remote(name):
        return Location(name, on_disk(name))
    if suffix(name) == ".zarr":
        return Location(name)
    version = vsi.version(name)
    return Location(name, version=version, sidecars=_may_have_sidecars(name))


def _may_have_sidecars(name: str) -> bool:
    """GDAL would ask for a dozen, and take a dropped connection for their absence."""
    if suffix(name) not in TIFF_SUFFIXES or out_of_zip(name):
        return True
    if "?" in name:  # beside which GDAL looks for none
        return False
    return any(at_once(vsi.exists, [f"{name}.aux.xml", f"{name}.msk", f"{name.rpartition('.')[0]}.tfw"]))


def product_files(container: str, wanted: str | None = None) -> list[Location]:
    """The polarisations in a folder or a zip, or the only raster of a zip, or the file that is ``wanted``."""
    is_zip = suffix(container) == ".zip"
    if is_zip:
        names = _zipped(container)
    elif is_address(container):
        names = [f"{container.rstrip('/')}/{name}" for name in vsi.listing(container)]
    else:
        names = [file.as_posix() for file in Path(container).rglob("*")]
    files = {name: PurePosixPath(file_name(name)) for name in sorted(names) if suffix(name) in RASTER_SUFFIXES}
    rasters = {name: file for name, file in files.items() if not file.name.startswith(".")}
    if wanted:
        found = [name for name, file in rasters.items() if wanted in (file.name, file.stem)]
    else:
        found = [name for name, file in rasters.items() if polarisation(file.stem)]
        found = found or (list(rasters) if is_zip and len(rasters) == 1 else [])
    if not found:
        kind = "zip" if is_zip else "folder"
        remedy = "Name the image files themselves."
        if is_zip and rasters:
            remedy = f"Name one as ZIP::FILE, such as ::{next(iter(rasters.values())).name}."
        raise InputError(f"{container} is a {kind} with no {wanted or 'VV or VH'} raster in it. {remedy}")
    if not is_zip:
        return [locate(name) for name in found]
    holder = Location("", version=vsi.version(container)) if is_remote(container) else locate(container)
    return [replace(holder, name=name) for name in found]


def beside(location: Location, start: str, end: str | None) -> Location | None:
    """The raster next to another whose name is ``start`` and ``end``; with any end, if that is None."""
    if zipped := out_of_zip(location.name):
        archive, member = zipped
        stem = in_zip(archive, "".join(member.rpartition("/")[:2]) + start)
        names = [name for name in _zipped(archive) if name.startswith(stem) and end in (None, name[len(stem) :])]
    elif is_address(location.name):
        # Most servers list no folders, so the likeliest ending stands for any.
        file = start + (end or ".tif")
        name = joined(location.name, quote(file) if location.name.startswith("/vsicurl") else file)
        names = [name] if vsi.exists(name) else []
    elif end is None:
        names = sorted(map(str, Path(location.name).parent.glob(f"{glob.escape(start)}*")))
    else:
        names = [str(path) for path in [Path(location.name).with_name(start + end)] if path.is_file()]
    found = next((name for name in names if suffix(name) in RASTER_SUFFIXES), None)
    if found is None:
        return None
    return replace(location, name=found) if zipped else locate(found)


def _zipped(archive: str) -> list[str]:
    archive = archive if is_address(archive) else Path(archive).as_posix()
    return [in_zip(archive, member) for member in zip_members(archive)]
