"""The extents or their confidence, painted over the image."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import shapely
from affine import Affine
from matplotlib.path import Path
from PIL import Image
from scipy import ndimage

from plumbmap.codes import DRY, EXCLUDED, LIKELY, NODATA, NORMAL, POSSIBLE, SURE
from plumbmap.grid import Window, apply
from plumbmap.products.overview import Overview
from plumbmap.report.palette import EXTENT, percentiles, rgb, stretched
from plumbmap.report.sheets import inks
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.page import Box, Page, Pen, Picture, strokes

Pattern = Literal["level", "upright", "diagonal"]
Sampler = Callable[[Affine, tuple[int, int]], np.ndarray]
"""Takes a lattice's transform to the page, and its width and height. Gives a mask of the lattice."""
ANGLES = {"level": 0, "upright": 90, "diagonal": 45}
PATTERN_PEN = Pen(inks.PATTERN, 0.15)
PATTERN_SPACING_MM = 1.2
PATTERN_STEP_MM = 0.3
"""A pattern's lines follow the outline of its ground this closely."""
COARSEST_DETAIL_MM = 0.2
FINEST_CHANNEL_MM = 0.16
TRUE_WIDTH_PX = 1000
"""Up to this size, a scene is drawn pixel for pixel."""


class Symbol(NamedTuple):
    """An entry of the legend. Without a colour, the image shows."""

    label: str
    colour: str | None
    pattern: Pattern | None = None


Painted = list[tuple[Symbol, np.ndarray]]
"""Each symbol with the cells that it covers."""


def extent_symbols(overview: Overview, subject: str) -> Painted:
    """For the field: the three extents."""
    labels = {
        SURE: f"Minimum {subject.lower()} extent: near certain",
        LIKELY: "Best estimate: adds what is likely",
        POSSIBLE: "Maximum: adds what is possible",
    }
    return [(Symbol(label, EXTENT[code]), overview.extent == code) for code, label in labels.items()]


def confidence_symbols(overview: Overview, subject: str) -> Painted:
    """For coordinators. Doubtful dry ground has upright lines, which tell it from water in grey print."""
    found = (overview.extent == LIKELY) | (overview.extent == SURE)
    absent = overview.extent < LIKELY
    high = overview.confidence >= 90
    low = overview.confidence < 70
    middle = ~high & ~low
    return [
        (Symbol(f"{subject}, confidence 90% or more", EXTENT[SURE]), found & high),
        (Symbol(f"{subject}, 70 to 89%", EXTENT[LIKELY]), found & middle),
        (Symbol(f"{subject}, below 70%", EXTENT[POSSIBLE]), found & low),
        (Symbol("Absent, below 70%", inks.MUCH_DOUBT, "upright"), absent & low),
        (Symbol("Absent, 70 to 89%", inks.SOME_DOUBT, "upright"), absent & middle),
        (Symbol("Absent, 90% or more (image shows)", None), absent & high),
    ]


def mask_symbols(overview: Overview) -> Painted:
    """Normal water, where there is any, and last the ground that was not observed."""
    normal = overview.extent == NORMAL
    symbols = [(Symbol("Normal water", inks.NORMAL_WATER, "level"), normal)] if normal.any() else []
    unobserved = Symbol("Not observed, or cannot be told", inks.WHITE, "diagonal")
    return [*symbols, (unobserved, overview.extent >= EXCLUDED)]


def legible(overview: Overview, frame: Frame) -> Overview:
    """With channels wide enough to print."""
    cell_mm = overview.step * overview.grid.pixel_size / frame.metres_per_mm
    is_large = max(overview.grid.shape) > TRUE_WIDTH_PX
    return overview.with_wider_channels() if is_large and cell_mm < FINEST_CHANNEL_MM else overview


def pale_ground(overview: Overview) -> np.ndarray:
    """The image as places in GROUND_GREYS, stretched for the ground that shows and smoothed against speckle."""
    backdrop = overview.backdrop
    brightness = stretched(np.arange(256), percentiles(backdrop[overview.extent == DRY])).astype(np.float32)
    brightness[NODATA] = 0.6
    smooth = ndimage.uniform_filter(brightness[backdrop], 3)
    return (smooth * (len(inks.GROUND_GREYS) - 1)).round().astype(np.uint8)


