"""The printed maps: a plain sheet for the field, and one with confidence for coordinators."""

from __future__ import annotations

import math
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Affine2D
from PIL import Image
from pyproj import CRS
from scipy import ndimage

from plumbmap import __version__
from plumbmap.codes import EXCLUDED, LIKELY, NODATA, NORMAL, POSSIBLE, SURE
from plumbmap.grid import Grid, apply, crs_name
from plumbmap.products.areas import Zones
from plumbmap.products.overview import Overview
from plumbmap.report.palette import EXTENT, percentiles, rgb, stretched

PAGE = (297, 210)
MAP_BOX = (15, 13, 196, 170)
PANEL_LEFT, PANEL_WIDTH = 218, 71
INK = "#10233f"
STYLE = {
    "text.parse_math": False, "pdf.fonttype": 42, "pdf.compression": 2, "font.size": 7.5, "text.color": INK,
    "hatch.linewidth": 0.5,
}  # fmt: skip
DOTTED = ("#fdf0a6", "#f08a24")
"""Doubtful dry ground is dotted, which tells it from water in grey print."""
CONFIDENCE = (  # best estimate, least confidence, colour, label
    (True, 90, EXTENT[SURE], "{}, confidence 90% or more"),
    (True, 70, EXTENT[LIKELY], "{}, 70 to 89%"),
    (True, 0, EXTENT[POSSIBLE], "{}, below 70%"),
    (False, 90, None, "Absent, 90% or more (image shows)"),
    (False, 70, DOTTED[0], "Absent, 70 to 89%"),
    (False, 0, DOTTED[1], "Absent, below 70%"),
)


@dataclass(frozen=True)
class Sheet:
    title: str
    subject: str
    """What is mapped: 'Water', 'Flood' or a class name."""
    acquired: str
    areas: list[dict[str, Any]]
    sources: list[str]
    cautions: list[str]
    overview: Overview
    zones: Zones


def print_maps(sheet: Sheet, folder: Path) -> None:
    backdrop = sheet.overview.backdrop
    grey = stretched(np.arange(256), percentiles(backdrop[backdrop != NODATA])).astype(np.float32)
    grey[NODATA] = 0.6
    # The image is kept pale, so that even in grey every symbol is darker than the darkest ground.
    ground = (168 + 84 * ndimage.uniform_filter(grey[backdrop], 2)).astype(np.uint8)
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        for name, audience, paint in (
            ("map", "Field map", _extents),
            ("map_confidence", "Coordinators' map", _confidence),
        ):
            figure = Figure(figsize=(PAGE[0] / 25.4, PAGE[1] / 25.4), dpi=170)
            page = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE[0]), ylim=(0, PAGE[1]))
            page.set_axis_off()
            picture, legend = _picture(sheet.overview, ground, paint(sheet))
            metres_per_mm = _map(figure, sheet, picture)
            _header(page, sheet, audience)
            _panel(page, sheet, legend, metres_per_mm)
            figure.savefig(folder / f"{name}.png", pil_kwargs={"compress_level": 2})
            figure.savefig(folder / f"{name}.pdf", metadata={"Title": sheet.title})
            figure.clear()


Key = tuple[np.ndarray, str | None, str]
Legend = list[tuple[str | None, str, str]]


def _extents(sheet: Sheet) -> list[Key]:
    extent = sheet.overview.extent
    return [
        (extent == SURE, EXTENT[SURE], f"Minimum {sheet.subject.lower()} extent: near certain"),
        ((extent == POSSIBLE) | (extent == LIKELY), "#4a9fe0", f"Maximum {sheet.subject.lower()} extent: possible"),
    ]


def _confidence(sheet: Sheet) -> list[Key]:
    extent, keys = sheet.overview.extent, []
    left = extent <= SURE
    for found, least, colour, label in CONFIDENCE:
        where = left & ((extent >= LIKELY) == found) & (sheet.overview.confidence >= least)
        left = left & ~where
        keys.append((where, colour, label.format(sheet.subject)))
    return keys


