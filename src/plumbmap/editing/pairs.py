"""The old and the new shapes, vertex for vertex. Saved, they are the layer ``links``."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.paths import Paths
from plumbmap.editing import matching
from plumbmap.editing.plane import Plane
from plumbmap.editing.vertices import nearest_on_segments
from plumbmap.geometry.projection import nearest_turn, x_period
from plumbmap.geometry.shapes import expand, runs

ROWS_AT_ONCE = 20_000
STILL_PX = 1e-6
"""Float error in the way to pixels and back."""
LENGTH_SLACK_PX = 0.1
"""Rounded junctions make a path retraced from its links this much longer or shorter."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """``paths.xy`` holds the old places in pixels, and ``paths.given`` the new ones in the labels' CRS.

    The paths have the structure and direction of the old shapes. Vertices that the new shapes lack are ``added``.
    """

    plane: Plane
    paths: Paths

    @classmethod
    def in_order(cls, plane: Plane, before: np.ndarray, after: np.ndarray) -> Pairs:
        """Pair row-for-row shapes that `refine` made. Where the counts agree, each vertex kept its number."""
        old = plane.paths(before)
        new = plane.paths(after)
        partner = _partners(old, new)
        same = (old.last - old.first) == (new.last - new.first)[partner]
        path, number = expand(np.where(same, old.last - old.first + 1, 0))
        origins = np.full_like(new.xy, np.nan)
        origins[new.first[partner[path]] + number] = old.xy[old.first[path] + number]
        return cls(plane, _paired(plane, old, new, partner, origins, same, edited=False))

    @classmethod
    def by_links(cls, plane: Plane, before: np.ndarray, after: np.ndarray, links: np.ndarray) -> Pairs:
        """Pair row-for-row shapes, which may have been edited since the ``links`` (their ends) were made."""
        old = plane.paths(before)
        new = plane.paths(after)
        partner = _partners(old, new)
        origins = origins_of(new.xy, plane, links)
        retraced = _retraces(old, replace(new, xy=origins), partner, 2 * plane.tolerance)
        return cls(plane, _paired(plane, old, new, partner, origins, retraced, edited=True))

    @property
    def old(self) -> np.ndarray:
        """Each vertex's old place."""
        return self.paths.xy

    @cached_property
    def new(self) -> np.ndarray:
        """Each vertex's new place."""
        return self.plane.pixels(self.paths.given)

    @cached_property
    def shift(self) -> np.ndarray:
        """Exactly 0 for a vertex that did not move."""
        shift = self.new - self.old
        return shift * (np.abs(shift) > STILL_PX).any(1, keepdims=True)

    @property
    def row(self) -> np.ndarray:
        """Each vertex's feature."""
        return self.paths.row[self.paths.path]

    def of_first(self, count: int) -> Pairs:
        """The pairs of the first ``count`` rows."""
        paths = self.paths
        own = paths.row < count
        parts = paths.part_row < count
        kept = paths.only(own[paths.path])
        path = (np.cumsum(own) - 1)[kept.path]
        structure = {"part_row": paths.part_row[parts], "part_dimension": paths.part_dimension[parts]}
        return Pairs(self.plane, replace(kept, path=path, part=paths.part[own], **structure))

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The old and the new place of each node that moved, as (node, 2, 2), and a row that has the node."""
        moved = np.flatnonzero(self.shift.any(1))
        both = np.column_stack([self.old, self.new])[moved].round(6)
        vertices = moved[_first_of_each(both)]
        ends = self.paths.given[vertices, :2]
        starts = self.plane.coordinates(self.old[vertices])
        starts[:, 0] = nearest_turn(starts[:, 0], ends[:, 0], x_period(self.plane.grid.crs))
        return np.stack([starts, ends], axis=1), self.row[vertices]

    def carried(self, points: np.ndarray, source: np.ndarray, target: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Points on the chosen ``rows`` as they lie at ``source``, at the same places as they lie at ``target``."""
        first, second = (ends[rows[self.row[ends]]] for ends in pieces(self.paths))
        lines = shapely.linestrings(np.stack([source[first], source[second]], axis=1))
        nearest = shapely.STRtree(lines).query_nearest(shapely.points(points), all_matches=False)[1]
        first = first[nearest]
        fraction, _ = nearest_on_segments(points, source[first], source[second[nearest]])
        return matching.at(target, first + fraction)


