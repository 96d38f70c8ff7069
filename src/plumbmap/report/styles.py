"""QGIS styles: inside GeoPackages, and beside rasters."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from plumbmap.codes import DRY, EXTENTS, LIKELY, POSSIBLE, SURE
from plumbmap.products.exposure.layers import KINDS, STATES, Kind
from plumbmap.report import palette
from plumbmap.report.render import render

SYMBOL_KINDS = ("marker", "line", "fill")
"""By dimension."""
LIKELY_AFFECTED = "#f57c20"
"""Between the colours of the sure and the possible."""


def symbol(kind: str, colour: str, alpha: int = 255, width: float = 0.5, size: float = 0.7) -> dict[str, Any]:
    """``kind`` is 'line', 'fill' or 'marker'. The width of lines and the size of markers are in millimetres."""
    return {"kind": kind, "rgb": ",".join(map(str, palette.rgb(colour))), "alpha": alpha, "width": width, "size": size}


def vector_style(symbols: dict[str, dict[str, Any]], field: str | None = None) -> str:
    """One symbol for all features, or one for each value of ``field``."""
    return render("vector.qml", symbols=symbols, field=field)


def embed(path: Path, styles: dict[str, str]) -> None:
    """QGIS loads the default style of a layer from this table."""
    with closing(sqlite3.connect(path)) as database:
        columns = dict(database.execute("SELECT table_name, column_name FROM gpkg_geometry_columns"))
    rows = [
        {
            "f_table_catalog": "", "f_table_schema": "", "f_table_name": layer,
            "f_geometry_column": columns[layer],
            "styleName": layer, "styleQML": qml, "styleSLD": "", "useAsDefault": True,
            "description": "plumbmap", "owner": "", "ui": "", "update_time": pd.Timestamp.now("UTC").floor("s"),
        }
        for layer, qml in styles.items()
    ]  # fmt: skip
    try:
        pyogrio.write_dataframe(
            pd.DataFrame(rows), path, layer="layer_styles", driver="GPKG", layer_options={"FID": "id"}
        )
    except (DataSourceError, DataLayerError, FeatureError) as error:
        raise OSError(f"Cannot write {path.name}: {error}") from error


def refined_styles(dimensions: np.ndarray, status: str) -> dict[str, str]:
    """For the layers of ``refined.gpkg``, whose features have these dimensions and the field ``status``."""
    kind = _kind(dimensions)
    plain = {
        "band": symbol("fill", palette.AFTER, 60, 0),
        "stations": symbol("marker", "#ffffff", width=0),
        "original": symbol(kind, palette.BEFORE, 0, 0.3),
        "links": symbol("line", "#ffffff", width=0.15),
        "footprint": symbol("fill", palette.STATUS["outside image"], 0, 0.3),
        "traced": symbol("line", "#ffffff", width=0.3),
        "culverts": symbol("marker", palette.MISSING),
        "missing": symbol("line", palette.MISSING),
    }
    by_status = {name: symbol(kind, colour, 0) for name, colour in palette.STATUS.items()}
    return {"refined": vector_style(by_status, status)} | {name: vector_style({"": one}) for name, one in plain.items()}


def moved_styles(dimensions: np.ndarray) -> dict[str, str]:
    """For ``moved.gpkg``."""
    kind = _kind(dimensions)
    return {"moved": vector_style({"": symbol(kind, palette.STATUS["moved"], 255 if kind == "marker" else 0)})}


def _kind(dimensions: np.ndarray) -> str:
    """The kind of symbol that suits most of the features."""
    return SYMBOL_KINDS[np.bincount(dimensions[dimensions >= 0], minlength=3).argmax()]


def extent_styles() -> dict[str, str]:
    """For the three layers of ``extent.gpkg``."""
    fills = {name: symbol("fill", palette.EXTENT[lowest], alpha=210, width=0) for name, lowest in EXTENTS.items()}
    return {name: vector_style({"": fill}) for name, fill in fills.items()}


def affected_style(asset_kind: Kind, state_field: str) -> str:
    """For a layer of ``exposure.gpkg``."""
    kind = SYMBOL_KINDS[KINDS.index(asset_kind)]
    colours = {SURE: palette.AFFECTED, LIKELY: LIKELY_AFFECTED, POSSIBLE: palette.MAYBE_AFFECTED}
    width = 0.9 if kind == "line" else 0.3
    symbols = {STATES[code]: symbol(kind, colour, width=width, size=2.4) for code, colour in colours.items()}
    return vector_style(symbols, state_field)


def raster_styles(folder: Path) -> None:
    """A ``.qml`` beside each raster. A stop is a value, its colour, its opacity and its label."""
    extent = [(DRY, "#ffffff", 0, palette.EXTENT_LABELS[DRY])]
    extent += [(code, colour, 255, palette.EXTENT_LABELS[code]) for code, colour in palette.EXTENT.items()]
    probability = [
        (0, "#ffffff", 0, "0%"),
        (50, palette.EXTENT[POSSIBLE], 255, "50%"),
        (100, palette.EXTENT[SURE], 255, "100%"),
    ]
    confidence = [(50, "#7a1a00", 255, "50%"), (75, "#f2a541", 255, "75%"), (100, "#fff7d6", 0, "100%")]
    for name, stops in {"extent": extent, "probability": probability, "confidence": confidence}.items():
        style = render("raster.qml", stops=stops, classes=name == "extent")
        (folder / f"{name}.qml").write_text(style, "utf-8")
