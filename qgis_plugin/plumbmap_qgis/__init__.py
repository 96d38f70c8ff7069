"""plumbmap in the Processing toolbox. It runs in QGIS's Python, and so imports nothing of plumbmap."""

from __future__ import annotations

from .provider import Plugin


def classFactory(iface: object) -> Plugin:
    """QGIS calls this to load the plugin."""
    return Plugin()
