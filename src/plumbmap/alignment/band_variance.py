"""The variance of the bands: the field's own, and the errors that the field cannot know."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import Evidence, State
from plumbmap.alignment.untangle import untangled

BAND_PX = 30.0
CLEAR, HIDDEN = 0.75, 1.1
FRAGILE_GAIN, ROUGH_SHARE = 1.5, 0.55
DRIFT_GAIN, USUAL_DRIFT_PX, FREEDOM_SHARE, STIFF_FLOOR_PX = 3.5, 0.1, 0.3, 0.35
SCATTER_GAIN, PIXEL_SCATTER, FLOOR_PX, RIGID_FLOOR_PX = 2.4, 0.22, 0.1, 0.3


def banded(state: State, evidence: Evidence, tempered: Estimate, earlier: Estimate) -> Estimate:
    """Untangle the lines, and give sigma² = (share · field)² + fragile² + rough² + floor² + undone²."""
    estimate = state.estimate
    layout = estimate.layout
    stations = layout.stations
    free = state.observers.group < 0
    shift = untangled(layout, estimate.shift)
    undone = np.linalg.norm(stations.positions(shift - estimate.shift), axis=1)
    change = ((estimate.station_shift - tempered.station_shift) * estimate.normals).sum(1)
    fragile = np.maximum(stations.smoothed(change**2, BAND_PX), 0)
    rough = state.kernel.variance(layout.station_places) - state.kernel.broad**2
    share = np.interp(stations.smoothed(estimate.support, BAND_PX), (0, 1), (HIDDEN, CLEAR))
    variance = (share * estimate.sigma) ** 2 + FRAGILE_GAIN**2 * fragile + ROUGH_SHARE**2 * rough
    scatter = _scatter(state, evidence)[layout.visible & free]
    floor = max(SCATTER_GAIN * (np.median(scatter) - PIXEL_SCATTER), FLOOR_PX) if len(scatter) else FLOOR_PX
    freedom = np.sqrt(state.kernel.broad**2 + rough.mean())
    floor = min(floor, np.hypot(FREEDOM_SHARE * freedom, STIFF_FLOOR_PX))
    variance += max(floor, DRIFT_GAIN * (tempered.movement_from(earlier) - USUAL_DRIFT_PX)) ** 2
    astray = np.interp(stations.smoothed(estimate.support, np.inf), (0.05, 0.25), (3, 1))
    variance = np.where(free, variance, (astray * estimate.sigma) ** 2 + RIGID_FLOOR_PX**2)
    return replace(estimate, shift=shift, sigma=np.where(layout.trusted, 0, np.sqrt(variance + undone**2)))


def _scatter(state: State, evidence: Evidence) -> np.ndarray:
    steps = state.observers.steps
    offset = (state.estimate.station_shift * evidence.normals).sum(1)
    away = steps.astype(np.float32) - offset[:, None].astype(np.float32)
    nearest_peak = steps[(state.profile_model.likelihood(evidence.profiles) * np.exp(-(away**2) / 18)).argmax(1)]
    return np.sqrt(np.maximum(state.estimate.layout.stations.smoothed((nearest_peak - offset) ** 2, BAND_PX), 0))
