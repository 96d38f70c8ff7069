"""NumPy, Dask and xarray objects as sources."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine
from pyproj import CRS

from plumbmap.errors import InputError
from plumbmap.grid import Grid
from plumbmap.scenes.bands import Band, band_names, polarisation, unnamed
from plumbmap.scenes.layers import Evidence, Layer
from plumbmap.scenes.source import TIME_AXIS, Source

X_AXES = ("x", "lon", "longitude", "easting")
Y_AXES = ("y", "lat", "latitude", "northing")


def array_source(array: Any, transform: Affine | None = None, crs: Any = None) -> Source:
    """An array of ``(band, row, col)`` or ``(row, col)``."""
    if array.ndim not in (2, 3):
        raise InputError(f"An image array must be (band, row, col) or (row, col); this one has shape {array.shape}.")
    array = array[None] if array.ndim == 2 else array
    grid = Grid(CRS.from_user_input(crs).to_wkt() if crs else None, transform or Affine.identity(), array.shape[1:])
    layers = tuple(Layer(Band(unnamed(index)), index, array.dtype) for index in range(len(array)))
    return Source(array, grid, layers)


def xarray_source(image: Any) -> Source:
    """A DataArray, or the variables of a Dataset that lie on its grid."""
    import rioxarray  # noqa: F401  (registers the .rio accessor)

    image, crs = _with_x_and_y(image)
    image = image.squeeze([axis for axis, size in image.sizes.items() if size == 1 and axis not in ("band", "y", "x")])
    variables = []
    if hasattr(image, "data_vars"):
        image = image[[name for name, variable in image.data_vars.items() if {"x", "y"} <= set(variable.dims)]]
        image = image.squeeze("band", drop=True) if image.sizes.get("band") == 1 else image
        variables = list(image.data_vars.values())
        if len(variables) == 1 and variables[0].ndim == 3:  # which holds the bands itself
            image = variables.pop()
    array = (image.to_dataarray("variable") if variables else image).transpose(..., "y", "x")
    if array.ndim > 3:
        raise InputError(
            f"The xarray object has the axes {', '.join(map(str, array.dims))}, and an image has one beside y and x. "
            "Select one date, as with .isel(time=-1); to compare dates, give the earlier one as --before."
        )
    source = array_source(array.data, array.rio.transform(recalc=True), crs)
    described = variables or [array] * len(source.layers)
    texts = [str(variable.name) for variable in variables] or _band_labels(array)
    layers = [_described(layer, variable) for layer, variable in zip(source.layers, described)]
    if len(texts) == len(layers) and (len(set(texts)) == len(texts) or any(map(polarisation, texts))):
        layers = [
            replace(layer.named(name, Evidence.TAG), unit_tag=f"{layer.unit_tag} {text}")
            for layer, name, text in zip(layers, band_names(texts), texts)
        ]
    return replace(source, layers=tuple(layers), tags=_tags(array))


def _with_x_and_y(image: Any) -> tuple[Any, Any]:
    """The object with its axes named x and y, and its CRS."""
    from rioxarray.exceptions import MissingSpatialDimensionError

    crs = image.rio.crs
    try:
        x_axis = image.rio.x_dim
        y_axis = image.rio.y_dim
    except MissingSpatialDimensionError:
        axes = {str(axis).lower(): axis for axis in image.dims}
        x_axis = next((axes[name] for name in X_AXES if name in axes), None)
        y_axis = next((axes[name] for name in Y_AXES if name in axes), None)
    if x_axis is None or y_axis is None:
        found = ", ".join(map(str, image.dims))
        raise InputError(f"The xarray object has the axes {found}. Rename those of the ground to x and y.")
    if crs is None and str(x_axis).lower().startswith("lon"):
        crs = "EPSG:4326"
    renamed = {old: new for old, new in ((x_axis, "x"), (y_axis, "y")) if old != new}
    return image.rename(renamed), crs


def _band_labels(array: Any) -> list[str]:
    axis = "band" if "band" in array.coords or array.ndim == 2 else array.dims[0]
    if axis in array.coords and array.coords[axis].dtype.kind in "UOT":
        return [str(label) for label in np.atleast_1d(array.coords[axis].values)]
    name = array.attrs.get("long_name", array.name or ())
    return [str(label) for label in np.atleast_1d(name)]


def _described(layer: Layer, variable: Any) -> Layer:
    attributes = variable.attrs
    nodata = variable.rio.nodata
    return replace(
        layer,
        dtype=variable.dtype,
        nodata=None if nodata is None else float(nodata),
        scale=float(_of_band(attributes, ("scales", "scale_factor"), layer.index, 1)),
        offset=float(_of_band(attributes, ("offsets", "add_offset"), layer.index, 0)),
        unit_tag=str(_of_band(attributes, ("units",), layer.index, "")),
    )


def _of_band(attributes: Mapping[str, Any], keys: tuple[str, ...], index: int, default: Any) -> Any:
    """rioxarray gives one value where the bands share it, and one for each band where they differ."""
    values = np.atleast_1d(next((attributes[key] for key in keys if key in attributes), default))
    return values[min(index, len(values) - 1)]


def _tags(array: Any) -> dict[str, str]:
    tags = {str(key).lower(): str(value) for key, value in array.attrs.items()}
    for name, coordinate in array.coords.items():
        if coordinate.dtype.kind == "M" and coordinate.size == 1:
            tags.setdefault("datetime", str(coordinate.values.flat[0]))
        elif coordinate.dtype.kind == "M" and name in array.dims:
            tags[TIME_AXIS] = str(name)
    if "time" in array.dims:
        tags[TIME_AXIS] = "time"
    return tags
