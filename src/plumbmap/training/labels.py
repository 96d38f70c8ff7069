"""Masks and vectors as class codes on a scene's grid."""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.geometry.area import Area
from plumbmap.grid import SAME_PLACE_PX, Grid, Window
from plumbmap.io.placement import open_polygons, parts_in_pixels, require_overlap
from plumbmap.io.vectors import field, is_vector, label_of, lengths, read_vectors, storable
from plumbmap.scenes.masks import UNKNOWN, MaskLabels, open_mask
from plumbmap.scenes.scene import Scene
from plumbmap.settings import LabelSettings, Vectors

ONE_CLASS = "feature"
DEFAULT_WIDTH_PX = 5.0
NEAR_PX = 32
"""How far from a vector label ground is taken to be background, where the labels are not declared complete."""
LEAST_RADIUS_PX = (0.71, 0.501)
"""For points and for lines: so much always takes in a pixel's centre, however they lie between the centres."""
LONGEST_CLASS_NAME = 200


def _is_all(complete: Vectors | None) -> bool:
    return isinstance(complete, str) and complete == "all"


def complete_area(complete: Vectors | None, scene: Scene) -> Area:
    """Ground of the scene given as polygons, as the word 'all', or as None for no ground."""
    if complete is None:
        return Area(np.array([], object))
    if _is_all(complete):
        return Area(np.array([scene.grid.window.box]))
    clipped = shapely.intersection(open_polygons(complete, scene).shapes, scene.grid.window.box)
    return Area(clipped[shapely.area(clipped) > 0])


def class_names(frame: gpd.GeoDataFrame, class_field: str | None) -> np.ndarray:
    """Each feature's class as text. Features with no value form the class 'other'."""
    if class_field is None:
        return np.full(len(frame), ONE_CLASS)
    text = storable(field(frame, class_field)).convert_dtypes().astype("string")
    names = text.str.strip().str.slice(0, LONGEST_CLASS_NAME)
    return names.fillna("other").replace("", "other").to_numpy(str)


def widths(frame: gpd.GeoDataFrame, settings: LabelSettings, default: float) -> np.ndarray:
    """Each feature's width in metres. Where its field is empty or 0, --width applies, or else ``default``."""
    fallback = settings.width or default
    if settings.width_field is None:
        return np.full(len(frame), fallback)
    metres = lengths(field(frame, settings.width_field))
    return np.where(metres > 0, metres, fallback)


@dataclass(frozen=True, eq=False)
class VectorLabels:
    """Polygons of each class. Ground that is near one, or declared complete, is background; the rest is unknown."""

    classes: dict[str, Area]
    near: Area
    complete: Area

    def touches(self, window: Window) -> bool:
        """Whether anything is known of the window."""
        return any(len(area.tree.query(window.box, "intersects")) for area in (self.near, self.complete))

    def read(self, window: Window) -> np.ndarray:
        """Class codes from 1, with 0 for background and UNKNOWN elsewhere."""
        codes = np.where(self.near.read(window) | self.complete.read(window), 0, UNKNOWN).astype(np.int32)
        for code, area in enumerate(self.classes.values(), 1):
            codes[area.read(window)] = code
        return codes

    def name(self, code: int) -> str:
        """The class that a code stands for."""
        return list(self.classes)[code - 1]


Labels = MaskLabels | VectorLabels


def open_labels(
    labels: Any,
    scene: Scene,
    settings: LabelSettings,
    ignore: tuple[int, ...],
    complete: Vectors | None,
    *,
    alone: bool,
) -> Labels:
    """Unless ``alone``, vectors may miss the scene: one file can serve many chips, some of them empty."""
    if not is_vector(labels):
        return open_mask(labels, scene, ignore)
    frame = read_vectors(labels, settings.layer)
    if frame.empty and complete is not None:  # "I looked there, and found nothing"
        return VectorLabels({}, complete_area(None, scene), complete_area(complete, scene))
    half_width = widths(frame, settings, DEFAULT_WIDTH_PX * scene.grid.pixel_size) / 2
    reach_px = NEAR_PX + int(half_width.max(initial=0) / min(scene.grid.pixel_sides))
    parts, rows = parts_in_pixels(frame, label_of(labels), scene, reach_px)
    if alone:
        require_overlap(parts, frame, label_of(labels), scene)
    within_reach = shapely.intersects(scene.grid.window.grown(reach_px).box, parts)
    rows = rows[within_reach]
    polygons = _as_polygons(parts[within_reach], half_width[rows], scene.grid)
    names = class_names(frame, settings.class_field)
    classes = {str(name): Area(polygons[names[rows] == name]) for name in np.unique(names)}
    near = polygons[:0] if _is_all(complete) else shapely.buffer(polygons, NEAR_PX, quad_segs=3)
    return VectorLabels(classes, Area(near), complete_area(complete, scene))


def _as_polygons(parts: np.ndarray, half_width: np.ndarray, grid: Grid) -> np.ndarray:
    """Points and lines get their width, and nothing stays narrower than a pixel, where it could miss every centre."""
    dimension = shapely.get_dimensions(parts)
    drawn = dimension < 2
    least = np.take(LEAST_RADIUS_PX, dimension[drawn]) * max(grid.pixel_sides)
    # Lines are buffered on the ground, since pixels need not be square.
    to_ground = grid.centre_jacobian.T
    on_ground = shapely.transform(parts[drawn], lambda xy: xy @ to_ground)
    buffered = shapely.buffer(on_ground, np.maximum(half_width[drawn], least))
    polygons = parts.copy()
    polygons[drawn] = shapely.transform(buffered, lambda xy: xy @ np.linalg.inv(to_ground))
    polygons[~drawn] = _a_pixel_wide(parts[~drawn])
    return polygons


def _a_pixel_wide(polygons: np.ndarray) -> np.ndarray:
    """Polygons under a pixel wide, grown to that width.

    A polygon's width is that of the rectangle with its area A and perimeter P: (P - sqrt(P^2 - 16 A)) / 4.
    """
    perimeter = shapely.length(polygons)
    width_px = (perimeter - np.sqrt(np.maximum(perimeter**2 - 16 * shapely.area(polygons), 0))) / 4
    thin = width_px < 1 - SAME_PLACE_PX
    grown = polygons.copy()
    grown[thin] = shapely.buffer(polygons[thin], LEAST_RADIUS_PX[1] - width_px[thin] / 2, join_style="mitre")
    return grown