def paint(ground: np.ndarray, symbols: Painted) -> Image.Image:
    """An image with a palette: the greys of the ground, then a colour for each symbol."""
    numbers = ground.copy()
    colours = [(grey, grey, grey) for grey in inks.GROUND_GREYS]
    for symbol, where in symbols:
        if symbol.colour:
            np.putmask(numbers, where, len(colours))
            colours.append(rgb(symbol.colour))
    return _with_palette(numbers, colours)


def _with_palette(numbers: np.ndarray, colours: Sequence[Sequence[int]]) -> Image.Image:
    image = Image.fromarray(numbers)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def cells_to_page(frame: Frame, overview: Overview) -> Affine:
    """Places an overview, which may be of a part of the frame's grid."""
    return frame.to_page @ ~frame.grid.transform @ overview.grid.transform @ Affine.scale(overview.step)


def draw_picture(
    page: Page, frame: Frame, overview: Overview, image: Image.Image, symbols: Painted, detail: np.ndarray
) -> None:
    """The part of the image that the frame shows, and the patterns over it. The last symbol also lies beyond it.

    ``detail`` holds points of the page to darken, where they hide no colour.
    """
    to_page = cells_to_page(frame, overview)
    all_cells = Window(0, 0, *overview.extent.shape)
    shown = Window.around(apply(~to_page, shapely.get_coordinates(frame.box.polygon))).overlap(all_cells)
    part = image.crop(shown.box.bounds)
    picture = Picture(part, to_page @ Affine.translation(shown.col, shown.row), frame.box)
    page.marks.append(_with_detail(picture, detail) if len(detail) else picture)
    for symbol, where in symbols:
        is_last = symbol is symbols[-1][0]
        if symbol.pattern and (is_last or where.any()):
            draw_pattern(page, frame.box, symbol.pattern, sampler(where, to_page, beyond=is_last))


def _with_detail(picture: Picture, detail: np.ndarray) -> Picture:
    """Enlarged, if its pixels are coarser than the detail."""
    zoom = math.ceil(math.sqrt(abs(picture.to_page.determinant)) / COARSEST_DETAIL_MM)
    numbers = np.asarray(picture.image).repeat(zoom, 0).repeat(zoom, 1)
    to_page = picture.to_page @ Affine.scale(1 / zoom)
    pixels = np.floor(apply(~to_page, detail)).astype(int)
    cols, rows = pixels[((pixels >= 0) & (pixels < numbers.shape[::-1])).all(1)].T
    colours = np.reshape(picture.image.getpalette() or [], (-1, 3))
    is_grey = np.ptp(colours, axis=1) == 0
    under = numbers[rows, cols]
    numbers[rows, cols] = np.where(is_grey[under], len(colours), under)
    return Picture(_with_palette(numbers, [*colours, rgb(inks.DETAIL)]), to_page, picture.clip)


def draw_pattern(page: Page, box: Box, pattern: Pattern, covers: Sampler | None = None) -> None:
    """Lines over the box, as fine at any scale, or over the part of it that ``covers`` gives."""
    page.draw(hatching(box, ANGLES[pattern], PATTERN_SPACING_MM, covers), PATTERN_PEN, clip=box)


def hatching(box: Box, angle: float, spacing_mm: float, covers: Sampler | None) -> Path:
    """Parallel lines that reach at least to the box's edges."""
    turn = Affine.translation(*box.centre) @ Affine.rotation(angle)
    reach = np.abs(apply(~turn, shapely.get_coordinates(box.polygon))).max(0)
    lattice = turn @ Affine.translation(*-reach) @ Affine.scale(PATTERN_STEP_MM, spacing_mm)
    size = math.ceil(2 * reach[0] / PATTERN_STEP_MM), math.ceil(2 * reach[1] / spacing_mm)
    covered = covers(lattice, size) if covers else np.ones(size[::-1], bool)
    lines, steps = np.nonzero(np.diff(covered, axis=1, prepend=False, append=False))
    ends = apply(lattice, np.column_stack([steps, lines + 0.5]))
    return strokes(ends.reshape(-1, 2, 2))


def sampler(where: np.ndarray, to_page: Affine, beyond: bool) -> Sampler:
    """Of a mask that ``to_page`` places. ``beyond`` is its value outside."""

    def covers(lattice: Affine, size: tuple[int, int]) -> np.ndarray:
        mask = Image.fromarray(where.view(np.uint8))
        to_cells = ~to_page @ lattice
        return np.asarray(mask.transform(size, Image.Transform.AFFINE, to_cells[:6], fillcolor=int(beyond))) > 0

    return covers
