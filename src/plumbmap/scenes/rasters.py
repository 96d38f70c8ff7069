"""Files, product folders, zips and NetCDF or Zarr stores as sources, with what they say of themselves."""

from __future__ import annotations

import glob
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.gdal import opened
from plumbmap.grid import Grid
from plumbmap.scenes.bands import COLOURS, Band, band_names, kind_of, polarisation, unnamed
from plumbmap.scenes.layers import Evidence, Layer
from plumbmap.scenes.providers import NEEDED
from plumbmap.scenes.source import TIME_AXIS, Source

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img")
ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")
COORDINATES = ("lat", "lon", "latitude", "longitude")
ZIP = "/vsizip/"
ALPHA_SHARE = 0.9


def file_sources(image: str | Path) -> list[Source]:
    """The rasters that a path stands for. ``FILE::VARIABLE`` picks one variable of a NetCDF or Zarr store."""
    path, variable = (Path(image), None) if Path(image).exists() else split_layer(image)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() == ".dim" and path.with_suffix(".data").is_dir():
        path = path.with_suffix(".data")  # SNAP keeps the bands beside its header
    path = path.absolute()
    is_zarr = any((path / mark).exists() for mark in ZARR_MARKS)
    if path.suffix.lower() == ".zip" or (path.is_dir() and not is_zarr):
        return [open_raster(path if name.startswith(ZIP) else Path(name), name) for name in _product_files(path)]
    with opened(path) as dataset:
        if dataset.count and not variable:
            return [_source(dataset, path, str(path))]
        parts = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    return _variables(path, parts or [str(path)], variable)


def open_raster(path: Path, name: str) -> Source:
    """The raster that GDAL knows as ``name``, which lies in the file or folder ``path``."""
    with opened(path, name) as dataset:
        return _source(dataset, path, name)


def sibling(source: Source, start: str, end: str | None) -> Source | None:
    """The raster beside ``source`` whose name is ``start`` and ``end``; with any end, if that is None."""
    assert source.path
    if source.data.startswith(ZIP):
        stem = f"{source.data.rpartition('/')[0]}/{start}"
        names = [name for name in _zipped(source.path) if name.startswith(stem) and end in (None, name[len(stem) :])]
    elif end is None:
        names = sorted(map(str, source.path.parent.glob(f"{glob.escape(start)}*")))
    else:
        names = [str(path) for path in [source.path.with_name(start + end)] if path.is_file()]
    found = next((name for name in names if name.lower().endswith(RASTER_SUFFIXES)), None)
    return open_raster(source.path if found.startswith(ZIP) else Path(found), found) if found else None


