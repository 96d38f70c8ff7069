"""Laying out the printed maps: heading, warnings, map, panel and foot."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from plumbmap import __version__
from plumbmap.products.overview import Overview
from plumbmap.report.drawing import INK, own_style
from plumbmap.report.sheets import picture
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.features import Keys
from plumbmap.report.sheets.fonts import Fonts, Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.inks import WARNING, WHITE
from plumbmap.report.sheets.legend import Legend
from plumbmap.report.sheets.overlay import draw_overlay
from plumbmap.report.sheets.page import Box, Page, Pen
from plumbmap.report.sheets.panel import SMALL, SMALL_LINE_MM, draw_panel, draw_whereabouts
from plumbmap.report.sheets.saving import save

HEADING = Box(8, 188, 281, 14)
BODY = Box(8, 8, 281, 178)
"""Holds the foot, and above it the panel beside the warnings and the map."""
PANEL_MM = 72
COORDINATES_MM = 4.5
"""The margin of a map, in which they are written."""
MAP_MM = BODY.width - PANEL_MM - 3
TITLE = Lettering(15, is_bold=True, colour=WHITE)
SMALLEST_TITLE_PT = 10
SUBTITLE = Lettering(9, colour=WHITE)
WARNING_LETTERING = Lettering(6, is_bold=True, colour=WARNING)
WARNING_LINES_OVER_MAP = 18
WARNING_LINES_A_PAGE = 64
MOST_SOURCE_LINES = 3
WIDENED = "Long, narrow features may be drawn wider than they are."


class Edition(NamedTuple):
    """A map for one kind of reader."""

    name: str
    audience: str
    symbols: Callable[[Overview, str], picture.Painted]


FIELD_MAP = Edition("map", "Field map", picture.extent_symbols)
MAPS = (FIELD_MAP, Edition("map_confidence", "Coordinators' map", picture.confidence_symbols))


def fonts_for(sheet: Sheet, warnings: Sequence[str]) -> Fonts:
    """Fonts for all of the users' text. Warns of those that are missing."""
    with own_style():
        fonts = Fonts.covering([*sheet.texts, *warnings])
    fonts.warn_if_lacking()
    return fonts


def print_maps(sheet: Sheet, warnings: Sequence[str], fonts: Fonts, folder: Path) -> None:
    """The field map and the coordinators' map, each as PDF and PNG."""
    for edition, pages in zip(MAPS, laid_out(sheet, warnings, fonts, MAPS)):
        save(pages, folder / edition.name, fonts.printable(sheet.heading))


def laid_out(sheet: Sheet, warnings: Sequence[str], fonts: Fonts, editions: Sequence[Edition]) -> list[list[Page]]:
    """The pages of each edition. Every warning is printed in full: above the map, and past that on further pages."""
    with own_style():
        first_lines, *further_lines = _paginated(warnings, fonts)
        shared = Page(fonts)
        floor = _draw_foot(shared, sheet)
        ceiling = _draw_warnings(shared, first_lines)
        frames = _frames(sheet, floor, ceiling)
        keys: Keys = {}
        details = []
        for number, frame in enumerate(frames, 1):
            caption = f"Strip {number} of {len(frames)}" if len(frames) > 1 else ""
            details.append(draw_overlay(shared, frame, sheet, keys, caption))
        panel = Box(BODY.right - PANEL_MM, floor + 1, PANEL_MM, BODY.top - floor - 1)
        panel = draw_whereabouts(shared, panel, sheet, frames)
        overview = picture.legible(sheet.overview, frames[0])
        ground = picture.pale_ground(overview)
        documents = []
        for edition in editions:
            page = _headed_page(sheet, fonts, edition.audience)
            painted = edition.symbols(overview, sheet.subject) + picture.mask_symbols(overview)
            image = picture.paint(ground, painted)
            for frame, detail in zip(frames, details):
                picture.draw_picture(page, frame, overview, image, painted, detail)
            page.marks += shared.marks
            draw_panel(page, panel, sheet, Legend([symbol for symbol, _ in painted], keys, sheet.normal_supplied))
            pages = [page]
            for lines in further_lines:
                pages.append(_headed_page(sheet, fonts, f"{edition.audience}: warnings, continued"))
                _draw_warnings(pages[-1], lines)
            documents.append(pages)
        return documents


