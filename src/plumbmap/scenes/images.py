"""From whatever a user passes as an image to a Scene."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from plumbmap.errors import InputError
from plumbmap.scenes.arrays import array_source, xarray_source
from plumbmap.scenes.bands import band_name, band_names, is_unnamed
from plumbmap.scenes.decide import decide
from plumbmap.scenes.layers import Evidence
from plumbmap.scenes.rasters import file_sources
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import Source
from plumbmap.settings import SceneSettings


def open_scene(image: Any, settings: SceneSettings | None = None, *, is_radar: bool = False) -> Scene:
    """Open a path, a product folder or zip, a list of them, a ``{band: image}`` mapping, an array or an xarray object.

    An array is ``(band, row, col)`` or ``(row, col)``, alone or as ``(array, transform)`` or
    ``(array, transform, crs)``. With ``is_radar``, unnamed bands are taken to be Sentinel-1 polarisations.
    """
    if isinstance(image, Scene):
        return image
    sources = _sources(image)
    if not sources:
        raise InputError("No image was given. Give IMAGE, or --band NAME=FILE for each band.")
    return decide(sources, settings or SceneSettings(), is_radar=is_radar)


def open_source(image: Any) -> Source:
    """One raster with its values as stored: for masks and results, where 0 is a value like any other."""
    sources = _sources(image)
    if len(sources) != 1:
        raise InputError(f"Expected one raster, found {len(sources)}. Name a variable as FILE::VARIABLE.")
    return sources[0]


def _sources(image: Any) -> list[Source]:
    if isinstance(image, str | Path):
        return file_sources(image)
    if hasattr(image, "dims"):
        return [xarray_source(image)]
    if isinstance(image, Mapping):
        names = band_names([str(key) for key in image])
        return [source for name, part in zip(names, image.values()) for source in _as_band(_sources(part), name)]
    if isinstance(image, np.ndarray):
        return [array_source(image)]
    if isinstance(image, tuple) and len(image) in (2, 3) and isinstance(image[1], Affine):
        return [array_source(*image)]
    if isinstance(image, Sequence):
        return [source for part in image for source in _sources(part)]
    raise InputError(f"Cannot use a {type(image).__name__} as an image. Give a path, an array or an xarray object.")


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
