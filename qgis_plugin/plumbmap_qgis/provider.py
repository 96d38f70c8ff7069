"""The plugin, and its Processing provider."""

from __future__ import annotations

import json
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithm import Algorithm
from .running import SETTING

NAME = "plumbmap"


class Provider(QgsProcessingProvider):
    """An algorithm for each command in ``commands.json``, which the build writes."""

    def id(self) -> str:
        return NAME

    def name(self) -> str:
        return NAME

    def load(self) -> bool:
        ProcessingConfig.settingIcons[NAME] = self.icon()
        meaning = "The plumbmap command (empty: look on the PATH)"
        ProcessingConfig.addSetting(Setting(NAME, SETTING, meaning, "", valuetype=Setting.FILE))
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        for command in json.loads(Path(__file__).with_name("commands.json").read_text("utf-8")):
            self.addAlgorithm(Algorithm(command))


class Plugin:
    """QGIS calls `initGui`, or `initProcessing` alone when it has no window."""

    def __init__(self) -> None:
        self.provider: Provider | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None
