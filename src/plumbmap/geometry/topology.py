"""The network check: what a correction must not break."""

from __future__ import annotations

import numpy as np
import shapely

from plumbmap.geometry.shapes import only, simple_parts


def _lines(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, rows = simple_parts(shapes)
    chosen = shapely.get_dimensions(parts) == 1
    return parts[chosen], rows[chosen]


def _ends(shapes: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Line ends, and the number of the node that each stands on."""
    xy = np.concatenate([shapely.get_coordinates(shapely.get_point(_lines(shapes)[0], i)) for i in (0, -1)])
    return xy, np.unique(np.round(xy / tolerance), axis=0, return_inverse=True)[1]


def crossings(shapes: np.ndarray) -> set[tuple[int, int]]:
    lines, rows = _lines(shapes)
    a, b = rows[shapely.STRtree(lines).query(lines, "crosses")]
    return set(zip(a[a < b].tolist(), b[a < b].tolist()))


def describe(shapes: np.ndarray, tolerance: float) -> dict[str, int]:
    degree = np.bincount(_ends(shapes, tolerance)[1])
    present = shapes[~shapely.is_missing(shapes)]
    return {
        "junctions": int((degree >= 3).sum()),
        "loose_ends": int((degree == 1).sum()),
        "crossings": len(crossings(shapes)),
        "invalid": int((~shapely.is_valid(present)).sum()),
    }


def changes(before: np.ndarray, after: np.ndarray, tolerance: float) -> tuple[dict[str, int], np.ndarray]:
    """Counts of new faults between row-for-row geometries, and the rows that have one."""
    (_, node), (xy, _) = _ends(before, tolerance), _ends(after, tolerance)
    torn = np.linalg.norm(xy - xy[np.unique(node, return_index=True)[1][node]], axis=1) > 10 * tolerance
    crossed = np.array(sorted(crossings(after) - crossings(before)), int)
    looped = (
        shapely.is_simple(before) & shapely.is_valid(before) & ~(shapely.is_simple(after) & shapely.is_valid(after))
    )
    old, new = (shapely.make_valid(only(s, shapely.get_dimensions(before) == 2)) for s in (before, after))
    pairs = np.unique(np.hstack([shapely.STRtree(s).query(s, "intersects") for s in (old, new)]), axis=1)
    a, b = pairs[:, pairs[0] < pairs[1]]
    was, now = (
        shapely.area(shapely.intersection(s[a], s[b])) > 10 * tolerance * shapely.length(s[a]) for s in (old, new)
    )
    borders = shapely.touches(old[a], old[b]) & (now | (shapely.distance(new[a], new[b]) > 10 * tolerance))
    counts = {
        "junctions_torn": len(set(node[torn])),
        "new_crossings": len(crossed),
        "new_loops": int(looped.sum()),
        "borders_torn": int(borders.sum()),
        "new_overlaps": int((now & ~was).sum()),
    }
    faulty = [np.tile(_lines(before)[1], 2)[torn], crossed.ravel(), np.flatnonzero(looped), a[borders], b[borders]]
    return counts, np.unique(np.concatenate(faulty))
