"""What the viewer's scripts read, on the review page and on the flood page: paths, and the place on Earth."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from plumbmap.geometry.projection import nearest_turn
from plumbmap.geometry.shapes import simple_parts
from plumbmap.grid import Grid, crs_name

STEPS_IN_PIXEL = 10
SIMPLIFIED_PX = 0.1
FEW_VERTICES = 16
"""A shape with no more than these is not worth the time that simplifying takes."""
FURTHEST_PX = 1e8
"""A vertex beyond this is one that the image's projection cannot hold."""
FIT_DEGREE = 3
LONGEST_TEXT = 200


def simplified(shapes: np.ndarray) -> np.ndarray:
    """Shapes in pixels, without the vertices that no zoom would show."""
    shapes = shapes.copy()
    long = np.flatnonzero(shapely.get_num_coordinates(shapes) > FEW_VERTICES)
    long = long[_is_held(shapes[long])]
    simple = shapely.simplify(shapes[long], SIMPLIFIED_PX, preserve_topology=False)
    has_survived = ~shapely.is_empty(simple)
    shapes[long[has_survived]] = simple[has_survived]
    return shapes


def encoded(
    shapes: np.ndarray, owners: np.ndarray, placed: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> dict[str, list[int]]:
    """Paths as three flat lists: each one's feature, its number of vertices, and the step to each vertex.

    ``placed`` takes the shapes' coordinates to the viewer's pixels.
    """
    held = np.flatnonzero(_is_held(shapes))
    paths, source = _paths(shapes[held])
    xy = placed(shapely.get_coordinates(paths))
    steps = np.diff(np.round(STEPS_IN_PIXEL * xy).astype(int), axis=0, prepend=0)
    return {
        "features": owners[held[source]].tolist(),
        "counts": shapely.get_num_coordinates(paths).tolist(),
        "steps": steps.ravel().tolist(),
    }


def _is_held(shapes: np.ndarray) -> np.ndarray:
    return (np.abs(shapely.bounds(shapes)) < FURTHEST_PX).all(1)


def _paths(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shapes of one path each, and the row that each came from. Most are that already, and copying them is slow."""
    is_plain = (shapely.get_num_geometries(shapes) == 1) & (shapely.get_num_interior_rings(shapes) == 0)
    is_plain &= shapely.get_type_id(shapes) < shapely.GeometryType.MULTIPOLYGON
    others = np.flatnonzero(~is_plain)
    parts, row = simple_parts(shapes[others])
    rings, part = shapely.get_rings(parts, return_index=True)
    is_open = shapely.get_dimensions(parts) < 2
    paths = np.concatenate([shapes[is_plain], parts[is_open], rings])
    rows = np.concatenate([np.flatnonzero(is_plain), others[row[is_open]], others[row[part]]])
    order = np.argsort(rows, kind="stable")
    return paths[order], rows[order]


def saved_grid(grid: Grid) -> dict[str, Any]:
    """A grid as a page holds it."""
    return {"crs": grid.crs, "transform": grid.transform[:6], "shape": grid.shape}


def place(grid: Grid) -> dict[str, Any]:
    """What the page needs for a scale and coordinates.

    Longitude and latitude are Σ c u^i v^j over i, j ≤ FIT_DEGREE, where u and v run from 0 to 1 across the grid.
    """
    found: dict[str, Any] = {"pixel": grid.pixel_size, "steps": STEPS_IN_PIXEL, "crs": crs_name(grid.crs), "fit": None}
    if grid.on_earth:
        shares = np.stack(np.meshgrid(*[np.linspace(0, 1, 2 * FIT_DEGREE + 1)] * 2), axis=-1).reshape(-1, 2)
        degrees = grid.from_pixels(shares * grid.shape[::-1], "EPSG:4326")
        degrees[:, 0] = nearest_turn(degrees[:, 0], degrees[0, 0], 360)
        if np.isfinite(degrees).all():
            terms = np.polynomial.polynomial.polyvander2d(shares[:, 0], shares[:, 1], [FIT_DEGREE] * 2)
            found["fit"] = np.linalg.lstsq(terms, degrees)[0].T.reshape(2, FIT_DEGREE + 1, -1).tolist()
    return found
