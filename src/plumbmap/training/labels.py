"""Masks and vectors as class codes on a scene's grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.geometry.shapes import only, simple_parts
from plumbmap.grid import Window
from plumbmap.io.placement import in_pixels, open_polygons, require_overlap
from plumbmap.io.vectors import field, is_vector, label_of, read_vectors
from plumbmap.scenes.masks import UNKNOWN, MaskLabels, open_mask
from plumbmap.scenes.scene import Scene
from plumbmap.settings import LabelSettings

ONE_CLASS = "feature"
DEFAULT_WIDTH_PX = 5.0
NEAR_PX = 32
"""How far from a vector label ground is taken to be background, where the labels are not declared complete."""


def complete_area(complete: str | None, scene: Scene) -> Area:
    if complete in (None, "all"):
        return Area(np.array([scene.grid.window.box] if complete else [], object))
    clipped = shapely.intersection(open_polygons(complete, scene).shapes, scene.grid.window.box)
    return Area(clipped[shapely.area(clipped) > 0])


def class_names(frame: gpd.GeoDataFrame, class_field: str | None) -> np.ndarray:
    """Each feature's class as text. Features with no value form the class 'other'."""
    if class_field is None:
        return np.full(len(frame), ONE_CLASS)
    values = field(frame, class_field).convert_dtypes().astype("string").str.strip().str.slice(0, 200)
    return values.fillna("other").replace("", "other").to_numpy(str)


def widths(frame: gpd.GeoDataFrame, settings: LabelSettings, default: float) -> np.ndarray:
    """Each feature's width in metres. A field may hold text such as '3,5 m'; where it is empty, --width applies."""
    fallback = settings.width or default
    if settings.width_field is None:
        return np.full(len(frame), fallback)
    text = field(frame, settings.width_field).astype("string").str.strip().replace("", pd.NA)
    values = pd.to_numeric(text.str.replace(r",(\d\d?)\b", r".\1", regex=True).str.rstrip(" m"), errors="coerce")
    if (bad := text.notna() & ~values.between(0, 1e5).fillna(False)).any():
        raise InputError(f"The field {settings.width_field} holds {text[bad].iloc[0]!r}, which is no width in metres.")
    return values.replace(0, np.nan).to_numpy(float, na_value=fallback)


@dataclass(frozen=True, eq=False)
class VectorLabels:
    classes: dict[str, Area]
    near: Area
    complete: Area

    def touches(self, window: Window) -> bool:
        return any(len(area.tree.query(window.box, "intersects")) for area in (self.near, self.complete))

    def read(self, window: Window) -> np.ndarray:
        codes = np.where(self.near.read(window) | self.complete.read(window), 0, UNKNOWN).astype(np.int32)
        for code, area in enumerate(self.classes.values(), 1):
            codes[area.read(window)] = code
        return codes

    def name(self, code: int) -> str:
        return list(self.classes)[code - 1]


Labels = MaskLabels | VectorLabels


def open_labels(
    labels: Any, scene: Scene, settings: LabelSettings, ignore: tuple[int, ...], complete: str | None, *, alone: bool
) -> Labels:
    """Unless ``alone``, vectors may miss the scene: one file can serve many chips, some of them empty."""
    if not is_vector(labels):
        return open_mask(labels, scene, ignore)
    frame = read_vectors(labels, settings.layer)
    shapes = in_pixels(frame, label_of(labels), scene)
    if alone:
        require_overlap(shapes, frame, label_of(labels), scene)
    names = class_names(frame, settings.class_field)
    half_width = widths(frame, settings, DEFAULT_WIDTH_PX * scene.grid.pixel_size) / 2
    reach = scene.grid.window.grown(NEAR_PX + int(half_width.max(initial=0) / min(scene.grid.pixel_sides)))
    parts, rows = simple_parts(shapely.make_valid(only(shapes, shapely.intersects(reach.box, shapes))))
    # Lines are buffered on the ground, since pixels need not be square.
    to_ground, lines = scene.grid.centre_jacobian.T, shapely.get_dimensions(parts) < 2
    buffered = shapely.buffer(shapely.transform(parts[lines], lambda xy: xy @ to_ground), half_width[rows[lines]])
    parts[lines] = shapely.transform(buffered, lambda xy: xy @ np.linalg.inv(to_ground))
    classes = {str(name): Area(parts[names[rows] == name]) for name in np.unique(names)}
    near = parts[:0] if complete == "all" else shapely.buffer(parts, NEAR_PX, quad_segs=3)
    return VectorLabels(classes, Area(near), complete_area(complete, scene))
