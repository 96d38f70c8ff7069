"""Features as flat arrays of vertices, in pixels, and back again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.geometry.links import components
from plumbmap.geometry.measures import with_measures
from plumbmap.geometry.shapes import expand, only, runs, simple_parts

SEGMENTS_AT_ONCE = 20_000
POLYGONS_AT_ONCE = 20_000


def _paths_of(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of vertices of the points and lines, and then of the rings; and the part of each."""
    plain = np.flatnonzero(shapely.get_dimensions(parts) < 2)
    counts = [shapely.get_num_coordinates(parts[plain])]
    owners = [plain]
    for run in runs(len(parts), POLYGONS_AT_ONCE):
        rings, part = shapely.get_rings(parts[run], return_index=True)
        counts.append(shapely.get_num_coordinates(rings))
        owners.append(run.start + part)
    return np.concatenate(counts), np.concatenate(owners)


@dataclass(frozen=True, eq=False)
class Paths:
    """A path is a point, a line or a ring. A part is a point, a line or a polygon. A row is an input feature."""

    xy: np.ndarray
    """Each vertex in pixels."""
    given: np.ndarray
    """Each vertex as (x, y, z, m) in the labels' own CRS; z and m are NaN where there are none."""
    added: np.ndarray
    """Vertices that only let a path bend. They reach the result where its shape needs them."""
    path: np.ndarray
    """The path of each vertex, ascending."""
    part: np.ndarray
    """The part of each path."""
    part_row: np.ndarray
    part_dimension: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, given: np.ndarray) -> Paths:
        """From the same features in pixels and in their own CRS. Those that are None in pixels are left out."""
        parts, rows = simple_parts(pixels)
        dimension = shapely.get_dimensions(parts)
        counts, part = _paths_of(parts)
        order = np.argsort(dimension == 2, kind="stable")
        own = simple_parts(only(given, ~shapely.is_missing(pixels)))[0]
        xy = shapely.get_coordinates(parts[order])
        coordinates = shapely.get_coordinates(own[order], include_z=True, include_m=True)
        path = np.repeat(np.arange(len(counts)), counts)
        return cls(xy, coordinates, np.zeros(len(xy), bool), path, part, rows, dimension)

    def only(self, kept: np.ndarray) -> Paths:
        """With just these vertices, as a mask or in the order of an index."""
        return replace(self, xy=self.xy[kept], given=self.given[kept], added=self.added[kept], path=self.path[kept])

    @property
    def row(self) -> np.ndarray:
        return self.part_row[self.part]

    @property
    def is_ring(self) -> np.ndarray:
        return self.part_dimension[self.part] == 2

    @cached_property
    def first(self) -> np.ndarray:
        return np.searchsorted(self.path, np.arange(len(self.part)))

    @cached_property
    def last(self) -> np.ndarray:
        return np.append(self.first[1:], len(self.path)) - 1

    @cached_property
    def segments(self) -> np.ndarray:
        """The first vertex of each segment."""
        return np.flatnonzero(self.path[1:] == self.path[:-1])

    @cached_property
    def arc(self) -> np.ndarray:
        """Distance along all paths laid end to end, with gaps, so that one `np.interp` serves them all."""
        steps = np.linalg.norm(np.diff(self.xy, axis=0), axis=1)
        return np.concatenate([[0], np.cumsum(np.where(np.diff(self.path), 1.0, steps))])

    @cached_property
    def length(self) -> np.ndarray:
        return self.arc[self.last] - self.arc[self.first]

    @cached_property
    def node(self) -> np.ndarray:
        """For each vertex, the first vertex at the same place."""
        _, first, inverse = np.unique(self.xy.round(6).view(complex)[:, 0], return_index=True, return_inverse=True)
        return first[inverse]

    @cached_property
    def outward(self) -> np.ndarray:
        """For each path, the sign that turns its left-hand normal away from the polygon's inside; 1 for lines."""
        a, b = (self.xy[self.segments + i] - self.xy[self.first[self.path[self.segments]]] for i in (0, 1))
        area = np.bincount(self.path[self.segments], a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0], len(self.part))
        hole = np.append(False, np.diff(self.part) == 0)
        return np.where(self.is_ring & ((area > 0) != hole), -1.0, 1.0)

    def along(self, values: np.ndarray, arc: np.ndarray) -> np.ndarray:
        """Per-vertex ``values`` of shape (n, 2), interpolated at arc positions."""
        return np.stack([np.interp(arc, self.arc, column) for column in values.T], axis=-1)

    def segment_lines(self, xy: np.ndarray, segments: np.ndarray) -> np.ndarray:
        return shapely.linestrings(np.stack([xy[segments], xy[segments + 1]], axis=1))

    @cached_property
    def degree(self) -> np.ndarray:
        """For each vertex, the number of other nodes that its node is linked to."""
        a = self.node[self.segments]
        b = self.node[self.segments + 1]
        count = len(self.xy)
        links = np.unique((np.minimum(a, b) * count + np.maximum(a, b))[a != b])
        return np.bincount(np.concatenate(np.divmod(links, count)), minlength=count)[self.node]

    def snapped(self, tolerance: float) -> Paths:
        """With each end or corner moved onto a vertex of another path, where only rounding parts the two."""
        joints = self._joints()
        near = cKDTree(self.xy[joints]).sparse_distance_matrix(cKDTree(self.xy), tolerance, output_type="ndarray")
        a = joints[near["i"]]
        b = near["j"]
        apart = (self.path[a] != self.path[b]) & (self.node[a] != self.node[b])
        count = len(self.xy)
        cluster = components(self.node[a[apart]], self.node[b[apart]], count)[1]
        first = np.unique(cluster, return_index=True)[1]
        return replace(self, xy=self.xy[first[cluster[self.node]]])

    def _joints(self) -> np.ndarray:
        """The nodes that may lie on another path: the ends of lines, and every vertex of a ring."""
        return np.unique(self.node[np.concatenate([self.first, self.last, np.flatnonzero(self.is_ring[self.path])])])

    def noded(self, tolerance: float, wanted: np.ndarray | None = None) -> Paths:
        """With a vertex wherever another path's end or corner lies on a segment, so that the two can share it.

        Only the paths that are ``wanted`` gain any.
        """
        joints = self._joints()
        segments = self.segments if wanted is None else self.segments[wanted[self.path[self.segments]]]
        which, segment, distance = self._near(self.xy[joints], segments, tolerance)
        vertex = joints[which]
        before, after = (np.linalg.norm(self.xy[vertex] - self.xy[segment + i], axis=1) for i in (0, 1))
        inside = np.minimum(before, after) > tolerance
        # A path that merely comes close to its own end must not be closed into a loop.
        own = np.isin(self.path[segment] * len(self.xy) + vertex, self.path * len(self.xy) + self.node)
        inside &= ~own | (distance < 1e-8)
        return self._inserted(segment[inside], before[inside] / (before + after)[inside], vertex[inside])

    def meeting(self, ground: shapely.Geometry, segments: np.ndarray) -> np.ndarray:
        """Whether each of ``segments`` meets the ground. Most start on it, and need no line to be built."""
        meets = shapely.intersects_xy(ground, self.xy[segments])
        meets[~meets] = shapely.intersects(ground, self.segment_lines(self.xy, segments[~meets]))
        return meets

    def _near(self, points: np.ndarray, segments: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
        """The pairs of a point and one of ``segments`` that lie within the tolerance, and their distances."""
        tree = shapely.STRtree(shapely.points(points))
        found = []
        for own in np.array_split(segments, len(segments) // SEGMENTS_AT_ONCE + 1):
            lines = self.segment_lines(self.xy, own)
            line, point = tree.query(lines, "dwithin", tolerance)
            found.append((point, own[line], shapely.distance(tree.geometries[point], lines[line])))
        return tuple(map(np.concatenate, zip(*found)))

    def densified(self, wanted: np.ndarray, spacing: float) -> Paths:
        """With the ``wanted`` segments cut evenly, the same from either end, into pieces of at most ``spacing``."""
        segments = self.segments[wanted]
        pieces = np.maximum(np.ceil(np.diff(self.arc)[segments] / spacing - 1e-6), 1).astype(int)
        owner, place = expand(pieces - 1)
        return self._inserted(segments[owner], (place + 1) / pieces[owner])

    def _inserted(self, segment: np.ndarray, fraction: np.ndarray, copies: np.ndarray | None = None) -> Paths:
        """With new vertices on these segments: interpolated, or at the places of the vertices ``copies``."""
        order = np.lexsort((fraction, segment))
        segment = segment[order]
        fraction = fraction[order, None]
        xy, given = (a[segment] + fraction * (a[segment + 1] - a[segment]) for a in (self.xy, self.given))
        if copies is not None:
            xy = self.xy[copies[order]]
            given[:, :2] = self.given[copies[order], :2]
        return replace(
            self,
            xy=np.insert(self.xy, segment + 1, xy, axis=0),
            given=np.insert(self.given, segment + 1, given, axis=0),
            added=np.insert(self.added, segment + 1, copies is None),
            path=np.insert(self.path, segment + 1, self.path[segment]),
        )

    def parts(self, coordinates: np.ndarray) -> np.ndarray:
        """One geometry for each part, from per-vertex coordinates."""
        out = np.full(len(self.part_row), None)
        part = self.part[self.path]
        dimension = self.part_dimension[part]
        for d, make in enumerate((shapely.points, shapely.linestrings)):
            if (chosen := dimension == d).any():
                make(coordinates[chosen], indices=part[chosen], out=out)
        if (chosen := dimension == 2).any():
            vertices = np.flatnonzero(chosen)
            starts = np.searchsorted(part[vertices], np.unique(part[vertices])[POLYGONS_AT_ONCE::POLYGONS_AT_ONCE])
            for own in np.split(vertices, starts):  # the rings are copied into the polygons
                paths, ring = np.unique(self.path[own], return_inverse=True)
                shapely.polygons(shapely.linearrings(coordinates[own], indices=ring), indices=self.part[paths], out=out)
        return out

    def features(self, coordinates: np.ndarray, like: np.ndarray) -> np.ndarray:
        """Geometries of the same types as ``like``, from (x, y), (x, y, z) or (x, y, z, m) for each vertex.

        Rows that have no path keep their geometry.
        """
        is_flat = np.isnan(coordinates[:, 2:3]).all()
        out = self._features(coordinates[:, : 2 if is_flat else 3], like)
        if coordinates.shape[1] == 4 and np.isfinite(coordinates[:, 3]).any():
            rows = np.unique(self.row[self.path[np.isfinite(coordinates[:, 3])]])
            out[rows] = with_measures(out[rows], self._features(coordinates[:, [0, 1, 3]], like)[rows])
        return out

    def _features(self, coordinates: np.ndarray, like: np.ndarray) -> np.ndarray:
        parts = self.parts(np.nan_to_num(coordinates))
        out = like.copy()
        if coordinates.shape[1] == 3:
            flat = np.isin(np.arange(len(parts)), self.part[np.isnan(coordinates[self.first, 2])])
            parts[flat] = shapely.force_2d(parts[flat])
        kind = shapely.get_type_id(like)[self.part_row]
        out[self.part_row[kind < 4]] = parts[kind < 4]
        collect = shapely.multipoints, shapely.multilinestrings, shapely.multipolygons, shapely.geometrycollections
        for type_id, make in enumerate(collect, 4):
            if (chosen := kind == type_id).any():
                make(parts[chosen], indices=self.part_row[chosen], out=out)
        return out

    def corners(self, tolerance: float) -> np.ndarray:
        """Which vertices carry the shape: ends, junctions, and those that are not on a straight run."""
        corner = self.degree != 2
        corner[self.first] = corner[self.last] = True
        drawn = ~self.added & (self.last > self.first)[self.path]
        if drawn.any():
            lines = shapely.linestrings(self.xy[drawn], indices=np.unique(self.path[drawn], return_inverse=True)[1])
            kept = shapely.get_coordinates(shapely.simplify(lines, tolerance, preserve_topology=False))
            corner |= cKDTree(kept).query(self.xy, distance_upper_bound=1e-9)[0] < 1
        return np.isin(self.node, self.node[corner])
