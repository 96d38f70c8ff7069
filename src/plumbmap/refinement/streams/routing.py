"""The cheapest way for water through a network of corridors.

A step costs its length times

    BASE + VALLEY (1 - valley) + REGRET · regret + CLIMB log(1 + rise / STEEP) + STRAYING log(1 + (distance / scale)²)

``regret`` is the share of the steepest descent that the step forgoes, so it is 0 where water would go. Regret and
rise are those of the surface once pits have filled, so a spur is dear to cross, while a road fill, which ponds the
water behind it, is not. On a flat only the distance from the expected line tells.

Junctions are found with the paths. Each reach hands the cost of arriving at every cell on to the next (min-sum on a
tree), and the cheapest network joins two reaches where their valleys meet.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from plumbmap.grid import Window
from plumbmap.refinement.streams.relief import LEVEL, NEIGHBOURS, Relief

BASE = 0.05
VALLEY = 2.0
REGRET = 2.5
CLIMB = 15.0
STRAYING = 0.08
"""The weights above. Per pixel of path; only their ratios matter."""
STEEP = 0.1
"""Metres per metre: the cost of a rise grows in proportion up to this slope, and by its logarithm beyond."""
FORBIDDEN = 1e6
"""A cost that no path reaches. It is finite, so that corridors which barely meet still give a path."""
STEP_LENGTHS = np.hypot(*np.transpose(NEIGHBOURS)).astype(np.float32)


class Leg(NamedTuple):
    """A piece of a reach, from its upstream node to its downstream one."""

    nodes: tuple[int, int]
    drawn: np.ndarray
    expected: np.ndarray
    """Where each drawn vertex is thought to belong."""


class Node(NamedTuple):
    """Where a node is expected. Moving it by d costs dᵀ · stiffness · d."""

    drawn: np.ndarray
    expected: np.ndarray
    stiffness: np.ndarray


class Search(NamedTuple):
    """The cheapest paths from one end of a leg to all of its cells."""

    cells: np.ndarray
    previous: np.ndarray
    """For each cell, the one before it; past the end at the start of a path."""
    arrivals: np.ndarray
    """The cell at each place that the other end may take."""

    def path_to(self, place: int) -> np.ndarray:
        """Cells as (column, row), from that place back to the start."""
        index = [self.arrivals[place]]
        while 0 <= (before := self.previous[index[-1]]) < len(self.cells):
            index.append(before)
        return self.cells[index]


@dataclass(frozen=True, eq=False)
class Router:
    """Lengths are in pixels."""

    relief: Relief
    max_shift: float
    scale: float
    """How far streams usually are from where they are expected."""

    def paths(self, legs: Sequence[Leg], nodes: Mapping[int, Node]) -> list[np.ndarray]:
        """For each leg, the centres of its cells, going downstream."""
        found: dict[int, np.ndarray] = {}
        settled: dict[int, np.ndarray] = {}
        for root, branches in _trees(legs):
            costs = {root: self._costs(nodes[root])}
            for _, child, _ in branches:
                costs[child] = self._costs(nodes[child])
            searches = {}
            for number, child, parent in reversed(branches):
                ends = self._places(nodes[child]), self._places(nodes[parent])
                searches[number], cost = self._search(legs[number], child, *ends, costs.pop(child))
                costs[parent] += cost - cost.min()
            settled[root] = self._places(nodes[root])[costs[root].argmin()]
            for number, child, parent in branches:
                place = (self._places(nodes[parent]) == settled[parent]).all(1).argmax()
                path = searches.pop(number).path_to(int(place))
                settled[child] = path[-1]
                found[number] = path if legs[number].nodes[0] == parent else path[::-1]
        for number, leg in enumerate(legs):
            if number not in found:  # it closes a braid, so both its ends are known
                start, end = (settled[node][None] for node in leg.nodes)
                found[number] = self._search(leg, leg.nodes[0], start, end, np.zeros(1))[0].path_to(0)[::-1]
        return [found[number] + 0.5 for number in range(len(legs))]

    def _places(self, node: Node) -> np.ndarray:
        """The cells, as (column, row), that a node may take."""
        reach = max(int(self.max_shift), 1)
        offsets = np.indices((2 * reach + 1, 2 * reach + 1)).reshape(2, -1).T - reach
        return np.floor(node.drawn).astype(int) + offsets[np.hypot(*offsets.T) <= reach]

    def _costs(self, node: Node) -> np.ndarray:
        moves = self._places(node) + 0.5 - node.expected
        return ((moves @ node.stiffness) * moves).sum(1)

    def _search(
        self, leg: Leg, node: int, starts: np.ndarray, ends: np.ndarray, start_costs: np.ndarray
    ) -> tuple[Search, np.ndarray]:
        """From the cells ``starts`` of ``node``; and the cost of arriving at each of ``ends``."""
        window = Window.around(leg.drawn).grown(int(self.max_shift) + 3)
        corner = np.array([window.col, window.row])
        inside = _distance(leg.drawn - corner, window.shape) <= max(self.max_shift, 1.5)
        rows, cols = np.nonzero(inside)
        count = len(rows)
        index = np.full(window.shape, count, np.int32)
        index[rows, cols] = np.arange(count)
        targets, costs = self._steps(leg, window, index, upstream=node != leg.nodes[0])
        # One more vertex leads to every start, at that start's cost.
        sources = index[tuple((starts - corner).T[::-1])]
        weights = np.append(costs, np.minimum(start_costs - start_costs.min(), FORBIDDEN) + 1)
        pointers = np.append(np.arange(count + 1) * len(NEIGHBOURS), len(weights)).astype(np.int32)
        graph = sparse.csr_array((weights, np.append(targets, sources), pointers), (count + 1, count + 1))
        total, previous = dijkstra(graph, indices=count, return_predecessors=True)
        arrivals = index[tuple((ends - corner).T[::-1])]
        cells = (np.column_stack([cols, rows]) + corner).astype(np.int32)
        return Search(cells, previous, arrivals), total[arrivals]

    def _steps(self, leg: Leg, window: Window, index: np.ndarray, upstream: bool) -> tuple[np.ndarray, np.ndarray]:
        """(cell, neighbour): where each step leads and what it costs, for a search with the flow or against it."""
        cells = self.relief.cells(window)
        distance = _distance(leg.expected - (window.col, window.row), window.shape)
        lying = (BASE + VALLEY * (1 - cells.valley) + STRAYING * np.log1p((distance / self.scale) ** 2)).astype(
            np.float32
        )
        here = np.flatnonzero(index < index.max())[:, None]
        there = here + np.array(NEIGHBOURS) @ (window.width, 1)
        source, target = (there, here) if upstream else (here, there)
        fall = (cells.surface.take(source) - cells.surface.take(target)) / STEP_LENGTHS
        steepest = cells.descent.take(source)
        forgone = np.clip(steepest - fall, 0, steepest)  # tiles may fill one pit to different levels
        regret = np.nan_to_num(forgone / (steepest + LEVEL), nan=1)
        rise = np.minimum(-fall, (cells.height.take(target) - cells.height.take(source)) / STEP_LENGTHS)
        rise = np.fmax(rise, 0)
        per_length = (lying.take(here) + lying.take(there)) / 2 + REGRET * regret + CLIMB * np.log1p(rise / STEEP)
        return index.take(there), per_length * STEP_LENGTHS


def _distance(xy: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """From each cell to the nearest that holds one of the points."""
    free = np.ones(shape, bool)
    cols, rows = np.clip(np.floor(xy).astype(int), 0, np.subtract(shape[::-1], 1)).T
    free[rows, cols] = False
    return ndimage.distance_transform_edt(free)


def _trees(legs: Sequence[Leg]) -> Iterator[tuple[int, list[tuple[int, int, int]]]]:
    """A spanning tree of each network: its root, and rows of (leg, child, parent) with parents first."""
    links = defaultdict(list)
    for number, leg in enumerate(legs):
        start, end = leg.nodes
        links[start].append((number, end))
        links[end].append((number, start))
    seen = set()
    for root in links:
        if root in seen:
            continue
        seen.add(root)
        branches = []
        waiting = [root]
        while waiting:
            parent = waiting.pop()
            for number, child in links[parent]:
                if child not in seen:
                    seen.add(child)
                    waiting.append(child)
                    branches.append((number, child, parent))
        yield root, branches
