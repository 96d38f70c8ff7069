"""The prior on the displacement field: how far labels are off, and over what distance they are off together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

NUISANCE_LENGTH_PX = 15.0
"""About the size of a tree's crown or a shadow, at the pixel sizes that suit the features."""


@dataclass(frozen=True, eq=False)
class Places:
    """Where the field is asked about. A rigid group's vertices all stand at its centre."""

    xy: np.ndarray
    piece: np.ndarray
    """The chord of a line (0 or more), or the rigid group (negative), that a place belongs to."""
    bulge: np.ndarray
    """How free the chord is here, from 0 at its ends to 1."""
    corners: np.ndarray
    """The nodes at the chord's two ends."""
    shares: np.ndarray
    """How much of each of those corners' own error is felt here."""

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, index: np.ndarray) -> Places:
        return Places(*(values[index] for values in vars(self).values()))


class Pairs(NamedTuple):
    """What the kernel needs to know about two sets of places."""

    distance: np.ndarray
    chord: np.ndarray
    group: np.ndarray
    corner: np.ndarray

    @classmethod
    def of(cls, a: Places, b: Places) -> Pairs:
        same = a.piece[:, None] == b.piece
        nodes = np.intersect1d(a.corners[a.shares > 0], b.corners[b.shares > 0])
        left, right = (((p.corners[..., None] == nodes) * p.shares[..., None]).sum(1) for p in (a, b))
        return cls(cdist(a.xy, b.xy), same * np.outer(a.bulge, b.bulge), same & (b.piece < 0), left @ right.T)


def matern(distance: np.ndarray, length: float) -> np.ndarray:
    """Matérn 3/2 correlation."""
    x = distance * (np.sqrt(3) / length)
    return (1 + x) * np.exp(-np.minimum(x, 40))


def smooth_matern(distance: np.ndarray, length: float) -> np.ndarray:
    """Matérn 5/2 correlation. A rubber sheet is smooth, and this carries it further across hidden stretches."""
    x = distance * (np.sqrt(5) / length)
    return (1 + x + x * x / 3) * np.exp(-np.minimum(x, 40))


class Kernel(NamedTuple):
    """Each component of the displacement is an independent sum of these terms; sizes are standard deviations.

    ``broad`` and ``fine`` depend on position alone. ``chord`` and ``corner`` are careless digitising: a straight
    segment across a bend, and a vertex clicked in the wrong place. ``group`` is a footprint that is off by itself.

    ``nuisance`` is not displacement. It is how far a feature *appears* from where it is, through shadow or a worn
    verge. It runs together over neighbouring stations, which is why many of them cannot shrink a band to nothing.
    """

    broad: float
    broad_length: float
    fine: float
    fine_length: float
    chord: float
    group: float
    corner: float
    nuisance: float

    @classmethod
    def initial(cls, max_shift: float) -> Kernel:
        """What is usual where labels can be ``max_shift`` pixels off: mostly a broad rubber sheet."""
        return cls(
            broad=max_shift / 4,
            broad_length=5 * max_shift,
            fine=max_shift / 12,
            fine_length=1.5 * max_shift,
            chord=max_shift / 16,
            group=max_shift / 16,
            corner=max_shift / 16,
            nuisance=0.6,
        )

    @classmethod
    def bounds(cls, max_shift: float) -> tuple[Kernel, Kernel]:
        """The lowest and highest value that each parameter may be fitted to, in pixels."""
        low = cls(
            broad=0.05, broad_length=25, fine=0.05, fine_length=5, chord=0.05, group=0.05, corner=0.05, nuisance=0.2
        )
        high = cls(
            broad=max_shift / 1.5,
            broad_length=1500,
            fine=max_shift / 3,
            fine_length=100,
            chord=max_shift / 2,
            group=max_shift / 3,
            corner=max_shift / 2,
            nuisance=1.0,
        )
        return low, high

    def covariance(self, pairs: Pairs, *, apparent: bool = False) -> np.ndarray:
        total = self.broad**2 * smooth_matern(pairs.distance, self.broad_length)
        total += (self.fine**2 + self.chord**2 * pairs.chord) * matern(pairs.distance, self.fine_length)
        total += self.corner**2 * pairs.corner
        if pairs.group.any():
            total += self.group**2 * pairs.group
        if apparent:
            total += self.nuisance**2 * matern(pairs.distance, NUISANCE_LENGTH_PX)
        return total

    def variance(self, places: Places) -> np.ndarray:
        own = (self.chord * places.bulge) ** 2 + self.corner**2 * (places.shares**2).sum(1)
        return self.broad**2 + self.fine**2 + own + self.group**2 * (places.piece < 0)

    def gradient(self, pairs: Pairs, weights: np.ndarray) -> np.ndarray:
        """Derivative of ``(weights * apparent covariance).sum()`` by the logarithm of each parameter."""
        d = pairs.distance
        broad, fine = weights * smooth_matern(d, self.broad_length), weights * matern(d, self.fine_length)
        x, y = d * (np.sqrt(5) / self.broad_length), d * (np.sqrt(3) / self.fine_length)
        return np.array([
            2 * self.broad**2 * broad.sum(),
            self.broad**2 * np.vdot(broad, x * x * (1 + x) / (3 + 3 * x + x * x)),
            2 * self.fine**2 * fine.sum(),
            np.vdot(fine * (self.fine**2 + self.chord**2 * pairs.chord), y * y / (1 + y)),
            2 * self.chord**2 * np.vdot(fine, pairs.chord),
            2 * self.group**2 * weights[pairs.group].sum(),
            2 * self.corner**2 * np.vdot(weights, pairs.corner),
            2 * self.nuisance**2 * np.vdot(weights, matern(d, NUISANCE_LENGTH_PX)),
        ])  # fmt: skip
