"""A small map of where a sheet lies: in the image, among the zones, and on the globe's grid."""

from collections.abc import Sequence

import numpy as np
import shapely
from matplotlib.path import Path

from plumbmap.codes import LIKELY, NORMAL
from plumbmap.grid import Grid
from plumbmap.products.areas import LOCATOR_REACH
from plumbmap.products.overview import Overview
from plumbmap.report.palette import AFFECTED, BOUNDARY, EXTENT
from plumbmap.report.sheets import looks
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.coordinates import EDGE_PEN, degrees_text, draw_degrees
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.inks import GROUND, PATTERN, WHITE
from plumbmap.report.sheets.page import Box, Page, Pen, borders, path_of, stamped
from plumbmap.report.sheets.picture import cells_to_page, hatching, sampler

WIDTH_MM = 40
MARGIN = 0.08
"""Around what is shown, as a share of its size."""
TICK_SPACING_MM = 13
SMALLEST_SHEET_MM = 1.6
FINEST_DETAIL_MM = 0.1
WATER_STEP_MM = 0.25
IMAGE_PEN = Pen(PATTERN, 0.15, fill=GROUND)
ZONE_PEN = Pen(BOUNDARY, 0.15)
WATER_PEN = Pen(EXTENT[LIKELY], WATER_STEP_MM)
OWN_ZONE_PEN = Pen(None, fill=BOUNDARY, opacity=0.4)
SHEET_PENS = (Pen(WHITE, 0.9), Pen(AFFECTED, 0.5))
LETTERING = Lettering(6.5)
LINE_MM = 3.3
KEY_GAP_MM = 7
"""Holds the latitudes."""
CENTRE_DECIMALS = 4
"""Of a degree: 11 m."""


def draw_locator(page: Page, room: Box, sheet: Sheet, frames: Sequence[Frame]) -> None:
    """The map at the left of ``room``, and its key and the sheet's centre at the right."""
    grid = frames[0].grid
    image = sheet.image_outline or grid.window.box
    views = shapely.union_all([frame.view for frame in frames])
    zones = sheet.zones.surroundings
    frame = Frame.around(_shown(grid, image, views, zones), grid, room._replace(width=WIDTH_MM))
    page.draw(path_of(frame.placed(image)), IMAGE_PEN, clip=frame.box)
    if sheet.whole:
        page.draw(_water(frame, sheet.whole), WATER_PEN)
        page.draw(path_of(frame.placed(sheet.focus)), OWN_ZONE_PEN, clip=frame.box)
    outlines = shapely.clip_by_rect(shapely.boundary(zones), *_reach(grid).bounds)
    simple = shapely.simplify(frame.placed(outlines), FINEST_DETAIL_MM, preserve_topology=False)
    page.draw(borders(simple), ZONE_PEN, clip=frame.box)
    outline = frame.placed(views)
    least = outline.centroid.buffer(SMALLEST_SHEET_MM / 2, cap_style="square")
    page.draw(path_of((outline | least).envelope), *SHEET_PENS, clip=frame.box)
    page.draw(frame.box.path, EDGE_PEN)
    x = frame.box.right + KEY_GAP_MM
    _draw_key(page, x, room.top, has_zones=len(zones) > 0)
    if grid.on_earth:
        draw_degrees(page, frame, TICK_SPACING_MM)
        _draw_centre(page, x, room.bottom, frame.degrees(shapely.get_coordinates(outline.centroid))[0])


def _draw_key(page: Page, x: float, top: float, has_zones: bool) -> None:
    entries: dict[str, tuple[Pen, ...]] = {"This sheet": SHEET_PENS, "Image": (IMAGE_PEN,)}
    if has_zones:
        entries["Zones"] = (ZONE_PEN,)
    for number, (label, pens) in enumerate(entries.items(), 1):
        y = top - number * LINE_MM
        page.draw(stamped(np.array([(x + 1.2, y + 0.8)]), 1.5 * looks.SQUARE), *pens)
        page.text(x + 4, y, label, LETTERING)


def _draw_centre(page: Page, x: float, bottom: float, degrees: np.ndarray) -> None:
    """Latitude over longitude, as they are typed into a phone."""
    page.text(x, bottom + 3 * LINE_MM, "Sheet centre", LETTERING._replace(is_bold=True))
    for axis, value in enumerate(degrees):
        page.text(x, bottom + (axis + 1) * LINE_MM, degrees_text(value, axis, CENTRE_DECIMALS), LETTERING)


def _water(frame: Frame, overview: Overview) -> Path:
    """The best estimate and normal water, by which a reader knows the scene."""
    is_wet = (overview.extent >= LIKELY) & (overview.extent <= NORMAL)
    return hatching(frame.box, 0, WATER_STEP_MM, sampler(is_wet, cells_to_page(frame, overview), beyond=False))


def _reach(grid: Grid) -> shapely.Polygon:
    """Zones are true this far."""
    return grid.window.grown(LOCATOR_REACH * max(grid.shape)).box


def _shown(grid: Grid, image: shapely.Geometry, views: shapely.Geometry, zones: np.ndarray) -> np.ndarray:
    """Points in pixels around the image, the sheet, and the zones that it touches."""
    touched = shapely.intersection(shapely.envelope(zones[shapely.intersects(zones, views)]), _reach(grid))
    bounds = shapely.total_bounds([image, views, *touched]).reshape(2, 2)
    margin = MARGIN * np.ptp(bounds, axis=0)
    return shapely.get_coordinates(shapely.box(*(bounds[0] - margin), *(bounds[1] + margin)))
