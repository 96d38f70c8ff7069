"""The training schedule of He et al. (section 4)."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch

from plumbmap.training.crops import Batch, Crops, Patch
from plumbmap.training.losses import LossFunction
from plumbmap.training.trainer import Trainer

WINDOWS = 2792
"""In an epoch."""
EPOCHS = 50
FIRST_RATE = 1e-2
LAST_RATE = 1e-5
HALVE_AFTER = 5
STOP_AFTER = 20


def paper_schedule(trainer: Trainer, crops: Crops, loss: LossFunction, held: Sequence[Patch]) -> float:
    """Halve the rate after five epochs without a better validation loss, stop after twenty, and keep the best."""
    rate = FIRST_RATE
    best = math.inf
    waited = 0
    weights = trainer.averaged.state_dict()
    for _ in range(EPOCHS):
        trainer.run(crops, loss, [rate / trainer.peak_rate] * math.ceil(WINDOWS / crops.count))
        with torch.inference_mode():
            batches = (Batch.of(patch).to(trainer.device) for patch in held)
            score = float(np.mean([loss(trainer.averaged(batch.image), batch).item() for batch in batches]))
        waited = 0 if score < best else waited + 1
        if not waited:
            best = score
            weights = copy.deepcopy(trainer.averaged.state_dict())
        elif waited == STOP_AFTER:
            break
        elif waited % HALVE_AFTER == 0:
            rate = max(rate / 2, LAST_RATE)
    trainer.averaged.load_state_dict(weights)
    return best
