"""Centre lines of a predicted class, as a connected network."""

from collections.abc import Callable, Sequence

import numpy as np
import shapely
from scipy import ndimage

from plumbmap.grid import Window

HALO_PX = 64
RING = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
"""A pixel's neighbours, clockwise from the one above."""
SMOOTHED_SHARE = 0.4
"""Of its 3 x 3 square that a pixel needs, which closes pinholes and drops specks."""
SPUR_WIDTHS = 1.5
"""Loose ends shorter than this many widths are artefacts of thinning, and go before gaps are bridged."""
GAP_WIDTHS = 3
STUB_WIDTHS = 4
TOLERANCE_PX = 1.0
HEADING_VERTICES = 6
AHEAD_COSINE = 0.8
SHORTEST_STRETCH = 4
"""Of an unlabelled line, in multiples of the distance that it must keep from the labels."""


def thinned(mask: np.ndarray) -> np.ndarray:
    """Zhang and Suen's thinning, for features up to twice HALO_PX wide."""
    image = np.pad(mask, 1)
    for _ in range(HALO_PX):
        before = image.sum()
        for a, b, c, d in ((2, 4, 0, 6), (0, 6, 2, 4)):
            rows, cols = np.nonzero(image)
            n = np.stack([image[rows + i, cols + j] for i, j in RING])
            count = n.sum(0)
            rises = (~n & np.roll(n, -1, axis=0)).sum(0)
            gone = (count >= 3) & (count <= 6) & (rises == 1) & ~(n[a] & n[b] & (n[c] | n[d]))
            image[rows[gone], cols[gone]] = False
        if image.sum() == before:
            break
    return image[1:-1, 1:-1]


def centre_lines(read: Callable[[Window], np.ndarray], windows: Sequence[Window]) -> np.ndarray:
    """Lines in pixel coordinates that share their end points at junctions. Short gaps are bridged and stubs cut."""
    links = []
    area = 0
    for window in windows:
        outer = window.grown(HALO_PX)
        mask = ndimage.uniform_filter(read(outer).astype(np.float32), 3) > SMOOTHED_SHARE
        area += window.cut(mask, outer).sum()
        skeleton = thinned(mask)
        rows, cols = (at + HALO_PX for at in np.nonzero(window.cut(skeleton, outer)))
        for i, j in ((0, 1), (1, 0), (1, 1), (1, -1)):
            # A diagonal that cuts the corner of two straight links would make a false junction.
            kept = skeleton[rows + i, cols + j] & ~(bool(i * j) & (skeleton[rows + i, cols] | skeleton[rows, cols + j]))
            start = np.stack([cols[kept] + outer.col, rows[kept] + outer.row], axis=1) + 0.5
            links.append(np.stack([start, start + np.array([j, i])], axis=1))
    lines = _merged(shapely.linestrings(np.concatenate(links)))
    if not len(lines):
        return lines
    width = min(area / shapely.length(lines).sum(), HALO_PX)
    lines = _pruned(lines, SPUR_WIDTHS * width)
    lines = _merged(_bridged(lines, GAP_WIDTHS * width))
    lines = _merged(_pruned(lines, STUB_WIDTHS * width))
    return shapely.simplify(lines, TOLERANCE_PX)


def _merged(lines: np.ndarray) -> np.ndarray:
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines))) if len(lines) else lines


def _loose_ends(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ends = np.stack([shapely.get_coordinates(shapely.get_point(lines, i)) for i in (0, -1)], axis=1)
    _, node, degree = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True, return_counts=True)
    return ends, (degree[node] == 1).reshape(-1, 2)


def _pruned(lines: np.ndarray, shortest: float) -> np.ndarray:
    return lines[~(_loose_ends(lines)[1].any(1) & (shapely.length(lines) < shortest))]


def _bridged(lines: np.ndarray, gap: float) -> np.ndarray:
    """Join each loose end to the nearest vertex ahead of it on another line."""
    lines = _merged(lines)
    ends, loose = _loose_ends(lines)
    tree = shapely.STRtree(lines)
    bridges = []
    for line, side in np.argwhere(loose):
        tip = ends[line, side]
        own = shapely.get_coordinates(lines[line])[:: -1 if side else 1]
        heading = tip - own[min(HEADING_VERTICES, len(own) - 1)]
        others = tree.query(shapely.Point(tip), "dwithin", gap)
        offsets = shapely.get_coordinates(lines[others[others != line]]) - tip
        distance = np.linalg.norm(offsets, axis=1)
        ahead = (distance <= gap) & (offsets @ heading > AHEAD_COSINE * distance * np.linalg.norm(heading))
        if ahead.any():
            bridges.append(shapely.LineString([tip, tip + offsets[ahead][distance[ahead].argmin()]]))
    return shapely.get_parts(shapely.union_all([*lines, *bridges]))


def unlabelled(lines: np.ndarray, labels: np.ndarray, distance: float) -> np.ndarray:
    """The stretches of ``lines`` that run well clear of every label, longest first."""
    tree = shapely.STRtree(labels)
    near = (labels[tree.query(line, "dwithin", distance)] for line in lines)
    clear = [line.difference(shapely.union_all(shapely.buffer(by, distance))) for line, by in zip(lines, near)]
    parts = shapely.get_parts(np.array(clear, object))
    parts = parts[shapely.length(parts) > SHORTEST_STRETCH * distance]
    return parts[np.argsort(-shapely.length(parts), kind="stable")]
