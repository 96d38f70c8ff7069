"""Which polygons keep their shape, and which of those move as one."""

import numpy as np
import shapely

from plumbmap.alignment.paths import Paths
from plumbmap.alignment.stations import unit
from plumbmap.geometry.links import components
from plumbmap.geometry.shapes import valid

LARGEST_RIGID_PX = 1024
"""A block of footprints wider than this bends."""
SMALLEST_MESH_M2 = 10_000
"""Touching polygons that cover more than a hectare are parcels or fields, unless they are known to be buildings."""
SLIVER_PX2 = 0.05
"""An overlap below this area is rounding."""
SQUARE = 0.8
"""How much of a built outline's length runs in two directions at right angles."""
MOSTLY_BUILT = 0.6


def rigid_groups(paths: Paths, shape: str, pixel_size: float, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """For each part, whether its edges stay straight, and the set of touching parts that it moves with, or -1.

    ``shape`` is "rigid", "free", "buildings" (all but very large polygons are rigid) or "auto" (by outline).
    """
    angular = _look_built(paths) if shape == "auto" else np.full(len(paths.part_row), shape != "free")
    angular &= paths.part_dimension == 2
    shapes = valid(paths.parts(paths.xy)[angular])
    count, member = _touching(shapes, paths.part_row[angular], tolerance)
    low, high = bounds_by(shapely.bounds(shapes).reshape(-1, 2), np.repeat(member, 2), count)
    rigid = (high - low).max(1) <= LARGEST_RIGID_PX
    mesh = np.zeros(count, bool)
    if shape == "auto":
        area = np.bincount(member, shapely.area(shapes), count) * pixel_size**2
        mesh = (area > SMALLEST_MESH_M2) & (np.bincount(member, minlength=count) > 1)
    rigid &= ~mesh
    group = np.full(len(angular), -1)
    group[angular] = np.where(rigid, np.cumsum(rigid) - 1, -1)[member]
    angular[angular] = ~mesh[member]
    return angular, group


def bounds_by(xy: np.ndarray, owner: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest coordinates of each owner's points."""
    low = np.full((count, 2), np.inf)
    high = np.full((count, 2), -np.inf)
    np.minimum.at(low, owner, xy)
    np.maximum.at(high, owner, xy)
    return low, high


def _look_built(paths: Paths) -> np.ndarray:
    """Parts whose edges run in two directions at right angles, and are no staircase of pixels.

    In a layer where most polygons look built, small ones of any outline count too.
    """
    segments = paths.segments
    count = len(paths.part_row)
    part = paths.part[paths.path[segments]]
    length = np.diff(paths.arc)[segments]
    total = np.maximum(np.bincount(part, length, count), 1e-9)
    # The fourth power of a direction, as a complex number, is the same for all four sides of a rectangle.
    heading = (unit(paths.xy[segments + 1] - paths.xy[segments]) @ (1, 1j)) ** 4 * length
    squareness = np.hypot(np.bincount(part, heading.real, count), np.bincount(part, heading.imag, count)) / total
    usual_edge = np.bincount(part, length**2, count) / total
    built = (squareness > SQUARE) & (usual_edge > np.maximum(total / 60, 2.5))
    polygons = paths.part_dimension == 2
    if polygons.any() and built[polygons].mean() > MOSTLY_BUILT:
        built |= total < 2 * np.quantile(total[polygons & built], 0.95)
    return built


def _touching(shapes: np.ndarray, rows: np.ndarray, tolerance: float) -> tuple[int, np.ndarray]:
    """Sets of polygons that touch or belong to one feature."""
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", tolerance)
    a, b = pairs[:, pairs[0] < pairs[1]]
    # Footprints that overlap are misplaced with respect to each other, and must be free to part.
    shared = shapely.intersection(shapes[a], shapes[b])
    touch = shapely.area(shared) < np.maximum(SLIVER_PX2, tolerance * shapely.length(shared) / 2)
    same_row = np.flatnonzero(np.diff(rows) == 0)
    return components(np.append(a[touch], same_row), np.append(b[touch], same_row + 1), len(shapes))
