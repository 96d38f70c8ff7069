"""From the networks' outputs around the labels to likelihoods of each displacement."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import ndimage

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.fitting import State
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, RIM_GAIN, RIM_PX, offsets, ratios
from plumbmap.alignment.observers import Evidence, Observers
from plumbmap.refinement.corridor import Block
from plumbmap.refinement.predictions import Logits
from plumbmap.refinement.sampling import across, translations

Section = Callable[..., np.ndarray]
"""Reads an image at ``steps`` along the normals of some stations."""
PACKAGED_WEIGHT = 0.4
"""Under a half: both see the same image, and only the job's own networks know its look."""
FAINTEST = 0.005
"""Odds below which a network's output counts as nothing."""
POINTS = 3
"""Read on each station's stretch."""
HIDDEN_OUTLINE = 0.02
"""Added to an outline's probability, so that one hidden wall cannot veto a footprint's translation."""
RIM_ALONE_GAIN = 3
"""A model from `train` has no outline output, so the contrast across the rim must carry this much more."""


class Outputs(Protocol):
    """Anything that gives log odds around the labels, block by block."""

    def each(self, take: Callable[[Block, Logits], Any]) -> None: ...


def gather(
    observers: Observers,
    estimate: Estimate,
    predictions: Outputs,
    known: Evidence | None = None,
    *,
    only_to_place: bool = False,
) -> Evidence:
    """Profiles along the normals of ``estimate``, and scores of each rigid group's translations.

    Those scores do not depend on the estimate, so they are taken from evidence that is ``known`` already. They
    alone place a layer without lines, so evidence that is ``only_to_place`` one has blank profiles.
    """
    layout = observers.layout
    stations = layout.stations
    normals = estimate.normals
    reach = int(np.ceil(layout.max_shift))
    profiles = np.ones((len(stations), len(observers.steps)), np.float32)
    shown = np.zeros_like(profiles)
    surfaces = np.zeros((len(observers.groups), 2 * reach + 1, 2 * reach + 1), np.float32)
    surfaces = known.surfaces if known else surfaces
    kind = layout.roles.kind[stations.row]
    half_width = layout.roles.half_width[stations.row]
    is_ring = layout.paths.is_ring[stations.path]
    # Offsets count from where the label was given, so that the limit on the shift holds over all rounds.
    back = (estimate.station_shift * normals).sum(1, keepdims=True) * normals
    moved = stations.spread(estimate.xy, POINTS) - back[:, None]
    given = stations.spread(layout.paths.xy, POINTS)

    wants_profiles = observers.has_lines or not only_to_place

    def take(block: Block, logits: Logits) -> None:
        for k in np.unique(kind[block.stations]):
            own = block.stations[kind[block.stations] == k]
            area = logits.area[k]
            trace = None if logits.trace is None else logits.trace[k]
            for chosen, profile in ((own[is_ring[own]], _outline), (own[~is_ring[own]], _line)):
                if len(chosen) and wants_profiles:
                    section = partial(across, points=logits.local(moved[chosen]), normals=normals[chosen])
                    scores, p = profile(area, trace, section, observers.steps, float(np.median(half_width[chosen])))
                    profiles[chosen] = ratios(scores)
                    shown[chosen] = np.nan_to_num(p)
            rigid = own[observers.group[own] >= 0]
            if len(rigid) and not known:
                groups, owner = np.unique(observers.group[rigid], return_inverse=True)
                walls = Walls(logits.local(given[rigid]), normals[rigid], stations.stretch[rigid], owner)
                surfaces[np.searchsorted(observers.groups, groups)] += walls.scores(area, trace, reach)

    predictions.each(take)
    return Evidence(profiles, surfaces, normals, shown)


class Sight(NamedTuple):
    """What the labels are looked for with."""

    first: Outputs
    packaged: Outputs | None = None
    """The job's own networks and the packaged model fail in different places, so both have a say on lines."""

    def of(self, state: State, known: Evidence | None = None, *, only_to_place: bool = False) -> Evidence:
        """The evidence around the state's estimate. ``known`` is any that this sight gave before."""
        own = gather(state.observers, state.estimate, self.first, known, only_to_place=only_to_place)
        if self.packaged is None or not state.observers.has_lines:
            return own
        profiles = (
            own.profiles * gather(state.observers, state.estimate, self.packaged, own).profiles ** PACKAGED_WEIGHT
        )
        return own._replace(profiles=profiles / profiles.mean(1, keepdims=True))


def _line(
    area: np.ndarray, trace: np.ndarray | None, section: Section, steps: np.ndarray, half_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Log scores and probabilities along the normals: of the centre line, or else of the class over its width."""
    if trace is not None:
        scores = section(trace, steps=steps)
    else:
        box = np.ones(2 * round(half_width / PROFILE_STEP_PX) + 1)
        scores = ndimage.convolve1d(section(area, steps=steps), box / len(box))
    return _floored(scores), _expit(scores)


def _outline(
    area: np.ndarray, trace: np.ndarray | None, section: Section, steps: np.ndarray, half_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """The same for an outline, where the class also shows more just inside than just outside."""
    inside = section(_expit(area), steps=offsets(steps[-1] + RIM_PX, PROFILE_STEP_PX))
    contrast = inside[:, : len(steps)] - inside[:, -len(steps) :]
    if trace is None:
        return RIM_ALONE_GAIN * RIM_GAIN * contrast, np.maximum(contrast, 0)
    scores = section(trace, steps=steps)
    return RIM_GAIN * contrast + _floored(scores), _expit(scores)


def _floored(log_odds: np.ndarray) -> np.ndarray:
    """log(odds + FAINTEST): below that, what a network prefers among things that it does not believe is noise."""
    return np.log(np.exp(np.minimum(log_odds, 30)) + FAINTEST)


def _expit(log_odds: np.ndarray) -> np.ndarray:
    """For large arrays, on which SciPy's takes several times as long."""
    odds = np.exp(np.minimum(log_odds, 30))
    return np.divide(odds, odds + 1, out=odds)


class Walls(NamedTuple):
    """The stations of some rigid groups."""

    points: np.ndarray
    """(station, point, 2)"""
    normals: np.ndarray
    stretch: np.ndarray
    owner: np.ndarray

    def scores(self, area: np.ndarray, trace: np.ndarray | None, reach: int) -> np.ndarray:
        """The integral, along each outline, of the contrast across it and of the log probability of an outline."""
        images = [_expit(area)] if trace is None else [_expit(area), np.log(_expit(trace) + HIDDEN_OUTLINE)]
        rim = RIM_PX * self.normals[:, None]
        points = np.stack([self.points - rim, self.points + rim, self.points]).reshape(-1, 2)
        gains = [(RIM_GAIN, -RIM_GAIN, 0), (0, 0, 1)][: len(images)]
        weights = np.kron(gains, np.repeat(self.stretch / POINTS, POINTS))
        return translations(np.stack(images), points, weights, np.tile(np.repeat(self.owner, POINTS), 3), reach)