def _picture(overview: Overview, ground: np.ndarray, keys: list[Key]) -> tuple[Image.Image, Legend]:
    """Each ink is a colour for every grey of the ground."""
    greys = np.arange(256).repeat(3).reshape(256, 3)
    zoom = max(900 // max(ground.shape), 1)

    def enlarged(array: np.ndarray) -> np.ndarray:
        return array.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else array

    def paint(where: np.ndarray, ink: np.ndarray | tuple[int, int, int] | int) -> None:
        np.putmask(chosen, where, len(inks))
        inks.append(np.broadcast_to(ink, greys.shape))

    extent = enlarged(overview.extent)
    chosen, inks = np.zeros(extent.shape, np.uint16), [greys]
    rows, cols = (np.arange(n, dtype=np.int16) for n in extent.shape)
    rows, period = rows[:, None], max(max(extent.shape) // 120, 5)
    legend: Legend = []
    for where, colour, label in keys:
        if colour:
            # The ground shows faintly through, so that a reader can still find their place.
            paint(enlarged(where), np.array(rgb(colour)) * np.minimum(greys / 222, 1) ** 1.3)
        if colour in DOTTED:
            paint(enlarged(where) & (rows % period < period / 4) & (cols % period < period / 4), 40)
        legend.append((colour, "...." * (colour in DOTTED), label))
    patterns = (
        (extent == NORMAL, "#8fd0c4", "----", rows, "Normal water"),
        (extent >= EXCLUDED, "#ffffff", "////", rows + cols, "Not observed: state unknown"),
    )
    for where, colour, hatch, stripe, label in patterns:
        paint(where, rgb(colour))
        paint(where & (stripe % period < period / 5), 70)
        if where.any() or hatch == "////":
            legend.append((colour, hatch, label))
    return Image.fromarray(np.concatenate(inks).astype(np.uint8).take(256 * chosen + enlarged(ground), 0)), legend


def _map(figure: Figure, sheet: Sheet, picture: Image.Image) -> float:
    """Draw the map frame, and return the ground distance of one millimetre on the page."""
    grid, (left, bottom, width, height) = sheet.overview.grid, MAP_BOX
    upright = grid.upright()
    per_unit = np.array(upright.pixel_sides) / np.abs([upright.transform.a, upright.transform.e])
    low, high = np.reshape(grid.bounds, (2, 2))
    scale = float(((high - low) * per_unit / (width, height)).max())
    half = scale * np.array([width, height]) / per_unit / 2
    axes = figure.add_axes((left / PAGE[0], bottom / PAGE[1], width / PAGE[0], height / PAGE[1]))
    to_map = Affine2D(np.reshape(grid.transform[:9], (3, 3))) + axes.transData
    rows, cols = (n * sheet.overview.step for n in sheet.overview.extent.shape)
    axes.add_patch(Rectangle((0, 0), 1, 1, transform=axes.transAxes, fc="white", ec="#999999", hatch="///", zorder=-1))
    _zones(axes, sheet.zones, grid)
    (x0, y0), (x1, y1) = (low + high) / 2 - half, (low + high) / 2 + half
    axes.set(xlim=(x0, x1), ylim=(y1, y0) if upright.transform.e > 0 else (y0, y1))
    # Pillow brings the picture to the page's resolution several times faster than Matplotlib would.
    sides = np.linalg.norm(to_map.transform([(cols, 0), (0, rows)]) - to_map.transform((0, 0)), axis=1)
    fitted = picture.resize(np.ceil(sides).astype(int).tolist(), Image.Resampling.BILINEAR)
    axes.imshow(fitted, extent=(0, cols, rows, 0), transform=to_map, aspect="auto", interpolation="none")
    degrees = bool(grid.crs and CRS(grid.crs).is_geographic)
    for axis, signs, start, end in ((axes.xaxis, "EW", x0, x1), (axes.yaxis, "NS", y0, y1)):
        ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(start, end))
        axis.set_ticks(ticks[np.abs(ticks - (start + end) / 2) < 0.47 * (end - start)])
        axis.set_major_formatter(
            FuncFormatter(lambda v, _, s=signs: f"{abs(v):.7g}°{s[int(v < 0)]}" if degrees else f"{v:.9g}")
        )
    axes.grid(color=INK, alpha=0.35, linewidth=0.4)
    axes.tick_params(labelsize=6.5, length=2.5)
    axes.tick_params("y", labelrotation=90)
    for label in axes.get_yticklabels():
        label.set_verticalalignment("center")
    return scale


def _zones(axes: Axes, zones: Zones, grid: Grid) -> None:
    shapes = shapely.intersection(zones.area.shapes, grid.window.box)
    shown = np.flatnonzero(shapely.area(shapes) > 0)
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(shapes[shown], max(grid.shape) / 3000)))
    lines = [apply(grid.transform, shapely.get_coordinates(ring)) for ring in rings]
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.7, linestyles=(0, (5, 1.5, 1, 1.5))))
    for i in shown[np.argsort(-shapely.area(shapes[shown]))][:25]:
        x, y = grid.transform @ shapes[i].representative_point().coords[0]
        box = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1.2}
        axes.text(x, y, _short(zones.names[i], 28), ha="center", va="center", size=7, bbox=box, clip_on=True)


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _header(page: Axes, sheet: Sheet, audience: str) -> None:
    page.add_patch(Rectangle((8, 187), 281, 16, fc=INK))
    page.text(12, 196, _short(sheet.title, 72), size=15, weight="bold", color="white")
    page.text(12, 190, sheet.acquired, size=9, color="white")
    page.text(285, 190, audience, size=9, color="white", ha="right")


