"""From the last round's state to the result: the simplest correction, its shapes, and its bands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.band_variance import LONE_TERMS, OWN_TERMS, Terms, band_terms, band_variance
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State, conditioned
from plumbmap.alignment.footprints import turned, with_strays
from plumbmap.alignment.kernel import Correction
from plumbmap.alignment.observers import Evidence
from plumbmap.alignment.overlaps import kept_apart
from plumbmap.alignment.shaping import (
    SMOOTH_TOLERANCE_SIGMAS,
    TOLERANCE_SIGMAS,
    slide_sigma,
    with_fewest_vertices,
    without_sliding,
)
from plumbmap.alignment.simplest import PROOF, is_right, needed, one_shift, supported
from plumbmap.alignment.untangle import untangled

FULL_WEIGHT_PASSES = 2
AT_REST_PX = 0.1
"""A mean movement well inside the narrowest band."""
OPEN_DIRECTION = 0.15
"""Lines that all run within about this many radians of one direction cannot show a shift along it."""


class Fitted(NamedTuple):
    """The posterior under the simplest correction, with its bands, before it is drawn as shapes."""

    estimate: Estimate
    correction: Correction
    slide_sigma: np.ndarray
    """Of each vertex that is a loose end, along its line; 0 for the others."""
    tolerance_px: float
    """That of the networks' `Nuisance`."""
    lone_variance: np.ndarray | float = 0.0
    """Of each station. It joins the bands once the shapes are drawn."""


class Finished(NamedTuple):
    estimate: Estimate
    correction: str
    """One of "none", "shift", "sheet" or "detail"."""
    left_out: np.ndarray
    """For each station, the square of the part of the field that was not applied."""


def fitted(
    state: State, evidence: Evidence, rivals: Sequence[Estimate], starts: Sequence[np.ndarray] = (), *, bias_px: float
) -> tuple[Fitted, Terms]:
    """Give the evidence its full weight, now that no network can learn its own mistakes from the result.

    ``starts`` are shifts that might by themselves put the layer right. ``bias_px`` is the standard deviation of an
    error that the networks may have learnt from the labels. The terms are what the band's variance is made of.
    """
    rivals = [*rivals, state.estimate]
    state = _at_full_weight(state, evidence)
    rivals.append(state.estimate)
    correction, kernel = supported(state)
    if state.precedent:  # the kernel began as the sample's, so that one fit is enough
        state = replace(state, kernel=kernel)
        resumed = not state.observers.has_lines
        state = conditioned(state, evidence, tempered=False, correction=correction, refit=False, resumed=resumed)
    else:
        state = conditioned(state, evidence, tempered=False, correction=correction)
    if len(starts) and not len(state.observers.groups):
        stiff, gain = one_shift(state, evidence, starts)
        if gain < PROOF:
            correction = "shift"
            state = stiff
        else:  # it stays a rival, the more so the narrower its defeat
            toward = (stiff.estimate.shift - state.estimate.shift) * PROOF / gain
            rivals.append(replace(state.estimate, shift=state.estimate.shift + toward))
    smooth = state.estimate
    state = replace(state, estimate=with_strays(state, evidence))
    rivals = [replace(rival, shift=rival.shift + state.estimate.shift - smooth.shift) for rival in rivals]
    terms = band_terms(state, evidence, rivals)
    sigma = np.sqrt(band_variance(state, terms, OWN_TERMS) + bias_px**2)
    best = replace(state.estimate, shift=turned(state, evidence), sigma=sigma)
    lone_variance = band_variance(state, terms, LONE_TERMS) + terms["twin"]
    return Fitted(best, correction, slide_sigma(state), state.nuisance.tolerance, lone_variance), terms


def _at_full_weight(state: State, evidence: Evidence) -> State:
    """A region first tries the sample's kernel, and stops once it is at rest. Footprints always have full weight."""
    if not state.observers.has_lines:
        return state
    for refit in [False] * bool(state.precedent) + [True] * FULL_WEIGHT_PASSES:
        before = state.estimate
        state = conditioned(state, evidence, tempered=False, refit=refit, with_sigma=False)
        if state.precedent and state.estimate.movement_from(before) < AT_REST_PX:
            break
    return state


def finished(fit: Fitted, *, shift_only: bool) -> Finished:
    """The shapes that an editor would draw, with bands that hold what those leave out."""
    best = fit.estimate
    right = is_right(best, fit.tolerance_px)
    shaped = _shifted(best, right) if shift_only else _shaped(fit, right)
    left_out = best.layout.stations.across(shaped.shift - best.shift, best.xy) ** 2
    sigma = np.where(best.layout.trusted, 0, np.sqrt(best.sigma**2 + left_out + fit.lone_variance))
    if right:
        shaped = replace(shaped, layer_shift=np.zeros(2))
    correction = "shift" if shift_only else fit.correction
    return Finished(replace(shaped, sigma=sigma), correction if shaped.shift.any() else "none", left_out)


def _shaped(fit: Fitted, right: bool) -> Estimate:
    best = fit.estimate
    layout = best.layout
    sigmas = TOLERANCE_SIGMAS if fit.correction == "detail" else SMOOTH_TOLERANCE_SIGMAS
    shift = without_sliding(layout, needed(best, right), fit.slide_sigma)
    shift = untangled(layout, kept_apart(layout, shift))
    shift, kept = with_fewest_vertices(replace(best, shift=shift), sigmas)
    return replace(best, shift=kept_apart(layout, shift), kept=kept)


def _shifted(best: Estimate, right: bool) -> Estimate:
    """The one translation that is closest to the field across the lines, and the smallest where they leave it open."""
    layout = best.layout
    weight = layout.visible * ~layout.trusted * layout.stations.stretch / best.sigma**2
    normals = best.normals * np.sqrt(weight)[:, None]
    translation = np.linalg.lstsq(normals, best.offset * np.sqrt(weight), rcond=OPEN_DIRECTION)[0] * (not right)
    shift, kept = with_fewest_vertices(replace(best, shift=layout.unpinned(translation)))
    return replace(best, shift=shift, kept=kept, layer_shift=translation)
