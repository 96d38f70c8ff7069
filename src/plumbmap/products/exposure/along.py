"""The states along lines, with or without the error band that `refine` gives them."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import shapely
from affine import Affine

from plumbmap.codes import DRY, LIKELY, POSSIBLE, SURE
from plumbmap.geometry.cells import Pieces, Segments, cells_of, meeting
from plumbmap.grid import Window, apply
from plumbmap.io.placement import MARGIN_PX
from plumbmap.io.tile_store import TileStore
from plumbmap.products.exposure.ground import OUTSIDE, STATE_COUNT, UNOBSERVED, WET, Ground

BAND_STEP_PX = 4
"""The width of a band is measured at least this often."""
ACROSS = (90,)
ALL_ROUND = (0, 45, 90, 135)
"""Degrees from a line in which it may be off. Moved along itself a road covers the same ground; a wall does not."""
SECTION_BATCH = 20_000
"""Pieces whose sections are cut into pixels at once, which bounds memory."""


def half_widths(segments: Segments, bands: np.ndarray) -> np.ndarray:
    """From the middle of each segment to the edge of its owner's band, all in pixels; 0 where it has none."""
    outlines = shapely.boundary(bands)
    shapely.prepare(outlines)
    placed = np.isfinite(segments.bounds).all(1)
    middles = shapely.points((segments.start[placed] + segments.end[placed]) / 2)
    widths = np.zeros(len(segments))
    widths[placed] = shapely.length(shapely.shortest_line(outlines[segments.owner[placed]], middles))
    return np.minimum(np.nan_to_num(widths), MARGIN_PX)


def states_along(
    segments: Segments, half_width: np.ndarray | None, ground: Ground, store: TileStore, angles: Sequence[int] = ACROSS
) -> Iterator[tuple[Pieces, np.ndarray]]:
    """Tile by tile, the pieces of the segments that lie in one pixel each, and their states."""
    for window in store.windows:
        near = np.flatnonzero(meeting(segments.bounds, window.box.bounds))
        if not len(near):
            continue
        pieces = segments.where(near).cut(window)
        pieces = pieces._replace(segment=near[pieces.segment])
        middles = segments.at(pieces.segment, pieces.middle)
        inside, cells = cells_of(middles, window)
        pieces = pieces.where(inside)
        states = ground.states(store, window)[cells]
        if half_width is not None:
            steps = segments.step[pieces.segment]
            reach = steps * (half_width[pieces.segment] / np.linalg.norm(steps, axis=1))[:, None]
            outer = window.grown(int(half_width[near].max()) + 2)
            present = _states_in_reach(middles[inside], reach, angles, ground.states(store, outer), outer)
            states = np.where(states == OUTSIDE, OUTSIDE, _assured(present))
        yield pieces, states


def _states_in_reach(
    middles: np.ndarray, reach: np.ndarray, angles: Sequence[int], states: np.ndarray, window: Window
) -> np.ndarray:
    """By (point, state): whether a section through the point meets it. Sections are ``reach``, turned by each angle."""
    present = np.zeros((len(middles), STATE_COUNT), bool)
    for first, angle in product(range(0, len(middles), SECTION_BATCH), angles):
        batch = np.arange(first, min(first + SECTION_BATCH, len(middles)))
        turned = apply(Affine.rotation(angle), reach[batch])
        sections = Segments(middles[batch] - turned, middles[batch] + turned, batch)
        pieces = sections.cut(window)
        inside, cells = cells_of(sections.at(pieces.segment, pieces.middle), window)
        present[batch[pieces.segment[inside]], states[cells]] = True
    return present


def _assured(present: np.ndarray) -> np.ndarray:
    """The true line may lie anywhere in reach. So it is in the best or minimum extent only if all of that is."""
    any_wet = present[:, WET].any(1)
    in_doubt = present[:, (DRY, POSSIBLE, UNOBSERVED)].any(1)
    rules = [any_wet & in_doubt, present[:, LIKELY], present[:, SURE], present[:, UNOBSERVED]]
    return np.select(rules, [POSSIBLE, LIKELY, SURE, UNOBSERVED], DRY)


def surest_along_outlines(polygons: np.ndarray, bands: np.ndarray, ground: Ground, store: TileStore) -> np.ndarray:
    """The surest wet state that each polygon's outline has somewhere, wherever in its band it lies; else DRY."""
    edges = Segments.around(shapely.segmentize(polygons, BAND_STEP_PX))
    surest = np.full(len(polygons), DRY)
    for pieces, states in states_along(edges, half_widths(edges, bands), ground, store, ALL_ROUND):
        wet = np.isin(states, WET)
        np.maximum.at(surest, edges.owner[pieces.segment[wet]], states[wet])
    return surest
