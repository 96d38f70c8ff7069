"""Finding fields, naming new ones, and reading their values."""

import json
import re
from collections.abc import Hashable, Iterable

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa

from plumbmap.errors import InputError

FOOT = 0.3048
METRES_IN = {
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["ft", "foot", "feet", "'", "′", "’"], FOOT),
    **dict.fromkeys(["in", "inch", "inches", '"', "''", "″", "”"], FOOT / 12),
    **dict.fromkeys(["yd", "yard", "yards"], 3 * FOOT),
    "cm": 0.01,
    "km": 1000.0,
}
LONGEST_M = 100_000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_UNIT = "|".join(sorted(METRES_IN, key=len, reverse=True))
_LENGTH = re.compile(rf"\+?({_NUMBER})\s*(?:({_UNIT})\.?(?:[\s-]*({_NUMBER})\s*({_UNIT})\.?)?)?")
"""A number, perhaps with a unit, and then perhaps a second with its own, as in 12'6"."""

STORED_AS_THEY_ARE = ("string", "bytes", "boolean", "floating", "mixed-integer-float", "date", "datetime", "datetime64")
"""What `pandas.api.types.infer_dtype` calls the values that a GeoPackage has a type for, besides integers."""


def free_name(wanted: str, taken: Iterable[Hashable]) -> str:
    """``wanted``, with a number added if it is taken. Databases ignore letter case."""
    lowered = {str(name).lower() for name in taken}
    names = (wanted, *(f"{wanted}_{i}" for i in range(2, len(lowered) + 2)))
    return next(name for name in names if name.lower() not in lowered)


def field(frame: gpd.GeoDataFrame, name: str) -> pd.Series:
    """The field of that name, in that letter case if there is one and else in any."""
    names = [str(column) for column in frame.columns]
    lowered = [column.lower() for column in names]
    if name.lower() not in lowered:
        raise InputError(f"There is no field {name!r}. {field_list(frame)}")
    return frame.iloc[:, names.index(name) if name in names else lowered.index(name.lower())]


def field_list(frame: gpd.GeoDataFrame) -> str:
    """A sentence that names the fields, for messages."""
    names = [str(column) for column in frame.columns if column != frame.geometry.name]
    return f"The fields are: {', '.join(names) or 'none'}."


def lengths(values: pd.Series) -> np.ndarray:
    """A field's values in metres, NaN where it is empty.

    Text may have a decimal comma and a unit: '3,5 m', '12 ft'. Bare numbers are metres, or feet in a field whose name
    ends in that unit, such as width_ft. A list, as merged ways have, gives its mean.
    """
    in_feet = re.search(r"(?i:[\W_](ft|feet))\W?$|[a-z](Ft|FT|Feet)$", str(values.name))
    items = values.astype(object).reset_index(drop=True).explode()
    text = items.astype("string").str.strip().replace("", pd.NA).dropna()
    metres = {item: _metres(item, FOOT if in_feet else 1.0) for item in text.unique()}
    for item, length in metres.items():
        if not length <= LONGEST_M:
            raise InputError(
                f"The field {values.name} holds {item!r}, which is no width. Write 3.5, '3.5 m' or '12 ft'."
            )
    return text.map(metres).astype(float).groupby(level=0).mean().reindex(range(len(values))).to_numpy()


def _metres(text: str, default_unit: float) -> float:
    """NaN if the text is no length. A comma before three digits could part thousands, so it is not read."""
    match = _LENGTH.fullmatch(re.sub(r",(\d\d?)(?!\d)", r".\1", text.lower()))
    if match is None:
        return np.nan
    number, unit, second_number, second_unit = match.groups()
    metres = float(number) * METRES_IN.get(unit, default_unit)
    return metres + float(second_number) * METRES_IN[second_unit] if second_number else metres


def storable(values: pd.Series) -> pd.Series:
    """The values in a type that a GeoPackage has. Lists and objects become JSON text, and all else plain text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_nested(values.dtype.pyarrow_dtype):
        values = pd.Series(pa.array(values).to_pylist(), values.index, object)
    kind = pd.api.types.infer_dtype(values)
    if kind in ("integer", "integer-na"):
        present = values.dropna()
        if present.empty or (int(present.min()) >= -(2**63) and int(present.max()) < 2**63):
            return values.astype("Int64") if values.dtype in (object, "uint64", "UInt64") else values
    if kind in STORED_AS_THEY_ARE:
        return values.astype("float32") if values.dtype == "float16" else values
    return values.astype(object).map(_as_text, na_action="ignore").astype("string")


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple | dict | set | frozenset | np.ndarray | bool):
        return json.dumps(value, default=_for_json, ensure_ascii=False)
    return str(value)


def _for_json(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
