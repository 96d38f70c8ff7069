"""The prior on the displacement field: how far labels are off, and over what distance they are off together."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.spatial.distance import cdist

Correction = Literal["shift", "sheet", "detail"]
"""One shift for the whole layer; that and a smooth rubber sheet; or those and every feature's own errors."""
CORRECTIONS: tuple[Correction, ...] = get_args(Correction)
ABSENT = {"shift": ("broad", "fine", "chord", "group", "corner"), "sheet": ("fine", "chord", "corner"), "detail": ()}
SHEET_LENGTH = 5
"""A smooth sheet bends over no less than this many times the largest shift."""
RIGID_NUISANCE = 0.5
"""A footprint averages the apparent errors of four walls."""
NEGLIGIBLE_PX = 0.05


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

    def shares_of(self, nodes: np.ndarray) -> np.ndarray:
        """(place, node): how much of each node's error is felt. The nodes are sorted."""
        felt = np.zeros((len(self), len(nodes)))
        for corner, share in zip(self.corners.T, self.shares.T):
            column = np.searchsorted(nodes, corner)
            found = np.flatnonzero(np.searchsorted(nodes, corner, side="right") > column)
            felt[found, column[found]] += share[found]
        return felt


@dataclass(frozen=True, eq=False)
class Pairs:
    """What the kernel needs to know about two sets of places."""

    distance: np.ndarray
    same: tuple[np.ndarray, ...]
    """The rows and columns of the pairs that lie on one chord or in one rigid group. They are few."""
    chord: np.ndarray
    group: np.ndarray
    """For each of those pairs, how much of the chord's or the group's own error the two share."""
    cornered: tuple[np.ndarray, ...]
    corner: np.ndarray
    """The same for the pairs that feel one corner's error."""
    misled: tuple[np.ndarray, np.ndarray]
    """How much of the nuisance each row and each column feels."""
    _latest: dict[str, tuple[float, np.ndarray]] = field(default_factory=dict)

    def correlation(self, term: str, length: float) -> np.ndarray:
        """Of the term "broad", "fine" or "nuisance". The latest is kept, since a fit asks for it again."""
        if self._latest.get(term, (None,))[0] != length:
            values = (smooth_matern if term == "broad" else matern)(self.distance, length)
            if term == "nuisance":
                values *= np.outer(*self.misled)
            self._latest[term] = length, values
        return self._latest[term][1]

    @classmethod
    def of(cls, a: Places, b: Places) -> Pairs:
        rows, cols = same = _where(a.piece[:, None] == b.piece)
        nodes = np.unique(b.corners[b.shares > 0])
        corner = a.shares_of(nodes) @ b.shares_of(nodes).T
        cornered = _where(corner > 0)
        misled_a, misled_b = (np.where(p.piece < 0, RIGID_NUISANCE, 1) for p in (a, b))
        chord = a.bulge[rows] * b.bulge[cols]
        return cls(cdist(a.xy, b.xy), same, chord, b.piece[cols] < 0, cornered, corner[cornered], (misled_a, misled_b))


