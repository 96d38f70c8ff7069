"""The labels as a network: reaches between junctions, with vertices close enough to follow any meander."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.layout import VERTEX_SPACING_PX, Layout, taper

FINE_SPACING_PX = 0.7
"""Vertices are this close, so that a reach may grow to twice its length and still turn at every cell."""


def finer(estimate: Estimate) -> Estimate:
    """The same estimate, with the same stations, on paths with more vertices."""
    layout = estimate.layout
    paths = layout.paths
    bends = _movable(layout)[paths.path[paths.segments]]
    short = np.diff(paths.arc)[paths.segments] <= VERTEX_SPACING_PX + 1e-3  # the layout cut those near the image
    fine = paths.densified(bends & short, FINE_SPACING_PX)
    layout = replace(layout, stations=replace(layout.stations, paths=fine))
    return replace(estimate, layout=layout, shift=paths.along(estimate.shift, fine.arc)[fine.node], kept=None)


def _movable(layout: Layout) -> np.ndarray:
    """The paths that are lines, may bend, and are not locked."""
    paths = layout.paths
    return (paths.part_dimension[paths.part] == 1) & (layout.group < 0) & ~layout.roles.locked[paths.row]


@dataclass(frozen=True, eq=False)
class Reaches:
    """Each reach is the run of vertices from ``first`` to ``last``."""

    layout: Layout
    first: np.ndarray
    last: np.ndarray
    routed: np.ndarray
    """Whether the reach is looked for. The others only follow their ends."""

    @classmethod
    def of(cls, layout: Layout) -> Reaches:
        """Lines are cut at junctions, at locked vertices, and where they leave the image."""
        paths = layout.paths
        segments = paths.segments[_movable(layout)[paths.path[paths.segments]]]
        ground = layout.ground.buffer(layout.max_shift)
        shapely.prepare(ground)
        routed = shapely.intersects_xy(ground, paths.xy[segments]) & ~layout.follows[paths.path[segments]]
        routed &= np.diff(paths.arc)[segments] <= FINE_SPACING_PX + 1e-3
        ends = np.isin(paths.node, paths.node[np.concatenate([paths.first, paths.last])])
        joint = ends | (paths.degree != 2) | _pinned(layout)
        starts = joint[segments] | (np.diff(routed, prepend=False) != 0)
        stops = np.roll(starts, -1)
        return cls(layout, segments[starts], segments[stops] + 1, routed[starts])

    @cached_property
    def vertices(self) -> list[slice]:
        """Of each reach."""
        return [slice(first, last + 1) for first, last in zip(self.first.tolist(), self.last.tolist())]

    @cached_property
    def nodes(self) -> np.ndarray:
        """(reach, 2): the nodes at the two ends."""
        return self.layout.paths.node[np.stack([self.first, self.last], axis=1)]

    @cached_property
    def distinct(self) -> np.ndarray:
        """The numbers of the routed reaches, but for those that have no length or repeat another."""
        paths = self.layout.paths
        inner = paths.node[np.stack([self.first + 1, self.last - 1], axis=1)]
        key = np.concatenate([np.sort(self.nodes), np.sort(inner)], axis=1)
        wanted = np.flatnonzero(self.routed & (paths.arc[self.last] > paths.arc[self.first]))
        return np.sort(wanted[np.unique(key[wanted], axis=0, return_index=True)[1]])

    @cached_property
    def pinned(self) -> np.ndarray:
        """Vertices that the terrain must not move."""
        return _pinned(self.layout)

    def joined(self, moves: np.ndarray, say: np.ndarray) -> np.ndarray:
        """Per-vertex ``moves`` in which each node follows the vertex with the most ``say``, and the rest bend to it."""
        paths = self.layout.paths
        order = np.argsort(say, kind="stable")
        leader = np.zeros(len(say), int)
        leader[paths.node[order]] = order
        leader = leader[paths.node]
        gap = np.where(self.pinned[:, None], 0, moves[leader]) - moves
        out = moves.copy()
        for own in self.vertices:
            arc = paths.arc[own] - paths.arc[own.start]
            for end, distance in ((own.start, arc), (own.stop - 1, arc[-1] - arc)):
                if gap[end].any():
                    eased = taper(distance, float(np.linalg.norm(gap[end])))
                    out[own] += (1 - eased / max(eased.max(), 1e-12))[:, None] * gap[end]
        ends = np.concatenate([self.first, self.last])
        out[ends] = moves[leader[ends]]
        return np.where(self.pinned[:, None], 0, out[leader])


def _pinned(layout: Layout) -> np.ndarray:
    paths = layout.paths
    return layout.fixed | np.isin(paths.node, paths.node[~_movable(layout)[paths.path]])
