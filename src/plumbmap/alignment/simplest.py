"""The simplest correction that the evidence supports: none, one shift, a smooth sheet, or detail."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State, conditioned, started_at
from plumbmap.alignment.kernel import CORRECTIONS, Correction, Hyperprior, Kernel
from plumbmap.alignment.layout import taper
from plumbmap.alignment.observers import Evidence
from plumbmap.alignment.refitting import FITTED_STATIONS, refitted
from plumbmap.alignment.rivals import contenders

PROOF = 3.0
"""The log Bayes factor that a richer correction must gain: odds of 20 to 1."""
REGIONAL_FOOTPRINTS = 200
"""Enough to fit the sample's kernel to a region. Each is a look of its own, as the stations of a line are not."""
NEGLIGIBLE_PX = 0.25
"""A feature that would move less than this stays as it is."""
RIGHT_SHARE = 0.75
"""A layer is right if this share of it would move no further than the networks are apt to err."""
MISPLACED_SIGMAS = 3.0
MISPLACED_OVER_PX = 20.0
"""In a right layer a feature moves only if it is off by that many sigmas over this much line either way."""


def supported(state: State) -> tuple[Correction, Kernel]:
    """With its kernel. By the marginal likelihood of the sites under each kind; no simpler than the precedent."""
    assert state.field
    corrections = CORRECTIONS[CORRECTIONS.index(state.precedent.correction if state.precedent else "shift") :]
    max_shift = state.observers.layout.max_shift
    stations = 2 * REGIONAL_FOOTPRINTS if state.precedent and not state.observers.has_lines else FITTED_STATIONS
    hyperpriors = (Hyperprior.of(max_shift, state.nuisance, correction) for correction in corrections)
    fields, scores = zip(*(refitted(state.field, hyperprior, stations) for hyperprior in hyperpriors))
    best = int(np.argmax(np.array(scores) - PROOF * np.arange(len(scores))))
    return corrections[best], fields[best].design.kernel


def one_shift(state: State, evidence: Evidence, starts: Sequence[np.ndarray]) -> tuple[State, float]:
    """The best fit of a single shift from these starts, and the log odds of ``state`` against it.

    The sites cannot tell that. One line that has found a railway or a car park beside it makes them ask for a steep
    sheet, where the likelihoods themselves allow that the line is hidden.
    """
    fits = [conditioned(started_at(state, start), evidence, tempered=False, correction="shift") for start in starts]
    scores = [_log_likelihood(fit.estimate, state, evidence) for fit in fits]
    best = contenders(fits, scores)[0]
    stiff = fits[best]
    gain = _log_likelihood(state.estimate, state, evidence) - scores[best]
    return stiff, gain - _bending_cost(state, stiff.estimate)


def _bending_cost(state: State, stiff: Estimate) -> float:
    """Minus the log prior of bending so far under the typical kernel: (gap / broad)² / 2 for each of its lengths."""
    layout = stiff.layout
    typical = Hyperprior.of(layout.max_shift, state.nuisance).typical
    gap = ((state.estimate.station_shift - stiff.station_shift) * stiff.normals).sum(1)
    return float((gap / typical.broad) ** 2 @ (layout.stations.stretch * layout.visible) / typical.broad_length / 2)


def _log_likelihood(estimate: Estimate, state: State, evidence: Evidence) -> float:
    """Σ log ∫ N(offset, nuisance²) · likelihood, counting one look for each length over which the nuisance holds."""
    by_station = evidence.log_likelihood(estimate, state.profile_model, state.kernel.nuisance**2)
    return float(by_station @ estimate.layout.stations.stretch / state.kernel.nuisance_length)


def is_right(estimate: Estimate, tolerance_px: float) -> bool:
    """Whether the labels already lie on the features, as far as the networks can tell."""
    layout = estimate.layout
    weight = layout.stations.stretch * layout.visible * ~layout.trusted
    return bool(weight @ (np.abs(estimate.offset) < tolerance_px) >= RIGHT_SHARE * weight.sum())


def needed(estimate: Estimate, right: bool) -> np.ndarray:
    """The shift of the paths that need to move. Others stay, but for bending to a junction that moves."""
    layout = estimate.layout
    paths = layout.paths
    stations = layout.stations
    size = np.linalg.norm(estimate.shift, axis=1)
    moves = np.zeros(len(paths.part), bool)
    if right:
        sigmas = stations.smoothed(np.abs(estimate.offset) / np.maximum(estimate.sigma, 1e-6), MISPLACED_OVER_PX)
        moves[stations.path[(sigmas > MISPLACED_SIGMAS) & layout.visible]] = True
    else:
        moves[paths.path[size > NEGLIGIBLE_PX]] = True
    moving = np.isin(paths.node, paths.node[np.isin(paths.part, paths.part[moves])[paths.path]])
    group = layout.vertex_group
    moving |= (group >= 0) & np.isin(group, group[moving])
    share = moving.astype(float)
    bending = np.isin(paths.path, paths.path[moving]) & ~moving & (group < 0)
    if bending.any():
        distance, nearest = cKDTree(paths.xy[moving]).query(paths.xy[bending])
        share[bending] = 1 - taper(distance, size[moving][nearest])
    shared = np.zeros(len(share))
    np.maximum.at(shared, paths.node, share)
    return estimate.shift * shared[paths.node, None]
