"""QGIS styles: inside GeoPackages, and beside rasters."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from plumbmap.report import palette
from plumbmap.report.render import render


def symbol(kind: str, colour: str, alpha: int = 255, width: float = 0.5) -> dict[str, Any]:
    """``kind`` is 'line', 'fill' or 'marker'."""
    return {"kind": kind, "rgb": ",".join(map(str, palette.rgb(colour))), "alpha": alpha, "width": width}


def vector_style(symbols: dict[str, dict[str, Any]], field: str | None = None) -> str:
    """One symbol for all features, or one for each value of ``field``."""
    return render("vector.qml", symbols=symbols, field=field)


def embed(path: Path, styles: dict[str, str]) -> None:
    """QGIS loads the default style of a layer from this table."""
    rows = [
        {
            "f_table_catalog": "", "f_table_schema": "", "f_table_name": layer,
            "f_geometry_column": pyogrio.read_info(path, layer=layer)["geometry_name"],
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


def raster_styles(folder: Path) -> None:
    extent = [
        (code, palette.EXTENT.get(code, "#ffffff"), 255 * bool(code), text)
        for code, text in palette.EXTENT_LABELS.items()
    ]
    ramps = {
        "extent": extent,
        "probability": [
            (0, "#ffffff", 0, "0%"),
            (50, palette.EXTENT[1], 255, "50%"),
            (100, palette.EXTENT[3], 255, "100%"),
        ],
        "confidence": [(50, "#7a1a00", 255, "50%"), (75, "#f2a541", 255, "75%"), (100, "#fff7d6", 0, "100%")],
    }
    for name, stops in ramps.items():
        (folder / f"{name}.qml").write_text(render("raster.qml", stops=stops, classes=name == "extent"), "utf-8")
