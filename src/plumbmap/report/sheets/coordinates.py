"""The grid over a map, and the coordinates around it."""

import math
from functools import lru_cache

import numpy as np
from matplotlib.ticker import MaxNLocator
from pyproj import CRS

from plumbmap.grid import apply
from plumbmap.report.drawing import INK
from plumbmap.report.sheets.fonts import Lettering
from plumbmap.report.sheets.frame import Frame
from plumbmap.report.sheets.page import Page, Pen, Writing, strokes

LETTERING = Lettering(6.5)
GRID_PEN = Pen(INK, 0.12, opacity=0.35)
EDGE_PEN = Pen(INK, 0.25)
TICK_MM = 1
TICK_SPACING_MM = 26
CORNER_MM = 3.5
"""A coordinate any nearer a corner would run into those of the next edge."""
EDGE_SAMPLES = 17
HEMISPHERES = ("EW", "NS")


def draw_grid(page: Page, frame: Frame) -> None:
    """Lines at round coordinates of the scene's own CRS, written below and to the left."""
    to_crs = frame.grid.transform @ ~frame.to_page
    for axis in (0, 1):
        edge = _edge(frame, axis, is_far=False)
        values, places = _round_values(apply(to_crs, edge)[:, axis], edge, axis)
        across = np.array([(0, frame.box.height), (frame.box.width, 0)])[axis]
        page.draw(strokes(np.stack([places, places + across], 1)), GRID_PEN)
        if _is_geographic(frame.grid.crs):
            texts = [degrees_text(value, axis) for value in values]
        else:
            texts = [f"{value:.10g}" for value in values]
        _draw_ticks(page, places, texts, axis, is_far=False)
    if frame.grid.on_earth and not _is_geographic(frame.grid.crs):
        draw_degrees(page, frame)
    page.draw(frame.box.path, EDGE_PEN)


def draw_degrees(page: Page, frame: Frame, spacing_mm: float = TICK_SPACING_MM) -> None:
    """Longitude above the frame and latitude to its right, which is what a phone gives."""
    for axis in (0, 1):
        edge = _edge(frame, axis, is_far=True)
        degrees = np.unwrap(frame.degrees(edge)[:, axis], period=360)
        steps = np.diff(degrees)
        if np.isfinite(degrees).all() and ((steps > 0).all() or (steps < 0).all()):  # which fails around a pole
            values, places = _round_values(degrees, edge, axis, spacing_mm)
            _draw_ticks(page, places, [degrees_text(value, axis) for value in values], axis, is_far=True)


def degrees_text(value: float, axis: int, decimals: int = 6) -> str:
    """A longitude (axis 0) or a latitude (axis 1).

    >>> degrees_text(181.5, 0)
    '178.5°W'
    """
    value = round((value + 180) % 360 - 180, decimals)
    return f"{abs(value):.9g}°{HEMISPHERES[axis][int(value < 0)]}"


@lru_cache(maxsize=64)
def _is_geographic(crs: str | None) -> bool:
    return crs is not None and CRS(crs).is_geographic


def _edge(frame: Frame, axis: int, is_far: bool) -> np.ndarray:
    """Points along the edge that runs with the axis. The far edges are the top and the right."""
    box = frame.box
    if axis == 0:
        y = box.top if is_far else box.bottom
        return np.linspace((box.left, y), (box.right, y), EDGE_SAMPLES)
    x = box.right if is_far else box.left
    return np.linspace((x, box.bottom), (x, box.top), EDGE_SAMPLES)


def _round_values(
    along_edge: np.ndarray, edge: np.ndarray, axis: int, spacing_mm: float = TICK_SPACING_MM
) -> tuple[np.ndarray, np.ndarray]:
    """Round numbers among the values along an edge, and their places. There is at least one."""
    start, end = edge[[0, -1], axis] + CORNER_MM * np.array([1, -1])
    low, high = np.sort(np.interp((start, end), edge[:, axis], along_edge))
    most = max(math.floor((edge[-1, axis] - edge[0, axis]) / spacing_mm), 1)
    values = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(low, high))
    values = values[(values >= low) & (values <= high)]
    order = np.argsort(along_edge)
    return values, np.column_stack([np.interp(values, along_edge[order], edge[order, i]) for i in (0, 1)])


def _draw_ticks(page: Page, places: np.ndarray, texts: list[str], axis: int, is_far: bool) -> None:
    """If the coordinates are too long for their ticks, only every second or third is written."""
    longest = max((page.fonts.width(text, LETTERING) for text in texts), default=0) + TICK_MM
    every = max(math.ceil(longest / np.abs(np.diff(places[:, axis])).min(initial=np.inf)), 1)
    places = places[::every]
    outward = np.array([(0, 1), (1, 0)])[axis] * (1 if is_far else -1)
    page.draw(strokes(np.stack([places, places + TICK_MM * outward], 1)), EDGE_PEN)
    # Letters stand on their baseline, which is the side nearer the frame at the top and at the left.
    stands_on_frame = is_far == (axis == 0)
    gap = TICK_MM + (0.5 if stands_on_frame else LETTERING.height)
    for (x, y), text in zip(places + gap * outward, texts[::every]):
        if axis == 0:
            page.text(x, y, text, LETTERING, "centre")
        else:
            page.marks.append(Writing(x, y - page.fonts.width(text, LETTERING) / 2, text, LETTERING, 90))
