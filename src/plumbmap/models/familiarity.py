"""How much a scene looks like the training data, judged by the brightness and roughness of small squares."""

from __future__ import annotations

import numpy as np

from plumbmap.models.channels import Inputs
from plumbmap.models.model import Familiar

SIDE = 32
USUAL = 0.98
"""The share of training squares that count as familiar."""


def describe(images: np.ndarray, inputs: Inputs) -> np.ndarray:
    """Mean and log roughness of each channel, for every wholly valid square of ``(image, channel, row, col)``."""
    count, channels, rows, cols = images.shape
    squares = images[..., : rows - rows % SIDE, : cols - cols % SIDE]
    squares = squares.reshape(count, channels, rows // SIDE, SIDE, cols // SIDE, SIDE).transpose(0, 2, 4, 1, 3, 5)
    squares = squares.reshape(-1, channels, SIDE, SIDE)
    squares = squares[squares[:, inputs.valid_channel].min((1, 2), initial=1) > 0.99, : len(inputs.scaling)]
    roughness = sum(np.abs(np.diff(squares, axis=axis)).mean((2, 3)) for axis in (2, 3)) / 2
    return np.concatenate([squares.mean((2, 3)), np.log(roughness + 0.05)], axis=1)


def fit(descriptors: np.ndarray) -> Familiar | None:
    if len(descriptors) < 100:
        return None
    precision = np.linalg.inv(np.cov(descriptors.T) + 0.01 * np.eye(descriptors.shape[1]))
    familiar = Familiar(mean=descriptors.mean(0).tolist(), precision=precision.tolist(), limit=0)
    return familiar.model_copy(update={"limit": float(np.quantile(_distance(descriptors, familiar), USUAL))})


def unfamiliar_share(descriptors: np.ndarray, familiar: Familiar | None) -> float:
    if familiar is None or len(descriptors) < 4:
        return 0.0
    return float(np.mean(_distance(descriptors, familiar) > familiar.limit))


def trust(share: float) -> float:
    """The factor on logits: 1 until 40% of a scene is unfamiliar, falling to 0.2 when all of it is."""
    return float(np.interp(share, [0.4, 1.0], [1.0, 0.2]))


def _distance(descriptors: np.ndarray, familiar: Familiar) -> np.ndarray:
    offset = descriptors - np.array(familiar.mean)
    return np.einsum("ij,jk,ik->i", offset, np.array(familiar.precision), offset)
