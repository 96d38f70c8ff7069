"""Shapes from one CRS in another. Edges are straight in a shape's own CRS, and longitude is a circle."""

import re
from functools import lru_cache

import numpy as np
import shapely
from pyproj import CRS, Geod, Transformer

from plumbmap.geometry.shapes import expand, segments
from plumbmap.grid import Grid, reproject, transformer

METRES_PER_RADIAN = 6_371_000
SHORT_SEGMENT_M = 1000
"""A parallel of this length leaves its chord by L^2 tan(latitude) / 8R, which is 2 cm at 45 degrees."""
SEAM_JUMP_TURNS = 0.75
"""A segment that spans over 270 degrees of longitude is taken to go the short way round, across the seam."""
SEAM_HEIGHT_TURNS = 1 / 6
"""But not in a shape over 60 degrees tall, such as a box from 179.9 W to 179.9 E that stands for the world."""


@lru_cache(maxsize=64)
def x_period(crs: str | None) -> float | None:
    """The change in x once round the earth, for degrees and cylindrical projections. None where x does not repeat."""
    geodetic = None if crs is None else CRS(crs).geodetic_crs
    if crs is None or geodetic is None:
        return None
    turn = round(2 * np.pi / geodetic.axis_info[0].unit_conversion_factor, 6)
    if CRS(crs).is_geographic:
        return turn
    x, _ = transformer(geodetic.to_wkt(), crs).transform([10.25, 10.75, 10.25, 10.75], [0, 0, 50, 50])
    cylindrical = np.isfinite(x).all() and np.allclose(x[:2], x[2:], rtol=0, atol=1e-3)
    return abs(x[1] - x[0]) * 2 * turn if cylindrical else None


def turns(crs: str | None) -> list[float]:
    """What to add to x to stay on this turn of the earth and, where x repeats, to reach those beside it."""
    period = x_period(crs)
    return [0, -period, period] if period else [0]


def nearest_turn(x: np.ndarray, centre: float | np.ndarray, period: float | None) -> np.ndarray:
    """``x`` moved by whole periods to within half a period of ``centre``. What is there already is not changed."""
    if period is None:
        return x
    with np.errstate(invalid="ignore"):
        turns = (x - centre) / period
        return np.where(np.abs(turns) > 0.5 + 1e-9, x - period * np.round(turns), x)


def joined_at_seam(shapes: np.ndarray, period: float | None) -> np.ndarray:
    """Shapes drawn from 179 to -179 without a split, as running from 179 to 181. Vertices keep their order."""
    if period is None:
        return shapes
    left, bottom, right, top = shapely.bounds(shapes).T
    wide = right - left > SEAM_JUMP_TURNS * period
    low = top - bottom < SEAM_HEIGHT_TURNS * period
    joined = shapes.copy()
    for row in np.flatnonzero(wide & low):
        xy = shapely.get_coordinates(shapes[row])
        xy[xy[:, 0] < (left[row] + right[row]) / 2, 0] += period
        candidate = shapely.set_coordinates(shapely.force_2d(shapes[row]), xy)
        # A belt round the earth would collapse onto the seam, or be torn on the far side instead.
        whole = np.ptp(xy[:, 0]) > 0 and _longest_step(candidate) < (1 - SEAM_JUMP_TURNS) * period
        if whole and _longest_step(shapes[row]) > SEAM_JUMP_TURNS * period:
            joined[row] = candidate
    return joined


def _longest_step(shape: shapely.Geometry) -> float:
    """The largest change in x along one segment."""
    steps, _ = segments(np.array([shape]))
    return float(np.abs(steps[:, 0]).max(initial=0))


def metres_per_unit(crs: str | None) -> float:
    """The nominal length of a unit of the CRS. For degrees it is that of a degree of latitude."""
    if crs is None:
        return 1.0
    factor = CRS(crs).axis_info[0].unit_conversion_factor
    return factor * METRES_PER_RADIAN if CRS(crs).is_geographic else factor


def segmentized(shapes: np.ndarray, length: float) -> np.ndarray:
    """With no segment longer than ``length``. Shapes that are shorter than that in all are left as they are."""
    long = shapely.length(shapes) > length
    result = shapes.copy()
    result[long] = shapely.segmentize(shapes[long], length)
    return result


def short_segments(shapes: np.ndarray, crs: str | None) -> np.ndarray:
    """The shapes in their own CRS, with segments so short that any projection keeps their course."""
    if crs is None:
        return shapes
    return segmentized(joined_at_seam(shapes, x_period(crs)), SHORT_SEGMENT_M / metres_per_unit(crs))


def subdivided(shape: shapely.Geometry, length: float, period: float | None) -> shapely.Geometry:
    """As `segmentized`, but with M interpolated too. Shapely can make shapes with M only from WKT or WKB."""
    across_seam = joined_at_seam(np.array([shape]), period)[0] is not shape

    def cut(match: re.Match[str]) -> str:
        vertices = np.array([vertex.split() for vertex in match[1].split(",")], float)
        steps = np.diff(vertices, axis=0)
        if across_seam:
            steps[:, 0] = nearest_turn(steps[:, 0], 0, period)
        pieces = np.maximum(np.ceil(np.hypot(steps[:, 0], steps[:, 1]) / length), 1).astype(int)
        segment, place = expand(pieces)
        starts = vertices[segment] + (place / pieces[segment])[:, None] * steps[segment]
        starts[place == 0] = vertices[:-1]
        return (
            "(" + ", ".join(" ".join(map(repr, vertex)) for vertex in [*starts.tolist(), vertices[-1].tolist()]) + ")"
        )

    return shapely.from_wkt(re.sub(r"\(([^()A-Z]+)\)", cut, shapely.to_wkt(shape, rounding_precision=-1)))


def true_lengths(start: np.ndarray, end: np.ndarray, crs: str | None) -> np.ndarray:
    """Ground lengths in metres of short segments; units with no CRS. 0 where the CRS puts them off the earth."""
    if crs is None or CRS(crs).geodetic_crs is None:
        return np.linalg.norm(end - start, axis=1) * metres_per_unit(crs)
    first, last = reproject(np.stack([start, end]), crs, "EPSG:4326")
    _, _, lengths = Geod(ellps="WGS84").inv(*first.T, *last.T)
    return np.nan_to_num(lengths)


def true_areas(shapes: np.ndarray, crs: str | None, near: Grid) -> np.ndarray:
    """Ground areas in square metres of shapes of any size that lie around the grid; square units with no CRS."""
    earth = None if crs is None else CRS(crs).ellipsoid
    if earth is None:
        return shapely.area(shapes) * metres_per_unit(crs) ** 2
    ellipsoid = {"a": earth.semi_major_metre, "b": earth.semi_minor_metre}
    if x_period(crs):
        equal_area = CRS(proj="cea", **ellipsoid)
    else:
        longitude, latitude = near.from_pixels(near.centre, "EPSG:4326")
        equal_area = CRS(proj="laea", lon_0=longitude, lat_0=latitude, **ellipsoid)
    project = Transformer.from_crs(crs, equal_area, always_xy=True, force_over=True).transform
    return shapely.area(shapely.transform(short_segments(shapes, crs), project, interleaved=False))
