"""What rigid groups may do beside moving: turn and scale a little, and never come to overlap."""

from __future__ import annotations

import numpy as np
import shapely

from plumbmap.alignment.fitting import Evidence, State, look_length
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import ProfileModel
from plumbmap.geometry.links import components

TURNS = np.radians(np.arange(-8, 9))
SCALES = np.arange(-6, 7) / 40
"""Changes of size that are tried: up to 15%."""
NUDGES_PX = np.array(list(np.ndindex(3, 3))) - 1.0
"""The best translation changes a little with the turn."""
WALLS = ProfileModel(sharpness=1, hidden=0.2)
PROOF = 0.35
LEAST_PROOF = 6.0
"""The gain in log likelihood that a change needs: for each look along the outline, and in all."""
CLEAR = 1.2
"""The mean log likelihood ratio of an outline that shows clearly once it is changed."""
FEWEST_FOR_EAVES = 5
"""Footprints needed to tell how far all roofs overhang their walls, which is no error of size."""
GENTLE_TRIES = 6
OVERLAP_PX2 = 0.01
ALREADY_OVERLAPPING = 0.01
"""Footprints that share this much of the smaller one's area are not kept apart."""


def turned(state: State, evidence: Evidence) -> np.ndarray:
    """The estimate's shift, plus a turn and a change of size for the groups whose walls clearly ask for them.

    Both are similarities, so angles are kept. As complex numbers, a point r from the centre moves by (z - 1) r.
    """
    observers = state.observers
    layout = observers.layout
    estimate = state.estimate
    own = np.flatnonzero((observers.group >= 0) & layout.visible & ~layout.trusted)
    if not len(own):
        return estimate.shift
    group = observers.group[own]
    count = len(layout.centres)
    radius = (layout.stations.positions(layout.paths.xy)[own] - layout.centres[group]) @ (1, 1j)
    normals = evidence.normals[own]
    offset = (estimate.station_shift[own] * normals).sum(1)
    log_likelihood = np.log(WALLS.likelihood(evidence.profiles[own]))
    looks = layout.stations.stretch[own] / look_length(layout.max_shift)
    total_looks = np.bincount(group, looks, count)

    def score(z: np.ndarray, eaves: float) -> np.ndarray:
        moved = offset + eaves + ((z[group] - 1) * radius * (normals @ (1, -1j))).real
        nudged = (observers.at(log_likelihood, moved + normals @ nudge) for nudge in NUDGES_PX)
        return np.max([np.bincount(group, looks * values, count) for values in nudged], axis=0)

    z = np.ones(count, complex)
    overhangs = np.arange(-2, 2.5, 0.5) if len(np.unique(group)) >= FEWEST_FOR_EAVES else np.zeros(1)
    eaves = max(overhangs, key=lambda width: score(z, width).sum())
    for changes in (np.exp(1j * TURNS), 1 + SCALES):
        scores = np.array([score(z * change, eaves) for change in changes])
        gain = scores.max(0) - scores[len(changes) // 2]
        clear = (gain > np.maximum(PROOF * total_looks, LEAST_PROOF)) & (scores.max(0) > CLEAR * total_looks)
        z = np.where(clear, z * changes[scores.argmax(0)], z)
    vertices = np.flatnonzero((layout.vertex_group >= 0) & ~layout.fixed)
    group = layout.vertex_group[vertices]
    move = (z[group] - 1) * ((layout.paths.xy[vertices] - layout.centres[group]) @ (1, 1j))
    shift = estimate.shift.copy()
    shift[vertices] += np.stack([move.real, move.imag], axis=1)
    return shift


def kept_apart(layout: Layout, shift: np.ndarray) -> np.ndarray:
    """Draw groups that have come to overlap toward one translation, under which they lie as they were given.

    They are drawn part of the way a few times, and then all of it. A polygon that cannot give way leads.
    """
    paths = layout.paths
    groups = len(layout.centres)
    if not groups:
        return shift
    shift = shift.copy()
    polygons = np.flatnonzero(paths.part_dimension == 2)
    # An owner is a group, or else a part by itself.
    owner = np.where(layout.vertex_group >= 0, layout.vertex_group, groups + paths.part[paths.path])
    owner_of_part = np.zeros(len(paths.part_row), int)
    owner_of_part[paths.part] = np.where(layout.group >= 0, layout.group, groups + paths.part)
    count = groups + len(paths.part_row)
    yields = (layout.vertex_group >= 0) & ~layout.fixed
    weight = np.where(yields, np.where(layout.follows[paths.path], 1e-9, 1), 1e9)
    before = shapely.make_valid(paths.parts(paths.xy)[polygons])
    joined = np.zeros((2, 0), int)
    for attempt in range(4 * GENTLE_TRIES):
        pairs = owner_of_part[polygons[_new_overlaps(before, paths.parts(paths.xy + shift)[polygons])]]
        pairs = pairs[:, (pairs < groups).any(0)]
        if not pairs.size:
            break
        gentle = attempt < GENTLE_TRIES
        if not gentle:
            pairs = joined = np.hstack([joined, pairs])
        cluster = components(pairs[0], pairs[1], count)[1][owner]
        total = np.maximum(np.bincount(cluster, weight), 1e-30)
        goal = np.stack([np.bincount(cluster, weight * column) / total for column in shift.T], axis=1)[cluster]
        drawn = yields & np.isin(owner, pairs)
        shift[drawn] += (0.3 if gentle else 1) * (goal - shift)[drawn]
    return shift


def _new_overlaps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    after = shapely.make_valid(after)
    pairs = shapely.STRtree(after).query(after, "intersects")
    a, b = pairs = pairs[:, pairs[0] < pairs[1]]
    was, now = (shapely.area(shapely.intersection(shapes[a], shapes[b])) for shapes in (before, after))
    smaller = np.minimum(shapely.area(before[a]), shapely.area(before[b]))
    return pairs[:, (now > was + OVERLAP_PX2) & (was <= ALREADY_OVERLAPPING * smaller)]
