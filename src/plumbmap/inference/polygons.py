"""Extents as valid polygons, traced tile by tile and joined across tiles."""

from __future__ import annotations

from itertools import chain

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plumbmap.grid import Window

EXTENTS = {"minimum": 3, "best": 2, "maximum": 1}
"""The lowest code of the extent layer that each holds."""


def outlines(mask: np.ndarray, window: Window) -> np.ndarray:
    """Polygons in pixel coordinates. Tracing is 4-connected, since 8-connected rings touch themselves."""
    if not mask.any():
        return np.array([], object)
    shapes = rasterio.features.shapes(mask.view(np.uint8), mask, transform=Affine.translation(window.col, window.row))
    polygons = [shape["coordinates"] for shape, _ in shapes]
    rings = list(chain.from_iterable(polygons))
    xy = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    offsets = tuple(np.cumsum([0, *map(len, items)]) for items in (rings, polygons))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, offsets)


def on_seam(polygons: np.ndarray, window: Window) -> np.ndarray:
    return (shapely.bounds(polygons).reshape(-1, 4) == window.box.bounds).any(1)


def joined(pieces: np.ndarray) -> np.ndarray:
    """Pieces that meet along a seam become one polygon."""
    if not len(pieces):
        return pieces
    a, b = shapely.STRtree(pieces).query(pieces)
    a, b = a[a < b], b[a < b]
    boxes = shapely.bounds(pieces)
    overlap = np.minimum(boxes[a, 2:], boxes[b, 2:]) - np.maximum(boxes[a, :2], boxes[b, :2])
    a, b = (index[overlap.min(1) == 0] for index in (a, b))  # boxes that overlap lie in one tile
    shells = shapely.get_exterior_ring(pieces)
    shapely.prepare(shells)
    meet = shapely.intersects(shells[a], shells[b])
    graph = sparse.coo_array((np.ones(meet.sum()), (a[meet], b[meet])), (len(pieces),) * 2)
    member = connected_components(graph, directed=False)[1]
    groups = np.split(pieces[np.argsort(member, kind="stable")], np.cumsum(np.bincount(member))[:-1])
    return shapely.get_parts([shapely.union_all(group) if len(group) > 1 else group[0] for group in groups])
