"""The variance of the bands: the field's own, and the errors that the field cannot know.

    sigma² = Σ weight · term + twin + bias²

The terms are below. Their weights, one set for lines and one for rigid footprints, are in ``band_weights.json``;
``recipes/bands.py`` fits them on places that no model was trained on. The bias is that of `learnt_bias`.
"""

import json
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State, contrast_of
from plumbmap.alignment.kernel import NEW_GROUND
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, bell, centred
from plumbmap.alignment.observers import Evidence, surface_likelihoods
from plumbmap.alignment.rivals import count_of_features, twin_variance

WEIGHTS = Path(__file__).with_name("band_weights.json")
STRETCH_PX = 30.0
"""Terms are averaged over this much line either way, about the length that one tree or shadow hides."""
ASTRAY_LOOKS = 3
PEAK_VARIANCE = 9.0
"""Square pixels: a profile's peak is looked for within about three pixels of the line."""
TYPICAL_RUN = 5
"""Labels are off to the same side over this many times the largest shift, as `Hyperprior` has it."""
FEW_RUNS = 3
"""With no more such runs than this, the whole of the labels' error may be learnt."""
CLEAR_CONTRAST = 0.5
"""Of a feature that shows plainly: see `contrast_of`."""
USUAL_DRIFT_PX = 0.1
"""Settled lines move this much in two rounds, through the noise of training."""
DRIFT_AHEAD = 3.5
"""Drift that shrinks by a little over a fifth every two rounds adds up to this many times the last."""
TWO_ROUNDS = 2.2
"""Such drift is this many times as large over two rounds as over the second of them."""

Terms = dict[str, np.ndarray]
OWN_TERMS = ("pixel", "field", "hidden", "rough", "scatter", "astray", "fragile")
LONE_TERMS = ("lone", "faint")
"""These doubt the fit as a whole, so they widen its bands but are no reason to draw it more coarsely."""


@cache
def _weights() -> dict[str, dict[str, float]]:
    return json.loads(WEIGHTS.read_bytes())


def band_terms(state: State, evidence: Evidence, rivals: Sequence[Estimate]) -> Terms:
    """For each station, in square pixels.

    pixel     A quarter of a square pixel: nothing is placed more finely than the image.
    field     The posterior variance across the line.
    hidden    The same, times the share of the stretch that does not show.
    rough     The prior variance at short range, which a kernel never describes wholly.
    scatter   The layer's usual squared distance from the line to the nearest peak: an ill-defined middle, or
              outlines that are not the roofs' edges. Networks taught on the job have learnt what its outlines mean.
    astray    The mean squared distance to where the stretch's own evidence would put it, under a wide prior.
    fragile   The largest squared distance to a rival: what the same evidence gave at another weight, from another
              start, with a richer kernel or a round earlier. Gaussian sites forget such candidates.
    lone      The mean squared move, where the labels are too few to check each other. The model may have found
              something else beside them, such as a railway, or may place this one feature wrongly all along.
    faint     The same, times how far what it found falls short of showing plainly.
    twin      What it takes to hold a rival that runs beside a lone line. This one has no weight.
    """
    estimate = state.estimate
    layout = estimate.layout
    stations = layout.stations
    rigid = state.observers.group >= 0

    def averaged(values: np.ndarray) -> np.ndarray:
        return np.maximum(np.where(rigid, stations.smoothed(values, np.inf), stations.smoothed(values, STRETCH_PX)), 0)

    offset = evidence.offset(estimate)
    near = bell(offset, np.full(len(offset), PEAK_VARIANCE), evidence.profiles.shape[1], PROFILE_STEP_PX)
    near *= state.profile_model.likelihood(evidence.profiles)
    peak = state.observers.steps[near.argmax(1)]
    scatter = np.median(averaged((peak - offset) ** 2)[layout.visible])
    gaps = [((rival.station_shift - estimate.station_shift) * evidence.normals).sum(1) for rival in rivals]
    loneliness = 0.0 if state.precedent else _unchecked(layout) ** 2 / count_of_features(layout)
    lone = loneliness * np.mean(offset[layout.visible] ** 2)
    return {
        "pixel": np.full(len(offset), 0.25),
        "field": estimate.sigma**2,
        "hidden": estimate.sigma**2 * (1 - averaged(estimate.support)),
        "rough": state.kernel.variance(layout.station_places) - state.kernel.broad**2,
        "scatter": np.where(rigid & (state.nuisance != NEW_GROUND), 0, scatter),
        "astray": _astray(state, evidence, offset),
        "fragile": averaged(np.max(np.square(gaps), axis=0)),
        "lone": np.full(len(offset), lone),
        "faint": np.full(len(offset), lone * max(1 - contrast_of(state, evidence) / CLEAR_CONTRAST, 0)),
        "twin": np.full(len(offset), twin_variance(state, evidence)),
    }


