"""Rasters of counts. A cell's count is spread evenly over it, so every part of it is counted exactly once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.geometry.area import burn
from plumbmap.geometry.cells import Segments, integrals
from plumbmap.geometry.clipping import Footprint
from plumbmap.geometry.projection import nearest_turn, short_segments, turns, x_period
from plumbmap.grid import Window, apply, crs_name
from plumbmap.io.tile_store import TileStore
from plumbmap.notices import warn
from plumbmap.products.exposure.ground import OUTSIDE, UNOBSERVED, Ground
from plumbmap.scenes.images import open_source
from plumbmap.scenes.source import Source

TILE_CELLS = 1024
MOST_CELLS = 2 * 10**9
"""Under the scene, the area and the zones together. So many take a few minutes to read."""
LEAST_COVER = 0.99
"""A raster that covers a smaller share of the scene is reported."""


@dataclass(frozen=True, eq=False)
class CountRaster:
    """A raster of counts, opened for one scene."""

    source: Source
    ground: Ground
    beyond: np.ndarray
    """The ground that is counted but not mapped, in the raster's cells: of the whole, and then of each zone."""
    touches_scene: bool

    @classmethod
    def open(cls, given: Any, ground: Ground) -> CountRaster:
        """Check the raster. None of its cells is read yet."""
        source = open_source(given)
        _require_counts(source, ground)
        grid = ground.grid
        mapped = _from_pixels(grid.window.box, source, ground)
        asked = mapped if ground.area is None else _from_pixels(ground.area, source, ground)
        zones = _in_cells(ground.zones.whole, ground.zones.crs, source)
        if ground.area is None:
            asked = shapely.union_all([mapped, *zones[ground.zones.beyond > 0]])
        else:
            zones = shapely.intersection(zones, asked)
        cells = shapely.area(shapely.intersection(asked, source.grid.window.box))
        if cells > MOST_CELLS:
            raise InputError(
                f"{source.label} has {cells:,.0f} cells under the scene and its zones; the limit is {MOST_CELLS:,}. "
                "Give --area, or a coarser raster."
            )
        covered = shapely.intersection(mapped, source.grid.window.box)
        _mention_cover(shapely.intersection(covered, asked), source, ground)
        beyond = shapely.difference([asked, *np.where(ground.zones.beyond > 0, zones, shapely.Polygon())], mapped)
        return cls(source, ground, beyond, not covered.is_empty)

    def tally(self, store: TileStore) -> np.ndarray:
        """The counts by zone and state."""
        tally = self.ground.blank_tally()
        for window in store.windows if self.touches_scene else []:
            tally += self._tally_tile(self.ground.states(store, window), window)
        tally[:, UNOBSERVED] += self._sums_beyond()
        return np.maximum(tally, 0)

    def _tally_tile(self, states: np.ndarray, window: Window) -> np.ndarray:
        """The counts are summed round the outline of each state, which is far shorter work than resampling them."""
        zones = self.ground.zones.area
        outlines = {0: _outlines(states, window)}
        for zone in zones.tree.query(window.box, "intersects"):
            part = Window.around(shapely.bounds(zones.shapes[zone]).reshape(2, 2)).overlap(window)
            if 0 not in part.shape:
                inside = burn([zones.shapes[zone]], part)
                outlines[zone + 1] = _outlines(np.where(inside, part.cut(states, window), OUTSIDE), part)
        start, end, sides = map(np.concatenate, zip(*outlines.values()))
        rows = np.repeat(list(outlines), [len(own[0]) for own in outlines.values()])
        sums = sum(self._integrals(edges) for edges in self._on_raster(start, end))
        tally = self.ground.blank_tally()
        np.add.at(tally, (rows, sides[:, 0]), sums)
        np.subtract.at(tally, (rows, sides[:, 1]), sums)
        tally[:, OUTSIDE] = 0
        # The direction of an outline is reversed if one grid is the mirror image of the other.
        return np.abs(tally)

    def _on_raster(self, start: np.ndarray, end: np.ndarray) -> Iterator[Segments]:
        """Segments of the scene in the raster's cells, once for each turn of the earth where they may meet it."""
        grid = self.source.grid
        xy = self.ground.grid.from_pixels(np.stack([start, end]), grid.crs)
        centre = self.ground.grid.from_pixels(self.ground.grid.centre, grid.crs)[0]
        xy[..., 0] = nearest_turn(xy[..., 0], centre, x_period(grid.crs))
        for shift in turns(grid.crs):
            cells = apply(~grid.transform, xy + np.array([shift, 0]))
            yield Segments(cells[0], cells[1], np.arange(len(start)))

    def _integrals(self, edges: Segments, within: shapely.Geometry | None = None) -> np.ndarray:
        """`integrals` over as much of the raster as the edges enclose, which is all inside ``within`` if given."""
        sums = np.zeros(len(edges))
        if not len(edges):
            return sums
        under = Window.around(edges.bounds.reshape(-1, 2)).overlap(self.source.grid.window)
        for tile in self.source.grid.part(under).tiles(TILE_CELLS):
            window = tile._replace(row=under.row + tile.row, col=under.col + tile.col)
            if within is None or within.intersects(window.box):
                _, top, right, bottom = edges.bounds.T
                near = (right > window.col) & (bottom > window.row) & (top < window.row + window.height)
                sums[near] += integrals(edges.where(near), self._read(window), window)[0]
        return sums

    def _sums_beyond(self) -> np.ndarray:
        edges = Segments.around(self.beyond)
        return np.bincount(edges.owner, self._integrals(edges, self.beyond[0]), len(self.beyond))

    def _read(self, window: Window) -> np.ndarray:
        counts = self.source.read(self.source.grid.part(window))
        if (counts < 0).any():
            warn("%s has negative values, which are taken as no data.", self.source.label)
        return np.where(counts > 0, counts, 0).astype(float)


