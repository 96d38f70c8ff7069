"""Routed lines as they are written: with few vertices, and with nothing looped, crossed or collapsed."""

import numpy as np
import shapely
from scipy.spatial import cKDTree

from plumbmap.alignment.layout import smoothstep
from plumbmap.alignment.paths import Paths
from plumbmap.alignment.untangle import Crossings, bending_segments
from plumbmap.refinement.streams.lines import arc_of, interpolated
from plumbmap.refinement.streams.reaches import Reaches

TOLERANCE_PX = 0.04
"""A vertex is added where the line would miss the thalweg by this."""
RADII_PX = 1.5 * 1.4 ** np.arange(12)
SHARPEST_COSINE = -0.95
STILL_PX = 1e-6
SHORTEST_SHARE = 0.2
"""No reach shrinks to less than this share of its length."""


def sound(reaches: Reaches, shift: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shift of each vertex, and the vertices to keep.

    Around a fault, ``shift`` gives way to the ``smooth`` one over a wider area each time. If that has the fault too,
    the lines there stay as they were drawn.
    """
    paths = reaches.layout.paths
    crossings = Crossings(paths, bending_segments(reaches.layout))
    for safe in (smooth, np.zeros_like(smooth)):
        for radius in RADII_PX:
            simple, kept = _simplified(reaches, shift)
            faults = np.concatenate(
                [crossings.new(simple).ravel(), _collapsed(reaches, simple), _folded(paths, simple, kept)]
            )
            if not len(faults):
                return simple, kept
            distance = cKDTree(paths.xy[faults]).query(paths.xy, distance_upper_bound=2 * radius)[0]
            shift = safe + (shift - safe) * smoothstep(distance / radius - 0.5)[:, None]
    return _simplified(reaches, shift)


def _collapsed(reaches: Reaches, shift: np.ndarray) -> np.ndarray:
    """The ends of the reaches that have nearly vanished."""
    paths = reaches.layout.paths
    arc = arc_of(paths.xy + shift)
    drawn = paths.arc[reaches.last] - paths.arc[reaches.first]
    short = arc[reaches.last] - arc[reaches.first] < SHORTEST_SHARE * drawn
    return np.concatenate([reaches.first[short], reaches.last[short]])


def _folded(paths: Paths, shift: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Vertices at which a line has come to stand still or to turn straight back."""
    index = np.flatnonzero(kept)
    inner = paths.path[index[2:]] == paths.path[index[:-2]]

    def folds(xy: np.ndarray) -> np.ndarray:
        steps = np.diff(xy[index], axis=0)
        lengths = np.linalg.norm(steps, axis=1)
        turns_back = (steps[1:] * steps[:-1]).sum(1) < SHARPEST_COSINE * lengths[1:] * lengths[:-1]
        return turns_back | (np.minimum(lengths[1:], lengths[:-1]) < STILL_PX)

    return index[1:-1][inner & folds(paths.xy + shift) & ~folds(paths.xy)]


def _simplified(reaches: Reaches, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A shift under which lines are straight between the vertices that they keep, and those vertices."""
    paths = reaches.layout.paths
    xy = paths.xy + shift
    parts = shapely.simplify(paths.parts(xy), TOLERANCE_PX, preserve_topology=False)
    kept = ~paths.added | np.isin(xy.view(complex)[:, 0], shapely.get_coordinates(parts).view(complex)[:, 0])
    kept |= paths.degree != 2
    kept = np.isin(paths.node, paths.node[kept])
    straight = interpolated(paths.arc, paths.arc[kept], shift[kept])
    return straight[paths.node], kept