def _unchecked(layout: Layout) -> float:
    """FEW_RUNS over the stretches of the labels that err independently, and 1 at most."""
    runs = layout.stations.stretch[layout.visible].sum() / (TYPICAL_RUN * layout.max_shift)
    return FEW_RUNS / max(runs, FEW_RUNS)


def _astray(state: State, evidence: Evidence, offset: np.ndarray) -> np.ndarray:
    """A stretch counts as only a few looks, since its stations share their mistakes."""
    observers = state.observers
    layout = observers.layout
    prior_variance = layout.shift_std**2
    in_group = np.isin(observers.group, observers.groups)
    stations = layout.stations[~in_group]
    log_likelihood = np.log(state.profile_model.likelihood(evidence.profiles[~in_group]))
    away = observers.steps[::2]
    aligned = (observers.at(log_likelihood, offset[~in_group] + step) for step in away)
    scores = np.stack([stations.smoothed(column, STRETCH_PX) for column in aligned], axis=1)
    weights = np.exp(ASTRAY_LOOKS * scores - away**2 / (2 * prior_variance))
    variance = np.zeros(len(offset))
    variance[~in_group] = weights @ away**2 / weights.sum(1)
    # A footprint's walls go together, so its evidence is the likelihood of its translations.
    steps = centred(evidence.surfaces.shape[1], 1.0)
    x, y = state.estimate.station_shift[observers.group_stations].T
    squared_x = (steps - x[:, None]) ** 2
    squared_y = (steps - y[:, None]) ** 2
    weights = surface_likelihoods(layout, evidence.surfaces)
    weights *= np.exp(-squared_x / (2 * prior_variance))[:, None]
    weights *= np.exp(-squared_y / (2 * prior_variance))[:, :, None]
    squares = (weights.sum(1) * squared_x + weights.sum(2) * squared_y).sum(1)
    of_group = squares / weights.sum((1, 2)) / 2
    variance[in_group] = of_group[np.searchsorted(observers.groups, observers.group[in_group])]
    return variance


def band_variance(state: State, terms: Terms, names: Collection[str]) -> np.ndarray:
    """The weighted sum of these terms."""
    weights = _weights()
    free, rigid = (sum(weights[kind][name] * terms[name] for name in names) for kind in ("free", "rigid"))
    return np.where(state.observers.group < 0, free, rigid)


def learnt_bias(state: State, earlier: Sequence[Estimate]) -> float:
    """How far networks that knew only the labels may have learnt the wrong thing, such as a road's embankment.

    They learn it if most labels lie to one side. That is likely where only a few stretches err independently, and
    quickly less so with more: the bias is the labels' error times `_unchecked`. Lines that have drifted over the
    two ``earlier`` rounds have further to go, unless the last round shows that they have come to rest.
    """
    estimate = state.estimate
    layout = estimate.layout
    visible = layout.visible
    error = np.mean(estimate.offset[visible] ** 2 + estimate.sigma[visible] ** 2)
    drifted = min(estimate.movement_from(earlier[0]), TWO_ROUNDS * estimate.movement_from(earlier[-1]))
    drift = DRIFT_AHEAD * max(drifted - USUAL_DRIFT_PX, 0)
    return float(np.sqrt(error * _unchecked(layout) ** 2 + drift**2))
