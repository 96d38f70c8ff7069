"""From labelled cells to a calibrated model."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from plumbmap.models import familiarity
from plumbmap.models.model import Calibration, Description, Model, Variant
from plumbmap.networks.network import Network, choose_device
from plumbmap.networks.sampling import Predictor
from plumbmap.notices import warn
from plumbmap.settings import TrainSettings
from plumbmap.training.adaptation import at_threshold, beats, change, draw_back, in_context, no_narrower
from plumbmap.training.cache import Cache
from plumbmap.training.crops import Batch, Crops
from plumbmap.training.dataset import Cell
from plumbmap.training.held_out import calibrate, held_out_scores, histograms, iou, log_loss, platt_scaling
from plumbmap.training.labels import VectorLabels
from plumbmap.training.losses import Loss, LossFunction
from plumbmap.training.plain_ground import Patches, as_in_scene
from plumbmap.training.rehearsal import Rehearsal
from plumbmap.training.stopping import train_to_best
from plumbmap.training.trainer import Trainer

CACHE_BYTES = 1.5 * 2**30
PASSES = 40
FEWEST_STEPS = 600
MOST_STEPS = 10_000
FEWEST_ADAPTING_STEPS = 150
ADAPTING_RATE_SHARE = 0.25
"""Of the rate at which a network learns from nothing."""
GENTLEST_RATE_SHARE = 0.08
"""For labels that are all dry, from FEWEST_ADAPTING_STEPS on. A shorter run goes as far in larger steps."""
FEWEST_CELLS_TO_RECALIBRATE = 9
"""A 90% interval needs as many."""
SMALLEST_CROP_PX = 64
USUAL_CROP_PX = 128
USUAL_CROPS = 12
LARGE_CROP_PX = 192
"""For networks that look further than a usual crop reaches."""
LARGE_CROPS = 8
AVERAGINGS = 25
"""The weights are averaged over one part in this many of the steps."""
SHORTEST_AVERAGING_STEPS = 5
MOST_CHECKED_CELLS = 64
CHECK_SAMPLES = 2
CALIBRATION_SAMPLES = 16
FAMILIARITY_BATCHES = 40


def default_steps(cells: Sequence[Cell], *, adapting: bool = False) -> int:
    """Forty passes over the data, within bounds."""
    steps = PASSES * sum(cell.pixels for cell in cells) / (USUAL_CROPS * USUAL_CROP_PX**2)
    return int(np.clip(steps, FEWEST_ADAPTING_STEPS if adapting else FEWEST_STEPS, MOST_STEPS))


def fit(
    network: Network,
    description: Description,
    training: Sequence[Cell],
    held: Sequence[Cell],
    settings: TrainSettings,
    checkpoint: Path,
    *,
    adapting: bool = False,
) -> tuple[Model, dict[str, object]]:
    """Train, keep the weights that did best on the held-out cells, and calibrate there. Returns a summary too.

    When ``adapting``, the network and its description are a finished model, which is returned unless it is beaten.
    """
    start = Model(description, copy.deepcopy(network).eval()) if adapting else None
    classes = len(description.classes)
    patch = Cache(lambda cell: cell.patch(description.inputs, description.classes), CACHE_BYTES)
    held_patch = patch
    margin = USUAL_CROP_PX // 2 if adapting else 0
    if adapting:
        patch = Cache(partial(in_context, description=description, halo=margin), CACHE_BYTES / 2)
        held_patch = Cache(partial(in_context, description=description, halo=network.trunk.halo), CACHE_BYTES / 2)
    crops = _crops(network, description, training, patch, settings.coarsest, margin)
    steps = settings.steps or default_steps(training, adapting=adapting)
    trainer = Trainer(
        network,
        seed=settings.seed,
        data_size=sum(cell.pixels for cell in training),
        prior_std=settings.prior_std,
        device=choose_device(settings.device),
        averaging_length=max(steps // AVERAGINGS, SHORTEST_AVERAGING_STEPS),
        adapting=adapting,
    )
    is_all_dry = not any(cell.share for cell in training)
    if adapting:
        gentle = GENTLEST_RATE_SHARE * max(FEWEST_ADAPTING_STEPS / steps, 1)
        trainer.peak_rate *= min(gentle, ADAPTING_RATE_SHARE) if is_all_dry else ADAPTING_RATE_SHARE
    kept_calibration = _calibration_to_keep(description, held) if adapting else None
    checked = held[:: len(held) // MOST_CHECKED_CELLS + 1]

    def held_out_loss() -> float:
        counts = histograms(Predictor(trainer.averaged, classes, CHECK_SAMPLES), map(held_patch, checked)).sum(0)
        return log_loss(counts, kept_calibration or platt_scaling(counts))

    mix = settings.loss or ("entropy" if is_all_dry else "both")
    loss: LossFunction = Loss(classes, mix, smooth=network.architecture.name == "compact")
    if kept_calibration:
        loss = at_threshold(loss, kept_calibration)
    batches = Rehearsal.of(crops, training, start) if start and is_all_dry else crops
    history = train_to_best(trainer, batches, loss, held_out_loss, steps, settings, checkpoint)
    summary: dict[str, object] = {"steps": trainer.steps, "history": history}
    held_patches: Patches = partial(map, held_patch, held)
    if start is None:
        if all(isinstance(cell.chip.labels, VectorLabels) for cell in held):
            whole = (own._replace(weight=own.image[description.inputs.valid_channel] > 0) for own in held_patches())
            held_patches = as_in_scene(Predictor(trainer.averaged, classes, CHECK_SAMPLES), held_patches, whole)
        model, scores = calibrated(trainer.averaged, description, held_patches, crops)
        return model, summary | {"held_out": scores}
    if kept_calibration and not is_all_dry:
        draw_back(trainer.averaged, start.network)
    model, counts = _calibrate(trainer.averaged, description, held_patches, crops, CALIBRATION_SAMPLES)
    model = _with_inherited_doubt(model, start.description, keep=kept_calibration is not None)
    model, comparison = _better(model, counts, start, held, held_patch)
    return model, summary | comparison


def calibrated(
    network: Network,
    description: Description,
    held: Patches,
    crops: Callable[[np.random.Generator], Batch],
    samples: int = CALIBRATION_SAMPLES,
) -> tuple[Model, dict[str, object]]:
    """The finished model, and its scores on the held-out patches."""
    model, counts = _calibrate(network, description, held, crops, samples)
    calibration = model.description.full.calibration
    if not calibration.pixels:
        warn("The held-out ground lacks the class or the background, so the model is not calibrated.")
    return model, held_out_scores(counts, calibration)


def _crops(
    network: Network, description: Description, cells: Sequence[Cell], patch: Cache, coarsest: float, margin: int
) -> Crops:
    """About half as wide as a typical patch, in steps of 32 pixels. A patch is a cell with a ``margin`` of image."""
    largest = LARGE_CROP_PX if network.trunk.halo > USUAL_CROP_PX else USUAL_CROP_PX
    half_cell = np.median([max(cell.window.shape) for cell in cells]) / 2 + margin
    size = int(np.clip(half_cell // 32 * 32, SMALLEST_CROP_PX, largest))
    count = LARGE_CROPS if size > USUAL_CROP_PX else USUAL_CROPS
    in_patch = [cell.anchors + np.minimum(cell.window[:2], margin) for cell in cells]
    anchors = np.concatenate([np.insert(places, 0, i, axis=1) for i, places in enumerate(in_patch)])
    jitter = size // 4 if margin else size // 2
    return Crops(lambda i: patch(cells[i]), anchors, description.inputs, size, count, jitter, coarsest)


def _calibration_to_keep(start: Description, held: Sequence[Cell]) -> Calibration | None:
    """The starting model's own, if it has one and the held-out ground is too little for a new one."""
    calibration = start.variant(len(held[0].chip.scene.names)).calibration
    is_enough = len(held) >= FEWEST_CELLS_TO_RECALIBRATE and 0 < np.mean([cell.share for cell in held]) < 1
    return calibration if calibration.pixels and not is_enough else None


