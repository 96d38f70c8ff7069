"""An A4 page to write on, in millimetres from its lower left corner."""

from __future__ import annotations

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from rich.console import Console
from rich.text import Text

from plumbmap.report.sheets.fonts import Fonts

WIDTH_MM = 297
HEIGHT_MM = 210
MM_PER_INCH = 25.4
DPI = 170
SMALL_PT = 6
SMALL_LINE_MM = 2.8


class Box(NamedTuple):
    """A rectangle on the page."""

    left: float
    bottom: float
    width: float
    height: float


class Page:
    """Make it, draw on it and save it inside one `own_style`."""

    def __init__(self, fonts: Fonts) -> None:
        self.fonts = fonts
        self.figure = Figure(figsize=(WIDTH_MM / MM_PER_INCH, HEIGHT_MM / MM_PER_INCH), dpi=DPI)
        self.axes = self.frame(Box(0, 0, WIDTH_MM, HEIGHT_MM))
        self.axes.set(xlim=(0, WIDTH_MM), ylim=(0, HEIGHT_MM))
        self.axes.set_axis_off()

    def frame(self, box: Box) -> Axes:
        """New axes that fill the box."""
        shares = (box.left / WIDTH_MM, box.bottom / HEIGHT_MM, box.width / WIDTH_MM, box.height / HEIGHT_MM)
        return self.figure.add_axes(shares)

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        """One line, with its baseline at ``y``."""
        self.axes.text(x, y, self.fonts.printable(text), **style)

    def rectangle(self, box: Box, **style: Any) -> None:
        """Takes the style of a Matplotlib patch."""
        self.axes.add_patch(Rectangle((box.left, box.bottom), box.width, box.height, **style))


def shortened(text: str, columns: int) -> str:
    """Cut to a width in which an East Asian character counts twice."""
    line = Text(text)
    line.truncate(columns, overflow="ellipsis")
    return line.plain


def wrapped(text: str, columns: int) -> list[str]:
    """All of the text, in lines of such a width."""
    lines = Text(" ".join(text.split())).wrap(Console(), columns, overflow="fold")
    return [line.plain.rstrip() for line in lines]
