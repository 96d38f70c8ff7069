"""Training targets from uncertain outlines (He et al., Eq. 6)."""

import numpy as np
from scipy import ndimage, special

from plumbmap.grid import Window

PIXEL_SIGMA = 0.35
"""A pixel's own extent, which blurs even a certain label."""
SURE_SIGMAS = 5


def within(distance: np.ndarray, half_width: np.ndarray | float, sigma: np.ndarray) -> np.ndarray:
    """Eq. 6: the chance that a point ``distance`` from the expected line lies in the buffered true line."""
    return below((half_width - distance) / sigma) - below((-half_width - distance) / sigma)


def below(sigmas: np.ndarray) -> np.ndarray:
    """The normal distribution function. It is slow, and for most pixels it is plainly 0 or 1."""
    chance = (sigmas > 0).astype(sigmas.dtype)
    unsure = np.abs(sigmas) < SURE_SIGMAS
    chance[unsure] = special.ndtr(sigmas[unsure])
    return chance


def nearest(points: np.ndarray, tangents: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the nearest of ``points`` (about a pixel apart on the lines) and the distance to its line.

    Only points in the window count. If there are none, distances are infinite.
    """
    local = (points - (window.col, window.row)).astype(np.float32)
    inside = np.flatnonzero(((local >= 0) & (local < window.shape[::-1])).all(1))
    if not len(inside):
        return np.zeros(window.shape, int), np.full(window.shape, np.inf, np.float32)
    owner = np.full(window.shape, -1)
    owner[local[inside, 1].astype(int), local[inside, 0].astype(int)] = inside
    index = owner[tuple(ndimage.distance_transform_edt(owner < 0, return_distances=False, return_indices=True))]
    dx = np.arange(0.5, window.width, dtype=np.float32) - local[:, 0][index]
    dy = np.arange(0.5, window.height, dtype=np.float32)[:, None] - local[:, 1][index]
    tx, ty = (column[index] for column in tangents.astype(np.float32).T)
    along = np.clip(dx * tx + dy * ty, -1, 1)
    return index, np.sqrt((dx - along * tx) ** 2 + (dy - along * ty) ** 2)
