"""Overlapping discs of stations, each small enough to be solved exactly."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

DISC_STATIONS = 192
DISC_FOOTPRINTS = 64
"""Where there are only footprints. Each is seen as a whole, and needs less from its neighbours than a station does."""
CORE = 0.55
"""Every station is within this share of some disc's radius from its centre."""
FOOTPRINT_CORE = 0.7
"""The same for footprints, so that there are fewer discs."""
RIM = 0.85
"""A disc has no say beyond this share of its radius."""
SMALLEST_RADIUS_PX = 16.0


class Disc(NamedTuple):
    centre: np.ndarray
    radius: float
    members: np.ndarray

    def weight(self, xy: np.ndarray) -> np.ndarray:
        """(1 - (d / rim)²)³, which falls to zero so smoothly that the blend has no seam."""
        return np.maximum(1 - ((xy - self.centre) ** 2).sum(1) / (RIM * self.radius) ** 2, 0) ** 3


def cover(xy: np.ndarray, size: int = DISC_STATIONS, core: float = CORE) -> list[Disc]:
    """Discs chosen in order of position, so that the order of features does not matter."""
    if len(xy) <= 3 * size:
        return [Disc(np.zeros(2), np.inf, np.arange(len(xy)))]
    tree = cKDTree(xy)
    covered = np.zeros(len(xy), bool)
    discs = []
    for i in np.lexsort(xy.round(3).T):
        if covered[i]:
            continue
        # The first uncovered station is at the edge of what is left; a centre further in covers more.
        distance, near = tree.query(xy[i], size)
        inward = near[(distance <= 0.7 * core * distance[-1]) & ~covered[near]]
        for centre in (xy[inward[-1]] if len(inward) else xy[i], xy[i]):
            distance, members = tree.query(centre, size)
            radius = max(distance[-1], SMALLEST_RADIUS_PX)
            if np.linalg.norm(centre - xy[i]) <= core * radius:
                break
        covered[members[distance <= core * radius]] = True
        discs.append(Disc(centre, radius, members))
    return discs


def disjoint(discs: list[Disc], informed: np.ndarray, budget: int) -> Iterable[np.ndarray]:
    """About ``budget`` informed members of discs from all over the map, none twice, the fullest discs first."""
    free = informed.copy()
    order = np.random.default_rng(0).permutation(len(discs))[:2000]
    for least_share in (0.7, 0.3):
        for disc in (discs[i] for i in order):
            own = disc.members[free[disc.members]]
            if budget > 0 and len(own) > least_share * informed[disc.members].sum():
                free[own] = False
                budget -= len(own)
                yield own
