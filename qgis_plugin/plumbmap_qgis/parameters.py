"""From a command's options to Processing parameters, and from their values back to its words."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorLayer,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

KINDS = {
    "raster": (QgsProcessingParameterRasterLayer, {}),
    "vector": (QgsProcessingParameterVectorLayer, {}),
    "table": (QgsProcessingParameterVectorLayer, {"types": [QgsProcessing.TypeVector]}),
    "layer": (QgsProcessingParameterMapLayer, {}),
    "layers": (QgsProcessingParameterMultipleLayers, {"layerType": QgsProcessing.TypeMapLayer}),
    "folder": (QgsProcessingParameterFile, {"behavior": QgsProcessingParameterFile.Folder}),
    "file": (QgsProcessingParameterFile, {}),
    "files": (QgsProcessingParameterMultipleLayers, {"layerType": QgsProcessing.TypeFile}),
    "flag": (QgsProcessingParameterBoolean, {}),
    "choice": (QgsProcessingParameterEnum, {"usesStaticStrings": True}),
    "integer": (QgsProcessingParameterNumber, {}),
    "number": (QgsProcessingParameterNumber, {"type": QgsProcessingParameterNumber.Double}),
    "text": (QgsProcessingParameterString, {}),
    "lines": (QgsProcessingParameterString, {"multiLine": True}),
}
SOURCES = ("raster", "vector", "table", "layer", "layers", "folder", "file", "files")
"""Kinds whose values the command itself checks: it reads folders, tables and URLs that are no layer to QGIS."""
READERS = {
    "flag": QgsProcessingParameters.parameterAsBoolean,
    "choice": QgsProcessingParameters.parameterAsEnumString,
    "integer": QgsProcessingParameters.parameterAsInt,
    "number": QgsProcessingParameters.parameterAsDouble,
}


def definition(entry: dict[str, Any]) -> QgsProcessingParameterDefinition:
    """The parameter for an argument or an option of ``commands.json``."""
    kind, fixed = KINDS[entry["kind"]]
    how = dict(fixed, defaultValue=entry.get("default"))
    if entry["kind"] == "choice":
        how["options"] = entry["choices"]
    if "flag" in entry and entry["kind"] != "flag":
        how["optional"] = True
    if entry["kind"] == "flag":
        how["defaultValue"] = bool(entry["default"])
    parameter = kind(entry["name"], entry["title"], **how)
    parameter.setHelp(entry.get("help", ""))
    if entry.get("advanced"):
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.FlagAdvanced)
    return parameter


def is_given(value: object) -> bool:
    """Whether a parameter has a value. QGIS's own NULL equals None, but is not it."""
    return value not in (None, "", [])


def words(
    entry: dict[str, Any], parameter: QgsProcessingParameterDefinition, value: Any, context: QgsProcessingContext
) -> list[str]:
    """The command's words for a value. A default gives none, so that it cannot override saved settings."""
    kind = entry["kind"]
    if not is_given(value):
        return []
    if kind in SOURCES:
        values = [source(each, context) for each in (value if isinstance(value, list) else [value])]
    else:
        value = READERS.get(kind, QgsProcessingParameters.parameterAsString)(parameter, value, context)
        if value == parameter.defaultValue():
            return []
        if kind == "flag":
            return [entry["flag"] if value else entry["off"]]
        values = value.strip().splitlines() if kind == "lines" else [value]
    return [f"{entry['flag']}={each}" if "flag" in entry else each for each in values]


def source(value: Any, context: QgsProcessingContext) -> str:
    """What the command calls a layer, a layer's id or a path."""
    layer = value
    if not isinstance(value, QgsMapLayer):
        text = str(value)
        layer = QgsProcessingUtils.mapLayerFromString(text, context, "|" in text)
        if layer is None:
            return text
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    if not isinstance(layer, QgsVectorLayer):
        if layer.providerType() != "gdal":
            raise QgsProcessingException(f"{layer.name()} is a map service, not a file. Export it as a GeoTIFF first.")
        return layer.source()
    if layer.providerType() != "ogr" or not _is_as_in_its_file(layer, parts):
        return _exported(layer, context)
    is_table = not layer.isSpatial() and Path(parts["path"]).suffix.lower() in (".csv", ".tsv")
    return f"{parts['path']}::{parts['layerName']}" if parts.get("layerName") and not is_table else parts["path"]


def _is_as_in_its_file(layer: QgsVectorLayer, parts: dict[str, Any]) -> bool:
    is_changed = layer.isModified() or layer.subsetString() or layer.crs() != layer.dataProvider().crs()
    is_part = parts.get("geometryType") or parts.get("layerId") or parts.get("vsiSuffix")
    return Path(parts["path"]).exists() and not is_changed and not is_part


def _exported(layer: QgsVectorLayer, context: QgsProcessingContext) -> str:
    """A temporary copy of a layer as QGIS shows it: from a database or from memory, filtered, or with unsaved edits."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG" if layer.isSpatial() else "CSV"
    name = re.sub(r"\W+", "_", layer.name()).strip("_")  # which is what the results call it
    options.layerName = "layer"
    path = QgsProcessingUtils.generateTempFilename(f"{name or 'layer'}.{options.driverName.lower()}")
    error, message, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(layer, path, context.transformContext(), options)
    if error:
        raise QgsProcessingException(f"Cannot copy {layer.name()} to a file for plumbmap: {message}")
    return path
