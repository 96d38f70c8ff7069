"""The geometry, CRS and index of a GeoDataFrame."""

import geopandas as gpd
import numpy as np
import pandas as pd

from plumbmap.io.vectors.fields import free_name

FEATURE_ID = "plumbmap_feature_id"
"""The key in a frame's ``attrs`` for the field that holds its file's feature ids, or else for the first of them."""


def crs_of(frame: gpd.GeoDataFrame) -> str | None:
    """As WKT. GeoPackage writes 'no CRS' as an undefined one, which is read as none."""
    return None if frame.crs is None or frame.crs.name.lower().startswith("undefined") else frame.crs.to_wkt()


def geometries(frame: gpd.GeoDataFrame) -> np.ndarray:
    """A new array of the frame's shapes."""
    return np.array(frame.geometry.array, dtype=object)


def index_as_fields(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """A named index, such as the u, v and key of a graph's edges, as the first fields. An unnamed one is left."""
    named = [level for level, name in enumerate(frame.index.names) if name is not None]
    if not named:
        return frame
    result = frame.reset_index(drop=True)
    for level in reversed(named):
        values = frame.index.get_level_values(level)
        is_field_too = values.name in frame.columns and values.equals(frame.set_index(values.name).index)
        if not is_field_too:
            result.insert(0, free_name(str(values.name), result.columns), values)
    return result


def feature_ids(frame: gpd.GeoDataFrame) -> pd.Series:
    """The ids that the layer's file gives its features; for a frame from elsewhere, row numbers from 1."""
    origin = frame.attrs.get(FEATURE_ID, 1)
    if isinstance(origin, str) and origin in frame:
        return frame[origin].reset_index(drop=True)
    first = origin if isinstance(origin, int) else 1
    return pd.Series(np.arange(len(frame)) + first)
