"""Handing features back in the user's own format, with the schema of the file that they came from."""

import shutil
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.io.vectors.completeness import SHAPEFILE
from plumbmap.io.vectors.fields import free_name, storable
from plumbmap.io.vectors.frames import FEATURE_ID, crs_of, geometries
from plumbmap.io.vectors.reading import read_stored, read_vectors
from plumbmap.io.vectors.writing import declared_type
from plumbmap.notices import warn

DRIVERS = {"shp": SHAPEFILE, "geojson": "GeoJSON", "gdb": "OpenFileGDB"}
BY_SUFFIX = {
    ".shp": "shp",
    ".geojson": "geojson",
    ".json": "geojson",
    ".gdb": "gdb",
    ".parquet": "parquet",
    ".geoparquet": "parquet",
}
SHAPEFILE_PARTS = ("shp", "shx", "dbf", "prj", "cpg")
TRIAL_ROWS = 100
OTHER = "Choose another --format."


@dataclass(frozen=True)
class Delivery:
    """A format, which is also its files' suffix; and the user's file as ``FILE`` or ``FILE::LAYER``, if it is there."""

    format: str
    source: str | None
    is_asked: bool
    """Whether the user named the format. If not, a failure to write it must not cost the run."""

    @classmethod
    def of(cls, wanted: str, source: object, layer: str | None, frame: gpd.GeoDataFrame) -> Delivery:
        """Settle ``same``, and refuse a format that cannot hold the frame."""
        format = "gpkg"
        name = None
        if isinstance(source, str | Path):
            path, named = split_layer(source)
            name = f"{path}::{named or layer or ''}" if path.exists() else None
            format = _format_of(path, name)
        if wanted == "same":
            return cls(format, name, is_asked=False)
        delivery = cls(wanted, name, is_asked=True)
        with tempfile.TemporaryDirectory() as folder:
            delivery._require_possible(frame)
            delivery.write(frame[:TRIAL_ROWS], Path(folder), "trial")
        return delivery

    def outputs(self, stem: str) -> list[str]:
        """The files that `write` may make."""
        names = {
            "gpkg": [],
            "shp": [f"{stem}.{suffix}" for suffix in SHAPEFILE_PARTS],
            "gdb": [f"{stem}.gdb/gdb"],
        }
        return names.get(self.format, [f"{stem}.{self.format}"])

    def write(self, frame: gpd.GeoDataFrame, folder: Path, stem: str) -> None:
        """Write the frame. Fields that still hold the source's values are written as the source stores them."""
        if self.format == "gpkg":
            return
        path = folder / f"{stem}.{self.format}"
        shutil.rmtree(path, ignore_errors=True)
        try:
            self._require_possible(frame)
            self._write(frame, path)
        except (DataSourceError, DataLayerError, pa.ArrowException, ValueError) as error:
            if self.is_asked:
                raise InputError(f"The layer cannot be written as .{self.format}: {error}. {OTHER}") from error
            shutil.rmtree(path, ignore_errors=True)
            for name in self.outputs(stem):
                (folder / name).unlink(missing_ok=True)
            warn("The features are in the GeoPackage only, as %s cannot be written: %s", path.name, error)

    def _write(self, frame: gpd.GeoDataFrame, path: Path) -> None:
        given = read_vectors(self.source) if self.source else frame[:0]
        unchanged = [name for name in _fields(frame) if name in given and _same_values(frame[name], given[name])]
        if self.format == "parquet":
            _write_parquet(frame, given, unchanged, path)
            return
        if self.format == "geojson" and shapely.has_m(geometries(frame)).any():
            warn("GeoJSON has no M values. They are in the GeoPackage.")
        stored = pa.table({})
        info: Mapping[str, Any] = {}
        if self.source and _format_of(split_layer(self.source)[0], self.source) == self.format:
            stored, info = read_stored(self.source)
        key = given.attrs.get(FEATURE_ID)
        has_key = bool(info) and key in frame and key not in stored.column_names
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self._write_with_gdal(frame, _table(frame, stored, unchanged), info, key if has_key else None, path)
        for message in dict.fromkeys(str(each.message) for each in caught if each.category is RuntimeWarning):
            warn("Writing .%s: %s", self.format, message)
        if self.format == "shp" and info and not has_key and unchanged == _fields(frame) == _fields(given):
            self._copy_fields(path)

    def _require_possible(self, frame: gpd.GeoDataFrame) -> None:
        dimensions = set(shapely.get_dimensions(geometries(frame))) - {-1}
        is_mixed = len(dimensions) > 1 or (frame.geom_type == "GeometryCollection").any()
        if self.format in ("shp", "gdb") and is_mixed:
            raise InputError(f"A .{self.format} holds points, lines or polygons, but this layer mixes them. {OTHER}")
        if self.format == "geojson" and (crs_of(frame) is None or frame.crs.to_authority() is None):
            raise InputError(f"GeoJSON can name a CRS only by its code, and this layer's has none. {OTHER}")

    def _write_with_gdal(
        self, frame: gpd.GeoDataFrame, table: pa.Table, info: Mapping[str, Any], key: str | None, path: Path
    ) -> None:
        """``key`` is the field that holds the source's feature ids."""
        options = {}
        if self.format == "gdb":
            options["GEOMETRY_NAME"] = info.get("geometry_name") or free_name("SHAPE", table.column_names)
            options["FID"] = key or free_name("OBJECTID", table.column_names)
        elif key and self.format == "geojson":
            options["ID_FIELD"] = key
        elif key:
            table = table.drop_columns(key)
        geometry = free_name("wkb_geometry", table.column_names)
        shapes = pa.array(shapely.to_wkb(geometries(frame), flavor="iso"), pa.binary())
        schema = table.schema.append(pa.field(geometry, pa.binary()))
        pyogrio.write_arrow(
            pa.table([*table.columns, shapes], schema=schema),
            path,
            layer=info.get("layer_name", path.stem),
            driver=DRIVERS[self.format],
            geometry_name=geometry,
            geometry_type=_layer_type(frame),
            crs=crs_of(frame),
            encoding="UTF-8" if self.format == "shp" else None,
            layer_options=options,
        )

    def _copy_fields(self, path: Path) -> None:
        """GDAL does not pass on the widths and decimals of numbers, so a shapefile's table is copied as it is."""
        source = split_layer(str(self.source))[0]
        if source.suffix != ".shp" or not source.with_suffix(".dbf").exists():
            return
        path.with_suffix(".cpg").unlink(missing_ok=True)
        for suffix in (".dbf", ".cpg", ".prj"):
            if source.with_suffix(suffix).exists():
                shutil.copyfile(source.with_suffix(suffix), path.with_suffix(suffix))


