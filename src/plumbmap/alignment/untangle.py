"""Keeping moved paths from looping or crossing where they did not before."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.layout import Layout, smoothstep
from plumbmap.alignment.paths import SEGMENTS_AT_ONCE, Paths

FIRST_RADIUS_PX = 8
WIDENING = 1.4
TRIES = 12


def untangled(layout: Layout, shift: np.ndarray) -> np.ndarray:
    """Around each new crossing, draw the shifts toward their mean, over a wider area each time until it is gone.

    A neighbourhood that moves as one keeps its topology, and since the change depends only on position, shared nodes
    stay shared. Features that only follow give way to the others.
    """
    paths = layout.paths
    segments = bending_segments(layout)
    held = layout.fixed | (layout.vertex_group >= 0)
    leads = ~layout.follows[paths.path]
    shift = _drawn_together(paths, shift, segments[leads[segments]], held)
    if leads.all():
        return shift
    return _drawn_together(paths, shift, segments, held | np.isin(paths.node, paths.node[leads]))


def bending_segments(layout: Layout) -> np.ndarray:
    paths = layout.paths
    segments = paths.segments[layout.group[paths.path[paths.segments]] < 0]
    return segments[paths.node[segments] != paths.node[segments + 1]]


class Crossings:
    """Finds segments that have come to meet, among paths that did not meet as they were given."""

    def __init__(self, paths: Paths, segments: np.ndarray) -> None:
        self.paths = paths
        self.segments = segments
        self.known = self._path_pairs(self._all(paths.xy))

    def new(self, shift: np.ndarray) -> np.ndarray:
        pairs = self._all(self.paths.xy + shift)
        return pairs[~np.isin(self._path_pairs(pairs), self.known)]

    def _all(self, xy: np.ndarray) -> np.ndarray:
        """Pairs of segments that meet without sharing a node."""
        node = self.paths.node
        found = []
        for segments in self._in_strips(xy):
            lines = self.paths.segment_lines(xy, segments)
            a, b = shapely.STRtree(lines).query(lines)
            apart = a < b
            for i, j in np.ndindex(2, 2):
                apart &= node[segments[a] + i] != node[segments[b] + j]
            pairs = np.stack([a, b], axis=1)[apart]
            found.append(segments[pairs[shapely.intersects(lines[pairs[:, 0]], lines[pairs[:, 1]])]])
        return np.unique(np.concatenate(found), axis=0)

    def _in_strips(self, xy: np.ndarray) -> Iterator[np.ndarray]:
        """The segments that reach into each strip of the plane. As Shapely's objects, all would take much memory."""
        west, east = np.sort([xy[self.segments, 0], xy[self.segments + 1, 0]], axis=0)
        cuts = np.sort(west)[SEGMENTS_AT_ONCE::SEGMENTS_AT_ONCE]
        for low, high in pairwise([-np.inf, *cuts, np.inf]):
            yield self.segments[(east >= low) & (west < high)]

    def _path_pairs(self, pairs: np.ndarray) -> np.ndarray:
        return self.paths.path[pairs[:, 0]] * len(self.paths.part) + self.paths.path[pairs[:, 1]]


def _drawn_together(paths: Paths, shift: np.ndarray, segments: np.ndarray, held: np.ndarray) -> np.ndarray:
    if held[np.concatenate([segments, segments + 1])].all():
        return shift
    shift = shift.copy()
    crossings = Crossings(paths, segments)
    tree = cKDTree(paths.xy)
    for radius in FIRST_RADIUS_PX * WIDENING ** np.arange(TRIES):
        new = crossings.new(shift)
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
