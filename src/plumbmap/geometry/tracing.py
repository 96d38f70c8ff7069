"""A mask that arrives tile by tile, as valid polygons that follow its pixels.

A mask is known by its corners: the lattice points at which its mixed second difference, the turn, is not zero. That
difference is linear, so adding two tiles' corners removes the seam between them, and no polygons need to be united.
Pixels that meet only diagonally are apart, since a ring may not touch itself.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse import csgraph

from plumbmap.geometry.shapes import expand
from plumbmap.grid import Window

BATCH_CORNERS = 300_000


class Corners(NamedTuple):
    """Lattice points, with the turn at each."""

    row: np.ndarray
    col: np.ndarray
    turn: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, window: Window) -> Corners:
        """Those of one tile, as if nothing lay around it."""
        turn = np.diff(np.diff(np.pad(mask, 1).view(np.int8), axis=0), axis=1)
        row, col = np.divmod(np.flatnonzero(turn != 0), turn.shape[1])
        return cls((row + window.row).astype(np.int32), (col + window.col).astype(np.int32), turn[row, col])

    @classmethod
    def total(cls, parts: Iterable[Corners]) -> Corners:
        """In reading order, with turns of 1 or -1. A point where two pixels meet diagonally stands twice."""
        row, col, turn = map(np.concatenate, zip(*parts))
        key = _key(row, col)
        order = np.argsort(key, kind="stable")
        first = np.flatnonzero(np.diff(key[order], prepend=-1))
        turn = np.add.reduceat(turn[order], first, dtype=np.int8)
        index = order[first].repeat(np.abs(turn))
        return cls(row[index], col[index], np.sign(turn).repeat(np.abs(turn)))


def outlines(tiles: Iterable[tuple[Window, np.ndarray]]) -> Iterator[np.ndarray]:
    """Batches of polygons in pixel coordinates, from windows in reading order and their masks.

    A polygon is given as soon as no later tile can touch it. Until then it takes nine bytes a corner.
    """
    waiting: list[Corners] = []
    count = held = 0
    for window, mask in tiles:
        waiting.append(Corners.of(mask, window))
        count += len(waiting[-1].row)
        if count > BATCH_CORNERS + 2 * held:  # so that a river across the scene is not traced anew for every tile
            polygons, rest = _traced(Corners.total(waiting), window)
            waiting = [rest]
            count = held = len(rest.row)
            yield polygons
    yield _traced(Corners.total(waiting), None)[0]


def _traced(corners: Corners, latest: Window | None) -> tuple[np.ndarray, Corners]:
    """The finished polygons, and the corners of the others. Corners 2i and 2i + 1 are the ends of level edge i."""
    row, col, turn = corners
    if not len(row):
        return np.array([], object), corners
    start = np.arange(0, len(row), 2) + (turn[::2] > 0)
    upright, following, ring = _rings(corners, start)
    first = np.full(ring.max() + 1, len(ring))
    np.minimum.at(first, ring, np.arange(len(ring)))
    polygon = _owners(corners, upright, ring)
    done = np.ones(polygon.max() + 1, bool)
    if latest:
        beside = (row >= latest.row) & (col >= latest.col + latest.width)
        done[polygon[ring[np.flatnonzero(beside | (row >= latest.row + latest.height)) // 2]]] = False
    rest = Corners(*(values[(~done[polygon[ring]]).repeat(2)] for values in corners))
    rings = np.lexsort((first, polygon))  # a polygon's shell begins above its holes
    rings = rings[done[polygon[rings]]]
    if not len(rings):
        return np.array([], object), rest
    points = start[_walked(following, first[rings]), None] ^ (0, 1)
    ends = np.cumsum(2 * np.bincount(ring)[rings])
    points = np.insert(points.ravel(), ends, start[first[rings]])
    offsets = np.append(0, ends + np.arange(len(ends)) + 1), np.append(0, np.cumsum(np.bincount(polygon)[done]))
    xy = np.stack([col[points], row[points]], axis=1).astype(float)
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, offsets), rest


def _rings(corners: Corners, start: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The upright edges as pairs of corners, and for each level edge the next one and its ring."""
    order = np.argsort(corners.col, kind="stable")
    twin = np.flatnonzero(np.diff(_key(corners.col, corners.row)[order]) == 0)

    def crossed(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order[at], order[at + 1] = order[at + 1], order[at]
        other = np.empty_like(order)
        other[order[::2]], other[order[1::2]] = order[1::2], order[::2]
        following = other[start ^ 1] // 2
        return following, csgraph.connected_components(_paths(following), connection="strong")[1]

    # Pixels that meet diagonally are first kept apart. Where a ring then touches itself, they are joined after all,
    # which parts it into a shell and a hole, or into two holes.
    _, ring = crossed(twin[corners.turn[order[twin]] < 0])
    following, ring = crossed(twin[ring[order[twin] // 2] == ring[order[twin + 1] // 2]])
    return order.reshape(-1, 2), following, ring


def _owners(corners: Corners, upright: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Each ring's polygon: the rings at the two ends of a run of pixels belong together."""
    top, bottom = corners.row[upright].T
    owner, step = expand(bottom - top)
    edge = upright[owner, 0]
    rows = top[owner] + step
    left, right = ring[edge[np.argsort(rows, kind="stable")] // 2].reshape(-1, 2).T
    differ = left != right
    links = sparse.coo_array((np.ones(differ.sum()), (left[differ], right[differ])), (ring.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1]


def _walked(following: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The edges of the rings that begin at ``firsts``, ring after ring."""
    onward = np.arange(len(following))
    onward[firsts] = np.roll(firsts, -1)
    return csgraph.breadth_first_order(_paths(onward[following]), firsts[0], return_predecessors=False)


def _paths(following: np.ndarray) -> sparse.csr_array:
    count = len(following)
    index = following.astype(np.int32), np.arange(count + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(count), *index), (count, count))


def _key(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    return major.astype(np.int64) << 32 | minor
