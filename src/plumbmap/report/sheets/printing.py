"""Laying out the two printed maps, and saving each as PDF and PNG."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from PIL import Image

from plumbmap.report.drawing import INK, own_style
from plumbmap.report.sheets import picture
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.fonts import Fonts
from plumbmap.report.sheets.frame import draw_map
from plumbmap.report.sheets.page import DPI, SMALL_LINE_MM, SMALL_PT, Box, Page, shortened, wrapped
from plumbmap.report.sheets.panel import draw_panel

STYLE = {"pdf.compression": 2, "font.size": 7.5, "hatch.linewidth": 0.5}
BODY = Box(15, 13, 196, 170)
"""Holds the warnings, and under them the map."""
WARNING_COLOUR = "#a33400"
WARNING_COLUMNS = 140
WARNING_LINES_OVER_MAP = 18
WARNING_LINES_A_PAGE = 58
MAPS = (
    ("map", "Field map", picture.extent_symbols),
    ("map_confidence", "Coordinators' map", picture.confidence_symbols),
)


def fonts_for(sheet: Sheet, warnings: Sequence[str]) -> Fonts:
    """Fonts for all of the users' text. Warns of those that are missing."""
    with own_style():
        fonts = Fonts.covering([sheet.title, sheet.subject, *sheet.sources, *sheet.zones.names, *warnings])
    fonts.warn_if_lacking()
    return fonts


def print_maps(sheet: Sheet, warnings: Sequence[str], fonts: Fonts, folder: Path) -> None:
    """Every warning is printed in full: above the map, and on further pages where there are very many."""
    ground = picture.pale_ground(sheet.overview.backdrop)
    first_lines, *further_lines = _paginated(warnings)
    with own_style(STYLE | fonts.style):
        for name, audience, symbols_of in MAPS:
            symbols = symbols_of(sheet.overview, sheet.subject) + picture.mask_symbols(sheet.overview)
            page = _headed_page(sheet, fonts, audience)
            map_box = _draw_warnings(page, first_lines)
            metres_per_mm = draw_map(page, map_box, sheet, picture.paint(ground, symbols))
            draw_panel(page, sheet, [symbol for symbol, _ in symbols], metres_per_mm)
            pages = [page]
            for lines in further_lines:
                pages.append(_headed_page(sheet, fonts, f"{audience}: warnings, continued"))
                _draw_warnings(pages[-1], lines)
            _save(pages, folder / name, fonts.printable(sheet.title))


def _paginated(warnings: Sequence[str]) -> list[list[str]]:
    """The lines above the map, then those of each further page."""
    lines = [line for warning in warnings for line in wrapped(f"⚠ {warning}", WARNING_COLUMNS)]
    if len(lines) <= WARNING_LINES_OVER_MAP:
        return [lines]
    rest = iter(lines)
    first = list(islice(rest, WARNING_LINES_OVER_MAP - 1))
    pages = [[*first, f"The {len(warnings)} warnings continue on the next page."]]
    while further := list(islice(rest, WARNING_LINES_A_PAGE)):
        pages.append(further)
    return pages


def _headed_page(sheet: Sheet, fonts: Fonts, audience: str) -> Page:
    page = Page(fonts)
    page.rectangle(Box(8, 187, 281, 16), fc=INK)
    page.text(12, 196, shortened(sheet.title, 72), size=15, weight="bold", color="white")
    page.text(12, 190, sheet.situation, size=9, color="white")
    page.text(285, 190, audience, size=9, color="white", ha="right")
    return page


def _draw_warnings(page: Page, lines: Sequence[str]) -> Box:
    """Returns the room that is left under them."""
    if not lines:
        return BODY
    top = BODY.bottom + BODY.height
    for number, line in enumerate(lines):
        page.text(BODY.left, top - number * SMALL_LINE_MM, line, size=SMALL_PT, color=WARNING_COLOUR, weight="bold")
    return BODY._replace(height=BODY.height - len(lines) * SMALL_LINE_MM)


def _save(pages: Sequence[Page], stem: Path, title: str) -> None:
    """The PNG has the pages one under another."""
    pixels = []
    with PdfPages(stem.with_suffix(".pdf"), metadata={"Title": title}) as pdf:
        for page in pages:
            canvas = FigureCanvasAgg(page.figure)
            canvas.draw()
            pixels.append(np.asarray(canvas.buffer_rgba())[..., :3])
            pdf.savefig(page.figure)
            page.figure.clear()
    Image.fromarray(np.vstack(pixels)).save(stem.with_suffix(".png"), compress_level=2, dpi=(DPI, DPI))
