"""The network check: what a correction must not break.

``tolerance`` is the rounding of the coordinates, in their own units. Whatever lies within it is meant to meet.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy import sparse
from scipy.spatial import KDTree

from plumbmap.geometry.shapes import only, simple_parts, valid

OVERSHOOT = 10
"""An end within the tolerance of a line that it meets at 6 degrees may cross it this many tolerances earlier."""

Pairs = set[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Network:
    """Single lines, and where their ends meet. Of n lines, line i has the ends i and n + i."""

    lines: np.ndarray
    rows: np.ndarray
    """The feature of each line."""
    tolerance: float

    @classmethod
    def of(cls, shapes: np.ndarray, tolerance: float) -> Network:
        """The lines among any shapes."""
        parts, rows = simple_parts(shapes)
        is_line = shapely.get_dimensions(parts) == 1
        return cls(parts[is_line], rows[is_line], tolerance)

    @cached_property
    def ends(self) -> np.ndarray:
        """Points: every line's start, then every line's end."""
        return np.concatenate([shapely.get_point(self.lines, 0), shapely.get_point(self.lines, -1)])

    @cached_property
    def node(self) -> np.ndarray:
        """The node of each end. Ends that are joined by steps within the tolerance share one."""
        places, place = np.unique(shapely.get_coordinates(self.ends).view(complex)[:, 0], return_inverse=True)
        close = KDTree(np.column_stack([places.real, places.imag])).query_pairs(self.tolerance, output_type="ndarray")
        graph = sparse.coo_array((np.ones(len(close)), tuple(close.T)), shape=(len(places), len(places)))
        return sparse.csgraph.connected_components(graph, directed=False)[1][place]

    @cached_property
    def tees(self) -> tuple[np.ndarray, np.ndarray]:
        """Ends that lie on the interior of another line, and that line."""
        line, end = shapely.STRtree(self.ends).query(self.lines, "dwithin", self.tolerance)
        ends_there = (self.node.reshape(2, -1)[:, line] == self.node[end]).any(0)
        return end[~ends_there], line[~ends_there]

    @property
    def degrees(self) -> np.ndarray:
        """How many ways lead from each node. A line that passes through gives two."""
        end, line = self.tees
        passing, _ = np.unique([self.node[end], line], axis=1)
        ending = np.bincount(self.node)
        return ending + 2 * np.bincount(passing, minlength=len(ending))

    @property
    def crossings(self) -> Pairs:
        """Pairs of features whose lines cross, other than where one ends on the other."""
        first, second = shapely.STRtree(self.lines).query(self.lines, "crosses")
        ordered = self.rows[first] < self.rows[second]
        first = first[ordered]
        second = second[ordered]
        points, pair = simple_parts(shapely.intersection(self.lines[first], self.lines[second]))
        at_junction = self._ends_at(points, first[pair], second[pair])
        at_junction |= self._ends_at(points, second[pair], first[pair])
        crossing = pair[~at_junction]
        return _pairs(self.rows[first[crossing]], self.rows[second[crossing]])

    def _ends_at(self, points: np.ndarray, line: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Whether each line has an end that is near the point and lies on the other line."""
        ends = self.ends.reshape(2, -1)[:, line]
        found = shapely.dwithin(ends, points, OVERSHOOT * self.tolerance)
        others = np.broadcast_to(self.lines[other], ends.shape)
        found[found] = shapely.dwithin(ends[found], others[found], self.tolerance)
        return found.any(0)


def _pairs(first: np.ndarray, second: np.ndarray) -> Pairs:
    ordered = first < second
    return set(zip(first[ordered].tolist(), second[ordered].tolist()))


def _as_array(pairs: Pairs) -> np.ndarray:
    return np.array(list(pairs), int).reshape(-1, 2)


