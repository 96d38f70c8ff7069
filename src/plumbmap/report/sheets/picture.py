"""The extents or their confidence, painted over the image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from plumbmap.codes import EXCLUDED, LIKELY, NODATA, NORMAL, POSSIBLE, SURE
from plumbmap.products.overview import Overview
from plumbmap.report.palette import EXTENT, percentiles, rgb, stretched

DARKEST_GROUND = 168
"""The image is kept pale, so that even in grey print every symbol is darker than the darkest ground."""
GROUND_RANGE = 84
FULL_COLOUR_GROUND = 222
"""Darker ground shows faintly through a colour, so that a reader can still find their place."""
SHADE_POWER = 1.3
SMALLEST_SIDE_PX = 900
"""A smaller scene is enlarged, so that its patterns are as fine as a large one's."""
PERIODS_ACROSS = 120
SHORTEST_PERIOD_PX = 5
DOT_GREY = 40
STRIPE_GREY = 70
DOTS = "...."
LEVEL_LINES = "----"
DIAGONAL_LINES = "////"


class Symbol(NamedTuple):
    """An entry of the legend. Without a colour, the image shows."""

    label: str
    colour: str | None
    hatch: str = ""


Painted = list[tuple[Symbol, np.ndarray]]
"""Each symbol with the pixels that it covers."""


def extent_symbols(overview: Overview, subject: str) -> Painted:
    """For the field: the minimum and the maximum extent."""
    minimum = Symbol(f"Minimum {subject.lower()} extent: near certain", EXTENT[SURE])
    maximum = Symbol(f"Maximum {subject.lower()} extent: possible", "#4a9fe0")
    return [(minimum, overview.extent == SURE), (maximum, np.isin(overview.extent, (POSSIBLE, LIKELY)))]


def confidence_symbols(overview: Overview, subject: str) -> Painted:
    """For coordinators. Doubtful dry ground is dotted, which tells it from water in grey print."""
    found = (overview.extent == LIKELY) | (overview.extent == SURE)
    absent = overview.extent < LIKELY
    high = overview.confidence >= 90
    low = overview.confidence < 70
    middle = ~high & ~low
    return [
        (Symbol(f"{subject}, confidence 90% or more", EXTENT[SURE]), found & high),
        (Symbol(f"{subject}, 70 to 89%", EXTENT[LIKELY]), found & middle),
        (Symbol(f"{subject}, below 70%", EXTENT[POSSIBLE]), found & low),
        (Symbol("Absent, 90% or more (image shows)", None), absent & high),
        (Symbol("Absent, 70 to 89%", "#fdf0a6", DOTS), absent & middle),
        (Symbol("Absent, below 70%", "#f08a24", DOTS), absent & low),
    ]


def mask_symbols(overview: Overview) -> Painted:
    """Normal water, where there is any, and ground that was not observed."""
    normal = overview.extent == NORMAL
    symbols = [(Symbol("Normal water", "#8fd0c4", LEVEL_LINES), normal)] if normal.any() else []
    unobserved = Symbol("Not observed, or cannot be told", "#ffffff", DIAGONAL_LINES)
    return [*symbols, (unobserved, overview.extent >= EXCLUDED)]


def pale_ground(backdrop: np.ndarray) -> np.ndarray:
    """The image in pale greys, smoothed a little against speckle."""
    brightness = stretched(np.arange(256), percentiles(backdrop[backdrop != NODATA])).astype(np.float32)
    brightness[NODATA] = 0.6
    return (DARKEST_GROUND + GROUND_RANGE * ndimage.uniform_filter(brightness[backdrop], 2)).astype(np.uint8)


def paint(ground: np.ndarray, symbols: Painted) -> Image.Image:
    """Each pixel takes an ink, which is a colour for every grey of the ground, so one look-up paints them all."""
    zoom = max(SMALLEST_SIDE_PX // max(ground.shape), 1)
    ground = _enlarged(ground, zoom)
    greys = np.arange(256).repeat(3).reshape(256, 3)
    inks = [greys]
    ink_numbers = np.zeros(ground.shape, np.uint16)

    def add(where: np.ndarray, ink: np.ndarray | int) -> None:
        np.putmask(ink_numbers, where, len(inks))
        inks.append(np.broadcast_to(ink, greys.shape))

    shade = np.minimum(greys / FULL_COLOUR_GROUND, 1) ** SHADE_POWER
    for symbol, where in symbols:
        if symbol.colour is None:
            continue
        covered = _enlarged(where, zoom)
        colour = np.array(rgb(symbol.colour))
        striped = symbol.hatch in (LEVEL_LINES, DIAGONAL_LINES)
        add(covered, colour if striped else colour * shade)
        if symbol.hatch:
            add(covered & _pattern(symbol.hatch, *ground.shape), STRIPE_GREY if striped else DOT_GREY)
    table = np.concatenate(inks).astype(np.uint8)
    return Image.fromarray(table.take(256 * ink_numbers + ground, 0))


def _enlarged(array: np.ndarray, zoom: int) -> np.ndarray:
    return array.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else array


def _pattern(hatch: str, height: int, width: int) -> np.ndarray:
    period = max(max(height, width) // PERIODS_ACROSS, SHORTEST_PERIOD_PX)
    rows = np.arange(height, dtype=np.int16)[:, None]
    cols = np.arange(width, dtype=np.int16)
    if hatch == DOTS:
        return (rows % period < period / 4) & (cols % period < period / 4)
    across = rows if hatch == LEVEL_LINES else rows + cols
    return across % period < period / 5
