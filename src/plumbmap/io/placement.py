"""Laying vectors over a scene, and saying what is wrong when they do not fit."""

import warnings
from typing import Any, Protocol

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError
from pyproj.transformer import AreaOfInterest, TransformerGroup

from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.geometry.clipping import Footprint
from plumbmap.geometry.projection import METRES_PER_RADIAN, metres_per_unit, nearest_turn, subdivided, x_period
from plumbmap.geometry.shapes import collected, longest_segments, only
from plumbmap.grid import SAME_PLACE_PX, Grid, crs_name, extent, same_crs
from plumbmap.io.vectors import crs_of, geometries, label_of, read_vectors
from plumbmap.notices import warn

MARGIN_PX = 128
"""Shapes are kept this far beyond a scene, for windows that reach past its edge."""
LARGEST_DEGREES = (361, 90.001, 361, 90.001)
"""Bounds in degrees, with room for the rounding that world maps have at the poles."""
ROUNDING_M = 0.02
"""Rounding to 7 decimals of a degree, as OpenStreetMap does, puts a point up to 1.6 cm from a line that it was on."""
BEND_PX = 0.5
"""A segment that the projection bends by more than this needs more vertices."""
FOLD_PX = 32
"""A feature drawn this far from its true course would be looked for on other ground."""
STEEPEST_TANGENT = 12
"""Of 85 degrees of latitude, where parallels bend most among the places that imagery covers."""
SPRAWL_M = 1_000_000
"""A shape this large in the scene's projection may be folded by it, however short its segments."""
MOST_ADDED_VERTICES = 10_000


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


def footprint_of(frame: gpd.GeoDataFrame, label: str, scene: Placed, margin_px: int) -> Footprint:
    """The scene as seen from the layer's CRS, once that CRS is known to be plausible."""
    crs = crs_of(frame)
    if (crs is None) != (scene.grid.crs is None):
        lacking = label if crs is None else scene.label
        remedy = ", in a format that stores it, such as GeoPackage" if crs is None else ""
        raise InputError(f"{lacking} has no CRS; assign it one{remedy}. {_both_extents(frame, label, scene)}")
    if crs and CRS(crs).is_geographic and (np.abs(frame.total_bounds) > LARGEST_DEGREES).any():
        raise InputError(
            f"{label} claims degrees, as GeoJSON does by default, but holds projected numbers; assign its real CRS. "
            + _both_extents(frame, label, scene)
        )
    try:
        scene.grid.from_pixels(scene.grid.centre, crs)
    except ProjError as error:
        raise InputError(
            f"There is no way from the CRS of {label} to that of {scene.label}; assign the right one. "
            + _both_extents(frame, label, scene)
        ) from error
    return Footprint(scene.grid, scene.grid.window.grown(margin_px), crs)


def _is_blank(shapes: np.ndarray) -> bool:
    return bool((shapely.is_missing(shapes) | shapely.is_empty(shapes)).all())


def parts_in_pixels(
    frame: gpd.GeoDataFrame, label: str, scene: Placed, margin_px: int = MARGIN_PX
) -> tuple[np.ndarray, np.ndarray]:
    """Valid points, lines and polygons in the scene's (column, row) coordinates, and the row of each.

    Shapes may be of any size. They are true up to ``margin_px`` from the scene, and are cut off somewhere beyond.
    """
    shapes = geometries(frame)
    if _is_blank(shapes):
        return shapes[:0], np.zeros(0, int)
    return footprint_of(frame, label, scene, margin_px).clip(shapes)


def in_pixels(frame: gpd.GeoDataFrame, label: str, scene: Placed) -> np.ndarray:
    """The features in the scene's (column, row) coordinates, vertex for vertex.

    None stands for those that the scene's projection cannot hold, or would put on the scene where they are not.
    """
    shapes = geometries(frame)
    if _is_blank(shapes):
        return np.full(len(frame), None)
    footprint = footprint_of(frame, label, scene, MARGIN_PX)
    placed = footprint.project(shapes)
    placed[_misplaced(shapes, placed, footprint, FOLD_PX)] = None
    lost, _ = footprint.clip(only(shapes, shapely.is_missing(placed)))
    if shapely.intersects(scene.outline, lost).any():
        warn("%s has features that reach too far for the projection of %s; clip them to it.", label, scene.label)
    return placed


