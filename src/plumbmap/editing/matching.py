"""Which place on an old path became which on the new one, where the vertices alone do not say."""

from bisect import bisect_left
from itertools import pairwise

import numpy as np
import shapely

MOST_CELLS = 4_000_000
"""Of the table that matches the vertices between two known ones. Beyond it they are spread by length."""


def in_old_order(old: np.ndarray, new: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The order of the ``new`` vertices that runs the old way from the old start. Editors change both.

    ``origins`` holds the old place of each new vertex, or NaN.
    """
    order = np.arange(len(new))
    if min(len(old), len(new)) < 2:
        return order
    guess = np.where(np.isnan(origins), new + _middle(old) - _middle(new), origins)
    if not (_is_closed(old) and _is_closed(new)):
        forward = np.linalg.norm(guess[[0, -1]] - old[[0, -1]], axis=1).sum()
        backward = np.linalg.norm(guess[[-1, 0]] - old[[0, -1]], axis=1).sum()
        return order if forward <= backward else order[::-1]
    if shapely.LinearRing(old).is_ccw != shapely.LinearRing(new).is_ccw:
        order = order[::-1]
    start = np.linalg.norm(guess[order[:-1]] - old[0], axis=1).argmin()
    return np.concatenate([order[start:-1], order[: start + 1]])


def matched(old: np.ndarray, new: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places on the two paths that correspond, with every vertex of either among them.

    A place is a vertex number, with a fraction for the way to the next. Vertices with ``origins`` are trusted, and
    the others are matched between them. What was drawn on beyond an old end has no old place, and is left out.
    """
    old_arc = _arc(old)
    new_arc = _arc(new)
    if not old_arc[-1] or not new_arc[-1]:
        return np.arange(len(old), dtype=float), np.linspace(0, len(new) - 1, len(old))
    anchors = _anchors(old, new, origins)
    pairs = [anchors[0]]
    for start, end in pairwise(anchors):
        pairs += [*_between(old, new, start, end), end]
    old_places, new_places = np.array(pairs).T
    on_old = at(old_arc, old_places)
    on_new = at(new_arc, new_places)

    old_rest = np.setdiff1d(np.arange(len(old)), old_places)
    new_rest = np.setdiff1d(np.arange(new_places[0], new_places[-1]), new_places)
    old_rest_to = _place(new_arc, np.interp(old_arc[old_rest], on_old, on_new))
    new_rest_from = _place(old_arc, np.interp(new_arc[new_rest.astype(int)], on_new, on_old))
    old_places = np.concatenate([old_places, old_rest, new_rest_from])
    new_places = np.concatenate([new_places, old_rest_to, new_rest])
    order = np.argsort(old_places + new_places)
    return old_places[order], new_places[order]


def at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Per-vertex values at places between the vertices."""
    fraction, whole = np.modf(places)
    first = values[whole.astype(int)]
    second = values[np.ceil(places).astype(int)]
    return first + (fraction * (second - first).T).T


def _anchors(old: np.ndarray, new: np.ndarray, origins: np.ndarray) -> list[tuple[float, float]]:
    """The ends, and between them the known vertices that come in the old order."""
    known = np.flatnonzero(~np.isnan(origins[:, 0]))
    distance = shapely.line_locate_point(shapely.linestrings(old), shapely.points(origins[known]))
    places = _place(_arc(old), distance).round(6)
    last = len(old) - 1
    start = 0
    end = len(new) - 1
    if not _is_closed(old):
        start = min(known[places == 0], default=start)
        end = max(known[places == last], default=end)
    if start >= end:
        return [(0, 0), (last, len(new) - 1)]
    inner = np.flatnonzero((places > 0) & (places < last) & (known > start) & (known < end))
    inner = inner[_longest_rising(places[inner])]
    return [(0, start), *zip(places[inner], known[inner].tolist()), (last, end)]


def _longest_rising(values: np.ndarray) -> list[int]:
    """The indices of a longest strictly rising subsequence, by patience sorting."""
    tops: list[int] = []
    previous = []
    for index, value in enumerate(values):
        length = bisect_left(tops, value, key=values.__getitem__)
        previous.append(tops[length - 1] if length else -1)
        tops[length : length + 1] = [index]
    chain = tops[-1:]
    while chain and previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return chain[::-1]


def _between(
    old: np.ndarray, new: np.ndarray, start: tuple[float, float], end: tuple[float, float]
) -> list[tuple[float, float]]:
    """Pairs of vertices between two anchors, whose shifts are closest to what the anchors' suggest."""
    olds = np.arange(int(start[0]) + 1, int(np.ceil(end[0])))
    news = np.arange(int(start[1]) + 1, int(end[1]))
    fewer, more = sorted([len(olds), len(news)])
    if not fewer or fewer * (more - fewer) > MOST_CELLS:
        return []
    old_ends, new_ends = np.array([start, end], float).T
    shifts = at(new, new_ends) - at(old, old_ends)
    expected = old[olds] + at(shifts, (olds - start[0]) / (end[0] - start[0]))
    if len(olds) <= len(news):
        return list(zip(olds, news[_embedding(expected, new[news])]))
    return list(zip(olds[_embedding(new[news], expected)], news))


def _embedding(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """The ascending indices j that minimise Σ |few[i] - many[j[i]]|², by dynamic programming over j[i] - i."""
    width = len(many) - len(few) + 1
    costs = np.zeros((len(few) + 1, width))
    for i, point in enumerate(few):
        costs[i + 1] = np.minimum.accumulate(costs[i]) + ((many[i : i + width] - point) ** 2).sum(1)
    skipped = np.full(len(few) + 1, width - 1)
    for i in reversed(range(len(few))):
        skipped[i] = costs[i + 1, : skipped[i + 1] + 1].argmin()
    return np.arange(len(few)) + skipped[:-1]


def _arc(xy: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(xy, axis=0), axis=1)))


def _place(arc: np.ndarray, distance: np.ndarray) -> np.ndarray:
    return np.interp(distance, arc, np.arange(len(arc)))


def _middle(xy: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(shapely.centroid(shapely.linestrings(xy)))[0]


def _is_closed(xy: np.ndarray) -> bool:
    return len(xy) > 3 and bool((xy[0] == xy[-1]).all())
