"""The course that the terrain gives to every reach, near where it is expected."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.optimize import isotonic_regression
from scipy.spatial import cKDTree

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.layout import smoothstep
from plumbmap.alignment.shaping import tangents_of
from plumbmap.alignment.stations import unit
from plumbmap.refinement.streams.lines import arc_of, interpolated, smoothed
from plumbmap.refinement.streams.reaches import Reaches
from plumbmap.refinement.streams.relief import Relief
from plumbmap.refinement.streams.routing import FORBIDDEN, Leg, Node, Router
from plumbmap.refinement.streams.sections import SMOOTHING_CELLS, course_of

LEG_VERTICES = 200
"""Reaches are routed in legs of at most this many vertices, so that memory follows the corridor."""
NODE_STIFFNESS = 0.3
"""The cost of moving a node as far as streams usually are from where they are expected."""
END_STIFFNESS = 1.5
"""Per square pixel along the line. Nothing shows where a stream begins, and a shorter one would be cheaper."""
LOCAL_VERTICES = 6.0
"""Variances are averaged over this many vertices either way."""
MATCHING_CELLS = 5.0
"""A course is matched to its label over this many cells."""
DETAIL_STEP_PX = 0.25
DENSE = (0.65, 0.9)
"""Between these shares of drawn vertices, a line goes from coarser than the DEM to finer."""
LEAST_REACH_PX = 8.0
FLAT = (0.28, 0.45)
"""Between these shares of `Thalwegs.reach`, a floor's sigma becomes too large to say anything."""


@dataclass(frozen=True, eq=False)
class Thalwegs:
    """One value for each vertex."""

    expected: Estimate
    reaches: Reaches
    xy: np.ndarray
    sigma: np.ndarray
    """Infinite where the terrain was not asked or has no data."""
    blur: np.ndarray
    """The part of that which is due to noise and level ground."""

    @property
    def reach(self) -> float:
        """The distance against which a valley is narrow or wide."""
        return _reach(self.expected)

    def telling(self, blur: np.ndarray) -> np.ndarray:
        """From 1 between banks to 0 on a floor so wide that it says nothing."""
        return smoothstep((FLAT[1] - blur / self.reach) / (FLAT[1] - FLAT[0]))

    @cached_property
    def clear(self) -> np.ndarray:
        """The vertices that lie between banks."""
        return self.blur < FLAT[0] * self.reach

    @cached_property
    def across(self) -> np.ndarray:
        """How far the thalweg lies to the side of the expected line."""
        tangents = tangents_of(self.expected.layout.paths, self.expected.xy)
        return ((self.xy - self.expected.xy) * tangents[:, ::-1] * (-1, 1)).sum(1)

    @cached_property
    def spread(self) -> float:
        """The standard deviation of that, between banks; robust to stretches in the wrong valley."""
        clear = np.abs(self.across[self.clear])
        return float(np.quantile(clear, 0.68)) if len(clear) else 0.0

    def averaged(self, values: np.ndarray) -> np.ndarray:
        """Per-vertex values averaged along each reach."""
        out = values.astype(float)
        for own in self.reaches.vertices:
            out[own] = ndimage.gaussian_filter1d(out[own], LOCAL_VERTICES)
        return out

    @classmethod
    def near(cls, expected: Estimate, relief: Relief, scale: float) -> Thalwegs:
        """``expected`` must have the vertices of `finer`. Streams are usually within ``scale`` pixels of it."""
        reaches = Reaches.of(expected.layout)
        max_shift = expected.layout.max_shift
        runs = _downstream_runs(reaches, expected.xy, relief)
        legs = [_legs(expected, run) for run in runs]
        router = Router(relief, max_shift, scale)
        routed = iter(router.paths([leg for own in legs for leg in own], _nodes(expected, reaches, runs, legs, scale)))
        xy = expected.xy.copy()
        sigma = np.full(len(xy), np.inf)
        blur = sigma.copy()
        for run, own in zip(runs, legs):
            first, *rest = (next(routed) for _ in own)
            cells = np.concatenate([first, *(path[1:] for path in rest)])
            course = course_of(cells, relief, 2 * _reach(expected))
            place = _matched(expected.xy[run], course.xy)
            xy[run] = interpolated(place, np.arange(len(course.xy)), course.xy)
            xy[run] += _fine_detail(expected.xy[run], ~expected.layout.paths.added[run])
            nearest = np.rint(place).astype(int)
            sigma[run] = course.sigma[nearest]
            blur[run] = course.blur[nearest]
        return cls(expected, reaches, xy, sigma, blur)


