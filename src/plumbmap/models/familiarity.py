"""How much a scene looks like the training data, judged by the brightness and roughness of small squares."""

import numpy as np

from plumbmap.models.channels import Inputs
from plumbmap.models.model import Familiar

SQUARE_PX = 32
FAMILIAR_SHARE = 0.98
"""The share of training squares that count as familiar."""
ROUGHNESS_FLOOR = 0.05
"""In standard deviations of a channel. It keeps the logarithm of a flat square finite."""
RIDGE = 0.01
"""Added to the variances, so that bands that repeat each other leave the covariance invertible."""
FEWEST_TO_FIT = 100
FEWEST_TO_JUDGE = 4
TRUSTED_UP_TO = 0.4
"""The unfamiliar share of a scene from which its confidence is lowered."""
LEAST_TRUST = 0.2


def describe(images: np.ndarray, inputs: Inputs) -> np.ndarray:
    """Mean and log roughness of each channel, for every wholly valid square of ``(image, channel, row, col)``."""
    squares = _squares(images)
    least_valid = squares[:, inputs.valid_channel].min((1, 2), initial=1)
    squares = squares[least_valid > 0.99, : len(inputs.scaling)]  # resampled crops hold not quite 1
    down = np.abs(np.diff(squares, axis=2)).mean((2, 3))
    across = np.abs(np.diff(squares, axis=3)).mean((2, 3))
    roughness = (down + across) / 2
    return np.concatenate([squares.mean((2, 3)), np.log(roughness + ROUGHNESS_FLOOR)], axis=1)


def fit(descriptors: np.ndarray) -> Familiar | None:
    """A Gaussian of the training squares, and the Mahalanobis distance that holds most. None if they are too few."""
    if len(descriptors) < FEWEST_TO_FIT:
        return None
    covariance = np.cov(descriptors.T) + RIDGE * np.eye(descriptors.shape[1])
    familiar = Familiar(mean=descriptors.mean(0).tolist(), precision=np.linalg.inv(covariance).tolist(), limit=0)
    limit = np.quantile(_squared_distance(descriptors, familiar), FAMILIAR_SHARE)
    return familiar.model_copy(update={"limit": float(limit)})


def unfamiliar_share(descriptors: np.ndarray, familiar: Familiar | None) -> float:
    """The share of squares beyond the training data's limit; 0 where there is too little to tell."""
    if familiar is None or len(descriptors) < FEWEST_TO_JUDGE:
        return 0.0
    return float(np.mean(_squared_distance(descriptors, familiar) > familiar.limit))


def trust(share: float) -> float:
    """The factor on logits: 1 until TRUSTED_UP_TO of a scene is unfamiliar, and LEAST_TRUST when all of it is."""
    return float(np.interp(share, [TRUSTED_UP_TO, 1.0], [1.0, LEAST_TRUST]))


def _squares(images: np.ndarray) -> np.ndarray:
    """``(square, channel, row, col)``, without what is left over at the edges."""
    count, channels, height, width = images.shape
    down = height // SQUARE_PX
    across = width // SQUARE_PX
    whole = images[..., : down * SQUARE_PX, : across * SQUARE_PX]
    squares = whole.reshape(count, channels, down, SQUARE_PX, across, SQUARE_PX)
    return squares.transpose(0, 2, 4, 1, 3, 5).reshape(-1, channels, SQUARE_PX, SQUARE_PX)


def _squared_distance(descriptors: np.ndarray, familiar: Familiar) -> np.ndarray:
    offset = descriptors - np.array(familiar.mean)
    return np.einsum("ij,jk,ik->i", offset, np.array(familiar.precision), offset)
