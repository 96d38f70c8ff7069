"""From the field's many small moves to the shapes that an editor would draw."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State
from plumbmap.alignment.layout import TAPER, Layout
from plumbmap.alignment.paths import Paths
from plumbmap.alignment.stations import unit
from plumbmap.alignment.untangle import Crossings, bending_segments

TOLERANCE_SIGMAS = 0.4
SMOOTH_TOLERANCE_SIGMAS = 0.8
"""Where the lines have shown no error of their own, a straight chord is likely to be a straight feature."""
LEAST_TOLERANCE_PX = 0.4
"""A vertex is added where a straight edge would miss the field by this and by one of those."""
ALONG_WEIGHT = 0.05
"""Of a miss along the line, beside one across it. It keeps corners from sliding."""
MOST_SPLITS = 12
SOLVED = 1e-11
"""The share of the residual that conjugate gradients may leave."""
KNOWN_SLIDE_SIGMAS = 2.0
SHARP_TURN = np.radians(25)
"""A vertex that turns more than this is a corner, and no end slides past it."""


def slide_sigma(state: State) -> np.ndarray:
    """For each vertex that is a loose end, the field's standard deviation along its line; 0 for the others."""
    assert state.field
    layout = state.observers.layout
    ends = _loose_ends(layout)
    sigma = np.zeros(len(layout.paths.xy))
    if len(ends):
        sigma[ends] = state.field.sigma(layout.vertex_places[ends], tangents_of(layout.paths, state.estimate.xy)[ends])
    return sigma


def _loose_ends(layout: Layout) -> np.ndarray:
    paths = layout.paths
    ends = np.concatenate([paths.first, paths.last])
    ends = ends[(layout.vertex_group[ends] < 0) & ~layout.follows[paths.path[ends]]]
    return ends[paths.degree[ends] == 1] if len(ends) else ends


def without_sliding(layout: Layout, shift: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Loose ends move along their line only as far as other lines show that the ground there is off that way.

    A line says nothing about where it ends, and its own bends say too little. ``sigma`` is from `slide_sigma`.
    """
    paths = layout.paths
    ends = _loose_ends(layout)
    if not len(ends):
        return shift[paths.node]
    tangents = tangents_of(paths, paths.xy + shift)
    slide = (shift[ends] * tangents[ends]).sum(1)
    unknown = (np.abs(slide) < KNOWN_SLIDE_SIGMAS * sigma[ends]) | _is_one_line(layout)
    xy = paths.xy + shift
    stops = (paths.degree != 2) | (layout.vertex_group >= 0) | layout.fixed | _sharp(paths)
    for end, back in zip(ends[unknown], -slide[unknown]):
        path = paths.path[end]
        own = np.arange(paths.first[path], paths.last[path] + 1)
        if end == own[-1]:
            own = own[::-1]
            back = -back
        own = own[: 2 + np.argmax(stops[own[1:]])]
        xy[own] = _slid(xy[own], back)
    moved = np.abs(xy - paths.xy - shift).max(1) > 1e-9
    return np.where(moved[:, None], xy - paths.xy, shift)[paths.node]


def _sharp(paths: Paths) -> np.ndarray:
    """Vertices at which a path turns by more than SHARP_TURN."""
    direction = unit(np.diff(paths.xy, axis=0))
    return np.pad((direction[1:] * direction[:-1]).sum(1) < np.cos(SHARP_TURN), 1)


def _slid(xy: np.ndarray, distance: float) -> np.ndarray:
    """A line's first vertex moved inward along it, or outward if ``distance`` is negative. The next ones make room."""
    arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(xy, axis=0), axis=1)))
    span = max(min(arc[-1], TAPER * abs(distance)), 1e-9)
    wanted = arc + min(distance, span / 2) * np.maximum(1 - arc / span, 0)
    inside = np.stack([np.interp(wanted, arc, column) for column in xy.T], axis=1)
    return inside + np.minimum(wanted, 0)[:, None] * unit(xy[1] - xy[0])


def _is_one_line(layout: Layout) -> bool:
    """Whether all that is seen is a single line, in however many pieces."""
    paths = layout.paths
    seen = np.isin(paths.path, layout.stations.path[layout.visible])
    return len(np.unique(paths.node[seen & (paths.degree != 2)])) == 2


def tangents_of(paths: Paths, xy: np.ndarray) -> np.ndarray:
    """The direction of the path at each vertex."""
    total = np.zeros_like(xy)
    direction = xy[paths.segments + 1] - xy[paths.segments]
    direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-9)
    total[paths.segments] += direction
    total[paths.segments + 1] += direction
    return unit(total)