def describe(shapes: np.ndarray, tolerance: float) -> dict[str, int]:
    """Counts of junctions (three or more ways), loose ends, pairs of features that cross, and invalid shapes."""
    network = Network.of(shapes, tolerance)
    degrees = network.degrees
    present = shapes[~shapely.is_missing(shapes)]
    return {
        "junctions": int((degrees >= 3).sum()),
        "loose_ends": int((degrees == 1).sum()),
        "crossings": len(network.crossings),
        "invalid": int((~shapely.is_valid(present)).sum()),
    }


def changes(before: np.ndarray, after: np.ndarray, tolerance: float) -> tuple[dict[str, int], np.ndarray]:
    """Counts of new faults between row-for-row geometries, and the rows that have one."""
    old = Network.of(before, tolerance)
    new = Network.of(after, tolerance)
    torn_nodes, torn_rows = _torn_junctions(old, new)
    crossed = _as_array(new.crossings - old.crossings)
    looped = np.flatnonzero(_is_sound(before) & ~_is_sound(after))
    torn_borders, new_overlaps = _border_changes(before, after, tolerance)
    counts = {
        "junctions_torn": len(torn_nodes),
        "new_crossings": len(crossed),
        "new_loops": len(looped),
        "borders_torn": len(torn_borders),
        "new_overlaps": len(new_overlaps),
    }
    return counts, np.unique(np.concatenate([torn_rows, crossed.ravel(), looped, _as_array(torn_borders).ravel()]))


def _is_sound(shapes: np.ndarray) -> np.ndarray:
    return shapely.is_simple(shapes) & shapely.is_valid(shapes)


def _torn_junctions(old: Network, new: Network) -> tuple[np.ndarray, np.ndarray]:
    """The nodes at which a gap has grown by more than the tolerance, and the rows that came away."""
    leader = np.unique(old.node, return_index=True)[1][old.node]
    growth = shapely.distance(new.ends, new.ends[leader]) - shapely.distance(old.ends, old.ends[leader])
    parted = np.flatnonzero(growth > old.tolerance)

    end, line = old.tees
    shapely.prepare(new.lines[line])
    # The gap was up to one tolerance, so only ends now beyond one can have come away.
    suspect = ~shapely.dwithin(new.lines[line], new.ends[end], old.tolerance)
    end = end[suspect]
    line = line[suspect]
    growth = shapely.distance(new.ends[end], new.lines[line]) - shapely.distance(old.ends[end], old.lines[line])
    torn = growth > old.tolerance

    ends = np.concatenate([parted, end[torn]])
    return np.unique(old.node[ends]), np.concatenate([np.tile(old.rows, 2)[ends], old.rows[line[torn]]])


def _border_changes(before: np.ndarray, after: np.ndarray, tolerance: float) -> tuple[Pairs, Pairs]:
    """Pairs of polygons whose shared border has opened or overlapped, and all pairs that newly overlap."""
    is_polygon = shapely.get_dimensions(before) == 2
    old = valid(only(before, is_polygon))
    new = valid(only(after, is_polygon))
    old_overlaps = _overlaps(old, tolerance / 2)
    new_overlaps = _overlaps(new, tolerance) - old_overlaps
    borders = _pairs(*shapely.STRtree(old).query(old, "dwithin", tolerance)) - old_overlaps
    first, second = _as_array(borders).T
    opened = ~shapely.dwithin(new[first], new[second], 2 * tolerance)
    return _pairs(first[opened], second[opened]) | (borders & new_overlaps), new_overlaps


def _overlaps(polygons: np.ndarray, inset: float) -> Pairs:
    """Pairs that still meet when each is shrunk by ``inset``, so that slivers from rounding do not count."""
    has_neighbour = np.bincount(shapely.STRtree(polygons).query(polygons)[0], minlength=len(polygons)) > 1
    cores = shapely.buffer(only(polygons, has_neighbour), -inset, join_style="mitre")
    return _pairs(*shapely.STRtree(cores).query(cores, "intersects"))
