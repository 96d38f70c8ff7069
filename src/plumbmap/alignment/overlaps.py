"""Keeping footprints from coming to overlap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from plumbmap.alignment.groups import bounds_by
from plumbmap.alignment.layout import Layout
from plumbmap.geometry.links import components
from plumbmap.geometry.shapes import valid

PUSHES = 10
JOINS = 30
OVERLAP_PX2 = 0.01
ALREADY_OVERLAPPING = 0.01
"""Footprints that were given sharing this much of the smaller one's area are not kept apart."""
PROBE_PX = 0.05
CLEARANCE_PX = 0.05
LONGEST_PUSH_PX = 2.0


def kept_apart(layout: Layout, shift: np.ndarray) -> np.ndarray:
    """Push groups that have come to overlap apart by the shortest way.

    Any that still overlap get one translation, under which they lie as they were given.
    """
    if not len(layout.centres):
        return shift
    bodies = Bodies(layout)
    for _ in range(PUSHES):
        shapes, pairs = bodies.overlapping(shift)
        if not pairs.size:
            return shift
        shift = bodies.pushed(shift, shapes, pairs)
    joined = np.zeros((2, 0), int)
    for _ in range(JOINS):
        _, pairs = bodies.overlapping(shift)
        if not pairs.size:
            break
        joined = np.hstack([joined, bodies.of_polygon[pairs]])
        shift = bodies.joined(shift, joined)
    return shift


@dataclass(frozen=True, eq=False)
class Bodies:
    """A body is a rigid group, or else a part by itself, which cannot give way."""

    layout: Layout

    @cached_property
    def of_vertex(self) -> np.ndarray:
        layout = self.layout
        return np.where(
            layout.vertex_group >= 0, layout.vertex_group, len(layout.centres) + layout.paths.part[layout.paths.path]
        )

    @cached_property
    def of_polygon(self) -> np.ndarray:
        layout = self.layout
        paths = layout.paths
        of_part = np.zeros(len(paths.part_row), int)
        of_part[paths.part] = np.where(layout.group >= 0, layout.group, len(layout.centres) + paths.part)
        return of_part[paths.part_dimension == 2]

    @cached_property
    def mass(self) -> np.ndarray:
        """Of each body: next to nothing for one that only follows, and vast for one that must not move."""
        layout = self.layout
        mass = np.full(len(layout.centres) + len(layout.paths.part_row), 1e9)
        yields = (layout.vertex_group >= 0) & ~layout.fixed
        mass[self.of_vertex[yields]] = np.where(layout.follows[layout.paths.path], 1e-9, 1)[yields]
        return mass

    def _polygons(self, xy: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """None for the polygons that are not ``wanted``."""
        paths = self.layout.paths
        parts = np.flatnonzero(paths.part_dimension == 2)
        own = np.isin(paths.part, parts[wanted])[paths.path]
        return valid(paths.only(own).parts(xy[own])[parts])

    def _crowded(self, xy: np.ndarray) -> np.ndarray:
        """The polygons whose bounding box meets another's."""
        paths = self.layout.paths
        low, high = bounds_by(xy, paths.part[paths.path], len(paths.part_row))
        diagonals = shapely.linestrings(np.stack([low, high], axis=1)[paths.part_dimension == 2])
        return np.bincount(shapely.STRtree(diagonals).query(diagonals)[0]) > 1

    def overlapping(self, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moved polygons that are near others, and the pairs of them that newly overlap and could part."""
        given = self.layout.paths.xy
        crowded = self._crowded(given + shift)
        shapes = self._polygons(given + shift, crowded)
        pairs = new_overlaps(self._polygons(given, crowded), shapes)
        a, b = self.of_polygon[pairs]
        return shapes, pairs[:, (a != b) & (np.minimum(self.mass[a], self.mass[b]) <= 1)]

    def pushed(self, shift: np.ndarray, shapes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """One Newton step on each shared area A: the two part by A / |∇A| along -∇A, the lighter one further."""
        first, second = shapes[pairs]

        def shared(move: np.ndarray) -> np.ndarray:
            return shapely.area(shapely.intersection(shapely.transform(first, lambda xy: xy + move), second))

        area = shared(np.zeros(2))
        gradient = np.stack([shared(PROBE_PX * axis) - area for axis in np.eye(2)], axis=1) / PROBE_PX
        slope = np.maximum(np.linalg.norm(gradient, axis=1), 1e-9)
        step = -gradient * (np.minimum(area / slope + CLEARANCE_PX, LONGEST_PUSH_PX) / slope)[:, None]
        a, b = self.of_polygon[pairs]
        share = (self.mass[b] / (self.mass[a] + self.mass[b]))[:, None]
        moves = np.zeros((len(self.mass), 2))
        np.add.at(moves, a, share * step)
        np.add.at(moves, b, (share - 1) * step)
        moves[(self.mass > 1) | (np.abs(moves).max(1) < 1e-6)] = 0
        return shift + moves[self.of_vertex]

    def joined(self, shift: np.ndarray, links: np.ndarray) -> np.ndarray:
        """With the mean shift of each set of linked bodies, by mass."""
        cluster = components(links[0], links[1], len(self.mass))[1][self.of_vertex]
        mass = self.mass[self.of_vertex]
        total = np.maximum(np.bincount(cluster, mass), 1e-30)
        mean = np.stack([np.bincount(cluster, mass * column) / total for column in shift.T], axis=1)
        drawn = np.isin(self.of_vertex, links) & (mass <= 1)
        return np.where(drawn[:, None], mean[cluster], shift)


def new_overlaps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Pairs of valid polygons that share more ground than they did."""
    pairs = shapely.STRtree(after).query(after)
    pairs = pairs[:, pairs[0] < pairs[1]]
    a, b = pairs = pairs[:, shapely.intersects(*after[pairs])]
    was, now = (shapely.area(shapely.intersection(shapes[a], shapes[b])) for shapes in (before, after))
    smaller = np.minimum(shapely.area(before[a]), shapely.area(before[b]))
    return pairs[:, (now > was + OVERLAP_PX2) & (was <= ALREADY_OVERLAPPING * smaller)]
