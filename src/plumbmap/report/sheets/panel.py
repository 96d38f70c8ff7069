"""The column beside the map: the figures, the legend, the locator and the scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plumbmap.report.drawing import INK
from plumbmap.report.sheets import scale
from plumbmap.report.sheets.content import Figures, Sheet
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.legend import Legend
from plumbmap.report.sheets.locator import draw_locator
from plumbmap.report.sheets.page import Box, Page, Pen, strokes

HEADING = Lettering(8.5, is_bold=True)
BODY = Lettering(7)
BOLD = Lettering(7, is_bold=True)
SMALL = Lettering(6)
HEADING_MM = 6.5
ROW_MM = 3.6
SMALL_LINE_MM = 2.7
LOCATOR_MM = 28
LOCATOR_GAP_MM = 5
LEAST_FIGURES_MM = 44
"""A long legend is set closer to leave this much."""
COLUMN_GAP_MM = 2
COLUMN_HEADINGS = ("Min.", "Best", "Max.", "Unseen")


def draw_whereabouts(page: Page, box: Box, sheet: Sheet, frames: Sequence[Frame]) -> Box:
    """The scale and the locator, at the bottom of the panel. Returns the room above them."""
    scale.draw_scale(page, box._replace(height=scale.HEIGHT_MM), frames[0])
    locator = box._replace(bottom=box.bottom + scale.HEIGHT_MM + 1, height=LOCATOR_MM)
    draw_locator(page, locator, sheet, frames)
    floor = locator.top + LOCATOR_GAP_MM
    return box._replace(bottom=floor, height=box.top - floor)


def draw_panel(page: Page, box: Box, sheet: Sheet, legend: Legend) -> None:
    """The figures get whatever height the legend leaves."""
    legend_mm = min(legend.height, box.height - HEADING_MM - LEAST_FIGURES_MM)
    column = _Column(page, box, box.top + 2)
    _draw_figures(column, sheet, box.bottom + HEADING_MM + legend_mm)
    column.heading("Legend")
    legend.draw(page, box._replace(bottom=column.y - legend_mm, height=legend_mm))


@dataclass
class _Column:
    """Writes down the page; ``y`` is how far it has come."""

    page: Page
    box: Box
    y: float

    def heading(self, text: str) -> None:
        self.y -= HEADING_MM
        self.line(text, HEADING, rise=1.6)
        self.page.draw(strokes(np.array([[(self.box.left, self.y), (self.box.right, self.y)]])), Pen(INK, 0.2))

    def line(self, text: str, lettering: Lettering, rise: float = 0) -> None:
        fitted = self.page.fonts.shortened(text, lettering, self.box.width)
        self.page.text(self.box.left, self.y + rise, fitted, lettering)

    def paragraph(self, text: str) -> None:
        self.y -= 0.6
        for line in self.page.fonts.wrapped(text, SMALL, self.box.width):
            self.y -= SMALL_LINE_MM
            self.line(line, SMALL)

    def table(self, rows: Sequence[Figures], floor: float, is_first_bold: bool) -> int:
        """As many rows as end above ``floor``, and at least one. Returns how many.

        Columns are as wide as their figures. A name that does not fit beside them has a line of its own.
        """
        fonts = self.page.fonts
        rows = rows[: max(int((self.y - floor) / ROW_MM), 1)]
        columns = zip(COLUMN_HEADINGS, *(row.cells for row in rows))
        widths = np.array([max(fonts.width(cell, BOLD) for cell in column) + COLUMN_GAP_MM for column in columns])
        shrink = min(self.box.width / widths.sum(), 1)
        right_edges = self.box.right - shrink * (widths.sum() - widths.cumsum())
        for number, row in enumerate([Figures("", COLUMN_HEADINGS), *rows]):
            lettering = BOLD if number == 1 and is_first_bold else BODY
            first_cell = right_edges[0] - fonts.width(row.cells[0], lettering)
            is_beside = self.box.left + fonts.width(fonts.printable(row.name), lettering) + COLUMN_GAP_MM < first_cell
            height = ROW_MM if is_beside or not row.name else 2 * ROW_MM - 0.6
            if number > 1 and self.y - height < floor:
                return number - 1
            self.y -= height
            self.line(row.name, lettering, rise=height - ROW_MM)
            for cell, x in zip(row.cells, right_edges):
                self.page.text(x, self.y, cell, lettering._replace(size=shrink * lettering.size), "right")
        return len(rows)


def _draw_figures(column: _Column, sheet: Sheet, floor: float) -> None:
    """The sheet's own area and exposure, then the zones that are worst off."""
    meaning_mm = SMALL_LINE_MM * len(column.page.fonts.wrapped(sheet.meaning, SMALL, column.box.width))
    note_mm = ROW_MM
    column.heading(sheet.scope)
    shown = column.table(sheet.headline, floor + meaning_mm + note_mm, is_first_bold=True)
    if left_out := len(sheet.headline) - shown:
        column.paragraph(f"{left_out:,} more in exposure.csv.")
    column.paragraph(sheet.meaning)
    zones = sheet.worst_zones
    if zones and column.y - HEADING_MM - 3 * ROW_MM - note_mm > floor:
        column.heading(f"Worst zones, {sheet.unit_label}")
        if left_out := len(zones) - column.table(zones, floor + note_mm, is_first_bold=False):
            column.paragraph(f"{left_out:,} more affected; see areas.csv.")