def _zipped(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a zip: {error}. Download it again.") from error
    return [f"{ZIP}{path.as_posix()}/{member}" for member in members]


def _product_files(path: Path) -> list[str]:
    """GDAL's names for the polarisations in a folder or a zip, or for the only raster of a zip."""
    names = [file.as_posix() for file in path.rglob("*")] if path.is_dir() else _zipped(path)
    files = [PurePosixPath(name) for name in names]
    rasters = {
        name: file.stem
        for name, file in zip(names, files)
        if file.suffix.lower() in RASTER_SUFFIXES and not file.name.startswith(".")
    }
    found = sorted(name for name, stem in rasters.items() if polarisation(stem))
    if found:
        return found
    if len(rasters) == 1 and not path.is_dir():
        return list(rasters)
    container = "folder" if path.is_dir() else "zip"
    raise InputError(f"{path} is a {container} with no VV or VH raster in it. Name the image files themselves.")


def _variables(path: Path, parts: list[str], wanted: str | None) -> list[Source]:
    """The variable that is asked for, or else all that lie on the store's largest grid."""
    rasters = [open_raster(path, part) for part in parts if _has_rows_and_columns(path, part)]
    sources = {_variable_name(source.data) or source.names[0]: source for source in rasters}
    if wanted is None:
        images = [source for name, source in sources.items() if name.lower() not in COORDINATES]
        shape = max((source.grid.shape for source in images), key=np.prod, default=None)
        return [source for source in images if source.grid.shape == shape]
    chosen = [source for name, source in sources.items() if name.lower() == wanted.lower()]
    if not chosen:
        raise InputError(f"{path.name} has no variable {wanted}. It has {', '.join(sources)}.")
    return chosen


def _variable_name(name: str) -> str | None:
    """The last part of a subdataset's name, such as ``NETCDF:"file":/group/VV``."""
    found = re.fullmatch(r'\w+:".*":(?:.*/)?([^/:]+)', name)
    return found[1] if found else None


def _source(dataset: Any, path: Path, name: str) -> Source:
    variable = _variable_name(name)
    label = f"{path.name}::{variable}" if variable else PurePosixPath(name.replace("\\", "/")).name
    if dataset.transform.is_identity and (dataset.gcps[0] or dataset.rpcs):
        raise InputError(
            f"{label} is placed by control points only, as raw Sentinel-1 GRD is. {NEEDED} "
            "Other imagery must be orthorectified."
        )
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{label} holds complex values, as an SLC product does. {NEEDED}")
    if dataset.driver == "Zarr" and not variable:
        variable = _only_zarr_array(dataset)
    tags = {key.lower().removeprefix("nc_global#"): value for key, value in dataset.tags().items()}
    if dataset.count > 1 and any("time" in key.lower() for key in dataset.tags(1) if "DIM_" in key):
        tags[TIME_AXIS] = "time"
    grid = Grid(dataset.crs.to_wkt() if dataset.crs else None, dataset.transform, dataset.shape)
    is_lossy = dataset.driver == "JPEG" or "JPEG" in dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    source = Source(name, grid, _layers(dataset, variable), label, path, tags, is_lossy=is_lossy)
    return _without_alpha(source) if dataset.count > 1 and dataset.colorinterp[-1].name == "alpha" else source


def _layers(dataset: Any, variable: str | None) -> tuple[Layer, ...]:
    tags = [{key.lower(): value for key, value in dataset.tags(number).items()} for number in dataset.indexes]
    texts = [_description(text, own, variable) for text, own in zip(dataset.descriptions, tags)]
    names = band_names(texts)
    colours = [colour.name for colour in dataset.colorinterp]
    layers = []
    for index, (name, colour) in enumerate(zip(names, colours)):
        layer = Layer(
            Band(unnamed(index)),
            index,
            np.dtype(dataset.dtypes[index]),
            nodata=dataset.nodatavals[index],
            scale=dataset.scales[index],
            offset=dataset.offsets[index],
            unit_tag=" ".join([dataset.units[index] or "", tags[index].get("units", ""), texts[index]]),
            palette=_palette(dataset, index) if colour == "palette" else None,
        )
        # A polarisation that is repeated keeps its name, so that the two cannot pass for VV and VH.
        if name and (names.count(name) == 1 or polarisation(name)):
            layer = layer.named(name, Evidence.TAG)
        elif colour in COLOURS:
            layer = layer.named(colour, Evidence.TAG)
        layers.append(layer)
    return tuple(layers)


def _description(text: str | None, tags: dict[str, str], variable: str | None) -> str:
    """The name of a store's only variable, such as "Band1" or "z", counts only if it tells the kind of band."""
    only = tags.get("netcdf_varname", "")
    texts = (text, tags.get("polarization"), tags.get("polarisation"), variable)
    return next(filter(None, texts), only if kind_of(only) != "value" else "")


def _palette(dataset: Any, index: int) -> np.ndarray | None:
    try:
        table = dataset.colormap(index + 1)
    except ValueError:  # tagged as a palette, but without one
        return None
    return np.array([table[code] for code in sorted(table)], np.float32)


def _only_zarr_array(dataset: Any) -> str | None:
    """GDAL opens a store with one image directly, and names the array only in its list of files."""
    names = [Path(file).parent.name for file in dataset.files if Path(file).name in ZARR_MARKS]
    return next((name for name in names if kind_of(name) != "value"), None)


def _has_rows_and_columns(path: Path, name: str) -> bool:
    """GDAL lists a Zarr store's coordinates and scalars too, and fails on the scalars."""
    array = path / name.rpartition('":/')[2]
    headers = [header for header in (array / ".zarray", array / "zarr.json") if header.is_file()]
    return not headers or len(json.loads(headers[0].read_bytes())["shape"]) >= 2


def _without_alpha(source: Source) -> Source:
    """GDAL tags the fourth band of any byte image as alpha. A real alpha is nearly all clear or opaque."""
    last = source.sample()[-1]
    values = last[np.isfinite(last)]
    if values.size and np.isin(values, (0, 255, 65535)).mean() < ALPHA_SHARE:
        return source
    return replace(source, layers=source.layers[:-1], alpha=source.layers[-1].index)
