"""Fitting the kernel's sizes and lengths by marginal likelihood, on a bounded spread of discs."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize

from plumbmap.alignment.discs import disjoint
from plumbmap.alignment.displacement import BLIND, Displacement, with_noise
from plumbmap.alignment.kernel import Hyperprior, Kernel, Pairs
from plumbmap.alignment.solving import each, whitening

FITTED_STATIONS = 2500
"""Enough to fit the kernel's parameters."""
REFIT_STEPS = 6
"""Each refit starts from the last, so it need not converge."""
LOG_STD = np.array([1.5, 0.7, 1.5, 0.5, 1.5, 1.5, 1.5, 0.5, 0.5])
"""Standard deviation of the logarithm of each of the kernel's parameters: sizes are vaguer than lengths."""


class Sample(NamedTuple):
    """The informed stations of one disc."""

    pairs: Pairs
    cosines: np.ndarray
    residual: np.ndarray
    precision: np.ndarray
    shared: float
    """The variance of a shift that all of them share."""

    def cost(self, kernel: Kernel) -> tuple[float, np.ndarray]:
        """(log det A + yᵀ A⁻¹ y) / 2, and its gradient by the logarithms of the kernel's parameters."""
        gram = (kernel.covariance(self.pairs, apparent=True) + self.shared) * self.cosines
        white = whitening(with_noise(gram, self.precision))
        inverse = white.T @ white
        solved = inverse @ self.residual
        value = solved @ self.residual / 2 - np.log(np.diag(white)).sum()
        return value, kernel.gradient(self.pairs, (inverse - np.outer(solved, solved)) * self.cosines) / 2


def refitted(
    field: Displacement, hyperprior: Hyperprior, stations: int = FITTED_STATIONS
) -> tuple[Displacement, float]:
    """The field with the kernel that best explains its sites, and the log marginal likelihood of the samples.

    Where the sites cannot tell, a weak log-normal prior keeps each parameter near the typical one.
    """
    typical, low, high = hyperprior
    samples = _samples(field, stations)

    def cost(log_kernel: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = (log_kernel - np.log(typical)) / LOG_STD**2
        value = gradient @ (log_kernel - np.log(typical)) / 2
        for own_value, own_gradient in each(partial(Sample.cost, kernel=Kernel(*np.exp(log_kernel))), samples):
            value += own_value
            gradient += own_gradient
        return value, gradient

    bounds = list(zip(np.log(low), np.log(high)))
    start = np.log(np.clip(field.design.kernel, low, high))
    best = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": REFIT_STEPS})
    design = replace(field.design, kernel=Kernel(*np.exp(best.x).tolist()))
    return Displacement(design, field.sites), -float(best.fun)


def _samples(field: Displacement, stations: int) -> list[Sample]:
    design = field.design
    sites = field.sites
    # One disc can hold the whole-layer shift itself, which makes the likelihood exact.
    is_whole = len(design.discs) == 1
    residual = sites.value - design.normals @ (design.layer_mean if is_whole else field.layer.mean)
    shared = design.layer_std**2 if is_whole else 0.0
    samples = []
    for own in disjoint(design.discs, sites.precision > 10 * BLIND, stations):
        places = design.places[own]
        cosines = design.normals[own] @ design.normals[own].T
        samples.append(Sample(Pairs.of(places, places), cosines, residual[own], sites.precision[own], shared))
    return samples
