"""One step of the method: a state and the image's evidence in, a new state out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.discs import Disc, cover
from plumbmap.alignment.displacement import Design, Displacement, Sites
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.kernel import NEW_GROUND, OWN_GROUND, Correction, Hyperprior, Kernel, Nuisance, Places
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, ProfileModel, bell, offsets, ratios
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
START_PRECISION = 0.01
"""Per square pixel, of each station at a given start: some tens of them hold it to about two pixels."""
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
    shown: np.ndarray
    """(station, offset): the networks' probability that the centre line or outline is there; 0 without data."""

    @property
    def looked(self) -> np.ndarray:
        """Stations that have data."""
        return self.shown.max(1) > 0

    def offset(self, estimate: Estimate) -> np.ndarray:
        """Where in its profile the estimate puts each station."""
        return (estimate.station_shift * self.normals).sum(1)

    def log_likelihood(self, estimate: Estimate, model: ProfileModel, variance: float) -> np.ndarray:
        """For each station, log ∫ N(offset, variance) · likelihood."""
        offset = self.offset(estimate)
        near = bell(offset, np.full(len(offset), variance), self.profiles.shape[1], PROFILE_STEP_PX)
        return np.log((model.likelihood(self.profiles) * near).sum(1) / near.sum(1))


@dataclass(frozen=True, eq=False)
class Observers:
    """The field sees a deforming path through its stations, and a rigid group through two: one for x, one for y."""

    layout: Layout

    @cached_property
    def group(self) -> np.ndarray:
        """Of each of the layout's stations."""
        return self.layout.group[self.layout.stations.path]

    @cached_property
    def following(self) -> np.ndarray:
        """Stations that observe nothing, and whose presence must change nothing for the others."""
        return self.layout.follows[self.layout.stations.path]

    @cached_property
    def free(self) -> np.ndarray:
        return np.flatnonzero((self.group < 0) & ~self.following)

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique(self.group[(self.group >= 0) & ~self.following])

    @cached_property
    def stations(self) -> np.ndarray:
        """The layout's station that stands for each observer."""
        groups, first = np.unique(self.group, return_index=True)
        return np.concatenate([self.free, np.repeat(first[np.isin(groups, self.groups)], 2)])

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
    nuisance: Nuisance
    field: Displacement | None = None
    agreement: float | None = None
    """Once there is evidence: how well each station's is predicted by all the others', as a sum of log ratios."""

    @property
    def fitted(self) -> bool:
        return self.agreement is not None

    @classmethod
    def initial(cls, layout: Layout, nuisance: Nuisance = OWN_GROUND) -> State:
        """Nothing has moved, and a label may be anywhere within the largest shift."""
        estimate = Estimate.unmoved(layout, layout.max_shift / 2.5)
        estimate = replace(estimate, sigma=np.where(layout.trusted, 0, estimate.sigma))
        return cls(
            Observers(layout), estimate, Hyperprior.of(layout.max_shift, nuisance).typical, ProfileModel(), nuisance
        )


def started_at(state: State, shift: np.ndarray) -> State:
    """A state whose sweeps begin near one ``shift`` of the whole layer. The prior is unchanged."""
    observers = state.observers
    layout = observers.layout
    estimate = replace(state.estimate, shift=layout.allowed(np.tile(shift, (len(layout.paths.xy), 1))))
    design = _design(observers, estimate.normals, state.kernel)
    sites = Sites(design.normals @ shift, np.full(len(design.normals), SITE_DECAY * START_PRECISION))
    return replace(state, estimate=estimate, field=Displacement(design, sites))


def _design(observers: Observers, normals: np.ndarray, kernel: Kernel) -> Design:
    layer_std = observers.layout.max_shift / 3
    return Design(observers.places, observers.directions(normals), observers.discs, kernel, layer_std)