def with_fewest_vertices(estimate: Estimate, sigmas: float = TOLERANCE_SIGMAS) -> tuple[np.ndarray, np.ndarray]:
    """A shift under which edges are straight between knots, and the vertices that the result keeps.

    The knots start as the labels' own corners. They are placed by least squares, and an edge is split
    while it misses the field by more than would show against the band.
    """
    layout = estimate.layout
    paths = layout.paths
    if (layout.vertex_group >= 0).all() and not paths.added.any():
        return estimate.shift[paths.node], ~paths.added
    sigma = layout.stations.on_vertices(estimate.sigma, estimate.unseen_sigma)
    tolerance = np.maximum(sigmas * sigma, LEAST_TOLERANCE_PX)
    normals = tangents_of(paths, estimate.xy)[:, ::-1] * (-1, 1)
    knots = np.isin(np.arange(len(paths.xy)), layout.corners)
    still = ~np.isin(paths.path, paths.path[estimate.shift.any(1)])
    exact = layout.fixed | (layout.vertex_group >= 0) | still
    knots |= exact & ~paths.added
    crossings = Crossings(paths, bending_segments(layout))
    while True:
        for attempt in range(MOST_SPLITS + 1):
            knots = np.isin(paths.node, paths.node[knots])
            shift = _least_squares(paths, estimate.shift, normals / tolerance[:, None], knots, exact)
            miss = np.abs(((shift - estimate.shift) * normals).sum(1)) / tolerance
            edge = np.cumsum(knots) - 1
            missing = np.maximum.reduceat(miss * ~knots, np.flatnonzero(knots))[edge] > 1
            if attempt == MOST_SPLITS or not (missing & ~knots).any():
                break
            # A fitted edge misses a bend most at its ends, so it is split where the field is furthest from the chord.
            chords = _least_squares(paths, estimate.shift, normals, knots, knots)
            bulge = np.abs(((chords - estimate.shift) * normals).sum(1)) / tolerance * ~knots
            knots |= missing & (bulge == np.maximum.reduceat(bulge, np.flatnonzero(knots))[edge])
        # The field itself crosses nothing, so paths that now do are given back to it.
        crossed = np.isin(paths.path, paths.path[crossings.new(shift)])
        if (knots & exact)[crossed].all():
            return shift, knots | ~paths.added
        knots |= crossed
        exact |= crossed


def _least_squares(
    paths: Paths, wanted: np.ndarray, normals: np.ndarray, knots: np.ndarray, exact: np.ndarray
) -> np.ndarray:
    """The shift d, linear between knots, that minimises Σ (n·(d - wanted))² + ALONG_WEIGHT (t·(d - wanted))².

    The length of a normal n, and of its tangent t, is that vertex's weight. Knots that are ``exact`` keep ``wanted``.
    """
    index = np.flatnonzero(knots)
    before = np.cumsum(knots) - 1
    after = np.minimum(before + ~knots, len(index) - 1)
    start = paths.arc[index[before]]
    fraction = (paths.arc - start) / np.maximum(paths.arc[index[after]] - start, 1e-9)
    nodes, column = np.unique(paths.node[index], return_inverse=True)
    rows = np.tile(np.arange(len(knots)), 2)
    weights = np.concatenate([1 - fraction, fraction])
    interpolation = sparse.csc_array((weights, (rows, column[np.concatenate([before, after])])))
    at_knots = wanted[nodes]
    free = np.flatnonzero(~np.isin(nodes, paths.node[exact & knots]))
    if len(free):
        residual = wanted - interpolation @ at_knots
        basis = interpolation[:, free]
        along = np.sqrt(ALONG_WEIGHT) * normals[:, ::-1] * (1, -1)
        weight = normals[:, :, None] * normals[:, None] + along[:, :, None] * along[:, None]
        gram = sparse.bmat([[basis.T @ basis.multiply(weight[:, i, [j]]) for j in (0, 1)] for i in (0, 1)], "csr")
        pull = (basis.T @ np.einsum("vij,vj->vi", weight, residual)).T.ravel()
        # A knot is tied only to those beside it, so few steps are needed. A county's factors would take a gigabyte.
        step, _ = cg(gram, pull, rtol=SOLVED, M=sparse.diags_array(1 / gram.diagonal()))
        at_knots[free] += step.reshape(2, -1).T
    return (interpolation @ at_knots)[paths.node]
