"""The labels made ready for correction: their paths and stations, what may move, and what moves as one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from plumbmap.alignment.kernel import Places
from plumbmap.alignment.paths import Paths
from plumbmap.alignment.stations import Stations, unit
from plumbmap.errors import InputError

MAX_STATIONS = 5_000_000
VERTEX_SPACING_PX = 4.0
RIGID_PX = 1024
SPARSE_PX = 60
"""A chord this long is wholly free in its middle."""
FADE = (1, 4)
"""Off the image, corrections fade out between these multiples of the largest shift."""


@dataclass(frozen=True)
class Roles:
    """One value for each row of the labels."""

    kind: np.ndarray
    """Index of the class."""
    half_width: np.ndarray
    locked: np.ndarray
    """Stays put."""
    unseen: np.ndarray
    """Neither teaches the network nor is looked for. A locked row that is not unseen is trusted, and anchors."""


@dataclass(frozen=True, eq=False)
class Layout:
    """All lengths are in pixels."""

    stations: Stations
    roles: Roles
    group: np.ndarray
    """For each path, the set of touching footprints that it moves with; -1 if it deforms."""
    ground: shapely.Geometry
    """Where there is imagery."""
    max_shift: float

    @classmethod
    def build(
        cls, pixels: np.ndarray, given: np.ndarray, roles: Roles, ground: shapely.Geometry,
        max_shift: float, spacing: float, shape: str,
    ) -> Layout:  # fmt: skip
        reach = ground.buffer(FADE[1] * max_shift + 2 * spacing)
        shapely.prepare(reach)
        near = shapely.intersects(reach, pixels)
        if (count := shapely.length(pixels[near]).sum() / spacing) > MAX_STATIONS:
            raise InputError(
                f"The labels would need {count:,.0f} stations; the limit is {MAX_STATIONS:,}. "
                "Refine a part at a time, or raise --spacing."
            )
        paths = Paths.of(pixels, given)
        angular = _angular(paths) if shape == "auto" else np.full(len(paths.part_row), shape == "rigid")
        angular &= paths.part_dimension == 2
        group = _groups(paths, angular)[paths.part]
        noded = paths.noded()
        paths = _only_where(noded, paths, group < 0)
        bends = ~angular[paths.part] & ~roles.locked[paths.row] & near[paths.row]
        wanted = bends[paths.path[paths.segments]]
        wanted[wanted] = shapely.intersects(reach, paths.segment_lines(paths.xy, paths.segments[wanted]))
        # A border shared with a path that keeps its vertices must stay straight, or the two would part.
        ends = np.sort(np.stack([paths.node[paths.segments], paths.node[paths.segments + 1]], 1), axis=1)
        edge = ends[:, 0] * len(paths.xy) + ends[:, 1]
        paths = paths.densified(wanted & ~np.isin(edge, edge[~wanted]), VERTEX_SPACING_PX)
        stations = Stations.along(paths, spacing, near[paths.row])
        inside = shapely.intersects_xy(reach, stations.positions(paths.xy)) | (group[stations.path] >= 0)
        return cls(stations[inside], roles, group, ground, max_shift)

    @property
    def paths(self) -> Paths:
        return self.stations.paths

    @cached_property
    def visible(self) -> np.ndarray:
        """Stations at which the image may show something."""
        stations = self.stations
        near = shapely.intersects_xy(self.ground.buffer(self.max_shift), stations.positions(self.paths.xy))
        return near & ~self.roles.unseen[stations.row] & (stations.stretch > 1e-3)

    @cached_property
    def trusted(self) -> np.ndarray:
        """Stations of labels that are known to be right."""
        return (self.roles.locked & ~self.roles.unseen)[self.stations.row]

    @cached_property
    def centres(self) -> np.ndarray:
        """The middle of each rigid group's bounding box."""
        group, count = self.group[self.paths.path], self.group.max(initial=-1) + 1
        low, high = _bounds(self.paths.xy[group >= 0], group[group >= 0], count)
        return (low + high) / 2

    @cached_property
    def vertex_group(self) -> np.ndarray:
        """A line that ends on a footprint takes that footprint's group at the shared node."""
        of_node = np.full(len(self.paths.xy), -1)
        np.maximum.at(of_node, self.paths.node, self.group[self.paths.path])
        return of_node[self.paths.node]

    @cached_property
    def vertex_places(self) -> Places:
        paths = self.paths
        return self._places(paths.xy, paths.arc, paths.path, self.vertex_group)

    @cached_property
    def station_places(self) -> Places:
        at = self.stations
        return self._places(at.positions(self.paths.xy), at.arc, at.path, self.group[at.path])

    @cached_property
    def _corners(self) -> np.ndarray:
        return np.flatnonzero(self.paths.corners(0.05))

    def _places(self, xy: np.ndarray, arc: np.ndarray, path: np.ndarray, group: np.ndarray) -> Places:
        """Lines drawn with few vertices are freer: between their corners, and at them."""
        paths, corners, rigid = self.paths, self._corners, group >= 0
        chord = np.searchsorted(paths.arc[corners], arc, side="right") - 1
        ends = np.stack([chord, np.minimum(chord + 1, len(corners) - 1)], axis=1)
        before, after = np.abs(arc[:, None] - paths.arc[corners[ends]]).T
        length, loose = np.maximum(before + after, 1e-9), ~paths.is_ring[path] & ~rigid
        bulge = np.minimum(4 * before * after / length / SPARSE_PX, 1) * loose
        along = np.stack([1 - before / length, before / length], axis=1)
        shares = along * self._sparseness[corners[ends]] * loose[:, None]
        xy = xy.copy()
        xy[rigid] = self.centres[group[rigid]]
        return Places(xy, np.where(rigid, -1 - group, chord), bulge, paths.node[corners[ends]], shares)

    @cached_property
    def _sparseness(self) -> np.ndarray:
        """For each corner, from 0 among close vertices to 1 between long chords."""
        paths, corners = self.paths, self._corners
        lengths = np.diff(paths.arc[corners]) * (np.diff(paths.path[corners]) == 0)
        longest = np.zeros(len(paths.xy))
        np.maximum.at(longest, paths.node[np.append(corners[:-1], corners[1:])], np.tile(lengths, 2))
        longest[paths.node[paths.is_ring[paths.path]]] = 0
        return np.clip(3 * longest / SPARSE_PX - 0.5, 0, 1)[paths.node]

    def allowed(self, shift: np.ndarray) -> np.ndarray:
        """The part of a per-vertex shift that may be applied: within the limit, on the image, and off locked nodes."""
        size = np.maximum(np.linalg.norm(shift, axis=1), 1e-9)
        limited = np.minimum(size, self.max_shift)
        factor = limited / size * self._fade * smoothstep(self._distance_to_pins / np.maximum(3 * limited, 8))
        return (shift * factor[:, None])[self.paths.node]

    @cached_property
    def _fade(self) -> np.ndarray:
        xy = self.vertex_places.xy
        off, distance = ~shapely.intersects_xy(self.ground, xy), np.zeros(len(xy))
        distance[off] = shapely.distance(self.ground, shapely.points(xy[off])) / self.max_shift
        return smoothstep((FADE[1] - distance) / (FADE[1] - FADE[0]))

    @cached_property
    def _distance_to_pins(self) -> np.ndarray:
        paths, group = self.paths, self.vertex_group
        locked = self.roles.locked[paths.row[paths.path]]
        pinned = np.isin(paths.node, paths.node[locked])
        pinned |= (group >= 0) & np.isin(group, group[pinned])
        pins = paths.xy[pinned & ~locked]
        distance = cKDTree(pins).query(paths.xy)[0] if len(pins) else np.full(len(locked), np.inf)
        return np.where(pinned, 0, np.where(group >= 0, np.inf, distance))

    @property
    def fixed(self) -> np.ndarray:
        """Vertices that cannot move at all."""
        return (self._distance_to_pins == 0) | (self._fade == 0)


