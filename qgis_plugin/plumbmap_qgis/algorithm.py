"""A command as a Processing algorithm."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFolderDestination,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsWkbTypes,
)

from . import parameters as kinds
from . import running

OUTPUT = "OUTPUT"
REPORT = "REPORT"
EXPOSURE = "EXPOSURE"
CORRECTED = [("refined.gpkg", "band"), ("refined.gpkg", "original"), ("refined.gpkg", "refined")]
LAYERS = {
    "refine": CORRECTED,
    "review": CORRECTED,
    "apply": [("moved.gpkg", "moved")],
    "flood": [("confidence.tif", "confidence"), ("extent.tif", "extent")],
}
"""The files and layers to load. Their styles are inside them, or beside them."""


class Algorithm(QgsProcessingAlgorithm):
    """``command`` is an entry of ``commands.json``."""

    def __init__(self, command: dict[str, Any]) -> None:
        super().__init__()
        self.command = command
        self.results: dict[str, str] = {}

    def createInstance(self) -> Algorithm:
        return Algorithm(self.command)

    def name(self) -> str:
        return self.command["name"]

    def displayName(self) -> str:
        return f"{self.name().capitalize()}: {self.shortDescription()[0].lower()}{self.shortDescription()[1:-1]}"

    def shortDescription(self) -> str:
        return self.command["help"].splitlines()[0]

    def shortHelpString(self) -> str:
        options = [f"<b>{each['title']}</b>: {html.escape(each['help'])}" for each in self.command["options"]]
        return "\n".join([html.escape(self.shortDescription()), *options])

    def initAlgorithm(self, config: object = None) -> None:
        for entry in self.command["arguments"] + self.command["options"]:
            self.addParameter(kinds.definition(entry))
        self.addParameter(QgsProcessingParameterFolderDestination(OUTPUT, "Output folder"))
        for file, layer in LAYERS[self.name()]:
            kind = QgsProcessingOutputRasterLayer if file.endswith(".tif") else QgsProcessingOutputVectorLayer
            self.addOutput(kind(layer.upper(), layer))
        if self.name() == "flood":
            self.addOutput(QgsProcessingOutputFile(EXPOSURE, "Exposure of the assets"))
        if self.name() != "apply":
            self.addOutput(QgsProcessingOutputHtml(REPORT, "Report"))

    def checkParameterValues(self, parameters: dict[str, Any], context: QgsProcessingContext) -> tuple[bool, str]:
        try:
            running.program()
        except QgsProcessingException as error:
            return False, str(error)
        for entry in self.command["arguments"]:
            if not kinds.is_given(parameters.get(entry["name"])):
                return False, f"Choose a value for: {entry['title']}."
        for entry in self.command["options"]:
            value = parameters.get(entry["name"])
            is_checked_here = entry["kind"] not in kinds.SOURCES and kinds.is_given(value)
            if is_checked_here and not self.parameterDefinition(entry["name"]).checkValueIsAcceptable(value, context):
                return False, f"{entry['title']} cannot be {value!r}. {entry['help']}"
        return True, ""

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """Layers are read here, as this alone runs in the thread that owns them."""

        def words(entries: list[dict[str, Any]]) -> list[str]:
            found = [
                kinds.words(entry, self.parameterDefinition(entry["name"]), parameters.get(entry["name"]), context)
                for entry in entries
            ]
            return [word for each in found for word in each]

        self.folder = Path(self.parameterAsFileOutput(parameters, OUTPUT, context))
        options = words(self.command["options"])
        self.words = [self.name(), f"--out={self.folder}", *options, "--", *words(self.command["arguments"])]
        return True

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, str]:
        running.run(self.words, feedback)
        self.results = {OUTPUT: str(self.folder)}
        for file, layer in LAYERS[self.name()]:
            path = self.folder / file
            if path.exists():
                self.results[layer.upper()] = str(path) if file.endswith(".tif") else f"{path}|layername={layer}"
        if (self.folder / "report.html").exists():
            self.results[REPORT] = str(self.folder / "report.html")
        if (self.folder / "exposure.csv").exists():
            self.results[EXPOSURE] = str(self.folder / "exposure.csv")
        return self.results

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> dict[str, str]:
        """The layers are opened here, as Processing would open them without their styles."""
        for file, name in LAYERS[self.name()]:
            if name.upper() in self.results:
                kind = QgsRasterLayer if file.endswith(".tif") else QgsVectorLayer
                _load(kind(self.results[name.upper()], name), name.upper(), context)
        affected = self.folder / "exposure.gpkg"
        if EXPOSURE in self.results and affected.exists():
            for part in QgsProviderRegistry.instance().querySublayers(str(affected)):
                if part.wkbType() != QgsWkbTypes.NoGeometry:
                    _load(QgsVectorLayer(part.uri(), f"affected {part.name()}"), EXPOSURE, context)
        return self.results


def _load(layer: QgsMapLayer, output: str, context: QgsProcessingContext) -> None:
    context.temporaryLayerStore().addMapLayer(layer)
    details = QgsProcessingContext.LayerDetails(layer.name(), context.project(), output)
    details.forceName = True
    context.addLayerToLoadOnCompletion(layer.id(), details)
