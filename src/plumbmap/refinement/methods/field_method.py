"""Our method: one displacement field over the map, conditioned on cross-fitted evidence."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import replace

import numpy as np
from scipy import ndimage, special
from threadpoolctl import threadpool_limits

from plumbmap.alignment import evidence as ev
from plumbmap.alignment.displacement import Design, Displacement, Sites, cover
from plumbmap.alignment.kernel import Kernel
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.untangle import untangled
from plumbmap.refinement.estimate import Estimate, Method
from plumbmap.refinement.survey import Block, Look, View
from plumbmap.settings import RefineSettings

STATIONS_A_LOOK = 2
"""This many count as one look at the image while the networks still learn from the result."""
FINAL_PASSES = 3
CLARITY_PX, BAND_PX = 90.0, 30.0
"""Trees and shadows hide whole stretches, so weights and bands judge visibility over this much line either way."""
CLEAR, HIDDEN = 0.75, 1.1
"""Factors on the field's sigma where the feature shows clearly, and where it does not show."""
FRAGILE_GAIN, ROUGH_SHARE = 1.5, 0.55
DRIFT_GAIN, USUAL_DRIFT_PX, FREEDOM_SHARE, STIFF_FLOOR_PX = 3.5, 0.1, 0.3, 0.35
SCATTER_GAIN, PIXEL_SCATTER, FLOOR_PX, RIGID_FLOOR_PX = 2.4, 0.22, 0.1, 0.3


