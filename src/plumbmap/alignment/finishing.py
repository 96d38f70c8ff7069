"""From the last round's state to the result: the simplest correction, its shapes, and its bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.band_variance import Terms, band_terms, band_variance
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import Evidence, State, conditioned
from plumbmap.alignment.footprints import kept_apart, turned
from plumbmap.alignment.shaping import with_fewest_vertices, without_sliding
from plumbmap.alignment.simplest import is_right, needed, supported
from plumbmap.alignment.untangle import untangled

FULL_WEIGHT_PASSES = 2
OPEN_DIRECTION = 0.15
"""Lines that all run within about this many radians of one direction cannot show a shift along it."""


class Finished(NamedTuple):
    estimate: Estimate
    correction: str
    """One of "none", "shift", "sheet" or "detail"."""
    terms: Terms
    """What the band's variance is made of; ``left_out`` is the squared part of the field that was not applied."""


def finished(
    state: State, evidence: Evidence, rivals: Sequence[Estimate], *, bias_px: float, right_px: float, shift_only: bool
) -> Finished:
    """Give the evidence its full weight, now that no network can learn its own mistakes from the result.

    ``bias_px`` is the standard deviation of the networks' own error. A layer that is off by less than ``right_px``
    is right.
    """
    layout = state.observers.layout
    rivals = [*rivals, state.estimate]
    for _ in range(FULL_WEIGHT_PASSES):
        state = conditioned(state, evidence, tempered=False)
    rivals.append(state.estimate)
    correction = supported(state)
    state = conditioned(state, evidence, tempered=False, correction=correction)
    terms = band_terms(state, evidence, rivals)
    sigma = np.sqrt(band_variance(state, terms, bias_px))
    best = replace(state.estimate, shift=turned(state, evidence), sigma=sigma)
    right = is_right(best, right_px)
    if shift_only:
        correction = "shift"
        shaped = _shifted(best, right)
    else:
        shaped = _shaped(state, best, right)
    terms["left_out"] = ((shaped.station_shift - best.station_shift) * best.normals).sum(1) ** 2
    sigma = np.where(layout.trusted, 0, np.sqrt(sigma**2 + terms["left_out"]))
    if right:
        shaped = replace(shaped, layer_shift=np.zeros(2))
    return Finished(replace(shaped, sigma=sigma), correction if shaped.shift.any() else "none", terms)


def _shaped(state: State, best: Estimate, right: bool) -> Estimate:
    layout = best.layout
    shift = without_sliding(state, needed(best, right))
    shift = untangled(layout, kept_apart(layout, shift))
    shift, kept = with_fewest_vertices(replace(best, shift=shift))
    return replace(best, shift=kept_apart(layout, shift), kept=kept)


def _shifted(best: Estimate, right: bool) -> Estimate:
    """The one translation that is closest to the field across the lines, and the smallest where they leave it open."""
    layout = best.layout
    weight = layout.visible * ~layout.trusted * layout.stations.stretch / best.sigma**2
    normals = best.normals * np.sqrt(weight)[:, None]
    translation = np.linalg.lstsq(normals, best.offset * np.sqrt(weight), rcond=OPEN_DIRECTION)[0] * (not right)
    shift, kept = with_fewest_vertices(replace(best, shift=layout.unpinned(translation)))
    return replace(best, shift=shift, kept=kept, layer_shift=translation)
