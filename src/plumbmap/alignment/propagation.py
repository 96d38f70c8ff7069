"""Expectation propagation, which folds the image's likelihoods into the field.

The source is T. Minka, "Expectation propagation for approximate Bayesian inference" (UAI 2001); the form for Gaussian
processes is in section 3.6 of Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006).

A likelihood is kept whole, not reduced to a mean and variance, so that two parallel candidates do not average to the
ground between them: the neighbours' opinion, the cavity, picks one.
"""

from dataclasses import dataclass

import numpy as np

from plumbmap.alignment.displacement import BLIND, Displacement, Sites
from plumbmap.alignment.likelihood import PROFILE_STEP_PX, bell, centred
from plumbmap.alignment.solving import each

DAMPING = 0.6
"""The share of a site's update that is taken. All sites change at once, and full steps would oscillate."""
ANCHOR_PRECISION = 4.0
"""Per square pixel: a label that is known to be right is good to half a pixel."""
LEAST_VARIANCE = 0.02
"""Square pixels: that of a likelihood whose whole weight is in one step of a profile."""
STATIONS_AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """For the field's stations: first one profile each, then two stations (x and y) for each rigid group."""

    profiles: np.ndarray
    """(station, offset along the normal), PROFILE_STEP_PX apart."""
    surfaces: np.ndarray
    """(group, y, x), one pixel apart."""

    def sites(self, mean: np.ndarray, variance: np.ndarray) -> Sites:
        """The site of each station, given its cavity."""
        count = len(self.profiles)
        chunks = np.array_split(np.arange(count), count // STATIONS_AT_ONCE + 1)
        parts = list(each(lambda own: matched(self.profiles[own], mean[own], variance[own], PROFILE_STEP_PX), chunks))
        marginals = self._marginals(mean[count:], variance[count:])
        parts.append(matched(marginals, mean[count:], variance[count:], 1.0))
        return Sites(*map(np.concatenate, zip(*parts)))

    def agreement(self, mean: np.ndarray, variance: np.ndarray) -> float:
        """The sum over stations of log ∫ cavity · likelihood. It is 0 where the image says nothing."""
        count = len(self.profiles)
        parts = (
            (self.profiles, bell(mean[:count], variance[:count], self.profiles.shape[1], PROFILE_STEP_PX)),
            (
                self._marginals(mean[count:], variance[count:]),
                bell(mean[count:], variance[count:], self.surfaces.shape[1], 1.0),
            ),
        )
        return float(sum(np.log((values * cavity).sum(1) / cavity.sum(1)).sum() for values, cavity in parts))

    def _marginals(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Each surface along x, summed over the cavity of y; and the other way round."""
        cavity = bell(mean, variance, self.surfaces.shape[1], 1.0).astype(np.float32)
        cavity /= cavity.sum(1, keepdims=True)
        along_x = (cavity[1::2, None] @ self.surfaces)[:, 0]
        along_y = (self.surfaces @ cavity[::2, :, None])[..., 0]
        return np.stack([along_x, along_y], 1).reshape(cavity.shape)


def matched(likelihood: np.ndarray, mean: np.ndarray, variance: np.ndarray, step: float) -> Sites:
    """The Gaussian that, times the cavity N(m0, v0), has the moments (m1, v1) of the likelihood times the cavity:

        precision = 1 / v1 - 1 / v0,        value = m1 + (m1 - m0) / v0 / precision.

    A station that disagrees with its neighbours would get a negative precision. It keeps its pull (m1 - m0) / v0, with
    a precision that puts its value no further than 2 pixels and two of the cavity's sigmas beyond m1.
    """
    steps = centred(likelihood.shape[1], step)
    cavity = bell(mean, variance, len(steps), step)
    # The cavity's moments come from the same samples, so that a flat likelihood gives exactly nothing.
    m0, v0 = moments(cavity, steps)
    m1, v1 = moments(cavity * likelihood, steps)
    pull = (m1 - m0) / v0
    weakest = np.abs(pull) / (2 + 2 * np.sqrt(v0))
    precision = np.maximum(np.maximum(1 / v1 - 1 / v0, weakest), BLIND)
    return Sites(m1 + pull / precision, precision)


def moments(weights: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of ``steps`` under each row of weights."""
    total = weights.sum(1)
    mean = weights @ steps / total
    return mean, np.maximum(weights @ steps**2 / total - mean**2, LEAST_VARIANCE)


def propagate(field: Displacement, likelihoods: Likelihoods, anchors: np.ndarray, sweeps: int) -> Displacement:
    """Damped parallel sweeps. Stations that are ``anchors`` see no displacement, firmly."""
    for _ in range(sweeps):
        old = field.sites
        new = likelihoods.sites(*field.cavity)
        precision = (1 - DAMPING) * old.precision + DAMPING * new.precision
        value = ((1 - DAMPING) * old.precision * old.value + DAMPING * new.precision * new.value) / precision
        field = field.condition(Sites(np.where(anchors, 0, value), np.where(anchors, ANCHOR_PRECISION, precision)))
    return field
