"""Reading the networks' outputs along the normals of many stations, and under every translation of many footprints."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from torch.nn import functional as F

from plumbmap.alignment.groups import bounds_by

SIDE_STEP_PX = 16
"""Transforms have sides that are multiples of this, so that footprints of like size can be done together."""
PIXELS_AT_ONCE = 2**17


def across(image: np.ndarray, points: np.ndarray, normals: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The image's mean over each stretch of ``points`` (station, point, 2), moved ``steps`` along its normal.

    Values are bilinear, and NaN off the image. Torch reads them several times as fast as SciPy does.
    """
    rimmed = F.pad(torch.tensor(image, dtype=torch.float32), (1, 1, 1, 1), value=np.nan)
    half = np.array(rimmed.shape[::-1]) / 2
    # All x and then all y, since pairs of them are slow to write.
    starts = np.moveaxis((points + 1) / half - 1, -1, 0).astype(np.float32)
    moves = (normals / half).T.astype(np.float32)[..., None] * steps.astype(np.float32)
    grid = torch.from_numpy(np.add(starts[..., None], moves[:, :, None], order="C")).flatten(1, 2).permute(1, 2, 0)
    values = F.grid_sample(rimmed[None, None], grid[None], padding_mode="border", align_corners=False)
    return values.view(len(points), -1, len(steps)).mean(1).numpy()


def translations(
    images: np.ndarray, points: np.ndarray, weights: np.ndarray, owner: np.ndarray, reach: int
) -> np.ndarray:
    """For each owner, the weighted sum of the images at its points under each whole-pixel translation (row, col).

    ``weights`` is (image, point), and owners count from 0. Missing pixels count as the image's mean nearby.
    """
    cells = np.floor(points - 0.5).astype(int)
    low, high = bounds_by(cells, owner, owner.max() + 1)
    corner = low.astype(int) - reach
    sides = -(-((high - low).max(1).astype(int) + 2 + 2 * reach) // SIDE_STEP_PX) * SIDE_STEP_PX
    margin = max(-corner.min(), (corner + sides[:, None] - images.shape[:0:-1]).max(), 0)
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin)), mode="edge")
    scores = np.empty((len(corner), 2 * reach + 1, 2 * reach + 1), np.float32)
    for side in np.unique(sides):
        alike = np.flatnonzero(sides == side)
        squares = sliding_window_view(padded, (side, side), axis=(1, 2))
        for chosen in np.array_split(alike, min(len(alike) * side**2 // PIXELS_AT_ONCE + 1, len(alike))):
            own = np.isin(owner, chosen)
            local = points[own] - 0.5 - low[owner[own]]
            stencils = _stencils(local, weights[:, own], np.searchsorted(chosen, owner[own]), side - 2 * reach)
            seen = _centred(squares[:, corner[chosen, 1] + margin, corner[chosen, 0] + margin])
            scores[chosen] = _correlated(seen, stencils, 2 * reach + 1)
    return scores


def _correlated(squares: np.ndarray, stencils: np.ndarray, count: int) -> np.ndarray:
    """For ``count`` translations along each axis, summed over the images.

    The transforms take one axis at a time, so that none is made of rows that are only padding, or are not wanted.
    """
    side = squares.shape[-1]
    spectrum = fft.rfft2(squares)
    spectrum *= fft.fft(fft.rfft(stencils, side), side, axis=-2).conj()
    rows = fft.ifft(spectrum.sum(0), axis=-2)[:, :count]
    return fft.irfft(rows, side)[..., :count]


def _stencils(points: np.ndarray, weights: np.ndarray, owner: np.ndarray, side: int) -> np.ndarray:
    """(image, owner, row, col): each point's weight, shared among the four pixels around it."""
    stencils = np.zeros((len(weights), owner.max() + 1, side, side), np.float32)
    col, row = np.floor(points).astype(int).T
    fraction = points % 1
    for right, down in np.ndindex(2, 2):
        share = np.abs(1 - right - fraction[:, 0]) * np.abs(1 - down - fraction[:, 1])
        for stencil, own in zip(stencils, weights):
            index = np.ravel_multi_index((owner, row + down, col + right), stencil.shape)
            np.add.at(stencil.ravel(), index, (share * own).astype(np.float32))
    return stencils


def _centred(squares: np.ndarray) -> np.ndarray:
    """Each square less its mean, and 0 where it has no value."""
    means = squares.mean((-2, -1), keepdims=True)
    if not np.isnan(means).any():
        return np.subtract(squares, means, out=squares)
    missing = np.isnan(squares)
    squares[missing] = 0
    present = squares[0, 0].size - missing.sum((-2, -1), keepdims=True, dtype=np.float32)
    squares -= squares.sum((-2, -1), keepdims=True) / np.maximum(present, 1)
    squares[missing] = 0
    return squares
