"""RuaDL, as in Algorithm 1 of He et al. (2022)."""

from functools import cached_property

import numpy as np

from plumbmap.alignment.estimate import Estimate
from plumbmap.alignment.likelihood import offsets
from plumbmap.refinement.methods.papers.along_normals import AlongNormals
from plumbmap.refinement.predictions import Predictions


def gain_update(
    mean: np.ndarray, covariance: np.ndarray, seen: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 8 in gain form, which needs no inverse of the prior: that is singular at ordinary length scales."""
    gain = np.linalg.solve(covariance + np.diag(variance), covariance).T
    return mean + gain @ (seen - mean), covariance - gain @ covariance


def moment_likelihood(p: np.ndarray, steps: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of the positive candidates on each normal (Fig. 4b); a vast variance where there are none."""
    positive = p > threshold
    count = np.maximum(positive.sum(1), 1)
    mean = positive @ steps / count
    variance = positive @ steps**2 / count - mean**2 + (steps[1] - steps[0]) ** 2
    return mean, np.where(positive.any(1), variance, 1e8)


class RuaDL(AlongNormals):
    @cached_property
    def prior_sigma(self) -> float:
        return self.pixels(self.settings.prior_sigma, self.layout.max_shift / 4)

    @cached_property
    def blocks(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Stations, mean and covariance of each block of k stations. Each posterior becomes the next prior."""
        stations, length = self.layout.stations, self.pixels(self.settings.length_scale, 50.0)
        blocks = []
        for line in np.split(np.arange(len(stations)), np.flatnonzero(np.diff(stations.path)) + 1):
            for own in np.split(line, range(self.settings.block, len(line), self.settings.block)):
                gap = stations.arc[own, None] - stations.arc[own]
                blocks.append((own, np.zeros(len(own)), self.prior_sigma**2 * np.exp(-(gap**2) / (2 * length**2))))
        return blocks

    def start(self) -> Estimate:
        return Estimate.unmoved(self.layout, self.prior_sigma)

    def update(self, estimate: Estimate, predictions: Predictions) -> Estimate:
        layout = self.layout
        steps = offsets(layout.max_shift, self.pixels(self.settings.candidate_step, 1.0))
        points = layout.stations.positions(layout.paths.xy)[:, None] + steps[:, None] * self.normals[:, None]
        p = np.nan_to_num(self.probabilities(predictions, points))
        # Soft targets peak below 0.5 once sigma exceeds 1.48 half-widths, so 'positive' is relative to typical peaks.
        seen, variance = moment_likelihood(p, steps, min(0.5, 0.75 * float(np.median(p.max(1)[layout.visible]))))
        offset, sigma = np.zeros(len(p)), np.zeros(len(p))
        for own, mean, covariance in self.blocks:
            mean[:], covariance[:] = gain_update(mean, covariance, seen[own], variance[own])
            offset[own], sigma[own] = mean, np.sqrt(np.maximum(np.diag(covariance), 0))
        return self.moved(np.clip(offset, -layout.max_shift, layout.max_shift), sigma, p.max(1))
