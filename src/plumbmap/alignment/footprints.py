"""What rigid groups may do beside moving: turn and scale a little, or stray; and where they may not."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from plumbmap.alignment.consensus import NEIGHBOURHOOD
from plumbmap.alignment.displacement import BLIND
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State, contrasts
from plumbmap.alignment.likelihood import ProfileModel
from plumbmap.alignment.observers import Evidence, look_length
from plumbmap.alignment.overlaps import new_overlaps
from plumbmap.geometry.shapes import valid

TURNS = np.radians(np.arange(-8, 9))
SCALES = np.arange(-6, 7) / 40
"""Changes of size that are tried: up to 15%."""
NUDGES_PX = np.array(list(np.ndindex(3, 3))) - 1.0
"""The best translation changes a little with the turn."""
WALLS = ProfileModel(sharpness=1, hidden=0.2)
PROOF = 0.15
LEAST_PROOF = 2.5
"""The gain in log likelihood that a change needs: for each look along the outline, and in all."""
CLEAR = 1.5
"""The mean log likelihood ratio of an outline that shows clearly once it is changed."""
FEWEST_FOR_EAVES = 5
"""Footprints needed to tell how far all roofs overhang their walls, which is no error of size."""
UNSEEN_SHARE = 0.25
STRAY_SCORE = 2.0
"""A stray scores less than that share of its best where it is. That best is above this, in mean log odds."""
FAR_PX = 5.0
"""From the layer's shift. Faint evidence is not enough to put a footprint further off."""
JUDGED_TOGETHER = 4


def without_noise(state: State, evidence: Evidence, least_contrast: float) -> tuple[State, Evidence]:
    """The footprints that went far to something faint now see nothing, so the next step has them follow the others.

    A likelihood has a peak however faint the picture, and hidden footprints with no clear neighbour would go there.
    """
    assert state.field and state.precedent
    observers = state.observers
    if not len(observers.groups):
        return state, evidence
    is_faint = _contrast_around(state, evidence) < least_contrast
    shift = state.estimate.station_shift[observers.group_stations]
    is_misled = is_faint & (np.linalg.norm(shift - state.precedent.shift, axis=1) > FAR_PX)
    if not is_misled.any():
        return state, evidence
    blind = np.isin(observers.group, observers.groups[is_misled])
    evidence = evidence._replace(
        profiles=np.where(blind[:, None], 1, evidence.profiles),
        surfaces=np.where(is_misled[:, None, None], 0, evidence.surfaces),
    )
    sites = state.field.sites
    sites = sites._replace(precision=np.where(blind[observers.stations], BLIND, sites.precision))
    return replace(state, field=state.field.condition(sites)), evidence


def _contrast_around(state: State, evidence: Evidence) -> np.ndarray:
    """For each rigid group, the mean over it and its nearest neighbours, since noise can look like one footprint."""
    observers = state.observers
    layout = observers.layout
    rigid = observers.group >= 0
    totals = np.bincount(observers.group[rigid], contrasts(state, evidence)[rigid])
    own = totals[observers.groups] / np.bincount(observers.group[rigid])[observers.groups]
    centres = layout.centres[observers.groups]
    _, nearest = cKDTree(centres).query(centres, JUDGED_TOGETHER, distance_upper_bound=NEIGHBOURHOOD * layout.max_shift)
    return np.nanmean(np.append(own, np.nan)[nearest], axis=1)


def with_strays(state: State, evidence: Evidence) -> Estimate:
    """The estimate, with footprints that are far off by themselves put where they show.

    A Gaussian prior rules such a one out. It must be unseen where its neighbours put it, be unmistakable at its own
    best place, and find that place free.
    """
    observers = state.observers
    layout = observers.layout
    estimate = state.estimate
    if not len(observers.groups):
        return estimate
    count = len(layout.centres)
    in_group = observers.group >= 0
    length = np.bincount(observers.group[in_group], layout.stations.stretch[in_group], count)[observers.groups]
    scores = evidence.surfaces / np.maximum(length, 1, dtype=np.float32)[:, None, None]
    scores -= np.median(scores, axis=(1, 2), keepdims=True)
    reach = scores.shape[1] // 2
    now = np.zeros((count + 1, 2))
    now[layout.vertex_group] = estimate.shift
    col, row = (np.rint(now[observers.groups]).astype(int) + reach).clip(0, 2 * reach).T
    here = scores[np.arange(len(scores)), row, col]
    best = scores.max((1, 2))
    place = np.stack(np.divmod(scores.reshape(len(scores), -1).argmax(1), 2 * reach + 1)[::-1], axis=1) - reach
    stray = (here < UNSEEN_SHARE * best) & (best > max(np.median(here), STRAY_SCORE))
    stray &= np.linalg.norm(place, axis=1) < layout.max_shift
    if not stray.any():
        return estimate
    jump = np.zeros((count + 1, 2))
    jump[observers.groups[stray]] = (place - now[observers.groups])[stray]
    jump[layout.vertex_group[layout.fixed]] = 0
    paths = layout.paths
    polygons = paths.part_dimension == 2
    before = valid(paths.parts(estimate.xy)[polygons])
    after = valid(paths.parts(estimate.xy + jump[layout.vertex_group])[polygons])
    blocked = np.flatnonzero(polygons)[new_overlaps(before, after)]
    jump[layout.group[np.isin(paths.part, blocked)]] = 0
    return replace(estimate, shift=estimate.shift + jump[layout.vertex_group])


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
    by_group = sparse.csr_array((looks, (group, np.arange(len(own)))), shape=(count, len(own)))
    total_looks = by_group.sum(1)
    nudges = NUDGES_PX @ normals.T

    def score(z: np.ndarray, eaves: float) -> np.ndarray:
        moved = offset + eaves + ((z[group] - 1) * radius * (normals @ (1, -1j))).real
        return (by_group @ observers.at(log_likelihood, moved + nudges).T).max(1)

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
