"""What the public functions return. Each class also opens a finished folder: ``RefineResult.open(folder)``."""

from __future__ import annotations

from functools import cached_property

import geopandas as gpd
import numpy as np

from plumbmap.errors import InputError
from plumbmap.gdal import opened
from plumbmap.io.vectors import read_vectors
from plumbmap.models.model import Model
from plumbmap.runs.folder import Result


class TrainResult(Result):
    @cached_property
    def model(self) -> Model:
        return Model.load(self.folder)


class RefineResult(TrainResult):
    def layer(self, name: str) -> gpd.GeoDataFrame:
        return read_vectors(self.folder / "refined.gpkg", name)

    @cached_property
    def refined(self) -> gpd.GeoDataFrame:
        return self.layer("refined")

    @cached_property
    def band(self) -> gpd.GeoDataFrame:
        return self.layer("band")

    @cached_property
    def stations(self) -> gpd.GeoDataFrame:
        return self.layer("stations")


class Prediction(Result):
    """For a table, `parts` holds one Prediction for each image."""

    @cached_property
    def parts(self) -> dict[str, Prediction]:
        return {stem: Prediction.open(self.folder / stem, self.keep_alive) for stem in self.summary.get("parts", ())}

    def read(self, layer: str) -> np.ndarray:
        """A whole layer as bytes: ``(row, col)``, or ``(band, row, col)`` if it has several bands."""
        if f"{layer}.tif" not in self.run["outputs"]:
            raise InputError(f"{self.folder} has no layer {layer}.")
        with opened(self.folder / f"{layer}.tif") as dataset:
            return dataset.read(1 if dataset.count == 1 else None)

    @property
    def probability(self) -> np.ndarray:
        return self.read("probability")

    @property
    def confidence(self) -> np.ndarray:
        return self.read("confidence")

    @property
    def extent(self) -> np.ndarray:
        return self.read("extent")
