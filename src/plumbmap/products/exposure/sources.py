"""From what a user passes as assets to named layers, with the error bands of those that `refine` made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd

from plumbmap.addresses import is_address
from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.io.tables import is_table
from plumbmap.io.vectors import free_name, is_vector, label_of, layers_of, read_vectors
from plumbmap.io.vectors.selection import LayerInMemory, Selectable, open_selectable

REFINED = "refined"
BAND = "band"
UNNAMED = "assets"


def names_of(sources: Sequence[Any], given: Sequence[str] = ()) -> list[str]:
    """A different name for each: the given ones, else that of its layer, file or folder."""
    if given and len(given) != len(sources):
        raise InputError(f"--asset-names has {len(given)} names for {len(sources)} --assets. Give one for each.")
    names: list[str] = []
    for name in given or map(_own_name, sources):
        names.append(free_name(name, names))
    return names


def _own_name(source: Any) -> str:
    if not isinstance(source, str | Path):
        return UNNAMED
    path, layer = split_layer(source)
    return layer or (path.resolve().name if _is_refine_run(path) else path.stem) or UNNAMED


def _is_refine_run(path: Path) -> bool:
    return (path / f"{REFINED}.gpkg").is_file()


def open_vectors(source: Any) -> tuple[Selectable, gpd.GeoSeries | None] | None:
    """The layer, and its features' bands by their ids if it has any. None if the source is no vector layer."""
    if is_table(source):
        raise InputError(
            f"{label_of(source)} is a table, which has no CRS. Save its points as a GeoPackage or GeoJSON."
        )
    if isinstance(source, str | Path) and not is_address(source):
        path, layer = split_layer(source)
        if _is_refine_run(path):
            path = path / f"{REFINED}.gpkg"
            source = f"{path}::{layer or REFINED}"
        elif (path / "run.json").is_file():
            raise InputError(f"{path} is not a run of refine or review. Name the file in it that holds the assets.")
        if path.suffix.lower() == ".gpkg" and layer in (None, REFINED) and {REFINED, BAND} <= set(layers_of(path)):
            return _with_bands(path)
    return (open_selectable(source), None) if is_vector(source) else None


def _with_bands(path: Path) -> tuple[Selectable, gpd.GeoSeries]:
    layer = LayerInMemory.of(read_vectors(path, REFINED))
    bands = LayerInMemory.of(read_vectors(path, BAND)).extent.geometry
    # Ids outlast the deletion of other features in a GIS, as row numbers do not.
    if not layer.extent.index.isin(bands.index).all():
        raise InputError(
            f"{path.name} has features without a band, so it was edited after refine. "
            f"Export its layer {REFINED} to a file of its own, to count it without bands."
        )
    return layer, bands
