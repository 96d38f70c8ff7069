"""``--area``: the ground to read and map, as polygons or as a box of degrees."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.geometry.projection import joined_at_seam, true_areas, x_period
from plumbmap.geometry.shapes import valid_parts
from plumbmap.grid import Grid, crs_name, extent
from plumbmap.io.placement import parts_in_pixels
from plumbmap.io.vectors import crs_of, geometries, label_of, read_vectors
from plumbmap.notices import warn

DEGREES = "EPSG:4326"
ORDER = "WEST,SOUTH,EAST,NORTH in degrees"
NUMBERS = re.compile(r"[\s\d.,;+\-−eE()\[\]]*[,;\s][\s\d.,;+\-−eE()\[\]]*")
REACH_M = 300_000
"""The area is followed this far beyond a raster, to tell how much of it the raster lacks."""
REACH_PX = 10_000
"""The same, where there are no metres."""
LEAST_FOLLOWED = 0.95
"""The rest allows for pixels whose size changes across the area."""


class _Raster(NamedTuple):
    grid: Grid
    label: str

    @property
    def outline(self) -> shapely.Geometry:
        return self.grid.window.box


@dataclass(frozen=True, eq=False)
class AreaOfInterest:
    """Polygons in their own CRS, to be laid on any raster."""

    frame: gpd.GeoDataFrame
    label: str
    box: str | None = None
    """The four numbers, if that is how it was given."""

    @classmethod
    def open(cls, source: Any) -> AreaOfInterest:
        """From a vector file, a GeoDataFrame, a shape in degrees, or four numbers as text or in a sequence."""
        if isinstance(source, shapely.Geometry):
            source = gpd.GeoSeries([source], crs=DEGREES)
        if isinstance(source, list | tuple | np.ndarray):
            source = ",".join(map(str, source))
        elif not is_box(source):
            frame = read_vectors(source)
            if not (shapely.get_dimensions(geometries(frame)) == 2).any():
                raise InputError(f"--area {label_of(source)} holds no polygon.")
            return cls(frame, label_of(source))
        numbers = _numbers(source)
        text = ",".join(map(repr, numbers))
        return cls(gpd.GeoDataFrame(geometry=_boxes(*numbers), crs=DEGREES), text, text)

    def on(self, grid: Grid, label: str) -> shapely.Geometry:
        """One shape in the pixels of the raster ``label``. It reaches beyond the raster, or is empty if far from it."""
        reach_px = int(REACH_M / grid.pixel_size) if grid.on_earth else REACH_PX
        parts, _ = parts_in_pixels(self.frame, f"--area {self.label}", _Raster(grid, label), reach_px)
        return shapely.union_all(parts[shapely.get_dimensions(parts) == 2])

    def check_reach(self, shape: shapely.Geometry, grid: Grid) -> None:
        """Warn if the ``shape`` that `on` gave for a scene lacks some of the area."""
        if grid.on_earth and shape.area * grid.pixel_size**2 < LEAST_FOLLOWED * self._square_metres(grid):
            warn("Ground of --area that is more than about %d km from the image is in no total.", REACH_M // 1000)

    def _square_metres(self, grid: Grid) -> float:
        crs = crs_of(self.frame)
        parts, _ = valid_parts(joined_at_seam(geometries(self.frame), x_period(crs)))
        return float(np.nansum(true_areas(shapely.get_parts(shapely.union_all(parts)), crs, grid)))

    def touches(self, lonlat: shapely.Geometry) -> bool:
        """Whether a shape in degrees may touch the area."""
        return self._bounds_in_degrees is None or bool(lonlat.intersects(self._bounds_in_degrees))

    def missing(self, grid: Grid, label: str) -> str:
        """What to say when the area lies off a raster."""
        where = f"{label} spans {extent(grid.bounds)} ({crs_name(grid.crs)})"
        if grid.on_earth:
            lonlat = grid.from_pixels(shapely.get_coordinates(grid.window.box), DEGREES)
            where = f"{label} spans {extent((*lonlat.min(0), *lonlat.max(0)))} in degrees"
        advice = f"The order is {ORDER}." if self.box else f"Check that its CRS is {crs_name(crs_of(self.frame))}."
        return f"--area {self.label} does not reach {label}: {where}. {advice}"

    @cached_property
    def _bounds_in_degrees(self) -> shapely.Geometry | None:
        """None where that is in doubt, as it is across the antimeridian."""
        if self.frame.crs is None or self.frame.crs.geodetic_crs is None:
            return None
        box = shapely.box(*self.frame.total_bounds)
        rim = gpd.GeoSeries([shapely.segmentize(box, box.length / 100)], crs=self.frame.crs).to_crs(DEGREES)
        west, south, east, north = rim.total_bounds
        return shapely.box(west, south, east, north) if -180 <= west <= east <= min(west + 180, 180) else None


def is_box(source: object) -> bool:
    """Whether an argument is a list of numbers, and so no file."""
    return isinstance(source, str) and bool(NUMBERS.fullmatch(source)) and not Path(source).exists()


def _numbers(text: str) -> list[float]:
    try:
        west, south, east, north = map(float, re.split(r"[,;\s]+", text.replace("−", "-").strip("()[] ")))
    except ValueError:
        raise InputError(f"--area takes a file of polygons or four numbers, {ORDER}, not {text[:80]}.") from None
    if not (max(abs(west), abs(east)) <= 360 and -90 <= south < north <= 90 and west != east):
        raise InputError(f"--area {text} is not {ORDER}. For other coordinates, give a file of polygons.")
    if 0 < west - east < 180:
        raise InputError(f"--area {text} has its west to the east of its east. The order is {ORDER}.")
    return [west, south, east, north]


def _boxes(west: float, south: float, east: float, north: float) -> list[shapely.Polygon]:
    """A box with west > east crosses the antimeridian, as in GeoJSON. Short sides leave no doubt of the way round."""
    spans = [(west, 180.0), (-180.0, east)] if west > east else [(west, east)]
    return [shapely.segmentize(shapely.box(left, south, right, north), 1) for left, right in spans]
