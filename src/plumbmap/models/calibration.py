"""Applying a model's calibration: from a network's logits to probabilities and extents."""

import numpy as np
from scipy import special
from torch import Tensor

from plumbmap.models.model import Calibration


def calibrated_logit[Logits: (np.ndarray, Tensor)](logit: Logits, calibration: Calibration) -> Logits:
    """Platt scaling: the probability of any class is the sigmoid of ``slope * logit + offset``."""
    return logit * calibration.slope + calibration.offset


def any_class(logits: Tensor) -> Tensor:
    """The logit of any class against the background, ``(1, row, col)``, from one logit for each class."""
    return logits.logsumexp(0, keepdim=True) if len(logits) > 1 else logits


def class_shares(logits: Tensor, calibration: Calibration) -> Tensor:
    """How the probability of any class divides among the classes on axis 0."""
    return calibrated_logit(logits, calibration.model_copy(update={"offset": 0.0})).softmax(0)


def tempered(calibration: Calibration, trust: float) -> Calibration:
    """Draws logits toward the best estimate's threshold b, which keeps that estimate: z' = b + trust * (z - b)."""
    best = float(special.logit(calibration.best))
    offset = best + (calibration.offset - best) * trust
    return calibration.model_copy(update={"slope": calibration.slope * trust, "offset": offset})


def extent_codes(logit: Tensor, calibration: Calibration, certainty: float) -> Tensor:
    """DRY, POSSIBLE, LIKELY or SURE for each calibrated logit: the number of thresholds that it reaches."""
    possible, best, sure = special.logit(calibration.thresholds(certainty)).tolist()
    return (logit >= possible).byte() + (logit >= best) + (logit >= sure)
