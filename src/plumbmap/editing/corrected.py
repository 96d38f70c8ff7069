"""A finished correction: the layers of ``refined.gpkg``, and what follows from them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import cKDTree

from plumbmap.editing import first_format
from plumbmap.editing.pairs import Pairs
from plumbmap.editing.plane import Plane
from plumbmap.errors import InputError
from plumbmap.io import packed
from plumbmap.io.vectors import geometries, layers_of, read_vectors
from plumbmap.runs.record import Record

FILE = "refined.gpkg"
COMMANDS = ("refine", "review")
SEEN_FROM = 0.2
"""The evidence from which a station counts as seen."""
STATION_REACH_PX = 64
"""The widest spacing of stations."""


@dataclass(frozen=True, eq=False)
class Corrected:
    """The layers of a run by name, and its summary. Messages call it ``label``.

    The layers that `packed.KINDS` names are packed tables, and the others are GeoDataFrames.
    """

    layers: Mapping[str, pd.DataFrame]
    summary: Mapping[str, Any]
    label: str

    @classmethod
    def open(cls, folder: Path, record: Record[Any]) -> Corrected:
        """Read the run in ``folder``. One of 0.1.0 is given the layers that it lacks."""
        if record["command"] not in COMMANDS:
            raise InputError(f"{folder} comes from {record['command']}. Give the folder of a run of refine or review.")
        path = folder / FILE
        layers = {
            name: (packed.read_packed if name in packed.KINDS else read_vectors)(path, name) for name in layers_of(path)
        }
        count = record["summary"]["features"]
        for name in ("original", "refined", "band"):
            if name not in layers or len(layers[name]) != count:
                raise InputError(
                    f"The layer {name} of {path} no longer has the run's {count} rows. Restore the file, or run "
                    "refine again; then edit a copy."
                )
        corrected = cls(layers, record["summary"], folder.resolve().name)
        if "footprint" not in layers:
            corrected = corrected.having(footprint=corrected._ground_seen())
        if "links" not in layers:
            pairs = first_format.pairs_of(corrected.plane, corrected.shapes("original"), corrected.shapes("refined"))
            corrected = corrected.linked(pairs)
        return corrected

    def having(self, **layers: pd.DataFrame) -> Corrected:
        """With these layers added or replaced."""
        return replace(self, layers={**self.layers, **layers})

    def linked(self, pairs: Pairs) -> Corrected:
        """With the layer ``links`` made from ``pairs``."""
        return self.with_links(*pairs.links())

    def with_links(self, ends: np.ndarray, rows: np.ndarray) -> Corrected:
        """The same, from what `Pairs.links` gives."""
        return self.having(links=packed.packed(packed.in_parts(shapely.linestrings, ends), feature=rows + 1))

    @property
    def link_ends(self) -> np.ndarray:
        """The start and then the end of each link, in the labels' CRS."""
        return packed.coordinates(self.layers["links"])

    def frame(self, shapes: np.ndarray, **columns: Any) -> gpd.GeoDataFrame:
        """A layer in the labels' CRS."""
        return gpd.GeoDataFrame(columns, geometry=gpd.array.from_shapely(shapes), crs=self.refined.crs)

    def shapes(self, layer: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A new array of a layer's geometries, or of those of some rows."""
        table = self.layers[layer]
        if layer in packed.KINDS:
            return packed.unpacked_rows(table, np.arange(len(table))[rows])
        return geometries(table.iloc[rows])

    @property
    def refined(self) -> gpd.GeoDataFrame:
        """The corrected features."""
        return self.layers["refined"]

    def ours(self, name: str) -> np.ndarray:
        """One of the fields that the run added, whatever name it took beside the user's."""
        return self.refined[self.summary["fields"][name]].to_numpy()

    @cached_property
    def decisions(self) -> np.ndarray:
        """The decision on each row so far; empty text for none."""
        if "decision" not in self.summary["fields"]:
            return np.full(len(self.refined), "", object)
        return self.refined[self.summary["fields"]["decision"]].astype(object).fillna("").to_numpy()

    @cached_property
    def identity(self) -> str:
        """Tells this result from any other, wherever its folder is. The letter keeps spreadsheets off the digits."""
        digest = hashlib.sha256(shapely.get_coordinates(self.shapes("original")).tobytes())
        for name in ("shift_mean", "sigma"):
            digest.update(self.ours(name).astype(float).tobytes())
        return "r" + digest.hexdigest()[:11]

    @cached_property
    def plane(self) -> Plane:
        """The run's ground, in its working pixels."""
        return Plane.over(self.layers["footprint"], self.summary["chosen"]["pixel_size"], self.label)

    @property
    def max_shift_px(self) -> float:
        """The furthest that the run looked."""
        return self.summary["chosen"]["max_shift"] / self.plane.pixel_size

    @cached_property
    def stations_px(self) -> np.ndarray:
        """The stations' new places."""
        return packed.coordinates(self.layers["stations"], self.plane.pixels)

    @property
    def seen(self) -> np.ndarray:
        """The stations at which the image showed the feature."""
        return self.layers["stations"]["evidence"].to_numpy() >= SEEN_FROM

    def at_stations(self, field: str, xy: np.ndarray, rows: np.ndarray, default: np.ndarray) -> np.ndarray:
        """For points on the refined ``rows``, a field of their own nearest station, where one is in reach."""
        stations = self.layers["stations"]
        # The row is a third coordinate, which puts other rows' stations out of reach.
        apart = 2 * STATION_REACH_PX
        feature = stations["feature"].to_numpy(int)
        is_asked = np.bincount(rows + 1, minlength=len(self.refined) + 1) > 0
        own = np.flatnonzero(is_asked[feature])
        tree = cKDTree(np.column_stack([self.stations_px[own], apart * (feature[own] - 1)]))
        distance, nearest = tree.query(np.column_stack([xy, apart * rows]), distance_upper_bound=STATION_REACH_PX)
        found = np.isfinite(distance)
        values = default.astype(float)
        values[found] = stations[field].to_numpy()[own[nearest[found]]]
        return values

    @cached_property
    def pairs(self) -> Pairs:
        """The original and the refined features, vertex for vertex."""
        return self.paired_with(self.shapes("refined"))

    def paired_with(self, shapes: np.ndarray) -> Pairs:
        """The original features and these, row for row. A row that has lost its shape counts as unmoved."""
        original = self.shapes("original")
        lost = shapely.get_num_coordinates(shapes) == 0
        return Pairs.by_links(self.plane, original, np.where(lost, original, shapes), self.link_ends)

    def _ground_seen(self) -> gpd.GeoDataFrame:
        """0.1.0 did not record the image's outline. It lay around the stations with evidence."""
        first = self.frame(self.shapes("stations", slice(1)))
        plane = Plane.over(first, self.summary["chosen"]["pixel_size"], self.label)
        xy = plane.pixels(packed.coordinates(self.layers["stations"]))
        hull = shapely.multipoints(xy[self.seen] if self.seen.any() else xy).convex_hull
        return self.frame(shapely.transform([hull.buffer(first_format.SPACING_PX)], plane.coordinates))