def links_in_order(plane: Plane, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `Pairs.links` of `Pairs.in_order`, made for a run of rows at a time."""
    parts = []
    for run in runs(len(before), ROWS_AT_ONCE):
        if shapely.get_num_coordinates(before[run]).any():
            ends, rows = Pairs.in_order(plane, before[run], after[run]).links()
            parts.append((ends, rows + run.start))
    ends, rows = map(np.concatenate, zip(*parts))
    distinct = _first_of_each(ends.reshape(-1, 4))  # a node may be in several runs
    return ends[distinct], rows[distinct]


def _first_of_each(values: np.ndarray) -> np.ndarray:
    """The rows that repeat no earlier one."""
    return np.sort(np.unique(values, axis=0, return_index=True)[1])


def origins_of(xy: np.ndarray, plane: Plane, links: np.ndarray) -> np.ndarray:
    """The start of the link that ends at each point; or the point itself, where none does."""
    starts, ends = plane.pixels(links).reshape(-1, 2, 2).transpose(1, 0, 2)
    distance, link = cKDTree(ends).query(xy, distance_upper_bound=STILL_PX)
    linked = np.isfinite(distance)
    origins = xy.copy()
    origins[linked] = starts[link[linked]]
    return origins


def pieces(paths: Paths) -> tuple[np.ndarray, np.ndarray]:
    """The two vertices of each segment. A point is a segment of no length."""
    points = paths.first[paths.first == paths.last]
    return np.append(paths.segments, points), np.append(paths.segments + 1, points)


def _partners(old: Paths, new: Paths) -> np.ndarray:
    """For each old path, the new one: the same in order, or the most alike if its feature gained or lost some."""
    old_order = np.argsort(old.row, kind="stable")
    new_order = np.argsort(new.row, kind="stable")
    rows = old.row[old_order]
    first = np.searchsorted(new.row[new_order], rows)
    count = np.searchsorted(new.row[new_order], rows, side="right") - first
    number = np.arange(len(rows)) - np.searchsorted(rows, rows)
    partner = np.empty(len(rows), int)
    partner[old_order] = new_order[first + np.minimum(number, count - 1)]
    for i in np.flatnonzero(count != np.bincount(rows)[rows]):
        candidates = new_order[first[i] : first[i] + count[i]]
        distances = [_shape(old, old_order[i]).hausdorff_distance(_shape(new, path)) for path in candidates]
        partner[old_order[i]] = candidates[np.argmin(distances)]
    return partner


def _vertices(paths: Paths, path: int) -> np.ndarray:
    return np.arange(paths.first[path], paths.last[path] + 1)


def _shape(paths: Paths, path: int) -> shapely.Geometry:
    xy = paths.xy[_vertices(paths, path)]
    return shapely.linestrings(xy) if len(xy) > 1 else shapely.points(xy[0])


def _retraces(old: Paths, origins: Paths, partner: np.ndarray, tolerance: float) -> np.ndarray:
    """For each old path, whether its partner's origins run through all its vertices, and nowhere else."""
    # The path is a third coordinate, so that a vertex can be near only those of its partner.
    tree = cKDTree(np.column_stack([origins.xy, origins.path]))
    distance, _ = tree.query(np.column_stack([old.xy, partner[old.path]]), distance_upper_bound=tolerance)
    all_met = np.logical_and.reduceat(np.isfinite(distance), old.first)
    same_start = np.linalg.norm(old.xy[old.first] - origins.xy[origins.first[partner]], axis=1) <= tolerance
    same_length = np.abs(old.length - origins.length[partner]) <= LENGTH_SLACK_PX
    return all_met & same_start & same_length


def _paired(
    plane: Plane, old: Paths, new: Paths, partner: np.ndarray, origins: np.ndarray, known: np.ndarray, *, edited: bool
) -> Paths:
    """The ``known`` paths by their origins, all at once; the others one by one."""
    path, number = expand(np.where(known, (new.last - new.first + 1)[partner], 0))
    vertex = new.first[partner[path]] + number
    parts = [(origins[vertex], new.given[vertex], np.zeros(len(vertex), bool), path)]
    # With a vertex at each junction, an editor's move of that vertex is seen for what it is.
    noded = old if known.all() else old.noded(plane.tolerance)
    for unknown in np.flatnonzero(~known).tolist():
        before = noded.xy[_vertices(noded, unknown)]
        own = _vertices(new, partner[unknown])
        on_path = np.isfinite(origins[own, 0])
        points = shapely.points(origins[own[on_path]])
        on_path[on_path] = shapely.dwithin(_shape(old, unknown), points, 2 * plane.tolerance)
        trusted = np.where(on_path[:, None], origins[own], np.nan)
        order = matching.in_old_order(before, new.xy[own], trusted) if edited else np.arange(len(own))
        old_places, new_places = matching.matched(before, new.xy[own[order]], trusted[order])
        given = matching.at(new.given[own[order]], new_places)
        parts.append((matching.at(before, old_places), given, new_places % 1 > 0, np.full(len(given), unknown)))
    xy, given, added, path = map(np.concatenate, zip(*parts))
    return replace(old, xy=xy, given=given, added=added, path=path).only(np.argsort(path, kind="stable"))
