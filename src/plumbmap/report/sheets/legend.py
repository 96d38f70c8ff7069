"""The key to a map's colours and features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plumbmap.report.drawing import INK
from plumbmap.report.sheets import looks
from plumbmap.report.sheets.features import Keys
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.inks import GROUND
from plumbmap.report.sheets.page import Box, Page, Pen, stamped
from plumbmap.report.sheets.picture import Symbol, draw_pattern

LETTERING = Lettering(7)
GRADE_LETTERING = Lettering(6)
ROW_MM = 3.9
SWATCH_MM = 8
INDENT_MM = SWATCH_MM + 2
GRADE_HEADINGS = {looks.IN_BEST: "Affected", looks.IN_MAXIMUM: "Possibly", looks.OTHER: "Other"}
GRADE_COLUMN_MM = 11


@dataclass(frozen=True)
class Legend:
    """The colours, then what is only drawn in two columns, then what is counted with a column for each grade."""

    symbols: Sequence[Symbol]
    keys: Keys
    normal_supplied: bool | None

    @property
    def height(self) -> float:
        """That it needs, in millimetres."""
        return ROW_MM * self._rows

    def draw(self, page: Page, box: Box) -> None:
        """Spread over the box."""
        pitch = box.height / self._rows
        rows = (Box(box.left, box.top - number * pitch, box.width, pitch) for number in range(1, self._rows + 1))
        for symbol in self.symbols:
            row = next(rows)
            swatch = row._replace(width=SWATCH_MM, height=0.8 * pitch)
            page.draw(swatch.path, Pen(INK, fill=symbol.colour or GROUND))
            if symbol.pattern:
                draw_pattern(page, swatch, symbol.pattern)
            _write(page, row, INDENT_MM, symbol.label)
        if self.normal_supplied is False:
            _write(page, next(rows), INDENT_MM, "Normal water: not supplied")
        for number, ((look,), names) in enumerate(self._drawn.items()):
            row = row._replace(left=row.right) if number % 2 else next(rows)._replace(width=box.width / 2)
            _draw_sample(page, row, 0, look)
            _write(page, row, INDENT_MM, ", ".join(names))
        if self._counted:
            row = next(rows)
            for column, heading in enumerate(GRADE_HEADINGS.values()):
                page.text(_middle(row, column), row.bottom + 0.3, heading, GRADE_LETTERING, "centre")
        for style, names in self._counted.items():
            row = next(rows)
            for column, grade in enumerate(GRADE_HEADINGS):
                _draw_sample(page, row, column, style[grade])
            remark = " (one or more)" if style is looks.DOTS else ""
            _write(page, row, GRADE_COLUMN_MM * len(GRADE_HEADINGS) - 1, ", ".join(names) + remark)

    @property
    def _drawn(self) -> Keys:
        return {style: names for style, names in self.keys.items() if len(style) == 1}

    @property
    def _counted(self) -> Keys:
        return {style: names for style, names in self.keys.items() if len(style) > 1}

    @property
    def _rows(self) -> int:
        rows = len(self.symbols) + math.ceil(len(self._drawn) / 2)
        if self.normal_supplied is False:
            rows += 1
        if self._counted:
            rows += 1 + len(self._counted)
        return rows


def _write(page: Page, row: Box, indent: float, text: str) -> None:
    fitted = page.fonts.shortened(text, LETTERING, row.width - indent)
    page.text(row.left + indent, row.bottom + row.height / 6, fitted, LETTERING)


def _middle(row: Box, column: int) -> float:
    return row.left + SWATCH_MM / 2 + GRADE_COLUMN_MM * column


def _draw_sample(page: Page, row: Box, column: int, look: looks.Look) -> None:
    place = _middle(row, column), row.bottom + 0.4 * row.height
    page.draw(stamped(np.array([place]), look.outline), *look.pens)
