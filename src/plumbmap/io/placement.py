"""Laying vectors over a scene, and saying what is wrong when they do not fit."""

from __future__ import annotations

import warnings
from typing import Any, Protocol

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS
from pyproj.transformer import AreaOfInterest, TransformerGroup

from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.geometry.shapes import simple_parts
from plumbmap.grid import Grid, crs_name, extent
from plumbmap.io.vectors import crs_of, geometries, label_of, read_vectors
from plumbmap.notices import warn


class Placed(Protocol):
    """What placing vectors needs to know of a scene."""

    @property
    def grid(self) -> Grid: ...

    @property
    def label(self) -> str: ...

    @property
    def outline(self) -> shapely.Geometry: ...


def _both_extents(frame: gpd.GeoDataFrame, label: str, scene: Placed) -> str:
    return (
        f"{label} spans {extent(frame.total_bounds)} ({crs_name(crs_of(frame))}); "
        f"{scene.label} spans {extent(scene.grid.bounds)} ({crs_name(scene.grid.crs)})."
    )


def in_pixels(frame: gpd.GeoDataFrame, label: str, scene: Placed) -> np.ndarray:
    """The features in the scene's (column, row) coordinates; None for those that its projection cannot hold."""
    crs, shapes = crs_of(frame), geometries(frame)
    if (shapely.is_missing(shapes) | shapely.is_empty(shapes)).all():
        return np.full(len(frame), None)
    if (crs is None) != (scene.grid.crs is None):
        lacking = label if crs is None else scene.label
        raise InputError(f"{lacking} has no CRS; assign it one. {_both_extents(frame, label, scene)}")
    if crs and CRS(crs).is_geographic and (np.abs(frame.total_bounds) > (360, 90, 360, 90)).any():
        raise InputError(
            f"{label} claims degrees, as GeoJSON does by default, but holds projected numbers; assign its real CRS. "
            + _both_extents(frame, label, scene)
        )
    xy, owner = shapely.get_coordinates(shapes, return_index=True)
    with np.errstate(invalid="ignore"):
        pixels = scene.grid.to_pixels(xy, crs)
    placed = shapely.set_coordinates(shapely.force_2d(shapes), np.nan_to_num(pixels, posinf=0, neginf=0))
    placed[owner[~np.isfinite(pixels).all(1)]] = None
    return placed


def require_overlap(shapes: np.ndarray, frame: gpd.GeoDataFrame, label: str, scene: Placed) -> None:
    if not (shapely.length(shapes) > 0).any() and not (shapely.length(geometries(frame)) > 0).any():
        raise InputError(f"{label} holds no line or polygon.")
    if shapely.intersects(scene.outline, shapes[shapely.length(shapes) > 0]).any():
        return
    gap = np.nanmin(shapely.distance(shapes, scene.outline), initial=np.inf) * scene.grid.pixel_size
    away = f"{gap / 1000:,.0f} km" if gap > 5000 and scene.grid.crs else f"{gap:,.0f} {scene.grid.unit}"
    nearest = f"; the nearest is {away} away" if np.isfinite(gap) else ""
    raise InputError(
        f"{label} has no feature inside {scene.label}{nearest}. "
        f"Check that its CRS really is {crs_name(crs_of(frame))}. {_both_extents(frame, label, scene)}"
    )


def datum_step(crs: str | None, grid: Grid) -> str | None:
    """Describe the change of datum from ``crs`` to the grid's, and warn if it is coarser than a pixel."""
    if not crs or not grid.crs or not grid.on_earth:
        return None
    source, target = CRS(crs).geodetic_crs, CRS(grid.crs).geodetic_crs
    if source is None or target is None or source.datum == target.datum:
        return None
    lonlat = grid.from_pixels(shapely.get_coordinates(grid.window.box), "EPSG:4326")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PROJ's own note on missing grids; ours below says what follows from it
        group = TransformerGroup(source, target, area_of_interest=AreaOfInterest(*lonlat.min(0), *lonlat.max(0)))
    accuracy = group.transformers[0].accuracy if group.transformers else -1
    quality = f"good to {accuracy:g} m" if accuracy >= 0 else "of unknown accuracy"
    step = f"{source.name} to {target.name}, {quality}"
    if accuracy < 0 or accuracy > grid.pixel_size:
        warn(
            "The datum step from the labels to the image (%s) may be off by more than a pixel, "
            "which would look like label error.%s",
            step,
            "" if group.best_available else " PROJ has a better one that needs a grid file: see `pyproj sync`.",
        )
    return step


def open_polygons(source: Any, scene: Placed) -> Area:
    parts, _ = simple_parts(shapely.make_valid(in_pixels(read_vectors(source), label_of(source), scene)))
    if len(parts) and not (shapely.get_dimensions(parts) == 2).any():
        raise InputError(f"{label_of(source)} holds no polygon.")
    return Area(parts[shapely.get_dimensions(parts) == 2])
