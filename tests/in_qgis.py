"""Runs in QGIS's own Python: installs the plugin's zip, runs its algorithms, and saves what it saw as JSON."""

import json
import sys
import zipfile
from pathlib import Path

import qgis.utils
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

archive, command, image, labels, radar, run = sys.argv[1:]
zipfile.ZipFile(archive).extractall("plugins")
application = QgsApplication([], False, "profile")
application.initQgis()
sys.path += [str(Path(application.pkgDataPath(), "python", "plugins")), "plugins"]

import processing  # noqa: E402
from processing.core.Processing import Processing  # noqa: E402
from processing.core.ProcessingConfig import ProcessingConfig  # noqa: E402


class Feedback(QgsProcessingFeedback):
    def __init__(self, cancel_at=None):
        super().__init__()
        self.cancel_at = cancel_at
        self.seen = {"log": [], "progress": []}

    def pushInfo(self, text):
        self.seen["log"].append(text)
        if self.cancel_at and self.cancel_at in text:
            self.cancel()

    pushCommandInfo = pushInfo

    def reportError(self, text, fatalError=False):
        self.seen["log"].append(text)

    def setProgressText(self, text):
        self.progressChanged.connect(self.seen["progress"].append)


def attempt(name, out, cancel_at=None, **parameters):
    feedback = Feedback(cancel_at)
    before = set(project.mapLayers())
    try:
        parameters["OUTPUT"] = str(Path(out).resolve())
        feedback.seen["results"] = processing.runAndLoadResults(f"plumbmap:{name}", parameters, feedback)
    except QgsProcessingException as error:
        feedback.seen["log"].append(str(error))
    loaded = [layer for key, layer in project.mapLayers().items() if key not in before]
    seen[out] = feedback.seen | {"layers": {layer.name(): layer.renderer().type() for layer in loaded}}


Processing.initialize()
qgis.utils.plugin_paths = ["plugins"]
qgis.utils.updateAvailablePlugins()
assert qgis.utils.loadPlugin("plumbmap_qgis") and qgis.utils.startProcessingPlugin("plumbmap_qgis")
project = QgsProject.instance()
algorithms = application.processingRegistry().providerById("plumbmap").algorithms()
seen = {"parameters": {each.name(): [one.name() for one in each.parameterDefinitions()] for each in algorithms}}

ProcessingConfig.setSettingValue("PLUMBMAP_COMMAND", "")
attempt("apply", "missing", RUN=run, INPUT=labels)
ProcessingConfig.setSettingValue("PLUMBMAP_COMMAND", command)

streets = project.addMapLayer(QgsVectorLayer(f"{labels}|layername=streets", "streets"))
brief = {"IMAGE": QgsRasterLayer(image), "LABELS": streets.id(), "MAX_SHIFT": 9.5, "ROUNDS": 1, "FEATURE": "other"}
attempt("refine", "refine", STEPS=2, SHAPE="auto", ESTIMATE_WIDTHS=False, **brief)
attempt("refine", "cancelled", cancel_at="stations", STEPS=100_000, **brief)

edited = QgsVectorLayer(f"{run}/refined.gpkg|layername=refined")
edited.startEditing()
edited.translateFeature(2, 3, 0)
attempt("review", "review", RUN=run, DECISIONS=edited)
edited.rollBack()
Path("wrong.csv").write_text("feature,decision\n99,reject\n")
attempt("review", "wrong", RUN=run, DECISIONS="wrong.csv")

streets.setSubsetString("fid <= 2")
attempt("apply", "apply", RUN=run, INPUT=streets, FORMAT="geojson")
homes = QgsVectorLayer("Point?crs=EPSG:32617", "my homes", "memory")
home = QgsFeature()
home.setGeometry(QgsGeometry.fromWkt("POINT (540100 3949900)"))
homes.dataProvider().addFeature(home)
assets = [project.addMapLayer(homes).id(), streets.id()]
attempt("flood", "flood", IMAGE=radar, TITLE="-Đà Nẵng", ASSETS=assets, AREA="-81,35,-80,36")

qgis.utils.unloadPlugin("plumbmap_qgis")
seen["unloaded"] = application.processingRegistry().providerById("plumbmap") is None
Path("seen.json").write_text(json.dumps(seen))
project.clear()
