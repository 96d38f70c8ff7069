"""One pass over a scene's tiles for all that the printed maps need."""

import numpy as np

from plumbmap.io.tile_store import TileStore
from plumbmap.products import areas
from plumbmap.products.overview import Overview
from plumbmap.progress import bar
from plumbmap.runs.summaries import Row
from plumbmap.scenes.scene import Scene


def measure(store: TileStore, scene: Scene, zones: areas.Zones, area_error: float | None) -> tuple[list[Row], Overview]:
    """The rows of ``areas.csv``, and the scene at the size of a page. ``area_error`` is the calibration's."""
    totals = np.zeros((len(zones.names) + 1, areas.CODES * areas.PERCENTS))
    overview = Overview.blank(store.grid)
    with bar("Measuring", len(store.windows)) as advance:
        for window in store.windows:
            extent = store.read("extent", window)[0]
            overview.paste(window, store.read("backdrop", window)[0], extent, store.read("confidence", window)[0])
            percent = store.read("probability", window).sum(0, dtype=np.int16)
            for zone, found in areas.tally(extent, percent, scene, window, zones).items():
                totals[zone] += found
            advance()
    return areas.table(totals, scene, zones, area_error), overview
