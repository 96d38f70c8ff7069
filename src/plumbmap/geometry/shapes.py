"""Small steps on whole arrays of shapes."""

from collections.abc import Iterator

import numpy as np
import shapely


def runs(count: int, length: int) -> Iterator[slice]:
    """``count`` items in runs of this length, for steps that would take much memory on all at once. At least one."""
    return (slice(start, start + length) for start in range(0, max(count, 1), length))


def only(shapes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The same rows, with None in place of those that are not kept."""
    return np.where(kept, shapes, np.array(None))


def simple_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single points, lines and polygons, with the row of each, out of multi-part shapes and nested collections."""
    shapes = np.asarray(shapes, object)
    rows = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, owner = shapely.get_parts(shapes, return_index=True)
        rows = rows[owner]
    kept = ~(shapely.is_empty(shapes) | shapely.is_missing(shapes))
    return shapes[kept], rows[kept]


def valid(shapes: np.ndarray) -> np.ndarray:
    """As `shapely.make_valid`, but the shapes that are valid already are not copied."""
    invalid = ~shapely.is_valid(shapes)
    mended = shapes.copy()
    mended[invalid] = shapely.make_valid(shapes[invalid])
    return mended


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of the given lengths: the run of each item, and its place within that run."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def collected(parts: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """A collection of the parts of each of ``count`` rows, empty where there is none. ``rows`` must be ascending."""
    result = np.full(count, shapely.GeometryCollection())
    if len(parts):
        shapely.geometrycollections(parts, indices=rows, out=result)
    return result


def segments(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (x, y) step along every segment of the lines and rings, and the row of each."""
    parts, rows = simple_parts(shapes)
    lines = np.flatnonzero(shapely.get_dimensions(parts) == 1)
    rings, polygons = shapely.get_rings(parts, return_index=True)
    xy, path = shapely.get_coordinates(np.concatenate([parts[lines], rings]), return_index=True)
    within = np.diff(path) == 0
    path_rows = rows[np.concatenate([lines, polygons])]
    return np.diff(xy, axis=0)[within], path_rows[path[1:][within]]


def longest_segments(shapes: np.ndarray) -> np.ndarray:
    """The length of each shape's longest segment."""
    steps, rows = segments(shapes)
    longest = np.zeros(len(shapes))
    np.maximum.at(longest, rows, np.linalg.norm(steps, axis=1))
    return longest


def valid_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `simple_parts`, but valid. They are mended one by one, so that where two overlap there is no hole."""
    parts, rows = simple_parts(shapes)
    parts, source = simple_parts(valid(parts))
    return parts, rows[source]
