"""Terrain as evidence: water does not stand on a hillside, however dark its shadow."""

import math

import numpy as np

from plumbmap.inference.filters import dilated

GENTLE_GRADIENT = math.tan(math.radians(5))
"""Water is followed downhill until the ground is no steeper than this. Few rivers that radar can see are steeper."""
REACH_M = 240
"""And at least this far."""
MISPLACEMENT_M = 15
"""Half a pixel of the global DEMs, by which a bank may lie over its river."""
HEIGHTS_M = (4.0, 16.0)
"""Above drainage. The first is about the error of the global DEMs and is free; from the second the cost is full."""
FULL_COST = 14.0
"""In logits: more than the network ever gives."""
CONTINUED_PX = 4
NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


def step_px(pixel_size: float) -> int:
    """The side of the blocks on which the terrain is judged."""
    return 2 if pixel_size <= MISPLACEMENT_M else 1


def halo(pixel_size: float) -> int:
    """Pixels beyond a window on which its cost depends."""
    return 2 ** _doublings(pixel_size) + _slack_px(pixel_size) + CONTINUED_PX + 2


def terrain_cost(heights: np.ndarray, pixel_size: float) -> np.ndarray:
    """What to take from the logit of water. It is 0 on flats at any altitude, on valley floors, and without heights."""
    free, full = HEIGHTS_M
    above = np.fmin(height_above_drainage(_continued(heights), pixel_size), full)
    for _ in range(_slack_px(pixel_size)):
        above = -dilated(-above)
    return np.maximum(above - free, 0) * (FULL_COST / (full - free)) * np.isfinite(heights)


def _continued(heights: np.ndarray) -> np.ndarray:
    """With slopes carried on past the edge of the data, where a hillside would else end in a false valley floor."""
    if np.isfinite(heights).all():
        return heights
    heights = heights.copy()
    for _ in range(CONTINUED_PX):
        for turned in (heights, heights[::-1], heights.T, heights.T[::-1]):
            np.copyto(turned[2:], 2 * turned[1:-1] - turned[:-2], where=np.isnan(turned[2:]))
    return heights


def height_above_drainage(heights: np.ndarray, pixel_size: float) -> np.ndarray:
    """How far water would fall, by steepest descent, before it came to gentle ground.

    Drainage is found from the slope and not from the catchment, so it needs no ground beyond the halo, and a lake above
    a cliff or behind a dam is its own drainage.
    """
    rows, cols = heights.shape
    padded = np.pad(heights, 1, constant_values=np.nan)
    steepest = np.full(heights.shape, GENTLE_GRADIENT, np.float32)
    step = np.zeros(heights.shape, np.int32)
    for down, across in NEIGHBOURS:
        neighbour = padded[1 + down : 1 + down + rows, 1 + across : 1 + across + cols]
        gradient = (heights - neighbour) / (pixel_size * math.hypot(down, across))
        step += (gradient > steepest) * (down * cols + across - step)  # quicker than assigning through a mask
        np.fmax(steepest, gradient, out=steepest)
    outlet = np.arange(heights.size, dtype=np.int32) + step.ravel()
    for _ in range(_doublings(pixel_size)):
        outlet = outlet.take(outlet)
    return heights - heights.take(outlet).reshape(heights.shape)


def _doublings(pixel_size: float) -> int:
    return max(math.ceil(math.log2(REACH_M / pixel_size)), 0)


def _slack_px(pixel_size: float) -> int:
    return max(int(MISPLACEMENT_M // pixel_size), 1)
