"""Keeping moved paths from looping or crossing where they did not before."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.layout import Layout, smoothstep
from plumbmap.alignment.paths import Paths


def untangled(layout: Layout, shift: np.ndarray) -> np.ndarray:
    """Around each new crossing, draw the shifts toward their mean, over a wider area each time until it is gone.

    A neighbourhood that moves as one keeps its topology, and since the change depends only on position, shared nodes
    stay shared.
    """
    paths, shift = layout.paths, shift.copy()
    segments = paths.segments[layout.group[paths.path[paths.segments]] < 0]
    segments = segments[paths.node[segments] != paths.node[segments + 1]]
    held = layout.fixed | (layout.vertex_group >= 0)
    if held[np.concatenate([segments, segments + 1])].all():
        return shift
    known, tree = _path_pairs(paths, _crossings(paths, paths.xy, segments)), cKDTree(paths.xy)
    for radius in 8 * 1.4 ** np.arange(12):
        pairs = _crossings(paths, paths.xy + shift, segments)
        new = pairs[~np.isin(_path_pairs(paths, pairs), known)]
        if not len(new):
            break
        for a, b in new:
            corners = np.array([a, a + 1, b, b + 1])
            centre = paths.xy[corners].mean(0)
            reach = radius + 2 * min(np.linalg.norm(paths.xy[corners] - centre, axis=1).max(), radius)
            near = np.array(tree.query_ball_point(centre, reach), int)
            near = near[~held[near]]
            goal = shift[corners[held[corners]] if held[corners].any() else corners].mean(0)
            pull = smoothstep(2 - 2 * np.linalg.norm(paths.xy[near] - centre, axis=1) / reach)
            shift[near] += pull[:, None] * (goal - shift[near])
    return shift[paths.node]


def _crossings(paths: Paths, xy: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Pairs of segments that meet without sharing a node."""
    lines = paths.segment_lines(xy, segments)
    a, b = shapely.STRtree(lines).query(lines)
    apart = a < b
    for i, j in np.ndindex(2, 2):
        apart &= paths.node[segments[a] + i] != paths.node[segments[b] + j]
    a, b = a[apart], b[apart]
    meet = shapely.intersects(lines[a], lines[b])
    return np.stack([segments[a[meet]], segments[b[meet]]], axis=1)


def _path_pairs(paths: Paths, pairs: np.ndarray) -> np.ndarray:
    return paths.path[pairs[:, 0]] * len(paths.part) + paths.path[pairs[:, 1]]
