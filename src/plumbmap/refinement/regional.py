"""A large layer, fitted region by region with what a sample of it has settled: the networks, and the usual shift.

A region's outputs are predicted once and dropped when it is done, so memory does not grow with the layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from plumbmap.alignment.consensus import Pieces
from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.finishing import Fitted, fitted
from plumbmap.alignment.fitting import CLARITY_PX, Precedent, State, conditioned, contrast_of, started_at
from plumbmap.alignment.footprints import without_noise
from plumbmap.alignment.kernel import CORRECTIONS, Kernel, Nuisance
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import ProfileModel
from plumbmap.alignment.observers import Evidence
from plumbmap.alignment.regions import Atlas, Region, Values
from plumbmap.alignment.simplest import NEGLIGIBLE_PX
from plumbmap.alignment.solving import on_threads
from plumbmap.alignment.stations import STATIONS_AT_ONCE
from plumbmap.files import write_whole
from plumbmap.geometry.shapes import runs
from plumbmap.inference.blocks import cores, run_blocks
from plumbmap.inference.cluster import run_on_cluster
from plumbmap.networks.sampling import Predictor
from plumbmap.progress import bar
from plumbmap.refinement.corridor import NO_FOLD, Reader, large_blocks
from plumbmap.refinement.evidence import Sight
from plumbmap.refinement.predictions import Predictions
from plumbmap.refinement.recognition import SEEN, SIGNIFICANT, Fit, best_first
from plumbmap.runs.memory import forget_cached, release_freed_memory
from plumbmap.settings import ClusterSettings

TURNS = 2
OWN_CONTEXT_PX = 16
"""Ground beyond the largest shift that the job's own networks are shown. They learnt from small crops."""
MORE_LOOKS = 2
"""Networks that know only the labels see faintly, and their lines take several looks to come to rest."""
HIDDEN_CONTRAST = 0.1
FAINT_CONTRAST = 0.5
"""Shares of the sample's contrast. A region under the first is hidden; under the second, unless its labels agree."""
FAMILIAR_CONTRAST = 0.9
"""With less than this share, a region may be unlike the ground that was taught, so the packaged model looks too."""
FAINT_AND_CLEAR_SUPPORT = (0.2, 0.3)
"""Of the stretch around a station. Below the first its district places it, and above the second its own evidence."""
OTHER_START_PX = 5.0
"""A region's own likeliest shift is tried too, if it is this far from the layer's."""


class Viewer(NamedTuple):
    """Networks, and the image as they read it. One is a packaged or given model; two are the folds' own."""

    reader: Reader
    predictors: Sequence[Predictor]
    turns_alone: int | None = None
    """The views of a block with which one of the two came to the same alone on the sample; None if it did not."""

    def predictions(self, layout: Layout, folds: np.ndarray, *, in_turn: bool = False) -> Predictions:
        """No network judges ground that it was taught. Other ground is judged by all, or by one after the other."""
        blocks = large_blocks(layout, folds, OWN_CONTEXT_PX) if len(self.predictors) > 1 else large_blocks(layout)
        if in_turn:
            blocks = [replace(one, fold=i % 2) if one.fold == NO_FOLD else one for i, one in enumerate(blocks)]
        turns = self.turns_alone if in_turn and self.turns_alone else TURNS
        return Predictions(self.reader, blocks, None, self.predictors, turns=turns, kept={})


class Task(NamedTuple):
    number: int
    layout: Layout
    folds: np.ndarray
    """For each station, the fold that it was taught in, or NO_FOLD."""


@dataclass(frozen=True, eq=False)
class RegionFitter:
    """The pure block function of a large run: from a region's labels to its fit, as the content of a file."""

    viewers: Sequence[Viewer]
    """As in a `Sight`."""
    kernel: Kernel
    profile_model: ProfileModel
    nuisance: Nuisance
    precedent: Precedent
    bias_px: float
    contrast: float
    """That of the sample's fit."""

    def __call__(self, task: Task) -> bytes:
        with on_threads(cores()):
            fit = self._fitted(task.layout, task.folds)
        estimate = fit.estimate
        values = Values(estimate.shift, fit.slide_sigma, estimate.sigma, estimate.support)
        about = {"layer_shift": estimate.layer_shift, "correction": np.array([CORRECTIONS.index(fit.correction)])}
        arrays = values._asdict() | about
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @property
    def _knows_only_labels(self) -> bool:
        return all(len(viewer.predictors) > 1 for viewer in self.viewers)

    @property
    def _faint_below(self) -> float:
        return min(FAINT_CONTRAST * self.contrast, SEEN)

    def _sight(self, layout: Layout, folds: np.ndarray, *, alone: bool) -> Sight:
        viewers = self.viewers[:1] if alone else self.viewers
        return Sight(*(viewer.predictions(layout, folds, in_turn=alone) for viewer in viewers))

    def _is_hidden(self, state: State, evidence: Evidence) -> bool:
        """Whether a fit would follow noise, so that the region should take the layer's shift."""
        contrast = contrast_of(state, evidence)
        if contrast < HIDDEN_CONTRAST * self.contrast:
            return True
        return contrast < self._faint_below and Pieces.of(state.observers, evidence).significance() < SIGNIFICANT

    def _fitted(self, layout: Layout, folds: np.ndarray) -> Fitted:
        precedent = self.precedent
        initial = State.initial(layout, self.nuisance)
        initial = replace(initial, kernel=self.kernel, profile_model=self.profile_model, precedent=precedent)
        start = started_at(initial, precedent.shift)
        guess = replace(start.estimate, layer_shift=precedent.shift)
        unseen = Fitted(guess, precedent.correction, np.zeros(len(guess.shift)), self.nuisance.tolerance)
        if not layout.visible.any():
            return unseen
        own_suffice = self.viewers[0].turns_alone is not None
        sight = self._sight(layout, folds, alone=own_suffice)
        starts, (state, evidence), rivals = _first_fit(start, sight)
        has_lines = state.observers.has_lines  # the packaged model has no say on footprints
        if own_suffice and has_lines and contrast_of(state, evidence) < FAMILIAR_CONTRAST * self.contrast:
            sight = self._sight(layout, folds, alone=False)
            starts, (state, evidence), rivals = _first_fit(start, sight)
        evidence = sight.of(state, evidence)
        if self._is_hidden(state, evidence):
            return unseen
        for _ in range(MORE_LOOKS if self._knows_only_labels else 0):
            state = conditioned(state, evidence, tempered=True, with_sigma=False)
            evidence = sight.of(state, evidence)
        # In a region that is faint throughout, its own contrast is the measure.
        least_contrast = min(self._faint_below, FAINT_CONTRAST * contrast_of(state, evidence))
        state, evidence = without_noise(state, evidence, least_contrast)
        del sight, start  # and with them the networks' outputs
        release_freed_memory()
        may_be_one_shift = precedent.correction == "shift" and len(self.viewers[0].predictors) == 1
        return fitted(state, evidence, rivals, starts if may_be_one_shift else (), bias_px=self.bias_px)[0]


