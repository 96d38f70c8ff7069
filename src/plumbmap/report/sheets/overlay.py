"""All that is drawn over a map's picture, in the order in which it covers the rest."""

from itertools import cycle

import numpy as np
import shapely

from plumbmap.report.palette import BOUNDARY
from plumbmap.report.sheets import looks
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.coordinates import EDGE_PEN, draw_grid
from plumbmap.report.sheets.features import Features, Keys
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.inks import WHITE
from plumbmap.report.sheets.labels import Label, draw_labels
from plumbmap.report.sheets.page import Box, Page

ZONE_NAME = Lettering(7.5, is_bold=True, colour=BOUNDARY)
OWN_ZONE_NAME = ZONE_NAME._replace(size=10)
CAPTION = Lettering(8, is_bold=True)
MOST_ZONE_NAMES = 30
SMALLEST_NAMED_ZONE_MM2 = 30
NAMES_BEFORE_ZONES = 8
"""Of each layer. A zone's name has room to give way, and a town's has not."""
LINE_NAME_DELAY = 2
"""Places get this many names for each that lines get."""


def draw_overlay(page: Page, frame: Frame, sheet: Sheet, keys: Keys, caption: str) -> np.ndarray:
    """The grid, the boundaries, the user's features and their names. Adds what was drawn to ``keys``.

    Returns points of the page on the features that are too dense to draw.
    """
    draw_grid(page, frame)
    features = Features(page, frame, keys)
    lines = list(zip([layer for layer in sheet.layers if layer.kind == "line"], cycle(looks.LINES)))
    points = [layer for layer in sheet.layers if layer.kind == "point"]
    for layer, style in lines:
        features.draw_lines(layer, style)
    for layer in sheet.layers:
        if layer.kind == "polygon":
            features.draw_polygons(layer)
    features.draw_boundaries(sheet.zones.area.shapes, looks.ZONE, "Zones")
    for layer, style in lines:
        features.draw_stretches(layer, style)
    if sheet.focus is not None:
        label = "Area mapped" if sheet.zone is None else "This zone"
        features.draw_boundaries(np.array([sheet.focus]), looks.FOCUS, label)
    for counted, styles in ((False, looks.LANDMARKS), (True, looks.MARKERS)):
        for layer, style in zip([layer for layer in points if layer.counted == counted], cycle(styles)):
            features.draw_points(layer, style)
    if caption:
        features.markers.append(_draw_caption(page, frame.box, caption))
    turns = [
        *_zone_names(frame, sheet),
        *features.place_names,
        *((NAMES_BEFORE_ZONES + LINE_NAME_DELAY * place, label) for place, label in features.line_names),
    ]
    labels = [label for _, label in sorted(turns, key=lambda turn: turn[0])]
    draw_labels(page, frame.box, labels, np.array(features.markers, object), np.vstack(features.busy))
    return np.vstack(features.detail)


def _draw_caption(page: Page, box: Box, caption: str) -> shapely.Polygon:
    """In the upper left corner. Returns the ground that it covers."""
    margin = CAPTION.height / 2
    height = CAPTION.height + margin
    plate = Box(box.left, box.top - height, page.fonts.width(caption, CAPTION) + 2 * margin, height)
    page.draw(plate.path, EDGE_PEN._replace(fill=WHITE))
    page.text(plate.left + margin, plate.bottom + 0.8 * margin, caption, CAPTION)
    return plate.polygon


def _zone_names(frame: Frame, sheet: Sheet) -> list[tuple[int, Label]]:
    """With their turns: the sheet's own zone, then those that are worst off, then the largest."""
    shapes = frame.placed(shapely.intersection(sheet.zones.area.shapes, frame.view & frame.grid.window.box))
    sizes = np.nan_to_num(shapely.area(shapes))
    wet = [row[f"best_{sheet.unit}"] for row in sheet.areas[1:]]
    order = np.lexsort((sizes, wet))[::-1]
    named = order[sizes[order] > SMALLEST_NAMED_ZONE_MM2][:MOST_ZONE_NAMES]
    turns = []
    for zone in named:
        turn, lettering = (0, OWN_ZONE_NAME) if zone == sheet.zone else (NAMES_BEFORE_ZONES, ZONE_NAME)
        turns.append((turn, Label(sheet.zones.names[zone], lettering, shapes[zone])))
    return turns
