"""Pages as PDF, with real text, and as PNG."""

import itertools
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from affine import Affine
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox
from PIL import Image

from plumbmap.report.drawing import own_style
from plumbmap.report.sheets.fonts import MM_PER_POINT, Fonts, font_of
from plumbmap.report.sheets.inks import GROUND_GREYS, INKS
from plumbmap.report.sheets.page import DPI, HEIGHT_MM, MM_PER_INCH, WIDTH_MM, Box, Page, Picture, Shape, Writing

STYLE = {"pdf.compression": 2, "pdf.fonttype": 3, "text.hinting": "none"}
"""Type 3 takes any font, and is still text to search and copy. Type 42 costs 0.15 s a font to embed."""
PX_PER_MM = DPI / MM_PER_INCH
TINTS = 10
"""Of each ink in the PNG's palette, for the soft edges of lines and letters."""
PALETTE_SIZE = 256


def save(pages: Sequence[Page], stem: Path, title: str) -> None:
    """Write ``stem`` as PDF and as PNG, which has the pages one under another."""
    with own_style(STYLE):
        with PdfPages(stem.with_suffix(".pdf"), metadata={"Title": title}) as pdf:
            for page in pages:
                figure = Figure(figsize=(WIDTH_MM / MM_PER_INCH, HEIGHT_MM / MM_PER_INCH), frameon=False)
                figure.add_artist(_PdfPage(page))
                pdf.savefig(figure)
                figure.clear()  # which frees the marks at once
        pixels = np.vstack([_rasterised(page) for page in pages])
    # With a palette the file is a quarter of the size, and is written five times as fast.
    image = Image.fromarray(pixels).convert("RGB").quantize(palette=_palette(), dither=Image.Dither.NONE)
    image.save(stem.with_suffix(".png"), compress_level=2, dpi=(DPI, DPI))


class _PdfPage(Artist):
    def __init__(self, page: Page) -> None:
        super().__init__()
        self.page = page

    def draw(self, renderer: RendererBase) -> None:
        for mark in self.page.marks:
            if isinstance(mark, Shape):
                _draw_shape(renderer, mark)
            elif isinstance(mark, Writing):
                _draw_writing(renderer, mark, self.page.fonts)
            else:
                _embed_picture(renderer, mark)


def _rasterised(page: Page) -> np.ndarray:
    renderer = RendererAgg(int(WIDTH_MM * PX_PER_MM), int(HEIGHT_MM * PX_PER_MM), DPI)
    pixels = np.asarray(renderer.buffer_rgba())
    pixels[:] = 255
    for mark in page.marks:
        if isinstance(mark, Shape):
            _draw_shape(renderer, mark)
        elif isinstance(mark, Picture):
            _paste_picture(pixels, mark)
        else:
            _paste_writing(renderer, mark, page.fonts)
    return pixels


def _units_per_mm(renderer: RendererBase) -> float:
    return renderer.points_to_pixels(1 / MM_PER_POINT)


def _clip(renderer: RendererBase, box: Box | None) -> Bbox | None:
    return Bbox.from_bounds(*np.multiply(box, _units_per_mm(renderer))) if box else None


def _draw_shape(renderer: RendererBase, shape: Shape) -> None:
    pen = shape.pen
    context = renderer.new_gc()
    context.set_foreground(to_rgba(pen.colour or "none", pen.opacity), isRGBA=True)
    context.set_linewidth(pen.width / MM_PER_POINT if pen.colour else 0)
    context.set_capstyle("round" if pen.is_round else "butt")
    context.set_joinstyle("round" if pen.is_round else "miter")
    context.set_dashes(0, [length / MM_PER_POINT for length in pen.dashes] or None)
    context.set_clip_rectangle(_clip(renderer, shape.clip))
    context.set_snap(False if pen.is_round else None)
    fill = to_rgba(pen.fill, pen.opacity) if pen.fill else None
    renderer.draw_path(context, shape.path, Affine2D().scale(_units_per_mm(renderer)), fill)
    context.restore()