def _outlines(states: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start and end of every pixel edge between two states, and the states on its inner and outer side."""
    padded = np.pad(states, 1, constant_values=OUTSIDE)
    row, col = np.nonzero(padded[1:-1, :-1] != padded[1:-1, 1:])
    down = np.stack([col, row], axis=1)
    beside = np.stack([padded[row + 1, col], padded[row + 1, col + 1]], axis=1)
    row, col = np.nonzero(padded[:-1, 1:-1] != padded[1:, 1:-1])
    across = np.stack([col, row], axis=1)
    below_above = np.stack([padded[row + 1, col + 1], padded[row, col + 1]], axis=1)
    origin = np.array([window.col, window.row], float)
    start = np.concatenate([down, across])
    end = np.concatenate([down + np.array([0, 1]), across + np.array([1, 0])])
    return start + origin, end + origin, np.concatenate([beside, below_above])


def _require_counts(source: Source, ground: Ground) -> None:
    if len(source.layers) != 1:
        raise InputError(f"{source.label} has {len(source.layers)} bands. A raster of counts has one.")
    if source.grid.on_earth != ground.grid.on_earth or (source.grid.crs is None) != (ground.grid.crs is None):
        raise InputError(
            f"{source.label} ({crs_name(source.grid.crs)}) cannot be laid over {ground.scene.label} "
            f"({crs_name(ground.grid.crs)}). Assign it its real CRS."
        )
    if source.layers[0].palette is not None:
        warn("%s has a colour table, as maps of classes do, but its values are added up as counts.", source.label)


def _mention_cover(covered: shapely.Geometry, source: Source, ground: Ground) -> None:
    on_scene = shapely.transform(
        covered, lambda cells: ground.grid.to_pixels(apply(source.grid.transform, cells), source.grid.crs)
    )
    box = ground.grid.window.box
    share = on_scene.area / (box if ground.area is None else box.intersection(ground.area)).area
    if share < LEAST_COVER:
        label = ground.scene.label
        warn("%s covers %d%% of %s. Nothing is counted on the rest.", source.label, 100 * share, label)


def _from_pixels(shape: shapely.Geometry, source: Source, ground: Ground) -> shapely.Geometry:
    on_map = shapely.transform(np.array([shape]), lambda xy: apply(ground.grid.transform, xy))
    return _in_cells(on_map, ground.grid.crs, source)[0]


def _in_cells(polygons: np.ndarray, crs: str | None, source: Source) -> np.ndarray:
    """Polygons in the raster's (column, row) coordinates, cut off somewhere beyond it."""
    placed = np.full(len(polygons), shapely.Polygon())
    if len(polygons):
        parts, rows = Footprint(source.grid, source.grid.window, crs).clip(short_segments(polygons, crs))
        is_polygon = shapely.get_dimensions(parts) == 2
        shapely.multipolygons(parts[is_polygon], indices=rows[is_polygon], out=placed)
    return shapely.make_valid(placed, method="structure", keep_collapsed=False)
