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
    # Torch is quick along one axis, and takes twice as long as this for two.
    rows = torch.from_numpy(np.ascontiguousarray(blocks, np.float32)).reshape(1, -1, blocks.shape[-1])
    wide = F.interpolate(rows, scale_factor=float(size), mode="linear").numpy().reshape(*blocks.shape[:-1], -1)
    steps = np.diff(wide, axis=-2, prepend=wide[..., :1, :], append=wide[..., -1:, :])
    pixels = np.empty((*wide.shape[:-2], size * wide.shape[-2], wide.shape[-1]), np.float32)
    for row in range(size):
        from_middle = (row + 0.5) / size - 0.5
        step = steps[..., :-1, :] if from_middle < 0 else steps[..., 1:, :]
        np.add(wide, from_middle * step, out=pixels[..., row::size, :])
    return pixels[..., : shape[-2], : shape[-1]]
