"""Small steps on whole arrays of shapes."""

from __future__ import annotations

import numpy as np
import shapely


def only(shapes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The same rows, with None in place of those that are not kept."""
    return np.where(kept, shapes, np.array(None))


def simple_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single points, lines and polygons, with the row of each, out of multi-part shapes and nested collections."""
    rows = np.arange(len(shapes))
    while True:
        shapes, owner = shapely.get_parts(shapes, return_index=True)
        rows = rows[owner]
        if (shapely.get_type_id(shapes) < 4).all():
            kept = ~shapely.is_empty(shapes)
            return shapes[kept], rows[kept]


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of the given lengths: the run of each item, and its place within that run."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
