"""An A4 page as a list of marks, in millimetres from its lower left corner.

Matplotlib's axes and artists cost far more than the drawing itself, so marks go straight to its renderers.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import shapely
from affine import Affine
from matplotlib.path import Path
from PIL import Image

from plumbmap.geometry.shapes import simple_parts
from plumbmap.report.sheets.fonts import Fonts, Lettering

WIDTH_MM = 297
HEIGHT_MM = 210
MM_PER_INCH = 25.4
DPI = 170
ALIGNMENTS = {"left": 0, "centre": 0.5, "right": 1}
"""The share of a text that lies before its anchor."""


class Box(NamedTuple):
    """A rectangle on the page."""

    left: float
    bottom: float
    width: float
    height: float

    @property
    def right(self) -> float:
        """The x of its right edge."""
        return self.left + self.width

    @property
    def top(self) -> float:
        """The y of its upper edge."""
        return self.bottom + self.height

    @property
    def centre(self) -> np.ndarray:
        """As (x, y)."""
        return np.array([self.left + self.width / 2, self.bottom + self.height / 2])

    @property
    def polygon(self) -> shapely.Polygon:
        """For Shapely."""
        return shapely.box(self.left, self.bottom, self.right, self.top)

    @property
    def path(self) -> Path:
        """For drawing."""
        return Path(shapely.get_coordinates(self.polygon), closed=True)


class Pen(NamedTuple):
    """How a path is drawn. Lengths are millimetres."""

    colour: str | None
    width: float = 0.15
    fill: str | None = None
    dashes: tuple[float, ...] = ()
    opacity: float = 1
    is_round: bool = False
    """Whether ends and bends are. Such a pen draws a segment without length as a dot."""


class Shape(NamedTuple):
    """A path, shown only inside ``clip`` if there is one."""

    path: Path
    pen: Pen
    clip: Box | None = None


class Writing(NamedTuple):
    """One line from the left end of its baseline, turned anticlockwise by ``angle`` degrees."""

    x: float
    y: float
    text: str
    lettering: Lettering
    angle: float = 0


class Picture(NamedTuple):
    """An image whose (column, row) coordinates ``to_page`` places, shown only inside ``clip``."""

    image: Image.Image
    to_page: Affine
    clip: Box


Mark = Shape | Writing | Picture


@dataclass
class Page:
    """Later marks cover earlier ones."""

    fonts: Fonts
    marks: list[Mark] = field(default_factory=list)

    def text(
        self, x: float, y: float, text: str, lettering: Lettering, align: Literal["left", "centre", "right"] = "left"
    ) -> None:
        """One level line, with its baseline at ``y``."""
        if printable := self.fonts.printable(text):
            before = ALIGNMENTS[align] * self.fonts.width(printable, lettering) if align != "left" else 0
            self.marks.append(Writing(x - before, y, printable, lettering))

    def draw(self, path: Path, *pens: Pen, clip: Box | None = None) -> None:
        """With each pen in turn, so that the first can be a casing."""
        if len(path):
            self.marks.extend(Shape(path, pen, clip) for pen in pens)


def path_of(shapes: np.ndarray | shapely.Geometry) -> Path:
    """Lines, and the rings of polygons, as one path."""
    shapes = np.atleast_1d(shapes)
    has_parts = shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON
    parts = np.concatenate([shapes[~has_parts], simple_parts(shapes[has_parts])[0]])  # splitting copies a shape
    is_polygon = shapely.get_dimensions(parts) == 2
    rings = shapely.get_rings(shapely.orient_polygons(parts[is_polygon]))
    xy, owner = shapely.get_coordinates(np.concatenate([parts[~is_polygon], rings]), return_index=True)
    return Path(xy, np.where(np.diff(owner, prepend=-1) > 0, Path.MOVETO, Path.LINETO))


def borders(polygons: np.ndarray) -> Path:
    """The outlines, with an edge that two share only once. Twice, its dashes would merge and look like a road."""
    path = path_of(polygons)
    xy = np.asarray(path.vertices)
    ends = np.flatnonzero(np.asarray(path.codes) == Path.LINETO)
    _, first = np.unique((xy[ends - 1] + xy[ends]) @ (1, 1j), return_index=True)
    codes = np.full(len(xy), Path.MOVETO)
    codes[ends[first]] = Path.LINETO
    is_used = (codes == Path.LINETO) | (np.roll(codes, -1) == Path.LINETO)
    return Path(xy[is_used], codes[is_used])


def joined(path: Path) -> Path:
    """A line that starts where the last one ended goes on from it, which is quicker to draw."""
    xy = np.asarray(path.vertices)
    is_repeat = np.zeros(len(xy), bool)
    is_repeat[1:] = (xy[1:] == xy[:-1]).all(1) & (np.asarray(path.codes)[1:] == Path.MOVETO)
    return Path(xy[~is_repeat], np.asarray(path.codes)[~is_repeat])


def stamped(places: np.ndarray, outline: np.ndarray) -> Path:
    """The same outline, given by its points around (0, 0), at each place."""
    return strokes(places[:, None] + outline)


def strokes(points: np.ndarray) -> Path:
    """A line for each row of a ``(line, point, 2)`` array."""
    codes = np.full(points.shape[:2], Path.LINETO)
    codes[:, 0] = Path.MOVETO
    path = Path(points.reshape(-1, 2), codes.ravel())
    path.should_simplify = False  # which would drop the dots
    return path
