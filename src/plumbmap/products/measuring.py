"""The areas of a finished scene."""

import numpy as np

from plumbmap.io.tile_store import TileStore
from plumbmap.products import areas
from plumbmap.runs.summaries import Row
from plumbmap.scenes.scene import Scene

PIECE_PX = 512
"""A pixel takes 20 bytes while it is counted, and a piece of this side stays in the processor's cache."""


def measure(store: TileStore, scene: Scene, zones: areas.Zones, area_error: float | None) -> list[Row]:
    """The rows of ``areas.csv``. ``area_error`` is the calibration's."""
    totals = np.zeros((len(zones.names) + 1, areas.CODES * areas.PERCENTS))
    for tile in store.windows:
        (extent,), probability = np.split(store.read(("extent", "probability"), tile), [1])
        for piece in tile.tiles(PIECE_PX):
            percent = piece.cut(probability, tile).sum(0, dtype=np.int16)
            for zone, found in areas.tally(piece.cut(extent, tile), percent, scene, piece, zones).items():
                totals[zone] += found
    return areas.table(totals, scene, zones, area_error)