def _panel(page: Axes, sheet: Sheet, legend: Legend, metres_per_mm: float) -> None:
    x, y, grid = PANEL_LEFT, 184.0, sheet.overview.grid

    def heading(text: str) -> None:
        nonlocal y
        page.text(x, y - 4.5, text, size=8.5, weight="bold")
        page.plot([x, x + PANEL_WIDTH], [y - 5.8] * 2, color=INK, linewidth=0.6)
        y -= 7

    def paragraph(text: str, lines: int, **style: Any) -> None:
        nonlocal y
        text = re.sub(r"(\S{18})\S{4,}(\S{16})", r"\1…\2", text)  # the names of products
        for line in textwrap.wrap(text, 50 if style else 58, max_lines=lines, placeholder="…"):
            y -= 2.8
            page.text(x, y, line, size=6, **style)
        y -= 0.8

    heading("Legend")
    for colour, hatch, label in legend:
        y -= 4.6
        page.add_patch(Rectangle((x, y), 8, 3.6, fc=colour or "#dddddd", ec=INK, linewidth=0.4, hatch=hatch))
        page.text(x + 10, y + 0.8, _short(label, 44))
    total, unit = sheet.areas[0], "km2" if grid.crs else "px"
    heading(f"{_short(sheet.subject, 20)} area ({unit.replace('2', '²')})")
    columns = {"minimum": "Min.", "best": "Best", "maximum": "Max.", "unobserved": "Unseen"}
    worst = sorted(sheet.areas[1:], key=lambda row: -row[f"maximum_{unit}"])[: 10 - len(legend)]
    for row in [{}, {**total, "zone": "Whole scene"}, *worst]:
        y -= 3.8
        style: dict[str, Any] = {"size": 7, "weight": "normal" if row in worst else "bold"}
        page.text(x, y, _short(row["zone"], 16) if row else "", **style)
        for i, (name, label) in enumerate(columns.items()):
            page.text(x + 34 + 12.3 * i, y, _figure(row[f"{name}_{unit}"]) if row else label, ha="right", **style)
    if f"low90_{unit}" in total:
        y -= 1
        paragraph(
            f"90% interval for the whole: {_figure(total[f'low90_{unit}'])} to {_figure(total[f'high90_{unit}'])}.", 1
        )
    heading("Read with care")
    for caution in sheet.cautions[:-1][:2]:
        paragraph(caution, 5, color="#a33400", weight="bold")
    paragraph(sheet.cautions[-1], 5)
    heading("Sources")
    for source in [*sheet.sources, f"Made with plumbmap {__version__}."]:
        paragraph(source, 3)
    _scale(page, grid, metres_per_mm)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _scale(page: Axes, grid: Grid, metres_per_mm: float) -> None:
    x, y = PANEL_LEFT, 21
    power = 10 ** math.floor(math.log10(50 * metres_per_mm))
    length = max(n * power for n in (1, 2, 4, 8) if n * power <= 50 * metres_per_mm)
    quarter = length / metres_per_mm / 4
    divisor, unit = (1000, "km") if grid.crs and length >= 1000 else (1, grid.unit)
    for i in range(4):
        page.add_patch(Rectangle((x + i * quarter, y), quarter, 1.6, fc=INK if i % 2 == 0 else "white", ec=INK, lw=0.5))
    for i in (0, 2, 4):
        page.text(
            x + i * quarter, y + 2.6, f"{length / divisor * i / 4:g}" + f" {unit}" * (i == 4), ha="center", size=7
        )
    if not grid.crs or not grid.on_earth:
        page.text(x, y - 4, "Not georeferenced", size=6.5)
        return
    page.text(
        x, y - 4, f"1:{float(f'{metres_per_mm * 1000:.3g}'):,.0f} on A4. Grid: {crs_name(grid.crs)}"[:60], size=6.5
    )
    page.text(x, y - 7.2, _short(CRS(grid.crs).name, 56), size=6.5)
    upright = grid.upright()
    north = np.linalg.solve(upright.centre_jacobian, (0, 1)) * upright.pixel_sides * (1, -1)
    foot = np.array([x + PANEL_WIDTH - 5, y - 1])
    tip = foot + 8 * north / np.linalg.norm(north)
    page.annotate("", tuple(tip), tuple(foot), arrowprops={"fc": INK, "ec": INK, "width": 1, "headwidth": 7})
    page.text(tip[0], tip[1] + 0.8, "N", ha="center", weight="bold", size=9)
