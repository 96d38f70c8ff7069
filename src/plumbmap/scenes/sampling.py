"""Where the squares lie from which a scene is judged."""

import math

import numpy as np
import shapely

from plumbmap.grid import Grid, Window

SQUARE_PX = 64
LEAST_GROUND_PX = 512
"""The side of the chips on which decisions were tested. A smaller area is judged with the ground around it."""
MOST_ACROSS = 400
"""Squares of `SQUARE_PX` then touch on the largest Sentinel-1 scene."""


def spread(ground: Grid | Window, across: int, size: int = SQUARE_PX, area: shapely.Geometry = None) -> list[Window]:
    """Up to ``across`` by ``across`` squares, evenly spaced. With an ``area`` in pixels, they lie on that."""
    whole = ground.window if isinstance(ground, Grid) else ground
    if area is not None:
        return _on_area(whole, across, size, area)
    height, width = (min(side, size) for side in whole.shape)
    rows, cols = (np.linspace(0, max(side - size, 0), min(across, math.ceil(side / size))) for side in whole.shape)
    return [Window(whole.row + int(row), whole.col + int(col), height, width) for row in rows for col in cols]


def around(shape: shapely.Geometry) -> Window:
    """The smallest window that holds a shape in pixels."""
    return Window.around(np.reshape(shape.bounds, (2, 2)))


def _on_area(whole: Window, across: int, size: int, area: shapely.Geometry) -> list[Window]:
    """The lattice is the closer, the less of its window the area fills."""
    inside = area.intersection(whole.box)
    if not inside.area:
        return spread(whole, across, size)
    if (lacking := LEAST_GROUND_PX - math.sqrt(inside.area)) > 0 and max(around(inside).shape) < LEAST_GROUND_PX:
        inside = inside.envelope.buffer(lacking / 2, join_style="mitre").intersection(whole.box)
    window = around(inside)
    share = inside.area / math.prod(window.shape)
    squares = spread(window, min(round(across / math.sqrt(share)), MOST_ACROSS), size)
    row, col, height, width = np.transpose(squares)
    shapely.prepare(inside)
    chosen = np.flatnonzero(shapely.intersects_xy(inside, col + width / 2, row + height / 2))
    if len(chosen) < across:  # the area is thinner than a square
        chosen = np.flatnonzero(shapely.intersects(inside, shapely.box(col, row, col + width, row + height)))
    if not len(chosen):
        largest = max(shapely.get_parts(inside), key=shapely.area)
        return _on_area(whole, across, size, largest.point_on_surface().buffer(1))
    kept = np.linspace(0, len(chosen) - 1, min(len(chosen), across**2)).round().astype(int)
    return [squares[index] for index in chosen[kept]]