def densified(frame: gpd.GeoDataFrame, label: str, scene: Placed) -> np.ndarray:
    """The geometries in their own CRS, with more vertices in those whose long segments bend on the scene."""
    shapes = geometries(frame)
    if _is_blank(shapes):
        return shapes
    footprint = footprint_of(frame, label, scene, MARGIN_PX)
    for row in _misplaced(shapes, footprint.project(shapes), footprint, BEND_PX):
        length = max(footprint.segment_length, shapes[row].length / MOST_ADDED_VERTICES)
        shapes[row] = subdivided(shapes[row], length, x_period(footprint.crs))
    return shapes


def _misplaced(shapes: np.ndarray, placed: np.ndarray, footprint: Footprint, tolerance_px: float) -> np.ndarray:
    """Rows whose vertex-for-vertex placement is, on the scene, more than the tolerance from where they truly lie."""
    if same_crs(footprint.crs, footprint.grid.crs):
        return np.zeros(0, int)
    # A segment of L metres bends by about L^2 / 8R, times the tangent of the latitude.
    shortest_bent = np.sqrt(8 * METRES_PER_RADIAN * tolerance_px * footprint.grid.pixel_size / STEEPEST_TANGENT)
    long = longest_segments(shapes) * metres_per_unit(footprint.crs) > shortest_bent
    left, top, right, bottom = shapely.bounds(placed).T
    sprawling = np.maximum(right - left, bottom - top) * footprint.grid.pixel_size > SPRAWL_M
    suspects = np.flatnonzero((long | sprawling) & ~shapely.is_missing(placed))
    parts, rows = footprint.clip(shapes[suspects])
    true = collected(parts, rows, len(suspects))
    drawn = shapely.intersection(shapely.make_valid(placed[suspects]), footprint.window.box)
    box = footprint.grid.window.box
    wrong = _strays(drawn, true, box, tolerance_px) | _strays(true, drawn, box, tolerance_px)
    return suspects[wrong]


def _strays(shapes: np.ndarray, others: np.ndarray, box: shapely.Polygon, tolerance: float) -> np.ndarray:
    """Which shapes have, inside the box, a point beyond the tolerance from the other of their row."""
    inside = shapely.intersection(shapes, box)
    return ~shapely.is_empty(inside) & ~shapely.covers(shapely.buffer(others, tolerance), inside)


def require_overlap(shapes: np.ndarray, frame: gpd.GeoDataFrame, label: str, scene: Placed) -> None:
    """Refuse a layer none of whose lines or polygons, given as ``shapes`` in pixels, is on the scene."""
    if not (shapely.length(geometries(frame)) > 0).any():
        raise InputError(f"{label} holds no line or polygon.")
    if shapely.intersects(scene.outline, shapes[shapely.length(shapes) > 0]).any():
        return
    gap_px = np.nanmin(shapely.distance(in_pixels(frame, label, scene), scene.outline), initial=np.inf)
    gap = gap_px * scene.grid.pixel_size
    away = f"{gap / 1000:,.0f} km" if gap > 5000 and scene.grid.crs else f"{gap:,.0f} {scene.grid.unit}"
    nearest = f"; the nearest is {away} away" if np.isfinite(gap) else ""
    raise InputError(
        f"{label} has no feature inside {scene.label}{nearest}. "
        f"Check that its CRS really is {crs_name(crs_of(frame))}. {_both_extents(frame, label, scene)}"
    )


def rounding(frame: gpd.GeoDataFrame, grid: Grid) -> float:
    """How far apart, in the layer's units, two points on the grid may be and still be meant as one."""
    crs = crs_of(frame)
    if crs and CRS(crs).is_geographic:
        return ROUNDING_M / metres_per_unit(crs)
    step_px = ROUNDING_M / grid.pixel_sides[0] if crs else SAME_PLACE_PX
    start, end = grid.from_pixels(grid.centre + np.array([[0, 0], [step_px, 0]]), crs)
    end[0] = nearest_turn(end[0], start[0], x_period(crs))
    return float(np.linalg.norm(end - start))


def datum_step(crs: str | None, grid: Grid) -> str | None:
    """Describe the change of datum from ``crs`` to the grid's, and warn if it is coarser than a pixel."""
    if not crs or not grid.crs or not grid.on_earth:
        return None
    source = CRS(crs).geodetic_crs
    target = CRS(grid.crs).geodetic_crs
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
    """The polygons of a file or a GeoDataFrame, as a mask on the scene."""
    frame = read_vectors(source)
    shapes = geometries(frame)
    if not _is_blank(shapes) and not (shapely.get_dimensions(shapes) == 2).any():
        raise InputError(f"{label_of(source)} holds no polygon.")
    parts, _ = parts_in_pixels(frame, label_of(source), scene)
    return Area(parts[shapely.get_dimensions(parts) == 2])
