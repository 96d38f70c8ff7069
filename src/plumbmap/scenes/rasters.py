"""Files, product folders, zips and NetCDF or Zarr stores as sources, with what they say of themselves."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plumbmap import vsi
from plumbmap.addresses import ZIP, file_name, is_address, suffix
from plumbmap.errors import InputError
from plumbmap.grid import Grid
from plumbmap.scenes.bands import COLOURS, Band, band_names, kind_of, polarisation, unnamed
from plumbmap.scenes.layers import Evidence, Layer
from plumbmap.scenes.locations import beside, locate, product_files
from plumbmap.scenes.providers import NEEDED
from plumbmap.scenes.raster_file import Location, RasterFile
from plumbmap.scenes.source import TIME_AXIS, Source
from plumbmap.stac_items import NEVER_JSON

ZARR_MARKS = (".zgroup", ".zarray", "zarr.json")
COORDINATES = ("lat", "lon", "latitude", "longitude")
ALPHA_SHARE = 0.9
QUOTE = '"'


def file_sources(name: str, part: str | None) -> list[Source]:
    """The rasters that a path or one of GDAL's names stands for. ``part`` picks a variable, or a file of a zip."""
    if name.startswith(ZIP) and suffix(name.rstrip("}")) == ".zip":
        name = name.removeprefix(ZIP).rstrip("/").removeprefix("{").removesuffix("}")
    if not is_address(name):
        name = str(_delivered(Path(name)))
    if suffix(name) == ".zip" or _is_folder(name):
        return [_opened(location) for location in product_files(name, part)]
    location = locate(name)
    with location.open() as dataset:
        if dataset.count and not part:
            return [_source(dataset, location)]
        parts = [text for key, text in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    return _variables(location, parts or [name], part)


def open_raster(name: str) -> Source:
    """The one raster at a path, or that GDAL knows by that name."""
    return _opened(locate(name))


def sibling(source: Source, start: str, end: str | None) -> Source | None:
    """The raster beside ``source`` whose name is ``start`` and ``end``; with any end, if that is None."""
    assert source.file
    found = beside(source.file.location, start, end)
    return _opened(found) if found else None


def _opened(location: Location) -> Source:
    with location.open() as dataset:
        return _source(dataset, location)


def _delivered(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() == ".dim" and path.with_suffix(".data").is_dir():
        path = path.with_suffix(".data")  # SNAP keeps the bands beside its header
    return path.absolute()


def _is_folder(name: str) -> bool:
    """Whether it is a folder of rasters, which a Zarr store is not."""
    if not is_address(name):
        return Path(name).is_dir() and not any((Path(name) / mark).exists() for mark in ZARR_MARKS)
    if suffix(name) in NEVER_JSON or "?" in name:
        return False
    return name.endswith("/") or (not vsi.exists(name) and bool(vsi.listing(name)))


def _variables(store: Location, parts: list[str], wanted: str | None) -> list[Source]:
    """The variable that is asked for, or else all that lie on the store's largest grid."""
    rasters = [_opened(replace(store, name=part)) for part in parts if _has_rows_and_columns(store.path, part)]
    sources = {_variable_name(source.data) or source.names[0]: source for source in rasters}
    if wanted is None:
        images = [source for name, source in sources.items() if name.lower() not in COORDINATES]
        shape = max((source.grid.shape for source in images), key=np.prod, default=None)
        return [source for source in images if source.grid.shape == shape]
    chosen = [source for name, source in sources.items() if name.lower() == wanted.lower()]
    if not chosen:
        raise InputError(f"{file_name(store.name)} has no variable {wanted}. It has {', '.join(sources)}.")
    return chosen


def _variable_name(name: str) -> str | None:
    """The last part of a subdataset's name, such as ``NETCDF:"file":/group/VV``."""
    found = re.fullmatch(r'\w+:".*":(?:.*/)?([^/:]+)', name)
    return found[1] if found else None


def _source(dataset: Any, location: Location) -> Source:
    name = location.name
    variable = _variable_name(name)
    label = f"{file_name(name.split(QUOTE)[1])}::{variable}" if variable else file_name(name)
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
    has_alpha = dataset.count > 1 and dataset.colorinterp[-1].name == "alpha"
    file = RasterFile.of(dataset, location)
    layers = _layers(dataset, variable)
    return Source(name, grid, layers, label, file, tags, dataset.count - 1 if has_alpha else None, is_lossy)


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


def _has_rows_and_columns(path: Path | None, name: str) -> bool:
    """GDAL lists a Zarr store's coordinates and scalars too, and fails on the scalars."""
    if path is None:
        return True
    array = path / name.rpartition('":/')[2]
    headers = [header for header in (array / ".zarray", array / "zarr.json") if header.is_file()]
    return not headers or len(json.loads(headers[0].read_bytes())["shape"]) >= 2


def without_alpha(source: Source) -> Source:
    """GDAL tags the fourth band of any byte image as alpha. A real alpha is nearly all clear or opaque."""
    if source.alpha != source.layers[-1].index:
        return source
    source = replace(source, alpha=None)
    last = source.sample()[-1]
    values = last[np.isfinite(last)]
    if values.size and np.isin(values, (0, 255, 65535)).mean() < ALPHA_SHARE:
        return source
    return replace(source, layers=source.layers[:-1], alpha=source.layers[-1].index)
