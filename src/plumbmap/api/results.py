"""What the public functions return. Each class also opens a finished folder: ``RefineResult.open(folder)``."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np

from plumbmap.errors import InputError
from plumbmap.gdal import opened
from plumbmap.io.vectors import read_vectors
from plumbmap.runs.result import Result
from plumbmap.runs.summaries import ApplySummary, MapSummary, RefineSummary, TrainSummary

if TYPE_CHECKING:
    from plumbmap.models.model import Model


class _WithModel[Summary](Result[Summary]):
    @cached_property
    def model(self) -> Model:
        """The model that the run saved."""
        from plumbmap.models.model import Model  # review and apply start faster without torch

        return Model.load(self.folder)


class TrainResult(_WithModel[TrainSummary]):
    """What `train` returns."""


class RefineResult(_WithModel[RefineSummary]):
    """What `refine` and `review` return. Its layers are in the labels' own CRS."""

    def layer(self, name: str) -> gpd.GeoDataFrame:
        """Read a layer of ``refined.gpkg``.

        Args:
            name: Such as ``original`` and ``links``, or ``traced`` and ``missing`` after ``trace=True``.
        """
        return read_vectors(self.folder / "refined.gpkg", name)

    @cached_property
    def refined(self) -> gpd.GeoDataFrame:
        """The moved features, row for row with the labels, with their fields and ours."""
        return self.layer("refined")

    @cached_property
    def band(self) -> gpd.GeoDataFrame:
        """Each feature's 95% band."""
        return self.layer("band")

    @cached_property
    def stations(self) -> gpd.GeoDataFrame:
        """The points along the features at which the position was estimated."""
        return self.layer("stations")


class ApplyResult(Result[ApplySummary]):
    """What `apply` returns."""

    @cached_property
    def moved(self) -> gpd.GeoDataFrame:
        """The moved features, row for row with the layer and in its CRS, with their fields and ``sigma``."""
        return read_vectors(self.folder / "moved.gpkg", "moved")


class Prediction(Result[MapSummary]):
    """What `predict` and `flood` return. Layers are bytes on the image's grid, with 255 for no data."""

    @cached_property
    def parts(self) -> dict[str, Prediction]:
        """For a table, each row's result by the name of its image."""
        return {stem: Prediction.open(self.folder / stem, self.keep_alive) for stem in self.summary.get("parts", ())}

    def affected(self, layer: str | None = None) -> gpd.GeoDataFrame:
        """Read a layer of ``exposure.gpkg``: the assets in the maximum extent, those to look at first on top.

        Args:
            layer: Its name, which may be left out if the run had only one layer of vectors.
        """
        if "exposure.gpkg" not in self.run["outputs"]:
            raise InputError(f"{self.folder} has no affected features, since the run had no vectors as assets.")
        return read_vectors(self.folder / "exposure.gpkg", layer)

    def read(self, layer: str) -> np.ndarray:
        """Read a whole layer: ``(row, col)``, or ``(band, row, col)`` if it has several bands.

        Args:
            layer: The name of one of the run's rasters, without ``.tif``.
        """
        if f"{layer}.tif" not in self.run["outputs"]:
            raise InputError(f"{self.folder} has no layer {layer}.")
        with opened(self.folder / f"{layer}.tif") as dataset:
            return dataset.read(1 if dataset.count == 1 else None)

    @property
    def probability(self) -> np.ndarray:
        """The calibrated probability of the class, in percent."""
        return self.read("probability")

    @property
    def confidence(self) -> np.ndarray:
        """The chance that the pixel's class is right, in percent."""
        return self.read("confidence")

    @property
    def extent(self) -> np.ndarray:
        """0 dry or background, 1 possible, 2 likely, 3 sure, 4 normal water, 5 excluded."""
        return self.read("extent")
