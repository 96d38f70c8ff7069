"""From whatever a user passes as an image to a Scene."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from pyproj import CRS

from plumbmap.errors import InputError
from plumbmap.gdal import opened
from plumbmap.grid import Grid, Window
from plumbmap.scenes import radar
from plumbmap.scenes.scene import ELEVATION, Scene, is_unnamed
from plumbmap.scenes.source import Source, grid_of
from plumbmap.settings import SceneSettings

MAX_BANDS = 256
MAX_SIDE = 2**24
RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2")
ELEVATION_WORDS = {"elevation", "elev", "dem", "dtm", "dsm", "height", "altitude"}


def open_scene(image: Any, settings: SceneSettings | None = None, *, is_radar: bool = False) -> Scene:
    """Open a path, a product folder, a list of them, a ``{band: image}`` mapping, an array or an xarray object.

    An array is ``(band, row, col)`` or ``(row, col)``, alone or as ``(array, transform)`` or
    ``(array, transform, crs)``. With ``is_radar``, unnamed bands are taken to be Sentinel-1 polarisations.
    """
    if isinstance(image, Scene):
        return image
    settings = settings or SceneSettings()
    sources = [_settled(source, settings, is_radar) for source in _sources(image)]
    if not sources:
        raise InputError("No image was given. Give IMAGE, or --band NAME=FILE for each band.")
    if len({source.grid.crs is None for source in sources}) > 1:
        without = next(source for source in sources if source.grid.crs is None)
        raise InputError(f"{without.label} has no CRS while the other files have one. Assign its CRS first.")
    _refuse_repeats(sources)
    names = tuple(dict.fromkeys(name for source in sources for name in source.names))
    return Scene(tuple(radar.in_decibels(sources, settings.units)), names, _common_grid(sources, names[0]))


def open_source(image: Any) -> Source:
    """One raster with its values as stored: for masks and results, where 0 is a value like any other."""
    sources = _sources(image)
    if len(sources) != 1:
        raise InputError(f"Expected one raster, found {len(sources)}.")
    return sources[0]


def band_name(text: str) -> str:
    name = text.strip().lower()
    return radar.polarisation(name) or (ELEVATION if ELEVATION_WORDS & set(radar.words(name)) else name)


def _sources(image: Any) -> list[Source]:
    if isinstance(image, str | Path):
        return [_file(path) for path in (_product_files(Path(image)) if Path(image).is_dir() else [Path(image)])]
    if hasattr(image, "dims"):
        return [_from_xarray(image)]
    if isinstance(image, Mapping):
        return [_renamed(source, str(name)) for name, part in image.items() for source in _sources(part)]
    if isinstance(image, np.ndarray):
        return [_from_array(image)]
    if isinstance(image, tuple) and len(image) in (2, 3) and isinstance(image[1], Affine):
        return [_from_array(*image)]
    if isinstance(image, Sequence):
        return [source for part in image for source in _sources(part)]
    raise InputError(f"Cannot use a {type(image).__name__} as an image. Give a path, an array or an xarray object.")


def _product_files(folder: Path) -> list[Path]:
    rasters = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in RASTER_SUFFIXES)
    found = [path for path in rasters if radar.polarisation(path.stem)]
    if not found:
        raise InputError(f"{folder} is a folder with no VV or VH raster in it. Name the image files themselves.")
    days = {day for path in found for day in re.findall(r"(\d{8})T\d{6}", path.name)[:1]}
    if len(days) > 1 and np.ptp([np.datetime64(f"{d[:4]}-{d[4:6]}-{d[6:]}") for d in days]) > np.timedelta64(1, "D"):
        raise InputError(f"{folder} holds several dates ({', '.join(sorted(days))}). Give the files of one date.")
    return found


def _file(path: Path) -> Source:
    with opened(path) as dataset:
        grid, count = grid_of(dataset), dataset.count
        if dataset.transform.is_identity and (dataset.gcps[0] or dataset.rpcs):
            raise InputError(
                f"{path.name} is placed by control points only, as raw Sentinel-1 GRD is. {radar.NEEDED} "
                "Other imagery must be orthorectified."
            )
        _check_size(path.name, count, grid)
        if "complex" in dataset.dtypes[0]:
            raise InputError(f"{path.name} holds complex values, as an SLC product does. {radar.NEEDED}")
        colours = [colour.name for colour in dataset.colorinterp]
        described = [band_name(text or "") for text in dataset.descriptions]
        tags = {key.lower(): value for key, value in dataset.tags().items()}
        for i, text in enumerate(dataset.descriptions):
            own = {key.lower(): value for key, value in dataset.tags(i + 1).items()}
            tags[f"unit{i}"] = f"{dataset.units[i] or ''} {own.get('units', '')} {text or ''}"
        integer, nodata = np.dtype(dataset.dtypes[0]).kind in "iu", dataset.nodata
    names = [
        name
        if name and described.count(name) == 1
        else colour
        if colour in ("red", "green", "blue")
        else f"band{i + 1}"
        for i, (name, colour) in enumerate(zip(described, colours))
    ]
    from_file = band_name(path.stem)
    if names == ["band1"] and from_file in (*radar.POLARISATIONS, ELEVATION):
        names = [from_file]
    mask = radar.mask_beside(path) if names[0] in radar.POLARISATIONS else None
    source = Source(
        str(path.resolve()), grid, tuple(names), tuple(range(count)),
        nodata=nodata, tags=tags, integer=integer, mask=_file(mask) if mask else None,
    )  # fmt: skip
    return _without_alpha(source) if colours[-1] == "alpha" and count > 1 else source


def _without_alpha(source: Source) -> Source:
    """GDAL tags the fourth band of any byte image as alpha. A real alpha is nearly all clear or opaque."""
    last = source.sample()[-1]
    if np.isin(last[np.isfinite(last)], (0, 255, 65535)).mean() < 0.9:
        return source
    return replace(source, names=source.names[:-1], indexes=source.indexes[:-1], alpha=source.indexes[-1])


def _from_array(array: Any, transform: Affine | None = None, crs: Any = None) -> Source:
    if array.ndim not in (2, 3):
        raise InputError(f"An image array must be (band, row, col) or (row, col); this one has shape {array.shape}.")
    array = array[None] if array.ndim == 2 else array
    grid = Grid(CRS.from_user_input(crs).to_wkt() if crs else None, transform or Affine.identity(), array.shape[1:])
    _check_size("The array, read as (band, row, col),", len(array), grid)
    names = tuple(f"band{i + 1}" for i in range(len(array)))
    return Source(array, grid, names, tuple(range(len(array))), integer=array.dtype.kind in "iub")


def _from_xarray(image: Any) -> Source:
    import rioxarray  # noqa: F401  (registers the .rio accessor)

    array = image.to_dataarray("band") if hasattr(image, "data_vars") else image
    array = array.squeeze([d for d in array.dims[:-2] if array.sizes[d] == 1 and d != "band"])
    array = array.transpose(..., array.rio.y_dim, array.rio.x_dim)
    nodata, placement, attrs = array.rio.nodata, (array.rio.transform(recalc=True), array.rio.crs), array.attrs
    # rioxarray gives one scale where the bands share it, and one for each band where they differ.
    scale = np.reshape(attrs.get("scales", attrs.get("scale_factor", 1)), (-1, 1, 1)[-array.ndim :])
    offset = np.reshape(attrs.get("offsets", attrs.get("add_offset", 0)), (-1, 1, 1)[-array.ndim :])
    if (scale != 1).any() or offset.any():
        array, nodata = array.where(array != nodata) * scale + offset, None
    source = _from_array(array.data, *placement)
    labels = np.atleast_1d(array.coords["band"].values) if "band" in array.coords else np.array([0])
    names = labels if labels.dtype.kind in "UOT" else np.atleast_1d(attrs.get("long_name", array.name or ()))
    if len(set(names)) == len(source.names):
        source = replace(source, names=tuple(band_name(str(name)) for name in names))
    return replace(source, nodata=nodata, tags={str(key).lower(): str(value) for key, value in attrs.items()})


def _check_size(label: str, count: int, grid: Grid) -> None:
    if not 1 <= count <= MAX_BANDS or not 1 <= min(grid.shape) <= max(grid.shape) <= MAX_SIDE:
        raise InputError(
            f"{label} has {count} bands of {grid.shape[1]} x {grid.shape[0]} pixels. "
            f"The limits are 1 to {MAX_BANDS} bands and {MAX_SIDE:,} pixels a side."
        )
    if grid.transform.is_degenerate or not np.isfinite(grid.pixel_size) or grid.pixel_size == 0:
        raise InputError(f"{label} has coordinates that do not fit its CRS: {grid.bounds}. Check its georeferencing.")


def _renamed(source: Source, name: str) -> Source:
    if len(source.names) == 1:
        return replace(source, names=(band_name(name),))
    if band_name(name) in source.names:
        return replace(source, names=(band_name(name),), indexes=(source.indexes[source.names.index(band_name(name))],))
    return replace(source, names=tuple(f"{name.lower()}{n[4:]}" if is_unnamed(n) else n for n in source.names))


def _settled(source: Source, settings: SceneSettings, is_radar: bool) -> Source:
    """Decide what the file left open: whether 0 is fill, and what unnamed bands are."""
    if settings.band_names:
        names = tuple(map(band_name, settings.band_names))
        if len(set(names)) != len(source.names):
            raise InputError(f"{source.label} has {len(source.names)} bands, but --band-names gives {len(set(names))}.")
        source = replace(source, names=names)
    if is_radar and all(map(is_unnamed, source.names)):
        source = radar.name_by_brightness(source, settings.units)
    if source.nodata is None and not settings.keep_zeros:
        # In a drawing or a mask of a few values, 0 is one of them.
        source = replace(source, zero_is_fill=len(np.unique(source.sample())) > 16)
    if any(map(is_unnamed, source.names)):
        smooth = [n for n, band in zip(source.names, source.sample()) if _looks_like_terrain(band, source.integer)]
        if len(smooth) == 1 and is_unnamed(smooth[0]) and ELEVATION not in source.names:
            source = replace(source, names=tuple(ELEVATION if name == smooth[0] else name for name in source.names))
    return source


def _looks_like_terrain(squares: np.ndarray, integer: bool) -> bool:
    """Heights vary far more across a scene than they bend from one pixel to the next; pictures do not."""
    bends = np.abs(np.diff(squares, 2, axis=-1))
    bends, values = bends[np.isfinite(bends)], squares[np.isfinite(squares)]
    if bends.size < 64 or (integer and values.max() <= 255):
        return False
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(low > -500 and high < 9000 and high - low > 2 and np.mean(bends) < 0.025 * (high - low))


def _refuse_repeats(sources: list[Source]) -> None:
    seen: dict[tuple[Grid, str], Source] = {}
    for source in sources:
        for name in source.names:
            if (other := seen.setdefault((source.grid, name), source)) is not source:
                raise InputError(
                    f"{other.label} and {source.label} give the same band on the same ground. "
                    "If they are different bands, name them with --band NAME=FILE."
                )


def _common_grid(sources: list[Source], first_band: str) -> Grid:
    """The finest source's lattice (the first, among near equals), spanning every source of the first band."""
    finest = min(source.grid.pixel_size for source in sources)
    lattice = next(source.grid for source in sources if source.grid.pixel_size < 1.05 * finest)
    boxes = [lattice.covering(source.grid) for source in sources if first_band in source.names]
    corners = np.array([(w.col + i * w.width, w.row + i * w.height) for w in boxes for i in (0, 1)])
    return lattice.part(Window.around(corners))
