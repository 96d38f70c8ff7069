"""Filters on the last two axes that cost a few passes over an array, where SciPy's cost dozens.

Wide filters run on blocks. Windows lie on the network's lattice, so every tile has the same blocks.
"""

from functools import reduce

import numpy as np
import torch
from torch.nn import functional as F

BLOCK_PX = 4


def blurred(values: np.ndarray) -> np.ndarray:
    """Weights of 1, 2, 1 along each axis."""
    return _over_neighbours(np.add, values) / 16


def dilated(values: np.ndarray) -> np.ndarray:
    """The largest of each 3 x 3 pixels."""
    return _over_neighbours(np.maximum, values)


def _over_neighbours(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Two pixels twice along each axis, which reaches one pixel each way."""
    values = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(1, 1)] * 2, mode="edge")
    for _ in range(2):
        values = combine(values[..., 1:, :], values[..., :-1, :])
        values = combine(values[..., 1:], values[..., :-1])
    return values


def block_means(values: np.ndarray) -> np.ndarray:
    """A block that the far edges cut is filled out with their values."""
    size = BLOCK_PX
    extra = [(0, -length % size) for length in values.shape[-2:]]
    if np.any(extra):
        values = np.pad(values, [(0, 0)] * (values.ndim - 2) + extra, mode="edge")
    rows = reduce(np.add, (values[..., start::size, :] for start in range(size)))
    return reduce(np.add, (rows[..., start::size] for start in range(size))) / size**2


def from_blocks(blocks: np.ndarray, shape: tuple[int, ...], size: int = BLOCK_PX) -> np.ndarray:
    """Bilinear, from `block_means` back to pixels of ``shape``."""
    stack = torch.from_numpy(np.ascontiguousarray(blocks, np.float32)).reshape(1, -1, *blocks.shape[-2:])
    pixels = F.interpolate(stack, scale_factor=float(size), mode="bilinear").numpy()
    return pixels.reshape(*blocks.shape[:-2], *pixels.shape[-2:])[..., : shape[-2], : shape[-1]]
