"""Layers with a row for every station, vertex or band, kept as tables of WKB.

A Shapely point takes ten times the memory of its WKB, and a county has millions of them.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from plumbmap.errors import InputError
from plumbmap.geometry.shapes import runs

KINDS = {"stations": "Point", "links": "LineString", "band": None}
"""The layers that are packed, and the type that each declares where that is fixed."""
SHAPE = "geometry"
ROWS_AT_ONCE = 20_000
POLYGON_TYPES = {b"\x03": "Polygon", b"\x06": "MultiPolygon"}
"""By the second byte of little-endian WKB."""


def packed(parts: Iterable[np.ndarray], **columns: Any) -> pd.DataFrame:
    """A table of these fields and of shapes that come in parts, so that few exist at a time."""
    # NumPy's allocator, unlike Arrow's own, can use memory that earlier steps have freed.
    pool = pa.system_memory_pool()
    chunks = [pa.array(shapely.to_wkb(part, byte_order=1), pa.binary(), memory_pool=pool) for part in parts]
    shapes = pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks, pa.binary()))
    return pd.DataFrame(columns | {SHAPE: shapes}, copy=False)


def in_parts(make: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> Iterator[np.ndarray]:
    """The shapes that ``make`` gives for each run of ``values``."""
    return (make(values[run]) for run in runs(len(values), ROWS_AT_ONCE))


def unpacked(table: pd.DataFrame) -> np.ndarray:
    """A table's shapes."""
    return shapely.from_wkb(pa.array(table[SHAPE]).to_numpy(zero_copy_only=False))


def unpacked_rows(table: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """The shapes of some rows. To pick them by number, Arrow would first copy the whole table."""
    distinct, place = np.unique(rows, return_inverse=True)
    shapes = pa.array(table[SHAPE]).filter(np.isin(np.arange(len(table)), distinct))
    return shapely.from_wkb(shapes.to_numpy(zero_copy_only=False))[place]


def coordinates(table: pd.DataFrame, placed: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
    """The (x, y) of all vertices of a table's shapes, or what ``placed`` makes of them."""
    parts = (shapely.get_coordinates(unpacked(table[run])) for run in runs(len(table), ROWS_AT_ONCE))
    return np.concatenate([placed(xy) for xy in parts])


def with_shapes(table: pd.DataFrame, chosen: np.ndarray, shapes: np.ndarray) -> pd.DataFrame:
    """The table with new ``shapes`` in the rows of the mask ``chosen``."""
    new = pa.array(shapely.to_wkb(shapes, byte_order=1), pa.binary())
    old = pa.chunked_array(pa.array(table[SHAPE])).combine_chunks()
    return table.assign(**{SHAPE: pd.arrays.ArrowExtensionArray(pc.replace_with_mask(old, pa.array(chosen), new))})


def read_packed(path: Path, layer: str) -> pd.DataFrame:
    """A layer of a GeoPackage."""
    try:
        about, table = pyogrio.read_arrow(path, layer=layer)
    except (DataSourceError, DataLayerError, pa.ArrowException) as error:
        raise InputError(f"Cannot read the layer {layer} of {path}: {error}") from error
    shapes = pd.arrays.ArrowExtensionArray(table[about["geometry_name"]].cast(pa.binary()))
    return table.drop_columns(about["geometry_name"]).to_pandas().assign(**{SHAPE: shapes})


def write_packed(table: pd.DataFrame, path: Path, layer: str, crs: str | None) -> None:
    """Add a layer to a GeoPackage that exists."""
    arrow = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            pyogrio.write_arrow(
                arrow.to_reader(ROWS_AT_ONCE), path, layer, "GPKG", SHAPE, KINDS[layer] or _kind(arrow[SHAPE]), crs
            )
        except (DataSourceError, DataLayerError) as error:
            raise OSError(f"Cannot write {path.name}: {error}") from error


def _kind(shapes: pa.ChunkedArray) -> str:
    codes = pc.unique(pc.binary_slice(shapes, 1, 2)).drop_null().to_pylist()
    return POLYGON_TYPES.get(codes[0], "Unknown") if len(codes) == 1 else "Unknown"