def smoothstep(x: np.ndarray) -> np.ndarray:
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def _bounds(xy: np.ndarray, owner: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full((count, 2), np.inf), np.full((count, 2), -np.inf)
    np.minimum.at(low, owner, xy)
    np.maximum.at(high, owner, xy)
    return low, high


def _only_where(noded: Paths, paths: Paths, wanted: np.ndarray) -> Paths:
    """The paths of ``noded`` that are wanted, and the rest from ``paths``: footprints need no added vertex."""
    keep = wanted[noded.path], ~wanted[paths.path]
    xy, given, path = (
        np.concatenate([getattr(noded, name)[keep[0]], getattr(paths, name)[keep[1]]])
        for name in ("xy", "given", "path")
    )
    order = np.argsort(path, kind="stable")
    return Paths(xy[order], given[order], path[order], paths.part, paths.part_row, paths.part_dimension)


def _angular(paths: Paths) -> np.ndarray:
    """Parts that look built: their edges run in two directions at right angles, and are no staircase of pixels.

    In a layer where most polygons look built, small ones of any outline count too.
    """
    segments, count = paths.segments, len(paths.part_row)
    part, length = paths.part[paths.path[segments]], np.diff(paths.arc)[segments]
    heading = (unit(paths.xy[segments + 1] - paths.xy[segments]) @ (1, 1j)) ** 4 * length
    total = np.maximum(np.bincount(part, length, count), 1e-9)
    squareness = np.hypot(np.bincount(part, heading.real, count), np.bincount(part, heading.imag, count)) / total
    built = (squareness > 0.8) & (np.bincount(part, length**2, count) / total > np.maximum(total / 60, 2.5))
    polygons = paths.part_dimension == 2
    if polygons.any() and built[polygons].mean() > 0.6:
        built |= total < 2 * np.quantile(total[polygons & built], 0.95)
    return built


def _groups(paths: Paths, angular: np.ndarray) -> np.ndarray:
    """Number the sets of touching angular parts. A set too large to move as one gets -1, like all other parts."""
    shapes = shapely.make_valid(paths.parts(paths.xy)[angular])
    a, b = shapely.STRtree(shapes).query(shapes, "dwithin", 1e-3)
    a, b = a[a < b], b[a < b]
    # Footprints that overlap are misplaced with respect to each other, and must be free to part.
    touch = shapely.area(shapely.intersection(shapes[a], shapes[b])) < 0.05
    rows = paths.part_row[angular]
    same_row = np.flatnonzero(np.diff(rows) == 0)
    a, b = np.append(a[touch], same_row), np.append(b[touch], same_row + 1)
    count, member = connected_components(
        sparse.coo_array((np.ones(len(a)), (a, b)), (len(shapes),) * 2), directed=False
    )
    low, high = _bounds(shapely.bounds(shapes).reshape(-1, 2), np.repeat(member, 2), count)
    small = (high - low).max(1) <= RIGID_PX
    group = np.full(len(angular), -1)
    group[angular] = np.where(small, np.cumsum(small) - 1, -1)[member]
    return group
