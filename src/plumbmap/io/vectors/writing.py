"""Layers into a GeoPackage."""

import tempfile
import warnings
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from plumbmap.errors import InputError
from plumbmap.io.vectors.fields import free_name, storable
from plumbmap.io.vectors.frames import geometries, index_as_fields
from plumbmap.notices import warn


def write_layer(
    frame: gpd.GeoDataFrame, path: Path, layer: str, *, append: bool = False, kind: str | None = None
) -> None:
    """Add a layer to a GeoPackage. Its key and geometry columns take names that no field has."""
    try:
        _write(_with_storable_fields(frame), path, layer, append=append, kind=kind)
    except (DataSourceError, DataLayerError) as error:
        raise OSError(f"Cannot write {path.name}: {error}") from error


def require_writable(frame: gpd.GeoDataFrame, label: str) -> None:
    """Refuse a layer whose fields `write_layer` would fail on, by trying it before any work is spent."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            fields = _with_storable_fields(frame)
            # Any geometry can be written, and leaving them out saves most of the time.
            fields[fields.geometry.name] = gpd.array.from_shapely([None] * len(fields), frame.crs)
            _write(fields, Path(folder, "trial.gpkg"), "trial", append=False, kind=None)
        except (DataSourceError, DataLayerError, pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise InputError(
                f"The fields of {label} cannot be written to a GeoPackage: {error}. Drop or convert the one at fault."
            ) from error


def _with_storable_fields(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    frame = index_as_fields(frame).reset_index(drop=True)
    shapes = frame.geometry
    columns: dict[str, pd.Series] = {}
    for column, values in frame.items():
        if column == shapes.name:
            continue
        name = free_name(str(column) or "field", columns)
        if name != str(column):
            warn("The field %r is written as %s: a GeoPackage needs names that differ beyond case.", column, name)
        columns[name] = storable(values)
    geometry = free_name("geometry", columns)
    return gpd.GeoDataFrame(columns | {geometry: shapes}, geometry=geometry)


def _write(frame: gpd.GeoDataFrame, path: Path, layer: str, *, append: bool, kind: str | None) -> None:
    options = {"FID": free_name("fid", frame.columns), "GEOMETRY_NAME": free_name("geom", frame.columns)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.write_dataframe(
            frame,
            path,
            layer=layer,
            driver="GPKG",
            append=append,
            geometry_type=kind or declared_type(frame),
            promote_to_multi=False,
            use_arrow=len(frame) > 0,
            layer_options=options,
            dataset_options={"VERSION": "1.3"},
        )


def declared_type(frame: gpd.GeoDataFrame) -> str | None:
    """The layer's type in pyogrio's words, for the layers whose type it does not infer: with M, or with bare rings."""
    shapes = geometries(frame)
    if (shapely.get_type_id(shapes) == shapely.GeometryType.LINEARRING).any():
        return "Unknown"
    if not shapely.has_m(shapes).any():
        return None
    types = frame.geom_type.dropna().unique()
    if len(types) > 1:
        return "Unknown"
    if shapely.has_z(shapes).any():
        return f"Measured 3D {types[0]}"
    return "PointM" if types[0] == "Point" else f"Measured {types[0]}"
