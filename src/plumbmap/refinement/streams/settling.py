"""From the expected lines and the thalwegs to the result: each counts as far as it is known, and gives the band."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.layout import smoothstep
from plumbmap.alignment.simplest import is_right, needed
from plumbmap.refinement.streams.soundness import sound
from plumbmap.refinement.streams.thalwegs import Thalwegs

CELL_SIGMA_PX = 0.2
"""A smoothed chain of cells is this far from the line that they stand for."""
BLUR_ERROR = 0.3
"""A thalweg is usually off by this share of its blur, since the path averages many cross-sections."""
BAND_SHARE = 0.85
"""Of a thalweg's sigma. With this, 95% bands hold at least 95% on each kind of generated terrain."""
UNSEEN_ERRORS = 2.0
"""Streams are drawn worse, and wander more, on flats than in the valleys where their error can be measured."""
WIDEST_SHARES = (1 / 6, 1 / 2)
"""Limits on the sigma of a flat, as shares of the largest shift."""
SHARP_PX = 0.6
"""A thalweg this well defined overrules what was learnt from imagery."""
SHARED_PX = 0.7
"""Two reaches this close are in one channel."""
STRANGERS_PX = 2.0
"""Two reaches that are expected this far apart should not be."""
RIGHT_PX = 0.5
"""Labels are right if they are within this of the thalwegs, or within their usual blur."""


def settled(thalwegs: Thalwegs, *, from_image: bool) -> Estimate:
    """``from_image`` says that the expected lines were seen in imagery, so that their own sigma counts."""
    expected = thalwegs.expected
    layout = expected.layout
    weight = _weight(thalwegs, from_image)
    say = np.where(np.isfinite(thalwegs.sigma), weight, -1)
    weight = thalwegs.reaches.joined(weight[:, None], say).clip(0, 1)  # a junction is as sure as its surest reach
    moves = thalwegs.reaches.joined(weight * (thalwegs.xy - expected.xy), say)
    best = _banded(thalwegs, replace(expected, shift=expected.shift + moves), from_image)
    blur = np.median(thalwegs.blur[thalwegs.clear]) if thalwegs.clear.any() and not from_image else 0
    right = is_right(best, max(RIGHT_PX, float(blur)))
    shift = needed(best, right)
    shift *= layout.max_shift / np.maximum(np.linalg.norm(shift, axis=1, keepdims=True), layout.max_shift)
    if right:
        expected = replace(expected, shift=np.zeros_like(shift), layer_shift=np.zeros(2))
    shift, kept = sound(thalwegs.reaches, shift, expected.shift)
    support = _at_stations(expected, thalwegs.averaged(thalwegs.telling(thalwegs.blur)))
    if from_image:
        support = np.maximum(support, expected.support)
    return _banded(thalwegs, replace(expected, shift=shift, kept=kept, support=support), from_image)


def _expected_variance(thalwegs: Thalwegs) -> np.ndarray:
    expected = thalwegs.expected
    return expected.layout.stations.on_vertices(expected.sigma, expected.unseen_sigma) ** 2


def _weight(thalwegs: Thalwegs, from_image: bool) -> np.ndarray:
    """How far each vertex goes to the thalweg: v / (v + t), with t the thalweg's variance and v the expected line's.

    v is what t leaves unexplained of their squared distance nearby, and at least what is usual over the layer.
    """
    blur = thalwegs.averaged(np.minimum(thalwegs.sigma if from_image else thalwegs.blur, thalwegs.reach))
    nearby = thalwegs.averaged(((thalwegs.xy - thalwegs.expected.xy) ** 2).sum(1))
    terrain = (BLUR_ERROR * blur) ** 2
    line = np.maximum(nearby - terrain, thalwegs.spread**2)
    if from_image:
        terrain = blur**2 + CELL_SIGMA_PX**2  # it has to prove itself against a second witness
        line = _expected_variance(thalwegs) + line * smoothstep(2 - 2 * blur / SHARP_PX)
    own_channel = np.maximum(1 - 2 * thalwegs.averaged(_taken(thalwegs, nearby)), 0)
    return line / np.maximum(line + terrain, 1e-9) * thalwegs.telling(blur) * own_channel


def _taken(thalwegs: Thalwegs, distance: np.ndarray) -> np.ndarray:
    """Vertices whose channel another stream has a better claim to, being at a lesser ``distance``."""
    routed = np.flatnonzero(np.isfinite(thalwegs.sigma))
    a, b = routed[cKDTree(thalwegs.xy[routed]).query_pairs(SHARED_PX, output_type="ndarray")].T
    reach = np.searchsorted(thalwegs.reaches.first, [a, b], side="right")
    xy = thalwegs.expected.xy
    strangers = (reach[0] != reach[1]) & (np.linalg.norm(xy[a] - xy[b], axis=1) > STRANGERS_PX)
    taken = np.zeros(len(xy), bool)
    taken[np.where(distance[a] > distance[b], a, b)[strangers]] = True
    return taken


def _banded(thalwegs: Thalwegs, result: Estimate, from_image: bool) -> Estimate:
    """With sigma² = the thalweg's sigma² + the squared distance to it; or the same for imagery, where that is less."""
    layout = result.layout
    widest = _widest(thalwegs)
    miss = np.linalg.norm(result.xy - thalwegs.xy, axis=1)
    variance = thalwegs.averaged(np.minimum(BAND_SHARE * thalwegs.sigma, widest) ** 2 + miss**2) + CELL_SIGMA_PX**2
    if from_image:
        moved = np.linalg.norm(result.xy - thalwegs.expected.xy, axis=1)
        variance = np.minimum(variance, _expected_variance(thalwegs) + moved**2)
    sigma = _at_stations(result, np.minimum(np.sqrt(variance), widest))
    return replace(result, sigma=np.where(layout.trusted, 0, sigma))


def _widest(thalwegs: Thalwegs) -> float:
    """The sigma where the terrain says nothing: a multiple of the labels' error where it does."""
    expected = thalwegs.expected
    layout = expected.layout
    local = ((expected.station_shift - expected.layer_shift) ** 2).sum(1)
    error = np.sqrt((local + expected.sigma**2)[layout.visible].mean() + thalwegs.spread**2)
    return float(np.clip(UNSEEN_ERRORS * error, *np.multiply(WIDEST_SHARES, layout.max_shift)))


def _at_stations(estimate: Estimate, values: np.ndarray) -> np.ndarray:
    return np.interp(estimate.layout.stations.arc, estimate.layout.paths.arc, values)
