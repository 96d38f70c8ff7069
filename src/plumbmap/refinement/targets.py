"""Training patches from an estimate of where the labels are."""

from collections.abc import Sequence

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.soft_labels import PIXEL_SIGMA, below, nearest, within
from plumbmap.alignment.stations import unit
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.refinement.corridor import Block, Corridor, teaching_reach
from plumbmap.training.crops import Patch

TRACE_HALF_WIDTH_PX = (0.75, 1.5)
"""Limits on how wide a centre line or outline is taught."""
JUST_OUTSIDE_PX = 0.3


class Targets:
    """Ground is taught only near a label or where labels are complete, so a missing feature is not background.

    Every pixel belongs to the block of its nearest station. A patch teaches only pixels of its own fold, and held-out
    pixels only if it is held out itself.
    """

    def __init__(
        self, estimate: Estimate, corridor: Corridor, classes: int, traces: bool, half_width: np.ndarray
    ) -> None:
        layout = estimate.layout
        stations = layout.stations
        self.estimate = estimate
        self.layout = layout
        self.corridor = corridor
        self.classes = classes
        self.traces = traces
        self.kind = layout.roles.kind[stations.row]
        self.half_width = half_width[stations.row].astype(np.float32)
        self.trace_half_width = float(np.clip(layout.max_shift / 16, *TRACE_HALF_WIDTH_PX))
        self.is_ring = layout.paths.is_ring[stations.path]
        self.sigma = np.hypot(estimate.sigma, PIXEL_SIGMA).astype(np.float32)
        self.positions = stations.positions(estimate.xy)
        self.tree = cKDTree(self.positions)
        self.split = np.full(len(stations), -1)
        for block in corridor.blocks:
            self.split[block.stations] = block.split
        self.insides = self._insides()
        self.inner = self._inner_borders()

    def _insides(self) -> dict[int, Area]:
        """The polygons of each class."""
        paths = self.layout.paths
        roles = self.layout.roles
        chosen = (paths.part_dimension == 2) & ~roles.unseen[paths.part_row]
        polygons = paths.parts(self.estimate.xy)[chosen]
        kinds = roles.kind[paths.part_row[chosen]]
        return {kind: Area(shapely.make_valid(polygons[kinds == kind])) for kind in np.unique(kinds)}

    def _inner_borders(self) -> np.ndarray:
        """Stations on a border between two polygons of one class, which is no edge of that class."""
        inner = np.zeros(len(self.kind), bool)
        beyond = shapely.points((self.positions + JUST_OUTSIDE_PX * self.estimate.normals)[self.is_ring])
        for kind, area in self.insides.items():
            index = np.flatnonzero(self.is_ring)[area.tree.query(beyond, "within")[0]]
            inner[index[self.kind[index] == kind]] = True
        return inner

    def patch(self, block: Block) -> Patch:
        """The block's channels, its soft labels (Eq. 6), and the pixels that it teaches."""
        window = block.window
        visible = self.layout.visible
        outer = window.grown(4)
        centre = window.col + window.width / 2, window.row + window.height / 2
        near = np.sort(np.array(self.tree.query_ball_point(centre, max(window.shape) / 2 + 16, p=np.inf), int))
        target = np.zeros((self.classes * (1 + self.traces), *outer.shape), np.float32)
        closest = np.full(outer.shape, np.inf, np.float32)
        split = np.full(outer.shape, -1)
        enclosed = np.zeros(outer.shape, bool)
        for kind in np.unique(np.append(self.kind[near], list(self.insides))).astype(int):
            for ring in (False, True):
                seen = near[(self.kind[near] == kind) & (self.is_ring[near] == ring) & visible[near]]
                if not len(seen) and not (ring and kind in self.insides):
                    continue
                station, distance = self._nearest(seen, outer)
                sigma = self.sigma[station]
                if self.traces and len(seen):
                    trace = target[self.classes + kind]
                    np.maximum(trace, within(distance, self.trace_half_width, sigma), out=trace)
                split = np.where(distance < closest, self.split[station], split)
                closest = np.minimum(closest, distance)
                if ring and kind in self.insides:
                    inside = self.insides[kind].read(outer)
                    enclosed |= inside
                    if self.inner[seen].any():
                        distance = self._nearest(seen[~self.inner[seen]], outer)[1]
                    depth = np.where(inside, distance, -distance)
                    np.maximum(target[kind], below(depth / sigma), out=target[kind])
                else:
                    np.maximum(target[kind], within(distance, self.half_width[station], sigma), out=target[kind])
        target[: self.classes] /= np.maximum(target[: self.classes].sum(0), 1)
        reached = closest < teaching_reach(self.layout)
        weight = reached & (split == block.split)
        known = (self.corridor.complete.read(outer) | enclosed) & ~reached
        in_cell = block.cell.overlap(outer)
        in_cell.cut(weight, outer)[:] |= in_cell.cut(known, outer)
        if len(unseen := near[~visible[near] & ~self.layout.follows[self.layout.stations.path[near]]]):
            station, distance = self._nearest(unseen, outer)
            weight &= distance >= np.minimum(closest, self.half_width[station] + 3 * self.sigma[station])
        image = self.corridor.image(window)
        valid = image[self.corridor.reader.inputs.valid_channel] > 0
        valid &= ~self.corridor.withheld.read(window)
        return Patch(image, window.cut(target, outer).astype(np.float16), window.cut(weight, outer) & valid)

    def anchors(self, blocks: Sequence[Block]) -> np.ndarray:
        """Rows of (block, row, col) to crop around: the stations, or a few spots where a block has none."""
        rows = []
        for i, block in enumerate(blocks):
            spots = (block.cell.col, block.cell.row) + np.array(list(np.ndindex(3, 3))) * block.cell.width / 2
            xy = self.positions[block.stations] if len(block.stations) else spots
            free = np.delete(xy, self.corridor.withheld.tree.query(shapely.points(xy), "within")[0], axis=0)
            local = (free if len(free) else xy[:1]) - (block.window.col, block.window.row)
            rows.append(np.insert(local[:, ::-1], 0, i, axis=1))
        return np.concatenate(rows).astype(int)

    def _nearest(self, index: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        if not len(index):
            return np.zeros(window.shape, int), np.full(window.shape, np.inf, np.float32)
        stations = self.layout.stations[index]
        count = int(np.ceil(stations.stretch.max())) + 2
        points = stations.spread(self.estimate.xy, count)
        point, distance = nearest(points.reshape(-1, 2), unit(np.gradient(points, axis=1)).reshape(-1, 2), window)
        return index[point // count], distance
