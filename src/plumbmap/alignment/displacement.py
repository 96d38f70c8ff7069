"""The displacement field: a Gaussian process in two dimensions, of which each station sees one component.

A dense solve is cubic in the stations. Here the map is covered by overlapping discs of a fixed number of stations; each
is solved exactly, and their answers are blended with weights that fall smoothly to zero. Time and memory are linear
and there is no seam. The whole-layer shift is one constant shared by all discs.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial import cKDTree

from plumbmap.alignment.discs import RIM, Disc, cover, disjoint
from plumbmap.alignment.kernel import Hyperprior, Kernel, Pairs, Places

BLIND = 1e-6
"""The precision, per square pixel, of a station that sees nothing."""
KEPT_DISCS = 1000
"""Discs whose prior covariance stays in memory between sweeps: 300 MB at most."""
PLACES_AT_ONCE = 2048
REFIT_STEPS = 6
"""Each refit starts from the last, so it need not converge."""
LOG_STD = np.array([1.5, 0.7, 1.5, 0.5, 1.5, 1.5, 1.5, 0.5, 0.5])
"""Standard deviation of the logarithm of each of the kernel's parameters: sizes are vaguer than lengths."""


class Sites(NamedTuple):
    """Gaussian observations of the displacement along each station's normal."""

    value: np.ndarray
    precision: np.ndarray


class LayerShift(NamedTuple):
    """Mean and covariance of the whole-layer shift."""

    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """Where stations stand and look, under a prior. It holds what every conditioning on them shares."""

    places: Places
    normals: np.ndarray
    discs: list[Disc]
    kernel: Kernel
    layer_std: float

    def gram(self, disc: Disc) -> np.ndarray:
        """The prior covariance of what a disc's stations see."""
        places = self.places[disc.members]
        normals = self.normals[disc.members]
        return self.kernel.covariance(Pairs.of(places, places), apparent=True) * (normals @ normals.T)

    @cached_property
    def kept(self) -> list[np.ndarray]:
        return [self.gram(disc) for disc in self.discs[:KEPT_DISCS]]

    def inverses(self, sites: Sites) -> Iterator[tuple[Disc, np.ndarray]]:
        for i, disc in enumerate(self.discs):
            gram = self.kept[i] if i < KEPT_DISCS else self.gram(disc)
            yield disc, _inverse(gram, sites.precision[disc.members])[0]

    @cached_property
    def total_weight(self) -> np.ndarray:
        total = np.full(len(self.places), 1e-12)
        for disc in self.discs:
            total[disc.members] += disc.weight(self.places.xy[disc.members])
        return total


