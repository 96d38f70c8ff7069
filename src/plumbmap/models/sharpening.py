"""Giving back some of the contrast that a speckle filter has taken from a radar scene.

A filter spreads bright land over narrow water, which is then missed. An unsharp mask darkens that water again.
"""

import numpy as np

from plumbmap.models.channels import smoothed

FAR_PX = 4
ROUGHNESS = (0.29, 0.38)
"""The mean step between neighbours, over that between pixels FAR_PX apart. It is 1 for pure speckle and 0.25 for a
ramp. Sentinel-1 at 10 m has 0.44 to 0.55, and 0.31 after a 5 x 5 filter. Below these limits a scene gets all the
sharpening, and above them none."""
MOST_SHARPENING = 0.7
TENT_PX = 5
HALO_PX = TENT_PX - 1


def sharpening_for(squares: np.ndarray) -> float:
    """The amount for a scene, from ``(square, row, col)`` of one band in decibels."""
    near, far = (_mean_step(squares, apart) for apart in (1, FAR_PX))
    return float(np.interp(near / far, ROUGHNESS, (MOST_SHARPENING, 0))) if far > 0 else 0.0


def _mean_step(squares: np.ndarray, apart: int) -> float:
    down = np.abs(squares[:, apart:] - squares[:, :-apart])
    across = np.abs(squares[:, :, apart:] - squares[:, :, :-apart])
    steps = np.append(down, across)
    return float(np.nansum(steps, dtype=float) / max(np.isfinite(steps).sum(), 1))


def sharpened(decibels: np.ndarray, amount: float) -> np.ndarray:
    """x + amount (x - the mean around x), for each band."""
    return np.stack([band + amount * (band - smoothed(band, TENT_PX)) for band in decibels])
