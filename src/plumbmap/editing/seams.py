"""Holding a run to the finished runs beside it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from plumbmap.alignment.layout import FADE
from plumbmap.editing.bending import bent
from plumbmap.editing.corrected import Corrected
from plumbmap.editing.decisions import listed
from plumbmap.editing.pairs import Pairs
from plumbmap.editing.revision import differ, revised
from plumbmap.editing.vertices import outlines
from plumbmap.grid import reproject
from plumbmap.io.vectors import crs_of
from plumbmap.notices import warn

EDGE_PX = 1.0
"""A vertex this near the edge of an image is on the seam."""


def joined(corrected: Corrected, neighbours: Sequence[Corrected]) -> Corrected:
    """With the features bent so that they meet the neighbours' wherever the two met before they were moved.

    A feature that is in both runs takes the neighbour's shape on the neighbour's ground, and keeps its own beyond.
    """
    theirs = [_Neighbour(corrected, neighbour) for neighbour in neighbours]
    count = len(corrected.refined)
    before = np.concatenate([corrected.shapes("original"), *(each.original for each in theirs)])
    after = np.concatenate([corrected.shapes("refined"), *(each.refined for each in theirs)])
    links = np.concatenate([corrected.link_ends, *(each.links for each in theirs)])
    first_rows = count + np.cumsum([0, *(len(each.original) for each in theirs)])
    free = np.arange(len(before)) < count
    free[:count] &= ~np.isin(corrected.ours("status"), ["locked", "rejected", "edited"])

    def holds(pairs: Pairs) -> np.ndarray:
        holding = ~free[pairs.row]
        for each, first in zip(theirs, first_rows):
            own = (first <= pairs.row) & (pairs.row < first + len(each.original))
            holding[own] = each.holds(pairs.old[own], pairs.row[own] - first)
        return holding

    cuts = np.concatenate([each.seam_points() for each in theirs])
    shapes, pairs = bent(Pairs.by_links(corrected.plane, before, after, links), after, free, holds, cuts)
    _warn_of_gaps(pairs, holds(pairs), count)
    summary = {**corrected.summary, "joined": corrected.summary.get("joined", int(differ(after, shapes).sum()))}
    return revised(replace(corrected, summary=summary), shapes[:count], pairs.of_first(count))


def _warn_of_gaps(pairs: Pairs, holding: np.ndarray, count: int) -> None:
    """Name those of the first ``count`` rows that still miss a neighbour's node."""
    node = pairs.paths.node
    theirs = holding & (pairs.row >= count)
    target = np.full_like(pairs.new, np.nan)
    target[node[theirs]] = pairs.new[theirs]
    misses = (pairs.row < count) & (np.linalg.norm(target[node] - pairs.new, axis=1) > 2 * pairs.plane.tolerance)
    if misses.any():
        warn(
            "The seam is open at %s: what is locked, rejected or edited does not bend to a neighbouring sheet.",
            listed(np.unique(pairs.row[misses])),
        )


class _Neighbour:
    """The features of a finished run that touch this one's, in this one's CRS."""

    def __init__(self, own: Corrected, other: Corrected) -> None:
        plane = own.plane

        def read(layer: str) -> np.ndarray:
            shapes = shapely.force_2d(other.shapes(layer))
            return shapely.transform(shapes, lambda xy: reproject(xy, crs_of(other.refined), plane.grid.crs))

        original = read("original")
        pixels = plane.shapes(original)
        mine = plane.shapes(own.shapes("original"))
        rows, my_rows = shapely.STRtree(mine).query(pixels, "dwithin", plane.tolerance)
        touching = np.unique(rows)
        if not len(touching):
            warn("No feature of %s meets one of these labels, so --join has nothing to hold there.", other.label)
        same = shapely.equals_exact(pixels[rows], mine[my_rows], plane.tolerance, normalize=True)
        self.original = original[touching]
        self.refined = read("refined")[touching]
        self.links = reproject(other.link_ends, crs_of(other.refined), plane.grid.crs)
        self.pixels = pixels[touching]
        self.shared = np.isin(touching, rows[same])
        their_ground = shapely.union_all(shapely.make_valid(plane.shapes(read("footprint"))))
        self.my_ground = shapely.difference(plane.outline, their_ground).buffer(-EDGE_PX, join_style="mitre")
        # A small polygon is not cut at the seam, or a building would be bent.
        is_small = 2 * shapely.minimum_bounding_radius(self.pixels) < FADE[1] * own.max_shift_px
        self.whole = is_small & (shapely.get_dimensions(self.pixels) == 2)

    def holds(self, xy: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether the neighbour has the last word on these old places of its ``rows``."""
        centres = shapely.get_coordinates(shapely.centroid(self.pixels))
        places = np.where(self.whole[rows, None], centres[rows], xy)
        return ~self.shared[rows] | ~shapely.contains_xy(self.my_ground.buffer(-1e-6), places)

    def seam_points(self) -> np.ndarray:
        """Where the shared features pass from the neighbour's ground to this run's."""
        lines = outlines(self.pixels[self.shared & ~self.whole])
        return shapely.get_coordinates(shapely.intersection(lines, self.my_ground.boundary))