def _first_fit(start: State, sight: Sight) -> tuple[list[np.ndarray], Fit, list[Estimate]]:
    """From the ``start`` at the layer's shift: the shifts that were tried, the best fit, and its rivals."""

    def fitted_from(state: State, known: Evidence | None = None) -> Fit:
        evidence = sight.of(state, known, only_to_place=True)
        release_freed_memory()
        return conditioned(state, evidence, tempered=True, refit=False, with_sigma=False), evidence

    assert start.precedent
    layer_shift = start.precedent.shift
    starts = [layer_shift]
    fits = [fitted_from(start)]
    evidence = fits[0][1]
    own_shift = Pieces.of(start.observers, evidence).shifts()[0]
    if np.linalg.norm(own_shift - layer_shift) > OTHER_START_PX:
        starts.append(own_shift)
        fits.append(fitted_from(started_at(start, own_shift), evidence))
    best, *others = best_first(fits)
    return starts, best, [other.estimate for other, _ in others]


def by_region(
    layout: Layout,
    sampled: Fitted,
    fitter: RegionFitter,
    folds: np.ndarray,
    checkpoints: Path,
    cluster: ClusterSettings,
) -> Fitted:
    """The whole layer's fit. Each region's is saved in ``checkpoints``, from which a run resumes."""
    release_freed_memory()
    atlas = Atlas(layout)
    regions = atlas.regions()
    files = [checkpoints / f"region-{number}.safetensors" for number in range(len(regions))]
    waiting = [number for number, file in enumerate(files) if not file.exists()]

    def task(number: int) -> Task:
        excerpt = atlas.excerpt(regions[number])
        return Task(number, excerpt.layout, folds[excerpt.stations])

    def save(number: int, content: bytes) -> None:
        write_whole(files[number], content)
        release_freed_memory()
        advance()

    forget_cached(layout, layout.paths)
    release_freed_memory()
    # Either way, a region's labels are cut out only when its turn comes.
    with bar("Regions", len(waiting)) as advance:
        if cluster.scheduler:
            tasks = map(task, waiting)
            run_on_cluster(fitter, tasks, lambda done, content: save(done.number, content), cluster.scheduler)
        else:
            run_blocks(lambda number: fitter(task(number)), waiting, save, cluster)
    return _as_one(atlas, regions, files, sampled)


def _as_one(atlas: Atlas, regions: list[Region], files: list[Path], sampled: Fitted) -> Fitted:
    """The richest correction that any region took names the whole."""
    shifts = []
    usual_shifts = []
    corrections = []

    def loaded(path: Path) -> Values:
        arrays = safetensors.numpy.load(path.read_bytes())
        shifts.append(arrays.pop("layer_shift"))
        corrections.append(arrays.pop("correction").item())
        usual_shifts.append(np.median(arrays["shift"], axis=0))
        return Values(**arrays)

    values = atlas.blended(zip(regions, map(atlas.excerpt, regions), map(loaded, files)))
    layer_shift = np.mean(shifts, axis=0)
    correction = CORRECTIONS[max(corrections)]
    if correction == "shift" and np.abs(shifts - layer_shift).max() > NEGLIGIBLE_PX:
        correction = "sheet"
    # Where districts differ, a feature that is not seen is as likely to belong to the furthest as to its own.
    between_districts = np.square(np.ptp(usual_shifts, axis=0)).sum() / 2
    # One hidden wall or tree is no such case, since the rest of the feature holds it.
    stations = atlas.layout.stations
    for run in runs(len(stations), STATIONS_AT_ONCE):
        unseen = np.interp(stations[run].smoothed(values.support[run], CLARITY_PX), FAINT_AND_CLEAR_SUPPORT, (1, 0))
        values.sigma[run] = np.sqrt(values.sigma[run] ** 2 + unseen * between_districts)
    estimate = replace(
        sampled.estimate,
        layout=atlas.layout,
        shift=values.shift,
        sigma=values.sigma,
        support=values.support,
        layer_shift=layer_shift,
    )
    return Fitted(estimate, correction, values.slide_sigma, sampled.tolerance_px)
