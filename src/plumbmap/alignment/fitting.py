"""One step of the method: a state and the image's evidence in, a new state out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plumbmap.alignment.displacement import Design, Displacement, Sites
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.kernel import NEW_GROUND, OWN_GROUND, Correction, Hyperprior, Kernel, Nuisance
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import ProfileModel
from plumbmap.alignment.observers import Evidence, Observers, look_length, surface_likelihoods
from plumbmap.alignment.propagation import Likelihoods, propagate
from plumbmap.alignment.refitting import refitted
from plumbmap.alignment.stations import unit

CLARITY_PX = 90.0
"""Trees and shadows hide whole stretches, so a station's weight judges visibility over this much line either way."""
CLEAR_QUANTILE = 0.7
"""Stretches at least as clear as this quantile of the layer have full weight."""
FEWEST_FITTED = 30
"""Stations needed to fit a `ProfileModel`."""
SITE_DECAY = 4
"""Sites start a new step at their old precision over this, so that new evidence can still move them."""
START_PRECISION = 0.01
"""Per square pixel, of each station at a given start: some tens of them hold it to about two pixels."""
SWEEPS_BEFORE_REFIT = 4
SWEEPS_AFTER_REFIT = 3
SWEEPS_RESUMED = 1
AXES = unit(np.array([(1.0, 0), (0, 1), (1, 1)]))
"""The variances along these three directions give that along any other."""


class Precedent(NamedTuple):
    """What a sample of the whole layer has shown. A region that shows little by itself falls back on it."""

    shift: np.ndarray
    clarity: float
    """That of a stretch which has full weight."""
    correction: Correction
    """The least that the layer needs."""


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
    precedent: Precedent | None = None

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
    design = _design(state, estimate.normals, state.kernel)
    sites = Sites(design.normals @ shift, np.full(len(design.normals), SITE_DECAY * START_PRECISION))
    return replace(state, estimate=estimate, field=Displacement(design, sites))


def _design(state: State, normals: np.ndarray, kernel: Kernel) -> Design:
    """The state's own design where that will do, since it has its covariances at hand."""
    observers = state.observers
    directions = observers.directions(normals)
    if last := state.field:
        if last.design.kernel == kernel and np.array_equal(last.design.normals, directions):
            return last.design
        last.design.release()
    layer_std = observers.layout.shift_std
    layer_mean = state.precedent.shift if state.precedent else np.zeros(2)
    return Design(observers.places, directions, observers.discs, kernel, layer_std, layer_mean)


def conditioned(
    state: State,
    evidence: Evidence,
    *,
    tempered: bool,
    correction: Correction = "detail",
    refit: bool = True,
    with_sigma: bool = True,
    resumed: bool = False,
) -> State:
    """The original prior given ``evidence``, with a kernel that allows no more than ``correction``.

    The last state only starts the sweeps: the image is the same in every round, so chaining posteriors would shrink
    the bands without cause. Evidence is ``tempered`` to half its weight while networks still learn from the result.
    A step whose sigma nothing reads can keep the last one's, and one without ``refit`` keeps the kernel. One that is
    ``resumed`` has the last step's likelihoods, which its sites match already.
    """
    observers = state.observers
    layout = observers.layout
    hyperprior = Hyperprior.of(layout.max_shift, state.nuisance, correction)
    kernel = Kernel(*np.clip(state.kernel, hyperprior.low, hyperprior.high))
    field = Displacement.prior(_design(state, evidence.normals, kernel))
    profile_model = state.profile_model
    if last := state.field:
        # An offset is a component along the normal, so it changes when the normal turns.
        turn = field.design.normals - last.design.normals
        turned = (turn * state.estimate.station_shift[observers.stations]).sum(1)
        field = field.condition(Sites(last.sites.value + turned, last.sites.precision / (1 if resumed else SITE_DECAY)))
        seen = np.flatnonzero(layout.visible[observers.free])
        # On new ground a fit would take a long run of one mistake for proof that the model is sharp and never misled.
        if len(seen) > FEWEST_FITTED and state.fitted and state.nuisance != NEW_GROUND:
            mean, variance = last.cavity
            profiles = evidence.profiles[observers.free[seen]]
            profile_model = ProfileModel.fit(profiles, (mean + turned)[seen], variance[seen])
    profiles = profile_model.likelihood(evidence.profiles)
    weighted = profiles[observers.free] ** _weights(state, evidence, tempered)[observers.free]
    likelihoods = Likelihoods(weighted, surface_likelihoods(layout, evidence.surfaces))
    anchors = layout.trusted[observers.stations]
    field = propagate(field, likelihoods, anchors, SWEEPS_RESUMED if resumed else SWEEPS_BEFORE_REFIT)
    if refit:
        design = field.design
        field, _ = refitted(field, hyperprior)
        design.release()
        field = propagate(field, likelihoods, anchors, SWEEPS_AFTER_REFIT)
    return replace(
        state,
        estimate=_estimate(state, field, profiles, evidence.normals, with_sigma),
        kernel=field.design.kernel,
        profile_model=profile_model,
        field=field,
        agreement=likelihoods.agreement(*field.cavity),
    )


