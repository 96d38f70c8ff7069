"""Training that begins from a model, and must not end with a worse one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
import torch
from scipy import special

from plumbmap.geometry.area import Area
from plumbmap.models.calibration import any_class, calibrated_logit
from plumbmap.models.model import Calibration, Description, Model
from plumbmap.networks.network import Network
from plumbmap.networks.sampling import Predictor
from plumbmap.training.crops import Batch, Patch
from plumbmap.training.dataset import Cell
from plumbmap.training.held_out import iou, log_loss
from plumbmap.training.labels import Labels, VectorLabels
from plumbmap.training.losses import LossFunction

LEAST_IOU_GAIN = 0.01
"""A smaller gain on held-out ground is not worth the risk to ground that nobody labelled."""
GAIN_PER_CHANGE = 0.1
"""Nor is one under this share of the `change` to the whole map: the held-out ground has then tested little of it."""
TILE_PX = 256
MOST_TILES = 64


def confined(labels: Labels) -> Labels:
    """Vector labels that teach nothing outside their complete area, if they have one.

    Outlines often stop where their author stopped looking, and the water beyond must not be taught as background.
    """
    if not isinstance(labels, VectorLabels) or not len(labels.complete.shapes):
        return labels
    ground = shapely.union_all(labels.complete.shapes)

    def clipped(area: Area) -> Area:
        parts = shapely.get_parts(shapely.intersection(area.shapes, ground))
        return Area(parts[shapely.area(parts) > 0])

    return replace(labels, classes={name: clipped(area) for name, area in labels.classes.items()}, near=labels.complete)


def in_context(cell: Cell, description: Description, halo: int) -> Patch:
    """A cell with the image around it, as prediction sees it. Only the cell's own labels count.

    A network that has learnt to rely on the blank rim of small crops does well on a cell alone, and badly on a scene.
    """
    outer = cell.window.grown(halo).overlap(cell.chip.scene.grid.window)
    patch = replace(cell, window=outer).patch(description.inputs, description.classes)
    inside = np.zeros(outer.shape, bool)
    cell.window.cut(inside, outer)[:] = True
    return patch._replace(weight=patch.weight & inside)


def scene_sample(cells: Sequence[Cell], description: Description) -> list[Patch]:
    """Tiles from all over the cells' scenes, labelled or not."""
    chips = {cell.chip: cell for cell in cells}
    tiles = [replace(cell, window=tile) for chip, cell in chips.items() for tile in chip.scene.grid.tiles(TILE_PX)]
    sample = np.random.default_rng(0).permutation(len(tiles))[:MOST_TILES]
    return [tiles[i].patch(description.inputs, description.classes) for i in sample]


def change(trained: Model, start: Model, cells: Sequence[Cell]) -> float:
    """1 - IoU of the two models' best estimates, on a sample of the cells' scenes."""
    patches = scene_sample(cells, start.description)

    def best_estimate(model: Model) -> np.ndarray:
        calibration = model.description.variant(len(cells[0].chip.scene.names)).calibration
        predictor = Predictor(model.network, len(model.description.classes), samples=2)
        logits = torch.cat([any_class(predictor.logits(Batch.of(patch).image)[0]).flatten() for patch in patches])
        return calibrated_logit(logits, calibration).cpu().numpy() >= special.logit(calibration.best)

    has_data = np.concatenate([patch.image[start.description.inputs.valid_channel].ravel() > 0 for patch in patches])
    new, old = (best_estimate(model)[has_data] for model in (trained, start))
    return float(np.sum(new != old) / max(np.sum(new | old), 1))


def beats(
    counts: np.ndarray, calibration: Calibration, old_counts: np.ndarray, old_calibration: Calibration, changed: float
) -> bool:
    """Whether a trained model does better than the starting one, from their histograms of the held-out ground.

    Both its probabilities and its best estimate must be better, and the more so the more of the map has ``changed``.
    Ground that is all background has no IoU.
    """
    if not calibration.pixels:
        return False
    better = log_loss(counts, calibration) < log_loss(old_counts, old_calibration)
    gain = iou(counts, calibration) - iou(old_counts, old_calibration)
    return better and (gain >= max(LEAST_IOU_GAIN, GAIN_PER_CHANGE * changed) or not counts[1].any())


def no_narrower(own: Calibration, old: Calibration) -> Calibration:
    """``own``, with extents and an area interval at least as wide as the starting model's.

    A few blocks of one scene cannot show that a model needs less room for doubt than whole floods or places did.
    """
    errors = [error for error in (own.area_error, old.area_error) if error is not None]
    widened = {
        "sure": max(own.sure, old.sure),
        "possible": tuple(map(min, own.possible, old.possible)),
        "area_error": max(errors, default=None),
    }
    return own.model_copy(update=widened) if old.pixels else own


def draw_back(trained: Network, start: Network) -> None:
    """Move the weights half way back to the start.

    That keeps most of what a few labels teach, and little of what they wrongly suggest about ground unlike their own.
    """
    with torch.no_grad():
        for weight, old in zip(trained.parameters(), start.parameters()):
            weight.lerp_(old.to(weight.device), 0.5)


def at_threshold(loss: LossFunction, calibration: Calibration) -> LossFunction:
    """The loss with even odds at the best estimate's threshold, for a model that keeps its calibration."""
    best = float(special.logit(calibration.best))
    return lambda logits, batch: loss(calibrated_logit(logits, calibration) - best, batch)
