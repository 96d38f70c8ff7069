"""The map itself: the picture in its place, the zones, and the coordinate grid."""

from __future__ import annotations

from functools import partial

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Affine2D
from PIL import Image
from pyproj import CRS

from plumbmap.grid import Grid, apply
from plumbmap.products.overview import Overview
from plumbmap.report.drawing import INK
from plumbmap.report.sheets.content import Sheet
from plumbmap.report.sheets.page import Box, Page, shortened

MOST_ZONE_NAMES = 25
ZONE_NAME_COLUMNS = 28
OUTLINE_STEPS_ACROSS = 3000
"""Zones are simplified to this share of the scene, which is finer than the print."""
CORNER_MARGIN = 0.03
"""Ticks this near a corner, as a share of the side, would run into those of the other axis."""


def draw_map(page: Page, box: Box, sheet: Sheet, picture: Image.Image) -> float:
    """Returns the ground distance of one millimetre on the page."""
    grid = sheet.overview.grid
    axes = page.frame(box)
    metres_per_mm = _fit(axes, box, grid)
    axes.add_patch(Rectangle((0, 0), 1, 1, transform=axes.transAxes, fc="white", ec="#999999", hatch="///", zorder=-1))
    _draw_zones(page, axes, sheet)
    _draw_picture(axes, sheet.overview, picture)
    _draw_grid(axes, grid)
    return metres_per_mm


def _fit(axes: Axes, box: Box, grid: Grid) -> float:
    """Centre the scene in the box, with one scale on the ground in both directions."""
    upright = grid.upright()
    metres_per_unit = np.array(upright.pixel_sides) / np.abs([upright.transform.a, upright.transform.e])
    sides_mm = np.array([box.width, box.height])
    low, high = np.reshape(grid.bounds, (2, 2))
    metres_per_mm = float(((high - low) * metres_per_unit / sides_mm).max())
    centre = (low + high) / 2
    half = metres_per_mm * sides_mm / metres_per_unit / 2
    left, bottom = centre - half
    right, top = centre + half
    rows_run_up = upright.transform.e > 0
    axes.set(xlim=(left, right), ylim=(top, bottom) if rows_run_up else (bottom, top))
    return metres_per_mm


def _draw_picture(axes: Axes, overview: Overview, picture: Image.Image) -> None:
    to_page = Affine2D(np.reshape(overview.grid.transform[:9], (3, 3))) + axes.transData
    rows, cols = overview.step * np.array(overview.extent.shape)
    sides = to_page.transform([(cols, 0), (0, rows)]) - to_page.transform((0, 0))
    size = np.ceil(np.linalg.norm(sides, axis=1)).astype(int)
    # Pillow brings the picture to the page's resolution several times faster than Matplotlib would.
    fitted = picture.resize(size.tolist(), Image.Resampling.BILINEAR)
    axes.imshow(fitted, extent=(0, cols, rows, 0), transform=to_page, aspect="auto", interpolation="none")


def _draw_zones(page: Page, axes: Axes, sheet: Sheet) -> None:
    grid = sheet.overview.grid
    shapes = shapely.intersection(sheet.zones.area.shapes, grid.window.box)
    shown = np.flatnonzero(shapely.area(shapes) > 0)
    simplified = shapely.simplify(shapes[shown], max(grid.shape) / OUTLINE_STEPS_ACROSS)
    rings = shapely.get_rings(shapely.get_parts(simplified))
    lines = [apply(grid.transform, shapely.get_coordinates(ring)) for ring in rings]
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.7, linestyles=(0, (5, 1.5, 1, 1.5))))
    largest_first = shown[np.argsort(-shapely.area(shapes[shown]))]
    plate = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1.2}
    for zone in largest_first[:MOST_ZONE_NAMES]:
        x, y = grid.transform @ shapes[zone].representative_point().coords[0]
        name = page.fonts.printable(shortened(sheet.zones.names[zone], ZONE_NAME_COLUMNS))
        axes.text(x, y, name, ha="center", va="center", size=7, bbox=plate, clip_on=True)


def _draw_grid(axes: Axes, grid: Grid) -> None:
    in_degrees = bool(grid.crs and CRS(grid.crs).is_geographic)
    _set_ticks(axes.xaxis, "EW" if in_degrees else None)
    _set_ticks(axes.yaxis, "NS" if in_degrees else None)
    axes.grid(color=INK, alpha=0.35, linewidth=0.4)
    axes.tick_params(labelsize=6.5, length=2.5)
    axes.tick_params("y", labelrotation=90)
    for label in axes.get_yticklabels():
        label.set_verticalalignment("center")


def _set_ticks(axis: Axis, hemispheres: str | None) -> None:
    start, end = sorted(axis.get_view_interval())
    margin = CORNER_MARGIN * (end - start)
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(start, end))
    axis.set_ticks(ticks[(ticks > start + margin) & (ticks < end - margin)])
    axis.set_major_formatter(FuncFormatter(partial(_coordinate, hemispheres)))


def _coordinate(hemispheres: str | None, value: float, _position: int) -> str:
    if hemispheres is None:
        return f"{value:.9g}"
    return f"{abs(value):.7g}°{hemispheres[1] if value < 0 else hemispheres[0]}"