def _draw_writing(renderer: RendererBase, writing: Writing, fonts: Fonts) -> None:
    x, y = np.multiply((writing.x, writing.y), _units_per_mm(renderer))
    if renderer.flipy():
        y = renderer.get_canvas_width_height()[1] - y
    context = renderer.new_gc()
    context.set_foreground(writing.lettering.colour)
    renderer.draw_text(context, x, y, writing.text, font_of(writing.text, writing.lettering, fonts), writing.angle)
    context.restore()


def _paste_writing(renderer: RendererAgg, writing: Writing, fonts: Fonts) -> None:
    line, start = _rendered_line(writing._replace(x=0, y=0), fonts)
    x, y = np.round(np.multiply((writing.x, writing.y), PX_PER_MM)) - start
    renderer.draw_image(renderer.new_gc(), x, y, line)


@lru_cache(maxsize=256)
def _rendered_line(writing: Writing, fonts: Fonts) -> tuple[np.ndarray, np.ndarray]:
    """The line's pixels, bottom row first, and the place of its start among them.

    Most lines recur on every sheet, and Matplotlib would render them again letter by letter.
    """
    height = writing.lettering.height
    reach = Bbox([(-height, -height), (fonts.width(writing.text, writing.lettering) + height, 1.5 * height)])
    corners = Affine2D().rotate_deg(writing.angle).scale(PX_PER_MM).transform(reach.corners())
    start = np.ceil(-corners.min(0))
    columns, rows = np.ceil(start + corners.max(0))
    renderer = RendererAgg(int(columns), int(rows), DPI)
    x, y = start / PX_PER_MM
    _draw_writing(renderer, writing._replace(x=x, y=y), fonts)
    return np.array(renderer.buffer_rgba())[::-1], start


def _embed_picture(renderer: RendererBase, picture: Picture) -> None:
    """At its own resolution. PDF draws an image on the unit square, with its first row at the top."""
    width, height = picture.image.size
    placing = Affine.scale(_units_per_mm(renderer)) @ picture.to_page @ Affine(width, 0, 0, 0, -height, height)
    context = renderer.new_gc()
    context.set_clip_rectangle(_clip(renderer, picture.clip))
    bottom_first = np.asarray(picture.image.convert("RGB"))[::-1]
    renderer.draw_image(context, 0, 0, bottom_first, Affine2D(np.reshape(placing[:9], (3, 3))))
    context.restore()


def _paste_picture(pixels: np.ndarray, picture: Picture) -> None:
    """Pillow does this several times faster than Matplotlib."""
    image = picture.image.convert("RGBA")
    to_pixels = Affine(PX_PER_MM, 0, 0, 0, -PX_PER_MM, len(pixels)) @ picture.to_page
    shrinking = np.minimum([math.hypot(*step) for step in to_pixels.column_vectors[:2]], 1)
    size = np.ceil(shrinking * image.size).astype(int)
    to_pixels @= Affine.scale(*(image.size / size))
    # Averaging fades a thin channel, where the nearest pixel would break it up.
    image = image.resize(size.tolist(), Image.Resampling.BOX)
    left, bottom, right, top = np.round(PX_PER_MM * np.array(picture.clip.polygon.bounds)).astype(int)
    frame = pixels[len(pixels) - top : len(pixels) - bottom, left:right]
    to_image = ~to_pixels @ Affine.translation(left, len(pixels) - top)
    frame[:] = image.transform(frame.shape[1::-1], Image.Transform.AFFINE, to_image[:6], fillcolor="white")


@cache
def _palette() -> Image.Image:
    """Every ink with its tints, the greys, and a coarse cube for the edges where two inks meet."""
    strengths = np.linspace(1, 0, TINTS, endpoint=False)[:, None]
    tints = [255 - strengths * (255 - 255 * np.array(to_rgba(ink)[:3])) for ink in INKS]
    greys = np.repeat([*range(0, GROUND_GREYS[0], 12), *GROUND_GREYS, 255], 3).reshape(-1, 3)
    cube = np.array(list(itertools.product((0, 85, 170, 255), repeat=3)))
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.vstack([*tints, greys, cube])[:PALETTE_SIZE].round().astype(np.uint8).tobytes())
    return palette
