"""Some held-out ground as a model maps it, for the report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plumbmap.codes import EXCLUDED, SURE
from plumbmap.grid import Window
from plumbmap.models.calibration import any_class, calibrated_logit, extent_codes
from plumbmap.models.model import Model
from plumbmap.networks.sampling import Predictor
from plumbmap.scenes.scene import Scene
from plumbmap.settings import PredictSettings
from plumbmap.training.crops import Batch
from plumbmap.training.dataset import Cell

MOST_EXAMPLES = 4
SAMPLES = 4


class Example(NamedTuple):
    """The labels and the prediction of one cell, both as extent codes."""

    scene: Scene
    window: Window
    labels: np.ndarray
    extent: np.ndarray


def held_out_examples(model: Model, held: Sequence[Cell]) -> list[Example]:
    """Spread from the cell with most of the class to that with least."""
    description = model.description
    calibration = description.full.calibration
    predictor = Predictor(model.network, len(description.classes), SAMPLES)
    richest_first = sorted(held, key=lambda cell: -cell.share)
    examples = []
    for cell in richest_first[:: len(held) // MOST_EXAMPLES + 1]:
        patch = cell.patch(description.inputs, description.classes)
        logits = predictor.logits(Batch.of(patch).image)[0]
        logit = calibrated_logit(any_class(logits), calibration)
        extent = extent_codes(logit, calibration, PredictSettings().certainty)[0].numpy()
        labels = np.where(patch.weight, SURE * patch.target.max(0), EXCLUDED)
        examples.append(Example(cell.chip.scene, cell.window, labels, extent))
    return examples
