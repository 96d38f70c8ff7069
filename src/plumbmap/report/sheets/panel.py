"""The column beside the map: legend, areas, limits, sources, scale and north."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np
from pyproj import CRS

from plumbmap import __version__, formatting
from plumbmap.grid import Grid, crs_name
from plumbmap.report.drawing import INK
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.page import SMALL_LINE_MM, SMALL_PT, Box, Page, shortened, wrapped
from plumbmap.report.sheets.picture import Symbol

LEFT_MM = 218
WIDTH_MM = 71
TOP_MM = 184
COLUMNS = 58
SCALE_BAR_Y_MM = 21
LONGEST_SCALE_BAR_MM = 50
MOST_ROWS = 15
"""Of legend entries and zones together."""
MOST_SOURCE_LINES = 3
CELL_DECIMALS = 4
"""More would not fit the table's columns."""
AREA_HEADINGS = {"minimum": "Min.", "best": "Best", "maximum": "Max.", "unobserved": "Unseen"}
PRODUCT_NAME = re.compile(r"([!-~]{18})[!-~]{4,}([!-~]{16})")
"""A word so long that only its two ends are printed."""


def draw_panel(page: Page, sheet: Sheet, legend: Sequence[Symbol], metres_per_mm: float) -> None:
    """Everything to the right of the map."""
    column = _Column(page)
    column.heading("Legend")
    for symbol in legend:
        column.symbol(symbol)
    _draw_areas(column, sheet, MOST_ROWS - len(legend))
    column.heading("Read with care")
    column.paragraph(sheet.limits)
    column.heading("Sources")
    for source in [*sheet.sources, f"Made with plumbmap {__version__}."]:
        column.paragraph(PRODUCT_NAME.sub(r"\1…\2", source), MOST_SOURCE_LINES)
    grid = sheet.overview.grid
    _draw_scale_bar(page, grid, metres_per_mm)
    if grid.crs and grid.on_earth:
        _draw_projection(page, grid.crs, metres_per_mm)
        _draw_north_arrow(page, grid)
    else:
        page.text(LEFT_MM, SCALE_BAR_Y_MM - 4, "Not georeferenced", size=6.5)


class _Column:
    """Writes down the page; ``y`` is how far it has come."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.y: float = TOP_MM

    def heading(self, text: str) -> None:
        self.page.text(LEFT_MM, self.y - 4.5, text, size=8.5, weight="bold")
        self.page.axes.hlines(self.y - 5.8, LEFT_MM, LEFT_MM + WIDTH_MM, color=INK, linewidth=0.6)
        self.y -= 7

    def symbol(self, symbol: Symbol) -> None:
        self.y -= 4.6
        swatch = Box(LEFT_MM, self.y, 8, 3.6)
        self.page.rectangle(swatch, fc=symbol.colour or "#dddddd", ec=INK, linewidth=0.4, hatch=symbol.hatch)
        self.page.text(LEFT_MM + 10, self.y + 0.8, shortened(symbol.label, 44))

    def row(self, name: str, cells: Sequence[str], weight: str) -> None:
        self.y -= 3.8
        self.page.text(LEFT_MM, self.y, shortened(name, 16), size=7, weight=weight)
        for number, cell in enumerate(cells):
            self.page.text(LEFT_MM + 34 + 12.3 * number, self.y, cell, ha="right", size=7, weight=weight)

    def paragraph(self, text: str, most_lines: int | None = None) -> None:
        lines = wrapped(text, COLUMNS)
        if most_lines and len(lines) > most_lines:
            lines = [*lines[: most_lines - 1], f"{lines[most_lines - 1]}…"]
        for line in lines:
            self.y -= SMALL_LINE_MM
            self.page.text(LEFT_MM, self.y, line, size=SMALL_PT)
        self.y -= 0.8


def _draw_areas(column: _Column, sheet: Sheet, most_zones: int) -> None:
    """The whole scene, and the zones that are worst off."""
    total, *zones = sheet.areas
    unit = sheet.unit
    keys = [f"{name}_{unit}" for name in AREA_HEADINGS]
    column.heading(f"{shortened(sheet.subject, 20)} area ({sheet.unit_label})")
    column.row("", list(AREA_HEADINGS.values()), "bold")
    column.row("Whole scene", [_cell(total[key]) for key in keys], "bold")
    for zone in sorted(zones, key=lambda row: -row[f"maximum_{unit}"])[:most_zones]:
        column.row(zone["zone"], [_cell(zone[key]) for key in keys], "normal")
    column.y -= 1
    column.paragraph(sheet.meaning)


def _cell(area: float) -> str:
    return formatting.text(round(area, CELL_DECIMALS))


def _draw_scale_bar(page: Page, grid: Grid, metres_per_mm: float) -> None:
    """Four parts, whose whole is the longest round length that fits."""
    longest = LONGEST_SCALE_BAR_MM * metres_per_mm
    power = 10 ** math.floor(math.log10(longest))
    length = max(n * power for n in (1, 2, 4, 8) if n * power <= longest)
    quarter_mm = length / metres_per_mm / 4
    for part, colour in enumerate((INK, "white", INK, "white")):
        page.rectangle(Box(LEFT_MM + part * quarter_mm, SCALE_BAR_Y_MM, quarter_mm, 1.6), fc=colour, ec=INK, lw=0.5)
    unit = grid.unit
    if grid.crs and length >= 1000:
        length /= 1000
        unit = "km"
    for part, label in ((0, "0"), (2, f"{length / 2:g}"), (4, f"{length:g} {unit}")):
        page.text(LEFT_MM + part * quarter_mm, SCALE_BAR_Y_MM + 2.6, label, ha="center", size=7)


def _draw_projection(page: Page, crs: str, metres_per_mm: float) -> None:
    denominator = formatting.text(float(f"{metres_per_mm * 1000:.3g}"))
    page.text(LEFT_MM, SCALE_BAR_Y_MM - 4, shortened(f"1:{denominator} on A4. Grid: {crs_name(crs)}", 60), size=6.5)
    page.text(LEFT_MM, SCALE_BAR_Y_MM - 7.2, shortened(CRS(crs).name, 56), size=6.5)


def _draw_north_arrow(page: Page, grid: Grid) -> None:
    """True north, which need not be the grid's."""
    upright = grid.upright()
    north_px = np.linalg.solve(upright.centre_jacobian, (0, 1))
    north = north_px * upright.pixel_sides * (1, -1)  # rows run down the page
    foot = np.array([LEFT_MM + WIDTH_MM - 5, SCALE_BAR_Y_MM - 1])
    tip = foot + 8 * north / np.linalg.norm(north)
    page.axes.annotate("", tuple(tip), tuple(foot), arrowprops={"fc": INK, "ec": INK, "width": 1, "headwidth": 7})
    page.text(tip[0], tip[1] + 0.8, "N", ha="center", weight="bold", size=9)
