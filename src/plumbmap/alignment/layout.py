"""The labels made ready for correction: their paths and stations, what may move, and what moves as one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.groups import bounds_by, rigid_groups
from plumbmap.alignment.kernel import Places
from plumbmap.alignment.paths import Paths
from plumbmap.alignment.stations import Stations
from plumbmap.errors import InputError

MAX_STATIONS = 700_000
"""As `load_of` counts them: about the most that benchmarks/county.py has been run on."""
MAX_WHOLE_STATIONS = 300_000
"""For the methods that hold the evidence of all stations at once: routing streams, and the published ones."""
RIGID_LOAD = 0.25
"""What a footprint's station costs in time and memory, beside a line's."""
VERTEX_SPACING_PX = 4.0
"""The field is evaluated at vertices this far apart."""
STRAIGHT_PX = 0.05
"""A vertex this close to the chord of its neighbours is no corner."""
SPARSE_PX = 60
"""A chord this long is wholly free in its middle."""
FADE = (1, 4)
"""Off the image, corrections fade out between these multiples of the largest shift."""
TAPER = 3
SHORTEST_TAPER_PX = 8
"""A line that must not follow the field at one node bends back to it over TAPER times the gap, or over this."""
JUNCTION_M = 0.02
"""An end this close to another line is on it: seven decimals of a degree round by up to 1.6 cm."""
JUNCTION_PX = (1e-3, 0.25)
"""Limits on that distance."""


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
        max_shift: float, spacing: float, shape: str, pixel_size: float | None = None,
    ) -> Layout:  # fmt: skip
        """``shape`` is as in `rigid_groups`; ``pixel_size`` is in metres, or None without a CRS."""
        reach = ground.buffer(FADE[1] * max_shift + 2 * spacing)
        shapely.prepare(reach)
        near = shapely.intersects(reach, pixels)
        tolerance = float(np.clip(JUNCTION_M / pixel_size if pixel_size else 0, *JUNCTION_PX))
        paths = Paths.of(pixels, given)
        angular, group = rigid_groups(paths, shape, pixel_size or 1.0, tolerance)
        group = group[paths.part]
        require_few_enough(load_of(paths.length / spacing, group)[near[paths.row]].sum(), MAX_STATIONS)
        if (group < 0).any():
            paths = _only_where(paths.snapped(tolerance).noded(tolerance, group < 0), paths, group < 0)
        bends = ~angular[paths.part] & ~roles.locked[paths.row] & near[paths.row]
        wanted = bends[paths.path[paths.segments]]
        wanted[wanted] = paths.meeting(reach, paths.segments[wanted])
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

    @property
    def shift_std(self) -> float:
        """Of the prior on how far a label is off, in each direction."""
        return self.max_shift / 3

    @property
    def is_rigid(self) -> bool:
        """Whether no path deforms."""
        return bool((self.group >= 0).all())

    @cached_property
    def visible(self) -> np.ndarray:
        """Stations at which the image may show something."""
        stations = self.stations
        near = shapely.intersects_xy(self.ground.buffer(self.max_shift), stations.positions(self.paths.xy))
        return near & ~self.roles.unseen[stations.row] & (stations.stretch > 1e-3)

    @cached_property
    def follows(self) -> np.ndarray:
        """Paths that move with the others and have no say."""
        return (self.roles.unseen & ~self.roles.locked)[self.paths.row]

    @cached_property
    def trusted(self) -> np.ndarray:
        """Stations of labels that are known to be right."""
        return (self.roles.locked & ~self.roles.unseen)[self.stations.row]

    @cached_property
    def centres(self) -> np.ndarray:
        """The middle of each rigid group's bounding box."""
        group = self.group[self.paths.path]
        count = self.group.max(initial=-1) + 1
        low, high = bounds_by(self.paths.xy[group >= 0], group[group >= 0], count)
        return (low + high) / 2

    @cached_property
    def vertex_group(self) -> np.ndarray:
        """A line that ends on a footprint takes that footprint's group at the shared node."""
        of_node = np.full(len(self.paths.xy), -1)
        np.maximum.at(of_node, self.paths.node, self.group[self.paths.path])
        return of_node[self.paths.node]

    @cached_property
    def distinct_vertices(self) -> tuple[np.ndarray, np.ndarray]:
        """One vertex of each node or rigid group, since all of those move alike; and which stands for each vertex."""
        mover = np.where(self.vertex_group >= 0, -1 - self.vertex_group, self.paths.node)
        return np.unique(mover, return_index=True, return_inverse=True)[1:]

    def placed(self, xy: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Points of the labels, with those of each rigid ``group`` at its centre."""
        xy = xy.copy()
        xy[group >= 0] = self.centres[group[group >= 0]]
        return xy

    @cached_property
    def vertex_places(self) -> Places:
        paths = self.paths
        return self._places(paths.xy, paths.arc, paths.path, self.vertex_group)

    @cached_property
    def station_places(self) -> Places:
        at = self.stations
        return self._places(at.positions(self.paths.xy), at.arc, at.path, self.group[at.path])

    @cached_property
    def corners(self) -> np.ndarray:
        """The vertices that carry the labels' shapes."""
        return np.flatnonzero(self.paths.corners(STRAIGHT_PX))

    def _places(self, xy: np.ndarray, arc: np.ndarray, path: np.ndarray, group: np.ndarray) -> Places:
        """Lines drawn with few vertices are freer: between their corners, and at them."""
        paths = self.paths
        corners = self.corners
        rigid = group >= 0
        chord = np.searchsorted(paths.arc[corners], arc, side="right") - 1
        ends = np.stack([chord, np.minimum(chord + 1, len(corners) - 1)], axis=1)
        before, after = np.abs(arc[:, None] - paths.arc[corners[ends]]).T
        length = np.maximum(before + after, 1e-9)
        loose = ~paths.is_ring[path] & ~rigid
        bulge = np.minimum(4 * before * after / length / SPARSE_PX, 1) * loose
        along = np.stack([1 - before / length, before / length], axis=1)
        shares = along * self._sparseness[corners[ends]] * loose[:, None]
        piece = np.where(rigid, -1 - group, chord)
        return Places(self.placed(xy, group), piece, bulge, paths.node[corners[ends]], shares)

    @cached_property
    def _sparseness(self) -> np.ndarray:
        """For each corner, from 0 among close vertices to 1 between long chords."""
        paths = self.paths
        corners = self.corners
        chords = (np.diff(paths.path[corners]) == 0) & ~self.follows[paths.path[corners[1:]]]
        lengths = np.where(chords, np.diff(paths.arc[corners]), 0)
        longest = np.zeros(len(paths.xy))
        np.maximum.at(longest, paths.node[np.append(corners[:-1], corners[1:])], np.tile(lengths, 2))
        longest[paths.node[paths.is_ring[paths.path]]] = 0
        return np.clip(3 * longest / SPARSE_PX - 0.5, 0, 1)[paths.node]

    def allowed(self, shift: np.ndarray) -> np.ndarray:
        """The part of a per-vertex shift that may be applied: within the limit, on the image, and off locked nodes."""
        size = np.maximum(np.linalg.norm(shift, axis=1), 1e-9)
        limited = np.minimum(size, self.max_shift)
        factor = limited / size * self._fade * taper(self._distance_to_pins, limited)
        return (shift * factor[:, None])[self.paths.node]

    @cached_property
    def _fade(self) -> np.ndarray:
        xy = self.placed(self.paths.xy, self.vertex_group)
        off = ~shapely.intersects_xy(self.ground, xy)
        distance = np.zeros(len(xy))
        distance[off] = shapely.distance(self.ground, shapely.points(xy[off])) / self.max_shift
        return smoothstep((FADE[1] - distance) / (FADE[1] - FADE[0]))

    @cached_property
    def _distance_to_pins(self) -> np.ndarray:
        paths = self.paths
        group = self.vertex_group
        locked = self.roles.locked[paths.row[paths.path]]
        pinned = np.isin(paths.node, paths.node[locked])
        pinned |= (group >= 0) & np.isin(group, group[pinned])
        pins = paths.xy[pinned & ~locked]
        distance = cKDTree(pins).query(paths.xy)[0] if len(pins) else np.full(len(locked), np.inf)
        return np.where(pinned, 0, np.where(group >= 0, np.inf, distance))

    def unpinned(self, shift: np.ndarray) -> np.ndarray:
        """One shift for every vertex, on the image or off it, but for locked nodes."""
        return (shift * taper(self._distance_to_pins, float(np.linalg.norm(shift)))[:, None])[self.paths.node]

    @property
    def fixed(self) -> np.ndarray:
        """Vertices that cannot move at all."""
        return (self._distance_to_pins == 0) | (self._fade == 0)


def load_of(stations: np.ndarray | float, group: np.ndarray) -> np.ndarray:
    """So many stations in these rigid groups, or in none, cost as much as this many stations of line."""
    return stations * np.where(group >= 0, np.float32(RIGID_LOAD), np.float32(1))


def require_few_enough(count: float, limit: int, remedy: str = "Refine a part at a time, or raise --spacing.") -> None:
    """Refuse more stations than a laptop's memory holds."""
    if count > limit:
        raise InputError(f"The labels would need {count:,.0f} stations; the limit is {limit:,}. {remedy}")


def smoothstep(x: np.ndarray) -> np.ndarray:
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def taper(distance: np.ndarray, gap: np.ndarray | float) -> np.ndarray:
    """From 0 at a node to 1 at the distance over which a ``gap`` is made up."""
    return smoothstep(distance / np.maximum(TAPER * gap, SHORTEST_TAPER_PX))


def _only_where(noded: Paths, paths: Paths, wanted: np.ndarray) -> Paths:
    """The paths of ``noded`` that are wanted, and the rest from ``paths``: footprints need no added vertex."""
    parts = noded.only(wanted[noded.path]), paths.only(~wanted[paths.path])
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in ("xy", "given", "added", "path")
    }
    return replace(paths, **columns).only(np.argsort(columns["path"], kind="stable"))
