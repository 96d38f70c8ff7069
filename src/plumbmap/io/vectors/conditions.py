"""SQL conditions on a layer's fields."""

import re
import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd

from plumbmap.errors import InputError
from plumbmap.io.vectors.fields import field_list, free_name, storable
from plumbmap.io.vectors.frames import feature_ids
from plumbmap.notices import warn

_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|"((?:[^"]|"")*)\"""")
"""Whatever SQLite reads as quoted. The group holds a name in double quotes."""


def matching(frame: gpd.GeoDataFrame, condition: str | None) -> np.ndarray:
    """Which rows meet an SQL condition such as ``kind = 'pipeline' AND length > 10``. None matches no row."""
    rows = np.zeros(len(frame), bool)
    if condition is None:
        return rows
    table = _fields_named_in(frame, condition)
    key = free_name("row_number", table.columns)
    table[key] = np.arange(len(frame))
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            table.to_sql("features", database, index=False)
            found = database.execute(f"SELECT {key} FROM features WHERE {_strict(condition)}").fetchall()
        except sqlite3.Error as error:
            hint = f" Text goes in single quotes. {field_list(frame)}" if "no such column" in str(error) else ""
            raise InputError(f"Cannot apply the condition {condition!r}: {error}.{hint}") from error
    rows[[row for (row,) in found]] = True
    if not found:
        warn("No feature meets the condition %r.", condition)
    return rows


def _strict(condition: str) -> str:
    """SQLite takes a name in double quotes for text if there is no such field. In backticks it is an error."""

    def requoted(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        return "`" + match[1].replace('""', '"').replace("`", "``") + "`"

    return _QUOTED.sub(requoted, condition)


def _fields_named_in(frame: gpd.GeoDataFrame, condition: str) -> pd.DataFrame:
    """Those fields, with the names and values that they would be written with, and ``fid``."""
    text = condition.lower().replace('""', '"')
    columns: dict[str, pd.Series] = {}
    for name, values in frame.reset_index(drop=True).items():
        if name != frame.geometry.name and str(name) and str(name).lower() in text:
            columns[free_name(str(name), columns)] = storable(values)
    if free_name("fid", columns) == "fid":
        columns["fid"] = feature_ids(frame)
    return pd.DataFrame(columns)