def _reach(expected: Estimate) -> float:
    return max(expected.layout.max_shift, LEAST_REACH_PX)


def _downstream_runs(reaches: Reaches, xy: np.ndarray, relief: Relief) -> list[np.ndarray]:
    """The vertices of each distinct reach, in the order in which water passes them."""
    runs = [np.arange(reaches.first[number], reaches.last[number] + 1) for number in reaches.distinct]
    return [run[::-1] if _fall(xy[run], relief) < 0 else run for run in runs]


def _fall(xy: np.ndarray, relief: Relief) -> float:
    """How much lower the ground beside the second half of a line is than that beside the first."""
    around = np.array(list(np.ndindex(3, 3))) * 2.0 - 2
    floor = np.fmin.reduce(relief.heights(xy[:, None] + around), axis=1)
    floor = floor[np.isfinite(floor)]
    half = len(floor) // 2
    return float(np.median(floor[:half] - floor[::-1][:half])) if half else 0.0


def _legs(expected: Estimate, run: np.ndarray) -> list[Leg]:
    paths = expected.layout.paths
    is_loop = paths.node[run[0]] == paths.node[run[-1]]
    count = max(-(-len(run) // LEG_VERTICES), 3 if is_loop else 1)
    cuts = np.unique(np.linspace(0, len(run) - 1, count + 1).round().astype(int))
    parts = [run[start : stop + 1] for start, stop in pairwise(cuts)]
    return [Leg((paths.node[part[0]], paths.node[part[-1]]), paths.xy[part], expected.xy[part]) for part in parts]


def _nodes(
    expected: Estimate, reaches: Reaches, runs: list[np.ndarray], legs: list[list[Leg]], scale: float
) -> dict[int, Node]:
    """A node between two legs is free to move; a junction nearly so; an end only across its line."""
    paths = expected.layout.paths
    loose = NODE_STIFFNESS / scale**2 * np.eye(2)
    stiffness = {node: loose / 10 for own in legs for leg in own for node in leg.nodes}
    ends = [(run[0], run[:8]) for run in runs] + [(run[-1], run[-8:]) for run in runs]
    ways = np.bincount(paths.node[[end for end, _ in ends]]) if ends else np.zeros(0)
    for end, last_vertices in ends:
        node = paths.node[end]
        tangent = unit(expected.xy[last_vertices[-1]] - expected.xy[last_vertices[0]])
        if reaches.pinned[end]:
            stiffness[node] = np.sqrt(FORBIDDEN) * np.eye(2)
        elif ways[node] <= 2:
            stiffness[node] = loose + END_STIFFNESS * np.outer(tangent, tangent)
        else:
            stiffness[node] = loose
    return {node: Node(paths.xy[node], expected.xy[node], matrix) for node, matrix in stiffness.items()}


def _fine_detail(line: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The bends of a line that are too small for the DEM to show, where nearly all its vertices are ``drawn``."""
    arc = arc_of(line)
    even = np.linspace(0, arc[-1], int(arc[-1] / DETAIL_STEP_PX) + 2)
    coarse = smoothed(interpolated(even, arc, line), SMOOTHING_CELLS / DETAIL_STEP_PX)
    dense = np.interp(ndimage.gaussian_filter1d(drawn.astype(float), LOCAL_VERTICES), DENSE, (0, 1))
    return dense[:, None] * (line - interpolated(arc, even, coarse))


def _matched(line: np.ndarray, course: np.ndarray) -> np.ndarray:
    """For each vertex of ``line``, a fractional index into ``course``: near it, in order, and end to end."""
    arc = arc_of(line)
    beside = isotonic_regression(arc[cKDTree(line).query(course)[1]]).x
    beside[[0, -1]] = arc[[0, -1]]
    beside = smoothed(beside, MATCHING_CELLS)
    place = np.interp(arc, beside, np.arange(len(course)))
    place[[0, -1]] = 0, len(course) - 1
    return place