def _with_inherited_doubt(model: Model, start: Description, *, keep: bool) -> Model:
    """With the starting model's calibrations, or unless they are to be kept, with its own made no narrower."""
    variants = {}
    for name in ("full", "reduced"):
        own: Variant | None = getattr(model.description, name)
        old: Variant = getattr(start, name) or start.full
        if own:
            calibration = old.calibration if keep else no_narrower(own.calibration, old.calibration)
            variants[name] = Variant(calibration=calibration, familiar=own.familiar if old.familiar else None)
    return Model(model.description.model_copy(update=variants), model.network)


def _calibrate(
    network: Network,
    description: Description,
    held: Patches,
    crops: Callable[[np.random.Generator], Batch],
    samples: int,
) -> tuple[Model, np.ndarray]:
    """The model, calibrated with and without its optional bands, and its held-out histogram with them."""
    inputs = description.inputs
    predictor = Predictor(network, len(description.classes), samples)
    rng = np.random.default_rng(0)
    images = np.concatenate([crops(rng).image.numpy() for _ in range(FAMILIARITY_BATCHES)])
    images = images[images[:, -1].any((1, 2))]  # the crops that kept their optional bands

    def variant(by_patch: np.ndarray) -> Variant:
        return Variant(calibration=calibrate(by_patch), familiar=familiarity.fit(familiarity.describe(images, inputs)))

    by_patch = histograms(predictor, held())
    variants = {"full": variant(by_patch)}
    if inputs.optional:
        images[:, inputs.optional_channels] = 0
        variants["reduced"] = variant(histograms(predictor, held(), inputs.optional_channels))
    return Model(description.model_copy(update=variants), network.cpu()), by_patch.sum(0)


def _better(
    trained: Model, counts: np.ndarray, start: Model, held: Sequence[Cell], patch: Cache
) -> tuple[Model, dict[str, object]]:
    """The trained model if it beats the starting one on the held-out cells; and the scores of both."""
    calibration = trained.description.variant(len(held[0].chip.scene.names)).calibration
    old_calibration = start.description.variant(len(held[0].chip.scene.names)).calibration
    predictor = Predictor(start.network, len(start.description.classes), CALIBRATION_SAMPLES)
    old_counts = histograms(predictor, map(patch, held)).sum(0)
    rests_on_few = len(held) < FEWEST_CELLS_TO_RECALIBRATE and counts[1].any()  # dry ground has no IoU to weigh
    changed = change(trained, start, held) if rests_on_few else 0
    kept = not beats(counts, calibration, old_counts, old_calibration, changed)
    starting_model = {"iou": iou(old_counts, old_calibration), "kept": kept}
    if not kept:
        return trained, {"held_out": held_out_scores(counts, calibration), "starting_model": starting_model}
    warn(
        "Training did not beat the starting model on the held-out ground, so that model is saved unchanged. "
        "Label more places, with both the class and its background, or allow more steps."
    )
    return start, {"held_out": held_out_scores(old_counts, old_calibration), "starting_model": starting_model}
