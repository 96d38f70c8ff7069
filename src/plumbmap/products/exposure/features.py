"""Points and polygons by their number. Each counts once, by the weightiest state that any part of it has."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from plumbmap.codes import DRY, LIKELY, POSSIBLE, SURE
from plumbmap.geometry.cells import Segments, cells_of, integrals, meeting
from plumbmap.geometry.projection import joined_at_seam, x_period
from plumbmap.grid import ROUNDING_PX, Grid
from plumbmap.io.tile_store import TileStore
from plumbmap.products.exposure.along import surest_along_outlines
from plumbmap.products.exposure.ground import STATE_COUNT, UNOBSERVED, WET, Ground, Places, weightiest

LEAST_OVERLAP_PX = 1e-6
"""A smaller area is float error, as where a wall lies on the edge of a pixel."""
POLYGON_BATCH = 30_000
"""Cut into pixels at once, which bounds memory."""
NEARBY_M = 200
"""Features this close to each other are one stop for a field team."""


def point_overlaps(points: np.ndarray, ground: Ground, store: TileStore) -> np.ndarray:
    """By (shape, state): 1 where a point or multipoint, in pixels, lies on ground of that state."""
    amounts = np.zeros((len(points), STATE_COUNT))
    xy, rows = shapely.get_coordinates(points, return_index=True)
    for window in store.windows:
        inside, cells = cells_of(xy, window)
        if inside.any():
            amounts[rows[inside], ground.states(store, window)[cells]] = 1
    return amounts


def overlaps(polygons: np.ndarray, ground: Ground, store: TileStore) -> np.ndarray:
    """By (shape, state): the area that a polygon, in pixels, shares with ground of that state."""
    amounts = np.zeros((len(polygons), STATE_COUNT))
    bounds = shapely.bounds(polygons)
    for window in store.windows:
        near = np.flatnonzero(meeting(bounds, window.box.bounds))
        if not len(near):
            continue
        states = ground.states(store, window)
        present = [state for state in (DRY, *WET, UNOBSERVED) if (states == state).any()]
        masks = (states == np.array(present, np.uint8)[:, None, None]).astype(np.int16)
        for batch in np.array_split(near, len(near) // POLYGON_BATCH + 1):
            edges = Segments.around(polygons[batch])
            for state, parts in zip(present, integrals(edges, masks, window)):
                amounts[batch, state] += np.bincount(edges.owner, parts, len(batch))
    return amounts


def states_of(amounts: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """From `overlaps`, and whether each feature also lies on ground beyond the scene."""
    present = amounts > LEAST_OVERLAP_PX
    present[:, UNOBSERVED] |= beyond
    return weightiest(present)


def banded_states(
    polygons: np.ndarray, bands: np.ndarray, beyond: np.ndarray, ground: Ground, store: TileStore
) -> np.ndarray:
    """As `states_of`, where each outline may lie anywhere in its band.

    A polygon is in the best or minimum extent only if it touches that wherever the outline lies. It is in the maximum
    if its band touches water at all.
    """
    bands = np.where(shapely.is_missing(bands), shapely.Polygon(), bands)
    widest = states_of(overlaps(shapely.union(polygons, bands), ground, store), beyond)
    core = states_of(overlaps(shapely.difference(polygons, bands), ground, store), beyond)
    surest = np.maximum(np.where(np.isin(core, WET), core, DRY), surest_along_outlines(polygons, bands, ground, store))
    return np.where(np.isin(widest, WET), np.maximum(surest, POSSIBLE), widest).astype(np.uint8)


def reach_beyond(shapes: np.ndarray, pixels: np.ndarray, crs: str | None, ground: Ground) -> np.ndarray:
    """Which features lie, at least in part, on ground that is asked for but is off the grid."""
    bounds = shapely.bounds(pixels)
    sides = np.array(ground.grid.shape[::-1])
    on_grid = ((bounds[:, :2] > -ROUNDING_PX) & (bounds[:, 2:] < sides + ROUNDING_PX)).all(1)
    # A point on the far edge is in no pixel, and an island far away leaves no trace in the clipped shape.
    on_grid &= (bounds[:, :2] < sides).all(1) & (bounds[:, 2:] >= 0).all(1)
    on_grid &= ground.scene_from(crs).holds(shapely.bounds(joined_at_seam(shapes, x_period(crs))))
    beyond = ~on_grid
    if ground.area is not None:
        suspects = np.flatnonzero(beyond)
        parts, rows = ground.area_from(crs).clip(shapes[suspects])
        beyond[:] = False
        beyond[suspects[rows[shapely.intersects(ground.area_beyond, parts)]]] = True
    return beyond


def places_of(shapes: np.ndarray, crs: str | None, ground: Ground) -> Places:
    """A feature belongs to the zone that holds its centroid, so zones that tile the ground add up."""
    if not ground.zones.names:
        return Places(np.zeros(0, int), np.zeros(0, int))
    shapes = joined_at_seam(shapes, x_period(crs))
    xy, rows = shapely.get_coordinates(shapely.centroid(shapes), return_index=True)
    bounds = shapely.bounds(shapes[rows])
    places = ground.locate(xy.clip(bounds[:, :2], bounds[:, 2:]), crs)  # that of a twisted polygon can lie anywhere
    return Places(rows[places.item], places.zone)


def tally_of(states: np.ndarray, places: Places, ground: Ground) -> np.ndarray:
    """One for each feature."""
    return ground.tally(np.eye(STATE_COUNT)[states], places)


def neighbours(pixels: np.ndarray, states: np.ndarray, grid: Grid) -> np.ndarray:
    """For each wet feature, how many others in the best estimate lie within NEARBY_M."""
    metres = _middles(pixels) @ grid.centre_jacobian.T
    is_best = states >= LIKELY
    return KDTree(metres[is_best]).query_ball_point(metres, NEARBY_M, return_length=True) - is_best


def best_areas(pixels: np.ndarray, amounts: np.ndarray, grid: Grid) -> np.ndarray:
    """The true area of each polygon that lies in the best estimate, from its `overlaps`."""
    areas = amounts[:, LIKELY] + amounts[:, SURE]
    on_grid = _middles(pixels).clip(0, grid.shape[::-1])
    return np.where(areas > LEAST_OVERLAP_PX, areas, 0) * grid.pixel_area(on_grid)


def _middles(shapes: np.ndarray) -> np.ndarray:
    return shapely.bounds(shapes).reshape(-1, 2, 2).mean(1)