def _where(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """As `np.nonzero`, which is ten times as slow in two dimensions."""
    return np.unravel_index(np.flatnonzero(mask), mask.shape)


def matern(distance: np.ndarray, length: float) -> np.ndarray:
    """Matérn 3/2 correlation: (1 + x) exp(-x), with x = √3 distance / length.

    Single precision is several times as quick, and will do: so rough a kernel is far from singular.
    """
    x = np.multiply(distance, np.sqrt(3) / length, dtype=np.float32)
    correlation = _decay(x)
    x += 1
    correlation *= x
    return correlation


def smooth_matern(distance: np.ndarray, length: float) -> np.ndarray:
    """Matérn 5/2 correlation: (1 + x + x² / 3) exp(-x), with x = √5 distance / length.

    A rubber sheet is smooth, and this carries it further across hidden stretches.
    """
    x = distance * (np.sqrt(5) / length)
    correlation = x * (1 / 3)
    correlation += 1
    correlation *= x
    correlation += 1
    correlation *= _decay(x)
    return correlation


def _decay(x: np.ndarray) -> np.ndarray:
    """exp(-x), kept clear of the subnormal numbers, with which arithmetic is slow."""
    exponent = np.negative(x)
    np.maximum(exponent, -40, out=exponent)
    return np.exp(exponent, out=exponent)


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
    nuisance_length: float

    def covariance(self, pairs: Pairs, *, apparent: bool = False) -> np.ndarray:
        total = self.broad**2 * pairs.correlation("broad", self.broad_length)
        fine = pairs.correlation("fine", self.fine_length)
        total += self.fine**2 * fine
        total[pairs.same] += self.chord**2 * pairs.chord * fine[pairs.same] + self.group**2 * pairs.group
        total[pairs.cornered] += self.corner**2 * pairs.corner
        if apparent:
            total += self.nuisance**2 * pairs.correlation("nuisance", self.nuisance_length)
        return total

    def variance(self, places: Places) -> np.ndarray:
        own = (self.chord * places.bulge) ** 2 + self.corner**2 * (places.shares**2).sum(1)
        return self.broad**2 + self.fine**2 + own + self.group**2 * (places.piece < 0)

    def gradient(self, pairs: Pairs, weights: np.ndarray) -> np.ndarray:
        """Derivative of ``(weights * apparent covariance).sum()`` by the logarithm of each parameter."""
        broad = weights * pairs.correlation("broad", self.broad_length)
        fine = weights * pairs.correlation("fine", self.fine_length)
        chord = fine[pairs.same] * pairs.chord
        x = pairs.distance * (np.sqrt(5) / self.broad_length)
        y = pairs.distance * (np.sqrt(3) / self.fine_length)
        by_fine_length = y * y / (1 + y)
        return np.array([
            2 * self.broad**2 * broad.sum(),
            self.broad**2 * np.vdot(broad, x * x * (1 + x) / (3 + x * (3 + x))),
            2 * self.fine**2 * fine.sum(),
            self.fine**2 * np.vdot(fine, by_fine_length) + self.chord**2 * chord @ by_fine_length[pairs.same],
            2 * self.chord**2 * chord.sum(),
            2 * self.group**2 * weights[pairs.same] @ pairs.group,
            2 * self.corner**2 * weights[pairs.cornered] @ pairs.corner,
            2 * self.nuisance**2 * np.vdot(weights, pairs.correlation("nuisance", self.nuisance_length)),
            0.0,  # the nuisance's length is never fitted
        ])  # fmt: skip


class Nuisance(NamedTuple):
    """How a network's own error behaves, in pixels: the range of its size, and the length over which it holds."""

    least: float
    most: float
    length: float
    tolerance: float
    """Labels that seem off by less than this may as well be right."""


OWN_GROUND = Nuisance(least=0.2, most=1.0, length=15.0, tolerance=0.6)
"""Of networks that learnt from the job's own image: they err over about one tree's crown or shadow."""
NEW_GROUND = Nuisance(least=1.0, most=2.0, length=30.0, tolerance=1.2)
"""Of a packaged model: it takes a row of parked cars or a verge in the same wrong way for as long as that lasts."""


class Hyperprior(NamedTuple):
    """A typical kernel, and the lowest and highest value that each parameter may be fitted to."""

    typical: Kernel
    low: Kernel
    high: Kernel

    @classmethod
    def of(cls, max_shift: float, nuisance: Nuisance, correction: Correction = "detail") -> Hyperprior:
        """For labels that can be ``max_shift`` pixels off, mostly by a broad sheet; with only these terms."""
        broad_length = SHEET_LENGTH * max_shift
        typical_low_high = {
            "broad": (max_shift / 4, NEGLIGIBLE_PX, max_shift / 1.5),
            "broad_length": (broad_length, broad_length if correction == "sheet" else 25, 1500),
            "fine": (max_shift / 12, NEGLIGIBLE_PX, max_shift / 3),
            "fine_length": (1.5 * max_shift, 5, 100),
            "chord": (max_shift / 16, NEGLIGIBLE_PX, max_shift / 2),
            "group": (max_shift / 16, NEGLIGIBLE_PX, max_shift / 3),
            "corner": (max_shift / 16, NEGLIGIBLE_PX, max_shift / 2),
            "nuisance": ((nuisance.least + nuisance.most) / 2, nuisance.least, nuisance.most),
            "nuisance_length": (nuisance.length,) * 3,
        }
        typical_low_high |= dict.fromkeys(ABSENT[correction], (NEGLIGIBLE_PX,) * 3)
        typical, low, high = np.transpose([typical_low_high[name] for name in Kernel._fields])
        return cls(*(Kernel(*values.tolist()) for values in (typical, low, np.maximum(high, low))))
