"""The ground that assets are counted on: the scene, the area that was asked for, and the zones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from plumbmap.codes import DRY, EXCLUDED, LIKELY, NORMAL, POSSIBLE, SURE
from plumbmap.geometry.cells import Borders
from plumbmap.geometry.clipping import Footprint
from plumbmap.geometry.projection import metres_per_unit, nearest_turn, x_period
from plumbmap.grid import Grid, Window, reproject
from plumbmap.io.placement import MARGIN_PX
from plumbmap.io.tile_store import TileStore
from plumbmap.products.areas import Zones, area_beyond
from plumbmap.scenes.scene import Scene

UNOBSERVED = EXCLUDED
OUTSIDE = EXCLUDED + 1
"""The state of ground outside the area, which is not counted at all."""
STATE_COUNT = OUTSIDE + 1
WET = (POSSIBLE, LIKELY, SURE)
NUDGE_M = (1e-4, 1.7e-4)
"""A point is looked up this far aside, so that one exactly on a border falls in one zone, not in both or neither."""


@dataclass(frozen=True, eq=False)
class Places:
    """Which items lie in which zones, as pairs. Zones may overlap, and need not cover everything."""

    item: np.ndarray
    zone: np.ndarray

    def first_zone(self, count: int) -> np.ndarray:
        """For each of ``count`` items its first zone, or -1."""
        order = np.lexsort((self.zone, self.item))
        items, first = np.unique(self.item[order], return_index=True)
        zones = np.full(count, -1)
        zones[items] = self.zone[order][first]
        return zones


@dataclass(frozen=True, eq=False)
class Ground:
    """A tally is an array of amounts by (zone, state), whose first row is for the whole."""

    scene: Scene
    zones: Zones

    @property
    def grid(self) -> Grid:
        """Of the mapped ground."""
        return self.scene.grid

    @property
    def area(self) -> shapely.Geometry | None:
        """In pixels."""
        return self.scene.area

    @cached_property
    def area_beyond(self) -> shapely.Geometry:
        """The part of the area that the grid does not reach, in pixels."""
        beyond = area_beyond(self.scene)
        shapely.prepare(beyond)
        return beyond

    @cached_property
    def area_borders(self) -> Borders:
        """In pixels."""
        return Borders.of(np.array([self.area_beyond]))

    @cached_property
    def zone_borders(self) -> Borders:
        """In the zones' own CRS."""
        return Borders.of(self.zones.whole)

    def scene_from(self, crs: str | None) -> Footprint:
        """The grid with a margin, as seen from another CRS."""
        return Footprint(self.grid, self.grid.window.grown(MARGIN_PX), crs)

    def area_from(self, crs: str | None) -> Footprint:
        """The same, grown to hold all of the area."""
        corners = shapely.get_coordinates([self.grid.window.box, shapely.envelope(self.area)])
        return Footprint(self.grid, Window.around(corners).grown(MARGIN_PX), crs)

    def states(self, store: TileStore, window: Window) -> np.ndarray:
        """The state of each pixel. The window may reach past the grid."""
        extent = store.read("extent", window)[0]
        states = np.minimum(extent, UNOBSERVED)
        states[extent == NORMAL] = DRY
        if self.area is not None:
            states[~self.scene.inside(window)] = OUTSIDE
        return states

    def on_zones(self, xy: np.ndarray, crs: str | None) -> np.ndarray:
        """Points in the zones' CRS, on the turn of the earth where the zones are."""
        placed = reproject(xy, crs, self.zones.crs).copy()
        left, _, right, _ = self._zone_bounds
        placed[:, 0] = nearest_turn(placed[:, 0], (left + right) / 2, x_period(self.zones.crs))
        return placed

    @cached_property
    def _zone_bounds(self) -> np.ndarray:
        return shapely.total_bounds(self.zones.whole)

    def locate(self, xy: np.ndarray, crs: str | None) -> Places:
        """The zones that points lie in, on the scene or anywhere else."""
        if not self.zones.names:
            return Places(np.zeros(0, int), np.zeros(0, int))
        placed = self.on_zones(xy, crs) + np.divide(NUDGE_M, metres_per_unit(self.zones.crs))
        near = np.flatnonzero(((placed >= self._zone_bounds[:2]) & (placed <= self._zone_bounds[2:])).all(1))
        zone, item = shapely.STRtree(shapely.points(placed[near])).query(self.zones.whole)
        item = near[item]
        shapely.prepare(self.zones.whole)
        inside = shapely.contains_xy(self.zones.whole[zone], *placed[item].T)
        return Places(item[inside], zone[inside])

    def zone_names(self, zones: np.ndarray) -> np.ndarray:
        """The names of zones by their numbers; an empty one for -1."""
        return np.array([*self.zones.names, ""], object)[zones]

    def blank_tally(self) -> np.ndarray:
        """With nothing counted."""
        return np.zeros((len(self.zones.names) + 1, STATE_COUNT))

    def tally(self, amounts: np.ndarray, places: Places) -> np.ndarray:
        """Add up ``amounts`` by (item, state)."""
        tally = self.blank_tally()
        tally[0] = amounts.sum(0)
        for state, column in enumerate(amounts.T):
            tally[1:, state] = np.bincount(places.zone, column[places.item], len(self.zones.names))
        return tally


def weightiest(present: np.ndarray) -> np.ndarray:
    """For items that have several states, marked by (item, state), the one that stands for each."""
    order = (SURE, LIKELY, POSSIBLE, UNOBSERVED, DRY)
    return np.select([present[:, state] for state in order], order, OUTSIDE).astype(np.uint8)


def ranked(*merits: np.ndarray) -> np.ndarray:
    """Ranks from 1, the greatest merit first. Later merits settle ties, and then the given order."""
    order = np.lexsort([-merit.astype(float) for merit in reversed(merits)])
    return np.argsort(order) + 1
