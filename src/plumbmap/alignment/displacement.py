"""The displacement field: a Gaussian process in two dimensions, of which each station sees one component.

A dense solve is cubic in the stations. Here the map is covered by overlapping discs of a fixed number of stations; each
is solved exactly, and their answers are blended with weights that fall smoothly to zero. Time and memory are linear
and there is no seam. The whole-layer shift is one constant shared by all discs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial import cKDTree

from plumbmap.alignment.kernel import Kernel, Pairs, Places

DISC_STATIONS = 192
CORE, RIM = 0.55, 0.85
"""Every station is within CORE of some disc's radius from its centre. A disc has no say beyond RIM."""
BLIND = 1e-6
"""The precision of a station that sees nothing."""
KEPT_DISCS = 1000


class Disc(NamedTuple):
    centre: np.ndarray
    radius: float
    members: np.ndarray

    def weight(self, xy: np.ndarray) -> np.ndarray:
        return np.maximum(1 - ((xy - self.centre) ** 2).sum(1) / (RIM * self.radius) ** 2, 0) ** 3


def cover(xy: np.ndarray, size: int = DISC_STATIONS) -> list[Disc]:
    """Discs chosen in order of position, so that the order of features does not matter."""
    if len(xy) <= 3 * size:
        return [Disc(np.zeros(2), np.inf, np.arange(len(xy)))]
    tree, covered, discs = cKDTree(xy), np.zeros(len(xy), bool), []
    for i in np.lexsort(xy.round(3).T):
        if not covered[i]:
            # The first uncovered station is at the edge of what is left; a centre further in covers more.
            distance, near = tree.query(xy[i], size)
            open_ = near[(distance <= 0.7 * CORE * distance[-1]) & ~covered[near]]
            for centre in (xy[open_[-1]] if len(open_) else xy[i], xy[i]):
                distance, members = tree.query(centre, size)
                radius = max(distance[-1], 16.0)
                if np.linalg.norm(centre - xy[i]) <= CORE * radius:
                    break
            covered[members[distance <= CORE * radius]] = True
            discs.append(Disc(centre, radius, members))
    return discs


class Sites(NamedTuple):
    """Gaussian observations of the displacement along each station's normal."""

    value: np.ndarray
    precision: np.ndarray


