"""Training patches from an estimate of where the labels are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from scipy import special
from scipy.spatial import cKDTree

from plumbmap.alignment.soft_labels import PIXEL_SIGMA, nearest, within
from plumbmap.alignment.stations import unit
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.refinement.estimate import Estimate
from plumbmap.refinement.survey import Block, Survey, teaching_reach
from plumbmap.training.crops import Patch


class Lessons:
    """Ground is taught only near a label or where labels are complete, so a missing feature is not background.

    Every pixel belongs to the block of its nearest station. A patch teaches only pixels of its own fold, and held-out
    pixels only if it is held out itself.
    """

    def __init__(self, estimate: Estimate, survey: Survey, classes: int, traces: bool, half_width: np.ndarray) -> None:
        self.estimate, self.survey, self.classes, self.traces = estimate, survey, classes, traces
        self.layout = layout = estimate.layout
        stations, paths = layout.stations, layout.paths
        self.kind, self.half_width = layout.roles.kind[stations.row], half_width[stations.row]
        self.trace_half_width = float(np.clip(layout.max_shift / 16, 0.75, 1.5))
        self.is_ring = paths.is_ring[stations.path]
        self.sigma = np.hypot(estimate.sigma, PIXEL_SIGMA).astype(np.float32)
        self.positions = stations.positions(estimate.xy)
        self.tree = cKDTree(self.positions)
        self.team = np.full(len(stations), -1)
        for block in survey.blocks:
            self.team[block.stations] = _team(block)
        chosen = (paths.part_dimension == 2) & ~layout.roles.unseen[paths.part_row]
        polygons, kinds = paths.parts(estimate.xy)[chosen], layout.roles.kind[paths.part_row[chosen]]
        self.insides = {kind: Area(shapely.make_valid(polygons[kinds == kind])) for kind in np.unique(kinds)}
        self.inner = np.zeros(len(stations), bool)
        beyond = shapely.points((self.positions + 0.3 * estimate.normals)[self.is_ring])
        for kind, area in self.insides.items():  # a border between two polygons of one class is no edge of that class
            index = np.flatnonzero(self.is_ring)[area.tree.query(beyond, "within")[0]]
            self.inner[index[self.kind[index] == kind]] = True

    def patch(self, block: Block) -> Patch:
        window, layout = block.window, self.layout
        outer = window.grown(4)
        centre = window.col + window.width / 2, window.row + window.height / 2
        near = np.sort(np.array(self.tree.query_ball_point(centre, max(window.shape) / 2 + 16, p=np.inf), int))
        target = np.zeros((self.classes * (1 + self.traces), *outer.shape), np.float32)
        closest, team = np.full(outer.shape, np.inf, np.float32), np.full(outer.shape, -1)
        enclosed = np.zeros(outer.shape, bool)
        for kind in np.unique(np.append(self.kind[near], list(self.insides))).astype(int):
            for ring in (False, True):
                own = near[(self.kind[near] == kind) & (self.is_ring[near] == ring)]
                seen = own[layout.visible[own]]
                station, distance = self._nearest(seen, outer)
                sigma = self.sigma[station]
                if self.traces and len(seen):
                    trace = target[self.classes + kind]
                    np.maximum(trace, within(distance, self.trace_half_width, sigma), out=trace)
                team = np.where(distance < closest, self.team[station], team)
                closest = np.minimum(closest, distance)
                if ring and kind in self.insides:
                    inside = self.insides[kind].read(outer)
                    enclosed |= inside
                    if self.inner[seen].any():
                        distance = self._nearest(seen[~self.inner[seen]], outer)[1]
                    np.maximum(
                        target[kind], special.ndtr(np.where(inside, distance, -distance) / sigma), out=target[kind]
                    )
                elif len(seen):
                    np.maximum(target[kind], within(distance, self.half_width[station], sigma), out=target[kind])
        target[: self.classes] /= np.maximum(target[: self.classes].sum(0), 1)
        reached = closest < teaching_reach(layout)
        weight = reached & (team == _team(block))
        in_cell = block.cell.overlap(outer)
        in_cell.cut(weight, outer)[:] |= in_cell.cut((self.survey.complete.read(outer) | enclosed) & ~reached, outer)
        if len(unseen := near[~layout.visible[near]]):
            station, distance = self._nearest(unseen, outer)
            weight &= distance >= np.minimum(closest, self.half_width[station] + 3 * self.sigma[station])
        image = self.survey.image(window)
        valid = image[self.survey.reader.inputs.valid_channel] > 0
        valid &= ~self.survey.withheld.read(window)
        return Patch(image, window.cut(target, outer).astype(np.float16), window.cut(weight, outer) & valid)

    def anchors(self, blocks: Sequence[Block]) -> np.ndarray:
        """Rows of (block, row, col) to crop around: the stations, or a few spots where a block has none."""
        rows = []
        for i, block in enumerate(blocks):
            spots = (block.cell.col, block.cell.row) + np.array(list(np.ndindex(3, 3))) * block.cell.width / 2
            xy = self.positions[block.stations] if len(block.stations) else spots
            free = np.delete(xy, self.survey.withheld.tree.query(shapely.points(xy), "within")[0], axis=0)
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


def _team(block: Block) -> int:
    return block.fold + block.held
