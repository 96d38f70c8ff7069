"""One step of the method: a state and the image's evidence in, a new state out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.discs import Disc, cover
from plumbmap.alignment.displacement import Design, Displacement, Sites
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.kernel import Kernel, Places
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, ProfileModel, offsets, ratios
from plumbmap.alignment.propagation import Likelihoods, propagate

CLARITY_PX = 90.0
"""Trees and shadows hide whole stretches, so a station's weight judges visibility over this much line either way."""
CLEAR_QUANTILE = 0.7
"""Stretches at least as clear as this quantile of the layer have full weight."""
FOOTPRINT_PROFILES = ProfileModel(sharpness=1, hidden=0.01)
"""A footprint's whole outline is seldom hidden."""
FEWEST_FITTED = 30
"""Stations needed to fit a `ProfileModel`."""
SITE_DECAY = 4
"""Sites start a new step at their old precision over this, so that new evidence can still move them."""
SWEEPS_BEFORE_REFIT = 4
SWEEPS_AFTER_REFIT = 3


def look_length(max_shift: float) -> float:
    """The length of line that counts as one look at the image, and the default distance between stations."""
    return float(np.clip(max_shift / 3.5, 2.5, 6))


class Evidence(NamedTuple):
    """What the networks say, for every station and rigid group of a layout."""

    profiles: np.ndarray
    """(station, offset along the normal from where the label was given): likelihood ratios."""
    surfaces: np.ndarray
    """(group, y, x): log scores of each whole-pixel translation."""
    normals: np.ndarray
    """Along which the profiles were taken."""


@dataclass(frozen=True, eq=False)
class Observers:
    """The field sees a deforming path through its stations, and a rigid group through two: one for x, one for y."""

    layout: Layout

    @cached_property
    def group(self) -> np.ndarray:
        """Of each of the layout's stations."""
        return self.layout.group[self.layout.stations.path]

    @cached_property
    def free(self) -> np.ndarray:
        return np.flatnonzero(self.group < 0)

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique(self.group[self.group >= 0])

    @cached_property
    def stations(self) -> np.ndarray:
        """The layout's station that stands for each observer."""
        groups, first = np.unique(self.group, return_index=True)
        return np.concatenate([self.free, np.repeat(first[groups >= 0], 2)])

    @cached_property
    def places(self) -> Places:
        return self.layout.station_places[self.stations]

    @cached_property
    def discs(self) -> list[Disc]:
        return cover(self.places.xy)

    @cached_property
    def steps(self) -> np.ndarray:
        """The offsets of a profile."""
        return offsets(self.layout.max_shift, PROFILE_STEP_PX)

    def directions(self, normals: np.ndarray) -> np.ndarray:
        """Where each observer looks, given the stations' normals."""
        return np.concatenate([normals[self.free], np.tile(np.eye(2), (len(self.groups), 1))])

    def at(self, profiles: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Each profile's value at the step nearest to its station's ``offset``."""
        column = np.round((offset - self.steps[0]) / PROFILE_STEP_PX)
        return profiles[np.arange(len(profiles)), np.clip(column, 0, len(self.steps) - 1).astype(int)]


@dataclass(frozen=True, eq=False)
class State:
    """All that the method carries from one step to the next."""

    observers: Observers
    estimate: Estimate
    kernel: Kernel
    profile_model: ProfileModel
    field: Displacement | None = None

    @classmethod
    def initial(cls, layout: Layout) -> State:
        """Nothing has moved, and a label may be anywhere within the largest shift."""
        estimate = Estimate.unmoved(layout, layout.max_shift / 2.5)
        estimate = replace(estimate, sigma=np.where(layout.trusted, 0, estimate.sigma))
        return cls(Observers(layout), estimate, Kernel.initial(layout.max_shift), ProfileModel())


def conditioned(state: State, evidence: Evidence, origin: Estimate, *, tempered: bool) -> State:
    """The original prior given ``evidence``, which was gathered around ``origin``.

    The last state only starts the sweeps: the image is the same in every round, so chaining posteriors would shrink
    the bands without cause. Evidence is ``tempered`` to half its weight while networks still learn from the result.
    """
    observers = state.observers
    layout = observers.layout
    directions = observers.directions(evidence.normals)
    field = Displacement.prior(
        Design(observers.places, directions, observers.discs, state.kernel, layout.max_shift / 3)
    )
    profile_model = state.profile_model
    if last := state.field:
        # An offset is a component along the normal, so it changes when the normal turns.
        turned = ((directions - last.design.normals) * origin.station_shift[observers.stations]).sum(1)
        field = field.condition(Sites(last.sites.value + turned, last.sites.precision / SITE_DECAY))
        seen = np.flatnonzero(layout.visible[observers.free])
        if len(seen) > FEWEST_FITTED:
            mean, variance = last.cavity
            profile_model = ProfileModel.fit(
                evidence.profiles[observers.free[seen]], (mean + turned)[seen], variance[seen]
            )
    profiles = profile_model.likelihood(evidence.profiles)
    weight = _weights(layout, evidence.profiles, tempered)
    likelihoods = Likelihoods((profiles**weight)[observers.free], _surfaces(layout, evidence.surfaces))
    anchors = layout.trusted[observers.stations]
    field = propagate(field, likelihoods, anchors, SWEEPS_BEFORE_REFIT)
    field = field.refitted(Kernel.initial(layout.max_shift), *Kernel.bounds(layout.max_shift))
    field = propagate(field, likelihoods, anchors, SWEEPS_AFTER_REFIT)
    estimate = _estimate(observers, field, profiles, evidence.normals)
    return State(observers, estimate, field.design.kernel, profile_model, field)


def _weights(layout: Layout, profiles: np.ndarray, tempered: bool) -> np.ndarray:
    """The power to which each station's likelihood is raised: its share of a look, times how clear its stretch is."""
    clarity = layout.stations.smoothed(profiles.max(1) - 1, CLARITY_PX)
    clear = max(np.quantile(clarity[layout.visible], CLEAR_QUANTILE), 1e-6)
    clarity = np.minimum(clarity / clear, 1)
    looks = layout.stations.stretch / look_length(layout.max_shift)
    weight = np.minimum(looks / 2, 1) * clarity if tempered else np.minimum(looks, 1) * np.sqrt(clarity)
    return weight[:, None].astype(np.float32)


def _surfaces(layout: Layout, scores: np.ndarray) -> np.ndarray:
    flat = scores.reshape(len(scores), scores.shape[1] ** 2) / look_length(layout.max_shift)
    return FOOTPRINT_PROFILES.likelihood(ratios(flat)).reshape(scores.shape)


def _estimate(observers: Observers, field: Displacement, profiles: np.ndarray, normals: np.ndarray) -> Estimate:
    layout = observers.layout
    stations = layout.stations
    kernel = field.design.kernel
    wanted = field.mean(layout.vertex_places)
    shift = layout.allowed(wanted)
    held_back = (stations.positions(wanted - shift) * normals).sum(1)
    sigma = np.hypot(field.sigma(layout.station_places, normals), held_back)
    offset = (stations.positions(shift) * normals).sum(1)
    support = np.maximum(1 - 1 / observers.at(profiles, offset), 0)
    unseen = float(np.sqrt(kernel.variance(observers.places).mean() + (field.layer.mean**2).mean()))
    return Estimate(layout, shift, np.where(layout.trusted, 0, sigma), support, unseen, field.layer.mean, kernel)
