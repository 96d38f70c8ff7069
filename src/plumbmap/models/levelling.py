"""Taking a processing chain's gain out of a radar scene.

Sigma or gamma nought, the incidence angle and the calibration move a whole scene by a few decibels, which is as much
as separates shallow water from land. Vegetated land is a steady target, so the scene is shifted until its land
is as bright as the training data's. A scene without land, such as open sea, stays as it is.
"""

import numpy as np

BLOCK_PX = 16
LAND_QUANTILES = (0.5, 0.9)
LAND_LEVELS_DB = np.array([[-9.7, -16.4], [-8.2, -14.7]])
"""Those quantiles of the land's blocks, each in VV and VH, in the median chip of Sen1Floods11."""
DARKEST_LAND_DB = (-15.5, -23.0)
"""A darker block may be water. VH decides where there is VH, since wind brightens VV."""
LAND_SHARES = (0.02, 0.1)
"""With less land than the first, none of the gain is taken out; from the second, all of it."""
LARGEST_GAIN_DB = 4.0
"""More than this is the ground, not the chain."""


def gain_of(squares: np.ndarray) -> float:
    """How many decibels too bright a scene is, from ``(VV and perhaps VH, square, row, col)`` in decibels."""
    bands, count, height, width = squares.shape
    down = height // BLOCK_PX
    across = width // BLOCK_PX
    whole = squares[..., : down * BLOCK_PX, : across * BLOCK_PX].reshape(bands, count, down, BLOCK_PX, across, BLOCK_PX)
    pixels = np.isfinite(whole[0]).sum((2, 4))
    seen = pixels > BLOCK_PX**2 / 2
    blocks = np.asarray(np.nansum(whole, (3, 5), np.float32))[:, seen] / pixels[seen]
    is_land = blocks[-1] > DARKEST_LAND_DB[bands - 1]
    if not is_land.any():
        return 0.0
    excesses = np.quantile(blocks[:, is_land], LAND_QUANTILES, axis=1) - LAND_LEVELS_DB[:, :bands]
    # A gain moves both quantiles. Bright slopes, a town or wet fields move one, so only what they share counts.
    gain = np.median([0, *excesses.mean(1)])
    weight = np.interp(is_land.mean(), LAND_SHARES, (0, 1))
    return float(weight * np.clip(gain, -LARGEST_GAIN_DB, LARGEST_GAIN_DB))
