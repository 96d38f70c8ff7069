"""What the image says about each displacement, and expectation propagation to fold it into the field.

The likelihood is kept whole, not reduced to a mean and variance, so that two parallel candidates do not average to the
ground between them: the neighbours' opinion (the cavity) picks one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal, special

from plumbmap.alignment.displacement import BLIND, Displacement, Sites

PROFILE_STEP_PX = 0.5
RIM_PX = 2.0
SHARPNESS = (1.0, 1.4, 2.0, 2.8, 4.0, 6.0)
HIDDEN_GAIN = 3
RIM_GAIN = 1.5
DAMPING = 0.6


def offsets(reach: float, step: float) -> np.ndarray:
    count = int(np.ceil(reach / step))
    return np.arange(-count, count + 1) * step


def sample(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Bilinear values at (column, row) points, where a pixel's centre is at +0.5; NaN off the image."""
    return ndimage.map_coordinates(image, [xy[..., 1] - 0.5, xy[..., 0] - 0.5], order=1, cval=np.nan)


def across(image: np.ndarray, points: np.ndarray, normals: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The image's mean over each stretch of ``points`` (station, point, 2), moved ``steps`` along its normal."""
    return sample(image, points[:, :, None] + steps[:, None] * normals[:, None, None]).mean(axis=1)


def rim_contrast(logits: np.ndarray, points: np.ndarray, normals: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """How much more the class shows just inside an outline than just outside."""
    p = special.expit(logits)
    return RIM_GAIN * (across(p, points, normals, steps - RIM_PX) - across(p, points, normals, steps + RIM_PX))


def ratios(scores: np.ndarray) -> np.ndarray:
    """From log scores on the last axis, likelihoods whose mean is 1. No data gives 1."""
    seen = np.isfinite(scores)
    q = np.exp(np.where(seen, scores - np.where(seen, scores, -1e30).max(-1, keepdims=True), -np.inf))
    q *= seen.sum(-1, keepdims=True) / np.maximum(q.sum(-1, keepdims=True), 1e-30)
    return np.where(seen, np.maximum(q, 1e-6), 1).astype(np.float32)


class Reading(NamedTuple):
    """How to take the networks' profiles: how sharp their peaks really are, and how often they miss the feature."""

    sharpness: float = 1.0
    hidden: float = 0.3

    def likelihood(self, profiles: np.ndarray) -> np.ndarray:
        """Ratios against 'nothing to see here'."""
        q = profiles ** np.float32(self.sharpness)
        return self.hidden + (1 - self.hidden) * q / q.mean(-1, keepdims=True)

    @classmethod
    def fit(cls, profiles: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Reading:
        """The reading under which profiles are best predicted by where the other stations put the line.

        Neighbours share their mistakes, so that test flatters; hence the added share of hidden stations.
        """
        some = slice(None, None, len(profiles) // 3000 + 1)
        bell = _bell(mean[some], variance[some], profiles.shape[1], PROFILE_STEP_PX)[0]
        bell /= bell.sum(1, keepdims=True)
        fits: dict[tuple[float, float], float] = {}
        for sharpness in SHARPNESS:
            agreement = (cls(sharpness, 0).likelihood(profiles[some]) * bell).sum(1)
            fits |= {(sharpness, h): np.log(h + (1 - h) * agreement).sum() for h in np.arange(0.02, 0.6, 0.02).tolist()}
        sharpness, hidden = max(fits, key=fits.__getitem__)
        return cls(sharpness, min(HIDDEN_GAIN * hidden, 0.6))


def translations(image: np.ndarray, points: np.ndarray, weights: np.ndarray, reach: int) -> np.ndarray:
    """The weighted sum of the image at ``points`` under each whole-pixel translation, as (row, col)."""
    corner = np.floor(points.min(0) - 0.5).astype(int)
    local = points - 0.5 - corner
    cell, fraction = np.floor(local).astype(int), local % 1
    stencil = np.zeros(cell.max(0)[::-1] + 2, np.float32)
    for right, down in np.ndindex(2, 2):
        share = np.abs(1 - right - fraction[:, 0]) * np.abs(1 - down - fraction[:, 1])
        np.add.at(stencil, (cell[:, 1] + down, cell[:, 0] + right), share * weights)
    rows, cols = (np.arange(n + 2 * reach) + at - reach for n, at in zip(stencil.shape, corner[::-1]))
    part = image.take(rows, 0, mode="clip").take(cols, 1, mode="clip")
    seen = np.isfinite(part)
    part = np.where(seen, part - (part[seen].mean() if seen.any() else 0), 0)
    return signal.fftconvolve(part, stencil[::-1, ::-1], "valid")


@dataclass(frozen=True, eq=False)
class Evidence:
    """Likelihoods for the field's stations: first one profile each, then two (x and y) for each rigid group."""

    profiles: np.ndarray
    """(station, offset along the normal), PROFILE_STEP_PX apart."""
    surfaces: np.ndarray
    """(group, y, x), one pixel apart."""

    def sites(self, mean: np.ndarray, variance: np.ndarray) -> Sites:
        """The Gaussians that, times the cavities, have the moments of the likelihoods times the cavities."""
        count = len(self.profiles)
        parts = [
            _matched(self.profiles[chunk], mean[chunk], variance[chunk], PROFILE_STEP_PX)
            for chunk in np.array_split(np.arange(count), count // 20_000 + 1)
        ]
        mean, variance = mean[count:], variance[count:]
        bell = _bell(mean, variance, self.surfaces.shape[1], 1.0)[0].astype(np.float32)
        along_x = np.einsum("gyx,gy->gx", self.surfaces, bell[1::2])
        along_y = np.einsum("gyx,gx->gy", self.surfaces, bell[::2])
        parts.append(_matched(np.stack([along_x, along_y], 1).reshape(bell.shape), mean, variance, 1.0))
        return Sites(*map(np.concatenate, zip(*parts)))


def _bell(mean: np.ndarray, variance: np.ndarray, count: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    steps = (np.arange(count) - count // 2) * step
    # A bell narrower than the step would fall between samples.
    exponent = (steps - np.clip(mean, steps[0], steps[-1])[:, None]) ** 2 / np.maximum(variance, 0.6 * step**2)[:, None]
    return np.exp(-np.minimum(exponent, 120) / 2), steps


def _matched(likelihood: np.ndarray, mean: np.ndarray, variance: np.ndarray, step: float) -> Sites:
    bell, steps = _bell(mean, variance, likelihood.shape[1], step)
    # The cavity's moments come from the same samples, so that a flat likelihood gives exactly nothing.
    (m0, v0), (m1, v1) = (_moments(weights, steps) for weights in (bell, bell * likelihood))
    pull = (m1 - m0) / v0
    # A station that disagrees with its neighbours would get a negative precision. It keeps its pull, weakly held.
    precision = np.maximum(np.maximum(1 / v1 - 1 / v0, np.abs(pull) / (2 + 2 * np.sqrt(v0))), BLIND)
    return Sites(m1 + pull / precision, precision)


def _moments(weights: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = weights.sum(1)
    mean = weights @ steps / total
    return mean, np.maximum(weights @ steps**2 / total - mean**2, 0.02)


def propagate(field: Displacement, evidence: Evidence, anchors: np.ndarray, sweeps: int) -> Displacement:
    """Damped parallel expectation propagation. Stations that are ``anchors`` see no displacement, firmly."""
    for _ in range(sweeps):
        old, new = field.sites, evidence.sites(*field.cavity)
        precision = (1 - DAMPING) * old.precision + DAMPING * new.precision
        value = ((1 - DAMPING) * old.precision * old.value + DAMPING * new.precision * new.value) / precision
        field = field.condition(Sites(np.where(anchors, 0, value), np.where(anchors, 4.0, precision)))
    return field
