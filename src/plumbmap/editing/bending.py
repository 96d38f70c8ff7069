"""Bending features so that they keep meeting those that are held in place."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, laplacian
from scipy.sparse.linalg import spsolve
from scipy.spatial import cKDTree

from plumbmap.alignment.layout import VERTEX_SPACING_PX, taper
from plumbmap.alignment.paths import Paths
from plumbmap.editing.pairs import STILL_PX, Pairs
from plumbmap.editing.vertices import cut_evenly, joined, needed, rebuilt
from plumbmap.geometry.projection import x_period

SHORTEST_EDGE_PX = 1e-3
NO_POINTS = np.zeros((0, 2))

Holds = Callable[[Pairs], np.ndarray]
"""Which vertices others must follow."""


def bent(
    pairs: Pairs, shapes: np.ndarray, free: np.ndarray, holds: Holds, cuts: np.ndarray = NO_POINTS
) -> tuple[np.ndarray, Pairs]:
    """The new ``shapes``, with the ``free`` rows bent to meet the vertices that hold; and their pairs.

    What met in the old shapes meets again. A gap is made up along the network, over three times its length, so
    features that touch nothing held stay exactly as they are. Paths get a vertex at each of the old places ``cuts``.
    """
    plane = pairs.plane
    period = x_period(plane.grid.crs)
    points = np.concatenate([pairs.old, cuts])
    pairs = Pairs(plane, joined(pairs.paths, points, plane.tolerance, period))
    _, gap = _pins(pairs, free, holds)
    if not gap.any():
        return shapes, _without_added(pairs)
    pairs = Pairs(plane, cut_evenly(pairs.paths, _may_bend(pairs, holds(pairs), gap), VERTEX_SPACING_PX, period))
    paths = pairs.paths
    is_free = free[pairs.row]
    leader, gap = _pins(pairs, free, holds)
    pinned = leader >= 0
    shift = np.where(pinned[:, None], gap, _spread(paths, is_free, pinned, gap)) * is_free[:, None]
    moved = (np.abs(shift) > STILL_PX).any(1)
    coordinates = plane.moved(paths.given, pairs.new, shift * moved[:, None], plane.grid.crs)
    coordinates[moved & pinned, :2] = paths.given[leader[moved & pinned], :2]
    # A border that is shared with a held feature has the very vertices of that, so that no sliver lies between.
    on_border = pinned & is_free & (paths.degree == 2)
    on_border[paths.first] = on_border[paths.last] = False
    optional = np.where(on_border & moved, paths.added[leader], paths.added)
    kept = needed(replace(paths, added=optional), pairs.new + shift, plane.tolerance / 4)
    result = replace(paths, given=coordinates, added=~kept)
    return rebuilt(paths, coordinates, kept, moved, shapes), _without_added(Pairs(plane, result))


def _without_added(pairs: Pairs) -> Pairs:
    """Added vertices remain where the old shape has a corner."""
    paths = pairs.paths
    return Pairs(pairs.plane, paths.only(needed(paths, pairs.old, pairs.plane.tolerance)))


def _pins(pairs: Pairs, free: np.ndarray, holds: Holds) -> tuple[np.ndarray, np.ndarray]:
    """For each vertex, the one that holds its node or -1; and the way to that one if the vertex is free."""
    paths = pairs.paths
    holding = np.flatnonzero(holds(pairs))
    drawn_first = holding[np.argsort(paths.added[holding], kind="stable")]
    nodes, first = np.unique(paths.node[drawn_first], return_index=True)
    of_node = np.full(len(paths.xy), -1)
    of_node[nodes] = drawn_first[first]
    leader = of_node[paths.node]
    gap = pairs.new[leader] - pairs.new
    # An end on the interior of a line is as near to it as rounding lets it be; two vertices can be the same.
    least = np.where(paths.added | paths.added[leader], pairs.plane.tolerance, STILL_PX)
    is_open = free[pairs.row] & (leader >= 0) & (np.linalg.norm(gap, axis=1) > least)
    return leader, gap * is_open[:, None]


def _may_bend(pairs: Pairs, holding: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """The segments of lines within reach of a gap, unless they hold. Polygons bend only at their corners."""
    paths = pairs.paths
    distance, _ = cKDTree(paths.xy[gap.any(1)]).query(paths.xy)
    near = taper(distance, np.linalg.norm(gap, axis=1).max()) < 1
    ends = np.stack([paths.segments, paths.segments + 1])
    return near[ends].any(0) & ~holding[ends].all(0) & ~paths.is_ring[paths.path[paths.segments]]


def _spread(paths: Paths, is_free: np.ndarray, pinned: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """The shift d of each vertex that minimises Σ |d_i - d_j|² / length_ij over the free edges.

    It is ``gap`` at pinned nodes and 0 beyond their reach, and so falls off evenly along each line.
    """
    count = len(paths.xy)
    segments = paths.segments[is_free[paths.segments]]
    start, end = np.unique(np.sort([paths.node[segments], paths.node[segments + 1]], axis=0), axis=1)
    length = np.maximum(np.linalg.norm(paths.xy[start] - paths.xy[end], axis=1), SHORTEST_EDGE_PX)
    shift = np.zeros_like(gap)
    shift[paths.node[gap.any(1)]] = gap[gap.any(1)]

    lengths = sparse.csr_matrix((length, (start, end)), (count, count))
    sources = np.flatnonzero(shift.any(1))
    distance, _, source = dijkstra(lengths, False, sources, return_predecessors=True, min_only=True)
    reached = taper(distance, np.linalg.norm(shift[np.maximum(source, 0)], axis=1)) < 1
    unknown = np.flatnonzero(reached & ~pinned)
    if len(unknown):
        weights = sparse.csr_matrix((1 / length, (start, end)), (count, count))
        stiffness = laplacian(weights + weights.T).tocsr()[unknown]
        shift[unknown] = spsolve(stiffness[:, unknown].tocsc(), -(stiffness @ shift))
    return shift[paths.node]
