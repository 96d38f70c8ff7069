"""True areas of the extents, in total and by zone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely

from plumbmap.codes import EXCLUDED, NORMAL, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.area import Area, burn
from plumbmap.grid import Grid, Window
from plumbmap.io.placement import in_pixels
from plumbmap.io.vectors import field, label_of, read_vectors
from plumbmap.metrics.area_interval import interval
from plumbmap.notices import warn
from plumbmap.scenes.scene import Scene

CODES, PERCENTS = EXCLUDED + 1, 101
AREA_STEP_PX = 32


@dataclass(frozen=True, eq=False)
class Zones:
    names: list[str]
    area: Area

    @classmethod
    def open(cls, source: Any, name_field: str | None, scene: Scene) -> Zones:
        if source is None:
            return cls([], Area(np.array([], object)))
        frame = read_vectors(source)
        shapes = shapely.make_valid(in_pixels(frame, label_of(source), scene), method="structure", keep_collapsed=False)
        if not (shapely.area(shapes) > 0).any():
            raise InputError(f"{label_of(source)} holds no polygon to use as a zone.")
        if not shapely.intersects(shapes, scene.grid.window.box).any():
            warn("No zone of %s touches %s.", label_of(source), scene.label)
        text = [str(column) for column in frame.columns if pd.api.types.is_string_dtype(frame[column].dropna())]
        name_field = name_field or next((c for c in text if c.lower() == "name"), text[0] if text else None)
        names = field(frame, name_field).astype("string").fillna("") if name_field else [""] * len(frame)
        return cls([name or f"zone {i}" for i, name in enumerate(names, 1)], Area(shapes))


def tally(extent: np.ndarray, percent: np.ndarray, grid: Grid, window: Window, zones: Zones) -> dict[int, np.ndarray]:
    """Square metres by (extent code, percent) for the tile, under key 0, and for each zone in it, from 1."""
    rows, cols = (np.arange(0, n, AREA_STEP_PX) for n in window.shape)
    middles = [(at + np.minimum(at + AREA_STEP_PX, n)) / 2 for at, n in ((cols, window.width), (rows, window.height))]
    coarse = grid.pixel_area(np.stack(np.meshgrid(*middles), axis=-1) + np.array([window.col, window.row]))
    area = coarse.repeat(AREA_STEP_PX, 0)[: window.height].repeat(AREA_STEP_PX, 1)[:, : window.width]
    code = np.minimum(extent, EXCLUDED).astype(np.int16) * PERCENTS + np.minimum(percent, 100)
    found = {0: np.bincount(code.ravel(), area.ravel(), CODES * PERCENTS)}
    for i in zones.area.tree.query(window.box, "intersects"):
        inside = burn([zones.area.shapes[i]], window)
        found[i + 1] = np.bincount(code[inside], area[inside], CODES * PERCENTS)
    return found


def table(totals: np.ndarray, grid: Grid, zones: Zones, error: float | None) -> list[dict[str, Any]]:
    """One row for the scene and one for each zone. What lies of a zone beyond the scene is unobserved."""
    by_code = totals.reshape(-1, CODES, PERCENTS)
    area = by_code.sum(2)
    beyond = shapely.difference(zones.area.shapes, grid.window.box)
    some = shapely.area(beyond) > 0
    middles = shapely.get_coordinates(shapely.centroid(beyond[some]))
    area[1:][some, EXCLUDED] += shapely.area(beyond[some]) * grid.pixel_area(middles)
    columns = {
        "minimum": area[:, SURE], "best": area[:, 2:4].sum(1), "maximum": area[:, 1:4].sum(1),
        "unobserved": area[:, EXCLUDED], "normal_water": area[:, NORMAL], "total": area.sum(1),
    }  # fmt: skip
    if error is not None:
        _, low, high = interval(by_code[:, : SURE + 1].sum(1), np.arange(PERCENTS) / 100, error)
        columns |= {"low90": np.minimum(low, columns["best"]), "high90": np.maximum(high, columns["best"])}
    unit, scale = ("km2", 1e6) if grid.crs else ("px", 1)
    return [
        {"zone": name} | {f"{column}_{unit}": round(float(values[i] / scale), 6) for column, values in columns.items()}
        for i, name in enumerate(["total", *zones.names])
    ]
