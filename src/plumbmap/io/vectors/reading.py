"""Vector files and GeoDataFrames as one kind of frame."""

import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from plumbmap.addresses import is_address
from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.gdal import holds_rasters
from plumbmap.io.vectors.arrow import exact_type, is_recoded, read_layer
from plumbmap.io.vectors.completeness import SHAPEFILE, require_complete
from plumbmap.io.vectors.fields import free_name
from plumbmap.io.vectors.frames import FEATURE_ID, index_as_fields
from plumbmap.notices import warn

MAX_FEATURES = 5_000_000
PARQUET_SUFFIXES = (".parquet", ".geoparquet")
GEOJSON_SUFFIXES = (".geojson", ".json", ".geojsonl", ".geojsons", ".ndjson", ".jsonl")
OTHER_SUFFIXES = (".gpkg", ".shp", ".zip", ".gdb", ".fgb", ".kml", ".kmz", ".gml", ".gpx")
VECTOR_SUFFIXES = PARQUET_SUFFIXES + GEOJSON_SUFFIXES + OTHER_SUFFIXES
FORMATS = "Vectors are read from GeoPackage, Shapefile, GeoJSON, GeoParquet, FileGDB, FlatGeobuf, GML, KML and GPX."
IDS_FROM_ZERO = (SHAPEFILE, "GeoJSON", "GeoJSONSeq", "FlatGeobuf", "GPX")
"""Drivers that number features from 0. The others start at 1."""
M_IS_DROPPED = "Measured (M) geometry types are not supported"
"""pyogrio says so of any layer with M, though its Arrow path keeps the values."""


def is_vector(source: object) -> bool:
    """Whether the source is a GeoDataFrame, a GeoSeries, or a file named as vectors are."""
    if isinstance(source, str | Path):
        return split_layer(source)[0].suffix.lower() in VECTOR_SUFFIXES and not holds_rasters(source)
    return isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries)


def label_of(source: object) -> str:
    """What messages call the source."""
    return split_layer(source)[0].name if isinstance(source, str | Path) else "the layer"


def read_vectors(source: object, layer: str | None = None) -> gpd.GeoDataFrame:
    """A layer from a path, ``FILE::LAYER``, a GeoDataFrame or a GeoSeries. A named index becomes fields."""
    if isinstance(source, gpd.GeoSeries):
        return index_as_fields(gpd.GeoDataFrame(geometry=source))
    if isinstance(source, gpd.GeoDataFrame):
        if source.active_geometry_name not in source.columns:
            raise InputError("The GeoDataFrame has no active geometry column. Choose one with set_geometry.")
        return index_as_fields(source)
    if not isinstance(source, str | Path):
        raise InputError(f"Cannot use a {type(source).__name__} as vectors. Give a path or a GeoDataFrame.")
    path, named = split_layer(source)
    with reading(path):
        return _read_parquet(path) if _is_parquet(path) else _read_with_gdal(path, named or layer)


def layers_of(path: Path) -> list[str]:
    """The layers that the file offers. Of GPX's five they are those with lines, or else the waypoints."""
    with reading(path):
        if _is_parquet(path):
            return [path.stem]
        if path.suffix.lower() == ".gpx":
            drawn = [name for name in ("tracks", "routes") if _has_features(path, name)]
            return drawn or ["waypoints"]
        return _all_layers(_dataset(path))


def describe(path: Path, layer: str | None) -> tuple[str, Mapping[str, Any]]:
    """GDAL's name for a file, and its description of the layer."""
    with reading(path):
        dataset = _dataset(path)
        return dataset, pyogrio.read_info(dataset, layer=_chosen_layer(path, layer))


def read_region(path: Path, dataset: str, info: Mapping[str, Any], region: shapely.Geometry) -> gpd.GeoDataFrame:
    """The features of a described layer that lie in a region, with their ids as the index."""
    with reading(path):
        frame = read_layer(dataset, info, ids_as_index=True, region=region).rename_axis(None).sort_index()
    _require_few_enough(path, len(frame))
    _mention_assumed_encoding(frame, path, info)
    if (key := info["fid_column"]) not in ("", "fid", *info["fields"]):
        frame.insert(0, key, frame.index)
    return frame


