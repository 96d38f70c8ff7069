"""The extents as vectors: polygons and centre lines."""

from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.codes import EXTENTS, LIKELY, SURE
from plumbmap.geometry.skeletons import centre_lines
from plumbmap.geometry.tracing import outlines
from plumbmap.grid import Grid, Window, apply
from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import write_layer


def on_map(pixels: np.ndarray, grid: Grid, **columns: np.ndarray) -> gpd.GeoDataFrame:
    """Shapes in pixel coordinates as a frame in the grid's CRS."""
    shapes = shapely.transform(pixels, partial(apply, grid.transform))
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=grid.crs)


def write_polygons(store: TileStore, path: Path) -> None:
    """A layer for each extent, with every polygon's true area."""
    grid = store.grid
    area_field = "area_m2" if grid.crs else "area_px"
    for name, lowest in EXTENTS.items():
        tiles = ((window, _inside(store, lowest, window)) for window in store.windows)
        for number, polygons in enumerate(outlines(tiles)):
            middles = shapely.bounds(polygons).reshape(-1, 2, 2).mean(1)
            areas = shapely.area(polygons) * grid.pixel_area(middles)
            write_layer(on_map(polygons, grid, **{area_field: areas}), path, name, append=number > 0, kind="Polygon")


def traced(store: TileStore) -> np.ndarray:
    """The centre lines of the best estimate, in pixel coordinates."""
    return centre_lines(partial(_inside, store, LIKELY), store.windows)


def write_lines(store: TileStore, path: Path) -> None:
    """The centre lines, with their lengths."""
    lines = traced(store)
    lengths = shapely.length(lines) * store.grid.pixel_size
    write_layer(on_map(lines, store.grid, length=lengths), path, "lines", kind="LineString")


def _inside(store: TileStore, lowest: int, window: Window) -> np.ndarray:
    extent = store.read("extent", window)[0]
    return (extent >= lowest) & (extent <= SURE)
