"""Adding vertices so that paths can meet and bend, and dropping those that then prove needless."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely

from plumbmap.alignment.paths import Paths
from plumbmap.geometry.projection import nearest_turn


def joined(paths: Paths, points: np.ndarray, tolerance: float, period: float | None) -> Paths:
    """With one node wherever paths meet, and a vertex wherever one of ``points`` lies on a path."""

    def step(numbered: Paths) -> Paths:
        noded = _with_points(numbered.snapped(tolerance), points).noded(tolerance)
        own = noded.only(noded.path < len(paths.part))
        return replace(own, part=paths.part, part_row=paths.part_row, part_dimension=paths.part_dimension)

    return _with_own_coordinates(paths, step, period)


def cut_evenly(paths: Paths, wanted: np.ndarray, spacing: float, period: float | None) -> Paths:
    """As `Paths.densified`, but an edge that any path keeps whole stays whole in all, or they would part."""
    ends = np.sort([paths.node[paths.segments], paths.node[paths.segments + 1]], axis=0)
    edge = ends[0] * len(paths.xy) + ends[1]
    wanted = ~np.isin(edge, edge[~wanted])
    return _with_own_coordinates(paths, lambda numbered: numbered.densified(wanted, spacing), period)


def _with_points(paths: Paths, points: np.ndarray) -> Paths:
    count = len(points)
    return Paths(
        xy=np.concatenate([paths.xy, points]),
        given=np.concatenate([paths.given, np.zeros((count, 4))]),
        added=np.append(paths.added, np.zeros(count, bool)),
        path=np.append(paths.path, len(paths.part) + np.arange(count)),
        part=np.append(paths.part, len(paths.part_row) + np.arange(count)),
        part_row=np.append(paths.part_row, np.zeros(count, int)),
        part_dimension=np.append(paths.part_dimension, np.zeros(count, int)),
    )


def _with_own_coordinates(paths: Paths, step: Callable[[Paths], Paths], period: float | None) -> Paths:
    """Take a step that inserts vertices. Each counts as added, and takes its coordinates from its own segment.

    The step is given vertex numbers in place of Z, and interpolates them, which tells where it inserted.
    """
    numbers = np.repeat(np.arange(len(paths.xy), dtype=float)[:, None], 4, axis=1)
    result = step(replace(paths, given=numbers))
    fraction, whole = np.modf(result.given[:, 2])
    source = whole.astype(int)
    inserted = fraction > 0
    given = paths.given[source]
    span = paths.given[source[inserted] + 1] - given[inserted]
    span[:, 0] = nearest_turn(span[:, 0], 0, period)
    given[inserted] += fraction[inserted, None] * span
    return replace(result, given=given, added=inserted | paths.added[source])


def needed(paths: Paths, xy: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
    """The paths' own vertices, and the added ones without which the shapes at ``xy`` would be off by the tolerance.

    This is Douglas and Peucker's method, on all edges at once. Paths that share a node keep it together.
    """
    kept = ~paths.added
    while True:
        index = np.flatnonzero(kept)
        edge = np.cumsum(kept) - 1
        following = np.minimum(edge + 1, len(index) - 1)
        _, distance = nearest_on_segments(xy, xy[index[edge]], xy[index[following]])
        miss = distance / tolerance * ~kept
        worst = (miss > 1) & (miss == np.maximum.reduceat(miss, index)[edge])
        if not worst.any():
            return kept
        kept |= np.isin(paths.node, paths.node[worst])


def nearest_on_segments(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far along each segment, from 0 to 1, it is nearest to its point; and the distance there."""
    span = end - start
    fraction = np.clip(((points - start) * span).sum(-1) / np.maximum((span**2).sum(-1), 1e-18), 0, 1)
    return fraction, np.linalg.norm(start + fraction[..., None] * span - points, axis=-1)


def outlines(shapes: np.ndarray) -> np.ndarray:
    """The boundaries of polygons, and the other shapes as they are."""
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    return np.where(np.isin(shapely.get_type_id(shapes), kinds), shapely.boundary(shapes), shapes)


def rebuilt(paths: Paths, coordinates: np.ndarray, kept: np.ndarray, moved: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The shapes ``like``, with new ones from the ``kept`` vertices in the rows that have a ``moved`` vertex."""
    changed = np.isin(np.arange(len(like)), paths.row[paths.path[moved]])
    if not changed.any():
        return like
    return np.where(changed, paths.only(kept).features(coordinates[kept], like), like)
