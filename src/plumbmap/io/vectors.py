"""Vector files in and out, with every field's name, type and value kept."""

from __future__ import annotations

import json
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.notices import warn

MAX_FEATURES = 5_000_000
VECTOR_SUFFIXES = (".gpkg", ".shp", ".zip", ".geojson", ".json", ".geojsonl", ".gdb", ".fgb", ".kml", ".kmz", ".gml")


def is_vector(source: Any) -> bool:
    if isinstance(source, str | Path):
        return split_layer(source)[0].suffix.lower() in VECTOR_SUFFIXES
    return isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries)


def label_of(source: Any) -> str:
    return split_layer(source)[0].name if isinstance(source, str | Path) else "the layer"


def crs_of(frame: gpd.GeoDataFrame) -> str | None:
    """As WKT. GeoPackage writes 'no CRS' as an undefined one, which is read as none."""
    return None if frame.crs is None or frame.crs.name.lower().startswith("undefined") else frame.crs.to_wkt()


def read_vectors(source: Any, layer: str | None = None) -> gpd.GeoDataFrame:
    if isinstance(source, gpd.GeoSeries):
        return gpd.GeoDataFrame(geometry=source)
    if isinstance(source, gpd.GeoDataFrame):
        return source
    if not isinstance(source, str | Path):
        raise InputError(f"Cannot use a {type(source).__name__} as vectors. Give a path or a GeoDataFrame.")
    path, named = split_layer(source)
    with _reading(path), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frame = _read(path, named or layer)
    for message in dict.fromkeys(str(w.message) for w in caught if w.category in (UserWarning, RuntimeWarning)):
        warn("%s: %s", path.name, message)
    return frame


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        yield
    except (DataSourceError, DataLayerError, FeatureError, pa.ArrowException, UnicodeDecodeError, OSError) as error:
        raise InputError(f"Cannot read {path} as vectors: {str(error).split(';')[0]}") from error


def layers_of(path: Path) -> list[str]:
    with _reading(path):
        return [name for name, kind in pyogrio.list_layers(_gdal_path(path)) if kind is not None]


def _gdal_path(path: Path) -> str:
    """Zipped shapefiles often sit in a folder inside the archive, where GDAL does not look."""
    if path.suffix.lower() != ".zip":
        return str(path)
    inside = pyogrio.vsi_listtree(f"/vsizip/{path.resolve()}")
    folders = {name.rpartition("/")[0] for name in inside if name.lower().endswith((".shp", ".gdbtable"))}
    folders = {folder for folder in folders if "__MACOSX" not in folder}
    return folders.pop() if len(folders) == 1 else str(path)


def _read(path: Path, layer: str | None) -> gpd.GeoDataFrame:
    layers = layers_of(path)
    if not layers:
        raise InputError(f"{path.name} has no layer with geometries.")
    if layer not in layers and (layer or len(layers) > 1):
        raise InputError(f"{path.name} has the layers {', '.join(layers)}. Name one with --layer or as FILE::LAYER.")
    name, layer = _gdal_path(path), layer or layers[0]
    info = pyogrio.read_info(name, layer=layer)
    if info["features"] > MAX_FEATURES:
        raise InputError(f"{path.name} has {info['features']:,} features; the limit is {MAX_FEATURES:,}.")
    key = info["fid_column"] or ("id" if info["driver"] == "GeoJSON" else "")
    key = "" if key in info["fields"] else key
    frame = pyogrio.read_dataframe(
        name, layer=layer, fid_as_index=bool(key), on_invalid="fix", use_arrow=True,
        arrow_to_pandas_kwargs={"types_mapper": _exact_type},
    )  # fmt: skip
    row_numbers = np.arange(len(frame)) + (key == "fid")
    if key and (key not in ("fid", "id") or not np.array_equal(frame.index, row_numbers)):
        frame.insert(0, key, frame.index)
    return frame.reset_index(drop=True)


def _exact_type(kind: pa.DataType) -> Any:
    """NumPy would turn integers and booleans that have nulls into floats and objects."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("uint", "UInt").replace("int", "Int"))
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def free_name(wanted: str, taken: Iterable[Any]) -> str:
    """``wanted``, with a number added if it is taken. Databases ignore letter case."""
    lowered = {str(name).lower() for name in taken}
    names = (wanted, *(f"{wanted}_{i}" for i in range(2, len(lowered) + 2)))
    return next(name for name in names if name.lower() not in lowered)


def write_layer(
    frame: gpd.GeoDataFrame, path: Path, layer: str, *, append: bool = False, kind: str | None = None
) -> None:
    """Add a layer to a GeoPackage. Its key and geometry columns take names that no field has."""
    names: list[str] = []
    for column in frame.columns:
        names.append(free_name(str(column), names))
        if names[-1] != str(column):
            warn("The field %s is written as %s, since a GeoPackage ignores letter case.", column, names[-1])
    frame = frame.set_axis(names, axis=1)
    frame = frame.assign(**{name: _storable(frame[name]) for name in names if frame[name].dtype == object})
    options = {"FID": free_name("fid", names), "GEOMETRY_NAME": free_name("geom", names)}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_dataframe(
                frame, path, layer=layer, driver="GPKG", append=append, geometry_type=kind, promote_to_multi=False,
                use_arrow=len(frame) > 0, layer_options=options, dataset_options={"VERSION": "1.3"},
            )  # fmt: skip
    except (DataSourceError, DataLayerError, FeatureError) as error:
        raise OSError(f"Cannot write {path.name}: {error}") from error


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _storable(values: pd.Series) -> pd.Series:
    """A GeoPackage has no type for lists, objects, mixed values or nothing at all, so those become (JSON) text."""
    if pd.api.types.infer_dtype(values) not in ("mixed", "mixed-integer", "empty", "unknown-array"):
        return values

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, default=_listed)

    return values.map(text, na_action="ignore").astype("string")


def field(frame: gpd.GeoDataFrame, name: str) -> pd.Series:
    found = [name] if name in frame else [column for column in frame.columns if str(column).lower() == name.lower()]
    if not found:
        fields = ", ".join(str(column) for column in frame.columns if column != frame.geometry.name) or "none"
        raise InputError(f"There is no field {name!r}. The fields are: {fields}.")
    return frame[found[0]]


def matching(frame: gpd.GeoDataFrame, condition: str | None) -> np.ndarray:
    """Which rows meet an SQL condition such as ``kind = 'pipeline' AND length > 10``. None matches no row."""
    rows = np.zeros(len(frame), bool)
    if condition is None:
        return rows
    used = [c for c in frame.columns if c != frame.geometry.name and str(c).lower() in condition.lower()]
    key = free_name("row_number", used)
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            pd.DataFrame(frame[used]).assign(**{key: range(len(frame))}).to_sql("features", database, index=False)
            rows[[row for (row,) in database.execute(f"SELECT {key} FROM features WHERE {condition}")]] = True
        except sqlite3.Error as error:
            raise InputError(f"Cannot apply the condition {condition!r}: {error}.") from error
    if not rows.any():
        warn("No feature meets the condition %r.", condition)
    return rows


def geometries(frame: gpd.GeoDataFrame) -> np.ndarray:
    return np.array(frame.geometry.array, dtype=object)