def _format_of(path: Path, source: str | None) -> str:
    if path.suffix.lower() == ".zip" and source:
        driver = read_stored(source)[1]["driver"]
        return next((name for name, each in DRIVERS.items() if each == driver), "gpkg")
    return BY_SUFFIX.get(path.suffix.lower(), "gpkg")


def _fields(frame: gpd.GeoDataFrame) -> list[str]:
    return [name for name in frame.columns if name != frame.geometry.name]


def _same_values(first: pd.Series, second: pd.Series) -> bool:
    """Whether both would be the same in a GeoPackage, through which one of them may have come."""
    as_text = [storable(values.reset_index(drop=True)).astype("string") for values in (first, second)]
    return as_text[0].equals(as_text[1])


def _write_parquet(frame: gpd.GeoDataFrame, given: gpd.GeoDataFrame, unchanged: list[str], path: Path) -> None:
    columns = {name: (given[name] if name in unchanged else storable(frame[name])).array for name in _fields(frame)}
    geometry = free_name(given.geometry.name, columns)
    result = gpd.GeoDataFrame(columns | {geometry: frame.geometry.array}, geometry=geometry)
    if set(result.columns) == set(given.columns):
        result = result[given.columns]
    result.rename(columns=str).to_parquet(path, index=False)


def _table(frame: gpd.GeoDataFrame, stored: pa.Table, unchanged: list[str]) -> pa.Table:
    fields = []
    columns = []
    for name in _fields(frame):
        is_stored = name in stored.column_names
        if is_stored and name in unchanged and not pa.types.is_dictionary(stored.field(name).type):
            fields.append(stored.field(name))
            columns.append(stored[name])
            continue
        column = pa.array(storable(frame[name]), from_pandas=True)
        if not is_stored and column.type == pa.int64() and frame[name].abs().fillna(0).lt(2**31).all():
            column = column.cast(pa.int32())  # a geodatabase would store 64 bits as floats
        if is_stored and pa.types.is_dictionary(stored.field(name).type):
            warn("The field %s keeps its codes but not its domain. Assign that again, or load into your own.", name)
        fields.append(pa.field(str(name), pa.string() if pa.types.is_null(column.type) else column.type))
        columns.append(column.cast(fields[-1].type))
    return pa.table(columns, schema=pa.schema(fields))


def _layer_type(frame: gpd.GeoDataFrame) -> str:
    """Single and multi-part shapes share a layer of the multi-part type."""
    types = set(frame.geom_type.dropna())
    multi = {name if name.startswith("Multi") else f"Multi{name}" for name in types}
    if len(multi) != 1 or "GeometryCollection" in types:
        return "Unknown"
    name = types.pop() if len(types) == 1 else multi.pop()
    declared = declared_type(frame[np.asarray(frame.geom_type == name)])
    return declared or (f"{name} Z" if frame.has_z.any() else name)