def conditioned(state: State, evidence: Evidence, *, tempered: bool, correction: Correction = "detail") -> State:
    """The original prior given ``evidence``, with a kernel that allows no more than ``correction``.

    The last state only starts the sweeps: the image is the same in every round, so chaining posteriors would shrink
    the bands without cause. Evidence is ``tempered`` to half its weight while networks still learn from the result.
    """
    observers = state.observers
    layout = observers.layout
    hyperprior = Hyperprior.of(layout.max_shift, state.nuisance, correction)
    kernel = Kernel(*np.clip(state.kernel, hyperprior.low, hyperprior.high))
    field = Displacement.prior(_design(observers, evidence.normals, kernel))
    profile_model = state.profile_model
    if last := state.field:
        # An offset is a component along the normal, so it changes when the normal turns.
        turn = field.design.normals - last.design.normals
        turned = (turn * state.estimate.station_shift[observers.stations]).sum(1)
        field = field.condition(Sites(last.sites.value + turned, last.sites.precision / SITE_DECAY))
        seen = np.flatnonzero(layout.visible[observers.free])
        # On new ground a fit would take a long run of one mistake for proof that the model is sharp and never misled.
        if len(seen) > FEWEST_FITTED and state.fitted and state.nuisance != NEW_GROUND:
            mean, variance = last.cavity
            profiles = evidence.profiles[observers.free[seen]]
            profile_model = ProfileModel.fit(profiles, (mean + turned)[seen], variance[seen])
    profiles = profile_model.likelihood(evidence.profiles)
    weight = _weights(layout, evidence.profiles, tempered)
    likelihoods = Likelihoods((profiles**weight)[observers.free], surface_likelihoods(layout, evidence.surfaces))
    anchors = layout.trusted[observers.stations]
    field = propagate(field, likelihoods, anchors, SWEEPS_BEFORE_REFIT)
    field, _ = field.refitted(hyperprior)
    field = propagate(field, likelihoods, anchors, SWEEPS_AFTER_REFIT)
    estimate = _estimate(observers, field, profiles, evidence.normals)
    return State(
        observers,
        estimate,
        field.design.kernel,
        profile_model,
        state.nuisance,
        field,
        likelihoods.agreement(*field.cavity),
    )


def _weights(layout: Layout, profiles: np.ndarray, tempered: bool) -> np.ndarray:
    """The power to which each station's likelihood is raised: its share of a look, times how clear its stretch is."""
    clarity = layout.stations.smoothed(profiles.max(1) - 1, CLARITY_PX)
    clear = max(np.quantile(clarity[layout.visible], CLEAR_QUANTILE), 1e-6)
    clarity = np.minimum(clarity / clear, 1)
    looks = layout.stations.stretch / look_length(layout.max_shift)
    weight = np.minimum(looks / 2, 1) * clarity if tempered else np.minimum(looks, 1) * np.sqrt(clarity)
    return weight[:, None].astype(np.float32)


def surface_likelihoods(layout: Layout, scores: np.ndarray) -> np.ndarray:
    """Likelihood ratios of each rigid group's translations."""
    flat = scores.reshape(len(scores), scores.shape[1] ** 2) / look_length(layout.max_shift)
    return FOOTPRINT_PROFILES.likelihood(ratios(flat)).reshape(scores.shape)


def _estimate(observers: Observers, field: Displacement, profiles: np.ndarray, normals: np.ndarray) -> Estimate:
    layout = observers.layout
    stations = layout.stations
    kernel = field.design.kernel
    wanted = field.mean(layout.vertex_places)
    sigma = field.sigma(layout.station_places, normals)
    if (following := observers.following).any():
        paths = layout.paths
        wider = field.extended(layout.station_places[following], normals[following])
        vertices = ~np.isin(paths.node, paths.node[~layout.follows[paths.path]])
        wanted[vertices] = wider.mean(layout.vertex_places[vertices])
        sigma[following] = wider.sigma(layout.station_places[following], normals[following])
    shift = layout.allowed(wanted)
    held_back = (stations.positions(wanted - shift) * normals).sum(1)
    sigma = np.hypot(sigma, held_back)
    offset = (stations.positions(shift) * normals).sum(1)
    support = np.maximum(1 - 1 / observers.at(profiles, offset), 0)
    unseen = float(np.sqrt(kernel.variance(observers.places).mean() + (field.layer.mean**2).mean()))
    return Estimate(layout, shift, np.where(layout.trusted, 0, sigma), support, unseen, field.layer.mean, kernel)
