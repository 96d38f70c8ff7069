"""The displacement field: a Gaussian process in two dimensions, of which each station sees one component.

A dense solve is cubic in the stations. Here the map is covered by overlapping discs of a fixed number of stations; each
is solved exactly, and their answers are blended with weights that fall smoothly to zero. Time and memory are linear
and there is no seam. The whole-layer shift is one constant shared by all discs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from plumbmap.alignment.discs import RIM, Disc, cover
from plumbmap.alignment.kernel import Kernel, Pairs, Places
from plumbmap.alignment.solving import each, whitening

Opinion = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some places, a disc's weight at each, and the values that it finds there."""

BLIND = 1e-6
"""The precision, per square pixel, of a station that sees nothing."""
DISCS_AT_ONCE = 4
KEPT_STACKS = 100
"""Stacks of that many discs whose prior covariance stays in memory between sweeps: 120 MB at most."""
PLACES_AT_ONCE = 512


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
    layer_mean: np.ndarray = field(default_factory=lambda: np.zeros(2))
    _kept: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def gram(self, disc: Disc) -> np.ndarray:
        """The prior covariance of what a disc's stations see."""
        places = self.places[disc.members]
        normals = self.normals[disc.members]
        return self.kernel.covariance(Pairs.of(places, places), apparent=True) * (normals @ normals.T)

    def whitened[Output](self, sites: Sites, work: Callable[[Disc, np.ndarray], Output]) -> Iterator[Output]:
        """``work(disc, W)`` for each disc, where Wᵀ W inverts the prior covariance plus the sites' noise.

        The prior itself is never inverted (cf. Eq. 8).
        """

        def of_stack(number: int) -> list[Output]:
            discs = self.discs[number * DISCS_AT_ONCE :][:DISCS_AT_ONCE]
            grams = self._kept.get(number)
            if grams is None:
                grams = np.stack([self.gram(disc) for disc in discs])
            if number < KEPT_STACKS:
                self._kept[number] = grams
            precision = sites.precision[np.stack([disc.members for disc in discs])]
            return list(map(work, discs, whitening(with_noise(grams, precision))))

        for outputs in each(of_stack, range(math.ceil(len(self.discs) / DISCS_AT_ONCE))):
            yield from outputs

    def release(self) -> None:
        """Free the covariances. They are made again if they are needed."""
        self._kept.clear()

    @cached_property
    def shares(self) -> list[np.ndarray]:
        """Each disc's share of the say on its stations."""
        weights = [disc.weight(self.places.xy[disc.members]) for disc in self.discs]
        total = np.full(len(self.places), 1e-12)
        for disc, weight in zip(self.discs, weights):
            total[disc.members] += weight
        return [weight / total[disc.members] for disc, weight in zip(self.discs, weights)]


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
    def _columns(self) -> np.ndarray:
        """The normals N, and the sites' values y less what the prior expects of them."""
        design = self.design
        return np.column_stack([design.normals, self.sites.value - design.normals @ design.layer_mean])

    @cached_property
    def _solved(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each disc, A⁻¹ times those columns, and the diagonal of A⁻¹."""
        columns = self._columns

        def solve(disc: Disc, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return white.T @ (white @ columns[disc.members]), np.einsum("ij,ij->j", white, white)

        return list(self.design.whitened(self.sites, solve))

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
        columns = self._columns
        residuals = np.zeros_like(columns)
        variance = np.zeros(len(columns))
        moments = np.zeros((3, 3))
        for disc, share, (solved, diagonal) in zip(design.discs, design.shares, self._solved):
            own = disc.members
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
        layer = LayerShift(design.layer_mean + shift, covariance)
        return layer, mean, (variance + leverage / precision) / (1 - leverage)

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
        design = self.design
        tree = cKDTree(places.xy)
        of_residual = np.append(design.layer_mean - self.layer.mean, 1)

        def means(number: int) -> list[Opinion]:
            disc = design.discs[number]
            pulls = design.normals[disc.members] * (self._solved[number][0] @ of_residual)[:, None]
            return [(near, weight, cross @ pulls) for near, weight, cross in self._reach(disc, places, tree)]

        return self.layer.mean + _blended(each(means, range(len(design.discs))), np.zeros((len(places), 2)))

    def sigma(self, places: Places, directions: np.ndarray) -> np.ndarray:
        """Standard deviation of the displacement along a unit direction u at each place.

        Its square is prior - k A⁻¹ kᵀ + r C rᵀ, where r = u - k A⁻¹ N is what only the whole-layer shift can settle.
        """
        design = self.design
        tree = cKDTree(places.xy)
        covariance = self.layer.covariance

        def of_layer(lever: np.ndarray) -> np.ndarray:
            return ((lever @ covariance) * lever).sum(1, keepdims=True)

        def changes(disc: Disc, white: np.ndarray) -> list[Opinion]:
            normals = design.normals[disc.members]
            white_normals = white @ normals
            opinions = []
            for near, weight, cross in self._reach(disc, places, tree):
                white_cross = (cross * (directions[near] @ normals.T)) @ white.T
                explained = np.einsum("ij,ij->i", white_cross, white_cross)[:, None]
                opinions.append((near, weight, of_layer(directions[near] - white_cross @ white_normals) - explained))
            return opinions

        change = _blended(design.whitened(self.sites, changes), of_layer(directions))[:, 0]
        return np.sqrt(np.maximum(design.kernel.variance(places) + change, 0))

    def _reach(self, disc: Disc, places: Places, tree: cKDTree) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """In parts: the places that a disc has a say on, its weight there, and k."""
        stations = self.design.places[disc.members]
        inside = np.array(tree.query_ball_point(disc.centre, RIM * disc.radius), int)
        for start in range(0, len(inside), PLACES_AT_ONCE):
            near = inside[start : start + PLACES_AT_ONCE]
            yield near, disc.weight(places.xy[near]), self.design.kernel.covariance(Pairs.of(places[near], stations))


def _blended(discs: Iterator[list[Opinion]], unreached: np.ndarray) -> np.ndarray:
    """The weighted mean of the discs' opinions at each place."""
    weights = np.full((len(unreached), 1), 1e-9)
    total = weights * unreached
    for near, weight, values in chain.from_iterable(discs):
        total[near] += weight[:, None] * values
        weights[near, 0] += weight
    return total / weights


def with_noise(grams: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """A = K + diag(1 / t), for one matrix or a stack."""
    noisy = grams.copy()
    diagonal = np.arange(grams.shape[-1])
    noisy[..., diagonal, diagonal] += 1 / precision
    return noisy