@dataclass(frozen=True, eq=False)
class Displacement:
    """Prior and posterior are one type: `condition` returns a new field."""

    design: Design
    sites: Sites

    @classmethod
    def prior(cls, design: Design) -> Displacement:
        return cls(design, Sites(np.zeros(len(design.places)), np.full(len(design.places), BLIND)))

    def condition(self, sites: Sites) -> Displacement:
        """The original prior given ``sites``. Earlier sites are replaced, never added to: the image is the same."""
        return Displacement(self.design, sites)

    @property
    def layer(self) -> LayerShift:
        return self._left_out[0]

    @property
    def cavity(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance of what each station should see, given all the others."""
        return self._left_out[1:]

    @cached_property
    def _left_out(self) -> tuple[LayerShift, np.ndarray, np.ndarray]:
        """The whole-layer shift, and the cavity's mean and variance.

        With K the prior covariance of the stations, y the sites' values, t their precisions and A = K + diag(1/t),
        leaving station i out gives (Rasmussen and Williams 2006, Eq. 5.12)

            y_i - mean_i = [A⁻¹ y]_i / [A⁻¹]_ii,        variance_i = 1 / [A⁻¹]_ii - 1 / t_i.

        The shift s enters as N s, where N holds the normals. Its posterior is (their section 2.7)

            C = (Nᵀ A⁻¹ N + I / layer_std²)⁻¹,           s = C Nᵀ A⁻¹ y.

        Station i has the leverage h_i = r_i C r_iᵀ [A⁻¹]_ii on it, where r_i = [A⁻¹ N]_i / [A⁻¹]_ii. Leaving that out
        too divides the residual by 1 - h_i.
        """
        design = self.design
        precision = self.sites.precision
        columns = np.column_stack([design.normals, self.sites.value])
        residuals = np.zeros_like(columns)
        variance = np.zeros(len(columns))
        moments = np.zeros((3, 3))
        for disc, inverse in design.inverses(self.sites):
            own = disc.members
            share = disc.weight(design.places.xy[own]) / design.total_weight[own]
            solved = inverse @ columns[own]
            diagonal = np.diag(inverse)
            residuals[own] += (share / diagonal)[:, None] * solved
            variance[own] += share * (1 / diagonal - 1 / precision[own])
            moments += share.mean() * columns[own].T @ solved
        covariance = np.linalg.inv(moments[:2, :2] + np.eye(2) / design.layer_std**2)
        shift = covariance @ moments[:2, 2]
        lever = residuals[:, :2]
        variance = np.maximum(variance, 1e-6)
        leverage = ((lever @ covariance) * lever).sum(1) / (variance + 1 / precision)
        leverage = np.minimum(leverage, 0.99)
        mean = self.sites.value - (residuals[:, 2] - lever @ shift) / (1 - leverage)
        return LayerShift(shift, covariance), mean, (variance + leverage / precision) / (1 - leverage)

    def extended(self, places: Places, normals: np.ndarray) -> Displacement:
        """The same field with blind stations added, so that its discs reach those places too."""
        both = Places(*map(np.concatenate, zip(vars(self.design.places).values(), vars(places).values())))
        design = replace(
            self.design, places=both, normals=np.vstack([self.design.normals, normals]), discs=cover(both.xy)
        )
        value = np.pad(self.sites.value, (0, len(places)))
        precision = np.pad(self.sites.precision, (0, len(places)), constant_values=BLIND)
        return Displacement(design, Sites(value, precision))

    def mean(self, places: Places) -> np.ndarray:
        """The displacement at each place: s + k A⁻¹ (y - N s), where k is its prior covariance with the stations."""
        normals = self.design.normals
        residual = self.sites.value - normals @ self.layer.mean
        total = np.zeros((len(places), 2))
        weights = np.full(len(places), 1e-9)
        for own, inverse, near, weight, cross in self._reaches(places):
            pulls = normals[own] * (inverse @ residual[own])[:, None]
            total[near] += weight[:, None] * (cross @ pulls)
            weights[near] += weight
        return self.layer.mean + total / weights[:, None]

    def sigma(self, places: Places, directions: np.ndarray) -> np.ndarray:
        """Standard deviation of the displacement along a unit direction u at each place.

        Its square is prior - k A⁻¹ kᵀ + r C rᵀ, where r = u - k A⁻¹ N is what only the whole-layer shift can settle.
        """
        prior = self.design.kernel.variance(places)
        covariance = self.layer.covariance
        weights = np.full(len(places), 1e-9)
        total = weights * (prior + ((directions @ covariance) * directions).sum(1))
        for own, inverse, near, weight, cross in self._reaches(places):
            normals = self.design.normals[own]
            cross *= directions[near] @ normals.T
            solved = cross @ inverse
            lever = directions[near] - solved @ normals
            explained = (solved * cross).sum(1)
            total[near] += weight * (prior[near] - explained + ((lever @ covariance) * lever).sum(1))
            weights[near] += weight
        return np.sqrt(np.maximum(total / weights, 0))

    def _reaches(self, places: Places) -> Iterator[tuple[np.ndarray, ...]]:
        """For each disc: its stations, A⁻¹, the places that it has a say on, its weight there, and k."""
        design = self.design
        tree = cKDTree(places.xy)
        for disc, inverse in design.inverses(self.sites):
            inside = np.array(tree.query_ball_point(disc.centre, RIM * disc.radius), int)
            for near in np.split(inside, range(PLACES_AT_ONCE, len(inside), PLACES_AT_ONCE)):
                cross = design.kernel.covariance(Pairs.of(places[near], design.places[disc.members]))
                yield disc.members, inverse, near, disc.weight(places.xy[near]), cross

    def refitted(self, hyperprior: Hyperprior) -> tuple[Displacement, float]:
        """With the kernel that best explains the sites on a spread of discs, and its log marginal likelihood there.

        Where the sites cannot tell, a weak log-normal prior keeps each parameter near the typical one.
        """
        design = self.design
        sites = self.sites
        typical, low, high = hyperprior
        residual = sites.value - design.normals @ self.layer.mean
        samples = [
            (Pairs.of(design.places[own], design.places[own]), design.normals[own] @ design.normals[own].T, own)
            for own in disjoint(design.discs, sites.precision > 10 * BLIND)
        ]
        # One disc can hold the whole-layer shift itself, which makes the likelihood exact.
        shared = design.layer_std**2 if len(design.discs) == 1 else 0.0
        if shared:
            residual = sites.value

        def cost(log_kernel: np.ndarray) -> tuple[float, np.ndarray]:
            """(log det A + yᵀ A⁻¹ y) / 2, plus the prior's term; and its gradient."""
            kernel = Kernel(*np.exp(log_kernel))
            gradient = (log_kernel - np.log(typical)) / LOG_STD**2
            value = gradient @ (log_kernel - np.log(typical)) / 2
            for pairs, cosines, own in samples:
                gram = (kernel.covariance(pairs, apparent=True) + shared) * cosines
                inverse, log_det = _inverse(gram, sites.precision[own])
                solved = inverse @ residual[own]
                value += (log_det + solved @ residual[own]) / 2
                gradient += kernel.gradient(pairs, (inverse - np.outer(solved, solved)) * cosines) / 2
            return value, gradient

        bounds = list(zip(np.log(low), np.log(high)))
        start = np.log(np.clip(design.kernel, low, high))
        best = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": REFIT_STEPS})
        return Displacement(replace(design, kernel=Kernel(*np.exp(best.x).tolist())), sites), -float(best.fun)


def _inverse(gram: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, float]:
    """Inverse and log-determinant of ``gram`` plus the sites' noise. The prior itself is never inverted (cf. Eq. 8)."""
    noisy = gram.copy()
    noisy.flat[:: len(gram) + 1] += 1 / precision
    factor = linalg.cholesky(noisy.T, lower=True, overwrite_a=True, check_finite=False)
    log_det = 2 * np.log(np.diag(factor)).sum()
    half = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = half + half.T
    inverse.flat[:: len(gram) + 1] /= 2
    return inverse, float(log_det)
