"""Normal water and excluded ground, from vectors, a raster or an earlier result."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plumbmap.codes import LIKELY, NORMAL, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.area import Area
from plumbmap.grid import Window
from plumbmap.io.placement import open_polygons
from plumbmap.io.vectors import is_vector, label_of
from plumbmap.notices import warn
from plumbmap.runs.folder import Result
from plumbmap.scenes.masks import MaskLabels, open_mask
from plumbmap.scenes.scene import Scene


@dataclass(frozen=True, eq=False)
class Mask:
    source: Area | MaskLabels
    low: int = 1
    high: int = 2**31 - 1

    def read(self, window: Window) -> np.ndarray:
        values = self.source.read(window)
        return values if values.dtype == bool else (values >= self.low) & (values <= self.high)


def mask_file(source: Any) -> Any:
    """An earlier result stands for its extent layer."""
    if isinstance(source, Result):
        return source.folder / "extent.tif"
    is_folder = isinstance(source, str | Path) and Path(source).is_dir() and not is_vector(source)
    return Result.open(source).folder / "extent.tif" if is_folder else source


def open_area(source: Any, scene: Scene, *, water: bool) -> Mask | None:
    if source is None:
        return None
    if is_vector(source):
        area = open_polygons(source, scene)
        if not len(area.tree.query(scene.grid.window.box, "intersects")):
            warn("%s has no polygon inside %s.", label_of(source), scene.label)
        return Mask(area)
    labels = open_mask(mask_file(source), scene, must_overlap=False)
    name = labels.source.label
    if not labels.touches(scene.grid.window):
        warn("%s does not reach %s.", name, scene.label)
    if labels.source.tags.get("plumbmap_layer") == "extent":
        return Mask(labels, LIKELY, NORMAL if water else SURE)
    values = np.unique(np.nan_to_num(labels.source.sample()))
    if not water or (values > 0).sum() <= 1:
        return Mask(labels)
    if values[values < 255].max() > 12 and values[values < 255].max() <= 100:
        warn("%s is read as water occurrence in percent; 50 or more counts as normal water.", name)
        return Mask(labels, 50, 100)
    raise InputError(f"{name} has several classes, and it is unclear which are water. Give a mask of 0 and 1.")
