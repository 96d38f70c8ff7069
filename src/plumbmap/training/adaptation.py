"""Training that begins from a model, and must not end with a worse one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from plumbmap.geometry.area import Area
from plumbmap.models.model import Calibration, Description
from plumbmap.training.crops import Patch
from plumbmap.training.dataset import Cell
from plumbmap.training.held_out import iou, log_loss
from plumbmap.training.labels import Labels, VectorLabels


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


def beats(counts: np.ndarray, calibration: Calibration, old_counts: np.ndarray, old_calibration: Calibration) -> bool:
    """Whether a trained model does better than the starting one, from their histograms of the held-out ground.

    Its probabilities must be better and its best estimate no worse. Ground of one class alone cannot show that.
    """
    if not calibration.pixels:
        return False
    better = log_loss(counts, calibration) < log_loss(old_counts, old_calibration)
    return better and iou(counts, calibration) >= iou(old_counts, old_calibration)
