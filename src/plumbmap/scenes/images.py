"""From whatever a user passes as an image to a Scene."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from plumbmap.addresses import is_address, split_part
from plumbmap.errors import InputError, OutsideAreaError
from plumbmap.files import split_layer
from plumbmap.scenes.arrays import array_source, xarray_source
from plumbmap.scenes.bands import band_name, band_names, is_unnamed
from plumbmap.scenes.decide import decide
from plumbmap.scenes.items import item_sources
from plumbmap.scenes.layers import Evidence
from plumbmap.scenes.rasters import file_sources, without_alpha
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import AreaOfInterest, Source
from plumbmap.settings import SceneSettings
from plumbmap.stac_items import is_stac


def open_scene(
    image: Any, settings: SceneSettings | None = None, *, is_radar: bool = False, area: AreaOfInterest | None = None
) -> Scene:
    """Open a path, address, product folder, zip or STAC item, a list of them, ``{band: image}``, an array or xarray.

    An array is ``(band, row, col)`` or ``(row, col)``, alone or as ``(array, transform)`` or
    ``(array, transform, crs)``. With ``is_radar``, unnamed bands are taken to be Sentinel-1 polarisations.
    With an ``area``, the scene is decided from that ground alone, and its grid is the window that holds it.
    """
    if isinstance(image, Scene):
        return image if area is None else image.within(area)
    sources = _sources(image, area)
    if not sources:
        raise InputError("No image was given. Give IMAGE, or --band NAME=FILE for each band.")
    if area is None:
        return decide(sources, settings or SceneSettings(), is_radar=is_radar)
    on_area = [source for source in sources if source.area.intersection(source.grid.window.box).area]
    if not on_area:
        raise OutsideAreaError(area.missing(sources[0].grid, sources[0].label))
    return decide(on_area, settings or SceneSettings(), is_radar=is_radar).within(area)


def open_source(image: Any) -> Source:
    """One raster with its values as stored: for masks and results, where 0 is a value like any other."""
    sources = _sources(image, None)
    if len(sources) != 1:
        raise InputError(
            f"Expected one raster, found {len(sources)}: {', '.join(source.label for source in sources[:4])}. "
            "Name a variable, an asset or a file of a zip as FILE::NAME."
        )
    return sources[0]


def _sources(image: Any, area: AreaOfInterest | None) -> list[Source]:
    if isinstance(image, str | Path):
        return [without_alpha(_placed(source, area)) for source in _stored_sources(image, area)]
    if hasattr(image, "dims"):
        return [_placed(xarray_source(image), area)]
    if isinstance(image, Mapping):
        parts = zip(band_names([str(key) for key in image]), image.values())
        return [source for name, part in parts for source in _as_band(_sources(part, area), name)]
    if isinstance(image, np.ndarray):
        return [_placed(array_source(image), area)]
    if isinstance(image, tuple) and len(image) in (2, 3) and isinstance(image[1], Affine):
        return [_placed(array_source(*image), area)]
    if isinstance(image, Sequence):
        return [source for part in image for source in _sources(part, area)]
    raise InputError(f"Cannot use a {type(image).__name__} as an image. Give a path, an array or an xarray object.")


def _stored_sources(image: str | Path, area: AreaOfInterest | None) -> list[Source]:
    if is_address(image):
        name, part = split_part(image)
    else:
        path, part = (Path(image), None) if Path(image).exists() else split_layer(image)
        name = str(path.absolute() if path.exists() else path)
    return item_sources(name, part, area) if is_stac(name) else file_sources(name, part)


def _placed(source: Source, area: AreaOfInterest | None) -> Source:
    return source if area is None else replace(source, area=area.on(source.grid, source.label))


def _as_band(sources: list[Source], name: str) -> list[Source]:
    """``--band NAME=FILE``: the file's only band or the one of that name, else a prefix for its unnamed bands."""
    holding = [source for source in sources if _own_name(source, name)]
    if holding and len({source.names for source in sources}) > 1:  # variables or polarisations, not tiles
        sources = holding
    return [_renamed(source, name) for source in sources]


def _own_name(source: Source, name: str) -> str | None:
    return next((own for own in (name, band_name(name)) if own in source.names), None)


def _renamed(source: Source, name: str) -> Source:
    own = source.names[0] if len(source.names) == 1 else _own_name(source, name)
    if own:
        return source.having([source.layers[source.names.index(own)].named(name, Evidence.OPTION)])
    return source.having(
        layer.named(name + layer.name.removeprefix("band"), Evidence.OPTION) if is_unnamed(layer.name) else layer
        for layer in source.layers
    )
