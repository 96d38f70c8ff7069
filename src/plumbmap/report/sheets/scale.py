"""The scale bar, the projection and north."""

import math
from functools import lru_cache

import numpy as np
from pyproj import CRS

from plumbmap import formatting
from plumbmap.grid import crs_name
from plumbmap.report.drawing import INK
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.inks import WHITE
from plumbmap.report.sheets.page import Box, Page, Pen, stamped

HEIGHT_MM = 13
LONGEST_BAR_MM = 50
LETTERING = Lettering(6.5)
ARROW_ROOM_MM = 12
ARROW_MM = np.array([(0, 2), (1.5, -5.5), (0, -3.8), (-1.5, -5.5), (0, 2)])
"""Pointing up."""
LETTER_MM = 4
"""From the middle of the arrow's room to that of its N."""


def draw_scale(page: Page, room: Box, frame: Frame) -> None:
    """``room`` is HEIGHT_MM high."""
    grid = frame.grid
    _draw_bar(page, room.left + 1, room.bottom + 6.5, frame)
    lines = ["Not georeferenced"]
    if grid.crs and grid.on_earth:
        denominator = formatting.text(float(f"{frame.metres_per_mm * 1000:.3g}"))
        code, name = _names(grid.crs)
        lines = [f"1:{denominator} on A4. Grid: {code}", name]
        _draw_north_arrow(page, np.array([room.right - ARROW_ROOM_MM / 2, room.bottom + HEIGHT_MM / 2]), frame)
    for line, rise in zip(lines, (3, 0)):
        fitted = page.fonts.shortened(line, LETTERING, room.width - ARROW_ROOM_MM)
        page.text(room.left, room.bottom + rise, fitted, LETTERING)


@lru_cache(maxsize=64)
def _names(crs: str) -> tuple[str, str]:
    return crs_name(crs), CRS(crs).name


def _draw_bar(page: Page, x: float, y: float, frame: Frame) -> None:
    """Four parts, whose whole is the longest round length that fits."""
    longest = LONGEST_BAR_MM * frame.metres_per_mm
    power = 10 ** math.floor(math.log10(longest))
    length = max(n * power for n in (1, 2, 4, 8) if n * power <= longest)
    quarter_mm = length / frame.metres_per_mm / 4
    for part, colour in enumerate((INK, WHITE, INK, WHITE)):
        page.draw(Box(x + part * quarter_mm, y, quarter_mm, 1.6).path, Pen(INK, fill=colour))
    unit = frame.grid.unit
    if frame.grid.crs and length >= 1000:
        length /= 1000
        unit = "km"
    for part, label in ((0, "0"), (2, f"{length / 2:g}"), (4, f"{length:g} {unit}")):
        page.text(x + part * quarter_mm, y + 2.6, label, LETTERING, "centre")


def _draw_north_arrow(page: Page, middle: np.ndarray, frame: Frame) -> None:
    """True north, which need not be the grid's."""
    centre_px = np.array(~frame.to_page @ tuple(frame.box.centre))
    north_px = np.linalg.solve(frame.grid.jacobian(centre_px[None])[0], (0, 1))
    north = frame.to_page @ tuple(centre_px + north_px) - frame.box.centre
    east, up = north / np.linalg.norm(north)
    page.draw(stamped(middle[None], ARROW_MM @ [(up, -east), (east, up)]), Pen(None, fill=INK))
    page.text(middle[0] + LETTER_MM * east, middle[1] + LETTER_MM * up - 1, "N", Lettering(8, is_bold=True), "centre")
