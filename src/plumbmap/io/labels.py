"""Masks and vectors as class codes on a scene's grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio.features
import shapely
from affine import Affine

from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window, crs_name
from plumbmap.io.images import open_source
from plumbmap.io.placement import extent, in_pixels, require_overlap
from plumbmap.io.scene import Scene
from plumbmap.io.source import Source
from plumbmap.io.vectors import field, is_vector, label_of, only, read_vectors, simple_parts
from plumbmap.settings import LabelSettings

UNKNOWN = -1
ONE_CLASS = "feature"
DEFAULT_WIDTH_PX = 5.0
NEAR_PX = 32
"""How far from a vector label ground is taken to be background, where the labels are not declared complete."""


def burn(shapes: Any, window: Window) -> np.ndarray:
    """Pixels of ``window`` whose centres lie in any of the polygons, given in pixel coordinates."""
    shapes = [shape for shape in shapes if shape is not None and not shape.is_empty]
    if not shapes:
        return np.zeros(window.shape, bool)
    transform = Affine.translation(window.col, window.row)
    return rasterio.features.rasterize(shapes, window.shape, transform=transform, dtype="uint8").view(bool)


@dataclass(frozen=True, eq=False)
class Area:
    """Polygons in pixel coordinates, burnt window by window."""

    shapes: np.ndarray

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def read(self, window: Window) -> np.ndarray:
        near = self.shapes[self.tree.query(window.box)]
        return burn(shapely.clip_by_rect(near, *window.grown(1).box.bounds), window)

    def scatter(self, count: int, seed: int) -> np.ndarray:
        """Random points in the polygons."""
        if not len(self.shapes):
            return np.empty((0, 2))
        whole = gpd.GeoSeries([shapely.union_all(self.shapes)])
        return shapely.get_coordinates(whole.sample_points(count, rng=seed))

    @classmethod
    def open(cls, source: Any, scene: Scene) -> Area:
        parts, _ = simple_parts(shapely.make_valid(in_pixels(read_vectors(source), label_of(source), scene)))
        if len(parts) and not (shapely.get_dimensions(parts) == 2).any():
            raise InputError(f"{label_of(source)} holds no polygon.")
        return cls(parts[shapely.get_dimensions(parts) == 2])


def complete_area(complete: str | None, scene: Scene) -> Area:
    if complete in (None, "all"):
        return Area(np.array([scene.grid.window.box] if complete else [], object))
    clipped = shapely.intersection(Area.open(complete, scene).shapes, scene.grid.window.box)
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
class MaskLabels:
    source: Source
    grid: Grid
    ignore: tuple[int, ...]

    def touches(self, window: Window) -> bool:
        return 0 not in self.grid.covering(self.source.grid).overlap(window).shape

    @cached_property
    def is_black_and_white(self) -> bool:
        """Whether the mask seems to hold just 0 and 255, with nothing to say which 255 is."""
        values = self.source.sample()
        return bool(np.isin(values, (0, 255)).all() and values.any())

    def read(self, window: Window) -> np.ndarray:
        """The mask's values; UNKNOWN where it has none, or a negative or ignored one."""
        values = self.source.read(self.grid.part(window), nearest=True)[0]
        values[~(values >= 0) | np.isin(values, self.ignore)] = UNKNOWN
        if (values != np.rint(values)).any():
            raise InputError(f"{self.source.label} holds fractions. A mask has 0 for background and whole numbers.")
        return values.astype(np.int32)

    def name(self, code: int) -> str:
        return str(code)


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


def open_mask(image: Any, scene: Scene, ignore: tuple[int, ...] = (), *, must_overlap: bool = True) -> MaskLabels:
    source, grid = open_source(image), scene.grid
    if len(source.names) > 1:
        raise InputError(f"{source.label} has {len(source.names)} bands; a mask has one.")
    if (
        source.grid.crs is None
        and source.grid.transform.is_identity
        and source.grid.shape == scene.sources[0].grid.shape
    ):
        source = replace(source, grid=scene.sources[0].grid)  # a plain picture painted over the image
    one_sided = (source.grid.crs is None) != (grid.crs is None)
    if one_sided or (must_overlap and 0 in grid.covering(source.grid).overlap(grid.window).shape):
        raise InputError(
            f"{source.label} does not lie on {scene.label}: it spans {extent(source.grid.bounds)} "
            f"({crs_name(source.grid.crs)}) against {extent(grid.bounds)} ({crs_name(grid.crs)})."
        )
    # Rasterising tools often tag the background, 0, as nodata.
    return MaskLabels(replace(source, nodata=source.nodata or None), grid, ignore)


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
