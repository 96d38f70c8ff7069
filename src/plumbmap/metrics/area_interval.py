"""An interval for the total area of a class, from calibrated probabilities.

Errors of neighbouring pixels go together: a misread field is misread whole. Treating pixels as independent would give
an interval thousands of times too narrow, so the whole area shares one error in logit, whose size is found on held-out
ground. To first order such an error moves the expected area in proportion to the sum of p(1 - p).
"""

import math

import numpy as np

LEVEL = 0.9
LARGEST_ERROR = 100.0
"""In logits: the most that a model file holds."""


def _moments(area: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The expected area, and its change for a shift of one in every logit."""
    return area @ probability, area @ (probability * (1 - probability))


def interval(area: np.ndarray, probability: np.ndarray, error: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Expected area and its bounds, given the area (last axis) that has each probability."""
    expected, sensitivity = _moments(area, probability)
    low = np.maximum(expected - error * sensitivity, 0)
    high = np.minimum(expected + error * sensitivity, area.sum(-1))
    return expected, low, high


def fit_error(area: np.ndarray, probability: np.ndarray, truth: np.ndarray, extents: np.ndarray) -> float | None:
    """The split-conformal error for LEVEL, from one row a held-out chip. None if there are too few chips.

    ``extents`` are the areas of the minimum, best and maximum extent. The range that is published holds the second
    and is cut to the other two, and it is that range which must cover.
    """
    expected, sensitivity = _moments(area, probability)
    least, best, most = extents
    beyond_expected = np.sign(truth - best) * (truth - expected)
    needed = np.maximum(beyond_expected, 0) / np.maximum(sensitivity, 1e-9)
    needed[(truth < least) | (truth > most)] = LARGEST_ERROR
    rank = math.ceil(LEVEL * (len(needed) + 1))
    return min(float(np.sort(needed)[rank - 1]), LARGEST_ERROR) if rank <= len(needed) else None