def _frames(sheet: Sheet, floor: float, ceiling: float) -> list[Frame]:
    width = MAP_MM - 2 * COORDINATES_MM
    height = ceiling - floor - 2 * COORDINATES_MM
    room = Box(BODY.left + COORDINATES_MM, floor + COORDINATES_MM, width, height)
    return Frame.strips(sheet.grid.covering(sheet.overview.grid), sheet.grid, room)


def _paginated(warnings: Sequence[str], fonts: Fonts) -> list[list[str]]:
    """The lines above the map, then those of each further page."""
    lines = [line for warning in warnings for line in fonts.wrapped(f"⚠ {warning}", WARNING_LETTERING, MAP_MM)]
    if len(lines) <= WARNING_LINES_OVER_MAP:
        return [lines]
    rest = iter(lines)
    first = list(islice(rest, WARNING_LINES_OVER_MAP - 1))
    pages = [[*first, f"The {len(warnings)} warnings continue on the next page."]]
    while further := list(islice(rest, WARNING_LINES_A_PAGE)):
        pages.append(further)
    return pages


def _headed_page(sheet: Sheet, fonts: Fonts, audience: str) -> Page:
    """A long title is set smaller before it is shortened."""
    page = Page(fonts)
    page.draw(HEADING.path, Pen(None, fill=INK))
    left = HEADING.left + 4
    right = HEADING.right - 4
    full_width = fonts.width(fonts.printable(sheet.heading), TITLE)
    fitting_pt = int(TITLE.size * (right - left) / max(full_width, right - left))
    lettering = TITLE._replace(size=max(fitting_pt, SMALLEST_TITLE_PT))
    page.text(left, HEADING.bottom + 7.6, fonts.shortened(sheet.heading, lettering, right - left), lettering)
    page.text(left, HEADING.bottom + 2.2, sheet.situation, SUBTITLE._replace(is_bold=True))
    page.text(HEADING.centre[0], HEADING.bottom + 2.2, sheet.processing, SUBTITLE, "centre")
    page.text(right, HEADING.bottom + 2.2, audience, SUBTITLE, "right")
    return page


def _draw_warnings(page: Page, lines: Sequence[str]) -> float:
    """Returns how far down they reach."""
    for number, line in enumerate(lines):
        page.text(BODY.left, BODY.top - 1.5 - number * SMALL_LINE_MM, line, WARNING_LETTERING)
    return BODY.top - len(lines) * SMALL_LINE_MM


def _draw_foot(page: Page, sheet: Sheet) -> float:
    """The caution and the sources. Returns how far up they reach."""
    fonts = page.fonts
    notes = [*sheet.sources, f"Made with plumbmap {__version__}."]
    if max(sheet.overview.grid.shape) > picture.TRUE_WIDTH_PX:
        notes.insert(0, WIDENED)
    lines = fonts.wrapped(" ".join(notes), SMALL, BODY.width)
    last = MOST_SOURCE_LINES - 1
    if lines[MOST_SOURCE_LINES:]:
        lines[last:] = [fonts.shortened(" ".join(lines[last:]), SMALL, BODY.width)]
    bold = SMALL._replace(is_bold=True)
    foot = [(line, bold) for line in fonts.wrapped(sheet.limits, bold, BODY.width)] + [(line, SMALL) for line in lines]
    for number, (line, lettering) in enumerate(reversed(foot)):
        page.text(BODY.left, BODY.bottom + number * SMALL_LINE_MM, line, lettering)
    return BODY.bottom + len(foot) * SMALL_LINE_MM + 0.5