class Field(Method):
    cross_fitted = iterates = moves = True
    fresh = False
    default_loss = "entropy"

    def __init__(self, layout: Layout, settings: RefineSettings, pixel_size: float) -> None:
        super().__init__(layout, settings, pixel_size)
        self.group = layout.group[layout.stations.path]
        self.free = np.flatnonzero(self.group < 0)
        groups, first = np.unique(self.group, return_index=True)
        self.groups = groups[groups >= 0]
        # The field sees a deforming path through its stations, and a rigid group through two: one for x, one for y.
        self.observed = np.concatenate([self.free, np.repeat(first[groups >= 0], 2)])
        self.places = layout.station_places[self.observed]
        self.discs = cover(self.places.xy)
        self.trusted = (layout.roles.locked & ~layout.roles.unseen)[layout.stations.row]
        self.steps = ev.offsets(layout.max_shift, ev.PROFILE_STEP_PX)
        self.kernel = Kernel.initial(layout.max_shift)
        self.look_px = self.default_spacing(layout.max_shift)
        self.reading, self.scatter = ev.Reading(), np.zeros(len(layout.stations))
        self.field: Displacement | None = None
        self.recent: deque[Estimate] = deque(maxlen=3)
        self.latest: tuple[Estimate, np.ndarray, np.ndarray]

    @staticmethod
    def default_spacing(max_shift: float) -> float:
        return float(np.clip(max_shift / 3.5, 2.5, 6))

    def start(self) -> Estimate:
        estimate = Estimate.unmoved(self.layout, self.layout.max_shift / 2.5)
        return replace(estimate, sigma=np.where(self.trusted, 0, estimate.sigma))

    def update(self, estimate: Estimate, look: Look) -> Estimate:
        self.latest = estimate, *self.gather(estimate, look)
        started = time.perf_counter()
        with threadpool_limits(1, "blas"):  # the discs are too small to gain from more threads
            estimate = self.conditioned(*self.latest, final=False)
        self.posterior_seconds = time.perf_counter() - started
        self.recent.append(estimate)
        return estimate

    def finish(self, estimate: Estimate) -> Estimate:
        """Give the latest evidence its full weight, now that no network can learn its own mistakes from the result."""
        with threadpool_limits(1, "blas"):
            passes = [self.conditioned(*self.latest, final=True) for _ in range(FINAL_PASSES)]
        return self._honest(passes[-1], estimate)

    def _honest(self, estimate: Estimate, tempered: Estimate) -> Estimate:
        """Untangle the lines, and add to sigma the errors that the field cannot know.

        Gaussian sites forget rival candidates; a line that has rivals is fragile, and moves when the evidence's weight
        changes. Lines that are rough at short range are so in ways that the kernel does not describe.
        """
        stations, shift = self.layout.stations, untangled(self.layout, estimate.shift)
        undone = np.linalg.norm(stations.positions(shift - estimate.shift), axis=1)
        change = ((estimate.station_shift - tempered.station_shift) * estimate.normals).sum(1)
        fragile = np.maximum(stations.smoothed(change**2, BAND_PX), 0)
        rough = self.kernel.variance(self.layout.station_places) - self.kernel.broad**2
        share = np.interp(stations.smoothed(estimate.support, BAND_PX), (0, 1), (HIDDEN, CLEAR))
        free = (share * estimate.sigma) ** 2 + FRAGILE_GAIN**2 * fragile + ROUGH_SHARE**2 * rough
        free += self._floor(tempered, rough.mean()) ** 2
        # A footprint that shows nowhere near where its neighbours put it may be far off by itself.
        astray = np.interp(stations.smoothed(estimate.support, np.inf), (0.05, 0.25), (3, 1))
        variance = np.where(self.group < 0, free, (astray * estimate.sigma) ** 2 + RIGID_FLOOR_PX**2)
        return replace(estimate, shift=shift, sigma=np.where(self.trusted, 0, np.sqrt(variance + undone**2)))

    def _floor(self, tempered: Estimate, rough: float) -> float:
        """A sigma for the whole layer.

        A feature's middle can be ill-defined, which shows as scatter of the evidence beyond what pixels alone cause.
        A layer that never settled is judged by its drift in the last two rounds.
        """
        scatter = self.scatter[self.layout.visible & (self.group < 0)]
        floor = max(SCATTER_GAIN * (np.median(scatter) - PIXEL_SCATTER), FLOOR_PX) if len(scatter) else FLOOR_PX
        freedom = np.sqrt(self.kernel.broad**2 + rough)  # a stiff field averages the scatter away
        floor = min(floor, np.hypot(FREEDOM_SHARE * freedom, STIFF_FLOOR_PX))
        return max(floor, DRIFT_GAIN * (tempered.movement_from(self.recent[0]) - USUAL_DRIFT_PX))

    def gather(self, estimate: Estimate, look: Look) -> tuple[np.ndarray, np.ndarray]:
        """Likelihood ratios along each station's normal, and log scores of each rigid group's translations."""
        layout, stations = self.layout, self.layout.stations
        reach = int(np.ceil(layout.max_shift))
        profiles = np.ones((len(stations), len(self.steps)), np.float32)
        surfaces = np.zeros((len(self.groups), 2 * reach + 1, 2 * reach + 1), np.float32)
        kind, half_width = layout.roles.kind[stations.row], layout.roles.half_width[stations.row]
        ring = layout.paths.is_ring[stations.path]
        # Offsets count from where the label was given, so that the limit on the shift holds over all rounds.
        back = (estimate.station_shift * estimate.normals).sum(1, keepdims=True) * estimate.normals
        moved, given = stations.spread(estimate.xy, 3) - back[:, None], stations.spread(layout.paths.xy, 3)

        def take(block: Block, view: View) -> None:
            for k in np.unique(kind[block.stations]):
                own = block.stations[kind[block.stations] == k]
                for chosen in (own[ring[own]], own[~ring[own]]):
                    if len(chosen):
                        profiles[chosen] = self._profiles(
                            view, k, view.local(moved[chosen]), estimate.normals[chosen], ring[chosen[0]],
                            float(np.median(half_width[chosen])),
                        )  # fmt: skip
                p = special.expit(view.area[k])
                trace = None if view.trace is None else np.log(special.expit(view.trace[k]) + 0.02)
                for group in np.unique(self.group[own][self.group[own] >= 0]):
                    chosen = own[self.group[own] == group]
                    points, rim = view.local(given[chosen]), ev.RIM_PX * estimate.normals[chosen, None]
                    weights = np.repeat(stations.stretch[chosen] / 3, 3)
                    both = np.concatenate([points - rim, points + rim]).reshape(-1, 2)
                    score = ev.RIM_GAIN * ev.translations(p, both, np.append(weights, -weights), reach)
                    if trace is not None:
                        score += ev.translations(trace, points.reshape(-1, 2), weights, reach)
                    surfaces[np.searchsorted(self.groups, group)] += score

        look.each(take)
        return profiles, surfaces

    def _profiles(
        self, view: View, kind: int, points: np.ndarray, normals: np.ndarray, ring: bool, half_width: float
    ) -> np.ndarray:
        scores = ev.rim_contrast(view.area[kind], points, normals, self.steps) if ring else np.zeros(())
        if view.trace is not None:
            return ev.ratios(scores + ev.across(view.trace[kind], points, normals, self.steps))
        if ring:  # a model from `train` has no outline output, so the rim carries it all
            return ev.ratios(3 * scores)
        box = np.ones(2 * round(half_width / ev.PROFILE_STEP_PX) + 1)
        return ev.ratios(ndimage.convolve1d(ev.across(view.area[kind], points, normals, self.steps), box / len(box)))

    def _turned(self, estimate: Estimate, normals: np.ndarray, last: Displacement) -> np.ndarray:
        """How the first stations' offsets change because their normals have turned since the last round."""
        first = slice(len(normals))
        return ((normals - last.design.normals[first]) * estimate.station_shift[self.observed[first]]).sum(1)

    def conditioned(self, estimate: Estimate, profiles: np.ndarray, surfaces: np.ndarray, *, final: bool) -> Estimate:
        layout, stations, limit = self.layout, self.layout.stations, self.layout.max_shift
        flat = ev.ratios(surfaces.reshape(len(surfaces), surfaces.shape[1] ** 2) / self.look_px)
        clarity = stations.smoothed(profiles.max(1) - 1, CLARITY_PX)
        clarity = np.minimum(clarity / max(np.quantile(clarity[layout.visible], 0.7), 1e-6), 1)
        looks = np.minimum(stations.stretch / self.look_px / (1 if final else STATIONS_A_LOOK), 1)
        weight = (looks * (np.sqrt(clarity) if final else clarity))[self.free, None].astype(np.float32)
        if self.field and (seen := layout.visible[self.free]).sum() > 30:
            mean, variance = (moment[: len(seen)][seen] for moment in self.field.cavity)
            mean = mean + self._turned(estimate, estimate.normals[self.free], self.field)[seen]
            self.reading = ev.Reading.fit(profiles[self.free[seen]], mean, variance)
        profiles = self.reading.likelihood(profiles)
        evidence = ev.Evidence(
            profiles[self.free] ** weight, ev.Reading(1, 0.01).likelihood(flat).reshape(surfaces.shape)
        )
        normals = np.concatenate([estimate.normals[self.free], np.tile(np.eye(2), (len(self.groups), 1))])
        field = Displacement.prior(Design(self.places, normals, self.discs, self.kernel, limit / 3))
        if self.field:
            turned = self._turned(estimate, normals, self.field)
            field = field.condition(Sites(self.field.sites.value + turned, self.field.sites.precision / 4))
        anchors = self.trusted[self.observed]
        low = Kernel(0.05, 25, 0.05, 5, 0.05, 0.05, 0.05, 0.2)
        high = Kernel(limit / 1.5, 1500, limit / 3, 100, limit / 2, limit / 3, limit / 2, 1.0)
        field = ev.propagate(field, evidence, anchors, 4).refitted(Kernel.initial(limit), low, high)
        self.field = field = ev.propagate(field, evidence, anchors, 3)
        self.kernel = field.design.kernel
        wanted = field.mean(layout.vertex_places)
        shift = layout.allowed(wanted)
        withheld = (stations.positions(wanted - shift) * estimate.normals).sum(1)
        sigma = np.hypot(field.sigma(layout.station_places, estimate.normals), withheld)
        offset = (stations.positions(shift) * estimate.normals).sum(1)
        column = np.clip(np.round((offset - self.steps[0]) / ev.PROFILE_STEP_PX), 0, len(self.steps) - 1).astype(int)
        support = np.maximum(1 - 1 / profiles[np.arange(len(stations)), column], 0)
        away = self.steps.astype(np.float32) - offset[:, None].astype(np.float32)
        nearest_peak = self.steps[(profiles * np.exp(-(away**2) / 18)).argmax(1)]
        self.scatter = np.sqrt(np.maximum(stations.smoothed((nearest_peak - offset) ** 2, BAND_PX), 0))
        unseen = float(np.sqrt(field.design.kernel.variance(self.places).mean() + (field.layer.mean**2).mean()))
        return Estimate(layout, shift, np.where(self.trusted, 0, sigma), support, unseen, field.layer.mean, self.kernel)