class Layer(NamedTuple):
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
        places, normals = self.places[disc.members], self.normals[disc.members]
        return self.kernel.covariance(Pairs.of(places, places), apparent=True) * (normals @ normals.T)

    @cached_property
    def kept(self) -> list[np.ndarray]:
        return [self.gram(disc) for disc in self.discs[:KEPT_DISCS]]

    def inverses(self, sites: Sites) -> Iterator[tuple[Disc, np.ndarray]]:
        for i, disc in enumerate(self.discs):
            yield disc, _inverse(self.kept[i] if i < KEPT_DISCS else self.gram(disc), sites.precision[disc.members])[0]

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
    def layer(self) -> Layer:
        return self._left_out[0]

    @property
    def cavity(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance of what each station should see, given all the others."""
        return self._left_out[1:]

    @cached_property
    def _left_out(self) -> tuple[Layer, np.ndarray, np.ndarray]:
        design, sites = self.design, self.sites
        columns = np.column_stack([design.normals, sites.value])
        surprise, variance, moments = np.zeros_like(columns), np.zeros(len(columns)), np.zeros((3, 3))
        for disc, inverse in design.inverses(sites):
            own = disc.members
            share = disc.weight(design.places.xy[own]) / design.total_weight[own]
            solved, diagonal = inverse @ columns[own], np.diag(inverse)
            surprise[own] += (share / diagonal)[:, None] * solved
            variance[own] += share * (1 / diagonal - 1 / sites.precision[own])
            moments += share.mean() * columns[own].T @ solved
        covariance = np.linalg.inv(moments[:2, :2] + np.eye(2) / design.layer_std**2)
        layer, lever = Layer(covariance @ moments[:2, 2], covariance), surprise[:, :2]
        # The station's own share in the whole-layer shift is left out too.
        variance = np.maximum(variance, 1e-6)
        share = np.minimum(((lever @ covariance) * lever).sum(1) / (variance + 1 / sites.precision), 0.99)
        mean = sites.value - (surprise[:, 2] - lever @ layer.mean) / (1 - share)
        return layer, mean, (variance + share / sites.precision) / (1 - share)

    def mean(self, places: Places) -> np.ndarray:
        """The displacement at each place."""
        total, weights = np.zeros((len(places), 2)), np.full(len(places), 1e-9)
        residual = self.sites.value - self.design.normals @ self.layer.mean
        for own, inverse, near, weight, cross in self._reaches(places):
            total[near] += weight[:, None] * (cross @ (self.design.normals[own] * (inverse @ residual[own])[:, None]))
            weights[near] += weight
        return self.layer.mean + total / weights[:, None]

    def sigma(self, places: Places, directions: np.ndarray) -> np.ndarray:
        """Standard deviation of the displacement along a unit direction at each place."""
        prior, layer = self.design.kernel.variance(places), self.layer.covariance
        weights = np.full(len(places), 1e-9)
        total = weights * (prior + ((directions @ layer) * directions).sum(1))
        for own, inverse, near, weight, cross in self._reaches(places):
            normals = self.design.normals[own]
            cross *= directions[near] @ normals.T
            solved = cross @ inverse
            lever = directions[near] - solved @ normals
            total[near] += weight * (prior[near] - (solved * cross).sum(1) + ((lever @ layer) * lever).sum(1))
            weights[near] += weight
        return np.sqrt(np.maximum(total / weights, 0))

    def _reaches(self, places: Places) -> Iterator[tuple[np.ndarray, ...]]:
        design, tree = self.design, cKDTree(places.xy)
        for disc, inverse in design.inverses(self.sites):
            inside = np.array(tree.query_ball_point(disc.centre, RIM * disc.radius), int)
            for near in np.split(inside, range(2048, len(inside), 2048)):
                cross = design.kernel.covariance(Pairs.of(places[near], design.places[disc.members]))
                yield disc.members, inverse, near, disc.weight(places.xy[near]), cross

    def refitted(self, typical: Kernel, low: Kernel, high: Kernel) -> Displacement:
        """With the kernel that best explains the sites, by marginal likelihood on a spread of discs.

        Where the sites cannot tell, a weak log-normal prior keeps each parameter near ``typical``.
        """
        design, sites = self.design, self.sites
        residual = sites.value - design.normals @ self.layer.mean
        samples = [
            (Pairs.of(design.places[own], design.places[own]), design.normals[own] @ design.normals[own].T, own)
            for own in _disjoint(design.discs, sites.precision > 10 * BLIND)
        ]

        def cost(log_kernel: np.ndarray) -> tuple[float, np.ndarray]:
            kernel, gradient = Kernel(*np.exp(log_kernel)), (log_kernel - np.log(typical)) / HYPERPRIOR**2
            value = gradient @ (log_kernel - np.log(typical)) / 2
            for pairs, cosines, own in samples:
                inverse, log_det = _inverse(kernel.covariance(pairs, apparent=True) * cosines, sites.precision[own])
                solved = inverse @ residual[own]
                value += (log_det + solved @ residual[own]) / 2
                gradient += kernel.gradient(pairs, (inverse - np.outer(solved, solved)) * cosines) / 2
            return value, gradient

        bounds = list(zip(np.log(low), np.log(high)))
        best = optimize.minimize(cost, np.log(design.kernel), jac=True, bounds=bounds, options={"maxiter": 6}).x
        return Displacement(replace(design, kernel=Kernel(*np.exp(best).tolist())), sites)


HYPERPRIOR = np.array([1.5, 0.7, 1.5, 0.5, 1.5, 1.5, 1.5, 0.5])


def _disjoint(discs: list[Disc], informed: np.ndarray, budget: int = 2500) -> Iterable[np.ndarray]:
    """Informed members of discs from all over the map, each station at most once, the fullest discs first."""
    free = informed.copy()
    order = np.random.default_rng(0).permutation(len(discs))[:2000]
    for least in (0.7, 0.3):
        for disc in (discs[i] for i in order):
            own = disc.members[free[disc.members]]
            if budget > 0 and len(own) > least * informed[disc.members].sum():
                free[own], budget = False, budget - len(own)
                yield own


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
