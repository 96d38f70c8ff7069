"""A field map for each zone that is affected."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from plumbmap.grid import Grid, Window
from plumbmap.io.tile_store import TileStore
from plumbmap.notices import warn
from plumbmap.products.overview import Overview
from plumbmap.progress import bar
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.fonts import Fonts
from plumbmap.report.sheets.kmz import write_kmz
from plumbmap.report.sheets.printing import FIELD_MAP, laid_out
from plumbmap.report.sheets.saving import save

MARGIN = 0.04
"""Around a zone, as a share of its longer side."""
SMALLEST_SIDE_PX = 96
"""A smaller zone is shown with its surroundings, since its pixels would only grow."""
MAP_SHAPE = np.array([1.25, 1])
"""The width and height of the room on a page."""
MOST_WIDENING = 2
"""To fill the page. With more, the zone would be lost among its neighbours."""
LONGEST_NAME = 40
"""Characters. Even at four bytes each, the file's name stays within every system's limit."""


def print_zone_sheets(sheet: Sheet, store: TileStore, warnings: Sequence[str], fonts: Fonts, folder: Path) -> None:
    """``sheet_03_Name`` as PDF, PNG and KMZ for each zone with any of the maximum extent, from its own pixels."""
    affected = [zone for zone, row in enumerate(sheet.areas[1:]) if row[f"maximum_{sheet.unit}"] > 0]
    if not affected:
        warn("No zone is affected, so there is no zone sheet.")
    with bar("Printing zone sheets", len(affected)) as advance:
        for zone in affected:
            window = _window(sheet.zones.area.shapes[zone], store.grid)
            own = replace(sheet, zone=zone, whole=sheet.overview, overview=Overview.read(store, window))
            (pages,) = laid_out(own, warnings, fonts, [FIELD_MAP])
            stem = folder / file_stem(sheet.zones.names, zone)
            save(pages, stem, fonts.printable(own.heading))
            write_kmz(own, store, warnings, stem.with_suffix(".kmz"))
            advance()


def file_stem(names: Sequence[str], zone: int) -> str:
    """Letters and digits of any script are kept. The zone's row number tells equal names apart.

    >>> file_stem(["North", "../São Tomé: 2"], 1)
    'sheet_2_São_Tomé_2'
    """
    name = unicodedata.normalize("NFC", names[zone])
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in name).split()
    number = str(zone + 1).zfill(len(str(len(names))))
    return f"sheet_{number}_{'_'.join(words)[:LONGEST_NAME]}".rstrip("_")


def _window(zone: shapely.Geometry, grid: Grid) -> Window:
    """The zone's part of the scene, with some ground around it."""
    bounds = np.reshape(shapely.intersection(zone, grid.window.box).bounds, (2, 2))
    sides = np.ptp(bounds, axis=0)
    sides = np.maximum(sides + 2 * MARGIN * sides.max(), SMALLEST_SIDE_PX)
    page_px = MAP_SHAPE / grid.pixel_sides
    sides = np.minimum(page_px * (sides / page_px).max(), MOST_WIDENING * sides)
    scene_sides = np.array(grid.shape[::-1])
    sides = np.minimum(sides, scene_sides)
    corner = np.clip(bounds.mean(0) - sides / 2, 0, scene_sides - sides)
    return Window.around(np.array([corner, corner + sides]))
