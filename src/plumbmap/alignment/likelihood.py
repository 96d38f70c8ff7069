"""What the networks' outputs say about each displacement."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

PROFILE_STEP_PX = 0.5
RIM_PX = 2.0
"""The class is compared this far inside and outside an outline, beyond the blur of its edge."""
RIM_GAIN = 1.5
"""Log odds for a full contrast across an outline, beside those of the outline output itself."""
SHARPNESS = (1.0, 1.4, 2.0, 2.8, 4.0, 6.0)
HIDDEN_SHARES = np.arange(0.02, 0.6, 0.02)
HIDDEN_GAIN = 3
"""Neighbours share their mistakes, so the fitted share of hidden stations is this many times too low."""
MOST_HIDDEN = 0.6
MOST_FITTED = 3000
"""Profiles that suffice to fit two parameters."""
LEAST_EXPONENT = -60
"""Keeps exponentials clear of the subnormal numbers, with which arithmetic is slow."""


def offsets(reach: float, step: float) -> np.ndarray:
    count = int(np.ceil(reach / step))
    return np.arange(-count, count + 1) * step


def sample(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Bilinear values at (column, row) points, where a pixel's centre is at +0.5; NaN off the image."""
    return ndimage.map_coordinates(image, [xy[..., 1] - 0.5, xy[..., 0] - 0.5], order=1, cval=np.nan)


def ratios(scores: np.ndarray) -> np.ndarray:
    """From log scores on the last axis, likelihoods whose mean is 1. No data gives 1."""
    seen = np.isfinite(scores)
    q = np.where(seen, scores, -1e30)
    q -= q.max(-1, keepdims=True)
    np.exp(np.maximum(q, LEAST_EXPONENT, out=q), out=q)
    q *= seen.sum(-1, keepdims=True, dtype=q.dtype) / q.sum(-1, keepdims=True)
    np.maximum(q, 1e-6, out=q)
    q[~seen] = 1
    return q.astype(np.float32, copy=False)


class ProfileModel(NamedTuple):
    """How to take the networks' profiles: how sharp their peaks really are, and how often they miss the feature."""

    sharpness: float = 1.0
    hidden: float = 0.3

    def likelihood(self, profiles: np.ndarray) -> np.ndarray:
        """Ratios against 'nothing to see here': hidden + (1 - hidden) q / mean(q), with q = profile ^ sharpness."""
        q = profiles.copy() if self.sharpness == 1 else profiles ** np.float32(self.sharpness)
        q *= (1 - self.hidden) / q.mean(-1, keepdims=True)
        q += self.hidden
        return q

    @classmethod
    def fit(cls, profiles: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> ProfileModel:
        """The model under which profiles are best predicted by where the other stations put the line."""
        some = slice(None, None, len(profiles) // MOST_FITTED + 1)
        cavity = bell(mean[some], variance[some], profiles.shape[1], PROFILE_STEP_PX)
        cavity /= cavity.sum(1, keepdims=True)
        fits: dict[tuple[float, float], float] = {}
        for sharpness in SHARPNESS:
            agreement = (cls(sharpness, 0).likelihood(profiles[some]) * cavity).sum(1)
            for hidden in HIDDEN_SHARES.tolist():
                fits[sharpness, hidden] = np.log(hidden + (1 - hidden) * agreement).sum()
        sharpness, hidden = max(fits, key=fits.__getitem__)
        return cls(sharpness, min(HIDDEN_GAIN * hidden, MOST_HIDDEN))


def centred(count: int, step: float) -> np.ndarray:
    """The offsets at which a likelihood of ``count`` values is known."""
    return (np.arange(count) - count // 2) * step


def bell(mean: np.ndarray, variance: np.ndarray, count: int, step: float) -> np.ndarray:
    """Gaussians of height 1 at those offsets, one to a row."""
    steps = centred(count, step)
    mean = np.clip(mean, steps[0], steps[-1])
    variance = np.maximum(variance, 0.6 * step**2)  # a narrower bell would fall between samples
    exponent = steps - mean[:, None]
    exponent *= exponent
    exponent *= -0.5 / variance[:, None]
    exponent[exponent < LEAST_EXPONENT] = LEAST_EXPONENT
    return np.exp(exponent, out=exponent)
