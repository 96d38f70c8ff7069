"""Layers read in part: whole features where they are needed, and the others' shapes batch by batch."""

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pyogrio
import shapely

from plumbmap.files import split_layer
from plumbmap.geometry.cells import meeting
from plumbmap.io.vectors.completeness import require_last_feature
from plumbmap.io.vectors.frames import feature_ids, geometries
from plumbmap.io.vectors.reading import PARQUET_SUFFIXES, describe, parquet_frame, read_region, read_vectors, reading

BATCH = 20_000
"""Features. A layer of no more is read whole."""
INDEXED_SUFFIXES = (".gpkg", ".shp", ".zip", ".gdb", ".fgb")
"""Formats in which GDAL finds a region's features without parsing all the others."""


class Selectable(Protocol):
    """A layer whose features are known by their ids. Regions are polygons in its own CRS."""

    @property
    def count(self) -> int: ...

    @property
    def extent(self) -> gpd.GeoDataFrame:
        """A frame with the layer's CRS and bounds."""

    @property
    def dimension(self) -> int | None:
        """0, 1 or 2, if all shapes are known to be points, lines or polygons."""

    def features(self, region: shapely.Geometry) -> gpd.GeoDataFrame:
        """Those in the region, and perhaps others close by, with their ids as the index."""

    def shapes(self, region: shapely.Geometry | None, skipped: np.ndarray) -> Iterator[np.ndarray]:
        """Batches of the shapes in the region, or of all, without the features whose ids are ``skipped``."""


def open_selectable(source: object) -> Selectable:
    """Whatever `read_vectors` takes."""
    path, layer = split_layer(source) if isinstance(source, str | Path) else (Path(), None)
    if path.suffix.lower() in INDEXED_SUFFIXES:
        dataset, info = describe(path, layer)
        if info["features"] > BATCH and info["total_bounds"] is not None:
            with reading(path):
                require_last_feature(path, dataset, info)
            return LayerOnDisk(path, dataset, info)
    if path.suffix.lower() in PARQUET_SUFFIXES and path.is_file():
        with reading(path):
            parquet = LayerInParquet(path, pyarrow.dataset.dataset(path))
            if parquet.count > BATCH and parquet.column.get("encoding") == "WKB" and "bbox" in parquet.column:
                return parquet
    return LayerInMemory.of(read_vectors(source))


@dataclass(frozen=True, eq=False)
class LayerInMemory:
    """A layer that was read whole."""

    extent: gpd.GeoDataFrame
    """All of it."""

    @classmethod
    def of(cls, frame: gpd.GeoDataFrame) -> LayerInMemory:
        """Of a frame from `read_vectors`."""
        ids = feature_ids(frame)
        are_keys = pd.api.types.is_integer_dtype(ids) and ids.is_unique and not ids.hasnans
        return cls(frame.set_axis(ids.to_numpy(int) if are_keys else np.arange(len(frame)) + 1))

    @property
    def count(self) -> int:
        return len(self.extent)

    @property
    def dimension(self) -> int | None:
        found = set(np.unique(shapely.get_dimensions(geometries(self.extent))).tolist()) - {-1}
        return found.pop() if len(found) == 1 else None

    def features(self, region: shapely.Geometry) -> gpd.GeoDataFrame:
        return self.extent[_meeting(shapely.bounds(geometries(self.extent)), region)]

    def shapes(self, region: shapely.Geometry | None, skipped: np.ndarray) -> Iterator[np.ndarray]:
        shapes = geometries(self.extent)[~self.extent.index.isin(skipped)]
        if region is not None:
            shapes = shapes[_meeting(shapely.bounds(shapes), region)]
        for start in range(0, len(shapes), BATCH):
            yield shapes[start : start + BATCH]


