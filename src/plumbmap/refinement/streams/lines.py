"""Small sums along one line."""

import numpy as np
from scipy import ndimage


def arc_of(xy: np.ndarray) -> np.ndarray:
    """The distance along a line to each of its points."""
    return np.append(0, np.cumsum(np.hypot(*np.diff(xy, axis=0).T)))


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian filter along the first axis that leaves both ends, and any straight run, in place."""
    pad = int(4 * sigma + 1)
    last = len(values) - 1
    # Turned about each end in turn, a line repeats after twice its length, moved on by twice its chord.
    turns, place = np.divmod(np.arange(-pad, last + pad + 1), 2 * last)
    once = np.concatenate([values, 2 * values[-1] - values[-2:0:-1]])
    padded = once[place] + np.multiply.outer(2 * turns, values[-1] - values[0])
    return ndimage.gaussian_filter1d(padded, sigma, axis=0)[pad:-pad]


def interpolated(at: np.ndarray, arc: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The points ``at`` these distances along a line whose own points lie at ``arc``."""
    return np.column_stack([np.interp(at, arc, axis) for axis in xy.T])


def running_median(values: np.ndarray, count: int) -> np.ndarray:
    """The median of the odd ``count`` of values around each."""
    half = count // 2
    return ndimage.median_filter(np.pad(values, half, "reflect"), count)[half:-half]
