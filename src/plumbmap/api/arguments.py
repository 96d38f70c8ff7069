"""What the public functions accept."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from affine import Affine
from pyproj import CRS
from rasterio.crs import CRS as RasterioCRS
from shapely import Geometry

from plumbmap.models.model import Model
from plumbmap.runs.result import Result
from plumbmap.scenes.scene import Scene
from plumbmap.settings import Vectors


class XarrayLike(Protocol):
    """A DataArray or a Dataset. It is described rather than imported, because xarray is optional."""

    @property
    def dims(self) -> Iterable[Hashable]: ...


type PlacedArray = tuple[np.ndarray, Affine] | tuple[np.ndarray, Affine, str | int | CRS | RasterioCRS | None]
"""``(array, transform)`` or ``(array, transform, crs)``."""

type Raster = str | Path | np.ndarray | PlacedArray | XarrayLike
"""A file, folder, zip, STAC item or address; an array ``(band, row, col)``, placed or not; or an xarray object."""

type Bands = Mapping[str, Raster | Sequence[Raster]]
"""Rasters by the name of their band."""

type Image = Raster | Bands | Sequence[Raster | Bands] | Scene
"""One raster, named bands, or a list of those. Rasters that share a band form a mosaic."""

type Labels = Vectors | Raster
"""Vectors, or a mask."""

type Ground = Labels | Result
"""Polygons, a mask, or the extent of an earlier result."""

type AreaOfInterest = Vectors | Geometry | Sequence[float]
"""Polygons, a shape in degrees, or west, south, east and north in degrees, as four numbers or as text."""

type ModelSource = str | Path | Model
"""A model file, a run folder, a `Model`, or ``"starter"`` for the packaged water model."""
