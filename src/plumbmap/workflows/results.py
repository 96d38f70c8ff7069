"""What the public functions return. Each class also opens a finished folder: ``RefineResult.open(folder)``."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np

from plumbmap.errors import InputError
from plumbmap.io.images import open_scene
from plumbmap.io.run_folder import Result
from plumbmap.io.scene import Scene
from plumbmap.io.source import opened
from plumbmap.io.vectors import read_vectors
from plumbmap.model import Description, Model
from plumbmap.settings import SceneSettings

STARTER = Path(__file__).parents[1] / "starter" / "water.safetensors"


def model_source(model: str | Path | Model) -> Path | Model:
    if isinstance(model, Model):
        return model
    path = STARTER if model == "starter" else Path(model)
    return path / "model.safetensors" if path.is_dir() else path


def open_for(image: Any, description: Description, settings: SceneSettings) -> Scene:
    """Open an image that a model is to read."""
    return open_scene(image, settings, is_radar=all(band.kind == "backscatter" for band in description.inputs.bands))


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
