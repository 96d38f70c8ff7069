"""Choosing among fits that put the labels on different things: a road or the railway beside it, a house or the next.

Something else that looks like a feature shows all along it, so a line's length is no evidence for either. Each line or
outline has one say, and where there are few, the fit that moves them least can win:

    log odds = SAY · features · log(merit) - mean(|shift|²) / (2 shift_std²)

A fit's merit is how much of the labels it explains.
"""

from collections.abc import Sequence

import numpy as np

from plumbmap.alignment.bands import Z95
from plumbmap.alignment.fitting import State
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.observers import Evidence

SAY = 2
"""A lone feature that shows half as well as another thing is a quarter as likely to be the one."""
RIVAL_ODDS = 0.1
"""Against the best fit. The band must hold a rival that is likelier than this."""
RIVAL_MERIT = 0.8
"""A fit with this share of the best one's merit is a rival, however many features there are."""
LEAST_MERIT = 1e-6
START_MERIT = 0.6
"""Among many features, a start is tried if it has this share of the best one's merit."""
START_LOG_ODDS = -3.0
"""Among few, so is one that a smaller shift could still make up for."""
PEAK_PX = 3.0
"""Half the width of a peak in a cross-section."""


def count_of_features(layout: Layout) -> int:
    """The lines and rings that are looked for. Pieces that only continue each other are one line."""
    paths = layout.paths
    seen = np.unique(layout.stations.path[layout.visible])
    lines = seen[~paths.is_ring[seen]]
    ends = np.concatenate([paths.first[lines], paths.last[lines]])
    joints = np.count_nonzero(paths.degree[ends] == 2) // 2
    return max(len(seen) - joints, 1)


def least_start_merit(layout: Layout) -> float:
    """As a share of the best start's."""
    return min(START_MERIT, np.exp(START_LOG_ODDS / (SAY * count_of_features(layout))))


def contenders(fits: Sequence[State], merits: Sequence[float]) -> list[int]:
    """The index of the likeliest fit, then those of its rivals."""
    layout = fits[0].estimate.layout
    merit = np.maximum(merits, LEAST_MERIT)
    log_odds = SAY * count_of_features(layout) * np.log(merit) + list(map(_log_prior, fits))
    best, *others = np.argsort(-log_odds, kind="stable").tolist()
    is_rival = (log_odds > log_odds[best] + np.log(RIVAL_ODDS)) | (merit > RIVAL_MERIT * merit[best])
    return [best, *(other for other in others if is_rival[other])]


def _log_prior(fit: State) -> float:
    """A region of a large layer is expected to be off as the layer is."""
    layout = fit.estimate.layout
    shift = fit.estimate.station_shift[layout.visible] - (fit.precedent.shift if fit.precedent else 0)
    return float(-(shift**2).sum(1).mean() / (2 * layout.shift_std**2))


def twin_variance(state: State, evidence: Evidence) -> float:
    """In square pixels, that of a band which holds the rival beside a lone line; 0 if it has none.

    No fit finds a road that is half hidden beside a clear railway, since each profile favours the railway. But it
    is a second peak in the line's mean cross-section. Its odds are the ratio of the heights, times that of the priors.
    """
    observers = state.observers
    layout = observers.layout
    if state.precedent or len(observers.groups) or count_of_features(layout) > 1:
        return 0.0
    offset = evidence.offset(state.estimate)
    gaps = 2 * observers.steps  # the fit may lie at one limit and its rival at the other
    section = np.array([observers.at(evidence.shown, offset + gap)[layout.visible].mean() for gap in gaps])
    height = section - np.median(section)
    is_peak = (height > np.roll(height, 1)) & (height > np.roll(height, -1)) & (np.abs(gaps) > PEAK_PX)
    further = 2 * gaps * offset[layout.visible].mean() + gaps**2  # mean((offset + gap)²) - mean(offset²)
    odds = is_peak * height / max(height.max(), LEAST_MERIT) * np.exp(-further / (2 * layout.shift_std**2))
    if odds.max() <= RIVAL_ODDS:
        return 0.0
    return float((abs(gaps[odds.argmax()]) + PEAK_PX) / Z95) ** 2
