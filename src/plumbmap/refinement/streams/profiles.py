"""The DEM along finished lines: where they climb, which way they flow, and the fills that they cross."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy import sparse
from scipy.optimize import isotonic_regression
from scipy.sparse.csgraph import dijkstra

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.paths import Paths
from plumbmap.refinement import measure
from plumbmap.refinement.streams.fills import fills
from plumbmap.refinement.streams.relief import cell_size
from plumbmap.scenes.scene import Scene

STEP_PX = 0.25
LEAST_FALL_M = 0.3
LEAST_FALL_SHARE = 0.05
"""Of a pixel's width."""
FALL_NOISES = 3.0
"""A line has a direction if it falls by more than both of those, and by this many times its profile's noise."""


@dataclass(frozen=True, eq=False)
class Profile:
    """The part of one line that has heights, in the direction drawn."""

    path: int
    xy: np.ndarray
    arc: np.ndarray
    """In pixels."""
    bed: np.ndarray
    """The lowest of the four nearest cells, in metres: a line between cell centres is not on the valley's wall."""

    @property
    def climb(self) -> float:
        """The most that the bed rises above its lowest point so far."""
        return float((self.bed - np.minimum.accumulate(self.bed)).max())

    def direction(self, pixel_size: float) -> int:
        """1 if water flows as the line is drawn, -1 if against it, and 0 if the DEM cannot tell."""
        fifth = max(len(self.bed) // 5, 1)
        fall = np.median(self.bed[:fifth]) - np.median(self.bed[-fifth:])
        noise = np.median(np.abs(self.bed - isotonic_regression(self.bed, increasing=bool(fall < 0)).x))
        least = max(LEAST_FALL_M, LEAST_FALL_SHARE * pixel_size, FALL_NOISES * noise)
        return int(np.sign(fall)) if abs(fall) > least else 0


@dataclass(frozen=True, eq=False)
class Profiles:
    """Of every line of an estimate."""

    estimate: Estimate
    terrain: Scene

    @property
    def paths(self) -> Paths:
        """As they were drawn."""
        return self.estimate.layout.paths

    @cached_property
    def lines(self) -> list[Profile]:
        """Those that have heights."""
        paths = replace(self.paths, xy=self.estimate.xy)
        on_dem = shapely.intersects(self.estimate.layout.ground, paths.segment_lines(paths.xy, paths.segments))
        paths = paths.densified(on_dem, STEP_PX)
        bed = measure.lowest_at(self.terrain, paths.xy)
        found = []
        for path in np.flatnonzero(paths.part_dimension[paths.part] == 1).tolist():
            own = np.arange(paths.first[path], paths.last[path] + 1)
            own = own[np.isfinite(bed[own])]
            if len(own):
                found.append(Profile(path, paths.xy[own], paths.arc[own] - paths.arc[own[0]], bed[own]))
        return found

    @cached_property
    def directions(self) -> np.ndarray:
        """`Profile.direction` for each path."""
        out = np.zeros(len(self.paths.part), int)
        cell = cell_size(self.terrain)
        out[[line.path for line in self.lines]] = [line.direction(cell) for line in self.lines]
        return out

    @cached_property
    def climb(self) -> np.ndarray:
        """For each row, in metres; NaN for a row without a line on the DEM."""
        out = np.full(len(self.estimate.layout.roles.kind), np.nan)
        np.fmax.at(out, self.paths.row[[line.path for line in self.lines]], [line.climb for line in self.lines])
        return out

    @cached_property
    def drawn_upstream(self) -> np.ndarray:
        """For each row, whether any of its lines is."""
        return np.isin(np.arange(len(self.climb)), self.paths.row[(self.directions < 0) & self._flows])

    @cached_property
    def _flows(self) -> np.ndarray:
        """The paths that are streams: lines, but not those that only follow or were left out."""
        paths = self.paths
        return (paths.part_dimension[paths.part] == 1) & ~self.estimate.layout.roles.unseen[paths.row]

    def culverts(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A point in pixels on the crest of each fill, and their fields."""
        size = self.terrain.grid.pixel_size
        rows = self.paths.row
        cell = cell_size(self.terrain)
        each_pixel = slice(None, None, round(1 / STEP_PX))
        found = []
        for line in self.lines:
            arc = size * line.arc[each_pixel]
            for fill in fills(line.bed[each_pixel], arc, cell) if self._flows[line.path] else []:
                x, y = line.xy[each_pixel][fill.crest]
                found.append((x, y, rows[line.path], fill.height, arc[fill.stop] - arc[fill.start]))
        x, y, row, height, length = np.reshape(found, (-1, 5)).T
        return shapely.points(x, y), {"feature": row.astype(int) + 1, "height": height, "length": length}

    def never_rising(self, heights: np.ndarray) -> np.ndarray:
        """Per-vertex ``heights`` lowered to the lowest upstream, through junctions too. That cuts through fills.

        A line whose direction the DEM cannot tell flows the way that most of the others do.
        """
        paths = self.paths
        usual = 1 if self.directions @ paths.length >= 0 else -1
        flows = self._flows
        known = np.isfinite(heights)
        segments = paths.segments[flows[paths.path[paths.segments]]]
        forward = np.where(self.directions == 0, usual, self.directions)[paths.path[segments]] > 0
        above = paths.node[np.where(forward, segments, segments + 1)]
        below = paths.node[np.where(forward, segments + 1, segments)]
        # The shortest way from one more vertex, which is linked to each node by the rank of its height.
        count = len(heights)
        nodes = np.unique(paths.node[known])
        levels, rank = np.unique(heights[nodes], return_inverse=True)
        weights = np.concatenate([np.zeros(len(above)), rank + 1])
        ends = np.array([np.append(above, np.full(len(nodes), count)), np.append(below, nodes)], np.int32)
        lowest = dijkstra(sparse.csr_array((weights, tuple(ends)), (count + 1, count + 1)), indices=count)[paths.node]
        out = heights.copy()
        wanted = known & flows[paths.path] & np.isfinite(lowest)
        out[wanted] = levels[lowest[wanted].astype(int) - 1]
        return out