def clarity_of(layout: Layout, evidence: Evidence) -> tuple[np.ndarray, float]:
    """How clear the stretch around each station is, and how clear one must be to have full weight."""
    clarity = layout.stations.smoothed(evidence.profiles.max(1) - 1, CLARITY_PX)
    return clarity, max(np.quantile(clarity[layout.visible], CLEAR_QUANTILE), 1e-6)


def contrast_of(state: State, evidence: Evidence) -> float:
    """The mean of the `contrasts` that have data."""
    looked = evidence.looked
    return float(contrasts(state, evidence)[looked].mean()) if looked.any() else 0.0


def contrasts(state: State, evidence: Evidence) -> np.ndarray:
    """How much likelier the networks find a centre line or outline on each fitted station than beside it."""
    return state.observers.at(evidence.shown, evidence.offset(state.estimate)) - evidence.shown.mean(1)


def _weights(state: State, evidence: Evidence, tempered: bool) -> np.ndarray:
    """The power to which each station's likelihood is raised: its share of a look, times how clear its stretch is."""
    layout = state.observers.layout
    clarity, clear = clarity_of(layout, evidence)
    clarity = np.minimum(clarity / (state.precedent.clarity if state.precedent else clear), 1)
    looks = layout.stations.stretch / look_length(layout.max_shift)
    weight = np.minimum(looks / 2, 1) * clarity if tempered else np.minimum(looks, 1) * np.sqrt(clarity)
    return weight[:, None].astype(np.float32)


def _estimate(
    state: State, field: Displacement, profiles: np.ndarray, normals: np.ndarray, with_sigma: bool
) -> Estimate:
    observers = state.observers
    layout = observers.layout
    stations = layout.stations
    kernel = field.design.kernel
    asked, answer = layout.distinct_vertices
    wanted = field.mean(layout.vertex_places[asked])[answer]
    sigma = _sigma(observers, field, normals) if with_sigma else state.estimate.sigma.copy()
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


def _sigma(observers: Observers, field: Displacement, normals: np.ndarray) -> np.ndarray:
    """Along each station's normal. A rigid group's stations share one covariance, so three questions answer for all."""
    free = np.flatnonzero(observers.group < 0)
    rigid = np.flatnonzero(observers.group >= 0)
    _, first, group = np.unique(observers.group[rigid], return_index=True, return_inverse=True)
    asked = np.concatenate([free, np.repeat(rigid[first], len(AXES))])
    directions = np.concatenate([normals[free], np.tile(AXES, (len(first), 1))])
    found = field.sigma(observers.layout.station_places[asked], directions)
    xx, yy, diagonal = (found[len(free) :].reshape(-1, len(AXES)) ** 2)[group].T
    x, y = normals[rigid].T
    sigma = np.empty(len(normals))
    sigma[free] = found[: len(free)]
    sigma[rigid] = np.sqrt(np.maximum(xx * x * x + yy * y * y + (2 * diagonal - xx - yy) * x * y, 0))
    return sigma
