"""Where the ground lies on the page."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine

from plumbmap.grid import Grid, Window, apply
from plumbmap.report.sheets.page import Box

MOST_STRIPS = 4
STRIP_GAP_MM = 11
"""Holds the coordinates of two frames."""
STRIP_OVERLAP = 0.02
"""The share of a strip that the next one repeats."""
WORTHWHILE_GAIN = 1.3
"""One more strip must enlarge the scale by this much."""
NARROWEST_MM = 30


@dataclass(frozen=True)
class Frame:
    """A box of the page that shows part of a grid, upright, with one scale in both directions."""

    box: Box
    grid: Grid
    to_page: Affine
    """From the grid's (column, row)."""
    metres_per_mm: float

    @classmethod
    def around(cls, pixels: np.ndarray, grid: Grid, box: Box) -> Frame:
        """All of ``box``, with the (column, row) points as large as they fit."""
        to_metres = _upright_metres(grid)
        metres = apply(to_metres, pixels)
        metres_per_mm = float((np.ptp(metres, axis=0) / (box.width, box.height)).max())
        return cls._centred(box, grid, to_metres, (metres.min(0) + metres.max(0)) / 2, metres_per_mm)

    @classmethod
    def strips(cls, window: Window, grid: Grid, room: Box) -> list[Frame]:
        """One frame that fits the window. Long, thin ground is cut into strips, which stand side by side."""
        to_metres = _upright_metres(grid)
        metres = apply(to_metres, shapely.get_coordinates(window.box))
        ground = np.ptp(metres, axis=0)
        along = np.arange(2) == ground.argmax()
        count, metres_per_mm = _fewest_strips(ground, along, room)
        sides = np.maximum(_strip(ground, along, count) / metres_per_mm, NARROWEST_MM)
        advance = along * (ground - sides * metres_per_mm) / max(count - 1, 1)
        # The first strip is the northern or the western one, and stands at the left or the top.
        reading_order = np.array([1, -1])
        frames = []
        for place in np.arange(count) - (count - 1) / 2:
            middle = room.centre + place * reading_order * ~along * (sides + STRIP_GAP_MM)
            left, bottom = middle - sides / 2
            centre = metres.min(0) + ground / 2 + place * reading_order * advance
            frames.append(cls._centred(Box(left, bottom, *sides), grid, to_metres, centre, metres_per_mm))
        return frames

    @classmethod
    def _centred(cls, box: Box, grid: Grid, to_metres: Affine, centre: np.ndarray, metres_per_mm: float) -> Frame:
        to_page = Affine.translation(*box.centre) @ Affine.scale(1 / metres_per_mm) @ Affine.translation(*-centre)
        return cls(box, grid, to_page @ to_metres, metres_per_mm)

    @property
    def view(self) -> shapely.Polygon:
        """The ground that is shown, in pixels."""
        return shapely.transform(self.box.polygon, partial(apply, ~self.to_page))

    def placed(self, shapes: np.ndarray | shapely.Geometry) -> Any:
        """One shape or an array of them, from pixels to the page."""
        return shapely.transform(shapes, partial(apply, self.to_page))

    def holds(self, places: np.ndarray) -> np.ndarray:
        """Whether each (x, y) of the page is in the box."""
        return (np.abs(places - self.box.centre) <= np.divide((self.box.width, self.box.height), 2)).all(-1)

    def degrees(self, places: np.ndarray) -> np.ndarray:
        """The longitude and latitude at points of the page."""
        return self.grid.from_pixels(apply(~self.to_page, places), "EPSG:4326")


def _upright_metres(grid: Grid) -> Affine:
    """From pixels to true metres at the grid's centre, along the axes of its CRS."""
    linear = np.reshape(grid.transform[:6], (2, 3))[:, :2]
    east, north = np.linalg.norm(grid.centre_jacobian @ np.linalg.inv(linear), axis=0)
    rows_run_down = grid.crs is None and grid.transform.e > 0
    return Affine.scale(east, -north if rows_run_down else north) @ grid.transform


def _strip(ground: np.ndarray, along: np.ndarray, count: int) -> np.ndarray:
    """The width and height of the ground in one of ``count`` strips."""
    return np.where(along, ground / (count - (count - 1) * STRIP_OVERLAP), ground)


def _fewest_strips(ground: np.ndarray, along: np.ndarray, room: Box) -> tuple[int, float]:
    """How many, and the metres that a millimetre then shows."""
    paper = np.array([room.width, room.height])
    best = (1, math.inf)
    for count in range(1, MOST_STRIPS + 1):
        sides = np.where(along, paper, (paper - (count - 1) * STRIP_GAP_MM) / count)
        metres_per_mm = float((_strip(ground, along, count) / sides).max())
        if count == 1 or (sides.min() >= NARROWEST_MM and metres_per_mm * WORTHWHILE_GAIN < best[1]):
            best = (count, metres_per_mm)
    return best
