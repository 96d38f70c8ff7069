"""A layer through GDAL's Arrow stream, with exact types, codes, M values and curves."""

import warnings
from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely

from plumbmap.io.vectors.completeness import SHAPEFILE
from plumbmap.io.vectors.fields import free_name


def read_layer(
    dataset: str, info: Mapping[str, Any], ids_as_index: bool, region: shapely.Geometry | None = None
) -> gpd.GeoDataFrame:
    """The layer that ``info`` describes, or its features in a region, with codes in place of their descriptions."""
    frame = _through_arrow(dataset, info, ids_as_index, region)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype):
            frame[name] = _codes(frame[name])
    return frame


def _through_arrow(
    dataset: str, info: Mapping[str, Any], ids_as_index: bool, region: shapely.Geometry | None
) -> gpd.GeoDataFrame:
    """Arrow alone keeps M values, and 64-bit integers beside nulls."""
    options = {
        "layer": info["layer_name"],
        # For a shapefile with no code page, Arrow must be told the encoding that pyogrio's plain path assumes.
        "encoding": None if is_recoded(info) else info["encoding"],
        "fid_as_index": ids_as_index,
        "mask": region,
        "use_arrow": True,
        "arrow_to_pandas_kwargs": {"types_mapper": _codes_or_exact_type},
    }
    try:
        if "geometry" not in info["fields"]:
            return pyogrio.read_dataframe(dataset, on_invalid="fix", **options)
    except NotImplementedError:
        pass  # Shapely has no curves
    fields = pyogrio.read_dataframe(dataset, read_geometry=False, **options | {"mask": None})
    ids, shapes = _straightened(dataset, info["layer_name"], region)
    if region is not None:  # which GDAL cannot apply without reading the shapes
        fields = fields.loc[ids]
    name = free_name("geometry", fields.columns)
    return gpd.GeoDataFrame(fields.assign(**{name: shapes}), geometry=name, crs=info["crs"])


def _straightened(dataset: str, layer: str, region: shapely.Geometry | None) -> tuple[np.ndarray, np.ndarray]:
    """Ids and geometries alone. Curves come from the plain path, in which GDAL turns them into segments but drops M."""
    _, table = pyogrio.read_arrow(dataset, layer=layer, columns=[], mask=region)
    _, ids, linear, _ = pyogrio.raw.read(dataset, layer=layer, columns=[], mask=region, return_fids=True)
    shapes = shapely.from_wkb(linear, on_invalid="fix")
    for row, stored in enumerate(table.column(0).to_pylist()):
        if stored != linear[row]:
            try:
                shapes[row] = shapely.from_wkb(stored, on_invalid="fix")
            except NotImplementedError:
                if _has_measures(stored):
                    warnings.warn("Curves become segments, which lose their M values.", stacklevel=1)
    return ids, shapes


def _has_measures(wkb: bytes) -> bool:
    """ISO adds 2000 to a type's number for M, and 3000 for Z and M."""
    return int.from_bytes(wkb[1:5], "little" if wkb[0] else "big") > 2000


def is_recoded(info: Mapping[str, Any]) -> bool:
    """Whether GDAL gives the text as UTF-8, which it does for all but a shapefile that names no encoding."""
    return info["driver"] != SHAPEFILE or info["encoding"] == "UTF-8"


def exact_type(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    """NumPy would turn integers and booleans that have nulls into floats and objects."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("uint", "UInt").replace("int", "Int"))
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def _codes_or_exact_type(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    return pd.ArrowDtype(kind) if pa.types.is_dictionary(kind) else exact_type(kind)


def _codes(values: pd.Series) -> pd.api.extensions.ExtensionArray:
    """GDAL gives a field with a coded-value domain as a dictionary of descriptions, whose indices are the codes."""
    chunks = values.array.__arrow_array__().chunks
    codes = pa.chunked_array([chunk.indices for chunk in chunks], values.dtype.pyarrow_dtype.index_type)
    return codes.to_pandas(types_mapper=exact_type).array
