"""Runs of 0.1.0, which saved no links. The way that it cut the lines tells which vertex became which."""

import numpy as np
import shapely

from plumbmap.editing.pairs import Pairs
from plumbmap.editing.plane import Plane
from plumbmap.geometry.shapes import only

TOUCH_PX = 1e-3
SPACING_PX = 4.0
"""0.1.0 put a vertex wherever an end touched an edge, and cut the edges that could bend into even pieces."""
SCALE_ERROR = 0.02
USUAL_SCALE_ERROR = 2e-4
"""Its pixels may differ from the plane's by these shares."""
WAYS_KEPT = 12


def pairs_of(plane: Plane, original: np.ndarray, refined: np.ndarray) -> Pairs:
    """Cut the old lines as 0.1.0 did, after which they have the vertices of the new ones."""
    gained = shapely.get_num_coordinates(refined) > shapely.get_num_coordinates(original)
    if not gained.any():
        return Pairs.in_order(plane, original, refined)
    old = plane.paths(original).noded(TOUCH_PX)
    lengths = np.diff(old.arc)[old.segments] / SPACING_PX
    owner = old.path[old.segments]
    pieces = np.where(gained[old.row[owner]], _pieces(lengths), 1)
    new = plane.paths(only(refined, gained))
    counts = np.bincount(owner, pieces, len(old.part))
    for path, first, last in zip(np.flatnonzero(gained[old.row]), new.first, new.last):
        if counts[path] != last - first:
            own = slice(*np.searchsorted(owner, [path, path + 1]))
            steps = np.diff(old.xy[old.first[path] : old.last[path] + 1], axis=0)
            pieces[own] = _best_cuts(steps, new.xy[first : last + 1])
    cut = old.densified(np.ones(len(pieces), bool), SPACING_PX * np.maximum(lengths, 1e-9) / pieces)
    return Pairs.in_order(plane, np.where(gained, cut.features(cut.given[:, :2], original), original), refined)


def _pieces(lengths: np.ndarray) -> np.ndarray:
    return np.maximum(np.ceil(lengths - 1e-6), 1).astype(int)


def _scale_error(length: float, count: int) -> float:
    """By what share a length in pieces must be off to be cut into ``count``. Any edge may be left whole."""
    return max(length / count - 1, 1 - length / (count - 1), 0) if count > 1 else 0


def _best_cuts(steps: np.ndarray, new: np.ndarray) -> list[int]:
    """The pieces of each old edge, where some were left whole or lie near the limit between two counts.

    Of the ways that use all of ``new``, it is the one that changes the edges least, found by a beam search.
    """
    lengths = np.linalg.norm(steps, axis=1) / SPACING_PX
    fewest = _pieces(lengths * (1 - SCALE_ERROR))
    most = _pieces(lengths * (1 + SCALE_ERROR))
    most_left = most.sum() - np.cumsum(most)
    last = len(new) - 1
    ways: dict[int, tuple[float, tuple]] = {0: (0.0, ())}
    for edge, step in enumerate(steps):
        following: dict[int, tuple[float, tuple]] = {}
        for vertex, (cost, taken) in ways.items():
            for count in {1, *range(fewest[edge], most[edge] + 1)}:
                end = vertex + count
                if len(steps) - edge - 1 <= last - end <= most_left[edge]:
                    change = ((new[end] - new[vertex] - step) ** 2).sum()
                    total = cost + change + (_scale_error(lengths[edge], count) / USUAL_SCALE_ERROR) ** 2
                    if end not in following or total < following[end][0]:
                        following[end] = total, (count, taken)
        ways = dict(sorted(following.items(), key=lambda way: way[1][0])[:WAYS_KEPT])
    if last not in ways:
        return [1] * len(steps)
    counts = []
    taken = ways[last][1]
    while taken:
        count, taken = taken
        counts.append(count)
    return counts[::-1]