def _meeting(bounds: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    """Which of the bounds meet those of a part of the region."""
    found = np.zeros(len(bounds), bool)
    for box in shapely.bounds(shapely.get_parts(region)):
        found |= meeting(bounds, box)
    return found


def _checked(batches: Iterator[np.ndarray], path: Path) -> Iterator[np.ndarray]:
    """With the file's faults as InputErrors. Those of whoever takes the batches are left as they are."""
    while True:
        with reading(path):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def _dimension_of(types: list[str]) -> int | None:
    words = ("Point", "Line", "Polygon")
    return next((number for number, word in enumerate(words) if types and all(word in one for one in types)), None)


@dataclass(frozen=True, eq=False)
class LayerOnDisk:
    """A layer of any size that GDAL reads."""

    path: Path
    dataset: str
    info: Mapping[str, Any]

    @property
    def count(self) -> int:
        return self.info["features"]

    @property
    def extent(self) -> gpd.GeoDataFrame:
        return gpd.GeoDataFrame(geometry=[shapely.box(*self.info["total_bounds"])], crs=self.info["crs"])

    @property
    def dimension(self) -> int | None:
        return _dimension_of([self.info["geometry_type"]])

    def features(self, region: shapely.Geometry) -> gpd.GeoDataFrame:
        if self._has_any(region):
            return read_region(self.path, self.dataset, self.info, region)
        with reading(self.path):
            return pyogrio.read_dataframe(self.dataset, layer=self.info["layer_name"], max_features=1).iloc[:0]

    def _has_any(self, region: shapely.Geometry | None) -> bool:
        """Asked of the plain path. For a region without features, FlatGeobuf's Arrow stream gives 65,536 false ones."""
        with reading(self.path):
            options = {"layer": self.info["layer_name"], "columns": [], "mask": region, "max_features": 1}
            _, _, shapes, _ = pyogrio.raw.read(self.dataset, **options)
        return len(shapes) > 0

    def shapes(self, region: shapely.Geometry | None, skipped: np.ndarray) -> Iterator[np.ndarray]:
        if not self._has_any(region):
            return
        options = {"layer": self.info["layer_name"], "columns": [], "mask": region, "return_fids": True}
        with pyogrio.open_arrow(self.dataset, batch_size=BATCH, use_pyarrow=True, **options) as (_, reader):
            batches = (self._parsed(batch.filter(~np.isin(batch.column(0), skipped))) for batch in reader)
            yield from _checked(batches, self.path)

    def _parsed(self, batch: pa.RecordBatch) -> np.ndarray:
        try:
            return shapely.from_wkb(batch.column(1).to_numpy(zero_copy_only=False), on_invalid="fix")
        except NotImplementedError:  # Shapely has no curves, which GDAL turns into segments on its plain path
            ids = batch.column(0).to_numpy()
            _, _, linear, _ = pyogrio.raw.read(self.dataset, layer=self.info["layer_name"], columns=[], fids=ids)
            return shapely.from_wkb(linear, on_invalid="fix")


@dataclass(frozen=True, eq=False)
class LayerInParquet:
    """A GeoParquet file of any size. Its ids are rows, from 1."""

    path: Path
    table: pyarrow.dataset.Dataset

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        return json.loads((self.table.schema.metadata or {}).get(b"geo", "{}"))

    @property
    def column(self) -> dict[str, Any]:
        """What the file says of its geometry column."""
        return self._metadata.get("columns", {}).get(self._metadata.get("primary_column"), {})

    @cached_property
    def count(self) -> int:
        return self.table.count_rows()

    @property
    def extent(self) -> gpd.GeoDataFrame:
        low, high = np.reshape(self.column["bbox"], (2, -1))[:, :2]
        return gpd.GeoDataFrame(geometry=[shapely.box(*low, *high)], crs=self.column.get("crs", "OGC:CRS84"))

    @property
    def dimension(self) -> int | None:
        return _dimension_of(self.column.get("geometry_types", []))

    def features(self, region: shapely.Geometry) -> gpd.GeoDataFrame:
        with reading(self.path):
            found = list(self._batches(region, None))
            chosen = io.BytesIO()
            pyarrow.parquet.write_table(pa.Table.from_batches([batch for _, batch in found], self.table.schema), chosen)
            return parquet_frame(chosen).set_axis(np.concatenate([ids for ids, _ in found]))

    def shapes(self, region: shapely.Geometry | None, skipped: np.ndarray) -> Iterator[np.ndarray]:
        columns = [self._metadata["primary_column"], *self._covering.get("xmin", [])[:1]]
        batches = self._batches(region, columns)
        return _checked((self._shapes_of(batch.filter(~np.isin(ids, skipped))) for ids, batch in batches), self.path)

    @property
    def _covering(self) -> dict[str, list[str]]:
        """Where the file keeps each feature's bounds, if it does."""
        return self.column.get("covering", {}).get("bbox", {})

    def _batches(
        self, region: shapely.Geometry | None, columns: list[str] | None
    ) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
        """The ids and the columns of the features in the region."""
        first = 1
        with pyarrow.parquet.ParquetFile(self.path) as file:
            for batch in file.iter_batches(BATCH, columns=columns):
                kept = np.ones(len(batch), bool) if region is None else _meeting(self._bounds_of(batch), region)
                yield first + np.flatnonzero(kept), batch.filter(kept)
                first += len(batch)

    def _bounds_of(self, batch: pa.RecordBatch) -> np.ndarray:
        if not self._covering:
            return shapely.bounds(self._shapes_of(batch))
        places = [self._covering[side] for side in ("xmin", "ymin", "xmax", "ymax")]
        return np.column_stack([batch[name].field(side).to_numpy(zero_copy_only=False) for name, side in places])

    def _shapes_of(self, batch: pa.RecordBatch) -> np.ndarray:
        return shapely.from_wkb(batch[self._metadata["primary_column"]].to_numpy(zero_copy_only=False))