def read_stored(source: str | Path) -> tuple[pa.Table, Mapping[str, Any]]:
    """A layer's fields with the types, widths and aliases that GDAL finds; and GDAL's description of the layer."""
    path, layer = split_layer(source)
    dataset, info = describe(path, layer)
    with reading(path):
        encoding = None if is_recoded(info) else info["encoding"]
        _, table = pyogrio.read_arrow(dataset, layer=info["layer_name"], encoding=encoding, read_geometry=False)
        return table, info


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """The libraries' errors become an InputError, and their warnings ours."""
    if is_address(path):
        raise InputError(f"{path.name} is at an address, and vectors are read only from disk. Download it first.")
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
    except InputError:
        raise
    except (DataSourceError, DataLayerError, pa.ArrowException, zipfile.BadZipFile, ValueError, OSError) as error:
        cause = str(error).split(";")[0].rstrip(".")
        raise InputError(f"Cannot read {path} as vectors: {cause}. Check that it is whole. {FORMATS}") from error
    messages = [str(warning.message) for warning in caught if warning.category in (UserWarning, RuntimeWarning)]
    for message in dict.fromkeys(messages):
        if not message.startswith(M_IS_DROPPED):
            warn("%s: %s", path.name, message)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def _has_features(path: Path, layer: str) -> bool:
    return pyogrio.read_info(path, layer=layer, force_feature_count=True)["features"] > 0


def _all_layers(dataset: str) -> list[str]:
    return [name for name, kind in pyogrio.list_layers(dataset) if kind is not None]


def _dataset(path: Path) -> str:
    """GDAL's name for the file. Zipped shapefiles often sit in a folder inside the archive, where it does not look."""
    if path.suffix.lower() != ".zip":
        return str(path)
    inside = pyogrio.vsi_listtree(f"/vsizip/{path.resolve()}")
    folders = {name.rpartition("/")[0] for name in inside if name.lower().endswith((".shp", ".gdbtable"))}
    folders = {folder for folder in folders if "__MACOSX" not in folder}
    return folders.pop() if len(folders) == 1 else str(path)


def _require_few_enough(path: Path, count: int) -> None:
    if count > MAX_FEATURES:
        raise InputError(f"{path.name} has {count:,} features; the limit is {MAX_FEATURES:,}.")


def _read_parquet(path: Path) -> gpd.GeoDataFrame:
    """The GDAL in pyogrio's wheels has no Parquet driver."""
    _require_few_enough(path, sum(part.count_rows() for part in pyarrow.parquet.ParquetDataset(path).fragments))
    return parquet_frame(path)


def parquet_frame(file: Path | BinaryIO) -> gpd.GeoDataFrame:
    """All of a GeoParquet file, with exact types."""
    frame = gpd.read_parquet(file, to_pandas_kwargs={"types_mapper": exact_type})
    return index_as_fields(frame).reset_index(drop=True)


def _chosen_layer(path: Path, layer: str | None) -> str:
    layers = layers_of(path)
    if not layers:
        raise InputError(f"{path.name} has no layer with geometries. {FORMATS}")
    if layer is None and len(layers) == 1:
        return layers[0]
    if layer is None or (layer not in layers and layer not in _all_layers(_dataset(path))):
        raise InputError(f"{path.name} has the layers {', '.join(layers)}. Name one as FILE::LAYER.")
    return layer


def _read_with_gdal(path: Path, layer: str | None) -> gpd.GeoDataFrame:
    dataset, info = describe(path, layer)
    _require_few_enough(path, info["features"])
    key = info["fid_column"] or ("id" if info["driver"] == "GeoJSON" else "")
    has_ids = bool(key) and key not in info["fields"]
    frame = read_layer(dataset, info, has_ids)
    ids = require_complete(path, dataset, info, len(frame))
    if info["driver"] == SHAPEFILE and ids is not None:
        frame.index = ids
        key = free_name("fid", frame.columns)
        has_ids = True
    _mention_assumed_encoding(frame, path, info)
    lacking = frame.geometry.isna().sum()
    if lacking and info["driver"].startswith("GeoJSON"):
        # GDAL reads a geometry that breaks the format as none, and says nothing.
        warn("%s: %d features have no readable geometry. Coordinates must be numbers, not text.", path.name, lacking)
    first_id = 0 if info["driver"] in IDS_FROM_ZERO else 1
    are_row_numbers = key in ("fid", "id") and np.array_equal(frame.index, np.arange(len(frame)) + first_id)
    if has_ids and not are_row_numbers:
        frame.insert(0, key, frame.index)
    frame = frame.reset_index(drop=True)
    frame.attrs[FEATURE_ID] = key if key in frame else first_id
    return frame


def _mention_assumed_encoding(frame: gpd.GeoDataFrame, path: Path, info: Mapping[str, Any]) -> None:
    if is_recoded(info):
        return
    text = (value for name in frame for value in (name, *frame[name]) if isinstance(value, str))
    example = next((value for value in text if not value.isascii()), None)
    if example:
        warn(
            "%s names no encoding, so it is read as %s. If %r looks wrong, write the right one, such as UTF-8, in %s.",
            path.name,
            info["encoding"],
            example,
            f"{info['layer_name']}.cpg",
        )
