"""The extents as pictures on a lattice of longitude and latitude, which is how KML lays them on the ground."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from affine import Affine
from PIL import Image

from plumbmap.codes import DRY, EXCLUDED, LIKELY, NORMAL, POSSIBLE, SURE
from plumbmap.geometry.projection import nearest_turn, x_period
from plumbmap.grid import Bounds, Grid, apply, reproject
from plumbmap.report.palette import EXTENT, rgb

DEGREES = "EPSG:4326"
METRES_PER_DEGREE = 111_700
"""The most, which is that of latitude at the poles."""
OPACITIES = {DRY: 0, POSSIBLE: 140, LIKELY: 170, SURE: 190, NORMAL: 140, EXCLUDED: 150}
"""Of 255, so that the phone's own map shows through."""
LARGEST_SIDE_PX = 2048
"""A texture that any phone can hold."""
FINENESS = 0.7
"""On a lattice 1/√2 as wide as the pixels, none is missed, however they are turned."""
MESH_PX = 128
MESH_DEGREES = 2
"""The projection is exact at points at most this far apart, and linear between them."""


class Drape(NamedTuple):
    """A picture with a palette, and its west, south, east and north."""

    image: Image.Image
    bounds: Bounds


def drapes(extent: np.ndarray, grid: Grid) -> Iterator[Drape]:
    """Tiles that cover the grid. None crosses the antimeridian, and those with only dry ground are left out."""
    source = Image.fromarray(np.minimum(extent, EXCLUDED))
    west, south, east, north = _bounds_in_degrees(grid)
    widest_parallel = math.cos(math.radians(np.clip(0, south, north)))
    step = FINENESS * min(grid.pixel_sides) / METRES_PER_DEGREE / np.array([widest_parallel, 1])
    meridians = _cuts(west, east, step[0])
    if west < (seam := 180 + 360 * math.ceil((west - 180) / 360)) < east:
        meridians = np.union1d(_cuts(west, seam, step[0]), _cuts(seam, east, step[0]))
    for (left, right), (bottom, top) in product(pairwise(meridians), pairwise(_cuts(south, north, step[1]))):
        width, height = np.ceil(np.array([right - left, top - bottom]) / step).astype(int).tolist()
        to_degrees = Affine((right - left) / width, 0, left, 0, (bottom - top) / height, top)
        image = _warped(source, grid, Grid(DEGREES, to_degrees, (height, width)))
        if image.getbbox():
            image.putpalette(
                [n for code, a in OPACITIES.items() for n in (*rgb(EXTENT.get(code, "#ffffff")), a)], "RGBA"
            )
            turns = 360 * round((left + right) / 720)
            yield Drape(image, (left - turns, bottom, right - turns, top))


def _bounds_in_degrees(grid: Grid) -> Bounds:
    """East is greater than west, even across the antimeridian."""
    rim = reproject(grid.rim, grid.crs, DEGREES)
    longitudes, latitudes = rim[np.isfinite(rim).all(1)].T
    longitudes = np.unwrap(longitudes, period=360)
    if abs(longitudes[-1] - longitudes[0]) > 180:  # the rim goes round a pole
        latitudes = np.append(latitudes, math.copysign(90, latitudes[0]))
    return longitudes.min(), max(latitudes.min(), -90), longitudes.max(), min(latitudes.max(), 90)


def _cuts(start: float, end: float, step: float) -> np.ndarray:
    return np.linspace(start, end, math.ceil((end - start) / step / LARGEST_SIDE_PX) + 1)


def _warped(source: Image.Image, grid: Grid, target: Grid) -> Image.Image:
    """By the nearest pixel. Ground off the grid is DRY, which is clear."""
    squares = target.tiles(int(np.clip(MESH_DEGREES / target.transform.a, 2, MESH_PX)))
    boxes = np.array([(col, row, col + width, row + height) for row, col, height, width in squares])
    corners = boxes[:, [(0, 1), (0, 3), (2, 3), (2, 1)]]  # anticlockwise from the top left, as Pillow takes them
    xy = target.from_pixels(corners, grid.crs)
    xy[..., 0] = nearest_turn(xy[..., 0], apply(grid.transform, grid.centre)[0], x_period(grid.crs))
    quads = apply(~grid.transform, xy).reshape(-1, 8)
    mesh = [(tuple(box), quad) for box, quad in zip(boxes.tolist(), quads.tolist())]
    return source.transform(target.shape[::-1], Image.Transform.MESH, mesh)
